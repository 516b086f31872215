"""A trained model, and fitting it to images."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from aamkit.appearance.combined import CombinedModel
from aamkit.appearance.model import AppearanceModel
from aamkit.appearance.pyramid import Pyramid
from aamkit.core.checks import require, require_indices
from aamkit.core.component import component
from aamkit.core.curves import Curve, space_evenly
from aamkit.core.errors import ImageError, OptionError
from aamkit.core.fit import REFLECT, Fit, Pose, Step
from aamkit.core.limits import MAX_COORDINATE
from aamkit.core.measures import Measure
from aamkit.core.pixels import Mix, checked, to_grey, to_rgb
from aamkit.core.sketch import sketch
from aamkit.core.summary import Summary
from aamkit.core.types import Array, Box, ImageSource, PathName
from aamkit.finding.box import BoxStarts, Start, checked_box
from aamkit.finding.choice import Choice
from aamkit.finding.finder import Finder
from aamkit.finding.search import Wanted, finest_step, search
from aamkit.finding.verifier import Verifier
from aamkit.fitters import AnyFitter, MethodName
from aamkit.fitters.loop import LOOSE, Estimate, Stage, Weights, refine
from aamkit.fitters.protocol import Preset
from aamkit.io import modelfile
from aamkit.io.images import image_size, load_image, read_reduced, read_spacing
from aamkit.io.output import atomic
from aamkit.kernels.pyramid import LEAST_STEP
from aamkit.shape.model import ShapeModel, Votes
from aamkit.shape.procrustes import bounding_box
from aamkit.shape.shrinkage import Shrinkage
from aamkit.shape.structure import Structure
from aamkit.shape.symmetry import misfit

# A fit at least this confident ends the trying of further starts.
SURE = 0.8
# A pinned point is a vote with this deviation, as a share of the object's size.
PIN_DEVIATION = 1e-4
FACE = Path(__file__).parent / "models" / "face.aam"


@component("model")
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
        curves: The runs of landmarks that are spaced evenly along a line.
        measures: The distances, angles, ratios and areas that its tables hold.
        choice: Which object `fit` takes from an image that shows several.
        shrinkage: Undoes the fits' pull towards the mean shape.
        mix: The weights of red, green and blue, and a constant, that it sees in place of brightness.

    Example:
        >>> model = aamkit.load("model.aam")
        >>> model.method, len(model.find(labels[0].image))
        ('cascade', 1)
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
    curves: tuple[Curve, ...] = ()
    measures: tuple[Measure, ...] = ()
    choice: Choice = field(default_factory=Choice)
    shrinkage: Shrinkage | None = None
    mix: Mix | None = None

    def __post_init__(self) -> None:
        count = len(self.shape.mean)
        require(len(self.names) == count == len(self.fitter.shape.mean), "the parts differ in their landmarks")
        require_indices("the edges", np.array(self.edges), count)
        used = [i for curve in self.curves for i in curve.indices] + [i for m in self.measures for i in m.landmarks]
        require_indices("the curves and measures", np.array(used), count)
        require(0 <= self.rotation <= 180, "the rotation is not between 0 and 180 degrees")

    def fit(
        self,
        image: ImageSource,
        box: Box | None = None,
        start: ArrayLike | None = None,
        *,
        pinned: ArrayLike | None = None,
        steps: bool = False,
    ) -> Fit:
        """Place the landmarks on one object.

        Args:
            image: A path, or a grey, RGB or RGBA array.
            box: Left, top, width and height of a loose box round the landmarks.
            start: (L, 2) points to start from, of which some may be NaN. With neither, the image is searched.
            pinned: (L, 2) points that are known, and NaN for the rest. They come back unchanged, and the others are
                fitted given them.
            steps: Record each iteration in `Fit.steps`.

        Returns:
            With a box or a start, always the best estimate. After a search that found nothing, NaN points.

        Example:
            >>> fit = model.fit(labels[0].image)
            >>> known = np.full_like(fit.points, np.nan)
            >>> known[0] = labels[0].points[0]
            >>> again = model.fit(labels[0].image, start=fit.points, pinned=known)
            >>> fit.found, bool((again.points[0] == known[0]).all())
            (True, True)
        """
        if box is not None and start is not None:
            raise OptionError("give a box or a start, not both")
        pins = None if pinned is None else self._checked_points(pinned, "pinned")
        if box is not None:
            fit = self._fit_box(self.usable(load_image(image)), checked_box(box), steps, pins)
        elif start is not None:
            fit = self._fit_from(self.usable(load_image(image)), *self.whole_start(start), steps, pins)
        elif pins is None or np.isnan(pins).all():
            fits = self._search(image, "one" if self.choice.rule == "best" else "rivals", steps)
            fits = self.choice.ranked(fits, image_size(image)[::-1]) if len(fits) > 1 else fits
            fit = fits[0] if fits else self.nothing()
        else:
            fit = self._search_pinned(load_image(image), steps, pins)
        return fit if isinstance(image, np.ndarray) else replace(fit, spacing=read_spacing(image))

    def find(self, image: ImageSource, *, rivals: bool = False) -> list[Fit]:
        """Every instance in an image, the most confident first.

        With `rivals`, only the best and those that look about as good, which takes little longer than `fit`.
        """
        fits, spacing = self._search(image, "rivals" if rivals else "all", False), read_spacing(image)
        return [replace(fit, spacing=spacing) for fit in fits] if spacing else fits

    def project(self, image: ImageSource, points: ArrayLike) -> Array:
        """The parameters, in the combined model, of the object that lies at these points."""
        whole, mirrored = self.whole_start(points)
        pyramid = self.pyramid(self.usable(load_image(image)), bounding_box(whole))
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

    def usable(self, image: Array) -> Array:
        """The image, unless it is grey and the model needs colour."""
        if self.mix and checked(image).ndim == 2:
            raise ImageError(
                "the image is grey, and this model tells its object by colour: "
                "give a colour image, or train with --no-colour (colour=False)"
            )
        return image

    def pyramid(self, image: Array, box: Box | None = None) -> Pyramid:
        """As much of an image as it takes to fit an object in a box; all of it for no box."""
        step = max(box[2], box[3]) * self._finest if box else 0.0
        return Pyramid.of(image, box, step, self.appearance.colour, self.mix)

    def refine(
        self,
        pyramid: Pyramid,
        start: Array,
        cues: Sequence[Stage | Votes] = (),
        weights: Weights | None = None,
        *,
        spread: float = LOOSE,
        steps: list[Step] | None = None,
    ) -> Estimate:
        """`aamkit.fitters.loop.refine` with this model's fitter, and with its 3D shape as one more cue."""
        return refine(self.fitter, pyramid, start, (*cues, *self._own_cues), weights, spread=spread, steps=steps)

    def describe(
        self, pyramid: Pyramid, estimate: Estimate, mirrored: bool = False, weights: Weights | None = None
    ) -> Fit:
        """An estimate with its confidence, radii and pose. One from a mirrored pyramid is reflected back."""
        verdict = self.verifier.assess(self.shape, self.appearance, pyramid, estimate, weights)
        solid = self.structure.locate(estimate.points, weights and weights.points) if self.structure else (None, None)
        points = self.shrinkage.undone(estimate.points) if self.shrinkage else estimate.points
        points = space_evenly(points, self.curves) if self.curves else points
        fit = Fit(
            points,
            verdict.radius,
            verdict.likelihood * self.familiarity(solid[0]),
            verdict.confidence,
            verdict.found,
            False,
            *solid,
        )
        return fit.reflected() if mirrored else fit

    def familiarity(self, pose: Pose | None) -> float:
        """The factor on the likelihoods of a fit with this pose. See `Structure.familiarity`."""
        return self.structure.familiarity(pose) if self.structure and pose else 1.0

    def nothing(self) -> Fit:
        """The fit that says that the object is not there."""
        count = len(self.names)
        return Fit(np.full((count, 2), np.nan), np.full(count, np.nan), np.zeros(count), 0.0, False)

    def whole_start(self, start: ArrayLike) -> tuple[Array, bool]:
        """Given points with the missing ones filled in, and whether they are of the mirror image."""
        points = self._checked_points(start, "the start")
        if not _has_extent(points):
            raise OptionError("the start has no extent: give two different points or more")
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
    def _box_starts(self) -> BoxStarts:
        return BoxStarts(self.fitter, self.finder, self.rotation, self.mirror)

    @cached_property
    def _own_cues(self) -> tuple[Stage, ...]:
        """The 3D shape's votes, which join in for the last stage."""
        if (solid := self.structure) is None:
            return ()
        return (Stage(lambda _, points, weights: (solid.votes(points, weights and weights.points), 0.0), reach=0.0),)

    def _search(self, image: ImageSource, wanted: Wanted, steps: bool) -> list[Fit]:
        """The objects in an image. A large JPEG is decoded in full only if one of them is small enough to need that."""
        pixels, size, step, (x, y) = read_reduced(image, self._shrink)
        if step > 1:
            small = Pyramid.of(pixels).seen_from(1 / step, 1 / step, -x / step, -y / step)

            def fit_small(start: Array, mirrored: bool) -> Fit:
                return self._fit_start(small, Start(start * REFLECT if mirrored else start, mirrored), steps, None)

            fits = search(self.finder, small, size, fit_small, wanted)
            if all(max(bounding_box(fit.points)[2:]) * self._finest >= LEAST_STEP * step for fit in fits):
                return fits
            pixels = load_image(image)
        grey = to_grey(self.usable(pixels), mix=self.mix)
        fit = partial(self._fit_from, to_rgb(pixels) if self.appearance.colour else grey, steps=steps, pinned=None)
        return search(self.finder, Pyramid.of(grey, step=finest_step(self.finder, size)), size, fit, wanted)

    def _shrink(self, size: tuple[int, int]) -> float:
        """How many times smaller an image of this width and height may be, at no loss to an object of a usual size."""
        fitted = self.finder.least_share * max(size) * self._finest
        return 1.0 if self.mix or self.appearance.colour else min(fitted, finest_step(self.finder, size)) / LEAST_STEP

    def _search_pinned(self, image: Array, steps: bool, pinned: Array) -> Fit:
        """The find that lies at the pins or, without one, the shape that they suggest."""
        gaps = [(np.nanmean(abs(fit.points - pinned)), fit) for fit in self._search(image, "all", False)]
        gap, nearest = min(gaps, key=lambda pair: pair[0], default=(math.inf, None))
        if nearest and gap < np.ptp(nearest.points, axis=0).max() / 2:
            return self._fit_from(image, nearest.points, nearest.mirrored, steps, pinned)
        if _has_extent(pinned):
            return self._fit_from(image, *self.whole_start(pinned), steps, pinned)
        return self.nothing().with_pins(pinned)

    def _fit_from(self, image: Array, start: Array, mirrored: bool, steps: bool, pinned: Array | None) -> Fit:
        pyramid = self.pyramid(image, bounding_box(start))
        return self._fit_start(pyramid, Start(start * REFLECT if mirrored else start, mirrored), steps, pinned)

    def _fit_box(self, image: Array, box: Box, steps: bool, pinned: Array | None) -> Fit:
        pyramid, fits = self.pyramid(image, box), []
        for starts in self._box_starts.rounds(pyramid, box, self.verifier.calibrated):
            fits += [self._fit_start(pyramid, start, steps, pinned) for start in starts]
            # Among fits that are all rejected, confidence says less than the order of their starts.
            best = max(fits, key=lambda fit: fit.found * fit.confidence)
            if best.confidence >= SURE:
                break
        return best

    def _fit_start(self, pyramid: Pyramid, start: Start, steps: bool, pinned: Array | None) -> Fit:
        pyramid, history = pyramid.mirrored() if start.mirrored else pyramid, [Step(start.points, math.nan)]
        cues = []
        if pinned is not None:
            deviation = PIN_DEVIATION * self.shape.size(start.points)
            cues.append(Votes.round(pinned * REFLECT if start.mirrored else pinned, deviation))
        estimate = self.refine(pyramid, start.points, cues, steps=history if steps else None)
        fit = self.describe(pyramid, estimate)
        fit = replace(fit, steps=tuple(history)) if steps else fit
        fit = fit.reflected() if start.mirrored else fit
        return fit if pinned is None else fit.with_pins(pinned)

    def _checked_points(self, points: ArrayLike, what: str) -> Array:
        try:
            checked = np.array(points, float)
        except (TypeError, ValueError):
            checked = np.empty(0)
        if checked.shape != self.shape.mean.shape:
            raise OptionError(f"{what} is not {len(self.names)} pairs of numbers: give x and y for each landmark")
        if (abs(checked) > MAX_COORDINATE).any():
            raise OptionError(f"{what} is not finite: give pixels, and NaN for points that are not known")
        checked[np.isnan(checked).any(1)] = np.nan
        return checked


def _has_extent(points: Array) -> bool:
    return max(bounding_box(points)[2:]) > 0


def load(path: PathName) -> Model:
    """Read a model that `Model.save` wrote. No code in the file is ever run.

    "face" gives the face model that comes with aamkit, unless a file has that name.

    Example:
        >>> model.save("copy.aam")
        >>> aamkit.load("copy.aam").names == model.names
        True
    """
    source = FACE if str(path) == "face" and not Path(path).is_file() else path
    return Model.from_bytes(modelfile.read_bytes(source), path)
