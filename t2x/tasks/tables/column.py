"""`t2x.data.Column`: what the training data showed about one column, and ops that apply it."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

_MOST_DEVIATIONS = 10.0


@dataclasses.dataclass(frozen=True)
class Column:
    """A feature of a table. Its statistics come from the training split.

    A model finds the values in `features[name]`, of shape `[batch]`. Those of a numeric column are
    float32, with NaN where one is missing. Those of a categorical column are strings, with "".
    If float32 could not tell a column's numbers apart, they and their statistics are less their mean.

    Attributes:
        name: The column's name.
        is_numeric: Whether it holds numbers. Otherwise it holds categories.
        mean: The mean of the numbers.
        deviation: Their standard deviation, or 1 if they are all equal.
        boundaries: Quantiles of the numbers, in increasing order, which divide them into buckets.
        vocabulary: The categories that have an id of their own.
        hash_buckets: The number of ids that all other categories share.
        limits: The least and the greatest of the numbers.
        common_numbers: If most rows repeat a few numbers, as prices do, those in increasing order.
    """

    name: str
    is_numeric: bool
    mean: float = 0.0
    deviation: float = 1.0
    boundaries: Sequence[float] = ()
    vocabulary: Sequence[str] = ()
    hash_buckets: int = 1
    limits: Sequence[float] = ()
    common_numbers: Sequence[float] = ()

    @property
    def knots(self) -> list[float]:
        """At least two numbers in increasing order: the `limits`, and the `boundaries` between them."""
        spread = [self.mean - 2 * self.deviation, self.mean + 2 * self.deviation]
        knots = np.unique(
            np.array([*self.boundaries, *(self.limits or spread)], np.float32)
        ).tolist()
        return knots if knots[1:] else [knots[0], knots[0] + max(abs(knots[0]), 1)]

    @property
    def num_ids(self) -> int:
        """The number of different values that `ids` can return."""
        if self.is_numeric:
            return len(self.boundaries) + 2
        return 1 + self.hash_buckets + len(self.vocabulary)

    def ids(self, values: tf.Tensor) -> tf.Tensor:
        """Maps each number to its bucket, or each category to its id.

        Args:
            values: The feature, `[batch]`.

        Returns:
            int64 ids below `num_ids`, `[batch]`. A missing value has the id 0.
        """
        if self.is_numeric:
            buckets = tf.raw_ops.Bucketize(input=values, boundaries=list(self.boundaries))
            return tf.cast(tf.where(tf.math.is_nan(values), 0, buckets + 1), tf.int64)
        ids = tf.strings.to_hash_bucket_fast(values, self.hash_buckets) + 1
        if self.vocabulary:
            # Unlike a lookup table, sorted hashes need no initializer and work inside a loop.
            known, hashes = (
                tf.strings.to_hash_bucket_fast(texts, tf.int64.max)
                for texts in (list(self.vocabulary), values)
            )
            order = tf.cast(tf.math.top_k(-known, len(self.vocabulary)).indices, tf.int64)
            known = tf.gather(known, order)
            places = tf.minimum(tf.searchsorted(known, hashes), len(self.vocabulary) - 1)
            own = tf.gather(order + 1 + self.hash_buckets, places)
            ids = tf.where(tf.equal(tf.gather(known, places), hashes), own, ids)
        return tf.where(tf.equal(values, ""), tf.constant(0, tf.int64), ids)

    def common_ids(self, values: tf.Tensor) -> tf.Tensor:
        """Maps each of the `common_numbers` to its place among them, from 1, and all others to 0."""
        places = tf.raw_ops.Bucketize(input=values, boundaries=list(self.common_numbers))
        is_common = tf.equal(tf.gather([math.nan, *self.common_numbers], places), values)
        return tf.cast(tf.where(is_common, places, 0), tf.int64)

    def standardized(self, values: tf.Tensor) -> tf.Tensor:
        """Measures numbers in standard deviations from the mean, up to 10 in either direction.

        Args:
            values: A numeric feature, of any shape.

        Returns:
            A float32 tensor of the same shape, with 0 for a missing value.
        """
        scaled = (tf.where(tf.math.is_nan(values), self.mean, values) - self.mean) / self.deviation
        return tf.clip_by_value(scaled, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
