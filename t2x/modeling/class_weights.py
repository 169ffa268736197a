"""Weights the training loss of any `t2x.Model` by each example's class."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.data.pipeline.stream import one_pass
from t2x.data.problem import InputContext, Problem
from t2x.data.vocab.classes import Classes
from t2x.errors import UsageError, unknown
from t2x.metrics.mean import Mean
from t2x.modeling.model import MetricValue
from t2x.system.console import log, number


def resolved(hparams: HParams, problem: Problem) -> list[float]:
    """Returns the hparam `class_weights` as a number for each class."""
    given, description = hparams.class_weights, problem.describe()
    if not hasattr(description, "num_classes"):
        raise UsageError(f"The problem {problem.name} has no classes. Leave out class_weights.")
    names = Classes(problem.assets).names or list(map(str, range(description.num_classes)))
    if given == "balanced":
        given = balanced(problem, hparams, len(names))
    try:
        if isinstance(given, str):
            pairs = (each.rpartition(":") for each in given.split(","))
            given = {name.strip(): float(weight) for name, _, weight in pairs}
        if isinstance(given, dict):
            if strangers := sorted(given.keys() - set(names)):
                raise unknown("class", strangers[0], names)
            given = [given.get(name, 1) for name in names]
        weights = [float(each) for each in given]
    except (TypeError, ValueError) as error:
        if isinstance(error, UsageError):
            raise
        weights = []
    if len(weights) != len(names) or not (min(weights) >= 0 < max(weights) < np.inf):
        raise UsageError(
            f"class_weights is {hparams.class_weights!r}. Give balanced, a list of {len(names)} numbers"
            f" from 0 up, or some classes by name, as in class_weights='{names[-1]}:5'."
        )
    shown = [f"{name} {number(weight)}" for name, weight in zip(names, weights, strict=True)]
    log.info(f"Class weights: {', '.join(shown[:20])}{' and more' * bool(shown[20:])}.")
    return weights


def weighted(loss: MetricValue, labels: tf.Tensor, weights: Sequence[float]) -> Mean:
    """Weights each element of a loss. With several labels, a class's weight is that of its positives."""
    values, counts = loss if isinstance(loss, Mean) else (loss, None)
    if not (tf.is_tensor(labels) and labels.shape.is_compatible_with(getattr(values, "shape", []))):
        raise UsageError(
            "class_weights needs a loss with the shape of the labels. Return the loss of each example,"
            " and leave the mean to t2x."
        )
    if labels.dtype.is_floating:
        factors = 1 + tf.cast(labels, tf.float32) * (tf.constant(weights) - 1)
    else:
        factors = tf.gather(tf.constant(weights), tf.maximum(tf.cast(labels, tf.int32), 0))
    # Dividing by a batch's own weights would undo them where a batch has only one class.
    return Mean(
        tf.cast(values, tf.float32) * factors, tf.size(values) if counts is None else counts
    )


def balanced(problem: Problem, hparams: HParams, size: int) -> list[float]:
    """Gives each class the same total weight, or with several labels its positives that of the rest."""
    counts, rows = np.zeros(size), 0
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        batches = one_pass(problem, "train", hparams, InputContext()).map(lambda _, labels: labels)
        iterator = tf.compat.v1.data.make_initializable_iterator(batches)
        session.run([iterator.initializer, tf.compat.v1.tables_initializer()])
        following = iterator.get_next()
        try:
            while True:
                labels = session.run(following)
                if following.dtype.is_floating:
                    counts, rows = counts + labels.sum(0), rows + len(labels)
                else:
                    counts += np.bincount(labels[labels >= 0], minlength=size)
        except tf.errors.OutOfRangeError:
            pass
    totals = rows - counts if rows else counts.sum() / np.count_nonzero(counts)
    return [float(f"{each:.6g}") for each in np.where(counts > 0, totals / counts.clip(1), 1)]
