"""Measuring a model on labelled images, or a way of training by cross-validation."""

from collections.abc import Hashable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from aamkit.core.errors import AamkitError, LabelError, OptionError
from aamkit.core.fit import Fit
from aamkit.core.labels import Label, Labels, listed
from aamkit.core.types import Array, Progress
from aamkit.evaluation.scores import Evaluation
from aamkit.finding.choice import match
from aamkit.io.images import load_image
from aamkit.model import Model
from aamkit.morphometrics.units import common_spacings
from aamkit.shape.procrustes import bounding_box
from aamkit.shape.traces import evenly_spaced, traced_alike
from aamkit.training.heldout import number_groups
from aamkit.training.train import train
from aamkit.workflows.parallel import run_each

# A box this near to that of its points, in pixels, differs from it only by rounding.
TIGHT = 1.0


class _Fitted(NamedTuple):
    """A fit for each label of one image; the unlabelled finds, if it was searched; and if one of those ranks first."""

    labels: Sequence[Label]
    fits: list[Fit]
    extras: int | None
    passed_over: bool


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
    labelled points: they are never a start. Each label is then compared with the find that lies on it; a label
    without one is a miss, and a find without a label an extra.

    Args:
        model: What to measure.
        labels: The truth. Errors are in real units if every image has a spacing, and otherwise in pixels.
        search: Search the images even where there are boxes.
        between: Two landmarks, to give errors in % of the distance between them.
        jobs: The number of threads; one for each core by default.
        progress: Told how far the work is.

    Example:
        >>> aamkit.evaluate(model, aamkit.read_labels("test.json")[:4], search=True).failure_rate
        0.0
    """
    labels = _checked(labels.in_order(model.names, model.curves), search, model.shape.mean)
    labels = replace(labels, edges=labels.edges or model.edges)
    scale, unit = error_scale(labels, between)
    return _evaluation(labels, _fit_all(model, labels, jobs, progress), model.shape.mean, scale, unit)


def cross_validate(
    labels: Labels,
    folds: int = 5,
    *,
    groups: Sequence[Hashable] | None = None,
    spread: bool = False,
    search: bool = False,
    between: tuple[str, str] | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Fit each label with a model that was trained, with `options`, on the other folds.

    Neighbours in a file are often the same subject, so each fold is a run of images. With `groups`, which name each
    label's subject, each fold is a run of subjects; or, with `spread`, each group (such as a species) is spread
    over all the folds. The other arguments are those of `evaluate`.

    Example:
        >>> aamkit.cross_validate(labels[:12], 2, preset="fast").errors.shape
        (12,)
    """
    subjects = number_groups(labels, labels.image_names if groups is None else groups)
    if spread:
        images = number_groups(labels, labels.image_names)
        order = list(dict.fromkeys(images[np.argsort(subjects, kind="stable")].tolist()))
        subjects, groups = np.argsort(order)[images] % max(folds, 1), None
    subjects = np.unique(subjects[[not label.empty for label in labels]], return_inverse=True)[1]
    labels, count = _checked(labels, search), subjects.max(initial=0) + 1
    scale, unit = error_scale(labels, between)
    if not 2 <= folds <= count:
        raise OptionError(f"{count} images or groups cannot make {folds} folds: use from 2 to one for each")
    images_fitted: list[_Fitted] = []
    for fold in range(folds):
        held = subjects * folds // count == fold
        model = train(
            labels[~held],
            groups=None if groups is None else subjects[~held].tolist(),
            jobs=jobs,
            progress=progress and partial(_fold_progress, progress, fold, folds),
            **options,
        )
        images_fitted += _fit_all(model, labels[held], jobs, None)
        if fold == 0:
            reference = model.shape.mean
    return _evaluation(labels, images_fitted, reference, scale, unit)


def _fold_progress(progress: Progress, fold: int, folds: int, doing: str, share: float) -> None:
    progress(f"Fold {fold + 1} of {folds}: {doing}", (fold + share) / folds)


def _checked(labels: Labels, search: bool, reference: Array | None = None) -> Labels:
    """The labels that have points, with their curves as in training, and only the boxes that may be starts."""
    labels = labels.labelled()
    if not labels:
        raise LabelError("no image has any points: give labels to compare with")
    labels.require_images()
    labels.require_pixels()
    items = evenly_spaced(traced_alike(labels, reference))
    return replace(labels, items=tuple(replace(x, box=None) if search or _gives_away(x) else x for x in items))


def _gives_away(label: Label) -> bool:
    """Whether a label's box was made from its points, as tools do when a format needs one."""
    return label.box is not None and np.allclose(label.box, bounding_box(label.points), rtol=0, atol=TIGHT)


def error_scale(labels: Labels, between: tuple[str, str] | None) -> tuple[Array, str]:
    """(N, 2) the size of a pixel for each label in the unit of its errors, and that unit."""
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


def _fit_image(model: Model, labels: Sequence[Label]) -> _Fitted:
    image, searched = load_image(labels[0].image), not all(label.box for label in labels)
    found = model.choice.ranked(model.find(image), image.shape) if searched else []
    partners = match([label.points for label in labels], found)
    fits = [
        model.fit(image, box=label.box) if label.box else partner or model.nothing()
        for label, partner in zip(labels, partners, strict=True)
    ]
    extras = sum(fit not in partners for fit in found)
    return _Fitted(labels, fits, extras if searched else None, any(partners) and found[0] not in partners)


def _fit_all(model: Model, labels: Labels, jobs: int | None, progress: Progress | None) -> list[_Fitted]:
    images, done = list(labels.by_image().values()), []
    with closing(run_each(_fit_image, model, images, jobs)) as results:
        for result in results:
            if isinstance(result, AamkitError):
                raise result
            done.append(result)
            if progress:
                progress("Fitting", len(done) / len(images))
    return done


def _evaluation(labels: Labels, images: list[_Fitted], reference: Array, scale: Array, unit: str) -> Evaluation:
    fits = {id(label): fit for each in images for label, fit in zip(each.labels, each.fits, strict=True)}
    extras = [each.extras for each in images if each.extras is not None]
    counts = sum(extras) if extras else None, sum(each.passed_over for each in images)
    return Evaluation(labels, tuple(fits[id(label)] for label in labels), reference, scale, unit, *counts)
