"""Keeps an exponential moving average of the weights, and restores weights from it."""

import collections

import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.estimator.internals import checkpoint_name
from t2x.run_dir.checkpoints import AVERAGE_SUFFIX
from t2x.run_dir.saver import Saver
from t2x.training.variable_selection import matching

_v1 = tf.compat.v1


def averaged(hparams: HParams) -> list[tf.Variable]:
    """Returns the default graph's weights that have a moving average."""
    if not hparams.ema_decay:
        return []
    return matching(hparams.ema_variables, _v1.trainable_variables(), "ema_variables")


def update_averages(hparams: HParams, step: tf.Tensor) -> tf.Operation:
    """Returns an op that moves each average toward its weight.

    The decay is lower in the first steps, so the random initial weights soon stop mattering.
    """
    averages = tf.train.ExponentialMovingAverage(hparams.ema_decay, step)
    weights, updates = averaged(hparams), []
    for device in dict.fromkeys(weight.device for weight in weights):
        # Without this, each step would copy every weight from its parameter server and back.
        with tf.device(device):
            updates.append(averages.apply([each for each in weights if each.device == device]))
    return tf.group(updates)


def averages_saver(hparams: HParams) -> Saver:
    """Returns a saver that restores each weight from its moving average, if it has one."""
    weights = {variable.ref() for variable in averaged(hparams)}
    parts = collections.defaultdict(list)
    for variable in _v1.global_variables():
        suffix = AVERAGE_SUFFIX if variable.ref() in weights else ""
        parts[checkpoint_name(variable) + suffix].append(variable)
    # A Saver takes a partitioned variable as the list of its parts.
    by_name = {
        name: listed[0] if checkpoint_name(listed[0]) == listed[0].op.name else listed
        for name, listed in parts.items()
    }
    return Saver(by_name, sharded=True)
