"""Text to ids and back: subwords, words or characters."""

import abc
import collections
import io
import os
import random
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import sentencepiece

from t2x import disk
from t2x.errors import UsageError, unknown

PAD, EOS, UNKNOWN = 0, 1, 2
KINDS = ("subword", "word", "character")

_SUBWORD_FILE, _TOKEN_FILE = "vocab.model", "vocab.json"
_RESERVED = ["<pad>", "<EOS>", "<unk>"]
_SUBWORD_SAMPLE_LINES = 100_000
_MOST_COUNTED_TOKENS = 5_000_000


class Vocabulary(abc.ABC):
    """Id 0 is padding and id 1 ends a sequence."""

    size: int

    @abc.abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids, without an end mark."""

    def decode(self, ids: Iterable[int]) -> str:
        """The text of the ids before the first end mark."""
        listed = [int(number) for number in ids if number != PAD]
        return self._join(listed[: listed.index(EOS)] if EOS in listed else listed)

    @abc.abstractmethod
    def _join(self, ids: list[int]) -> str: ...


class Subwords(Vocabulary):
    """SentencePiece BPE that falls back on bytes, so no text is unknown."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.size = self._pieces.get_piece_size()

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._pieces.encode(list(texts))

    def _join(self, ids: list[int]) -> str:
        return self._pieces.decode(ids)


class Tokens(Vocabulary):
    """A list of words, split at single spaces, or of characters."""

    def __init__(self, tokens: list[str], separator: str) -> None:
        self.tokens, self.separator, self.size = tokens, separator, len(tokens)
        # From UNKNOWN on: the text "<EOS>" must not end a sequence.
        self._ids = {token: number for number, token in enumerate(tokens) if number >= UNKNOWN}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        ids = self._ids
        return [
            [ids.get(token, UNKNOWN) for token in _split(text, self.separator)] for text in texts
        ]

    def _join(self, ids: list[int]) -> str:
        return self.separator.join(self.tokens[number] for number in ids)


def build_vocabulary(kind: str, texts: Iterable[str], size: int, folder: Path) -> None:
    """Learns at most `size` entries from `texts`, and saves them in `folder`."""
    if kind not in KINDS:
        raise unknown("vocab_type", kind, KINDS)
    if size is None or size <= len(_RESERVED):
        raise UsageError(f"vocab_size must be more than {len(_RESERVED)}, not {size}.")
    if kind == "subword":
        (folder / _SUBWORD_FILE).write_bytes(_learn_subwords(texts, size))
        return
    separator = " " if kind == "word" else ""
    counts: collections.Counter[str] = collections.Counter()
    for text in texts:
        counts.update(_split(text, separator))
        if len(counts) > max(_MOST_COUNTED_TOKENS, 4 * size):
            counts = collections.Counter(dict(counts.most_common(len(counts) // 2)))
    del counts[_RESERVED[UNKNOWN]]
    ranked = sorted(counts, key=lambda token: (-counts[token], token))
    tokens = [*_RESERVED, *ranked][:size]
    disk.write_json(folder / _TOKEN_FILE, {"separator": separator, "tokens": tokens})


def load_vocabulary(folder: Path) -> Vocabulary:
    """The vocabulary that `build_vocabulary` saved."""
    if (folder / _SUBWORD_FILE).exists():
        return Subwords((folder / _SUBWORD_FILE).read_bytes())
    if saved := disk.read_json(folder / _TOKEN_FILE):
        return Tokens(saved["tokens"], saved["separator"])
    raise UsageError(f"{folder} holds no vocabulary. Copy a run directory whole, with its assets/.")


def copy_vocabulary(source: Path, target: Path) -> bool:
    """Copies a folder's vocabulary; False if it has none."""
    return bool([shutil.copy(file, target) for file in source.glob("vocab.*")])


def _split(text: str, separator: str) -> Sequence[str]:
    return text.split(separator) if separator and text else text


def _learn_subwords(texts: Iterable[str], size: int) -> bytes:
    sample: list[str] = []
    chance = random.Random(0)
    for seen, text in enumerate(texts):
        if seen < _SUBWORD_SAMPLE_LINES:
            sample.append(text[:4000])
        elif (place := chance.randrange(seen + 1)) < _SUBWORD_SAMPLE_LINES:
            sample[place] = text[:4000]
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            max_sentence_length=16_000,
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNKNOWN,
            bos_id=-1,
            num_threads=min(os.cpu_count() or 1, 16),
            minloglevel=2,
        )
    except RuntimeError as error:
        raise UsageError(
            f"Cannot learn {size} subwords from this text: {str(error).rpartition('] ')[2]}"
            " Subwords need text, and room for 259 entries plus its characters. Raise vocab_size,"
            " or use --problem_options=vocab_type=character."
        ) from error
    return model.getvalue()
