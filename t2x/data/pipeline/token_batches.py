"""Groups sequences of similar length into batches whose size is counted in tokens."""

import numpy as np
import tensorflow as tf

from t2x.data.pipeline.records import Layout
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph

# The feature that gives each example's index in its split, outside training.
INDEX = "example_index"


def plan_batches(
    lengths: np.ndarray, max_tokens: int, max_length: int, seed: int, max_examples: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Groups examples so that each batch, with its padding, holds at most `max_tokens` tokens.

    Args:
        lengths: The sequence lengths, of shape `[features, examples]`.
        max_tokens: The limit for each feature. An example that exceeds it is a batch by itself.
        max_length: Longer examples are left out, unless this is 0.
        seed: Orders the batches, and examples of equal length.
        max_examples: A further limit for each batch, unless this is 0.

    Returns:
        The examples' indices sorted by length, and each batch's start and end in them, of shape
        `[batches, 2]`.
    """
    rng = np.random.default_rng(seed)
    longest = lengths.max(axis=0)
    order = np.lexsort((rng.random(len(longest)), longest))
    order = order[longest[order] <= max_length] if max_length else order
    sizes, bounds, start = longest[order], [], 0
    while start < len(order):
        window = sizes[start : start + max_tokens // max(sizes[start], 1)][: max_examples or None]
        fitting = int(np.sum(window * np.arange(1, len(window) + 1) <= max_tokens))
        bounds.append((start, start + max(fitting, 1)))
        start = bounds[-1][1]
    return order, rng.permutation(np.array(bounds, np.int64).reshape(-1, 2))


def token_batches(
    serialized: tf.data.Dataset,
    layout: Layout,
    *,
    max_tokens: int,
    max_length: int,
    pad_id: int,
    seed: tf.Tensor | None,
    window: int,
    max_examples: int = 0,
    input_limit: int = 0,
) -> tf.data.Dataset:
    """Returns batches as dicts of features, with lists of ids padded to `[batch, length]`.

    Args:
        serialized: Serialized `tf.train.Example`s.
        layout: The features to read.
        max_tokens: As for `plan_batches`.
        max_length: As for `plan_batches`.
        pad_id: The id to pad with.
        seed: The shuffle seed. If it is None, batches also hold the texts and `INDEX`.
        window: How many records are sorted by length at a time.
        max_examples: As for `plan_batches`.
        input_limit: Unless it is 0, the length to which the inputs will be cut afterwards.

    Raises:
        UsageError: If there is no list of ids, or an array's shape varies.
    """
    sequences = [name for name, form in layout.items() if form == "ids"]
    texts = [name for name, form in layout.items() if form == "text" and seed is None]
    arrays = {name: form for name, form in layout.items() if form not in ("ids", "text")}
    if not sequences or any(None in shape for _, shape in arrays.values()):
        raise UsageError(
            "Batching by tokens needs at least one list of ids, and arrays of a fixed shape, but"
            f" the records hold {layout}. Use t2x.data.ExampleBatcher."
        )
    spec = {name: tf.io.RaggedFeature(tf.int64) for name in sequences}
    spec.update({name: tf.io.FixedLenFeature([], tf.string, "") for name in [*texts, *arrays]})

    def batch_window(indices: tf.Tensor, records: tf.Tensor) -> tf.data.Dataset:
        parsed = tf.io.parse_example(records, spec)
        ids = {name: tf.cast(parsed[name].values, tf.int32) for name in sequences}
        starts = {name: parsed[name].row_starts() for name in sequences}
        lengths = {name: parsed[name].row_lengths() for name in sequences}
        planned = [
            tf.minimum(length, input_limit) if input_limit and name != "targets" else length
            for name, length in lengths.items()
        ]
        order, bounds = tf.numpy_function(
            lambda sizes, key: plan_batches(sizes, max_tokens, max_length, int(key), max_examples),
            [tf.stack(planned), indices[0] + (0 if seed is None else seed)],
            [tf.int64, tf.int64],
            stateful=False,
        )

        def gather_batch(bound: tf.Tensor) -> dict[str, tf.Tensor]:
            rows = tf.reshape(order[bound[0] : bound[1]], [-1])
            batch = {name: tf.gather(parsed[name], rows) for name in [*texts, *arrays]}
            for name, (dtype, shape) in arrays.items():
                batch[name] = tf.reshape(tf.io.decode_raw(batch[name], dtype), [-1, *shape])
            for name in sequences:
                start, length = tf.gather(starts[name], rows), tf.gather(lengths[name], rows)
                batch[name] = _padded(ids[name], start, length, pad_id)
            if seed is None:
                batch[INDEX] = tf.gather(indices, rows)
            return batch

        each = tf.data.Dataset.from_tensor_slices(tf.reshape(bounds, [-1, 2]))
        return each.map(without_autograph(gather_batch))

    return serialized.enumerate().batch(window).flat_map(without_autograph(batch_window))


def _padded(ids: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor, pad_id: int) -> tf.Tensor:
    """Gathers slices of the vector `ids` into the rows of a padded matrix."""
    columns = tf.range(tf.reduce_max(lengths))
    is_token = columns < lengths[:, None]
    positions = tf.where(is_token, starts[:, None] + columns, 0)
    return tf.where(is_token, tf.gather(ids, positions), pad_id)
