"""Reads CoNLL files, which have a word on each line and a blank line after each sentence."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from t2x.data.files.cells import Row
from t2x.data.files.columns import Role, listed
from t2x.data.files.headers import normalize
from t2x.data.files.lines import line_error, read_lines
from t2x.errors import UsageError

WORDS = Role("words", "words", ("tokens", "words", "token", "word", "text", "sentence"), "list")
TAGS = Role(
    "tags",
    "tags",
    ("ner_tags", "tags", "labels", "ner", "tag", "label", "pos_tags", "upos"),
    "list",
)

_COMMENT = re.compile(r"# *(\w[\w ]* =( |$)|(begin|end) document|new(doc|par)\b)")
_CONLLU_WIDTH = 10


def read_conll(
    path: Path, columns: str, encoding: str | None, needs_tags: bool = True
) -> Iterator[Row]:
    """Yields each sentence as a row with a list of `words` and a list of `tags`.

    Args:
        path: The file.
        columns: The numbers of the word's and the tag's column. By default they are the first and
            the last, or in CoNLL-U the form and the universal part of speech.
        encoding: As for `read_lines`.
        needs_tags: If false, a file may have words alone, and `tags` then means nothing.

    Raises:
        UsageError: If the file cannot be read, or a word has no tag.
    """
    given = listed(columns)
    if given and not (
        len({*given}) == len(given) == 2 and all(n.isdecimal() and int(n) for n in given)
    ):
        raise UsageError(
            f"The option columns is {columns!r}. Give two: numbers for a CoNLL file, as in"
            " columns='1,4', and keys for JSON."
        )
    (word, tag), width = [int(name) - 1 for name in given] or (0, -1), 0
    for rows in _sentences(path, encoding):
        if not width:
            if _is_header(rows[0][1]) and not (rows := rows[1:]):
                continue
            first = rows[0][1]
            if not given and len(first) == _CONLLU_WIDTH and re.fullmatch(r"1|1-\d|0\.1", first[0]):
                word, tag = 1, 3
            if not needs_tags:
                word, tag = word * (len(first) > 1), tag if tag < len(first) else -1
            width = max(len(first), 1 + needs_tags, word + 1, tag + 1)
        for number, cells in rows:
            if len(cells) != width or not (cells[word] and cells[tag]):
                raise line_error(
                    path,
                    number,
                    f"it has the columns {cells[:10]}, but {width} are needed. Give each line a word"
                    " and its tag, with tabs or spaces between the columns.",
                )
        if (
            not (given or word)
            and width > 2
            and [cells[0] for _, cells in rows[:2]] in (["0", "1"], ["1", "2"])
        ):
            raise line_error(
                path,
                rows[0][0],
                "the first column numbers the words. Name the word's and the tag's:"
                " --problem_options=\"columns='2,4'\".",
            )
        # CoNLL-U has extra lines for contractions and for omitted words.
        kept = [c for _, c in rows if not (word and re.fullmatch(r"\d+[-.]\d+", c[0]))]
        yield Row(
            f"{path}, line {rows[0][0]}",
            {"words": [c[word] for c in kept], "tags": [c[tag] for c in kept]},
        )


def has_word_lines(path: Path, encoding: str | None, tags: Collection[str]) -> bool:
    """Returns whether a file starts as CoNLL does, with some `tags` or none, and not with whole sentences."""
    lines = [
        line
        for line in itertools.islice(read_lines(path, encoding), 500)
        if not line.startswith(("#", "-DOCSTART-"))
    ]
    rows = [_cells(line) for line in lines if line.strip()]
    if len(rows) < 2 or len({len(cells) for cells in rows}) > 1:
        return False
    if len(rows[0]) == 1:
        return "" in lines and "" not in lines[1:2] and lines.count("") < len(rows) / 2
    has_tags = any(
        sum(cell in tags for cell in column) > 0.8 * len(rows) for column in zip(*rows, strict=True)
    )
    return has_tags or all(line.count("\t") > 1 for line in lines if line.strip())


def _sentences(path: Path, encoding: str | None) -> Iterator[list[tuple[int, list[str]]]]:
    lines = enumerate(read_lines(path, encoding), 1)
    for has_text, group in itertools.groupby(lines, lambda line: bool(line[1].strip(" \t"))):
        kept = [(number, line) for number, line in group if has_text and not _COMMENT.match(line)]
        # The word # has its columns too, and they are separated as those of the other words are.
        words = [line for _, line in kept if not line.startswith("#")]
        rows = [
            (number, cells)
            for number, line in kept
            if (cells := _cells(line))[0] != "-DOCSTART-"
            and not (line.startswith("#") and words and _is_comment(line, words[0]))
        ]
        if rows:
            yield rows


def _is_comment(line: str, other: str) -> bool:
    if "\t" in other:
        return "\t" not in line and (
            line.startswith("# ") or other.count("\t") == _CONLLU_WIDTH - 1
        )
    return line.startswith("# ") and len(_cells(line)) != len(_cells(other))


def _cells(line: str) -> list[str]:
    if "\t" in line.strip(" \t"):
        return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]
    return re.split(" +", line.strip(" \t"))


def _is_header(cells: Sequence[str]) -> bool:
    return normalize(cells[0]) in WORDS.names[:4] and normalize(cells[-1]) in TAGS.names
