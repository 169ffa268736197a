"""Keeps a copy of the best checkpoint in best/, and an export of it in export/best."""

import contextlib
import math
from collections.abc import Callable, Mapping

import tensorflow as tf

from t2x.config.options import EvalOptions
from t2x.estimator.types import Scores
from t2x.experiment.prediction import Prediction
from t2x.experiment.run_config import RunConfig
from t2x.export.exporter import TrainedModel, write
from t2x.export.saved_model import EXPORT_FILES, SavedModel
from t2x.export.serving_inputs import ServingInputs
from t2x.run_dir.best import Best, Goal
from t2x.run_dir.checkpoints import Checkpoint, Checkpoints
from t2x.run_dir.directory import RunDir
from t2x.run_dir.events import Summary
from t2x.run_dir.metrics import SCORED_ON, RunMetrics
from t2x.system import ownership, storage
from t2x.system.console import log, number

_ScoresBySet = Mapping[str, Scores]


class BestCheckpoint:
    """Compares each evaluated checkpoint with the best so far, on the same data.

    Each job scores the best checkpoint again before it compares another with it. The identity of a
    set cannot show every change, such as one to the model's loss or to what an input_fn reads.

    Args:
        prediction: Has the run's model, with the decode hparams to export.
        config: The run directory and the devices.
        options: The goal, and what to export.
        score: Scores a checkpoint on every set, and records nothing.

    Attributes:
        goal: The metric that decides, and its direction.
        is_verified: Whether this job has computed the scores in best.json.
    """

    def __init__(
        self,
        prediction: Prediction,
        config: RunConfig,
        options: EvalOptions,
        score: Callable[[Checkpoint], _ScoresBySet],
    ) -> None:
        self._prediction, self._config, self._run = prediction, config, RunDir(config.model_dir)
        self.goal, self._exports = Goal.of(options), options.export_saved_model
        self._takes_examples, self._score, self.is_verified = options.export_examples, score, False
        if self._exports:
            model_fn = prediction.model_fn
            with tf.Graph().as_default():  # A missing extra shows now, not after some training.
                ServingInputs(model_fn.problem, model_fn.hparams, self._takes_examples)

    def was_chosen_on(self, scored_on: str) -> bool:
        """Returns whether best/ is empty, or was chosen by this goal on data with this identity."""
        best = self._saved()
        return not best or (best.goal, best.scored_on(self.goal)) == (self.goal, scored_on)

    def rescore(self, step: int) -> bool:
        """Scores the best checkpoint on this job's data, before the evaluation of `step`.

        Returns:
            Whether its earlier score still stands.
        """
        with self._locked():
            return self._rescore(step)

    def consider(self, checkpoint: Checkpoint, sets: _ScoresBySet, is_visitor: bool) -> None:
        """Makes `checkpoint` the best if its score beats that of the current one.

        Args:
            checkpoint: The checkpoint that was evaluated.
            sets: Its scores.
            is_visitor: Whether this job is not the one that the run chooses best/ with. Its scores
                then compete only if they have the run's data and goal.
        """
        run, goal, folder = self._run, self.goal, checkpoint.prefix.parent
        if goal.set_name not in sets:
            return
        score, scored_on = goal.score(sets[goal.set_name]), str(sets[goal.set_name][SCORED_ON])
        # A checkpoint of another run, or the best itself, is scored but does not compete.
        if run.path not in (folder, folder.parent) or folder == run.best:
            return
        with self._locked():
            if not (is_visitor or (self.is_verified and self.was_chosen_on(scored_on))):
                self._rescore(checkpoint.step)
            best = self._saved()
            wins = goal.beats(score, best.score(goal) if best else None)
            if best and score == best.score(goal):  # A small set's accuracy may peak at once.
                by_loss = Goal(goal.set_name, "loss", minimize=True)
                wins = by_loss.beats(by_loss.score(sets[goal.set_name]), best.score(by_loss))
            if wins and (not best or not is_visitor or self._accepts_visitor(best, scored_on)):
                Checkpoints(run.best).add(checkpoint.copy_to, keep=1)
                since = best.since if best else 0
                Best(checkpoint.step, goal, _plain(sets), since).write(run.path)
        self.export()

    def export(self, again: bool = False) -> None:
        """With --export_saved_model, brings export/best up to date with best/, or writes it `again`."""
        best, folder = Checkpoints(self._run.best).newest(), self._run.path / "export/best"
        if self._exports and best and (again or not (folder / str(best.step)).exists()):
            newest, exporter = (
                folder / str(best.step),
                SavedModel({"examples": self._takes_examples}),
            )
            trained = TrainedModel(self._prediction.model_fn, self._config, best)
            write(exporter, trained, newest, EXPORT_FILES)
            for older in set(folder.iterdir()) - {newest}:
                if older.name.isdigit():
                    ownership.remove_if_ours(older, known=EXPORT_FILES)
            log.info(f"Exported the best checkpoint to {newest}")

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        # This lock is local even in an object store, whose lock would wait for the uploads.
        return storage.locked(self._run.task_file("best", "lock"), wait=True)

    def _saved(self) -> Best | None:
        """Returns what is known of the checkpoint in best/, even if best.json has been lost."""
        checkpoint, best = Checkpoints(self._run.best).newest(), Best.read(self._run.path)
        if checkpoint is None:
            return None
        if best and best.step == checkpoint.step:
            return best
        records = RunMetrics(self._run.path).evaluations()
        sets = {record["set"]: record for record in records if record["step"] == checkpoint.step}
        return Best(checkpoint.step, self.goal, sets, best.since if best else 0)

    def _rescore(self, step: int) -> bool:
        goal, before, self.is_verified = self.goal, self._saved(), True
        if before is None:
            return True
        checkpoint = Checkpoints(self._run.best).at(before.step)
        if damage := checkpoint.damage():
            log.warning(f"{checkpoint.prefix} is damaged ({damage}), so the next best replaces it.")
            Best(before.step, goal, {}, step).write(self._run.path)
            return False
        sets = _plain(self._score(checkpoint))
        score, stands = goal.score(sets[goal.set_name]), self._agrees(before, sets)
        Best(before.step, goal, sets, before.since if stands else step).write(self._run.path)
        if not stands:
            log.info(
                "The evaluation has changed, so earlier scores no longer count. The best checkpoint,"
                f" of step {before.step}, now has {goal.metric} {number(score)}."
            )
        return stands and before.goal == goal

    def _accepts_visitor(self, best: Best, scored_on: str) -> bool:
        if best.goal != self.goal or best.scored_on(self.goal) not in (None, scored_on):
            return False
        checkpoint = Checkpoints(self._run.best).at(best.step)
        self.is_verified = self.is_verified or self._agrees(best, self._score(checkpoint))
        return self.is_verified

    def _agrees(self, best: Best, sets: _ScoresBySet) -> bool:
        """Returns whether new scores of the best checkpoint repeat those that it was chosen by."""
        old, new = best.sets.get(self.goal.set_name, {}), sets[self.goal.set_name]
        return best.scored_on(self.goal) in (None, new[SCORED_ON]) and all(
            old.get(name) is not None and math.isclose(old[name], new[name], rel_tol=1e-4)
            for name in ("loss", self.goal.metric)
        )


def _plain(sets: _ScoresBySet) -> dict[str, Scores]:
    """Returns the scores without their summaries, which JSON cannot hold."""
    return {
        name: {key: value for key, value in scores.items() if not isinstance(value, Summary)}
        for name, scores in sets.items()
    }
