"""The live trackers: objects are found, followed, told apart, and found again."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.errors import OptionError
from aamkit.core.fit import Fit
from aamkit.core.pixels import checked, to_bytes, to_grey
from aamkit.core.types import Array, ImageSource
from aamkit.io.images import load_image
from aamkit.model import SURE, Model
from aamkit.tracking import assignment
from aamkit.tracking.assignment import assign, distance, same_place, turned_round
from aamkit.tracking.memory import Adapt
from aamkit.tracking.state import State, lost_state
from aamkit.tracking.track import Observation, Track


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """When a frame is searched, and what is made of its finds.

    Attributes:
        doubt: A track with a lower confidence is in doubt.
        frames: While an object is missing or not recognised, the frame is searched once in so many.
        doubt_frames: The same while a track is in doubt but looks as it did.
        most_frames: The wait doubles up to this while searches bring nothing. Without a count, it is also the wait
            while all is well.
        misaligned: A find replaces a track in doubt if their points are this share of the size apart...
        margin: ...and it is more confident by this much.
        turning: For so many seconds after it was seen, an object is turned round only if two searches say so.
        remembered: The most lost objects that are remembered, which bounds the memory.
        thumbnail: The longer side, in pixels, at which frames are compared for signs of a newcomer.
        changed: The grey levels by which a pixel must differ from the last search's.
        newcomer: The area of such pixels, as a share of the square of an object's size, that calls for a search.
    """

    doubt: float = 0.5
    frames: int = 8
    doubt_frames: int = 24
    most_frames: int = 128
    misaligned: float = 0.05
    margin: float = 0.3
    turning: float = 0.5
    remembered: int = 32
    thumbnail: int = 160
    changed: int = 24
    newcomer: float = 0.04


SETTINGS = SearchSettings()
# Frames without a time are taken to come at 30 a second, and frames with the same time this far apart.
FRAME_SECONDS, INSTANT = 1 / 30, 1e-4


class MultiTracker:
    """Follows all instances of a model's object. Each keeps its `State.identity`, also after it has been away.

    Args:
        model: Of any method.
        count: How many objects there are, if that is known. Identities then stay below it.
        adapt: As for `Tracker`.
        predict: As for `Tracker`.
        start: As for `Tracker`, of the first object.

    Attributes:
        tracks: By identity.
        time: Of the last frame.
        restarted: The identities that the last frame's search found, or found in another pose than was tracked.

    Example:
        >>> frame = aamkit.read_image(labels[0].image)
        >>> [state.identity for state in aamkit.MultiTracker(model).update(np.hstack([frame, frame]))]
        [0, 1]
    """

    def __init__(
        self,
        model: Model,
        count: int | None = None,
        adapt: Adapt = True,
        predict: bool = True,
        *,
        start: ArrayLike | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise OptionError(f"{model!r} is not a model: give the result of aamkit.train or aamkit.load")
        if adapt not in (True, False, "always"):
            raise OptionError(f'adapt is {adapt!r}: give True, False or "always"')
        if count is not None and count < 1:
            raise OptionError(f"the count of objects is {count}: give 1 or more")
        self.model, self.count, self.adapt, self.predict = model, count, adapt, predict
        self.tracks: dict[int, Track] = {}
        self.restarted: set[int] = set()
        self.time, self._start = -math.inf, None if start is None else model.whole_start(start)[0]
        self._issued, self._waited, self._wait, self._turned = 0, 0, SETTINGS.frames, set[Track]()
        self._searched: tuple[Array, list[Array]] | None = None

    def update(self, frame: ImageSource, time: float | None = None) -> list[State]:
        """The state of each object that is in the next frame, by identity. Arguments are as for `Tracker.update`."""
        image, time = self.model.usable(pixels_of(frame)), self._tick(time)
        present = {identity for identity, track in self.tracks.items() if not track.lost}
        states = self._follow(image, time)
        self.restarted, self._waited = set(), self._waited + 1
        if self._start is not None:
            fit = self.model.fit(image, start=self._start)
            states[0] = self.begin(0, image, fit if fit.found else replace(fit, points=self._start), time)
            self._start = None
        states = {identity: state for identity, state in states.items() if state.found}
        if present - set(states) or self._needs_search(image, states):
            self._search(image, time, states)
        return [states[identity] for identity in sorted(states) if states[identity].found]

    def adapted(self) -> Model:
        """A new model: the trained one, with what has been learned of the first object's looks."""
        track = self.tracks.get(0)
        return track.memory.adapted() if track and track.memory else self.model

    def _tick(self, time: float | None) -> float:
        """The time of the next frame, later than the last one's. The user may have stated it in seconds."""
        last = self.time
        if time is None:
            time = last + FRAME_SECONDS if math.isfinite(last) else 0.0
        elif not math.isfinite(time) or time < last - FRAME_SECONDS:
            raise OptionError(f"the time {time} is not after {last}: give rising seconds, or use a new Tracker")
        self.time = float(time) if time > last else last + INSTANT
        return self.time

    def begin(self, identity: int | None, image: Array, fit: Fit, time: float, labelled: bool = False) -> State:
        """Start the object with this identity, or else a new one, from a fit in the present frame."""
        if identity is None:
            identity = min(set(range(self.count)) - set(self.tracks)) if self.count else self._issued
        track = self.tracks.get(identity) or Track(self.model, self.adapt, self.predict, identity)
        state = track.begin(image, fit, time, labelled)
        if state.found:
            self.tracks[identity], self._issued = track, max(self._issued, identity + 1)
            self.restarted.add(identity)
        return state

    def exchange(self, one: int, other: int) -> None:
        """Give two objects each other's identities. One of them need not exist."""
        self.restarted = {{one: other, other: one}.get(identity, identity) for identity in self.restarted}
        pairs = [(other, self.tracks.pop(one, None)), (one, self.tracks.pop(other, None))]
        for identity, track in pairs:
            if track:
                self.tracks[identity], track.identity = track, identity

    def _follow(self, image: Array, time: float) -> dict[int, State]:
        """Follow each object. With a count, one that is lost is looked for too, where it was last seen."""
        found = {t: t.observe(image, time) for t in self.tracks.values() if not t.lost or self.count}
        behind = set[Track]()
        for (a, one), (b, other) in combinations(found.items(), 2):
            if one and other and not {a, b} & behind and same_place(one.fit.points, other.fit.points):
                behind.add(a if _claim(a, one) < _claim(b, other) else b)
        return {t.identity: t.wait(image, time) if t in behind else t.conclude(found[t], image, time) for t in found}

    def _needs_search(self, image: Array, states: dict[int, State]) -> bool:
        visible = sum(track.visible for track in self.tracks.values())
        if not visible or (self._searched is None and self.count != 1):
            return True
        if self._waited % SETTINGS.frames:
            return False
        if visible < (self.count or len(states)) or not all(self.tracks[identity].trusted for identity in states):
            wait: float = self._wait
        elif any(state.confidence < SETTINGS.doubt for state in states.values()):
            wait = max(self._wait, SETTINGS.doubt_frames)
        else:
            self._wait, wait = SETTINGS.frames, math.inf if self.count else SETTINGS.most_frames
        return self._waited >= wait or (visible != self.count and self._may_have_newcomer(image, states))

    def _may_have_newcomer(self, image: Array, states: dict[int, State]) -> bool:
        """Whether enough has changed since the last search, away from the objects that are followed."""
        now, shapes = _thumbnail(image), [state.points for state in states.values()]
        if self._searched is None or self._searched[0].shape != now.shape:
            return True
        changed, scale = cv2.absdiff(now, self._searched[0]), len(now) / len(image)
        for points in shapes + self._searched[1]:
            (x, y), radius = points.mean(0) * scale, 0.8 * assignment.size_of(points) * scale
            cv2.circle(changed, (round(x), round(y)), round(radius), [0], -1)
        least = SETTINGS.newcomer * (min(map(assignment.size_of, shapes)) * scale) ** 2
        return bool(np.count_nonzero(changed > SETTINGS.changed) > least)

    def _search(self, image: Array, time: float, states: dict[int, State]) -> None:
        """Search the frame, and give each find to the object that it most likely is, or else to a new one."""
        first = self.count == 1 and not self.tracks
        fits = [fit for fit in ([self.model.fit(image)] if first else self.model.find(image)) if fit.found]
        free, placed, turned = list[Fit](), set[Track](), set[Track]()

        def restart(track: Track, fit: Fit) -> None:
            assert track.last
            placed.add(track)
            if time - track.time < SETTINGS.turning and turned_round(track.last.fit.points, fit.points):
                turned.add(track)
                if track not in self._turned:
                    return
            states[track.identity] = self.begin(track.identity, image, fit, time)

        visible = [(track, states[track.identity]) for track in self.tracks.values() if track.visible]
        for fit in fits:
            track, state = next((pair for pair in visible if same_place(pair[1].points, fit.points)), (None, None))
            if track is None or state is None:
                free.append(fit)
            elif track not in placed:
                placed.add(track)
                better = fit.confidence > state.confidence + SETTINGS.margin and state.confidence < SETTINGS.doubt
                if better and distance(fit.points, state.points) > SETTINGS.misaligned:
                    restart(track, fit)
        lost = sorted((track for track in self.tracks.values() if track.lost), key=lambda track: -track.time)
        for track in lost[SETTINGS.remembered :] if self.count is None else ():
            del self.tracks[track.identity]
        doubted = [
            t
            for t in self.tracks.values()
            if t not in placed and not (t.trusted and states[t.identity].confidence >= SETTINGS.doubt)
        ]
        pairs = assign(doubted, free, image, time)
        for i, fit in enumerate(free):
            (track, score), room = pairs.get(i, (None, 0.0)), len(self.tracks) != self.count
            same = score > assignment.SETTINGS.same_object
            if track and ((same and (not track.visible or fit.confidence > SURE)) or (track.lost and not room)):
                restart(track, fit)
            elif room and (self.count or fit.confidence > SURE or not any(s.found for s in states.values())):
                state = self.begin(None, image, fit, time)
                states |= {state.identity: state} if state.found else {}
        self._wait = SETTINGS.frames if self.restarted or turned else min(2 * self._wait, SETTINGS.most_frames)
        self._waited, self._turned = 0, turned
        if self.count != 1:
            self._searched = _thumbnail(image), [state.points for state in states.values() if state.found]


class Tracker:
    """Follows one object through the frames of a video, as the light changes and things pass in front of it.

    It is an adaptive appearance model after Sung and Kim (2009), in a Kalman loop after Chan (2005). A tracker holds
    all that changes, so each video needs its own. The model is only read, and may be shared.

    Args:
        model: Of any method.
        start: (L, 2) points in the first frame, of which some may be NaN. Without them the frame is searched.
        adapt: True learns the object's looks from good fits that they do not yet explain. False never does, and
            "always" learns every frame, which is there for comparison.
        predict: Whether a Kalman filter predicts each start and steadies the points.

    Example:
        >>> tracker = aamkit.Tracker(model)
        >>> [tracker.update(labels[0].image).status for _ in range(2)]
        ['tracked', 'tracked']
    """

    def __init__(self, model: Model, start: ArrayLike | None = None, adapt: Adapt = True, predict: bool = True) -> None:
        self._tracker, self.model = MultiTracker(model, 1, adapt, predict, start=start), model

    def update(self, frame: ImageSource, time: float | None = None) -> State:
        """Track the next frame.

        Args:
            frame: A grey, RGB or RGBA array, or a path. It is not kept, so its memory may be used again.
            time: In seconds. Without it, frames are evenly spaced.
        """
        image = pixels_of(frame)
        states = self._tracker.update(image, time)
        return states[0] if states else lost_state(self.model, image, self._tracker.time)

    def adapted(self) -> Model:
        """A new model: the trained one, with what has been learned of this object's looks."""
        return self._tracker.adapted()


def pixels_of(frame: ImageSource) -> Array:
    """A frame as bytes, converted once for all who read it."""
    return np.ascontiguousarray(to_bytes(checked(load_image(frame))))


def _claim(track: Track, found: Observation) -> tuple[bool, bool, float]:
    """Of two tracks on one object, it stays with the one that it looks like and that moved less to get there."""
    assert track.last
    return (
        found.possible and not track.lost,
        track.visible,
        found.seen.support - assignment.apart(track.last.fit.points, found.fit.points),
    )


def _thumbnail(image: Array) -> Array:
    stride = max(image.shape[:2]) // SETTINGS.thumbnail + 1
    return to_grey(np.ascontiguousarray(image[::stride, ::stride]))
