"""Encodes two texts as one sequence, as a cross-encoder reads them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.data.description import Description
from t2x.data.encoders.text import TextEncoder, ends_of, padded
from t2x.data.files.columns import FIRST_TEXT, SECOND_TEXT
from t2x.data.files.lines import line_error
from t2x.data.problem_parts import Encoder
from t2x.data.types import Arrays, RawInput, Record, Sample, Specs, Tensors
from t2x.data.vocab.vocabulary import GraphVocabulary
from t2x.errors import UsageError


class TextPairEncoder(TextEncoder):
    """Joins a sample's `inputs` and `second_inputs`. It takes the arguments of `TextEncoder`.

    The features are `inputs` and `segment_ids`, both int32 of shape `[batch, length]`. A segment id
    is 1 for the second text and 0 elsewhere. A raw input is two texts, or a line with a tab between
    them.
    """

    text_fields = ("inputs", "second_inputs")
    input_roles = (FIRST_TEXT, SECOND_TEXT)

    def describe(self) -> Description:
        has_segments = self.published.has_segments if self.published else True
        return Description(**vars(super().describe()), has_segments=has_segments)

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        pairs = [[self.field(sample, name) for name in self.text_fields] for sample in samples]
        for pair, record in zip(pairs, self._joined(pairs), strict=True):
            yield record if split == "train" else {**record, "inputs_text": "\t".join(pair)}

    def transform_batches(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        return self.with_zero_padding(batches, "segment_ids")

    def cut_inputs(self, features: Tensors, hparams: HParams) -> Tensors:
        """Cuts the longer text first, and keeps the special ids."""
        if not (limit := self.input_limit(hparams)):
            return features
        vocabulary, is_second = self.vocabulary, features["segment_ids"] > 0
        is_first = self.is_token(features["inputs"]) & ~is_second
        first, second = (
            tf.reduce_sum(tf.cast(each, tf.int32), 1, keepdims=True)
            for each in (is_first, is_second)
        )
        special = len(vocabulary.start_ids) + len(vocabulary.separator_ids)
        # If both are cut, the longer one gets an odd token, as it does in transformers.
        half = (limit - special - 1 + tf.cast(first - special > second - 1, tf.int32)) // 2
        first = tf.minimum(first, tf.maximum(limit - second, special + half))
        is_kept = ends_of(is_first, first, len(vocabulary.separator_ids)) | ends_of(
            is_second, limit - first, 1
        )
        return self.masked(features, is_kept)

    def parse_input(self, line: str, path: Path, number: int) -> RawInput:
        if line.strip() and line.count("\t") != 1:
            raise line_error(path, number, "it needs two texts with one tab between them.")
        return super().parse_input(line, path, number)

    def input_spec(self, hparams: HParams) -> Specs:
        return dict.fromkeys(["inputs", "segment_ids"], tf.TensorSpec([None, None], tf.int32))

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        pairs = [each.split("\t") if isinstance(each, str) else each for each in inputs]
        if not all(isinstance(p, list | tuple) and [*map(type, p)] == [str, str] for p in pairs):
            raise UsageError(
                f"The problem {self.problem.name} predicts from two texts. Give a list of pairs."
            )
        records = list(self._joined(pairs))
        return {
            "inputs": padded([record["inputs"] for record in records], self.vocabulary.pad_id),
            "segment_ids": padded([record["segment_ids"] for record in records], 0),
        }

    def serving_inputs(self, hparams: HParams) -> tuple[dict[str, tf.Tensor], Tensors]:
        """Takes two vectors of strings, or the features if the vocabulary has no ops."""
        vocabulary = self.vocabulary
        if not isinstance(vocabulary, GraphVocabulary):
            return Encoder.serving_inputs(self, hparams)
        texts = {name: tf.compat.v1.placeholder(tf.string, [None]) for name in self.text_fields}
        ends = tf.fill([tf.size(texts["inputs"]), 1], vocabulary.eos_id)
        first, second = (
            tf.concat([vocabulary.encode_tensor(self.parse_tensor(t)), ends], 1)
            for t in texts.values()
        )
        return texts, {
            "inputs": tf.concat([first, second], 1).to_tensor(vocabulary.pad_id),
            "segment_ids": tf.concat([tf.zeros_like(first), tf.ones_like(second)], 1).to_tensor(),
        }

    def _joined(self, pairs: Sequence[Sequence[str]]) -> Iterator[Record]:
        vocabulary = self.vocabulary
        start, middle = vocabulary.start_ids, vocabulary.separator_ids
        clean = str.strip if self._strips else str
        columns = [vocabulary.encode([clean(pair[n]) for pair in pairs]) for n in (0, 1)]
        for first, second in zip(*columns, strict=True):
            first, second = [*start, *first, *middle], [*second, vocabulary.eos_id]
            yield {"inputs": first + second, "segment_ids": [0] * len(first) + [1] * len(second)}
