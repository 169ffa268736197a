"""`t2x.data.RowSource`, which yields the rows of the user's tables."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from t2x.config.hparams import Values
from t2x.data.parts import Source
from t2x.data.files.columns import normalize
from t2x.data.files.paths import expand_folders
from t2x.data.files.rows import Rows, listed, read_table
from t2x.data.files.tables import TABLE_OPTIONS
from t2x.data.tables.cells import Cell, as_category, as_cell
from t2x.data.tables.example_files import is_tfrecord, read_examples
from t2x.data.tables.kinds import choose_label
from t2x.data.tables.schema import TableSchema
from t2x.data.types import Options, Sample
from t2x.errors import UsageError
from t2x.system.console import log

_SAMPLE_ROWS = 1000


class RowSource(Source):
    """Yields the rows of CSV, TSV, JSON, Parquet, xlsx and TFRecord files, for a table encoder.

    A sample has all the row's `cells` by column, the name of the `label_column`, the `label` as
    text, and `where` it is. A missing cell is None. The source adds the options `label`,
    `column_names`, `missing`, `skip_unlabelled`, `header`, `delimiter`, `quoted`, `sheet` and
    `encoding`.
    """

    takes_files = True

    def default_options(self) -> Options:
        reading = {name: value for name, value in TABLE_OPTIONS.items() if name != "columns"}
        missing = {"missing": "?,NA,N/A,#N/A,NaN,null", "skip_unlabelled": False}
        return {"label": "", "column_names": "", **missing, **reading}

    def samples(self, split: str) -> Iterator[Sample]:
        files = expand_folders(self.problem.files(split))
        if not files:
            return
        names, label, needed = self._columns(split)
        if not names:
            return
        # The first training file is where the names come from.
        for index, path in enumerate(files):
            known = [] if split == "train" and not index else [names]
            skipped = 0
            for where, cells in rows_of(path, self.options, names, needed, known):
                if cells.get(label) is None and self.options.skip_unlabelled:
                    skipped += 1
                    continue
                if cells.get(label) is None or isinstance(cells[label], list):
                    raise UsageError(
                        f"{where}: the label {label!r} is missing, or is not one value. Fill it in,"
                        " or leave such rows out with --problem_options=skip_unlabelled=true. The"
                        " problem option missing lists the texts that count as missing."
                    )
                text = as_category(cells[label])
                yield {"cells": cells, "label_column": label, "label": text, "where": where}
            if skipped:
                log.warning(f"{path}: skipped {skipped:,} rows that have no label.")

    def overview(self) -> dict[str, str]:
        schema = TableSchema.load(self.problem.assets)
        return schema.overview if schema else {}

    def _columns(self, split: str) -> tuple[list[str], str, list[str]]:
        """Returns the names of the training data's columns, its label, and those a file needs."""
        if split != "train" and (schema := TableSchema.load(self.problem.assets)):
            used = [column.name for column in [*schema.columns, schema.label]]
            return schema.names, schema.label.name, used
        for path in expand_folders(self.problem.files("train"))[:1]:
            rows = itertools.islice(_raw_rows(path, self.options, []), _SAMPLE_ROWS)
            if names := list(dict.fromkeys(name for _, cells in rows for name in cells)):
                label = choose_label(names, self.options).kind
                return names, label, [label]
        return [], "", []


def rows_of(
    path: Path,
    options: Values,
    names: Sequence[str],
    needed: Sequence[str],
    known: Sequence[Sequence[str]],
) -> Iterator[tuple[str, dict[str, Cell]]]:
    """Yields a file's rows, with its columns spelled as in `names`.

    Args:
        path: The file.
        options: The problem's options.
        names: The columns of the training data.
        needed: The columns that the file must have.
        known: The possible columns of a file without a header, as for `read_table`.

    Raises:
        UsageError: If the file is broken, or none of its first rows has a needed column.
    """
    spellings, missing = {normalize(name): name for name in names}, missing_texts(options)
    renamed = {name: name for name in names}

    def convert(cells: dict[str, object]) -> dict[str, Cell]:
        for name in cells.keys() - renamed.keys():
            renamed[name] = spellings.get(normalize(name), name)
        return {renamed[name]: as_cell(value, missing) for name, value in cells.items()}

    rows = ((where, convert(cells)) for where, cells in _raw_rows(path, options, known))
    first = list(itertools.islice(rows, _SAMPLE_ROWS))
    found = {name for _, cells in first for name in cells}
    if first and (absent := [name for name in needed if name not in found]):
        raise UsageError(
            f"{path} lacks the columns {', '.join(absent[:20])}. It has"
            f" {', '.join(sorted(found)[:30])}. Add them, with empty cells if the values are unknown."
        )
    if not first:
        log.warning(f"{path} has no rows of data.")
    yield from itertools.chain(first, rows)


def missing_texts(options: Values) -> set[str]:
    """Returns the texts that mark a missing value, in lower case."""
    return {text.lower() for text in listed(options.missing)}


def _raw_rows(path: Path, options: Values, known: Sequence[Sequence[str]]) -> Rows:
    return read_examples(path) if is_tfrecord(path) else read_table(path, options.values(), known)
