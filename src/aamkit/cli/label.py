"""aamkit label"""

import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aamkit.cli import options
from aamkit.cli.console import counted, echo, note
from aamkit.core.errors import OutputError


def label(
    output: Annotated[
        Path, Option("--output", "-o", metavar="LABELS", help="The label file. If it exists, the work goes on.")
    ],
    sources: Annotated[
        list[Path] | None,
        Argument(metavar="IMAGES_OR_VIDEOS...", help="Files or folders; also other label files to start from."),
    ] = None,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Start with this model's landmarks and proposals, or `face`."),
    ] = None,
    names: Annotated[str, Option("--names", metavar="A,B,C", help="The landmarks, in the order to click them.")] = "",
    images: options.Images = None,
    format: options.Format = None,
    port: Annotated[
        int, Option("--port", min=0, max=65535, metavar="N", help="Any free one by default.", show_default=False)
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
) -> None:
    """Label images or videos in a browser, while the model learns to place the points for you."""
    from aamkit.labelling.app import labelling
    from aamkit.labelling.labelfile import LabelFile
    from aamkit.labelling.server import open_browser
    from aamkit.model import load

    landmarks = [name.strip() for name in names.split(",")] if names else []
    file = LabelFile(output, format, images and images.absolute())
    with labelling(file, sources or (), load(model) if model else None, landmarks, port) as (session, address):
        project = session.project
        if project.note:
            note(project.note)
        echo(f"Label at {address}")
        note("Every edit is saved as you go. Press Ctrl-C here when you are done.")
        if not no_browser:
            open_browser(address)
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)
    if project.problem:
        error = OutputError(f"{output} is not up to date: {project.problem}")
        error.add_note(f"Your work is safe in {project.folder}. Mend that, and run the same command again.")
        raise error
    accepted = sum(record.accepted is not None for record in project.store.records.values())
    echo(f"{output} has {counted(accepted, 'accepted image')}." if accepted else "No image is accepted yet.")
    note("The same command goes on from here.")
    if accepted:
        note(f"To get a model: {shlex.join(['aamkit', 'train', str(output), '-o', str(output.with_suffix('.aam'))])}")
