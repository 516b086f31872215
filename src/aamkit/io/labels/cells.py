"""The cells of a table, from text or from a workbook."""

import csv
import io
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

from aamkit.core.errors import LabelError
from aamkit.core.limits import MAX_LABEL_BYTES, MAX_TABLE_CELLS, check_limit
from aamkit.io.table import format_number, plain_text

SEPARATORS = ",;\t| "
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # How .xlsx and .ods begin, and how Excel's own .xls does.
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "?")
BLANK = re.compile(r"[^\S\r\n]")
WORD = re.compile(r"\w")
CELL = re.compile(rb"<(?:\w+:)?c [^>]{0,99}?r=.([A-Z]{1,3})(\d{1,7})[^>]{0,99}(?<!/)>")  # One that is not empty.


class Row(NamedTuple):
    """A row's cells, stripped, and the line on which it ends."""

    line: int
    cells: list[str]


class Table(NamedTuple):
    """One way to see a file as rows: text at one separator, or one named sheet of a workbook."""

    rows: Callable[[], Iterator[Row]]
    separator: str
    sheet: str = ""


def number(text: str) -> float:
    """A number with a decimal point or comma; NaN for the usual ways to say that it is missing."""
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        if text.strip().lower() in MISSING:
            return math.nan
        raise LabelError(f"{text[:40]!r} is not a number: correct it") from None


def is_number(text: str) -> bool:
    """Whether a cell holds a number, or says that it lacks one."""
    try:
        number(text)
    except LabelError:
        return False
    return True


def text_tables(text: str) -> list[Table]:
    return [Table(partial(_rows, text, separator), separator) for separator in SEPARATORS]


def unpacked(data: bytes, wanted: str) -> list[bytes]:
    """The members of a ZIP archive whose names match a pattern."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            check_limit(size, MAX_LABEL_BYTES, "its unpacked size in bytes", "split the labels")
            return [archive.read(member) for member in archive.infolist() if re.fullmatch(wanted, member.filename)]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise LabelError("it is damaged or locked: save it again") from error


def workbook_tables(data: bytes) -> list[Table]:
    """The visible sheets, with each number in full."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    for sheet in unpacked(data, ".*worksheets/.*") if data.startswith(WORKBOOKS[0]) else ():
        _check_size(sheet)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError as error:
        raise LabelError("it is damaged, locked or not a workbook: save it again, or as CSV") from error
    tables = []
    for name, values in sheets.items():
        cells = [[format_number(v) if isinstance(v, float) else str(v).strip() for v in row] for row in values]
        margin = next((column for column, each in enumerate(zip(*cells, strict=False)) if any(each)), 0)
        rows = [Row(line, row[margin:]) for line, row in enumerate(cells, 1) if any(map(WORD.search, row))]
        tables.append(Table(rows.__iter__, ",", name))
    return tables


def _check_size(sheet: bytes) -> None:
    """A sheet is held as a full grid, however few of its cells are used."""
    places = CELL.findall(sheet)
    letters = max({column for column, _ in places}, key=lambda column: (len(column), column), default=b"")
    width = reduce(lambda total, letter: 26 * total + letter - ord("@"), letters, 0)
    height = max((int(row) for _, row in places), default=0)
    check_limit(width * height, MAX_TABLE_CELLS, "the number of cells", "clear those far from the table")


def _rows(text: str, separator: str) -> Iterator[Row]:
    text = BLANK.sub(" ", text) if separator == " " else text
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(map(WORD.search, cells)):
                yield Row(reader.line_num, [plain_text(cell.strip()) for cell in cells])
    except csv.Error as error:
        cause = "look for a quotation mark that is not closed, or for an image's pixels in place of its name"
        raise LabelError(f"line {reader.line_num}: {error}: {cause}") from None
