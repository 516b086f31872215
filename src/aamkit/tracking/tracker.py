"""The tracker: one object, found, followed, and found again."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.errors import OptionError
from aamkit.core.fit import Fit
from aamkit.core.pixels import checked, to_bytes
from aamkit.core.types import Array, ImageSource
from aamkit.io.images import load_image
from aamkit.model import SURE, Model
from aamkit.tracking.attempt import RECOGNISED
from aamkit.tracking.state import State
from aamkit.tracking.subject import Adapt
from aamkit.tracking.track import Track

# Frames without a time are taken to come at 30 a second, and frames with the same time this far apart.
FRAME_SECONDS, INSTANT = 1 / 30, 1e-4
# While the trained model rejects what is being followed, the frame is searched once in so many frames.
SEARCH_FRAMES = 8
# A fit lies elsewhere if its points are this share of the size from the tracked ones, and on another object from this.
MISALIGNED, ELSEWHERE = 0.05, 0.6


class Clock:
    """Gives each frame a time that is later than the last one's."""

    def __init__(self) -> None:
        self._last: float | None = None

    def tick(self, time: float | None) -> float:
        """The time of the next frame, which the user may have stated in seconds."""
        last = self._last
        if time is None:
            time = 0.0 if last is None else last + FRAME_SECONDS
        elif not math.isfinite(time) or (last is not None and time < last - FRAME_SECONDS):
            raise OptionError(f"the time {time} is not after {last}: give rising seconds, or use a new Tracker")
        self._last = float(time) if last is None or time > last else last + INSTANT
        return self._last


class Tracker:
    """Follows one object through the frames of a video, as the light changes and things pass in front of it.

    A tracker holds all that changes, so each video needs its own. The model is only read, and may be shared.

    Args:
        model: Of any method.
        start: (L, 2) points in the first frame, of which some may be NaN. Without them the frame is searched.
        adapt: True learns the subject's looks from good fits that they do not yet explain. False never does, and
            "always" learns every frame, which is there for comparison.
        predict: Whether a Kalman filter predicts each start and steadies the points.
    """

    def __init__(self, model: Model, start: ArrayLike | None = None, adapt: Adapt = True, predict: bool = True) -> None:
        check_settings(model, adapt)
        self.model = model
        self._start = None if start is None else model.whole_start(start)[0]
        self._track, self._clock, self._doubts = Track(model, adapt, predict), Clock(), 0

    def update(self, frame: ImageSource, time: float | None = None) -> State:
        """Track the next frame.

        Args:
            frame: A grey, RGB or RGBA array, or a path. It is not kept, so its memory may be used again.
            time: In seconds. Without it, frames are evenly spaced.
        """
        image, time = pixels_of(frame), self._clock.tick(time)
        model, track = self.model, self._track
        if self._start is not None:
            start, self._start = self._start, None
            fit = model.fit(image, start=start)
            return track.begin(image, fit if fit.found else replace(fit, points=start), time)
        state = track.follow(image, time)
        self._doubts = self._doubts + 1 if state.confidence < 0.5 else 0
        if track.held and (not self._doubts or self._doubts % SEARCH_FRAMES):
            return state
        if track.subject is None:
            fit = model.fit(image)
            return track.begin(image, fit, time) if fit.found else state
        found = [(track.likeness(image, fit), fit) for fit in model.find(image)]
        for likeness, fit in sorted(found, key=lambda pair: -pair[0]):
            if track.lost:
                return track.begin(image, fit, time)
            gap = distance(fit, state)
            better = not track.held or (fit.confidence > SURE and gap > MISALIGNED)
            if better and (gap < ELSEWHERE or likeness > RECOGNISED):
                return track.begin(image, fit, time)
        return state

    def adapted(self) -> Model:
        """A new model: the trained one, with what has been learned of this subject as further appearance modes."""
        return self._track.subject.adaptation.adapted() if self._track.subject else self.model


def check_settings(model: Model, adapt: Adapt) -> None:
    """Refuse what a tracker cannot work with."""
    if not isinstance(model, Model):
        raise OptionError(f"{model!r} is not a model: give the result of aamkit.train or aamkit.load")
    if adapt not in (True, False, "always"):
        raise OptionError(f'adapt is {adapt!r}: give True, False or "always"')


def pixels_of(frame: ImageSource) -> Array:
    """A frame as bytes, converted once for all who read it."""
    return np.ascontiguousarray(to_bytes(checked(load_image(frame))))


def distance(a: Fit, b: Fit) -> float:
    """The mean distance between the points of two fits, as a share of the first one's size."""
    return float(np.linalg.norm(a.points - b.points, axis=1).mean() / np.ptp(a.points, axis=0).max())
