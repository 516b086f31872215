"""Labelled images."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.errors import ImageError, LabelError
from aamkit.core.limits import MAX_COORDINATE, check_points
from aamkit.core.sketch import sketch
from aamkit.core.types import Array, Box, ImageSource

# No object can be learned from fewer pixels across than this, while normalised coordinates span 1 or 2.
LEAST_EXTENT = 4.0


class Spacing(NamedTuple):
    """The width and height of one pixel, in `unit`."""

    x: float
    y: float
    unit: str


def numbered_names(count: int) -> tuple[str, ...]:
    """The names of landmarks that have none of their own."""
    return tuple(f"p{i}" for i in range(count))


def only_numbers(names: Sequence[str]) -> bool:
    """Whether names say no more than the landmarks' order, as p0, p1... or 1, 2... or 00, 01... do."""
    digits = [re.sub(r"^p?0*(?=\d)", "", name) for name in names]
    return any(digits == [str(first + i) for i in range(len(names))] for first in (0, 1))


def folded(name: str) -> str:
    """A name without regard to case, or to how its accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, for a message."""
    words = [str(name) for name in names]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


@dataclass(frozen=True, eq=False)
class Label:
    """One object in one image.

    Attributes:
        image: The image's file, or its pixels.
        points: (L, 2) x and y in pixels; NaN where a point is missing.
        box: A box round the object, if the label file has one.
        spacing: The size of a pixel, if it is known.
        size: The image's width and height as the label file states them.
        extra: What the label file holds besides, kept for its writer.
    """

    image: Path | Array
    points: Array
    box: Box | None = None
    spacing: Spacing | None = None
    size: tuple[int, int] | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    @property
    def present(self) -> Array:
        """(L,) bool: which points are not missing."""
        return np.asarray(~np.isnan(self.points).any(axis=1))

    @property
    def empty(self) -> bool:
        """Whether no point has been placed yet."""
        return not self.present.any()


@dataclass(frozen=True, eq=False, repr=False)
class Labels(Sequence[Label]):
    """Labels of one kind of object, all with the same landmarks.

    Index with a number for one label, or with a slice, a list of numbers or a mask for a subset.

    Attributes:
        items: The labels, in the file's order. Images that await their points are among them.
        names: A name for each landmark.
        edges: Pairs of landmark indices that an outline or skeleton joins.
    """

    items: tuple[Label, ...]
    names: tuple[str, ...]
    edges: tuple[tuple[int, int], ...] = ()

    def __post_init__(self) -> None:
        count = len(self.names)
        check_points(len(self.items), count)
        if repeated := [name for name, uses in Counter(self.names).items() if uses > 1]:
            raise LabelError(f"several landmarks are named {listed(map(repr, repeated))}: give each its own name")
        if stray := [edge for edge in self.edges if not 0 <= min(edge) <= max(edge) < count]:
            raise LabelError(f"the edges {listed(stray)} join landmarks that do not exist: there are {count}")
        for index, label in enumerate(self.items):
            if label.points.shape != (count, 2):
                raise LabelError(
                    f"{self.titles[index]} has points of shape {label.points.shape}, not ({count}, 2): "
                    "give x and y for every landmark, with NaN for those that are missing"
                )
            if (np.abs(label.points) > MAX_COORDINATE).any():
                raise LabelError(f"{self.titles[index]} has a coordinate beyond {MAX_COORDINATE:,} pixels: correct it")

    @classmethod
    def from_arrays(
        cls,
        images: Iterable[ImageSource],
        points: Iterable[ArrayLike],
        names: Sequence[str] | None = None,
        edges: Iterable[tuple[int, int]] = (),
    ) -> Self:
        """Labels from images (arrays or paths) and an (L, 2) array of x and y for each."""
        try:
            pictures = [image if isinstance(image, np.ndarray) else Path(image) for image in images]
            shapes = [np.array(shape, float, ndmin=2) for shape in points]
        except (TypeError, ValueError) as error:
            raise LabelError(f"give paths or NumPy arrays as images, and (L, 2) numbers as points ({error})") from None
        if not shapes or len(pictures) != len(shapes):
            raise LabelError(f"{len(pictures)} images and {len(shapes)} sets of points: give one set for each image")
        for shape in shapes:
            shape[np.isnan(shape).any(axis=-1)] = np.nan
        if names is None:
            names = numbered_names(Counter(map(len, shapes)).most_common(1)[0][0])
        pairs = tuple((int(a), int(b)) for a, b in edges)
        return cls(tuple(map(Label, pictures, shapes)), tuple(map(str, names)), pairs)

    @classmethod
    def merge(cls, sets: Sequence["Labels"]) -> "Labels":
        """Several sets as one. Where two label the same object, the later one wins.

        Landmarks are matched by name, or by order if one set has only numbers for names. An image without points
        never replaces one with points, and correcting one of several objects in an image keeps the others.
        """
        sets = [labels for labels in sets if labels.names] or sets[:1]
        named = next((s for s in sets if not only_numbers(s.names)), sets[0])
        images: dict[object, list[Label]] = {}
        edges: tuple[tuple[int, int], ...] = ()
        for labels in (each.in_order(named.names) for each in sets):
            edges = edges or labels.edges
            for key, objects in labels.by_image().items():
                images[key] = _corrected(images.get(key, []), objects)
        return cls(tuple(label for objects in images.values() for label in objects), named.names, edges)

    def in_order(self, names: Sequence[str]) -> Self:
        """The same labels with the given landmarks, such as a model's, matched as in `merge`."""
        names = tuple(names)
        if not self.names:
            items = tuple(replace(label, points=np.full((len(names), 2), np.nan)) for label in self)
            return replace(self, items=items, names=names)
        key = str if set(names) == set(self.names) else folded
        places = {key(name): index for index, name in enumerate(self.names)}
        order = [places.get(key(name), -1) for name in names]
        if sorted(order) == list(range(len(self.names))):
            items = tuple(replace(label, points=label.points[order]) for label in self)
            edges = tuple((order.index(a), order.index(b)) for a, b in self.edges)
            return replace(self, items=items, names=names, edges=edges)
        if len(names) == len(self.names) and (only_numbers(names) or only_numbers(self.names)):
            return replace(self, names=names)
        odd = [name for name in self.names if name not in names] + [name for name in names if name not in self.names]
        raise LabelError(
            f"the labels of {listed(self.titles, 2)} have {len(self.names)} landmarks where {len(names)} are "
            f"expected, and the names differ in {listed(odd)}: use the same landmarks throughout"
        )

    def by_image(self) -> dict[object, list[Label]]:
        """The objects of each image, in order of first appearance."""
        images: dict[object, list[Label]] = {}
        for label in self:
            key = os.path.realpath(label.image) if isinstance(label.image, Path) else id(label.image)
            images.setdefault(key, []).append(label)
        return images

    def labelled(self) -> Self:
        """The labels that have at least one point."""
        return self[[not label.empty for label in self]]

    def require_images(self) -> None:
        """Refuse the labels, listing the files, unless all their images exist."""
        paths = dict.fromkeys(label.image for label in self if isinstance(label.image, Path))
        if lost := [path for path in paths if not os.path.isfile(path)]:  # noqa: PTH113 - is_file raises on long names
            folder = next((up for up in lost[0].parents if all(path.is_relative_to(up) for path in lost)), None)
            names = [path.relative_to(folder) for path in lost] if folder else lost
            raise ImageError(
                f"{len(lost)} of {len(paths)} images were not found in {folder or 'their folders'}: {listed(names)}. "
                "Name their folder with --images (images= in Python)"
            )

    def require_pixels(self) -> None:
        """Refuse coordinates that are plainly not pixels."""
        shapes = [label.points[label.present] for label in self]
        extents = [np.ptp(shape, axis=0).max() for shape in shapes if len(shape) > 1]
        if extents and (extent := np.median(extents)) < LEAST_EXTENT:
            raise LabelError(
                f"the objects are only {extent:.3g} across, so the coordinates are not pixels (they may be "
                "normalised, aligned or in real units): export the positions in the image, unscaled"
            )

    @cached_property
    def image_names(self) -> tuple[str, ...]:
        """Each label's image, as its path from the folder that all the images share; `image 3` for an array."""
        files = {i: label.image for i, label in enumerate(self) if isinstance(label.image, Path)}
        folders = {folder: folder.resolve() for folder in {file.parent for file in files.values()}}
        paths = {i: (*folders[file.parent].parts, file.name) for i, file in files.items()}
        levels = zip(*(parts[:-1] for parts in paths.values()), strict=False)
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
        return tuple(Path(*paths[i][shared:]).as_posix() if i in paths else f"image {i}" for i in range(len(self)))

    @cached_property
    def titles(self) -> tuple[str, ...]:
        """A name to show for each label: its image's, numbered if that image has several objects."""
        totals, seen, titles = Counter(self.image_names), Counter[str](), []
        for name in self.image_names:
            seen[name] += 1
            titles.append(f"{name} #{seen[name]}" if totals[name] > 1 else name)
        return tuple(titles)

    @property
    def points(self) -> Array:
        """(N, L, 2) the points of all the labels."""
        return np.array([label.points for label in self], float).reshape(len(self), len(self.names), 2)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Label]:
        return iter(self.items)

    @overload
    def __getitem__(self, index: int) -> Label: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | Array) -> Self: ...
    def __getitem__(self, index: int | slice | Sequence[int] | Array) -> Label | Self:
        if isinstance(index, int | np.integer):
            return self.items[index]
        chosen = np.arange(len(self))[index if isinstance(index, slice | np.ndarray) else list(index)]
        return replace(self, items=tuple(self.items[i] for i in chosen))

    def __repr__(self) -> str:
        return f"<Labels: {len(self)} objects, {len(self.names)} landmarks>"

    def _repr_html_(self) -> str:
        first = next((label.points for label in self if not label.empty), np.empty((0, 2)))
        return sketch(repr(self), first, self.edges)


def _corrected(old: list[Label], new: list[Label]) -> list[Label]:
    """One image's objects after a later set has labelled it: each new one replaces the old one that it lies on."""
    kept, placed = [label for label in old if not label.empty], [label for label in new if not label.empty]
    if not placed:
        return old or new
    for index, label in enumerate(placed):
        placed[index] = replace(label, spacing=label.spacing or (old[0].spacing if old else None))
        if kept:
            centre = np.nanmean(label.points, axis=0)
            nearest = min(kept, key=lambda other: float(np.linalg.norm(np.nanmean(other.points, axis=0) - centre)))
            low, high = np.nanmin(nearest.points, axis=0), np.nanmax(nearest.points, axis=0)
            overlap = (np.nanmin(label.points, axis=0) <= high).all() and (np.nanmax(label.points, axis=0) >= low).all()
            if overlap or len(old) == 1:
                kept.remove(nearest)
    return kept + placed
