"""Tensor2Tensor's subword and byte encodings, for data and models that it made."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from t2x.data.vocab.vocabulary import Vocabulary
from t2x.data.vocab.vocabulary_files import TOKEN_FILE, import_vocabulary
from t2x.errors import UsageError
from t2x.system import storage

_FIRST_BYTE_ID = 2
_ESCAPES = {"\\": "\\\\", "_": "\\u"}
_ESCAPED = re.compile(r"\\(u|\\|[0-9]+;)")
_NO_SUCH_CHARACTER = "\u3013"


class Bytes(Vocabulary):
    """UTF-8 bytes, numbered after the two reserved ids."""

    @property
    def tokens(self) -> list[str]:
        return ["<pad>", "<EOS>", *(f"<0x{byte:02X}>" for byte in range(256))]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[byte + _FIRST_BYTE_ID for byte in text.encode()] for text in texts]

    def detokenize(self, ids: list[int]) -> str:
        return bytes(number - _FIRST_BYTE_ID for number in ids).decode(errors="replace")


class WordPieces(Vocabulary):
    """Tensor2Tensor's subwords.

    A text is split into words. Each word is escaped, gets "_" appended, and is split greedily into
    the longest pieces.
    """

    def __init__(self, pieces: list[str]) -> None:
        self._pieces, self.size = pieces, len(pieces)
        self._ids = {piece: number for number, piece in enumerate(pieces) if piece}
        self._longest = max(map(len, pieces))
        self._alphabet = set("".join(pieces)) - {"\n"}
        self._word_ids = functools.lru_cache(1 << 18)(self._encode_word)

    @property
    def tokens(self) -> list[str]:
        return self._pieces

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[n for word in _words(text) for n in self._word_ids(word)] for text in texts]

    def _encode_word(self, word: str) -> list[int]:
        rest = "".join(
            _ESCAPES.get(c) or (c if c in self._alphabet else f"\\{ord(c)};") for c in word
        )
        rest, start, ids = f"{rest}_", 0, []
        while start < len(rest):
            ends = range(min(start + self._longest, len(rest)), start, -1)
            end = next(end for end in ends if rest[start:end] in self._ids)
            ids.append(self._ids[rest[start:end]])
            start = end
        return ids

    def detokenize(self, ids: list[int]) -> str:
        escaped = "".join(self._pieces[number] for number in ids).split("_")
        text = ""
        last_was_word = False
        for word in (_ESCAPED.sub(_unescaped, each) for each in escaped if each):
            text += " " * (last_was_word and _is_alphanumeric(word[0])) + word
            last_was_word = _is_alphanumeric(word[0])
        return text


def save_vocabulary(file: Path | None, oov_token: str | None, folder: Path) -> None:
    """Saves a vocabulary file in a folder of assets, or for None the vocabulary of bytes."""
    if file:
        import_vocabulary(file, oov_token, folder)
    else:
        storage.write_json(folder / TOKEN_FILE, {"kind": "t2t_bytes"})


def saved_form(file: Path, lines: list[str]) -> dict[str, Any] | None:
    """Returns what a run keeps of a file of subwords, or None if it is another file."""
    if lines[0].strip("'\"") != "<pad>_":
        return None
    pieces = [line[1:-1] if line[:1] + line[-1:] in ("''", '""') else line for line in lines]
    if lacking := sorted({*"".join(pieces), *"\\_u;0123456789"} - set(pieces)):
        raise UsageError(f"{file} lacks the pieces {lacking[:5]}: it is cut short. Copy it again.")
    return {"kind": "t2t_subwords", "tokens": pieces}


def load(saved: Mapping[str, Any]) -> Vocabulary | None:
    """Returns the vocabulary that a run keeps, if it is one of these."""
    if saved["kind"] == "t2t_subwords":
        return WordPieces(saved["tokens"])
    return Bytes() if saved["kind"] == "t2t_bytes" else None


def _is_alphanumeric(character: str) -> bool:
    return unicodedata.category(character)[0] in "LN"


def _words(text: str) -> Iterator[str]:
    """Yields the runs of letters and digits and those between, except a single inner space."""
    runs = ["".join(run) for _, run in itertools.groupby(text, _is_alphanumeric)]
    return (run for n, run in enumerate(runs) if run != " " or n in (0, len(runs) - 1))


def _unescaped(match: re.Match[str]) -> str:
    if match[1] in ("u", "\\"):
        return "_" if match[1] == "u" else "\\"
    code = int(match[1][:-1])
    return chr(code) if code < 0x110000 and not 0xD800 <= code < 0xE000 else _NO_SUCH_CHARACTER
