"""All that is remembered of the object being followed, and the two gates that decide what is learned."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aamkit.core.types import Array
from aamkit.fitters.loop import Weights
from aamkit.kernels.online import agreement
from aamkit.model import Model
from aamkit.tracking.adaptation import Adaptation
from aamkit.tracking.occlusion import ONE_FRAME, TRAINED, Occlusion
from aamkit.tracking.online import OnlineAppearance
from aamkit.tracking.view import Sight, View

Adapt: TypeAlias = bool | Literal["always"]

# The first gate: a fit with a larger share of outliers is bad, and so is one with less support, whose outliers
# may all have been taken for an occluder.
MOST_OUTLIERS, UNLIKE = 0.1, 0.25
# The second gate: the basis learns a frame that correlates less than this with its reconstruction.
EXPLAINED = 0.92
# After so many bad frames in a row that the trained model is sure of, it is the look that has changed.
CHANGE_FRAMES = 3
# What hides less than this share may be a changed background or something now worn. It is learned at this weight.
SLIGHT, SEEPAGE = 0.08, 0.2


class Inspection(NamedTuple):
    """How a shape in a frame compares with what is remembered.

    Attributes:
        view: The frame.
        points: (L, 2), in the view's coordinates.
        sight: What lies under them.
        hues: (2, P) its colours, if the frame has any.
        reconstruction: (P,) the adapted basis's rendering of its relief.
        hidden: (P,) bool, or None if nothing is in front.
        weights: What is in view, or None if all is.
        visible: The share of the patch that is in view.
        outliers: The share of that which the online model cannot explain.
        error: Root mean square of the relief that the reconstruction leaves.
        fidelity: The correlation of the relief with its reconstruction.
        likeness: That, or its correlation with the stable component if this is more.
    """

    view: View
    points: Array
    sight: Sight
    hues: Array | None
    reconstruction: Array
    hidden: Array | None
    weights: Weights | None
    visible: float
    outliers: float
    error: float
    fidelity: float
    likeness: float

    @property
    def support(self) -> float:
        """The likeness, discounted for what is not in view."""
        return self.likeness * math.sqrt(self.visible)


class Subject:
    """The online appearance model, the adapted basis and the occlusion detector of one object.

    With `adapt` false the basis is never updated, and with "always" both gates stand open.
    """

    def __init__(self, model: Model, view: View, points: Array, adapt: Adapt) -> None:
        self.adapt, sight = adapt, view.under(points)
        self.online = OnlineAppearance(sight.relief)
        self.adaptation = Adaptation(model, sight.relief, points)
        leeway = ONE_FRAME if model.summary.examples == 1 else TRAINED
        self.occlusion = Occlusion(view.warp, sight, view.hues(points), leeway)
        self._appearance, self._bad_frames = model.appearance, 0
        self._nothing = np.zeros(len(sight.relief), bool)

    def inspect(self, view: View, points: Array, last: Inspection | None = None) -> Inspection:
        """Judge (L, 2) points, given the last frame's inspection. Nothing is learned."""

        def trained() -> tuple[Array, Array]:
            texture = self._appearance.sample(view.pyramid, points).texture
            return texture, texture - self._appearance.explain(texture)[1]

        relief, _, inside = sight = view.under(points)
        trust = inside * last.weights.pixels if last and last.weights else inside
        reconstruction, stable = self.adaptation.reconstruct(relief, trust), self.online.stable
        before = self._nothing if last is None or last.hidden is None else last.hidden
        hues, strange = view.hues(points), self.online.strangeness(relief, reconstruction)
        hidden = self.occlusion.find(sight, hues, strange, stable, before, trained)
        weights, trust, visible = None, inside, 1.0
        if hidden is not None or not inside.all():
            weights = self.occlusion.weights(self._nothing if hidden is None else hidden, inside)
            trust, visible = weights.pixels, float(weights.pixels.mean())
        fidelity, error = agreement(relief, reconstruction, trust)
        likeness = max(fidelity, agreement(relief, stable, trust)[0])
        outliers = self.online.outliers(relief, reconstruction, trust)
        return Inspection(
            view, points, sight, hues, reconstruction, hidden, weights, visible, outliers, error, fidelity, likeness
        )

    def learn(self, seen: Inspection, sure: bool) -> bool:
        """Learn from a frame as far as the gates allow, and say whether the basis was updated.

        `sure` is whether the trained model vouches for the fit.
        """
        gated = self.adapt != "always"
        bad = seen.outliers > MOST_OUTLIERS or seen.support < UNLIKE
        self._bad_frames = self._bad_frames + 1 if bad else 0
        if self._bad_frames and not (sure and self._bad_frames > CHANGE_FRAMES) and gated:
            return False
        trust = seen.weights.pixels if seen.weights else seen.sight.inside
        if seen.hidden is not None and seen.hidden.mean() < SLIGHT:
            trust = np.maximum(trust, SEEPAGE * seen.sight.inside)
        self.online.learn(seen.sight.relief, seen.reconstruction, trust)
        self.occlusion.learn(seen.sight, seen.hues, trust)
        if not self.adapt:
            return False
        self.adaptation.learn_shape(seen.points, seen.hidden is not None)
        if gated and (seen.hidden is not None or seen.fidelity > EXPLAINED):
            return False
        # What lies beyond the frame's edge is filled in by the basis itself.
        relief = np.where(seen.sight.inside > 0, seen.sight.relief, seen.reconstruction)
        self.adaptation.learn(seen.view, seen.points, relief)
        return True
