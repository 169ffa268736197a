"""The one mechanism behind logging, summaries, saving, evaluation and profiling."""

import math
import time
from collections.abc import Callable
from typing import Any

from t2x import estimator
from t2x.hooks.progress import Progress


class Trigger:
    """Due when the step crosses a multiple of `steps`, or `secs` after it last fired."""

    def __init__(
        self, steps: int, secs: float, share: float, step: int, clock: Callable[[], float]
    ) -> None:
        self._steps, self._secs, self._share, self._clock = steps, secs, share, clock
        self.fired(step, 0.0)

    def fired(self, step: int, seconds: float) -> None:
        """Starts over, after a callback that took `seconds`."""
        now = self._clock()
        self.last_step = step
        self._next_step = step + self.steps_until(step)
        self._next_time = now + self._secs if self._secs else math.inf
        self._rested = now + seconds * (1 / self._share - 1)

    def steps_until(self, step: int) -> float:
        """From `step` to the next multiple."""
        return self._steps - step % self._steps if self._steps else math.inf

    def is_due(self, step: int) -> bool:
        """Whether to fire at `step`."""
        now = self._clock()
        return (step >= self._next_step or now >= self._next_time) and now >= self._rested


class PeriodicHook(estimator.SessionRunHook):  # type: ignore[name-defined]
    """A training hook that calls `fire` every so many steps or seconds, whichever comes first.

    It fires once more at the end, if steps were taken since. Seconds are those spent training.

    Args:
        every_steps: 0 for not by steps.
        every_secs: 0 for not by time.
        max_time_share: After a call, wait long enough to keep calls under this share of the time.
    """

    def __init__(
        self, every_steps: int = 0, every_secs: float = 0.0, max_time_share: float = 1.0
    ) -> None:
        self._every = every_steps, every_secs, max_time_share

    def fire(self, step: int, session: Any) -> None:
        """Does the hook's job, after the update that brought the global step to `step`."""
        raise NotImplementedError(f"{type(self).__name__} must define fire(self, step, session).")

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._progress = progress = Progress.of(session)
        self._trigger = Trigger(*self._every, progress.step, progress.clock)
        progress.triggers.append(self._trigger)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._trigger.is_due(self._progress.step):
            self._fire(run_context.session)

    def end(self, session: Any) -> None:
        if self._progress.step != self._trigger.last_step:
            self._fire(session)

    def _fire(self, session: Any) -> None:
        step, start = self._progress.step, time.monotonic()
        with self._progress.paused():
            self.fire(step, session)
        self._trigger.fired(step, time.monotonic() - start)


class ObservingHook(PeriodicHook):
    """Asks something of the step itself, so it must know beforehand that it will be due."""

    _request: Any = None
    _seen: Any = None

    def before_run(self, run_context: Any) -> Any:
        progress = self._progress
        coming = progress.step + progress.planned
        self._asked = self._request is not None and (
            self._trigger.is_due(coming) or coming == progress.length.steps
        )
        return self._request if self._asked else None

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._asked:
            self._seen = run_values
            self._fire(run_context.session)

    def end(self, session: Any) -> None:
        """There is no step left to observe."""
