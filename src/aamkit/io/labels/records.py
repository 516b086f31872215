"""What the readers of all formats give, and what their writers share."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from aamkit.core.curves import Curve
from aamkit.core.errors import AamkitError, LabelError
from aamkit.core.frames import stored_file
from aamkit.core.labels import Label, Labels, Spacing
from aamkit.core.types import Array, Box
from aamkit.io.images import image_size
from aamkit.io.output import relative_path

# CVAT and LabelMe measure from the top-left pixel's corner, half a pixel before its centre.
CORNER = 0.5
HIDDEN, VISIBLE = 1, 2  # A point's visibility in COCO, YOLO and tables; 0 is missing.
# A millionth of a pixel: beyond any label's precision, and short of the noise that a change of frame leaves.
DECIMALS = 6
# What people and programs write in both coordinates of a point that is missing; and, from -999 down, in either.
PLACEHOLDERS = (0, -1, -99, -999, -9999, -99999, -999999, 9999, 99999, 999999)

Files = Mapping[Path, str | bytes | Path]
"""What a writer makes: each file's content, or the image to put there."""


class Trace(NamedTuple):
    """A curve as it was drawn: any number of (K, 2) points."""

    points: Array
    closed: bool = False


@dataclass(frozen=True, eq=False)
class Record:
    """One object as a file states it, before its image has been found.

    Attributes:
        image: The image's name, perhaps without an extension; None if it is named after the label file.
        where: The line or record, for messages.
        points: (L, 2) in order, or x and y by name; empty if the image awaits its points.
        axes: What the coordinates measure, where converting them needs the image. ImageJ's are `calibrated`: in the
            image's real units, if it has any. A `table` is taken as pixels, but does not say.
        aliases: Other names to try, if the image is not found under its own.
        frame: The number of the video's frame, for a row that names no image.
        pixels: The image itself, if the label file holds it.
        traces: Curves by name. They become landmarks after the others.
        declared: Whether `points` names every landmark of its file, so that any other is unknown.
        likelihood: As in `Label`, in the order of `points`; and so are `occluded` and `unknown`.
    """

    image: str | None
    where: str
    points: Array | Mapping[str, Array] = field(default_factory=dict)
    box: Box | None = None
    spacing: Spacing | None = None
    size: tuple[int, int] | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    axes: Literal["pixels", "table", "calibrated", "y up", "fractions", "fractions from corner"] = "pixels"
    aliases: Sequence[str] = ()
    frame: int | None = None
    pixels: Array | None = None
    traces: Mapping[str, Trace] = field(default_factory=dict)
    declared: bool = False
    likelihood: Array | None = None
    occluded: Array | None = None
    unknown: Array | None = None
    individual: str | None = None


@dataclass(frozen=True, eq=False)
class Reading:
    """One file's records, with what it declares of them all.

    Attributes:
        negatives: A record with a box for each region that is marked as not being the object.
        from_one: Whether its tool numbers landmarks from 1, where they have no names.
    """

    records: Sequence[Record]
    names: Sequence[str] = ()
    edges: Iterable[tuple[int, int]] = ()
    curves: Sequence[Curve] = ()
    negatives: Sequence[Record] = ()
    from_one: bool = False


@contextmanager
def at(where: object) -> Iterator[None]:
    """Begin any error's message with the place, and report a structure that is not the format's as an error."""
    try:
        yield
    except AamkitError as error:
        raise type(error)(f"{where}: {error}") from None
    except KeyError as error:
        raise LabelError(f"{where}: {error} is missing: add it, or export the labels again") from error
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise LabelError(f"{where}: a value is not of the kind that this format has here: export it again") from error


def as_points(rows: Any) -> Array:
    """Pairs of numbers as an (L, 2) array, in which a point that lacks either coordinate is missing."""
    lengths = set(map(len, rows))
    if lengths == {3}:
        raise LabelError("these points are 3D, with three coordinates each: aamkit needs x and y in an image")
    if lengths - {2}:
        raise LabelError("a point does not have exactly two coordinates: give its x and y")
    points = np.array(rows, float).reshape(len(rows), 2)
    if np.isinf(points).any():
        raise LabelError("a coordinate is infinite: correct it, or mark the point as missing")
    points[np.isnan(points).any(axis=1)] = np.nan
    return points


def without_placeholders(points: Array) -> Array:
    """(L, 2) points in which `0 0`, `-1 -1`, `-9999` and the like are missing."""
    listed = np.isin(points, PLACEHOLDERS)
    missing = (listed[:, 0] & (points[:, 0] == points[:, 1])) | (listed & (points <= -999)).any(axis=1)
    return np.where(missing[:, None], np.nan, points)


def unlike_placeholders(points: Array) -> Array:
    """Points to write: one that happens to look like a placeholder is moved by the last decimal."""
    alike = np.isnan(without_placeholders(points.round(DECIMALS))) & ~np.isnan(points)
    return np.where(alike, points + 10.0**-DECIMALS, points)


def as_curves(stated: Iterable[Mapping[str, Any]]) -> list[Curve]:
    """Curves as aamkit stores them in JSON."""
    return [Curve(tuple(map(int, c["indices"])), bool(c.get("closed")), str(c.get("name", ""))) for c in stated]


def stored_curves(curves: Iterable[Curve]) -> list[dict[str, Any]]:
    """The inverse of `as_curves`."""
    return [curve._asdict() | {"indices": list(map(int, curve.indices))} for curve in curves]


def as_box(values: Iterable[Any]) -> Box | None:
    """Left, top, width and height; None for a box without extent, which tools write when they have none."""
    left, top, width, height = map(float, values)
    return (left, top, width, height) if np.isfinite(left + top + width + height) and min(width, height) > 0 else None


def as_size(width: Any, height: Any) -> tuple[int, int] | None:
    """An image's size, unless the file leaves it out or writes a placeholder."""
    size = int(float(width or 0)), int(float(height or 0))
    return size if min(size) > 0 else None


def by_name(pairs: Iterable[tuple[str, Array]], mend: str) -> dict[str, Array]:
    """One object's points by name. `mend` says how this format tells several objects apart."""
    named = [(name.strip(), point) for name, point in pairs]
    points = dict(named)
    if len(points) < len(named):
        [(name, uses)] = Counter(name for name, _ in named).most_common(1)
        raise LabelError(f"{uses} points are named {name!r}: give each landmark its own name, and {mend}")
    return points


def bounds(label: Label) -> Box:
    """The label's box, or else the one round its points."""
    if label.box or label.empty:
        return label.box or (0.0, 0.0, 0.0, 0.0)
    low, high = np.nanmin(label.points, axis=0), np.nanmax(label.points, axis=0)
    return float(low[0]), float(low[1]), float(high[0] - low[0]), float(high[1] - low[1])


def visibility(label: Label) -> Array:
    """(L,) each point's visibility."""
    return np.asarray(label.present * np.where(label.occluded is not None and label.occluded, HIDDEN, VISIBLE))


def image_path(label: Label) -> Path:
    """The file of a label that is being written."""
    assert isinstance(label.image, Path)
    return label.image


def relative_image(label: Label, output: Path) -> str:
    """The image's path from the folder of the label file, with forward slashes."""
    return relative_path(image_path(label).parent.resolve() / image_path(label).name, output.parent.resolve())


def known_size(label: Label) -> tuple[int, int] | None:
    """The image's width and height, from the labels or from its file, if either has them."""
    return label.size or (image_size(label.image) if os.path.isfile(stored_file(image_path(label))) else None)  # noqa: PTH113


def kept(labels: Iterable[Label], format: str, key: str, default: Any = None) -> Any:
    """What a format's reader kept under this key, from the first label that has it."""
    return next((label.extra[format][key] for label in labels if key in label.extra.get(format, ())), default)


def category(labels: Labels) -> str:
    """What the labels' file calls their kind of object."""
    return next(filter(None, (label.extra.get("category") for label in labels)), "object")


def per_image(labels: Labels) -> Iterator[tuple[list[Label], list[Label]]]:
    """Each image's labels, and those of them that have points or a box."""
    for objects in labels.by_image().values():
        yield objects, [label for label in objects if label.box or not label.empty]
