"""The point distribution model, and the posterior over shapes that every fitter shares."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.pca import principal_axes
from aamkit.core.types import Array, Box
from aamkit.kernels import posterior as kernels
from aamkit.kernels.linear import BLOCK_COLUMNS
from aamkit.kernels.simd import pad
from aamkit.shape.procrustes import align, as_complex, as_points, bounding_box, mean_shape, similarity

# Pose is free: its standard deviation in the prior is several times the object's size.
POSE_DEVIATION = 3.0
# What N examples cannot show is covered by smooth and by independent variation. Each has this share of the examples'
# own variance, or of a typical object's if that is more, divided by N.
SMOOTH_SHARE, INDEPENDENT_SHARE, TYPICAL_VARIANCE = 2.0, 0.25, 0.012**2
# The distances, as shares of the object's size, over which the two halves of the smooth variation are correlated.
SMOOTH_REACHES = (0.06, 0.2)
# Missing points are drawn anew in each of so many rounds, for copies of the examples that make at least so many shapes.
IMPUTATION_ROUNDS, IMPUTATIONS = 8, 100


class Votes(NamedTuple):
    """An independent Gaussian belief about each landmark, in pixels.

    Attributes:
        points: (L, 2) means. A NaN point says nothing.
        precision: (L, 2, 2) inverse covariances, which may be singular.

    Example:
        >>> aamkit.Votes.round(labels[0].points, 2.0).precision[0].tolist()
        [[0.25, 0.0], [0.0, 0.25]]
    """

    points: Array
    precision: Array

    @classmethod
    def round(cls, points: Array, deviation: float | Array) -> "Votes":
        """Votes with the same standard deviation in every direction: one for all points, or one each."""
        precision = np.zeros((len(points), 2, 2))
        precision[:, 0, 0] = precision[:, 1, 1] = 1 / np.square(deviation)
        return cls(np.ascontiguousarray(points, float), precision)

    @classmethod
    def together(cls, several: Sequence["Votes"]) -> "Votes":
        """Independent sets of votes, one after another, which a posterior takes in place of one set."""
        some = [votes for votes in several if len(votes.points)] or [NO_VOTES]
        return some[0] if len(some) == 1 else cls(*map(np.concatenate, zip(*some, strict=True)))

    def distance(self, points: Array) -> float:
        """The squared Mahalanobis distance of (L, 2) points from these votes."""
        away = (points - self.points.reshape(-1, *points.shape)).reshape(-1, 2)
        return float(np.nansum(away[:, :, None] * self.precision * away[:, None]))


NO_VOTES = Votes(np.empty((0, 2)), np.empty((0, 2, 2)))


@component("shape")
@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Shapes as `mean + sum(parameters * modes)`, under a similarity transform.

    Attributes:
        mean: (L, 2), centred and of size 1.
        modes: (M, L, 2) orthonormal principal components of the aligned examples.
        variances: (M,) variance along each mode.
        deformations: Float32 (2 L, K) orthogonal columns, largest first, with rows x0, y0, x1, ... The prior's
            covariance is their product with their transpose: the examples' variation, widened by smooth deformations.
        floor: Variance of each coordinate that those leave over.
    """

    mean: Array
    modes: Array
    variances: Array
    deformations: Array
    floor: float

    def __post_init__(self) -> None:
        require_array("the mean shape", self.mean, float, None, 2)
        require_array("the shape modes", self.modes, float, None, len(self.mean), 2)
        require_array("the shape variances", self.variances, float, len(self.modes))
        require_array("the shape's deformations", self.deformations, np.float32, self.mean.size, None)
        require(len(self.mean) > 1 and self.floor > 0, "the shape prior is void")

    @cached_property
    def packed(self) -> kernels.Prior:
        """The prior, for kernels that work out posteriors between their own steps."""
        columns = np.hstack([POSE_DEVIATION * pose_columns(self.mean), self.deformations])
        return self.mean, pad(columns.astype(np.float32), BLOCK_COLUMNS), self.floor

    def truncated(self, count: int) -> Self:
        """This model with only its `count` leading modes and deformations."""
        deformations = np.ascontiguousarray(self.deformations[:, :count])
        return replace(self, modes=self.modes[:count], variances=self.variances[:count], deformations=deformations)

    def pose(self, points: Array) -> tuple[complex, complex]:
        """The `factor` and `shift` with which `factor * mean + shift`, as x + iy, is nearest to whole `points`."""
        a, b, x, y = kernels.pose_of(self.mean, np.ascontiguousarray(points, float))
        return complex(a, b), complex(x, y)

    def size(self, points: Array) -> float:
        """The object's size in pixels, whichever way it is turned."""
        return abs(self.pose(points)[0])

    def place(self, box: Box, degrees: float = 0.0) -> Array:
        """The mean shape, turned clockwise, and then moved and scaled to fill a box as well as it can."""
        turned = as_points(as_complex(self.mean) * cmath.rect(1, math.radians(degrees)))
        left, top, width, height = bounding_box(turned)
        scale = math.hypot(box[2], box[3]) / math.hypot(width, height)
        middle = (box[0] + box[2] / 2 - scale * (left + width / 2), box[1] + box[3] / 2 - scale * (top + height / 2))
        return np.asarray(turned * scale + middle)

    def project(self, points: Array) -> Array:
        """The (M,) parameters of a shape, whatever its pose. Missing points are filled in first."""
        return np.tensordot(self.modes, align(self.complete(points), self.mean) - self.mean)

    def instance(self, parameters: Array) -> Array:
        """The (L, 2) shape, in the mean's frame, for the parameters of the first few modes."""
        return np.asarray(self.mean + np.tensordot(parameters, self.modes[: len(parameters)], 1))

    def random(self, rng: np.random.Generator) -> Array:
        """The parameters of a shape drawn from the model."""
        return np.asarray(rng.normal(size=len(self.variances)) * np.sqrt(self.variances))

    def log_likelihood(self, points: Array) -> float:
        """The log density of a shape under the prior, whatever its pose."""
        deviation = (align(self.complete(points), self.mean) - self.mean).ravel()
        basis = self.deformations.astype(float)
        variances = (basis**2).sum(0) + self.floor
        distance = (deviation @ deviation - ((deviation @ basis) ** 2 / variances).sum()) / self.floor
        volume = np.log(variances / self.floor).sum() + (deviation.size - 4) * math.log(2 * math.pi * self.floor)
        return float(-(distance + volume) / 2)

    def posterior(self, near: Array, votes: Votes, known: Votes = NO_VOTES) -> Votes:
        """The most likely shape given votes, and how sure each of its points is.

        Args:
            near: A whole shape with about the right pose.
            votes: What the image says.
            known: What is known besides.
        """
        result = Votes(np.array(near, float, order="C"), np.empty((len(self.mean), 2, 2)))
        kernels.fuse(self.packed, *votes, *known, *result)
        return result

    def mode(self, near: Array, votes: Votes, known: Votes = NO_VOTES) -> tuple[Array, float]:
        """Only the posterior's points, and their root mean square distance from `near` as a share of its size."""
        points = near.copy()
        return points, kernels.fuse(self.packed, *votes, *known, points, NO_VOTES.precision)

    def strangeness(self, points: Array, out: Array) -> float:
        """The squared Mahalanobis distance of a shape from the mean, along the prior's deformations.

        `out` (L,) gets each point's squared distance from its mean, as a share of the size.
        """
        return kernels.strangeness(self.packed, points, out)

    def limited(self, points: Array, deviations: float) -> Array:
        """A shape brought within so many standard deviations along each of the prior's deformations."""
        factor, deviation = self.deviation(points)
        amounts = deviation @ self.deformations / (np.square(self.deformations).sum(0) + self.floor)
        excess = self.deformations @ (amounts - amounts.clip(-deviations, deviations))
        return np.asarray(points - as_points(factor * as_complex(excess.reshape(-1, 2))))

    def deviation(self, points: Array) -> tuple[complex, Array]:
        """The factor of a whole shape's pose, and its (2 L,) difference from the mean in the mean's frame."""
        factor, shift = self.pose(points)
        return factor, (as_points((as_complex(points) - shift) / (factor or 1)) - self.mean).ravel()

    def complete(self, points: Array) -> Array:
        """The shape with each missing point put where the others make it most likely. Two must be known."""
        points = np.ascontiguousarray(points, float)
        missing = ~np.isfinite(points).all(1, keepdims=True)
        if not missing.any():
            return points
        factor, shift = similarity(self.mean, points)
        near = as_points(factor * as_complex(self.mean) + shift)
        likely = self.posterior(near, Votes.round(points, self.size(near) * math.sqrt(self.floor)))
        return np.where(missing, likely.points, points)


def pose_columns(mean: Array) -> Array:
    """(2 L, 4) orthogonal moves of a centred shape: growth, turn, and shifts along x and y."""
    z = as_complex(mean)
    return as_points(np.array([z, 1j * z, np.ones_like(z), np.full_like(z, 1j)])).reshape(4, -1).T


def train_shape(shapes: Array, rank: int = 2 * BLOCK_COLUMNS) -> ShapeModel:
    """Learn a shape model from (N, L, 2) shapes, with NaN for missing points.

    Args:
        shapes: Each has two distinct points or more, and each landmark is known in one at least.
        rank: The most dimensions of the prior, four of pose included. A posterior costs its square.

    After Cootes, Taylor, Cooper and Graham (1995), with the prior widened for what few examples cannot show.

    Example:
        >>> shape = aamkit.train_shape(labels.points)
        >>> shape.project(labels[0].points).shape == shape.variances.shape
        True
    """
    mean = mean_shape(shapes)
    aligned = align(shapes, mean)
    model = _from_aligned(np.where(np.isfinite(aligned), aligned, mean), mean, rank, len(shapes))
    rng, copies = np.random.default_rng(0), math.ceil(IMPUTATIONS / len(shapes))
    for _ in range(IMPUTATION_ROUNDS if np.isnan(shapes).any() else 0):
        # Stochastic EM: with the most likely places in the gaps, the prior would be too sure of them.
        factors = similarity(mean, shapes)[0].repeat(copies, 0)
        draws = rng.normal(size=(len(factors), model.deformations.shape[1])) @ model.deformations.T
        draws = as_points(factors * as_complex(rng.normal(draws, model.floor**0.5).reshape(-1, *mean.shape)))
        whole = np.array([model.complete(shape) for shape in shapes.repeat(copies, 0) - draws]) + draws
        mean = mean_shape(whole)
        model = _from_aligned(align(whole, mean), mean, rank, len(shapes))
    return model


def _from_aligned(aligned: Array, mean: Array, rank: int, examples: int) -> ShapeModel:
    count, length = len(aligned), mean.size
    deviations = (aligned - mean).reshape(count, length)
    modes, variances = principal_axes(deviations, min(length - 4, examples))

    z, pose = as_complex(mean), pose_columns(mean)
    unit_pose = pose / np.linalg.norm(pose, axis=0)
    unseen = max(variances.sum() / length, TYPICAL_VARIANCE) / examples
    nearness = np.mean([np.exp(-0.5 * (abs(z[:, None] - z) / reach) ** 2) for reach in SMOOTH_REACHES], 0)
    smooth = np.kron(nearness, np.eye(2))
    covariance = deviations.T @ deviations / count + SMOOTH_SHARE * unseen * smooth
    for _ in range(2):
        covariance = (covariance - unit_pose @ (unit_pose.T @ covariance)).T
    energies, axes = np.linalg.eigh(covariance)
    energies, axes = energies[:3:-1].clip(min=0), axes[:, :3:-1]

    kept = min(rank, length) - 4
    left_over = energies[kept:].mean() if kept < len(energies) else 0.0
    deformations = np.ascontiguousarray(axes[:, :kept] * np.sqrt(energies[:kept] - left_over), np.float32)
    floor = float(left_over + INDEPENDENT_SHARE * unseen)
    return ShapeModel(mean, modes.reshape(len(modes), *mean.shape), variances, deformations, floor)
