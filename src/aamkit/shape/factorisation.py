"""Rigid structure from motion, after Tomasi and Kanade, with a test of whether the views show depth at all."""

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.types import Array
from aamkit.shape.camera import nearest_rotation
from aamkit.shape.procrustes import align

# Any change of shape can pass for a small turn of a very deep object. Only the foreshortening that a real turn brings
# tells them apart, so it must stand this many standard errors clear of none.
LEAST_EVIDENCE = 3.5
FEW_VIEWS = 10  # The error is itself poorly known from few views: with this many, twice the evidence is asked for.
LEAST_TURN = 4.0  # degrees from the mean view, as a root mean square
MEND = "add views of the object turned 20 degrees or more each way, or train without a 3D shape"


def rigid_shape(shapes: Array, mean: Array) -> Array:
    """The (L, 3) rigid object that best explains whole (N, L, 2) shapes, whose centred 2D mean is `mean`.

    Raises:
        LabelError: The shapes do not determine its depth.
    """
    rows = align(shapes, mean).transpose(0, 2, 1)
    flat = rows - rows @ mean @ np.linalg.pinv(mean)
    relief = np.linalg.svd(flat.reshape(-1, len(mean)), full_matrices=False)[2][0]
    affine = np.column_stack([mean, relief - relief.mean()])
    cameras = rows @ np.linalg.pinv(affine).T
    metric, evidence = _metric(cameras)
    if evidence > LEAST_EVIDENCE * (1 + FEW_VIEWS / len(shapes)):
        upgrade = np.linalg.cholesky(metric)
        directions = nearest_rotation(cameras @ upgrade)[:, 2]
        if np.degrees(np.sqrt(directions.var(axis=0).sum())) > LEAST_TURN:
            return np.asarray(affine @ np.linalg.inv(upgrade).T)
    raise LabelError(f"the {len(shapes)} views turn too little out of the image's plane to give depth: {MEND}")


def _metric(cameras: Array) -> tuple[Array, float]:
    """The (3, 3) Q that makes each `camera @ Q @ camera.T` nearest a multiple of I, and its depth over its error."""
    x, y, z = (cameras[:, 0] + 1j * cameras[:, 1]).T
    # With rows joined as complex numbers c, the condition is c Q c' = 0. Q's unknowns are those beside a trace of 2.
    design = np.stack([x * x - y * y, 2 * x * y, 2 * x * z, 2 * y * z, z * z], axis=1)
    design, target = (
        np.vstack([design.real, design.imag]),
        -np.concatenate([(x * x + y * y).real, (x * x + y * y).imag]),
    )
    solver = np.linalg.pinv(design)
    stretch, shear, xz, yz, zz = solution = solver @ target
    metric = np.array([[1 + stretch, shear, xz], [shear, 1 - stretch, yz], [xz, yz, zz]])
    if not np.linalg.eigvalsh(metric)[0] > 1e-9:
        return metric, 0.0
    # Each residual as it would be had its row been left out, so that a few odd shapes cannot make the case.
    residuals = (target - design @ solution) / np.maximum(1 - (design * solver.T).sum(axis=1), 1e-3)
    error = np.linalg.norm(solver[4] * residuals) + 1e-12
    return metric, float(1 / np.linalg.inv(metric)[2, 2] / error)
