"""TPS, as tpsDig writes it. A record's lines are kept, so that all which was not changed is written back as it was."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path, PurePosixPath

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.labels import Label, Labels, Spacing
from aamkit.core.types import Array
from aamkit.io.images import image_size
from aamkit.io.labels.records import DECIMALS, Reading, Record, as_points, at, image_path, relative_image
from aamkit.io.labels.source import Source, number, numbers
from aamkit.io.table import format_number

KEY = re.compile(r"\s*([a-z][a-z0-9]*)\s*=(.*)", re.IGNORECASE)
MISSING = -1
UNIT = "units"  # SCALE is in whatever unit the ruler had, which the file does not name.


@dataclass(frozen=True)
class Original:
    """A record as it was read.

    Attributes:
        lines: All its lines, from `LM=` on.
        blocks: The indices of the lines that hold its landmarks, then those of each curve that was read as landmarks.
        newline: The file's line end.
    """

    lines: tuple[str, ...]
    blocks: tuple[range, ...]
    newline: str = "\n"

    @property
    def slots(self) -> list[int]:
        return [index for block in self.blocks for index in block]

    @property
    def has_unread_curves(self) -> bool:
        return len(self.blocks) == 1 and any(_keyed(line)[0] == "POINTS" for line in self.lines)


def has_only_curves(source: Source) -> bool:
    keys = {(key, bool(re.match(r"0*[1-9]", value))) for key, value in (_keyed(line) for _, line in source.lines)}
    return ("CURVES", True) in keys and ("LM", True) not in keys


def read(source: Source, curves: bool = False) -> Reading:
    """With `curves`, the points of the curves follow the landmarks, joined by edges."""
    starts = [i for i, (_, line) in enumerate(source.lines) if _keyed(line)[0] in ("LM", "LM3")]
    if not starts:
        raise LabelError("no line starts a record with LM=, so this is not TPS: check the file, or give its --format")
    if stray := [line_number for line_number, line in source.lines[: starts[0]] if _keyed(line)[0] in ("IMAGE", "ID")]:
        raise LabelError(f"line {stray[0]}: a key stands before the first LM=: in TPS, keys follow their points")
    records, newline = [], "\r\n" if "\r\n" in source.text else "\n"
    for count, (start, stop) in enumerate(pairwise([*starts, len(source.lines)]), 1):
        with at(where := f"record {count} (line {source.lines[start][0]})"):
            records.append(_record([line for _, line in source.lines[start:stop]], where, curves, newline))
    layouts = [(record.where, _layout(record.extra["tps"])) for record in records if len(record.points)]
    usual = layouts[0][1] if layouts else [0]
    if curves and (odd := next((where for where, layout in layouts if layout != usual), None)):
        raise LabelError(f"{odd}: its landmarks and curves differ in number from the first record's: resample them")
    edges = [edge for a, b in pairwise(np.cumsum(usual).tolist()) for edge in pairwise(range(a, b))]
    return Reading(records, edges=edges)


def write(labels: Labels, path: Path) -> str:
    originals = [label.extra["tps"] for label in labels if "tps" in label.extra]
    layout = next((_layout(o) for o in originals if len(o.slots) == len(labels.names)), [len(labels.names)])
    stems = Counter(PurePosixPath(name).stem for name in set(labels.image_names))
    lines = []
    for label, name, title in zip(labels, labels.image_names, labels.titles, strict=True):
        stem = PurePosixPath(name).stem if stems[PurePosixPath(name).stem] == 1 else name
        identity = stem + title.removeprefix(name).replace(" #", "_")
        original = label.extra.get("tps") or Original(
            ("LM=0", f"IMAGE={relative_image(label, path)}", f"ID={identity}"), (range(1, 1),)
        )
        with at(title):
            lines += _scaled(_placed(label, original, layout), label.spacing)
    newline = originals[0].newline if originals else "\n"
    return newline.join([*lines, ""])


def _keyed(line: str) -> tuple[str, str]:
    match = KEY.match(line)
    return (match[1].upper(), match[2].strip()) if match else ("", "")


def _layout(original: Original) -> list[int]:
    return [len(block) for block in original.blocks]


def _points(lines: list[str]) -> Array:
    points = as_points([numbers(line) for line in lines])
    points[(points == MISSING).all(axis=1)] = np.nan
    return points


def _record(lines: list[str], where: str, curves: bool, newline: str) -> Record:
    keyed = [(index, *pair) for index, line in enumerate(lines) if (pair := _keyed(line))[0]]
    values: dict[str, str] = {}
    blocks, in_curves = [], False
    for (index, key, value), stop in zip(keyed, [*(entry[0] for entry in keyed[1:]), len(lines)], strict=True):
        if key in ("IMAGE", "SCALE") and key in values:
            raise LabelError(f"it has two {key}= lines: look for a record that has lost its LM= line")
        values[key] = value
        in_curves = key == "CURVES" or (in_curves and key == "POINTS")
        if index == 0 or (curves and in_curves and key == "POINTS"):
            blocks.append(range(index + 1, stop))
            if not re.match(rf"0*{len(blocks[-1])}(\s|$)", value):
                raise LabelError(f"{key}={value[:20]} is followed by {len(blocks[-1])} points: correct the count")
    original = Original(tuple(lines), tuple(blocks), newline)
    points = _points([lines[index] for index in original.slots])
    image = values.get("IMAGE") or values.get("ID") or " ".join(keyed[0][2].split()[1:])
    return Record(
        image, where, points, spacing=_spacing(values.get("SCALE", "")), extra={"tps": original}, frame="y up"
    )


def _spacing(scale: str) -> Spacing | None:
    return Spacing(size, size, UNIT) if (size := number(scale)) > 0 else None


def _placed(label: Label, original: Original, layout: list[int]) -> list[str]:
    """The record's lines with the label's points in them. A line whose point has not moved stays as it is."""
    if len(original.slots) != len(label.points):
        original = _with_slots(original, layout)
    lines, points = list(original.lines), label.points.copy()
    if not label.empty:
        points[:, 1] = (label.size or image_size(image_path(label)))[1] - points[:, 1]
    before = _points([lines[index] for index in original.slots])
    same = np.isclose(points, before, rtol=0, atol=10.0**-DECIMALS / 2, equal_nan=True)
    for row, (index, point) in enumerate(zip(original.slots, np.nan_to_num(points, nan=MISSING).tolist(), strict=True)):
        if not same[row].all():
            lines[index] = " ".join(format_number(value, DECIMALS) for value in point)
    return lines


def _with_slots(original: Original, layout: list[int]) -> Original:
    """The record with missing points in place of its own, laid out as so many landmarks and curves of these sizes."""
    lines, blocks = [re.sub(r"\d+(?=\s|$)", str(layout[0]), original.lines[0], count=1)], []
    for curve, count in enumerate(layout):
        lines += [f"CURVES={len(layout) - 1}"] * (curve == 1) + [f"POINTS={count}"] * (curve > 0)
        blocks.append(range(len(lines), len(lines) + count))
        lines += [f"{MISSING} {MISSING}"] * count
    rest = original.lines[original.blocks[-1].stop :]
    if len(layout) > 1:
        rest = tuple(line for line in rest if _keyed(line) != ("CURVES", "0"))
    return replace(original, lines=(*lines, *rest), blocks=tuple(blocks))


def _scaled(lines: list[str], spacing: Spacing | None) -> list[str]:
    """The lines with the spacing as their SCALE, which can only describe square pixels."""
    if spacing is None or spacing.x != spacing.y:
        return lines
    index = next((i for i, line in enumerate(lines) if _keyed(line)[0] == "SCALE"), len(lines))
    if index < len(lines) and number(_keyed(lines[index])[1]) == spacing.x:
        return lines
    return [*lines[:index], f"SCALE={format_number(spacing.x)}", *lines[index + 1 :]]
