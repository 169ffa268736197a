"""Finds the rows of a table that sum up others, by their title and their arithmetic."""

import collections
import math
import re
from collections.abc import Iterable, Sequence

from t2x.data.files.numbers import DECIMALS, parse_number

_SUM = (
    r"((grand|sub)[ -]?)?totals?|sum|summe|gesamt(summe|ergebnis)?|insgesamt|total général|totale"
    r"|totaal|suma|合计|总计|合計|итого|всего"
)
_MEAN = "average|mean|mittelwert|moyenne"
_TITLE = re.compile(rf"(?:\S+ )?(?:(?P<sum>{_SUM})|{_MEAN})(?: \S+)?[: ]*", re.I)


class _Tally:
    """The numbers of one column under one decimal separator."""

    def __init__(self) -> None:
        self.total, self.count, self.largest = 0.0, 0, 0.0

    def add(self, number: float) -> None:
        self.total, self.count = self.total + number, self.count + 1
        self.largest = max(self.largest, abs(number))

    def gives(self, number: float, as_mean: bool) -> bool:
        wanted = self.total / max(self.count, 1) if as_mean else self.total
        return self.count > 1 and bool(wanted) and math.isclose(number, wanted, rel_tol=1e-3)


def may_be_total(texts: Sequence[str]) -> bool:
    """Returns whether a row starts with a title such as Total, and otherwise holds numbers."""
    title, *others = filter(None, texts)
    return (
        len(title) < 40 and bool(_TITLE.fullmatch(title) and others) and all(map(_numbers, others))
    )


def total_rows(rows: Iterable[tuple[int, Sequence[str]]]) -> set[int]:
    """Returns the numbers of the rows that hold the sums or means of those above them.

    Such a title may also be a category or a text, so it is not enough by itself.
    """
    whole, group = (collections.defaultdict[tuple[int, str], _Tally](_Tally) for _ in range(2))
    found: set[int] = set()
    doubtful: dict[int, str] = {}  # These are totals only if no example follows or has their title.
    titles = collections.Counter[str]()
    for number, texts in rows:
        cells = {n: values for n, text in enumerate(texts) if (values := _numbers(text))}
        if may_be_total(texts) and (title := _TITLE.fullmatch(next(filter(None, texts)))):
            titles[title[0]] += 1

            def matching(as_mean: bool, cells: dict[int, dict[str, float]] = cells) -> int:
                return sum(
                    any(
                        each[n, mark].gives(value, as_mean)
                        for mark, value in values.items()
                        for each in (whole, group)
                    )
                    for n, values in cells.items()
                )

            if title["sum"] and 2 * matching(False) >= len(cells):
                found.add(number)
                group.clear()
                continue
            is_huge = all(
                any(abs(value) > 2 * whole[n, mark].largest > 0 for mark, value in values.items())
                for n, values in cells.items()
            )
            if (title["sum"] == title[0].rstrip(": ") and is_huge) or 2 * matching(True) > len(
                cells
            ):
                doubtful[number] = title[0]
                continue
        doubtful.clear()
        for n, values in cells.items():
            for mark, value in values.items():
                whole[n, mark].add(value)
                group[n, mark].add(value)
    return found | {number for number, title in doubtful.items() if titles[title] == 1}


def _numbers(text: str) -> dict[str, float]:
    return {mark: n for mark in DECIMALS if (n := parse_number(text, mark)) is not None}
