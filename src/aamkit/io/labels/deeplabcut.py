"""DeepLabCut's CSV of labels or predictions, for one animal or several."""

import warnings
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.frames import frame_reference
from aamkit.core.labels import Label, Labels, listed
from aamkit.core.types import Array
from aamkit.io.labels.plain import cell_points, is_remark
from aamkit.io.labels.records import (
    Reading,
    Record,
    at,
    image_path,
    kept,
    per_image,
    relative_image,
    unlike_placeholders,
)
from aamkit.io.labels.sheet import DEEPLABCUT_ROWS
from aamkit.io.labels.source import Source, number
from aamkit.io.table import format_row

FRAMES_FOLDER = "labeled-data"
COPIES_FOLDER = "training-datasets"  # Holds all the labels again, joined in one file.
SCENERY = "single"  # The individual that holds the points which belong to no animal.
AXES = ("x", "y", "likelihood")


def recognises(source: Source) -> bool:
    return any(row.cells[0].lower() == "coords" for row in source.sheet.rows[: len(DEEPLABCUT_ROWS)])


def is_collected(path: Path) -> bool:
    """Whether a file has the name that DeepLabCut gives its manual labels."""
    return path.name.lower().startswith("collecteddata") and path.suffix.lower() == ".csv"


def project_of(path: Path) -> Path:
    """The project's folder, if this is its config.yaml, and else the path itself."""
    return path.parent if path.name == "config.yaml" and (path.parent / FRAMES_FOLDER).is_dir() else path


def project_files(folder: Path, files: Sequence[Path]) -> list[Path]:
    """A project's manual labels, each once."""
    collected = list(filter(is_collected, files))
    return [file for file in collected if COPIES_FOLDER not in file.relative_to(folder).parts] or collected


def read(source: Source) -> Reading:
    """`extra["dlc"]` keeps the scorer, the individuals in their order, and the points that belong to no animal."""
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
    if scenery := animals.pop(SCENERY) if len(animals) > 1 and SCENERY in animals else {}:
        message = f"{source.path}: {listed(scenery)} belong to no animal, and are not used as landmarks"
        warnings.warn(message, AamkitWarning, stacklevel=2)
    names = list(dict.fromkeys(part for animal in animals.values() for part in animal))
    if not names or any(len(animal) < len(names) for animal in animals.values()):
        raise LabelError("the individuals do not all have the same body parts: keep one kind of animal in a file")

    rows = source.sheet.body(header["coords"])
    starts = [animal[name] for animal in animals.values() for name in names] + list(scenery.values())
    scored = all(axes[start + 2 : start + 3] == [AXES[2]] for start in starts)
    index_columns = len(list(takewhile(lambda axis: axis != "x", axes)))
    scorer = next(filter(None, header["scorer"].cells[1:]), "") if "scorer" in header else ""
    shared = {"scorer": scorer, "individuals": list(filter(None, animals)), "index columns": index_columns}
    coordinates = source.sheet.ungrouped(rows, [start + axis for start in starts for axis in (0, 1)])
    records = []
    for row, points in zip(rows, cell_points(coordinates), strict=True):
        with at(where := f"line {row.line}"):
            scores = np.array([number(row.cells[start + 2]) if scored else np.nan for start in starts])
        image, values = "/".join(filter(None, row.cells[:index_columns])), np.column_stack([points, scores])
        frame = int(image) if image.isdecimal() else None
        own = {"scenery": dict(zip(scenery, values[len(animals) * len(names) :], strict=True)), "frame": frame}
        shapes = dict(zip(animals, values[: len(animals) * len(names)].reshape(len(animals), -1, 3), strict=True))
        placed = {owner: shape for owner, shape in shapes.items() if not np.isnan(shape[:, :2]).all()}
        if placed or not is_remark(image):
            records += [
                Record(
                    image if frame is None else None,
                    where,
                    shape[:, :2],
                    extra={"dlc": shared | own},
                    frame=frame,
                    likelihood=shape[:, 2] if np.isfinite(shape[:, 2]).any() else None,
                    individual=owner or None,
                )
                for owner, shape in (placed or {"": np.full((len(names), 3), np.nan)}).items()
            ]
    return Reading(records, names)


def names_frames(labels: Labels) -> bool:
    """Predictions that were read by the numbers of their frames are written so."""
    videos = {isinstance(label.image, Path) and (frame_reference(label.image) or [False])[0] for label in labels}
    return len(videos) == 1 and all(videos) and all(kept([label], "dlc", "frame") is not None for label in labels)


def write(labels: Labels, path: Path) -> str:
    """Likelihoods are written unless the file is named as manual labels, which DeepLabCut needs without them."""
    images, numbered = list(per_image(labels)), names_frames(labels)
    axes = 3 if any(label.likelihood is not None for label in labels) and not is_collected(path) else 2
    individuals = _individuals(labels, max(len(objects) for _, objects in images))
    scenery = list(dict.fromkeys(part for label in labels for part in kept([label], "dlc", "scenery", ())))
    scorer = path.stem.partition("CollectedData_")[2] or kept(labels, "dlc", "scorer") or "aamkit"
    names = [[kept(every, "dlc", "frame") if numbered else _from_root(every[0], path)] for every, _ in images]
    if kept(labels, "dlc", "index columns") == 3 and all(str(name).count("/") == 2 for [name] in names):
        names = [name.split("/") for [name] in names]
    rows = header_rows(labels.names, individuals, scorer, axes, scenery)
    rows = [[row[0], *[""] * (len(names[0]) - 1), *row[1:]] for row in rows]
    for name, (every, objects) in zip(names, images, strict=True):
        values = np.full((max(len(individuals), 1), len(labels.names), 3), np.nan)
        for slot, label in _slots(objects, individuals).items():
            values[slot, :, :2] = unlike_placeholders(label.points)
            values[slot, :, 2] = label.present if label.likelihood is None else label.likelihood
        fixed = [kept(every, "dlc", "scenery", {}).get(part, [np.nan] * 3)[:axes] for part in scenery]
        rows.append([*name, *values[..., :axes].ravel().tolist(), *np.ravel(fixed).tolist()])
    return "".join(map(format_row, rows))


def header_rows(
    names: Sequence[str],
    individuals: Sequence[str] = (),
    scorer: str = "aamkit",
    axes: int = 3,
    fixed: Sequence[str] = (),
) -> list[list[object]]:
    """The header for x, y and (with three `axes`) likelihood, of one animal if no `individuals` are named."""
    parts = [(owner, name) for owner in individuals or [""] for name in names] + [(SCENERY, part) for part in fixed]
    columns = [(scorer, owner, name, axis) for owner, name in parts for axis in AXES[:axes]]
    rows = [list(row) for row in zip(DEEPLABCUT_ROWS, *columns, strict=True)]
    return rows if individuals else [rows[0], *rows[2:]]


def prediction_row(frame: int, points: Array, likelihood: Array) -> str:
    """One frame's line below `header_rows`, from (objects, L, 2) points and their (objects, L) likelihoods."""
    return format_row([frame, *np.concatenate([points, likelihood[..., None]], axis=-1).ravel().tolist()], 4)


def _individuals(labels: Labels, most: int) -> list[str]:
    """The file's individuals and any others that labels name, with new ones until the fullest image has room."""
    stated = [name for label in labels for name in kept([label], "dlc", "individuals", ())]
    names = list(dict.fromkeys([*stated, *(label.individual for label in labels if label.individual)]))
    unused = (name for number in count(1) if (name := f"individual{number}") not in names)
    return names + [next(unused) for _ in range(most - len(names))] if names or most > 1 else []


def _slots(objects: Sequence[Label], individuals: Sequence[str]) -> dict[int, Label]:
    """Each object under its own individual, or else under the first that is free."""
    slots = {individuals.index(label.individual): label for label in reversed(objects) if label.individual}
    free = (slot for slot in count() if slot not in slots)
    return slots | {next(free): label for label in objects if label not in slots.values()}


def _from_root(label: Label, output: Path) -> str:
    """The image's path from its project's root, if the output lies in that project."""
    image = image_path(label).absolute()
    for folder in image.parents:
        if folder.name == FRAMES_FOLDER and output.resolve().is_relative_to(folder.parent.resolve()):
            return image.relative_to(folder.parent).as_posix()
    return relative_image(label, output)
