"""The objects of one image: giving each of its records a fit, and adding others that are asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamkit.core.fit import Fit
from aamkit.core.labels import Label
from aamkit.core.types import Array
from aamkit.finding.choice import Choice, match, reading_order, rivals
from aamkit.io.images import image_size, load_image
from aamkit.model import Model


@dataclass(frozen=True)
class Wanted:
    """Which objects of an image to keep: by default, one for each of its records.

    Attributes:
        choice: Chooses among those that are equally good.
        count: Keep this many in all, if there are fewer records.
        every: Keep all that are found, unless there is a `count`.
    """

    choice: Choice
    count: int | None = None
    every: bool = False

    def further(self, records: int) -> int | None:
        """How many objects are wanted besides those of so many records; None for no limit."""
        return max(self.count - records, 0) if self.count else None if self.every else 0


class Placed(NamedTuple):
    """The fits of an image's records, followed by any further ones; and how many as good were left out."""

    fits: list[Fit]
    rivals: int | None = None


def is_open(label: Label) -> bool:
    """Whether a record has landmarks that nobody has looked for yet."""
    return label.empty or (label.unknown is not None and bool(label.unknown.any()))


def manual(label: Label) -> Fit:
    """A label in the form of a fit, which its confidence of NaN tells from the model's."""
    unknown = np.full(len(label.points), np.nan)
    return Fit(label.points, unknown, unknown, np.nan, True)


def fit_objects(model: Model, path: Path, labels: Sequence[Label], wanted: Wanted, records: bool) -> Placed:
    """Fit what an image's labels lack. Those with neither points nor a box get what a search finds, in reading order.

    If the search finds fewer objects than there are such labels, nothing tells which label has none, so all stay empty.

    Args:
        model: What to look for.
        path: The image.
        labels: One at least.
        wanted: Which objects to keep.
        records: Whether the labels are a project's, which must get the objects that are meant before any others.
    """
    image = cache(partial(load_image, path))
    known = [_from_label(model, image, label) for label in labels]
    blanks, further = known.count(None), wanted.further(len(labels))
    if not blanks and further == 0:
        return Placed([fit for fit in known if fit])
    found = model.find(path, rivals=len(labels) == 1 and further == 0 and not wanted.choice.given)
    taken = match([fit.points for fit in known if fit], found)
    spare = [fit for fit in found if fit not in taken]
    spare = wanted.choice.ranked(spare, image_size(path)[::-1]) if len(spare) > 1 else spare
    filled = blanks if len(spare) >= blanks else 0
    end = len(spare) if further is None else filled + further
    kept, left_out = spare[:end], spare[end:]
    parts = [kept[:filled], kept[filled:]] if records else [kept]
    ordered = [part[i] for part in parts for i in reading_order([fit.points for fit in part])]
    first = iter(ordered[:filled])
    fits = [fit or next(first, None) or model.nothing() for fit in known] + ordered[filled:]
    fits += [model.nothing()] * ((wanted.count or 0) - len(fits))
    return Placed(fits, len(rivals(left_out, min(kept, key=lambda fit: fit.confidence, default=None))))


def _from_label(model: Model, image: Callable[[], Array], label: Label) -> Fit | None:
    """The fit that a label leads to without a search."""
    if label.empty:
        return label.box and model.fit(image(), box=label.box)
    if not is_open(label):
        return manual(label)
    fit = model.fit(image(), box=label.box, pinned=label.points)
    fitted = np.asarray(label.unknown) & fit.found
    radius, likelihood = (np.where(fitted, values, np.nan) for values in (fit.radius, fit.likelihood))
    return replace(
        fit, points=np.where(fitted[:, None], fit.points, label.points), radius=radius, likelihood=likelihood
    )
