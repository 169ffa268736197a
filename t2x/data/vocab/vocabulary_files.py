"""Learns, imports and loads the vocabulary in a folder of assets."""

import collections
import hashlib
import io
import json
import os
import random
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import sentencepiece

from t2x.config import plugins
from t2x.data.description import EOS, PAD, UNKNOWN
from t2x.data.files import opened_files
from t2x.data.vocab import pretrained, published
from t2x.data.vocab.earlier_published import EarlierPublishedVocabulary
from t2x.data.vocab.vocabulary import Subwords, Tokens, Vocabulary, split
from t2x.errors import UsageError, unknown
from t2x.system import storage
from t2x.system.console import log

KINDS = ("subword", "word", "character")
TOKEN_FILE = "vocab.json"

_SUBWORD_FILE = "vocab.model"
_RESERVED = ["<pad>", "<EOS>", "<unk>"]
_FIXED_SUBWORDS = len(_RESERVED) + 256  # The reserved ids, and one for each byte.
_SUBWORD_SAMPLE_LINES = 100_000
_MAX_COUNTED_TOKENS = 5_000_000


def build_vocabulary(
    kind: str, texts: Iterable[str], size: int, folder: Path, may_grow: bool = False
) -> None:
    """Learns at most `size` entries from `texts`, and saves them in `folder`.

    Args:
        kind: "subword", "word" or "character".
        texts: The training texts.
        size: The most entries, including the special ones.
        folder: The folder of assets to write in.
        may_grow: Whether to enlarge a subword vocabulary that has no room for all the characters.

    Raises:
        UsageError: If `kind` is unknown, or `size` is too small.
    """
    if kind not in KINDS:
        raise unknown("vocab_type", kind, KINDS)
    if size is None or size <= len(_RESERVED):
        raise UsageError(f"vocab_size must be more than {len(_RESERVED)}, not {size}.")
    if kind == "subword":
        (folder / _SUBWORD_FILE).write_bytes(_learn_subwords(_sampled(texts), size, may_grow))
        return
    separator = " " if kind == "word" else ""
    counts: collections.Counter[str] = collections.Counter()
    for text in texts:
        counts.update(split(text, separator))
        if len(counts) > max(_MAX_COUNTED_TOKENS, 4 * size):
            counts = collections.Counter(dict(counts.most_common(len(counts) // 2)))
    del counts[_RESERVED[UNKNOWN]]
    ranked = sorted(counts, key=lambda token: (-counts[token], token))
    tokens = [*_RESERVED, *ranked][:size]
    storage.write_json(folder / TOKEN_FILE, {"separator": separator, "tokens": tokens})


def size_for(texts: Iterable[Sequence[str]]) -> int:
    """Returns how many subwords suit some samples' texts. Each must occur often enough to be learned.

    A model that rewrites single words, as in pronunciation, must see their letters.
    """
    size, single_words = 0, collections.Counter[bool]()
    for first, *others in texts:
        size += sum(len(text.encode(errors="replace")) for text in (first, *others))
        single_words[
            bool(others) and len(first.encode(errors="replace")) < 32 and " " not in first
        ] += 1
    if single_words[True] > 4 * single_words[False]:
        return 448
    return min(max(round(90 * size**0.25 / 256), 2), 128) * 256


def import_vocabulary(file: Path, oov_token: str | None, folder: Path) -> None:
    """Saves in `folder` the vocabulary of a file that has one token on each line."""
    opened_files.record(file)
    try:  # `read_lines` would refuse tokens such as NUL.
        lines = [line.strip() for line in file.read_bytes().decode("utf-8-sig").split("\n")]
        if all("\0" in line for line in lines[:2]):
            raise UnicodeError("it looks like UTF-16")
    except OSError as error:
        raise UsageError(f"Cannot read the vocabulary {file}: {error}. Check the path.") from error
    except UnicodeError as error:
        raise UsageError(f"The vocabulary {file} is not UTF-8 ({error}). Save it so.") from error
    lines = lines[:-1] if lines[-1] == "" else lines
    if len(lines) <= UNKNOWN:
        raise UsageError(
            f"{file} has {len(lines)} entries. Give one token a line, with line feeds between them."
        )
    if "" in lines:
        log.warning(
            f"{file}, line {lines.index('') + 1} is blank. Blank lines take an id each. Remove"
            " them unless a model was trained with them."
        )
    if saved := plugins.first(lambda plugin: plugin.imported_vocabulary(file, lines)):
        storage.write_json(folder / TOKEN_FILE, saved)
        return
    candidates = [oov_token] if oov_token else ["<unk>", "<UNK>", "UNK"]
    found = [lines.index(token) for token in candidates if token in lines]
    if oov_token and not found:
        raise UsageError(
            f"{file} has no {oov_token!r}. Give an oov_token that is one of its lines."
        )
    storage.write_json(
        folder / TOKEN_FILE, {"separator": None, "unknown": [*found, PAD][0], "tokens": lines}
    )


def summarize(vocabulary: Vocabulary) -> dict[str, object]:
    """Returns JSON values that identify a user's vocabulary, and checks its special ids."""
    if not isinstance(vocabulary, Vocabulary):
        raise UsageError(
            f"The vocabulary is {vocabulary!r}. Give an instance of a t2x.data.Vocabulary subclass."
        )
    digest = hashlib.sha256(json.dumps(list(vocabulary.tokens)).encode()).hexdigest()
    return {"kind": "custom", "sha256": digest, **vocabulary.special_ids()}


def save_summary(vocabulary: Vocabulary, folder: Path) -> None:
    """Saves the tokens and ids of a user's vocabulary, so that a change to it is noticed."""
    saved = {**summarize(vocabulary), "tokens": list(vocabulary.tokens)}
    storage.write_json(folder / TOKEN_FILE, saved)


def load_vocabulary(folder: Path, custom: Vocabulary | None = None) -> Vocabulary:
    """Returns the vocabulary of a folder of assets.

    Args:
        folder: The folder.
        custom: The user's own vocabulary, which is returned if it is the one that was saved.

    Raises:
        UsageError: If the folder holds no vocabulary, or another one than `custom`.
    """
    saved = storage.read_json(folder / TOKEN_FILE) or {}
    if custom is not None:
        if {k: v for k, v in saved.items() if k != "tokens"} != summarize(custom):
            raise UsageError(
                f"The tokens or special ids of {type(custom).__name__} differ from those in {folder},"
                " which the model was trained with. Restore them, or start a new run."
            )
        return custom
    if (folder / published.FILE).exists():
        return published.PublishedVocabulary(folder)
    if files := pretrained.folder_in(folder):
        return EarlierPublishedVocabulary(files)
    if (folder / _SUBWORD_FILE).exists():
        return Subwords((folder / _SUBWORD_FILE).read_bytes())
    if not saved:
        raise UsageError(f"{folder} holds no vocabulary. Copy a run directory whole, with assets/.")
    if saved.get("kind") == "custom":
        raise UsageError(
            f"The vocabulary in {folder} is a custom one. Give the problem the same Vocabulary."
        )
    if "kind" in saved:
        return plugins.first(lambda plugin: plugin.vocabulary(saved))
    return Tokens(**saved)


def token_names(folder: Path) -> list[str]:
    """Returns the token for each id of a folder's vocabulary, or nothing if it has none."""
    saved = storage.read_json(folder / TOKEN_FILE) or {}
    if "tokens" in saved:
        return saved["tokens"]
    has_one = any(folder.glob("vocab.*")) or _has_published_tokenizer(folder)
    return load_vocabulary(folder).tokens if has_one else []


def copy_vocabulary(source: Path, target: Path) -> bool:
    """Copies the vocabulary from one folder of assets to another. Returns whether it had one."""
    if is_published := _has_published_tokenizer(source):
        pretrained.copy_files(source / pretrained.FOLDER, target / pretrained.FOLDER)
    return bool([shutil.copy(file, target) for file in source.glob("vocab.*")]) or is_published


def _has_published_tokenizer(assets: Path) -> bool:
    return any((assets / pretrained.FOLDER / name).exists() for name in pretrained.TOKENIZER_FILES)


def _sampled(texts: Iterable[str]) -> list[str]:
    """Returns a uniform random sample of the texts, by reservoir sampling."""
    sample: list[str] = []
    rng = random.Random(0)
    for seen, text in enumerate(texts):
        if seen < _SUBWORD_SAMPLE_LINES:
            sample.append(text[:4000])
        elif (index := rng.randrange(seen + 1)) < _SUBWORD_SAMPLE_LINES:
            sample[index] = text[:4000]
    return sample


def _learn_subwords(sample: list[str], size: int, may_grow: bool) -> bytes:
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
        characters = len({character for text in sample for character in text})
        needed = _FIXED_SUBWORDS + characters + 1  # One more marks the start of a word.
        if characters and size < needed:
            if not may_grow:
                raise UsageError(
                    f"vocab_size={size} is too small for subwords: the text has {characters:,}"
                    f" distinct characters, so give at least vocab_size={needed}, or use"
                    " --problem_options=vocab_type=character."
                ) from error
            log.info(
                f"The text has {characters:,} distinct characters, so the vocabulary may have"
                f" {needed + size:,} entries instead of {size:,}."
            )
            return _learn_subwords(sample, needed + size, may_grow=False)
        raise UsageError(
            f"Cannot learn {size} subwords from this text: {str(error).rpartition('] ')[2]}"
            " Check that the text is not empty, or use --problem_options=vocab_type=character."
        ) from error
    return model.getvalue()
