"""Reads the rows of the user's tables by the columns of the training data, to train and to decode."""

import difflib
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from t2x.config.hparams import Values
from t2x.data.files import columns, numbers, paths
from t2x.data.files.cells import Row, Uncalculated
from t2x.data.files.columns import Columns, Role, listed
from t2x.data.files.grid import ExpectedNames
from t2x.data.files.headers import normalize
from t2x.data.files.table import (
    TABLE_OPTIONS,
    Table,
    is_frame,
    open_table,
    positional_names,
    table_in_memory,
)
from t2x.data.input_reader import Input, InputReader
from t2x.data.problem_parts import Source
from t2x.data.types import Options, RawInput, Sample
from t2x.errors import UsageError
from t2x.system.console import log
from t2x.tasks.tables.cells import Cell, as_category, as_cell, is_ambiguous
from t2x.tasks.tables.kinds import find_column
from t2x.tasks.tables.schema import TableSchema

if TYPE_CHECKING:
    from t2x.tasks.tables.encoders import TableEncoder

_LABEL = Role("label", "label", columns.LABEL_NAMES, "any")
_MISSING = "?,NA,N/A,#N/A,NaN,null"
_CODE = re.compile("(?!(YES|NO|TRUE|FALSE)$)[A-Z]{2,6}")


class _Layout(NamedTuple):
    """The training data's columns, its label, those that are read, and those where NA is a code."""

    names: list[str]
    label: str
    used: list[str]
    codes: Collection[str]

    @staticmethod
    def of(schema: TableSchema) -> "_Layout":
        return _Layout(
            schema.names, schema.label.name, [c.name for c in schema.columns], schema.codes
        )


class Cells(dict[str, Cell]):
    """A row to decode, with the rest of its `sample`, such as its place for error messages."""

    sample: Sample


class RowSource(Source):
    """Yields the rows of CSV, TSV, JSON, Parquet, xlsx and TFRecord files, for a table encoder.

    A sample has all the row's `cells` by column, the name of the `label_column`, the `label` as
    text, and `where` it is. A missing cell is None. The source adds the options `label`,
    `column_names`, `missing`, `skip_unlabelled`, `header`, `delimiter`, `quoted`, `sheet` and
    `encoding`.
    """

    takes_files = True

    def default_options(self) -> Options:
        return {
            "label": "",
            "column_names": "",
            "missing": _MISSING,
            "skip_unlabelled": False,
            **TABLE_OPTIONS,
        }

    def samples(self, split: str) -> Iterator[Sample]:
        files = paths.expand_folders(self.problem.files(split))
        if not (layout := files and self._layout()):
            return
        label, options = layout.label, self.options
        for path in files:
            is_first = split == "train" and path == files[0]
            table = (
                self._first_table(path)
                if is_first
                else _later_table(path, options.values(), layout)
            )
            skipped = 0
            for _, sample in _samples_of(
                table, layout, [*layout.used, label], options, split != "train"
            ):
                if sample is None:
                    continue
                cell = sample["cells"].get(label)
                if cell is None and options.skip_unlabelled:
                    skipped += 1
                    continue
                if cell is None or isinstance(cell, list):
                    raise UsageError(
                        f"{sample['where']}: the label {label!r} is missing, or is not one value. Fill it in,"
                        " or leave such rows out with --problem_options=skip_unlabelled=true. The"
                        " problem option missing lists the texts that count as missing."
                    )
                yield {**sample, "label_column": label, "label": as_category(cell)}
            if skipped:
                log.info(f"{path}: skipped {skipped:,} rows that have no label.")

    def survey(self, samples: Iterable[Sample], folder: Path) -> None:
        if self.takes_files and (layout := self._layout()):
            codes = list(layout.codes)
            Columns(layout.names, {"label": [layout.label], "codes": codes}).save(folder)

    def overview(self) -> dict[str, str]:
        schema = TableSchema.load(self.problem.assets)
        return schema.overview if schema else {}

    def _layout(self) -> _Layout | None:
        if schema := TableSchema.load(self.problem.assets):
            return _Layout.of(schema)
        for table in map(self._first_table, paths.expand_folders(self.problem.files("train"))):
            if not table.sample:
                continue
            if given := str(self.options.label):
                label = find_column(given, table.names, "label")
            else:
                (label,) = columns.choose(table, [_LABEL])["label"]
            return _Layout(
                table.names,
                label,
                [],
                [name for name in table.names if self._has_codes(table, name)],
            )
        return None

    def _first_table(self, path: Path) -> Table:
        names = listed(self.options.column_names)
        table = open_table(
            path,
            self.options.values(),
            ExpectedNames(
                names or [str(self.options.label)][: bool(self.options.label)], _LABEL.names
            ),
        )
        if not (names and table.sample) or ExpectedNames(names).are_in(table.names):
            return table
        if len(names) != len(table.names):
            raise UsageError(
                f"{path} has {len(table.names)} columns, but the option column_names has"
                f" {len(names)}. Name each."
            )
        return table.renamed(names)

    def _has_codes(self, table: Table, name: str) -> bool:
        """Returns whether a column has codes such as EU and APAC, among which NA is one more."""
        texts = {
            text for text in table.texts(name) if text.lower() not in missing_texts(self.options)
        } - {""}
        return self.options.missing == _MISSING and bool(texts) and all(map(_CODE.fullmatch, texts))


class RowReader(InputReader):
    """Reads a table to decode. Its columns may be in any order, and the label is optional."""

    def __init__(self, encoder: "TableEncoder") -> None:
        super().__init__(encoder.problem, [_LABEL], _LABEL)
        self._encoder, self._layout = encoder, _Layout.of(encoder.schema)
        self.training = Columns(self._layout.names, {"label": [self._layout.label]})

    def from_file(self, path: Path, encoding: str | None = None) -> Iterator[Input]:
        options = {**self.problem.options.values(), "encoding": encoding}
        with paths.rereadable(path) as file:
            yield from self.from_table(_later_table(file, options, self._layout))

    def from_memory(self, items: Iterable[RawInput]) -> Iterator[Input]:
        return self.from_table(self.table_of(items))

    def table_of(self, items: Iterable[RawInput]) -> Table:
        """Returns a DataFrame or some dicts as a table."""
        items = items if is_frame(items) else list(items)
        wrong = [] if is_frame(items) else [each for each in items if not isinstance(each, Mapping)]
        if wrong:
            raise UsageError(
                f"The input {str(wrong[0])[:200]} lacks the columns {', '.join(self._layout.used[:20])}."
                " Give a DataFrame, or dicts with a value for each column and None for a missing one."
            )
        return table_in_memory(items, self.expected())

    def from_table(self, table: Table) -> Iterator[Input]:
        samples = (sample for _, sample in self.samples(table, quietly=True) if sample)
        self._encoder.check_samples(samples, table.name)
        for row, sample in self.samples(table):
            cells = Cells(sample["cells"] if sample else {})
            cells.sample = sample
            yield Input(row, cells if sample else None)

    def samples(self, table: Table, quietly: bool = False) -> Iterator[tuple[Row, Sample]]:
        """Yields each row with its sample, which has no label and is None for a blank row."""
        return _samples_of(
            table, self._layout, self._layout.used, self.problem.options, True, quietly
        )

    def references_in(self, table: Table) -> list[Any]:
        samples = _samples_of(table, self._layout, [self._layout.label], self.problem.options, True)
        return [self._encoder.label_of(sample) if sample else "" for _, sample in samples]


def missing_texts(options: Values, has_codes: bool = False) -> set[str]:
    """Returns the texts that mark a missing value in a column, in lower case."""
    return {text.lower() for text in listed(options.missing)} - ({"na"} if has_codes else set())


def _later_table(path: Path, options: Mapping[str, Any], layout: _Layout) -> Table:
    if options["header"] is None and options["column_names"]:
        options = {**options, "header": False}
    return open_table(path, options, ExpectedNames(layout.names, _LABEL.names), is_training=False)


def _samples_of(
    table: Table,
    layout: _Layout,
    needed: Sequence[str],
    options: Values,
    is_later: bool,
    quietly: bool = False,
) -> Iterator[tuple[Row, Sample]]:
    """Yields each row with a sample whose cells have the names of the training data's columns.

    If the table `is_later` than those, a sample also has the `decimals` that this table shows for
    its ambiguous numbers.
    """
    if not table.sample:
        log.info(f"{table.name} has no rows of data.")
        return
    names = _training_names(table, layout, needed)
    missing = [missing_texts(options), missing_texts(options, has_codes=True)]
    ignored = {*layout.names} - {*needed} if layout.used else {*listed(options.get("ignore"))}

    @functools.cache
    def decimals() -> dict[str, str]:
        notations = {name: numbers.Notation() for name in names}
        for row in table.quietly():
            for name, notation in notations.items():
                notation.add(row.get(name), row.where)
        return {names[name]: mark for name, mark in numbers.shown_decimals(notations).items()}

    for row in table.quietly() if quietly else table.all_rows():
        if row.is_blank:
            yield row, None
            continue
        if row.flaw:
            raise row.error(row.flaw)
        cells = {}
        for own, value in row.items():
            name = names.get(own, own)
            if isinstance(value, Uncalculated) and name not in ignored:
                row.cell(own)
            cells[name] = as_cell(value, missing[name in layout.codes])
        if absent := [name for name in needed if name not in cells]:
            for other in cells.keys() - layout.names:
                if close := difflib.get_close_matches(other, absent, 1, 0.7):
                    raise row.error(f"it has {other!r}, and lacks {close[0]!r}. Correct the name.")
        sample: Sample = {"cells": cells, "where": row.where, "delimiter": table.delimiter}
        if is_later:
            ambiguous = [name for name, cell in cells.items() if is_ambiguous(cell)]
            sample["decimals"] = {
                name: decimals()[name] for name in ambiguous if name in decimals()
            }
        yield row, sample


def _training_names(table: Table, layout: _Layout, needed: Sequence[str]) -> dict[str, str]:
    """Returns the training data's name for each column of a table."""
    spellings = {normalize(name): name for name in layout.names}
    names = {own: spellings.get(normalize(own), own) for own in table.names}
    is_positional = layout.names == positional_names(len(layout.names))
    if table.is_ordered and (
        not table.has_header or (is_positional and not {*needed} <= {*names.values()})
    ):
        choices = [
            layout.names,
            [name for name in layout.names if name != layout.label],
            layout.used,
        ]
        if not (found := [each for each in choices if len(each) == len(table.names)]):
            raise UsageError(
                f"{table.name} has {len(table.names)} columns and no header that names them, but"
                f" {len(layout.names)} are expected: {', '.join(layout.names[:30])}. Give it a header,"
                " or those columns in that order."
            )
        names = dict(zip(table.names, found[0], strict=True))
    if absent := [name for name in needed if name not in names.values()]:
        raise columns.lacks(table, absent)
    for name in needed if layout.used else table.names:
        table.find(name)  # It refuses a name that the header has twice.
    return names
