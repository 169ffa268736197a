"""Splits CSV and TSV files into cells with Python's `csv` module."""

import collections
import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from t2x.data.files.lines import MAX_LINE_CHARACTERS, TOO_LONG, line_error, read_lines
from t2x.data.files.numbers import holds_number
from t2x.data.files.paths import format_suffix
from t2x.errors import UsageError
from t2x.system.console import log

Cells = tuple[int, list[str]]

# The delimiter of a file with one column. Unicode promises that it is never a character.
NONE = "\uffff"

_SAMPLE_ROWS = 50
_WHOLLY_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def read_rows(path: Path, encoding: str | None, delimiter: str, quoted: bool) -> Iterator[Cells]:
    """Yields the cells of each row, with the number of its first line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    if not quoted:  # The csv module would refuse a carriage return inside a line.
        for line, text in enumerate(read_lines(path, encoding), 1):
            yield line, text.split(delimiter) if text else []
        return
    lines = (text + "\n" for text in read_lines(path, encoding))
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        cause = (
            f"its quotes do not pair up ({error}). Double each quote inside a quoted cell, or read"
            " quotes as text with --problem_options=quoted=false."
        )
        raise line_error(path, line, TOO_LONG if "field limit" in str(error) else cause) from None


def first_rows(path: Path, encoding: str | None, delimiter: str) -> list[list[str]]:
    """Returns the first rows as `delimiter` splits them, whether or not their quotes pair up."""

    def read(quoted: bool) -> list[list[str]]:
        rows = _filled(read_rows(path, encoding, delimiter, quoted))
        return [cells for _, cells in itertools.islice(rows, _SAMPLE_ROWS)]

    try:
        return read(True)
    except UsageError:
        return read(False)


def choose_delimiter(
    path: Path,
    encoding: str | None,
    count_names: Callable[[Sequence[str]], int],
    expected: str = "",
) -> str:
    """Returns the delimiter that reveals a header, or else the one that splits the rows alike.

    Args:
        path: The file.
        encoding: As for `read_lines`.
        count_names: Returns how many cells of a row are likely names of columns.
        expected: A delimiter to try before the usual ones.

    Returns:
        The delimiter, which is `NONE` if the file has one column.
    """
    # A comma is often the most regular in sentences and in decimal numbers, so it comes late.
    usual = "\t;,|" if format_suffix(path) == ".csv" else "\t;|,"
    samples = {each: first_rows(path, encoding, each) for each in dict.fromkeys(expected + usual)}
    for delimiter, rows in samples.items():
        if any(count_names(cells) > 1 for cells in rows[:10]):
            return delimiter
    if any(len(cells) == 1 == count_names(cells) for cells in samples[","][:10]) and not any(
        count_names(cells) == 1 < len(cells) for rows in samples.values() for cells in rows[:10]
    ):
        return NONE
    # One known name is enough in a first line that only one delimiter splits as it does all others.
    splitting = [(each, rows) for each, rows in samples.items() if rows and rows[0][1:]]
    for delimiter, rows in splitting if len(splitting) == 1 else ():
        if count_names(rows[0]) and len(set(map(len, rows))) == 1:
            return delimiter

    def regularity(rows: list[list[str]]) -> float:
        widths = collections.Counter(len(cells) for cells in rows if cells[1:])
        if 2 * widths.total() < len(rows):
            return 0
        titles = len(list(itertools.takewhile(lambda cells: not cells[1:], rows)))
        return max(widths.values(), default=0) / max(len(rows) - titles, 1)

    scores = {delimiter: regularity(rows) for delimiter, rows in samples.items()}
    # A broken row must be reported, and must not change the choice.
    least = {each: max(scores.values()) * (0.7 if each == "\t" else 0.85) for each in scores}
    return next((each for each in scores if scores[each] >= least[each] > 0), NONE)


def is_punctuation(path: Path, encoding: str | None, delimiter: str) -> bool:
    """Returns whether a space follows each comma or semicolon, and no ids or labels lie beside."""
    rows = _split_lines(path, encoding, delimiter) if delimiter in ",;" else []
    return (
        _share(rows, lambda cells: cells[1][:1] == " " and cells[0][:1] != '"') >= 0.9
        and not any(2 * len({cells[n] for cells in rows}) <= len(rows) for n in (0, -1))
        and _share(rows, lambda cells: holds_number(cells[0]) or holds_number(cells[-1])) <= 0.5
    )


def is_prose(path: Path, encoding: str | None, delimiter: str) -> bool:
    """Returns whether the commas or semicolons in a file are surely those of its sentences."""
    if not is_punctuation(path, encoding, delimiter):
        return False
    rows = _split_lines(path, encoding, delimiter)

    def end_sentences(column: int) -> bool:
        return _share(rows, lambda cells: cells[column].rstrip().endswith((".", "!", "?"))) > 0.5

    def are_clauses(column: int) -> bool:
        return _share(rows, lambda cells: " " in cells[column].strip()) > 0.5

    return not end_sentences(0) and (end_sentences(-1) or (are_clauses(0) and are_clauses(-1)))


def _split_lines(path: Path, encoding: str | None, delimiter: str) -> list[list[str]]:
    lines = itertools.islice(read_rows(path, encoding, delimiter, False), _SAMPLE_ROWS)
    return [cells for _, cells in lines if cells[1:]]


def _share(rows: Sequence[list[str]], has_it: Callable[[list[str]], bool]) -> float:
    return sum(map(has_it, rows)) / max(len(rows), 1)


def _filled(rows: Iterator[Cells]) -> Iterator[Cells]:
    return (row for row in rows if any(map(str.strip, row[1])))


def tabs_are_quoted(path: Path, encoding: str | None) -> bool:
    """Returns whether the quotes in a TSV file enclose cells, or are part of the text.

    Spreadsheets quote cells and text corpora do not. Telling them apart takes the whole file.

    Raises:
        UsageError: If the file could be either.
    """
    if not any('"' in line for line in read_lines(path, encoding)):
        return False
    widths, counts, example = set(), collections.Counter[str](), (0, "")
    for line, cells in _filled(read_rows(path, encoding, "\t", False)):
        widths.add(len(cells))
        for cell in cells:
            if cell[:1] == '"' and _WHOLLY_QUOTED.fullmatch(cell):
                example = example if counts["quoted"] else (line, cell[:60])
                counts["quoted"] += 1
                counts["doubled"] += '""' in cell[1:-1]
                counts["needless"] += not (
                    "," in cell or ";" in cell or cell[1:-1] != cell[1:-1].strip()
                )
            elif '"' in cell:
                counts["stray"] += 1
            elif not re.fullmatch(r"[-+.\d]*", cell):
                counts["plain"] += 1
                counts["plain with comma"] += "," in cell
    if not (counts["quoted"] or len(widths) > 1):
        return False
    try:
        quoted_widths = {len(cells) for _, cells in _filled(read_rows(path, encoding, "\t", True))}
    except UsageError:
        return False
    if counts["doubled"] or len(quoted_widths) < len(widths):
        return True
    if counts["stray"] or not counts["quoted"]:
        return False
    if not counts["plain"] or not (counts["needless"] or counts["plain with comma"]):
        log.info(f"{path}: quotes enclose cells, as on line {example[0]}, and are removed.")
        return True
    if counts["needless"] and 20 * counts["quoted"] < counts["plain"]:
        log.info(f"{path}: quotes are part of the text, as on line {example[0]}.")
        return False
    raise line_error(
        path,
        example[0],
        f"the quotes in {example[1]!r} may enclose the cell or be part of its text. Remove them"
        " with --problem_options=quoted=true, or keep them with quoted=false.",
    )


def cells_are_quoted(path: Path, encoding: str | None) -> bool:
    """Returns whether a file of one column is valid CSV, and not lines that start with a quote."""
    try:
        collections.deque(read_rows(path, encoding, NONE, True), 0)
    except UsageError:
        return False
    return format_suffix(path) != ".txt"


def given_delimiter(option: str) -> str:
    """Returns the character that the option `delimiter` names, or "" if it is not set."""
    given = {"tab": "\t", "\\t": "\t", "none": NONE}.get(option, option or "")
    if len(given) > 1 or given in ('"', "\n", "\r"):
        raise UsageError(f"The option delimiter takes one character or 'tab', not {given!r}.")
    return given
