"""The aamkit command. Its modules import the library only inside their commands, so that help is shown at once."""

from collections.abc import Sequence

import typer

from aamkit.cli.console import compilation_notice, plain_failures
from aamkit.cli.convert import convert
from aamkit.cli.demo import demo
from aamkit.cli.evaluate import evaluate
from aamkit.cli.fit import fit
from aamkit.cli.label import label
from aamkit.cli.report import report
from aamkit.cli.track import track
from aamkit.cli.train import train

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def aamkit() -> None:
    """Learn a deformable object from labelled images, then find it, place its landmarks and track it."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    app(arguments, prog_name="aamkit")


for command in (demo, label, train, fit, track, evaluate, report):
    app.command()(plain_failures()(compilation_notice()(command)))
app.command()(plain_failures()(convert))  # It uses no kernel, so it need not wait for Numba.
