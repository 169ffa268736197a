"""Decides whether each column of a table is numeric, categorical or ignored, and says why."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from t2x.config.hparams import Values
from t2x.data.files.columns import listed
from t2x.data.files.headers import normalize
from t2x.errors import UsageError, unknown
from t2x.tasks.tables.cells import DATE
from t2x.tasks.tables.profile import Profile

KINDS = ("numeric", "categorical", "ignore")
_CODE_NAME = re.compile(
    r"(.*_)?(id|idx|uid|uuid|guid|code|zip|zipcode|postcode)|index|unnamed:_\d+|__.*__"
)


class Choice(NamedTuple):
    """One of `KINDS`, and the reason for it if the user may well want another."""

    kind: str
    reason: str = ""


def find_column(given: str, names: Sequence[str], option: str) -> str:
    """Returns the column that an option gives by its name, or by its number from 1."""
    found = [name for name in names if name == given]
    found = found or [name for name in names if normalize(name) == normalize(given)]
    if not found and given.isdecimal() and 1 <= int(given) <= len(names):
        return names[int(given) - 1]
    if not found:
        raise unknown(f"column in the option {option},", given, names)
    return found[0]


def given_kinds(names: Sequence[str], label: str, options: Values) -> dict[str, str]:
    """Returns the kinds that the options `numeric`, `categorical` and `ignore` set, by column."""
    kinds = {label: "label"}
    for kind in KINDS:
        for name in (find_column(each, names, kind) for each in listed(options[kind])):
            if kinds.setdefault(name, kind) != kind:
                raise UsageError(
                    f"The column {name!r} cannot be both {kinds[name]} and {kind}. Remove it from"
                    f" the option {kind}."
                )
    return kinds


def choose_kind(name: str, profile: Profile, given: str | None) -> Choice:
    """Returns a column's kind, which is `given` if the user has chosen it.

    Raises:
        UsageError: If the column holds lists, or mostly numbers and some text.
    """
    examples = profile.examples
    if given != "ignore" and "list" in examples:
        raise UsageError(
            f"{examples['list'][1]}: the column {name!r} holds a list, and a cell must hold one"
            f" value. Split it, or leave it out with --problem_options=\"ignore='{name}'\"."
        )
    if given:
        return Choice(given)
    if not profile.present:
        return Choice("ignore", "it has no values")
    words = normalize(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
    is_code = bool(_CODE_NAME.fullmatch(words) or "long" in examples) and "fraction" not in examples
    is_text = 2 * profile.num_texts > profile.present
    if profile.has_suffixes and "text" not in examples:
        reason = f"its numbers have different units, such as {next(iter(profile.units))}"
        return Choice("ignore" if profile.is_unique else "categorical", reason)
    if profile.is_unique and (is_code or is_text):
        return Choice("ignore", "nearly every row has a different value, as ids do")
    if profile.is_unique and profile.counts_rows:
        return Choice("ignore", "it counts the rows, as an id does")
    if is_text and DATE.match(str(examples.get("text", [""])[0])):
        return Choice("categorical", "t2x reads dates as text. Their order is not used")
    if is_text:
        share = 1 - profile.num_texts / profile.present
        return Choice("categorical", f"only {share:.0%} of its values are numbers" * (share > 0.1))
    if is_code:
        return Choice(
            "categorical",
            "its name suggests codes"
            if "long" not in examples
            else "its numbers are as long as ids",
        )
    if "text" in examples:
        raise stray_text(name, *examples["text"], "categorical")
    if "leading zero" in examples and "fraction" not in examples:
        return Choice("categorical", f"it has codes such as {examples['leading zero'][0]}")
    return Choice("numeric")


def unit_of(name: str, profile: Profile) -> str:
    """Returns the unit of a numeric column, if it has one. Raises `UsageError` if it has several."""
    kinds = list(profile.units.values())
    if "%" in profile.units and "bare fraction" in profile.examples:
        kinds.append(profile.examples["bare fraction"])
    if kinds[1:]:
        (first, _), (second, where) = kinds[:2]
        raise UsageError(
            f"{where}: the column {name!r} has numbers in different units, as in {first!r} and"
            f" {second!r}. Convert them to one, or list it in the problem option categorical or ignore."
        )
    return next(iter(profile.units), "")


def stray_text(name: str, value: object, where: str, other_kind: str = "") -> UsageError:
    """Returns the error for a value of a numeric column that is not a number."""
    other = f" For a column of categories, give \"{other_kind}='{name}'\"." if other_kind else ""
    return UsageError(
        f"{where}: {str(value)[:60]!r} is not a number, as the other values of the column {name!r}"
        " are. Correct it. If it marks a missing value, list it in"
        f" --problem_options=\"missing='...'\".{other}"
    )
