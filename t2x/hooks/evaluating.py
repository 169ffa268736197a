"""Evaluation during training, and early stopping."""

from collections.abc import Callable
from pathlib import Path

from t2x.config.options import EvalOptions
from t2x.estimator.types import Coordinator, Session
from t2x.hooks.saving import SaveHook
from t2x.hooks.trigger import PeriodicHook
from t2x.run_dir.best import Best, Goal
from t2x.run_dir.checkpoints import Checkpoint
from t2x.run_dir.metrics import RunMetrics


class EarlyStopping:
    """Decides from the metrics files of all tasks whether training should stop.

    Attributes:
        waits_past: No decision is made until a later step than this has been evaluated.
    """

    def __init__(self, run: Path, options: EvalOptions) -> None:
        self._run, self._metrics, self._options = run, RunMetrics(run), options
        self.waits_past = -1

    def reason(self) -> str:
        """Returns the reason to stop training, or an empty string if it should continue."""
        patience = self._options.eval_early_stopping_steps
        if not patience:
            return ""
        goal, delta = Goal.of(self._options), self._options.eval_early_stopping_metric_delta
        records = goal.comparable(self._metrics.evaluations(), Best.read(self._run))
        if not records or records[-1]["step"] <= self.waits_past:
            return ""
        stalled_steps = goal.steps_without_improvement(records, delta)
        if stalled_steps < patience:
            return ""
        return f"{goal.set_name} {goal.metric} has not improved for {stalled_steps} steps"


class EvaluateHook(PeriodicHook):
    """Periodically saves a checkpoint and evaluates it in a separate session."""

    def __init__(
        self,
        saver: SaveHook,
        evaluate: Callable[[Checkpoint], None],
        stopping: EarlyStopping,
        options: EvalOptions,
        steps: int,
    ) -> None:
        super().__init__(steps, options.eval_secs, options.eval_time_share)
        self._saver, self._evaluate, self._stopping = saver, evaluate, stopping
        self._first_secs = options.first_eval_secs

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        super().after_create_session(session, coord)
        if self._first_secs and not self._progress.step:
            self._trigger.hasten(self._first_secs)

    def fire(self, step: int, session: Session) -> None:
        # `evaluate` is saved with the checkpoint, so a resumed run redoes an interrupted evaluation.
        checkpoint = self._saver.save(session, evaluate=True)
        if not self._progress.signal:
            self._evaluate(checkpoint)
            self._progress.stop = self._progress.stop or self._stopping.reason()

    def end(self, session: Session) -> None:
        if not self._progress.signal:  # An interruption must add no evaluation to the history.
            super().end(session)


class EarlyStopHook(PeriodicHook):
    """Applies early stopping to the metrics that a separate evaluator task writes."""

    def __init__(self, stopping: EarlyStopping) -> None:
        super().__init__(every_secs=0.5, max_time_share=0.02)
        self._stopping = stopping

    def fire(self, step: int, session: Session) -> None:
        self._progress.stop = self._progress.stop or self._stopping.reason()
