"""Following one object from frame to frame: predict, fit, compare, learn, correct."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from aamkit.core.fit import REFLECT, Fit, Step
from aamkit.core.types import Array
from aamkit.fitters.cascade.fitter import Cascade
from aamkit.fitters.loop import LOOSE, NOTHING, POSED, Estimate, Stage, refine
from aamkit.kernels.online import agreement
from aamkit.model import SURE, Model
from aamkit.shape.model import Votes
from aamkit.shape.procrustes import as_complex
from aamkit.tracking import online
from aamkit.tracking.kalman import KalmanFilter
from aamkit.tracking.memory import Adapt, Comparison, Memory
from aamkit.tracking.region import Region
from aamkit.tracking.state import State, lost_state, placed


@dataclass(frozen=True, kw_only=True)
class TrackSettings:
    """How far a fit looks, and when it is believed. Lengths are shares of the object's size.

    Attributes:
        deviations: A fit looks as far as so many deviations of the prediction...
        least_spread: ...and at least this far.
        change: It also looks this far for each unit by which the relief under the prediction has changed anywhere.
        hidden_spread: It looks this far if part is hidden, but never with the coarse stage, which heeds no mask. In
            the open, a cascade that must look so far does without the template.
        near: From no further than this, the template is aligned from the prediction.
        outrun: A fit that moves the object's middle this far is made again, as from a loose box.
        hidden_deviation: The prediction's vote for a hidden point has this deviation.
        afresh: While part is hidden or the model is unsure, one frame in so many is also fitted afresh: with no mask,
            and from the last sure shape.
        sudden: If this much more of the object is hidden than a frame ago, it is fitted again with the new weights.
        gone: A likeness to the remembered object below which it is not there.
        plausible: One that bears out another sign.
        somewhat: One that is enough where the object was, if a calibrated model's confidence...
        half_accepted: ...is at least this.
        recognised: One that is enough alone.
        continuous: A correlation of brightness with the last frame that shows a gradual change.
        ruled_out: Below this confidence a calibrated model rules the object out, whatever its likeness.
        least_inside: The share of the object that must be in the frame...
        least_visible: ...and in view.
        patience: Seconds for which an object is followed without being trusted, in the open...
        hidden_patience: ...and behind something, or while the model does not rule it out.
        mostly_hidden: An object that vanishes is behind the occluder, if that already hid this share of it.
        well_inside: One that fades with less than this share inside the frame has left.
        hidden_radius: Of a point that is taken to be where it was.
        hidden_likelihood: A hidden point keeps this share of its likelihood.
    """

    deviations: float = 1.2
    least_spread: float = 0.02
    change: float = 0.09
    hidden_spread: float = 0.05
    near: float = 0.03
    outrun: float = 0.04
    hidden_deviation: float = 0.06
    afresh: int = 4
    sudden: float = 0.2
    gone: float = 0.25
    plausible: float = 0.42
    somewhat: float = 0.33
    half_accepted: float = 0.2
    recognised: float = 0.6
    continuous: float = 0.6
    ruled_out: float = 0.02
    least_inside: float = 0.35
    least_visible: float = 0.1
    patience: float = 1.0
    hidden_patience: float = 2.5
    mostly_hidden: float = 0.25
    well_inside: float = 0.9
    hidden_radius: float = 0.3
    hidden_likelihood: float = 0.25


SETTINGS = TrackSettings()


class Observation(NamedTuple):
    """A shape in a frame, and the two judgements of it.

    Attributes:
        estimate: In the region's coordinates.
        fit: The model's verdict.
        seen: The comparison with the remembered object.
        iterations: The steps that it took.
    """

    estimate: Estimate
    fit: Fit
    seen: Comparison
    iterations: int

    @property
    def possible(self) -> bool:
        """Whether the object may be there."""
        visible, inside = self.seen.visible, self.seen.patch.inside
        shown = visible == 1 or (visible > SETTINGS.least_visible and inside.mean() > SETTINGS.least_inside)
        return bool(shown and (self.fit.found or self.seen.likeness > SETTINGS.gone))

    @property
    def merit(self) -> tuple[bool, float]:
        """Orders observations."""
        return self.possible, self.seen.support + self.fit.confidence / 2


class _Sighting(NamedTuple):
    """When the object was last trusted, and the shares of it that were then inside the frame and hidden."""

    time: float
    inside: float
    hidden: float


class Track:
    """One object's motion and looks. It does not search the frame: its owner does, and then calls `begin`.

    Attributes:
        identity: Its number.
        memory: What is remembered of the object, once it has been seen.
        last: The last frame that showed it.
        time: Of that frame.
        visible: Whether that is the latest frame. If not, the object is lost or wholly hidden.
        lost: Whether it was reported lost.
    """

    def __init__(self, model: Model, adapt: Adapt, predict: bool, identity: int = 0) -> None:
        self.identity, self.visible, self.lost, self.time = identity, False, True, -math.inf
        self.memory: Memory | None = None
        self.last: Observation | None = None
        self._model, self._adapt, self._predict = model, adapt, predict
        self._filter: KalmanFilter | None = None
        self._doubtful_frames, self._sure = 0, NOTHING
        reaches = [stage.reach for stage in model.fitter.stages(LOOSE, False) if stage.reach < LOOSE]
        self._near_reach = min(SETTINGS.hidden_spread, max(reaches, default=LOOSE))
        self._trusted = _Sighting(-math.inf, 0.0, 0.0)

    @property
    def trusted(self) -> bool:
        """Whether there was good reason to believe the latest frame's fit."""
        return self.visible and self._trusted.time == self.time

    def likeness(self, image: Array, fit: Fit) -> float:
        """How much a fit looks like the remembered object, up to 1."""
        return self.memory.compare(*self._region(image, fit)).support if self.memory else 0.0

    def begin(self, image: Array, fit: Fit, time: float, labelled: bool = False) -> State:
        """Start, or start again, from a fit. What was learned is kept if this looks like the same object.

        A fit that is `labelled` is taken whatever the frame shows.
        """
        region, points = self._region(image, fit)
        enough = SETTINGS.gone if time - self.time < SETTINGS.hidden_patience else SETTINGS.recognised
        if self.memory is None or self.memory.compare(region, points).support < enough:
            self.memory = Memory(self._model, region, points, self._adapt)
        estimate = Estimate(points, Votes.round(points, 1.0).precision, 1.0)
        first, self.visible = Observation(estimate, fit, self.memory.compare(region, points), 0), False
        return self._accept(first, time, trusted=True) if labelled or first.possible else self.give_up(image, time)

    def observe(self, image: Array, time: float) -> Observation | None:
        """Fit the next frame, for `conclude`. An object that is not visible is looked for where it last surely was."""
        if (last := self.last) is None:
            return None
        start, spread = last.estimate.points, LOOSE
        if not self.visible:
            self._doubtful_frames = 0
            return self._fit(image, self._sure, spread, None)
        if self._filter:
            start, deviation = self._filter.predict(time - self.time)
            spread = max(SETTINGS.deviations * deviation, SETTINGS.least_spread)
        best = self._fit(image, start, spread, last.seen)
        # If that is poor, something may have come in front, or the motion has changed.
        if best.seen.visible < last.seen.visible - SETTINGS.sudden:
            best = self._better(best, self._fit(image, start, spread, best.seen))
        self._doubtful_frames = 0 if best.seen.hidden is None and best.fit.found else self._doubtful_frames + 1
        if self._doubtful_frames % SETTINGS.afresh == 1:
            fresh = best.estimate.points if best.fit.found else self._sure + (start - self._sure).mean(0)
            best = self._better(best, self._fit(image, fresh, LOOSE, None))
        unlike = best.seen.relief.outliers > online.SETTINGS.most_outliers and best.fit.confidence < SURE
        if not best.possible or (unlike and best.seen.likeness < SETTINGS.recognised):
            best = self._better(best, self._fit(image, last.estimate.points, LOOSE, last.seen))
        return best

    def conclude(self, found: Observation | None, image: Array, time: float) -> State:
        """The object's state, given what was observed."""
        if found is None:
            return self.give_up(image, time)
        # A scrap of the background may look like a scrap of the object, so one that was lost must show more of itself.
        alike = found.seen.support if self.lost else found.seen.likeness
        if self._vouches(found) or (self._trusts(found) and (self.visible or alike > SETTINGS.plausible)):
            return self._accept(found, time, trusted=True)
        # What may have become of it is judged by the last trusted frame, as a bad fit invents occluders.
        then, inside, hidden = self._trusted
        patience = SETTINGS.hidden_patience if hidden or self._faint(found) else SETTINGS.patience
        if self.lost or inside < SETTINGS.well_inside or time - then > patience:
            return self.give_up(image, time)
        if self._gradual(found) or (self.visible and found.possible and (hidden or found.seen.support > SETTINGS.gone)):
            return self._accept(found, time, trusted=False)
        behind = hidden > SETTINGS.mostly_hidden or (hidden and (not self.visible or self._faint(found)))
        return self.wait(image, time) if behind else self.give_up(image, time)

    def wait(self, image: Array, time: float) -> State:
        """Report the object as wholly hidden where it was; or as lost, if that has lasted too long."""
        if self.lost or not self.last or not self.memory or time - self.time > SETTINGS.hidden_patience:
            return self.give_up(image, time)
        fit, self.visible = self.last.fit, False
        region, points = self._region(image, fit)
        radius = np.full(len(points), SETTINGS.hidden_radius * self._model.shape.size(points))
        shown, pose, points3d = placed(self._model, fit.points.copy(), fit.mirrored, radius > 0)
        return State(
            *(shown, radius, 0 * radius, 0.0, True, fit.mirrored, pose, points3d),
            status="occluded",
            occluded=np.ones(len(points), bool),
            time=time,
            frame_shape=image.shape[:2],
            identity=self.identity,
            make_mask=self.memory.surroundings.observe(region, points, np.ones(len(region.warp), bool), time),
        )

    def give_up(self, image: Array, time: float) -> State:
        """Report the object as lost."""
        self.visible, self.lost = False, True
        return lost_state(self._model, image, time, self.identity)

    def _region(self, image: Array, fit: Fit) -> tuple[Region, Array]:
        points = fit.points * REFLECT if fit.mirrored else fit.points.copy()
        return Region.of(self._model, image, points, fit.mirrored), points

    def _trusts(self, found: Observation) -> bool:
        """Whether there is good reason to think that the object is there."""
        ruled_out = self._model.verifier.calibrated and not self._faint(found)
        if not found.possible or found.fit.found or ruled_out:
            return found.possible and found.fit.found
        alike = found.seen.likeness > SETTINGS.recognised or (
            (self.trusted or self._faint(found)) and self._gradual(found)
        )
        return alike and found.seen.support > SETTINGS.plausible

    def _vouches(self, found: Observation) -> bool:
        """Whether a calibrated model accepts a clear fit, or half accepts one that is somewhat like the memory."""
        both = found.fit.confidence > SETTINGS.half_accepted and found.seen.likeness > SETTINGS.somewhat
        return self._model.verifier.calibrated and found.seen.clear and (found.fit.found or both)

    def _faint(self, found: Observation) -> bool:
        """Whether the model sees anything of the object, if it can tell."""
        some = found.fit.confidence > SETTINGS.ruled_out and found.seen.support > SETTINGS.gone / 2
        return self._model.verifier.calibrated and some

    def _gradual(self, found: Observation) -> bool:
        """Whether it is in full view and looks as it did a frame ago, as an animal does while it rolls over."""
        assert self.last and self.memory
        now, before, weights = found.seen.patch.shade, self.last.seen.patch.shade, self.memory.occlusion.steadiness
        return self.visible and found.seen.clear and agreement(now, before, weights)[0] > SETTINGS.continuous

    @staticmethod
    def _better(one: Observation, other: Observation) -> Observation:
        return max(one, other, key=lambda each: each.merit)._replace(iterations=one.iterations + other.iterations)

    def _fit(self, image: Array, start: Array, spread: float, before: Comparison | None) -> Observation:
        """Fit from (L, 2) points that may be `spread` off, with what `before` found hidden."""
        assert self.memory and self.last
        memory, last, model, steps = self.memory, self.last, self.memory.model, list[Step]()
        region, weights = Region.of(model, image, start, last.fit.mirrored), before.weights if before else None
        size, cues, cascade = model.shape.size(start), list[Stage | Votes](), isinstance(model.fitter, Cascade)
        # A paw may be anywhere by the next frame, so a wide search always runs.
        limbs = isinstance(model.fitter, Cascade) and model.fitter.wide is not None
        moving = spread
        if before and self._filter:
            change = SETTINGS.change * region.change(start, before.patch) if before.clear else self._near_reach
            spread = max(spread if before.hidden is None else 0.0, change, POSED if limbs else 0.0)
            if weights and not before.clear:
                doubt = max(SETTINGS.hidden_deviation, moving) / np.sqrt(1.001 - weights.points)
                cues.append(Votes.round(start, doubt * size))
        # A cascade's experts need help only where they are hidden, or on slow changes that a template resolves better.
        unaided = cascade and (before is None or before.clear)
        # The radii of a cascade that has seen little but this very object are a guess, and far too wide.
        guessed = cascade and not model.verifier.calibrated
        if self._adapt and last.iterations and not guessed and not (unaided and spread >= self._near_reach):
            fitter = last.estimate.votes.precision, last.fit.radius
            cues += filter(None, [memory.template.stage(region, start, moving < SETTINGS.near, *fitter)])
        run = partial(refine, model.fitter) if unaided else model.refine
        estimate = run(region.pyramid, start, cues, weights, spread=spread, steps=steps)
        moved = abs((as_complex(estimate.points) - as_complex(start)).sum()) / len(start) / size
        if spread < LOOSE and moved > SETTINGS.outrun and (before is None or before.hidden is None):
            estimate = run(region.pyramid, estimate.points, cues, weights, steps=steps)
        seen = memory.compare(region, estimate.points, before)
        verdict = model.verifier.assess(model.shape, self._model.appearance, region.pyramid, estimate, seen.weights)
        points = region.in_frame(estimate.points)
        fit = Fit(points, verdict.radius, verdict.likelihood, verdict.confidence, verdict.found, region.mirrored)
        return Observation(estimate, fit, seen, len(steps))

    def _accept(self, found: Observation, time: float, trusted: bool) -> State:
        assert self.memory
        model, memory, (estimate, fit, seen, iterations) = self._model, self.memory, found
        judged, updated = seen.relief, False
        if trusted:
            inside = 1.0 if seen.weights is None else float(seen.patch.inside.mean())
            self._trusted = _Sighting(time, inside, 0.0 if seen.hidden is None else float(seen.hidden.mean()))
            sure = fit.found or self._vouches(found) if model.verifier.calibrated else fit.confidence > SURE
            judged, updated = memory.learn(seen, sure or seen.likeness > SETTINGS.recognised)
        points = estimate.points
        if not self.visible or (trusted and fit.found):
            self._sure = points
        if self.visible and self._filter:
            points = self._filter.steady(points, estimate.precision, fit.radius, model.shape.size(points))
        else:
            self._filter = KalmanFilter(model.shape, points) if self._predict else None
        occluded = memory.occlusion.covered(seen.hidden)
        points, pose, points3d = placed(model, seen.region.in_frame(points), fit.mirrored, occluded)
        self.last, self.time, self.visible, self.lost = found, time, True, False
        # A model that could not be calibrated knows less of the object than the tracker has learned.
        learned = 0.0 if model.verifier.calibrated else min(max(seen.likeness, 0), 1) ** 2
        return State(
            points,
            fit.radius.copy(),
            fit.likelihood * np.where(occluded, SETTINGS.hidden_likelihood, 1) * model.familiarity(pose),
            max(fit.confidence, learned),
            True,
            fit.mirrored,
            pose,
            points3d,
            status="tracked" if seen.hidden is None else "occluded",
            occluded=occluded,
            time=time,
            frame_shape=seen.region.image.shape[:2],
            outliers=judged.outliers,
            reconstruction_error=judged.error,
            updated=updated,
            iterations=iterations,
            identity=self.identity,
            make_mask=memory.surroundings.observe(seen.region, seen.points, seen.hidden, time),
        )
