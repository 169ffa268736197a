"""Converts the cells of any file format, or of a caller's dict, to numbers and categories."""

import math
import re
from collections.abc import Collection
from typing import TypeAlias

import numpy as np

from t2x.data.files.numbers import checked, parse_number

# A missing value is None. A list is kept, so that it can be refused if its column is used.
Cell: TypeAlias = str | int | float | list[str] | None

# pandas writes the code 7 as 7.0 in a column that has missing values.
WHOLE_NUMBER = r"^(-?\d+)\.0+$"


def as_cell(value: object, missing: Collection[str]) -> Cell:
    """Returns a value in a form that JSON can hold. `missing` holds texts in lower case."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        if value[1:]:
            return [str(item)[:20] for item in value[:3]]
        return as_cell(value[0], missing) if value else None
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return None if missing and as_category(value) in missing else value
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    if not text or text.lower() in missing:
        return None
    return text.lower() if text.lower() in ("true", "false") else text


def as_number(cell: Cell, decimal: str) -> float | None:
    """Returns a cell's number, NaN if it is missing, or None if it holds something else."""
    if cell is None:
        return math.nan
    if isinstance(cell, str):
        return parse_number(cell, decimal)
    return None if isinstance(cell, list) else checked(cell)


def as_category(cell: Cell) -> str:
    """Returns a cell as text, which is empty if the value is missing."""
    text = "" if cell is None else str(cell)
    return re.sub(WHOLE_NUMBER, r"\1", text) if text.endswith("0") else text
