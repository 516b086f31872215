"""A labelled object as training sees it."""

from dataclasses import dataclass
from typing import Self

from aamkit.appearance.pyramid import Pyramid
from aamkit.core.types import Array


@dataclass(frozen=True, eq=False)
class Example:
    """One object, in its image's coordinates (with x negated, if it was reflected to match the others).

    Attributes:
        pyramid: The object and its surroundings.
        scene: The whole image, shrunk. It may show further objects, labelled or not.
        points: (L, 2), with missing points filled in by the shape model.
        known: (L,) which points were labelled.
        index: The label's position in the label set.
        group: Examples of one group are alike (the same subject, or reflections), and are held out together.
    """

    pyramid: Pyramid
    scene: Pyramid
    points: Array
    known: Array
    index: int
    group: int

    def mirrored(self, partners: Array | slice = slice(None)) -> Self:
        """The mirror image. For a symmetric object, `partners` gives each landmark's counterpart."""
        points, known = self.points[partners] * (-1, 1), self.known[partners]
        return type(self)(self.pyramid.mirrored(), self.scene.mirrored(), points, known, self.index, self.group)
