"""Tables as spreadsheets save them: any separator, title rows, and either decimal mark."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile

from aamkit.core.errors import LabelError
from aamkit.core.labels import listed
from aamkit.core.limits import MAX_TABLE_CELLS, check_limit
from aamkit.io.labels.cells import Row, Table, is_number
from aamkit.io.labels.headers import with_header

MOST_TITLE_ROWS = 50
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average", "median", "sd", "min", "max")
DEEPLABCUT_ROWS = ("scorer", "individuals", "bodyparts", "coords")

# `nose_x`, `x_nose` and `X1`, in that order of preference, so that a landmark may itself be named `x1`.
COLUMN_STYLES = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        r"(?P<name>.+)[ _.:-](?P<axis>[xyz])",
        r"(?P<axis>[xyz])[ _.:-](?P<name>.+)",
        r"(?P<axis>[xyz])(?P<name>\d*)",
    )
]
# `noseX` is the last resort, since many words end in x or y, such as the BX and FeretX of ImageJ's tables.
RUN_ON_STYLE = re.compile(r"(?P<name>.*[^\W_])(?P<axis>[xyz])", re.IGNORECASE)
PREFIX = re.compile(r"^(?:landmarks?|lm|points?|pt|keypoints?|kp)[ _.](?=[xyz][ _.]?\d+$)", re.IGNORECASE)
PIXEL_UNIT = re.compile(r"[(\[](px|pixels?)[)\]]$", re.IGNORECASE)
# No image is 100,000 pixels wide, so only one or two digits can stand before a thousands mark.
GROUPED = re.compile(r"[+-]?[1-9]\d?([,.'\s\N{RIGHT SINGLE QUOTATION MARK}])\d{3}(?:(?!\1)([,.])\d*)?")

Columns = dict[str, dict[str, list[int]]]


@dataclass(frozen=True)
class Sheet:
    """A table's rows from its header on, without those that are blank or only rules."""

    rows: list[Row]
    separator: str

    def body(self, header: Row) -> list[Row]:
        """The rows below a header row, each as wide as it, without totals and the like at the end."""
        width = max(i + 1 for i, cell in enumerate(header.cells) if cell)
        check_limit(width * len(self.rows), MAX_TABLE_CELLS, "the number of cells", "split the table")
        body = []
        for line, cells in self.rows:
            if line > header.line and cells[:width] != header.cells[:width]:
                if any(cells[width:]):
                    raise LabelError(
                        f"line {line}: it has more cells than the header's {width}: name every column, "
                        "and quote any cell that holds the separator, such as a number with a decimal comma"
                    )
                body.append(Row(line, cells[:width] + [""] * (width - len(cells))))
        footer = list(takewhile(SUMMARIES.__contains__, (_first_word(row) for row in reversed(body))))
        return body[: -len(footer)] if set(footer) - {"min", "max"} else body

    def ungrouped(self, rows: Sequence[Row], columns: Sequence[int]) -> list[Row]:
        """The given columns, without thousands marks. The table's other numbers show which mark is the decimal one."""
        picked = [Row(line, [cells[column] for column in columns]) for line, cells in rows]
        decimal, doubtful = set(), []
        for line, cells in picked:
            for column, cell in enumerate(cells):
                if not (match := GROUPED.fullmatch(cell)):
                    decimal.add("," if "," in cell else "." if "." in cell[1:] else "")
                elif match[2] or match[1] not in ",.":
                    cells[column] = cell.replace(match[1], "")
                    decimal.add(match[2])
                else:
                    doubtful.append((line, cells, column, match[1]))
        for line, cells, column, mark in doubtful:
            if mark in decimal or (mark == "." and self.separator != ";" and "," not in decimal):
                continue
            if not decimal & {",", "."}:
                raise LabelError(
                    f"line {line}: the {mark!r} in {cells[column]} may mark thousands or decimals: "
                    "save the table with commas between cells, decimal points and no thousands marks"
                )
            cells[column] = cells[column].replace(mark, "")
        return picked


def find_sheet(tables: Sequence[Table]) -> Sheet:
    """The table that has the earliest, widest header of coordinates. One without any is given a header."""
    headers = []
    for order, table in enumerate(tables):
        for index, row in enumerate(_first_rows(table)):
            if strength := _header_strength(row.cells):
                headers.append((table.separator != " ", strength, -index, -order))
    if len(sheets := {tables[-order].sheet for *_, order in headers}) > 1:
        raise LabelError(f"several sheets hold landmarks ({listed(sorted(sheets))}): save the one that you want as CSV")
    if not headers:
        sheet = any_sheet(tables)
        return Sheet(with_header(sheet.rows), sheet.separator)
    *_, index, order = max(headers)
    header, *rows = islice(tables[-order].rows(), -index, None)
    # CelebA's tables, and R's with row names, have no heading above their first column.
    width = len(_trimmed(header.cells))
    names = [row.cells[0] for row in rows if len(_trimmed(row.cells)) == width + 1]
    counted = names == [str(number + 1) for number in range(len(rows))]
    only_points = any([0] in axes.values() for axes in coordinate_columns(header.cells).values())
    if names and (counted or (only_points and not any(map(is_number, names)))):
        header = Row(header.line, ["", *header.cells])
    return Sheet([header, *rows], tables[-order].separator)


def any_sheet(tables: Sequence[Table], is_header: Callable[[list[str]], bool] = lambda cells: True) -> Sheet:
    """A table from its header on, at the separator that leaves the most rows of one width, and the most numbers."""

    def merit(table: Table) -> tuple[bool, bool, bool, float, int]:
        rows = _first_rows(table)
        cells = [cell for row in rows for cell in row.cells if cell]
        widths = [len(_trimmed(row.cells)) for row in rows]
        usual = max(widths, key=lambda width: (widths.count(width), width), default=0)
        numeric = sum(map(is_number, cells)) / max(len(cells), 1)
        unsplit = 2 * sum(bool(re.search("[;\t]", "".join(row.cells))) for row in rows) > len(rows)
        return not unsplit, any(is_header(row.cells) for row in rows), usual > 1, numeric, widths.count(usual)

    if not tables:
        raise LabelError("it has no sheets: check that it is the right file")
    best = max(tables, key=merit)
    rows = list(best.rows())
    return Sheet(rows[next((i for i, row in enumerate(rows) if is_header(row.cells)), 0) :], best.separator)


def _first_rows(table: Table) -> list[Row]:
    rows: list[Row] = []
    with suppress(LabelError):  # Quotes that are sound for one separator may not be for another.
        for row in islice(table.rows(), MOST_TITLE_ROWS):
            rows.append(row)
    return rows


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def coordinate_columns(header: Sequence[str]) -> Columns:
    """For each landmark, the columns of its x, y and z. Plain `x` and `y` have the name "".

    The style that most of the header follows is read first, then whole pairs in the other styles.
    """
    cells = {column: PREFIX.sub("", PIXEL_UNIT.sub("", cell).rstrip()) for column, cell in enumerate(header)}
    landmarks = max((_styled(cells, style) for style in COLUMN_STYLES), key=_pairs)
    for style in COLUMN_STYLES if _pairs(landmarks) else [RUN_ON_STYLE]:
        used = {column for axes in landmarks.values() if len(axes) > 1 for found in axes.values() for column in found}
        others = _styled({column: cell for column, cell in cells.items() if column not in used}, style)
        landmarks = {name: axes for name, axes in others.items() if len(axes) > 1} | landmarks
    return dict(sorted(landmarks.items(), key=lambda entry: min(entry[1].values())))


def _styled(cells: dict[int, str], style: re.Pattern[str]) -> Columns:
    landmarks: Columns = {}
    spellings: dict[str, str] = {}
    for column, cell in cells.items():
        if match := style.fullmatch(cell):
            name, axis = match["name"], match["axis"].lower()
            # `Nose_x` and `nose_y` are a pair, unless both spellings have an x of their own.
            first = spellings.setdefault(name.casefold(), name)
            name = name if name in landmarks or axis in landmarks.get(first, ()) else first
            landmarks.setdefault(name, {}).setdefault(axis, []).append(column)
    return landmarks


def _first_word(row: Row) -> str:
    return next((cell.lower().rstrip(":") for cell in row.cells if cell and not cell.isdecimal()), "")


def _pairs(landmarks: Columns) -> int:
    return sum("x" in axes and "y" in axes for axes in landmarks.values())


def _header_strength(cells: list[str]) -> float:
    if cells[0].lower() in DEEPLABCUT_ROWS[:3] and len(cells) > 2 and not _pairs(coordinate_columns(cells)):
        return float("inf")
    return _pairs(coordinate_columns(cells))
