"""Finds the table in a grid of cells: a CSV file, or a sheet of a workbook."""

import collections
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from t2x.data.files import headers, totals
from t2x.data.files.cells import Row, shown
from t2x.data.files.headers import normalize
from t2x.data.files.lines import MAX_LINE_CHARACTERS, line_error
from t2x.data.files.numbers import holds_number
from t2x.errors import UsageError
from t2x.system.console import log

SAMPLE_ROWS = 1000

_MAX_TITLE_ROWS = 10
_SAY_WHICH = "Say which with --problem_options=header=true, or header=false."


class ExpectedNames:
    """The names that a table's header is likely to have.

    Args:
        known: Names that the user gave, or that the training data has.
        usual: Normalized names that the wanted columns often have.
    """

    def __init__(self, known: Sequence[str] = (), usual: Sequence[str] = ()) -> None:
        self.known = {normalize(name) for name in known if not name.isdecimal()}
        self.are_positions = "column_1" in known and all(
            re.fullmatch(r"column_\d+|\d+", name) for name in known
        )
        self.usual, self.paths = set(usual), [name for name in known if "." in name]

    def count(self, cells: Sequence[str]) -> int:
        """Returns how many different cells of a row have such a name."""
        return len({*map(normalize, cells)} & (self.known | self.usual))

    def are_in(self, cells: Sequence[str]) -> bool:
        """Returns whether a row has so many of the names that it must be the header."""
        known = len({*map(normalize, cells)} & self.known)
        is_known = known > 0 and 2 * known >= min(len(cells), len(self.known))
        return is_known or self.count(cells) >= min(len(cells), 2)


class Grid:
    """Rows of cells, which may have a title and a header above the data, and totals within it.

    Args:
        path: The file, for messages.
        read: Yields the number and the cells of each row, each time that it is called.
        delimiter: What splits the lines, or "" for a sheet.
        expected: The names that the header may have.
        has_header: The problem option `header`.
        is_training: If false, `has_header` describes the training data, and this table may show
            that it differs.

    Attributes:
        header: The names of the columns, or None if the table has none.
        width: The number of columns.
    """

    def __init__(
        self,
        path: Path,
        read: Callable[[], Iterator[tuple[int, list[Any]]]],
        delimiter: str,
        expected: ExpectedNames,
        has_header: bool | None,
        is_training: bool,
    ) -> None:
        self._path, self._read, self._delimiter = path, read, delimiter
        self._unit, self._is_training = "line" if delimiter else "row", is_training
        self.header: list[str] | None = None
        self.width, self._start, self._has_title = 0, 0, False
        self._numbers, self._sample, size = list[int](), list[list[str]](), 0
        for number, texts in itertools.islice(self._filled_rows(), SAMPLE_ROWS):
            self._numbers.append(number)
            self._sample.append(texts)
            size += sum(map(len, texts))
            if size > MAX_LINE_CHARACTERS and self._sample[_MAX_TITLE_ROWS:]:
                break
        if self._sample:
            self._find_layout(
                expected, *((has_header, None) if is_training else (None, has_header))
            )

    def rows(self, names: Sequence[str], reports: bool) -> Iterator[Row]:
        """Yields the rows below the header, and if it `reports`, logs what it leaves out.

        A row that is empty, repeats the header or holds totals is blank. Empty lines at the end are no rows.
        """
        say = log.info if reports else log.debug
        if self._has_title:
            say(f"{self._path}: skipped the title above the header on {self._unit} {self._start}.")
        header = self.header and [*map(normalize, self.header)]
        blanks = 0
        for number, cells in self._read():
            if number < self._start + bool(header):
                continue
            texts = [shown(cell).strip() for cell in cells]
            # In a file of one column, a pair of quotes is a row whose value is missing.
            if not (any(texts) or (cells == [""] and self._delimiter and self.width == 1)):
                blanks += 1
                continue
            if any(texts[self.width :]):
                raise line_error(self._path, number, self._wrong_width(cells), self._unit)
            row = Row(f"{self._path}, {self._unit} {number}", zip(names, cells, strict=False))
            if (
                header
                and normalize(texts[0]) == header[0]
                and [*map(normalize, self._fit(texts))] == header
            ):
                say(f"{self._path}: skipped the header, repeated on {self._unit} {number}.")
                blanks += 1
                continue
            row.is_blank = not any(texts)
            if not row.is_blank and totals.may_be_total(texts) and number in self._totals:
                say(f"{row.where}: left out, because it holds totals.")
                row.is_blank = True
            for _ in range(blanks):
                blank = Row(row.where)
                blank.is_blank = True
                yield blank
            blanks = 0
            if len(cells) < self.width and self._delimiter:
                row.flaw = self._wrong_width(cells)
            elif len(cells) < self.width:  # A sheet does not store the empty cells at a row's end.
                row.update(dict.fromkeys(names[len(cells) :]))
            yield row

    @functools.cached_property
    def _totals(self) -> set[int]:
        return totals.total_rows(self._filled_rows())

    def _filled_rows(self) -> Iterator[tuple[int, list[str]]]:
        rows = ((number, [shown(cell).strip() for cell in cells]) for number, cells in self._read())
        return (row for row in rows if any(row[1]))

    def _find_layout(
        self, expected: ExpectedNames, has_header: bool | None, likely: bool | None
    ) -> None:
        rows = self._sample
        named = [n for n, row in enumerate(rows[:_MAX_TITLE_ROWS]) if expected.are_in(row)]
        # One name is a header only in a table of one column, and below a title only if it is known.
        named = [
            n
            for n in named
            if _filled(rows[n]) > 1
            or (
                max(map(_filled, rows[n:])) == 1
                and (not n or normalize(rows[n][0]) in expected.known)
            )
        ]
        titles = (
            named[0]
            if named and has_header is not False
            else 0
            if False in (has_header, likely)
            else self._count_titles()
        )
        self._start, first = self._numbers[titles], rows[titles]
        self.width = max(_used_width(row) for row in rows[titles:])
        if self._delimiter:
            self.width = min(max(self.width, _used_width(first)), len(first))
        first, *body = map(self._fit, rows[titles:])
        if has_header is None and named:
            if any(_filled(row) >= _filled(first) > 1 for row in rows[:titles]):
                cause = (
                    f"it looks like a header, but the rows above it look like data. {_SAY_WHICH}"
                )
                raise self._error(titles, cause)
            has_header = True
        elif has_header is None:

            def all_rows() -> Iterator[list[str]]:
                return (self._fit(texts) for _, texts in self._filled_rows())

            has_header = headers.is_header(first, body, all_rows, expected.usual)
            if likely is False:  # A value that occurs only in the first row does not outweigh that.
                has_header = bool(has_header) and (
                    expected.count(first) > 0 or headers.has_column_names(first)
                )
            elif has_header is None:
                has_header = likely or (expected.count(first) > 0 and not self._is_training) or None
            if not has_header and (index := headers.header_below_titles([first, *body])):
                raise self._error(
                    titles + index,
                    f"{_start_of(body[index - 1])} looks like a header, but the rows above it look"
                    " like data. Name its columns with --problem_options=\"columns='NAME,NAME'\","
                    " or give header=false.",
                )
            if has_header is None:
                raise self._error(
                    titles, f"{_start_of(first)} may be a header or an example. {_SAY_WHICH}"
                )
        if titles and not has_header:
            raise self._error(
                0,
                f"{_start_of(rows[0])} has fewer cells than the rows below, so it may be a title."
                " Remove it, or say that it is an example with --problem_options=header=false.",
            )
        self.header, self._has_title = first if has_header else None, titles > 0

    def _count_titles(self) -> int:
        rows = self._sample
        usual = sorted(map(_filled, rows))[len(rows) // 2]
        width = collections.Counter(map(len, rows[::-1])).most_common(1)[0][0]

        def is_title(row: list[str]) -> bool:
            if len(row) == width == 2 and not row[0]:  # pandas gives its index no name.
                return False
            is_short = bool(self._delimiter) and len(row) < width and _filled(row) <= 2 < width
            return is_short or _filled(row) == 1 < usual or (_filled(row) == 2 and usual > 4)

        count = len(
            list(itertools.takewhile(is_title, rows[: min(len(rows) - 1, _MAX_TITLE_ROWS)]))
        )
        # A row of full width with few values is data, unless a header follows it.
        return 0 if len(rows[0]) == width > 2 and any(map(holds_number, rows[count])) else count

    def _fit(self, texts: list[str]) -> list[str]:
        return [*texts[: self.width], *[""] * (self.width - len(texts))]

    def _wrong_width(self, cells: Sequence[object]) -> str:
        split = f" split by {self._delimiter!r}" * bool(self._delimiter)
        quotes = ", and put quotes around a cell that holds the delimiter" * bool(self._delimiter)
        return (
            f"it has {len(cells)} cells{split}, not {self.width}. Give every row a cell for each"
            f" column{quotes}."
        )

    def _error(self, index: int, cause: str) -> UsageError:
        return line_error(self._path, self._numbers[index], cause, self._unit)


def _filled(texts: Sequence[str]) -> int:
    return sum(map(bool, texts))


def _used_width(texts: Sequence[str]) -> int:
    return max((n for n, text in enumerate(texts, 1) if text), default=0)


def _start_of(texts: Sequence[str]) -> list[str]:
    return [text[:40] for text in texts[:10]]
