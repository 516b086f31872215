"""What every fitter takes and gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, Self, TypeAlias

from aamkit.appearance.example import Example
from aamkit.fitters.loop import Schedule
from aamkit.shape.model import ShapeModel

if TYPE_CHECKING:
    from aamkit.appearance.model import AppearanceModel

Preset: TypeAlias = Literal["fast", "default", "accurate", "deep"]

# One start copes with an object turned this many degrees either way. Wider ranges get several starts.
START_REACH = 30.0
# More landmarks than this are taken to form dense outlines.
MANY_LANDMARKS = 100


class Fitter(Schedule, Protocol):
    """A frozen dataclass that moves a shape onto an image."""

    @property
    def finest(self) -> float:
        """The least step at which it samples the image, as a share of the object's size."""

    def variants(self) -> Iterator[Iterator[Self]]:
        """For each setting that held-out images should decide, this fitter with each of its values.

        All those fitters have the same settings to decide, in the same order.
        """


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What a fitter is trained from.

    Attributes:
        examples: Including the reflections of a symmetric object.
        shape: Trained on them.
        appearance: Trained on them.
        edges: The pairs of landmarks that outlines join; may be empty.
        turn: Degrees either way by which objects may be turned from their start; at most START_REACH.
        preset: The balance of speed and accuracy.
        seed: For everything random.
        effort: The share of the usual training to do; less than 1 for a draft, which only fits held-out images.
        tuned: For the final fitter, the draft whose variant did best on held-out images: take its settings.
        tuned_effort: The effort with which that was trained.
        jobs: How many threads training may use. The result must not depend on it.
        progress: To be told the share of this fitter's training that is done.
    """

    examples: list[Example]
    shape: ShapeModel
    appearance: "AppearanceModel"
    edges: tuple[tuple[int, int], ...]
    turn: float
    preset: Preset
    seed: int
    effort: float = 1.0
    tuned: Fitter | None = None
    tuned_effort: float = 1.0
    jobs: int = 1
    progress: Callable[[float], None] = lambda share: None
