"""Measuring a model on labelled images, or a way of training by cross-validation."""

from collections.abc import Hashable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from aamkit.core.errors import AamkitError, LabelError, OptionError
from aamkit.core.fit import Fit
from aamkit.core.labels import Label, Labels, listed
from aamkit.core.types import Array, Progress
from aamkit.evaluation.scores import Evaluation
from aamkit.model import Model
from aamkit.morphometrics.units import common_spacings
from aamkit.shape.procrustes import bounding_box
from aamkit.training.heldout import number_groups
from aamkit.training.train import train
from aamkit.workflows.images import fit_labelled
from aamkit.workflows.parallel import run_each

# A box this near to that of its points, in pixels, differs from it only by rounding.
TIGHT = 1.0


def evaluate(
    model: Model,
    labels: Labels,
    *,
    search: bool = False,
    between: tuple[str, str] | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Fit labelled images, which should not be those that the model was trained on, and compare.

    Each fit starts from its label's box. Without one the image is searched, as it is if the box is just that of the
    labelled points: they are never a start.

    Args:
        model: What to measure.
        labels: The truth. Errors are in real units if every image has a spacing, and otherwise in pixels.
        search: Search the images even where there are boxes.
        between: Two landmarks, to give errors in % of the distance between them.
        jobs: The number of threads; one for each core by default.
        progress: Told how far the work is.
    """
    labels = _checked(labels.in_order(model.names), search)
    labels = replace(labels, edges=labels.edges or model.edges)
    scale, unit = _scale(labels, between)
    return Evaluation(labels, _fit_all(model, labels, jobs, progress), model.shape.mean, scale, unit)


def cross_validate(
    labels: Labels,
    folds: int = 5,
    *,
    groups: Sequence[Hashable] | None = None,
    search: bool = False,
    between: tuple[str, str] | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Fit each label with a model that was trained, with `options`, on the other folds.

    Neighbours in a file are often the same subject, so each fold is a run of images. With `groups`, which name each
    label's subject, each fold is a run of subjects. The other arguments are those of `evaluate`.
    """
    subjects = number_groups(labels, labels.image_names if groups is None else groups)
    subjects = np.unique(subjects[[not label.empty for label in labels]], return_inverse=True)[1]
    labels, count = _checked(labels, search), subjects.max(initial=0) + 1
    scale, unit = _scale(labels, between)
    if not 2 <= folds <= count:
        raise OptionError(f"{count} images or groups cannot make {folds} folds: use from 2 to one for each")
    fits: dict[int, Fit] = {}
    for fold in range(folds):
        held = subjects * folds // count == fold
        model = train(
            labels[~held],
            groups=None if groups is None else subjects[~held].tolist(),
            jobs=jobs,
            progress=progress and partial(_fold_progress, progress, fold, folds),
            **options,
        )
        fitted = _fit_all(model, labels[held], jobs, None)
        if fold == 0:
            reference = model.shape.mean
        fits.update(zip(np.flatnonzero(held).tolist(), fitted, strict=True))
    return Evaluation(labels, tuple(fits[index] for index in range(len(labels))), reference, scale, unit)


def _fold_progress(progress: Progress, fold: int, folds: int, doing: str, share: float) -> None:
    progress(f"Fold {fold + 1} of {folds}: {doing}", (fold + share) / folds)


def _checked(labels: Labels, search: bool) -> Labels:
    """The labels that have points, with only the boxes that may serve as starts."""
    labels = labels.labelled()
    if not labels:
        raise LabelError("no image has any points: give labels to compare with")
    labels.require_images()
    labels.require_pixels()
    return replace(labels, items=tuple(replace(x, box=None) if search or _gives_away(x) else x for x in labels))


def _gives_away(label: Label) -> bool:
    """Whether a label's box was made from its points, as tools do when a format needs one."""
    return label.box is not None and np.allclose(label.box, bounding_box(label.points), rtol=0, atol=TIGHT)


def _scale(labels: Labels, between: tuple[str, str] | None) -> tuple[Array, str]:
    spacings = common_spacings([label.spacing for label in labels], "errors")
    scale = np.array([spacing[:2] for spacing in spacings])
    if between is None:
        return scale, spacings[0].unit
    if unknown := [name for name in between if name not in labels.names]:
        raise OptionError(f"no landmark is named {listed(unknown)}: choose from {listed(labels.names)}")
    first, second = (labels.points[:, labels.names.index(name)] for name in between)
    lengths = np.linalg.norm((first - second) * scale, axis=1)
    if void := [title for title, length in zip(labels.titles, lengths, strict=True) if not length > 0]:
        raise LabelError(f"{' and '.join(between)} are missing or coincide in {listed(void)}: choose other landmarks")
    return 100 * scale / lengths[:, None], "%"


def _fit_all(model: Model, labels: Labels, jobs: int | None, progress: Progress | None) -> tuple[Fit, ...]:
    images = list(labels.by_image().values())
    fits: dict[int, Fit] = {}
    with closing(run_each(fit_labelled, model, images, jobs)) as results:
        for objects, result in zip(images, results, strict=True):
            if isinstance(result, AamkitError):
                raise result
            fits.update(zip(map(id, objects), result, strict=True))
            if progress:
                progress("Fitting", len(fits) / len(labels))
    return tuple(fits[id(label)] for label in labels)
