"""The results table: a CSV with one row for each object or frame, which grows row by row."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, TextIO, TypeVar

import numpy as np

from aamkit.core.errors import OutputError
from aamkit.core.fit import Fit
from aamkit.core.labels import Spacing
from aamkit.core.measures import Measure
from aamkit.core.types import PathName
from aamkit.io.output import appending, atomic
from aamkit.io.table import format_row, plain_text

AnyFit = TypeVar("AnyFit", bound=Fit)

KEY_DECIMALS = 6  # Times to the microsecond.
PARTS = ("x", "y", "radius", "likelihood")  # The columns of each landmark.


class Row(NamedTuple):
    """A row of a results table: its fit, as rounded there, its keys and notes by their columns, and its line."""

    fit: Fit
    notes: dict[str, str]
    line: str


@dataclass(frozen=True)
class Columns:
    """What a results table holds. The optional columns follow those of the landmarks.

    Attributes:
        names: The landmarks.
        keys: The first columns, which say what a row is about.
        pose: Whether to add `yaw`, `pitch` and `roll`.
        mirrored: Whether to add `mirrored`.
        spacing: Whether to add `pixel_width`, `pixel_height` and `unit`.
        measures: A column for each.
        notes: The last columns, whose cells are given with each line.
    """

    names: tuple[str, ...]
    keys: tuple[str, ...] = ("image",)
    pose: bool = False
    mirrored: bool = False
    spacing: bool = False
    measures: tuple[Measure, ...] = ()
    notes: tuple[str, ...] = ()

    @cached_property
    def header(self) -> list[str]:
        landmarks = [f"{name}_{part}" for name in self.names for part in PARTS]
        extras = ["yaw", "pitch", "roll"] * self.pose + ["mirrored"] * self.mirrored
        extras += ["pixel_width", "pixel_height", "unit"] * self.spacing + [each.name for each in self.measures]
        return [*self.keys, "found", "confidence", *landmarks, *extras, *self.notes]

    def line(self, keys: Sequence[object], fit: Fit, notes: Sequence[object] = ()) -> str:
        """One row of CSV, with its line end."""
        numbers = np.column_stack([fit.points, fit.radius, fit.likelihood]).ravel().tolist()
        if self.pose:
            numbers += [fit.pose.yaw, fit.pose.pitch, fit.pose.roll] if fit.pose else [np.nan] * 3
        extras: list[object] = [fit.mirrored if fit.found and fit.confidence >= 0 else None] * self.mirrored
        extras += list(fit.spacing or [None] * 3) * self.spacing
        extras += [*(float(f"{each(fit.points, fit.spacing):.6g}") for each in self.measures), *notes]
        middle = (self._numbers % (fit.found, fit.confidence, *numbers)).replace("nan", "").replace("inf", "")
        return format_row(keys, KEY_DECIMALS)[:-1] + middle + ("," + format_row(extras) if extras else "\n")

    def row(self, line: str) -> Row:
        """A line as it reads back, without the pose. One of another form raises ValueError or csv.Error."""
        cells = next(csv.reader([line]))
        if len(cells) != len(self.header):
            raise ValueError("the row and the header differ in length")
        first = len(self.keys) + 2
        end = first + len(PARTS) * len(self.names)
        values = np.array([float(cell or "nan") for cell in cells[first:end]]).reshape(-1, len(PARTS))
        names, others = self.header[:first] + self.header[end:], cells[:first] + cells[end:]
        row, spacing = dict(zip(names, map(plain_text, others), strict=True)), None
        if self.spacing and row["unit"]:
            spacing = Spacing(float(row["pixel_width"]), float(row["pixel_height"]), row["unit"])
        verdict = float(row["confidence"] or "nan"), row["found"] == "1", row.get("mirrored") == "1"
        fit = Fit(values[:, :2], values[:, 2], values[:, 3], *verdict, spacing=spacing)
        return Row(fit, {name: row[name] for name in self.keys + self.notes}, line)

    @cached_property
    def _numbers(self) -> str:
        # One template for the whole row: formatting cell by cell would take longer than tracking a frame.
        return ",%d,%.4f" + ",%.3f" * (len(PARTS) * len(self.names) + 3 * self.pose)


def without_unsure(fit: AnyFit, max_radius: float | None = None, min_likelihood: float | None = None) -> AnyFit:
    """The fit without the points whose radius is above `max_radius` pixels, or likelihood below `min_likelihood`.

    Their radii and likelihoods stay, to say why.
    """
    if max_radius is None and min_likelihood is None:
        return fit
    unsure = (fit.radius > (np.inf if max_radius is None else max_radius)) | (fit.likelihood < (min_likelihood or 0))
    return replace(fit, points=np.where(unsure[:, None], np.nan, fit.points))


@contextmanager
def results_table(
    path: PathName, header: Sequence[object], kept: Iterable[str] = ()
) -> Iterator[Callable[[str], None]]:
    """A function that appends lines, such as `columns.line(keys, fit)`, at once and whole or not at all.

    An earlier file stays until there is a first line to write. The header and the `kept` lines come before that.
    """
    with ExitStack() as stack:

        @cache
        def opened() -> Callable[[str], None]:
            with (
                atomic(path) as temporary,
                temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
            ):
                file.writelines([format_row(header), *kept])
            return stack.enter_context(appending(path))

        yield lambda lines: opened()(lines)


def read_results(path: PathName, columns: Columns) -> dict[str, list[Row]]:
    """The whole rows of a table with these columns, by their first cell."""
    results: dict[str, list[Row]] = {}
    pending: list[str] = []

    def whole_lines(file: TextIO) -> Iterator[str]:
        for line in file:
            if line.endswith("\n") or not rows.line_num:
                pending.append(line)
                yield line

    with open_table(path) as file:
        rows = csv.reader(whole_lines(file))
        try:
            if list(map(plain_text, next(rows, columns.header))) != columns.header:
                raise OutputError(
                    f"{path} has other columns, so it holds the results of another model or other options: "
                    "choose another name, or start again with --force in place of --resume"
                )
            pending.clear()
            for _ in rows:
                row = columns.row("".join(pending))
                results.setdefault(row.notes[columns.keys[0]], []).append(row)
                pending.clear()
        except (ValueError, csv.Error):
            raise OutputError(f"{path}, line {rows.line_num}, is not a row of results: remove it") from None
    return results


def open_table(path: PathName) -> TextIO:
    """A results table, to be read with `csv`. A spreadsheet may have saved it again."""
    return Path(path).open(encoding="utf-8-sig", errors="surrogateescape", newline="")
