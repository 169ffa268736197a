"""Decides whether the first row of a table names its columns."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

from t2x.data.files.numbers import holds_number

Texts = Sequence[str]

_NAME = re.compile(r"(# ?|[<\[])?[^\W\d][\w ()\[\]/#:%$€£.-]*(?<![.:])[>\]]?|#")
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}([-_][A-Za-z]{2,4})?|[A-Z]{2,3}")
_MISSING = re.compile(r"|\?|-|n/?a|nan|null|none|[-+]?inf(inity)?|#.+[!?]|#n/a", re.I)
_SENTENCE = re.compile(r"(\S+ ){4,}\S*[^\s?)]")
_COLUMN_WORDS = frozenset(
    re.findall(
        r"\w+",
        """id idx index col column field text input inputs output outputs source target src tgt
        label labels class category tag topic type rating score polarity emotion sentiment intent
        sentence review message content tweet comment title headline body description document
        summary article abstract phrase question answer query prompt response completion reply
        instruction original translation translated reference hypothesis premise word lemma form
        lang language english german deutsch french français spanish español italian portuguese
        dutch russian polish czech turkish arabic hindi chinese japanese korean vietnamese englisch
        französisch spanisch anglais allemand espagnol inglés alemán francés frage antwort satz""",
    )
)


def normalize(name: str) -> str:
    """Returns a column name in lower case, with underscores as its only word separators."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def is_header(
    first: Texts,
    rows: Sequence[Texts],
    all_rows: Callable[[], Iterable[Texts]],
    usual: Collection[str],
) -> bool | None:
    """Compares the first row of a table with the others.

    Args:
        first: The first row, without spaces around its cells.
        rows: The next rows, each as long as `first`.
        all_rows: Reads every row of the table in the same form.
        usual: Normalized names that the wanted columns often have.

    Returns:
        True for a header, False for data, and None if it could be either.
    """
    recurs = first in rows
    rows = [row for row in rows if row != first]  # Concatenated shards repeat their header.
    names = [cell for cell in first if cell]
    is_known = [normalize(name) in _COLUMN_WORDS or normalize(name) in usual for name in names]
    if not rows:
        return None if all(is_known) else False
    columns = [
        [row[n] for row in rows if not _MISSING.fullmatch(row[n])] for n in range(len(first))
    ]
    is_numeric = [bool(c) and sum(map(holds_number, c)) >= 0.8 * len(c) for c in columns]
    if (names[1:] or not first[2:]) and names == [
        str(n) for n in range(len(names))
    ]:  # pandas numbers its columns.
        if not all(is_numeric):
            return True if len(rows) > 3 else None
        return None if names[2:] else False
    for_header = for_data = 0
    new = []  # The columns whose values repeat, and which have another value in the first row.
    for n, (cell, column) in enumerate(zip(first, columns, strict=True)):
        if not (cell and column):
            continue
        if _MISSING.fullmatch(cell):
            for_header += is_numeric[n] and len(first) == 2
        elif cell in column or (holds_number(cell) and normalize(cell) not in usual):
            for_data += 1
        elif is_numeric[n]:
            for_header += 1
        elif 2 * len(set(column)) <= len(column):
            new.append(n)
    are_names = len(set(names)) == len(names) and all(map(_is_name, names))
    # A word above numbers may be an example's wrong value, which must not go unnoticed.
    is_doubtful = for_header == 1 and any(
        _MISSING.fullmatch(n) or _SENTENCE.fullmatch(n) for n in names
    )
    if for_header > for_data and not is_doubtful:
        return True
    if recurs and not (are_names or for_header):
        return False
    if new:
        for row in all_rows():
            if row != first and (recurring := [n for n in new if row[n] == first[n]]):
                new, for_data = [n for n in new if n not in recurring], for_data + len(recurring)
    if len(new) > 1 + for_data or any(normalize(first[n]) in usual for n in new):
        return True
    if for_header or for_data:
        return None if for_header else False
    differs = _differs_from_rows_below(first, columns)
    if new:
        return True if are_names and (differs or any(map(_has_column_word, names))) else None
    if not are_names:
        has_words = all(len(name) < 40 and _has_column_word(name) for name in names)
        return None if names[1:] and (has_words or any(is_known)) else False
    if differs and (
        has_column_names(names) or all(k or "_" in n for k, n in zip(is_known, names, strict=True))
    ):
        return True
    if differs and len(rows) > 1 and all(name.count(" ") < 2 for name in names):
        return None
    are_codes = all(len(name) == 2 and _LANGUAGE_CODE.fullmatch(name) for name in names)
    return None if any(is_known) or are_codes or all(map(_has_column_word, names)) else False


def has_column_names(row: Texts) -> bool:
    """Returns whether a row's cells are different language codes or usual names of columns."""
    names = [cell for cell in row if cell]
    return len(set(names)) == len(names) > 1 and all(
        _LANGUAGE_CODE.fullmatch(name) or normalize(name) in _COLUMN_WORDS for name in names
    )


def header_below_titles(rows: Sequence[Texts]) -> int | None:
    """Returns the index of a later row that names the columns above sentences, if there is one."""
    for index, row in enumerate(rows[1:5], 1):
        below = list(zip(*rows[index + 1 :], strict=True))
        if below and has_column_names(row) and _differs_from_rows_below(row, below):
            return index
    return None


def _is_name(cell: str) -> bool:
    return bool(_NAME.fullmatch(cell)) and len(cell.split()) <= 4 and len(cell) <= 40


def _has_column_word(cell: str) -> bool:
    return not _COLUMN_WORDS.isdisjoint(re.findall(r"[^\W\d_]+", cell.lower()))


def _differs_from_rows_below(cells: Texts, columns: Sequence[Texts]) -> bool:
    """Returns whether some column has sentences, or much longer texts, below a short name."""

    def differs(cell: str, name: str) -> bool:
        is_longer = len(cell.split()) > len(name.split()) or len(cell) > 3 * len(name)
        return is_longer or not _is_name(cell) or (name.isascii() and not cell.isascii())

    return any(
        name and sum(differs(cell, name) for cell in column) >= 0.9 * len(column) > 0
        for name, column in zip(cells, columns, strict=True)
    )
