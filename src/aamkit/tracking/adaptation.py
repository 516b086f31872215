"""What a tracker learns of its own object's looks, and how that takes part in a fit."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from aamkit.appearance.incremental import Subspace
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.pca import principal_axes
from aamkit.core.types import Array
from aamkit.fitters.aam import AamFitter
from aamkit.fitters.gauss_newton import GaussNewton, GaussNewtonSettings
from aamkit.fitters.loop import Stage, Weights
from aamkit.kernels.patch import blur, explain
from aamkit.model import Model
from aamkit.shape.model import Votes
from aamkit.shape.procrustes import as_complex, as_points
from aamkit.tracking.region import Region


@dataclass(frozen=True, kw_only=True)
class AdaptationSettings:
    """How a template and an AAM's own basis are learned and fitted.

    Attributes:
        modes: The most that a template has. More would start to explain misalignment away.
        rate: The least weight of a new frame in a basis, and so how slowly it forgets.
        shape_rate: The same for the object's mean shape.
        hidden_shape_rate: The same while part is hidden, when the mean shape would hold a turning object back.
        noise: The variance of a pixel's relief about the template.
        step: Of Gauss-Newton on the template.
        steps: The most of them.
        settled: A move, as a share of the size, that ends them.
        radius: To which a template places a point, likewise.
        least_weight: It does not vote if it would count less than this, on average, beside the fitter.
        most_weight: The most times that its vote outweighs the fitter's, which is what stops drift.
        mismatch: Its vote counts half where the mean squared residual round the point is this...
        gap: ...or where the fitter puts the point so many of its radii away.
        prior_examples: In an AAM's own basis, the training set weighs as so many frames.
        further_modes: How many modes that basis may gain.
        contrast: Brings the model's texture, of variance 1, to the scale of a relief.
    """

    modes: int = 4
    rate: float = 0.02
    shape_rate: float = 0.04
    hidden_shape_rate: float = 0.2
    noise: float = 0.02
    step: GaussNewtonSettings = GaussNewtonSettings(relaxation=1.4, outlier=2.0, correlation=25.0)  # noqa: RUF009
    steps: int = 3
    settled: float = 0.001
    radius: float = 0.025
    least_weight: float = 1.2
    most_weight: float = 6.0
    mismatch: float = 0.05
    gap: float = 1.0
    prior_examples: int = 6
    further_modes: int = 8
    contrast: float = 0.35


SETTINGS = AdaptationSettings()


class Template:
    """The object's own relief and mean shape, with a few modes of variation that incremental PCA learns.

    It serves fitters that have no appearance basis of their own to update. The latest learned frames are also kept in
    the model's texture, for the modes that `adapted` adds to the trained ones.
    """

    def __init__(self, model: Model, relief: Array, points: Array) -> None:
        self.model, self._updates, self._shapes = model, 0, 0
        self._basis, self._kept = Subspace.of(relief), np.empty(0)
        self._textures: deque[Array] = deque(maxlen=round(1 / SETTINGS.rate))
        self._noise = np.full_like(relief, SETTINGS.noise)
        self._marks = model.appearance.warp.nearest(model.shape.mean)
        self._offset = np.zeros(len(points), complex)
        self.learn_shape(points)

    def reconstruct(self, relief: Array, weights: Array) -> Array:
        """The template's rendering of a (P,) relief, from the pixels that have (P,) weight."""
        residual = relief - self._basis.mean
        explain(self._basis.modes, self._kept, weights, np.zeros(len(self._kept)), residual)
        return np.asarray(relief - residual)

    def stage(self, region: Region, start: Array, near: bool, precision: Array, radius: Array) -> Stage | None:
        """Its votes, as a cue for the fitter's last stage; or None if the fitter is so exact that they add nothing.

        They outweigh the fitter's where that is less exact than a template is. They count for little where the image
        no longer matches the template, as over a shut lid, or where the fitter is sure of another place.

        Args:
            region: The frame.
            start: (L, 2) the prediction.
            near: Whether that is near enough to align the template from. If not, the fitter's points are used.
            precision: (L, 2, 2) of the fitter's votes in the last frame.
            radius: (L,) of its points there.
        """

        size, aligned = self.model.shape.size(start), list[tuple[Array, Array]]()
        outweighs = np.minimum((radius / (SETTINGS.radius * size)) ** 2, SETTINGS.most_weight)
        if outweighs.sum() < SETTINGS.least_weight * len(radius):
            return None

        def look(_: Pyramid, points: Array, weights: Weights | None) -> tuple[Votes, float]:
            if not aligned:
                trust = self.model.appearance.trust(weights and weights.pixels)
                own, residual = self._align(region, start if near else points, trust)
                aligned.append((own, blur(region.warp.grid, residual * residual)[self._marks] / SETTINGS.mismatch))
            own, misfit = aligned[0]
            gap = abs(as_complex(own) - as_complex(points)) / (SETTINGS.gap * radius)
            return Votes(own, precision * (outweighs / (1 + misfit * misfit + gap * gap))[:, None, None]), 0.0

        return Stage(look, reach=0.0)

    def learn_shape(self, points: Array, hidden: bool = False) -> None:
        """Move the object's mean shape towards a good fit, of which part may be hidden."""
        self._shapes += 1
        rate = max(1 / self._shapes, SETTINGS.hidden_shape_rate if hidden else SETTINGS.shape_rate)
        self._offset += rate * (self.model.shape.deviation(points)[1].view(complex) - self._offset)

    def learn(self, region: Region, points: Array, relief: Array) -> None:
        """Add the patch under a good fit, by incremental PCA."""
        self._updates += 1
        self._basis = self._basis.updated(relief, max(1 / (self._updates + 1), SETTINGS.rate), SETTINGS.modes)
        self._kept = self._basis.variances / (self._basis.variances + SETTINGS.step.correlation * SETTINGS.noise)
        self._textures.append(self.model.appearance.sample(region.pyramid, points).texture)

    def adapted(self) -> Model:
        """The trained model, with what was learned as further modes of its appearance and of its fitter's."""
        if not self._textures:
            return self.model
        # The trained mean stays, so the modes are taken about it, and span the object's offset from it too.
        model = self.model
        modes, variances = principal_axes(
            np.array([model.appearance.explain(t)[1] for t in self._textures]), SETTINGS.modes
        )
        fitter = model.fitter.extended(modes, variances) if hasattr(model.fitter, "extended") else model.fitter
        return replace(model, appearance=model.appearance.extended(modes, variances), fitter=fitter)

    def _align(self, region: Region, points: Array, trust: Array) -> tuple[Array, Array]:
        """Gauss-Newton under a shape prior about the object's own mean. Gives the points and the residual."""
        shape, basis, reliefs = self.model.shape, self._basis, []

        def observe(_: Pyramid, points: Array, __: Weights | None) -> tuple[Array, Array]:
            patch = region.under(points)
            reliefs.append(patch.relief)
            return patch.relief, trust * patch.inside

        step = GaussNewton(region.warp, basis.mean, basis.modes, self._kept, self._noise, observe, SETTINGS.step)
        offset = as_points(shape.pose(points)[0] * self._offset)
        for _ in range(SETTINGS.steps):
            votes, claims = step(region.pyramid, points, None)[0]
            points, moved = shape.mode(points - offset, Votes(votes - offset, claims / SETTINGS.step.correlation))
            points += offset
            if moved < SETTINGS.settled:
                break
        return points, reliefs[-1] - self.reconstruct(reliefs[-1], trust)


class AdaptiveAam:
    """A model of `method="aam"` whose own bases follow the object, after Sung and Kim (2009).

    Incremental PCA updates the mean and modes of its appearance, and of each level of its fitter.

    Attributes:
        model: As it is now. Each update makes a new one, so the trained model is only read.
        usual_error: The reconstruction error that training expects of a new image. A frame with more is worth learning.
    """

    def __init__(self, model: Model, fitter: AamFitter) -> None:
        self.model, self._fitter = model, fitter
        self._count = SETTINGS.prior_examples
        self.usual_error = SETTINGS.contrast * float(model.appearance.noise.mean()) ** 0.5
        self._most = len(model.appearance.modes) + SETTINGS.further_modes

    def render(self, region: Region, points: Array, weights: Array) -> tuple[Array, Array]:
        """The (D,) texture under (L, 2) points and the model's rendering of it, both on the scale of a relief."""
        texture = self.model.appearance.sample(region.pyramid, points).texture
        residual = self.model.appearance.explain(texture, None if weights.all() else weights)[1]
        return SETTINGS.contrast * texture, SETTINGS.contrast * (texture - residual)

    def learn(self, region: Region, points: Array, weights: Weights | None) -> None:
        """Add what lies under a good fit to every basis."""
        self._count += 1
        weight, appearance = max(1 / self._count, SETTINGS.rate), self.model.appearance
        appearance = appearance.updated(appearance.sample(region.pyramid, points).texture, weight, self._most)
        self._fitter = self._fitter.updated(region.pyramid, points, weight, SETTINGS.further_modes, weights)
        self.model = replace(self.model, appearance=appearance, fitter=self._fitter)
