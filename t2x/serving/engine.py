"""Queues requests, and runs them through the decoder in batches on one thread."""

import collections
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.data.input_reader import Input
from t2x.data.thresholds import Thresholds
from t2x.data.types import Arrays, Decoded
from t2x.decoding.from_hparams import cut_counts
from t2x.errors import UsageError
from t2x.estimator.internals import function_nodes
from t2x.inference import composite
from t2x.inference.decoder import Decoder
from t2x.inference.records import as_plain
from t2x.inference.sessions import LocalRunConfig
from t2x.modeling.model_errors import ModelError, cause_of
from t2x.modeling.model_fn import BaseModelFn
from t2x.modeling.scaffolds import ancestors
from t2x.run_dir.checkpoints import Checkpoint
from t2x.serving.generation import Reply, ReplyChooser
from t2x.serving.instances import FileGuard, Refusal, inputs_of
from t2x.system.console import log

# Running one more batch takes about as long as this many more tokens in another would.
_BATCH_OVERHEAD_TOKENS = 48


@dataclass(eq=False)
class Job:
    """One request's inputs on their way through the model.

    Attributes:
        inputs: The inputs.
        shapes: For each, the types and shapes of its features, or None if it has nothing to predict.
        tokens: For each, the number of its tokens, or 0 if it is no text.
        replies: For each, the settings of its reply. Only a chat model uses them.
        records: The decoded records so far, by their place.
        done: Gets the step that answered once `records` is complete, or a `Refusal`.
    """

    inputs: list[Input]
    shapes: list[str | None]
    tokens: list[int]
    replies: list[Reply]
    records: dict[int, Decoded] = field(default_factory=dict)
    done: Future[int] = field(default_factory=Future)


_Item = tuple[Job, int]


class Engine:
    """Holds the model. Whatever waits while one batch runs goes into the next ones.

    An answer does not depend on its batch, apart from rounding. Only t2x's own models are trusted to
    ignore padding, so for others a batch has inputs of one shape. Their first such batch is also run
    one input at a time, and if that changes an answer, so is every later one.

    Attributes:
        decoder: The prediction graph.
        step: The step of the checkpoint in use, or None if none could be loaded.
        waiting: The number of inputs that have been accepted and not yet answered.
        streams: Whether `Reply` steers the model's outputs.
        on_batch: Called with the size of each batch.
    """

    def __init__(
        self, model_fn: BaseModelFn, config: LocalRunConfig, max_queue: int, max_input_tokens: int
    ) -> None:
        self.problem, settings = model_fn.problem, model_fn.decode_hparams
        self._max_queue, self._max_input_tokens = max_queue, max_input_tokens
        self._chooser = None
        if getattr(self.problem.describe(), "task", "") == "chat":
            if settings.return_beams or (settings.beam_size > 1 and not settings.sampling_temp):
                raise UsageError(
                    "Replies are served without beams. Give --decode_hparams=beam_size=1."
                )
            encoder = self.problem.composition.encoder  # type: ignore[attr-defined]
            self._chooser = ReplyChooser(self.problem, encoder.output_text)
        self.decoder = Decoder(model_fn, config, self._chooser)
        self._refuse_reading_files()
        self.streams = bool(self._chooser and cut_counts(self.decoder.inference.graph))
        is_built_in = model_fn.model.__module__.startswith("t2x.models.")
        self._may_pad = self._is_verified = is_built_in
        # A sample's random numbers depend on its place in the batch.
        is_alone = settings.get("sampling_temp") and not self.streams
        self._batch_size = 1 if is_alone else model_fn.decode_batch_size
        self._cuts_inputs = self.problem.input_limit(model_fn.hparams)
        self.step: int | None = None
        self.waiting = 0
        self.on_batch: Callable[[int], object] = lambda size: None
        self._queue: list[Job] = []
        self._arrival, self._weights = threading.Condition(), threading.Lock()
        self._encoding = threading.Lock()  # A problem need not be safe for threads.
        threading.Thread(target=self._work, daemon=True, name="t2x-engine").start()

    @property
    def is_busy_encoding(self) -> bool:
        """Whether `read` would have to wait for another thread."""
        return self._encoding.locked()

    def load(self, checkpoint: Checkpoint, thresholds: Thresholds | None) -> None:
        """Takes other weights between two batches. Requests wait meanwhile."""
        self.decoder.inference.check_compatible(checkpoint)
        with self._weights:
            try:
                self.decoder.inference.restore(checkpoint)
            except BaseException:
                self.step = None  # The weights may be partly old and partly new.
                raise
            self.step, self.problem.thresholds = checkpoint.step, thresholds

    def read(self, instances: list[Any]) -> Job:
        """Encodes each instance by itself, so that a bad one is refused before it joins a batch."""
        self._check_room(len(instances))
        shapes: list[str | None] = []
        tokens: list[int] = []
        try:
            with self._encoding, FileGuard.around(instances, self.problem.assets):
                inputs = inputs_of(self.problem, instances)
                for each in inputs:
                    features = None if each.raw is None else self.decoder.encode([each.raw])
                    shapes.append(None if features is None else _shapes(features))
                    tokens.append(self._count_tokens(features))
        except Refusal:
            raise
        except Exception as error:  # A problem may fail in any way on what it does not expect.
            cause = (
                error if isinstance(error, UsageError) else f"It does not fit the model: {error!r}"
            )
            where = f"Instance {len(shapes)}: " if shapes else ""
            raise Refusal(400, f"{where}{cause}"[:600]) from error
        return Job(inputs, shapes, tokens, [Reply.of(self.decoder.decode_hparams) for _ in inputs])

    def submit(self, job: Job) -> None:
        """Puts a job in the queue, or raises a `Refusal` if that is full."""
        with self._arrival:
            self._check_room(len(job.inputs))
            self.waiting += len(job.inputs)
            self._queue.append(job)
            self._arrival.notify()

    def _check_room(self, count: int) -> None:
        if self.waiting and self.waiting + count > self._max_queue:
            raise Refusal(
                503, f"Over {self._max_queue:,} instances would be waiting. Try again soon."
            )

    def _count_tokens(self, features: Arrays) -> int:
        is_text = isinstance(features, dict) and self.problem.has_text_inputs
        shapes = [np.shape(each) for each in features.values()] if is_text else []
        count = max((shape[1] for shape in shapes if shape[1:]), default=0)
        count = min(count, self._cuts_inputs or count)
        if count > self._max_input_tokens:
            limit = self._max_input_tokens
            raise Refusal(
                413, f"A text has {count:,} tokens, and the limit is {limit:,}. Split it."
            )
        return count

    def _refuse_reading_files(self) -> None:
        inference = self.decoder.inference
        with inference.graph.as_default():
            ops = ancestors(tf.nest.flatten(inference.spec.predictions, expand_composites=True))
        kinds = {op.type for op in ops} | {node.op for node in function_nodes(inference.graph)}
        features = tf.nest.flatten(inference.features, expand_composites=True)
        if "ReadFile" in kinds and any(each.dtype == tf.string for each in features):
            raise UsageError(
                "The model reads files as it predicts, so a request could make it read any. Have it take"
                ' the contents, which a client sends as {"b64": ...}.'
            )

    def _work(self) -> None:
        while True:
            with self._arrival:
                self._arrival.wait_for(lambda: self._queue)
                jobs = [self._queue.pop(0)]
                while self._queue and sum(len(job.inputs) for job in jobs) < 2 * self._batch_size:
                    jobs.append(self._queue.pop(0))
            with self._weights:  # One checkpoint answers a whole request.
                items = [(job, n) for job in jobs for n in range(len(job.inputs))]
                for job, n in items:
                    if job.shapes[n] is None:
                        self._finish(job, n, {"outputs": ""})
                for batch in self._batches([each for each in items if each[0].shapes[each[1]]]):
                    self._answer(batch)

    def _batches(self, items: list[_Item]) -> Iterator[list[_Item]]:
        groups = collections.defaultdict[str | None, list[_Item]](list)
        for job, n in items:
            groups[None if self._may_pad and job.tokens[n] else job.shapes[n]].append((job, n))
        for group in groups.values():
            group.sort(key=lambda item: item[0].tokens[item[1]])
            # Generating takes far longer than reading, and then padding hardly matters.
            is_one_pass = not cut_counts(self.decoder.inference.graph)
            lengths = [job.tokens[n] * is_one_pass for job, n in group]
            yield from (group[part] for part in divide(lengths, self._batch_size))

    def _answer(self, batch: list[_Item]) -> None:
        if not (batch := [(job, n) for job, n in batch if not job.done.done()]):
            return
        try:
            if self.step is None:
                raise Refusal(503, "The checkpoint could not be loaded. See the server's log.")
            records = self._decode(batch)
            if batch[1:] and not (self._is_verified or self.streams):
                records = self._verified(records, [self._decode([each])[0] for each in batch])
        except Exception as error:  # It belongs to one request, which must not fail the others.
            for job, n in batch:
                if batch[1:]:
                    job.replies[n].restart()
                    self._answer([(job, n)])
                else:
                    self._end(job, _refusal(error))
            return
        for (job, n), record in zip(batch, records, strict=True):
            self._finish(job, n, record)

    def _decode(self, batch: list[_Item]) -> list[Decoded]:
        with self._encoding:
            features = self.decoder.encode([job.inputs[n].raw for job, n in batch])
        if self._chooser:
            self._chooser.replies = [job.replies[n] for job, n in batch]
        self.on_batch(len(batch))
        records = self.decoder.decode_batch(features)
        if len(records) != len(batch):
            raise ModelError(f"The model gave {len(records)} outputs for {len(batch)} inputs.")
        return records

    def _verified(self, together: list[Decoded], alone: list[Decoded]) -> list[Decoded]:
        outputs = [[_numbers_and_rest(record) for record in each] for each in (together, alone)]
        # Copies of one input would agree even if the model mixed them.
        self._is_verified = any(not _agree(each, outputs[1][0]) for each in outputs[1])
        if not all(map(_agree, *outputs)):
            log.warning(
                "The model's answers depend on their batch, so it gets one input at a time."
            )
            self._batch_size, self._is_verified = 1, False
        return alone

    def _finish(self, job: Job, n: int, record: Decoded) -> None:
        job.records[n] = record
        if len(job.records) == len(job.inputs):
            self._end(job, None)

    def _end(self, job: Job, refusal: Refusal | None) -> None:
        with self._arrival:
            self.waiting -= len(job.inputs)
        if refusal:
            job.done.set_exception(refusal)
        else:
            job.done.set_result(self.step or 0)


def divide(lengths: Sequence[int], most: int) -> list[slice]:
    """Divides sorted lengths into batches of at most `most`, with the least work including padding."""
    best = [(0, 0)]  # For the first n lengths: the least work, and where their last batch starts.
    for end, length in enumerate(lengths, 1):
        starts = range(max(end - most, 0), end)
        best.append(
            min((best[n][0] + _BATCH_OVERHEAD_TOKENS + (end - n) * length, n) for n in starts)
        )
    parts, end = list[slice](), len(lengths)
    while end:
        parts.insert(0, slice(best[end][1], end))
        end = best[end][1]
    return parts


def _shapes(features: Arrays) -> str:
    """Describes the names, types and sizes in a batch, which must be equal for it to join another."""
    if isinstance(features, dict):
        return str({name: _shapes(each) for name, each in features.items()})
    if isinstance(features, list | tuple):
        return str(list(map(_shapes, features)))
    arrays = map(np.asarray, composite.components(features).values())
    return str([(each.dtype.kind, each.shape) for each in arrays])


def _numbers_and_rest(record: Decoded) -> tuple[list[float], list[Any]]:
    values = tf.nest.flatten(as_plain({k: v for k, v in record.items() if k != "inputs"}))
    return [v for v in values if isinstance(v, float)], [
        v for v in values if not isinstance(v, float)
    ]


def _agree(first: tuple[list[float], list[Any]], second: tuple[list[float], list[Any]]) -> bool:
    is_alike = first[1] == second[1] and len(first[0]) == len(second[0])
    return is_alike and np.allclose(first[0], second[0], 1e-4, 1e-4)


def _refusal(error: Exception) -> Refusal:
    """Blames the request for what its values can cause. The model's source stays in the server."""
    cause = error.__cause__ if isinstance(error, ModelError) else error
    if isinstance(error, Refusal):
        return error
    if isinstance(cause, UsageError | ValueError | TypeError | tf.errors.InvalidArgumentError):
        said = cause_of(cause) if isinstance(cause, tf.errors.OpError) else str(cause)[:600]
        return Refusal(400, f"An instance does not fit the model. {said}")
    log.warning(f"A request failed with {type(error).__name__}: {error}")
    return Refusal(500, "The model failed. See the server's log.")
