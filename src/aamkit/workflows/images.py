"""Fitting many images, and all the objects of one."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from aamkit.core.errors import AamkitError, AamkitWarning
from aamkit.core.fit import Fit
from aamkit.core.labels import Label
from aamkit.core.types import Array, ImageSource, PathName
from aamkit.io.images import list_images, load_image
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


def fit_labelled(model: Model, objects: Sequence[Label]) -> list[Fit]:
    """A fit for each labelled object of one image: from its box, or by a search that does not see its points.

    Of several objects, each gets the nearest one that the search found.
    """
    image = load_image(objects[0].image)
    if len(objects) == 1:
        return [model.fit(image, box=objects[0].box)]
    found = [] if all(label.box for label in objects) else model.find(image)
    return [
        model.fit(image, box=label.box) if label.box else _nearest(found, label.points) or model.nothing()
        for label in objects
    ]


def fit_unlabelled(model: Model, image: Array, objects: Sequence[Label], every: bool = False) -> list[Fit]:
    """A fit for each object of one image that has no points yet, and the `manual` fit of each that has.

    Objects without a box are given what a search finds besides the others, best first. With `every`, the
    instances that are left over follow.
    """
    if len(objects) == 1 and objects[0].empty and not every:
        return [model.fit(image, box=objects[0].box)]
    known = [manual(label) if not label.empty else label.box and model.fit(image, box=label.box) for label in objects]
    spare = model.find(image) if every or not all(known) else []
    for fit in known:
        if fit and (same := _nearest(spare, fit.points)):
            spare.remove(same)
    fits = [fit or (spare.pop(0) if spare else model.nothing()) for fit in known]
    return fits + spare if every else fits


def manual(label: Label) -> Fit:
    """A label in the form of a fit, which its confidence of NaN tells from the model's."""
    unknown = np.full(len(label.points), np.nan)
    return Fit(label.points, unknown, unknown, np.nan, True)


def _nearest(fits: Sequence[Fit], points: Array) -> Fit | None:
    """The fit that lies on the points: its mean distance from them is least, and under half its size."""
    distances = [np.nanmean(np.linalg.norm(fit.points - points, axis=1)) for fit in fits]
    near = [index for index, fit in enumerate(fits) if distances[index] < np.ptp(fit.points, axis=0).max() / 2]
    return fits[min(near, key=distances.__getitem__)] if near else None
