"""Computes the learning rate as a product of named factors, each a function of the global step.

`t2x-trainer --registry_help` shows the first line of each factor's docstring.
"""

import math
from collections.abc import Callable

import tensorflow as tf

from t2x import registry
from t2x.config.hparams import HParams


def factors(hparams: HParams) -> list[Callable[[tf.Tensor, HParams], tf.Tensor | float]]:
    """Returns the functions that the hparam `learning_rate_schedule` names."""
    names = str(hparams.learning_rate_schedule).split("*")
    return [registry.LEARNING_RATE_FACTORS[name.strip()] for name in names]


def learning_rate(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Returns the learning rate of the update that starts from the global step `step`."""
    step = tf.cast(step, tf.float32)
    return math.prod((factor(step, hparams) for factor in factors(hparams)), start=tf.ones([]))


def uses_learning_rate(hparams: HParams) -> bool:
    """Returns whether the schedule reads the hparam `learning_rate`. A user's own factor may."""
    reads_it = hparams.learning_rate_constant is None
    return any(
        (each is constant and reads_it) or each.__module__ != __name__ for each in factors(hparams)
    )


@registry.register_learning_rate_factor
def constant(step: tf.Tensor, hparams: HParams) -> float:
    """Equals learning_rate_constant if that is set, and otherwise learning_rate."""
    chosen = hparams.learning_rate_constant
    return hparams.learning_rate if chosen is None else chosen


@registry.register_learning_rate_factor
def linear_warmup(step: tf.Tensor, hparams: HParams) -> tf.Tensor | float:
    """Rises from 0 to 1 over learning_rate_warmup_steps."""
    steps = hparams.learning_rate_warmup_steps
    return tf.minimum(step / steps, 1.0) if steps else 1.0


@registry.register_learning_rate_factor
def rsqrt_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Equals 1 / sqrt(step) after the warm-up, and is constant during it."""
    return tf.math.rsqrt(tf.maximum(step, max(hparams.learning_rate_warmup_steps, 1)))


@registry.register_learning_rate_factor
def rsqrt_normalized_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Equals rsqrt_decay, scaled to be 1 during the warm-up."""
    return rsqrt_decay(step, hparams) * max(hparams.learning_rate_warmup_steps, 1) ** 0.5


@registry.register_learning_rate_factor
def rsqrt_hidden_size(step: tf.Tensor, hparams: HParams) -> float:
    """Equals 1 / sqrt(hidden_size)."""
    return hparams.hidden_size**-0.5


@registry.register_learning_rate_factor
def cosine_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Falls from 1 to 0 along half a cosine, over learning_rate_decay_steps."""
    return (1 + tf.cos(math.pi * tf.minimum(_periods(step, hparams), 1.0))) / 2


@registry.register_learning_rate_factor
def linear_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Falls linearly from 1 to 0 over learning_rate_decay_steps."""
    return 1 - tf.minimum(_periods(step, hparams), 1.0)


@registry.register_learning_rate_factor
def warmup_and_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Rises to 1, falls linearly to 0.05 at learning_rate_decay_steps, and stays there.

    The rise takes learning_rate_warmup_steps, or a tenth of the decay steps if that is fewer.
    """
    end = max(hparams.learning_rate_decay_steps, 1)
    warmup = min(hparams.learning_rate_warmup_steps, end // 10)
    falling = tf.maximum(1 - 0.95 * (step - warmup) / (end - warmup), 0.05)
    return tf.minimum((step + 1) / (warmup + 1), falling)


@registry.register_learning_rate_factor
def step_decay(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Multiplies by learning_rate_decay_rate after every learning_rate_decay_steps."""
    return hparams.learning_rate_decay_rate ** tf.floor(_periods(step, hparams))


def step_of_zero_rate(hparams: HParams) -> float:
    """Returns the step from which a built-in decay makes the rate 0, or infinity if none does."""
    if {linear_decay, cosine_decay} & set(factors(hparams)):
        return hparams.learning_rate_decay_start + hparams.learning_rate_decay_steps
    return math.inf


def _periods(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Returns how many times `learning_rate_decay_steps` have passed since the decay started.

    It does not depend on --train_steps, so extending a run does not change its earlier rates.
    """
    decaying = tf.maximum(step - hparams.learning_rate_decay_start, 0.0)
    return decaying / max(hparams.learning_rate_decay_steps, 1)
