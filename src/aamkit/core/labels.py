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

from aamkit.core.curves import Curve, curve_names, point_names, resample
from aamkit.core.errors import ImageError, LabelError
from aamkit.core.frames import stored_file
from aamkit.core.limits import MAX_COORDINATE, check_points
from aamkit.core.merging import corrected
from aamkit.core.sketch import sketch
from aamkit.core.types import Array, Box, ImageSource

# No object can be learned from fewer pixels across than this, while normalised coordinates span 1 or 2.
LEAST_EXTENT = 4.0
LONGEST_NAME = 120  # Characters of a name that a message shows.
NANOMETRES = {"nm": 1, "mm": 1e6, "cm": 1e7, "m": 1e9, "in": 25.4e6, "inch": 25.4e6} | dict.fromkeys(
    ("um", "\N{GREEK SMALL LETTER MU}m", "micron", "microns"), 1e3
)


class Spacing(NamedTuple):
    """The width and height of one pixel, in `unit`.

    Example:
        >>> aamkit.Spacing(4, 4, "um").to("mm")
        Spacing(x=0.004, y=0.004, unit='mm')
    """

    x: float
    y: float
    unit: str

    def to(self, unit: str) -> "Spacing | None":
        """The same size in another unit, or None if either unit is not a known length."""
        if unit == self.unit:
            return self
        if not {folded(unit), folded(self.unit)} <= NANOMETRES.keys():
            return None
        own, other = NANOMETRES[folded(self.unit)], NANOMETRES[folded(unit)]
        return Spacing(float(f"{self.x * own / other:.14g}"), float(f"{self.y * own / other:.14g}"), unit)


class Negative(NamedTuple):
    """A region of an image that is marked as not being the object.

    Example:
        >>> aamkit.Negative(labels[0].image, (0, 0, 20, 20)).box
        (0, 0, 20, 20)
    """

    image: Path | Array
    box: Box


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
    words = [word if len(word) <= LONGEST_NAME else f"...{word[-LONGEST_NAME:]}" for word in map(str, names)]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


@dataclass(frozen=True, eq=False)
class Label:
    """One object in one image.

    Attributes:
        image: The image's file, or its pixels. A video's frame is named as `clip.mp4#120`, counting from 0.
        points: (L, 2) x and y in pixels; NaN where a point is missing.
        box: A box round the object, if the label file has one.
        spacing: The size of a pixel, if it is known.
        size: The image's width and height as the label file states them.
        extra: What the label file holds besides, kept for its writer.
        likelihood: (L,) for points that a model placed: how likely each is to be right; NaN for any other.
        unknown: (L,) bool: landmarks that the label's file never had, as opposed to those that cannot be seen.
        occluded: (L,) bool: points that were placed although something covers them.
        individual: Which animal or track this is, if the file names it.

    Example:
        >>> labels[0].points.shape == (len(labels.names), 2), labels[0].empty
        (True, False)
    """

    image: Path | Array
    points: Array
    box: Box | None = None
    spacing: Spacing | None = None
    size: tuple[int, int] | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    likelihood: Array | None = None
    unknown: Array | None = None
    occluded: Array | None = None
    individual: str | None = None

    @property
    def present(self) -> Array:
        """(L,) bool: which points are not missing."""
        return np.asarray(~np.isnan(self.points).any(axis=1))

    @property
    def empty(self) -> bool:
        """Whether no point has been placed yet."""
        return not self.present.any()

    def rearranged(self, order: Sequence[int]) -> Self:
        """The label with the landmarks of these indices, where -1 stands for one that it does not know."""
        indices = np.array(order, int)

        def taken(values: Array | None, absent: Any) -> Any:
            return None if values is None else np.concatenate([values, [absent]])[indices]

        unknown = taken(np.zeros(len(self.points), bool) if self.unknown is None else self.unknown, True)
        return replace(
            self,
            points=taken(self.points, (np.nan, np.nan)),
            likelihood=taken(self.likelihood, np.nan),
            unknown=unknown if unknown.any() and not self.empty else None,
            occluded=taken(self.occluded, False),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Labels(Sequence[Label]):
    """Labels of one kind of object, all with the same landmarks.

    Index with a number for one label, or with a slice, a list of numbers or a mask for a subset.

    Attributes:
        items: The labels, in the file's order. Images that await their points are among them.
        names: A name for each landmark.
        edges: Pairs of landmark indices that an outline or skeleton joins.
        curves: The runs of landmarks that lie evenly along traced lines.
        negatives: Regions that are marked as not being the object. A subset keeps them all.

    Example:
        >>> len(labels[:3]), labels[[0, 2]].points.shape[0]
        (3, 2)
    """

    items: tuple[Label, ...]
    names: tuple[str, ...]
    edges: tuple[tuple[int, int], ...] = ()
    curves: tuple[Curve, ...] = ()
    negatives: tuple[Negative, ...] = ()

    def __post_init__(self) -> None:
        count = len(self.names)
        check_points(len(self.items), count)
        if repeated := [name for name, uses in Counter(self.names).items() if uses > 1]:
            raise LabelError(f"several landmarks are named {listed(map(repr, repeated))}: give each its own name")
        if stray := [edge for edge in self.edges if not 0 <= min(edge) <= max(edge) < count]:
            raise LabelError(f"the edges {listed(stray)} join landmarks that do not exist: there are {count}")
        if any(len(c.indices) < 2 or not 0 <= min(c.indices) <= max(c.indices) < count for c in self.curves):
            raise LabelError(f"a curve needs two or more of the {count} landmarks: correct its indices")
        for index, label in enumerate(self.items):
            if any(each is not None and each.shape != (count,) for each in (label.likelihood, label.unknown)):
                raise LabelError(f"{self.titles[index]} needs {count} values in likelihood and unknown, or None")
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
        """Several sets as one. A later label replaces an earlier one that it lies on, and all others are kept.

        Landmarks are matched as in `in_order`, to those of the set that has the most.
        """
        negatives = {(_image_key(each.image), each.box): each for labels in sets for each in labels.negatives}
        sets = [labels for labels in sets if labels.names] or sets[:1]
        fullest = max(sets, key=lambda each: (not only_numbers(each.names), len(each.curves), len(each.fixed)))
        images: dict[object, list[Label]] = {}
        edges, curves = fullest.edges, fullest.curves
        for labels in (each.in_order(fullest.names, fullest.curves) for each in sets):
            edges, curves = edges or labels.edges, curves or labels.curves
            for key, objects in labels.by_image().items():
                images[key] = corrected(images[key], objects) if key in images else objects
        items = tuple(label for objects in images.values() for label in objects)
        return cls(items, fullest.names, edges, curves, tuple(negatives.values()))

    def in_order(self, names: Sequence[str], curves: Sequence[Curve] = ()) -> Self:
        """The same labels with the given landmarks and curves, such as a model's.

        Landmarks are matched by name, or by order if either side has only numbers for names. Named landmarks and
        curves that these labels lack become unknown. Curves are resampled to the given ones, or left out if `names`
        has no room for them.
        """
        names, curves = tuple(names), tuple(curves)
        if (names, curves) == (self.names, self.curves):
            return self
        if not self.names:
            return self._rearranged([-1] * len(names), names, curves)
        if curves and (len(self.curves) == len(curves) or (not self.curves and len(self.names) != len(names))):
            return self._with_curves(names, curves)
        landmarks = self.fixed if self.curves and len(self.fixed) == len(names) else range(len(self.names))
        return self._rearranged(self._order(landmarks, names), names, curves)

    def resampled(self, count: int) -> Self:
        """The same labels with this many points on each curve, after the other landmarks."""
        names, curves = [self.names[index] for index in self.fixed], []
        for curve, name in zip(self.curves, curve_names(self.curves), strict=True):
            curves.append(curve._replace(indices=tuple(range(len(names), len(names) + count))))
            names += point_names(name, len(names), count, numbered=only_numbers(self.names))
        return self.in_order(names, curves)

    def _order(self, indices: Sequence[int], names: Sequence[str]) -> list[int]:
        """For each name, which of these landmarks it is, or -1."""
        own = [self.names[index] for index in indices]
        key = str if set(own) <= set(names) else folded
        places = dict(zip(map(key, own), indices, strict=True))
        order = [places.get(key(name), -1) for name in names]
        numbered, whole = only_numbers(names) or only_numbers(own), len(own) == len(names)
        if sorted(index for index in order if index >= 0) == list(indices) and (whole or not numbered):
            return order
        if numbered and whole:
            return list(indices)
        odd = [name for name in own if name not in names] + [name for name in names if name not in own]
        raise LabelError(
            f"the labels of {listed(self.titles, 2)} have {len(own)} landmarks where {len(names)} are expected"
            f"{'' if numbered else f', and the names differ in {listed(odd)}'}: use the same landmarks throughout"
        )

    def _rearranged(self, order: list[int], names: tuple[str, ...], curves: tuple[Curve, ...]) -> Self:
        new = {old: index for index, old in enumerate(order)}
        kept = (c._replace(indices=tuple(new[i] for i in c.indices)) for c in self.curves if set(c.indices) <= set(new))
        return replace(
            self,
            items=self.items if order == list(range(len(self.names))) else tuple(x.rearranged(order) for x in self),
            names=names,
            edges=tuple((new[a], new[b]) for a, b in self.edges if a in new and b in new),
            curves=curves or tuple(kept),
        )

    def _with_curves(self, names: tuple[str, ...], curves: tuple[Curve, ...]) -> Self:
        """These labels' fixed landmarks, and their curves (if they have any) resampled to the given ones."""
        order, fixed = np.full(len(names), -1), Labels((), names, curves=curves).fixed
        order[fixed] = self._order(self.fixed, [names[index] for index in fixed])
        labels = self._rearranged(order.tolist(), names, curves)
        by_name = {curve.name: curve for curve in self.curves}
        named = sorted(by_name) == sorted(curve.name for curve in curves)
        for own, curve in zip([by_name[c.name] for c in curves] if named else self.curves, curves, strict=False):
            source, target = list(own.indices), list(curve.indices)
            for old, new in zip(self, labels, strict=True):
                line, trace = old.points[source], old.extra.get("traces", {}).get(own.name)
                if len(source) != len(target):  # From the trace itself, unless its points have been moved since.
                    unmoved = trace is not None and np.allclose(resample(trace, len(line), own.closed), line)
                    line = resample(trace if unmoved else line, len(target), own.closed)
                new.points[target] = line
                if new.unknown is not None:
                    new.unknown[target] = old.unknown is not None and old.unknown[source[0]]
        edges = dict.fromkeys([*labels.edges, *(edge for curve in curves for edge in curve.edges)])
        return replace(labels, edges=tuple(edges))

    @property
    def fixed(self) -> list[int]:
        """The indices of the landmarks that belong to no curve."""
        return sorted(set(range(len(self.names))).difference(*(curve.indices for curve in self.curves)))

    def by_image(self) -> dict[object, list[Label]]:
        """The objects of each image, in order of first appearance."""
        images: dict[object, list[Label]] = {}
        for label in self:
            images.setdefault(_image_key(label.image), []).append(label)
        return images

    def labelled(self) -> Self:
        """The labels that have at least one point."""
        return self[[not label.empty for label in self]]

    def require_images(self) -> None:
        """Refuse the labels, listing the files, unless all their images exist."""
        paths = dict.fromkeys(stored_file(label.image) for label in self if isinstance(label.image, Path))
        if lost := [path for path in paths if not os.path.exists(path)]:  # noqa: PTH110 - Path's raises on long names
            folder = next((up for up in lost[0].parents if all(path.is_relative_to(up) for path in lost)), None)
            names = [path.relative_to(folder) for path in lost] if folder else lost
            raise ImageError(
                f"{len(lost)} of {len(paths)} images were not found in {folder or 'their folders'}: {listed(names)}. "
                "Name their folder with --images (images= in Python)"
            )

    @property
    def extent(self) -> float:
        """The median width or height of the objects, whichever is larger; NaN if none has two points."""
        shapes = [label.points[label.present] for label in self]
        extents = [np.ptp(shape, axis=0).max() for shape in shapes if len(shape) > 1]
        return float(np.median(extents)) if extents else np.nan

    def require_pixels(self) -> None:
        """Refuse coordinates that are plainly not pixels."""
        if (extent := self.extent) < LEAST_EXTENT:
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
        for i, parts in paths.items() if not shared else ():  # On several Windows drives, each drive is a folder.
            paths[i] = (parts[0].strip(":\\/"), *parts[1:])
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


def _image_key(image: Path | Array) -> object:
    return os.path.realpath(image) if isinstance(image, Path) else id(image)
