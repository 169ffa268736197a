"""The vocabulary of a published model, which gives the ids that transformers gives.

transformers is asked once, when a run's assets are built. The assets keep its answers and the
tokenizer that it assembled, so that the run reads text in the same way under any later version.
"""

import copy
import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from t2x import registry
from t2x.data.vocab import pretrained
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.errors import UsageError
from t2x.system import storage

FILE = "vocab.published.json"

_TOKENIZER_FILE = "vocab.tokenizer.json"
# The decode hparam for each setting of `generate` that t2x has.
_SEARCH = {
    "num_beams": "beam_size",
    "max_new_tokens": "max_length",
    "min_new_tokens": "min_length",
    "repetition_penalty": "repetition_penalty",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
}
_SAMPLING = {
    "temperature": ("sampling_temp", 1.0),
    "top_k": ("sampling_keep_top_k", 50),
    "top_p": ("top_p", 1.0),
}
# The settings that t2x lacks, with the value at which each has no effect.
_MISSING = {
    **dict.fromkeys(["bad_words_ids", "suppress_tokens", "begin_suppress_tokens"]),
    **dict.fromkeys(["forced_bos_token_id", "sequence_bias", "stop_strings", "top_h"]),
    **dict.fromkeys(["exponential_decay_length_penalty", "watermarking_config"]),
    **dict.fromkeys(["min_p", "epsilon_cutoff", "eta_cutoff", "encoder_no_repeat_ngram_size"], 0),
    **dict.fromkeys(["typical_p", "encoder_repetition_penalty", "guidance_scale"], 1),
}


class PublishedVocabulary(Vocabulary):
    """The tokenizer in a folder of assets that `save` has filled.

    It has one id more than the model. That is `pad_id` if the model has no id that only means
    padding. Otherwise it stands for the padding token where a text spells that out, as in "[PAD]",
    which the model must attend to.

    Attributes:
        end_ids: All ids at which generation stops.
        continues_text: Whether the model is a decoder alone, whose output continues its input.
        has_segments: Whether the model is told which text of a pair each token belongs to.
        search: The decode hparams that the model's generation settings give.
        sampling: Further ones, if it asks to be sampled from.
    """

    def __init__(self, assets: Path) -> None:
        self._assets, saved = assets, storage.read_json(assets / FILE)
        self._arguments, self._kept = saved.pop("tokenizer"), saved.pop("kept_special_ids")
        self.end_ids: list[int] = saved["end_ids"]
        self.continues_text: bool = saved["continues_text"]
        self.has_segments: bool = saved["has_segments"]
        self.search: dict[str, Any] = saved["search"]
        self.sampling: dict[str, Any] = saved["sampling"]
        vars(self).update(saved)

    @functools.cached_property
    def tokenizer(self) -> Any:
        """The tokenizer, as an object of transformers."""
        if not (file := self._assets / _TOKENIZER_FILE).exists():  # It is written in Python.
            return pretrained.load_tokenizer(self._assets / pretrained.FOLDER)
        kind = pretrained.transformers().PreTrainedTokenizerFast
        return kind(tokenizer_file=str(file), **self._arguments)

    @functools.cached_property
    def tokens(self) -> list[str]:
        known = {number: token for token, number in self.tokenizer.get_vocab().items()}
        return [known.get(number, f"<unused {number}>") for number in range(self.size)]

    @functools.cached_property
    def end_tokens(self) -> list[str]:
        """The text of each of `end_ids`."""
        return list(filter(None, self.tokenizer.convert_ids_to_tokens(self.end_ids)))

    @functools.cached_property
    def special_tokens(self) -> dict[int, str]:
        """The tokens that are markup and not text, by their ids."""
        return _special_tokens(self.tokenizer)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        rows, start = self.encode_whole(texts), list(self.start_ids)
        if self.continues_text:  # A prompt that a chat template wrote has its own start.
            return [row[len(start) :] if row[: len(start)] == start else row for row in rows]
        return rows

    def encode_whole(self, texts: Sequence[str]) -> list[list[int]]:
        """Encodes texts that spell out every special token that they need."""
        return self._ids(self.tokenizer, texts)

    def encode_words(self, words: Sequence[str]) -> list[list[int]]:
        return self._ids(self._word_tokenizer, words)

    def encode_after(self, prompts: Sequence[str], texts: Sequence[str]) -> list[list[int]]:
        """Returns the ids that each text has when it follows its prompt with nothing in between.

        If a token would span both, it is split there, because decoding starts from the prompt alone.
        """

        def rest(before: Sequence[str], after: Sequence[str]) -> list[list[int] | None]:
            joined = self.encode(list(map(str.__add__, before, after)))
            return [
                whole[len(start) :] if whole[: len(start)] == start else None
                for start, whole in zip(self.encode(before), joined, strict=True)
            ]

        def apart(text: str) -> list[int]:
            # Encoded by itself, a text may get a space in front.
            anchors = ["\n", "\0", *self.end_tokens]
            return next(filter(None, rest(anchors, [text] * len(anchors))), self.encode([text])[0])

        return [
            apart(text) if ids is None else ids
            for text, ids in zip(texts, rest(prompts, texts), strict=True)
        ]

    def detokenize(self, ids: list[int]) -> str:
        """Leaves out special tokens, apart from those that the training targets have."""
        hidden = self.special_tokens.keys() - self._kept | {self.size - 1}
        return self.tokenizer.decode([number for number in ids if number not in hidden])

    def decode_after(self, ids: Iterable[int]) -> str:
        """Decodes a continuation. It keeps a space in front, which `decode` may drop."""
        return self.decode([*self._anchor, *ids]).removeprefix(self.decode(self._anchor))

    @functools.cached_property
    def _anchor(self) -> list[int]:
        return self.encode(["a"])[0]

    @functools.cached_property
    def _word_tokenizer(self) -> Any:
        return pretrained.add_prefix_space(copy.deepcopy(self.tokenizer))

    def _ids(self, tokenizer: Any, texts: Sequence[str]) -> list[list[int]]:
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        rows = tokenizer(list(texts), **options)["input_ids"] if texts else []
        if (last := max(itertools.chain([0], *rows))) >= self.size - 1:
            raise UsageError(
                f"A text has {tokenizer.convert_ids_to_tokens(last)!r}, which the model's tokenizer knows"
                " but its embedding has no row for. Remove it."
            )
        return [[self.size - 1 if each == self.pad_id else each for each in row] for row in rows]


def save(source: Path, folder: Path, targets: Iterable[str] = ()) -> None:
    """Writes a published model's vocabulary into a folder of assets.

    Args:
        source: The model's folder.
        folder: The folder to write in.
        targets: The texts that the model will learn to write.
    """
    tokenizer = pretrained.load_tokenizer(source)
    saved, ids = settings(source, tokenizer), {v: k for k, v in _special_tokens(tokenizer).items()}
    special = re.compile("|".join(map(re.escape, ids)) or "$^")
    kept = {ids.get(token, -1) for text in targets for token in special.findall(text)}
    arguments = {
        **tokenizer.special_tokens_map,
        "chat_template": tokenizer.chat_template,
        "clean_up_tokenization_spaces": tokenizer.clean_up_tokenization_spaces,
        "split_special_tokens": tokenizer.split_special_tokens,
    }
    pretrained.copy_files(source, folder / pretrained.FOLDER)
    if tokenizer.is_fast:
        tokenizer.backend_tokenizer.save(str(folder / _TOKENIZER_FILE), pretty=False)
    saved |= {"tokenizer": arguments, "kept_special_ids": sorted(kept - {-1})}
    storage.write_json(folder / FILE, saved)


def settings(source: Path, tokenizer: Any) -> dict[str, Any]:
    """Returns the attributes of a model's vocabulary.

    Raises:
        UsageError: If t2x could not read or generate text as transformers does.
    """
    config = pretrained.full_config(source)
    size, is_seq2seq = config["vocab_size"], bool(config.get("is_encoder_decoder"))
    if (needed := tokenizer.vocab_size) > size:
        raise UsageError(
            f"The tokenizer in {source} has {needed:,} ids, but its config.json has only"
            f" {size:,}. Give the files of one model."
        )
    start, separator, end, has_segments = _template(tokenizer)
    is_causal = re.search("CausalLM|LMHead", str(config.get("architectures")))
    continues = not is_seq2seq and bool(is_causal or not end)
    generation = pretrained.generation_config(source) if continues or is_seq2seq else {}
    for name, neutral in _MISSING.items():
        if generation.get(name) not in (None, [], neutral):
            raise pretrained.not_implemented("generation_config.json", name, generation[name])
    stops = generation.get("eos_token_id", tokenizer.eos_token_id if continues else [])
    stops = [each for each in (stops if isinstance(stops, list) else [stops]) if each is not None]
    stops = [each for each in stops if 0 <= each < size]
    if continues:
        end = [tokenizer.eos_token_id] if tokenizer.eos_token_id in stops else stops[:1]
    if len(end) != 1:
        raise UsageError(
            f"--pretrained: t2x needs one token that ends a text, and the tokenizer and eos_token_id in"
            f" {source} give {len(end)}. Choose another model."
        )
    if not (continues or is_seq2seq) and tokenizer.truncation_side != "right":
        raise pretrained.not_implemented("tokenizer_config.json", "truncation_side", "left")
    # A decoder alone may predict the token that its tokenizer calls padding.
    has_padding = not continues and tokenizer.pad_token_id not in (None, *start, *separator, *end)
    pad_id = min(tokenizer.pad_token_id, size) if has_padding else size
    limit = 0 if is_seq2seq else registry.FAMILIES[config["model_type"]]().max_length(config)
    return {
        "size": size + 1,
        "start_ids": start,
        "separator_ids": separator,
        "eos_id": end[0],
        "end_ids": list(dict.fromkeys([*end, *stops])),
        "pad_id": pad_id,
        "bos_id": generation.get("decoder_start_token_id", pad_id),
        "unk_id": tokenizer.unk_token_id,
        "max_length": limit if continues else min(limit, int(tokenizer.model_max_length)),
        "continues_text": continues,
        "has_segments": has_segments,
        "search": _search(generation, is_seq2seq),
        "sampling": _sampling(generation),
    }


def _template(tokenizer: Any) -> tuple[list[int], list[int], list[int], bool]:
    """Returns the ids before, between and after two texts, and whether the second is marked."""
    single, pair = (
        tokenizer(*texts, return_special_tokens_mask=True) for texts in (["a"], ["a", "a"])
    )
    marks = "".join(map(str, single["special_tokens_mask"]))
    before, after = len(marks) - len(marks.lstrip("1")), len(marks.rstrip("1"))
    between = re.search("0(1+)0", "".join(map(str, pair["special_tokens_mask"])))
    separator = pair["input_ids"][slice(*between.span(1))] if between else []
    has_segments = any(pair.get("token_type_ids", ()))
    return single["input_ids"][:before], separator, single["input_ids"][after:], has_segments


def _special_tokens(tokenizer: Any) -> dict[int, str]:
    added = {n: each.content for n, each in tokenizer.added_tokens_decoder.items() if each.special}
    return added | dict(zip(tokenizer.all_special_ids, tokenizer.all_special_tokens, strict=True))


def _search(generation: Mapping[str, Any], is_seq2seq: bool) -> dict[str, Any]:
    values = {ours: generation[name] for name, ours in _SEARCH.items() if name in generation}
    # These two count the start id of an output, or else the whole prompt.
    for name in ("min_length", "max_length") if is_seq2seq else ():
        if generation.get(name):
            values.setdefault(name, generation[name] - 1)
    if not is_seq2seq and generation.get("min_length", 0) > 1:
        raise pretrained.not_implemented(
            "generation_config.json", "min_length", generation["min_length"]
        )
    if "max_length" in values:
        values["max_length"] -= generation.get("forced_eos_token_id") is not None
        values["extra_length"] = values["max_length"]
    return values


def _sampling(generation: Mapping[str, Any]) -> dict[str, Any]:
    values = {ours: generation.get(name, usual) for name, (ours, usual) in _SAMPLING.items()}
    return values if generation.get("do_sample") and values["sampling_temp"] else {}
