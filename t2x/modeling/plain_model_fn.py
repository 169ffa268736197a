"""Wraps a user's plain Estimator model_fn, which has its own optimizer and metric ops.

A registered model_fn may take any of `features`, `labels`, `mode`, `params`, `config` and
`description`. For all-reduce and for several local devices, its optimizer must come from
`tf.compat.v1.train` or `tf.keras`. The fields of its `EstimatorSpec` have these effects:

- Evaluation weights each batch's `loss` by its number of examples or tokens, whereas Estimator
  weights all batches equally.
- `eval_metric_ops` may hold `(value, update_op)` pairs and Keras metrics. Numbers, arrays and text
  go to the metrics file, and summaries go to TensorBoard as `NAME/0`.
- `training_hooks` and `training_chief_hooks` run as they do under Estimator. For a
  `CheckpointSaverHook` that saves to the run directory, t2x does the saving, with the hook's
  interval, saver and listeners, and refuses `checkpoint_basename`. One that saves elsewhere runs
  unchanged.
- `evaluation_hooks` and `prediction_hooks` run from `begin` to `end` for each evaluation set, file
  or `predict` call, and each of those starts from the checkpoint's weights. A prediction hook's
  request to stop is refused. An export refuses prediction hooks other than a `LoggingTensorHook` or
  a `ProfilerHook`. `--live_eval_steps` runs no evaluation hooks, and warns.
- Each of the `export_outputs` becomes a signature whose inputs are the problem's `serving_inputs`.
  A `ClassificationOutput` or `RegressionOutput` serves the Classify or Regress API if those inputs
  parse `tf.train.Example`s, and otherwise the Predict API with the same output names.
- Summaries in the graph keep their tags. If one is named `loss`, t2x's own mean loss appears in
  TensorBoard as `loss/mean`.
"""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from t2x import estimator
from t2x.data.pipeline.stream import Batch
from t2x.errors import UsageError
from t2x.estimator.arguments import call_with_named_arguments
from t2x.estimator.optimizer_calls import ApplyGradients, intercepting_optimizers
from t2x.estimator.types import EstimatorSpec, Features, Labels, RunConfig
from t2x.metrics.mean import Mean
from t2x.modeling.model_fn import EVAL_LOSS, BaseModelFn
from t2x.training.data_parallel import (
    GradientAccumulator,
    GradientsAndVariables,
    MicroBatch,
    count_rows,
)
from t2x.training.step import Update, warn_of_no_loop
from t2x.training.variable_reuse import VariableReuse
from t2x.training.variable_selection import frozen_references

_v1 = tf.compat.v1


@dataclass(frozen=True)
class PlainModelFn(BaseModelFn):
    """Builds the graphs of a function that returns an EstimatorSpec."""

    @property
    def can_predict(self) -> None:
        return None

    def build_train(self, batch: Batch, config: RunConfig) -> EstimatorSpec:
        trainable = _TrainableFunction(self, config)
        fetches = self.train_step.build(trainable, batch, lambda: _TrainableFunction(self, config))
        scaffold = _joint_scaffold([spec.scaffold for spec in trainable.specs])
        return trainable.specs[-1]._replace(train_op=fetches.packed.op, scaffold=scaffold)

    def build_eval(self, features: Features, labels: Labels, config: RunConfig) -> EstimatorSpec:
        spec = self.call(features, labels, "eval", config)
        weight = self.loss_weight(features, labels)
        _v1.add_to_collection(EVAL_LOSS, Mean(tf.cast(spec.loss, tf.float32) * weight, weight))
        return spec

    def build_predict(self, features: Features, config: RunConfig) -> EstimatorSpec:
        return self.call(features, None, "infer", config)

    def call(
        self, features: Features, labels: Labels, mode: str, config: RunConfig
    ) -> EstimatorSpec:
        """Calls the model, and checks its result."""
        config = config.for_model_fn() if hasattr(config, "for_model_fn") else config
        with tf.variable_creator_scope(_with_local_metrics):
            spec = self.call_model(features, labels, mode, config)
        if not isinstance(spec, estimator.EstimatorSpec):
            raise UsageError(
                f"In mode {mode!r} the model_fn returned {spec!r}. Return an EstimatorSpec."
            )
        return spec

    def call_model(
        self, features: Features, labels: Labels, mode: str, config: RunConfig
    ) -> EstimatorSpec:
        """Calls the user's function with the arguments that it names."""
        return call_with_named_arguments(
            self.model,
            "model",
            features=features,
            labels=labels,
            mode=mode,
            params=self.hparams,
            config=config,
            description=self.problem.describe(),
        )

    def loss_weight(self, features: Features, labels: Labels) -> tf.Tensor:
        """Returns what the loss is taken to be a mean over: the tokens of text, or the examples."""
        tokens = self.problem.count_tokens(features, labels)
        return tf.cast(count_rows((features, labels)) if tokens is None else tokens, tf.float32)


class _TrainableFunction:
    """Implements `Trainable` for a plain model_fn, which it calls once for each micro-batch.

    The optimizers of every call hand their gradients to the accumulator. Those of the last call
    then apply the mean, so the last call's `train_op` is the update.
    """

    def __init__(self, model_fn: PlainModelFn, config: RunConfig) -> None:
        self._model_fn, self._config, self.hparams = model_fn, config, model_fn.hparams
        self.count_tokens = model_fn.problem.count_tokens
        self.specs: list[EstimatorSpec] = []

    def add_gradients(
        self, batch: MicroBatch, after: list[tf.Tensor], gradients: GradientAccumulator
    ) -> dict[str, Mean]:
        model_fn, optimizers = self._model_fn, itertools.count()
        weight = model_fn.loss_weight(batch.features, batch.labels)

        def accumulate(pairs: GradientsAndVariables, apply: ApplyGradients) -> tf.Operation:
            frozen, optimizer = frozen_references(self.hparams.frozen_variables), next(optimizers)
            pairs = [pair for pair in pairs if pair[1].ref() not in frozen]
            gradients.add(pairs, weight * batch.weight, optimizer)
            if not batch.is_last:
                return tf.no_op()
            with tf.control_dependencies(gradients.computed), VariableReuse.of_graph().suspended():
                return apply(gradients.mean(optimizer))

        intercepts = model_fn.train_step.parallelism.total > 1 or self.hparams.frozen_variables
        with (
            model_fn.building(trains=True, keep_collections=batch.is_last),
            intercepting_optimizers(accumulate) if intercepts else contextlib.nullcontext(),
        ):
            spec = model_fn.call(*_delayed(batch, after), "train", self._config)
        if intercepts and gradients.is_empty:
            raise UsageError(
                "--sync, --worker_gpu, gradient accumulation and frozen variables need the model's"
                " gradients, but its train_op uses no tf.compat.v1.train or tf.keras optimizer."
                " Use one, or write the model as a t2x.Model."
            )
        if not batch.is_last:  # Only the last call's saver knows the optimizer's variables.
            _v1.get_collection_ref(_v1.GraphKeys.SAVERS).clear()
        self.specs.append(spec)
        return {"loss": Mean(tf.cast(spec.loss, tf.float32) * weight, weight)}

    def update(self, gradients: GradientAccumulator) -> Update:
        with tf.control_dependencies([self.specs[-1].train_op]):
            step = _v1.train.get_global_step().read_value()
        return Update(step - 1, step, {})

    def can_loop(self) -> bool:
        warn_of_no_loop("The model is a model_fn and not a t2x.Model")
        return False


def _with_local_metrics(make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
    """Makes a Keras metric's variables local, so that each build of the model has its own."""
    on_read = arguments.get("synchronization") == tf.VariableSynchronization.ON_READ
    if on_read and arguments.get("collections") == []:
        arguments["collections"] = [_v1.GraphKeys.LOCAL_VARIABLES]
    return make(**arguments)


def _delayed(batch: MicroBatch, after: list[tf.Tensor]) -> tuple[Features, Labels]:
    """Returns the features and labels as tensors that wait for `after`.

    Only the batch waits, because the model_fn's saver and init ops must run without any input.
    """
    if not after:
        return batch.features, batch.labels
    with tf.control_dependencies(after):
        return tf.nest.map_structure(
            lambda part: None if part is None else tf.identity(part), (batch.features, batch.labels)
        )


def _joint_scaffold(scaffolds: list[tf.compat.v1.train.Scaffold]) -> tf.compat.v1.train.Scaffold:
    """Returns the last call's Scaffold, extended to initialize what the other calls built."""
    *others, last = scaffolds
    if not others:
        return last
    joint = {}
    for name in ("init_feed_dict", "local_init_feed_dict"):
        feeds: dict[tf.Tensor, object] = {}
        for scaffold in scaffolds:
            feeds.update(getattr(scaffold, name) or {})
        if feeds:
            joint[name] = feeds
    if last.local_init_op is not None:
        joint["local_init_op"] = tf.group([scaffold.local_init_op for scaffold in scaffolds])
    return _v1.train.Scaffold(copy_from_scaffold=last, **joint) if joint else last
