"""Writes the `tf.compat.v1.summary` ops that a model has made."""

from typing import Any

import tensorflow as tf

from t2x import estimator
from t2x.hooks.trigger import ObservingHook
from t2x.run_dir.events import Summary
from t2x.run_dir.recorder import Recorder


class SummaryHook(ObservingHook):
    """Fetches them with the step, when due."""

    def __init__(self, recorder: Recorder, steps: int, secs: float) -> None:
        super().__init__(steps, secs)
        self._recorder, self._is_on = recorder, bool(steps or secs)

    def begin(self) -> None:
        summaries = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.SUMMARIES)
        # Estimator adds one for the loss, which the log already has as a mean.
        own = [each for each in summaries if each.op.name.rstrip("_0123456789") != "loss"]
        self._request = estimator.SessionRunArgs(own) if own and self._is_on else None

    def fire(self, step: int, session: Any) -> None:
        for serialized in self._seen.results:
            self._recorder.events("train").summary(step, Summary.FromString(serialized))
