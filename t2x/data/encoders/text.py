"""The base of the text encoders, which share one vocabulary over a sample's text fields."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.config.options import absolute
from t2x.data.description import Description, named_outputs
from t2x.data.files.columns import TEXT, Role
from t2x.data.problem_parts import Encoder
from t2x.data.types import Arrays, Decoded, Options, RawInput, Record, Sample, Specs, Tensors
from t2x.data.vocab import pretrained, published, vocabulary_files
from t2x.data.vocab.published import PublishedVocabulary
from t2x.data.vocab.vocabulary import SPACE, GraphVocabulary, Vocabulary
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph
from t2x.system.console import log


class TextEncoder(Encoder):
    """Encodes each of a sample's `text_fields` as ids that end with the vocabulary's `eos_id`.

    Raw inputs are texts, which become `features["inputs"]`: int32 ids of shape `[batch, length]`.
    A subclass sets `text_fields`, and adds a label in `encode_samples` if that is not text. With
    --pretrained, the vocabulary is the published model's tokenizer.

    Args:
        vocab_type: The default of the option `vocab_type`: "subword", "word" or "character".
        vocab_size: The default of the option `vocab_size`, the most entries to learn. If the text
            has too many distinct characters for it, a subword vocabulary gets one more for each.
            With the option at 0, the number of subwords follows from the amount of text.
        oov_token: The default of the option `oov_token`, the token for unknown words in the file
            that the option `vocab_file` names.
        vocabulary: A `Vocabulary` to use instead of learning one. The four options do not exist
            then.

    Attributes:
        text_fields: The keys of a sample that hold text.
        cuts_inputs: Whether an input over the hparam `max_length` is cut, and not dropped. Set it
            if no label or other feature is aligned with the tokens.
    """

    has_text_inputs = True
    cuts_inputs = False
    input_roles: Sequence[Role] = (TEXT,)
    text_fields: Sequence[str] = ("inputs",)

    def __init__(
        self,
        vocab_type: str = "subword",
        vocab_size: int = 8192,
        oov_token: str | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self._vocab_type, self._vocab_size, self._oov_token = vocab_type, vocab_size, oov_token
        self._given = vocabulary
        self._loaded: tuple[Path, Vocabulary] | None = None

    # The vocabulary.

    @property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary that converts between text and ids."""
        return self.load_vocabulary()

    @property
    def published(self) -> PublishedVocabulary | None:
        """The vocabulary, if it is that of a published model."""
        vocabulary = self.vocabulary
        return vocabulary if isinstance(vocabulary, PublishedVocabulary) else None

    def text_vocabulary(self) -> Vocabulary:
        return self.vocabulary

    def load_vocabulary(self) -> Vocabulary:
        """Returns the vocabulary in `assets`, or the given one after comparing it with that."""
        if self._loaded is None or self._loaded[0] != self.assets:
            self._loaded = self.assets, vocabulary_files.load_vocabulary(self.assets, self._given)
        return self._loaded[1]

    def vocab_file(self) -> Path | None:
        """Returns the vocabulary file to import instead of learning one, if there is any."""
        if not (name := self.options.get("vocab_file")):
            return None
        in_data_dir = Path(self.problem.data.data_dir, name)
        return in_data_dir if in_data_dir.exists() else Path(absolute(name))

    def default_options(self) -> Options:
        if self._given is not None:
            return {}
        return {
            "vocab_size": self._vocab_size,
            "vocab_type": self._vocab_type,
            "vocab_file": "",
            "oov_token": self._oov_token or "",
        }

    def hashed_settings(self) -> Options:
        if self._given is not None:
            return {"vocabulary": vocabulary_files.summarize(self._given)}
        return {"vocabulary": str(self.vocab_file())}

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        warm_start = self.problem.warm_start_assets
        if self._given is not None:
            vocabulary_files.save_summary(self._given, folder)
        elif source := self.problem.pretrained_files:
            defaults = TextEncoder.default_options(self)
            if given := [name for name in defaults if self.options[name] != defaults[name]]:
                raise UsageError(
                    f"The problem option {given[0]} cannot apply, because --pretrained brings its"
                    " own tokenizer. Leave the option out."
                )
            self.save_published(source, folder, samples)
        elif warm_start and vocabulary_files.copy_vocabulary(warm_start, folder):
            log.info(f"Using the vocabulary in {warm_start}, which the warm start's weights fit.")
        elif file := self.vocab_file():
            log.info(f"Using the vocabulary {file}.")
            vocabulary_files.import_vocabulary(file, self.options.oov_token, folder)
        else:

            def texts() -> Iterator[list[str]]:
                return ([self.field(each, name) for name in self.text_fields] for each in samples)

            kind, size = self.options.vocab_type, self.options.vocab_size
            may_grow = size in (0, self._vocab_size)
            if size == 0:
                size = vocabulary_files.size_for(texts()) if kind == "subword" else self._vocab_size
            every = itertools.chain.from_iterable(texts())
            vocabulary_files.build_vocabulary(kind, every, size, folder, may_grow)

    def adopt_published(self, source: Path, folder: Path) -> None:
        self.save_published(source, folder, ())

    def save_published(self, source: Path, folder: Path, samples: Iterable[Sample]) -> None:
        """Saves the tokenizer of the published model in `source` as the vocabulary."""
        published.save(source, folder, (text for each in samples for text in self.to_write(each)))

    def describe(self) -> Description:
        vocabulary, extra = self.vocabulary, {}
        if vocabulary.start_ids:
            extra["start_ids"] = list(vocabulary.start_ids)
        if self.published and self.published.end_ids[1:]:
            extra["end_ids"] = self.published.end_ids
        return Description(vocab_size=vocabulary.size, **vocabulary.special_ids(), **extra)

    def decode_defaults(self) -> Options:
        return self.published.search if self.problem.assets and self.published else {}

    # From text to ids.

    def field(self, sample: Sample, name: str) -> str:
        """Returns one of a sample's texts, or raises `UsageError` if it is missing."""
        text = sample.get(name) if isinstance(sample, dict) else None
        if not isinstance(text, str):
            raise UsageError(
                f"{type(self.problem).__name__}.generate_samples yielded {str(sample)[:200]}. Yield"
                f" dicts with text under {' and '.join(map(repr, self.text_fields))}."
            )
        return text

    def to_write(self, sample: Sample) -> Iterable[str]:
        """Returns those of a sample's texts that a model learns to write."""
        return [self.field(sample, "targets")] if "targets" in self.text_fields else ()

    def input_keys(self, samples: list[Sample]) -> Iterable[str]:
        """Ignores letter case, spacing and Unicode form, which make no new example."""
        names = [name for name in self.text_fields if name != "targets"] or self.text_fields
        for sample in samples:
            texts = [sample.get(name) if isinstance(sample, dict) else None for name in names]
            if all(isinstance(text, str) for text in texts):
                yield "\t".join(comparable(str(text)) for text in texts)
            else:
                yield from super().input_keys([sample])

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Returns each text's ids, between the vocabulary's `start_ids` and its end id."""
        vocabulary = self.vocabulary
        rows = vocabulary.encode([text.strip() for text in texts] if self._strips else texts)
        return [[*vocabulary.start_ids, *ids, vocabulary.eos_id] for ids in rows]

    def input_limit(self, hparams: HParams) -> int:
        """Returns the lower of the model's own limit and, if the encoder `cuts_inputs`, the hparam's."""
        of_model = 0 if "targets" in self.text_fields else self.vocabulary.max_length
        return min(
            filter(None, [of_model, hparams.max_length if self.cuts_inputs else 0]), default=0
        )

    def cut_inputs(self, features: Tensors, hparams: HParams) -> Tensors:
        """Keeps the start of each text, and its end id."""
        limit = self.input_limit(hparams)
        return self.keep_tokens(features, limit, 1) if limit else features

    def keep_tokens(self, features: Tensors, limit: int, last: int) -> Tensors:
        """Cuts `inputs` to `limit` tokens, of which `last` are its last and the rest its first."""
        return self.masked(features, ends_of(self.is_token(features["inputs"]), limit, last))

    def is_token(self, ids: tf.Tensor) -> tf.Tensor:
        """Marks all but the padding at the end of each row."""
        others = tf.cast(tf.not_equal(ids, self.vocabulary.pad_id), tf.int32)
        return tf.cumsum(others, 1, reverse=True) > 0

    def masked(self, features: Tensors, is_kept: tf.Tensor) -> Tensors:
        """Removes the tokens of `inputs`, and of any `segment_ids`, where `is_kept` is false."""
        padding = {"inputs": self.vocabulary.pad_id, "segment_ids": 0}
        # Ragged tensors would be simpler, but LiteRT and ONNX lack their ops.
        kept = tf.cast(is_kept, tf.int32)
        width = tf.maximum(tf.reduce_max(tf.reduce_sum(kept, 1)), 0)
        ranks, places = tf.math.top_k(kept * tf.range(tf.shape(kept)[1], 0, -1), width)
        return {
            name: tf.where(ranks > 0, tf.gather(value, places, batch_dims=1), padding[name])
            if name in padding
            else value
            for name, value in features.items()
        }

    @property
    def _strips(self) -> bool:
        """Spaces around a text are an accident of its file, unless a model must write them.

        A published model gets its text as it is, as it would from transformers.
        """
        is_published = pretrained.folder_in(self.problem.assets)
        return self.cuts_inputs and "targets" not in self.text_fields and not is_published

    def with_zero_padding(self, batches: tf.data.Dataset, name: str) -> tf.data.Dataset:
        """Sets the feature `name` to 0 wherever `inputs` is padding. Batchers pad with `pad_id`."""
        pad_id = self.vocabulary.pad_id

        def change(features: Tensors, labels: Tensors) -> Tensors:
            values = tf.where(tf.equal(features["inputs"], pad_id), 0, features[name])
            return {**features, name: values}, labels

        return batches.map(without_autograph(change))

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        texts = {name: [self.field(each, name) for each in samples] for name in self.text_fields}
        columns: dict[str, Sequence[object]] = {k: self.ids(v) for k, v in texts.items()}
        if split != "train":  # Scores compare with the original text, which ids may not preserve.
            columns.update({f"{name}_text": column for name, column in texts.items()})
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def count_tokens(self, features: Tensors, labels: Tensors) -> tf.Tensor | None:
        if "targets" not in self.text_fields:
            return None
        return tf.math.count_nonzero(tf.not_equal(labels, self.vocabulary.pad_id))

    def parse_input(self, line: str, path: Path, number: int) -> RawInput:
        return line if line.strip() else None

    def input_spec(self, hparams: HParams) -> Specs:
        return {"inputs": tf.TensorSpec([None, None], tf.int32)}

    def encode(self, inputs: Sequence[str]) -> Arrays:
        if not all(isinstance(text, str) for text in inputs):
            raise UsageError(
                f"The problem {self.problem.name} predicts from text. Give a list of str."
            )
        rows, limit = self.ids(inputs), self.vocabulary.max_length
        if (
            not self.cuts_inputs
            and "targets" in self.text_fields
            and 0 < limit < len(longest := max(rows, key=len))
        ):
            raise UsageError(
                f"The text {inputs[rows.index(longest)][:60]!r} has {len(longest):,} tokens, and the"
                f" model reads at most {limit:,}. Shorten it."
            )
        return {"inputs": padded(rows, self.vocabulary.pad_id)}

    # From ids to text.

    def text_of(self, features: Arrays, name: str, ids: Iterable[int]) -> str:
        """Returns one example's original text for a field if it was stored, or else decodes `ids`."""
        return features.get(f"{name}_text", b"").decode() or self.vocabulary.decode(ids)

    def output_text(self, ids: Iterable[int]) -> str:
        """Returns the text of one generated sequence."""
        return self.vocabulary.decode(ids)

    def decode_outputs(self, prediction: Arrays) -> Decoded:
        """Returns the `outputs` text of one predicted sequence, and its `score` and `beams` if any."""
        decode, prediction = self.output_text, named_outputs(prediction)
        record: Decoded = {"outputs": decode(prediction["outputs"])}
        if "scores" in prediction:
            record["score"] = float(prediction["scores"])
        if "beams" in prediction:
            beams = zip(prediction["beams"], prediction["beam_scores"], strict=True)
            record["beams"] = [{"outputs": decode(ids), "score": float(s)} for ids, s in beams]
        return record

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        text = self.text_of(features, "inputs", features["inputs"])
        return super().decode(text, label, prediction)

    # Export.

    def parse_tensor(self, texts: tf.Tensor) -> tf.Tensor:
        """Does what `parse_input` does, to a vector of strings in an exported model."""
        return tf.strings.regex_replace(
            texts, f"^{SPACE}+|{SPACE}+$" if self._strips else f"^{SPACE}+$", ""
        )

    def serving_inputs(self, hparams: HParams) -> tuple[dict[str, tf.Tensor], Tensors]:
        """Takes raw strings, or padded ids if the vocabulary is not a `GraphVocabulary`."""
        vocabulary = self.vocabulary
        if not isinstance(vocabulary, GraphVocabulary):
            return super().serving_inputs(hparams)
        texts = tf.compat.v1.placeholder(tf.string, [None])
        ids = vocabulary.encode_tensor(self.parse_tensor(texts))
        ends = tf.fill([tf.size(texts), 1], vocabulary.eos_id)
        return {"inputs": texts}, {"inputs": tf.concat([ids, ends], 1).to_tensor(vocabulary.pad_id)}

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Returns `outputs` and `beams` as strings, if the targets are text and ops can decode."""
        if "targets" not in self.text_fields:
            return predictions
        vocabulary, outputs = self.vocabulary, dict(named_outputs(predictions))
        if isinstance(vocabulary, GraphVocabulary):
            outputs["outputs"] = vocabulary.decode_tensor(outputs["outputs"])
            if (beams := outputs.get("beams")) is not None:
                texts = vocabulary.decode_tensor(tf.reshape(beams, [-1, tf.shape(beams)[2]]))
                outputs["beams"] = tf.reshape(texts, tf.shape(beams)[:2])
        return outputs


def comparable(text: str) -> str:
    """Returns a text without differences in letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def ends_of(is_token: tf.Tensor, count: int | tf.Tensor, last: int) -> tf.Tensor:
    """Marks up to `count` true places in each row: the `last` ones, and the first of the others."""
    ones = tf.cast(is_token, tf.int32)
    return is_token & (
        (tf.cumsum(ones, 1) <= count - last) | (tf.cumsum(ones, 1, reverse=True) <= last)
    )


def padded(rows: Sequence[Sequence[int]], value: int) -> np.ndarray:
    """Returns lists of ids as one int32 array, with `value` after the end of the shorter ones."""
    array = np.full((len(rows), max(map(len, rows))), value, np.int32)
    for row, ids in zip(array, rows, strict=True):
        row[: len(ids)] = ids
    return array
