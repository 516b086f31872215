"""A label file's bytes as text, JSON, XML or a table, within the limits."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, indent, tostring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from aamkit.core.errors import LabelError, LimitError
from aamkit.core.limits import MAX_LABEL_BYTES, MAX_NESTING, check_limit
from aamkit.core.types import PathName
from aamkit.io.labels.cells import WORKBOOKS, Table, number, text_tables, workbook_tables
from aamkit.io.labels.records import at
from aamkit.io.labels.sheet import Sheet, any_sheet, find_sheet

__all__ = ["Source", "number", "numbers", "read_table", "xml_text"]

TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels, which no label format needs: check the file"


@dataclass(frozen=True)
class Source:
    """One label file, parsed at most once in each way."""

    path: Path

    @cached_property
    def data(self) -> bytes:
        try:
            check_limit(self.path.stat().st_size, MAX_LABEL_BYTES, "its size in bytes", "split the labels")
            return self.path.read_bytes()
        except OSError as error:
            raise LabelError(f"it cannot be read ({error.strerror}): check the path") from error

    @cached_property
    def text(self) -> str:
        """Bytes that are not UTF-8 are carried along, so that they are written back unchanged."""
        if b"\0" in self.data:
            raise LabelError("it is not UTF-8 text: save it as UTF-8 (in a spreadsheet, as CSV UTF-8)")
        return self.data.decode("utf-8-sig", "surrogateescape")

    @cached_property
    def lines(self) -> list[tuple[int, str]]:
        """The lines that are not blank, without their ends, each with its number."""
        return [(number, line) for number, line in enumerate(self.text.splitlines(), 1) if line.strip()]

    @cached_property
    def json(self) -> Any:
        try:
            document = json.loads(self.data)
        except RecursionError:
            raise LimitError(TOO_DEEP) from None
        except ValueError as error:
            raise LabelError(f"it is not valid JSON ({error}): mend it there, or export it again as UTF-8") from None
        _check_nesting(document, _json_children)
        return document

    @cached_property
    def xml(self) -> Element:
        try:
            root: Element = fromstring(self.data.lstrip())
        except DefusedXmlException:
            raise LimitError("it declares XML entities, and the limit for those is none: remove them") from None
        except (ParseError, LookupError, ValueError) as error:
            raise LabelError(f"it is not valid XML ({error}): mend it there, or export it again") from None
        _check_nesting(root, iter)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
            element.attrib = {key.lower(): value.strip() for key, value in element.items()}
        return root

    @cached_property
    def sheet(self) -> Sheet:
        return find_sheet(self.tables)

    @cached_property
    def tables(self) -> list[Table]:
        """The rows of a workbook's sheets, or those of the text at each separator that it might have."""
        return workbook_tables(self.data) if self.data.startswith(WORKBOOKS) else text_tables(self.text)


def read_table(path: PathName, is_header: Callable[[list[str]], bool] = lambda cells: True) -> Sheet:
    """Any table in text or a workbook, from its header on if it has one. `number` gives the value of a cell."""
    with at(path):
        return any_sheet(Source(Path(path)).tables, is_header)


def numbers(line: str) -> list[float]:
    """The numbers on a line, which spaces or tabs separate."""
    return [number(word.rstrip(",;")) for word in line.split()]


def xml_text(root: Element) -> str:
    """An indented XML document."""
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _json_children(node: Any) -> Iterable[Any]:
    members = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return [member for member in members if isinstance(member, list | dict)]


def _check_nesting(root: Any, children: Callable[[Any], Iterable[Any]]) -> None:
    level = [root]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in children(node)]
    if level:
        raise LimitError(TOO_DEEP)
