"""A table's rows, and the values that their cells may hold in any format."""

import datetime
import decimal
import math
import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from t2x.errors import UsageError
from t2x.system import storage


class Row(dict[str, Any]):
    """The cells of one row by the name of their column. A typed value keeps its type.

    Attributes:
        where: Its place, such as "a.csv, line 3".
        is_blank: Whether it holds no example, and only keeps the later rows in their places.
        flaw: Why it lacks the cells of some columns, if that is a mistake in its format.
    """

    is_blank, flaw = False, ""

    def __init__(self, where: str, cells: Any = ()) -> None:
        super().__init__(cells)
        self.where = where

    def error(self, cause: str) -> UsageError:
        """Returns the error for this row."""
        return UsageError(f"{self.where}: {cause}")

    def cell(self, name: str) -> Any:
        """Returns a cell, or None if the row has none. Raises `UsageError` if it is unreadable."""
        if self.flaw and name not in self:
            raise self.error(self.flaw)
        if isinstance(value := self.get(name), Uncalculated):
            raise self.error(
                f"the column {name!r} holds a formula without a saved value. Open the workbook in"
                " a spreadsheet program and save it, so that its formulas are calculated."
            )
        return value

    def text(self, name: str) -> str:
        """Returns a cell as text, which is empty if the value is missing."""
        if isinstance(value := self.cell(name), list):
            raise self.error(f"{name!r} must be text, not {str(value)[:40]}. Give one value.")
        return shown(value).replace("\r\n", "\n")


class Percent(float):
    """A fraction that a spreadsheet shows as a percentage."""

    @property
    def points(self) -> float:
        """The number that is shown."""
        return float(f"{self * 100:.15g}")


class Uncalculated(str):
    """A formula whose value was never saved. As text it is empty."""


def plain(value: object) -> Any:
    """Converts a value of NumPy or pandas to Python's own, and a missing value to None."""
    if type(value) in (str, int, bool):
        return value
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, np.float32):  # The shortest decimal form reads 0.1 back as 0.1.
        value = float(str(value))
    elif isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim < 2):
        value = value.tolist()
    if isinstance(value, decimal.Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, tuple):
        return list(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def shown(value: object) -> str:
    """Returns the text that a CSV file would have for a value."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return storage.to_json(value) if isinstance(value, list | dict | np.ndarray) else str(value)


def flattened(
    fields: Mapping[Any, Any], paths: Collection[str] = (), prefix: str = ""
) -> dict[str, Any]:
    """Returns the fields of an object, with field b of a nested object a under the name `a.b`.

    A list is opened in the same way if one of `paths`, such as `turns.0`, leads into it.
    """
    cells = {}
    for key, value in fields.items():
        name, value = f"{prefix}{key}", plain(value)
        if isinstance(value, list) and any(path.startswith(f"{name}.") for path in paths):
            value = dict(enumerate(value))
        is_nested = isinstance(value, Mapping)
        cells.update(flattened(value, paths, f"{name}.") if is_nested else {name: value})
    return cells
