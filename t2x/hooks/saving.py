"""Saves checkpoints atomically, with the state that an exact resume needs."""

import contextlib
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2x import estimator
from t2x.cluster.chunked_saver import ChunkedSaver
from t2x.config.hparams import HParams, saved_form
from t2x.config.options import TrainOptions
from t2x.errors import NotFinite, UsageError
from t2x.estimator.batch_spec import recorded_batch_spec
from t2x.estimator.internals import as_saver, checkpoint_name, saver_hook_settings, saver_with
from t2x.estimator.types import Coordinator, RunConfig, RunContext, RunValues, Session
from t2x.hooks.trigger import PeriodicHook, Trigger
from t2x.modeling.model import CARRIED
from t2x.modeling.scaffolds import TrainingRequests, restored_names
from t2x.run_dir.checkpoints import AVERAGE_SUFFIX, Checkpoint, Checkpoints
from t2x.system import storage, url_secrets
from t2x.training.checkpoint_compatibility import weight_names
from t2x.training.variable_selection import is_frozen

_v1 = tf.compat.v1
_DEFAULT_HOURS = 10_000  # The default `keep_checkpoint_every_n_hours` of a Saver and a RunConfig.


class SaveHook(PeriodicHook, estimator.CheckpointSaverHook):
    """Writes the run's checkpoints, with the model's own saver if it has one.

    It derives from Estimator's hook only so that Estimator does not add one.

    Args:
        checkpoints: The run directory's checkpoints.
        hparams: The run's hparams, which are recorded with each checkpoint.
        recipe: Hashes of the code and settings behind the weights, which are recorded too.
        options: When to save, and how many checkpoints to keep.
        config: The RunConfig, for `keep_checkpoint_every_n_hours` and `checkpoint_save_graph_def`.
        is_light: Whether checkpoints after the first leave out the frozen weights.

    Attributes:
        saver_hooks: The TrainSpec's CheckpointSaverHooks for the run directory. This hook follows
            their schedules and calls their listeners, as it does for those of the model.
    """

    def __init__(
        self,
        checkpoints: Checkpoints,
        hparams: HParams,
        recipe: Mapping[str, str],
        options: TrainOptions,
        config: RunConfig,
        is_light: bool = False,
    ) -> None:
        PeriodicHook.__init__(self, options.save_checkpoints_steps, options.save_checkpoints_secs)
        self._checkpoints, self._hparams, self._options = checkpoints, hparams, options
        self._config, self._recipe, self._is_light = config, dict(recipe), is_light
        self.saver_hooks: Sequence[tf.compat.v1.train.CheckpointSaverHook] = ()
        # Estimator.train adds its `saving_listeners` to this attribute.
        self._listeners: list[tf.compat.v1.train.CheckpointSaverListener] = []

    def begin(self) -> None:
        self._weights, self._batch_spec = weight_names(), recorded_batch_spec()
        self._carried = {variable.op.name: variable for variable in _v1.get_collection(CARRIED)}
        requests = TrainingRequests.of_graph()
        self._replaced_hooks = [
            saver_hook_settings(hook) for hook in [*self.saver_hooks, *requests.saver_hooks]
        ]
        self._max_to_keep = self._options.keep_checkpoint_max
        self._keep_every_hours = min(
            each.keep_checkpoint_every_n_hours or _DEFAULT_HOURS
            for each in (self._config, self._options)
        )
        self._choose_saver(requests.saver)
        self._light_saver = self._create_light_saver() if self._is_light else None
        self._all_listeners = self._listeners + [
            listener for hook in self._replaced_hooks for listener in hook.listeners
        ]
        for listener in self._all_listeners:
            listener.begin()

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        super().after_create_session(session, coord)
        progress, self._last_kept_time = self._progress, time.monotonic()
        self._replaced_triggers = [
            Trigger(hook.steps, hook.secs, 1.0, progress.step, progress.clock)
            for hook in self._replaced_hooks
        ]
        progress.triggers += self._replaced_triggers
        graph_file = self._checkpoints.folder / "graph.pbtxt"
        if self._config.checkpoint_save_graph_def and not graph_file.exists():
            storage.write_text(graph_file, str(session.graph.as_graph_def(add_shapes=True)))
        self._last_checkpoint = self._checkpoints.newest()
        if self._last_checkpoint is None:
            self.save(session, initial=True)
        else:
            restore_carried(session, self._last_checkpoint)

    def before_run(self, run_context: RunContext) -> None:
        return None

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        super().after_run(run_context, run_values)
        for trigger in self._replaced_triggers:
            if trigger.is_due(self._progress.step):
                self._fire(run_context.session)
                trigger.fired(self._progress.step, 0.0)

    def end(self, session: Session) -> None:
        super().end(session)
        for listener in self._all_listeners:
            listener.end(session, self._progress.step)

    def fire(self, step: int, session: Session) -> None:
        self.save(session)

    def save(self, session: Session, **notes: Any) -> Checkpoint:
        """Saves the current step unless it is already saved, and returns its checkpoint.

        `notes` are written to the checkpoint's JSON file.
        """

        def write(staged: Checkpoint) -> None:
            with_graph = self._config.checkpoint_save_graph_def
            last = self._last_checkpoint
            base = last and self._light_saver and (last.base() or last)
            if base and self._light_saver:
                self._light_saver.save(session, str(staged.prefix))
            elif self._chunked_saver and not with_graph:
                self._chunked_saver.save(session, str(staged.prefix))
            else:
                self._saver.save(
                    session, str(staged.prefix), write_meta_graph=with_graph, write_state=False
                )
            # Checks the saved file, because other workers may change the variables at any time.
            if not_finite := staged.not_finite(self._weights):
                step = staged.step
                raise NotFinite(f"The variable {not_finite[0]} is not finite at step {step}.", step)
            if self._carried:
                np.savez(staged.file("npz"), **session.run(self._carried) | self._progress.carried)
            metadata = {"hparams": saved_form(self._hparams), "weights": self._weights}
            metadata["recipe"] = self._recipe
            if base:
                metadata["base"] = base.as_base()
            if self._batch_spec:
                metadata["batch_spec"] = self._batch_spec
            storage.write_json(
                staged.file("json"),
                url_secrets.hidden_in({**self._progress.notes(), **notes, **metadata}),
            )

        step = self._progress.step
        if self._last_checkpoint is None or self._last_checkpoint.step < step:
            for listener in self._all_listeners:
                listener.before_save(session, step)
            self._last_checkpoint = self._checkpoints.add(write, self._max_to_keep)
            self._trigger.fired(step, 0.0)
            if time.monotonic() - self._last_kept_time >= self._keep_every_hours * 3600:
                Checkpoints(self._checkpoints.folder / "kept").add(
                    self._last_checkpoint.copy_to, keep=0
                )
                self._last_kept_time = time.monotonic()
            stop_requests = [listener.after_save(session, step) for listener in self._all_listeners]
            if any(stop_requests) and not notes.get("initial"):
                self._progress.stop = (
                    self._progress.stop or "a CheckpointSaverListener asked to stop"
                )
        return self._last_checkpoint

    def _create_light_saver(self) -> ChunkedSaver:
        """Returns a saver for all but the weights that have been frozen since the base was saved."""
        newest, pattern = self._checkpoints.newest(), self._hparams.frozen_variables
        frozen = {checkpoint_name(v) for v in _v1.trainable_variables() if is_frozen(pattern, v)}
        if newest and newest.base():
            frozen -= newest.own_names()
        frozen |= {name + AVERAGE_SUFFIX for name in frozen}
        return ChunkedSaver([v for v in _v1.global_variables() if checkpoint_name(v) not in frozen])

    def _choose_saver(self, scaffold_saver: tf.compat.v1.train.Saver | None) -> None:
        """Uses the model's Saver and its retention limits, or else Estimator's default Saver."""
        restore_saver = scaffold_saver or _v1.get_collection(_v1.GraphKeys.SAVERS)[0]
        model_saver = scaffold_saver
        for hook in self._replaced_hooks:
            if os.path.basename(hook.prefix) != "model.ckpt":
                raise UsageError(
                    "A CheckpointSaverHook for the run directory cannot have its own"
                    " checkpoint_basename. Leave that out, or give the hook another checkpoint_dir."
                )
            model_saver = as_saver(hook.saver) or model_saver
        self._saver = model_saver or restore_saver
        has_only_variables = not (model_saver or _v1.get_collection(_v1.GraphKeys.SAVEABLE_OBJECTS))
        is_chunked = has_only_variables and self._config.num_ps_replicas
        self._chunked_saver = ChunkedSaver(_v1.global_variables()) if is_chunked else None
        if model_saver is None:
            return
        names, step = restored_names(model_saver), _v1.train.get_global_step()
        if step.op.name not in names:
            raise UsageError(
                "The model's scaffold.saver or CheckpointSaverHook does not save the global step, so"
                " the run could not resume. Add tf.compat.v1.train.get_global_step() to its saver."
            )
        if missing := sorted(set(restored_names(restore_saver).values()) - set(names.values())):
            raise UsageError(
                f"The saver of the CheckpointSaverHook does not save {missing[0]}, so the run could"
                " not resume. Give the same saver as scaffold.saver."
            )
        if self._max_to_keep == TrainOptions.keep_checkpoint_max:
            self._max_to_keep = model_saver.saver_def.max_to_keep
        self._keep_every_hours = min(
            self._keep_every_hours,
            model_saver.saver_def.keep_checkpoint_every_n_hours or _DEFAULT_HOURS,
        )
        if names[step.op.name] != "global_step":  # t2x reads a checkpoint's step under this name.
            self._saver = saver_with(model_saver, "global_step", step)


def restore_carried(session: Session, checkpoint: Checkpoint, prefix: str = "") -> None:
    """Sets the state of `Model.carried` to what a checkpoint holds under `prefix` and its names."""
    if not checkpoint.file("npz").exists():
        return
    with np.load(checkpoint.file("npz"), allow_pickle=False) as saved:
        for variable in session.graph.get_collection(CARRIED):
            # State whose shape changed, as with a new batch size, keeps its initial value.
            with contextlib.suppress(KeyError, ValueError):
                initializer = variable.initializer
                session.run(initializer, {initializer.inputs[1]: saved[prefix + variable.op.name]})
