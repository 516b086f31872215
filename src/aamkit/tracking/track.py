"""Following one object from frame to frame: predict, fit, judge, learn, correct."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aamkit.core.fit import REFLECT, Fit
from aamkit.core.types import Array
from aamkit.finding.verifier import WRONG_RADIUS
from aamkit.fitters.loop import LOOSE, Estimate
from aamkit.model import SURE, Model
from aamkit.shape.model import Votes
from aamkit.tracking.attempt import GONE, PLAUSIBLE, RECOGNISED, Attempt, attempt
from aamkit.tracking.kalman import KalmanFilter
from aamkit.tracking.mask import Surroundings
from aamkit.tracking.state import State
from aamkit.tracking.subject import MOST_OUTLIERS, Adapt, Subject
from aamkit.tracking.view import View

# The fitter's spread, in deviations of the prediction.
DEVIATIONS = 3.0
# Most of a fit's error is the same from frame to frame. The filter's noise is this share of the radius, plus so many
# times the shaking that it has seen, and at most this share of the size.
SHAKE, SHAKE_MARGIN, MOST_SHAKE = 0.015, 2.0, 0.004
# If this much more of the object is hidden than a frame ago, it is fitted again with the new weights.
SUDDEN = 0.2
# Seconds for which an object is followed without being trusted: in the open, and behind something.
PATIENCE, HIDDEN_PATIENCE = 1.0, 2.5
# An object that vanishes within the frame is behind the occluder, if that already hid this share of it.
MOSTLY_HIDDEN = 0.25
# One that fades with less than this share inside the frame has left.
WELL_INSIDE = 0.9


class _Sighting(NamedTuple):
    """When the object was seen, and the shares of it that were inside the frame and that were hidden."""

    time: float
    inside: float
    hidden: float


class Track:
    """One object's motion and looks. It does not search the frame: its owner does, and then calls `begin`.

    Attributes:
        subject: What is remembered of the object, once it has been seen.
        held: Whether the last frame showed it. If not, it is lost or wholly hidden.
        lost: Whether it was reported lost.
    """

    def __init__(self, model: Model, adapt: Adapt, predict: bool, identity: int = 0) -> None:
        self.subject: Subject | None = None
        self.held, self.lost = False, True
        self._model, self._adapt, self._predict, self._identity = model, adapt, predict, identity
        self._last: Attempt | None = None
        self._filter: KalmanFilter | None = None
        self._surroundings = Surroundings()
        self._time, self._trusted = -np.inf, _Sighting(-np.inf, 0.0, 0.0)

    def likeness(self, image: Array, fit: Fit) -> float:
        """How much a fit looks like the remembered subject, up to 1."""
        return self.subject.inspect(*self._view(image, fit)).support if self.subject else 0.0

    def begin(self, image: Array, fit: Fit, time: float) -> State:
        """Start, or start again, from a fit. What was learned is kept if this looks like the same subject."""
        view, points = self._view(image, fit)
        enough = GONE if time - self._time < HIDDEN_PATIENCE else RECOGNISED
        if self.subject is None or self.likeness(image, fit) < enough:
            self.subject, self._surroundings = Subject(self._model, view, points, self._adapt), Surroundings()
        # The filter starts afresh, so the precision and the cost are only for the 3D pose, which the fit has already.
        estimate = Estimate(points, Votes.round(points, 1.0).precision, 1.0)
        first = Attempt(estimate, fit, self.subject.inspect(view, points), 0)
        self.held = False
        return self._accept(first, time, trusted=True) if first.holds else self.give_up(image, time)

    def follow(self, image: Array, time: float) -> State:
        """The object in the next frame. One that is not held is looked for only where it was last seen."""
        model, subject, last = self._model, self.subject, self._last
        if subject is None or last is None:
            return self.give_up(image, time)
        if self.held:
            best = self._best(subject, last, image, time)
        else:
            best = attempt(model, subject, last, image, last.estimate.points, LOOSE, None)
        # A scrap of the background may look like a scrap of the subject, so one that was lost must show more of itself.
        alike = best.seen.support if self.lost else best.seen.likeness
        if best.trusted(model) and (self.held or alike > PLAUSIBLE):
            return self._accept(best, time, trusted=True)
        # What may have become of it is judged by the last trusted frame, as a bad fit invents occluders.
        then, inside, hidden = self._trusted
        if self.lost or inside < WELL_INSIDE or time - then > (HIDDEN_PATIENCE if hidden else PATIENCE):
            return self.give_up(image, time)
        if self.held and best.holds and (hidden or best.seen.support > GONE):
            return self._accept(best, time, trusted=False)
        return self._wait(last, image, time) if hidden > MOSTLY_HIDDEN else self.give_up(image, time)

    def give_up(self, image: Array, time: float) -> State:
        """Report the object as lost."""
        self.held, self.lost = False, True
        return lost_state(self._model, image, time, self._identity)

    def _view(self, image: Array, fit: Fit) -> tuple[View, Array]:
        points = fit.points * REFLECT if fit.mirrored else fit.points.copy()
        return View.of(self._model, image, points, fit.mirrored), points

    def _best(self, subject: Subject, last: Attempt, image: Array, time: float) -> Attempt:
        """Fit from the prediction. If that is poor, something may have come in front or the motion has changed."""
        start, spread = last.estimate.points, LOOSE
        if self._filter:
            start, deviation = self._filter.predict(time - self._time)
            spread = DEVIATIONS * deviation
        best = attempt(self._model, subject, last, image, start, spread, last.seen)
        for again in ((start, spread, best.seen), (last.estimate.points, LOOSE, last.seen)):
            if best.holds and best.seen.outliers < MOST_OUTLIERS and best.seen.visible > last.seen.visible - SUDDEN:
                break
            other = attempt(self._model, subject, last, image, *again)
            iterations = best.iterations + other.iterations
            best = max(best, other, key=lambda each: each.merit)._replace(iterations=iterations)
        return best

    def _accept(self, result: Attempt, time: float, trusted: bool) -> State:
        assert self.subject
        model, (estimate, fit, seen, iterations) = self._model, result
        if trusted:
            inside = 1.0 if seen.weights is None else float(seen.sight.inside.mean())
            self._trusted = _Sighting(time, inside, 0.0 if seen.hidden is None else float(seen.hidden.mean()))
        updated = trusted and self.subject.learn(seen, fit.confidence > SURE)
        points, solid = self._filtered(estimate, fit), fit
        if model.structure and points is not estimate.points:
            solid = model.describe(seen.view.pyramid, estimate._replace(points=points), fit.mirrored, seen.weights)
        self._last, self._time, self.held, self.lost = result, time, True, False
        # A model that could not be calibrated knows less of the subject than the tracker has learned.
        confidence = (
            fit.confidence if model.summary.held_out else max(fit.confidence, min(max(seen.likeness, 0), 1) ** 2)
        )
        return State(
            points * REFLECT if fit.mirrored else points.copy(),
            fit.radius.copy(),
            fit.likelihood.copy(),
            confidence,
            True,
            fit.mirrored,
            solid.pose,
            solid.points3d,
            status="tracked" if seen.hidden is None else "occluded",
            occluded=self.subject.occlusion.covered(seen.hidden),
            time=time,
            frame_shape=seen.view.image.shape[:2],
            outliers=seen.outliers,
            reconstruction_error=seen.error,
            updated=updated,
            iterations=iterations,
            identity=self._identity,
            make_mask=self._surroundings.observe(seen.view, seen.points, seen.hidden, time),
        )

    def _wait(self, last: Attempt, image: Array, time: float) -> State:
        """The state of an object that is wholly hidden, and taken to be where it was."""
        self.held, (view, points) = False, self._view(image, last.fit)
        radius = np.full(len(points), WRONG_RADIUS * self._model.shape.size(points))
        fit = replace(last.fit, points=last.fit.points.copy(), radius=radius, confidence=0.0, found=True)
        return State(
            **vars(fit),
            status="occluded",
            occluded=np.ones(len(points), bool),
            time=time,
            frame_shape=image.shape[:2],
            identity=self._identity,
            make_mask=self._surroundings.observe(view, points, np.ones(len(view.warp), bool), time),
        )

    def _filtered(self, estimate: Estimate, fit: Fit) -> Array:
        """The points after the Kalman filter. Its noise is the fit's precision, scaled to how much fits shake."""
        points, precision = estimate[:2]
        if not self.held or self._filter is None:
            self._filter = KalmanFilter(self._model.shape, points) if self._predict else None
            return points
        most = MOST_SHAKE * self._model.shape.size(points)
        shake = min(SHAKE * fit.radius.sum() / len(points) + SHAKE_MARGIN * self._filter.shake(points, most), most)
        typical = np.einsum("lii->", precision) / points.size
        return self._filter.correct(Votes(points, precision / (typical * shake**2)))


def lost_state(model: Model, image: Array, time: float, identity: int = 0) -> State:
    """The state that says that an object is not in a frame."""
    fields, occluded = vars(model.nothing()), np.zeros(len(model.names), bool)
    return State(**fields, status="lost", occluded=occluded, time=time, frame_shape=image.shape[:2], identity=identity)
