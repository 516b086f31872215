"""Which of several objects in an image is meant, and the order in which objects are numbered."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, TypeAlias, get_args

import numpy as np

from aamkit.core.checks import require
from aamkit.core.component import component
from aamkit.core.fit import Fit
from aamkit.core.labels import Label, Labels
from aamkit.core.types import Array
from aamkit.io.images import load_image
from aamkit.shape.procrustes import bounding_box

Pick: TypeAlias = Literal["best", "left", "right", "top", "bottom", "largest"]
Rule: TypeAlias = Literal["best", "left", "right", "top", "bottom", "largest", "mirrored", "unmirrored", "place"]
WORDS: dict[Rule, str] = {
    "best": "the most confident",
    "left": "the leftmost",
    "right": "the rightmost",
    "top": "the topmost",
    "bottom": "the lowest",
    "largest": "the largest",
    "mirrored": "the one of the labelled side",
    "unmirrored": "the one of the labelled side",
    "place": "the one nearest the usual place",
}


@dataclass(frozen=True, kw_only=True)
class ChoiceSettings:
    """What counts as a rival, and as evidence for a rule.

    Attributes:
        doubt_ratio: A find is as good as the best one if its doubt, 1 - confidence, is at most this many times theirs.
        least_doubt: Confidence is not calibrated more finely than this.
        trial_images: Learning ends after this many images if none of them has an unlabelled rival.
        most_images: Otherwise it ends after this many.
        least_share: A rule must give the labelled objects in this share of the images that have a rival,
        chance: and choosing at random must do as well with no more than this probability. Five of five pairs pass.
    """

    doubt_ratio: float = 50.0
    least_doubt: float = 0.001
    trial_images: int = 4
    most_images: int = 24
    least_share: float = 2 / 3
    chance: float = 0.035


SETTINGS = ChoiceSettings()


@component("choice")
@dataclass(frozen=True)
class Choice:
    """A rule for choosing among objects that fit about equally well, such as a butterfly's two forewings.

    Attributes:
        rule: "best" takes the most confident. The others go by position, size or side, or by nearness to `place`.
        place: x and y, as shares of the image's width and height.
        agreed: In how many training images the rule gave the labelled objects,
        contested: of those in which an unlabelled object was as good.

    Example:
        >>> pair = np.hstack([aamkit.read_image(labels[0].image), aamkit.read_image(labels[1].image)])
        >>> first, second = aamkit.Choice("right").ranked(model.find(pair), pair.shape)
        >>> bool(first.points[0, 0] > second.points[0, 0])
        True
    """

    rule: Rule = "best"
    place: tuple[float, float] = (0.5, 0.5)
    agreed: int = 0
    contested: int = 0

    def __post_init__(self) -> None:
        require(self.rule in WORDS and len(self.place) == 2, "the rule for choosing an object is unknown")

    @property
    def given(self) -> bool:
        """Whether the rule is the user's own. A torn wing is then still the right-hand one; labellers pass it over."""
        return self.rule != "best" and not self.agreed

    def ranked(self, fits: Sequence[Fit], image_shape: Sequence[int]) -> list[Fit]:
        """The fits, the meant one first. A learned rule ranks those as good as the best, and a given one ranks all."""
        if len(fits) < 2:
            return list(fits)
        ordered = sorted(fits, key=lambda fit: -fit.confidence)
        count = len(ordered) if self.given else len(rivals(ordered))
        return sorted(ordered[:count], key=lambda fit: -self.merit(fit, image_shape)) + ordered[count:]

    def merit(self, fit: Fit, image_shape: Sequence[int]) -> float:
        """How well a fit meets the rule. One unit is a clear difference, such as the width of the image."""
        x, y = _position(fit.points, image_shape)
        merits: dict[Rule, float] = {
            "best": fit.confidence,
            "left": -x,
            "right": x,
            "top": -y,
            "bottom": y,
            "largest": math.log(fit.points.var(0).sum() or 1) / 2,
            "mirrored": fit.mirrored,
            "unmirrored": not fit.mirrored,
            "place": -math.dist((x, y), self.place),
        }
        return float(merits[self.rule])

    def __str__(self) -> str:
        return WORDS[self.rule] + f", as in {self.agreed} of {self.contested} labelled images" * bool(self.agreed)


def rivals(fits: Sequence[Fit], best: Fit | None = None) -> list[Fit]:
    """The fits that are about as good as `best`, or as the best of them."""
    confidence = best.confidence if best else max((fit.confidence for fit in fits), default=0.0)
    limit = SETTINGS.doubt_ratio * max(1 - confidence, SETTINGS.least_doubt)
    return [fit for fit in fits if 1 - fit.confidence <= limit]


def learn_choice(labels: Labels, find: Callable[[Array], list[Fit]]) -> Choice:
    """The rule that the labels follow, if they clearly follow one, in images that hold unlabelled objects too.

    Args:
        labels: Those that the model was trained on.
        find: The model's `find`. It is called on four images if none has an unlabelled object, and on 24 at most.
    """
    images = list(labels.labelled().by_image().values())
    order = np.random.default_rng(0).permutation(len(images))[: SETTINGS.most_images]
    contests: list[_Contest] = []
    for count, index in enumerate(order.tolist(), 1):
        contests += filter(None, [_contest(images[index], find)])
        if count >= SETTINGS.trial_images and not contests:
            break
    if not contests:
        return Choice()

    x, y = np.median([_position(fit.points, each.image_shape) for each in contests for fit in each.meant], 0).tolist()
    margins = {
        rule: np.array([each.margin(Choice(rule, (x, y))) for each in contests])
        for rule in get_args(Rule)
        if rule != "best"
    }
    agreed = {rule: int((each > 0).sum()) for rule, each in margins.items()}
    # The usual place was taken from these very images, so it has to win by more than one. Wider margins break ties.
    rule = max(margins, key=lambda rule: (agreed[rule] - 1.5 * (rule == "place"), np.median(margins[rule])))
    by_luck = [1 / math.comb(len(each.meant) + len(each.others), len(each.meant)) for each in contests]
    chance = reduce(np.convolve, (np.array([1 - luck, luck]) for luck in by_luck))[agreed[rule] :].sum()
    if agreed[rule] < SETTINGS.least_share * len(contests) or chance > SETTINGS.chance:
        return Choice(contested=len(contests))
    return Choice(rule, (x, y), agreed[rule], len(contests))


def match(shapes: Sequence[Array], fits: Sequence[Fit]) -> list[Fit | None]:
    """For each (L, 2) shape, the fit that is of the same object, if any. No fit is given twice.

    They are of one object if the centres of the points that both have are within half the fit's size, so that a fit
    which lies backwards is a bad fit and not a miss. Pairs are made nearest first, by their points' mean distance.
    """
    pairs = []
    for i, shape in enumerate(shapes):
        for j, fit in enumerate(fits):
            offsets = fit.points - shape
            offsets = offsets[np.isfinite(offsets).all(1)]
            if len(offsets) and np.linalg.norm(offsets.mean(0)) <= max(bounding_box(fit.points)[2:]) / 2:
                pairs.append((np.linalg.norm(offsets, axis=1).mean(), i, j))
    partners: dict[int, int] = {}
    for _, i, j in sorted(pairs):
        if i not in partners and j not in partners.values():
            partners[i] = j
    return [fits[partners[i]] if i in partners else None for i in range(len(shapes))]


def reading_order(shapes: Sequence[Array]) -> list[int]:
    """The indices of (L, 2) shapes in rows from the top, each from the left. Shapes without points come last.

    Going down the image, a row ends at a gap of half an object's size, or at an object below one that is in the row.
    """
    if len(shapes) < 2:
        return list(range(len(shapes)))
    boxes = {i: bounding_box(shape) for i, shape in enumerate(shapes) if np.isfinite(shape).any()}
    centres = {i: (left + width / 2, top + height / 2) for i, (left, top, width, height) in boxes.items()}
    rows: list[list[int]] = []
    for i in sorted(boxes, key=lambda i: centres[i][1]):
        row = rows[-1] if rows else []
        near = row and centres[i][1] - centres[row[-1]][1] < max(*boxes[i][2:], *boxes[row[-1]][2:]) / 2
        if near and all(abs(centres[i][0] - centres[j][0]) > (boxes[i][2] + boxes[j][2]) / 4 for j in row):
            row.append(i)
        else:
            rows.append([i])
    placed = [i for row in rows for i in sorted(row, key=lambda i: centres[i][0])]
    return placed + [i for i in range(len(shapes)) if i not in boxes]


def object_numbers(shapes: Sequence[Array]) -> list[int]:
    """The place of each of an image's (L, 2) shapes in reading order, from 1."""
    places = {index: place for place, index in enumerate(reading_order(shapes), 1)}
    return [places[index] for index in range(len(shapes))]


@dataclass(frozen=True)
class _Contest:
    """The finds in one training image: those that are labelled, and unlabelled ones that are as good."""

    meant: list[Fit]
    others: list[Fit]
    image_shape: tuple[int, ...]

    def margin(self, choice: Choice) -> float:
        """By how much a rule prefers the labelled objects; 0 or less if it does not."""
        least = min(choice.merit(fit, self.image_shape) for fit in self.meant)
        return least - max(choice.merit(fit, self.image_shape) for fit in self.others)


def _contest(objects: list[Label], find: Callable[[Array], list[Fit]]) -> _Contest | None:
    image = load_image(objects[0].image)
    fits = rivals(find(image))
    meant = [fit for fit in match([label.points for label in objects], fits) if fit]
    others = [fit for fit in fits if fit not in meant]
    return _Contest(meant, others, image.shape) if meant and others else None


def _position(points: Array, image_shape: Sequence[int]) -> tuple[float, float]:
    x, y = points.mean(0).tolist()
    return x / image_shape[1], y / image_shape[0]
