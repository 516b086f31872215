"""One try at placing the landmarks in a frame, by the trained fitter and the adapted appearance together."""

import math
from typing import NamedTuple

import numpy as np

from aamkit.core.fit import Fit, Step
from aamkit.core.types import Array
from aamkit.fitters.loop import Estimate
from aamkit.model import Model
from aamkit.tracking.subject import EXPLAINED, Inspection, Subject
from aamkit.tracking.view import View

# Shares of the object's size: the least spread that the fitter is told of, and the most from which the adapted
# appearance can be fitted without the fitter's help.
LEAST_SPREAD, NEAR = 0.015, 0.03
# The adapted appearance places a point to about this radius, as a share of the size.
OWN_RADIUS = 0.025
# The fitter always keeps this share of the say, which is what stops drift.
LEAST_SAY = 0.3
# Unless a calibrated verifier vouches for the fitter, its say halves for a point that it puts this far astray.
ASTRAY = 0.03
# Likenesses to the remembered subject: gone, enough to bear out another sign, and enough alone.
GONE, PLAUSIBLE, RECOGNISED = 0.25, 0.42, 0.6
# Below this confidence a calibrated model rules the object out, however well it matches what was learned.
RULED_OUT = 0.02
# The least shares of the object that must be in the frame, and in view.
LEAST_INSIDE, LEAST_VISIBLE = 0.35, 0.1


class Attempt(NamedTuple):
    """A shape in a frame, and the two judgements of it.

    Attributes:
        estimate: In the view's coordinates.
        fit: The trained model's verdict.
        seen: The comparison with the remembered subject.
        iterations: The steps that it took.
    """

    estimate: Estimate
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
        return self.holds, self.seen.support + self.fit.confidence / 2

    def trusted(self, model: Model) -> bool:
        """Whether there is good reason to think that the object is there."""
        ruled_out = model.summary.held_out and self.fit.confidence < RULED_OUT
        recognised = self.seen.likeness > RECOGNISED and self.seen.support > PLAUSIBLE
        return self.holds and (self.fit.found or (recognised and not ruled_out))


def attempt(
    model: Model, subject: Subject, last: Attempt, image: Array, start: Array, spread: float, before: Inspection | None
) -> Attempt:
    """Fit a frame.

    Args:
        model: The trained one.
        subject: What is remembered.
        last: The last frame in which the object was seen.
        image: This frame.
        start: (L, 2) points, with x negated for a mirrored object.
        spread: How far off they may be, as a share of the size.
        before: Says what is taken to be hidden.
    """
    view, weights = View.of(model, image, start, last.fit.mirrored), before.weights if before else None
    steps: list[Step] = []
    estimate = model.refine(view.pyramid, start, (), weights, spread=max(spread, LEAST_SPREAD), steps=steps)
    count = 0
    if subject.adapt:
        trust = model.appearance.trust(weights and weights.pixels)
        own, count = subject.adaptation.align(view, start if spread < NEAR else estimate.points, trust)
        estimate = estimate._replace(points=_fused(model, own, estimate.points, last))
    seen = subject.inspect(view, estimate.points, before)
    return Attempt(
        estimate, model.describe(view.pyramid, estimate, view.mirrored, seen.weights), seen, len(steps) + count
    )


def _fused(model: Model, own: Array, fitted: Array, last: Attempt) -> Array:
    """The adapted appearance's points and the fitter's, each weighted by its precision in the last frame."""
    size, gap = model.shape.size(own), fitted - own
    say = max(1 / (1 + (last.fit.radius.sum() / len(own) / size / OWN_RADIUS) ** 2), LEAST_SAY)
    # The adapted appearance knows less as less of it is in view, and as it matches less well.
    say = 1 - (1 - say) * math.sqrt(last.seen.visible * min(max(last.seen.fidelity, 0) / EXPLAINED, 1))
    if not (last.fit.found and model.summary.held_out):
        say = say / (1 + np.square(gap).sum(1, keepdims=True) / (ASTRAY * size) ** 2)
    return np.asarray(own + say * gap)
