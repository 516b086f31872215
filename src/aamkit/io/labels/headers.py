"""A header for a table that has none, or whose columns are only numbered."""

import re
from collections import Counter

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.labels import numbered_names
from aamkit.core.types import Array
from aamkit.io.images import SUFFIXES
from aamkit.io.labels.cells import Row, is_number, number

NUMBERED = re.compile(
    r"(?:v|x|col|column|coord|unnamed:)?[ _.]?(\d+)(?:\.0)?", re.IGNORECASE
)  # As pandas, R and Excel do.
AXIS = re.compile(r"(?<![^\W_])y\d*(?![^\W_]).*(?<![^\W_])y\d*(?![^\W_])", re.IGNORECASE)  # Two headings of a y.
# All the x come before all the y if, read so, the shapes vary under this share of what they do in pairs.
BLOCKS_GAIN, LEAST_ROWS = 0.5, 5
ADVICE = "add a header such as image,nose_x,nose_y or image,X1,Y1 or image,landmark,x,y"


def with_header(rows: list[Row]) -> list[Row]:
    """The rows of numbers, below a header that says what their columns hold.

    That is a row for each point if there are two columns of numbers, and else a row for each object.
    """
    filled = [Row(line, cells[: max(i + 1 for i, cell in enumerate(cells) if cell)]) for line, cells in rows]
    start = next((i for i, row in enumerate(filled) if _is_data(row.cells) and not _is_numbering(row.cells)), None)
    if start is None:
        raise LabelError(f"no row names the coordinates' columns: {ADVICE}")
    titles, body = filled[:start], [row for row in filled[start:] if len(row.cells) > 1 or is_number(row.cells[0])]
    if not body[0].cells[0] and not any(row.cells[0] for row in body):
        body = [Row(line, cells[1:]) for line, cells in body]
    width = max(len(row.cells) for row in body)
    heading = titles[-1].cells if titles else []
    if (len(heading) >= max(width - 1, 2) and not _is_numbering(heading)) or AXIS.search(" ".join(heading)):
        raise LabelError(f"line {titles[-1].line}: its columns are not named as coordinates: {ADVICE}")
    if (count := " ".join(heading)).isdecimal() and int(count) != len(body):
        raise LabelError(f"line {titles[-1].line} announces {count} rows, and {len(body)} follow: correct the count")
    # A short row has lost a point, but nothing says which.
    if short := [row for row in rows[start:] if len(row.cells) < width and any(map(is_number, row.cells))]:
        raise LabelError(f"line {short[0].line}: it has fewer cells than other rows: write NA for what is missing")
    columns = list(zip(*(row.cells + [""] * (width - len(row.cells)) for row in body), strict=True))
    header = ["" if 2 * sum(map(is_number, column)) > len(column) else _role(column) for column in columns]
    free = [index for index, name in enumerate(header) if not name]
    values = np.array([[number(cell) if is_number(cell) else np.nan for cell in columns[i]] for i in free]).T
    if len(free) > 2 and _counts_rows(values[:, 0]):
        header[free[0]], free, values = "row", free[1:], values[:, 1:]
    elif len(free) % 2 and len(body) == 1 and values[0, 0] == len(free) // 2:  # The number of points comes first.
        header[free[0]], free, values = "count", free[1:], values[:, 1:]
    elif width % 2 and len(free) == width > 3 and len(set(filter(str.isdecimal, columns[0]))) == len(body) > 1:
        header[0], free, values = "image", free[1:], values[:, 1:]  # Specimens that are named by numbers.
    for index, name in zip(free, _coordinate_names(values, body[0].line), strict=True):
        header[index] = name
    if len(free) > 2 and "image" not in header and "name" in header:
        header[header.index("name")] = "image"
    return [Row(body[0].line - 1, header), *body]


def _is_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return sum(map(is_number, filled)) >= max(2, len(filled) - 2)


def _is_numbering(cells: list[str]) -> bool:
    """Whether the cells count up from 0, 1 or 2, but for a name or two."""
    counts = [int(match[1]) for cell in cells if (match := NUMBERED.fullmatch(cell))]
    named = any(cell.lower().endswith(SUFFIXES) for cell in cells)
    if len(counts) > 3 and counts[0] == counts[1]:  # A number for each pair, or pandas' `Unnamed: 0` before 0.
        return not named and _counts_up(counts[::2] if counts[::2] == counts[1::2] else counts[1:])
    enough = len(counts) >= max(2, len(cells) - 2) and (len(counts) > 2 or counts[0] == 0 or not is_number(cells[-1]))
    return enough and not named and _counts_up(counts)


def _counts_up(counts: list[int]) -> bool:
    return counts[0] <= 2 and counts == list(range(counts[0], counts[0] + len(counts)))


def _role(column: tuple[str, ...]) -> str:
    """Text names images if it has their extensions or repeats itself in runs, and else landmarks or specimens."""
    repeats = Counter(column).most_common(1)[0][1] > 1 and column[0] == column[1]
    return "image" if repeats or any(cell.lower().endswith(SUFFIXES) for cell in column) else "name"


def _counts_rows(column: Array) -> bool:
    """Whether a column counts the rows, from 0 or 1, perhaps anew for each image."""
    steps = (np.diff(column) == 1) | (column[1:] == column[0])
    return len(column) > 1 and column[0] in (0, 1) and column[1] == column[0] + 1 and bool(steps.all())


def _coordinate_names(values: Array, line: int) -> list[str]:
    """The heading of each column of numbers: x and y in turn, with visibilities or not, or all x before all y."""
    count = values.shape[1]
    flags = np.asarray(np.isin(values, (0, 1, 2)).all(axis=0))
    if count % 3 == 0 and count and flags[2::3].all() and not flags[::3].all():
        return (
            ["x", "y", "v"]
            if count == 3
            else [f"{name}_{axis}" for name in numbered_names(count // 3) for axis in "xyv"]
        )
    if count == 3:
        raise LabelError("these points are 3D, with three numbers each: aamkit needs x and y in an image")
    if count % 2 or not count or (count > 2 and len(values) >= LEAST_ROWS and (flags & values.any(axis=0)).any()):
        raise LabelError(f"line {line}: its {count} numbers are not all pairs of x and y: {ADVICE}")
    if count == 2:
        return ["x", "y"]
    names, whole = numbered_names(count // 2), values[~np.isnan(values).any(axis=1)]
    pairs, blocks = whole.reshape(len(whole), count // 2, 2), whole.reshape(len(whole), 2, count // 2).swapaxes(1, 2)
    if len(whole) >= LEAST_ROWS and _variation(blocks) < BLOCKS_GAIN * _variation(pairs):
        return [f"{name}_{axis}" for axis in "xy" for name in names]
    return [f"{name}_{axis}" for name in names for axis in "xy"]


def _variation(shapes: Array) -> float:
    """How much (N, L, 2) shapes differ once each is centred."""
    return float((shapes - shapes.mean(axis=1, keepdims=True)).var(axis=0).sum())
