"""Summarizes the values of a column, in an amount of memory that does not grow with the rows."""

import collections
import math
import random
import re
import zlib

import numpy as np

from t2x.data.files.numbers import Notation, is_plain_unit, offset_for
from t2x.tasks.tables.cells import Cell, as_category, as_numbers

_SAMPLE_SIZE = 20_000
_COUNTED_VALUES = 10_000
_ROWS_PER_BUCKET = 200
_MAX_BUCKETS = 32
_COUNTED_UNITS = 5
_COMMON_COUNT, _MAX_COMMON = 8, 255


class Profile:
    """Counts what a column holds, so that its kind can be chosen.

    Attributes:
        present: The number of values that are not missing.
        counts: How often each value occurs. If there are very many different ones, it has only a
            sample of them, which is chosen by their hashes.
        notation: What the values show about their decimal separator.
        units: The first value with each of the first few units, such as `kg`, and its place.
        examples: The first value of some kinds with its place: "text" for one that is no number,
            "bare" and "bare fraction" for one without a unit,
            "fraction", "leading zero", "long" for a whole number that float64 may round, and "list".
        counts_rows: Whether the values are whole numbers that mostly rise by 1 from row to row.
    """

    def __init__(self, most: int) -> None:
        self._most, self._rises, self._last = most, 0, math.nan
        self.present, self._stride = 0, 1
        self.counts = collections.Counter[str]()
        self.notation, self._without_number, self._with_unit = Notation(), 0, 0
        self.units: dict[str, tuple[Cell, str]] = {}
        self.examples: dict[str, tuple[Cell, str]] = {}

    @property
    def counts_rows(self) -> bool:
        return self.present > 10 and not self.units and self._rises >= 0.75 * self.present

    @property
    def has_suffixes(self) -> bool:
        """Whether letters follow some numbers without being the unit of all, as in 4, 4a or 379K."""
        is_one_of_few = "text" in self.examples and self.distinct <= 20
        return self._with_unit > 0 and (
            len(self.units) > 1 or "bare" in self.examples or is_one_of_few
        )

    @property
    def num_texts(self) -> int:
        """The number of values that are not numbers."""
        return self._without_number + self._with_unit * self.has_suffixes

    @property
    def distinct(self) -> int:
        """The number of different values, which is an estimate if `counts` is a sample."""
        return len(self.counts) * self._stride

    @property
    def is_overflowing(self) -> bool:
        """Whether there are more than `most` different values."""
        return self._stride > 1 or len(self.counts) > self._most

    @property
    def is_unique(self) -> bool:
        """Whether nearly every value differs from all the others."""
        # A sample may lack the one value that fills most rows.
        is_varied = self.present > 10 and self.distinct >= 0.9 * self.present
        return is_varied and len(self.counts) >= 0.98 * self.counts.total()

    def add(self, cell: Cell, where: str) -> None:
        """Counts one value, and notes what it shows about the column's kind."""
        if cell is None:
            return
        self.count(cell)
        point, comma, unit = as_numbers(cell)
        self.notation.add(cell, where)
        self._with_unit += not is_plain_unit(unit)
        if unit and len(self.units) < _COUNTED_UNITS:
            self.units.setdefault(unit, (cell, where))
        if not unit and (size := point or comma):
            self.examples.setdefault("bare fraction" if abs(size) < 1 else "bare", (cell, where))
        if point is None and comma is None:
            self._without_number += 1
            self.examples.setdefault("list" if isinstance(cell, list) else "text", (cell, where))
        if point is not None and point == comma and point.is_integer():
            self._rises, self._last = self._rises + (point == self._last + 1), point
            if isinstance(cell, str) and cell[0] == "0" and re.fullmatch(r"0\d+", cell):
                self.examples.setdefault("leading zero", (cell, where))
            if abs(point) > 2**53 and not isinstance(cell, float) and str(cell).isdecimal():
                self.examples.setdefault("long", (cell, where))
        elif (number := comma if point is None else point) is not None and not number.is_integer():
            self.examples.setdefault("fraction", (cell, where))

    def count(self, cell: Cell) -> None:
        """Only counts one value, which is enough once the column's kind is known."""
        if cell is None:
            return
        self.present += 1
        if self._is_sampled(value := as_category(cell)):
            self.counts[value] += 1
        if len(self.counts) > max(self._most, _COUNTED_VALUES):
            self._stride *= 2
            kept = {each: n for each, n in self.counts.items() if self._is_sampled(each)}
            self.counts = collections.Counter(kept)

    def _is_sampled(self, value: str) -> bool:
        return self._stride == 1 or not zlib.crc32(value.encode(errors="replace")) % self._stride


class Statistics:
    """The exact range, mean and deviation of some numbers, and quantiles from a random sample."""

    def __init__(self) -> None:
        self._count, self._squares, self.mean = 0, 0.0, 0.0
        self.least, self.greatest, self.are_whole = math.inf, -math.inf, True
        self._sample, self._rng = np.empty(_SAMPLE_SIZE), random.Random(0)

    def add(self, number: float) -> None:
        """Adds a number, unless it is NaN."""
        if math.isnan(number):
            return
        count, self.are_whole = self._count, self.are_whole and number % 1 == 0
        self.least, self.greatest = min(self.least, number), max(self.greatest, number)
        place = count if count < _SAMPLE_SIZE else int(self._rng.random() * (count + 1))
        if place < _SAMPLE_SIZE:
            self._sample[place] = number
        self._count, step = count + 1, number - self.mean
        self.mean += step / self._count
        self._squares += step * (number - self.mean)

    @property
    def deviation(self) -> float:
        """The standard deviation, or 1 if that is 0."""
        return math.sqrt(self._squares / max(self._count, 1)) or 1.0

    @property
    def offset(self) -> float:
        """What to subtract from the numbers so that float32 keeps their differences, or 0."""
        return offset_for(self.mean, self.deviation) if self._squares else 0.0

    def boundaries(self, offset: float = 0.0) -> list[float]:
        """Returns the lower ends of all buckets but the first. A small table gets few buckets."""
        sample = (self._sample[: self._count] - offset).astype(np.float32)
        distinct, counts = np.unique(sample, return_counts=True)
        size = min(self._count // _ROWS_PER_BUCKET, _MAX_BUCKETS)
        if len(distinct) <= max(size, 2):
            return distinct[1:].tolist()
        # A value such as 0 may fill most rows, and must not leave the others without buckets.
        weights = np.cumsum(np.minimum(counts, len(sample) / 4 / max(size, 1)))
        places = np.searchsorted(weights, weights[-1] * np.arange(1, size) / max(size, 1), "right")
        return np.unique(distinct[np.clip(places, 1, len(distinct) - 1)]).tolist()

    def common(self, offset: float = 0.0) -> list[float]:
        """Returns the most frequent numbers in increasing order, if they fill most of the rows."""
        sample = (self._sample[: self._count] - offset).astype(np.float32)
        distinct, counts = np.unique(sample, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:_MAX_COMMON]
        top = top[counts[top] >= _COMMON_COUNT]
        return np.sort(distinct[top]).tolist() if 2 * counts[top].sum() > len(sample) else []
