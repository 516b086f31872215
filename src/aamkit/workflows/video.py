"""Tracking through a whole video: the options, the keyframes, the run, and its table."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aamkit.core.errors import LabelError, OptionError
from aamkit.core.frames import frame_path, frame_reference, stored_file
from aamkit.core.labels import Label, Labels, listed
from aamkit.core.measures import Measure, parse_measures
from aamkit.core.types import Array, PathName
from aamkit.io.images import list_images, read_image
from aamkit.io.labels import write_labels
from aamkit.io.labels.deeplabcut import header_rows, prediction_row
from aamkit.io.table import format_row
from aamkit.io.video import Frame
from aamkit.model import Model
from aamkit.tracking.keyframes import model_from_keyframes
from aamkit.tracking.lookahead import Keyframes, KeyObject, LookAhead, Result
from aamkit.tracking.source import Video, frames_of
from aamkit.tracking.state import State, lost_state
from aamkit.workflows.parallel import check_stop
from aamkit.workflows.table import Columns, results_table, without_unsure

TableFormat: TypeAlias = Literal["csv", "dlc"]
Write: TypeAlias = Callable[[Frame, list[State]], None]

# The frames that are written to be corrected lie at least this many seconds apart.
WORST_SECONDS = 0.5
NO_PIXELS = np.zeros((0, 0), np.uint8)


class Tally(NamedTuple):
    """What a run saw: its frames, the rows of each status, the objects, and the frames that could not be decoded."""

    frames: int
    statuses: Counter[str]
    objects: int
    skipped: int


@contextmanager
def opened(video: Video | int, rate: float, span: range | None = None) -> Iterator[tuple[Frame, Iterator[Frame]]]:
    """The first frame of a video or a camera that lies in a range, and all the range's frames from that one on."""
    if span is not None and (span.step != 1 or span.start < 0 or span.stop <= span.start):
        raise OptionError("the range of frames is empty, negative or has steps: give a first frame and a later end")
    with closing(frames_of(video, rate, span.start if span else 0)) as all_frames:
        frames = takewhile(lambda frame: span is None or frame.index < span.stop, all_frames)
        if (first := next(frames, None)) is None:
            name, where = (
                video if isinstance(video, str | Path) else "the video",
                f" from {span.start} on" if span else "",
            )
            raise OptionError(f"{name} holds no frames{where}: give a video file or a folder of images")
        yield first, chain([first], frames)


def track_frames(window: LookAhead, frames: Iterable[Frame], writers: Sequence[Write], camera: bool = False) -> Tally:
    """Track frames, and hand each to every writer with a state for each object.

    If the count of objects is not known, those that are lost have no state, unless there is no other. A frame that
    could not be decoded has lost states and no pixels. After a failure, the frames so far are still written.
    """
    model, count = window.tracker.model, window.tracker.count
    statuses, objects, done, skipped, last = Counter[str](), 0, 0, 0, None

    def write(results: list[Result]) -> None:
        nonlocal objects, done, skipped, last
        for frame, found in results:
            index, time = last or (frame.index - 1, frame.time)
            gap = range(0) if camera else range(index + 1, frame.index)
            times = np.interp(gap, (index, frame.index), (time, frame.time)).tolist()
            blanks = [(Frame(i, t, NO_PIXELS, lambda: NO_PIXELS), found[:0]) for i, t in zip(gap, times, strict=True)]
            for each, states in (*blanks, (frame, found)):
                given = {state.identity: state for state in states}
                rows = [
                    given.get(identity) or lost_state(model, each.grey, each.time, identity)
                    for identity in (range(count) if count else given or [0])
                ]
                for writer in writers:
                    writer(each, rows)
                statuses.update(state.status for state in rows)
            objects = max([objects, *(state.identity + 1 for state in found)])
            done, skipped, last = done + 1 + len(gap), skipped + len(gap), (frame.index, frame.time)

    writing = False
    try:
        for frame in frames:
            check_stop()
            results, writing = window.push(frame), True
            write(results)
            writing = False
    finally:
        if not writing:
            write(window.flush())
    return Tally(done, statuses, objects, skipped)


def keyframes_of(labels: Labels, video: Path) -> Keyframes:
    """The labels that are of a video's frames.

    Those are named as `clip.mp4#120`, or lie in the video if it is a folder, or are named as DeepLabCut extracts them,
    `clip/img0120.png`.
    """
    whole, keyframes = video.resolve(), defaultdict(list)
    files = {image.path.resolve(): i for i, image in enumerate(list_images(video))} if video.is_dir() else {}
    for label in labels.labelled():
        if not isinstance(label.image, Path):
            continue
        source, index = frame_reference(label.image) or (None, files.get(label.image.resolve()))
        if source is not None and source.resolve() != whole and (source.exists() or source.name != video.name):
            continue
        extracted = re.fullmatch(r"(?:img|frame)(\d+)", label.image.stem)
        if index is None and extracted and label.image.parent.name == video.stem:
            index = int(extracted[1])
        if index is not None:
            keyframes[index].append(KeyObject(label.points, label.individual))
    return dict(keyframes)


def start_from_labels(labels: Labels, first: Frame, model: Model | None = None) -> tuple[Model, Array | None]:
    """The model and the start for a video with one labelled object.

    Without a model, one is made from the label. If the label's image is at hand and turns out to be another frame
    than the first, there is no start, and the object is searched for.
    """
    labels = labels.labelled() if model is None else labels.labelled().in_order(model.names, model.curves)
    if len(labels) != 1:
        raise LabelError(
            f"the labels hold {len(labels)} objects, not the one of a first frame: give them as --keyframes"
        )
    labels.require_pixels()
    label, (height, width) = labels[0], first.grey.shape
    image = read_image(label.image) if isinstance(label.image, Path) and stored_file(label.image).exists() else None
    if image is None and label.size not in (None, (width, height)):
        raise LabelError(
            f"the labels are for an image of {label.size} pixels, but the frames have {(width, height)}: "
            "label the first frame at its own size, or give the labelled image with --images"
        )
    seen = replace(label, image=first.grey if image is None else image)
    model = model or model_from_keyframes(replace(labels, items=(seen,)))
    same = image is None or (image.shape[:2] == (height, width) and model.fit(first.rgb, start=label.points).found)
    return model, label.points if same else None


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """What the table of a track holds.

    Attributes:
        format: "csv" has a row for each object in each frame, and "dlc" is DeepLabCut's table of predictions.
        max_radius: Write a point as missing if its radius is larger.
        min_likelihood: Write a point as missing if its likelihood is lower.
        measures: Further columns of a "csv" table, besides the model's own.

    Example:
        >>> options = aamkit.TrackOptions(table=aamkit.TableOptions(format="dlc", min_likelihood=0.5))
        >>> [files.table.name for files, tally in aamkit.track_videos(model, ["video.mp4"], "dlc.csv", options)]
        ['dlc.csv']
    """

    format: TableFormat = "csv"
    max_radius: float | None = None
    min_likelihood: float | None = None
    measures: Sequence[str | Measure] = ()


@contextmanager
def table_writer(
    path: PathName, model: Model, options: TableOptions, several: bool, count: int | None
) -> Iterator[Write]:
    """A writer of the results table. `several` is whether objects are told apart, and `count` how many there are."""

    def shown(state: State) -> State:
        return without_unsure(state, options.max_radius, options.min_likelihood)

    if options.format == "dlc":
        if several and count is None:
            raise OptionError("DeepLabCut's table has columns for each animal: say how many there are with --count")
        if options.measures:
            raise OptionError("DeepLabCut's table has no place for a measure: leave out --measure or --to dlc")

        def row(frame: Frame, states: list[State]) -> str:
            points, likelihood = zip(*((state.points, state.likelihood) for state in map(shown, states)), strict=True)
            return prediction_row(frame.index, np.array(points), np.array(likelihood))

        header, *more = header_rows(model.names, [f"individual{i + 1}" for i in range(count or 0)] * several)
        with results_table(path, header, map(format_row, more)) as append:
            yield lambda frame, states: append(row(frame, states))
        return
    if options.format != "csv":
        raise OptionError(f'the format {options.format!r} is not that of a track: give "csv" or "dlc"')
    keys = ("frame", "time", "status", "object")[: 3 + several]
    columns = Columns(model.names, keys, pose=model.structure is not None, mirrored=model.mirror)
    columns = replace(columns, measures=parse_measures(options.measures, model.names, model.measures, columns.header))

    def line(frame: Frame, state: State) -> str:
        cells = (frame.index, frame.time, state.status, state.identity if state.found or count else None)
        return columns.line(cells[: len(keys)], shown(state))

    with results_table(path, columns.header) as append:
        yield lambda frame, states: append("".join([line(frame, state) for state in states]))


@contextmanager
def worst_writer(path: PathName, count: int, model: Model, video: Path, labelled: Iterable[int]) -> Iterator[Write]:
    """A writer that ends by saving, as labels to correct, the frames whose points are the least likely.

    A frame in which nothing was found is passed over, as the object may well be absent.
    """
    stretches: dict[int, tuple[float, float, int, list[Label]]] = {}
    done = set(labelled)

    def write(frame: Frame, states: list[State]) -> None:
        found = [state for state in states if state.found]
        if not found or frame.index in done:
            return
        score, stretch = min(s.confidence / 4 + s.likelihood.mean() for s in states), int(frame.time / WORST_SECONDS)
        if score < stretches.get(stretch, (np.inf,))[0]:
            image, size = frame_path(video, frame.index), (frame.grey.shape[1], frame.grey.shape[0])
            objects = [Label(image, state.points, size=size, likelihood=state.likelihood) for state in found]
            stretches[stretch] = score, frame.time, frame.index, objects
            if len(stretches) > 6 * count:
                del stretches[max(stretches, key=lambda key: stretches[key][0])]

    try:
        yield write
    finally:
        chosen: dict[float, list[Label]] = {}
        for _, time, _, objects in sorted(stretches.values(), key=lambda each: each[:3]):
            if len(chosen) < count and all(abs(time - other) >= WORST_SECONDS for other in chosen):
                chosen[time] = objects
        if chosen:
            items = tuple(label for time in sorted(chosen) for label in chosen[time])
            write_labels(Labels(items, model.names, model.edges, model.curves), path)


def require_frames(keyframes: Keyframes, count: int) -> None:
    """Refuse keyframes that lie beyond a video of so many frames."""
    if beyond := [index for index in keyframes if not 0 <= index < count]:
        raise LabelError(f"the video has frames 0 to {count - 1}, and not the keyframes {listed(beyond)}")
