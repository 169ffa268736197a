"""Queues requests, and runs them through the decoder in batches on one thread."""

import collections
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.data.thresholds import Thresholds
from t2x.data.types import Decoded
from t2x.decoding.from_hparams import cut_counts
from t2x.errors import RunError, UsageError
from t2x.estimator.internals import function_nodes
from t2x.inference.decoder import Decoder
from t2x.inference.records import as_plain
from t2x.inference.sessions import LocalRunConfig
from t2x.modeling.model_errors import ModelError, cause_of
from t2x.modeling.model_fn import BaseModelFn
from t2x.modeling.scaffolds import ancestors
from t2x.run_dir.checkpoints import Checkpoint
from t2x.serving.file_guard import guarding_files
from t2x.serving.generation import ReplyChooser
from t2x.serving.instances import Instance, Reader, Refusal
from t2x.system.console import log

# Running one more batch takes about as long as this many more tokens in another would.
_BATCH_OVERHEAD_TOKENS = 48


@dataclass(eq=False)
class Job:
    """One request. `done` gets the step that answered once all have their records, or a `Refusal`."""

    instances: list[Instance]
    answered: int = 0
    done: Future[int] = field(default_factory=Future)


_Item = tuple[Job, Instance]


class Engine:
    """Holds the model. Whatever waits while one batch runs goes into the next ones.

    An answer does not depend on its batch, apart from rounding. Only t2x's own models are trusted to
    ignore padding, so for others a batch has inputs of one shape. Their first such batch is also run
    one input at a time, and if that changes an answer, so is every later one.

    Attributes:
        decoder: The prediction graph.
        reader: Makes the instances of a job.
        step: The step of the checkpoint in use, or None if none could be loaded.
        waiting: The number of inputs that have been accepted and not yet answered.
        streams: Whether `Reply` steers the model's outputs.
        on_batch: Called with the size of each batch.
    """

    def __init__(
        self, model_fn: BaseModelFn, config: LocalRunConfig, max_queue: int, max_input_tokens: int
    ) -> None:
        self.problem, settings = model_fn.problem, model_fn.decode_hparams
        self._max_queue = max_queue
        self._chooser = None
        if getattr(self.problem.describe(), "task", "") == "chat":
            if settings.return_beams or (settings.beam_size > 1 and not settings.sampling_temp):
                raise UsageError(
                    "Replies are served without beams. Give --decode_hparams=beam_size=1."
                )
            encoder = self.problem.composition.encoder  # type: ignore[attr-defined]
            self._chooser = ReplyChooser(self.problem, encoder.output_text)
        self.decoder = Decoder(model_fn, config, self._chooser)
        self.reader = Reader(self.decoder, max_input_tokens)
        self._refuse_reading_files()
        generates = bool(cut_counts(self.decoder.inference.graph))
        self.streams = bool(self._chooser) and generates
        # A search takes many passes, beside which padding matters far less.
        self._tokens_per_unit = 16 if generates else 1
        is_built_in = model_fn.model.__module__.startswith("t2x.models.")
        self._may_pad = self._is_verified = is_built_in
        # A sample's random numbers depend on its place in the batch.
        is_alone = settings.get("sampling_temp") and not self.streams
        self._batch_size = 1 if is_alone else model_fn.decode_batch_size
        self.step: int | None = None
        self.waiting = 0
        self.on_batch: Callable[[int], object] = lambda size: None
        self._queue: list[Job] = []
        self._arrival, self._weights = threading.Condition(), threading.Lock()
        threading.Thread(target=self._work, daemon=True, name="t2x-engine").start()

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

    @contextlib.contextmanager
    def reserving(self, count: int) -> Iterator[None]:
        """Counts some instances as waiting while they are read, or refuses them."""
        self._admit(count)
        try:
            yield
        finally:
            self._admit(-count)

    def submit(self, job: Job) -> None:
        """Puts a job in the queue, or raises a `Refusal` if that is full."""
        with self._arrival:
            self._admit(len(job.instances))
            self._queue.append(job)
            self._arrival.notify()

    def _admit(self, count: int) -> None:
        with self._arrival:
            if count > 0 and self.waiting and self.waiting + count > self._max_queue:
                raise Refusal(
                    503, f"Over {self._max_queue:,} instances would wait. Try again soon."
                )
            self.waiting += count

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
                while (
                    self._queue and sum(len(job.instances) for job in jobs) < 2 * self._batch_size
                ):
                    jobs.append(self._queue.pop(0))
            try:
                with self._weights:  # One checkpoint answers a whole request.
                    for batch in self._batches(jobs):
                        self._answer(batch)
            except BaseException as error:  # Without this thread, every later request would hang.
                for job in jobs:
                    self._end(job, _refusal(error))

    def _batches(self, jobs: list[Job]) -> Iterator[list[_Item]]:
        groups = collections.defaultdict[str, list[_Item]](list)
        for job in jobs:
            for each in job.instances:
                if each.features is None:
                    self._finish(job, each, {"outputs": ""})
                else:
                    groups["" if self._may_pad and each.tokens else each.shapes].append((job, each))
        for group in groups.values():
            group.sort(key=lambda item: item[1].tokens)
            lengths = [each.tokens // self._tokens_per_unit for _, each in group]
            yield from (group[part] for part in divide(lengths, self._batch_size))

    def _answer(self, batch: list[_Item]) -> None:
        batch = [(job, each) for job, each in batch if not job.done.done()]
        if 0 < len(batch) <= self._batch_size:
            try:
                records = self._decode([each for _, each in batch])
                if batch[1:] and not (self._is_verified or self.streams):
                    records = self._verified(
                        records, [self._decode([each])[0] for _, each in batch]
                    )
                for item, record in zip(batch, records, strict=True):
                    self._finish(*item, record)
                return
            except Exception as error:  # It belongs to one request, which must not fail the others.
                if not batch[1:]:
                    return self._end(batch[0][0], _refusal(error))
        for job, each in batch:
            each.reply.restart()
            self._answer([(job, each)])

    def _decode(self, batch: list[Instance]) -> list[Decoded]:
        if self.step is None:
            raise Refusal(503, "The checkpoint could not be loaded. See the server's log.")
        features = self.reader.batch_of(batch)
        if self._chooser:
            self._chooser.replies = [each.reply for each in batch]
        self.on_batch(len(batch))
        with guarding_files([each.given.raw for each in batch], self.problem.assets):
            records = self.decoder.decode_batch(features)
        if len(records) != len(batch):
            raise RunError(f"The model gave {len(records)} outputs for {len(batch)} inputs.")
        return records

    def _verified(self, together: list[Decoded], alone: list[Decoded]) -> list[Decoded]:
        outputs = [[_numbers_and_rest(record) for record in each] for each in (together, alone)]
        # Copies of one input would agree even if the model mixed them.
        self._is_verified = any(not _agree(each, outputs[1][0]) for each in outputs[1])
        if not all(map(_agree, *outputs)):
            log.warning(
                "The model's answers depend on their batch, so it gets one input at a time."
            )
            self._batch_size = 1
        return alone

    def _finish(self, job: Job, instance: Instance, record: Decoded) -> None:
        instance.record, job.answered = record, job.answered + 1
        if job.answered == len(job.instances):
            self._end(job, None)

    def _end(self, job: Job, refusal: Refusal | None) -> None:
        if job.done.done():
            return
        self._admit(-len(job.instances))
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


def _numbers_and_rest(record: Decoded) -> tuple[list[float], list[Any]]:
    values = tf.nest.flatten(as_plain({k: v for k, v in record.items() if k != "inputs"}))
    return [v for v in values if isinstance(v, float)], [
        v for v in values if not isinstance(v, float)
    ]


def _agree(first: tuple[list[float], list[Any]], second: tuple[list[float], list[Any]]) -> bool:
    is_alike = first[1] == second[1] and len(first[0]) == len(second[0])
    return is_alike and np.allclose(first[0], second[0], 1e-4, 1e-4)


def _refusal(error: BaseException) -> Refusal:
    """Blames the request for what its values can cause. The model's source stays in the server."""
    cause = error.__cause__ if isinstance(error, ModelError) else error
    if isinstance(error, Refusal):
        return error
    if isinstance(cause, UsageError | ValueError | TypeError | tf.errors.InvalidArgumentError):
        said = cause_of(cause) if isinstance(cause, tf.errors.OpError) else str(cause)[:600]
        return Refusal(400, f"An instance does not fit the model. {said}")
    log.warning(f"A request failed with {type(error).__name__}: {error}")
    return Refusal(500, "The model failed. See the server's log.")
