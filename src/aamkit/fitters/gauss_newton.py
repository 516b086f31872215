"""Gauss-Newton alignment of an appearance basis, for the AAM and for whatever a tracker has learned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from aamkit.appearance.model import AppearanceModel
from aamkit.appearance.pyramid import Pyramid
from aamkit.appearance.warp import Warp
from aamkit.core.types import Array
from aamkit.fitters.loop import Stage, Weights
from aamkit.fitters.texture import REACH
from aamkit.kernels import gauss_newton as kernels
from aamkit.shape.model import Votes

Observe: TypeAlias = Callable[[Pyramid, Array, Weights | None], tuple[Array, Array]]
"""From an image, (L, 2) points and what is hidden: the (D,) texture there, and (P,) weights. Both are float32."""


@dataclass(frozen=True, kw_only=True)
class GaussNewtonSettings:
    """How a texture is aligned.

    Attributes:
        project_out: Keep the Jacobian of the mean, and leave the parameters free of their prior.
        relaxation: Lengthens each step. The lumped Hessian is too large where modes take up part of each motion.
        outlier: A pixel counts half where its squared residual is this many times its noise.
        correlation: Neighbouring pixels err together, so that about this many count as one.
    """

    project_out: bool = False
    relaxation: float = 1.5
    outlier: float = kernels.OUTLIER
    correlation: float = 6.0


DEFAULTS = GaussNewtonSettings()


class GaussNewton:
    """A `Look` that votes for one Gauss-Newton step, after Matthews and Baker (2004).

    It keeps the appearance parameters from one call to the next, so each fit needs its own. The Jacobian comes from the
    basis that it is given, so one that has just been updated needs nothing rebuilt.

    Args:
        warp: Its patch has P pixels.
        mean: Float32 (D,), with D a multiple of P.
        modes: Float32 (M, D), orthonormal.
        kept: (M,) the share of each parameter that its prior lets stand.
        noise: Float32 (P,), the variance that the basis is expected to leave.
        observe: Reads the image.
        settings: Of the step.
    """

    def __init__(
        self,
        warp: Warp,
        mean: Array,
        modes: Array,
        kept: Array,
        noise: Array,
        observe: Observe,
        settings: GaussNewtonSettings = DEFAULTS,
    ) -> None:
        self._warp, self._mean, self._observe, self._settings = warp, mean, observe, settings
        self._basis = modes, np.ones(len(modes)) if settings.project_out else kept, noise
        self._parameters, self._template = np.zeros(len(modes)), mean.copy()
        self._slopes: Array | None = None

    @classmethod
    def of(
        cls,
        appearance: AppearanceModel,
        settings: GaussNewtonSettings = DEFAULTS,
        trust: Callable[[Weights], Array | None] = lambda weights: weights.pixels,
    ) -> Self:
        """For an appearance model, whose pixels near landmarks count most. `trust` gives the weights of its patch."""
        warp = appearance.warp

        def observe(pyramid: Pyramid, points: Array, weights: Weights | None) -> tuple[Array, Array]:
            focus = warp.focus * appearance.trust(trust(weights)) if weights else warp.focus
            return appearance.sample(pyramid, points).texture, focus

        return cls(warp, appearance.mean, appearance.basis, appearance.kept, appearance.noise, observe, settings)

    def __call__(self, pyramid: Pyramid, points: Array, weights: Weights | None) -> tuple[Votes, float]:
        warp, settings, (texture, trust) = self._warp, self._settings, self._observe(pyramid, points, weights)
        state = self._parameters, self._template
        residual, precision, cost = kernels.match(*self._basis, trust, settings.outlier, texture, *state)
        if self._slopes is None or not settings.project_out:
            template = self._mean if settings.project_out else kernels.blend(self._mean, self._template, texture)
            self._slopes = kernels.slopes_of(warp.grid, template)
        return Votes(
            *kernels.votes_for(warp.mesh, self._slopes, residual, precision, points, settings.relaxation)
        ), cost

    def stage(self, iterations: int = 3, stiffness: float = 1.0, reach: float | None = None) -> Stage:
        """The stage that takes such steps for as long as they lower the cost."""
        step, stiffness = self._warp.step, stiffness * self._settings.correlation
        return Stage(self, REACH * step if reach is None else reach, step, iterations, stiffness, shares=(1.0,))
