import functools
import io
import signal
import subprocess
import sys
import warnings

import numba
import pytest
import typer
from rich.console import Console

from aamkit.cli import console
from aamkit.cli.console import compilation_notice, echo, plain_failures, progress_bar, show_table
from aamkit.core.errors import AamkitWarning, LabelError


def test_help_imports_nothing_heavy():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from aamkit.cli import main; main()"
    words = subprocess.run([sys.executable, "-c", code, "fit", "--help"], capture_output=True, text=True).stdout.split()
    assert "--resume" in words and not {"numpy", "numba", "cv2"} & set(words)


@pytest.mark.parametrize(
    ("error", "status", "line"),
    [
        (LabelError("[/b].tps: mend it"), 1, "Error: [/b].tps: mend it"),
        (PermissionError(13, "Permission denied", "a.png"), 1, "Error: a.png: Permission denied"),
        (KeyboardInterrupt(), 130, "Interrupted."),
    ],
)
def test_failures_take_one_line(capsys, error, status, line):
    with pytest.raises(typer.Exit) as stop, plain_failures():
        warnings.warn("take care", AamkitWarning, stacklevel=1)
        raise error
    assert (stop.value.exit_code, capsys.readouterr().err) == (status, f"Warning: take care\n{line}\n")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGHUP", 129)])
def test_signals_end_a_command_as_ctrl_c_does_and_a_second_one_waits(name, status):
    number, saved = getattr(signal, name), []
    earlier = signal.signal(number, signal.SIG_DFL)
    with pytest.raises(typer.Exit) as stop, plain_failures():
        try:
            signal.raise_signal(number)
        except KeyboardInterrupt:
            signal.raise_signal(number)
            saved.append("results")
            raise
    assert signal.signal(number, earlier) == signal.SIG_DFL
    assert (stop.value.exit_code, saved) == (status, ["results"])


def test_names_are_neither_markup_nor_terminal_commands(capsys):
    echo("[bold]:smile:\x1b[2J\udce9")
    show_table(["[/a]"], [["[red]b"]])
    assert capsys.readouterr().out.split() == [r"[bold]:smile:\x1b[2J\udce9", "[/a]", "[red]b"]


def test_compilation_is_announced_once(capsys):
    with compilation_notice():
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1


def test_a_terminal_shows_the_kernel_that_is_being_compiled_below_the_work(monkeypatch):
    terminal = Console(file=io.StringIO(), force_terminal=True, force_interactive=True)
    monkeypatch.setattr(console, "_console", lambda stderr: terminal)
    monkeypatch.setattr(console, "_display", functools.cache(console._display.__wrapped__))
    shown = []

    def probe():
        pass

    @numba.extending.overload(probe)
    def while_compiling():
        shown.append([task.description for task in console._display().tasks])
        return lambda: None

    def slow_kernel():
        probe()

    with compilation_notice(), progress_bar() as progress:
        progress("Fitting", 0.5)
        numba.njit(slow_kernel)()
    assert shown[0] == ["Fitting", "Compiling kernel 1: slow_kernel"]
    assert not console._display().live.is_started
