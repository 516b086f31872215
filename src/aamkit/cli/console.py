"""What commands say. Results go to standard output and all else to standard error; no text is read as markup."""

import atexit
import gc
import logging
import math
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import typer

from aamkit.core.errors import AamkitError, AamkitWarning

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress as Display

    from aamkit.core.types import Progress

FAILED, SIGNALLED = 1, 128  # As in a shell, the signal's number is added to the latter.
INTERRUPTED = SIGNALLED + signal.SIGINT
# Control characters in a name would drive the terminal, and the bytes of a name that is not UTF-8 cannot be printed.
UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def echo(text: str = "") -> None:
    """Print a line of the result."""
    _console(stderr=False).print(_printable(text), soft_wrap=True)


def note(text: str) -> None:
    """Print a line that is not part of the result."""
    _console(stderr=True).print(_printable(text), soft_wrap=True)


def counted(count: int, noun: str) -> str:
    """`1 image`, or `2,000 images`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def figure(value: float, missing: str = "-") -> str:
    """A number to three digits or more, whether its unit is a pixel or a metre."""
    return missing if math.isnan(value) else f"{value:.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column holds names, and the others numbers."""
    from rich.table import Column, Table

    columns = [
        Column(_printable(name), justify="right" if i else "left", overflow="fold") for i, name in enumerate(header)
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_printable, row))
    _console(stderr=False).print(table)


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """A function to call with what is being done and the share that is finished. It draws only on a terminal."""
    with _line_of_progress(total=1.0) as show:
        yield show


@contextmanager
def plain_failures() -> Iterator[None]:
    """Turn warnings into lines, and what a user can mend into a line and a status other than 0.

    Notes on an exception (`add_note`), such as where the results so far are, follow its line.
    """
    with warnings.catch_warnings(), _signals_as_interrupts() as received:
        warnings.simplefilter("default", AamkitWarning)
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        logging.disable(logging.ERROR)  # Libraries log a traceback of what they also raise.
        try:
            yield
        except BrokenPipeError:
            raise
        except (AamkitError, OSError, MemoryError, KeyboardInterrupt) as error:
            note("\n".join([_describe(error), *getattr(error, "__notes__", ())]))
            status = INTERRUPTED if isinstance(error, KeyboardInterrupt) else FAILED
            raise typer.Exit(SIGNALLED + received[0] if received else status) from None
        finally:
            logging.disable(logging.NOTSET)


@contextmanager
def compilation_notice() -> Iterator[None]:
    """Say so, once, if kernels have to be compiled, and on a terminal show each as its turn comes."""
    _import_library()
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        depth = count = 0  # Numba compiles on one thread at a time, and a kernel's callees inside it.

        def on_start(self, started: Any) -> None:
            if not self.count:
                note("Compiling for this machine. That is done once.")
            if not self.depth:
                self.count += 1
                name = started.data["dispatcher"].py_func.__name__
                line.enter_context(_line_of_progress(total=None))(f"Compiling kernel {self.count}: {name}", 0)
            self.depth += 1

        def on_end(self, _: object) -> None:
            self.depth -= 1
            if not self.depth:
                line.close()

    with ExitStack() as line, event.install_listener("numba:compile", Notice()):
        yield


def _import_library() -> None:
    """Import Numba and the model out of the garbage collector's sight, which would search them again and again."""
    if "aamkit.model" not in sys.modules:
        gc.disable()
        try:
            import_module("aamkit.model")
        finally:
            gc.freeze()
            gc.enable()
        atexit.register(gc.freeze)  # The same for the search at exit.


@contextmanager
def _line_of_progress(total: float | None) -> Iterator["Progress"]:
    """A line of the one display that all work in progress shares. Without a total, its bar only pulses."""
    if not _console(stderr=True).is_terminal:
        yield lambda doing, share: None
        return
    display = _display()
    task = display.add_task("", total=total)
    display.start()
    try:
        yield lambda doing, share: display.update(task, description=_printable(doing), completed=share)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()


@cache
def _display() -> "Display":
    from rich import progress as bars

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeRemainingColumn()
    # Results are lifted above the bars only if they too go to the terminal.
    return bars.Progress(*columns, console=_console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty())


@contextmanager
def _signals_as_interrupts() -> Iterator[list[int]]:
    """Make SIGTERM and SIGHUP act as Ctrl-C, and list those that arrive. One that is ignored (nohup) stays so."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        for descriptor in terminals if number != signal.SIGTERM else ():  # Writing to a closed terminal would fail.
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), descriptor)
        received.append(number)
        if len(received) == 1:  # Shells and `timeout` send two, and the second must not cut the saving short.
            raise KeyboardInterrupt

    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    main = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, interrupt)
    try:
        yield received
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _describe(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    if isinstance(error, MemoryError):
        return "Error: memory ran out: close other programs, or use fewer --jobs"
    if isinstance(error, OSError) and error.filename:
        return f"Error: {error.filename}: {error.strerror}"
    return f"Error: {error}"


def _printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


@cache
def _console(stderr: bool) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
