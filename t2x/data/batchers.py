"""Batchers: a number of examples, a number of tokens, or windows of one running text."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.data.input_context import InputContext
from t2x.data.pipeline import records
from t2x.data.pipeline.example_batches import shuffled_batches
from t2x.data.pipeline.hold_out import HoldOut
from t2x.data.pipeline.token_batches import plan_batches, token_batches
from t2x.data.problem import take_count
from t2x.data.problem_parts import Batcher
from t2x.data.types import Tensors
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph
from t2x.system.console import log

# This is fixed, so that a score does not depend on the batch size.
_EVALUATION_ROWS = 10
_PROMPT_TOKENS = 4
_MAX_DROPPED = 0.05


class ExampleBatcher(Batcher):
    """Makes batches of `batch_size` examples.

    Lists of ids are padded with the description's `pad_id`, and arrays of varying size with zeros.
    """

    def batches(self, split: str, hparams: HParams, context: InputContext) -> tf.data.Dataset:
        problem = self.problem
        if (examples := problem.transformed_examples(split, hparams)) is None:
            examples = problem.parse_records(problem.serialized(split, context))
            buffer = 2 * problem.examples_per_shard
            return shuffled_batches(examples, hparams, context, buffer, self._padding(examples))
        examples, buffer = context.select(examples), hparams.shuffle_buffer_size
        batches = shuffled_batches(examples, hparams, context, buffer, self._padding(examples))
        # These examples are the whole split, so the first part of each epoch holds all of them.
        return (
            batches if context.part is None else batches.take(take_count(tf.equal(context.part, 0)))
        )

    def _padding(self, examples: tf.data.Dataset) -> Tensors:
        """Returns the padding value of each feature, or None if all are padded with zeros."""
        layout = self.problem.record_layout()
        if "ids" not in layout.values() or not (pad_id := self.problem.describe().pad_id):
            return None

        def value(name: str, spec: tf.TensorSpec) -> tf.Tensor:
            is_ids = layout.get(name) == "ids"
            return tf.cast(pad_id, spec.dtype) if is_ids else tf.zeros([], spec.dtype)

        spec = examples.element_spec
        features = spec[0] if isinstance(spec, tuple) else spec
        values = {name: value(name, each) for name, each in features.items()}
        return (values, value("targets", spec[1])) if isinstance(spec, tuple) else values


class TokenBatcher(Batcher):
    """Makes batches of sequences of similar length, with at most `batch_size` tokens in each.

    Each list of ids becomes an int32 tensor of shape `[batch, length]`, padded with the
    description's `pad_id`. Padding counts as tokens. Training drops examples that are longer than
    the hparam `max_length` even after the encoder has cut their inputs, and stops if they are more
    than 5%. Other features must have a fixed shape, and texts are left out in
    training.

    If the hparam `batch_unit` is "examples", a batch has at most `batch_size` examples and at most
    `max_batch_tokens` tokens.

    Args:
        sequences: The names of the lists of ids. If they are given, no array is read.
        texts: The names of the texts, if `sequences` is given.
    """

    def __init__(self, sequences: Sequence[str] = (), texts: Sequence[str] = ()) -> None:
        self._layout = {**dict.fromkeys(sequences, "ids"), **dict.fromkeys(texts, "text")}

    def batches(self, split: str, hparams: HParams, context: InputContext) -> tf.data.Dataset:
        problem = self.problem
        if problem.transformed_examples(split, hparams) is not None:
            raise UsageError(
                f"{type(problem).__name__} overrides examples, but text is batched straight from"
                " its records. Change generate_samples, or override batches."
            )
        batches = token_batches(
            problem.serialized(split, context),
            self._layout or problem.record_layout(),
            **_limits(hparams),
            max_length=0 if context.seed is None else hparams.max_length,
            input_limit=problem.input_limit(hparams),
            pad_id=problem.describe().pad_id,
            seed=context.seed,
            window=2 * problem.examples_per_shard,
        )
        return batches.map(without_autograph(records.split_off_targets))

    def count_examples(self, split: str, hparams: HParams) -> int:
        lengths, cut = self.problem.lengths(split), self.problem.input_limit(hparams)
        limit, total = hparams.max_length if split == "train" else 0, sum(lengths.values())
        deciding = self.problem.lengths(split, of_targets=True) if 0 < cut <= limit else lengths
        dropped = _count_over(deciding, limit)
        # A run that began without this rule, or on records that t2x cannot change, goes on.
        if dropped > _MAX_DROPPED * total and HoldOut.load(self.assets):
            needed = min(n for n in deciding if _count_over(deciding, n) <= total / 100)
            raise UsageError(
                f"{dropped:,} of {total:,} training examples are over max_length={limit} tokens, and"
                " cutting them would teach wrong outputs. Split them into shorter ones, or raise the"
                f" limit: --hparams=max_length={needed} keeps 99%."
            )
        if dropped:
            log.info(
                f"Dropped {dropped:,} of {total:,} training examples over max_length={limit} tokens."
            )
        if (shortened := _count_over(lengths, cut) - dropped) > 0:
            log.info(f"Cut {shortened:,} of {total:,} {split} inputs to {cut:,} tokens.")
        return total - dropped

    def count_batches(self, hparams: HParams) -> float:
        counts = self.problem.lengths("train")
        lengths = np.repeat(list(counts), list(counts.values()))[None]
        lengths = np.minimum(lengths, self.problem.input_limit(hparams) or lengths.max())
        return len(
            plan_batches(lengths, max_length=hparams.max_length, seed=0, **_limits(hparams))[1]
        )


class RunningTextBatcher(Batcher):
    """Joins the records' `targets` into one text, and cuts it into windows for a language model.

    The text is divided into rows, and each batch holds the next `sequence_length` tokens of every
    row. `batch_size` counts tokens, or rows if the hparam `batch_unit` is "examples".

    The labels and `features["previous"]`, the id before each label,
    have shape `[rows, sequence_length]`. `features["first"]`, of shape `[rows]`, is true in
    a row's first batch. `features["inputs"]` holds a window's first tokens, as a prompt.
    """

    keeps_order = True

    def batches(self, split: str, hparams: HParams, context: InputContext) -> tf.data.Dataset:
        length, description = _sequence_length(hparams), self.problem.describe()
        rows = _EVALUATION_ROWS if context.seed is None else _rows(hparams)

        def cut_into_windows(serialized: tf.Tensor) -> tf.data.Dataset:
            parsed = tf.io.parse_example(serialized, {"targets": tf.io.RaggedFeature(tf.int64)})
            ids = tf.cast(parsed["targets"].values, tf.int32)
            # The first line follows an end-of-sequence id, as every other line does.
            pairs = tf.stack([tf.concat([[description.eos_id], ids[:-1]], 0), ids], 1)
            size = tf.size(ids)
            start, end = (
                tf.cast(size, tf.int64) * (context.shard + n) // context.num_shards for n in (0, 1)
            )
            pairs = pairs[start:end]  # Each worker's shard is contiguous text.
            if context.seed is not None:  # The rows start at another offset in each pass.
                offset = tf.random.stateless_uniform([], [context.seed, 0], 0, size, tf.int32)
                pairs = tf.roll(pairs, offset, 0)
            paddings = [[0, -tf.shape(pairs)[0] % (rows * length)], [0, 0]]
            pairs = tf.pad(pairs, paddings, constant_values=description.pad_id)
            windows = tf.transpose(tf.reshape(pairs, [rows, -1, length, 2]), [1, 3, 0, 2])
            return (
                tf.data.Dataset.from_tensor_slices(windows)
                .enumerate()
                .map(without_autograph(batch))
            )

        def batch(number: tf.Tensor, window: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
            previous, labels = tf.unstack(window)
            first, prompt = tf.fill([rows], tf.equal(number, 0)), labels[:, :_PROMPT_TOKENS]
            return {"previous": previous, "first": first, "inputs": prompt}, labels

        unsharded = InputContext(context.seed, context.part, limit=context.limit)
        chunks = self.problem.serialized(split, unsharded).batch(
            2 * self.problem.examples_per_shard
        )
        return chunks.flat_map(without_autograph(cut_into_windows))

    def count_examples(self, split: str, hparams: HParams) -> int:
        tokens = sum(length * count for length, count in self.problem.lengths(split).items())
        return -(-tokens // _sequence_length(hparams))

    def count_batches(self, hparams: HParams) -> float:
        return self.count_examples("train", hparams) / _rows(hparams)


def _count_over(lengths: dict[int, int], limit: int) -> int:
    return sum(count for length, count in lengths.items() if 0 < limit < length)


def _counts_examples(hparams: HParams) -> bool:
    return hparams.batch_unit == "examples"


def _limits(hparams: HParams) -> dict[str, int]:
    if not _counts_examples(hparams):
        return {"max_tokens": hparams.batch_size, "max_examples": 0}
    return {
        "max_tokens": hparams.max_batch_tokens or 2**30,
        "max_examples": hparams.batch_size,
    }


def _rows(hparams: HParams) -> int:
    return hparams.batch_size // (1 if _counts_examples(hparams) else _sequence_length(hparams))


def _sequence_length(hparams: HParams) -> int:
    length = hparams.sequence_length
    if length < 1 or (hparams.batch_size % length and not _counts_examples(hparams)):
        raise UsageError(
            f"batch_size counts tokens here, so it must be a multiple of sequence_length={length},"
            f" not {hparams.batch_size}."
        )
    return length
