"""aamkit demo"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from aamkit.cli import options
from aamkit.cli.console import echo, progress_bar
from aamkit.core.errors import OutputError

NEXT = (
    "aamkit report model.aam --labels test.json -o report.html",
    "aamkit fit model.aam images -o fits.csv",
    "aamkit track model.aam video.mp4 -o track.csv --overlay axes.mp4 --object axes",
    "aamkit train train.json -o mine.aam",
    "aamkit label images -o mine.json    # click a few points on one head, and it proposes them on the next",
)


def demo(
    folder: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write.")] = Path("aamkit-demo"),
    force: options.Force = False,
) -> None:
    """Draw some heads, learn them, fit new ones and track a video. Nothing is downloaded."""
    from aamkit.demo.project import write_project
    from aamkit.demo.show import fit_tests, track_video
    from aamkit.io.output import check_output

    if folder.is_file():
        raise OutputError(f"{folder} is a file: name a folder to write in")
    check_output(folder, force=force)
    with progress_bar() as progress:
        model = write_project(folder, progress=progress)
    echo(f"Drew {model.summary.examples} heads, and learned their {len(model.names)} landmarks: {folder / 'model.aam'}")
    result = fit_tests(folder, model)
    echo(
        f"Found {result.placed.sum()} of {len(result.fits)} new heads, "
        f"with a mean error of {result.mean:.2f} pixels: {folder / 'fits.png'}"
    )
    with progress_bar() as progress:
        statuses = track_video(folder, model, progress)
    echo(
        f"Followed another through {statuses.total() - statuses['lost']} of {statuses.total()} frames, "
        f"{statuses['occluded']} of them behind a book, and gave it glasses: {folder / 'tracked.mp4'}"
    )
    echo("\n  ".join(["\nTry next:", f"cd {shlex.quote(str(folder))}", *NEXT]))
