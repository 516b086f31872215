"""A labelled object as training sees it."""

from dataclasses import dataclass, replace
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
        relabelled: Whether it is the reflection of a symmetric object, with each landmark in its counterpart's place.
        unknown: (L,) the landmarks that its label file never had. Other unlabelled ones are not to be seen.
    """

    pyramid: Pyramid
    scene: Pyramid
    points: Array
    known: Array
    index: int
    group: int
    relabelled: bool = False
    unknown: Array | None = None

    @property
    def hidden(self) -> Array:
        """(L,) the points that a labeller left out."""
        return ~self.known if self.unknown is None else ~self.known & ~self.unknown

    def mirrored(self, partners: Array | None = None) -> Self:
        """The mirror image. For a symmetric object, `partners` gives each landmark's counterpart."""
        other = replace(
            self, pyramid=self.pyramid.mirrored(), scene=self.scene.mirrored(), points=self.points * (-1, 1)
        )
        if partners is None:
            return other
        known, unknown = self.known[partners], None if self.unknown is None else self.unknown[partners]
        return replace(other, points=other.points[partners], known=known, relabelled=True, unknown=unknown)
