"""Picks the ids that may extend each hypothesis, from the logits of one decoding step."""

import tensorflow as tf

IMPOSSIBLE = -1e9  # The score of a hypothesis that must not be chosen.
_BLOCK_SIZE = 32


def top_ids(logits: tf.Tensor, count: int) -> tf.Tensor:
    """Returns the ids of the `count` highest logits in each row, or all ids if there are fewer."""
    size = logits.shape[1]
    if size is None or size < 3 * count * _BLOCK_SIZE:
        return tf.math.top_k(logits, tf.minimum(count, tf.shape(logits)[1])).indices
    # The top ids lie in the blocks with the highest maxima, and a maximum is cheaper than top_k.
    if size % _BLOCK_SIZE:
        logits = tf.pad(logits, [[0, 0], [0, -size % _BLOCK_SIZE]], constant_values=IMPOSSIBLE)
    blocks = tf.reshape(logits, [-1, logits.shape[1] // _BLOCK_SIZE, _BLOCK_SIZE])
    top_blocks = tf.math.top_k(tf.reduce_max(blocks, 2), count).indices
    shortlist = tf.reshape(gather_columns(blocks, top_blocks), [-1, count * _BLOCK_SIZE])
    top = tf.math.top_k(shortlist, count).indices
    return gather_columns(top_blocks, top // _BLOCK_SIZE) * _BLOCK_SIZE + top % _BLOCK_SIZE


def sampled_ids(
    logits: tf.Tensor,
    temperature: float,
    top_k: int,
    top_p: float,
    excluded_id: int | None,
    seed: tf.Tensor,
    position: tf.Tensor | int,
) -> tf.Tensor:
    """Draws one id other than `excluded_id` for each row. Returns `[rows, 1]`."""
    if excluded_id is not None:
        after = logits[:, excluded_id + 1 :]
        logits = tf.concat([logits[:, :excluded_id], after], 1) if excluded_id else after
    logits /= temperature
    if top_k:
        lowest = tf.math.top_k(logits, tf.minimum(top_k, tf.shape(logits)[1])).values[:, -1:]
        logits = tf.where(logits < lowest, IMPOSSIBLE, logits)
    if top_p < 1:
        ranked = tf.sort(logits, direction="DESCENDING")
        is_needed = tf.cumsum(tf.nn.softmax(ranked), 1, exclusive=True) < top_p
        lowest = tf.reduce_min(tf.where(is_needed, ranked, ranked[:, :1]), 1, keepdims=True)
        logits = tf.where(logits < lowest, IMPOSSIBLE, logits)
    seed += tf.stack([0, tf.cast(position, tf.int64) * 2**32])
    ids = tf.random.stateless_categorical(logits, 1, seed, tf.int32)
    return ids if excluded_id is None else ids + tf.cast(ids >= excluded_id, tf.int32)


def gather_columns(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Returns `values[n, indices[n]]` for each row `n`."""
    return tf.gather(values, indices, axis=1, batch_dims=1)
