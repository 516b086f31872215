"""The one principal component analysis."""

import numpy as np

from aamkit.core.types import Array


def principal_axes(deviations: Array, most: int | None = None) -> tuple[Array, Array]:
    """Orthonormal axes (M, D) and falling variances (M,) of the (N, D) deviations of samples from their mean.

    Variances are mean squares. Axes without variance are left out, so one sample gives none.
    """
    count, length = deviations.shape
    gram = deviations @ deviations.T if count < length else deviations.T @ deviations
    energies, vectors = np.linalg.eigh(gram.astype(float))
    rounding = np.finfo(deviations.dtype).eps * max(10 * energies[-1], 1e-6)
    order = np.flatnonzero(energies > rounding)[::-1][:most]
    energies, axes = energies[order], vectors[:, order].T
    if count < length:
        axes = (axes / np.sqrt(energies)[:, None]).astype(deviations.dtype) @ deviations
    # The sign of an axis is free. Fixing it makes the result the same with any LAPACK.
    signs = np.sign(np.take_along_axis(axes, abs(axes).argmax(1, keepdims=True), 1))
    return np.ascontiguousarray(axes * signs, deviations.dtype), energies / count
