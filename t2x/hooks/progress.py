"""Tracks the global step and the training totals. One hook updates them, and the others read them."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import tensorflow as tf

from t2x import estimator
from t2x.data.pipeline.stream import Position, Stream
from t2x.errors import NotFinite, UsageError
from t2x.estimator.types import Coordinator, Hook, RunArgs, RunContext, RunValues, Session
from t2x.run_dir.checkpoints import Checkpoints
from t2x.training.step import TrainStep
from t2x.training.step_outputs import StepFetches, StepOutputs, Totals

_COLLECTION = ("t2x.progress",)
_MAX_UPDATES_WITHOUT_A_STEP = 1000


@dataclass(frozen=True)
class Length:
    """How long to train, in steps or in examples. 0 means no limit."""

    steps: int
    examples: float

    def reached(self, step: int, examples: float) -> bool:
        """Returns whether either limit has been reached."""
        return 0 < self.steps <= step or 0 < self.examples <= examples


class StepLimit(Protocol):
    """Something that must run at a certain step, so a loop of several steps has to end there."""

    def steps_until(self, step: int) -> float:
        """Returns how many steps may be taken from `step`."""


class Progress:
    """The state of training that the hooks of one trainer share.

    Attributes:
        length: When training is complete.
        epoch_size: The number of training examples, if it is known.
        position: The next batch of the training stream.
        positions: Under --shard_data, the position of every worker's stream.
        step: The global step.
        examples: The number of examples that the run has trained on.
        batch_size: The size of a step's whole batch, in the unit of that hparam.
        carried: Under all-reduce, what each worker but the chief carries from batch to batch.
        planned: The number of steps that the current `Session.run` takes.
        totals: The sums over all steps since the session was created.
        triggers: What limits the steps of one `Session.run`.
        stop: Why training should end early, once something has asked for that.
        signal: The number of the signal that interrupted training, or 0.
        is_running: Whether a schedule is inside `Estimator.train`.
        in_session: Whether the schedule has created a session.
    """

    def __init__(self, length: Length, epoch_size: int | None) -> None:
        self.epoch_size, self.position = epoch_size, Position()
        self.positions: list[list[int]] = []
        self.step, self.examples, self.planned, self.batch_size = 0, 0.0, 1, 1
        self.carried: dict[str, np.ndarray] = {}
        self.totals = Totals.filled(0.0, [])
        self.triggers: list[StepLimit] = []
        self.is_running, self._paused_seconds = False, 0.0
        self.restart(length)

    def restart(self, length: Length) -> None:
        """Prepares for a schedule that trains for `length`."""
        self.length, self.stop, self.signal, self.in_session = length, "", 0, False

    @staticmethod
    def of(session: Session) -> "Progress":
        """Returns the progress of a training session."""
        found = session.graph.get_collection(_COLLECTION)
        if not found:
            raise UsageError("A PeriodicHook counts training steps: add it to the training hooks.")
        return found[0]

    @property
    def epoch(self) -> float | None:
        """The number of passes over the training data, if its size is known."""
        return self.examples / self.epoch_size if self.epoch_size else None

    @property
    def is_over(self) -> bool:
        """Whether no more steps should be taken."""
        return bool(self.stop or self.signal or self.length.reached(self.step, self.examples))

    def clock(self) -> float:
        """Returns a time in seconds that stands still during periodic hooks.

        A slow evaluation therefore cannot make a timed save due, or the other way around.
        """
        return time.monotonic() - self._paused_seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stops `clock` for the length of the block."""
        start = time.monotonic()
        try:
            yield
        finally:
            self._paused_seconds += time.monotonic() - start

    def notes(self) -> dict[str, object]:
        """Returns what a checkpoint must record so that the data can resume from here."""
        return {
            "position": [self.position.passes, self.position.batches],
            "examples": self.examples,
            "batch_size": self.batch_size,
            **({"positions": self.positions} if self.positions else {}),
        }


class StepHook(Hook):
    """Fetches each step's outputs into the `Progress`, and refuses a loss that is not finite.

    It also starts the input at the checkpoint's position, and feeds the number of steps that each
    `Session.run` takes. That is the number until the next hook's trigger, at most.

    Args:
        progress: The state to update.
        checkpoints: The run's checkpoints, which record the position in the data.
        step: How a step is divided, and the most steps that one `Session.run` may take.
        batch_size: The hparam. It may count tokens, so it bounds the examples.
        is_asynchronous: Whether other workers advance the global step too.
    """

    def __init__(
        self,
        progress: Progress,
        checkpoints: Checkpoints,
        step: TrainStep,
        batch_size: int,
        is_asynchronous: bool,
    ) -> None:
        self._progress, self._checkpoints = progress, checkpoints
        self._iterations_per_loop, self._parallelism = step.iterations_per_loop, step.parallelism
        self._batch_size = batch_size * step.parallelism.batch_multiple
        self._is_asynchronous = is_asynchronous

    def begin(self) -> None:
        self._fetches = StepFetches.required()
        positions = [] if self._fetches.positions is None else [self._fetches.positions]
        self._request = estimator.SessionRunArgs([self._fetches.packed, *positions])
        self._stream, self._step = Stream.of_graph(), tf.compat.v1.train.get_global_step()
        tf.compat.v1.add_to_collection(_COLLECTION, self._progress)

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        progress, self._updates_without_a_step = self._progress, 0
        progress.step, progress.triggers = int(session.run(self._step)), []
        progress.totals = Totals.filled(0.0, self._fetches.names)
        earlier = [saved for saved in self._checkpoints.all() if saved.step <= progress.step]
        notes = earlier[-1].notes() if earlier else {}
        position, positions = notes.get("position", (0, 0)), notes.get("positions", [])
        if self._parallelism.reads_own_shard and len(positions) == self._parallelism.workers:
            position, progress.positions = positions[self._parallelism.worker], positions
        # With another batch size or number of workers, the same part of a pass has other batches.
        progress.batch_size = size = self._batch_size
        batches = position[1] * notes.get("batch_size", size) // size
        progress.position.passes, progress.position.batches = position[0], batches
        progress.examples = notes.get("examples", 0.0)
        if self._stream:
            session.run(self._stream.initializer)

    def before_run(self, run_context: RunContext) -> RunArgs:
        if self._fetches.loop_steps is None:
            return self._request
        progress, length = self._progress, self._progress.length
        limits = [trigger.steps_until(progress.step) for trigger in progress.triggers]
        if length.steps:
            limits.append(length.steps - progress.step)
        if length.examples:
            limits.append((length.examples - progress.examples) // self._batch_size)
        progress.planned = max(int(min([self._iterations_per_loop, *limits])), 1)
        feeds = {self._fetches.loop_steps: progress.planned}
        return estimator.SessionRunArgs(self._request.fetches, feeds)

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        packed, *positions = (each.tolist() for each in run_values.results)
        outputs = StepOutputs.unpack(packed, self._fetches.names)
        progress, step, totals = self._progress, int(outputs.global_step), outputs.totals
        if not math.isfinite(loss := totals.means["loss"].total):
            terms = [
                k for k, v in totals.means.items() if k != "loss" and not math.isfinite(v.total)
            ]
            others = f", and so {'are' if terms[1:] else 'is'} {', '.join(terms)}" * bool(terms)
            raise NotFinite(f"The loss is {loss} at step {step}{others}.", step)
        steps = step - progress.step
        self._updates_without_a_step = 0 if steps else self._updates_without_a_step + 1
        if self._updates_without_a_step > _MAX_UPDATES_WITHOUT_A_STEP:
            raise UsageError(
                "The model's train_op does not advance the global step. Pass"
                " global_step=tf.compat.v1.train.get_global_step() to the optimizer."
            )
        # The batches of other workers are taken to be the size of this one.
        batches = steps / totals.updates if self._is_asynchronous else 1
        progress.examples += totals.examples * batches
        progress.step, progress.totals = step, progress.totals.plus(totals)
        progress.position.passes = int(outputs.passes)
        progress.position.batches = int(outputs.batches)
        progress.positions = positions[0] if positions else []


class StopHook(Hook):
    """Ends the session when training is over. It runs last, after every hook that may ask to stop."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        self._progress.in_session = True
        if self.should_stop(session, False):
            coord.request_stop()

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        if self.should_stop(run_context.session, run_context.stop_requested):
            run_context.request_stop()

    def should_stop(self, session: Session, requested: bool) -> bool:
        """Returns whether the step just taken was the last. `requested` is another hook's wish."""
        return self._progress.is_over
