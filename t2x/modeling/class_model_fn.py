"""The model_fn of a `t2x.Model`, for which t2x supplies the optimizer and the metric ops."""

import functools
from dataclasses import dataclass

import tensorflow as tf

from t2x import estimator
from t2x.config.hparams import DEFAULTS, HParams, overridden, saved_form
from t2x.data.pipeline.stream import Batch
from t2x.errors import UsageError
from t2x.estimator import tf2_semantics
from t2x.estimator.types import EstimatorSpec, Features, Hook, Labels, RunConfig
from t2x.estimator.variable_ops import Phase, is_write, name_of, order_accesses
from t2x.metrics.mean import Mean
from t2x.modeling.forward import Build, Forward, built, collected_penalties, forward
from t2x.modeling.model import Context, Model
from t2x.modeling.model_fn import BATCH_NUMBER, EVAL_LOSS, LOG_PERPLEXITY, BaseModelFn
from t2x.modeling.streaming_metrics import eval_metric_op
from t2x.modeling.training_names import TrainingNames
from t2x.system.console import log
from t2x.training.apply_gradients import apply_gradients
from t2x.training.data_parallel import (
    GradientAccumulator,
    GradientsAndVariables,
    MicroBatch,
    global_norm,
)
from t2x.training.learning_rate import learning_rate, step_of_zero_rate, uses_learning_rate
from t2x.training.loss_scale import LossScale
from t2x.training.optimizers import optimizer_factory
from t2x.training.step import GRADIENT_NORM, Update, warn_of_no_loop
from t2x.training.variable_groups import group_hparams, variable_groups
from t2x.training.variable_selection import frozen_references

_v1 = tf.compat.v1


@dataclass(frozen=True)
class ClassModelFn(BaseModelFn):
    """Builds the graphs of a `t2x.Model` subclass."""

    model: type[Model]

    @property
    def can_predict(self) -> bool:
        return self.model.predict is not Model.predict

    def context(self, mode: str, step: tf.Tensor, micro_batch: int = 0) -> Context:
        """Returns a model's `Context`. Its random seeds depend on the run's and on the arguments."""
        seed = self.decode_hparams.seed if mode == "infer" else self.seed
        key = tf.stack([tf.constant((seed % 2**31) << 32 | micro_batch << 20, tf.int64), step])
        return Context(
            self.hparams, self.problem.describe(), mode, self.decode_hparams, key, self.seed
        )

    def instantiate(self, mode: str) -> Model:
        """Returns a built model whose methods can be called directly, outside any EstimatorSpec."""
        with built(self.model, self.context(mode, tf.zeros([], tf.int64))) as build:
            return build.model

    def resolve_hparams(self, hparams: HParams) -> None:
        for each in [hparams, *group_hparams(hparams).values()]:
            optimizer_factory(each)
        rates = [
            name
            for name in overridden(hparams)
            if name in ("learning_rate", "learning_rate_constant")
        ]
        if rates[-1:] == ["learning_rate"]:
            hparams.learning_rate_constant = None
        elif (
            not rates
            and saved_form(hparams)["learning_rate"] != DEFAULTS["learning_rate"]
            and not uses_learning_rate(hparams)
        ):
            log.warning(
                "The set's learning_rate has no effect, because its schedule is"
                f" {hparams.learning_rate_schedule} and its learning_rate_constant is"
                f" {hparams.learning_rate_constant}. Set that to None to use learning_rate."
            )

    def check_length(self, steps: int) -> None:
        if (zero := step_of_zero_rate(self.hparams)) < steps:
            longer = steps - self.hparams.learning_rate_decay_start
            raise UsageError(
                f"The learning rate is 0 from step {zero} on, so the steps up to {steps} would learn"
                f" nothing. Add --hparams=learning_rate_decay_steps={longer}, or give"
                f" --train_steps={zero}."
            )

    def build_train(self, batch: Batch, config: RunConfig) -> EstimatorSpec:
        trainable = _TrainableModel(self, config)
        fetches = self.train_step.build(trainable, batch, lambda: _TrainableModel(self, config))
        origins = trainable.last.build.keras.origins
        self._training_names.record(origins, batch.features, batch.labels)
        return estimator.EstimatorSpec(
            "train",
            loss=tf.cast(tf.math.divide_no_nan(*fetches.loss()), tf.float32),
            train_op=fetches.packed.op,
            training_hooks=trainable.hooks,
        )

    def build_eval(self, features: Features, labels: Labels, config: RunConfig) -> EstimatorSpec:
        context = self.context("eval", _v1.train.get_global_step())
        result = forward(self.model, context, features, labels)
        self._training_names.adopt(result.build.keras.origins)
        update = tf.group(result.updates)
        with tf.control_dependencies([update]):
            loss = Mean(*map(tf.identity, result.means.pop("loss")))
        _v1.add_to_collection(EVAL_LOSS, loss)
        metrics = {name: eval_metric_op(value, update) for name, value in result.streaming.items()}
        for name, mean in result.means.items():
            metrics[name] = _v1.metrics.mean(tf.math.divide_no_nan(*mean), mean.weight)
        if "log_perplexity" in result.means:
            _v1.add_to_collection(LOG_PERPLEXITY, result.means["log_perplexity"])
        if "log_perplexity" in metrics:
            value, update = metrics["log_perplexity"]
            metrics["perplexity"] = tf.exp(value), update
        return estimator.EstimatorSpec(
            "eval",
            loss=tf.math.divide_no_nan(*loss),
            eval_metric_ops=metrics,
            evaluation_hooks=list(result.build.model.eval_hooks()),
        )

    def build_predict(self, features: Features, config: RunConfig) -> EstimatorSpec:
        batch_number = _v1.placeholder_with_default(tf.zeros([], tf.int64), [])
        _v1.add_to_collection(BATCH_NUMBER, batch_number)
        with built(self.model, self.context("infer", batch_number)) as build:
            predictions = build.model.predict(features)
        if effects := tf2_semantics.effects(build.phases.ops(Phase.STEP)):
            with tf.control_dependencies(effects):
                predictions = tf.nest.map_structure(
                    tf.identity, predictions, expand_composites=True
                )
        self._training_names.adopt(build.keras.origins)
        return estimator.EstimatorSpec("infer", predictions=predictions)

    @functools.cached_property
    def _training_names(self) -> TrainingNames:
        return TrainingNames(self.model, self.context, self.sample_batch, self.checkpoint_notes)


class _TrainableModel:
    """Implements `Trainable` for a `t2x.Model`. `last` is the latest micro-batch's forward pass."""

    last: Forward

    def __init__(self, model_fn: ClassModelFn, config: RunConfig) -> None:
        self._model_fn, self.hparams, self._config = model_fn, model_fn.hparams, config
        self.count_tokens = model_fn.problem.count_tokens
        self._parallelism = model_fn.train_step.parallelism
        self._global_step = _v1.train.get_global_step()
        self._step = self._global_step.read_value()
        self._learning_rate = learning_rate(self._step, self.hparams)
        self._shared_accesses: list[tf.Operation] = []
        is_float16 = self.hparams.precision == "float16"
        self._loss_scale = LossScale(model_fn.train_step.placement) if is_float16 else None

    @functools.cached_property
    def hooks(self) -> list[Hook]:
        return list(self.last.build.model.train_hooks())

    def add_gradients(
        self, batch: MicroBatch, after: list[tf.Tensor], gradients: GradientAccumulator
    ) -> dict[str, Mean]:
        model_fn = self._model_fn
        with tf.control_dependencies(after):
            with model_fn.building(trains=True, keep_collections=batch.is_first):
                context = model_fn.context("train", self._step, batch.number)
                self.last = result = forward(
                    model_fn.model, context, batch.features, batch.labels, batch.is_on_first_device
                )
            found = _gradients(result, self._loss_scale.scale if self._loss_scale else None)
            gradients.add(found, result.means["loss"].weight * batch.weight)
        if result.build.keras.variables.states and self._parallelism.local > 1:
            raise UsageError(
                "An RNN with stateful=True keeps one state for each row of the batch, so the batch"
                " cannot be split. Remove --worker_gpu, --cpu_devices and"
                " gradient_accumulation_steps."
            )
        gradients.computed += [self._step, *result.updates]
        self._shared_accesses += result.shared_accesses
        if batch.is_last and len(self._parallelism.devices) > 1:
            order_accesses(self._shared_accesses, result.shared)
        return result.means

    def update(self, gradients: GradientAccumulator) -> Update:
        rate, last = self._learning_rate, self.last

        def apply(pairs: GradientsAndVariables) -> tf.Operation:
            variables = [variable for _, variable in pairs]
            loss, run = last.means["loss"].total, self._config.model_dir
            groups = variable_groups(variables, self.hparams, self._step, rate, loss, run)
            return apply_gradients(
                pairs, groups, self.hparams, last.keras_weights, last.constraints
            )

        pairs, scale = gradients.mean(), self._loss_scale
        applied, means = scale.apply(pairs, apply) if scale else (apply(pairs), {})
        with tf.control_dependencies([applied]):
            increment = tf.cast(last.build.model.step_size, tf.int64)
            step = tf.identity(self._global_step.assign_add(increment))
        norm = global_norm(pairs) / (scale.scale if scale else 1.0)
        is_finite = tf.math.is_finite(norm)
        means[GRADIENT_NORM] = Mean(tf.where(is_finite, norm, 0.0), tf.cast(is_finite, tf.float32))
        return Update(self._step, step, {"learning_rate": Mean(rate, 1.0), **means})

    def can_loop(self) -> bool:
        if self.hooks or _v1.get_collection(_v1.GraphKeys.SUMMARIES):
            warn_of_no_loop("The model has hooks or summaries of its own")
            return False
        if _assigns_outside_the_step(self.last.build):
            warn_of_no_loop(
                "The model is given weights as it is built, or has a Keras 2 functional model with"
                " updates or TensorFlow ops"
            )
            return False
        step_size = self.last.build.model.step_size
        if tf.is_tensor(step_size) or step_size != 1:  # A loop would pass the steps that are due.
            warn_of_no_loop("The model sets step_size")
            return False
        return True


def _gradients(result: Forward, scale: tf.Tensor | None) -> GradientsAndVariables:
    """Returns the gradients of the loss, multiplied by any `scale`."""
    context = result.build.context
    frozen = frozen_references(context.hparams.frozen_variables)
    # A gradient is taken with respect to a variable, or to this worker's copy of it.
    sources = [(variable, variable) for variable in _v1.trainable_variables()] + context.copies
    sources = [
        (source, variable)
        for source, variable in sources
        if variable.ref() not in frozen and name_of(variable) not in result.frozen
    ]
    loss = tf.math.divide_no_nan(*result.means["loss"])
    loss = sum(collected_penalties(loss), loss)
    found = tf.gradients(loss, [source for source, _ in sources], scale) if sources else []
    if all(gradient is None for gradient in found):
        raise UsageError(
            "The hparam lora_rank applies only to a model that calls add_lora. Leave it out."
            if context.hparams.lora_rank
            else "The loss depends on no trainable variable. Check the model, and frozen_variables."
        )
    return [(gradient, variable) for gradient, (_, variable) in zip(found, sources, strict=True)]


def _assigns_outside_the_step(build: Build) -> bool:
    """Returns whether building the model again inside a loop would add one-time assignments to it."""
    variables = _v1.global_variables() + _v1.local_variables()
    initializers = {variable.initializer for variable in variables}
    ops = [*build.phases.ops(Phase.INITIAL), *build.phases.ops(Phase.SYMBOLIC)]
    return bool(build.values.executed) or any(is_write(op) for op in ops if op not in initializers)
