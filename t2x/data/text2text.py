"""`t2x.Text2TextProblem`: translation and its kin."""

import logging
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from t2x.data.text_problem import TextProblem


class Text2TextProblem(TextProblem):
    """Text to text. `generate_samples` yields `{"inputs": ..., "targets": ...}`.

    A model gets `features["inputs"]` and labels as padded int32 ids, each row ending in id 1.
    `batch_size` counts tokens a side, with padding.
    """

    text_fields = ("inputs", "targets")

    def count_tokens(self, features: Any, labels: Any) -> tf.Tensor:
        return tf.math.count_nonzero(labels)

    def decode(self, features: Any, label: Any, prediction: Any) -> dict[str, Any]:
        record: dict[str, Any] = {
            name: self.text_of(features, name, ids)
            for name, ids in [("inputs", features.get("inputs")), ("targets", label)]
            if ids is not None
        }
        return {**record, **self.decode_outputs(prediction)}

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
