"""The ways in which a Transformer is told the position of each token.

Positions are int32 and count from 0. They have the shape `[length]` if every row has the same ones,
and otherwise `[batch, length]`. A scalar serves for a decoding step of one position.
"""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from t2x.errors import UsageError
from t2x.layers.core import variable


def token_positions(ids: tf.Tensor, pad_id: int) -> tf.Tensor:
    """Numbers the tokens of each row without counting padding, as left-padded prompts need.

    Args:
        ids: Token ids, `[batch, length]`.
        pad_id: The id of padding.

    Returns:
        `[batch, length]`: how many tokens that are not padding come before each one.
    """
    return tf.cumsum(tf.cast(tf.not_equal(ids, pad_id), tf.int32), 1, exclusive=True)


class SinusoidalPositions:
    """Fixed position vectors (Vaswani et al. 2017), with all sines before all cosines.

    The first half of a vector holds sines and the second half cosines, with wavelengths from 2π to
    10,000 × 2π.

    Args:
        width: The size of a vector. If it is odd, the last value is 0.
    """

    def __init__(self, width: int) -> None:
        half = width // 2
        self.width = width
        self.frequencies = [10_000 ** (-index / max(half - 1, 1)) for index in range(half)]

    def __call__(self, positions: tf.Tensor) -> tf.Tensor:
        """Maps positions of any shape to vectors, `[..., width]`."""
        angles = tf.expand_dims(tf.cast(positions, tf.float32), -1) * self.frequencies
        zeros = [tf.zeros_like(angles[..., :1])] if self.width % 2 else []
        return tf.concat([tf.sin(angles), tf.cos(angles), *zeros], -1)


class LearnedPositions:
    """A trained vector for each position, as in BERT and GPT-2.

    Args:
        name: The name of the variable, `[max_length, width]`.
        max_length: The number of positions. A later position is an error when the graph runs.
        width: The size of a vector.
    """

    def __init__(self, name: str, max_length: int, width: int) -> None:
        normal = tf.compat.v1.random_normal_initializer(0, 0.02)
        self.table = variable(name, [max_length, width], normal)
        self.name, self.max_length = name, max_length

    def __call__(self, positions: tf.Tensor) -> tf.Tensor:
        """Maps positions of any shape to vectors, `[..., width]`."""
        # On a GPU, tf.gather would return zeros for a position beyond the table.
        message = f"{self.name} has {self.max_length} positions. Use shorter sequences."
        check = tf.debugging.assert_less(positions, self.max_length, message)
        with tf.control_dependencies([check]):
            return tf.gather(tf.convert_to_tensor(self.table), positions)


def rotary_positions(
    heads: tf.Tensor,
    positions: tf.Tensor,
    base: float = 10_000.0,
    rescale: Callable[[float], float] = float,
) -> tf.Tensor:
    """Rotates queries or keys by their positions (Su et al. 2021).

    Pass this function to `SelfAttention` as its `position_encoding`. It has the half-split layout of
    Llama in Hugging Face's transformers: channel `i` is paired with channel `i + head_size / 2`.

    Args:
        heads: Queries or keys, `[batch, heads, length, head_size]`, with an even `head_size`.
        positions: A scalar, `[length]` or `[batch, length]`.
        base: Pair `i` turns by `base ** (-2 * i / head_size)` radians for each position.
        rescale: A function that changes each such angle, to suit longer texts.

    Returns:
        A tensor of the same shape as `heads`.

    Raises:
        UsageError: If `head_size` is odd.
    """
    if heads.shape[-1] % 2:
        raise UsageError(
            f"Rotary positions need an even head size, not {heads.shape[-1]}. Change the width,"
            " num_heads or head_size."
        )
    first, second = tf.split(heads, 2, -1)
    half = first.shape[-1]
    frequencies = [rescale(base ** (-index / half)) for index in range(half)]
    angles = tf.expand_dims(tf.cast(positions, tf.float32), -1) * frequencies
    if angles.shape.rank == 3:
        angles = tf.expand_dims(angles, 1)
    cos, sin = tf.cos(angles), tf.sin(angles)
    return tf.concat([first * cos - second * sin, second * cos + first * sin], -1)


class RelativePositionBias:
    """T5's learned attention bias for the distance from a query to a key (Raffel et al. 2020).

    Half of the buckets hold one short distance each. The others cover logarithmically growing ranges
    up to `max_distance`, and the last one also holds every longer distance.

    Args:
        name: The name of the variable, `[num_buckets, num_heads]`.
        num_heads: The number of attention heads.
        bidirectional: Whether keys after the query get half of the buckets, as in an encoder. If
            not, they share the bucket of distance 0, and `causal_bias` must hide them.
        num_buckets: The number of buckets.
        max_distance: The distance at which the ranges end.
    """

    def __init__(
        self,
        name: str,
        num_heads: int,
        *,
        bidirectional: bool,
        num_buckets: int = 32,
        max_distance: int = 128,
    ) -> None:
        self.table = variable(name, [num_buckets, num_heads])
        self.max_distance = max_distance
        each_way = num_buckets // 2 if bidirectional else num_buckets
        before = [_bucket(n, each_way, max_distance) for n in range(max_distance + 1)]
        after = [each_way + bucket if bidirectional else 0 for bucket in before[1:]]
        # The bucket of each offset from -max_distance to max_distance.
        self._buckets = np.array(before[::-1] + after, np.int32)

    def __call__(self, length: tf.Tensor | int, cached: tf.Tensor | int = 0) -> tf.Tensor:
        """Returns the bias to add to the attention logits.

        Args:
            length: The number of queries.
            cached: The number of earlier positions whose keys are in a cache.

        Returns:
            A bias of shape `[num_heads, length, cached + length]`.
        """
        keys = tf.range(cached + length)
        offsets = tf.clip_by_value(
            keys - keys[cached:, None], -self.max_distance, self.max_distance
        )
        buckets = tf.gather(self._buckets, offsets + self.max_distance)
        return tf.transpose(tf.gather(tf.convert_to_tensor(self.table), buckets), [2, 0, 1])


def _bucket(distance: int, num_buckets: int, max_distance: int) -> int:
    exact = num_buckets // 2
    if distance < exact:
        return distance
    share = math.log(distance / exact, max_distance / exact)
    # The small constant keeps a distance that starts a bucket from being rounded down out of it.
    return min(exact + int(share * (num_buckets - exact) + 1e-9), num_buckets - 1)
