"""Chooses the column for each role in a table, and finds the same columns in later tables."""

import dataclasses
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from t2x.data.files import delimited
from t2x.data.files.cells import Row
from t2x.data.files.grid import ExpectedNames
from t2x.data.files.headers import normalize
from t2x.data.files.numbers import holds_number
from t2x.data.files.table import Table, positional_names
from t2x.errors import UsageError
from t2x.system import storage
from t2x.system.console import log

# The names of each role's columns, by the role's key.
Chosen = dict[str, list[str]]

_FILE = "roles.json"
_ID_NAME = re.compile(r"(.*_)?(id|idx|index|uid|uuid|guid)|no\.?|nr\.?|#|row|unnamed:_\d+|__.*__")
_JSON_ESCAPES = {"\\'": "'", '"': '\\"', "\\x": "\\u00"}
_INDICATORS = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True}


@dataclasses.dataclass(frozen=True)
class Role:
    """Something that a problem reads from each row of a table.

    Attributes:
        key: Its key in a sample.
        title: What messages call it.
        names: The usual names of its column, normalized and in order of preference.
        kind: What its cells hold: "text", "list", "class", "classes" or "number". The kind "any" is
            the label of a table whose other columns are all features.
    """

    key: str
    title: str
    names: Sequence[str]
    kind: str = "text"


LABEL_NAMES = ("label", "labels", "target", "targets", "class", "outcome", "y")
TEXT = Role(
    "inputs",
    "text",
    (
        *("text", "inputs", "input", "sentence", "utterance", "review", "message", "content"),
        *("comment_text", "comment", "abstract"),
    ),
)
FIRST_TEXT = Role(
    "inputs",
    "first text",
    (
        *("text1", "text_1", "text_a", "sentence1", "sentence_1", "sentence_a", "premise"),
        *("question1", "question_1", "query", "question", "first", "s1"),
    ),
)
SECOND_TEXT = Role(
    "second_inputs",
    "second text",
    (
        *("text2", "text_2", "text_b", "text_pair", "sentence2", "sentence_2", "sentence_b"),
        *("hypothesis", "question2", "question_2", "passage", "document", "second", "s2"),
    ),
)
CLASS = Role(
    "label",
    "label",
    ("label", "category", "intent", *LABEL_NAMES, "sentiment", "gold_label", "is_duplicate"),
    "class",
)


@dataclasses.dataclass(frozen=True)
class Columns:
    """What training decided about a table's columns. A run keeps it in its assets.

    Attributes:
        names: The names of all columns of the first training file.
        chosen: The columns of each role.
        given: The problem option `columns` that training had.
    """

    names: list[str]
    chosen: Chosen
    given: str = ""

    def save(self, folder: Path) -> None:
        """Writes the decisions into a folder of assets."""
        storage.write_json(folder / _FILE, dataclasses.asdict(self))

    @staticmethod
    def load(folder: Path | None) -> "Columns | None":
        """Reads the decisions in a folder of assets, if it has any."""
        return Columns(**saved) if (saved := folder and storage.read_json(folder / _FILE)) else None

    def overview(self, roles: Sequence[Role]) -> dict[str, str]:
        """Describes the chosen and the unused columns, as `Problem.overview` does."""

        def title(name: str) -> str:
            return name.replace("_", " ") if re.fullmatch(r"column_\d+", name) else repr(name[:60])

        def some(names: Sequence[str], joint: str) -> str:
            return joint.join(map(title, names[:20])) + f" and {len(names) - 20:,} more" * (
                len(names) > 20
            )

        used = {name for names in self.chosen.values() for name in names}
        lines = {
            "Columns": ", ".join(f"{r.title} from {some(self.chosen[r.key], ' + ')}" for r in roles)
        }
        if unused := [name for name in self.names if name not in used]:
            lines["Unused columns"] = some(unused, ", ")
        return lines


def expected_names(roles: Sequence[Role], given: str, training: Columns | None) -> ExpectedNames:
    """Returns the names that a table for `roles` may have in its header."""
    known = [
        *listed(given),
        *listed(given.replace("+", ",")),
        *(training.names if training else ()),
    ]
    return ExpectedNames(known, [name for role in roles for name in role.names])


def choose(
    table: Table, roles: Sequence[Role], given: str = "", training: Columns | None = None
) -> Chosen:
    """Returns the columns of each role.

    Args:
        table: A table that has rows.
        roles: The wanted roles. To decode, those of the label are left out.
        given: The problem option `columns`.
        training: What was decided for the training data, if this is another table.

    Raises:
        UsageError: If there is more than one reasonable choice, or none.
    """
    if not training or given != training.given:
        return _as_given(table, roles, given) if given else _infer(table, roles)
    wanted = {role.key: training.chosen[role.key] for role in roles}
    had_header = training.names != positional_names(len(training.names))
    if table.has_header:
        found = {key: [table.find(name) or "" for name in names] for key, names in wanted.items()}
        if all(map(all, found.values())):
            return found
        absent = [n for names in wanted.values() for n in names if not table.find(n)]
        if had_header and any(names[1:] for names in wanted.values()):
            raise lacks(table, absent)
        chosen = _infer(table, roles)
        # A column that had another role in training, or none, must not stand in for a missing one.
        others = {*map(normalize, training.names)} - {
            normalize(n) for c in wanted.values() for n in c
        }
        for role in roles:
            (name, *_) = chosen[role.key]
            is_likely = (
                normalize(name) in role.names
                or role.kind != "text"
                or not table.names[1:]
                or _has_phrases(table.texts(name))
            )
            if normalize(name) in others or (
                had_header and not is_likely and not table.find(wanted[role.key][0])
            ):
                raise lacks(table, absent)
        used = Columns(table.names, chosen).overview(roles)["Columns"]
        log.info(f"{table.name} has other columns than the training data: {used}.")
        return chosen
    labels = [n for key, names in training.chosen.items() if key not in wanted for n in names]
    inputs = [name for names in wanted.values() for name in names]
    layouts = [training.names, [name for name in training.names if name not in labels], inputs]
    layout = next((each for each in layouts if len(each) == len(table.names)), None)
    if layout is None:
        return _infer(table, roles)
    placed = {key: [table.names[layout.index(n)] for n in names] for key, names in wanted.items()}
    try:
        inferred = placed if given or len(inputs) > len(roles) else _infer(table, roles)
    except UsageError:
        return placed
    if inferred != placed and roles[1:] and all(role.kind == "text" for role in roles):
        raise UsageError(
            f"The training data has the {roles[1].title} before the {roles[0].title}, and"
            f" {table.name} has no header to show its own order. Give every file a header."
        )
    return inferred


def lacks(table: Table, absent: Sequence[str]) -> UsageError:
    """Returns the error for a table without some columns of the training data."""
    return UsageError(
        f"{table.name} lacks the columns {', '.join(absent[:20])}, which the training data has. It"
        f" has {', '.join(table.names[:30])}. Add or rename them."
    )


def content_columns(table: Table) -> list[str]:
    """Returns the columns whose names do not mark them as ids."""
    return [name for name in table.names if not _ID_NAME.fullmatch(normalize(name))]


def text_in(row: Row, names: Sequence[str]) -> str:
    """Returns the text of a role. Several columns are joined with spaces."""
    if row.keys().isdisjoint(names) and not row.flaw:
        raise row.error(f"its keys are {list(row)[:20]}, but {names[0]!r} is needed. Add it.")
    texts = [row.text(name) for name in names]
    return " ".join(filter(None, map(str.strip, texts))) if texts[1:] else texts[0]


def indicator(text: str) -> bool | None:
    """Returns the meaning of a cell that holds 0, 1, false or true, and None for any other."""
    return _INDICATORS.get(text.strip().lower())


def list_in(text: str) -> list[str] | None:
    """Returns the items of a list as JSON, Python or NumPy writes it, or None for another text."""
    if not (found := re.fullmatch(r"\s*\[(.*)\]\s*", text, re.S)):
        return None
    items = re.findall(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s,]+)""", found[1])
    return [
        re.sub(r"^(\d+)\.0*$", r"\1", bare) or _unescaped(double or single)
        for double, single, bare in items
    ]


def _unescaped(text: str) -> str:
    as_json = re.sub(r'\\.|"', lambda found: _JSON_ESCAPES.get(found[0], found[0]), text)
    try:
        return json.loads(f'"{as_json}"', strict=False)
    except ValueError:
        return text


def listed(option: str) -> list[str]:
    """Splits the value of an option at its commas."""
    return [part.strip() for part in (option or "").split(",") if part.strip()]


def _as_given(table: Table, roles: Sequence[Role], given: str) -> Chosen:
    items = [[item] if table.find(item) else item.split("+") for item in listed(given)]
    groups = [[table.find(name.strip()) or "" for name in item] for item in items]
    if roles[-1].kind == "classes":  # Each class may have a column of its own.
        groups[len(roles) - 1 :] = [[name for group in groups[len(roles) - 1 :] for name in group]]
    names = [name for group in groups for name in group]
    fits = len(groups) == len(roles) and all(
        len(group) == 1 or (group and role.kind in ("text", "classes"))
        for group, role in zip(groups, roles, strict=False)
    )
    if not (fits and all(names) and len(set(names)) == len(names)):
        raise UsageError(
            f"{table.name} has the columns {table.names[:20]}. The option columns must name the"
            f" {' and the '.join(role.title for role in roles)} among them, not {given!r}. Write"
            " A+B to join two texts."
        )
    return {role.key: group for role, group in zip(roles, groups, strict=True)}


def _infer(table: Table, roles: Sequence[Role]) -> Chosen:
    """Chooses columns by their names, and any others by their values."""
    chosen = _by_name(table, roles)
    if roles[-1].kind == "classes" and (named := chosen.get(roles[-1].key)):
        texts = table.texts(named[0])
        if any(texts) and None not in map(
            indicator, filter(None, texts)
        ):  # One class has such a name.
            del chosen[roles[-1].key]
    if roles[0].kind == "any":  # Any column may be the label, so the values tell nothing.
        usual = [name for name in table.names if normalize(name) in roles[0].names]
        if len(usual) == 1 or not table.has_header:
            return {roles[0].key: usual or table.names[-1:]}
        raise UsageError(
            f"{table.name}: t2x cannot tell which column is the label. The columns are"
            f" {', '.join(table.names[:50])}. Give its name or number, as in"
            f" --problem_options=\"label='{(usual or table.names)[-1]}'\"."
        )
    taken, rest = (
        [n for names in chosen.values() for n in names],
        [r for r in roles if r.key not in chosen],
    )
    free = {name: table.texts(name) for name in content_columns(table) if name not in taken}
    if len(free) > len(rest):
        free = {name: cells for name, cells in free.items() if any(cells)}
    if len(free) > len(rest):  # Different numbers may be the very thing to predict.
        is_numeric = any(role.kind == "number" for role in rest)
        free = {
            n: c
            for n, c in free.items()
            if not (
                _counts_rows(c) or (_is_id(c) and not (is_numeric and all(map(holds_number, c))))
            )
        }
    if rest and rest[-1].kind in ("class", "classes", "number"):
        label = rest.pop()
        chosen[label.key] = _label_among(label.kind, free, len(rest))
        free = {name: cells for name, cells in free.items() if name not in chosen[label.key]}
    for is_text in (_has_words, lambda cells: not _repeats(cells), _has_sentences):
        if len(free) > len(rest):
            free = {name: cells for name, cells in free.items() if is_text(cells)}
    are_counted = (
        len(roles) > 1
        and any(map(_counts_rows, free.values()))
        and any(map(_has_words, free.values()))
    )
    # Only their order tells a source from its target.
    is_directed = len(rest) == len(roles) > 1 and not table.is_ordered
    if len(free) == len(rest) and not (
        are_counted or (is_directed and not _are_translations(free))
    ):
        chosen.update({role.key: [name] for role, name in zip(rest, free, strict=True)})
    if all(chosen.get(role.key) for role in roles):
        return {role.key: chosen[role.key] for role in roles}
    raise _unclear(table, roles)


def _by_name(table: Table, roles: Sequence[Role]) -> Chosen:
    leaves = {normalize(name.rpartition(".")[2]): name for name in table.names[::-1]}
    chosen: Chosen = {}
    for role in roles:
        found = [table.find(name) for name in role.names] + [leaves.get(n) for n in role.names]
        if name := next((n for n in found if n and [n] not in chosen.values()), None):
            chosen[role.key] = [name]
    return chosen


def _label_among(kind: str, columns: dict[str, list[str]], num_texts: int) -> list[str]:
    """Returns the label's columns, or nothing if it is unclear. `num_texts` others are needed."""
    if kind == "number":
        found = [
            n for n, cells in columns.items() if 2 * sum(map(holds_number, cells)) > len(cells)
        ]
        return found if len(found) == 1 else []
    indicators = [
        n for n, cells in columns.items() if None not in map(indicator, filter(None, cells))
    ]
    if kind == "classes" and indicators[1:]:
        return indicators
    if len(columns) > num_texts + 1:
        found = [name for name, cells in columns.items() if _repeats(cells)]
        return found if len(found) == 1 else []
    # A label has fewer different values than a text, or as many and comes last.
    sizes = {name: (len(set(cells)), sum(map(len, cells))) for name, cells in columns.items()}
    fewest = [name for name in sizes if sizes[name][0] == min(sizes.values())[0]]
    shortest = min(fewest, key=sizes.__getitem__, default="")
    if fewest[1:] and 2 * sizes[shortest][1] < sizes[fewest[-1]][1]:
        return [] if _has_sentences(columns[fewest[-1]]) else fewest[-1:]
    return fewest[-1:]


def _unclear(table: Table, roles: Sequence[Role]) -> UsageError:
    titles = [role.title for role in roles]
    if len(table.names) == 1 < len(roles) and table.is_ordered:
        other = " If a character separates them, give the option delimiter." * (
            table.delimiter == delimited.NONE
        )
        return UsageError(
            f"{table.name} has one column, so the {titles[-1]} is missing. Give a table with the"
            f" columns {' and '.join(titles)}.{other}"
        )
    if table.find("messages") and roles[1:]:
        return UsageError(f"{table.name} holds conversations. Train on them with --problem=chat.")
    found, example = f"Its columns are {table.names[:20]}", ["NAME"] * len(roles)
    if not table.has_header:
        first = [table.texts(name)[0][:40] for name in table.names[:20]]
        found, example = f"Its first row is {first}", [str(n + 1) for n in range(len(roles))]
    return UsageError(
        f"{table.name}: cannot tell which column is the {' and which the '.join(titles)}. {found}."
        f" Say so by name or by number: --problem_options=\"columns='{','.join(example)}'\"."
    )


def _are_translations(names: Iterable[str]) -> bool:
    """Returns whether columns have the layout of Hugging Face's translation sets."""
    return all(name.lower().startswith("translation.") for name in names)


def _is_id(cells: Sequence[str]) -> bool:
    """Returns whether every cell is a different number, or a different code such as `row-17`."""
    is_code = all(re.fullmatch(r"[\w.:-]*\d[\w.:-]*", cell, re.ASCII) for cell in cells)
    return is_code and len(set(cells)) == len(cells) > 1 and {*cells} != {"0", "1"}


def _counts_rows(cells: Sequence[str]) -> bool:
    return cells[:4] in (["0", "1", "2", "3"], ["1", "2", "3", "4"]) and _is_id(cells)


def _repeats(cells: Sequence[str]) -> bool:
    return 2 * len(set(cells)) <= len(cells)


def _has_words(cells: Sequence[str]) -> bool:
    return not all(map(holds_number, filter(None, cells)))


def _has_phrases(cells: Sequence[str]) -> bool:
    return (
        sum(map(len, cells)) >= 20 * len(cells)
        or sum(" " in cell for cell in cells) > len(cells) / 2
    )


def _has_sentences(cells: Sequence[str]) -> bool:
    return sum(len(cell.split()) for cell in cells) >= 3 * len(cells)
