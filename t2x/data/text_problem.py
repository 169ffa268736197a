"""The base of the text problems, which have Tensor2Tensor's method and property names."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.console import log
from t2x.data.problem import Description, Reading, named_outputs
from t2x.data.record_problem import RecordProblem
from t2x.data.records import Record
from t2x.data.token_batches import token_batches
from t2x.data.vocabulary import (
    EOS,
    PAD,
    Vocabulary,
    build_vocabulary,
    copy_vocabulary,
    load_vocabulary,
)
from t2x.errors import UsageError
from t2x.estimator.internals import traced_as_is
from t2x.hparams import HParams


class TextProblem(RecordProblem):
    """What the text problems share: one vocabulary over the text fields of each sample."""

    approx_vocab_size = 8192
    vocab_type = "subword"
    text_fields: Sequence[str] = ()

    _vocabulary: tuple[Path, Vocabulary] | None = None

    def default_options(self) -> dict[str, Any]:
        return {"vocab_size": self.approx_vocab_size, "vocab_type": self.vocab_type}

    @property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary in `assets`."""
        if self.assets is None:
            raise UsageError(
                f"The problem {self.name} has no vocabulary yet. Call prepare() first."
            )
        if self._vocabulary is None or self._vocabulary[0] != self.assets:
            self._vocabulary = self.assets, load_vocabulary(self.assets)
        return self._vocabulary[1]

    def describe(self) -> Description:
        return Description(vocab_size=self.vocabulary.size)

    def build_assets(self, samples: Iterable[Any], folder: Path) -> None:
        if self.donor and copy_vocabulary(self.donor, folder):
            log.info(f"Using the vocabulary in {self.donor}, which the warm start's weights fit.")
            return
        texts = (self.field(sample, name) for sample in samples for name in self.text_fields)
        build_vocabulary(self.options.vocab_type, texts, self.options.vocab_size, folder)

    def field(self, sample: Any, name: str) -> str:
        """One text of a sample."""
        text = sample.get(name) if isinstance(sample, dict) else None
        if not isinstance(text, str):
            raise UsageError(
                f"{type(self).__name__}.generate_samples yielded {str(sample)[:200]}. Yield dicts"
                f" with text under {' and '.join(map(repr, self.text_fields))}."
            )
        return text

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids and the end mark."""
        return [[*ids, EOS] for ids in self.vocabulary.encode(texts)]

    def text_of(self, features: Any, name: str, ids: Any) -> str:
        """One example's field as it was written, where that was kept, or else as its ids spell it."""
        return features.get(f"{name}_text", b"").decode() or self.vocabulary.decode(ids)

    def decode_outputs(self, prediction: Any) -> dict[str, Any]:
        """The `outputs`, `score` and `beams` of a prediction of ids."""
        text = self.vocabulary.decode
        prediction = named_outputs(prediction)
        record: dict[str, Any] = {"outputs": text(prediction["outputs"])}
        if "scores" in prediction:
            record["score"] = float(prediction["scores"])
        if "beams" in prediction:
            beams = zip(prediction["beams"], prediction["beam_scores"], strict=True)
            record["beams"] = [{"outputs": text(ids), "score": float(s)} for ids, s in beams]
        return record

    def parse_input(self, line: str, path: Path, number: int) -> Any:
        return line if line.strip() else None

    def input_spec(self, hparams: HParams) -> Any:
        return {"inputs": tf.TensorSpec([None, None], tf.int32)}

    def encode(self, inputs: Sequence[str]) -> Any:
        if not all(isinstance(text, str) for text in inputs):
            raise UsageError(f"The problem {self.name} predicts from text. Give a list of str.")
        rows = self.ids(inputs)
        padded = np.full((len(rows), max(map(len, rows))), PAD, np.int32)
        for row, ids in zip(padded, rows, strict=True):
            row[: len(ids)] = ids
        return {"inputs": padded}

    def encode_samples(self, samples: list[Any], split: str) -> Iterator[Record]:
        texts = {name: [self.field(each, name) for each in samples] for name in self.text_fields}
        columns: dict[str, Any] = {name: self.ids(column) for name, column in texts.items()}
        if split != "train":  # Scores compare with the text itself, which ids may not give back.
            columns.update({f"{name}_text": column for name, column in texts.items()})
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def count_examples(self, split: str, hparams: HParams, patience: float) -> int:
        lengths, limit = self.lengths(split), hparams.max_length if split == "train" else 0
        dropped = sum(count for length, count in lengths.items() if 0 < limit < length)
        total = sum(lengths.values())
        if dropped == total:
            raise UsageError(
                f"Every training example is over max_length={limit}; the shortest has"
                f" {min(lengths)} tokens. Raise it with --hparams=max_length=N."
            )
        if dropped:
            log.warning(
                f"Dropped {dropped:,} of {total:,} training examples, which are over"
                f" max_length={limit} tokens."
            )
        return total - dropped

    def batches(self, split: str, hparams: HParams, reading: Reading) -> tf.data.Dataset:
        if type(self).examples is not RecordProblem.examples:
            raise UsageError(
                f"{type(self).__name__} overrides examples, but text is batched straight from its"
                " records. Change generate_samples, or override batches."
            )
        batches = token_batches(
            self.serialized(split, reading),
            ("inputs", "targets"),
            [f"{name}_text" for name in self.text_fields],
            hparams.batch_size,
            0 if reading.seed is None else hparams.max_length,
            reading.seed,
            window=2 * self.examples_per_shard,
        )
        return batches.map(traced_as_is(_split_off_targets))


def _split_off_targets(batch: dict[str, tf.Tensor]) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    return {name: value for name, value in batch.items() if name != "targets"}, batch["targets"]
