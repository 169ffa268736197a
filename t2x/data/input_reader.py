"""Turns a file, a DataFrame or a list into a problem's raw inputs, with the columns of training."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from t2x.data.files import columns, delimited, headers, paths, read_lines
from t2x.data.files.cells import Row, plain, shown
from t2x.data.files.columns import Chosen, Columns, Role
from t2x.data.files.grid import ExpectedNames
from t2x.data.files.table import (
    TABLE_OPTIONS,
    Table,
    is_frame,
    open_table,
    table_format,
    table_in_memory,
    table_of,
)
from t2x.data.types import RawInput
from t2x.errors import UsageError

if TYPE_CHECKING:
    from t2x.data.problem import Problem
    from t2x.data.sources import TableSource


class Input(NamedTuple):
    """One thing to predict from. `raw` is None if it has nothing, and keeps only its place."""

    columns: Mapping[str, Any]
    raw: RawInput


class InputReader:
    """Reads a table by its columns, and any other file with the problem's `parse_input`.

    Args:
        problem: The problem, with the run's assets.
        roles: What a raw input is made of. Without any, a row as a whole is the raw input.
        label: The role of the right answer, if a table can hold it.
        keeps_lines: Whether every text file is read line by line, whatever it looks like.

    Attributes:
        source: What read the labels in training, if that was from tables.
    """

    source: "TableSource | None" = None

    def __init__(
        self,
        problem: "Problem",
        roles: Sequence[Role] = (),
        label: Role | None = None,
        keeps_lines: bool = False,
    ) -> None:
        self.problem, self.roles, self.label, self.keeps_lines = problem, roles, label, keeps_lines
        self.training, self.given = (
            Columns.load(problem.assets),
            problem.options.get("columns") or "",
        )

    def from_file(self, path: Path, encoding: str | None = None) -> Iterator[Input]:
        """Yields the inputs of a file, a pipe, or standard input for `-`."""
        with paths.rereadable(path) as file:
            if table := self.open(file, encoding):
                yield from self.from_table(table)
            else:
                yield from self.from_lines(file, encoding)

    def from_memory(self, items: Iterable[RawInput]) -> Iterator[Input]:
        """Yields the inputs of a DataFrame, of a list of dicts, or of a list of raw inputs."""
        items = items if is_frame(items) else list(items)
        if is_frame(items) or (self.roles and all(isinstance(each, Mapping) for each in items)):
            return self.from_table(table_in_memory(items, self.expected()))
        # A column of pandas has NaN or NA where a text is missing.
        return (as_input(None if self.roles and plain(each) is None else each) for each in items)

    def from_lines(self, path: Path, encoding: str | None) -> Iterator[Input]:
        """Yields an input for each line."""
        for number, line in enumerate(read_lines(path, encoding), 1):
            raw = self.problem.parse_input(line, path, number)
            yield Input(raw if isinstance(raw, Mapping) else {"inputs": line}, raw)

    def from_table(self, table: Table) -> Iterator[Input]:
        """Yields an input for each row."""
        chosen = self._choose(table, self.roles) if self.roles and table.sample else {}
        for names in chosen.values() if table.sample[2:] else ():
            if not any(shown(row.cell(name)).strip() for row in table.quietly() for name in names):
                raise UsageError(
                    f"{table.name}: the column {names[0]!r} is empty in every row. Fill it in."
                )
        for row in table.all_rows():
            yield Input(row, None if row.is_blank else self.raw_input(row, chosen))

    def raw_input(self, row: Row, chosen: Chosen) -> RawInput:
        """Returns what the problem's `encode` takes for one row."""
        if not chosen:
            return {name: row.cell(name) for name in row}
        texts = [columns.text_in(row, names) for names in chosen.values()]
        raw = tuple(texts) if texts[1:] else self.problem.parse_input(texts[0], Path(row.where), 1)
        # An empty text was an example of its label in training too.
        return texts[0] if raw is None and self.label and self.label.kind != "text" else raw

    def references(self, path: Path, encoding: str | None = None) -> list[Any]:
        """Returns the right answers in a file: the label's column of a table, or else its lines."""
        with paths.rereadable(path) as file:
            table = self.open(file, encoding) if self.label else None
            if table and table.sample and (table.has_header or table.names[1:]):
                return self.references_in(table)
            return self.reference_lines(file, encoding)

    def reference_lines(self, path: Path, encoding: str | None) -> list[Any]:
        """Returns the right answers in a file that is no table."""
        lines = list(read_lines(path, encoding))
        if not (self.label and self.label.kind in ("number", "any") and lines and all(lines)):
            return lines
        (name, *_) = self.training.chosen[self.label.key] if self.training else self.label.names
        return self.references_in(
            table_of(lambda: enumerate(({name: line} for line in lines), 1), str(path), "line")
        )

    def references_in(self, table: Table) -> list[Any]:
        """Returns the labels of a table, read as training read them."""
        assert self.source and self.label
        (names,) = self._choose(table, [self.label]).values()
        self.source.examine_labels(table, names)
        return [
            "" if row.is_blank else self.source.label_in(row, names) for row in table.all_rows()
        ]

    def expected(self) -> ExpectedNames:
        """Returns the names that a table's header may have."""
        roles = [*self.roles, *filter(None, [self.label])]
        return columns.expected_names(roles, self.given, self.training)

    def open(self, path: Path, encoding: str | None) -> Table | None:
        """Opens a file as a table, or returns None if it holds lines."""
        options = {
            name: self.problem.options.get(name, value) for name, value in TABLE_OPTIONS.items()
        }
        if self.is_table(path, encoding):
            return open_table(
                path, {**options, "encoding": encoding}, self.expected(), is_training=False
            )
        return None

    def is_table(self, path: Path, encoding: str | None) -> bool:
        """Returns whether a file's format, its name or a header shows that it is a table."""
        kind, suffix = table_format(path, encoding), paths.format_suffix(path)
        if kind not in ("delimited", "json", "jsonl"):
            return True
        if self.keeps_lines or not (self.roles or suffix in (".csv", ".tsv")):
            return False
        expected = self.expected()
        if kind != "delimited":  # Without such a suffix, the texts themselves may be JSON.
            is_named = suffix in (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
            return (
                is_named
                or expected.count(open_table(path, {"encoding": encoding}, expected).names) > 0
            )
        delimiter = delimited.choose_delimiter(path, encoding, expected.count)
        rows = delimited.first_rows(path, encoding, delimiter)
        if suffix in (".csv", ".tsv"):
            has_header = any(map(expected.count, rows[:10]))
            return (
                has_header
                or len(self.roles) != 1
                or not delimited.is_punctuation(path, encoding, delimiter)
            )
        if delimiter == delimited.NONE:
            return (
                suffix != ".txt" and bool(rows) and headers.normalize(rows[0][0]) in expected.known
            )
        return any(
            (expected.are_in(row) or (delimiter == "\t" and headers.has_column_names(row)))
            and sum(len(each) == len(row) > 1 for each in rows[n:]) > 0.9 * len(rows[n:])
            for n, row in enumerate(rows[:5])
        )

    def _choose(self, table: Table, roles: Sequence[Role]) -> Chosen:
        given, training = self.given, self.training
        items = columns.listed(given)
        if not (training and given == training.given) and items[len(self.roles) :]:
            # The option names the label too, which a file to decode need not have.
            own = items[: len(self.roles)] if roles is self.roles else items[len(self.roles) :]
            given, training = ",".join(own), None
        if training and not all(role.key in training.chosen for role in roles):
            training = None
        return columns.choose(table, roles, given, training)


def as_input(raw: RawInput) -> Input:
    """Returns the input for a raw input that came from no table."""
    if isinstance(raw, Mapping):
        return Input(raw, raw)
    return Input({"inputs": raw} if isinstance(raw, str | list | tuple | Path) else {}, raw)
