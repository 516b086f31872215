"""Tracking through a whole video, with the results written as they come."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aamkit.core.errors import LabelError, OptionError
from aamkit.core.labels import Labels
from aamkit.core.types import Array, PathName
from aamkit.io.images import read_image
from aamkit.io.table import format_row
from aamkit.io.video import DEFAULT_RATE, Frame, read_frames
from aamkit.model import Model
from aamkit.tracking.crowd import MultiTracker
from aamkit.tracking.first_frame import model_from_frame
from aamkit.tracking.state import State
from aamkit.tracking.track import lost_state
from aamkit.tracking.tracker import Tracker
from aamkit.workflows.parallel import check_stop
from aamkit.workflows.table import Columns, results_table, without_unsure

TableFormat: TypeAlias = Literal["csv", "dlc"]
Write: TypeAlias = Callable[[Frame, list[State]], None]

# DeepLabCut's users drop points below a likelihood of 0.6 or so. A hidden point has this share of the confidence.
HIDDEN_LIKELIHOOD = 0.25


class Tally(NamedTuple):
    """How many frames there were, in how many the worst-off object had each status, and the objects that were seen."""

    frames: int
    statuses: Counter[str]
    objects: int


def follow(
    tracker: Tracker | MultiTracker, frames: Iterable[Frame]
) -> Generator[tuple[Frame, list[State]], None, None]:
    """Each frame with the states of its objects. A frame without any has one lost state."""
    for frame in frames:
        check_stop()
        result = tracker.update(frame.rgb, frame.time)
        states = [result] if isinstance(result, State) else result
        yield frame, states or [lost_state(tracker.model, frame.grey, frame.time)]


def track_frames(tracker: Tracker | MultiTracker, frames: Iterable[Frame], writers: Sequence[Write]) -> Tally:
    """Track frames, and hand each with its states to every writer."""
    statuses, objects = Counter[str](), 0
    for frame, states in follow(tracker, frames):
        for write in writers:
            write(frame, states)
        statuses["occluded" if any(state.status == "occluded" for state in states) else states[0].status] += 1
        objects = max(objects, states[-1].identity + states[-1].found)
    return Tally(statuses.total(), statuses, objects)


@contextmanager
def opened(source: PathName | int, rate: float = DEFAULT_RATE) -> Iterator[tuple[Frame, Iterator[Frame]]]:
    """The first frame of a video, a folder or a camera, and all its frames from that one on."""
    with closing(read_frames(source, rate)) as frames:
        first = next(frames, None)
        if first is None:
            raise OptionError(f"{source} holds no frames: give a video file or a folder of images")
        yield first, chain([first], frames)


def start_from_labels(labels: Labels, first: Frame, model: Model | None = None) -> tuple[Model, Array | None]:
    """The model and the start for a video with one labelled object.

    Without a model, one is made from the label. If the label's image is at hand and turns out to be another frame
    than the first, there is no start, and the object is searched for.
    """
    labels = labels.labelled() if model is None else labels.labelled().in_order(model.names)
    if len(labels) != 1:
        raise LabelError(
            f"the labels hold {len(labels)} objects, not the one of a first frame: "
            "keep one, or make a model of them all with `aamkit train`"
        )
    labels.require_pixels()
    label, (height, width) = labels[0], first.grey.shape
    image = read_image(label.image) if isinstance(label.image, Path) and label.image.is_file() else None
    if image is None and label.size not in (None, (width, height)):
        raise LabelError(
            f"the labels are for an image of {label.size} pixels, but the frames have {(width, height)}: "
            "label the first frame at its own size, or give the labelled image with --images"
        )
    if model is None and not label.present.all():
        raise LabelError("a model from one frame needs every landmark: label the missing ones, or remove them")
    model = model or model_from_frame(first.grey if image is None else image, label.points, labels.names, labels.edges)
    same = image is None or (image.shape[:2] == (height, width) and model.fit(first.rgb, start=label.points).found)
    return model, label.points if same else None


@contextmanager
def table_writer(
    path: PathName,
    model: Model,
    format: TableFormat = "csv",
    several: bool = False,
    count: int | None = None,
    max_radius: float | None = None,
) -> Iterator[Write]:
    """A writer of the results table.

    Args:
        path: A CSV file.
        model: What is tracked.
        format: "csv" has a row for each object in each frame, and "dlc" is DeepLabCut's table of predictions.
        several: Whether objects are to be told apart.
        count: How many there are, which DeepLabCut's table has to know.
        max_radius: Write a point as missing if its radius is larger.
    """
    if format == "dlc":
        if several and count is None:
            raise OptionError("DeepLabCut's table has columns for each animal: say how many there are with --count")
        table = _Predictions(model.names, animals=count if several else None)
        with results_table(path, table, map(format_row, table.subheaders)) as append:
            yield lambda frame, states: append(table.row(frame.index, states, max_radius))
        return
    keys = ("frame", "time", "status", "object")[: 3 + several]
    columns = Columns(model.names, keys, pose=model.structure is not None, mirrored=model.mirror)

    def line(frame: Frame, state: State) -> str:
        cells = (frame.index, frame.time, state.status, state.identity if state.found else None)
        return columns.line(cells[: len(keys)], without_unsure(state, max_radius))

    with results_table(path, columns) as append:
        yield lambda frame, states: append("".join([line(frame, state) for state in states]))


@dataclass(frozen=True)
class _Predictions(Columns):
    """DeepLabCut's columns: x, y and a likelihood for each body part of one animal, or of each of `animals`."""

    animals: int | None = None

    @property
    def header(self) -> list[str]:
        return ["scorer", *["aamkit"] * (3 * len(self.names) * (self.animals or 1))]

    @property
    def subheaders(self) -> list[list[str]]:
        cells, animals = [name for name in self.names for _ in range(3)], self.animals or 1
        individuals = ["individuals", *(f"individual{i + 1}" for i in range(animals) for _ in cells)]
        coordinates = ["coords", *("x", "y", "likelihood") * (len(self.names) * animals)]
        return [individuals] * bool(self.animals) + [["bodyparts", *cells * animals], coordinates]

    def row(self, index: int, states: list[State], max_radius: float | None) -> str:
        values = np.tile([np.nan, np.nan, 0.0], (self.animals or 1, len(self.names), 1))
        for state in states:
            values[state.identity, :, :2] = without_unsure(state, max_radius).points
            values[state.identity, :, 2] = state.confidence * np.where(state.occluded, HIDDEN_LIKELIHOOD, 1)
        return (("%d" + ",%.3f" * values.size) % (index, *values.ravel().tolist())).replace("nan", "") + "\n"
