"""Fits compared with manual labels. Nothing here assumes a kind of object."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from aamkit.core.fit import Fit
from aamkit.core.labels import Labels
from aamkit.core.types import Array
from aamkit.finding.choice import object_numbers
from aamkit.shape.outlines import closed_outlines, dice, outline_distance
from aamkit.shape.procrustes import align, as_complex, as_points, bounding_box, similarity

Grade: TypeAlias = Literal["good", "fair", "misaligned"]

# A fit has failed when its mean error is this share of the object's size. On a face that is about the customary
# 8 % of the distance between the eyes' outer corners.
FAILURE = 0.05
# After Fan and Sung: a point is off beyond a tenth of the size; good fits have at most 2 in 24 off, and fair ones 5.
OFF, GOOD, FAIR = 0.1, 2 / 24, 5 / 24


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How near N fits came to their labels.

    Distances are in `unit`. Means leave out missing points and objects that were not found; the failure rate, the
    curve, the grades and `within` count the latter as wrong.

    Attributes:
        labels: The truth.
        fits: One for each label.
        reference: (L, 2) the model's mean shape, which says which way is up for `bias`.
        scale: (N, 2) the width and height of a pixel in each image, in `unit`.
        unit: `pixels`, a real unit, or `%` of the distance between two landmarks.
        extras: How many objects were found that have no label; None if no image was searched.
        passed_over: In how many images the labelled object was found, but `fit` would take another.
        switches: For a track, how often a labelled individual changed its number; None if the labels name none.

    Example:
        >>> result = aamkit.evaluate(model, aamkit.read_labels("test.json")[:4])
        >>> result.distances.shape == (4, len(model.names)), result.missed
        (True, 0)
    """

    labels: Labels
    fits: tuple[Fit, ...]
    reference: Array
    scale: Array
    unit: str
    extras: int | None = None
    passed_over: int = 0
    switches: int | None = None

    def subset(self, indices: Sequence[int]) -> "Evaluation":
        """The evaluation of some of the objects."""
        fits = tuple(self.fits[index] for index in indices)
        return Evaluation(self.labels[indices], fits, self.reference, self.scale[list(indices)], self.unit)

    @cached_property
    def points(self) -> Array:
        """(N, L, 2) the fitted points, in pixels."""
        return np.array([fit.points for fit in self.fits])

    @cached_property
    def placed(self) -> Array:
        """(N,) whether the fit has points, as all have but searches that missed the object."""
        return np.asarray(np.isfinite(self.points).any((1, 2)))

    @property
    def missed(self) -> int:
        """How many labelled objects were not found."""
        return int((~self.placed).sum())

    @cached_property
    def objects(self) -> tuple[int, ...]:
        """Each label's number in its image, in reading order from 1; empty if no image has several."""
        images = self.labels.by_image().values()
        numbers = {
            id(label): number
            for each in images
            for label, number in zip(each, object_numbers([label.points for label in each]), strict=True)
        }
        return tuple(numbers[id(label)] for label in self.labels) if len(images) < len(self.labels) else ()

    def title(self, index: int) -> str:
        """A label's image, with the object's number where images have several."""
        return self.labels.image_names[index] + (f" #{self.objects[index]}" if self.objects else "")

    @cached_property
    def distances(self) -> Array:
        """(N, L) from each fitted point to its label; NaN where either is missing."""
        return np.asarray(np.linalg.norm(self._offsets * self.scale[:, None], axis=2))

    @cached_property
    def errors(self) -> Array:
        """(N,) each object's mean distance."""
        return known_mean(self.distances, 1)

    @cached_property
    def relative_errors(self) -> Array:
        """(N,) each object's mean distance as a share of its size (its box's longer side); infinite if not found."""
        return np.where(self.placed, known_mean(self._relative, 1), np.inf)

    @property
    def landmark_errors(self) -> Array:
        """(L,) each landmark's mean distance."""
        return known_mean(self.distances, 0)

    @property
    def mean(self) -> float:
        return float(known_mean(self.errors, 0))

    @property
    def median(self) -> float:
        return float(np.median(self.errors[self.placed])) if self.placed.any() else np.nan

    @property
    def failure_rate(self) -> float:
        """The share of objects whose error is above FAILURE."""
        return float(np.mean(self.relative_errors > FAILURE))

    @property
    def auc(self) -> float:
        """The area under the cumulative error curve up to FAILURE: 1 if every fit is exact, 0 if all fail."""
        return float(np.mean((1 - self.relative_errors / FAILURE).clip(min=0)))

    def curve(self) -> tuple[Array, Array]:
        """The cumulative error curve: the errors in rising order, and the share of objects within each."""
        errors = np.sort(self.errors[self.placed])
        return errors, np.arange(1, len(errors) + 1) / len(self.fits)

    @cached_property
    def grades(self) -> tuple[Grade, ...]:
        """Each fit's grade, by the share of its points that are far off."""
        off = np.where(self.placed, (self._relative > OFF).sum(1) / self._present.sum(1), 1)
        return tuple("good" if share <= GOOD else "fair" if share <= FAIR else "misaligned" for share in off)

    def share(self, grade: Grade) -> float:
        """The share of fits with a grade."""
        return self.grades.count(grade) / len(self.grades)

    def within(self, distance: float) -> float:
        """The share of labelled points whose fitted point is within a distance."""
        return float((self.distances <= distance).sum() / self._present.sum())

    @property
    def coverage(self) -> float:
        """The share of labelled points that lie within their fitted point's radius, which should be about 0.9."""
        slack = np.array([fit.radius for fit in self.fits]) - np.linalg.norm(self._offsets, axis=2)
        return float(known_mean(np.where(np.isnan(slack), np.nan, slack >= 0).ravel(), 0))

    def worst(self, count: int) -> list[int]:
        """The indices of the objects with the largest errors, those that were not found first."""
        return list(map(int, np.argsort(-np.where(self.placed, self.errors, np.inf), kind="stable")[:count]))

    @cached_property
    def bias(self) -> Array:
        """(L, 2) each landmark's mean offset from its label, with every object turned as the mean shape is."""
        factor = similarity(self.reference, self._unmirrored(self._whole_truth))[0]
        offsets = as_complex(self._unmirrored(self._offsets * self.scale[:, None]))
        return known_mean(as_points(offsets * np.exp(-1j * np.angle(factor))), 0)

    @property
    def variance_ratio(self) -> float:
        """The variance of the fitted shapes over that of the labelled ones, pose aside.

        Well below 1, the fits are pulled towards the mean shape, and differences between groups will look smaller.
        """
        fitted, manual = np.nansum(self._variances, axis=1)
        return float(fitted / manual) if manual > 0 else np.nan

    @property
    def landmark_variance_ratios(self) -> Array:
        """(L,) the same for each landmark."""
        fitted, manual = self._variances
        return np.asarray(fitted / np.where(manual > 0, manual, np.nan))

    @cached_property
    def aligned(self) -> Array:
        """(2, N, L, 2) fitted and labelled shapes, aligned to a mean of centroid size 1; NaN where either is."""
        fitted = np.where(self.placed[:, None, None], self.points, self.reference)
        shapes = self._unmirrored(np.array([fitted, self._whole_truth])) * self.scale[:, None]
        aligned = align(shapes, self.reference / np.linalg.norm(self.reference))
        aligned[:, np.isnan(self.distances)] = np.nan
        return aligned

    @cached_property
    def outlines(self) -> list[Array]:
        """The landmark indices of each closed outline."""
        return closed_outlines(self.labels.edges)

    @cached_property
    def dice(self) -> Array:
        """(N, outlines) the overlap of each fitted outline with its label; NaN where points are missing."""
        return self._outline_scores[..., 0]

    @cached_property
    def outline_distances(self) -> Array:
        """(N, outlines) the mean distance between each fitted outline and its label."""
        return self._outline_scores[..., 1]

    @property
    def outline_means(self) -> Array:
        """(outlines, 2) the mean Dice and the mean distance of each outline."""
        return known_mean(self._outline_scores, 0)

    def __repr__(self) -> str:
        mean, median = (f"{float(f'{error:.3g}'):g}" for error in (self.mean, self.median))
        return (
            f"<Evaluation: {len(self.fits)} objects, mean error {mean} {self.unit}, "
            f"median {median}, {self.failure_rate:.0%} failed>"
        )

    @cached_property
    def _offsets(self) -> Array:
        return np.asarray(self.points - self.labels.points)

    @cached_property
    def _present(self) -> Array:
        return np.array([label.present for label in self.labels])

    @cached_property
    def _whole_truth(self) -> Array:
        """The labels, with fitted points for the missing ones; the mean shape if there is no fit."""
        whole = np.where(self._present[..., None], self.labels.points, self.points)
        return np.where(self.placed[:, None, None], whole, self.reference)

    @cached_property
    def _relative(self) -> Array:
        sizes = np.array([max(*bounding_box(points)[2:], 1.0) for points in self._whole_truth])
        return np.asarray(np.linalg.norm(self._offsets, axis=2) / sizes[:, None])

    @cached_property
    def _variances(self) -> Array:
        """(2, L) of the aligned points, fitted and labelled, over the objects in which both are known."""
        return np.asarray(known_mean((self.aligned - known_mean(self.aligned, 1)[:, None]) ** 2, 1).sum(-1))

    @cached_property
    def _outline_scores(self) -> Array:
        scores = np.full((len(self.fits), len(self.outlines), 2), np.nan)
        for row, label, points, scale in zip(scores, self.labels, self.points, self.scale, strict=True):
            for score, outline in zip(row, self.outlines, strict=True):
                fitted, manual = points[outline], label.points[outline]
                if np.isfinite(fitted + manual).all():
                    score[:] = dice(fitted, manual), outline_distance(fitted * scale, manual * scale)
        return scores

    def _unmirrored(self, points: Array) -> Array:
        return np.asarray(points * np.array([[(-1 if fit.mirrored else 1, 1)] for fit in self.fits]))


def known_mean(values: Array, axis: int) -> Array:
    """The mean of the values that are not NaN; NaN, without a warning, where there are none."""
    counts = (~np.isnan(values)).sum(axis)
    return np.asarray(np.nansum(values, axis) / np.where(counts, counts, np.nan))
