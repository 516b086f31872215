"""From a file's coordinates to aamkit's, and the other readings that a file leaves open.

Each reading is an affine map, held as a 3 x 3 matrix that acts on columns of x, y and 1.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from aamkit.core.errors import AamkitWarning
from aamkit.core.labels import LEAST_EXTENT, Label, Labels
from aamkit.core.types import Array
from aamkit.io.images import Header, imagej_scale
from aamkit.io.labels.records import CORNER, Record, image_path

Y_UP, Y_DOWN = "with y counted from the bottom", "with y counted from the top"
STORED = "on the pixels as they are stored, without their EXIF rotation"
CALIBRATED, PIXELS = "in the images' calibrated units, as ImageJ measures", "in pixels, not in calibrated units"
AS_STATED = ""


def to_pixels(records: Sequence[Record], labels: Labels, headers: Sequence[Header | None], path: Path) -> Labels:
    """The labels in aamkit's frame, each with the readings that remain open in `extra["readings"]`.

    A reading is taken here only if the stated one puts points outside their images or leaves the objects too small to
    see, and it puts them all inside. Training can tell the others apart, by the images' content.
    """
    options = [_readings(*each) for each in zip(records, labels, headers, strict=True)]
    phrases = dict.fromkeys(phrase for each in options for phrase in each)

    def inside(phrase: str) -> bool:
        return all(
            not (np.abs(moved(label.points, each.get(phrase, each[AS_STATED])) / header.size - 0.5) > 0.51).any()
            for label, each, header in zip(labels, options, headers, strict=True)
            if header and len(each) > 1
        )

    chosen = AS_STATED
    if phrases.keys() & {STORED, PIXELS} and not inside(AS_STATED):
        chosen = next((p for p in phrases if (STORED in p or p == PIXELS) and inside(p)), AS_STATED)
    elif CALIBRATED in phrases and labels.extent < LEAST_EXTENT and inside(CALIBRATED):
        chosen = CALIBRATED
    if chosen != PIXELS and (chosen or PIXELS in phrases):
        warnings.warn(f"{path} is read {chosen or CALIBRATED}", AamkitWarning, stacklevel=2)
    items = []
    for label, each in zip(labels, options, strict=True):
        own = chosen if chosen in each else AS_STATED
        others = {p: matrix @ np.linalg.inv(each[own]) for p, matrix in each.items() if p not in (own, AS_STATED)}
        label = _under(label, each[own], own)
        items.append(replace(label, extra={**label.extra, "readings": (path, others)}) if others else label)
    return replace(labels, items=tuple(items))


def other_readings(labels: Labels) -> dict[str, Labels]:
    """The same labels as they would be if their file meant something that it cannot state, by a phrase that says what.

    A table does not say which way y points, and few formats say whether a photograph's EXIF rotation was applied.
    Labels from several files give an entry for each file and reading.
    """
    opened = [label.extra.get("readings", (None, {})) for label in labels]
    choices = dict.fromkeys((file, phrase) for file, others in opened for phrase in others)
    several = len({file for file, _ in opened}) > 1
    return {
        f"{phrase} in {file}" if several else phrase: replace(
            labels,
            items=tuple(
                _under(label, others[phrase], phrase) if own == file and phrase in others else label
                for label, (own, others) in zip(labels, opened, strict=True)
            ),
        )
        for file, phrase in choices
    }


def moved(points: Array, matrix: Array) -> Array:
    """(L, 2) points under an affine map."""
    return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])


def from_bottom(header: Header, stored: bool) -> Array:
    """The map from coordinates whose y points up, on the upright image or on its pixels as stored."""
    height = header.size[0 if stored and header.orientation > 4 else 1]
    return np.asarray((_upright(header) if stored else np.eye(3)) @ _affine(1, -1, 0, height))


def _readings(record: Record, label: Label, header: Header | None) -> dict[str, Array]:
    if header is None:
        return {AS_STATED: np.eye(3)}
    turned = header.orientation != 1 and not (record.size and header.orientation > 4)
    if record.axes in ("fractions", "fractions from corner"):
        shift = -CORNER * (record.axes != "fractions")
        return {AS_STATED: _affine(*header.size, shift, shift)}
    if record.axes == "y up":
        options = {AS_STATED: from_bottom(header, False)} | ({Y_DOWN: np.eye(3)} if "tps" in label.extra else {})
        return options | ({STORED: from_bottom(header, True)} if turned else {})
    options = {AS_STATED: np.eye(3)} | ({STORED: _upright(header)} if turned else {})
    if record.axes != "pixels":
        options[Y_UP] = from_bottom(header, False)
        if turned:
            options[f"{Y_UP}, {STORED}"] = from_bottom(header, True)
        if (scale := imagej_scale(image_path(label))) and scale[:2] != (1, 1):
            calibrated = _affine(1 / scale.x, 1 / scale.y, 0, 0)
            options |= (
                {AS_STATED: calibrated, PIXELS: np.eye(3)} if record.axes == "calibrated" else {CALIBRATED: calibrated}
            )
    return options


def _affine(across: float, down: float, left: float, top: float) -> Array:
    return np.array([[across, 0, left], [0, down, top], [0, 0, 1]], float)


def _upright(header: Header) -> Array:
    """The map from stored pixels to upright ones. EXIF's orientations 5 to 8 are 1 to 4 after a transposition."""
    transposed, flips = divmod(header.orientation - 1, 4)
    across, down = flips in (1, 2), flips in (2, 3)
    flipped = _affine(1 - 2 * across, 1 - 2 * down, across * (header.size[0] - 1), down * (header.size[1] - 1))
    return flipped[:, [1, 0, 2]] if transposed else flipped


def _under(label: Label, matrix: Array, phrase: str) -> Label:
    """The label under a reading. It remembers the reading, so that TPS is written back in the same way."""
    if not phrase and np.array_equal(matrix, np.eye(3)):
        return label
    box, extra = label.box, {key: value for key, value in label.extra.items() if key != "readings"}
    if box:
        corners = moved(np.reshape(box, (2, 2)).cumsum(axis=0), matrix)
        box = (*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist())
    if "traces" in extra:
        extra["traces"] = {name: moved(trace, matrix) for name, trace in extra["traces"].items()}
    return replace(
        label, points=moved(label.points, matrix), box=box, extra=extra | ({"read": phrase} if phrase else {})
    )
