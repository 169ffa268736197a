"""Runs the model's prediction mode over raw inputs or whole sets."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.data.problem import Problem, Reading, placeholders
from t2x.data.stream import one_pass
from t2x.data.token_batches import INDEX
from t2x.errors import UsageError
from t2x.inference.kept_graph import KeptGraph
from t2x.modeling.model import Model
from t2x.modeling.recipe import Recipe
from t2x.options import EvalSet

Record = dict[str, Any]

# Inputs are sorted by length within windows of this many batches.
_WINDOW = 128


class Decoder:
    """One prediction graph, fed with NumPy batches."""

    def __init__(self, recipe: Recipe, config: Any) -> None:
        self.recipe = recipe
        self._spec = recipe.problem.input_spec(recipe.hparams)
        self._readers: dict[EvalSet, tuple[tf.Operation, Any]] = {}
        self._batches_seen = 0
        self.kept = KeptGraph(recipe, "infer", lambda: (placeholders(self._spec), None), config)

    def decode_inputs(self, inputs: Iterable[Any]) -> Iterator[Record]:
        """A record for each raw input, in order. None stands for an empty line."""
        self.kept.reset()
        size, remaining = self.recipe.decode_hparams.batch_size, iter(inputs)
        while window := list(itertools.islice(remaining, size * _WINDOW)):
            records: list[Record] = [{"inputs": "", "outputs": ""} for _ in window]
            order = [n for n, raw in enumerate(window) if raw is not None]
            order.sort(key=lambda n: len(window[n]) if isinstance(window[n], str) else 0)
            for start in range(0, len(order), size):
                chosen = order[start : start + size]
                features = self.recipe.problem.encode([window[n] for n in chosen])
                self._batches_seen += 1
                decoded = self._decode(features, None, self._batches_seen)
                for n, record in zip(chosen, decoded, strict=True):
                    records[n] = record
            yield from records

    def decode_set(self, wanted: EvalSet, problem: Problem, steps: int = 0) -> list[Record]:
        """A record for each example of a set, in order; only `steps` batches unless that is 0."""
        if wanted not in self._readers:
            with self.kept.graph.as_default(), tf.device("/cpu:0"):
                reading = Reading(limit=wanted.examples)
                batches = one_pass(problem, wanted.split, self.recipe.hparams, reading)
                iterator = tf.compat.v1.data.make_initializable_iterator(batches)
                features, labels = iterator.get_next()
                self._readers[wanted] = (
                    iterator.initializer,
                    (features, [] if labels is None else [labels]),
                )
        start, batch = self._readers[wanted]
        self.kept.reset()
        self.kept.session.run(start)
        records: list[Record] = []
        places: list[int] = []
        for number in range(steps) if steps else itertools.count():
            try:
                features, labels = self.kept.session.run(batch)
            except tf.errors.OutOfRangeError:
                break
            records += self._decode(features, next(iter(labels), None), number)
            places += list(features.get(INDEX, ())) if isinstance(features, dict) else []
        records = [records[n] for n in np.argsort(places)] if places else records
        return records[: wanted.examples or None]

    def _decode(self, features: Any, labels: Any, number: int) -> list[Record]:
        feeds = self._feeds(features)
        if self.kept.outlets.batch_number is not None:
            feeds[self.kept.outlets.batch_number] = number
        predictions = self.kept.session.run(self.kept.spec.predictions, feeds)
        rows = len(tf.nest.flatten(predictions)[0])
        decode = self.recipe.problem.decode
        return [
            decode(*(_row(part, n) for part in (features, labels, predictions)))
            for n in range(rows)
        ]

    def _feeds(self, features: Any) -> dict[Any, Any]:
        if isinstance(self._spec, dict):
            if not isinstance(features, dict) or set(self._spec) - set(features):
                raise UsageError(f"Each input must be a dict with the keys {sorted(self._spec)}.")
            features = {name: features[name] for name in self._spec}
        feeds = dict(zip(*map(tf.nest.flatten, (self.kept.features, features)), strict=False))
        for slot, value in feeds.items():
            if isinstance(value, np.ndarray) and not slot.shape.is_compatible_with(value.shape):
                raise UsageError(
                    f"An input has shape {value.shape[1:]}; the model takes {slot.shape[1:]}."
                )
        return feeds


def _row(batch: Any, index: int) -> Any:
    return tf.nest.map_structure(lambda part: part[index] if np.ndim(part) else part, batch)


def scored_by_decoding(problem: Problem) -> bool:
    """Whether a problem has metrics of its own, which need predictions."""
    return type(problem).score is not Problem.score


def can_predict(model: Any) -> bool:
    """False for a `t2x.Model` without `predict`. A plain model_fn shows only when it is called."""
    return getattr(model, "predict", None) is not Model.predict
