"""The decoding loop behind beam search, greedy decoding and sampling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from t2x.decoding.candidates import IMPOSSIBLE, gather_columns
from t2x.decoding.constraints import Constraints, penalized, repeating_ngrams
from t2x.layers import computation

# Tensors in any nesting of lists, tuples and dicts that tf.nest accepts.
Nest: TypeAlias = Any
Step: TypeAlias = Callable[[tf.Tensor, tf.Tensor, Nest, Nest], tuple[tf.Tensor, Nest]]

# A graph with a number in this collection runs on a CPU with so many threads, and is not exported.
STEP_THREADS = ("t2x.step_threads",)
_NOT_FORCED = -1


class Beams(NamedTuple):
    """Hypotheses, best first. `ids` is `[batch, beam_size, length]`, and `scores` lacks the length."""

    ids: tf.Tensor
    scores: tf.Tensor


class _Unfinished(NamedTuple):
    """The examples that are still being decoded. `index` is their row in the original batch."""

    index: tf.Tensor
    alive: Beams
    ended: Beams
    memory: Nest


@dataclass(frozen=True)
class DecodingLoop:
    """Extends hypotheses one position at a time. An example leaves the batch once it is finished.

    Attributes:
        tokens_to_logits: The model's step function.
        propose: Maps the logits, the position and each example's row in the original batch to
            candidate ids, `[rows, candidates]`.
        beam_size: The number of hypotheses to keep for each example.
        alpha: The exponent of the length penalty.
        all_beams: Whether to go on until no ended hypothesis can be beaten, not only the best one.
        eos_id: The id that ends a hypothesis.
        pad_id: The id that fills the outputs. It is never chosen, unless it equals `eos_id`.
        constraints: What the hypotheses must avoid, if anything.
        early_stopping: Whether to judge an alive hypothesis as if its next id were the end id.
        end_ids: Further ids that end a hypothesis. The outputs have `eos_id` in their place.
    """

    tokens_to_logits: Step
    propose: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]
    beam_size: int
    alpha: float
    all_beams: bool
    eos_id: int
    pad_id: int
    constraints: Constraints | None
    early_stopping: bool = False
    end_ids: Sequence[int] = ()

    def run(
        self,
        cache: Nest,
        memory: Nest,
        max_lengths: tf.Tensor,
        bos_id: tf.Tensor | int,
        prefixes: tf.Tensor | None,
    ) -> dict[str, tf.Tensor]:
        """Decodes a batch. `beam_search` describes the arguments and the result."""
        max_lengths, beam_size = tf.cast(max_lengths, tf.int32), self.beam_size
        memory = tf.nest.map_structure(tf.convert_to_tensor, memory)
        batch_size, length = tf.size(max_lengths), tf.reduce_max(max_lengths) + 1
        forced_ids = self._forced_ids(prefixes, max_lengths, length)
        is_prefix = tf.not_equal(forced_ids, _NOT_FORCED) & tf.not_equal(forced_ids, self.eos_id)
        prefix_lengths = tf.reduce_sum(tf.cast(is_prefix, tf.int32), 1)
        threads = max(tf.compat.v1.get_collection(STEP_THREADS), default=1)

        def advance(position: tf.Tensor, now: _Unfinished, cache: Nest, results: Beams) -> Nest:
            last_ids = tf.reshape(now.alive.ids[:, :, position], [-1])
            with replace(computation.current(), threads=threads).active():
                logits, cache = self.tokens_to_logits(last_ids, position, cache, now.memory)
            forced = tf.repeat(tf.gather(forced_ids[:, position], now.index), beam_size)
            logits, banned = self._constrain(logits, now, position, prefix_lengths)
            allowed = logits if banned is None else tf.where(banned, IMPOSSIBLE, logits)
            proposed = self.propose(allowed, position, now.index)
            candidates = self._candidates(logits, banned, proposed, forced[:, None])
            alive, ended, parents = self._extend(now, *candidates, position + 1)
            results = Beams(
                *map(tf.tensor_scatter_nd_update, results, [now.index[:, None]] * 2, ended)
            )
            can_improve = self._can_improve(
                alive, ended, position, tf.gather(max_lengths, now.index)
            )
            kept = tf.cast(tf.where(can_improve)[:, 0], tf.int32)
            rows = tf.reshape(tf.gather(parents, kept) + kept[:, None] * beam_size, [-1])
            now = _gather_rows(_Unfinished(now.index, alive, ended, now.memory), kept)
            if beam_size > 1:
                return position + 1, now, _gather_rows(cache, rows), results
            # With one beam, the cache needs no copy until an example ends.
            is_whole = tf.reduce_all(can_improve)
            cache = _gather_rows_unless(is_whole, cache, rows)
            return position + 1, now, cache, results

        # Inside the loop, each hypothesis has the start id in front of it.
        shape = [batch_size, beam_size, length + 1]
        empty = Beams(tf.fill(shape, self.pad_id), tf.fill(shape[:2], IMPOSSIBLE))
        start_ids = tf.reshape(tf.cast(bos_id, tf.int32), [-1, 1, 1])
        one_beam = Beams(
            tf.where(tf.equal(tf.range(length + 1), 0), start_ids, empty.ids),
            tf.one_hot(tf.zeros([batch_size], tf.int32), beam_size, 0.0, IMPOSSIBLE),
        )
        start = (
            tf.constant(0),
            _Unfinished(tf.range(batch_size), one_beam, empty, memory),
            _gather_rows(cache, tf.repeat(tf.range(batch_size), beam_size)),
            empty,
        )
        *_, results = tf.while_loop(
            lambda position, now, *_: tf.size(now.index) > 0,
            advance,
            start,
            shape_invariants=tf.nest.map_structure(_any_shape_of_same_rank, start),
            parallel_iterations=1,
        )
        ids, scores = results.ids[:, :, 1:], results.scores
        best = {"outputs": ids[:, 0], "scores": scores[:, 0]}
        return {**best, "beams": ids, "beam_scores": scores} if self.all_beams else best

    def _forced_ids(
        self, prefixes: tf.Tensor | None, max_lengths: tf.Tensor, length: tf.Tensor
    ) -> tf.Tensor:
        """Returns `[batch, length]`: the id that each position must have, or `_NOT_FORCED`."""
        forced = _NOT_FORCED
        if prefixes is not None:
            prefixes = tf.cast(prefixes, tf.int32)[:, :length]
            padding = [[0, 0], [0, length - tf.shape(prefixes)[1]]]
            prefixes = tf.pad(prefixes, padding, constant_values=self.pad_id)
            forced = tf.where(tf.equal(prefixes, self.pad_id), _NOT_FORCED, prefixes)
        return tf.where(tf.range(length) >= max_lengths[:, None], self.eos_id, forced)

    def _constrain(
        self, logits: tf.Tensor, now: _Unfinished, position: tf.Tensor, prefix_lengths: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Returns the logits with any penalty, and a mask of the ids that must not come next."""
        if (constraints := self.constraints) is None:
            return logits, None
        examples, size = tf.repeat(now.index, self.beam_size), tf.shape(logits)[1]
        history = tf.reshape(now.alive.ids[:, :, : position + 1], [-1, position + 1])
        if constraints.context is not None:
            context = tf.cast(tf.gather(constraints.context, examples), tf.int32)
            context = tf.where(tf.equal(context, self.pad_id), -1, context)
            history = tf.concat([context, history[:, 1:]], 1)
        is_short = position < constraints.min_length + tf.gather(prefix_lengths, examples)
        banned = is_short[:, None] & self._is_end(tf.range(size))
        if constraints.no_repeat_ngram_size:
            banned |= repeating_ngrams(history, constraints.no_repeat_ngram_size, size)
        return penalized(logits, history, constraints.repetition_penalty), banned

    def _candidates(
        self, logits: tf.Tensor, banned: tf.Tensor | None, proposed: tf.Tensor, forced: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each row's possible next ids and their log-probabilities, `[rows, candidates]`."""
        is_forced = tf.not_equal(forced, _NOT_FORCED)
        ids = tf.where(is_forced, forced, proposed)
        chosen, highest = gather_columns(logits, ids), tf.reduce_max(logits, 1, keepdims=True)
        # On a CPU, tf.nn.log_softmax takes several times as long. Once nothing else needs the logits,
        # their memory is used again.
        with tf.control_dependencies([chosen]):
            total = tf.reduce_sum(tf.exp(logits - highest), 1, keepdims=True)
        log_probs = chosen - highest - tf.math.log(total)
        # A prefix is given, so it adds nothing to the score.
        log_probs = tf.where(is_forced & tf.not_equal(ids, self.eos_id), 0.0, log_probs)
        is_excluded = is_forced & (tf.range(tf.shape(ids)[1]) > 0)  # A forced id counts once.
        if banned is not None:
            is_excluded |= ~is_forced & gather_columns(banned, ids)
        if self.pad_id != self.eos_id:
            is_excluded |= tf.equal(ids, self.pad_id)
        if self.end_ids:
            ids = tf.where(self._is_end(ids) & ~is_forced, self.eos_id, ids)
        return ids, tf.where(is_excluded, IMPOSSIBLE, log_probs)

    def _is_end(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.reduce_any(tf.equal(ids[..., None], [self.eos_id, *self.end_ids]), -1)

    def _extend(
        self, now: _Unfinished, next_ids: tf.Tensor, log_probs: tf.Tensor, length: tf.Tensor
    ) -> tuple[Beams, Beams, tf.Tensor]:
        """Returns the alive and the ended hypotheses of `length` ids, and the alive ones' parents."""
        beam_size, batch_size = self.beam_size, tf.size(now.index)
        totals = tf.reshape(tf.reshape(now.alive.scores, [-1, 1]) + log_probs, [batch_size, -1])
        # A full beam must stay alive however many hypotheses end here.
        width = (2 + len(self.end_ids)) * beam_size
        totals, top = tf.math.top_k(totals, width if beam_size > 1 else 1)
        parents = top // tf.shape(next_ids)[1]
        next_ids = gather_columns(tf.reshape(next_ids, [batch_size, -1]), top)
        is_new = tf.equal(tf.range(tf.shape(now.alive.ids)[2]), length)
        ids = tf.where(is_new, next_ids[..., None], gather_columns(now.alive.ids, parents))
        has_ended = tf.equal(next_ids, self.eos_id) & (totals > IMPOSSIBLE / 2)

        scores, top = tf.math.top_k(tf.where(has_ended, IMPOSSIBLE, totals), beam_size)
        alive, parents = Beams(gather_columns(ids, top), scores), gather_columns(parents, top)

        scores = tf.where(has_ended, totals / self._length_penalty(length), IMPOSSIBLE)
        scores, top = tf.math.top_k(tf.concat([now.ended.scores, scores], 1), beam_size)
        ended = Beams(gather_columns(tf.concat([now.ended.ids, ids], 1), top), scores)
        return alive, ended, parents

    def _can_improve(
        self, alive: Beams, ended: Beams, position: tf.Tensor, max_lengths: tf.Tensor
    ) -> tf.Tensor:
        """Returns, for each example, whether an alive hypothesis might still change the result."""
        score_to_beat, best_alive = ended.scores[:, -1 if self.all_beams else 0], alive.scores[:, 0]
        length = position + 2 if self.early_stopping else max_lengths + 1
        upper_bound = best_alive / self._length_penalty(length)
        return (
            (upper_bound > score_to_beat) & (best_alive > IMPOSSIBLE / 2) & (position < max_lengths)
        )

    def _length_penalty(self, length: tf.Tensor) -> tf.Tensor:
        return ((5 + tf.cast(length, tf.float32)) / 6) ** self.alpha


def _gather_rows(structure: Nest, rows: tf.Tensor) -> Nest:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), structure)


def _gather_rows_unless(condition: tf.Tensor, structure: Nest, rows: tf.Tensor) -> Nest:
    if not (tensors := tf.nest.flatten(structure)):
        return structure
    chosen = tf.cond(condition, lambda: tensors, lambda: _gather_rows(tensors, rows))
    return tf.nest.pack_sequence_as(structure, tf.nest.flatten(chosen))


def _any_shape_of_same_rank(tensor: tf.Tensor) -> tf.TensorShape:
    return tf.TensorShape([None] * tensor.shape.rank)
