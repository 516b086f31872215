"""What the columns of a plain table hold: landmarks, what is said of each, a box, and the rest."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.types import Array
from aamkit.io.labels.cells import Row, number
from aamkit.io.labels.records import at
from aamkit.io.labels.sheet import coordinate_columns

# Headers, best first, in lower case and without spaces or punctuation.
LANDMARK_HEADERS = ("landmark", "landmarkid", "lm", "point", "pointid", "keypoint", "bodypart", "part", "coordid")
VISIBILITY = ("visibility", "visible", "vis", "v", "isvisible")
LIKELIHOOD = ("likelihood", "score", "confidence", "conf")
WORDS = {
    "false": "0",
    "no": "0",
    "absent": "0",
    "occluded": "1",
    "hidden": "1",
    "true": "2",
    "yes": "2",
    "visible": "2",
}
BOX = "(?:b?box|bb|boundingbox|rect|roi|crop|face|)"
# The names that the two corners of a box have, besides min and max. Real landmarks may have them too.
DOUBTFUL_CORNERS = [("1", "2"), ("0", "1"), ("topleft", "bottomright"), ("tl", "br"), ("start", "end")]


class BoxColumns(NamedTuple):
    """The columns of a box's left and top, then those of its width and height or, with `corners`, right and bottom."""

    columns: list[int]
    corners: bool


class Marks(NamedTuple):
    """A column for each landmark, and their (rows, L) values."""

    columns: list[int]
    values: Array


def header_key(header: str) -> str:
    """A header in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", header.lower())


def column(keys: Sequence[str], headers: Sequence[str]) -> int | None:
    """The column that has the first of these headers."""
    return next((keys.index(key) for key in map(header_key, headers) if key in keys), None)


def landmark_columns(header: list[str], fitted: bool) -> dict[str, tuple[int, int]]:
    """The x and y column of each landmark. Only in aamkit's own results is a z known to go with pixels."""
    keys = set(map(header_key, header))
    found = {
        name: axes
        for name, axes in coordinate_columns(header).items()
        if set(axes) != {"z"} and not (name and {header_key(name) + "w", header_key(name) + "width"} & keys)
    }
    # Beside plain x and y, a single other pair such as x_mm and y_mm is no object; several make x and y its centre.
    if "" in found:
        long = len(found) <= 2 or keys.intersection(LANDMARK_HEADERS)
        found = {"": found[""]} if long else {name: axes for name, axes in found.items() if name}
    for axes in found.values():
        if "z" in axes and not fitted:
            raise LabelError("these points are 3D, with a z column: remove it if x and y are pixels in the images")
        if len(axes.get("x", ())) != 1 or len(axes.get("y", ())) != 1:
            odd = header[next(iter(axes.values()))[0]]
            raise LabelError(f"the column {odd!r} is repeated or has no partner: give each landmark one x and one y")
    if found and all(re.match(r"inst\d+\.", name) for name in found):
        raise LabelError("each row holds all the animals of a frame: export a row for each instance instead")
    if not found:
        raise LabelError("no columns hold landmarks: head them as nose_x,nose_y, or keep DeepLabCut's own layout")
    return {name: (axes["x"][0], axes["y"][0]) for name, axes in found.items()}


def beside(keys: Sequence[str], names: Sequence[str], words: Sequence[str], rows: Sequence[Row]) -> Marks | None:
    """Each landmark's column that is headed by its name and one of these words, if all have one."""
    places = {key: index for index, key in enumerate(keys)}
    for word, pattern in product(words, ("{0}{1}", "{1}{0}")):
        found = [places.get(pattern.format(header_key(name), word), -1) for name in names]
        if min(found) >= 0 and len(set(found)) == len(found):
            values = np.empty((len(rows), len(found)))
            for index, (line, cells) in enumerate(rows):
                with at(f"line {line}") if word in VISIBILITY else suppress(LabelError):
                    values[index] = np.inf
                    values[index] = [truth(cells[each]) for each in found]
            if word in VISIBILITY or not (np.abs(values) > 2).any():  # Any other score is no likelihood.
                return Marks(found, values)
    return None


def box_corners(names: Sequence[str], shapes: Array) -> list[int]:
    """Which two of these landmarks are a box's corners, by their names and, in doubt, by lying round all the others."""
    keys = [header_key(name) for name in names]
    for first, second in [("min", "max"), *DOUBTFUL_CORNERS]:
        for index, key in enumerate(keys):
            match = re.fullmatch(f"({BOX}){first}", key)
            if not match or match[1] + second not in keys or len(keys) < 3:
                continue
            pair = [index, keys.index(match[1] + second)]
            if first == "min" or match[1] not in ("", "face"):
                return pair
            others = [i for i in range(len(keys)) if i not in pair]
            alike = any(keys[i].isdecimal() or keys[i] in ("topright", "tr", "bottomleft", "bl") for i in others)
            low, high, rest = shapes[:, pair[:1]], shapes[:, pair[1:]], shapes[:, others]
            if not alike and not ((rest < low) | (rest > high)).any(axis=2).mean() > 0.1:
                return pair
    return []


def box_columns(keys: Sequence[str], landmarks: Mapping[str, tuple[int, int]]) -> BoxColumns | None:
    """A box that is given as left, top, width and height, or as xmin, ymin, xmax and ymax."""
    used = {index for pair in landmarks.values() for index in pair}
    places = {key: index for index, key in enumerate(keys) if index not in used}
    for prefix in ("box", "bbox", ""):
        for words in ("left top width height", "x y width height", "x y w h", "xmin ymin xmax ymax", "x1 y1 x2 y2"):
            found = [places.get(prefix + word, -1) for word in words.split()]
            if min(found) >= 0 and (prefix or not words.startswith("x ")):  # A bare x may be the box's centre.
                return BoxColumns(found, words.endswith(("max", "2")))
    return None


def truth(cell: str) -> float:
    """A number, for which a word such as `true` may stand."""
    return number(WORDS.get(cell.lower(), cell))
