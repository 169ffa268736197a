"""Reads numbers as people and spreadsheets write them."""

import collections
import functools
import math
import re
from collections.abc import Iterable, Mapping

from t2x.errors import UsageError

DECIMALS = (".", ",")

_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}([{other} ']\d{{3}})+|[1-9]\d?([{other}]\d\d)+[{other}]\d{{3}}|\d+)"
        rf"([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_CURRENCY = re.compile(
    r"(?:US|[ACR])?\$|[€£¥₹₩₽]|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN"
    r"|CZK|HUF|RUB|KRW|ZAR|SGD|HKD|TRY"
)
_UNIT = re.compile(
    rf"([-+]?)({_CURRENCY.pattern}) ?(.+)|(.*\d) ?([%$€£¥₹₩₽]|(?![eE]\d)°?[^\W\d_][\w/]{{0,7}})"
)
_NEGATIVE = re.compile(r"\((.+)\)|(.*\d)-")  # Accountants write -5 as (5) or 5-.
_PLAIN = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'", "\uff0e": "."})
_LARGEST = 3.4e38  # The features are float32.


@functools.lru_cache(maxsize=1 << 14)
def readings(text: str) -> tuple[float | None, float | None, str]:
    """Returns a cell's number under each of `DECIMALS`, or None where it has none, and its unit.

    The text may have separators between the thousands, and a unit such as `$`, `%` or `kg`.
    """
    text, unit = text.strip().translate(_PLAIN), ""
    if len(text) > 400:
        return None, None, ""
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if found := _UNIT.fullmatch(text):
        text, unit = found[4] or found[1] + found[3], found[2] or found[5]
    point, comma = (
        checked(float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", ".")))
        if pattern.fullmatch(text)
        else None
        for mark, pattern in _PATTERNS.items()
    )
    return point, comma, "" if point is None and comma is None else unit


def parse_number(text: str, decimal: str) -> float | None:
    """Returns the number in a cell, without any currency or percent sign, or else None."""
    *numbers, unit = readings(text)
    return numbers[DECIMALS.index(decimal)] if is_plain_unit(unit) else None


def holds_number(text: str) -> bool:
    """Returns whether `parse_number` finds a number with either decimal separator."""
    return any(parse_number(text, decimal) is not None for decimal in DECIMALS)


def is_plain_unit(unit: str) -> bool:
    """Returns whether a unit is none, a currency or percent, which only a number can have."""
    return unit in ("", "%") or bool(_CURRENCY.fullmatch(unit))


def checked(number: float) -> float | None:
    """Returns `number` as a float, or None if it is infinite or too large for float32."""
    return float(number) if abs(number) < _LARGEST and math.isfinite(number) else None


def offset_for(mean: float, deviation: float) -> float:
    """Returns what to subtract from numbers so that float32 keeps their differences, or 0."""
    return mean if abs(mean) > 1e4 * deviation > 0 else 0.0


class Notation:
    """Collects what the texts of one column show about its decimal separator.

    Attributes:
        shown: How many values are numbers only under each separator.
        ambiguous: The first value that is another number under each, such as `1,234`, with its place.
    """

    def __init__(self, cells: Iterable[tuple[object, str]] = ()) -> None:
        self.shown, self._has_whole = collections.Counter[str](), False
        self.ambiguous: tuple[str, str] | None = None
        for cell, where in cells:
            self.add(cell, where)

    def add(self, cell: object, where: str) -> None:
        """Counts one cell."""
        if not isinstance(cell, str):
            return
        point, comma, _ = readings(cell)
        if point == comma:
            self._has_whole |= point is not None and abs(point) >= 10
        elif point is None or comma is None:
            self.shown["," if point is None else "."] += 1
        elif not self.ambiguous:
            self.ambiguous = cell, where

    def is_doubtful(self, delimiter: str) -> bool:
        """Returns whether anything speaks against reading `ambiguous` with a decimal point.

        Measurements with three decimals are common, but then no large value is written without them.
        """
        text = self.ambiguous[0] if self.ambiguous else ""
        return bool(text) and ("," in text or self._has_whole or delimiter == ";")


def shown_decimals(columns: Mapping[str, Notation]) -> dict[str, str]:
    """Returns the separator of each column that shows one, and of the others if all those agree."""
    shown = {
        name: max(DECIMALS, key=each.shown.__getitem__)
        for name, each in columns.items()
        if each.shown
    }
    common = set(shown.values())
    return dict.fromkeys(columns, common.pop()) if len(common) == 1 else shown


def choose_decimals(columns: Mapping[str, Notation], given: str, delimiter: str) -> dict[str, str]:
    """Returns the decimal separator of each column of the training data.

    Args:
        columns: The numeric columns by name.
        given: The problem option `decimal`.
        delimiter: The file's delimiter. Semicolons usually go with a decimal comma.

    Raises:
        UsageError: If `given` is no separator, or a value could be read either way.
    """
    if given not in ("", *DECIMALS):
        raise UsageError(f"The option decimal takes '.' or ',', not {given!r}.")
    shown = dict.fromkeys(columns, given) if given else shown_decimals(columns)
    for name, column in columns.items():
        if name not in shown and column.ambiguous and column.is_doubtful(delimiter):
            value, where = column.ambiguous
            raise UsageError(
                f"{where}: the {'comma' if ',' in value else 'point'} in {value!r} of the column"
                f" {name!r} may separate decimals or thousands. Give the decimal separator as"
                " --problem_options=\"decimal=','\" or \"decimal='.'\"."
            )
    return {name: shown.get(name, ".") for name in columns}
