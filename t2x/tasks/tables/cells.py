"""Converts the cells of any file format, or of a caller's dict, to numbers and categories."""

import functools
import re
from collections.abc import Collection
from typing import TypeAlias

from t2x.data.files.cells import Percent, shown
from t2x.data.files.numbers import checked, readings
from t2x.data.vocab.label_spellings import loose_form

# A missing value is None. A list is kept, so that it can be refused if its column is used. A
# spreadsheet's percentage is `{"%": points}`.
Cell: TypeAlias = str | int | float | list[str] | dict[str, float] | None

# pandas writes the code 7 as 7.0 in a column that has missing values.
WHOLE_NUMBER = r"^(-?\d+)\.0+$"

DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d|\d\d?[-/.]\d\d?[-/.]\d{2,4}\b")

_SIGNS = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}


def as_cell(value: object, missing: Collection[str]) -> Cell:
    """Returns a row's value in a form that JSON can hold. `missing` holds texts in lower case."""
    if isinstance(value, list):
        if value[1:]:
            return [str(item)[:20] for item in value[:3]]
        return as_cell(value[0], missing) if value else None
    if isinstance(value, Percent):
        return {"%": value.points}
    if isinstance(value, int | float) and not isinstance(value, bool):
        return None if as_category(value) in missing else value
    text = shown(value).strip().replace("\r\n", "\n")
    if not text or text.lower() in missing:
        return None
    return text.lower() if text.lower() in ("true", "false") else text


def as_numbers(cell: Cell) -> tuple[float | None, float | None, str]:
    """Returns a cell's number with a decimal point and with a decimal comma, and its unit."""
    if isinstance(cell, str):
        point, comma, unit = readings(cell)
        singular = unit.removesuffix("s") if len(unit) > 2 else unit
        return point, comma, _SIGNS.get(unit) or singular
    if isinstance(cell, dict):
        return cell["%"], cell["%"], "%"
    number = checked(cell) if isinstance(cell, int | float) else None
    return number, number, ""


def is_ambiguous(cell: Cell) -> bool:
    """Returns whether a cell is another number under each decimal separator, as `1,234` is."""
    point, comma, _ = as_numbers(cell)
    return point != comma and None not in (point, comma)


def as_category(cell: Cell) -> str:
    """Returns a cell as text, which is empty if the value is missing."""
    text = f"{shown(cell['%'])}%" if isinstance(cell, dict) else shown(cell)
    return re.sub(WHOLE_NUMBER, r"\1", text) if ".0" in text else text


@functools.lru_cache(maxsize=1 << 14)
def loose_category(text: str) -> str:
    """Returns a category without differences of spelling, and a date without its midnight."""
    return loose_form(re.sub(r"^(\d{4}-\d\d-\d\d)[T ]00:00(:00(\.0+)?)?Z?$", r"\1", text))
