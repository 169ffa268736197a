"""Beam search, greedy decoding and sampling, with explicit settings."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

import numpy as np
import tensorflow as tf

from t2x.decoding.candidates import sampled_ids, top_ids
from t2x.decoding.constraints import Constraints
from t2x.decoding.loop import DecodingLoop, Nest
from t2x.errors import UsageError

# Takes the unfinished examples' logits, their rows in the batch, and whether each must end now.
# Returns an int32 id for each.
Chooser: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class TokensToLogits(Protocol):
    """One decoding step of a model. It runs inside a `tf.while_loop`.

    Finished examples are dropped from the batch, so `batch` shrinks from step to step. Whatever
    has a row for each example must therefore come through `cache` or `memory`, not from a closure.
    Inside the step, their tensors have a known rank but no static sizes.
    """

    def __call__(
        self, ids: tf.Tensor, position: tf.Tensor, cache: Nest, memory: Nest, /
    ) -> tuple[tf.Tensor, Nest]:
        """Predicts the next id of each hypothesis.

        Args:
            ids: The latest id of each hypothesis, `[batch * beam_size]`, or the start id at first.
                The hypotheses of one example are consecutive.
            position: The number of ids that have been decoded so far, a scalar.
            cache: What the step before returned: nested tensors with a row for each hypothesis.
            memory: Nested tensors that do not change, with one row for each example.

        Returns:
            The logits, `[batch * beam_size, vocab_size]`, and the new cache. The cache keeps its
            structure, but its tensors may grow along any axis except the first.
        """


def beam_search(
    tokens_to_logits: TokensToLogits,
    cache: Nest,
    max_lengths: tf.Tensor,
    *,
    bos_id: tf.Tensor | int,
    eos_id: int,
    pad_id: int,
    beam_size: int = 4,
    alpha: float = 0.6,
    return_beams: bool = False,
    memory: Nest = (),
    prefixes: tf.Tensor | None = None,
    constraints: Constraints | None = None,
    early_stopping: bool = False,
    end_ids: Sequence[int] = (),
) -> dict[str, tf.Tensor]:
    """Searches for the output with the highest score for each example.

    A score is the log-probability divided by `((5 + length) / 6) ** alpha` (Wu et al. 2016), where
    the length includes the end id.

    Args:
        tokens_to_logits: The model's step function: see `TokensToLogits`.
        cache: The state before the first step: nested tensors with a row for each example.
        max_lengths: The most ids that each output may have before its end id, `[batch]`.
        bos_id: The id that the first step is given: a scalar, or `[batch]`.
        eos_id: The id that ends an output.
        pad_id: The id that fills an output after its end. It is never decoded, unless it is also
            `eos_id`.
        beam_size: The number of hypotheses to keep for each example.
        alpha: The exponent of the length penalty, 0 or more. A higher one favors longer outputs.
        return_beams: Whether to return every hypothesis as well as the best one.
        memory: Nested tensors with a row for each example, such as an encoder's output. They are
            passed to each step without being repeated for each beam.
        prefixes: Ids that the outputs must start with, `[batch, prefix_length]`, padded on the
            right. They count toward the length, but add nothing to the log-probability.
        constraints: Limits on repetition and on short outputs.
        early_stopping: Whether to stop once no hypothesis would win by ending at the next step.
            That is faster, but may miss a longer output that the length penalty would favor.
        end_ids: Further ids that end an output, which then has `eos_id` in their place.

    Returns:
        A dict of `outputs`, `[batch, max(max_lengths) + 1]`, and `scores`, `[batch]`. Each output
        ends with `eos_id` and padding. With `return_beams` it also has `beams`,
        `[batch, beam_size, max(max_lengths) + 1]`, and `beam_scores`, `[batch, beam_size]`, best
        first. If fewer outputs than beams exist, the rest are padding with a score of -1e9.

    Raises:
        UsageError: If `beam_size` is below 1 or `alpha` is negative.
    """
    if beam_size < 1 or alpha < 0:
        raise UsageError(
            f"beam_size must be 1 or more and alpha 0 or more, not {beam_size} and {alpha}."
        )

    def propose(logits: tf.Tensor, position: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
        return top_ids(logits, (2 + len(end_ids)) * beam_size + 1)  # One of them may be padding.

    loop = DecodingLoop(
        tokens_to_logits,
        propose,
        beam_size,
        alpha,
        return_beams,
        eos_id,
        pad_id,
        constraints,
        early_stopping,
        end_ids,
    )
    return loop.run(cache, memory, max_lengths, bos_id, prefixes)


def greedy(
    tokens_to_logits: TokensToLogits,
    cache: Nest,
    max_lengths: tf.Tensor,
    *,
    bos_id: tf.Tensor | int,
    eos_id: int,
    pad_id: int,
    memory: Nest = (),
    prefixes: tf.Tensor | None = None,
    constraints: Constraints | None = None,
) -> dict[str, tf.Tensor]:
    """Takes the most probable id at each step.

    Args:
        tokens_to_logits: The model's step function: see `TokensToLogits`.
        cache: The state before the first step: nested tensors with a row for each example.
        max_lengths: The most ids that each output may have before its end id, `[batch]`.
        bos_id: The id that the first step is given: a scalar, or `[batch]`.
        eos_id: The id that ends an output.
        pad_id: The id that fills an output after its end.
        memory: Nested tensors with a row for each example, which are passed to each step.
        prefixes: Ids that the outputs must start with, `[batch, prefix_length]`, padded on the right.
        constraints: Limits on repetition and on short outputs.

    Returns:
        A dict of `outputs`, `[batch, max(max_lengths) + 1]`, and their log-probabilities as
        `scores`, `[batch]`.
    """
    return beam_search(
        tokens_to_logits,
        cache,
        max_lengths,
        bos_id=bos_id,
        eos_id=eos_id,
        pad_id=pad_id,
        beam_size=1,
        alpha=0.0,
        memory=memory,
        prefixes=prefixes,
        constraints=constraints,
    )


def sample(
    tokens_to_logits: TokensToLogits,
    cache: Nest,
    max_lengths: tf.Tensor,
    *,
    bos_id: tf.Tensor | int,
    eos_id: int,
    pad_id: int,
    seed: tf.Tensor,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    alpha: float = 0.0,
    memory: Nest = (),
    prefixes: tf.Tensor | None = None,
    constraints: Constraints | None = None,
    end_ids: Sequence[int] = (),
) -> dict[str, tf.Tensor]:
    """Draws an id at random at each step.

    Args:
        tokens_to_logits: The model's step function: see `TokensToLogits`.
        cache: The state before the first step: nested tensors with a row for each example.
        max_lengths: The most ids that each output may have before its end id, `[batch]`.
        bos_id: The id that the first step is given: a scalar, or `[batch]`.
        eos_id: The id that ends an output.
        pad_id: The id that fills an output after its end.
        seed: A seed of shape `[2]`, such as `Model.seed()`. The same seed and batch give the same
            outputs.
        temperature: What the logits are divided by. A lower one favors the more probable ids.
        top_k: The number of most probable ids to draw from, or 0 for all.
        top_p: Draws only from the fewest most probable ids whose probabilities add up to this
            (Holtzman et al. 2020). It applies after `temperature` and `top_k`.
        alpha: The exponent of the length penalty. Here it affects only the scores.
        memory: Nested tensors with a row for each example, which are passed to each step.
        prefixes: Ids that the outputs must start with, `[batch, prefix_length]`, padded on the right.
        constraints: Limits on repetition and on short outputs.
        end_ids: Further ids that end an output, which then has `eos_id` in their place.

    Returns:
        A dict of `outputs`, `[batch, max(max_lengths) + 1]`, and `scores`, `[batch]`. The scores
        come from the model's own probabilities, before `temperature`, `top_k` and `top_p`.

    Raises:
        UsageError: If `temperature` is not above 0, or `top_p` is not a probability above 0.
    """
    if temperature <= 0:
        raise UsageError(f"temperature must be above 0, not {temperature}. For 0, use greedy().")
    if not 0 < top_p <= 1:
        raise UsageError(f"top_p must be above 0 and at most 1, not {top_p}.")
    seed = tf.cast(seed, tf.int64)
    excluded_id = None if pad_id == eos_id else pad_id

    def propose(logits: tf.Tensor, position: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
        return sampled_ids(logits, temperature, top_k, top_p, excluded_id, seed, position)

    loop = DecodingLoop(
        tokens_to_logits, propose, 1, alpha, False, eos_id, pad_id, constraints, end_ids=end_ids
    )
    return loop.run(cache, memory, max_lengths, bos_id, prefixes)


def steered(
    tokens_to_logits: TokensToLogits,
    cache: Nest,
    max_lengths: tf.Tensor,
    *,
    choose: Chooser,
    bos_id: tf.Tensor | int,
    eos_id: int,
    pad_id: int,
    alpha: float,
    constraints: Constraints | None,
    end_ids: Sequence[int],
    memory: Nest = (),
    prefixes: tf.Tensor | None = None,
) -> dict[str, tf.Tensor]:
    """Works like `sample`, but asks a Python function for each id, as a server that streams must."""

    def propose(logits: tf.Tensor, position: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
        is_last = position >= tf.gather(max_lengths, index)
        return tf.reshape(tf.numpy_function(choose, [logits, index, is_last], tf.int32), [-1, 1])

    loop = DecodingLoop(
        tokens_to_logits, propose, 1, alpha, False, eos_id, pad_id, constraints, end_ids=end_ids
    )
    return loop.run(cache, memory, max_lengths, bos_id, prefixes)
