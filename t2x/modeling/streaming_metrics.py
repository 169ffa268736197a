"""Metrics that accumulate in variables: Keras metric objects and `tf.compat.v1.metrics` pairs."""

from collections.abc import Collection, Mapping, Sequence
from typing import cast

import tensorflow as tf

from t2x.estimator.variable_ops import (
    is_write,
    run_after,
    upstream,
    variable_behind,
    variables_used,
)
from t2x.keras_graph.weights import is_metric
from t2x.modeling.model import Mean, MetricValue, local_variable


def split_streaming(
    values: Mapping[str, MetricValue], variables: Collection[str]
) -> tuple[dict[str, MetricValue], dict[str, tf.Tensor]]:
    """Separates the streaming metrics from the rest of what `Model.loss` returned.

    Args:
        values: The dict that `Model.loss` returned.
        variables: The names of the local variables in which metrics may accumulate.

    Returns:
        The values to average, and the tensor that reads each streaming metric. A metric whose
        result is a dict gives one for each key, as `name_key`.
    """
    averaged: dict[str, MetricValue] = {}
    streaming: dict[str, tf.Tensor] = {}
    for name, value in values.items():
        is_pair = isinstance(value, tuple) and not isinstance(value, Mean) and len(value) == 2
        if is_metric(value):
            result = cast("tf.keras.metrics.Metric", value).result()
            parts = result.items() if isinstance(result, dict) else [("", result)]
            streaming |= {f"{name}_{k}" if k else name: tf.convert_to_tensor(v) for k, v in parts}
        elif is_pair and isinstance(value[1], tf.Operation):
            streaming[name] = tf.convert_to_tensor(value[0])
        elif name != "loss" and _reads_only(value[0] if is_pair else value, variables):
            streaming[name] = tf.convert_to_tensor(value[0] if is_pair else value)
        else:
            averaged[name] = value
    return averaged, streaming


def pair_updates(
    values: Mapping[str, MetricValue], streaming: Collection[str]
) -> list[tf.Operation]:
    """Returns the update ops of the `(value, update_op)` pairs among `values`."""
    pairs = [values[name] for name in streaming if isinstance(values.get(name), tuple)]
    return [tf.group(update) for _, update in pairs]


def batch_means(
    streaming: Mapping[str, tf.Tensor],
    variables: Mapping[str, tf.Variable],
    ops: Sequence[tf.Operation],
    examples: tf.Tensor,
) -> dict[str, Mean]:
    """Resets each metric at every training step, and returns its value on the batch.

    Args:
        streaming: The tensors that read the metrics.
        variables: The variables in which metrics may accumulate, by name.
        ops: The ops of the step that are to run.
        examples: The number of examples in the batch.
    """
    behind = upstream(each.op for each in streaming.values())
    for name in sorted({name for op in behind for name in variables_used(op)} & set(variables)):
        users = [op for op in ops if name in variables_used(op)]
        writes = [op for op in users if is_write(op)]
        reset = variables[name].assign(variables[name].initial_value, read_value=False)
        before_writes = upstream(writes)
        for op in users:
            run_after(op, [reset] if op in before_writes else [reset, *writes])
    count = tf.cast(examples, tf.float32)
    return {
        name: Mean(tf.reduce_mean(tf.cast(value, tf.float32)) * count, count)
        for name, value in streaming.items()
        if value.dtype != tf.string
    }


def eval_metric_op(value: tf.Tensor, update: tf.Operation) -> tuple[tf.Tensor, tf.Operation]:
    """Converts a streaming metric to an entry of `EstimatorSpec.eval_metric_ops`."""
    if not any(map(is_write, upstream([value.op]))):
        return value, update
    # Fetching `value` would consume another batch, so each batch stores its result in a variable.
    last = local_variable("last_result", lambda: tf.zeros([], value.dtype), tf.TensorShape(None))
    return last.read_value(), tf.group(update, last.assign(value, read_value=False))


def _reads_only(value: object, variables: Collection[str]) -> bool:
    """Returns whether `value` is computed from `variables` and constants alone."""
    if not variables or not (tf.is_symbolic_tensor(value) or isinstance(value, tf.Variable)):
        return False
    ops = upstream([tf.convert_to_tensor(value).op], control=False)
    sources = [op for op in ops if not op.inputs and op.type != "Const"]
    return bool(sources) and all(variable_behind(op.outputs[0]) in variables for op in sources)
