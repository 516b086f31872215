"""Labels that look wrong: swapped points, and points far from where the other labels and the image put them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aamkit.appearance.example import Example
from aamkit.core.fit import REFLECT
from aamkit.core.summary import Suspect
from aamkit.core.types import Array
from aamkit.finding.verifier import Verifier
from aamkit.shape.model import ShapeModel, pose_columns
from aamkit.shape.procrustes import align, as_complex, as_points
from aamkit.shape.symmetry import misfit
from aamkit.training.trials import Trial


@dataclass(frozen=True, kw_only=True)
class SuspectSettings:
    """When a point is worth a second look.

    Attributes:
        least_labels: Fewer do not show what is usual.
        odd: A point is odd at this many times its usual distance from where the other points put it. The image must
            confirm that,
        very_odd: but not this.
        odd_radii: The image speaks against a point that lies so many radii from a held-out fit, in an odd shape,
        usual_radii: and in a usual one.
        often: A radius is at least this quantile of the landmark's held-out errors.
        sure: That fit must be this confident.
        least_gap: Smaller mistakes, as a share of the object's size, are not told from the labeller's own choices.
        explained: An exchange explains a shape if it leaves this share of its distance from the usual.
    """

    least_labels: int = 8
    odd: float = 5.0
    very_odd: float = 13.0
    odd_radii: float = 3.5
    usual_radii: float = 5.5
    often: float = 0.85
    sure: float = 0.9
    least_gap: float = 0.04
    explained: float = 0.3


SETTINGS = SuspectSettings()


def suspects(trials: list[Trial], verifier: Verifier, shape: ShapeModel, partners: Array | None) -> list[Suspect]:
    """The labels that look wrong, worst first.

    Args:
        trials: A held-out fit of each label.
        verifier: Calibrated on those.
        shape: Trained on all the labels.
        partners: Each landmark's counterpart, if the object is symmetric.
    """
    if len(trials) < SETTINGS.least_labels:
        return []
    usual, found = _Usual(shape, [trial.example for trial in trials]), []
    # A landmark on which fits often go wrong, such as a paw, needs a larger gap to blame the label.
    misses = np.nanquantile([trial.gaps for trial in trials], SETTINGS.often, axis=0)
    for n, trial in enumerate(trials):
        odd = usual.oddness[n].max() > SETTINGS.odd
        suspect = (
            (None if partners is None else _left_for_right(shape, trial.example, partners))
            or (usual.swap(n) if odd else None)
            or _against_image(trial, verifier, misses, odd)
            or usual.stray(n)
        )
        if suspect:
            found.append((suspect.pixels / trial.size, suspect))
    return [suspect for _, suspect in sorted(found, key=lambda entry: -entry[0])]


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
        self.oddness = np.where(known & (self.gaps > SETTINGS.least_gap / 2), self.gaps / typical, 0)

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
        if after.min() > SETTINGS.explained * before or after.min() > self._without(n, before):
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
        if self.oddness[n, worst] < SETTINGS.very_odd or self.gaps[n, worst] < SETTINGS.least_gap:
            return None
        return Suspect(example.index, (worst,), "far", float(self.gaps[n, worst]) * self.shape.size(example.points))


def _exchanged(points: Array, pairs: list[tuple[int, int]]) -> Iterator[Array]:
    for i, j in pairs:
        copy = points.copy()
        copy[[i, j]] = points[[j, i]]
        yield copy


def _left_for_right(shape: ShapeModel, example: Example, partners: Array) -> Suspect | None:
    """For a label of a symmetric object that is the mirror image of the others, the exchanged pair farthest apart."""
    if misfit(example.points * REFLECT, shape.mean) >= SETTINGS.explained * misfit(example.points, shape.mean):
        return None
    gaps = np.linalg.norm(example.points[partners] - example.points, axis=1)
    i = int(gaps.argmax())
    return _swapped(example, i, int(partners[i])) if gaps[i] else None


def _swapped(example: Example, i: int, j: int) -> Suspect:
    pixels = float(np.linalg.norm(example.points[i] - example.points[j]))
    return Suspect(example.index, (min(i, j), max(i, j)), "swapped", pixels)


def _against_image(trial: Trial, verifier: Verifier, misses: Array, odd: bool) -> Suspect | None:
    """The points that a confident fit puts elsewhere, though it starts from the label's own pose."""
    example, draft = trial.example, trial.model
    if not (trial.gaps > SETTINGS.least_gap).any():
        return None
    factor, shift = draft.shape.pose(example.points)
    estimate = draft.refine(example.pyramid, as_points(factor * as_complex(draft.shape.mean) + shift))
    confidence, _, radius, _ = verifier.assess(draft.shape, draft.appearance, example.pyramid, estimate)
    between = abs(as_complex(example.points)[:, None] - as_complex(estimate.points))
    gaps, radii = between.diagonal() * example.known, SETTINGS.odd_radii if odd else SETTINGS.usual_radii
    far = gaps > np.maximum(radii * np.maximum(radius, misses * trial.size), SETTINGS.least_gap * trial.size)
    if confidence < SETTINGS.sure or not far.any():
        return None
    i = int((gaps * far).argmax())
    crossed = between[i] + between[:, i]
    j = int(crossed.argmin())
    if far[j] and crossed[j] < SETTINGS.explained * (gaps[i] + gaps[j]):
        return _swapped(example, i, j)
    return Suspect(example.index, tuple(np.flatnonzero(far).tolist()), "far", float(gaps[i]))
