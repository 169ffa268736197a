"""Measures how far an export's outputs are from the run's."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from t2x.config.hparams import decode_hparams
from t2x.data.problem import Problem
from t2x.data.vocab.published import PublishedVocabulary
from t2x.layers.heads import TaskHead
from t2x.pretrained.classifier import task_of

if TYPE_CHECKING:
    from t2x.export.exporter import TrainedModel

# Some outputs of the run, each with the export's.
Pairs: TypeAlias = Iterator[tuple[ArrayLike, ArrayLike]]
# Maps one example's `input_ids` and `token_type_ids`, or `pixel_values`, to its logits. For an
# embedding, it gives the last hidden states.
Encode: TypeAlias = Callable[[dict[str, np.ndarray]], np.ndarray]
# Maps the ids that a model reads and those that it writes to the log-probability of the latter.
Score: TypeAlias = Callable[[list[int], list[int]], float]

GENERATING = ("text_to_text", "language_modeling", "chat")
_NEW_TOKENS, _LEAST_SCALE = 6, 0.1


def difference(expected: ArrayLike, found: ArrayLike) -> float:
    """Returns the largest error relative to the largest value, or for other types the share that differ.

    An export has float64 where the values lie close together far from 0, so there their range counts.
    """
    first, second = np.asarray(expected), np.asarray(found)
    if first.shape != second.shape:
        return np.inf
    if first.dtype.kind != "f":
        return float(np.mean(first != second)) if first.size else 0.0
    is_same = (first == second) | (np.isnan(first) & np.isnan(second))
    errors = np.nan_to_num(np.abs(first[~is_same] - second[~is_same]), nan=np.inf, posinf=np.inf)
    finite = first[np.isfinite(first)]
    is_shifted = first.dtype == np.float64 and finite.size
    scale = max(np.ptp(finite), 1) if is_shifted else np.abs(finite).max(initial=_LEAST_SCALE)
    return float(errors.max(initial=0) / scale)


def published_inputs(
    trained: "TrainedModel", batch: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Returns a batch as transformers' tokenizer or image processor would give it."""
    problem, description = trained.problem, trained.problem.describe()
    if not (vocabulary := problem.text_vocabulary()):
        pixels = (batch["inputs"] - np.float32(description.mean)) / np.float32(
            description.deviation
        )
        return {"pixel_values": pixels.transpose(0, 3, 1, 2).astype(np.float32)}
    given = {name: tf.constant(batch[name]) for name in ("inputs", "segment_ids") if name in batch}
    cut = {
        k: np.asarray(v, np.int64) for k, v in problem.cut_inputs(given, trained.hparams).items()
    }
    ids, is_token = cut["inputs"], cut["inputs"] != vocabulary.pad_id
    if isinstance(vocabulary, PublishedVocabulary):
        ids = np.where(ids == vocabulary.size - 1, vocabulary.pad_id, ids)
    has_segments = "segment_ids" in cut and getattr(description, "has_segments", True)
    return {
        "input_ids": ids,
        "attention_mask": is_token.astype(np.int64),
        "token_type_ids": cut["segment_ids"] if has_segments else np.zeros_like(ids),
    }


def compare_encoder(trained: "TrainedModel", encode: Encode) -> Pairs:
    """Compares a model that gives logits, one example at a time."""
    for batch, predictions in trained.sample_predictions():
        inputs = published_inputs(trained, batch)
        for n, expected in enumerate(predictions.get("probabilities", predictions["outputs"])):
            length = inputs["attention_mask"][n].sum() if "attention_mask" in inputs else None
            row = {name: value[n : n + 1, :length] for name, value in inputs.items()}
            found = _predicted(trained.problem, encode(row), row)[0]
            yield expected[:length] if expected.ndim == 2 else expected, found


def from_logits(problem: Problem, logits: np.ndarray) -> np.ndarray:
    """Converts a batch of transformers' logits to the probabilities or numbers that the run predicts."""
    if (task := task_of(problem)) == "regression":
        return logits[:, 0].astype(np.float64) - getattr(problem.describe(), "label_offset", 0.0)
    return np.asarray((tf.sigmoid if task == "multi_label" else tf.nn.softmax)(logits))


def _predicted(problem: Problem, outputs: np.ndarray, row: dict[str, np.ndarray]) -> np.ndarray:
    if task_of(problem) != "embedding":
        return from_logits(problem, outputs)
    description = problem.describe()
    tokens = np.full_like(row["input_ids"], description.pad_id + 1)
    head = TaskHead("pooling", outputs.shape[-1], description)
    return np.asarray(head(tf.constant(outputs), {"inputs": tokens, "batch_size": 1})[0])


def compare_generator(trained: "TrainedModel", score: Score) -> Pairs:
    """Compares the log-probabilities of a few ids that the run generates.

    Unlike the ids themselves, those hardly change where two candidates are nearly tied.
    """
    pad_id, is_running_text = (
        trained.problem.describe().pad_id,
        task_of(trained.problem) == GENERATING[1],
    )
    limits = {"min_length": _NEW_TOKENS, "extra_length": _NEW_TOKENS}
    limits["max_length"] = 0 if is_running_text else _NEW_TOKENS
    settings = decode_hparams({"beam_size": 1, "alpha": 0.0, **limits})
    greedy = dataclasses.replace(trained.model_fn, decode_hparams=settings)
    for batch, predictions in trained.sample_predictions(greedy):
        inputs = published_inputs(trained, batch)
        for n, outputs in enumerate(predictions["outputs"]):
            read = inputs["input_ids"][n][inputs["attention_mask"][n] > 0]
            written = outputs[outputs != pad_id][-_NEW_TOKENS - 1 :]
            yield predictions["scores"][n], score(read.tolist(), written.tolist())
