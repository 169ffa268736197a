"""Describes each column of a table for the start-up summary."""

from collections.abc import Mapping, Sequence

from t2x.system.console import number
from t2x.tasks.tables.column import Column
from t2x.tasks.tables.profile import Profile, Statistics

_FEW_VALUES = 10
_SHOWN_COLUMNS = 40
_SHOWN_CATEGORIES = 3


def describe_columns(
    label: str,
    columns: Sequence[Column],
    profiles: Mapping[str, Profile],
    statistics: Mapping[str, Statistics],
    rows: int,
    reasons: Mapping[str, str],
) -> dict[str, str]:
    """Returns a line for the label and for each other column, by the line's title.

    Args:
        label: The name of the label column.
        columns: The features.
        profiles: The values of every column, in the order of the file.
        statistics: The numbers of the numeric columns.
        rows: The number of training rows.
        reasons: Why some columns have their kind, if the user may want another.
    """
    used, lines = {column.name: column for column in columns}, {"Label": label}
    if label in statistics:
        lines["Label"] += f": {_numbers(profiles[label], statistics[label])}"
    if label in reasons:
        lines["Label"] += f", because {reasons[label]}"
    names = [name for name in profiles if name != label]
    if names[_SHOWN_COLUMNS:]:
        names.sort(key=lambda name: name not in reasons)
    for name in names[:_SHOWN_COLUMNS]:
        profile, text = profiles[name], "ignored"
        if name in statistics:
            text = _numbers(profile, statistics[name])
        elif name in used:
            text = _categories(profile, used[name])
        text += f"; because {reasons[name]}" if name in reasons else ""
        missing = rows - profile.present
        lines[f"  {name}"] = f"{text}; {missing:,} missing" if missing else text
    if rest := names[_SHOWN_COLUMNS:]:
        numeric, features = (sum(name in each for name in rest) for each in (statistics, used))
        lines["More columns"] = (
            f"{numeric:,} numeric, {features - numeric:,} categorical and {len(rest) - features:,}"
            " ignored. The run's assets/columns.json lists them."
        )
    if reasons.keys() - {label}:
        lines["Other kinds"] = "List a column in the problem option numeric, categorical or ignore."
    return lines


def _numbers(profile: Profile, statistics: Statistics) -> str:
    if not profile.present:
        return "numeric"
    ends = " to ".join(map(number, (statistics.least, statistics.greatest)))
    text, distinct = f"numeric, {ends}, mean {number(statistics.mean)}", profile.distinct
    if 2 < distinct <= _FEW_VALUES and statistics.are_whole:
        return f"{text}; only {distinct} values, which may be codes"
    return text


def _categories(profile: Profile, column: Column) -> str:
    commonest = profile.counts.most_common(_SHOWN_CATEGORIES)
    shown = ", ".join(repr(value[:24]) for value, _ in commonest)
    if profile.is_overflowing:
        hashed = f"about {profile.distinct:,} values hashed to {column.hash_buckets:,} ids"
        return f"categorical, {hashed}: {shown}, ..."
    more = ", ..." * (len(profile.counts) > _SHOWN_CATEGORIES)
    count = len(profile.counts)
    return f"categorical, {count:,} value{'s' * (count != 1)}: {shown}{more}"
