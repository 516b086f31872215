"""TPS, as tpsDig writes it. A record's lines are kept, so that all which was not changed is written back as it was."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from aamkit.core.curves import sliders
from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.labels import Label, Labels, Spacing, listed
from aamkit.core.types import Array
from aamkit.io.images import Header, read_header
from aamkit.io.labels import axes, records
from aamkit.io.labels.records import DECIMALS, Files, Reading, Record, Trace, as_points, at, image_path
from aamkit.io.labels.source import Source, number, numbers
from aamkit.io.table import format_number, format_row

KEY = re.compile(r"\s*([a-z][a-z0-9]*)\s*=(.*)", re.IGNORECASE)
MISSING = -1
UNIT = "units"  # SCALE is in whatever unit the ruler had, which the file does not name.
CURVE_KEYS = ("CURVES", "OUTLINES")  # Each is followed by blocks of POINTS. Outlines are closed.
SLIDERS_HEADER = ("before", "slide", "after")


@dataclass(frozen=True)
class Original:
    """A record as it was read.

    Attributes:
        lines: All its lines, from `LM=` on.
        landmarks: The indices of the lines that hold its landmarks.
        curves: Those of each curve or outline.
        newline: The file's line end.
    """

    lines: tuple[str, ...]
    landmarks: range
    curves: tuple[range, ...] = ()
    newline: str = "\n"

    @property
    def layout(self) -> list[int]:
        return [len(block) for block in (self.landmarks, *self.curves)]


def has_curves(source: Source) -> bool:
    return any(_keyed(line)[0] == "POINTS" for _, line in source.lines)


def read(source: Source, curves: bool = False) -> Reading:
    """With `curves`, the points of the curves and outlines follow the landmarks."""
    starts = [i for i, (_, line) in enumerate(source.lines) if _keyed(line)[0] in ("LM", "LM3")]
    if not starts:
        raise LabelError("no line starts a record with LM=, so this is not TPS: check the file, or give its --format")
    if stray := [line_number for line_number, line in source.lines[: starts[0]] if _keyed(line)[0] in ("IMAGE", "ID")]:
        raise LabelError(f"line {stray[0]}: a key stands before the first LM=: in TPS, keys follow their points")
    found, newline = [], "\r\n" if "\r\n" in source.text else "\n"
    for count, (start, stop) in enumerate(pairwise([*starts, len(source.lines)]), 1):
        with at(where := f"record {count} (line {source.lines[start][0]})"):
            found.append(_record([line for _, line in source.lines[start:stop]], where, curves, newline))
    # Curves have no names, so where one is lacking, nothing says which.
    if len(counts := Counter(len(record.traces) for record in found if record.traces)) > 1:
        usual = counts.most_common(1)[0][0]
        odd = next(record for record in found if len(record.traces) not in (0, usual))
        raise LabelError(
            f"{odd.where}: it has {len(odd.traces)} curves where most have {usual}: trace the same ones on every "
            "specimen, or read the landmarks alone with --format tps"
        )
    return Reading(found, from_one=True)


def write(labels: Labels, path: Path) -> Files:
    """The file and, if there are curves, the sliders that go with it."""
    originals = [label.extra["tps"] for label in labels if "tps" in label.extra]
    layout = [len(labels.fixed), *(len(curve.indices) for curve in labels.curves)]
    if not labels.curves:  # A model may have been trained on curves without knowing them as such.
        layout = next((each.layout for each in originals if sum(each.layout) == len(labels.names)), layout)
    order = [*labels.fixed, *(index for curve in labels.curves for index in curve.indices)]
    # Other programs need one layout throughout, and few read OUTLINES.
    lay_out = len(layout) > 1 and (len(originals) < len(labels) or any(each.layout != layout for each in originals))
    lines = []
    for label, spacing, title in zip(labels, _spacings(labels), labels.titles, strict=True):
        keys = ("LM=0", f"IMAGE={records.relative_image(label, path)}", f"ID={label.extra.get('id', title)}")
        original = label.extra.get("tps") or Original(keys, range(1, 1))
        if lay_out or len(original.landmarks) != layout[0]:
            original = _laid_out(original, layout)
        slots = [index for block in (original.landmarks, *original.curves)[: len(layout)] for index in block]
        with at(title):
            lines += _scaled(_placed(original.lines, slots, _in_file(label)[order]), spacing)
    files = {path: (originals[0].newline if originals else "\n").join([*lines, ""])}
    if labels.curves:
        spans = pairwise(accumulate(layout))
        written = (
            curve._replace(indices=tuple(range(*span))) for curve, span in zip(labels.curves, spans, strict=True)
        )
        files[sliders_path(path)] = "".join(map(format_row, [SLIDERS_HEADER, *sliders(written)]))
    return files


def sliders_path(path: Path) -> Path:
    """Where the sliders of a TPS file are written."""
    return path.with_name(f"{path.stem}-sliders.csv")


def _keyed(line: str) -> tuple[str, str]:
    match = KEY.match(line)
    return (match[1].upper(), match[2].strip()) if match else ("", "")


def _points(lines: list[str]) -> Array:
    return records.without_placeholders(as_points([numbers(line) for line in lines]))


def _record(lines: list[str], where: str, curves: bool, newline: str) -> Record:
    keyed = [(index, *pair) for index, line in enumerate(lines) if (pair := _keyed(line))[0]]
    values: dict[str, str] = {}
    blocks, traces, section = [], dict[str, Trace](), ""
    for (index, key, value), stop in zip(keyed, [*(entry[0] for entry in keyed[1:]), len(lines)], strict=True):
        if key in ("IMAGE", "SCALE") and key in values:
            raise LabelError(f"it has two {key}= lines: look for a record that has lost its LM= line")
        values[key], section = value, section if key == "POINTS" else key
        if index == 0 or key == "POINTS":
            blocks.append(range(index + 1, stop))
            if (index == 0 or curves) and not re.match(rf"0*{len(blocks[-1])}(\s|$)", value):
                raise LabelError(f"{key}={value[:20]} is followed by {len(blocks[-1])} points: correct the count")
        if key == "POINTS" and curves:
            traces[f"curve{len(traces) + 1}"] = Trace(_points(lines[index + 1 : stop]), section == "OUTLINES")
    image = values.get("IMAGE") or values.get("ID") or " ".join(keyed[0][2].split()[1:])
    extra = {"tps": Original(tuple(lines), blocks[0], tuple(blocks[1:]), newline)}
    return Record(
        image,
        where,
        _points([lines[index] for index in blocks[0]]),
        spacing=_spacing(values.get("SCALE", "")),
        extra=extra | ({"id": values["ID"]} if values.get("ID") else {}),
        axes="y up",
        traces=traces,
    )


def _spacing(scale: str) -> Spacing | None:
    return Spacing(size, size, UNIT) if (size := number(scale)) > 0 else None


def _spacings(labels: Labels) -> list[Spacing | None]:
    """Each label's spacing, all in one unit, since SCALE names none."""
    units = Counter(label.spacing.unit for label in labels if label.spacing)
    spacings = [label.spacing and label.spacing.to(units.most_common(1)[0][0]) for label in labels]
    if any(label.spacing and not spacing for label, spacing in zip(labels, spacings, strict=True)):
        raise LabelError(
            f"TPS holds one unit, and these cannot be converted ({listed(units)}): give every image's scale in one "
            "unit with --spacing, or --spacing pixels for none"
        )
    if len(units) > 1:
        warnings.warn(f"every SCALE is written in {units.most_common(1)[0][0]}", AamkitWarning, stacklevel=2)
    return spacings


def _in_file(label: Label) -> Array:
    """The label's points in the coordinates that its record was read in."""
    reading = label.extra.get("read", "") if "tps" in label.extra else ""
    if label.empty or reading == axes.Y_DOWN:
        return label.points
    stored = reading == axes.STORED
    header = Header(label.size) if label.size and not stored else read_header(image_path(label))
    return axes.moved(label.points, np.linalg.inv(axes.from_bottom(header, stored)))


def _placed(original: tuple[str, ...], slots: list[int], points: Array) -> list[str]:
    """The lines with these points in their slots. A line whose point has not moved stays as it is."""
    lines = list(original)
    same = np.isclose(points, _points([lines[i] for i in slots]), rtol=0, atol=10.0**-DECIMALS / 2, equal_nan=True)
    written = np.nan_to_num(records.unlike_placeholders(points), nan=MISSING).tolist()
    for index, point, unmoved in zip(slots, written, same, strict=True):
        if not unmoved.all():
            lines[index] = " ".join(format_number(value, DECIMALS) for value in point)
    return lines


def _laid_out(original: Original, layout: list[int]) -> Original:
    """The record with so many landmarks and, if the layout has any, curves of these sizes in place of its own."""
    lines, blocks = [re.sub(r"\d+(?=\s|$)", str(layout[0]), original.lines[0], count=1)], []
    old = [[original.lines[index] for index in block] for block in (original.landmarks, *original.curves)]
    for curve, count in enumerate(layout):
        lines += [f"CURVES={len(layout) - 1}"] * (curve == 1) + [f"POINTS={count}"] * (curve > 0)
        blocks.append(range(len(lines), len(lines) + count))
        lines += old[curve] if curve < len(old) and len(old[curve]) == count else [f"{MISSING} {MISSING}"] * count
    traced = set().union(*original.curves)
    for index, line in enumerate(original.lines):
        replaced = len(layout) > 1 and (index in traced or _keyed(line)[0] in (*CURVE_KEYS, "POINTS"))
        if index >= original.landmarks.stop and not replaced:
            lines.append(line)
    return replace(original, lines=tuple(lines), landmarks=blocks[0], curves=tuple(blocks[1:]))


def _scaled(lines: list[str], spacing: Spacing | None) -> list[str]:
    """The lines with the spacing as their SCALE, which can only describe square pixels."""
    size = spacing.x if spacing and spacing.x == spacing.y else None
    index = next((i for i, line in enumerate(lines) if _keyed(line)[0] == "SCALE"), len(lines))
    stated = _spacing(_keyed(lines[index])[1]) if index < len(lines) else None
    if (stated and stated.x) == size:
        return lines
    return [*lines[:index], *([f"SCALE={format_number(size)}"] if size else []), *lines[index + 1 :]]
