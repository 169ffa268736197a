"""`t2x.T2TExperiment`: holds the Estimator and its specs, and has a method for each schedule."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator

import tensorflow as tf

from t2x import registry
from t2x.cluster.server import serve, start_server
from t2x.config.hparams import HParams
from t2x.config.options import Settings
from t2x.data.problem import Problem
from t2x.errors import UsageError
from t2x.estimator.types import Estimator, EvalSpec, Hook, Scores, TrainSpec
from t2x.experiment.checkpoint_watcher import watch_checkpoints
from t2x.experiment.debugging import run_eagerly
from t2x.experiment.evaluation import TRAINING_DATA, Evaluator
from t2x.experiment.prediction import CheckpointJob
from t2x.experiment.run_config import RunConfig
from t2x.experiment.training import Trainer, callbacks_of, check_train_spec
from t2x.modeling.model_errors import ModelError, explaining_model_errors
from t2x.run_dir.checkpoints import Checkpoint
from t2x.run_dir.choice import checkpoint_to_predict_with, held_checkpoint
from t2x.run_dir.directory import RunDir
from t2x.run_dir.metrics import MetricsFile
from t2x.run_dir.recorder import Recorder
from t2x.run_dir.status import JobStatus
from t2x.system.console import show

_Method = Callable[["T2TExperiment"], Scores]


def _schedule(method: _Method) -> _Method:
    """Registers a method as a schedule.

    A parameter server serves under any schedule, so that one command line suits a whole cluster.
    """

    @functools.wraps(method)
    def schedule(experiment: "T2TExperiment") -> Scores:
        if experiment.run_config.task_type == "ps":
            return experiment._serve()
        if method.__name__ != "run_std_server":
            experiment._read_specs()
        try:
            with explaining_model_errors():
                return method(experiment)
        except ModelError as error:
            if experiment._settings.train.verbose:
                show("".join(traceback.format_exception(error.__cause__)))
            raise

    return registry.register_schedule(schedule)


class T2TExperiment:
    """Holds a run's Estimator and specs, and runs its schedules. `t2x.create_experiment` makes it.

    Each schedule is a method, and returns the last metrics that it computed. It reads `train_spec`
    and `eval_spec` when it starts, so a spec that you assign before then takes effect.

    **The `TrainSpec`** has the problem's training data, repeated without end, and `train_steps` as
    its `max_steps`, where None means no limit. Training also stops if the batches run out. The
    default frequency of evaluation is fixed when the experiment is created, and a later change to
    `max_steps` does not alter it. A run that trains on an `input_fn` of your own does not resume
    exactly, because that input starts again from its beginning, and t2x warns of it.

    **The `EvalSpec`** reads the set named `eval`, and its scores are also recorded under the spec's
    `name`. Its `steps` limit every evaluation set. Its `exporters` run after each evaluation, and
    write to `export/NAME`. `continuous_eval` waits `start_delay_secs` before it begins.
    `throttle_secs` is the least time between the starts of two evaluations, but the last checkpoint
    is always evaluated. t2x's own spec has no delays. One of yours replaces the options
    `eval_steps` and `hooks`, and has Estimator's defaults of `steps=100`, `start_delay_secs=120`
    and `throttle_secs=600`. If the problem has metrics of decoded outputs, its `input_fn` must
    return a `tf.data.Dataset`, because each evaluation reads it twice.

    **t2x's own hooks** are in `train_spec.hooks`. You can remove those that only report, which are
    `OverviewHook`, `LogHook`, `ProgressBarHook`, `SummaryHook`, `ProfileHook` and `LiveScoreHook`.
    A spec that has some of t2x's hooks but lacks another one is refused, and a spec that has none
    gets them all. Whatever their order in the spec, t2x's hooks run first, then yours, and
    `StopHook` last. If you add a `CheckpointSaverHook` for the run directory, t2x saves on its
    schedule and calls its listeners.

    **The continuous schedules** that wait for checkpoints run in another process than training. One
    that is slower than training skips to the newest checkpoint, and always handles the last. On a
    cluster, every task runs the schedule. Only the task that evaluates gets scores back, and the
    job ends with the first call that finishes training, so a schedule of yours that trains in
    stages is for a single process.

    Attributes:
        run_config: The Estimator's RunConfig.
        server: This task's `tf.distribute.Server` on a cluster, and otherwise None.
        hparams: The run's hparams, which are frozen.
        problem: The prepared `Problem`. On a task that only serves, this and the next three are None.
        estimator: The `tf.estimator.Estimator` that trains.
        train_spec: The `TrainSpec`: the input_fn, step limit, hooks and saving listeners.
        eval_spec: The `EvalSpec`: the input_fn, steps, hooks, exporters and delays.
    """

    def __init__(
        self,
        settings: Settings,
        run_config: RunConfig,
        hparams: HParams | None,
        *,
        job_status: JobStatus | None = None,
        server: tf.distribute.Server | None = None,
        problem: Problem | None = None,
        estimator: Estimator | None = None,
        train_spec: TrainSpec | None = None,
        eval_spec: EvalSpec | None = None,
        trainer: Trainer | None = None,
        evaluator: Evaluator | None = None,
    ) -> None:
        self.run_config, self.server = run_config, server
        self.hparams, self.problem = hparams, problem
        self.train_spec: TrainSpec = train_spec
        self.eval_spec: EvalSpec = eval_spec
        self.estimator = self._estimator = estimator
        self._settings, self._job_status = settings, job_status
        self._trainer, self._evaluator_or_none = trainer, evaluator

    @property
    def train_hooks(self) -> tuple[Hook, ...] | None:
        """The hooks of `train_spec`. Assigning to it changes that spec."""
        return self.train_spec and self.train_spec.hooks

    @train_hooks.setter
    def train_hooks(self, hooks: tuple[Hook, ...]) -> None:
        self.train_spec = self.train_spec._replace(hooks=tuple(hooks))

    @property
    def eval_hooks(self) -> tuple[Hook, ...] | None:
        """The hooks of `eval_spec`. Assigning to it changes that spec."""
        return self.eval_spec and self.eval_spec.hooks

    @eval_hooks.setter
    def eval_hooks(self, hooks: tuple[Hook, ...]) -> None:
        self.eval_spec = self.eval_spec._replace(hooks=tuple(hooks))

    def run(self) -> object:
        """Runs the schedule that the experiment was created with, and returns its result."""
        return registry.SCHEDULES[self._settings.run.schedule](self)

    def close(self) -> None:
        """Frees the sessions that are kept for evaluation and decoding."""
        if self._evaluator_or_none:
            self._evaluator.close()

    @_schedule
    def train(self) -> Scores:
        """Trains, and evaluates only if early stopping or --export_saved_model needs it."""
        return self._train(evaluates=False)

    @_schedule
    def train_and_evaluate(self) -> Scores:
        """Trains, and evaluates every --local_eval_frequency steps and at the end."""
        return self._train(evaluates=True)

    @_schedule
    def continuous_train_and_eval(self) -> Scores:
        """Does the same as train_and_evaluate."""
        return self.train_and_evaluate()

    @_schedule
    def train_eval_and_decode(self) -> Scores:
        """Runs train_and_evaluate, and then decode."""
        job = self._evaluator.prediction.job()
        return {**self.train_and_evaluate(), **self._once("decoder", job)}

    @_schedule
    def test(self) -> Scores:
        """Takes one training step and evaluates one batch, to show that everything runs."""
        return self._train(evaluates=True, is_test=True)

    @_schedule
    def debug(self) -> Scores:
        """Runs the model eagerly on one batch, so that print and breakpoint() work. It writes nothing.

        It calls `build`, `loss`, the gradient and `predict` on the next batch of training, with the
        newest checkpoint or that of --checkpoint_path, if the run has one.

        Returns:
            What `loss` returned, and the "model", "features", "labels", "gradients" and "predictions".
        """
        which = self._settings.decode.checkpoint_path
        return run_eagerly(self._evaluator.model_fn, RunDir(self.run_config.model_dir), which)

    @_schedule
    def evaluate(self) -> Scores:
        """Scores one checkpoint on every evaluation set."""
        job = functools.partial(self._evaluator.evaluate, is_final=True, is_visitor=True)
        return self._once("evaluator", job)

    @_schedule
    def evaluate_on_train_data(self) -> Scores:
        """Scores one checkpoint on the training data."""
        return self._once("evaluator_train", self._score_training_data)

    @_schedule
    def decode(self) -> Scores:
        """Decodes --decode_from_file, or else --decode_split (eval), with the best checkpoint."""
        return self._once("decoder", self._evaluator.prediction.job())

    @_schedule
    def continuous_eval(self) -> Scores:
        """Runs evaluate on each new checkpoint, until training ends."""
        if not self._evaluates_here():
            return {}
        evaluator, spec = self._evaluator, self.eval_spec
        of_trainer = MetricsFile(RunDir(self.run_config.model_dir).path, "chief")

        def evaluate(checkpoint: Checkpoint, is_last: bool) -> Scores:
            # Outside a cluster, a trainer that evaluates is the one whose data chooses best/.
            is_visitor = not self.run_config.role and any(
                record["set"] == "eval" for record in of_trainer.evaluations()
            )
            return evaluator.evaluate(checkpoint, recorder, is_final=is_last, is_visitor=is_visitor)

        with self._recording("evaluator") as recorder:
            scores = self._watch(evaluate, spec.start_delay_secs, spec.throttle_secs)
            if self._status.is_finished():
                evaluator.finish()
                evaluator.conclude(recorder)
        return scores

    @_schedule
    def continuous_eval_on_train_data(self) -> Scores:
        """Runs evaluate_on_train_data on each new checkpoint, until training ends."""
        return self._continuously("evaluator_train", self._score_training_data)

    @_schedule
    def continuous_decode(self) -> Scores:
        """Runs decode on each new checkpoint, until training ends."""
        return self._continuously("decoder", self._evaluator.prediction.job())

    @_schedule
    def continuous_decode_on_eval_data(self) -> Scores:
        """Decodes the eval split with each new checkpoint, until training ends."""
        return self._continuously("decoder_eval", self._evaluator.prediction.split_job("eval"))

    @_schedule
    def continuous_decode_on_train_data(self) -> Scores:
        """Decodes the training data with each new checkpoint, until training ends."""
        return self._continuously("decoder_train", self._evaluator.prediction.split_job("train"))

    @_schedule
    def continuous_decode_from_file(self) -> Scores:
        """Decodes --decode_from_file with each new checkpoint, until training ends."""
        return self._continuously("decoder_file", self._evaluator.prediction.job(needs_file=True))

    @_schedule
    def run_std_server(self) -> Scores:
        """Serves as this task of the cluster until the job ends. It needs no model."""
        return self._serve()

    @property
    def _evaluator(self) -> Evaluator:
        if self._evaluator_or_none is None:
            raise UsageError("This experiment has no model, so it can only run run_std_server.")
        return self._evaluator_or_none

    @property
    def _status(self) -> JobStatus:
        assert self._job_status  # Only a task that serves may lack a run directory.
        return self._job_status

    def _read_specs(self) -> None:
        """Passes on the specs as they are now, since the user may have replaced them."""
        self._evaluator.use(self.eval_spec)
        check_train_spec(self.train_spec)
        self._status.limits["steps"] = self.train_spec.max_steps or 0
        if self.estimator is not self._estimator:
            raise UsageError(
                "An experiment's estimator cannot be replaced. Give the model to create_experiment."
            )

    def _serve(self) -> Scores:
        role, job_status = self.run_config.role, self._job_status
        if role is None or role.me.job == "evaluator":
            raise UsageError("run_std_server serves a ps or worker of a cluster. Set TF_CONFIG.")
        config, options = self.run_config.session_config, self.run_config.cluster_options
        self.server = self.server or start_server(role, config, options.allowed_hosts)
        with job_status.following() if job_status else contextlib.nullcontext():
            is_over = job_status.is_finished if job_status else lambda: False
            serve(self.server, role, options.peer_timeout_secs, is_over)
        return {}

    def _train(self, evaluates: bool, is_test: bool = False) -> Scores:
        if self.run_config.task_type == "evaluator":
            return self.continuous_eval()
        assert self._trainer
        return self._trainer.run(self.estimator, self.train_spec, evaluates, is_test)

    def _score_training_data(self, checkpoint: Checkpoint, recorder: Recorder) -> Scores:
        return self._evaluator.evaluate(checkpoint, recorder, [TRAINING_DATA], is_visitor=True)

    def _evaluates_here(self) -> bool:
        return self.run_config.is_chief or self.run_config.task_type == "evaluator"

    def _once(self, task: str, job: CheckpointJob) -> Scores:
        """Runs `job` on the checkpoint that --checkpoint_path names.

        By default, decoding takes the best checkpoint and evaluation the newest.
        """
        if not (self.run_config.is_chief if task == "decoder" else self._evaluates_here()):
            return {}
        run = RunDir(self.run_config.model_dir)
        self._evaluator.use_choices(run)
        choose = checkpoint_to_predict_with if task == "decoder" else held_checkpoint
        with (
            choose(run, self._settings.decode.checkpoint_path) as checkpoint,
            # A continuous schedule may be writing under the usual name.
            self._recording(f"{task}_once" if run.is_running(task) else task) as recorder,
        ):
            return job(checkpoint, recorder)

    def _continuously(self, task: str, job: CheckpointJob) -> Scores:
        """Runs `job` on each new checkpoint."""
        if not self._evaluates_here():
            return {}

        def act(checkpoint: Checkpoint, is_last: bool) -> Scores:
            if is_last:  # Training has ended, and made its choices.
                self._evaluator.use_choices(RunDir(self.run_config.model_dir))
            return job(checkpoint, recorder)

        with self._recording(task) as recorder:
            return self._watch(act)

    def _watch(self, act: Callable[[Checkpoint, bool], Scores], *delays: float) -> Scores:
        timeout = self._settings.evaluation.eval_timeout_mins
        return watch_checkpoints(self.run_config, self._status, act, timeout, *delays)

    @contextlib.contextmanager
    def _recording(self, task: str) -> Iterator[Recorder]:
        """Locks the run directory for `task`, and yields the writer of that task's metrics."""
        run = RunDir(self.run_config.model_dir)
        recorder = Recorder(run.path, task, callbacks_of(self._settings.train))
        with run.locked(task), recorder.recording():
            try:
                yield recorder
            finally:
                self._evaluator.prediction.writer.drain()
