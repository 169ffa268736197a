"""Normalization over the last axis."""

import functools

import tensorflow as tf

from t2x.layers.computation import current
from t2x.layers.core import TensorFn, variable


class LayerNorm:
    """Layer normalization (Ba et al. 2016), with a learned scale and bias.

    Args:
        name: The prefix of the variables `scale` and `bias`, both `[width]`.
        width: The size of the last axis.
        epsilon: A constant that is added to the variance.
    """

    def __init__(self, name: str, width: int, epsilon: float = 1e-6) -> None:
        self.scale = variable(f"{name}/scale", [width], tf.compat.v1.ones_initializer())
        self.bias = variable(f"{name}/bias", [width], tf.compat.v1.zeros_initializer())
        self.epsilon = epsilon

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        """Normalizes `[..., width]`, and returns the same shape."""
        return _normalized(inputs, self.epsilon, centers=True) * self.scale + self.bias


class RMSNorm:
    """Root mean square normalization (Zhang and Sennrich 2019), as in T5 and Llama.

    Unlike `LayerNorm`, it does not subtract the mean and has no bias.

    Args:
        name: The prefix of the variable `scale`, `[width]`.
        width: The size of the last axis.
        epsilon: A constant that is added to the mean square.
    """

    def __init__(self, name: str, width: int, epsilon: float = 1e-6) -> None:
        self.scale = variable(f"{name}/scale", [width], tf.compat.v1.ones_initializer())
        self.epsilon = epsilon

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        """Normalizes `[..., width]`, and returns the same shape."""
        return _normalized(inputs, self.epsilon, centers=False) * self.scale


def _normalized(inputs: tf.Tensor, epsilon: float, centers: bool) -> tf.Tensor:
    """Divides by the root mean square. Training keeps only the result for the backward pass."""
    mean = functools.partial(tf.reduce_mean, axis=-1, keepdims=True)

    def forward(values: tf.Tensor) -> tuple[tf.Tensor, TensorFn]:
        values = values - mean(values) if centers else values
        factor = tf.math.rsqrt(mean(tf.square(values)) + epsilon)
        result = values * factor

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            upstream = tf.convert_to_tensor(upstream)
            across = upstream - result * mean(upstream * result)
            return (across - mean(upstream) if centers else across) * factor

        return result, gradient

    return tf.custom_gradient(forward)(inputs) if current().is_training else forward(inputs)[0]
