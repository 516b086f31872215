"""A whole video's tracks, as arrays."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.errors import LabelError, OptionError
from aamkit.core.frames import frame_path
from aamkit.core.labels import Labels
from aamkit.core.measures import Measure
from aamkit.core.types import Array, PathName, Progress
from aamkit.io.video import DEFAULT_RATE, Frame, count_frames, video_info
from aamkit.model import Model
from aamkit.tracking.keyframes import model_from_keyframes
from aamkit.tracking.lookahead import Keyframes, KeyObject, LookAhead
from aamkit.tracking.memory import Adapt
from aamkit.tracking.source import Video, frames_of
from aamkit.tracking.state import State, placed
from aamkit.tracking.tracker import MultiTracker
from aamkit.workflows.video import (
    NO_PIXELS,
    TableFormat,
    TableOptions,
    keyframes_of,
    opened,
    require_frames,
    table_writer,
    track_frames,
)


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """N objects of L landmarks through T frames.

    Attributes:
        model: That was tracked with, whether it was given or learned from the keyframes.
        frames: (T,) their numbers in the video.
        time: (T,) seconds.
        points: (T, N, L, 2) pixels; NaN when the object is lost.
        likelihood: (T, N, L) of each point, as a `Fit` has it; 0 when lost.
        radius: (T, N, L) pixels; NaN when lost.
        confidence: (T, N).
        status: (T, N) "tracked", "occluded" or "lost".
        occluded: (T, N, L) bool, the points that something hides.
        mirrored: (T, N) bool.

    Example:
        >>> tracks = aamkit.track(model, "video.mp4", frames=range(5, 8))
        >>> tracks.frames.tolist(), tracks.likelihood.shape == (3, 1, len(model.names))
        ([5, 6, 7], True)
        >>> tracks.write("tracks.csv")
    """

    model: Model
    frames: Array
    time: Array
    points: Array
    likelihood: Array
    radius: Array
    confidence: Array
    status: Array
    occluded: Array
    mirrored: Array

    def write(
        self,
        path: PathName,
        format: TableFormat = "csv",
        *,
        max_radius: float | None = None,
        min_likelihood: float | None = None,
        measures: Sequence[str | Measure] = (),
    ) -> None:
        """Write the table of `aamkit track`: its own ("csv"), or DeepLabCut's ("dlc"). See `TableOptions`."""
        options = TableOptions(format=format, max_radius=max_radius, min_likelihood=min_likelihood, measures=measures)
        count = self.points.shape[1]
        with table_writer(path, self.model, options, count > 1, count) as write:
            for t, (index, time) in enumerate(zip(self.frames.tolist(), self.time.tolist(), strict=True)):
                write(Frame(index, time, NO_PIXELS, lambda: NO_PIXELS), [self._state(t, n) for n in range(count)])

    def _state(self, t: int, n: int) -> State:
        found, mirrored = self.status[t, n] != "lost", bool(self.mirrored[t, n])
        points, occluded = self.points[t, n], self.occluded[t, n]
        pose, points3d = placed(self.model, points, mirrored, occluded)[1:] if found else (None, None)
        return State(
            *(points, self.radius[t, n], self.likelihood[t, n], self.confidence[t, n], found, mirrored, pose, points3d),
            status=self.status[t, n].item(),
            occluded=occluded,
            time=self.time[t],
            frame_shape=(0, 0),
            identity=n,
        )

    def __repr__(self) -> str:
        frames, objects = self.status.shape
        tracked = np.mean(self.status == "tracked")
        return f"<Tracks: {frames} frames, {objects} object{'s' * (objects > 1)}, {tracked:.0%} tracked>"


FIELDS = ("points", "likelihood", "radius", "confidence", "status", "occluded", "mirrored")


def track(
    model: Model | None,
    video: Video,
    *,
    count: int | None = None,
    keyframes: Mapping[int, ArrayLike] | Labels | None = None,
    frames: range | None = None,
    adapt: Adapt = True,
    predict: bool = True,
    rate: float = DEFAULT_RATE,
    progress: Progress | None = None,
) -> Tracks:
    """Follow objects through a whole recording, looking ahead as well as back.

    Args:
        model: Of any method; or None, to learn one from the keyframes.
        video: A video file, an image stack or a folder of frames; or a sequence of grey or RGB frames.
        count: How many objects there are. By default, the most that a keyframe has, or else 1.
        keyframes: Labels of the video's frames; or for some frame numbers, (L, 2) or (objects, L, 2) points with NaN
            for the missing. They come back unchanged. An array of all the objects gives them in the result's order.
        frames: Only this range of frame numbers.
        adapt: As for `Tracker`.
        predict: Whether to predict each start and to smooth the paths.
        rate: Frames a second, where the video does not say.
        progress: Called with what is being done and the share that is finished.

    Example:
        >>> tracks = aamkit.track(model, "video.mp4", frames=range(10))
        >>> tracks.points.shape[:2], str(tracks.status[0, 0])
        ((10, 1), 'tracked')
    """
    path = Path(video) if isinstance(video, str | PathLike) else None
    if isinstance(keyframes, Labels):
        labels = keyframes.in_order(model.names, model.curves) if model else keyframes
        keys = keyframes_of(labels, path) if path else {}
        if model and not keys:
            raise LabelError("no label is of a frame of this video: give its path, and name frames as clip.mp4#120")
    else:
        labels, keys = None, _checked(keyframes or {}, model, count)
    if keys and (path or hasattr(video, "__len__")):
        require_frames(keys, count_frames(path) if path else len(video))  # type: ignore[arg-type]
    if model is None:
        if not keys and labels is None:
            raise OptionError("there is nothing to track: give a model, or keyframes to learn one from")
        model = model_from_keyframes(_labels_of(keys, video, path) if labels is None else labels, progress=progress)
    count = max(map(len, keys.values()), default=1) if count is None else count
    window, rows = LookAhead(MultiTracker(model, count, adapt, predict), keys), list[tuple[object, ...]]()
    with opened(video, rate, frames) as (first, source):
        end = (video_info(path).frames if path else len(video) if hasattr(video, "__len__") else 0) or 0  # type: ignore[arg-type]
        total = min(end, frames.stop if frames else end) - first.index

        def keep(frame: Frame, states: list[State]) -> None:
            rows.append((frame.index, frame.time, *([getattr(state, name) for state in states] for name in FIELDS)))
            if progress:
                progress("Tracking", min(len(rows) / total, 1.0) if total > 0 else 0.0)

        track_frames(window, source, [keep])
    numbers, time, *columns = map(np.array, zip(*rows, strict=True))
    named = {name: identity for name, identity in window.identities.items() if isinstance(name, int)}
    rest = (identity for identity in range(count) if identity not in named.values())
    order = [named[place] if place in named else next(rest) for place in range(count)]
    return Tracks(model, numbers, time, *(column[:, order] for column in columns))


def _checked(keyframes: Mapping[int, ArrayLike], model: Model | None, count: int | None) -> Keyframes:
    try:
        arrays = {index.__index__(): np.array(points, float, ndmin=3) for index, points in keyframes.items()}
    except (AttributeError, TypeError, ValueError):
        raise OptionError("the keyframes are not frame numbers with arrays of points: give {120: points}") from None
    landmarks = len(model.names) if model else next((points.shape[1] for points in arrays.values()), 0)
    for index, points in arrays.items():
        if points.shape[1:] != (landmarks, 2) or np.isinf(points).any():
            raise OptionError(
                f"keyframe {index} is not {landmarks} pairs of x and y for each object, with NaN if missing"
            )
        points[np.isnan(points).any(2)] = np.nan
    most = max(map(len, arrays.values()), default=1)
    if count is not None and most > count > 0:
        raise OptionError(f"a keyframe has {most} objects, but the count is {count}: raise it")
    return {
        index: [KeyObject(each, place if len(points) == (count or most) else None) for place, each in enumerate(points)]
        for index, points in arrays.items()
    }


def _labels_of(keyframes: Keyframes, video: Video, path: Path | None) -> Labels:
    def image(index: int) -> Path | Array:
        if path:
            return frame_path(path, index)
        if not hasattr(video, "__len__"):
            raise OptionError("a model from keyframes needs to read the video twice: give a path or a list of frames")
        with closing(frames_of(video, start=index)) as frames:
            return next(frames).grey

    images = {index: image(index) for index in sorted(keyframes)}
    pairs = [(picture, each.points) for index, picture in images.items() for each in keyframes[index]]
    return Labels.from_arrays([picture for picture, _ in pairs], [points for _, points in pairs])
