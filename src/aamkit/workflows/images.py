"""Fitting many images."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from aamkit.core.errors import AamkitError, AamkitWarning
from aamkit.core.fit import Fit
from aamkit.core.types import ImageSource, PathName
from aamkit.io.images import list_images
from aamkit.model import Model
from aamkit.workflows.parallel import run_each


def fit_many(
    model: Model, images: Iterable[ImageSource] | PathName, *, jobs: int | None = None, scheduler: str | None = None
) -> Iterator[Fit]:
    """Search each image, on all cores, and yield the fits in order. Only a few images are in memory at a time.

    An image that cannot be read gives an AamkitWarning, and a fit that is not found and whose confidence is NaN.

    Args:
        model: What to look for.
        images: Paths or arrays, or one folder.
        jobs: The number of threads; one for each core by default.
        scheduler: The address of a Dask scheduler, whose workers see the same files.

    Example:
        >>> [fit.found for fit in aamkit.fit_many(model, [label.image for label in labels[:2]])]
        [True, True]
    """
    if isinstance(images, str | os.PathLike):
        images = [image.path for image in list_images(images)]
    sources = (Path(image).absolute() if isinstance(image, str | os.PathLike) else image for image in images)
    with closing(run_each(Model.fit, model, sources, jobs, scheduler)) as results:
        for index, result in enumerate(results):
            if isinstance(result, AamkitError):
                warnings.warn(f"image {index}: {result}", AamkitWarning, stacklevel=2)
                result = replace(model.nothing(), confidence=np.nan)
            yield result
