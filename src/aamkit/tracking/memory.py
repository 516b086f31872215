"""All that is remembered of how one object looks, and what is learned from each frame."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aamkit.core.types import Array
from aamkit.fitters.aam import AamFitter
from aamkit.fitters.loop import Weights
from aamkit.kernels.online import agreement
from aamkit.model import Model
from aamkit.tracking import online
from aamkit.tracking.adaptation import AdaptiveAam, Template
from aamkit.tracking.mask import Surroundings
from aamkit.tracking.occlusion import OcclusionDetector
from aamkit.tracking.online import OnlineAppearance, Reconstruction
from aamkit.tracking.region import Patch, Region

Adapt: TypeAlias = bool | Literal["always"]


@dataclass(frozen=True, kw_only=True)
class MemorySettings:
    """What is learned, besides what the two gates decide.

    Attributes:
        least_support: A fit with less is bad, though its outliers may all have been taken for an occluder.
        slight: What hides less than this share of the patch may be a changed background, or something now worn.
        slight_weight: The weight with which that is learned.
        rest: After an update the template rests for so many frames, as the next ones show much the same.
        in_view: The share of a patch that is enough for a clear view.
    """

    least_support: float = 0.25
    slight: float = 0.08
    slight_weight: float = 0.2
    rest: int = 3
    in_view: float = 0.9


SETTINGS = MemorySettings()


class Comparison(NamedTuple):
    """How a shape in a frame compares with what is remembered.

    Attributes:
        region: The frame.
        points: (L, 2), in the region's coordinates.
        patch: What lies under them.
        hues: (2, P) its colours, if the frame has any.
        hidden: (P,) bool, or None if nothing is in front.
        weights: What is in view, or None if all is.
        visible: The share of the patch that is in view.
        relief: The patch beside the template.
        likeness: Its correlation with the template or, if that is more, with the stable component.
    """

    region: Region
    points: Array
    patch: Patch
    hues: Array | None
    hidden: Array | None
    weights: Weights | None
    visible: float
    relief: Reconstruction
    likeness: float

    @property
    def clear(self) -> bool:
        """Whether nothing is in front, and at most the rim is beyond the frame."""
        return self.hidden is None and self.visible > SETTINGS.in_view

    @property
    def support(self) -> float:
        """The likeness, discounted for what is not in view."""
        return self.likeness * math.sqrt(self.visible)


class Memory:
    """One object's template, online appearance model and occlusion detector, and for an AAM its adapted model.

    With `adapt` false no basis is ever updated, and with "always" both gates stand open.
    """

    def __init__(self, model: Model, region: Region, points: Array, adapt: Adapt) -> None:
        self._adapt, self._trained, patch = adapt, model, region.under(points)
        self.online, self.template = OnlineAppearance(patch.relief), Template(model, patch.relief, points)
        self.occlusion, self.surroundings = OcclusionDetector(model, patch, region.hues(patch)), Surroundings()
        self._resting = 0
        self.aam = AdaptiveAam(model, model.fitter) if isinstance(model.fitter, AamFitter) else None
        if self.aam:
            self._aam_online = OnlineAppearance(self.aam.render(region, points, patch.inside)[0])

    @property
    def model(self) -> Model:
        """The model to fit with."""
        return self.aam.model if self.aam else self._trained

    def adapted(self) -> Model:
        """A model with what has been learned."""
        return self.aam.model if self.aam else self.template.adapted()

    def compare(self, region: Region, points: Array, last: Comparison | None = None) -> Comparison:
        """Judge (L, 2) points, given the last frame's comparison. Nothing is learned."""
        relief, _, inside, _ = patch = region.under(points)
        rendering = self.template.reconstruct(relief, inside * last.weights.pixels if last and last.weights else inside)
        hues, stable, before = region.hues(patch), self.online.stable, last.hidden if last else None
        strange = self.online.strangeness(relief, rendering)
        hidden = self.occlusion.find(region, points, patch, hues, strange, stable, before, self.surroundings)
        weights, trust, visible = None, inside, 1.0
        if hidden is not None or not inside.all():
            weights = self.occlusion.weights(hidden, inside)
            trust, visible = weights.pixels, float(weights.pixels.mean())
        trust = trust * self.occlusion.steadiness
        judged = self.online.judge(relief, rendering, trust)
        likeness = max(judged.correlation, agreement(relief, stable, trust)[0])
        return Comparison(region, points, patch, hues, hidden, weights, visible, judged, likeness)

    def learn(self, seen: Comparison, vouched: bool) -> tuple[Reconstruction, bool]:
        """Learn from a frame as far as the gates allow.

        Args:
            seen: The frame.
            vouched: Whether something else than its looks shows that the fit is right.

        Returns:
            What the gates saw, and whether the basis was updated.
        """
        always, patch, clear = self._adapt == "always", seen.patch, seen.hidden is None
        trust, updated = seen.weights.pixels if seen.weights else patch.inside, False
        if seen.hidden is not None and seen.hidden.mean() < SETTINGS.slight:
            trust = np.maximum(trust, SETTINGS.slight_weight * patch.inside)

        def due(mixture: OnlineAppearance, frame: Reconstruction, poor: bool) -> tuple[bool, bool]:
            """Whether the frame passes the first gate, and the second."""
            good = always or (mixture.passes(frame, vouched) and (vouched or seen.support > SETTINGS.least_support))
            if good:
                mixture.learn(frame, trust)
            novel = always or (clear and poor)
            return good, good and novel and bool(self._adapt)

        poor = self._resting <= 0 and seen.relief.correlation < online.SETTINGS.explained
        good, updated = due(self.online, seen.relief, poor)
        self._resting = SETTINGS.rest if updated else self._resting - 1
        if good:
            self.occlusion.learn(patch, seen.hues, trust)
            self.template.learn_shape(seen.points, not clear)
        if updated:
            # What lies beyond the frame's edge is filled in by the template itself.
            relief = np.where(patch.inside > 0, patch.relief, seen.relief.rendering)
            self.template.learn(seen.region, seen.points, relief)
        if self.aam is None:
            return seen.relief, updated
        frame = self._aam_online.judge(*self.aam.render(seen.region, seen.points, trust), trust)
        if updated := due(self._aam_online, frame, frame.error > self.aam.usual_error)[1] and (
            always or seen.visible == 1
        ):
            self.aam.learn(seen.region, seen.points, seen.weights)
        return frame, updated
