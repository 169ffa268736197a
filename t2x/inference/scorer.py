"""Runs the model's evaluation mode over whole sets."""

import contextlib
import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from t2x.data.problem import take_count
from t2x.errors import UsageError
from t2x.estimator.types import EstimatorSpec, Features, Hook, InputFn, Labels, Scores, Session
from t2x.inference.inference_session import InferenceSession
from t2x.inference.inputs import EvalInput, call_input_fn
from t2x.inference.sessions import LocalRunConfig
from t2x.metrics.mean import Mean
from t2x.modeling.model_fn import EVAL_LOSS, BaseModelFn


class MetricOps:
    """The ops of the evaluation spec that was built last in the default graph.

    Attributes:
        update: Fetches that add a batch to the metrics. The first result is the batch's loss.
    """

    def __init__(self, spec: EstimatorSpec) -> None:
        metrics = spec.eval_metric_ops
        self._values = {name: value for name, (value, _) in metrics.items()}
        loss = tf.compat.v1.get_collection(EVAL_LOSS)[-1]
        self.update = [loss, tf.group([update for _, update in metrics.values()])]

    def result(self, session: Session, losses: Sequence[Mean]) -> Scores:
        """Returns the metrics so far, given the loss of each batch."""
        total, weight = np.sum(np.array(losses, np.float64), axis=0)
        values = {name: _metric(name, value) for name, value in session.run(self._values).items()}
        return {"loss": float(total / weight) if weight else 0.0, **values}


class Scorer:
    """One evaluation graph that serves several input_fns and any number of checkpoints.

    Attributes:
        inference: The graph and its session.
        losses: The loss of each batch of the last evaluation.
        is_reusable: False if the input_fn returned tensors. Unlike a dataset, those cannot be
            restarted, so such a scorer serves for one evaluation.
    """

    def __init__(
        self, model_fn: BaseModelFn, input_fns: Sequence[InputFn], config: LocalRunConfig
    ) -> None:
        """Builds the graph. The batches of all `input_fns` must have the same structure."""
        self._input_fns, self.is_reusable = list(input_fns), True

        def make_inputs() -> tuple[Features, Labels]:
            inputs: list[tf.data.Dataset] = [
                call_input_fn(input_fn, model_fn.hparams, config) for input_fn in input_fns
            ]
            if not isinstance(inputs[0], tf.data.Dataset):
                self.is_reusable = False
                return inputs[0]
            with tf.device("/cpu:0"):
                self._chosen = tf.compat.v1.placeholder(tf.int64, [])
                datasets = [
                    dataset.take(take_count(tf.equal(self._chosen, number)))
                    for number, dataset in enumerate(inputs)
                ]
                joined = functools.reduce(tf.data.Dataset.concatenate, datasets)
                self._iterator = tf.compat.v1.data.make_initializable_iterator(joined)
                return self._iterator.get_next()

        self.inference = InferenceSession(model_fn, "eval", make_inputs, config)
        with self.inference.graph.as_default():
            self._metrics = MetricOps(self.inference.spec)

    def score(self, input_fn: InputFn, steps: int, hooks: Sequence[Hook]) -> Scores:
        """Returns the restored checkpoint's metrics on the first `steps` batches, or on all if 0."""
        session = self.inference.session

        def start() -> None:
            if self.is_reusable:
                chosen = {self._chosen: self._input_fns.index(input_fn)}
                session.run(self._iterator.initializer, chosen)

        losses = self.losses = list[Mean]()
        with (
            self.inference.running(hooks, start) as run,
            contextlib.suppress(tf.errors.OutOfRangeError),
        ):
            while not 0 < steps <= len(losses) and (results := run(self._metrics.update)):
                losses.append(results[0])
        if not losses:
            source = "EvalSpec's input_fn"
            if isinstance(input_fn, EvalInput):
                source = f"{input_fn.eval_set.split} split"
            raise UsageError(f"The {source} has no examples to evaluate. Give it some.")
        return self._metrics.result(session, losses)


def _metric(name: str, value: object) -> object:
    """Converts a fetched metric to a Summary if it is one, and otherwise to what JSON can hold."""
    if isinstance(value, bytes):
        with contextlib.suppress(DecodeError):
            summary = tf.compat.v1.Summary.FromString(value)
            if summary.value and all(entry.WhichOneof("value") for entry in summary.value):
                for number, entry in enumerate(summary.value):
                    entry.tag = f"{name}/{number}"  # These are the tags that Estimator writes.
                return summary

    def as_text(item: object) -> object:
        return item.decode(errors="replace") if isinstance(item, bytes) else item

    listed = tf.nest.map_structure(lambda part: np.asarray(part).tolist(), value)
    return tf.nest.map_structure(as_text, listed)
