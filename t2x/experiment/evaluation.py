"""Scores checkpoints as the EvalSpec and the evaluation options say, and records the results."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from t2x import estimator
from t2x.config.options import EvalOptions, EvalSet
from t2x.data.problem import Coverage
from t2x.data.thresholds import Rule, Thresholds
from t2x.data.vocab.classes import Classes
from t2x.errors import UsageError
from t2x.estimator.types import Estimator, EvalSpec, InputFn, Scores
from t2x.experiment.best_checkpoint import BestCheckpoint
from t2x.experiment.length_penalty import best_alpha
from t2x.experiment.prediction import Prediction
from t2x.experiment.run_config import RunConfig
from t2x.inference import samples
from t2x.inference.inputs import EvalInput
from t2x.inference.outputs import caveats, examples_of, unseen_scores
from t2x.inference.scorer import Scorer
from t2x.metrics.examples import Examples, class_lines, class_scores
from t2x.modeling import class_weights
from t2x.modeling.model_fn import BaseModelFn
from t2x.run_dir.best import Best
from t2x.run_dir.checkpoints import Checkpoint
from t2x.run_dir.choice import checkpoint_to_predict_with
from t2x.run_dir.directory import RunDir
from t2x.run_dir.events import Summary
from t2x.run_dir.metrics import RESERVED, SCORED_ON, Record, RunMetrics
from t2x.run_dir.recorder import Recorder
from t2x.system import storage
from t2x.system.console import figures, log, number

TRAINING_DATA = EvalSet("eval_train", "train")
TEST_DATA = EvalSet("test", "test")


def eval_sets(options: EvalOptions) -> list[EvalSet]:
    """Returns the sets that each evaluation scores. The first is named "eval"."""
    return list({each.name: each for each in (EvalSet("eval"), *options.eval_set)}.values())


def scores_in(record: Record) -> Scores:
    """Returns the metrics in a line of a metrics file."""
    return {k: v for k, v in record.items() if k not in (*RESERVED, SCORED_ON, "task")}


class Evaluator:
    """Builds each evaluation graph when it is first needed, and uses it for every checkpoint.

    Attributes:
        spec: The EvalSpec in force. Its input_fn gives the set named "eval".
        sets: The sets that each evaluation scores.
        prediction: The prediction graph, for scores that need decoded outputs.
        best: Keeps best/ up to date.
    """

    def __init__(
        self,
        config: RunConfig,
        options: EvalOptions,
        spec: EvalSpec,
        prediction: Prediction,
        exporting: Estimator,
    ) -> None:
        """Builds no graph yet. `exporting` is the Estimator to hand to the spec's exporters."""
        self._config, self._options, model_fn = config, options, prediction.model_fn
        self.spec, self.sets, self.prediction = spec, eval_sets(options), prediction
        self.best = BestCheckpoint(prediction, config, options, self._score_unrecorded)
        self._estimator = exporting
        self._rule = Rule.parse(options.decision_threshold, options.positive_class)
        self._examples: dict[str, Examples] = {}  # Those of each set's latest evaluation.
        self._inputs: dict[EvalSet, EvalInput] = {}
        self._scorers: dict[tuple[InputFn, ...], Scorer] = {}
        self._awaiting_final_export: tuple[Checkpoint, Scores] | None = None
        if self._rule:
            self._rule.check(Classes(model_fn.problem.assets).names, model_fn.problem.describe())
        for further in self.sets[1:]:  # A set's missing files show now, not after some training.
            self.input_fn(further)

    @property
    def model_fn(self) -> BaseModelFn:
        """The run's model."""
        return self.prediction.model_fn

    def use_choices(self, run: RunDir | None) -> None:
        """Predicts with the thresholds and the decode hparams that `run` chose, or with none."""
        self.model_fn.problem.thresholds = Thresholds.load(run.path) if run else None
        self.prediction.use_defaults(run.chosen_decoding() if run else {})

    def use(self, spec: EvalSpec) -> None:
        """Makes later evaluations follow `spec`.

        Raises:
            UsageError: If the spec contradicts the options.
        """
        if not isinstance(spec, estimator.EvalSpec):
            raise UsageError(f"eval_spec is {spec!r}. Give a t2x.estimator.EvalSpec.")
        if spec.name and EvalSet(spec.name).name in [each.name for each in self.sets[1:]]:
            raise UsageError(f"The EvalSpec and an eval_set are both {spec.name!r}. Rename one.")
        if self._options.export_saved_model and "best" in [e.name for e in spec.exporters]:
            raise UsageError(
                "An exporter named 'best' would write to export/best, as export_saved_model does."
                " Rename it."
            )
        self.best.is_verified &= spec.input_fn is self.spec.input_fn
        self.spec = spec

    @property
    def set_names(self) -> list[str]:
        """The names under which an evaluation records scores."""
        return [each.name for each in self.sets] + ([self.spec.name] if self.spec.name else [])

    def input_fn(self, eval_set: EvalSet) -> InputFn:
        """Returns the input_fn that gives a set's batches."""
        if eval_set == self.sets[0]:
            return self.spec.input_fn
        if eval_set not in self._inputs:
            model_fn = self.model_fn
            self._inputs[eval_set] = EvalInput.of(model_fn.problem, eval_set, model_fn.hparams)
        return self._inputs[eval_set]

    def scorer(self, eval_set: EvalSet) -> Scorer:
        """Returns the evaluation graph for a set. The problem's own sets share one."""
        input_fn = self.input_fn(eval_set)
        shared = [fn for fn in map(self.input_fn, self.sets) if isinstance(fn, EvalInput)]
        input_fns = tuple(shared) if input_fn in shared else (input_fn,)
        if input_fns not in self._scorers:
            self._scorers[input_fns] = Scorer(self.model_fn, input_fns, self._config)
        return self._scorers[input_fns]

    @property
    def scores_by_decoding(self) -> bool:
        """Whether evaluation also decodes, for the problem's own metrics such as BLEU."""
        problem = self.model_fn.problem
        return problem.decodes_in_evaluation and problem.has_metrics and self.prediction.is_possible

    def scored_on(self, eval_set: EvalSet, steps: int | None = None) -> str:
        """Returns the identity of an evaluation of a set. Only scores that share one are compared.

        `steps` limits the batches, and is the spec's by default.
        """
        model_fn, input_fn = self.model_fn, self.input_fn(eval_set)
        steps = (self.spec.steps or 0) if steps is None else steps
        data: object = "the EvalSpec's input_fn"
        if isinstance(input_fn, EvalInput):
            problem, split = input_fn.problem, input_fn.eval_set.split
            files = getattr(problem.data, f"{split}_data") or problem.data.train_data
            known = [problem.name, split, files, problem.options.values()]
            data = [problem.fingerprint(split) or known, input_fn.eval_set.examples]
        limit = steps and [steps, model_fn.hparams.batch_size]
        settings = [model_fn.problem.options.values(), model_fn.decode_hparams.values()]
        settings += [vars(model_fn.problem.thresholds)] if model_fn.problem.thresholds else []
        return f"{_digest([data, limit])}-{_digest(settings)}"

    @property
    def goal_set(self) -> EvalSet:
        """The set that chooses best/."""
        return next(each for each in self.sets if each.name == self.best.goal.set_name)

    def check_test_data_is_unused(self) -> None:
        """Raises a UsageError if --test_data would choose best/, or cannot be recorded as "test"."""
        if not self.model_fn.problem.data.test_data:
            return
        if self.goal_set.split == "test" and not self.goal_set.data:
            raise UsageError(
                f"The set {self.goal_set.name} reads --test_data and would choose the best"
                " checkpoint, so the test score would be too good. Give those files as --eval_data."
            )
        others = [each.name for each in self.sets if each.split != "test" or each.data]
        if "test" in [*others, self.spec.name]:
            raise UsageError("--test_data is recorded as the set 'test'. Rename the other set.")

    def conclude(self, recorder: Recorder) -> None:
        """Chooses any threshold or length penalty for the best checkpoint, and scores --test_data."""
        run = RunDir(self._config.model_dir)
        if self._rule:
            self._choose_thresholds(self._rule, run)
        elif Thresholds.load(run.path):
            (run.path / Thresholds.FILE).unlink()
        self._choose_alpha(run)
        self.best.export()
        self._score_test_data(recorder)
        name = "test" if self.model_fn.problem.data.test_data else self.goal_set.name
        if lines := class_lines(Examples.load(run.path, name)):
            log.info("\n  ".join([f"The classes of {name}, for the best checkpoint:", *lines]))

    def _choose_thresholds(self, rule: Rule, run: RunDir) -> None:
        problem, decoder = self.model_fn.problem, self.prediction.decoder
        problem.thresholds, names = None, Classes(problem.assets).names
        if not (rule.positive or hasattr(problem.describe(), "task")):  # Each has one class.
            weights = class_weights.balanced(problem, self.model_fn.hparams, len(names))
            rule = dataclasses.replace(rule, positive=max(zip(weights, names, strict=True))[1])
        with checkpoint_to_predict_with(run, None) as checkpoint:
            decoder.inference.restore(checkpoint)
        problem.thresholds = rule.choose(decoder.decode_set(self.input_fn(self.goal_set)))
        if problem.thresholds != Thresholds.load(run.path):
            problem.thresholds.save(run.path)
            self.best.export(again=True)

    def _choose_alpha(self, run: RunDir) -> None:
        prediction, input_fn, chosen = self.prediction, self.input_fn(self.goal_set), {}
        is_judged_by_bleu = self.best.goal.metric == "bleu" and Best.read(run.path)
        if is_judged_by_bleu and self.scores_by_decoding and prediction.can_choose_alpha:
            with checkpoint_to_predict_with(run, None) as checkpoint:

                def score(alpha: float) -> tuple[float, ...]:
                    prediction.use_defaults({"alpha": alpha})
                    prediction.decoder.inference.restore(checkpoint)
                    records = prediction.decoder.decode_set(input_fn, self.spec.steps or 0, False)
                    scores = self.model_fn.problem.score(records)
                    # Outputs of under four words have no BLEU.
                    return scores["bleu"], scores.get("chrf", 0.0)

                scores = best_alpha(self.model_fn.decode_hparams.alpha, score)
            stops_early = self.model_fn.decode_hparams.early_stopping
            chosen = {"alpha": next(iter(scores)), "early_stopping": stops_early}
            tried = ", ".join(f"{number(bleu)} at {a:g}" for a, (bleu, _) in sorted(scores.items()))
            log.info(
                f"Chose alpha={chosen['alpha']:g} on {self.goal_set.name}, where BLEU is {tried}."
            )
        prediction.use_defaults(chosen)
        if chosen != run.chosen_decoding():
            storage.write_json(run.decoding_file, chosen)
            self.best.export(again=True)

    def _score_test_data(self, recorder: Recorder) -> None:
        if not self.model_fn.problem.data.test_data:
            return
        run, scored_on = RunDir(self._config.model_dir), self.scored_on(TEST_DATA, steps=0)
        with checkpoint_to_predict_with(run, None) as checkpoint:
            wanted = (checkpoint.step, TEST_DATA.name, scored_on)
            for record in RunMetrics(run.path).evaluations():
                if (record["step"], record["set"], record.get(SCORED_ON)) == wanted:
                    log.info(f"test at step {checkpoint.step}: {figures(scores_in(record))}")
                    return
            scores = self._score(checkpoint, recorder, TEST_DATA, steps=0)
            self._examples[TEST_DATA.name].save(run.path, TEST_DATA.name)
            recorder.record(checkpoint.step, TEST_DATA.name, scores)

    def evaluate(
        self,
        checkpoint: Checkpoint,
        recorder: Recorder,
        sets: Sequence[EvalSet] = (),
        *,
        is_final: bool = False,
        is_test: bool = False,
        is_visitor: bool = False,
    ) -> Scores:
        """Scores a checkpoint, records the scores, and updates best/ and the exports.

        Args:
            checkpoint: The checkpoint to score.
            recorder: Where the scores go.
            sets: The sets to score. By default, all of the run's.
            is_final: Whether no later checkpoint will be evaluated, for the spec's exporters.
            is_test: Scores one batch only, and leaves best/ and the exports alone.
            is_visitor: Leaves best/ alone if that was chosen on other data or by another metric.

        Returns:
            The first set's metrics, and the checkpoint's step under "global_step".
        """
        sets, step = sets or self.sets, checkpoint.step
        steps = 1 if is_test else self.spec.steps or 0
        results = {each.name: self._score(checkpoint, recorder, each, steps) for each in sets}
        scores = {**results[sets[0].name], "global_step": step}
        del scores[SCORED_ON]
        if self.spec.name and "eval" in results:
            results[self.spec.name] = results["eval"]
        # best/ changes before the records do, so a crash in between only repeats this evaluation.
        if not is_test:
            self.best.consider(checkpoint, results, is_visitor)
            self._keep_examples_of_best()
        for name, values in results.items():
            recorder.record(step, name, values)
        if "eval" in results and not is_test:
            self._run_exporters(checkpoint, scores, is_final)
        return scores

    def finish(self) -> None:
        """Tells the exporters that the last evaluation was the final one, unless they know."""
        if self._awaiting_final_export:
            self._run_exporters(*self._awaiting_final_export, is_final=True)

    def close(self) -> None:
        """Frees the sessions."""
        while self._scorers:
            self._scorers.popitem()[1].inference.close()
        self.prediction.close()

    def _keep_examples_of_best(self) -> None:
        run = Path(self._config.model_dir)
        best = Best.read(run)
        for name, examples in self._examples.items() if best else ():
            if best and (examples.step, examples.scored_on) == (
                best.step,
                best.sets.get(name, {}).get(SCORED_ON),
            ):
                examples.save(run, name)

    def _score_unrecorded(self, checkpoint: Checkpoint) -> dict[str, Scores]:
        steps = self.spec.steps or 0
        return {each.name: self._score(checkpoint, None, each, steps) for each in self.sets}

    def _score(
        self, checkpoint: Checkpoint, recorder: Recorder | None, eval_set: EvalSet, steps: int
    ) -> Scores:
        input_fn, scorer = self.input_fn(eval_set), self.scorer(eval_set)
        scorer.inference.restore(checkpoint)
        scores = scorer.score(input_fn, steps, self.spec.hooks)
        losses, records = [[float(part) for part in each] for each in scorer.losses], []
        if not scorer.is_reusable:
            self._scorers.pop((input_fn,)).inference.close()
        problem = getattr(input_fn, "problem", self.model_fn.problem)
        is_own = isinstance(input_fn, EvalInput)
        coverage = problem.coverage(eval_set.split) if is_own else Coverage()
        if self.scores_by_decoding or eval_set.qualitative:
            decoder = self.prediction.decoder
            decoder.inference.restore(checkpoint)
            records = decoder.decode_set(input_fn, steps)
            if eval_set == self.sets[0]:
                samples.save(Path(self._config.model_dir), decoder.samples)
            scores.update(problem.score(records))
            if not steps:  # The first batches are not the first examples.
                scores.update(unseen_scores(problem, records, coverage))
            if eval_set.qualitative and recorder:
                folder = Path(self._config.model_dir) / "qualitative" / eval_set.name
                events = recorder.events(eval_set.name)
                self.prediction.writer.write(folder, checkpoint.step, records, events)
        if recorder:
            log.info(
                f"{eval_set.name} at step {checkpoint.step}: {figures(scores)}{caveats(coverage)}"
            )
        if coverage.absent_classes:
            scores["absent_classes"] = list(coverage.absent_classes[:100])
        scored_on = self.scored_on(eval_set, steps)
        examples = examples_of(problem, records, losses, checkpoint.step, scored_on)
        self._examples[eval_set.name] = examples
        if classes := class_scores(examples):
            scores["classes"] = classes
        return {**scores, SCORED_ON: scored_on}

    def _run_exporters(self, checkpoint: Checkpoint, scores: Scores, is_final: bool) -> None:
        self._awaiting_final_export = None if is_final else (checkpoint, scores)
        eval_result = {k: v for k, v in scores.items() if not isinstance(v, Summary)}
        for exporter in self.spec.exporters:
            exporter.export(
                estimator=self._estimator,
                export_path=str(Path(self._config.model_dir) / "export" / exporter.name),
                checkpoint_path=str(checkpoint.prefix),
                eval_result=eval_result,
                is_the_final_export=is_final,
            )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:10]
