"""The bases of sources: a Python function, the user's files, and the columns of their tables."""

import abc
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from t2x.data.files import columns
from t2x.data.files.cells import Row
from t2x.data.files.columns import Chosen, Columns, Role
from t2x.data.files.paths import expand_folders
from t2x.data.files.table import TABLE_OPTIONS, Table, open_table
from t2x.data.problem_parts import Source
from t2x.data.types import Options, Sample
from t2x.errors import UsageError
from t2x.system.console import log


class MissingSource(Source):
    """The source of a problem that is meant to define `generate_samples`."""

    def samples(self, split: str) -> Iterable[Sample]:
        raise UsageError(f"The problem {self.problem.name} must define generate_samples.")


class FunctionSource(Source):
    """Samples from a Python function.

    Args:
        function: Takes "train", "eval" or "test", and yields that split's samples.
    """

    def __init__(self, function: Callable[[str], Iterable[Sample]]) -> None:
        self._function = function

    def samples(self, split: str) -> Iterable[Sample]:
        return self._function(split)


class FileSource(Source):
    """The base of sources that read the user's text files. It adds the option `encoding`."""

    takes_files = True

    def default_options(self) -> Options:
        return {"encoding": ""}

    def unhashed_options(self) -> Iterable[str]:
        return [name for name in ("encoding", "sheet") if self.options.get(name) == ""]


class TableSource(FileSource):
    """The base of sources that read texts and a label from the columns of the user's tables.

    A subclass sets `roles`, the last of which is the label's, and defines `label_in`. The source
    adds the options `columns`, `header`, `delimiter`, `quoted`, `sheet` and `encoding`.
    """

    roles: Sequence[Role]
    _columns: Columns | None = None
    _training_roles: Sequence[Role] = ()

    def default_options(self) -> Options:
        return {"columns": "", **TABLE_OPTIONS}

    @abc.abstractmethod
    def label_in(self, row: Row, names: Sequence[str]) -> object:
        """Returns the label of a row, whose columns are `names`."""

    def choose_columns(self, table: Table, given: str, training: Columns | None) -> Chosen:
        """Returns the columns of each of `roles`, which a subclass may first set to suit the table."""
        return columns.choose(table, self.roles, given, training)

    def examine_labels(self, table: Table, names: Sequence[str]) -> None:
        """Notes how a table writes its labels, before `label_in` gets its rows."""

    def samples(self, split: str) -> Iterator[Sample]:
        """Yields a dict for each row, with a value under each role's key and the row's `where`."""
        for table, chosen in self._tables(split):
            *inputs, label = self.roles
            count = empty = 0
            for row in table:
                texts = {role.key: columns.text_in(row, chosen[role.key]) for role in inputs}
                value = self.label_in(row, chosen[label.key])
                filled = [*texts.values(), *([str(value)] if label.kind == "text" else [])]
                count, empty = count + 1, empty + (not all(map(str.strip, filled)))
                yield {**texts, label.key: value, "where": row.where}
            if 2 * empty > count:
                used = Columns(table.names, chosen).overview(self.roles)["Columns"]
                raise UsageError(
                    f"{table.name}: {empty:,} of {count:,} texts are empty ({used}). Fill them in,"
                    " or choose another column with --problem_options=\"columns='NAME,NAME'\"."
                )
            if empty:
                log.info(
                    f"{table.name}: {empty:,} of {count:,} rows have an empty text. They are kept."
                )

    def survey(self, samples: Iterable[Sample], folder: Path) -> None:
        if self._columns:
            self._columns.save(folder)

    def overview(self) -> dict[str, str]:
        return self._columns.overview(self._training_roles or self.roles) if self._columns else {}

    def _tables(self, split: str, paths: Sequence[Path] = ()) -> Iterator[tuple[Table, Chosen]]:
        """Opens a split's files. All take the columns that the run or the first training file chose."""
        paths = paths or expand_folders(self.problem.files(split))
        self._columns = self._columns or Columns.load(self.problem.assets)
        if paths and split != "train" and not self._columns:
            training = self.problem.files("train")
            if training and all(path.exists() for path in training) and self._holds_tables("train"):
                next(self._tables("train"), None)
        given = self.options.get("columns") or ""
        for path in paths:
            expected = columns.expected_names(self.roles, given, self._columns)
            is_first = split == "train" and not self._columns
            table = open_table(path, self.options.values(), expected, is_first)
            if not table.sample:
                log.info(f"{path} has no rows of data.")
                continue
            chosen = self.choose_columns(table, given, self._columns)
            if is_first:
                self._columns = Columns(table.names, chosen, given)
            if split == "train":
                self._training_roles = self.roles
            self.examine_labels(table, chosen[self.roles[-1].key])
            yield table, chosen

    def _holds_tables(self, split: str) -> bool:
        """Returns whether a split's files are tables, and not in a format of the task's own."""
        return True


def class_in(row: Row, name: str) -> str:
    """Returns the name of a row's class."""
    if not (label := columns.text_in(row, [name]).strip()):
        raise row.error("its label is empty. Fill it in, or remove the row.")
    return label
