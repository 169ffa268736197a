"""Learns a table's schema: the kinds of its columns from all rows, and their values from training."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence

from t2x.config.hparams import Values
from t2x.data.files import numbers
from t2x.data.files.table import positional_names
from t2x.data.overview import of_samples
from t2x.data.types import Sample
from t2x.errors import UsageError
from t2x.tasks.tables import kinds
from t2x.tasks.tables.column import Column
from t2x.tasks.tables.overview import describe_columns
from t2x.tasks.tables.profile import Profile, Statistics
from t2x.tasks.tables.schema import TableSchema


def choose_columns(
    samples: Iterable[Sample], options: Values, has_numeric_label: bool, codes: Sequence[str]
) -> TableSchema:
    """Returns a schema without statistics. It is needed to tell which rows are copies.

    Raises:
        UsageError: If a column's kind is unclear, or no column is left to learn from.
    """
    profiles, first = _profiles(samples, options), next(iter(samples))
    names, label, delimiter = list(profiles), first["label_column"], first.get("delimiter", "")
    given = kinds.given_kinds(names, label, options)
    choices = {n: kinds.choose_kind(n, profiles[n], given.get(n)) for n in names if n != label}
    columns = [Column(n, kind == "numeric") for n, (kind, _) in choices.items() if kind != "ignore"]
    reasons = {name: reason for name, (_, reason) in choices.items() if reason}
    if not columns:
        why = "".join(
            f" The column {name!r} is ignored, because {reason}."
            for name, reason in reasons.items()
        )
        raise UsageError(
            f"The table has no column to learn from besides the label {label!r}.{why}"
            " Check the options delimiter, numeric, categorical and ignore."
        )
    if not has_numeric_label:
        _check_classes(label, profiles[label], bool(options.label))
    if not options.label and names == positional_names(len(names)):
        reasons[label] = (
            "it is the last column of a table without a header. The problem option label chooses another"
        )
    numeric = [column.name for column in columns if column.is_numeric] + [label] * has_numeric_label
    schema = TableSchema(
        names,
        Column(label, has_numeric_label),
        columns,
        numbers.choose_decimals(
            {n: profiles[n].notation for n in numeric}, options.decimal, delimiter
        ),
        integers=_integers(samples) if ", record " in first["where"] else [],
        overview={},
        delimiter=delimiter,
        codes=list(codes),
        units={name: kinds.unit_of(name, profiles[name]) for name in numeric},
        reasons=reasons,
    )
    _check_last_row(samples, schema)
    return schema


def measure(samples: Iterable[Sample], schema: TableSchema, options: Values) -> TableSchema:
    """Adds the statistics and categories of the training samples to a schema."""
    profiles, rows = _empty_profiles(options), 0
    profiles.update({name: Profile(options.max_categories) for name in schema.names})
    numeric = [column for column in [*schema.columns, schema.label] if column.is_numeric]
    statistics = {column.name: Statistics() for column in numeric}
    for sample in samples:
        rows += 1
        for name, cell in sample["cells"].items():
            profiles[name].count(cell)
        for column in numeric:
            statistics[column.name].add(schema.number(column, sample))

    def measured(name: str) -> Column:
        if each := statistics.get(name):
            offset, limits = each.offset, filter(math.isfinite, [each.least, each.greatest])
            return Column(
                name,
                True,
                each.mean - offset,
                each.deviation,
                each.boundaries(offset),
                limits=[limit - offset for limit in limits],
                common_numbers=each.common(offset),
            )
        if profiles[name].is_overflowing:
            return Column(name, False, hash_buckets=options.hash_buckets)
        # Values that occur once share the id of unseen ones, so that this id is trained too.
        return Column(
            name, False, vocabulary=sorted(v for v, n in profiles[name].counts.items() if n > 1)
        )

    def rates(profile: Profile) -> list[float]:
        return [1 - profile.present / rows, sum(n == 1 for n in profile.counts.values()) / rows]

    label, columns = schema.label, [measured(column.name) for column in schema.columns]
    overview = describe_columns(label.name, columns, profiles, statistics, rows, schema.reasons)
    return dataclasses.replace(
        schema,
        label=measured(label.name) if label.is_numeric else label,
        columns=columns,
        overview=overview | of_samples((sample["cells"] for sample in samples), lambda _: ()),
        offsets={name: each.offset for name, each in statistics.items() if each.offset},
        ranges={
            name: [s.least, s.greatest] for name, s in statistics.items() if profiles[name].present
        },
        # A float_list has only float32.
        integers=[
            *schema.integers,
            *(n for n, each in statistics.items() if each.offset and each.are_whole),
        ],
        rates={column.name: rates(profiles[column.name]) for column in columns},
    )


def _empty_profiles(options: Values) -> dict[str, Profile]:
    return collections.defaultdict(lambda: Profile(options.max_categories))


def _profiles(samples: Iterable[Sample], options: Values) -> Mapping[str, Profile]:
    profiles = _empty_profiles(options)
    for sample in samples:
        for name, cell in sample["cells"].items():
            profiles[name].add(cell, sample["where"])
    return profiles


def _integers(samples: Iterable[Sample]) -> list[str]:
    types = collections.defaultdict[str, set[type]](set)
    for sample in samples:
        for name, cell in sample["cells"].items():
            types[name].update([] if cell is None else [type(cell)])
    return [name for name in types if types[name] == {int}]


def _check_last_row(samples: Iterable[Sample], schema: TableSchema) -> None:
    """Refuses a row of sums that has no title by which the reader could have known it."""
    numeric = [column for column in [*schema.columns, schema.label] if column.is_numeric]
    sums, largest, last, where = [0.0] * len(numeric), [0.0] * len(numeric), list[float](), ""
    for sample in samples:
        for n, value in enumerate(last):
            if value and not math.isnan(value):
                sums[n], largest[n] = sums[n] + value, max(largest[n], abs(value))
        last, where = [schema.number(column, sample) for column in numeric], sample["where"]
    totals = [
        c.name
        for c, value, total, most in zip(numeric, last, sums, largest, strict=False)
        if abs(total) > 3 * most and math.isclose(value, total, rel_tol=1e-4)
    ]
    if totals:
        raise UsageError(
            f"{where}: in the columns {', '.join(totals[:5])} this row has the sum of all rows"
            " above it, so it is no example. Remove it."
        )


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
