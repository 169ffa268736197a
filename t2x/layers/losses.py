"""Cross-entropy losses for tokens and classes. None of them builds one-hot labels."""

import functools
import math
from collections.abc import Callable

import tensorflow as tf

from t2x.layers import computation
from t2x.layers.core import flatten
from t2x.layers.masks import MASKED_LOGIT
from t2x.metrics.mean import Mean

# Not a power of two, because rows that far apart would map to the same lines of the CPU's cache.
_SLICE_SIZE = 688
_MAX_SLICES = 47


def token_losses(
    hidden: tf.Tensor,
    table: tf.Tensor,
    labels: tf.Tensor,
    *,
    pad_id: int,
    bias: tf.Tensor | None = None,
    label_smoothing: float = 0.0,
    training: bool = False,
) -> dict[str, Mean]:
    """Computes the cross-entropy of the logits `hidden @ tableᵀ + bias`, leaving out padding.

    It takes the hidden states rather than the logits, so that it computes no logits for padding.

    Args:
        hidden: The decoder's output, `[batch, length, width]` or `[batch * length, width]`.
        table: The output projection, `[vocab_size, width]`, such as `Embedding.table`.
        labels: The id to predict at each position, `[batch, length]` or `[batch * length]`.
        pad_id: The label of the positions to leave out.
        bias: `[vocab_size]`, or None.
        label_smoothing: The probability that is spread evenly over the wrong ids. The
            smoothed label's entropy is subtracted, so the lowest loss is 0.
        training: Whether to compute only the loss, in a way that is faster to differentiate.

    Returns:
        What `Model.loss` may return: a mean over tokens for `loss` and, outside training, for
        `accuracy` and `log_perplexity`. Evaluation derives `perplexity` from the last.
    """
    hidden, table, labels = flatten(hidden), tf.convert_to_tensor(table), tf.reshape(labels, [-1])
    if bias is not None:  # The bias becomes one more column, which meets a constant input.
        table = tf.concat([table, bias[:, None]], 1)
        hidden = tf.pad(hidden, [[0, 0], [0, 1]], constant_values=1)
    tokens = tf.where(tf.not_equal(labels, pad_id))[:, 0]
    hidden, labels, count = _gather_rows(hidden, tokens), tf.gather(labels, tokens), tf.size(tokens)
    confidence, low_confidence = 1 - label_smoothing, label_smoothing / (table.shape[0] - 1)
    true_logit = tf.reduce_sum(hidden * tf.gather(table, labels), 1)
    if training:
        log_normalizer = _log_sum_exp(hidden, table)
    else:
        logits = tf.matmul(hidden, table, transpose_b=True)
        log_normalizer = _softmax_and_log_normalizer(logits)[1]
    loss = log_normalizer - (confidence - low_confidence) * true_logit
    if label_smoothing:
        entropy = -confidence * math.log(confidence) - label_smoothing * math.log(low_confidence)
        loss -= low_confidence * tf.reduce_sum(hidden * tf.reduce_sum(table, 0), 1) + entropy
    if training:
        return {"loss": Mean(loss, count)}
    is_correct = tf.equal(tf.gather(logits, labels, batch_dims=1), tf.reduce_max(logits, 1))
    return {
        "loss": Mean(loss, count),
        "accuracy": Mean(is_correct, count),
        "log_perplexity": Mean(log_normalizer - true_logit, count),
    }


def sampled_softmax_loss(
    hidden: tf.Tensor,
    table: tf.Variable,
    labels: tf.Tensor,
    *,
    pad_id: int,
    bias: tf.Variable,
    num_sampled: int,
    seed: tf.Tensor,
) -> Mean:
    """Estimates the cross-entropy from negative samples (Jean et al. 2015), for training.

    The samples follow Zipf's law, so ids should be ordered from frequent to rare. The gradients of
    `table` and `bias` are sparse.

    Args:
        hidden: The decoder's output, `[batch, length, width]` or `[batch * length, width]`.
        table: The output projection, `[vocab_size, width]`.
        labels: The id to predict at each position, `[batch, length]` or `[batch * length]`.
        pad_id: The label of the positions to leave out.
        bias: `[vocab_size]`.
        num_sampled: The number of negative samples, which the whole batch shares.
        seed: A seed of shape `[2]`, such as `Model.seed()`.

    Returns:
        The mean loss over tokens.
    """
    hidden, labels, vocab_size = flatten(hidden), tf.reshape(labels, [-1]), table.shape[0]
    log_range = math.log(vocab_size + 1)
    uniform = tf.random.stateless_uniform([num_sampled], seed)
    samples = tf.clip_by_value(
        tf.cast(tf.exp(uniform * log_range), tf.int32) - 1, 0, vocab_size - 1
    )
    expected_counts = num_sampled * tf.math.log1p(1 / tf.cast(samples + 1, tf.float32)) / log_range
    ids = tf.concat([samples, labels], 0)
    # Only the samples are corrected for their expected counts. The label counts exactly once.
    biases = tf.gather(bias, ids) - tf.pad(tf.math.log(expected_counts), [[0, tf.size(labels)]])
    sample_rows, label_rows = tf.split(tf.nn.embedding_lookup(table, ids), [num_sampled, -1])
    sample_logits = tf.matmul(hidden, sample_rows, transpose_b=True)
    sample_logits = tf.nn.bias_add(sample_logits, biases[:num_sampled])
    sample_logits = tf.where(tf.equal(labels[:, None], samples), MASKED_LOGIT, sample_logits)
    true_logit = tf.reduce_sum(hidden * label_rows, 1) + biases[num_sampled:]
    logits = tf.concat([true_logit[:, None], sample_logits], 1)
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.zeros_like(labels), logits)
    is_token = tf.cast(tf.not_equal(labels, pad_id), tf.float32)
    return Mean(is_token * loss, is_token)


def class_losses(
    logits: tf.Tensor, labels: tf.Tensor, label_smoothing: float = 0.0
) -> dict[str, tf.Tensor]:
    """Computes the cross-entropy and the accuracy of a classifier.

    Args:
        logits: `[..., num_classes]`.
        labels: The class ids, int32 or int64, with the shape of `logits` without its last axis.
        label_smoothing: The probability that is spread evenly over all classes.

    Returns:
        What `Model.loss` may return: `loss` and `accuracy`, each with the shape of `labels`.
    """
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    if label_smoothing:
        uniform_loss = -tf.reduce_mean(tf.nn.log_softmax(logits), -1)
        loss = (1 - label_smoothing) * loss + label_smoothing * uniform_loss
    return {"loss": loss, "accuracy": tf.equal(tf.argmax(logits, -1, labels.dtype), labels)}


def class_predictions(logits: tf.Tensor) -> dict[str, tf.Tensor]:
    """Picks the most probable class.

    Args:
        logits: `[..., num_classes]`.

    Returns:
        What `Model.predict` may return: the class ids as `outputs` and their probabilities as
        `scores`, each with the shape of `logits` without its last axis. Unless the logits are of
        an image's pixels, also the `probabilities` of all classes.
    """
    probabilities = tf.nn.softmax(logits)
    best = {"outputs": tf.argmax(logits, -1, tf.int32), "scores": tf.reduce_max(probabilities, -1)}
    return best if (probabilities.shape.rank or 0) > 3 else {**best, "probabilities": probabilities}


@tf.custom_gradient
def _gather_rows(rows: tf.Tensor, indices: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """Works like `tf.gather`, but has a dense gradient."""

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, None]:
        return tf.math.unsorted_segment_sum(upstream, indices, tf.shape(rows)[0]), None

    return tf.gather(rows, indices), gradient


def _softmax_and_log_normalizer(logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the probabilities, and their log normalizer as derived from the largest of them."""
    highest = tf.reduce_max(logits, 1)
    with tf.control_dependencies([highest]):  # Then the softmax can reuse the logits' memory.
        probabilities = tf.nn.softmax(logits)
    return probabilities, highest - tf.math.log(tf.reduce_max(probabilities, 1))


@tf.custom_gradient
def _log_sum_exp(hidden: tf.Tensor, table: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """Returns `reduce_logsumexp(hidden @ tableᵀ, 1)`.

    On a CPU it takes one slice of the vocabulary at a time, so that the logits stay in the cache.
    """
    size = table.shape[0]
    on_gpu = tf.config.list_physical_devices("GPU")
    step = size if on_gpu else max(_SLICE_SIZE, math.ceil(size / _MAX_SLICES))
    slices = tf.split(table, [min(step, size - start) for start in range(0, size, step)])
    dtype = computation.current().dtype  # The gradient is built after the forward pass has ended.
    matmul = functools.partial(computation.in_precision, tf.matmul, dtype=dtype)
    softmaxes = [
        _softmax_and_log_normalizer(matmul(hidden, part, transpose_b=True)) for part in slices
    ]
    total = tf.reduce_logsumexp(tf.stack([log_normalizer for _, log_normalizer in softmaxes]), 0)

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        d_hidden, d_table = [], []
        for part, (probabilities, log_normalizer) in zip(slices, softmaxes, strict=True):
            # Scaling the narrow matrices saves a pass over the wide one.
            scale = (upstream * tf.exp(log_normalizer - total))[:, None]
            d_hidden.append(matmul(probabilities, part) * scale)
            d_table.append(matmul(probabilities, hidden * scale, transpose_a=True))
        return tf.add_n(d_hidden), tf.concat(d_table, 0)

    return total, gradient
