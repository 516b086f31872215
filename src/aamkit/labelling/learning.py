"""Training for the page, and finding the images that the model is least sure of. These run in a worker process."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from aamkit.core.errors import AamkitError, LabelError
from aamkit.core.frames import stored_file
from aamkit.core.labels import Label, Labels, Negative
from aamkit.core.pixels import checked, to_bytes, to_rgb
from aamkit.core.types import Array, Progress
from aamkit.io.images import load_image
from aamkit.labelling.pictures import shrunk
from aamkit.labelling.proposals import Proposer, Trained
from aamkit.labelling.snapshot import Snapshot, header_of
from aamkit.labelling.store import HeldOut
from aamkit.model import Model
from aamkit.shape.procrustes import bounding_box
from aamkit.training.train import train


@dataclass(frozen=True, kw_only=True)
class LearningSettings:
    """What keeps a round of training short.

    Attributes:
        images: The most that a quick round learns from: the newest half of this, and as many spread over the rest.
        object_side: Images are kept in memory between rounds, shrunk while their objects stay this many pixels across,
        image_side: and cut down to about this side round their objects.
        places: How many of the newest labels serve as starts when a search finds nothing.
        scouting_seconds: The time spent after each round on looking for doubtful images.
        pause_seconds: The labels are checked once they have not changed for so long,
        growth: or have grown by this factor.
        fair_trial: A model that the user gave leads until the project's own has held out so many, and does better.
    """

    images: int = 120
    object_side: int = 320
    image_side: int = 1536
    places: int = 3
    scouting_seconds: float = 1.5
    pause_seconds: float = 4.0
    growth: float = 1.3
    fair_trial: int = 12


SETTINGS = LearningSettings()


class Round(NamedTuple):
    """What one training gave.

    Attributes:
        trained: The model.
        labels: How many objects it was offered.
        revision: The store's, when it began.
        whole: Whether it saw them all, and borrowed nothing.
        error: Its held-out error.
        suspects: Why each label that looks wrong does, by its image's key.
        given_error: The error of the model that the user gave, on the same labels, as a share of their size.
    """

    trained: Trained
    labels: int
    revision: int
    whole: bool
    error: HeldOut | None
    suspects: dict[str, str]
    given_error: float | None = None


def teachable(snapshot: Snapshot, keys: Sequence[str]) -> tuple[Labels, tuple[str, ...]]:
    """These images' accepted labels, with the landmarks that some of them show, and those landmarks' ids."""
    objects = {key: snapshot.accepted[key] for key in keys if header_of(snapshot.catalogue.path(key))}
    shown = {id for own in objects.values() for each in own for id, p in each.points.items() if p.state == "pinned"}
    part = replace(snapshot, schema=snapshot.schema.only(tuple(shown)))
    vars(part)["records"] = snapshot.records  # They need not be decoded again.
    labels = part.labels(objects).labelled()
    if not labels:
        raise LabelError("no accepted image with points can be read: label one, or put the images back")
    negatives = tuple(each for each in labels.negatives if stored_file(Path(str(each.image))).exists())
    return replace(labels, negatives=negatives), part.schema.ids


def learn(snapshot: Snapshot, given: Trained | None, quick: bool, like: Trained | None, progress: Progress) -> Round:
    """A `fast` model of the accepted labels. A `quick` round leaves out images of a large project.

    It borrows the calibration of `like`, if that suits it.
    """
    keys = sorted((key for key, own in snapshot.accepted.items() if own), key=lambda k: -snapshot.records[k].labelled)
    total, half = sum(map(len, snapshot.accepted.values())), SETTINGS.images // 2
    chosen = keys[:half] + keys[half :: math.ceil(len(keys) / half - 1)] if quick and len(keys) > 2 * half else keys
    labels, ids = teachable(snapshot, sorted(chosen, key=snapshot.catalogue.position))
    small, steps = _in_memory(labels, progress) if len(chosen) <= SETTINGS.images else (labels, np.ones(len(labels)))
    earlier = replace(like.model, names=small.names) if like and like.ids == ids else None
    model = train(small, preset="fast", like=earlier, progress=progress)
    order = {snapshot.catalogue.path(key): i for i, key in enumerate(keys)}
    newest = sorted((x for x in labels if x.present.sum() > 1), key=lambda x: order[Path(str(x.image))])
    trained = Trained(model, ids, [label.points / label.size for label in newest[: SETTINGS.places]])
    summary = model.summary
    whole = len(chosen) == len(keys) and (summary.held_out > 0 or not model.verifier.calibrated)
    error = None
    if whole and summary.relative_error is not None and summary.error is not None:
        error = HeldOut(total, float(summary.relative_error), float(summary.error * steps.mean()))
    rival = _error_of(given, small, ids) if given and error else None
    return Round(trained, total, snapshot.revision, whole, error, _suspects(model, labels, snapshot, steps), rival)


def _suspects(model: Model, labels: Labels, snapshot: Snapshot, steps: Array) -> dict[str, str]:
    """What looks wrong in each image, worst first. `steps` is how much each label's image had been shrunk."""
    found: dict[str, str] = {}
    for suspect in model.summary.suspects:
        whole = replace(suspect, pixels=suspect.pixels * steps[suspect.index])
        found.setdefault(snapshot.catalogue.key(Path(str(labels[suspect.index].image))), whole.explain(model.names))
    return found


def scout(proposer: Proposer, images: dict[str, Path], progress: Progress) -> dict[str, float | None]:
    """For as many images as time allows: how likely a proposed point is to be wrong, or None if nothing is
    found. This is uncertainty sampling (Lewis and Gale 1994)."""
    doubts: dict[str, float | None] = {}
    start = time.monotonic()
    for key, path in images.items():
        progress("", 0.0)
        with suppress(AamkitError):  # The page reports an image that cannot be read, when its turn comes.
            found = proposer.search(load_image(path))
            trust = sum(float(np.mean(each.likelihoods)) * (each.confidence or 0) for each in found)
            doubts[key] = 1 - trust / len(proposer.with_missing(found)) if found else None
        if time.monotonic() - start > SETTINGS.scouting_seconds and len(doubts) > 2:
            break
    return doubts


def rehearse(given: Trained | None, progress: Progress) -> Trained:
    """Train on noise, and use that model or the given one, so that the kernels are compiled before they are needed."""
    rng, points = np.random.default_rng(0), np.array([[20.0, 20], [44, 24], [30, 44]])
    noise = cv2.blur(rng.integers(0, 256, (64, 64), np.uint8), (3, 3))
    trained = given or Trained(
        train(Labels.from_arrays([noise], [points]), preset="fast", progress=progress), ("a", "b", "c")
    )
    exercise(trained)
    return trained


def exercise(trained: Trained) -> None:
    """Search and fit once, which loads the kernels and lays the model out for them."""
    model, blank = trained.model, np.zeros((96, 96, 3), np.uint8)
    start = model.shape.place((24, 24, 48, 48))
    model.find(blank)
    model.fit(blank, start=start, pinned=np.where(np.arange(len(start))[:, None], np.nan, start))


def _error_of(given: Trained, labels: Labels, ids: tuple[str, ...]) -> float | None:
    errors, order = [], [ids.index(id) if id in ids else -1 for id in given.ids]
    for label in labels[:: len(labels) // 30 + 1]:
        points = label.rearranged(order).points
        if (~np.isnan(points[:, 0])).sum() > 1:
            box = bounding_box(given.model.whole_start(points)[0])
            fit = given.model.fit(to_rgb(load_image(label.image)), box=box)
            errors.append(np.nanmean(np.linalg.norm(fit.points - points, axis=1)) / max(bounding_box(points)[2:]))
    return float(np.mean(errors)) if errors else None


def _in_memory(labels: Labels, progress: Progress) -> tuple[Labels, Array]:
    """The labels on small copies of their images, and how much each was shrunk. Decoding would take most of a round."""
    boxes: dict[Path, list[Array]] = {}
    for label in labels:
        boxes.setdefault(Path(str(label.image)), []).append(np.array(bounding_box(label.points)))
    for image, box in labels.negatives:
        boxes.setdefault(Path(str(image)), []).append(np.array(box))
    copies = {}
    for path, own in boxes.items():
        progress("Reading images", 0.0)
        corners, sides = np.array(own)[:, :2], np.array(own)[:, 2:]
        step, header = max(int(sides.max(1).min() // SETTINGS.object_side), 1), header_of(path)
        size = np.array(header.size if header else (1, 1))
        low, high = corners.min(0), (corners + sides).max(0)
        # In coarse steps, so that correcting a point seldom calls for another copy.
        reach = np.ceil(np.maximum(SETTINGS.image_side * step, 3 * (high - low).max()) / 256) * 256
        origin = np.clip((low + high - reach) / 2 // 64 * 64, 0, np.maximum(size - reach, 0)).astype(int)
        pixels = _copy(path, stored_file(path).stat().st_mtime_ns, *origin.tolist(), int(reach), step)
        copies[path] = pixels, origin + (step - 1) / 2, step

    def label_on_copy(label: Label) -> Label:
        pixels, origin, step = copies[Path(str(label.image))]
        return replace(label, image=pixels, points=(label.points - origin) / step, size=None, spacing=None)

    def negative_on_copy(negative: Negative) -> Negative:
        (pixels, (x, y), step), (left, top, width, height) = copies[Path(str(negative.image))], negative.box
        return Negative(pixels, ((left - x) / step, (top - y) / step, width / step, height / step))

    small = replace(
        labels, items=tuple(map(label_on_copy, labels)), negatives=tuple(map(negative_on_copy, labels.negatives))
    )
    return small, np.array([copies[Path(str(label.image))][2] for label in labels])


@lru_cache(SETTINGS.images + 40)
def _copy(path: Path, modified: int, left: int, top: int, side: int, step: int) -> Array:
    window = slice(top, top + side), slice(left, left + side)
    return shrunk(to_bytes(checked(load_image(path)), window), step).copy()
