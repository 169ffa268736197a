"""Decides when periodic hooks run: logging, summaries, saving, evaluation and profiling."""

import math
import time
from collections.abc import Callable

from t2x import estimator
from t2x.estimator.types import Coordinator, RunArgs, RunContext, RunValues, Session
from t2x.hooks.progress import Progress


class Trigger:
    """Becomes due when the step crosses a multiple of `steps`, or `secs` after it last fired.

    After a callback it waits long enough to keep callbacks under `max_time_share` of the time.
    """

    def __init__(
        self, steps: int, secs: float, max_time_share: float, step: int, clock: Callable[[], float]
    ) -> None:
        self._steps, self._secs, self._max_time_share, self._clock = (
            steps,
            secs,
            max_time_share,
            clock,
        )
        self.fired(step, 0.0)

    def fired(self, step: int, seconds: float) -> None:
        """Restarts the trigger after a callback at `step` that took `seconds`."""
        now = self._clock()
        self.last_step = step
        self._next_step = step + self.steps_until(step)
        self._next_time = now + self._secs if self._secs else math.inf
        self._earliest_time = now + seconds * (1 / self._max_time_share - 1)

    def hasten(self, secs: float) -> None:
        """Makes the next callback due after `secs` at the latest."""
        self._next_time = min(self._next_time, self._clock() + secs)

    def steps_until(self, step: int) -> float:
        """Returns the number of steps from `step` to the next multiple of `steps`."""
        return self._steps - step % self._steps if self._steps else math.inf

    def is_due(self, step: int) -> bool:
        """Returns whether the callback should run at `step`."""
        now = self._clock()
        return (step >= self._next_step or now >= self._next_time) and now >= self._earliest_time


class PeriodicHook(estimator.SessionRunHook):
    """A training hook that calls `fire` every N steps or seconds, whichever comes first.

    Subclass it and override `fire`. It fires once more when training ends, if any step was taken
    since the last call. Time spent in periodic hooks, such as evaluation, is not counted.

    Args:
        every_steps: Fires when the global step crosses a multiple of this. 0 disables it.
        every_secs: Fires after this many seconds of training. 0 disables it.
        max_time_share: The largest fraction of the time to spend in `fire`, above 0 and at most 1.
            After a slow call, the next one is delayed to stay under it.

    Raises:
        UsageError: When the session is created, if the hook is not used as a training hook.
    """

    def __init__(
        self, every_steps: int = 0, every_secs: float = 0.0, max_time_share: float = 1.0
    ) -> None:
        self._trigger_args = every_steps, every_secs, max_time_share

    def fire(self, step: int, session: Session) -> None:
        """Does the hook's work. Subclasses must override it.

        Args:
            step: The global step after the latest update.
            session: The training session, which can be used to read variables.
        """
        raise NotImplementedError(f"{type(self).__name__} must define fire(self, step, session).")

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        self._progress = progress = Progress.of(session)
        self._trigger = Trigger(*self._trigger_args, progress.step, progress.clock)
        progress.triggers.append(self._trigger)

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        if self._trigger.is_due(self._progress.step):
            self._fire(run_context.session)

    def end(self, session: Session) -> None:
        if self._progress.step != self._trigger.last_step:
            self._fire(session)

    def _fire(self, session: Session) -> None:
        step, start = self._progress.step, time.monotonic()
        with self._progress.paused():
            self.fire(step, session)
        self._trigger.fired(step, time.monotonic() - start)


class PeriodicFetchHook(PeriodicHook):
    """A periodic hook that adds fetches or run options to the training step itself.

    Subclasses set `_request`, and read the results from `_run_values` in `fire`. The hook decides
    before a step whether it will be due after it.
    """

    _request: RunArgs | None = None
    _run_values: RunValues

    def before_run(self, run_context: RunContext) -> RunArgs | None:
        progress = self._progress
        next_step = progress.step + progress.planned
        self._requested = self._request is not None and (
            self._trigger.is_due(next_step) or next_step == progress.length.steps
        )
        return self._request if self._requested else None

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        if self._requested:
            self._run_values = run_values
            self._fire(run_context.session)

    def end(self, session: Session) -> None:
        """Does nothing, because there is no further step to fetch from."""
