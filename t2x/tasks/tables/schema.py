"""Learns a table's columns from the training rows, and keeps them in the problem's assets."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path

from t2x.config.hparams import Values
from t2x.data.overview import of_samples
from t2x.data.tables import kinds
from t2x.data.tables.cells import as_number
from t2x.data.tables.column import Column
from t2x.data.tables.overview import describe_columns
from t2x.data.tables.profile import Profile, Statistics
from t2x.data.types import Sample
from t2x.errors import UsageError
from t2x.system import storage

_FILE = "columns.json"


@dataclasses.dataclass(frozen=True)
class TableSchema:
    """The columns of a table.

    Attributes:
        names: The names of all columns, in the order of the training file.
        label: The label column. Its statistics are set only if it is numeric.
        columns: The features.
        decimals: The decimal separator of each numeric column.
        integers: The columns that TFRecord training files hold in an `int64_list`.
        overview: Lines that describe the columns.
        warnings: The choices that the user may want to change.
    """

    names: list[str]
    label: Column
    columns: list[Column]
    decimals: dict[str, str]
    integers: list[str]
    overview: dict[str, str]
    warnings: list[str]

    def save(self, folder: Path) -> None:
        """Writes the schema into a folder of assets."""
        storage.write_json(folder / _FILE, dataclasses.asdict(self))

    @staticmethod
    def load(folder: Path | None) -> "TableSchema | None":
        """Reads the schema in a folder of assets, if it has one."""
        if not (saved := folder and storage.read_json(folder / _FILE)):
            return None
        columns = [Column(**column) for column in saved["columns"]]
        return TableSchema(**{**saved, "label": Column(**saved["label"]), "columns": columns})


def learn_schema(
    samples: Iterable[Sample], options: Values, has_numeric_label: bool
) -> TableSchema:
    """Reads the training samples twice: to choose the kinds, and to measure the numbers.

    Raises:
        UsageError: If a column's kind is unclear, or no column is left to learn from.
    """
    profiles = collections.defaultdict[str, Profile](lambda: Profile(options.max_categories))
    rows, types = 0, collections.defaultdict[str, set[type]](set)
    for sample in samples:
        rows += 1
        for name, cell in sample["cells"].items():
            profiles[name].add(cell, sample["where"])
            if cell is not None and ", record " in sample["where"]:
                types[name].add(type(cell))
    names, label = list(profiles), sample["label_column"]
    given = kinds.given_kinds(names, label, options)
    choices = {n: kinds.choose_kind(n, profiles[n], given.get(n)) for n in names if n != label}
    numeric = [name for name, choice in choices.items() if choice.kind == "numeric"]
    numeric += [label] * has_numeric_label
    decimals = kinds.choose_decimals({name: profiles[name] for name in numeric}, options.decimal)
    statistics = _measure(samples, decimals)
    measured = {
        name: Column(name, True, each.mean, each.deviation, each.boundaries())
        for name, each in statistics.items()
    }
    columns = [
        measured.get(name) or _categorical(name, profiles[name], options.hash_buckets)
        for name, choice in choices.items()
        if choice.kind != "ignore"
    ]
    warnings = [
        f"The column {name!r} is {'ignored' if kind == 'ignore' else kind}, because {reason}."
        for name, (kind, reason) in choices.items()
        if reason
    ]
    if not columns:
        raise UsageError(
            f"The table has no column to learn from besides the label {label!r}. {' '.join(warnings)}"
            " Check the options delimiter, numeric, categorical and ignore."
        )
    if warnings:
        warnings[-1] += " To change that, list it in the problem option numeric or categorical."
    if not has_numeric_label:
        _check_classes(label, profiles[label], bool(options.label))
    if not options.label and (reason := kinds.choose_label(names, options).reason):
        warnings.insert(
            0, f"The label is {label}, because {reason}. The problem option label chooses another."
        )
    overview = describe_columns(label, columns, profiles, statistics, rows)
    overview |= of_samples((sample["cells"] for sample in samples), lambda _: ())
    return TableSchema(
        names,
        measured.get(label) or Column(label, is_numeric=False),
        columns,
        decimals,
        [name for name in names if types[name] == {int}],
        overview,
        warnings,
    )


def _measure(samples: Iterable[Sample], decimals: Mapping[str, str]) -> dict[str, Statistics]:
    statistics = {name: Statistics() for name in decimals}
    for sample in samples:
        for name, decimal in decimals.items():
            if (number := as_number(sample["cells"].get(name), decimal)) is None:
                raise kinds.stray_text(name, sample["cells"][name], sample["where"])
            statistics[name].add(number)
    return statistics


def _categorical(name: str, profile: Profile, hash_buckets: int) -> Column:
    if profile.is_overflowing:
        return Column(name, False, hash_buckets=hash_buckets)
    # Values that occur once share the id of unseen ones, so that this id is trained too.
    return Column(name, False, vocabulary=sorted(v for v, n in profile.counts.items() if n > 1))


def _check_classes(label: str, profile: Profile, is_chosen: bool) -> None:
    distinct = profile.distinct
    is_continuous = "fraction" in profile.examples and not profile.num_texts and distinct > 20
    if is_continuous or profile.is_unique or (distinct > 100 and not is_chosen):
        raise UsageError(
            f"The label column {label!r} has {'about ' * profile.is_overflowing}{distinct:,} different"
            f" values in {profile.present:,} rows, such as {next(iter(profile.counts))[:60]!r}. To"
            " predict a number, use --problem=regress_table. To choose the column, give"
            " --problem_options=label=NAME."
        )
