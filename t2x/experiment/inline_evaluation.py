"""Decides which checkpoints the chief evaluates itself while it trains."""

import math
import time

from t2x.config.options import EvalOptions
from t2x.estimator.types import Scores
from t2x.experiment.evaluation import Evaluator, scores_in
from t2x.experiment.preflight import preflight
from t2x.experiment.run_config import RunConfig
from t2x.hooks.evaluating import EarlyStopping
from t2x.hooks.progress import Progress
from t2x.modeling.model_fn import BaseModelFn
from t2x.run_dir.checkpoints import Checkpoint, Checkpoints
from t2x.run_dir.directory import RunDir
from t2x.run_dir.metrics import SCORED_ON
from t2x.run_dir.recorder import Recorder


class InlineEvaluation:
    """Connects the training hooks to the evaluator.

    Attributes:
        evaluator: Scores the checkpoints.
        scores: The metrics of the latest evaluation.
        stopping: Decides from the evaluations when to stop early.
    """

    def __init__(
        self,
        model_fn: BaseModelFn,
        evaluator: Evaluator,
        config: RunConfig,
        options: EvalOptions,
        progress: Progress,
        recorder: Recorder,
    ) -> None:
        self._model_fn, self.evaluator, self._progress = model_fn, evaluator, progress
        self._run, self._role, self._recorder = RunDir(config.model_dir), config.role, recorder
        self._is_required = options.export_saved_model or options.eval_early_stopping_steps > 0
        self.stopping = EarlyStopping(self._run.path, options)
        self.start(evaluates=False, is_test=False)

    def start(self, evaluates: bool, is_test: bool) -> None:
        """Prepares for one schedule. Early stopping and --export_saved_model always evaluate."""
        self._evaluates, self._is_test = evaluates or self._is_required, is_test
        self.scores: Scores = {}
        self.evaluator.use_choices(None)  # They belong to the end of training.
        self._last_started = -math.inf
        self._skipped: Checkpoint | None = None

    def preflight(self) -> None:
        """Checks that evaluation and decoding will work with the checkpoint just saved."""
        if newest := Checkpoints(self._run.path).newest():
            preflight(self._model_fn, self.evaluator, newest, self._evaluates)

    def evaluate(self, checkpoint: Checkpoint) -> None:
        """Evaluates a new checkpoint, unless the EvalSpec's `throttle_secs` have not passed."""
        is_final = self._progress.is_over
        if is_final or time.monotonic() - self._last_started >= self.evaluator.spec.throttle_secs:
            self._evaluate(checkpoint, is_final)
        else:
            self._skipped = checkpoint

    def catch_up(self, checkpoint: Checkpoint, is_final: bool, has_ended: bool) -> None:
        """Before a run resumes, runs any evaluation that its checkpoint missed or had on other data.

        Args:
            checkpoint: The checkpoint to resume from.
            is_final: Whether it has reached the length of training.
            has_ended: Whether an earlier job with the same limits ended there.
        """
        evaluator, step, is_over = self.evaluator, checkpoint.step, is_final or has_ended
        self._recorder.rewind(step, evaluator.set_names)
        is_stale = not evaluator.best.was_chosen_on(evaluator.scored_on(evaluator.goal_set))
        if self._has_evaluator():  # That task scores best/ again before it records anything.
            self.stopping.waits_past = -1 if has_ended else step
        elif self._evaluates and not self._is_test and (is_stale or not is_over):
            is_stale = not evaluator.best.rescore(step)
        records = [each for each in self._recorder.metrics.evaluations() if each["step"] == step]
        wanted = {each.name: evaluator.scored_on(each) for each in evaluator.sets}
        wanted = {name: wanted.get(name, wanted["eval"]) for name in evaluator.set_names}
        done = {
            record["set"]: record
            for record in records
            if record["set"] in wanted
            and (record.get(SCORED_ON) == wanted[record["set"]] or not is_over)
        }
        if done.keys() == wanted.keys() and not (self._is_test or is_stale):
            self.scores = {**scores_in(done["eval"]), "global_step": step}
        elif is_over or is_stale or checkpoint.notes().get("evaluate"):
            self._evaluate(checkpoint, is_final)

    def finish(self) -> None:
        """Evaluates the last checkpoint if need be, updates the exports, and scores --test_data."""
        if self._skipped:
            self._evaluate(self._skipped, is_final=True)
        self.evaluator.finish()
        self.evaluator.best.export()
        # Until another task has evaluated the last checkpoint, the best one is not known.
        is_followed = not self._evaluates and self._run.is_running("evaluator")
        if not (self._is_test or is_followed or self._has_evaluator()):
            self.evaluator.conclude(self._recorder)

    def _has_evaluator(self) -> bool:
        role = self._role
        return bool(role and (role.of_job("evaluator") or self._run.is_running("evaluator")))

    def _evaluate(self, checkpoint: Checkpoint, is_final: bool) -> None:
        self._skipped, self._last_started = None, time.monotonic()
        if self._evaluates and not self._has_evaluator():
            self.scores = self.evaluator.evaluate(
                checkpoint, self._recorder, is_final=is_final, is_test=self._is_test
            )
