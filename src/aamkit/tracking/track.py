"""Following one object from frame to frame: predict, fit, judge, learn, correct."""

import math
from collections import deque
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from aamkit.core.fit import Fit, Step
from aamkit.core.types import Array
from aamkit.fitters.protocol import LOOSE, Refined
from aamkit.model import REFLECT, SURE, Model
from aamkit.shape.model import Votes
from aamkit.tracking.kalman import KalmanFilter
from aamkit.tracking.mask import Scene, occluder_mask
from aamkit.tracking.state import State
from aamkit.tracking.subject import EXPLAINED, MOST_OUTLIERS, Adapt, Inspection, Subject
from aamkit.tracking.view import View

# Shares of the object's size: the least spread that the fitter is told of, and the most from which the adapted
# appearance can be fitted without the fitter's help.
LEAST_SPREAD, NEAR = 0.03, 0.01
# The fitter's spread, in deviations of the prediction.
DEVIATIONS = 3.0
# The adapted appearance places a point to about this radius, as a share of the size. The fitter always keeps this say,
# which is what stops drift, unless nothing calibrated vouches for its fit and a point lies this far from the other's.
OWN_RADIUS, LEAST_SAY, ASTRAY = 0.025, 0.3, 0.03
# Most of a fit's error is the same from frame to frame. This share of its radius shakes, up to this share of the size.
SHAKE, MOST_SHAKE = 0.03, 0.0015
# Likenesses to the remembered subject: below the first it is gone, and from the second it is recognised.
GONE, RECOGNISED = 0.25, 0.6
# Below this confidence a calibrated model rules the object out, however well it matches what was learned.
RULED_OUT = 0.02
# The least shares of the object that must be in the frame, and in view.
LEAST_INSIDE, LEAST_VISIBLE = 0.35, 0.1
# Seconds for which a doubtful object is followed, in the open and behind something.
PATIENCE, HIDDEN_PATIENCE = 1.0, 3.0
# So many clear views are kept for the mask, this many seconds apart.
CLEAR_VIEWS, CLEAR_SECONDS = 3, 0.4


class Attempt(NamedTuple):
    """One try at a frame: the shape in the view's coordinates, the two judgements of it, and the steps it took."""

    refined: Refined
    fit: Fit
    seen: Inspection
    iterations: int

    @property
    def holds(self) -> bool:
        """Whether the object may be there."""
        seen = self.seen
        shown = seen.visible == 1 or (seen.visible > LEAST_VISIBLE and seen.sight.inside.mean() > LEAST_INSIDE)
        return bool(shown and (self.fit.found or seen.likeness > GONE))

    @property
    def merit(self) -> tuple[bool, float]:
        """Orders attempts."""
        return self.holds, self.seen.likeness * math.sqrt(self.seen.visible) + self.fit.confidence / 2


class Track:
    """One object's motion and looks. It does not search the frame: its owner does, and then calls `begin`.

    Attributes:
        subject: What is remembered of the object, once it has been seen.
        lost: Whether it was missing from the last frame.
    """

    def __init__(self, model: Model, adapt: Adapt, predict: bool, identity: int = 0) -> None:
        self.subject: Subject | None = None
        self.lost = True
        self._model, self._adapt, self._predict, self._identity = model, adapt, predict, identity
        self._last: Attempt | None = None
        self._filter: KalmanFilter | None = None
        self._clear: deque[Scene] = deque(maxlen=CLEAR_VIEWS)
        self._time = self._trusted_at = self._cleared_at = -np.inf

    def likeness(self, image: Array, fit: Fit) -> float:
        """How much a fit looks like the remembered subject, up to 1."""
        if self.subject is None:
            return 0.0
        seen = self.subject.inspect(*self._view(image, fit))
        return seen.likeness * math.sqrt(seen.visible)

    def begin(self, image: Array, fit: Fit, time: float) -> State:
        """Start, or start again, from a fit. What was learned is kept if this looks like the same subject."""
        model, (view, points) = self._model, self._view(image, fit)
        if self.subject is None or self.likeness(image, fit) < GONE:
            self.subject = Subject(model, view, points)
            self._clear.clear()
            self._cleared_at = -np.inf
        refined = Refined(points, Votes.round(points, fit.radius).precision, 1.0)
        attempt = Attempt(refined, fit, self.subject.inspect(view, points), 0)
        self.lost, self._trusted_at = True, time
        return self._accept(image, attempt, time) if attempt.holds else self.nothing(image, time)

    def follow(self, image: Array, time: float) -> State:
        """The object in the next frame. A lost one is looked for only where it was last seen."""
        last = self._last
        if last is None:
            return self.nothing(image, time)
        if self.lost:
            best = self._attempt(image, last.refined.points, LOOSE, None)
            back = best.holds and self._trusts(best) and best.seen.likeness > (RECOGNISED + GONE) / 2
            if not back:
                return self.nothing(image, time)
        else:
            start, deviation = last.refined.points, LOOSE / DEVIATIONS
            if self._filter:
                start, deviation = self._filter.predict(time - self._time)
            best = self._attempt(image, start, DEVIATIONS * deviation, last.seen)
            # The motion may have changed, or something may have come in front at once.
            for again, seen in ((start, best.seen), (last.refined.points, last.seen)):
                if not (
                    best.holds and best.seen.outliers < MOST_OUTLIERS and best.seen.visible > last.seen.visible - 0.2
                ):
                    other = self._attempt(image, again, LOOSE if seen is last.seen else LEAST_SPREAD, seen)
                    iterations = best.iterations + other.iterations
                    best = max(best, other, key=lambda attempt: attempt.merit)._replace(iterations=iterations)
        if self._trusts(best):
            self._trusted_at = time
        patience = PATIENCE if best.seen.hidden is None else HIDDEN_PATIENCE
        if not best.holds or time - self._trusted_at > patience:
            return self.nothing(image, time)
        return self._accept(image, best, time)

    def nothing(self, image: Array, time: float) -> State:
        """Give the object up as lost, and say so."""
        self.lost = True
        return lost_state(self._model, image, time, self._identity)

    def _view(self, image: Array, fit: Fit) -> tuple[View, Array]:
        points = fit.points * REFLECT if fit.mirrored else fit.points
        return View.of(self._model, image, points, fit.mirrored), points

    def _trusts(self, attempt: Attempt) -> bool:
        ruled_out = self._model.summary.held_out and attempt.fit.confidence < RULED_OUT
        return attempt.fit.found or (attempt.seen.likeness > RECOGNISED and not ruled_out)

    def _attempt(self, image: Array, start: Array, spread: float, before: Inspection | None) -> Attempt:
        assert self.subject and self._last
        model, known = self._model, self._last.fit
        view, weights = View.of(model, image, start, known.mirrored), before.weights if before else None
        steps: list[Step] = []
        refined = model.refine(view.pyramid, start, None, weights, spread=max(spread, LEAST_SPREAD), steps=steps)
        iterations = len(steps)
        if self._adapt:
            near = start if spread < DEVIATIONS * NEAR else refined.points
            own, count = self.subject.adaptation.align(view, near, model.appearance.trust(weights and weights.pixels))
            refined, iterations = (
                refined._replace(points=self._fused(own, refined.points, self._last)),
                iterations + count,
            )
        seen = self.subject.inspect(view, refined.points, before)
        return Attempt(refined, model.describe(view.pyramid, refined, known.mirrored, seen.weights), seen, iterations)

    def _fused(self, own: Array, fitted: Array, last: Attempt) -> Array:
        """The adapted appearance's points and the fitter's, each weighted by its precision in the last frame."""
        size, gap, known = self._model.shape.size(own), fitted - own, last.fit
        say = max(1 / (1 + (known.radius.mean() / size / OWN_RADIUS) ** 2), LEAST_SAY)
        # The adapted appearance knows less as less of it is in view, and as it matches less well.
        say = 1 - (1 - say) * math.sqrt(last.seen.visible * min(max(last.seen.fidelity, 0) / EXPLAINED, 1))
        if not (known.found and self._model.summary.held_out):
            say = say / (1 + np.square(gap).sum(1, keepdims=True) / (ASTRAY * size) ** 2)
        return np.asarray(own + say * gap)

    def _accept(self, image: Array, attempt: Attempt, time: float) -> State:
        assert self.subject
        model, (refined, fit, seen, iterations) = self._model, attempt
        updated = self.subject.learn(seen, fit.confidence > SURE, self._adapt) if self._trusted_at == time else False
        points = self._filtered(refined, fit)
        if model.structure and points is not refined.points:
            solid = model.describe(seen.view.pyramid, refined._replace(points=points), fit.mirrored, seen.weights)
            fit = replace(fit, pose=solid.pose, points3d=solid.points3d)
        self._last, self._time, self.lost = attempt, time, False

        shown, shape = points * REFLECT if fit.mirrored else points.copy(), (image.shape[0], image.shape[1])
        occluded, make_mask = np.zeros(len(points), bool), None
        if seen.hidden is not None:
            xy = seen.view.warp.locate(seen.points) * (REFLECT[:, None] if fit.mirrored else 1)
            scene, occluded = Scene.of(image, shown.copy()), self.subject.occlusion.covered(seen.hidden)
            make_mask = partial(occluder_mask, scene, tuple(self._clear), seen.view.warp, xy, seen.hidden, shape)
        elif time - self._cleared_at > CLEAR_SECONDS:
            self._clear.append(Scene.of(image, shown.copy()))
            self._cleared_at = time
        # A model that could not be calibrated knows less of the subject than the tracker has learned.
        confidence = fit.confidence if model.summary.held_out else max(fit.confidence, max(seen.likeness, 0) ** 2)
        return State(
            shown,
            fit.radius,
            confidence,
            True,
            fit.mirrored,
            fit.pose,
            fit.points3d,
            status="tracked" if seen.hidden is None else "occluded",
            occluded=occluded,
            time=time,
            frame_shape=shape,
            outliers=seen.outliers,
            reconstruction_error=seen.error,
            updated=updated,
            iterations=iterations,
            identity=self._identity,
            make_mask=make_mask,
        )

    def _filtered(self, refined: Refined, fit: Fit) -> Array:
        """The points after the Kalman filter. Its noise is the fit's precision, scaled by the calibrated radius."""
        if self.lost or self._filter is None:
            self._filter = KalmanFilter(self._model.shape, refined.points) if self._predict else None
            return refined.points
        shake = min(SHAKE * fit.radius.mean(), MOST_SHAKE * self._model.shape.size(refined.points))
        typical = np.einsum("lii->", refined.precision) / refined.points.size
        return self._filter.correct(Votes(refined.points, refined.precision / (typical * shake**2)))


def lost_state(model: Model, image: Array, time: float, identity: int = 0) -> State:
    """The state that says that an object is not in a frame."""
    occluded, shape = np.zeros(len(model.names), bool), (image.shape[0], image.shape[1])
    fields = vars(model.nothing())
    return State(**fields, status="lost", occluded=occluded, time=time, frame_shape=shape, identity=identity)
