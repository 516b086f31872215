"""Checks that a model's arrays agree with each other, made before any kernel indexes with them."""

import numpy as np
from numpy.typing import DTypeLike

from aamkit.core.types import Array


def require(holds: object, what: str) -> None:
    """Raise ValueError unless a condition holds. Loading a model turns that into a `ModelError`."""
    if not holds:
        raise ValueError(what)


def require_array(name: str, array: Array, dtype: DTypeLike, *shape: int | None) -> None:
    """Require a C-contiguous array of this type and shape, where None stands for any length."""
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    require(
        fits and array.dtype == dtype and array.flags.c_contiguous, f"{name} is not a {np.dtype(dtype)} {shape} array"
    )


def require_indices(name: str, array: Array, count: int) -> None:
    """Require that every element indexes a sequence of `count` things."""
    require(((array >= 0) & (array < count)).all(), f"{name} holds an index outside 0 to {count - 1}")
