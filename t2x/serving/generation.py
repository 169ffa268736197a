"""Chooses each token of a chat model's replies, so that every request has its own settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from t2x.config.hparams import Values
from t2x.data.problem import Problem
from t2x.decoding.candidates import sampled_ids


@dataclass
class Reply:
    """The settings of one reply, and what has been generated for it.

    Attributes:
        temperature: As the decode hparam `sampling_temp`.
        top_k: As `sampling_keep_top_k`.
        top_p: As the decode hparam.
        seed: As the decode hparam.
        max_tokens: The most tokens to generate.
        stops: Texts that end the reply, and are left out of it.
        listener: Called with each new piece of text, and at the end with None. It may be None itself.
        ids: The ids so far.
        text: What the listener has been given.
        finish_reason: "stop" or "length" once it has ended.
        is_cancelled: Whether its client has gone.
    """

    temperature: float
    top_k: int
    top_p: float
    seed: int
    max_tokens: int
    stops: Sequence[str] = ()
    listener: Callable[[str | None], object] | None = None
    ids: list[int] = field(default_factory=list)
    text: str = ""
    finish_reason: str = ""
    is_cancelled: bool = False

    @staticmethod
    def of(settings: Values) -> "Reply":
        """Returns a reply with the run's decode hparams."""
        limit = min(filter(None, [settings.extra_length, settings.max_length]), default=0)
        sampling = settings.sampling_temp, settings.sampling_keep_top_k, settings.top_p
        return Reply(*sampling, settings.seed, limit)

    def cancel(self) -> None:
        """Ends the reply at its next token."""
        self.is_cancelled = True

    def restart(self) -> None:
        """Prepares to generate the same ids again. The listener gets only what is new to it."""
        if not (self.listener and self.finish_reason):
            self.ids, self.finish_reason = [], ""

    def show(self, text: str) -> None:
        """Passes on as much of the whole text so far as later tokens cannot change."""
        assert self.listener
        if ends := [place for stop in self.stops if (place := text.find(stop)) >= 0]:
            text, self.finish_reason = text[: min(ends)], "stop"
        elif not self.finish_reason:
            text = text.rstrip("\ufffd")  # A character may span tokens.
            starts = (stop[:size] for stop in self.stops for size in range(1, len(stop)))
            text = text[: len(text) - max(map(len, filter(text.endswith, starts)), default=0)]
        if piece := text[len(self.text) :]:
            self.text += piece
            self.listener(piece)
        if self.finish_reason:
            self.listener(None)


class ReplyChooser:
    """A `Chooser` for the decoding loop. Set `replies` to those of a batch before it is run."""

    def __init__(self, problem: Problem, as_text: Callable[[list[int]], str]) -> None:
        self.replies: Sequence[Reply] = ()
        self._description, self._as_text = problem.describe(), as_text

    def __call__(self, logits: np.ndarray, rows: np.ndarray, is_last: np.ndarray) -> np.ndarray:
        replies = [self.replies[row] for row in rows]
        return np.array(list(map(self._next_id, replies, logits, is_last)), np.int32)

    def _next_id(self, reply: Reply, logits: np.ndarray, is_last: bool) -> int:
        description, chosen = self._description, self._description.eos_id
        if reply.finish_reason or reply.is_cancelled:
            return chosen
        if is_last or len(reply.ids) >= reply.max_tokens:
            reply.finish_reason = "length"
        elif (chosen := self._pick(reply, logits)) in description.end_ids:
            reply.finish_reason = "stop"
        else:
            reply.ids.append(chosen)
        if reply.listener:
            reply.show(self._as_text(reply.ids))
        return chosen

    def _pick(self, reply: Reply, logits: np.ndarray) -> int:
        pad_id = self._description.pad_id
        if not reply.temperature:
            return int(np.argmax(logits[:pad_id]))  # A chat model's padding is its last id.
        # This is the seed that the decoder has for its first batch.
        seed = tf.constant([(reply.seed % 2**31) << 32, 1], tf.int64)
        settings = reply.temperature, reply.top_k, reply.top_p
        return int(
            sampled_ids(tf.constant(logits[None]), *settings, pad_id, seed, len(reply.ids))[0, 0]
        )
