"""DeepLabCut's CSV of labels or predictions, for one animal or several."""

import warnings
from itertools import takewhile
from pathlib import Path

import numpy as np

from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.labels import Label, Labels, listed
from aamkit.io.labels.plain import cell_points, is_remark
from aamkit.io.labels.records import Reading, Record, image_path, per_image, relative_image
from aamkit.io.labels.sheet import DEEPLABCUT_ROWS
from aamkit.io.labels.source import Source
from aamkit.io.table import format_row

FRAMES_FOLDER = "labeled-data"
SCENERY = "single"  # The individual that holds the points which belong to no animal.


def recognises(source: Source) -> bool:
    return any(row.cells[0].lower() == "coords" for row in source.sheet.rows[: len(DEEPLABCUT_ROWS)])


def read(source: Source) -> Reading:
    header = {row.cells[0].lower(): row for row in source.sheet.rows[: len(DEEPLABCUT_ROWS)]}
    axes = [cell.lower() for cell in header["coords"].cells]
    if "z" in axes:
        raise LabelError("these points are 3D, with a z column: aamkit needs x and y in an image")
    parts = header["bodyparts"].cells
    owners = header["individuals"].cells if "individuals" in header else [""] * len(axes)
    animals: dict[str, dict[str, int]] = {}
    for column in (column for column, axis in enumerate(axes) if axis == "x"):
        part, animal = parts[column], animals.setdefault(owners[column], {})
        if part in animal or axes[column + 1 : column + 2] != ["y"] or parts[column + 1].lower() != part.lower():
            raise LabelError(f"line {header['coords'].line}: {part!r} needs one x column and then one y: correct it")
        animal[part] = column
    if axes.count("x") != axes.count("y"):
        raise LabelError(f"line {header['coords'].line}: a y column has no x before it: correct it")
    if len(animals) > 1 and SCENERY in animals:
        message = f"{source.path}: {listed(animals.pop(SCENERY))} belong to no animal, and are left out"
        warnings.warn(message, AamkitWarning, stacklevel=2)
    names = list(dict.fromkeys(part for animal in animals.values() for part in animal))
    if not names or any(len(animal) < len(names) for animal in animals.values()):
        raise LabelError("the individuals do not all have the same body parts: keep one kind of animal in a file")

    rows = source.sheet.body(header["coords"])
    columns = [animal[name] + axis for animal in animals.values() for name in names for axis in (0, 1)]
    index_columns = len(list(takewhile(lambda axis: axis != "x", axes)))
    records = []
    for row, points in zip(rows, cell_points(source.sheet.ungrouped(rows, columns)), strict=True):
        image = "/".join(filter(None, row.cells[:index_columns]))
        shapes = [shape for shape in points.reshape(len(animals), -1, 2) if not np.isnan(shape).all()]
        if shapes or not is_remark(image):
            records += [Record(image, f"line {row.line}", shape) for shape in shapes or [points[: len(names)]]]
    return Reading(records, names)


def write(labels: Labels, path: Path) -> str:
    images = list(per_image(labels))
    animals, cells = max([1, *(len(objects) for _, objects in images)]), 2 * len(labels.names)
    rows: list[list[object]] = [["scorer", *[_scorer(path)] * (animals * cells)]]
    if animals > 1:
        rows.append(["individuals", *(f"individual{i + 1}" for i in range(animals) for _ in range(cells))])
    rows.append(["bodyparts", *[name for name in labels.names for _ in "xy"] * animals])
    rows.append(["coords", *"xy" * (animals * len(labels.names))])
    for first, objects in images:
        values = [value for label in objects for value in label.points.ravel().tolist()]
        rows.append([_from_root(first, path), *values, *[None] * (animals * cells - len(values))])
    return "".join(map(format_row, rows))


def _scorer(path: Path) -> str:
    """DeepLabCut expects the scorer that the file's name gives."""
    return path.stem.partition("CollectedData_")[2] or "aamkit"


def _from_root(label: Label, output: Path) -> str:
    """The image's path from its project's root, if the output lies in that project."""
    image = image_path(label).absolute()
    for folder in image.parents:
        if folder.name == FRAMES_FOLDER and output.resolve().is_relative_to(folder.parent.resolve()):
            return image.relative_to(folder.parent).as_posix()
    return relative_image(label, output)
