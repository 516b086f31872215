"""A trained model, and fitting it to images."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from aamkit.appearance.combined import CombinedModel
from aamkit.appearance.model import AppearanceModel
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_indices
from aamkit.core.errors import OptionError
from aamkit.core.fit import Fit, Step
from aamkit.core.limits import MAX_COORDINATE
from aamkit.core.pixels import to_grey, to_rgb
from aamkit.core.sketch import sketch
from aamkit.core.summary import Summary
from aamkit.core.types import Array, Box, ImageSource, PathName
from aamkit.finding.finder import Finder, Place
from aamkit.finding.search import search
from aamkit.finding.verifier import Verifier
from aamkit.fitters import AnyFitter, MethodName
from aamkit.fitters.protocol import LOOSE, START_REACH, Preset, Refined, Weights
from aamkit.io import modelfile
from aamkit.io.images import load_image, read_spacing
from aamkit.io.output import atomic
from aamkit.shape.model import ShapeModel, Votes
from aamkit.shape.procrustes import bounding_box
from aamkit.shape.structure import Structure
from aamkit.shape.symmetry import misfit

# A fit at least this confident ends the trying of further starts.
SURE = 0.8
# Further starts for a box whose fit is not sure: moves in x and y as shares of its sides, and its scale.
NUDGES = ((0.0, 0.0, 0.8), (0.0, 0.0, 1.25), (-0.15, 0.0, 1.0), (0.15, 0.0, 1.0), (0.0, -0.15, 1.0), (0.0, 0.15, 1.0))
# An object that turns by more degrees than this may fit well backwards. So the finder scores the starts, and
# those within this margin of the best compete.
SIDEWAYS, RIVALRY = 90.0, 0.2
REFLECT = np.array([-1.0, 1.0])

Start: TypeAlias = tuple[Array, bool]
"""(L, 2) points, and whether they are of the mirror image, in which case x is negated."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that is known of one kind of object. It never changes, and is safe to share between threads.

    Attributes:
        names: Of the landmarks.
        edges: The pairs of landmarks that outlines join.
        shape: How the landmarks vary.
        appearance: How the picture under them varies.
        combined: How the two vary together.
        fitter: Moves a shape onto an image.
        finder: Proposes where the object is.
        verifier: Says how sure a fit is.
        structure: The 3D shape, if one was asked for.
        rotation: Degrees either way that it copes with.
        mirror: Whether it also looks for the object's mirror image.
        method: The kind of fitter.
        preset: The balance of speed and accuracy that it was trained for.
        summary: Its held-out error, and labels that looked wrong.
    """

    names: tuple[str, ...]
    edges: tuple[tuple[int, int], ...]
    shape: ShapeModel
    appearance: AppearanceModel
    combined: CombinedModel
    fitter: AnyFitter
    finder: Finder
    verifier: Verifier
    structure: Structure | None
    rotation: float
    mirror: bool
    method: MethodName
    preset: Preset
    summary: Summary

    def __post_init__(self) -> None:
        count = len(self.shape.mean)
        require(len(self.names) == count == len(self.fitter.shape.mean), "the parts differ in their landmarks")
        require_indices("the edges", np.array(self.edges), count)
        require(0 <= self.rotation <= 180, "the rotation is not between 0 and 180 degrees")

    def fit(
        self, image: ImageSource, box: Box | None = None, start: ArrayLike | None = None, *, steps: bool = False
    ) -> Fit:
        """Place the landmarks on one object.

        Args:
            image: A path, or a grey, RGB or RGBA array.
            box: Left, top, width and height of a loose box round the landmarks.
            start: (L, 2) points to start from, of which some may be NaN. With neither, the image is searched.
            steps: Record each iteration in `Fit.steps`.

        Returns:
            With a box or a start, always the best estimate. After a search that found nothing, NaN points.
        """
        if box is not None and start is not None:
            raise OptionError("give a box or a start, not both")
        pixels = load_image(image)
        if box is not None:
            fit = self._fit_box(pixels, _checked_box(box), steps)
        elif start is not None:
            fit = self._fit_from(pixels, *self.whole_start(start), steps)
        else:
            fit = next(iter(self._search(pixels, False, steps)), None) or self.nothing()
        return fit if pixels is image else replace(fit, spacing=read_spacing(image))

    def find(self, image: ImageSource) -> list[Fit]:
        """Every instance in an image, the most confident first."""
        spacing = read_spacing(image)
        return [replace(fit, spacing=spacing) for fit in self._search(load_image(image), True, False)]

    def project(self, image: ImageSource, points: ArrayLike) -> Array:
        """The parameters, in the combined model, of the object that lies at these points."""
        whole, mirrored = self.whole_start(points)
        pyramid = self.pyramid(load_image(image), bounding_box(whole))
        return self.combined.project(*((pyramid.mirrored(), whole * REFLECT) if mirrored else (pyramid, whole)))

    def render(self, parameters: Array, size: int = 256) -> tuple[Array, Array]:
        """An RGBA picture of the instance with these combined parameters, and its points."""
        return self.combined.render(parameters, size)

    def save(self, path: PathName) -> None:
        """Write the model as one safetensors file, atomically."""
        with atomic(path) as temporary:
            temporary.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        """What `save` writes. It is the same for equal models."""
        return modelfile.to_bytes(self)

    @classmethod
    def from_bytes(cls, data: bytes, name: object = "the data") -> Self:
        """The model that `to_bytes` gave. `name` stands for it in messages."""
        return modelfile.from_bytes(cls, data, name)

    def pyramid(self, image: Array, box: Box | None = None) -> Pyramid:
        """As much of an image as it takes to fit an object in a box; all of it for no box."""
        step = max(box[2], box[3]) * self._finest if box else 0.0
        return Pyramid.of(image, box, step, self.appearance.colour)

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
        """The fitter's `refine` and then, with a 3D shape, one more step that its projection constrains."""
        refined = self.fitter.refine(pyramid, start, prior, weights, spread=spread, steps=steps)
        if self.structure is None:
            return refined
        solid = self.structure.votes(refined.points, refined.precision)
        return self.fitter.refine(pyramid, refined.points, solid.joined(prior), weights, spread=0.0, steps=steps)

    def describe(
        self, pyramid: Pyramid, refined: Refined, mirrored: bool = False, weights: Weights | None = None
    ) -> Fit:
        """A refined shape with its confidence, radii and pose. One from a mirrored pyramid is reflected back."""
        confidence, found, radius, likelihood = self.verifier.assess(
            self.shape, self.appearance, pyramid, refined, weights
        )
        points = refined.points * REFLECT if mirrored else refined.points
        if self.structure is None:
            return Fit(points, radius, likelihood, confidence, found, mirrored)
        pose, points3d = self.structure.locate(refined.points, None if weights is None else weights.points)
        if mirrored:
            pose = replace(pose, yaw=-pose.yaw, roll=-pose.roll, camera=pose.camera * REFLECT[:, None])
            points3d = points3d * (-1, 1, 1)
        return Fit(points, radius, likelihood, confidence, found, mirrored, pose, points3d)

    def nothing(self) -> Fit:
        """The fit that says that the object is not there."""
        count = len(self.names)
        return Fit(np.full((count, 2), np.nan), np.full(count, np.nan), np.zeros(count), 0.0, False)

    def whole_start(self, start: ArrayLike) -> tuple[Array, bool]:
        """Given points with the missing ones filled in, and whether they are of the mirror image."""
        try:
            points = np.array(start, float)
        except (TypeError, ValueError):
            points = np.empty(0)
        if points.shape != self.shape.mean.shape:
            raise OptionError(f"the start is not {len(self.names)} pairs of numbers: give x and y for each landmark")
        known = points[~np.isnan(points).any(1)]
        if not len(known) or not (abs(known) <= MAX_COORDINATE).all() or not np.ptp(known, axis=0).any():
            raise OptionError("the start has no extent, or is not finite: give two different points or more")
        mirrored = self.mirror and bool(misfit(points * REFLECT, self.shape.mean) < misfit(points, self.shape.mean))
        hand = REFLECT if mirrored else 1.0
        return self.shape.complete(points * hand) * hand, mirrored

    @property
    def recipe(self) -> dict[str, Any]:
        """The options with which `train` makes a model like this one."""
        return dict(json.loads(self.summary.recipe))

    def __repr__(self) -> str:
        error = "" if self.summary.error is None else f", held-out error {self.summary.error:.2f} pixels"
        return f"<Model: {self.method}, {len(self.names)} landmarks, {self.summary.examples} examples{error}>"

    def _repr_html_(self) -> str:
        return sketch(repr(self), self.shape.mean, self.edges)

    @cached_property
    def _finest(self) -> float:
        return min(self.fitter.finest, self.appearance.finest)

    @cached_property
    def _turned(self) -> Array:
        """(A, L, 2) mean shapes that cover the range of rotation, upright first, in centred boxes of diagonal 1."""
        count = math.ceil(self.rotation / START_REACH * 1.25) if self.rotation > START_REACH else 1
        count += self.rotation < 180 and not count % 2
        angles = sorted((2 * self.rotation / count * (i - count // 2) for i in range(count)), key=abs)
        return np.array([self.shape.place((-0.5, 0.0, 1.0, 0.0), angle) for angle in angles])

    def _search(self, image: Array, every: bool, steps: bool) -> list[Fit]:
        image = to_rgb(image) if self.appearance.colour else to_grey(image)
        return search(self.finder, image, partial(self._fit_from, image, steps=steps), every)

    def _fit_from(self, image: Array, start: Array, mirrored: bool, steps: bool) -> Fit:
        return self._attempt(
            self.pyramid(image, bounding_box(start)), start * REFLECT if mirrored else start, mirrored, steps
        )

    def _attempt(self, pyramid: Pyramid, start: Array, mirrored: bool, steps: bool) -> Fit:
        """One fit. If it is of the mirror image, the start has x negated."""
        pyramid = pyramid.mirrored() if mirrored else pyramid
        history = [Step(start, math.nan)] if steps else None
        fit = self.describe(pyramid, self.refine(pyramid, start, steps=history), mirrored)
        if history is None:
            return fit
        return replace(fit, steps=tuple(Step(p * REFLECT if mirrored else p, cost) for p, cost in history))

    def _fit_box(self, image: Array, box: Box, steps: bool) -> Fit:
        pyramid, fits = self.pyramid(image, box), []
        for starts in self._rounds(pyramid, box):
            fits += [self._attempt(pyramid, start, mirrored, steps) for start, mirrored in starts]
            best = max(fits, key=lambda fit: fit.confidence)
            if best.confidence >= SURE:
                break
        return best

    def _rounds(self, pyramid: Pyramid, box: Box) -> Iterator[list[Start]]:
        """Lists of starts for a box, to be tried until a fit is sure."""
        if self.rotation > SIDEWAYS:
            yield from self._ranked(pyramid, self._starts(box, self._turned))
        else:
            yield self._starts(box, self._turned[:1])
            yield self._starts(box, self._turned[1:])
        left, top, width, height = box
        for dx, dy, scale in NUDGES if self.summary.held_out else ():
            x, y = left + width * (dx + (1 - scale) / 2), top + height * (dy + (1 - scale) / 2)
            shapes = self._turned if self.rotation > SIDEWAYS else self._turned[:1]
            yield self._starts((x, y, width * scale, height * scale), shapes)

    def _starts(self, box: Box, shapes: Array) -> list[Start]:
        left, top, width, height = box
        x, y, scaled = left + width / 2, top + height / 2, shapes * math.hypot(width, height)
        hands = [((x, y), False), ((-x, y), True)][: 1 + self.mirror]
        return [(start, side) for middle, side in hands for start in scaled + middle]

    def _ranked(self, pyramid: Pyramid, starts: list[Start]) -> list[list[Start]]:
        """The starts that the finder likes best, then the runner-up, and then the rest."""
        places = [Place(0.0, *self.finder.window.place_of(*self.shape.pose(start)), side) for start, side in starts]
        scores = [place.score for place in self.finder.align(pyramid, places, 0)]
        ranked, least = [starts[i] for i in np.argsort(scores)[::-1]], max(scores) - RIVALRY
        rivals = max(sum(score > least for score in scores), 1)
        return [ranked[:rivals], ranked[rivals : rivals + 1], ranked[rivals + 1 :]]


def _checked_box(box: Box) -> Box:
    try:
        left, top, width, height = map(float, box)
    except (TypeError, ValueError):
        raise OptionError(f"the box {box!r} is not four numbers: give left, top, width and height") from None
    if not (
        width >= 0 and height >= 0 and width + height > 0 and abs(left) + abs(top) + width + height < MAX_COORDINATE
    ):
        raise OptionError(f"the box {box!r} is empty or not finite: give left, top, width and height in pixels")
    return left, top, width, height


def load(path: PathName) -> Model:
    """Read a model that `Model.save` wrote. No code in the file is ever run."""
    return Model.from_bytes(modelfile.read_bytes(path), path)
