"""Asking the models where the points are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import structs

from aamkit.core.fit import Fit
from aamkit.core.pixels import to_rgb
from aamkit.core.types import Array, Box
from aamkit.labelling.records import Instance, Point
from aamkit.model import SURE, Model
from aamkit.shape.procrustes import as_complex, as_points, bounding_box

Move = Literal["mirror", "turn"]


@dataclass(frozen=True, eq=False)
class Trained:
    """A model with the id of each of its landmarks, and (K, L, 2) `places`: where the last few labels lay, as shares
    of their images' sides."""

    model: Model
    ids: tuple[str, ...]
    places: Sequence[Array] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self.model.to_bytes(), self.ids, self.places)

    @cached_property
    def two_handed(self) -> Model:
        """The model for an object that the user has flipped, before any label has shown that this happens."""
        return self.model if self.model.mirror else replace(self.model, mirror=True)

    def with_fit(self, instance: Instance, fit: Fit) -> Instance:
        """The object with the fit's points in place of all that nobody has pinned or hidden."""
        rows = np.column_stack([fit.points, np.nan_to_num(fit.likelihood), np.nan_to_num(fit.radius)]).round(3).tolist()
        fitted = {
            id: Point((x, y), "proposed", *rest) for id, (x, y, *rest) in zip(self.ids, rows, strict=True) if x == x
        }
        kept = {id: point for id, point in instance.points.items() if point.state != "proposed" or id not in fitted}
        confidence = round(float(fit.confidence), 4)
        return structs.replace(instance, points=fitted | kept, mirrored=bool(fit.mirrored), confidence=confidence)

    def refit(self, image: Array, instance: Instance, hold: Sequence[str] = ("pinned",)) -> Instance:
        """Fit from where the points are. If that is not sure, the whole object may be elsewhere: try the pins too."""
        points, pins = instance.array(self.ids), instance.array(self.ids, hold)
        model, held = self.two_handed if instance.mirrored else self.model, ~np.isnan(pins[:, 0])
        if not _has_extent(points):
            return instance
        fits = [model.fit(image, start=points, pinned=pins)]
        if fits[0].confidence < SURE and held.any() and _has_extent(free := np.where(held[:, None], np.nan, points)):
            whole = model.whole_start(free)[0]
            starts = [whole + (pins - whole)[held].mean(0), *([pins] if _has_extent(pins) else [])]
            fits += [model.fit(image, start=start, pinned=pins) for start in starts]
        return self.with_fit(instance, max(fits, key=_merit))


def _from_bytes(data: bytes, ids: tuple[str, ...], places: Sequence[Array]) -> Trained:
    return Trained(Model.from_bytes(data), ids, places)


@dataclass(frozen=True, eq=False)
class Proposer:
    """The models of a project.

    Attributes:
        models: The better one first. Another only adds the landmarks that the first lacks.
        most: How many objects to propose in an image; None for all that are found.
        version: Counts the proposers.
    """

    models: tuple[Trained, ...] = ()
    most: int | None = 1
    version: int = 0

    def usable(self, image: Array) -> Array:
        """A model of colour refuses a grey image, which a person must still be able to label."""
        return to_rgb(image) if any(each.model.mix for each in self.models) else image

    def search(self, image: Array) -> list[Instance]:
        """The objects that are found."""
        if not self.models:
            return []
        first = self.models[0]
        fits = [first.model.fit(image)] if self.most == 1 else first.model.find(image)[: self.most]
        return [self.completed(image, first.with_fit(Instance({}), fit)) for fit in fits if fit.found]

    def with_missing(self, found: list[Instance]) -> list[Instance]:
        """The objects of an image, and one without points for each that it has fewer than is usual."""
        return found + [Instance({})] * ((self.most or 0) - len(found))

    def propose(self, image: Array) -> list[Instance]:
        """The objects that are found, or else the best guess from where others lay, which is quicker to mend than
        to click."""
        if (found := self.search(image)) or not self.models or not len(self.models[0].places):
            return found
        first = self.models[0]
        fits = [first.model.fit(image, start=place * image.shape[1::-1]) for place in first.places]
        return [self.completed(image, first.with_fit(Instance({}), max(fits, key=_merit)))]

    def completed(self, image: Array, instance: Instance) -> Instance:
        """The object with proposals for the landmarks that it lacks, and all else as it was."""
        for each in self.models:
            if not set(each.ids) <= instance.points.keys():
                fitted = each.refit(image, instance, hold=("pinned", "proposed"))
                instance = structs.replace(instance, points=fitted.points | instance.points)
        return instance

    def refit(self, image: Array, instance: Instance, box: Box | None = None, move: Move | None = None) -> Instance:
        """The object fitted again given its pins; or a new one in a `box`; or the object after a `move`."""
        if move:
            instance = self._moved(image, instance, move)
        if not self.models:
            return instance
        first = self.models[0]
        if box:
            instance = first.with_fit(instance, first.model.fit(image, box=box))
        elif not move:
            instance = first.refit(image, instance)
        kept = {id: point for id, point in instance.points.items() if id in first.ids or point.state != "proposed"}
        return self.completed(image, structs.replace(instance, points=kept))

    def _moved(self, image: Array, instance: Instance, move: Move) -> Instance:
        """Turned by half, or reflected in whichever axis then fits best: upright, level, or one of its own."""
        ids = tuple(instance.points)
        if not _has_extent(points := instance.array(ids)):
            return instance
        z = as_complex(points)
        centre = np.nanmean(z)
        own = np.exp(1j * np.angle(np.nansum((z - centre) ** 2)))
        ways = [centre - z] if move == "turn" else [axis * (z - centre).conj() for axis in (-1, 1, own, -own)]
        mirrored, moved = instance.mirrored != (move == "mirror"), []
        for way in ways:
            places = zip(ids, as_points(way + centre).round(2).tolist(), strict=True)
            proposed = {id: Point((x, y), "proposed") for id, (x, y) in places if x == x}
            moved.append(structs.replace(instance, points=instance.points | proposed, mirrored=mirrored))
        if self.models:
            moved = [self.models[0].refit(image, each) for each in moved]
        return max(moved, key=lambda each: each.confidence or 0.0)


def _has_extent(points: Array) -> bool:
    return max(bounding_box(points)[2:]) >= 1


def _merit(fit: Fit) -> float:
    return fit.confidence
