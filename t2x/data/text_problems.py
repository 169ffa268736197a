"""Text problems, with Tensor2Tensor's method and property names."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.console import log
from t2x.data.problem import Description, Reading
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


class Text2TextProblem(TextProblem):
    """Text to text. `generate_samples` yields `{"inputs": ..., "targets": ...}`.

    A model gets `features["inputs"]` and labels as padded int32 ids, each row ending in id 1.
    `batch_size` counts tokens a side, with padding.
    """

    text_fields = ("inputs", "targets")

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

    def count_tokens(self, features: Any, labels: Any) -> tf.Tensor:
        return tf.math.count_nonzero(labels)

    def batches(self, split: str, hparams: HParams, reading: Reading) -> tf.data.Dataset:
        if type(self).examples is not RecordProblem.examples:
            raise UsageError(
                f"{type(self).__name__} overrides examples, but text is batched straight from its"
                " records. Change generate_samples, or override batches."
            )
        batches = token_batches(
            self.serialized(split, reading),
            self.text_fields,
            [f"{name}_text" for name in self.text_fields],
            hparams.batch_size,
            0 if reading.seed is None else hparams.max_length,
            reading.seed,
            window=2 * self.examples_per_shard,
        )
        return batches.map(traced_as_is(_split_off_targets))

    def decode(self, features: Any, label: Any, prediction: Any) -> dict[str, Any]:
        text = self.vocabulary.decode
        prediction = prediction if isinstance(prediction, dict) else {"outputs": prediction}
        if "outputs" not in prediction:
            raise UsageError(
                f"The model predicts {sorted(prediction)}. For a text problem it must predict ids"
                " under the name 'outputs'."
            )
        record: dict[str, Any] = {
            name: features.get(f"{name}_text", b"").decode() or text(ids)
            for name, ids in [("inputs", features.get("inputs")), ("targets", label)]
            if ids is not None
        }
        record["outputs"] = text(prediction["outputs"])
        if "scores" in prediction:
            record["score"] = float(prediction["scores"])
        if "beams" in prediction:
            beams = zip(prediction["beams"], prediction["beam_scores"], strict=True)
            record["beams"] = [{"outputs": text(ids), "score": float(s)} for ids, s in beams]
        return record

    def score(self, records: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """sacreBLEU and chrF with their defaults, and the share of outputs that match exactly."""
        import sacrebleu  # Here, to keep its import off the way to the first training step.

        logging.getLogger("sacrebleu").setLevel(logging.ERROR)
        outputs = [record["outputs"] for record in records]
        targets = [record["targets"] for record in records]
        return {
            "bleu": sacrebleu.corpus_bleu(outputs, [targets]).score,
            "chrf": sacrebleu.corpus_chrf(outputs, [targets]).score,
            "exact_match": sum(map(str.__eq__, outputs, targets)) / len(records),
        }


def _split_off_targets(batch: dict[str, tf.Tensor]) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    return {name: value for name, value in batch.items() if name != "targets"}, batch["targets"]
