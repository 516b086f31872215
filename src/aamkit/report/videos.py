"""Tracking videos into files: a table for each, and its overlay, report, adapted model and frames to correct."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aamkit.core.errors import AamkitError, LabelError, OptionError
from aamkit.core.frames import stored_file
from aamkit.core.labels import Labels
from aamkit.core.types import Array, Box, PathName, Progress
from aamkit.io.images import distinct_names
from aamkit.io.output import check_outputs, locked
from aamkit.io.video import DEFAULT_RATE, Frame, count_frames, video_info, write_video
from aamkit.model import Model
from aamkit.tracking.keyframes import model_from_box, model_from_keyframes
from aamkit.tracking.lookahead import LookAhead
from aamkit.tracking.memory import Adapt
from aamkit.tracking.state import State
from aamkit.tracking.tracker import MultiTracker
from aamkit.workflows import video
from aamkit.workflows.parallel import run_each
from aamkit.workflows.video import TableOptions, Tally, Write

# The extension of each of a video's files, where their names are made from the video's.
ENDINGS = (".csv", ".mp4", ".html", ".aam")
BUILT_IN = ("axes", "glasses")


class VideoFiles(NamedTuple):
    """A video, or a camera's number, and the files that are written for it."""

    source: Path | int
    table: Path | None
    overlay: Path | None = None
    report: Path | None = None
    adapted: Path | None = None
    worst: Path | None = None

    @property
    def title(self) -> str:
        """The source, for a message."""
        return self.source.name or str(self.source) if isinstance(self.source, Path) else f"camera {self.source}"


@dataclass(frozen=True, kw_only=True)
class TrackOptions:
    """What all the videos of one run share. Each is the option of `aamkit track` that has its name.

    Attributes:
        keyframes: Labelled frames, which correct the model or take its place.
        first_frame: One labelled object to start from.
        box: A box to start from.
        every: Follow every instance.
        count: Follow so many. By default, the most that a keyframe has.
        frames: Only this range of frame numbers.
        look_ahead: Let later frames mend earlier ones. A camera never does.
        adapt: As for `Tracker`.
        predict: Predict each start, and smooth the paths.
        rate: Frames a second, where the video does not say.
        table: What the table holds.
        worst: How many frames to write as labels to correct, beside the table with `-worst.json` for its extension.
        sticker: A picture to draw on the overlay.
        thing: A 3D mesh to draw on it, or "axes" or "glasses".

    Example:
        >>> options = aamkit.TrackOptions(frames=range(5, 8), adapt=False)
        >>> [tally.frames for files, tally in aamkit.track_videos(model, ["video.mp4"], "three.csv", options)]
        [3]
    """

    keyframes: Labels | None = None
    first_frame: Labels | None = None
    box: Box | None = None
    every: bool = False
    count: int | None = None
    frames: range | None = None
    look_ahead: bool = True
    adapt: Adapt = True
    predict: bool = True
    rate: float = DEFAULT_RATE
    table: TableOptions = field(default_factory=TableOptions)
    worst: int = 0
    sticker: PathName | None = None
    thing: PathName | None = None


def track_videos(
    model: Model | None,
    videos: Sequence[PathName | int],
    output: PathName | None,
    options: TrackOptions | None = None,
    *,
    overlay: PathName | None = None,
    report: PathName | None = None,
    adapted: PathName | None = None,
    show: Callable[[Array, str], object] | None = None,
    inputs: Sequence[object] = (),
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Generator[tuple[VideoFiles, Tally | AamkitError], None, None]:
    """Do what `aamkit track` does, and yield each video's files with what it held or, of several, why it failed.

    Args:
        model: Of any method; or None, if the options have keyframes, a first frame or a box.
        videos: Files, stacks or folders of frames; or one camera's number.
        output: The table, which `show` can do without. For several videos this, `overlay`, `report` and `adapted` are
            folders, which get a file for each.
        options: How to track, and what the table holds.
        overlay: A video with the points or graphics drawn on it.
        report: A page of plots.
        adapted: The model, with what it learned of the object.
        show: Is given each frame of one video as the overlay has it, with a caption.
        inputs: Further files that must not be replaced.
        force: Replace earlier results.
        jobs: How many videos to track at once.
        scheduler: The address of a Dask cluster to track them on.
        progress: Called with what is being done and the share that is finished.

    Example:
        >>> options = aamkit.TrackOptions(frames=range(10))
        >>> [tally.frames for files, tally in aamkit.track_videos(model, ["video.mp4"], "ten.csv", options)]
        [10]
    """
    options = options or TrackOptions()
    sources = [source if isinstance(source, int) else Path(source) for source in videos]
    started, several = options.first_frame is not None or options.box, options.every or options.count is not None
    camera, keyed, alone = any(isinstance(s, int) for s in sources), options.keyframes is not None, len(sources) == 1
    faults = {
        "give a model and a video, or a video with --keyframes, --first-frame or --box": not sources
        or not (model or started or keyed),
        "name the table with -o, or only watch with --show": output is None and (not show or options.worst),
        "--camera stands in place of a video: give one or the other": camera and (not alone or scheduler),
        "a camera has no frame numbers: leave out --frames and --worst": camera and (options.frames or options.worst),
        "give one of --keyframes, --first-frame and --box": keyed
        + (options.first_frame is not None)
        + bool(options.box)
        > 1,
        "--first-frame and --box start one object in one video: leave out --all, --scheduler and other videos": started
        and (several or scheduler or not alone),
        "--show shows one video: leave out the others and --scheduler": show and (scheduler or not alone),
        "--save-model holds one subject: leave out --all": adapted and several and not keyed,
        "--sticker and --object are drawn on a video: name it with --overlay": (options.sticker or options.thing)
        and not (overlay or show),
        "--rate is not a positive number: give frames a second": not 1e-6 < options.rate < 1e6,
    }
    if fault := next((message for message, wrong in faults.items() if wrong), None):
        raise OptionError(fault)
    work = _name_files(sources, [Path(path) if path else None for path in (output, overlay, report, adapted)])
    if options.worst:
        work = [w._replace(worst=w.table and w.table.with_name(f"{w.table.stem}-worst.json")) for w in work]
    outputs = [path for each in work for path in each[1:]]
    images = [label.image for labels in (options.keyframes, options.first_frame) for label in labels or ()]
    protected = [
        *inputs,
        *sources,
        options.sticker,
        options.thing,
        *{stored_file(i) for i in images if isinstance(i, Path)},
    ]
    # One lock on a folder's first table keeps a second run out, without holding a file open for each video.
    with locked(*work[0][1:]):
        check_outputs(outputs, protected, force)
        model, options = _with_keyframes(model, options, sources, progress)
        if model is None or (alone and not scheduler):
            yield work[0], _track_one(options, model, work[0], progress, show)
            return
        # A cluster's workers have another working folder.
        sticker, thing = (p if not p or p in BUILT_IN else Path(p).absolute() for p in (options.sticker, options.thing))
        task = partial(_track_one, replace(options, sticker=sticker, thing=thing))
        items = [VideoFiles._make(p.absolute() if isinstance(p, Path) else p for p in each) for each in work]
        with closing(run_each(task, model, items, jobs, scheduler)) as results:
            for done, pair in enumerate(zip(work, results, strict=True), 1):
                yield pair
                if progress:
                    progress("Tracking", done / len(work))


def _name_files(sources: list[Path | int], outputs: list[Path | None]) -> list[VideoFiles]:
    """The files of each source. Outputs that are folders get files named after the videos."""
    videos, table = [source for source in sources if isinstance(source, Path)], outputs[0]
    if missing := [each for each in videos if not each.exists()]:
        raise OptionError(f"{missing[0]} does not exist: give a video file or a folder of frames")
    if len(sources) == 1 and not (videos and table and table.is_dir()):
        if table and table.suffix.lower() != ".csv":
            raise OptionError(f"{table} is not a .csv file, which is what tracking writes: end its name so")
        return [VideoFiles(sources[0], table, *outputs[1:])]
    if any(folder and folder.suffix.lower() in ENDINGS for folder in outputs) and len(videos) > 1:
        raise OptionError("several videos get a file each: name folders after -o, --overlay, --report and --save-model")
    names = [Path(name) for name in distinct_names([each.resolve() for each in videos])]
    stems, work = [name.with_suffix("") for name in names], []
    for source, name, stem in zip(videos, names, stems, strict=True):
        own = stem if stems.count(stem) == 1 and source.is_file() else name
        files = [
            folder / f"{own}{ending}" if folder and folder.suffix.lower() not in ENDINGS else folder
            for folder, ending in zip(outputs, ENDINGS, strict=True)
        ]
        work.append(VideoFiles(source, *files))
    return work


def _with_keyframes(
    model: Model | None, options: TrackOptions, sources: list[Path | int], progress: Progress | None
) -> tuple[Model | None, TrackOptions]:
    """The model, learned from the keyframes if there is none, and the options with the count that those show."""
    if (labels := options.keyframes) is None:
        return model, options
    labels = (labels.in_order(model.names, model.curves) if model else labels).labelled()
    labels.require_pixels()
    found = {source: video.keyframes_of(labels, source) for source in sources if isinstance(source, Path)}
    if model and not any(found.values()):
        raise LabelError(
            "no keyframe is a frame of the video: name them as clip.mp4#120, or give the video as --images"
        )
    for source, keyframes in found.items():
        if keyframes:
            video.require_frames(keyframes, count_frames(source))
    most = max(map(len, labels.by_image().values()), default=1)
    if options.count is not None and any(
        len(each) > options.count for keys in found.values() for each in keys.values()
    ):
        raise OptionError(f"a keyframe has more than {options.count} objects: raise --count")
    count = most if options.count is None and most > 1 and not options.every else options.count
    items = tuple(
        replace(each, image=each.image.absolute()) if isinstance(each.image, Path) else each for each in labels
    )
    options = replace(options, keyframes=replace(labels, items=items), count=count)
    return model or model_from_keyframes(labels, progress=progress), options


def _track_one(
    options: TrackOptions,
    model: Model | None,
    files: VideoFiles,
    progress: Progress | None = None,
    show: Callable[[Array, str], object] | None = None,
) -> Tally:
    source, span, done = files.source, options.frames, 0
    info, several = video_info(source), options.every or options.count is not None
    total = len(range(info.frames or 0)[span.start : span.stop]) if span else info.frames
    keyframes = video.keyframes_of(options.keyframes, source) if options.keyframes and isinstance(source, Path) else {}

    def count(frame: Frame, _: list[State]) -> None:
        nonlocal done
        done += 1
        if progress:
            progress(f"Tracking frame {frame.index}", min(done / total, 1) if total else 0.0)

    try:
        with video.opened(source, options.rate, span) as (first, frames), ExitStack() as stack:
            model, start = _start(options, model, first)
            tracker = MultiTracker(model, options.count if several else 1, options.adapt, options.predict, start=start)
            writers: list[Write] = []
            if files.table:
                table = video.table_writer(files.table, model, options.table, several, options.count)
                writers.append(stack.enter_context(table))
            writers.append(count)
            if files.overlay or show:
                rate = options.rate if isinstance(source, Path) and source.is_dir() else info.rate
                writers.append(stack.enter_context(_overlay_writer(files, rate, options, model, show)))
            if files.report:
                writers.append(stack.enter_context(_report_writer(files.report, files.title, model)))
            if files.worst and isinstance(source, Path):
                writers.append(
                    stack.enter_context(video.worst_writer(files.worst, options.worst, model, source, keyframes))
                )
            if path := files.adapted:
                stack.callback(lambda: tracker.adapted().save(path) if done else None)
            camera = isinstance(source, int)
            window = LookAhead(tracker, keyframes, live=camera or not options.look_ahead)
            return video.track_frames(window, frames, writers, camera)
    except (AamkitError, KeyboardInterrupt) as error:
        if done and files.table:
            error.add_note(f"The first {done:,} frame{'s' * (done > 1)} of {files.title} are in {files.table}.")
        raise


def _start(options: TrackOptions, model: Model | None, first: Frame) -> tuple[Model, Array | None]:
    if options.first_frame is not None:
        return video.start_from_labels(options.first_frame, first, model)
    if model is None:
        assert options.box
        return model_from_box(first.grey, options.box)
    return model, model.fit(first.rgb, box=options.box).points if options.box else None


@contextmanager
def _overlay_writer(
    files: VideoFiles, rate: float, options: TrackOptions, model: Model, show: Callable[[Array, str], object] | None
) -> Iterator[Write]:
    from aamkit.report.graphics import Graphics
    from aamkit.report.overlay import draw_fits

    graphics = Graphics.load(model, options.sticker, options.thing)

    def write(frame: Frame, states: list[State]) -> None:
        if not frame.grey.size:
            return
        if graphics.parts:
            picture = frame.rgb.copy()
            for state in states:
                graphics.draw(picture, state)
        else:
            names = [state.identity for state in states] if options.every or options.count else None
            picture = draw_fits(frame.rgb, states, model.edges, names)
        if add:
            add(picture, frame.time)
        if show:
            show(picture, f"frame {frame.index}: {', '.join(state.status for state in states)}")

    with ExitStack() as stack:
        add = stack.enter_context(write_video(files.overlay, rate, source=files.source)) if files.overlay else None
        yield write


@contextmanager
def _report_writer(path: Path, title: str, model: Model) -> Iterator[Write]:
    from aamkit.report.track import TrackLog

    log = TrackLog(model.names)

    def write(_: Frame, states: list[State]) -> None:
        for state in states:
            log.add(state)

    try:
        yield write
    finally:
        if log.series("time"):
            log.write(path, title)
