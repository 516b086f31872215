"""The Gauss-Newton Active Appearance Model (Matthews and Baker 2004), in its project-out and alternating forms."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias, get_args

import numpy as np

from aamkit.appearance.model import AppearanceModel
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require_array
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.driver import stiffnesses
from aamkit.fitters.ladder import Ladder, Rung, train_ladder
from aamkit.fitters.loop import Look, Stage, needed
from aamkit.fitters.options import MOST_ITERATIONS, check_choice, check_range
from aamkit.fitters.protocol import TrainingSet
from aamkit.fitters.views import starts_from, train_views
from aamkit.kernels import gauss_newton as kernels
from aamkit.shape.model import ShapeModel, Votes

Form: TypeAlias = Literal["alternating", "project-out"]

RUNGS = (Rung(256, 16, 0.2), Rung(768, 24, 0.1), Rung(2048, 40, 0.05), Rung(5120, 60, 0.04), Rung(12288, 60, 0.03))
LEVELS = {"fast": 3, "default": 4, "accurate": 5}
# The project-out form is chosen for speed. It has one level fewer, and the shape modes that fill one block of columns.
QUICK_MODES = 28
# A level comes in from this many of its pixels away.
REACH = 1.5
# The lumped Hessian is too large where modes take up part of each motion, as they do for unseen instances. Steps are
# lengthened to suit.
RELAXATION = {"alternating": 1.5, "project-out": 1.0}
# Neighbouring pixels err together, so that about this many count as one.
STIFFNESS = 6.0
# A level ends at the first step that does not lower the cost.
SHARES = (1.0,)


@component("aam options")
@dataclass(frozen=True)
class AamOptions:
    """Options of `method="aam"`.

    Attributes:
        form: "alternating" takes the Jacobian from the current appearance, as unseen instances need. "project-out"
            keeps that of the mean, which serves for one subject, and is made quicker still by a coarser patch.
        robust: Whether pixels that match badly count for less.
        iterations: The most at each level.
    """

    form: Form = "alternating"
    robust: bool = True
    iterations: int = 10

    def __post_init__(self) -> None:
        check_choice("form", self.form, get_args(Form))
        check_choice("robust", self.robust, (True, False))
        check_range("iterations", self.iterations, 1, MOST_ITERATIONS)


def gauss_newton(
    appearance: AppearanceModel, options: AamOptions | None = None
) -> Callable[[Pyramid, Array, Array | None], tuple[Votes, float]]:
    """A function from an image, points and (P,) weights to one Gauss-Newton step's votes, and the cost.

    It keeps the appearance parameters from one call to the next. The votes count each pixel as independent, so they
    need a stiffness of about STIFFNESS.
    """
    form, robust = (options.form, options.robust) if options else ("alternating", True)
    warp, basis, noise = appearance.warp, appearance.basis, appearance.noise
    parameters, template = np.zeros(len(basis)), appearance.mean.copy()
    fixed = kernels.slopes_of(warp.grid, template) if form == "project-out" else None
    kept = appearance.kept if fixed is None else np.ones(len(basis))
    outlier = kernels.OUTLIER if robust else math.inf

    def look(pyramid: Pyramid, points: Array, weights: Array | None) -> tuple[Votes, float]:
        trust = warp.focus if weights is None else warp.focus * appearance.trust(weights)
        texture = appearance.sample(pyramid, points).texture
        residual, precision, cost = kernels.match(basis, kept, noise, trust, outlier, texture, parameters, template)
        slopes = (
            kernels.slopes_of(warp.grid, kernels.blend(appearance.mean, template, texture)) if fixed is None else fixed
        )
        return Votes(*kernels.votes_for(warp.mesh, slopes, residual, precision, points, RELAXATION[form])), cost

    return look


@component("aam")
@dataclass(frozen=True, eq=False)
class AamFitter:
    """Minimises the robust residual of the texture, plus the priors on shape and appearance.

    Attributes:
        shape: The prior.
        ladder: The appearance at each level.
        views: (V, L, 2) moves that give further starts.
        options: As it was trained with.
        stiffness: Multiplies the weight of the shape prior.
    """

    shape: ShapeModel
    ladder: Ladder
    views: Array
    options: AamOptions
    stiffness: float = 1.0

    def __post_init__(self) -> None:
        require_array("the views", self.views, float, None, *self.shape.mean.shape)
        self.ladder.require_shape(self.shape)

    @property
    def finest(self) -> float:
        """See `Fitter`."""
        return self.ladder.levels[-1].finest

    def stages(self, spread: float, fused: bool) -> Sequence[Stage]:
        """See `Schedule`."""
        iterations, stiffness = self.options.iterations, self.stiffness * STIFFNESS
        stages = [
            Stage(self._look(i), REACH * level.finest, level.finest, iterations, stiffness, SHARES)
            for i, level in enumerate(self.ladder.levels)
        ]
        return needed(stages, spread)

    def starts(self, pyramid: Pyramid, start: Array, spread: float) -> Sequence[Array]:
        """See `Schedule`."""
        return starts_from(self.shape, self.views, start) if spread > REACH * self.ladder.levels[:2][-1].finest else ()

    def _look(self, level: int) -> Look:
        look = gauss_newton(self.ladder.levels[level], self.options)
        return lambda pyramid, points, weights: look(pyramid, points, weights and self.ladder.trust(level, weights))

    def variants(self) -> Iterator[Iterator[Self]]:
        """See `Fitter`."""
        return stiffnesses(self)

    def extended(self, modes: Array, variances: Array) -> Self:
        """With further (E, D) orthonormal modes of the model's own appearance."""
        return replace(self, ladder=self.ladder.extended(modes, variances))


def train_aam(training: TrainingSet, options: AamOptions) -> AamFitter:
    """Learn the appearance at each level."""
    shape, levels = training.shape, LEVELS[training.preset]
    if options.form == "project-out":
        shape, levels = shape.truncated(QUICK_MODES), levels - 1
    ladder = train_ladder(training, RUNGS[:levels])
    return AamFitter(shape, ladder, train_views(training), options, getattr(training.tuned, "stiffness", 1.0))
