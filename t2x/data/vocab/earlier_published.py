"""Reads text as runs of format 1 did, which took a published tokenizer's settings from its files.

Their weights were trained on these ids, even where transformers would give others.
"""

import functools
from collections.abc import Sequence
from pathlib import Path

from t2x.data.vocab.pretrained import read_config
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.errors import require


class EarlierPublishedVocabulary(Vocabulary):
    """The tokenizer in the assets of such a run."""

    def __init__(self, folder: Path) -> None:
        tokenizers, config = require("tokenizers", "pretrained"), read_config(folder)
        if (folder / "tokenizer.json").is_file():
            self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        else:
            settings = read_config(folder, "tokenizer_config.json")
            self._tokenizer = tokenizers.BertWordPieceTokenizer(
                str(folder / "vocab.txt"),
                lowercase=settings.get("do_lower_case", True),
                strip_accents=settings.get("strip_accents"),
                handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            )
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.size = config["vocab_size"]
        single, pair = self._tokenizer.encode("a"), self._tokenizer.encode("", "").ids
        is_special = [*single.special_tokens_mask, 0]
        self.start_ids = tuple(single.ids[: is_special.index(0)])
        has_end = len(single.ids) > len(self.start_ids) and is_special[-2]
        eos_id = single.ids[-1] if has_end else config.get("eos_token_id", -1)
        self.eos_id = eos_id[0] if isinstance(eos_id, list) else eos_id
        self.separator_ids = tuple(pair[len(self.start_ids) : -1]) or (self.eos_id,)
        self.pad_id = self.eos_id if (pad_id := config.get("pad_token_id")) is None else pad_id
        if not (has_end or config.get("is_encoder_decoder")) or self.pad_id == self.eos_id:
            self.pad_id, self.size = self.size, self.size + 1
        bos_id = config.get("decoder_start_token_id")
        self.bos_id = self.pad_id if bos_id is None else bos_id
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
        return self.encode([f" {word}" for word in words])

    def detokenize(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=True)
