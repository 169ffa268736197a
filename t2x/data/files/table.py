"""Opens a table in any format as rows of typed cells. Training and decoding both read through it."""

import dataclasses
import functools
import itertools
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from t2x.data.files import delimited, json_files
from t2x.data.files.cells import Row, flattened, shown
from t2x.data.files.grid import SAMPLE_ROWS, ExpectedNames, Grid
from t2x.data.files.headers import normalize
from t2x.data.files.lines import MAX_LINE_CHARACTERS, TOO_LONG, read_text
from t2x.data.files.opening import open_bytes
from t2x.data.files.paths import format_suffix
from t2x.errors import UsageError

# The problem options that say how a table was saved. An empty value or None is inferred.
TABLE_OPTIONS: Mapping[str, Any] = {
    "header": None,
    "delimiter": "",
    "quoted": None,
    "sheet": "",
    "encoding": "",
}

Objects = Iterator[tuple[int, Mapping[Any, Any]]]


@dataclasses.dataclass(frozen=True)
class Table:
    """A table that can be read more than once. Iterating yields each `Row` that is not blank.

    Attributes:
        name: The file, for messages.
        names: The names of the columns. Without a header they are `column_1` and so on.
        read: Yields the rows with blank ones, given the names to use and whether to log.
        delimiter: What splits the lines of a text file, and "" in any other format.
        is_ordered: Whether the columns have an order, which the keys of JSON objects do not.
        repeated: The normalized names that the header has twice.
    """

    name: str
    names: list[str]
    read: Callable[[Sequence[str], bool], Iterator[Row]]
    delimiter: str = ""
    is_ordered: bool = True
    repeated: Sequence[str] = ()

    def __iter__(self) -> Iterator[Row]:
        return (row for row in self.all_rows() if not row.is_blank)

    def all_rows(self) -> Iterator[Row]:
        """Yields the rows, with a blank one wherever a line or row between them has no example."""
        return map(_within_limits, self.read(self.names, True))

    @functools.cached_property
    def sample(self) -> list[Row]:
        """The first rows."""
        return _first(self.quietly())

    def quietly(self) -> Iterator[Row]:
        """Yields the rows that are not blank, for a look ahead that must log nothing."""
        return (_within_limits(row) for row in self.read(self.names, False) if not row.is_blank)

    @property
    def has_header(self) -> bool:
        """Whether the columns have names of their own."""
        return self.names != positional_names(len(self.names))

    def texts(self, name: str) -> list[str]:
        """Returns one column of `sample` as texts."""
        return [shown(row.get(name)).strip() for row in self.sample]

    def find(self, wanted: str) -> str | None:
        """Returns the column that has a name, in any letter case, or a number from 1."""
        found = [name for name in self.names if name == wanted]
        found += [name for name in self.names if normalize(name) == normalize(wanted)]
        if found and normalize(found[0]) in self.repeated:
            raise UsageError(
                f"{self.name}: the header has the name {found[0]!r} twice. Rename one."
            )
        if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return self.names[int(wanted) - 1]
        return next(iter(found), None)

    def renamed(self, names: Sequence[str]) -> "Table":
        """Returns the table with other names for its columns."""
        return dataclasses.replace(self, names=list(names), repeated=())


def open_table(
    path: Path,
    options: Mapping[str, Any],
    expected: ExpectedNames | None = None,
    is_training: bool = True,
) -> Table:
    """Opens a CSV, TSV, JSON Lines, JSON, Parquet, xlsx or TFRecord file.

    Args:
        path: A file that can be read more than once.
        options: Any of `TABLE_OPTIONS`.
        expected: The names that its header may have.
        is_training: If false, the options describe the training data, and this file may show that
            it has another delimiter, sheet or header.

    Raises:
        UsageError: If the file is broken, or it is unclear how to read it.
    """
    options, expected = {**TABLE_OPTIONS, **options}, expected or ExpectedNames()
    encoding, kind = options["encoding"], table_format(path, options["encoding"])
    if kind not in ("delimited", "xlsx"):
        unit, objects = _objects_of(path, kind, encoding)
        return table_of(objects, str(path), unit, expected, is_ordered=kind == "parquet")
    read: Callable[[], Iterator[tuple[int, list[Any]]]]
    if kind == "xlsx":
        from t2x.data.files import excel  # openpyxl is slow to import.

        delimiter, sheet = "", excel.choose_sheet(path, options["sheet"], is_training)
        read = functools.partial(excel.read_sheet, path, sheet)
    else:
        delimiter, quoted = _dialect(path, options, expected, is_training)
        read = functools.partial(delimited.read_rows, path, encoding, delimiter, quoted)
    # A table that follows one without a header is unlikely to have one.
    has_header = (
        False
        if options["header"] is None and expected.are_positions and not is_training
        else options["header"]
    )
    grid = Grid(path, read, delimiter, expected, has_header, is_training)
    positions = positional_names(grid.width)
    names, repeated = dict[str, str](), list[str]()
    for name, position in zip(grid.header or positions, positions, strict=True):
        if (key := normalize(name or position)) in names:
            repeated.append(key)
            name = f"{name} ({position})"
        names[normalize(name or position)] = name or position
    return Table(str(path), list(names.values()), grid.rows, delimiter, repeated=repeated)


def table_of(
    objects: Callable[[], Objects],
    name: str,
    unit: str,
    expected: ExpectedNames | None = None,
    is_ordered: bool = True,
) -> Table:
    """Returns the table of numbered objects. A nested field is named by its path, as in `a.b`."""
    paths = expected.paths if expected else ()
    first = _first(Row(f"{name}, {unit} {n}", flattened(fields, paths)) for n, fields in objects())
    if (
        len(first) == 1
        and first[0]
        and all(re.search(r"\.\d+$", key) for key in first[0])
        and not paths
    ):
        raise UsageError(
            f"{name} has an object for each column, and t2x reads one for each row. In pandas, save"
            ' it with to_json(orient="records").'
        )
    own: dict[str, str] = {}
    for key in dict.fromkeys(key for row in first for key in row):
        own.setdefault(normalize(key), key)

    def read(names: Sequence[str], reports: bool) -> Iterator[Row]:
        spellings = dict(zip(own, names, strict=True))
        rename = functools.lru_cache(1024)(lambda key: spellings.get(normalize(key), key))
        for number, fields in objects():
            cells = flattened(fields, paths)
            row = Row(f"{name}, {unit} {number}", ((rename(k), v) for k, v in cells.items()))
            if len(row) < len(cells):
                raise row.error(
                    f"two of its keys differ only in spelling: {list(cells)[:20]}. Rename one."
                )
            yield row

    return Table(name, list(own.values()), read, is_ordered=is_ordered)


def table_in_memory(rows: Any, expected: ExpectedNames | None = None) -> Table:
    """Returns the table of a pandas DataFrame or a list of dicts."""
    if not is_frame(rows):
        return table_of(lambda: enumerate(rows, 1), "The list", "item", expected)
    names = list(rows.columns)
    names = positional_names(len(names)) if names == list(range(len(names))) else names
    if len(set(names)) < len(names):
        raise UsageError(f"The DataFrame has a column name twice: {names[:50]}. Rename one.")

    def objects() -> Objects:
        # Iterating over an array keeps float32 as it is, and `itertuples` would not.
        columns = [column.array for _, column in rows.items()]
        return enumerate(
            (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)), 1
        )

    return table_of(objects, "The DataFrame", "row", expected)


def is_frame(value: object) -> bool:
    """Recognizes a DataFrame without importing pandas."""
    return hasattr(value, "columns") and hasattr(value, "itertuples")


def positional_names(width: int) -> list[str]:
    """Returns the names of the columns of a table without a header."""
    return [f"column_{n}" for n in range(1, width + 1)]


def table_format(path: Path, encoding: str | None) -> str:
    """Returns "parquet", "xlsx", "tfrecord", "json", "jsonl" or "delimited", mainly by content."""
    with open_bytes(path) as file:
        magic, suffix = file.read(13), format_suffix(path)
    if magic[:5] in (b"PAR1\x15", b"PAR1\x00") or suffix == ".parquet":
        return "parquet"
    if magic.startswith(b"PK\x03\x04"):
        return "xlsx"
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise UsageError(f"{path} is an old or encrypted workbook. Save it as plain xlsx or CSV.")
    # A record starts with its length in eight bytes, a checksum, and then an Example.
    is_record = magic[12:] == b"\n" and 0 < struct.unpack("<Q", magic[:8])[0] < 1 << 24
    if is_record or suffix in (".tfrecord", ".tfrecords"):
        return "tfrecord"
    start = ""
    for block in read_text(path, encoding):
        start = (start + block).lstrip()
        if re.search(r"[\r\n]\s*\S", start) or len(start) > MAX_LINE_CHARACTERS:
            break
    first, *rest = (line.strip() for line in re.split("[\r\n]", start.strip(), maxsplit=1))
    has_lines_suffix = suffix in (".jsonl", ".ndjson")
    if re.match(r'\[\s*\{\s*"', start) or first == "{":
        return "json"
    if re.fullmatch(r'\{\s*".*":.*\}', first):
        holds_array = not rest and re.search(r'":\s*\[\s*\{', first)
        return "json" if holds_array and not has_lines_suffix else "jsonl"
    if suffix == ".json" and start:
        return "json"
    return "jsonl" if has_lines_suffix else "delimited"


def _objects_of(path: Path, kind: str, encoding: str | None) -> tuple[str, Callable[[], Objects]]:
    """Returns what a file's objects are called, and the function that reads them."""
    if kind == "parquet":
        from t2x.data.files.parquet import read_parquet  # pyarrow is slow to import.

        return "row", functools.partial(read_parquet, path)
    if kind == "tfrecord":
        from t2x.data.files.example_files import read_examples  # So is TensorFlow.

        return "record", functools.partial(read_examples, path)
    if kind == "jsonl":
        return "line", functools.partial(json_files.read_json_lines, path, encoding)
    key = json_files.array_key(path, encoding)
    return "item", functools.partial(json_files.read_json_array, path, encoding, key)


def _dialect(
    path: Path, options: Mapping[str, Any], expected: ExpectedNames, is_training: bool
) -> tuple[str, bool]:
    """Returns a text file's delimiter, and whether quotes enclose its cells."""
    encoding, quoted = options["encoding"], options["quoted"]
    delimiter = given = delimited.given_delimiter(options["delimiter"])
    if not (given and is_training):
        delimiter = delimited.choose_delimiter(path, encoding, expected.count, given)
        is_named = any(map(expected.are_in, delimited.first_rows(path, encoding, delimiter)[:10]))
        if not (is_named or delimiter == given) and delimited.is_prose(path, encoding, delimiter):
            delimiter = delimited.NONE
    if quoted is None and delimiter == delimited.NONE:
        quoted = delimited.cells_are_quoted(path, encoding)
    elif quoted is None:
        quoted = delimiter != "\t" or delimited.tabs_are_quoted(path, encoding)
    return delimiter, quoted


def _first(rows: Iterable[Row]) -> list[Row]:
    """Returns the first rows: fewer if they are long, so that they fit in memory."""
    sample, size = [], 0
    for row in itertools.islice(rows, SAMPLE_ROWS):
        sample.append(row)
        size += sum(map(_size, row.values()))
        if size > MAX_LINE_CHARACTERS and len(sample) > 10:
            break
    return sample


def _within_limits(row: Row) -> Row:
    if max(map(_size, row.values()), default=0) > MAX_LINE_CHARACTERS:
        raise row.error(TOO_LONG)
    return row


def _size(value: object) -> int:
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str) else 1
