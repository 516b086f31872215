"""Real units: the size of a pixel as users give it, and the one unit of a set."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from aamkit.core.errors import AamkitWarning, LabelError, OptionError
from aamkit.core.labels import Label, Labels, Spacing, folded, listed
from aamkit.core.types import PathName
from aamkit.io.labels import read_table
from aamkit.io.labels.cells import MISSING
from aamkit.io.labels.records import at
from aamkit.io.labels.tps import UNIT as UNNAMED

PIXELS = Spacing(1.0, 1.0, "pixels")
NUMBER = r"(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)"
SPACING = re.compile(rf"\s*{NUMBER}(?:\s*x\s*{NUMBER})?\s*(?!\s*x)([^\W\d]*)\s*", re.IGNORECASE)
UNIT, PIXEL = r"(nm|[uµμ]m|mm|cm|m|in)", r"(?:px|pixels?)"
# Headers of a table of scales, in lower case and with spaces for punctuation.
PER_UNIT = re.compile(rf"\b{PIXEL} ?(?:per|/) ?{UNIT}\b")
IN_UNIT = re.compile(rf"\b{UNIT}\b")
SCALE = re.compile(rf"\b(scale|spacing|{PIXEL} (size|width))\b|\b{UNIT} ?(per|/) ?{PIXEL}\b|{PER_UNIT.pattern}")
IMAGE = re.compile(r"^(image|file|photo|path)( ?name)?$")


def parse_spacing(text: str, unit: str = "mm") -> Spacing:
    """The size of a pixel from `0.1mm`, `0.1x0.2mm`, `4 um` or `pixels`. A bare number is in `unit`."""
    if re.fullmatch(rf"\s*1?\s*{PIXEL}\s*", text, re.IGNORECASE):
        return PIXELS
    if match := SPACING.fullmatch(text):
        spacing = Spacing(float(match[1]), float(match[2] or match[1]), match[3] or unit)
        if 0 < spacing.x * spacing.y < float("inf"):
            return spacing
    raise OptionError(
        f"{text!r} is not the size of a pixel: write it as 0.1mm, or as 0.1x0.2mm for width and height; "
        "or give the word pixels, or a table of each image's scale"
    )


def with_spacing(labels: Labels, spacing: Spacing | PathName | None) -> Labels:
    """The labels with the scale that the user gave in place of what their files state, all in one unit if they can be.

    Objects in one image share a scale, and lengths such as micrometres and millimetres go into the commonest unit.

    Args:
        labels: With the spacing that their files state.
        spacing: For all images, a `Spacing` or its text; `pixels` to drop every scale; or a table with one for each.
    """
    stated = {label.image: label.spacing for label in labels if label.spacing and isinstance(label.image, Path)}
    own = [label.spacing or (stated.get(label.image) if isinstance(label.image, Path) else None) for label in labels]
    if spacing is None or isinstance(spacing, Spacing):
        given = [spacing] * len(labels)
    elif Path(spacing).suffix[1:].isalpha() or Path(spacing).is_file():
        given = _from_table(Path(spacing), labels)
    else:
        given = [parse_spacing(str(spacing))] * len(labels)
    if any(a and b and b != PIXELS and not _same(a, b) for a, b in zip(own, given, strict=True)):
        warnings.warn("the spacing that was given replaces another that the files state", AamkitWarning, stacklevel=2)
    spacings = _converted([None if new == PIXELS else new or old for old, new in zip(own, given, strict=True)])
    items = (x if x.spacing == each else replace(x, spacing=each) for x, each in zip(labels, spacings, strict=True))
    return replace(labels, items=tuple(items))


def require_one_unit(labels: Labels, what: str) -> None:
    """Refuse labels of which only some have a scale, or whose units differ, since `what` would mix them."""
    units = [label.spacing and label.spacing.unit for label in labels]
    usual = next((unit for unit, _ in Counter(units).most_common() if unit), None)
    if odd := [title for title, unit in zip(labels.titles, units, strict=True) if unit != usual]:
        words = {unit: f"a scale in {unit}" for unit in units} | {None: "no scale", UNNAMED: "a SCALE"}
        others = sorted({words[unit] for unit in units if unit != usual})
        raise LabelError(
            f"{len(odd)} of {len(labels)} records have {' or '.join(others)}, and the rest {words[usual]}, so "
            f"{what} would mix units: {listed(odd)}. Give --spacing with the size of a pixel in all images (0.01mm), "
            "with a table of each image's (scales.csv), or with the word pixels to drop every scale"
        )


def common_spacings(spacings: Sequence[Spacing | None], what: str) -> list[Spacing]:
    """The spacings in one unit. If they have none in common, pixels throughout, with a warning about `what`."""
    converted = [spacing or PIXELS for spacing in _converted(spacings)]
    if len(units := {spacing.unit for spacing in converted}) <= 1:
        return converted
    warnings.warn(
        f"{what} are in pixels, since the images do not share a unit ({', '.join(sorted(units))}): "
        "give each its spacing, or all the same, with --spacing",
        AamkitWarning,
        stacklevel=3,
    )
    return [PIXELS] * len(spacings)


def _converted(spacings: Sequence[Spacing | None]) -> list[Spacing | None]:
    units = Counter(spacing.unit for spacing in spacings if spacing and spacing.to("mm"))
    if len(units) < 2:
        return list(spacings)
    return [spacing and (spacing.to(units.most_common(1)[0][0]) or spacing) for spacing in spacings]


def _same(a: Spacing, b: Spacing) -> bool:
    return all(abs(x - y) <= 1e-6 * x for x, y in zip((a.to(b.unit) or a)[:2], b[:2], strict=True))


def _from_table(path: Path, labels: Labels) -> list[Spacing | None]:
    """Each label's scale in a table, or None. A row names its image by the end of its path, with any extension."""
    scales = _read_scales(path, UNNAMED if any(x.spacing and x.spacing.unit == UNNAMED for x in labels) else "mm")
    keys = [next((ending for ending in _endings(label) if ending in scales), "") for label in labels]
    if not any(keys):
        raise LabelError(f"{path} names none of the images, such as {listed(labels.image_names, 2)}: check its names")
    images: dict[str, str] = {}
    for key, name in zip(keys, labels.image_names, strict=True):
        if key and images.setdefault(key, name) != name:
            raise LabelError(f"{path}: {key} could be {images[key]} or {name}: give its folder and extension")
    return [scales.get(key) for key in keys]


def _endings(label: Label) -> list[str]:
    parts = label.image.absolute().parts if isinstance(label.image, Path) else ()
    endings = (PurePosixPath(*parts[start:]) for start in range(len(parts)))
    return [folded(str(each)) for ending in endings for each in (ending, ending.with_suffix(""))]


def _words(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[^\w/]+|_", " ", cell.lower()).strip() for cell in cells]


def _read_scales(path: Path, bare_unit: str) -> dict[str, Spacing]:
    """The scale for each image's folded name. A number without a unit is in `bare_unit`."""
    sheet = read_table(path, lambda cells: sum(map(bool, cells)) > 1 and any(map(SCALE.search, _words(cells))))
    header, rows = _words(sheet.rows[0].cells if sheet.rows else ()), sheet.rows[1:]
    column = next((i for i, cell in enumerate(header) if SCALE.search(cell)), None)
    if column is None and len(header) == 2 and SPACING.fullmatch(sheet.rows[0].cells[1].replace(",", ".")):
        header, column, rows = ["image", "spacing"], 1, sheet.rows
    if column is None:
        raise LabelError(
            f"{path} has no column of scales: head two columns as image,mm_per_pixel or image,pixels_per_mm"
        )
    image = next((i for i, cell in enumerate(header) if IMAGE.match(cell)), int(column == 0))
    inverse, unit = PER_UNIT.search(header[column]), IN_UNIT.search(header[column])
    rows = [row for row in rows if len(row.cells) > max(image, column) and row.cells[column].lower() not in MISSING]
    with at(path):
        numbers = sheet.ungrouped(rows, [column])
    scales: dict[str, Spacing] = {}
    for (_, row), (_, [number]) in zip(rows, numbers, strict=True):
        cells = dict(zip(header, row, strict=False))
        text = "x".join(filter(None, [number, cells.get("pixel height")])).replace(",", ".")
        try:
            spacing = parse_spacing(text, cells.get("unit") or (unit[1] if unit else ""))
        except OptionError:
            raise LabelError(f"{path}: {row[column]!r}, for {row[image]}, is not a scale: correct it") from None
        if not spacing.unit and spacing.x > 1:  # Hardly the millimetres in a pixel, though it could be.
            raise LabelError(
                f"{path}: the scale of {row[image]}, {row[column]}, does not say what it counts: "
                "head its column as pixels_per_mm, um_per_pixel or the like"
            )
        x, y = (1 / spacing.x, 1 / spacing.y) if inverse else spacing[:2]
        spacing = Spacing(x, y, spacing.unit or bare_unit)
        if scales.setdefault(folded(str(PurePosixPath(row[image].replace("\\", "/")))), spacing) != spacing:
            raise LabelError(f"{path} gives {row[image]} two scales: keep one")
    return scales
