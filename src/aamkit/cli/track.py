"""aamkit track"""

import re
import sys
from contextlib import ExitStack, closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from aamkit.cli import options
from aamkit.cli.console import FAILED, counted, echo, note, progress_bar
from aamkit.core.errors import AamkitError, OptionError

if TYPE_CHECKING:
    from aamkit.core.types import Box
    from aamkit.report.videos import VideoFiles
    from aamkit.workflows.video import Tally


class Table(StrEnum):
    CSV = "csv"
    DLC = "dlc"


class Adapting(StrEnum):
    GATED = "gated"
    NEVER = "never"
    ALWAYS = "always"


def track(
    paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="[MODEL] VIDEO...",
            help="A model or `face`, optional with --keyframes, --first-frame or --box; then videos or folders.",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A .csv table; for several videos, a folder.")
    ] = None,
    keyframes: Annotated[
        Path | None,
        Option("--keyframes", metavar="LABELS", help="Labelled frames, which correct the model or make one."),
    ] = None,
    first_frame: Annotated[
        Path | None, Option("--first-frame", metavar="LABELS", help="Start from the one object in this label file.")
    ] = None,
    box: Annotated[
        str | None, Option("--box", metavar="X,Y,W,H", help="Start from what is in this box of the first frame.")
    ] = None,
    camera: Annotated[
        int | None, Option("--camera", min=0, metavar="N", help="Track this camera until Ctrl-C, in place of a video.")
    ] = None,
    every: Annotated[bool, Option("--all", help="Follow every instance, each under its own number.")] = False,
    count: Annotated[
        int | None, Option("--count", min=1, metavar="N", help="Like --all, when there are known to be N objects.")
    ] = None,
    frames: Annotated[
        str | None, Option("--frames", metavar="A:B", help="Only the frames from A to before B, counted from 0.")
    ] = None,
    worst: Annotated[
        int, Option("--worst", min=0, metavar="N", help="Write the N frames most in need of correction, as labels.")
    ] = 0,
    to: Annotated[Table, Option("--to", help="The table's form: ours, or DeepLabCut's predictions.")] = Table.CSV,
    measure: Annotated[
        list[str] | None,
        Option(
            "--measure",
            metavar="NAME=KIND:POINTS",
            help="Add a column: NAME=distance:a,b, angle:a,b,c, ratio:a,b,c,d or area:a..z.",
        ),
    ] = None,
    show: Annotated[bool, Option("--show", help="Watch the overlay in a browser as it is made.")] = False,
    overlay: Annotated[
        Path | None, Option("--overlay", metavar="FILE", help="Write a video with the points or graphics drawn on it.")
    ] = None,
    sticker: Annotated[
        Path | None,
        Option("--sticker", metavar="PNG", help="Draw this picture, painted over `aamkit report MODEL --template`."),
    ] = None,
    thing: Annotated[
        str | None, Option("--object", metavar="OBJ", help="Draw this 3D mesh, `axes` or `glasses`; needs a 3D shape.")
    ] = None,
    report: Annotated[
        Path | None, Option("--report", metavar="HTML", help="Plot paths, speeds, likelihoods and pose over time.")
    ] = None,
    save_model: Annotated[
        Path | None, Option("--save-model", metavar="FILE", help="Write the model with what it learned of the subject.")
    ] = None,
    adapt: Annotated[Adapting, Option("--adapt", help="When to learn the subject's looks.")] = Adapting.GATED,
    predict: Annotated[bool, Option("--predict/--no-predict", help="Predict each start, and smooth the paths.")] = True,
    look_ahead: Annotated[
        bool, Option("--look-ahead/--no-look-ahead", help="Let a file's later frames mend the earlier ones.")
    ] = True,
    rate: Annotated[float, Option("--rate", metavar="FPS", help="Frames a second of a folder of frames.")] = 30.0,
    max_radius: options.MaxRadius = None,
    min_likelihood: options.MinLikelihood = None,
    images: options.Images = None,
    format: options.Format = None,
    y_up: options.YUp = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
) -> None:
    """Follow the object through videos, and write a row for each frame.

    With several videos, -o, --overlay, --report and --save-model name folders, which get a file for each.
    """
    from aamkit import load, read_labels
    from aamkit.report.videos import TrackOptions, track_videos
    from aamkit.workflows.video import TableOptions

    if keyframes and first_frame:
        raise OptionError("give one of --keyframes, --first-frame and --box")
    paths, label_file = list(paths or ()), keyframes or first_frame
    named = paths and (paths[0].suffix.lower() == ".aam" or (str(paths[0]) == "face" and not paths[0].is_dir()))
    model_file = paths.pop(0) if named or (paths and not (label_file or box)) else None
    sources: list[Path | int] = [*paths, *([] if camera is None else [camera])]
    labels = read_labels(label_file, images=images, format=format, y_up=y_up) if label_file and sources else None
    settings = TrackOptions(
        keyframes=labels if keyframes else None,
        first_frame=labels if first_frame else None,
        box=None if box is None else _parse_box(box),
        every=every,
        count=count,
        frames=None if frames is None else _parse_frames(frames),
        look_ahead=look_ahead,
        adapt="always" if adapt == Adapting.ALWAYS else adapt == Adapting.GATED,
        predict=predict,
        rate=rate,
        table=TableOptions(
            format="dlc" if to == Table.DLC else "csv",
            max_radius=max_radius,
            min_likelihood=min_likelihood,
            measures=tuple(measure or ()),
        ),
        worst=worst,
        sticker=sticker,
        thing=thing,
    )
    model, failures = load(model_file) if model_file and sources else None, 0
    with ExitStack() as stack:
        view = None
        if show:
            from aamkit.labelling.live import live_view

            view = stack.enter_context(live_view())
            note(f"Showing at {view.address}")
        results = track_videos(
            *(model, sources, output, settings),
            overlay=overlay,
            report=report,
            adapted=save_model,
            show=view.show if view else None,
            inputs=[model_file, label_file],
            force=force,
            jobs=jobs,
            scheduler=scheduler,
            progress=stack.enter_context(progress_bar()),
        )
        for files, result in stack.enter_context(closing(results)):
            if isinstance(result, AamkitError):
                note("\n".join([f"Error: {result}", *getattr(result, "__notes__", ())]))
            else:
                _summarise(files, result)
            failures += isinstance(result, AamkitError) or bool(result.skipped)
    if failures and len(sources) > 1:
        note(f"Error: {failures} of {counted(len(sources), 'video')} failed.")
    if failures:
        raise Exit(FAILED)


def _parse_box(text: str) -> "Box":
    try:
        left, top, width, height = map(float, text.split(","))
    except ValueError:
        raise OptionError(f"--box {text} is not four numbers: give left,top,width,height in pixels") from None
    return left, top, width, height


def _parse_frames(text: str) -> range:
    if not (match := re.fullmatch(r"([0-9]{0,12}):([0-9]{0,12})", text)):
        raise OptionError(
            f"--frames {text} is not a range: give the first frame and the end, as in 100:250, 100: or :250"
        )
    return range(int(match[1] or 0), int(match[2] or sys.maxsize))


def _summarise(files: "VideoFiles", tally: "Tally") -> None:
    shares = ", ".join(f"{tally.statuses[status]} {status}" for status in ("tracked", "occluded", "lost"))
    rows = f" in {counted(tally.statuses.total(), 'row')}" * (tally.statuses.total() > tally.frames)
    objects = f"; {counted(tally.objects, 'object')}" * (tally.objects > 1)
    echo(f"{files.title}: {counted(tally.frames, 'frame')}: {shares}{rows}{objects}.")
    if written := [str(path) for path in files[1:] if path and path.exists()]:
        echo(f"Wrote {', '.join(written)}.")
    if tally.skipped:
        note(f"Error: {files.title} is damaged. It lacks {counted(tally.skipped, 'frame')}, whose rows say `lost`.")
