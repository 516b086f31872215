"""The Gauss-Newton Active Appearance Model (Matthews and Baker 2004), in its project-out and alternating forms."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, Self, TypeAlias, get_args

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.component import component
from aamkit.core.types import Array
from aamkit.fitters.classic import train_clusters, tuned_search
from aamkit.fitters.gauss_newton import DEFAULTS, GaussNewton, GaussNewtonSettings
from aamkit.fitters.loop import Stage, Weights
from aamkit.fitters.options import MOST_ITERATIONS, check_choice, check_range
from aamkit.fitters.protocol import TrainingSet
from aamkit.fitters.texture import Resolution, TextureFitter, train_levels

Form: TypeAlias = Literal["alternating", "project-out"]

RESOLUTIONS = (
    Resolution(pixels=256, margin=0.2, modes=16),
    Resolution(pixels=768, margin=0.1, modes=24),
    Resolution(pixels=2048, margin=0.05, modes=40),
    Resolution(pixels=5120, margin=0.04, modes=60),
    Resolution(pixels=12288, margin=0.03, modes=60),
)
LEVELS = {"fast": 3, "default": 4, "accurate": 5}
FORMS = {"alternating": DEFAULTS, "project-out": GaussNewtonSettings(project_out=True, relaxation=1.0)}
# The project-out form is chosen for speed. It has one level fewer, and at most this many shape modes.
QUICK_MODES = 28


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


@component("aam")
@dataclass(frozen=True, eq=False, kw_only=True)
class AamFitter(TextureFitter):
    """Minimises the robust residual of the texture, plus the priors on shape and appearance."""

    options: AamOptions

    @cached_property
    def _settings(self) -> GaussNewtonSettings:
        settings = FORMS[self.options.form]
        return settings if self.options.robust else replace(settings, outlier=math.inf)

    def level_stages(self) -> list[Stage]:
        looks = (GaussNewton.of(level, self._settings, partial(self.trust, i)) for i, level in enumerate(self.levels))
        return [look.stage(self.options.iterations, self.search.stiffness) for look in looks]

    def updated(
        self, pyramid: Pyramid, points: Array, weight: float, extra: int = 4, weights: Weights | None = None
    ) -> Self:
        """With the basis of each level updated by incremental PCA, from what lies under (L, 2) points.

        What was learned before keeps `1 - weight`. A level may grow by `extra` modes beyond what training allows it.
        Where `weights` hide the image, the level's own rendering stands in for it.
        """
        levels = []
        for index, (level, resolution) in enumerate(zip(self.levels, RESOLUTIONS, strict=False)):
            texture, trust = level.sample(pyramid, points).texture, self.trust(index, weights)
            if trust is not None:
                texture -= (level.explain(texture, trust)[1].reshape(-1, len(trust)) * (1 - trust)).ravel()
            levels.append(level.updated(texture, weight, resolution.modes + extra))
        return replace(self, levels=tuple(levels))


def train_aam(training: TrainingSet, options: AamOptions) -> AamFitter:
    """Learn the appearance at each level."""
    quick = options.form == "project-out"
    return AamFitter(
        shape=training.shape.truncated(QUICK_MODES) if quick else training.shape,
        clusters=train_clusters(training),
        search=tuned_search(training),
        levels=train_levels(training, RESOLUTIONS[: LEVELS[training.preset] - quick]),
        patch=training.appearance.warp,
        options=options,
    )
