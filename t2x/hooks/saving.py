"""Saves checkpoints that are whole, finite and enough to resume from exactly."""

import contextlib
from typing import Any

import numpy as np
import tensorflow as tf

from t2x import disk, estimator
from t2x.errors import RunError
from t2x.hooks.trigger import PeriodicHook
from t2x.hparams import HParams
from t2x.modeling.fit import weight_names
from t2x.modeling.model import CARRIED
from t2x.run_dir.checkpoints import Checkpoint, Checkpoints


class SaveHook(PeriodicHook, estimator.CheckpointSaverHook):  # type: ignore[name-defined]
    """Derives from Estimator's saver only so that Estimator does not add its own."""

    def __init__(
        self, checkpoints: Checkpoints, hparams: HParams, keep: int, steps: int, secs: float
    ) -> None:
        PeriodicHook.__init__(self, steps, secs)
        self._checkpoints, self._hparams, self._keep = checkpoints, hparams, keep
        self._listeners: list[Any] = []

    def begin(self) -> None:
        self._weights = weight_names()
        self._carried = {each.op.name: each for each in tf.compat.v1.get_collection(CARRIED)}
        savers = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.SAVERS)
        self._saver = savers[0] if savers else tf.compat.v1.train.Saver(sharded=True)

    def after_create_session(self, session: Any, coord: Any) -> None:
        super().after_create_session(session, coord)
        self._last = self._checkpoints.newest()
        if self._last is None:
            self.save(session, initial=True)
        elif self._last.file("npz").exists():
            with np.load(self._last.file("npz"), allow_pickle=False) as saved:
                for name, variable in self._carried.items():
                    # A state that no longer fits, as after a change of batch size, starts anew.
                    with contextlib.suppress(KeyError, ValueError):
                        start = variable.initializer
                        session.run(start, {start.inputs[1]: saved[name]})

    def before_run(self, run_context: Any) -> None:
        return None

    def fire(self, step: int, session: Any) -> None:
        self.save(session)

    def save(self, session: Any, **notes: Any) -> Checkpoint:
        """Saves this step, unless that has been done. `notes` are recorded with it."""

        def write(staged: Checkpoint) -> None:
            self._saver.save(session, str(staged.prefix), write_meta_graph=False, write_state=False)
            # Read back, because the weights may have changed between any check and the save.
            if bad := staged.not_finite(self._weights):
                raise RunError(
                    f"The variable {bad[0]} is not finite at step {staged.step}, so that step was"
                    " not saved. Lower the learning rate, or set the hparam clip_grad_norm."
                )
            if self._carried:
                np.savez(staged.file("npz"), **session.run(self._carried))
            known = {"hparams": self._hparams.values(), "weights": self._weights}
            disk.write_json(staged.file("json"), {**self._progress.notes(), **notes, **known})

        if self._last is None or self._last.step < self._progress.step:
            self._last = self._checkpoints.add(write, self._keep)
            self._trigger.fired(self._progress.step, 0.0)
        return self._last
