"""Work that must not hold up the page: other processes, and the threads that wait for them."""

import multiprocessing
import os
import signal
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from aamkit.core.errors import AamkitError
from aamkit.core.types import Progress

Result = TypeVar("Result")
NICENESS = 5  # Enough for the server and the browser to come first, without starving on a shared machine.
POLL_SECONDS = 0.05


class Stopped(Exception):
    """Work that was given up, because it is no longer wanted."""


class Worker:
    """A process that runs one function at a time, so that neither Python's lock nor a crash touches the server.

    It starts when it is first needed, and ends with its parent.
    """

    def __init__(self, niceness: int = NICENESS) -> None:
        self._niceness, self._closed = niceness, False
        self._process: BaseProcess | None = None
        self._pipe: Connection

    def run(
        self,
        function: Callable[..., Result],
        *arguments: Any,
        progress: Progress = lambda doing, share: None,
        unwanted: Callable[[], bool] = lambda: False,
    ) -> Result:
        """`function(*arguments, progress=...)`. Once it is `unwanted`, its next report of progress raises `Stopped`."""
        if self._closed:
            raise Stopped
        if not (self._process and self._process.is_alive()):
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, self._niceness), daemon=True)
            process.start()
            self._process = process
            theirs.close()
        try:
            self._pipe.send((function, arguments))
            told, kind = False, "progress"
            while kind == "progress":
                if self._closed:
                    self._process.kill()
                if not told and (told := unwanted()):
                    self._pipe.send(None)
                if self._pipe.poll(POLL_SECONDS):
                    kind, value = self._pipe.recv()
                    if kind == "progress":
                        progress(*value)
        except (EOFError, OSError):
            self._process.join()
            if self._closed:
                raise Stopped from None
            raise AamkitError("the process that did this was ended, perhaps for lack of memory") from None
        if kind == "error":
            raise value
        return value  # type: ignore[no-any-return]

    def close(self) -> None:
        """End the process now, and with it what it is doing."""
        self._closed = True
        if self._process:
            self._process.kill()
            self._process.join()


def _serve(pipe: Connection, niceness: int) -> None:
    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    def progress(doing: str, share: float) -> None:
        with lock:
            if pipe.poll():  # It stays in the pipe, so that each of the function's threads stops.
                raise Stopped
            pipe.send(("progress", (doing, share)))

    for name in ("SIGINT", "SIGHUP"):  # A terminal sends these to all its processes, and the server decides.
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(niceness)
    warnings.simplefilter("ignore")
    lock = threading.Lock()
    threading.Thread(target=end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            if task := pipe.recv():
                pipe.send(_outcome(task[0], task[1], progress))


def _outcome(function: Callable[..., object], arguments: tuple[Any, ...], progress: Progress) -> tuple[str, object]:
    try:
        return "result", function(*arguments, progress=progress)
    except (AamkitError, Stopped) as error:
        return "error", error
    except Exception as error:
        if not isinstance(error, OSError | MemoryError):
            traceback.print_exc()
        return "error", AamkitError(f"{type(error).__name__}: {error}")


class Chore:
    """Runs a function on a thread each time that it is woken. Wakings during a run make one more run."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function, self._changed = function, threading.Condition()
        self._due = self._running = False

    def wake(self) -> None:
        with self._changed:
            self._due = True
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, daemon=True).start()

    def wait(self) -> None:
        """Return once nothing is left to do."""
        with self._changed:
            self._changed.wait_for(lambda: not self._running)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._running, self._due = self._due, False
                self._changed.notify_all()
                if not self._running:
                    return
            try:
                self._function()
            except Stopped:
                pass
            except Exception:
                traceback.print_exc()
