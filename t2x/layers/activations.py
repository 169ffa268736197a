"""Activation functions by the names that published models use for them."""

import functools
import math
from collections.abc import Callable

import tensorflow as tf

from t2x.errors import unknown
from t2x.layers.core import TensorFn

_approximate_gelu = functools.partial(tf.nn.gelu, approximate=True)
_BY_NAME: dict[str, TensorFn] = {
    # tf.nn.gelu uses Erfc. LiteRT has no such op, but recognizes this form.
    "gelu": lambda values: 0.5 * values * (1 + tf.math.erf(values / math.sqrt(2))),
    "gelu_new": _approximate_gelu,
    "gelu_pytorch_tanh": _approximate_gelu,
    "relu": tf.nn.relu,
    "silu": lambda values: values * tf.sigmoid(values),
    "tanh": tf.tanh,
}


def activation(name: str, training: bool = False) -> TensorFn:
    """Looks up an activation function.

    Args:
        name: "relu", "gelu", "silu" or "tanh", or "gelu_new" or "gelu_pytorch_tanh" for the
            approximation of GELU with tanh.
        training: Whether to use a gradient that needs less memory. Leave it off in a graph that is
            exported, because a SavedModel cannot hold it.

    Returns:
        The function.

    Raises:
        UsageError: If the name is unknown.
    """
    if name not in _BY_NAME:
        raise unknown("activation", name, _BY_NAME)
    return _gelu_for_training if training and name == "gelu" else _BY_NAME[name]


@tf.custom_gradient
def _gelu_for_training(values: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """Keeps only its slope for the backward pass, where `tf.nn.gelu` keeps four tensors."""
    probability = 0.5 * tf.math.erfc(values * -math.sqrt(0.5))
    density = tf.exp(-0.5 * tf.square(values)) * (2 * math.pi) ** -0.5
    slope = probability + values * density
    with tf.control_dependencies([slope]):  # Otherwise its inputs might be kept instead.
        outputs = values * probability
    return outputs, lambda upstream: upstream * slope
