"""The exponential moving average of the weights."""

import collections
from typing import Any

import tensorflow as tf

from t2x.estimator.internals import checkpoint_name
from t2x.run_dir.checkpoints import AVERAGE_SUFFIX


def update_averages(decay: float, step: tf.Tensor) -> tf.Operation:
    """Moves each average toward its weight; faster early on, so that the start is soon forgotten."""
    return tf.train.ExponentialMovingAverage(decay, step).apply(tf.compat.v1.trainable_variables())


def averages_saver() -> Any:
    """A saver that restores each trainable variable from its average."""
    weights = {variable.ref() for variable in tf.compat.v1.trainable_variables()}
    parts = collections.defaultdict(list)
    for variable in tf.compat.v1.global_variables():
        parts[checkpoint_name(variable) + AVERAGE_SUFFIX * (variable.ref() in weights)].append(
            variable
        )
    whole = {
        name: listed[0] if checkpoint_name(listed[0]) == listed[0].op.name else listed
        for name, listed in parts.items()
    }
    return tf.compat.v1.train.Saver(whole, sharded=True)
