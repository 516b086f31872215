"""What every fitter takes and gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.fit import Step
from aamkit.core.types import Array
from aamkit.shape.model import ShapeModel, Votes
from aamkit.shape.procrustes import as_complex, bounding_box

if TYPE_CHECKING:
    from aamkit.appearance.model import AppearanceModel

Preset: TypeAlias = Literal["fast", "default", "accurate"]

# How far a start made from a loose box lies from the truth, as a share of the object's size.
LOOSE = 0.1
# A loose box: the deviation of its middle as a share of its mean side, and of the logarithm of its scale.
BOX_SHIFT, BOX_SCALE = 0.05, 0.07
# One start copes with an object turned this many degrees either way. Wider ranges get several starts.
START_REACH = 30.0
# More landmarks than this are taken to form dense outlines.
MANY_LANDMARKS = 100
# What kernels take for the weights of points when nothing is hidden.
ALL_TRUSTED = np.empty(0)


class Weights(NamedTuple):
    """How far to trust each part of the image, from 0 (hidden) to 1.

    Attributes:
        points: (L,) for the surroundings of each landmark.
        pixels: For each pixel of the patch of the model's appearance.
    """

    points: Array
    pixels: Array


class Refined(NamedTuple):
    """A fitter's result.

    Attributes:
        points: (L, 2) pixels.
        precision: (L, 2, 2) inverse covariance of each point, right up to a factor that calibration finds.
        cost: Positive, and lower for a better fit. It does not depend on the object's size or contrast.
    """

    points: Array
    precision: Array
    cost: float


class Fitter(Protocol):
    """A frozen dataclass that moves a shape onto an image."""

    @property
    def finest(self) -> float:
        """The least step at which it samples the image, as a share of the object's size."""

    def refine(
        self,
        pyramid: Pyramid,
        start: Array,
        prior: Votes | None = None,
        weights: Weights | None = None,
        *,
        spread: float = LOOSE,
        steps: list[Step] | None = None,
    ) -> Refined:
        """Fit from a start.

        Args:
            pyramid: The image.
            start: (L, 2) float64, C-contiguous, with no point missing.
            prior: What is known of the points besides the image and the shape model.
            weights: What is hidden.
            spread: How far off the start may be, as a share of the object's size. Coarser stages are skipped.
            steps: A list to which each iteration is appended.
        """

    def variants(self) -> Iterator[Iterator[Self]]:
        """For each setting that held-out images should decide, this fitter with each of its values."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """What a fitter is trained from.

    Attributes:
        examples: Including the reflections of a symmetric object.
        shape: Trained on them.
        appearance: Trained on them.
        edges: The pairs of landmarks that outlines join; may be empty.
        turn: Degrees either way by which objects may be turned from their start; at most START_REACH.
        preset: The balance of speed and accuracy.
        seed: For everything random.
        draft: Whether the result only serves to fit held-out images, so that training may be shorter.
        tuned: For the final fitter, the draft whose variant did best on held-out images: take its settings.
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
    draft: bool = False
    tuned: Fitter | None = None
    jobs: int = 1
    progress: Callable[[float], None] = lambda share: None


def loose_start(shape: ShapeModel, points: Array, turn: float, rng: np.random.Generator, slack: float = 1.0) -> Array:
    """The start that a loose box round whole `points` gives, up to `turn` degrees from their angle.

    `slack` multiplies the box's errors.
    """
    left, top, width, height = bounding_box(points)
    dx, dy = rng.normal(0, slack * BOX_SHIFT * (width + height) / 2, 2)
    scale = np.exp(rng.normal(0, slack * BOX_SCALE))
    box = (left + dx + width * (1 - scale) / 2, top + dy + height * (1 - scale) / 2, width * scale, height * scale)
    angle = np.angle(np.vdot(as_complex(shape.mean), as_complex(points)), deg=True)
    return shape.place(box, angle + rng.triangular(-1, 0, 1) * turn)
