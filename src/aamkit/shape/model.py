"""The point distribution model, and the posterior over shapes that every fitter shares."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aamkit.core.checks import require, require_array
from aamkit.core.pca import principal_axes
from aamkit.core.types import Array, Box
from aamkit.kernels import posterior as kernels
from aamkit.kernels.linear import BLOCK_COLUMNS
from aamkit.kernels.simd import padded
from aamkit.shape.procrustes import align, as_complex, as_points, bounding_box, mean_shape, similarity

# Pose is free: its standard deviation in the prior is several times the object's size.
POSE_DEVIATION = 3.0
# What N examples cannot show is covered by smooth and by independent variation. Each has this share of the examples'
# own variance, or of a typical object's if that is more, divided by N.
SMOOTH_SHARE, INDEPENDENT_SHARE, TYPICAL_VARIANCE = 2.0, 0.25, 0.012**2
# The distances, as shares of the object's size, over which the two halves of the smooth variation are correlated.
SMOOTH_REACHES = (0.06, 0.2)
IMPUTATION_ROUNDS = 8


class Votes(NamedTuple):
    """An independent Gaussian belief about each landmark, in pixels.

    Attributes:
        points: (L, 2) means. A NaN point says nothing.
        precision: (L, 2, 2) inverse covariances, which may be singular.
    """

    points: Array
    precision: Array

    @classmethod
    def round(cls, points: Array, deviation: float | Array) -> "Votes":
        """Votes with the same standard deviation in every direction: one for all points, or one each."""
        precision = np.zeros((len(points), 2, 2))
        precision[:, 0, 0] = precision[:, 1, 1] = 1 / np.square(deviation)
        return cls(np.ascontiguousarray(points, float), precision)

    def joined(self, other: "Votes | None") -> "Votes":
        """The product of these votes and others. No point is NaN, and one of each pair has a regular precision."""
        if other is None:
            return self
        precision = self.precision + other.precision
        pull = other.precision @ (other.points - self.points)[..., None]
        return Votes(self.points + np.linalg.solve(precision, pull)[..., 0], precision)


NO_VOTES = Votes(np.empty((0, 2)), np.empty((0, 2, 2)))


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Shapes as `mean + sum(parameters * modes)`, under a similarity transform.

    Attributes:
        mean: (L, 2), centred and of size 1.
        modes: (M, L, 2) orthonormal principal components of the aligned examples.
        variances: (M,) variance along each mode.
        basis: Float32 (2 L, K) factor of the prior's covariance, with rows x0, y0, x1, ...: four columns of pose, then
            the examples' variation widened by smooth deformations, largest first, then zeros.
        floor: Variance of each coordinate that the basis leaves over.
    """

    mean: Array
    modes: Array
    variances: Array
    basis: Array
    floor: float

    def __post_init__(self) -> None:
        require_array("the mean shape", self.mean, float, None, 2)
        require_array("the shape modes", self.modes, float, None, len(self.mean), 2)
        require_array("the shape variances", self.variances, float, len(self.modes))
        require_array("the shape basis", self.basis, np.float32, self.mean.size, None)
        rank = self.basis.shape[1]
        require(len(self.mean) > 1 and rank and not rank % BLOCK_COLUMNS and self.floor > 0, "the shape prior is void")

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
        basis = self.basis[:, 4:].astype(float)
        variances = (basis**2).sum(0) + self.floor
        distance = (deviation @ deviation - ((deviation @ basis) ** 2 / variances).sum()) / self.floor
        volume = np.log(variances / self.floor).sum() + (deviation.size - 4) * math.log(2 * math.pi * self.floor)
        return float(-(distance + volume) / 2)

    def posterior(self, near: Array, votes: Votes, prior: Votes | None = None, stiffness: float = 1.0) -> Votes:
        """The most likely shape given votes, and how sure each of its points is.

        Args:
            near: A whole shape with about the right pose.
            votes: What the image says.
            prior: What is known besides.
            stiffness: How many times less `votes` count than their precision says, as their errors are correlated.
        """
        result = Votes(np.array(near, float, order="C"), np.empty((len(self.mean), 2, 2)))
        kernels.fuse(self.mean, self.basis, self.floor, *votes, float(stiffness), *(prior or NO_VOTES), *result)
        return result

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


def train_shape(shapes: Array, rank: int = 2 * BLOCK_COLUMNS) -> ShapeModel:
    """Learn a shape model from (N, L, 2) shapes, with NaN for missing points.

    Args:
        shapes: Each has two distinct points or more, and each landmark is known in one at least.
        rank: The most columns of the prior's basis, a multiple of BLOCK_COLUMNS. A posterior costs its square.
    """
    mean = mean_shape(shapes)
    aligned = align(shapes, mean)
    model = _from_aligned(np.where(np.isfinite(aligned), aligned, mean), mean, rank)
    for _ in range(IMPUTATION_ROUNDS if np.isnan(shapes).any() else 0):
        whole = np.array([model.complete(shape) for shape in shapes])
        mean = mean_shape(whole)
        model = _from_aligned(align(whole, mean), mean, rank)
    return model


def _from_aligned(aligned: Array, mean: Array, rank: int) -> ShapeModel:
    count, length = len(aligned), mean.size
    deviations = (aligned - mean).reshape(count, length)
    modes, variances = principal_axes(deviations, length - 4)

    z = as_complex(mean)
    pose = as_points(np.array([z, 1j * z, np.ones_like(z), np.full_like(z, 1j)])).reshape(4, length).T
    unit_pose = pose / np.linalg.norm(pose, axis=0)
    unseen = max(variances.sum() / length, TYPICAL_VARIANCE) / count
    nearness = np.mean([np.exp(-0.5 * (abs(z[:, None] - z) / reach) ** 2) for reach in SMOOTH_REACHES], 0)
    smooth = np.kron(nearness, np.eye(2))
    covariance = deviations.T @ deviations / count + SMOOTH_SHARE * unseen * smooth
    for _ in range(2):
        covariance = (covariance - unit_pose @ (unit_pose.T @ covariance)).T
    energies, axes = np.linalg.eigh(covariance)
    energies, axes = energies[:3:-1].clip(min=0), axes[:, :3:-1]

    kept = min(rank, length) - 4
    left_over = energies[kept:].mean() if kept < len(energies) else 0.0
    basis = np.zeros((length, padded(kept + 4, BLOCK_COLUMNS)), np.float32)
    basis[:, :4] = POSE_DEVIATION * pose
    basis[:, 4 : kept + 4] = axes[:, :kept] * np.sqrt(energies[:kept] - left_over)
    floor = float(left_over + INDEPENDENT_SHARE * unseen)
    return ShapeModel(mean, modes.reshape(len(modes), *mean.shape), variances, basis, floor)
