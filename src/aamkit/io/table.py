"""CSV in which users' text stays text: a spreadsheet never takes a name for a formula."""

import math
import re
from collections.abc import Iterable

import numpy as np

from aamkit.core.types import PathName
from aamkit.io.output import atomic

# A spreadsheet runs a cell that starts so. Text that already has apostrophes there gets one more, to come back whole.
FORMULA = re.compile(r"['\s]*[=+\-@]|'*[\t\r]")
SEPARATORS = re.compile(r'[,;\t"\r\n]')


def safe_text(text: str) -> str:
    """The text, with an apostrophe before anything that a spreadsheet would run."""
    return "'" + text if FORMULA.match(text) else text


def plain_text(cell: str) -> str:
    """The inverse of `safe_text`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def format_number(value: float, decimals: int | None = None) -> str:
    """A number without an exponent or trailing zeros, to at most `decimals` places; in full by default."""
    return np.format_float_positional(value if decimals is None else round(value, decimals) + 0.0, trim="-")


def format_row(cells: Iterable[object], decimals: int | None = None) -> str:
    """One line of CSV, with its line end. Text is made safe, None and NaN are empty, and booleans are 1 or 0."""
    return ",".join([_format_cell(cell, decimals) for cell in cells]) + "\n"


def write_table(path: PathName, rows: Iterable[Iterable[object]], decimals: int | None = None) -> None:
    """Write rows, the header first, as UTF-8 CSV, atomically."""
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.writelines(format_row(row, decimals) for row in rows)


def _format_cell(cell: object, decimals: int | None) -> str:
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else format_number(float(cell), decimals)
    if isinstance(cell, int | np.integer | np.bool_):
        return str(int(cell))
    text = "" if cell is None else safe_text(str(cell))
    return '"' + text.replace('"', '""') + '"' if SEPARATORS.search(text) else text
