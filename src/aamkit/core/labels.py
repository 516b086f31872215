"""Labelled images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.errors import LabelError
from aamkit.core.types import Array, Box, ImageSource


class Spacing(NamedTuple):
    """The width and height of one pixel, in `unit`."""

    x: float
    y: float
    unit: str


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


@dataclass(frozen=True, eq=False, repr=False)
class Labels(Sequence[Label]):
    """Labels of one kind of object, all with the same landmarks.

    Attributes:
        items: The labels, in the file's order.
        names: A name for each landmark.
        edges: Pairs of landmark indices that an outline or skeleton joins.
    """

    items: tuple[Label, ...]
    names: tuple[str, ...]
    edges: tuple[tuple[int, int], ...] = ()

    @classmethod
    def from_arrays(
        cls,
        images: Iterable[ImageSource],
        points: Iterable[ArrayLike],
        names: Sequence[str] | None = None,
        edges: Iterable[tuple[int, int]] = (),
    ) -> Self:
        """Labels from images (arrays or paths) and an (L, 2) array of x and y for each."""
        pictures = [image if isinstance(image, np.ndarray) else Path(image) for image in images]
        shapes = [np.array(shape, float) for shape in points]
        if not shapes or len(pictures) != len(shapes):
            raise LabelError(f"{len(pictures)} images and {len(shapes)} sets of points: give one set for each image")
        names = names or [f"p{i}" for i in range(len(shapes[0]))]
        return cls(tuple(map(Label, pictures, shapes)), tuple(names), tuple(edges))

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, index: int) -> Label: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Label | Self:
        return replace(self, items=self.items[index]) if isinstance(index, slice) else self.items[index]

    def __repr__(self) -> str:
        return f"<Labels: {len(self)} objects, {len(self.names)} landmarks>"
