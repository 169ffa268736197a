"""Reports training metrics to the metrics file, TensorBoard, the log and a progress bar."""

import datetime
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from t2x import estimator
from t2x.estimator.types import Coordinator, RunContext, RunValues, Session
from t2x.hooks.progress import Progress
from t2x.hooks.trigger import PeriodicHook
from t2x.system.console import figures, log

if TYPE_CHECKING:
    import rich.progress

# Takes the step, the name of the set and the metrics, and returns the metrics to print.
Record = Callable[[int, str, Mapping[str, float]], dict[str, float]]

_INITIAL_STEPS_LOGGED = 3
_MIN_UPDATES_FOR_ETA = 5
_RUNS_FOR_EXPECTED_TIME = 20
_BAR_SECONDS, _BAR_WIDTH = 0.5, 12
_DISPLAY_NAMES = {
    "steps_per_sec": "steps/s",
    "tokens_per_sec": "tokens/s",
    "cluster_steps_per_sec": "cluster steps/s",
    "cluster_tokens_per_sec": "cluster tokens/s",
    "learning_rate": "rate",
}


class _MetricsWindow:
    """Computes the mean metrics and the speed of the steps since the previous `read`."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._first_reading: tuple[float, float, float] | None = None
        self._remaining_secs: float | None = None
        self._restart()

    def read(self, for_cluster: bool = False) -> dict[str, float]:
        """Returns the metrics of the current window, and starts a new window."""
        progress = self._progress
        seconds = max(progress.clock() - self.time, 1e-9)
        totals = progress.totals.plus(self._totals, sign=-1)
        updates, tokens = totals.updates, totals.tokens
        steps, self._remaining_secs = progress.step - self._step, self.seconds_left()
        self._restart()
        values = {} if progress.epoch is None else {"epoch": progress.epoch}
        for name, mean in totals.means.items():
            if mean.weight:
                values[name] = mean.total / mean.weight
        values["steps_per_sec"] = updates / seconds
        if tokens:
            values["tokens_per_sec"] = totals.local_tokens / seconds
        if for_cluster:
            values["cluster_steps_per_sec"] = steps / seconds
        if for_cluster and tokens:
            values["cluster_tokens_per_sec"] = tokens / updates * steps / seconds
        return values

    def format_line(self, values: dict[str, float]) -> str:
        """Returns a line with the step, `values` and the estimated time left."""
        shown = {_DISPLAY_NAMES.get(name, name): value for name, value in values.items()}
        line = f"step {self._progress.step}  {figures(shown)}"
        if self._remaining_secs:
            line += f"  {datetime.timedelta(seconds=round(self._remaining_secs))} left"
        return line

    def seconds_left(self) -> float | None:
        """Estimates the time left. It ignores the first window, which includes the start-up."""
        progress, length = self._progress, self._progress.length
        done = progress.step if length.steps else progress.examples
        total = length.steps or length.examples
        updates = progress.totals.updates
        self._first_reading = self._first_reading or (progress.clock(), done, updates)
        first_time, first_done, first_updates = self._first_reading
        if not total or done <= first_done or updates - first_updates < _MIN_UPDATES_FOR_ETA:
            return None
        return max(total - done, 0) * (progress.clock() - first_time) / (done - first_done)

    def _restart(self) -> None:
        progress = self._progress
        self.time, self._step = progress.clock(), progress.step
        self._totals = progress.totals


class LogHook(PeriodicHook):
    """Periodically records the mean training metrics. Each of the first steps is recorded too."""

    def __init__(self, record: Record, steps: int, secs: float, for_cluster: bool) -> None:
        super().__init__(steps, secs)
        self._record, self._for_cluster = record, for_cluster

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        super().after_create_session(session, coord)
        self._window, self._num_runs, self._updates = _MetricsWindow(self._progress), 0, 0.0
        self._progress.triggers.append(self)

    def steps_until(self, step: int) -> float:
        """Returns how many steps the next `session.run` may take: one, for the first few runs."""
        return 1 if self._num_runs < _INITIAL_STEPS_LOGGED else float("inf")

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        self._num_runs += 1
        if self._num_runs <= _INITIAL_STEPS_LOGGED or self._trigger.is_due(self._progress.step):
            self._fire(run_context.session)
        if (
            self._num_runs == _RUNS_FOR_EXPECTED_TIME
            and (left := self._window.seconds_left() or 0) > 5
        ):
            time = f"{left:.0f} seconds" if left < 100 else f"{left / 60:,.0f} minutes"
            log.info(f"Training should take about {time}, and the evaluations some more.")

    def fire(self, step: int, session: Session) -> None:
        if self._progress.totals.updates == self._updates:
            return  # Only other workers have moved the step.
        self._updates = self._progress.totals.updates
        values = self._record(step, "train", self._window.read(self._for_cluster))
        if self._num_runs <= _INITIAL_STEPS_LOGGED or not sys.stderr.isatty():
            log.info(self._window.format_line(values))


class ProgressBarHook(estimator.SessionRunHook):
    """Shows a live progress bar if standard error is a terminal."""

    _bar: "rich.progress.Progress | None" = None

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        self.close()
        if not sys.stderr.isatty():
            return
        from rich import console, progress, table

        self._progress = Progress.of(session)
        self._window = _MetricsWindow(self._progress)
        one_line = table.Column(no_wrap=True, overflow="ellipsis")
        text = progress.TextColumn("{task.description}", markup=False, table_column=one_line)
        terminal = console.Console(stderr=True, soft_wrap=False)
        self._bar = progress.Progress(
            progress.BarColumn(_BAR_WIDTH), text, console=terminal, transient=True
        )
        self._task = self._bar.add_task("starting", total=None)
        self._bar.start()

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        if self._bar and self._progress.clock() - self._window.time > _BAR_SECONDS:
            length, values = self._progress.length, self._window.read()
            names = ("epoch", "loss", "steps_per_sec", "tokens_per_sec")
            shown = {name: values[name] for name in names if name in values}
            # Drops values until the line fits the terminal, the least useful one first.
            for name in ("steps_per_sec", "epoch", "tokens_per_sec"):
                if len(self._window.format_line(shown)) + _BAR_WIDTH + 1 > self._bar.console.width:
                    shown.pop(name, None)
            self._bar.update(
                self._task,
                description=self._window.format_line(shown),
                total=length.steps or length.examples or None,
                completed=self._progress.step if length.steps else self._progress.examples,
            )

    def close(self) -> None:
        """Removes the bar and restores the terminal. It is called even if training failed."""
        if self._bar:
            self._bar.stop()
            self._bar = None
