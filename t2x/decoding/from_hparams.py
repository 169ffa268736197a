"""Decoding as a run's decode hparams ask for it, for use in `Model.predict`."""

import functools
from typing import Protocol

import tensorflow as tf

from t2x.config.hparams import Values
from t2x.decoding.candidates import gather_columns
from t2x.decoding.constraints import Constraints
from t2x.decoding.loop import Nest
from t2x.decoding.search import TokensToLogits, beam_search, sample, steered

_CUT_COUNTS = ("t2x.cut_counts",)
CHOOSER = ("t2x.chooser",)  # A graph with a `Chooser` in this collection decodes by asking it.


class SpecialIds(Protocol):
    """Any object with a vocabulary's special ids, such as a model's `description`.

    It may also have `end_ids`, a list of further ids that end an output.

    Attributes:
        bos_id: The id that starts a decoder.
        eos_id: The id that ends a text.
        pad_id: The id of padding.
    """

    bos_id: int
    eos_id: int
    pad_id: int


def decode(
    tokens_to_logits: TokensToLogits,
    cache: Nest,
    inputs: tf.Tensor,
    decode_hparams: Values,
    special_ids: SpecialIds,
    seed: tf.Tensor,
    *,
    memory: Nest = (),
) -> dict[str, tf.Tensor]:
    """Decodes an output for each input of a sequence-to-sequence model.

    It calls `sample` if `sampling_temp` is above 0, and otherwise `beam_search`. An output is at most
    `extra_length` ids longer than its input, and at most `max_length` long if that is set. An empty
    input gets an empty output.

    Args:
        tokens_to_logits: The model's step function: see `TokensToLogits`.
        cache: The state before the first step: nested tensors with a row for each example.
        inputs: The source ids, `[batch, length]`, each row with its end id. Only their lengths are
            used.
        decode_hparams: The model's `decode_hparams`.
        special_ids: The model's `description`.
        seed: A seed of shape `[2]` for sampling, such as `Model.seed()`.
        memory: Nested tensors with a row for each example, such as the encoder's output.

    Returns:
        The dict of `beam_search`, which `Model.predict` can return as it is.
    """
    lengths = _count_tokens(inputs, special_ids.pad_id)
    if special_ids.eos_id != special_ids.pad_id:
        lengths -= 1
    max_lengths = tf.where(lengths > 0, lengths + decode_hparams.extra_length, 0)
    search = {"bos_id": special_ids.bos_id, "memory": memory}
    return _search(tokens_to_logits, cache, max_lengths, decode_hparams, special_ids, seed, search)


def continue_prompts(
    tokens_to_logits: TokensToLogits,
    cache: Nest,
    prompts: tf.Tensor,
    decode_hparams: Values,
    special_ids: SpecialIds,
    seed: tf.Tensor,
) -> dict[str, tf.Tensor]:
    """Continues each prompt with a language model, choosing the method as `decode` does.

    The first step is given `eos_id`, because that id precedes each text in a `Text2SelfProblem`. The
    prompt's ids follow one step at a time, and then at most `extra_length` new ones.

    Args:
        tokens_to_logits: The model's step function: see `TokensToLogits`.
        cache: The state before the first step: nested tensors with a row for each example.
        prompts: `[batch, length]`, padded on the right. A prompt stops before its first end id.
        decode_hparams: The model's `decode_hparams`.
        special_ids: The model's `description`.
        seed: A seed of shape `[2]` for sampling, such as `Model.seed()`.

    Returns:
        The dict of `beam_search`. Each output starts with its prompt.
    """
    has_ended = tf.cumsum(tf.cast(tf.equal(prompts, special_ids.eos_id), tf.int32), 1) > 0
    prefixes = tf.where(has_ended, special_ids.pad_id, tf.cast(prompts, tf.int32))
    max_lengths = _count_tokens(prefixes, special_ids.pad_id) + decode_hparams.extra_length
    search = {"bos_id": special_ids.eos_id, "prefixes": prefixes}
    return _search(tokens_to_logits, cache, max_lengths, decode_hparams, special_ids, seed, search)


def complete_prompts(
    tokens_to_logits: TokensToLogits,
    cache: Nest,
    prompts: tf.Tensor,
    decode_hparams: Values,
    special_ids: SpecialIds,
    seed: tf.Tensor,
    *,
    max_positions: int,
) -> dict[str, tf.Tensor]:
    """Decodes a completion for each prompt that a language model has already read.

    It chooses the method as `decode` does, and decodes at most `extra_length` ids. For long prompts
    it is faster than `continue_prompts`, because the model can fill its cache in one call.

    Args:
        tokens_to_logits: The model's step function. The first step is given each prompt's last id.
        cache: The state after all of a prompt's ids but the last, with a row for each example.
        prompts: `[batch, length]`, padded on the left. They may hold end ids.
        decode_hparams: The model's `decode_hparams`.
        special_ids: The model's `description`.
        seed: A seed of shape `[2]` for sampling, such as `Model.seed()`.
        max_positions: The most ids that a prompt and its completion may have together.

    Returns:
        The dict of `beam_search`. The outputs do not include their prompts.
    """
    room = max_positions - _count_tokens(prompts, special_ids.pad_id)
    max_lengths = tf.clip_by_value(room, 0, decode_hparams.extra_length)
    search = {"bos_id": prompts[:, -1]}
    return _search(
        tokens_to_logits, cache, max_lengths, decode_hparams, special_ids, seed, search, prompts
    )


def cut_counts(graph: tf.Graph) -> list[dict[str, tf.Tensor]]:
    """Returns, for each search in `graph`, how many of a batch's outputs reached their limit.

    Each count is a scalar, under the name of the decode hparam that set the limit.
    """
    return [
        counts
        for counts in graph.get_collection(_CUT_COUNTS)
        if all(each.graph is graph and graph.is_fetchable(each.op) for each in counts.values())
    ]


def _search(
    tokens_to_logits: TokensToLogits,
    cache: Nest,
    max_lengths: tf.Tensor,
    hp: Values,
    special_ids: SpecialIds,
    seed: tf.Tensor,
    arguments: dict[str, Nest],
    context: tf.Tensor | None = None,
) -> dict[str, tf.Tensor]:
    """Runs the search that the decode hparams choose, with further keyword `arguments`."""
    if hp.max_length:
        max_lengths = tf.minimum(max_lengths, hp.max_length)
    if choosers := tf.compat.v1.get_collection(CHOOSER):
        search = functools.partial(steered, choose=choosers[0])
    elif hp.sampling_temp:
        search = functools.partial(
            sample,
            seed=seed,
            temperature=hp.sampling_temp,
            top_k=hp.sampling_keep_top_k,
            top_p=hp.top_p,
        )
    else:
        search = functools.partial(
            beam_search,
            beam_size=hp.beam_size,
            return_beams=hp.return_beams,
            early_stopping=hp.early_stopping,
        )
    limits = (hp.min_length, hp.repetition_penalty, hp.no_repeat_ngram_size)
    constraints = None if limits == (0, 1, 0) else Constraints(*limits, context)
    eos_id, pad_id = special_ids.eos_id, special_ids.pad_id
    result = search(
        tokens_to_logits,
        cache,
        max_lengths,
        eos_id=eos_id,
        pad_id=pad_id,
        alpha=hp.alpha,
        constraints=constraints,
        end_ids=[each for each in getattr(special_ids, "end_ids", ()) if each != eos_id],
        **arguments,
    )
    if hp.sampling_temp and hp.return_beams:  # A sample is the only beam.
        result.update(beams=result["outputs"][:, None], beam_scores=result["scores"][:, None])
    if not tf.executing_eagerly():
        _record_cut_counts(result["outputs"], max_lengths, hp.max_length, eos_id)
    return result


def _record_cut_counts(
    outputs: tf.Tensor, max_lengths: tf.Tensor, max_length: int, eos_id: int
) -> None:
    """Leaves the counts in a graph collection, so that what a model predicts stays the same."""
    ends_before = tf.cumsum(tf.cast(tf.equal(outputs, eos_id), tf.int32), 1, exclusive=True)
    is_cut = tf.equal(gather_columns(ends_before, max_lengths), 0) & (max_lengths > 0)
    by_max_length = tf.equal(max_lengths, max_length)
    counts = {
        "max_length": tf.math.count_nonzero(is_cut & by_max_length),
        "extra_length": tf.math.count_nonzero(is_cut & ~by_max_length),
    }
    tf.compat.v1.add_to_collection(_CUT_COUNTS, counts)


def _count_tokens(ids: tf.Tensor, pad_id: int) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(tf.not_equal(ids, pad_id), tf.int32), 1)
