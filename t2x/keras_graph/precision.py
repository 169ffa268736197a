"""Runs a model's Keras layers in mixed precision, while the model's own code stays in float32."""

import contextlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from t2x.keras_graph.versions import Keras


def set_mixed_policy(keras: Keras, patches: contextlib.ExitStack, dtype: tf.DType) -> None:
    """Makes new layers compute in `dtype` unless they are given one, until `patches` is closed."""
    name = f"mixed_{dtype.name}"
    if keras.is_3:
        policies = keras.module("dtype_policies.dtype_policy")
        before, assign = policies.dtype_policy(), policies.set_dtype_policy
    else:
        policies = keras.module("mixed_precision.policy")
        before, assign = policies._global_policy, _keras_2_setter(policies)
    assign(name)
    patches.callback(assign, before)


def to_float32(outputs: Any, dtype: tf.DType) -> Any:
    """Casts each tensor of the type `dtype` in a layer's outputs, and keeps its Keras mask."""

    def cast(value: Any) -> Any:
        if not (tf.is_tensor(value) and value.dtype == dtype):
            return value
        result = tf.cast(value, tf.float32)
        if (mask := getattr(value, "_keras_mask", None)) is not None:
            result._keras_mask = mask
        return result

    return tf.nest.map_structure(cast, outputs)


def _keras_2_setter(policies: Any) -> Callable[[Any], None]:
    # Keras 2 warns that mixed precision is slow without a GPU, even on a CPU that has bfloat16.
    policies.device_compatibility_check._logged_compatibility_check = True
    return policies.set_global_policy
