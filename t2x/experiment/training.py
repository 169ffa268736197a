"""Runs one task's training: it locks the directory, resumes, trains and reports how the job ended."""

import contextlib
import functools
import re
from collections.abc import Callable, Mapping, Sequence

from t2x import estimator
from t2x.cluster.server import send_job_status
from t2x.cluster.supervision import Supervisor
from t2x.config.options import TrainOptions
from t2x.errors import Interrupted, NotFinite, PeerLost, RunError, UsageError
from t2x.estimator.types import Estimator, Hook, Scores, TrainSpec
from t2x.experiment.inline_evaluation import InlineEvaluation
from t2x.experiment.inputs import TrainInput
from t2x.experiment.replay import USUAL_ADVICE, replay
from t2x.experiment.run_config import RunConfig
from t2x.experiment.run_history import RunHistory, has_trained
from t2x.experiment.training_hooks import TrainingHooks
from t2x.hooks.progress import Length, Progress
from t2x.hooks.signals import saving_on_signals
from t2x.modeling.model_errors import explaining_model_errors
from t2x.modeling.model_fn import BaseModelFn
from t2x.run_dir.callbacks import MetricsCallback
from t2x.run_dir.checkpoints import Checkpoint, Checkpoints
from t2x.run_dir.directory import RunDir
from t2x.run_dir.mlflow import MlflowCallback
from t2x.run_dir.recorder import Recorder
from t2x.run_dir.status import JobStatus
from t2x.system import storage_errors
from t2x.system.console import log

# If the run was already complete, the chief waits this long for a parameter server to start.
_LATE_SERVER_SECONDS = 5.0
_FULL_DISK_ADVICE = (
    "The last checkpoint is whole. Free some space, or lower --keep_checkpoint_max, and run this"
    " again."
)


def task_name(config: RunConfig) -> str:
    """Returns the name under which a trainer locks the run directory and writes its metrics."""
    return config.role.name if config.role else "chief"


class Trainer:
    """Calls `Estimator.train` with a TrainSpec, and does what must happen before and after."""

    def __init__(
        self,
        config: RunConfig,
        model_fn: BaseModelFn,
        hooks: TrainingHooks,
        progress: Progress,
        recorder: Recorder,
        evaluation: InlineEvaluation,
        supervisor: Supervisor,
        job_status: JobStatus,
        history: RunHistory,
        recipe: Mapping[str, str],
    ) -> None:
        self._config, self._role, self._run = config, config.role, RunDir(config.model_dir)
        self._hooks, self._progress, self._recorder = hooks, progress, recorder
        self._evaluation, self._supervisor, self._job_status = evaluation, supervisor, job_status
        self._model_fn, self._history, self._recipe = model_fn, history, recipe
        self._max_examples = progress.length.examples

    def run(
        self, tf_estimator: Estimator, spec: TrainSpec, evaluates: bool, is_test: bool
    ) -> Scores:
        """Trains until the spec's `max_steps`, the last epoch, or a request to stop.

        Args:
            tf_estimator: The Estimator to train.
            spec: The input_fn, step limit, hooks and saving listeners.
            evaluates: Whether to evaluate during training and at its end.
            is_test: Takes one step and evaluates one batch.

        Returns:
            The metrics of the last evaluation, if this task ran one.

        Raises:
            Interrupted: If a signal stopped training, after the step was saved.
        """
        progress = self._progress
        train = functools.partial(
            self._train, tf_estimator, spec, self._hooks.merged_with(spec.hooks)
        )
        length = Length(1, 0) if is_test else Length(spec.max_steps or 0, self._max_examples)
        progress.restart(length)
        self._evaluation.start(evaluates, is_test)
        self._history.check_problem(self._model_fn.problem)
        self._evaluation.evaluator.check_test_data_is_unused()
        # A network file system keeps the locks of a lost node for a while.
        has_nodes = self._role and len({task.host for task in self._role.tasks}) > 1
        patience = self._config.cluster_options.peer_timeout_secs if has_nodes else 0
        lock = self._run.locked(task_name(self._config), self._role is not None, patience)
        with saving_on_signals(progress), lock, self._recorder.recording():
            if self._config.is_chief:
                self._run_as_chief(train)
            elif not self._job_status.is_finished():
                self._supervisor.run(train, progress)
        if progress.signal:
            log.info(f"Stopped at step {progress.step}. Run the same command to go on.")
            raise Interrupted(128 + progress.signal)
        return self._evaluation.scores

    def _train(self, tf_estimator: Estimator, spec: TrainSpec, hooks: Sequence[Hook]) -> None:
        if self._progress.step and not isinstance(spec.input_fn, TrainInput):
            log.warning(
                "The TrainSpec's own input_fn starts from its beginning, so this is not an exact"
                " resume. To resume exactly, give the data as a problem."
            )
        self._progress.is_running = True
        try:
            # StopHook applies max_steps, because Estimator would skip the hooks of a finished run.
            tf_estimator.train(
                spec.input_fn, list(hooks), saving_listeners=list(spec.saving_listeners)
            )
        except NotFinite as error:
            can_replay = isinstance(spec.input_fn, TrainInput) and not self._role
            cause = (
                replay(self._model_fn, self._config, spec.input_fn, error.step)
                if can_replay
                else ""
            )
            raise RunError(
                f"{error} The checkpoints are from before that.\n{cause or USUAL_ADVICE}"
            ) from None
        finally:
            self._progress.is_running = False
            self._hooks.close()

    def _run_as_chief(self, train: Callable[[], None]) -> None:
        """Trains, and keeps status.json current for the other tasks."""
        run, progress = self._run, self._progress
        earlier_status = run.status()
        limits = {**self._job_status.limits, "steps": progress.length.steps}
        has_ended = earlier_status.get("state") == "finished" and earlier_status["limits"] == limits
        is_awaited = bool(self._role) and not self._job_status.is_finished()
        try:
            with storage_errors.explained(_FULL_DISK_ADVICE), explaining_model_errors():
                was_complete = self._resume(has_ended)
                if not was_complete:
                    self._check_can_train(has_ended)
                    run.set_status("training")
                    self._supervisor.run(train, progress) if self._role else train()
                if not progress.signal:
                    self._evaluation.finish()
                self._evaluation.evaluator.prediction.writer.drain()
                if progress.signal:
                    run.set_status("interrupted", step=progress.step)
                    return
                run.set_status("finished", step=progress.step, limits=limits, reason=progress.stop)
        except Exception as error:
            reason = _cause_of(error)
            with contextlib.suppress(OSError):
                # A refused command leaves a run as it found it, unless other tasks wait for it.
                if isinstance(error, UsageError) and not progress.in_session and not is_awaited:
                    run.restore_status(earlier_status)
                else:
                    run.set_status("failed", reason=reason, lost_peer=isinstance(error, PeerLost))
            self._stop_servers(reason, 0)
            raise
        self._log_ending(was_complete)
        self._stop_servers("", _LATE_SERVER_SECONDS if was_complete else 0)

    def _resume(self, has_ended: bool) -> bool:
        """Finds the checkpoint to resume from and runs any evaluation that it missed.

        Args:
            has_ended: Whether the last job finished, and had the same limits as this one.

        Returns:
            True if training is already complete.

        Raises:
            UsageError: If it is complete, but was not the training that this job asks for.
        """
        progress, checkpoints = self._progress, Checkpoints(self._run.path)
        self._run.clear_partial_files()
        if not has_trained(self._run):
            for initial in filter(Checkpoint.is_ours, checkpoints.all()):
                initial.remove()
        newest = checkpoints.newest_restorable()
        checkpoints.roll_back(newest)
        if newest is None:
            return False
        progress.step = newest.step
        is_complete = progress.length.reached(newest.step, newest.notes().get("examples", 0))
        stopping = self._evaluation.stopping
        check = functools.partial(
            self._history.check_is_unchanged, self._model_fn, self._recipe, newest
        )
        if is_complete or has_ended:
            stopped_early = not is_complete and stopping.reason()
            check("--eval_early_stopping_steps" if stopped_early else "--train_steps")
        self._evaluation.catch_up(newest, is_complete, has_ended)
        progress.stop = "" if is_complete else stopping.reason()
        if progress.stop:
            check("--eval_early_stopping_steps")
        return is_complete or bool(progress.stop)

    def _check_can_train(self, has_ended: bool) -> None:
        if has_ended and self._role and self._run.status().get("reason"):
            raise UsageError(
                "This job stopped early, so its other tasks take it to be over. Raise"
                " --eval_early_stopping_steps to train it further, or give a new --output_dir."
            )
        self._model_fn.check_length(self._progress.length.steps)
        self._history.warn_of_changed_data(self._model_fn.problem)

    def _log_ending(self, was_complete: bool) -> None:
        step, reason = self._progress.step, self._progress.stop
        ending = f"stopped early at step {step}: {reason}" if reason else f"finished at step {step}"
        advice = "" if reason else " Raise --train_steps to train further."
        log.info(
            f"This run has already {ending}.{advice}" if was_complete else f"Training {ending}."
        )

    def _stop_servers(self, failure: str, timeout: float) -> None:
        """Sends the job's status to the tasks that only serve, which cannot read status.json."""
        if role := self._role:
            workers = role.trainers[1:]
            serving = [w for w in workers if not self._run.task_file(w.name, "lock").exists()]
            send_job_status(serving, failure, 0)
            send_job_status(role.of_job("ps"), failure, timeout)


def callbacks_of(options: TrainOptions) -> list[MetricsCallback]:
    """Returns the user's callbacks, and the one for --mlflow_uri."""
    for callback in options.callbacks:
        if not isinstance(callback, MetricsCallback):
            raise UsageError(
                f"TrainOptions.callbacks has {callback!r}. Give a t2x.MetricsCallback."
            )
    return [
        *options.callbacks,
        *([MlflowCallback(options.mlflow_uri)] if options.mlflow_uri else []),
    ]


def _cause_of(error: Exception) -> str:
    """Returns an error's message on one line, without the stack traces that TensorFlow puts in it."""
    message = re.split(r"\n\s*(?:Original stack trace|In call to)", str(error))[0]
    lines = [line.strip() for line in message.splitlines() if not re.match(r" +File | {4}", line)]
    text = " ".join(dict.fromkeys(filter(None, lines))) or repr(error)
    return text if len(text) <= 2000 else f"{text[:500]} ... {text[-1500:]}"


def check_train_spec(spec: object) -> None:
    """Raises a UsageError unless `spec` is a TrainSpec."""
    if not isinstance(spec, estimator.TrainSpec):
        raise UsageError(f"train_spec is {spec!r}. Give a t2x.estimator.TrainSpec.")
