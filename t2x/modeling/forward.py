"""Builds one forward pass of a `t2x.Model`, and collects its losses, metrics and updates."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import tensorflow as tf

from t2x.config.hparams import PRECISIONS
from t2x.errors import UsageError
from t2x.estimator import tf2_semantics
from t2x.estimator.types import Features, Labels
from t2x.estimator.variable_ops import (
    Phase,
    Phases,
    is_call,
    is_write,
    name_of,
    order_accesses,
    upstream,
    variables_used,
    variables_written,
)
from t2x.keras_graph import weights as keras_weights
from t2x.keras_graph.initial_values import InitialValues
from t2x.keras_graph.layers import KerasLayers
from t2x.layers.computation import Computation
from t2x.modeling.class_weights import weighted
from t2x.modeling.loss_assignments import move_initial_assignments
from t2x.modeling.model import STEP_STATE, Context, Mean, MetricValue, Model, means_of, named_values
from t2x.modeling.streaming_metrics import batch_means, pair_updates, split_streaming
from t2x.training.data_parallel import count_rows
from t2x.training.gradient_checkpointing import call_checkpointed
from t2x.training.variable_reuse import VariableReuse
from t2x.training.variable_selection import is_frozen

_v1 = tf.compat.v1


@dataclass
class Build:
    """A model whose `build` method has run, with the objects that record what it creates.

    Attributes:
        model: The model.
        context: The context that it was created with.
        phases: Records which ops belong to initialization and which to each step.
        values: Turns weights that the model assigns in `build` into initial values.
        keras: Tracks the model's Keras layers.
    """

    model: Model
    context: Context
    phases: Phases
    values: InitialValues
    keras: KerasLayers


@dataclass
class Forward:
    """The result of `Model.loss`.

    Attributes:
        build: The model that computed it.
        means: The loss, with the penalties of Keras layers, and the metrics to average.
        streaming: In evaluation, the tensors that read streaming metrics.
        updates: The ops that must run with each batch.
        frozen: The names of the variables that Keras would not train.
        keras_weights: The names of the variables of Keras layers.
        constraints: The constraints of Keras 3 weights, by variable name.
        shared_accesses: The ops that use `shared`, in program order.
        shared: The names of the variables that every device updates, one after another.
    """

    build: Build
    means: dict[str, Mean]
    streaming: dict[str, tf.Tensor]
    updates: list[tf.Operation | tf.Tensor]
    frozen: set[str]
    keras_weights: set[str]
    constraints: dict[str, Callable[[tf.Tensor], tf.Tensor]]
    shared_accesses: list[tf.Operation]
    shared: set[str]


@contextlib.contextmanager
def built(model_class: type[Model], context: Context) -> Iterator[Build]:
    """Creates the model and calls its `build`. Call its `loss` or `predict` inside the block."""
    mode, phases, is_rebuild = context.mode, Phases(), VariableReuse.of_graph().is_rebuild
    values = InitialValues(phases, mode == "train" and not is_rebuild, _step_state)
    computation = _computation(context)
    keras = KerasLayers(mode, phases, values, context.seed, is_rebuild, computation.dtype)
    # What `build` draws is the same at every step and in every graph, as if it were drawn once.
    constants = tf2_semantics.counted_seeds(0, -1 - context.run_seed)
    each_step = context.seed if mode == "train" else None
    with (
        values.capturing(),
        keras.watching(),
        computation.active(),
        tf2_semantics.elementwise_equality(),
        tf2_semantics.kept_effects(),
        tf2_semantics.repeatable_randomness(
            lambda: each_step if phases.current is Phase.STEP else constants
        ),
    ):
        with keras.building():
            model = model_class(context)
            model.build()
        yield Build(model, context, phases, values, keras)


def forward(
    model_class: type[Model],
    context: Context,
    features: Features,
    labels: Labels,
    first_device: bool = True,
) -> Forward:
    """Builds the model and its loss on a batch.

    Args:
        model_class: The model.
        context: The model's inputs. Its mode is "train" or "eval".
        features: The batch's features.
        labels: The batch's labels.
        first_device: Whether this is the device whose statistics, such as batch norm's, are kept.
    """
    mode, batch, earlier = context.mode, (features, labels), len(_v1.local_variables())
    with built(model_class, context) as build:
        returned = named_values(build.model.loss(features, labels))
        if mode == "train" and context.hparams.class_weights is not None:
            returned["loss"] = weighted(returned["loss"], labels, context.hparams.class_weights)
        asked = [*context.updates, *_v1.get_collection(_v1.GraphKeys.UPDATE_OPS)]
        is_first = mode == "train" and not VariableReuse.of_graph().is_rebuild
        move_initial_assignments(build.phases, tf.nest.flatten([returned, asked]), is_first)
    keras, examples, step_state = build.keras, count_rows(batch), _step_state()
    local = {name_of(each): each for each in _v1.local_variables()[earlier:]}
    state = keras.variables.seeds | keras.variables.states | step_state
    accumulators = {name: each for name, each in local.items() if name not in state}

    ops = _step_ops(build)
    used = {name for op in ops for name in variables_used(op)}
    layers = keras.select(tf.nest.flatten(list(vars(build.model).values())), used)
    for metric in keras_weights.layer_metrics(layers):
        is_returned = any(metric is each for each in returned.values())
        if not is_returned and keras_weights.metric_variable_names(metric) & used:
            returned.setdefault(metric.name, metric)
    _check_updated(returned, used)
    averaged, streaming = split_streaming(returned, accumulators)
    means = means_of(averaged, examples)
    if penalties := keras.losses(layers, means["loss"].total):
        penalty = tf.add_n([tf.reduce_sum(tf.cast(each, tf.float32)) for each in penalties])
        total, weight = means["loss"]
        means["loss"] = Mean(total + penalty * weight, weight)

    variables = {name_of(each): each for each in _v1.global_variables()}
    summed = {n for n, v in variables.items() if v.aggregation == tf.VariableAggregation.SUM}
    shared = (keras.variables.seeds | summed) if mode == "train" else set()
    keeps_statistics = mode == "train" and first_device
    pattern = context.hparams.frozen_variables

    def may_change(name: str) -> bool:
        if name not in variables or name in keras.variables.seeds:
            return True
        return (keeps_statistics or name in shared) and not is_frozen(pattern, variables[name])

    def runs(op: tf.Operation) -> bool:
        # t2x cannot tell which of its variables a loop or a branch changes.
        return (any if is_call(op) and mode == "train" else all)(
            map(may_change, variables_written(op))
        )

    ops = [op for op in _step_ops(build) if not is_write(op) or runs(op)]
    writes = [op for op in ops if is_write(op) and step_state.isdisjoint(variables_written(op))]
    written = {name for op in writes for name in variables_written(op)}
    # The metrics of tf.compat.v1 order their own ops.
    order_accesses(ops, written - (set(accumulators) - set(keras.variables.metrics)) - step_state)
    updates = [*build.context.updates, *writes, *pair_updates(returned, streaming)]
    updates += tf2_semantics.effects(op for op in _step_ops(build) if not is_write(op))
    if keeps_statistics:
        asked = [*keras.updates, *_v1.get_collection(_v1.GraphKeys.UPDATE_OPS)]
        updates += [each for each in asked if all(map(runs, _writes_of(each)))]
    if mode == "train" and streaming:
        means |= batch_means(streaming, accumulators, ops, examples)
    return Forward(
        build,
        means,
        streaming,
        updates,
        keras.frozen(layers),
        keras_weights.weight_names(layers),
        keras_weights.constraints(layers),
        [op for op in ops if shared and shared.intersection(variables_used(op))],
        shared & written,
    )


def _computation(context: Context) -> Computation:
    """Returns what the hparams ask of training. Other modes always compute in float32."""
    if context.mode != "train":
        return Computation()
    # In a stored run, this hparam may have a meaning of the model's own.
    precision = context.hparams.precision
    dtype = tf.as_dtype(precision if precision in PRECISIONS else "float32")
    computation = Computation(dtype, is_training=True)
    if context.hparams.gradient_checkpointing:
        return replace(computation, call_block=functools.partial(call_checkpointed, context))
    return computation


def _step_state() -> set[str]:
    return {name_of(each) for each in _v1.get_collection(STEP_STATE)}


def _step_ops(build: Build) -> list[tf.Operation]:
    """Returns the ops that `loss` made for this batch, apart from variable initializers."""
    variables = _v1.global_variables() + _v1.local_variables()
    once = {each.initializer for each in variables} | build.values.executed
    return [op for op in build.phases.ops(Phase.STEP) if op not in once]


def _writes_of(update: tf.Operation | tf.Tensor) -> list[tf.Operation]:
    """Returns the assignments among an update op and its control inputs."""
    op = getattr(update, "op", update)
    return [each for each in [op, *op.control_inputs] if is_write(each)]


def _check_updated(returned: dict[str, MetricValue], used: set[str]) -> None:
    for name, value in returned.items():
        if keras_weights.is_metric(value) and not keras_weights.metric_variable_names(value) & used:
            raise UsageError(
                f"loss() returns the metric {name!r}, but gives it no values. Call its"
                " update_state(...) in loss()."
            )


def collected_penalties(loss: tf.Tensor) -> list[tf.Tensor]:
    """Returns the graph's REGULARIZATION_LOSSES that `loss` does not already include."""
    penalties = _v1.get_collection(_v1.GraphKeys.REGULARIZATION_LOSSES)
    behind = upstream([loss.op], control=False) if penalties else set()
    return [each for each in penalties if each.op not in behind]
