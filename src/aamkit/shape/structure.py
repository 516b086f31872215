"""A deformable 3D shape learned from 2D points alone: it gives pose and depth, and constrains fits.

After Xiao, Baker, Matthews and Kanade; learned by expectation maximisation, after Torresani, Hertzmann and Bregler.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from aamkit.core.checks import require, require_array
from aamkit.core.component import component
from aamkit.core.errors import LabelError
from aamkit.core.fit import Pose
from aamkit.core.limits import MAX_COORDINATE
from aamkit.core.pca import principal_axes
from aamkit.core.types import Array, PathName
from aamkit.kernels.structure import COLUMNS, LAST, POSE, fit_camera, predict_points, start_camera
from aamkit.shape.camera import angles_of, nearest_rotation, rotation
from aamkit.shape.factorisation import MEND, rigid_shape
from aamkit.shape.mesh import PLAIN, Mesh, write_obj
from aamkit.shape.model import Votes, train_shape
from aamkit.shape.procrustes import bounding_box, similarity


@dataclass(frozen=True, kw_only=True)
class StructureSettings:
    """How a 3D shape is learned and believed. Lengths are shares of the object's size.

    Attributes:
        least_points: In a view, since four fit any affine camera.
        least_views: The depth has five unknowns to test.
        most_views: More add time, and nothing that can be measured.
        most_modes: Of the shape,
        views_a_mode: and one for so many views at most.
        rigid_rounds: Of expectation maximisation without modes,
        rounds: and then with them.
        mode_deviation: Views seldom determine how a mode moves in depth. This is the deviation expected of it.
        least_noise: No labels have less variance.
        doubt: The votes count so many times less than they claim. They come from the points that the 2D shape model
            has seen too, and their errors are correlated.
        point_deviation: In a vote, the other points are taken to be this exact.
        yaw_fade: Past the known yaw, the odds that a fit is right fall by a factor of e in so many degrees.
    """

    least_points: int = 5
    least_views: int = 8
    most_views: int = 400
    most_modes: int = 18
    views_a_mode: int = 5
    rigid_rounds: int = 5
    rounds: int = 30
    mode_deviation: float = 0.01
    least_noise: float = 0.002**2
    doubt: float = 4.0
    point_deviation: float = 0.007
    yaw_fade: float = 3.0


SETTINGS = StructureSettings()
EXACT = np.empty((0, 2, 2))


@component("3d shape")
@dataclass(frozen=True, eq=False)
class Structure:
    """3D shapes as `mean + sum(parameters * modes)`, with standard normal parameters.

    The frame is that of the mean view: x right, y down, z away, the origin at the centroid, and the unit the longer
    side of the box round x and y.

    Attributes:
        mean: (L, 3).
        modes: (M, L, 3), each one standard deviation long.
        noise: The variance of each 2D coordinate about the projected shape.
        known_yaw: The degrees either way up to which the yaw of a fit is believed.
    """

    mean: Array
    modes: Array
    noise: float
    known_yaw: float | None = None

    def __post_init__(self) -> None:
        require_array("the 3D mean shape", self.mean, float, None, 3)
        require_array("the 3D modes", self.modes, float, None, len(self.mean), 3)
        require(len(self.modes) <= LAST - POSE and self.noise > 0, "the 3D shape has too many modes, or no noise")

    @cached_property
    def _basis(self) -> Array:
        basis = np.zeros((len(self.mean), 3, COLUMNS), np.float32)
        basis[..., POSE : POSE + len(self.modes)], basis[..., LAST] = self.modes.transpose(1, 2, 0), self.mean
        return basis

    @cached_property
    def _equal(self) -> Array:
        return np.ones(len(self.mean))

    def _fit(self, points: Array, weights: Array | None, precision: Array) -> tuple[Array, Array, tuple[Array, ...]]:
        """The camera, the state, and what `fit_camera` returns."""
        points, count = np.ascontiguousarray(points, float), len(self.mean)
        weights = self._equal if weights is None else np.ascontiguousarray(weights, float)
        agree = points.shape == (count, 2) and weights.shape == (count,)
        require(agree and (precision is EXACT or precision.shape == (count, 2, 2)), "give a value for each landmark")
        camera, state = np.empty((3, 4)), np.zeros(COLUMNS, np.float32)
        state[LAST] = 1
        start_camera(self._basis, points, weights, camera)
        result = fit_camera(self._basis, len(self.modes), self.noise, points, weights, precision, camera, state)
        return camera, state, result

    def locate(self, points: Array, weights: Array | None = None) -> tuple[Pose, Array]:
        """The pose and the (L, 3) points, in pixels, that best explain (L, 2) points with (L,) weights from 0 to 1.

        Missing points are filled in. A mirrored shape is taken for the mirror image of the object.
        """
        camera, _, (placed, *_) = self._fit(points, weights, EXACT)
        projection = camera[:2] * camera[2, 3]
        projection[:, 3] = camera[:2, 3]
        return Pose(*angles_of(camera[:, :3]), projection), placed

    def familiarity(self, pose: Pose) -> float:
        """The factor on a fit's likelihoods: 1 for a turn that the model knows, a half at `known_yaw`, and then 0.

        An object that turns on is fitted as the widest turn that was learned, so a fit near that is doubted too.
        """
        if self.known_yaw is None:
            return 1.0
        return (1 + math.tanh((self.known_yaw - abs(pose.yaw)) / SETTINGS.yaw_fade / 2)) / 2

    def votes(self, points: Array, weights: Array | None = None) -> Votes:
        """Where each point should be if the others, with (L,) weights from 0 to 1, are a view of this object."""
        deviation = SETTINGS.point_deviation * max(bounding_box(points)[2:])
        precision = Votes.round(points, deviation if 0 < deviation < MAX_COORDINATE else 1.0).precision
        camera, _, (placed, jacobian, forms, covariance) = self._fit(points, weights, precision)
        return Votes(*predict_points(placed, jacobian, forms, covariance, camera[2, 3], self.noise, SETTINGS.doubt))

    def flipped(self) -> Self:
        """The other reading of the same views: near for far, so that yaw and pitch change sign."""
        return replace(self, mean=self.mean * (1, 1, -1), modes=self.modes * (1, 1, -1))

    @cached_property
    def triangles(self) -> Array:
        """(T, 3) landmarks that make a surface of the mean view, each facing the camera."""
        from scipy.spatial import Delaunay  # Slow to import, and not needed for fitting.

        return np.asarray(Delaunay(self.mean[:, :2], qhull_options="QJ").simplices[:, ::-1])

    def write_obj(self, path: PathName) -> None:
        """Write the mean shape as a Wavefront OBJ file, with y up and z towards the viewer."""
        write_obj(path, Mesh(self.mean, self.triangles, np.full(self.mean.shape, PLAIN)))


def train_structure(shapes: Array) -> Structure:
    """Learn a 3D shape from (N, L, 2) labelled or tracked points in pixels, with NaN for those that are missing.

    Of the two readings of depth, the one is taken in which the object's middle is nearer than its rim.

    Raises:
        LabelError: There are too few views or points, or the views turn too little to give depth.

    Example:
        >>> aamkit.train_structure(labels.points).mean.shape == (len(labels.names), 3)
        True
    """
    shapes = np.asarray(shapes, float)
    if shapes.ndim != 3 or shapes.shape[2] != 2:
        raise LabelError(f"an array of shape {shapes.shape} is not a set of shapes: give (views, landmarks, 2)")
    known = np.isfinite(shapes.sum(axis=2))
    shapes = np.where(known[..., None], shapes, np.nan)[known.sum(axis=1) >= SETTINGS.least_points]
    shapes = shapes[np.linspace(0, len(shapes) - 1, min(len(shapes), SETTINGS.most_views)).astype(int)]
    if len(shapes) < SETTINGS.least_views or np.isfinite(shapes[..., 0]).sum(axis=0).min() < 2:
        raise LabelError(
            f"a 3D shape needs {SETTINGS.least_views} views with {SETTINGS.least_points} points or more each, and "
            f"every landmark in two of them; there are {len(shapes)} such views: {MEND}"
        )
    flat = train_shape(shapes)
    rigid = rigid_shape(np.array([flat.complete(shape) for shape in shapes]), flat.mean)
    structure = Structure(np.ascontiguousarray(rigid), np.empty((0, len(rigid), 3)), SETTINGS.mode_deviation**2)
    for _ in range(SETTINGS.rigid_rounds):
        structure, turns, residuals = _improve(structure, shapes)
    count = min(SETTINGS.most_modes, len(shapes) // SETTINGS.views_a_mode, (2 * len(rigid) - POSE) // 3)
    axes, variances = principal_axes((residuals @ turns[:, :2]).reshape(len(shapes), -1), count)
    structure = replace(structure, modes=(axes * np.sqrt(variances)[:, None]).reshape(-1, len(rigid), 3))
    for _ in range(SETTINGS.rounds):
        structure, turns, _ = _improve(structure, shapes)
    return _in_mean_view(structure, turns, flat.mean)


def _improve(structure: Structure, shapes: Array) -> tuple[Structure, Array, Array]:
    """One round of EM. Also gives the (N, 3, 3) rotations and (N, L, 2) residuals from before it."""
    cameras, states, results = zip(*(structure._fit(shape, None, EXACT) for shape in shapes), strict=True)
    (count, length), used = shapes.shape[:2], [*range(POSE, POSE + len(structure.modes)), LAST]
    jacobian, covariance = (np.array([result[part] for result in results], float) for part in (1, 3))
    turns, state, known = np.array(cameras)[..., :3], np.array(states, float)[:, used], np.isfinite(shapes[..., 0])
    residuals, spread = jacobian[..., LAST].reshape(count, length, 2), jacobian @ covariance

    # A Newton step on each landmark's (3, M + 1) block, which is exact as the expected error is quadratic in it. The
    # pose is uncertain as the modes are, so that modes gain nothing by imitating a turn.
    moments = state[:, :, None] * state[:, None] + covariance[:, used][:, :, used]
    planes = turns[:, :2].swapaxes(1, 2) @ turns[:, :2]
    size = 3 * len(used)
    curvature = (planes[:, :, None, :, None] * moments[:, None, :, None, :]).reshape(count, -1)
    pull = residuals[..., None] * state[:, None, None] - spread[..., used].reshape(count, length, 2, -1)
    slope = np.tensordot(turns[:, :2], pull * known[..., None, None], ((0, 1), (0, 2))).swapaxes(0, 1)
    block = np.concatenate([structure.modes, structure.mean[None]]).transpose(1, 2, 0).reshape(length, size)
    ridge = np.tile([*[structure.noise / SETTINGS.mode_deviation**2] * len(structure.modes), structure.noise], 3)
    system = (known.T @ curvature).reshape(length, size, size) + np.diag(ridge)
    block = block + np.linalg.solve(system, (slope.reshape(length, size) - ridge * block)[..., None])[..., 0]

    errors = (residuals**2).sum(axis=2) + (spread * jacobian).reshape(count, length, -1).sum(axis=2)
    parts = np.ascontiguousarray(block.reshape(length, 3, -1).transpose(2, 0, 1))
    return (
        Structure(parts[-1], parts[:-1], max(float(errors[known].mean()) / 2, SETTINGS.least_noise)),
        turns,
        residuals,
    )


def _in_mean_view(structure: Structure, turns: Array, flat: Array) -> Structure:
    """The structure in the frame that `Structure` describes, upright as the 2D mean shape `flat` is."""
    ahead = turns[:, 2].mean(axis=0)
    frame = nearest_rotation(np.eye(3)[:2] - np.outer(ahead[:2], ahead) / (ahead @ ahead))
    centred = structure.mean - structure.mean.mean(axis=0)
    frame = rotation(0, 0, np.angle(similarity(centred @ frame[:2].T, flat)[0][0], deg=True)) @ frame
    size = float(np.ptp(centred @ frame[:2].T, axis=0).max())
    placed = Structure(centred @ frame.T / size, structure.modes @ frame.T / size, structure.noise / size**2)
    x, y, z = placed.mean.T
    bowl = np.linalg.lstsq(np.column_stack([x * x + y * y, x, y, np.ones_like(x)]), z)[0][0]
    return placed if bowl >= 0 else placed.flipped()
