"""Tracking a recording: each frame's states wait in a window, where later frames and keyframes can mend them."""

from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, groupby
from typing import NamedTuple, TypeAlias

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.fit import REFLECT, Fit
from aamkit.core.types import Array
from aamkit.io.video import Frame
from aamkit.kernels.kalman import smooth
from aamkit.shape.procrustes import as_complex, as_points
from aamkit.tracking.assignment import apart, best_pairs, distance, same_place, size_of, turned_round
from aamkit.tracking.region import Region
from aamkit.tracking.state import State, placed
from aamkit.tracking.track import Track
from aamkit.tracking.tracker import MultiTracker


@dataclass(frozen=True, kw_only=True)
class LookAheadSettings:
    """How far tracking looks ahead, and what it mends. Lengths are shares of the object's size.

    Attributes:
        frames: The window...
        memory: ...unless its frames would take more than so many bytes...
        least_frames: ...but never under so many.
        colourless: A frame is grey if its channels differ by no more than so many levels.
        agree: Tracking backwards ends where it comes this near the track that is there...
        worse: ...or has been the less confident in so many frames running.
        contact: Two objects can have been exchanged only where their middles came this near, or one was out of view.
        exchanged: They were, if since then each has been so many times nearer the other's looks than its own...
        evidence: ...over at least so many frames.
        looks_rate: The weight of each frame in an object's remembered looks.
        resized: The weight in those of the logarithm of its size, beside that of its brightness.
        jitter: In smoothing, steps shorter than this are taken for noise.
        sure: The weight of a point at its usual likelihood, against the cost of a step.
        doubt: The power of its share of that likelihood by which its weight falls.
        bias: Where a fit that starts from a keyframe ends this near it, the model is taken to be off by as much...
        bias_frames: ...and less and less so, over so many frames either way.
    """

    frames: int = 64
    memory: float = 400e6
    least_frames: int = 16
    colourless: int = 4
    agree: float = 0.015
    worse: int = 4
    contact: float = 0.8
    exchanged: float = 2.0
    evidence: int = 8
    looks_rate: float = 0.02
    resized: float = 2.0
    jitter: float = 0.003
    sure: float = 1.5
    doubt: float = 1.0
    bias: float = 0.05
    bias_frames: int = 12


SETTINGS = LookAheadSettings()
# The weights, in smoothing, of a labelled point and of one that was not seen.
PINNED, UNSEEN = 1e6, 1e-6
SMOOTHING_ROUNDS = 8


class KeyObject(NamedTuple):
    """An object in a keyframe: (L, 2) points with NaN for the missing, and its name if it has one throughout."""

    points: Array
    name: Hashable = None


Keyframes: TypeAlias = Mapping[int, Sequence[KeyObject]]
Result: TypeAlias = tuple[Frame, list[State]]


class _Record(NamedTuple):
    """One object in one frame. `looks` is None unless it was in clear view; `pins` and `bias` are a keyframe's."""

    state: State
    looks: Array | None = None
    pins: Array | None = None
    bias: Array | None = None


@dataclass
class _Entry:
    frame: Frame
    image: Array
    records: dict[int, _Record] = field(default_factory=dict)


class LookAhead:
    """Runs a tracker, and gives each frame's states once the frames after it have had their effect.

    Where an object is found again, turned round or labelled, it is tracked backwards from there. Objects that came out
    of a meeting with each other's looks get their identities back. Last, the paths are smoothed.

    Args:
        tracker: It has seen no frame yet.
        keyframes: By frame number. Their points come back unchanged.
        live: Give each frame's states at once, and mend nothing before them.

    Attributes:
        identities: The identity of each name that keyframes have had so far.
    """

    def __init__(self, tracker: MultiTracker, keyframes: Keyframes | None = None, live: bool = False) -> None:
        self.tracker, self._keyframes, self._live, self._model = tracker, keyframes or {}, live, tracker.model
        self.identities: dict[Hashable, int] = {}
        self._window: list[_Entry] = []
        self._past: deque[dict[int, _Record]] = deque(maxlen=SETTINGS.bias_frames)
        self._looks: dict[int, Array] = {}
        self._colour = True if self._model.mix else None

    def push(self, frame: Frame) -> list[Result]:
        """Track the next frame. Gives the frames that are finished, each with the states of the objects in it."""
        # Colour is slow to decode, so a grey recording is only now and then checked for it.
        if self._colour is None or not (self._colour or frame.index % SETTINGS.frames):
            self._colour = bool(np.ptp(frame.rgb[::8, ::8], axis=2).max() > SETTINGS.colourless)
        tracker, image = self.tracker, frame.rgb if self._colour else frame.grey
        records = {s.identity: self._record(tracker.tracks[s.identity], s) for s in tracker.update(image, frame.time)}
        self._window.append(_Entry(frame, image, records))
        self._correct(self._keyframes.get(frame.index, ()))
        for identity in sorted(tracker.restarted):
            self._track_back(identity)
        length = max(min(SETTINGS.frames, int(SETTINGS.memory / (6 * frame.grey.size))), SETTINGS.least_frames)
        return self._finish(1 if self._live else length // 4 * (len(self._window) >= length))

    def flush(self) -> list[Result]:
        """The frames that are still in the window."""
        return self._finish(len(self._window))

    def _record(self, track: Track, state: State) -> _Record:
        if self.tracker.count == 1 or state.status != "tracked" or not track.last or not track.memory:
            return _Record(state)
        weights, size = track.memory.occlusion.steadiness[::8], self._model.shape.size(track.last.seen.points)
        shade = track.last.seen.patch.shade[::8] * np.sqrt(weights / weights.sum())
        return _Record(state, np.append(shade, SETTINGS.resized * np.log(size)))

    def _correct(self, objects: Sequence[KeyObject]) -> None:
        """Start the labelled objects of the newest frame again from their labels."""
        if not (objects := [each for each in objects if not np.isnan(each.points).all()]):
            return
        tracker, newest = self.tracker, self._window[-1]
        frame, image, records = newest.frame, newest.image, newest.records
        if len(objects) > (tracker.count or len(objects)):
            raise LabelError(f"frame {frame.index} has {len(objects)} labelled objects: give that many as the count")
        known = [identity for identity, track in tracker.tracks.items() if track.last]
        spare = len(objects) if tracker.count is None else tracker.count - len(known)
        # An object that no track lies on costs as much as one that is half its size away.
        costs = np.full((len(objects), len(known) + spare), 0.5)
        for j, identity in enumerate(known):
            last = tracker.tracks[identity].last
            assert last
            for i, (points, _) in enumerate(objects):
                seen = ~np.isnan(points[:, 0])
                gap = np.linalg.norm((last.fit.points - points)[seen].mean(0)) / size_of(last.fit.points)
                costs[i, j] = gap + 0.1 * distance(last.fit.points, points)
        chosen = {i: tracker.tracks[known[j]] if j < len(known) else None for i, j in best_pairs(costs)}
        for i, (points, name) in enumerate(objects):
            track = chosen[i]
            near = track.last.fit.points if track and track.last else None
            if (fit := self._pinned(image, points, near)) is None:
                continue
            state = tracker.begin(track.identity if track else None, image, fit, tracker.time, labelled=True)
            track = tracker.tracks[state.identity]
            records[state.identity] = self._record(track, state)._replace(pins=points, bias=self._bias(image, fit))
            if name is not None and name not in self.identities and state.identity not in self.identities.values():
                self.identities[name] = state.identity
            if (wanted := self.identities.get(name, state.identity)) != state.identity:
                self._exchange(state.identity, wanted, self._closest(state.identity, wanted))

    def _pinned(self, image: Array, pins: Array, near: Array | None) -> Fit | None:
        """The fit that has these points. One point alone moves the object that was `near` it, if there was one."""
        start = pins
        if not size_of(pins[~np.isnan(pins[:, 0])]):
            if near is None:
                return None
            start = near + np.nanmean(pins - near, axis=0)
        return replace(self._model.fit(image, start=start, pinned=pins), found=True, confidence=1.0)

    def _bias(self, image: Array, fit: Fit) -> Array:
        """(L, 2) by how much the model misses a keyframe's points even when it starts from them."""
        start = fit.points * REFLECT if fit.mirrored else fit.points
        region = Region.of(self._model, image, start, fit.mirrored)
        estimate = self._model.refine(region.pyramid, start, spread=SETTINGS.agree)
        bias = fit.points - region.in_frame(estimate.points)
        return np.asarray(bias / (1 + (abs(as_complex(bias)) / SETTINGS.bias / size_of(start))[:, None] ** 4))

    def _track_back(self, identity: int) -> None:
        """Follow an object backwards from the newest frame, for as long as that does better than what is there."""
        *earlier, newest = self._window
        if not earlier or identity not in newest.records:
            return
        state, _, pins, _ = newest.records[identity]
        track, worse = Track(self._model, self.tracker.adapt, self.tracker.predict, identity), 0
        track.begin(newest.image, state, -state.time, labelled=pins is not None)
        for entry in reversed(earlier):
            image, time, old = entry.image, entry.frame.time, entry.records.get(identity)
            state = replace(track.conclude(track.observe(image, -time), image, -time), time=time)
            others = [
                record.state for key, record in entry.records.items() if key != identity and record.state.confidence
            ]
            if not track.visible or any(same_place(other.points, state.points) for other in others):
                return
            if old and (old.pins is not None or distance(state.points, old.state.points) < SETTINGS.agree):
                return
            wrong = (
                not old
                or turned_round(old.state.points, state.points)
                or not same_place(old.state.points, state.points)
            )
            if track.trusted and (wrong or (old and _merit(state) >= _merit(old.state))):
                entry.records[identity], worse = self._record(track, state), 0
            elif (worse := worse + 1) == SETTINGS.worse:
                return

    def _gaps(self, one: int, other: int) -> list[float]:
        """How far apart two objects are in each frame of the window; 0 where one is not in clear view."""
        pairs = [(entry.records.get(one), entry.records.get(other)) for entry in self._window]
        return [
            apart(a.state.points, b.state.points) if a and b and a.looks is not None and b.looks is not None else 0.0
            for a, b in pairs
        ]

    def _closest(self, one: int, other: int) -> int:
        """Where in the window two objects most likely were exchanged. It is after their last keyframes."""
        pinned = [
            t + 1
            for t, entry in enumerate(self._window[:-1])
            if any(key in (one, other) and record.pins is not None for key, record in entry.records.items())
        ]
        gaps = self._gaps(one, other)[max(pinned, default=0) :]
        return len(self._window) - 1 - int(np.argmin(gaps[::-1]))

    def _exchange(self, one: int, other: int, first: int) -> None:
        """Give two objects each other's identities, from a place in the window on."""
        self.tracker.exchange(one, other)
        swap = {one: other, other: one}
        for entry in self._window[first:]:
            moved = {swap[key]: entry.records.pop(key) for key in swap if key in entry.records}
            entry.records.update({key: r._replace(state=replace(r.state, identity=key)) for key, r in moved.items()})

    def _mend_exchanges(self) -> None:
        """Exchange the objects that have had each other's looks since they met."""
        for one, other in combinations(sorted(set(self._looks) & set(self._window[-1].records)), 2):
            gaps, own, crossed, frames = self._gaps(one, other), 0.0, 0.0, 0
            best, first = 0.0, None
            for t in range(len(gaps) - 1, -1, -1) if min(gaps) < SETTINGS.contact else ():
                records = self._window[t].records
                if any(key in records and records[key].pins is not None for key in (one, other)):
                    break
                if gaps[t]:
                    looks = np.array([records[one].looks, records[other].looks])
                    own += np.square(looks - (self._looks[one], self._looks[other])).sum()
                    crossed, frames = (
                        crossed + np.square(looks - (self._looks[other], self._looks[one])).sum(),
                        frames + 1,
                    )
                met = min(gaps[max(t - 1, 0) : t + 1]) < SETTINGS.contact
                if met and frames >= SETTINGS.evidence and own > SETTINGS.exchanged * crossed and own - crossed > best:
                    best, first = own - crossed, t
            if first is not None:
                self._exchange(one, other, first)

    def _finish(self, count: int) -> list[Result]:
        """Take the oldest frames out of the window."""
        if not count:
            return []
        if len(self._looks) > 1 and not self._live:
            self._mend_exchanges()
        rows, done = [*self._past, *(entry.records for entry in self._window)], self._window[:count]
        results, first = [(entry.frame, list[State]()) for entry in done], len(self._past)
        for identity in sorted({key for entry in done for key in entry.records}):
            for seen, run in groupby(range(len(rows)), lambda t, key=identity: key in rows[t]):  # type: ignore[misc]
                times = list(run)
                if seen and times[0] < first + count and times[-1] >= first:
                    records = [rows[t][identity] for t in times]
                    for t, record, points in zip(times, records, self._smoothed(records), strict=True):
                        if first <= t < first + count:
                            results[t - first][1].append(self._moved(record, points))
        for entry in done:
            self._past.extend([] if self._live else [entry.records])
            for key, record in entry.records.items():
                if record.looks is not None:
                    known = self._looks.get(key, record.looks)
                    self._looks[key] = known + SETTINGS.looks_rate * (record.looks - known)
        self._looks = {key: looks for key, looks in self._looks.items() if key in self.tracker.tracks}
        del self._window[:count]
        return results

    def _smoothed(self, records: list[_Record]) -> Array:
        """The (T, L, 2) points of one object through a run of frames."""
        points = np.array([record.state.points for record in records])
        keys = [t for t, record in enumerate(records) if record.bias is not None]
        if keys:
            shares = (1 - abs(np.arange(len(records))[:, None] - keys) / SETTINGS.bias_frames).clip(0)
            shares[keys] = 0
            biases = as_complex(np.array([records[t].bias for t in keys]))
            points += as_points(shares / shares.sum(1, keepdims=True).clip(1) @ biases)
        if len(records) < 3 or not self.tracker.predict:
            return points
        likelihood = np.array([record.state.likelihood for record in records])
        usual = np.sort(likelihood, axis=0)[3 * len(records) // 4] + UNSEEN
        weights = SETTINGS.sure * (likelihood / usual).clip(0, 1) ** SETTINGS.doubt + UNSEEN
        for t in keys:
            weights[t, records[t].state.radius == 0] = PINNED
        return smooth(points, weights, SETTINGS.jitter * size_of(points[0]), SMOOTHING_ROUNDS)

    def _moved(self, record: _Record, points: Array) -> State:
        state = record.state
        if not self._live:
            points, pose, points3d = placed(self._model, points.copy(), state.mirrored, state.occluded)
            state = replace(state, points=points, pose=pose, points3d=points3d)
        return state if record.pins is None else state.with_pins(record.pins)


def _merit(state: State) -> float:
    return state.confidence + float(state.likelihood.mean())
