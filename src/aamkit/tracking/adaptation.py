"""What a tracker learns of its own subject, and how that takes part in a fit."""

from dataclasses import replace

import numpy as np

from aamkit.appearance.incremental import Subspace
from aamkit.core.pca import principal_axes
from aamkit.core.types import Array
from aamkit.kernels.gauss_newton import match, slopes_of, votes_for
from aamkit.kernels.patch import explain
from aamkit.model import Model
from aamkit.shape.model import Votes
from aamkit.shape.procrustes import as_complex, as_points
from aamkit.tracking.view import View

# The most modes that are learned. More would start to explain misalignment away.
MODES = 4
# The least weight of a new frame in the basis, and in the subject's mean shape: how slowly each forgets.
BASIS_RATE, SHAPE_RATE = 0.02, 0.04
# Where little is in view the mean shape would hold a turning object back, so there it follows more closely.
HIDDEN_SHAPE_RATE = 0.2
# The variance of a pixel's relief about its reconstruction, and how many pixels err as one.
NOISE, CORRELATION = 0.02, 25.0
# A pixel counts half where its squared residual is this many times NOISE.
OUTLIER = 2.0
# Gauss-Newton: the most steps; their lengthening, as the Hessian is lumped; a move, in sizes, that ends them.
STEPS, RELAXATION, SETTLED = 3, 1.4, 0.001


class Adaptation:
    """The subject's own appearance basis and mean shape. The trained model is only read.

    The basis holds reliefs, whatever the model's texture, so that a change of light needs few modes. The same frames
    are also learned in the model's own texture, as modes to add to the trained ones.
    """

    def __init__(self, model: Model, relief: Array, points: Array) -> None:
        self._model, self._updates, self._shapes = model, 0, 0
        self._basis, self._kept = Subspace.of(relief), np.empty(0)
        self._extra = Subspace.of(np.zeros_like(model.appearance.mean))
        self._noise = np.full_like(relief, NOISE)
        self._shape = model.shape.mean
        self.learn_shape(points)

    def reconstruct(self, relief: Array, weights: Array) -> Array:
        """The basis's rendering of a (P,) relief, from the pixels that have (P,) weight."""
        residual = relief - self._basis.mean
        explain(self._basis.modes, self._kept, weights, np.zeros(len(self._kept)), residual)
        return np.asarray(relief - residual)

    def align(self, view: View, points: Array, weights: Array) -> tuple[Array, int]:
        """Fit the adapted appearance by Gauss-Newton, under the subject's shape. Gives the points and the steps."""
        shape, warp, modes = replace(self._model.shape, mean=self._shape), view.warp, self._basis.modes
        parameters, template = np.zeros(len(modes)), self._basis.mean.copy()
        steps, moved = 0, np.inf
        while steps < STEPS and moved > SETTLED:
            relief, _, inside = view.under(points)
            residual, precision, _ = match(
                modes, self._kept, self._noise, weights * inside, OUTLIER, relief, parameters, template
            )
            votes = votes_for(warp.mesh, slopes_of(warp.grid, template), residual, precision, points, RELAXATION)
            points, moved = shape.mode(points, Votes(votes[0], votes[1] / CORRELATION))
            steps += 1
        return points, steps

    def learn_shape(self, points: Array, hidden: bool = False) -> None:
        """Move the subject's mean shape towards a good fit, of which part may be hidden."""
        self._shapes += 1
        factor, shift = self._model.shape.pose(points)
        aligned = as_points((as_complex(points) - shift) / factor)
        rate = max(1 / self._shapes, HIDDEN_SHAPE_RATE if hidden else SHAPE_RATE)
        self._shape = self._shape + rate * (aligned - self._shape)

    def learn(self, view: View, points: Array, relief: Array) -> None:
        """Add the patch under a good fit to the basis, by incremental PCA."""
        self._updates += 1
        weight = max(1 / (self._updates + 1), BASIS_RATE)
        self._basis = self._basis.updated(relief, weight, MODES)
        self._kept = self._basis.variances / (self._basis.variances + CORRELATION * NOISE)
        appearance = self._model.appearance
        unexplained = appearance.explain(appearance.sample(view.pyramid, points).texture)[1]
        self._extra = self._extra.updated(unexplained, weight, MODES)

    def adapted(self) -> Model:
        """The trained model, with what was learned as further modes of its appearance and of its fitter's."""
        model, extra = self._model, self._extra
        if not len(extra.modes):
            return model
        # The trained mean stays, so the subject's offset from it has to lie in the span of the modes too.
        moments = np.vstack([extra.mean, extra.modes * np.sqrt(extra.variances)[:, None]])
        modes, variances = principal_axes(moments.astype(np.float32), MODES)
        variances = variances * len(moments)
        fitter = model.fitter.extended(modes, variances) if hasattr(model.fitter, "extended") else model.fitter
        return replace(model, appearance=model.appearance.extended(modes, variances), fitter=fitter)
