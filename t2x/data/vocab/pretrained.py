"""The tokenizer of a published model, and the copy of its small files that a run keeps."""

import functools
import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from t2x.data.vocab.vocabulary import Vocabulary
from t2x.errors import UsageError, require

# Everything but the weights that transformers needs to load a model. A model has some of them.
FILES = (
    *("config.json", "generation_config.json", "chat_template.jinja"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "tokenizer.model"),
    "sentencepiece.bpe.model",
)
FOLDER = "pretrained"


def folder_in(assets: Path | None) -> Path | None:
    """Returns the folder of these files among a problem's assets, if it has one."""
    return assets / FOLDER if assets and (assets / FOLDER).is_dir() else None


def copy_files(source: Path, target: Path) -> None:
    """Copies a model's `FILES` to a folder."""
    target.mkdir(exist_ok=True)
    for name in FILES:
        if (source / name).is_file():
            shutil.copyfile(source / name, target / name)


def digest_files(folder: Path) -> str:
    """Returns a hash of a model's `FILES`, which is the same for a copy of them."""
    contents = [(folder / name).read_bytes() for name in FILES if (folder / name).is_file()]
    return hashlib.sha256(b"".join(contents)).hexdigest()


def read_config(folder: Path, name: str = "config.json") -> dict[str, Any]:
    """Returns the object in one of a model's JSON files, or an empty one if there is no file."""
    path = folder / name
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} is not a JSON object ({error}). Download it again.") from error


class PretrainedVocabulary(Vocabulary):
    """A published model's tokenizer, which gives the ids that transformers gives.

    If the model has no id that only means padding, `pad_id` is one past its last id.
    """

    def __init__(self, folder: Path) -> None:
        config, self._tokenizer = read_config(folder), _load_tokenizer(folder)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.size = config["vocab_size"]
        if (needed := max(self._tokenizer.get_vocab().values()) + 1) > self.size:
            raise UsageError(
                f"The tokenizer in {folder} has {needed:,} ids, but its config.json has only"
                f" {self.size:,}. Give the files of one model."
            )
        # The special ids are those that the tokenizer puts around a text.
        single, pair = self._tokenizer.encode("a"), self._tokenizer.encode("", "").ids
        is_special = [*single.special_tokens_mask, 0]
        self.start_ids = tuple(single.ids[: is_special.index(0)])
        has_end = len(single.ids) > len(self.start_ids) and is_special[-2]
        eos_id = single.ids[-1] if has_end else config.get("eos_token_id", -1)
        self.eos_id = eos_id[0] if isinstance(eos_id, list) else eos_id
        self.separator_ids = tuple(pair[len(self.start_ids) : -1]) or (self.eos_id,)
        self.pad_id = self.eos_id if (pad_id := config.get("pad_token_id")) is None else pad_id
        # A decoder-only model may predict the id that its configuration calls padding.
        is_decoder_only = not (has_end or config.get("is_encoder_decoder"))
        if is_decoder_only or self.pad_id == self.eos_id:
            self.pad_id, self.size = self.size, self.size + 1
        self.bos_id = (
            self.pad_id if (bos_id := config.get("decoder_start_token_id")) is None else bos_id
        )
        unknown = [self._tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")]
        self.unk_id = next((number for number in unknown if number is not None), None)
        if not config.get("is_encoder_decoder"):
            self.max_length = config.get("max_position_embeddings") or config.get("n_positions", 0)
            self.max_length -= (self.pad_id + 1) * config["model_type"].endswith("roberta")

    @functools.cached_property
    def tokens(self) -> list[str]:
        return [self._tokenizer.id_to_token(n) or f"<unused {n}>" for n in range(self.size)]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        encodings = self._tokenizer.encode_batch(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def encode_words(self, words: Sequence[str]) -> list[list[int]]:
        # A byte-level tokenizer has the space in front of a word as part of its first token.
        return self.encode([f" {word}" for word in words])

    def detokenize(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=True)


def _load_tokenizer(folder: Path) -> Any:
    tokenizers = require("tokenizers", "pretrained")
    settings = read_config(folder, "tokenizer_config.json")
    try:
        if (folder / "tokenizer.json").is_file():
            return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        if (folder / "vocab.txt").is_file():
            return tokenizers.BertWordPieceTokenizer(
                str(folder / "vocab.txt"),
                lowercase=settings.get("do_lower_case", True),
                strip_accents=settings.get("strip_accents"),
                handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            )
    except Exception as error:  # The library raises this class itself.
        raise UsageError(
            f"Cannot read the tokenizer in {folder} ({error}). Copy it again."
        ) from error
    raise UsageError(
        f"--pretrained: {folder} has neither tokenizer.json nor vocab.txt. transformers writes the"
        " first with AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)."
    )
