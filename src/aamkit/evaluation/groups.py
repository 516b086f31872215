"""Whether the differences between groups, such as species, survive in the fitted shapes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from aamkit.core.errors import OptionError
from aamkit.evaluation.scores import Evaluation, known_mean

# Pairs grow with the square of the groups. More than this many are subjects, whose means nobody compares one by one.
MOST_COMPARED = 200


class Group(NamedTuple):
    """One group's objects, those missed, and the mean error, the mean length of the bias, and the variance ratio."""

    name: str
    objects: int
    missed: int
    error: float
    bias: float
    variance_ratio: float


class Pair(NamedTuple):
    """The Procrustes distance between two groups' mean shapes, from the fits and from the labels, and their ratio."""

    first: str
    second: str
    fitted: float
    manual: float
    ratio: float


@dataclass(frozen=True)
class GroupScores:
    """An evaluation, group by group.

    Attributes:
        membership: Each object's group.
        groups: The figures of each, in order of their names.
        pairs: The distances between their means, for the 200 largest groups at most.
        ratio: The sum of the fitted distances over the sum of the manual ones. Below 1, groups look more alike.
        corrected_ratio: The same without what scatter adds to the distance between the means of small groups. It is
            the root of the ratio of the summed squares, each less the squared standard errors of its two means.
    """

    membership: tuple[str, ...]
    groups: tuple[Group, ...]
    pairs: tuple[Pair, ...]
    ratio: float
    corrected_ratio: float


def compare_groups(evaluation: Evaluation, groups: Sequence[Hashable]) -> GroupScores:
    """Error, bias and variance by group, and the distances between the groups' mean shapes, fitted over manual.

    Args:
        evaluation: From `evaluate` or `cross_validate`.
        groups: The group of each of `evaluation.labels`.

    Example:
        >>> result = aamkit.evaluate(model, aamkit.read_labels("test.json")[:4])
        >>> [(group.name, group.objects) for group in aamkit.compare_groups(result, "aabb").groups]
        [('a', 2), ('b', 2)]
    """
    if len(groups) != len(evaluation.fits):
        raise OptionError(f"there are {len(groups)} groups for {len(evaluation.fits)} labels: give one for each label")
    membership = tuple(map(str, groups))
    members: dict[str, list[int]] = {name: [] for name in sorted(set(membership))}
    for index, name in enumerate(membership):
        members[name].append(index)

    scores, means, scatters = [], {}, {}
    for name, indices in members.items():
        own, shapes = evaluation.subset(indices), evaluation.aligned[:, indices]
        bias = float(known_mean(np.linalg.norm(own.bias, axis=1), 0))
        scores.append(Group(name, len(indices), own.missed, own.mean, bias, own.variance_ratio))
        means[name], counts = known_mean(shapes, 1), np.isfinite(shapes).sum(1)
        scatters[name] = known_mean((shapes - means[name][:, None]) ** 2, 1) / np.where(counts > 1, counts - 1, np.nan)

    largest = sorted(members, key=lambda name: -len(members[name]))[:MOST_COMPARED]
    pairs, corrected = [], np.zeros(2)
    for a, b in combinations(sorted(largest), 2):
        squares = (means[a] - means[b]) ** 2
        fitted, manual = np.sqrt(np.nansum(squares, (1, 2))).tolist()
        pairs += [Pair(a, b, fitted, manual, fitted / manual)] if manual > 0 else []
        corrected += np.nansum(squares - scatters[a] - scatters[b], (1, 2))
    ratio = sum(pair.fitted for pair in pairs) / sum(pair.manual for pair in pairs) if pairs else np.nan
    corrected_ratio = float(np.sqrt(corrected[0] / corrected[1])) if corrected.min() > 0 else np.nan
    return GroupScores(membership, tuple(scores), tuple(pairs), ratio, corrected_ratio)
