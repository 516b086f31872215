"""Labels that look wrong: swapped points, and points far from where the other labels and the image put them."""

from collections.abc import Iterator

import numpy as np

from aamkit.appearance.example import Example
from aamkit.core.summary import Suspect
from aamkit.core.types import Array
from aamkit.model import Model
from aamkit.shape.model import ShapeModel, pose_columns
from aamkit.shape.procrustes import align, as_complex, as_points
from aamkit.shape.symmetry import misfit, pairings
from aamkit.training.heldout import Fold

# Fewer labels than this do not show what is usual.
LEAST_LABELS = 8
# A point is odd at this many times its usual distance from where the other points put it. At the first multiple the
# image must confirm it.
ODD, VERY_ODD = 5.0, 13.0
# The image speaks against a point that lies so many radii from a fit, in an odd shape and in a usual one.
ODD_RADII, USUAL_RADII = 3.5, 5.5
# That fit must be this confident.
SURE = 0.9
# Smaller mistakes than this share of the object's size are not told from the labeller's own choices.
LEAST_GAP = 0.04
# Swapping two points explains a shape if it leaves this share of its squared distance from the usual.
EXPLAINED = 0.3
# Only so many labels are fitted: the odd ones first, then those that were held out.
MOST_FITS = 400


def suspects(folds: list[Fold], model: Model, examples: list[Example]) -> tuple[Suspect, ...]:
    """The labels that look wrong, worst first.

    Args:
        folds: Drafts, each with the examples that it has not seen.
        model: The finished model, with its calibrated verifier.
        examples: One for each label.
    """
    if len(examples) < LEAST_LABELS:
        return ()
    drafts = {example.index: draft for draft, unseen in folds for example in unseen}
    usual = _Usual(model.shape, examples)
    oddness = usual.oddness.max(1)
    held = [example.index in drafts for example in examples]
    found = []
    for n in np.lexsort((oddness, np.array(held), oddness > ODD))[::-1][:MOST_FITS].tolist():
        example, odd = examples[n], oddness[n] > ODD
        suspect = (
            (_left_for_right(model.shape, example) if model.summary.symmetric else None)
            or (usual.swap(n) if odd else None)
            or _against_image(drafts.get(example.index, model), model, example, odd)
            or usual.stray(n)
        )
        if suspect:
            found.append((suspect.pixels / np.ptp(example.points, axis=0).max(), suspect))
    return tuple(suspect for _, suspect in sorted(found, key=lambda entry: -entry[0]))


class _Usual:
    """A Gaussian over shapes, from which each label is left out when it is judged.

    Attributes:
        gaps: (N, L) each point's distance from where its label's other points put it, as a share of the size.
        oddness: (N, L) that over the landmark's usual distance; zero for points that are missing or hardly off.
    """

    def __init__(self, shape: ShapeModel, examples: list[Example]) -> None:
        self.shape, self.examples, count = shape, examples, len(examples)
        self.deviations = self._deviations(np.array([example.points for example in examples]))
        pose = pose_columns(shape.mean)
        covariance = self.deviations.T @ self.deviations / count + pose @ pose.T + shape.floor * np.eye(len(pose))
        self.precision = np.linalg.inv(covariance)

        # Sherman and Morrison's formula takes each label out of the precision.
        pulls = self.deviations @ self.precision
        self.rest = np.maximum(count - (pulls * self.deviations).sum(1), 1e-9)
        pulls, diagonal = pulls.reshape(count, -1, 2, 1), np.arange(len(shape.mean))
        blocks = self.precision.reshape(len(diagonal), 2, -1, 2)[diagonal, :, diagonal]
        rest = self.rest[:, None, None, None]
        offsets = np.linalg.solve(blocks + pulls * pulls.swapaxes(2, 3) / rest, pulls * count / rest)
        self.gaps = np.linalg.norm(offsets[..., 0], axis=2)
        known = np.array([example.known for example in examples])
        typical = np.nanmedian(np.where(known, self.gaps, np.nan), axis=0) + 1e-9
        self.oddness = np.where(known & (self.gaps > LEAST_GAP / 2), self.gaps / typical, 0)

    def _deviations(self, shapes: Array) -> Array:
        return np.reshape(align(shapes, self.shape.mean) - self.shape.mean, (len(shapes), -1))

    def _distances(self, n: int, deviations: Array) -> Array:
        """Squared Mahalanobis distances, under the Gaussian without label `n`."""
        pulls = deviations @ self.precision
        return np.asarray((pulls * deviations).sum(1) + (pulls @ self.deviations[n]) ** 2 / self.rest[n])

    def swap(self, n: int) -> Suspect | None:
        """The pair of points whose exchange makes an odd label usual."""
        example = self.examples[n]
        pairs = [(int(i), int(j)) for i in np.argsort(-self.oddness[n])[:2] for j in np.flatnonzero(example.known)]
        pairs = [(i, j) for i, j in pairs if example.known[i]]
        before = self._distances(n, self.deviations[n : n + 1])[0]
        after = self._distances(n, self._deviations(np.array(list(_exchanged(example.points, pairs)))))
        if after.min() > EXPLAINED * before or after.min() > self._without(n, before):
            return None
        return _swapped(example, *pairs[after.argmin()])

    def _without(self, n: int, distance: float) -> float:
        """What a swap must beat: twice the label's distance with its oddest point left out, and some chance."""
        pull = self.precision @ self.deviations[n]
        precision, pull = self.precision + np.outer(pull, pull) / self.rest[n], pull * len(self.rest) / self.rest[n]
        parts = (slice(i, i + 2) for i in range(0, len(pull), 2))
        return 2 * float(distance - max(pull[i] @ np.linalg.solve(precision[i, i], pull[i]) for i in parts)) + 10

    def stray(self, n: int) -> Suspect | None:
        """A point that no shape like the others has."""
        example, worst = self.examples[n], int(self.oddness[n].argmax())
        if self.oddness[n, worst] < VERY_ODD or self.gaps[n, worst] < LEAST_GAP:
            return None
        return Suspect(example.index, (worst,), "far", float(self.gaps[n, worst]) * self.shape.size(example.points))


def _exchanged(points: Array, pairs: list[tuple[int, int]]) -> Iterator[Array]:
    for i, j in pairs:
        copy = points.copy()
        copy[[i, j]] = points[[j, i]]
        yield copy


def _left_for_right(shape: ShapeModel, example: Example) -> Suspect | None:
    """For a label of a symmetric object that is the mirror image of the others, the exchanged pair farthest apart."""
    reflection = example.points * (-1, 1)
    if misfit(reflection, shape.mean) > EXPLAINED * misfit(example.points, shape.mean):
        return None
    partners = min(pairings(shape.mean), key=lambda each: misfit(example.points[each], shape.mean), default=None)
    if partners is None:
        return None
    gaps = np.linalg.norm(example.points[partners] - example.points, axis=1)
    i = int(gaps.argmax())
    return _swapped(example, i, int(partners[i]))


def _swapped(example: Example, i: int, j: int) -> Suspect:
    pixels = float(np.linalg.norm(example.points[i] - example.points[j]))
    return Suspect(example.index, (min(i, j), max(i, j)), "swapped", pixels)


def _against_image(fitter: Model, model: Model, example: Example, odd: bool) -> Suspect | None:
    """The points that a confident fit by `fitter` puts elsewhere."""
    factor, shift = fitter.shape.pose(example.points)
    estimate = fitter.refine(example.pyramid, as_points(factor * as_complex(fitter.shape.mean) + shift))
    confidence, _, radius, _ = model.verifier.assess(fitter.shape, fitter.appearance, example.pyramid, estimate)
    between = abs(as_complex(example.points)[:, None] - as_complex(estimate.points))
    gaps = between.diagonal() * example.known
    far = gaps > np.maximum((ODD_RADII if odd else USUAL_RADII) * radius, LEAST_GAP * abs(factor))
    if confidence < SURE or not far.any():
        return None
    i = int((gaps * far).argmax())
    crossed = between[i] + between[:, i]
    j = int(crossed.argmin())
    if far[j] and crossed[j] < EXPLAINED * (gaps[i] + gaps[j]):
        return _swapped(example, i, j)
    return Suspect(example.index, tuple(np.flatnonzero(far).tolist()), "far", float(gaps[i]))
