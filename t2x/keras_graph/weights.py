"""Lists the weights, metrics and constraints of Keras layers."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from t2x.errors import UsageError
from t2x.estimator.variable_ops import name_of
from t2x.keras_graph.versions import Layer, Weight, is_keras_3, own_weights, tf_variable


def is_metric(value: object) -> bool:
    """Returns whether `value` is a metric object of Keras 2 or Keras 3."""
    return hasattr(type(value), "update_state") and hasattr(type(value), "result")


def metric_variable_names(metric: Any) -> set[str]:
    """Returns the names of a metric object's variables."""
    return {weight_name(each) for each in metric.variables}


def layer_metrics(layers: list[Layer]) -> list[Any]:
    """Returns the metric objects of `layers` and their sublayers, including `add_metric`'s."""
    return [metric for layer in flatten(layers) for metric in getattr(layer, "_metrics", ())]


def weight_names(layers: list[Layer]) -> set[str]:
    """Returns the names of the variables of `layers` and their sublayers."""
    return {name for layer in flatten(layers) for name in own_weight_names(layer)}


def constraints(layers: list[Layer]) -> dict[str, Callable[[tf.Tensor], tf.Tensor]]:
    """Returns the constraints of Keras 3 weights by variable name.

    Keras 2 stores its constraints on the variables themselves.

    Raises:
        UsageError: If a weight sets `overwrite_with_gradient`.
    """
    found = {}
    for layer in filter(is_keras_3, flatten(layers)):
        for weight in own_weights(layer)[0]:
            if getattr(weight, "overwrite_with_gradient", False):
                raise UsageError(
                    f"The weight {weight.path} sets overwrite_with_gradient, as float8 training"
                    " does, which t2x does not support. Use another dtype policy."
                )
            if weight.constraint is not None:
                found[weight_name(weight)] = weight.constraint
    return found


def flatten(layers: Iterable[Layer]) -> list[Layer]:
    """Returns `layers` and all the layers inside them, each once."""
    return list({id(each): each for layer in layers for each in layer._flatten_layers()}.values())


def own_variables(layer: Layer) -> list[tf.Variable]:
    """Returns the variables of a layer's weights, without those of its sublayers."""
    trainable, others = own_weights(layer)
    return [tf_variable(each) for each in [*trainable, *others]]


def own_weight_names(layer: Layer) -> list[str]:
    """Returns the names of `own_variables`."""
    return [name_of(each) for each in own_variables(layer)]


def weight_name(weight: Weight) -> str:
    """Returns the name of the variable inside a weight."""
    return name_of(tf_variable(weight))


def is_keras_style(layer: Layer) -> bool:
    """Returns False for tf.compat.v1.layers, which put losses and updates in collections."""
    return getattr(layer, "_keras_style", True)
