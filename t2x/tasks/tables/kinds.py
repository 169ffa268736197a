"""Decides whether each column of a table is numeric, categorical or ignored, and says why."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from t2x.config.hparams import Values
from t2x.data.files.columns import normalize
from t2x.data.files.rows import listed
from t2x.data.tables.profile import Profile
from t2x.errors import UsageError, unknown

KINDS = ("numeric", "categorical", "ignore")
_LABEL_NAMES = ("label", "labels", "target", "targets", "class", "outcome", "y")
_CODE_NAME = re.compile(
    r"(.*_)?(id|idx|uid|uuid|guid|code|zip|zipcode|postcode)|index|unnamed:_\d+|__.*__"
)
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d|\d\d?[-/.]\d\d?[-/.]\d{2,4}\b")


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


def choose_label(names: Sequence[str], options: Values) -> Choice:
    """Returns the label column's name in place of a kind.

    Raises:
        UsageError: If the columns have names, and not exactly one is a usual name for a label.
    """
    if options.label:
        return Choice(find_column(str(options.label), names, "label"))
    usual = [name for name in names if normalize(name) in _LABEL_NAMES]
    if len(usual) == 1:
        return Choice(usual[0])
    if list(names) == [f"column_{n}" for n in range(1, len(names) + 1)]:
        return Choice(names[-1], "it is the last column of a table without a header")
    raise UsageError(
        f"t2x cannot tell which column is the label. The columns are {', '.join(names[:50])}. Give"
        f" its name or number, as in --problem_options=\"label='{(usual or names)[-1]}'\"."
    )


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
    is_code = bool(_CODE_NAME.fullmatch(words)) and "fraction" not in examples
    is_text = 2 * profile.num_texts > profile.present
    if profile.is_unique and (is_code or is_text):
        return Choice("ignore", "nearly every row has a different value, as ids do")
    if profile.is_unique and profile.counts_rows:
        return Choice("ignore", "it counts the rows, as an id does")
    if is_text and _DATE.match(str(examples["text"][0])):
        return Choice("categorical", "t2x reads dates as text. Their order is not used")
    if is_text:
        share = 1 - profile.num_texts / profile.present
        return Choice("categorical", f"only {share:.0%} of its values are numbers" * (share > 0.1))
    if is_code:
        return Choice("categorical", "its name suggests codes")
    if "text" in examples:
        raise stray_text(name, *examples["text"], "categorical")
    if "leading zero" in examples and "fraction" not in examples:
        return Choice("categorical", f"it has codes such as {examples['leading zero'][0]}")
    return Choice("numeric")


def choose_decimals(profiles: Mapping[str, Profile], given: str) -> dict[str, str]:
    """Returns the decimal separator of each numeric column.

    A column whose own values do not show it follows the other columns.

    Raises:
        UsageError: If a value such as 1,234 could be read either way.
    """
    if given:
        return dict.fromkeys(profiles, given)
    shown = {
        name: max(".,", key=profile.numbers.__getitem__)
        for name, profile in profiles.items()
        if "." in profile.examples or "," in profile.examples
    }
    common, decimals = set(shown.values()), {}
    for name, profile in profiles.items():
        if name not in shown and len(common) != 1 and "either" in profile.examples:
            value, where = profile.examples["either"]
            raise UsageError(
                f"{where}: the comma in {value!r} of the column {name!r} may separate decimals or"
                " thousands. Give the decimal separator as --problem_options=\"decimal=','\" or"
                " \"decimal='.'\"."
            )
        decimals[name] = shown.get(name) or ("," if common == {","} else ".")
    return decimals


def stray_text(name: str, value: object, where: str, other_kind: str = "") -> UsageError:
    """Returns the error for a value of a numeric column that is not a number."""
    other = f" For a column of categories, give \"{other_kind}='{name}'\"." if other_kind else ""
    return UsageError(
        f"{where}: {str(value)[:60]!r} is not a number, as the other values of the column {name!r}"
        " are. Correct it. If it marks a missing value, list it in"
        f" --problem_options=\"missing='...'\".{other}"
    )
