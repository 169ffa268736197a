"""Reads the documents that a coreference model is to resolve, whether tokenized or as plain text."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from t2x.data.files import paths, read_lines
from t2x.data.files.columns import TEXT
from t2x.data.files.coref_files import Document, read_documents
from t2x.data.files.table import is_frame, table_format
from t2x.data.input_reader import Input, InputReader, as_input
from t2x.data.types import RawInput

if TYPE_CHECKING:
    from t2x.data.problem import Problem

_HAN = r"\u3040-\u30ff\u3400-\u9fff"
# Python's \w lacks the marks that many scripts write their vowels with.
_LETTER = rf"[^\s!-/:-@\[-`{{-~¡«»¿\u0964\u2010-\u205e\u3000-\u303f\uff01-\uff1f{_HAN}]"
# Words are split as in the treebanks that coreference corpora build on.
_WORD = re.compile(
    rf"\b(?:Mrs?|Ms|Messrs|Dr|St|Prof|Rev|Gen|Col|Capt|Lt|Sen|Gov|Jr|Sr|Mt|Inc|Corp|Co|Ltd|vs)\."
    rf"|\b(?:[A-Za-z]\.){{2,}}|\b[A-HJ-Z]\.(?= [A-Z])"
    rf"|(?i:{_LETTER}+(?=n['’]t\b)|n['’]t\b|(?<=\w)['’](?:s|re|ve|ll|d|m)\b)"
    rf"|{_LETTER}+(?:(?:-|(?<=\d)[.,:](?=\d)|['’](?!(?i:s|re|ve|ll|d|m)\b)){_LETTER}+)*"
    r"|--+|\.\.\.|\S"
)
_FULL_STOPS, _CLOSERS = set(".!?。！？।"), set("\"'”’»)")


class CorefReader(InputReader):
    """Reads tokenized documents from CoNLL-2012 or JSON Lines, and plain ones from lines or a table.

    With the problem option `one_document`, a file of lines is a single document.
    """

    def __init__(self, problem: "Problem") -> None:
        super().__init__(problem, (TEXT,))

    def from_file(self, path: Path, encoding: str | None = None) -> Iterator[Input]:
        encoding = encoding or self.problem.options.get("encoding")
        with paths.rereadable(path) as file:
            if _is_tokenized(file, encoding):
                documents = read_documents(file, encoding)
                yield from (as_input(each if each["sentences"] else None) for each in documents)
            else:
                yield from super().from_file(file, encoding)

    def from_lines(self, path: Path, encoding: str | None) -> Iterator[Input]:
        if not self.problem.options.get("one_document"):
            return super().from_lines(path, encoding)
        text = "\n".join(read_lines(path, encoding))
        return iter([as_input(text if text.strip() else None)])

    def from_memory(self, items: Iterable[RawInput]) -> Iterator[Input]:
        if not is_frame(items):
            items = list(items)
            if any(isinstance(each, Mapping) and "sentences" in each for each in items):
                return map(as_input, items)
        return super().from_memory(items)

    @staticmethod
    def tokenize(text: str) -> Document:
        """Returns a document with `sentences`, the `text`, and each word's character `offsets` in it."""
        sentences: list[list[str]] = []
        offsets: list[tuple[int, int]] = []
        has_ended = True
        for word in _WORD.finditer(text):
            gap = text[offsets[-1][1] : word.start()] if offsets else " "
            closes = not gap and word[0] in _CLOSERS | _FULL_STOPS
            if (has_ended and not closes) or gap.count("\n") > 1:
                sentences.append([])
            has_ended = word[0] in _FULL_STOPS or (has_ended and closes)
            sentences[-1].append(word[0])
            offsets.append(word.span())
        return {"sentences": sentences or [["_"]], "text": text, "offsets": offsets or [(0, 0)]}


def _is_tokenized(path: Path, encoding: str | None) -> bool:
    if table_format(path, encoding) not in ("delimited", "json", "jsonl"):
        return False
    for line in filter(str.strip, read_lines(path, encoding)):
        if line.startswith("#begin document"):
            return True
        if not line.startswith("#"):
            try:
                return "sentences" in {key.strip().lower() for key in json.loads(line).keys()}  # noqa: SIM118
            except (ValueError, AttributeError):
                return False
    return False
