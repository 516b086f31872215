"""What training learned about itself and about its labels."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from aamkit.core.component import component

Mistake: TypeAlias = Literal["shifted", "scaled", "flipped", "order", "sides"]
MISTAKES: dict[str, str] = {
    "shifted": "the points lie {pixels:.0f} pixels from the object",
    "scaled": "the points seem to be on another scale than the image",
    "flipped": "the points seem to be upside down or mirrored",
    "order": "the points seem to be in another order",
    "sides": "left and right seem to be exchanged",
}


@component("suspect")
@dataclass(frozen=True)
class Suspect:
    """A label to check.

    Attributes:
        index: Its position in the label set.
        landmarks: The points in question.
        reason: A few points are "swapped" or "far" from where the model puts them. Any other reason makes the whole
            label wrong.
        pixels: How far they are from where they are expected.

    Example:
        >>> aamkit.Suspect(3, (0, 1), "swapped", 12.0).explain(("snout", "tail"))
        'points snout and tail seem to be swapped'
    """

    index: int
    landmarks: tuple[int, ...]
    reason: Literal["swapped", "far", "shifted", "scaled", "flipped", "order", "sides"]
    pixels: float

    @property
    def left_out(self) -> bool:
        """Whether the model was trained without this label."""
        return self.reason in MISTAKES

    def explain(self, names: tuple[str, ...]) -> str:
        """What seems wrong, in words."""
        if self.left_out:
            return MISTAKES[self.reason].format(pixels=self.pixels) + " (left out of training)"
        shown = [names[i] for i in self.landmarks]
        if self.reason == "swapped":
            return f"points {' and '.join(shown)} seem to be swapped"
        if len(shown) == 1:
            return f"point {shown[0]} is {self.pixels:.0f} pixels from where the model puts it"
        which = f"points {', '.join(shown)}" if len(shown) <= 4 else f"{len(shown)} points"
        return f"{which} are up to {self.pixels:.0f} pixels from where the model puts them"


@component("coverage")
@dataclass(frozen=True)
class Coverage:
    """The range of the labelled objects. The held-out error says nothing of objects outside it.

    Attributes:
        degrees: The narrowest arc that holds all their angles.
        smallest: Their least size in pixels,
        largest: and their greatest.
        near_duplicates: How many of them look almost the same as another, and were held out with it.
    """

    degrees: float
    smallest: float
    largest: float
    near_duplicates: int


@component("summary")
@dataclass(frozen=True)
class Summary:
    """How a model was trained, and what to expect of it.

    Attributes:
        examples: The number of labelled objects that it learned from.
        held_out: How many of them were fitted by draft models that had not seen them; 0 if there were too few.
        error: Their mean distance from the labels in pixels, fitted from loose boxes.
        relative_error: The same as a share of the object's size.
        symmetric: Whether the object is its own mirror image, so that reflections served as further examples.
        recipe: The options of `train`, as JSON.
        suspects: The labels that look wrong: those that were left out, and then the others, worst first.
        coverage: The angles and sizes of the labels; None if the model's file does not say.

    Example:
        >>> model.summary.held_out == model.summary.examples, model.summary.suspects
        (True, ())
    """

    examples: int
    held_out: int = 0
    error: float | None = None
    relative_error: float | None = None
    symmetric: bool = False
    recipe: str = "{}"
    suspects: tuple[Suspect, ...] = ()
    coverage: Coverage | None = None
