"""Following every instance in a video, each under a number of its own."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from aamkit.core.errors import OptionError
from aamkit.core.fit import Fit
from aamkit.core.types import Array, ImageSource
from aamkit.model import SURE, Model
from aamkit.tracking.state import State
from aamkit.tracking.subject import Adapt
from aamkit.tracking.track import Track
from aamkit.tracking.tracker import SEARCH_FRAMES, Clock, check_settings, distance, pixels_of

# Two fits are of one object if their points are nearer than this share of its size.
SAME_PLACE = 0.3
# A fit is an object that was lost if it scores this much: its likeness, plus a bonus that falls with the distance, in
# sizes, and with the seconds since the loss.
SAME_SUBJECT, NEARBY_BONUS, NEARBY, RECENT = 0.75, 0.6, 2.0, 2.0
# The most lost objects that are remembered, which bounds the memory.
REMEMBERED = 32


@dataclass
class _Member:
    track: Track
    last: State
    """The last state in which it was found."""


class MultiTracker:
    """Follows all instances of a model's object. Each keeps its `State.identity`, also after it has been away.

    Args:
        model: Of any method.
        count: How many objects there are, if that is known. Identities then stay below it.
        adapt: As for `Tracker`.
        predict: As for `Tracker`.
    """

    def __init__(self, model: Model, count: int | None = None, adapt: Adapt = True, predict: bool = True) -> None:
        check_settings(model, adapt)
        if count is not None and count < 1:
            raise OptionError(f"the count of objects is {count}: give 1 or more")
        self.model, self._count, self._adapt, self._predict = model, count, adapt, predict
        self._members: dict[int, _Member] = {}
        self._clock, self._frames, self._identities = Clock(), 0, 0

    def update(self, frame: ImageSource, time: float | None = None) -> list[State]:
        """The state of each object that is in the next frame, by identity. Arguments are as for `Tracker.update`."""
        image, time = pixels_of(frame), self._clock.tick(time)
        followed = [member.track.follow(image, time) for member in self._members.values() if not member.track.lost]
        states = {state.identity: state for state in followed if state.found}
        for a, b in combinations(list(states.values()), 2):
            if a.identity in states and b.identity in states and distance(a, b) < SAME_PLACE:
                # One has passed behind the other and taken hold of it.
                behind = max(a, b, key=lambda state: state.occluded.mean() - state.confidence)
                self._members[states.pop(behind.identity).identity].track.give_up(image, time)
        if len(states) != self._count and (
            not states or len(states) < len(followed) or not self._frames % SEARCH_FRAMES
        ):
            fits = [
                fit for fit in self.model.find(image) if all(distance(fit, s) > SAME_PLACE for s in states.values())
            ]
            states |= {state.identity: state for state in self._admit(image, fits, time, not states) if state.found}
        self._frames += 1
        for identity, state in states.items():
            self._members[identity].last = state
        return [states[identity] for identity in sorted(states)]

    def _admit(self, image: Array, fits: list[Fit], time: float, alone: bool) -> list[State]:
        """Give each fit to the lost object that it most likely is, or else to a new one."""
        from scipy.optimize import linear_sum_assignment

        lost = sorted((m for m in self._members.values() if m.track.lost), key=lambda member: -member.last.time)
        for member in lost[REMEMBERED:] if self._count is None else ():
            del self._members[member.last.identity]
            lost.remove(member)
        scores = np.reshape(
            [_score(member, image, fit, time) for fit in fits for member in lost], (len(fits), len(lost))
        )
        pairs = dict(zip(*linear_sum_assignment(scores, maximize=True), strict=True))
        states = []
        for i, fit in enumerate(fits):
            room = self._count is None or self._identities < self._count
            if i in pairs and (scores[i, pairs[i]] > SAME_SUBJECT or not room):
                states.append(lost[pairs[i]].track.begin(image, fit, time))
            elif room and (alone or fit.confidence > SURE):
                track = Track(self.model, self._adapt, self._predict, self._identities)
                states.append(track.begin(image, fit, time))
                if states[-1].found:
                    self._members[self._identities] = _Member(track, states[-1])
                    self._identities += 1
        return states


def _score(member: _Member, image: Array, fit: Fit, time: float) -> float:
    nearness = np.exp(-distance(fit, member.last) / NEARBY - (time - member.last.time) / RECENT)
    return float(member.track.likeness(image, fit) + NEARBY_BONUS * nearness)
