"""Embeddings of tokens and of numbers."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from t2x.layers.core import Initializer, TensorFn, flatten, unflatten, variable
from t2x.layers.masks import MASKED_LOGIT


class Embedding:
    """A trained vector for each token id, which can also serve as the output projection.

    Args:
        name: The name of the variable.
        vocab_size: The number of ids.
        width: The size of a vector.
        scale: A factor on the token vectors. The original Transformer uses `width ** 0.5`.
        pad_id: An id whose vector is always zero, or None.
        position_embedding: A function from positions to vectors that are added to the token vectors,
            such as `SinusoidalPositions` or `LearnedPositions`.
        spare_row: The row to use for an id that is past the table, such as a published model's
            padding. With None, such an id is an error.
        initializer: The default is a normal distribution with the deviation `width ** -0.5`.

    Attributes:
        variable: The variable, `[vocab_size, width]`.
        table: Its value as a tensor. Pass this to `token_losses` to share it with the softmax.
    """

    def __init__(
        self,
        name: str,
        vocab_size: int,
        width: int,
        *,
        scale: float = 1.0,
        pad_id: int | None = None,
        position_embedding: TensorFn | None = None,
        spare_row: int | None = None,
        initializer: Initializer | None = None,
    ) -> None:
        initializer = initializer or tf.compat.v1.random_normal_initializer(0, width**-0.5)
        self.variable = variable(name, [vocab_size, width], initializer)
        # Once a variable itself has been gathered from, TensorFlow copies it at every read.
        self.table = tf.convert_to_tensor(self.variable)
        self.width, self.scale, self.pad_id = width, scale, pad_id
        self.position_embedding, self.spare_row = position_embedding, spare_row

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        """Returns the row of the table for each id."""
        if self.spare_row is None:
            return ids
        return tf.where(ids < self.table.shape[0], ids, self.spare_row)

    def __call__(self, ids: tf.Tensor, positions: tf.Tensor | None = None) -> tf.Tensor:
        """Looks up the vectors of a batch of ids.

        Args:
            ids: Token ids, `[batch, length]`. Without a position embedding, any shape will do.
            positions: A scalar, `[length]` or `[batch, length]`. The default counts from 0.

        Returns:
            `[batch, length, width]`.
        """
        vectors = tf.gather(self.table, self.rows(ids))
        if self.pad_id is not None:
            is_token = tf.cast(tf.not_equal(ids, self.pad_id), tf.float32)
            vectors *= is_token[..., None] * self.scale
        elif self.scale != 1:
            vectors *= self.scale
        if self.position_embedding is None:
            return vectors
        if positions is None:
            positions = tf.range(tf.shape(ids)[1])
        return vectors + self.position_embedding(positions)

    def logits(self, hidden: tf.Tensor) -> tf.Tensor:
        """Maps `[..., width]` to `[..., vocab_size]` with the transposed table."""
        return unflatten(tf.matmul(flatten(hidden), self.table, transpose_b=True), hidden)

    def projection(self) -> TensorFn:
        """Returns a faster form of `logits` for the step of a search, which takes `[rows, width]`.

        Call this outside the step, because it copies the table. The logits of a large vocabulary get a
        few more columns, for ids that are never chosen.
        """
        weights, size = tf.transpose(self.table), self.table.shape[0]
        if size < 1024:
            return lambda hidden: tf.matmul(hidden, weights)
        # Rows whose distance is a multiple of 1 KB would compete for the same lines of a CPU's cache.
        extra = -size % 32 + (0 if (size + -size % 32) % 256 else 32)
        bias = tf.pad(tf.zeros([1, size]), [[0, 0], [0, extra]], constant_values=MASKED_LOGIT)
        weights = tf.concat([tf.pad(weights, [[0, 0], [0, extra]]), bias], 0)
        return lambda hidden: tf.matmul(
            tf.pad(hidden, [[0, 0], [0, 1]], constant_values=1), weights
        )


class NumberEmbedding:
    """A vector for each of several numbers, as a piecewise linear function (Gorishniy et al. 2022).

    Its weights are the changes from knot to knot, so numbers that are close start with close vectors.
    Beyond the outer knots it is constant, and NaN has a vector of its own.

    Args:
        name: The name of the variable.
        knots: For each number, two or more places in increasing order, such as `Column.knots`.
        width: The size of a vector.
        initializer: The default is a normal distribution with the deviation 0.3.
    """

    def __init__(
        self,
        name: str,
        knots: Sequence[Sequence[float]],
        width: int,
        initializer: Initializer | None = None,
    ) -> None:
        shape = [len(knots), max(map(len, knots))]
        self._starts, self._slopes, self._scales = np.zeros([3, shape[0], shape[1] - 1], np.float32)
        for n, places in enumerate(knots):
            pieces = len(places) - 1
            self._starts[n, :pieces], self._slopes[n, :pieces] = places[:-1], 2 / np.diff(places)
            self._scales[n, :pieces] = (pieces + 2) ** -0.5
        initializer = initializer or tf.compat.v1.random_normal_initializer(0, 0.3)
        self.variable = variable(name, [*shape, width], initializer)

    def __call__(self, numbers: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, len(knots)]` to `[batch, len(knots), width]`."""
        numbers = tf.expand_dims(numbers, 2)
        is_missing = tf.math.is_nan(numbers)
        passed = tf.clip_by_value((numbers - self._starts) * self._slopes - 1, -1, 1) * self._scales
        parts = tf.concat([tf.where(is_missing, 0.0, passed), tf.cast(is_missing, tf.float32)], 2)
        return tf.transpose(tf.matmul(tf.transpose(parts, [1, 0, 2]), self.variable), [1, 0, 2])
