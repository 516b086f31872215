"""What training learned about itself and about its labels."""

from dataclasses import dataclass
from typing import Literal

from aamkit.core.component import component


@component("suspect")
@dataclass(frozen=True)
class Suspect:
    """A label to check.

    Attributes:
        index: Its position in the label set.
        landmarks: The points in question.
        reason: Whether they seem to be swapped, or lie far from where the model puts them.
        pixels: How far the worst of them is from where it is expected.
    """

    index: int
    landmarks: tuple[int, ...]
    reason: Literal["swapped", "far"]
    pixels: float

    def explain(self, names: tuple[str, ...]) -> str:
        """What seems wrong, in words."""
        shown = [names[i] for i in self.landmarks]
        if self.reason == "swapped":
            return f"points {' and '.join(shown)} seem to be swapped"
        if len(shown) == 1:
            return f"point {shown[0]} is {self.pixels:.0f} pixels from where the model puts it"
        which = f"points {', '.join(shown)}" if len(shown) <= 4 else f"{len(shown)} points"
        return f"{which} are up to {self.pixels:.0f} pixels from where the model puts them"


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
        suspects: The labels that look wrong, worst first.
    """

    examples: int
    held_out: int = 0
    error: float | None = None
    relative_error: float | None = None
    symmetric: bool = False
    recipe: str = "{}"
    suspects: tuple[Suspect, ...] = ()
