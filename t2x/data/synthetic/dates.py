"""Dates as people write them, each with its ISO form."""

import datetime
import random
from collections.abc import Iterator

_MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
_TEMPLATES = (
    "{month} {day}, {year}",
    "{day} {month} {year}",
    "{short} {day} {year}",
    "{day} {short} {year}",
    "{ordinal} of {month} {year}",
    "{month} {ordinal}, {year}",
)
_FIRST, _LAST = datetime.date(1900, 1, 1), datetime.date(2099, 12, 31)
_SLICES = {"eval": slice(0, 300), "test": slice(300, 600), "train": slice(600, 20_600)}


def written_dates(split: str) -> Iterator[tuple[str, str]]:
    """Yields the dates of "train", "eval" or "test"."""
    # All splits use the same order, so that no date is in two of them.
    days = list(range(_FIRST.toordinal(), _LAST.toordinal() + 1))
    rng = random.Random(0)
    rng.shuffle(days)
    for date in map(datetime.date.fromordinal, days[_SLICES[split]]):
        yield _format(date, rng.choice(_TEMPLATES)), date.isoformat()


def _format(date: datetime.date, template: str) -> str:
    month = _MONTHS[date.month - 1]
    suffix = "th" if 10 < date.day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(date.day % 10, "th")
    ordinal = f"{date.day}{suffix}"
    return template.format(
        month=month, short=month[:3], day=date.day, ordinal=ordinal, year=date.year
    )
