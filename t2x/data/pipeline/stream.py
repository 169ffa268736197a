"""The training input, which repeats without end and can start from any position."""

from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.data.problem import InputContext, Problem
from t2x.data.types import Tensors
from t2x.estimator.internals import without_autograph
from t2x.system.seeding import seeded

_COLLECTION = ("t2x.stream",)


@dataclass
class Position:
    """The next batch to train on: its pass over the data, and its index within that pass."""

    passes: int = 0
    batches: int = 0


@dataclass(frozen=True)
class Batch:
    """A batch, and the position that follows it."""

    features: Tensors
    labels: Tensors
    position: tf.Tensor


class Stream:
    """A graph's training iterator. The order of each pass depends only on the seed and its number.

    Args:
        problem: The problem to read.
        hparams: The run's hyperparameters.
        seed: The run's random seed.
        start: Where to start. It is read whenever the iterator is initialized.
        shard: This worker's shard.

    Attributes:
        may_read_tables: Whether starting the iterator may read a lookup table. It is then started
            only by the training hooks, after the tables have been filled.
    """

    may_read_tables = False

    def __init__(
        self, problem: Problem, hparams: HParams, seed: int, start: Position, shard: InputContext
    ) -> None:
        stream = self.numbered_batches(problem, hparams, seed, start, shard)
        stream = stream.prefetch(problem.prefetch) if problem.prefetch else stream
        self._iterator = tf.compat.v1.data.make_initializable_iterator(
            _without_optimizations(stream)
        )
        self.initializer = self._iterator.initializer
        self.first = self.next()
        # This starts the iterator under a plain `Estimator.train`. In a schedule, `StepHook` starts
        # it again once it has read the position from the checkpoint.
        tables = tf.compat.v1.get_collection_ref(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS)
        if not (tables and self.may_read_tables):
            tables.append(self.initializer)
        tf.compat.v1.add_to_collection(_COLLECTION, self)

    @staticmethod
    def numbered_batches(
        problem: Problem, hparams: HParams, seed: int, start: Position, shard: InputContext
    ) -> tf.data.Dataset:
        """Returns the batches from `start` on, each with the two numbers of the next position."""

        def training_pass(number: tf.Tensor) -> tf.data.Dataset:
            parts = problem.parts()
            key = tf.stack([tf.constant(seed, tf.int64), number // parts])
            part = tf.argsort(tf.random.stateless_uniform([parts], key))[number % parts]
            context = replace(shard, seed=(number + 1) * 1_000_003 + seed, part=part)
            batches = labelled(problem.batches("train", hparams, context))
            numbered = tf.data.Dataset.zip(
                batches, tf.data.Dataset.from_tensors(number).repeat(), count_from(1)
            )
            return numbered.skip(tf.where(tf.equal(number, first), skipped, 0))

        # This is read when the iterator starts, so a recovered session continues where it stopped.
        position = tf.numpy_function(lambda: np.array([start.passes, start.batches]), [], tf.int64)
        first, skipped = tf.unstack(position, 2)
        with seeded(seed, "train"):
            return count_from(first).flat_map(without_autograph(training_pass))

    @staticmethod
    def of_graph() -> "Stream | None":
        """Returns the stream of the default graph, or None if the input_fn is not t2x's."""
        return next(iter(tf.compat.v1.get_collection(_COLLECTION)), None)

    def next(self) -> Batch:
        """Creates an op that takes the next batch."""
        (features, labels), passes, batches = self._iterator.get_next()
        return Batch(features, labels, tf.stack([passes, batches]))


def one_pass(
    problem: Problem, split: str, hparams: HParams, context: InputContext
) -> tf.data.Dataset:
    """Returns one pass over a split's `(features, labels)` batches, for scoring or decoding."""
    with seeded(tf.compat.v1.get_default_graph().seed, split), tf.device("/cpu:0"):
        batches = labelled(problem.batches(split, hparams, context))
        return _without_optimizations(
            batches.prefetch(problem.prefetch) if problem.prefetch else batches
        )


def labelled(batches: tf.data.Dataset) -> tf.data.Dataset:
    """Adds None as the labels of batches that have only features."""
    if isinstance(batches.element_spec, tuple) and len(batches.element_spec) == 2:
        return batches
    return batches.map(without_autograph(lambda *parts: (parts if parts[1:] else parts[0], None)))


def count_from(start: int | tf.Tensor) -> tf.data.Dataset:
    """Returns the integers from `start` upwards."""
    return tf.data.Dataset.range(start, tf.int64.max // 2)


def _without_optimizations(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Turns off tf.data's rewrites: they cost start-up time, and would prefetch a live source."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    options.experimental_warm_start = False
    return dataset.with_options(options)
