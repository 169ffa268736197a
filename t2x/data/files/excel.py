"""Reads the rows of one sheet of an xlsx workbook."""

import contextlib
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import openpyxl
from openpyxl.utils import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape

from t2x.data.files.cells import Percent, Uncalculated
from t2x.data.files.lines import MAX_LINE_CHARACTERS
from t2x.data.files.opening import open_seekable
from t2x.errors import UsageError, unknown
from t2x.system.console import log

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
# A formula whose result is an empty text has no value either, but it has the type "str".
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def choose_sheet(path: Path, name: str, is_required: bool) -> str:
    """Returns the name of the sheet to read.

    Args:
        path: The workbook.
        name: The problem option `sheet`. Without it, only one visible sheet may hold a table.
        is_required: Whether the workbook must have a sheet of that name.

    Raises:
        UsageError: If the workbook is damaged, or it is not clear which sheet to read.
    """
    with _opened(path) as (book, _):
        if name in book.sheetnames:
            return name
        if name and is_required:
            raise unknown(f"sheet in {path}", name, book.sheetnames)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        widths = {}
        for sheet in visible:
            rows = ([cell for cell in row if cell is not None] for row in _values(sheet))
            widths[sheet.title] = max(map(len, itertools.islice(filter(None, rows), 20)), default=0)
        found = [n for n in widths if widths[n] > 1] or [n for n in widths if widths[n]]
        if found[1:]:
            raise UsageError(
                f"{path} has the sheets {found}. Choose one, as in"
                f" --problem_options=\"sheet='{found[0]}'\"."
            )
        if visible[1:] and found:
            log.info(f"{path}: reading the sheet {found[0]!r}.")
        return (found or book.sheetnames)[0]


def read_sheet(path: Path, name: str) -> Iterator[tuple[int, list[Any]]]:
    """Yields each row's number and values. A merged cell has its value in each of its rows."""
    with _opened(path) as (book, archive):
        # A workbook that is read row by row tells neither of these.
        last_rows, formulas = dict[tuple[int, int], int](), set[tuple[int, int]]()
        for block in _blocks(archive, _part_of(archive, name)):
            for left, top, _, bottom in (
                range_boundaries(r.decode()) for r in _MERGED.findall(block)
            ):
                last_rows[top, left] = bottom
            formulas.update(coordinate_to_tuple(r.decode()) for r in _UNCALCULATED.findall(block))
        merged: dict[int, tuple[int, Any]] = {}
        for number, values in enumerate(_values(book[name]), 1):
            values += [None] * (max(merged, default=0) - len(values))
            for column, value in enumerate(values, 1) if last_rows or formulas else ():
                if (number, column) in formulas:
                    values[column - 1] = value = Uncalculated()
                if (number, column) in last_rows:
                    merged[column] = last_rows[number, column], value
                elif column in merged and number <= merged[column][0]:
                    values[column - 1] = merged[column][1]
            yield number, values


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[openpyxl.Workbook, zipfile.ZipFile]]:
    with open_seekable(path) as file:
        try:
            archive = zipfile.ZipFile(file)
            # This refuses a huge cell before the XML parser holds it in memory.
            for name in filter(re.compile(r"\.xml$").search, archive.namelist()):
                if any(
                    b"<" not in block[:-1] and len(block) > MAX_LINE_CHARACTERS
                    for block in _blocks(archive, name)
                ):
                    raise UsageError(
                        f"{path} has a cell of over {MAX_LINE_CHARACTERS:,} characters. Split it."
                    )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # They concern styles, which are not used here.
                book = openpyxl.load_workbook(
                    file, read_only=True, data_only=True, keep_links=False
                )
            yield book, archive
        except UsageError:
            raise
        except Exception as error:  # openpyxl passes on whatever zipfile and its XML parser raise.
            raise UsageError(
                f"{path} is not an xlsx workbook, or is damaged ({error}). Save it again as xlsx"
                " or CSV. If it is a zip archive, unpack it."
            ) from error


def _blocks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yields a part's XML in blocks that overlap, so that every short element is whole in one."""
    with archive.open(name) as part:
        end = b""
        while block := part.read(4 * MAX_LINE_CHARACTERS):
            yield end + block
            end = block[-10_000:]


def _part_of(archive: zipfile.ZipFile, name: str) -> str:
    """Returns the name of the file that holds a sheet."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    (sheet,) = (each for each in sheets if each.get("name") == name)
    (key,) = (value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    (target,) = (each.attrib["Target"] for each in links if each.get("Id") == key)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _values(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
    return ([_value(cell) for cell in row] for row in sheet.iter_rows())


def _value(cell: Any) -> Any:
    if isinstance(cell.value, str):
        return unescape(cell.value)
    is_number = cell.data_type == "n" and cell.value is not None
    # A percent sign in quotes or after a backslash is only printed, and does not scale the value.
    is_percent = is_number and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format)
    return Percent(cell.value) if is_percent else cell.value
