"""Reads coreference documents from CoNLL-2012 and JSON Lines files."""

import collections
import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from t2x.data.files import line_error, parse_json, read_lines
from t2x.errors import UsageError
from t2x.system.console import log

# doc_key, sentences (lists of words), and clusters of inclusive [start, end] over the document.
Document = dict[str, Any]

_MENTION_MARK = re.compile(r"\((\d+)(\))?|(\d+)\)")
_DATA_FILE = re.compile(r"conll|\.(jsonl|jsonlines|ndjson)(\.\w+)?$", re.IGNORECASE)
# The CoNLL-2012 distribution has scripts and archives with "conll" in their names.
_OTHER_FILE = re.compile(r"\.(py|pyc|sh|pl|md|pdf|zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)
_AUTO_FILE = re.compile(r"(^|[._-])auto[._-]", re.IGNORECASE)


def read_corpus(paths: Sequence[Path], encoding: str | None = None) -> Iterator[Document]:
    """Yields the coreference documents of files and folders, skipping duplicates.

    CoNLL-2012 has most documents in both a `gold` and an `auto` file. The `gold` one is used.

    Args:
        paths: CoNLL or JSON Lines files, or folders that hold them.
        encoding: As for `read_lines`.

    Yields:
        A dict for each document, as described in `read_documents`.

    Raises:
        UsageError: If a file is malformed, or a folder has no such files.
    """
    files = [file for path in paths for file in (_data_files(path) if path.is_dir() else [path])]
    first_files: dict[tuple[str, bytes], Path] = {}
    gold_keys: set[str] = set()
    duplicates: list[Path] = []
    for file in sorted(files, key=_is_auto):
        for document in read_documents(file, encoding):
            # The usual conversion to JSON Lines writes the key "(name); part 000" as "name_0".
            key = re.sub(r"^\((.*)\); part 0*(\d+)$", r"\1_\2", document["doc_key"])
            text_digest = hashlib.sha256(repr(document["sentences"]).encode()).digest()
            if not _is_auto(file):
                gold_keys.add(key)
            has_gold = _is_auto(file) and key in gold_keys
            if has_gold or first_files.setdefault((key, text_digest), file) != file:
                duplicates.append(file)
            else:
                yield document
    if duplicates:
        log.info(
            f"Skipped {len(duplicates):,} documents that another file holds too, such as those in"
            f" {duplicates[0]}."
        )


def _data_files(folder: Path) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(folder).parts)
    ]
    found = [
        path for path in files if _DATA_FILE.search(path.name) and not _OTHER_FILE.search(path.name)
    ]
    if not found:
        raise UsageError(
            f"{folder} has no CoNLL or JSON Lines file. Give a folder of files named *conll or"
            " *.jsonl, or name the files themselves."
        )
    if others := sorted(set(files) - set(found)):
        log.info(
            f"{folder}: skipped {len(others):,} files that are not named *conll or *.jsonl, such"
            f" as {others[0].name}."
        )
    return found


def _is_auto(file: Path) -> bool:
    return bool(_AUTO_FILE.search(file.name)) and "conll" in file.name.lower()


def read_documents(path: Path, encoding: str | None = None) -> Iterator[Document]:
    """Yields the coreference documents of one CoNLL-2012 or JSON Lines file.

    Args:
        path: The file.
        encoding: As for `read_lines`.

    Yields:
        Dicts with `doc_key`, `sentences` (lists of words) and `clusters`. A cluster is a list of
        inclusive `[start, end]` word indices, counted over the whole document.

    Raises:
        UsageError: If the file cannot be read or is malformed.
    """
    conll: _ConllParser | None = None
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.startswith("#begin document"):
            if conll:
                raise line_error(
                    path, number, "a document begins inside another. Add #end document."
                )
            conll = _ConllParser(path, line.removeprefix("#begin document").strip())
        elif conll and line.startswith("#end document"):
            yield conll.document()
            conll = None
        elif conll:
            conll.add(number, line)
        elif line.lstrip().startswith("{"):
            yield _validated_document(parse_json(line, path, number), path, number)
        elif line.strip() and not line.startswith("#"):
            raise line_error(
                path, number, "it is outside any document. Use #begin document, or JSON Lines."
            )
    if conll:
        raise line_error(path, number, "the file ends inside a document. Add #end document.")


class _ConllParser:
    """Collects the words and mentions of one CoNLL document, line by line."""

    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, key
        self._sentences: list[list[str]] = [[]]
        self._num_words = 0
        self._open_mentions: dict[str, list[tuple[int, int]]] = collections.defaultdict(list)
        self._clusters: dict[str, list[list[int]]] = {}

    def add(self, number: int, line: str) -> None:
        cells = line.split()
        if not cells:
            self._sentences.append([])
            return
        if len(cells) < 2:
            raise line_error(self._path, number, "it has one column. Give the word and its marks.")
        word, tabbed = cells[3] if len(cells) > 3 else cells[-2], line.split("\t")
        if len(tabbed) > 4 and [cell.strip() for cell in tabbed[:3]] == cells[:3]:
            word = tabbed[3].strip() or word  # Between tabs, a word may hold spaces.
        self._sentences[-1].append(word)
        # Some corpora leave the last column empty, so that another comes last.
        marks = cells[-1] if re.search(r"\(\d|\d\)", cells[-1]) else ""
        if not marks and cells[-1] not in ("-", "_"):
            for cell in cells[4:-1]:
                if cell.strip("|") and not _MENTION_MARK.sub("", cell).strip("|"):
                    cause = f"text follows the marks {cell!r}. Make them the last column."
                    raise line_error(self._path, number, cause)
        if _MENTION_MARK.sub("", marks).strip("|"):
            raise line_error(
                self._path, number, f"cannot read the marks {marks!r}. Write (1, 1) or (1)."
            )
        for opens, closes_at_once, closes in _MENTION_MARK.findall(marks):
            if opens:
                self._clusters.setdefault(opens, [])
                self._open_mentions[opens].append((self._num_words, number))
            if closed := closes or (closes_at_once and opens):
                if not self._open_mentions[closed]:
                    raise line_error(
                        self._path, number, f"{closed}) closes a mention that is not open."
                    )
                self._clusters[closed].append(
                    [self._open_mentions[closed].pop()[0], self._num_words]
                )
        self._num_words += 1

    def document(self) -> Document:
        for cluster, starts in self._open_mentions.items():
            if starts:
                raise line_error(
                    self._path, starts[0][1], f"the mention ({cluster} is never closed."
                )
        sentences = [words for words in self._sentences if words]
        return {
            "doc_key": self._key,
            "sentences": sentences,
            "clusters": list(self._clusters.values()),
        }


def _with_whole_numbers(value: object) -> object:
    """Converts whole floats, which data frames write, to ints in nested lists."""
    if isinstance(value, list):
        return [_with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _validated_document(fields: dict[str, Any], path: Path, number: int) -> Document:
    def is_table(rows: object, kind: type) -> bool:
        return isinstance(rows, list) and all(
            isinstance(row, list) and all(isinstance(cell, kind) for cell in row) for row in rows
        )

    fields = {name.strip().lower(): value for name, value in fields.items()}
    sentences, clusters = fields.get("sentences", []), fields.get("clusters", [])
    if not is_table(sentences, str) or not any(sentences):
        raise line_error(path, number, 'it needs "sentences": a list of lists of words.')
    size, clusters = sum(map(len, sentences)), _with_whole_numbers(clusters)
    if not isinstance(clusters, list) or not all(
        is_table(spans, int)
        and all(len(span) == 2 and 0 <= span[0] <= span[1] < size for span in spans)
        for spans in clusters
    ):
        raise line_error(
            path, number, f'"clusters" must be lists of [start, end], inclusive and below {size}.'
        )
    return {
        "doc_key": str(fields.get("doc_key", number)),
        "sentences": sentences,
        "clusters": clusters,
    }
