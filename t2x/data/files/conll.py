"""Reads sentences with a tag for each word, from CoNLL files or from JSON or Parquet objects."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from t2x.data.files.columns import normalize
from t2x.data.files.lines import line_error, read_lines
from t2x.data.files.rows import listed, read_table
from t2x.data.files.tables import TABLE_OPTIONS, table_format
from t2x.errors import UsageError

_WORD_KEYS = ("tokens", "words", "token", "word")
_TAG_KEYS = ("ner_tags", "tags", "labels", "ner", "tag", "label", "pos_tags", "upos")
_COMMENT = re.compile(r"# *(\w[\w ]* =( |$)|(begin|end) document|new(doc|par)\b)")
_HOW_TO_CHOOSE = "Name the word's and the tag's: --problem_options=\"columns='{}'\"."


class Sentence(NamedTuple):
    """The words of a sentence, a tag for each, and where in which file it starts."""

    words: list[str]
    tags: list[str | int]
    where: str


def read_tagged(path: Path, columns: str = "", encoding: str = "") -> Iterator[Sentence]:
    """Yields the sentences of a file.

    Args:
        path: A CoNLL file, with a word on each line and a blank line after each sentence, or a JSON
            Lines, JSON or Parquet file with a list of words and a list of tags in each object.
        columns: The word's and the tag's column, as numbers for CoNLL and as keys for objects. By
            default they are the first and the last column, or keys such as `tokens` and `tags`.
        encoding: As for `read_lines`.

    Raises:
        UsageError: If the file cannot be read, or a word has no tag.
    """
    given, is_conll = listed(columns), table_format(path, encoding) == "delimited"
    are_numbers = all(re.fullmatch("[1-9][0-9]*", name) for name in given)
    if given and (len(set(given)) != 2 or len(given) != 2 or (is_conll and not are_numbers)):
        raise UsageError(
            f"The option columns is {columns!r}. Give two: numbers for a CoNLL file, as in"
            " columns='1,4', and keys for JSON."
        )
    return _conll(path, given, encoding) if is_conll else _objects(path, given, encoding)


def _conll(path: Path, given: Sequence[str], encoding: str) -> Iterator[Sentence]:
    word, tag = [int(name) - 1 for name in given] or (0, -1)
    width = 0
    lines = enumerate(read_lines(path, encoding), 1)
    for has_text, group in itertools.groupby(lines, lambda line: bool(line[1].strip(" \t"))):
        rows = [
            (number, cells)
            for number, line in (group if has_text else ())
            if not _COMMENT.match(line) and (cells := _cells(line))[0] != "-DOCSTART-"
        ]
        if not rows:
            continue
        if not width and _is_header(rows[0][1]) and not (rows := rows[1:]):
            continue
        width = width or max(len(rows[0][1]), 2, word + 1, tag + 1)
        for number, cells in rows:
            if len(cells) != width or not (cells[word] and cells[tag]):
                raise line_error(
                    path,
                    number,
                    f"it has the columns {cells[:10]}, but {width} are needed. Give each line a word"
                    " and its tag, with tabs or spaces between the columns.",
                )
        if (
            not given
            and width > 2
            and [cells[0] for _, cells in rows[:2]] in (["0", "1"], ["1", "2"])
        ):
            cause = f"the first column numbers the words. {_HOW_TO_CHOOSE.format('2,4')}"
            raise line_error(path, rows[0][0], cause)
        # CoNLL-U has extra lines for contractions and for omitted words.
        kept = [c for _, c in rows if not (word and re.fullmatch(r"\d+[-.]\d+", c[0]))]
        yield Sentence(
            [c[word] for c in kept], [c[tag] for c in kept], f"{path}, line {rows[0][0]}"
        )


def _cells(line: str) -> list[str]:
    if "\t" in line.strip(" \t"):
        return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]
    return re.split(" +", line.strip(" \t"))


def _is_header(cells: Sequence[str]) -> bool:
    return normalize(cells[0]) in _WORD_KEYS and normalize(cells[-1]) in _TAG_KEYS


def _objects(path: Path, given: Sequence[str], encoding: str) -> Iterator[Sentence]:
    options = {**TABLE_OPTIONS, "encoding": encoding, "column_names": "", "missing": ""}
    wanted = [[normalize(name)] for name in given] or (_WORD_KEYS, _TAG_KEYS)
    for where, cells in read_table(path, options):
        fields = {normalize(key): value for key, value in cells.items()}
        words, tags = (next((fields[k] for k in keys if k in fields), None) for keys in wanted)
        if not (isinstance(words, list) and isinstance(tags, list)):
            raise UsageError(
                f"{where}: it needs a list of words and a list of tags, and has the keys"
                f" {list(cells)[:20]}. {_HOW_TO_CHOOSE.format('KEY,KEY')}"
            )
        if len(words) != len(tags):
            raise UsageError(
                f"{where}: it has {len(words)} words and {len(tags)} tags. Give each word one tag."
            )
        if not all(type(each) in (str, int) for each in [*words, *tags]):
            raise UsageError(f"{where}: a word or a tag is neither text nor a whole number.")
        if words:
            yield Sentence(list(map(str, words)), tags, where)
