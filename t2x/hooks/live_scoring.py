"""Scores a trainer's own shard of the training data, on the weights in its live session."""

import contextlib
from typing import Any

import tensorflow as tf

from t2x.console import figures, log
from t2x.data.problem import Reading
from t2x.data.stream import one_pass
from t2x.hooks.trigger import PeriodicHook
from t2x.inference.scorer import Tally
from t2x.modeling.model_fn import build_spec
from t2x.modeling.recipe import Outlets, Recipe
from t2x.run_dir.recorder import Recorder


class LiveScoreHook(PeriodicHook):
    """Adds the model's evaluation mode to the training graph, with an iterator of its own."""

    def __init__(
        self,
        recipe: Recipe,
        config: Any,
        shard: Reading,
        recorder: Recorder,
        steps: int,
        batches: int,
    ) -> None:
        super().__init__(steps)
        self._recipe, self._config, self._shard = recipe, config, shard
        self._recorder, self._batches = recorder, batches

    def begin(self) -> None:
        recipe, before = self._recipe, len(tf.compat.v1.local_variables())
        with tf.device("/cpu:0"):
            batches = one_pass(recipe.problem, "train", recipe.hparams, self._shard)
            iterator = tf.compat.v1.data.make_initializable_iterator(batches.take(self._batches))
            features, labels = iterator.get_next()
        spec = build_spec(recipe, features, labels, "eval", self._config)
        self._tally = Tally(spec, Outlets.of_graph())
        own = tf.compat.v1.local_variables()[before:]
        self._reset = [iterator.initializer, *(variable.initializer for variable in own)]

    def fire(self, step: int, session: Any) -> None:
        session.run(self._reset)
        losses = []
        with contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                losses.append(session.run(self._tally.add)[0])
        values = self._tally.result(session, losses)
        self._recorder.record(step, "eval_train", values)
        log.info(f"eval_train at step {step}: {figures(values)}")
