"""The learning rate, as a product of named factors of the global step."""

import math
from typing import Any

import tensorflow as tf

from t2x import registry
from t2x.hparams import HParams


def factors(hparams: HParams) -> list[Any]:
    """The functions that `learning_rate_schedule` names."""
    names = str(hparams.learning_rate_schedule).split("*")
    return [registry.LEARNING_RATE_FACTORS[name.strip()] for name in names]


def learning_rate(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """The rate of the update that starts from global step `step`."""
    step = tf.cast(step, tf.float32)
    return math.prod((factor(step, hparams) for factor in factors(hparams)), start=tf.ones([]))


@registry.register_learning_rate_factor
def constant(step: tf.Tensor, hparams: HParams) -> float:
    """learning_rate_constant if it is set, or else learning_rate."""
    chosen = hparams.learning_rate_constant
    return hparams.learning_rate if chosen is None else chosen


@registry.register_learning_rate_factor
def linear_warmup(step: tf.Tensor, hparams: HParams) -> Any:
    """Rises from 0 to 1 over learning_rate_warmup_steps."""
    steps = hparams.learning_rate_warmup_steps
    return tf.minimum(step / steps, 1.0) if steps else 1.0


@registry.register_learning_rate_factor
def rsqrt_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """One over the root of the step, held level during the warm-up."""
    return tf.math.rsqrt(tf.maximum(step, max(hparams.learning_rate_warmup_steps, 1)))


@registry.register_learning_rate_factor
def rsqrt_normalized_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """rsqrt_decay, scaled to be 1 during the warm-up."""
    return rsqrt_decay(step, hparams) * max(hparams.learning_rate_warmup_steps, 1) ** 0.5


@registry.register_learning_rate_factor
def rsqrt_hidden_size(step: tf.Tensor, hparams: HParams) -> float:
    """One over the root of hidden_size."""
    return hparams.hidden_size**-0.5


@registry.register_learning_rate_factor
def cosine_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Falls from 1 to 0 along half a cosine, over learning_rate_decay_steps."""
    return (1 + tf.cos(math.pi * tf.minimum(_periods(step, hparams), 1.0))) / 2


@registry.register_learning_rate_factor
def linear_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Falls from 1 to 0 in a line, over learning_rate_decay_steps."""
    return 1 - tf.minimum(_periods(step, hparams), 1.0)


@registry.register_learning_rate_factor
def step_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Multiplies by learning_rate_decay_rate after every learning_rate_decay_steps."""
    return hparams.learning_rate_decay_rate ** tf.floor(_periods(step, hparams))


def _periods(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """The horizon is an hparam, so that extending a run does not change its past."""
    decaying = tf.maximum(step - hparams.learning_rate_decay_start, 0.0)
    return decaying / max(hparams.learning_rate_decay_steps, 1)
