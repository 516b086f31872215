"""aamkit track"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from os.path import commonpath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Exit, Option

from aamkit.cli import options
from aamkit.cli.console import FAILED, counted, note, progress_bar, say
from aamkit.core.errors import AamkitError, OptionError

if TYPE_CHECKING:
    from aamkit.core.labels import Labels
    from aamkit.core.types import Array, Box, Progress
    from aamkit.io.video import Frame
    from aamkit.model import Model
    from aamkit.tracking.state import State
    from aamkit.tracking.subject import Adapt
    from aamkit.workflows.video import TableFormat, Tally, Write


class Table(StrEnum):
    CSV = "csv"
    DLC = "dlc"


class Adapting(StrEnum):
    GATED = "gated"
    NEVER = "never"
    ALWAYS = "always"


class Job(NamedTuple):
    """A source of frames and the files to write for it."""

    source: Path | int
    table: Path
    overlay: Path | None
    report: Path | None
    adapted: Path | None


# The extension of each of a job's files, where their names are made from the video's.
ENDINGS = (".csv", ".mp4", ".html", ".aam")


@dataclass(frozen=True)
class Settings:
    """The options that all of a command's videos share."""

    labels: "Labels | None"
    box: "Box | None"
    several: bool
    count: int | None
    adapt: "Adapt"
    predict: bool
    table: "TableFormat"
    max_radius: float | None
    rate: float
    sticker: Path | None
    thing: Path | str | None


def track(
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .csv table; for several videos, a folder.")
    ],
    paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="[MODEL] VIDEO...",
            help="A model, which --first-frame and --box can do without, then video files or folders of frames.",
        ),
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
    to: Annotated[Table, Option("--to", help="The table's form: ours, or DeepLabCut's predictions.")] = Table.CSV,
    overlay: Annotated[
        Path | None, Option("--overlay", metavar="FILE", help="Write a video with the points or graphics drawn on it.")
    ] = None,
    sticker: Annotated[
        Path | None,
        Option("--sticker", metavar="PNG", help="Draw this picture, painted over `aamkit report MODEL --template`."),
    ] = None,
    thing: Annotated[
        str | None, Option("--object", metavar="OBJ", help="Draw this 3D mesh, or `axes`; needs a --shape3d model.")
    ] = None,
    report: Annotated[
        Path | None, Option("--report", metavar="HTML", help="Plot confidence, outliers, updates and pose over time.")
    ] = None,
    save_model: Annotated[
        Path | None, Option("--save-model", metavar="FILE", help="Write the model with what it learned of the subject.")
    ] = None,
    adapt: Annotated[Adapting, Option("--adapt", help="When to learn the subject's looks.")] = Adapting.GATED,
    predict: Annotated[bool, Option("--predict/--no-predict", help="Predict and steady with a Kalman filter.")] = True,
    rate: Annotated[float, Option("--rate", metavar="FPS", help="Frames a second of a folder of frames.")] = 30.0,
    max_radius: options.MaxRadius = None,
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
    from aamkit.io.output import check_outputs

    several, given = every or count is not None, first_frame is not None or box is not None
    paths = list(paths or ())
    model_file = paths.pop(0) if paths and (not given or paths[0].suffix.lower() == ".aam") else None
    sources: list[Path | int] = [*paths, *([] if camera is None else [camera])]
    faults = {
        "give a model and a video, or a video with --first-frame or --box": not sources or not (model_file or given),
        "--camera stands in place of a video: give one or the other": camera is not None and (paths or scheduler),
        "give --first-frame or --box, not both": first_frame and box,
        "--first-frame and --box start one object in one video: leave out --all, --scheduler and further videos": given
        and (several or scheduler or len(sources) > 1),
        "--save-model holds one subject: leave out --all": save_model and several,
        "--sticker and --object are drawn on a video: name it with --overlay": (sticker or thing) and not overlay,
        "--rate is not a positive number: give frames a second": not 1e-6 < rate < 1e6,
    }
    if fault := next((message for message, wrong in faults.items() if wrong), None):
        raise OptionError(fault)
    work = _jobs(sources, (output, overlay, report, save_model))
    labels = read_labels(first_frame, images=images, format=format, y_up=y_up) if first_frame else None
    inputs = [model_file, first_frame, sticker, thing, *paths]
    check_outputs([path for job in work for path in job[1:]], inputs, force)
    model = load(model_file) if model_file else None
    learning: Adapt = "always" if adapt == Adapting.ALWAYS else adapt == Adapting.GATED
    table: TableFormat = "dlc" if to == Table.DLC else "csv"
    start = None if box is None else _parse_box(box)
    settings = Settings(labels, start, several, count, learning, predict, table, max_radius, rate, sticker, thing)
    if model and (len(work) > 1 or scheduler):
        _track_all(settings, model, work, jobs, scheduler)
    else:
        with progress_bar() as progress:
            tally = _track_one(settings, model, work[0], progress)
        _summarise(work[0], tally)


def _parse_box(text: str) -> "Box":
    try:
        left, top, width, height = map(float, text.split(","))
    except ValueError:
        raise OptionError(f"--box {text} is not four numbers: give left,top,width,height in pixels") from None
    return left, top, width, height


def _jobs(sources: list[Path | int], outputs: tuple[Path, Path | None, Path | None, Path | None]) -> list[Job]:
    """A job for each source. Outputs that are folders get files named after the videos."""
    videos = [source for source in sources if isinstance(source, Path)]
    if missing := [video for video in videos if not video.exists()]:
        raise OptionError(f"{missing[0]} does not exist: give a video file or a folder of frames")
    if len(sources) == 1 and not (videos and outputs[0].is_dir()):
        if outputs[0].suffix.lower() != ".csv":
            raise OptionError(f"{outputs[0]} is not a .csv file, which is what tracking writes: end its name so")
        return [Job(sources[0], *outputs)]
    whole = [video.resolve() for video in videos]
    root, stems = Path(commonpath([video.parent for video in whole])), [video.with_suffix("") for video in whole]
    if any(folder and folder.suffix.lower() in ENDINGS for folder in outputs) and len(videos) > 1:
        raise OptionError("several videos get a file each: name folders after -o, --overlay, --report and --save-model")
    jobs = []
    for video, path, stem in zip(videos, whole, stems, strict=True):
        name = (stem if stems.count(stem) == 1 and path.is_file() else path).relative_to(root)
        files = [
            folder / f"{name}{ending}" if folder and folder.suffix.lower() not in ENDINGS else folder
            for folder, ending in zip(outputs, ENDINGS, strict=True)
        ]
        jobs.append(Job(video, files[0] or outputs[0], *files[1:]))
    return jobs


def _track_all(settings: Settings, model: "Model", work: list[Job], jobs: int | None, scheduler: str | None) -> None:
    from aamkit.workflows.parallel import run_each

    # A cluster's workers have another working folder.
    sticker, thing = settings.sticker and settings.sticker.absolute(), settings.thing
    settings = replace(settings, sticker=sticker, thing=Path(thing).absolute() if thing and thing != "axes" else thing)
    items = [Job._make(path.absolute() if isinstance(path, Path) else path for path in job) for job in work]
    failures = 0
    with (
        progress_bar() as progress,
        closing(run_each(partial(_track_one, settings), model, items, jobs, scheduler)) as results,
    ):
        progress("Tracking", 0.0)
        for done, (job, result) in enumerate(zip(work, results, strict=True), 1):
            if isinstance(result, AamkitError):
                failures += 1
                note("\n".join([f"Error: {result}", *getattr(result, "__notes__", ())]))
            else:
                _summarise(job, result)
            progress("Tracking", done / len(work))
    if failures:
        note(f"Error: {failures} of {counted(len(work), 'video')} failed.")
        raise Exit(FAILED)


def _track_one(settings: Settings, model: "Model | None", job: Job, progress: "Progress | None" = None) -> "Tally":
    from aamkit.io.video import video_info
    from aamkit.tracking.crowd import MultiTracker
    from aamkit.tracking.tracker import Tracker
    from aamkit.workflows import video

    info, done = video_info(job.source), 0

    def count(frame: "Frame", _: "list[State]") -> None:
        nonlocal done
        done += 1
        if progress:
            progress(f"Tracking frame {frame.index}", min(done / info.frames, 1) if info.frames else 0.0)

    try:
        with video.opened(job.source, settings.rate) as (first, frames), ExitStack() as stack:
            model, start = _start(settings, model, first)
            tracker = (
                MultiTracker(model, settings.count, settings.adapt, settings.predict)
                if settings.several
                else Tracker(model, start, settings.adapt, settings.predict)
            )
            form = (settings.table, settings.several, settings.count, settings.max_radius)
            writers = [stack.enter_context(video.table_writer(job.table, model, *form)), count]
            if job.overlay:
                rate = settings.rate if isinstance(job.source, Path) and job.source.is_dir() else info.rate
                writers.append(stack.enter_context(_overlay_writer(job.overlay, rate, settings, model)))
            if job.report:
                writers.append(stack.enter_context(_report_writer(job.report, _title(job))))
            if (path := job.adapted) and isinstance(tracker, Tracker):
                stack.callback(lambda: tracker.adapted().save(path) if done else None)
            return video.track_frames(tracker, frames, writers)
    except (AamkitError, KeyboardInterrupt) as error:
        if done:
            error.add_note(f"The first {counted(done, 'frame')} of {_title(job)} are in {job.table}.")
        raise


def _start(settings: Settings, model: "Model | None", first: "Frame") -> tuple["Model", "Array | None"]:
    from aamkit.tracking.first_frame import model_from_box
    from aamkit.workflows.video import start_from_labels

    if settings.labels is not None:
        return start_from_labels(settings.labels, first, model)
    if model is None:
        assert settings.box
        return model_from_box(first.grey, settings.box)
    return model, model.fit(first.rgb, box=settings.box).points if settings.box else None


@contextmanager
def _overlay_writer(path: Path, rate: float, settings: Settings, model: "Model") -> Iterator["Write"]:
    from aamkit.io.video import write_video
    from aamkit.report.graphics import Graphics
    from aamkit.report.overlay import draw_fits

    graphics = Graphics.load(model, settings.sticker, settings.thing)

    def write(frame: "Frame", states: "list[State]") -> None:
        if graphics.parts:
            picture = frame.rgb.copy()
            for state in states:
                graphics.draw(picture, state)
        else:
            names = [state.identity for state in states] if settings.several else None
            picture = draw_fits(frame.rgb, states, model.edges, names)
        add(picture, frame.time)

    with write_video(path, rate) as add:
        yield write


@contextmanager
def _report_writer(path: Path, title: str) -> Iterator["Write"]:
    from aamkit.report.track import TrackLog

    log = TrackLog()

    def write(_: "Frame", states: "list[State]") -> None:
        for state in states:
            log.add(state)

    try:
        yield write
    finally:
        if log.series("time"):
            log.write(path, title)


def _title(job: Job) -> str:
    return job.source.name or str(job.source) if isinstance(job.source, Path) else f"camera {job.source}"


def _summarise(job: Job, tally: "Tally") -> None:
    shares = ", ".join(f"{tally.statuses[status]} {status}" for status in ("tracked", "occluded", "lost"))
    objects = f"; {counted(tally.objects, 'object')}" * (tally.objects > 1)
    say(f"{_title(job)}: {counted(tally.frames, 'frame')}: {shares}{objects}.")
    say(f"Wrote {', '.join(str(path) for path in job[1:] if path)}.")
