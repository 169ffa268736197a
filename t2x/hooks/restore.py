"""Hooks that resume a run from its checkpoint, or warm-start a new one."""

from collections.abc import Callable, Sequence

from t2x import estimator
from t2x.config.hparams import saved_form
from t2x.config.options import TrainOptions
from t2x.estimator.types import Coordinator, RunConfig, Session
from t2x.hooks.progress import Progress
from t2x.modeling.model_fn import BaseModelFn
from t2x.modeling.scaffolds import TrainingRequests, only_variables_saved_by_name
from t2x.pretrained.loading import load_weights
from t2x.run_dir.checkpoints import Checkpoints, find_checkpoint, local_source
from t2x.run_dir.recorder import Recorder
from t2x.system.console import log
from t2x.training.checkpoint_compatibility import changed_hparams, check_compatible
from t2x.training.id_matching import Axes, IdChange, Shapes, id_changes, indexed_axes
from t2x.training.warm_start import lora_scale, warm_start


class RestoreHook(estimator.SessionRunHook):
    """On the chief, checks that the newest checkpoint fits the model, or sets initial weights.

    `on_session` is called once the variables have their values. Until then the run directory still
    describes the earlier job, so a command that is refused changes nothing.
    """

    def __init__(
        self,
        checkpoints: Checkpoints,
        model_fn: BaseModelFn,
        config: RunConfig,
        options: TrainOptions,
        on_session: Callable[[], None],
    ) -> None:
        self._checkpoints, self._model_fn, self._config = checkpoints, model_fn, config
        self._options, self._on_session = options, on_session

    def begin(self) -> None:
        hparams = self._model_fn.hparams
        if newest := self._checkpoints.newest():
            with only_variables_saved_by_name(TrainingRequests.of_graph().saver):
                check_compatible(newest, hparams, reads_averages=False)
            changes = changed_hparams(newest.notes().get("hparams", {}), hparams)
            log.info("; ".join([f"Resuming from step {newest.step}", *changes]) + ".")
            return
        if hparams.pretrained_from:
            load_weights(hparams, self._model_fn.problem)
        if source := self._options.warm_start_from:
            changed = id_changes(self._model_fn.problem)
            checkpoint = find_checkpoint(local_source(source), source)
            pattern = self._options.warm_start_vars
            warm_start(
                checkpoint, pattern, changed, self._find_axes, lora_scale(saved_form(hparams))
            )

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        self._on_session()

    def _find_axes(self, change: IdChange, here: Shapes, saved: Shapes) -> Axes:
        grown = self._model_fn.shapes_with_one_more(change.size_name, self._config)
        return indexed_axes(change, here, saved, grown)


class TruncateMetricsHook(estimator.SessionRunHook):
    """Removes this task's metrics for steps after the restored one, which will be run again."""

    def __init__(self, recorder: Recorder, sets: Sequence[str]) -> None:
        self._recorder, self._sets = recorder, sets

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        self._recorder.rewind(Progress.of(session).step, self._sets)
