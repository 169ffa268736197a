"""Attention masks, in the form of biases that are added to the attention logits.

A bias broadcasts to `[batch, heads, queries, keys]`. Add two biases to apply both.
"""

import tensorflow as tf

# Finite, so that a query whose keys are all masked does not produce NaN.
MASKED_LOGIT = -1e9


def mask_bias(masked: tf.Tensor) -> tf.Tensor:
    """Turns a boolean mask into an attention bias.

    Args:
        masked: True where a query must not attend to a key.

    Returns:
        A float32 tensor of the same shape: -1e9 where `masked` is true, and 0 elsewhere.
    """
    return tf.cast(masked, tf.float32) * MASKED_LOGIT


def padding_bias(ids: tf.Tensor, pad_id: int) -> tf.Tensor:
    """Returns the attention bias that hides padding.

    Args:
        ids: The token ids of the keys, `[batch, keys]`, padded on either side.
        pad_id: The id of padding.

    Returns:
        A bias of shape `[batch, 1, 1, keys]`.
    """
    # LiteRT cannot convert a slice that adds two axes.
    return tf.expand_dims(tf.expand_dims(mask_bias(tf.equal(ids, pad_id)), 1), 1)


def causal_bias(length: tf.Tensor | int, cached: tf.Tensor | int = 0, window: int = 0) -> tf.Tensor:
    """Returns the attention bias that hides later positions.

    A decoding step of one position needs no causal bias, since its cache holds only earlier ones.

    Args:
        length: The number of queries.
        cached: The number of earlier positions whose keys are in a cache.
        window: Unless it is 0, a query sees only this many positions, which end with its own.

    Returns:
        A bias of shape `[length, cached + length]`.
    """
    keys = tf.range(cached + length)
    distances = keys[cached:, None] - keys
    return mask_bias((distances < 0) | (distances >= window) if window else distances < 0)
