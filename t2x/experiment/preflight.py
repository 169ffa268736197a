"""Raises before the first step the errors that evaluation or decoding would raise much later."""

import contextlib
import dataclasses
from collections.abc import Callable

from t2x import estimator
from t2x.errors import UsageError, unknown
from t2x.estimator.types import Coordinator, Session
from t2x.experiment.evaluation import Evaluator
from t2x.inference.inference_session import InferenceSession
from t2x.inference.inputs import EvalInput
from t2x.modeling.model_fn import BaseModelFn
from t2x.run_dir.checkpoints import Checkpoint
from t2x.system.console import log


class PreflightHook(estimator.SessionRunHook):
    """Calls `check` once for each session. Add it after the hook that saves step 0."""

    def __init__(self, check: Callable[[], None]) -> None:
        self._check = check

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        self._check()


def preflight(
    model_fn: BaseModelFn, evaluator: Evaluator, checkpoint: Checkpoint, evaluates: bool
) -> None:
    """Builds the other modes' graphs, and compares their variables with those of `checkpoint`.

    The graphs are kept for later use. If the run `evaluates`, this also looks for the metric that
    chooses best/.

    Raises:
        UsageError: If a graph cannot restore the checkpoint, or the metric does not exist.
    """
    owners = (model_fn.model, type(model_fn.problem), type(evaluator.spec.input_fn))
    # The tests cover the built-ins, so their runs are spared the time that this takes.
    if not all(getattr(owner, "__module__", "").startswith("t2x.") for owner in owners):
        if evaluates:
            _check_variables(
                "evaluation", evaluator.scorer(evaluator.sets[0]).inference, checkpoint
            )
        _check_prediction(model_fn, evaluator, checkpoint, evaluates)
    if evaluates and evaluator.best.goal.metric != "loss":
        _check_metric_exists(model_fn, evaluator, checkpoint)


def _check_variables(mode: str, inference: InferenceSession, checkpoint: Checkpoint) -> None:
    try:
        inference.check_compatible(checkpoint)
    except UsageError as error:
        raise UsageError(
            f"The model's variables for {mode} are not those that it trains. {error}"
        ) from error


def _check_prediction(
    model_fn: BaseModelFn, evaluator: Evaluator, checkpoint: Checkpoint, evaluates: bool
) -> None:
    """Builds the prediction graph. If that fails and no evaluation needs it, training goes on."""
    if model_fn.can_predict is False:
        return
    shows_outputs = any(each.qualitative for each in evaluator.sets)
    is_needed = evaluates and (shows_outputs or evaluator.scores_by_decoding)
    inference = None
    try:
        inference = evaluator.prediction.decoder.inference
        _check_variables("prediction", inference, checkpoint)
    except Exception as error:  # A model_fn that was written only to train may fail in any way.
        if is_needed or (inference and model_fn.is_mendable):
            raise
        if model_fn.can_predict or inference:
            cause = str(error).strip().partition("\n")[0]
            log.warning(f"This model will train, but cannot decode: {cause or repr(error)}")


def _check_metric_exists(
    model_fn: BaseModelFn, evaluator: Evaluator, checkpoint: Checkpoint
) -> None:
    goal, eval_set = evaluator.best.goal, evaluator.goal_set
    names = {"loss", *evaluator.scorer(eval_set).inference.spec.eval_metric_ops}
    if goal.metric not in names and evaluator.scores_by_decoding:
        decoder, whole = evaluator.prediction.decoder, evaluator.input_fn(eval_set)
        decoder.inference.restore(checkpoint)
        samples = [whole]
        if isinstance(whole, EvalInput):
            # Two examples usually show every name. A score of one class may need the whole set.
            two = dataclasses.replace(whole.eval_set, examples=2)
            samples.insert(0, dataclasses.replace(whole, eval_set=two))
        for sample in samples:
            scores, problem = None, getattr(sample, "problem", model_fn.problem)
            with contextlib.suppress(ArithmeticError, LookupError, ValueError):
                records = decoder.decode_set(sample, evaluator.spec.steps or 0, warns=False)
                scores = problem.score(records)
            if scores and goal.metric in scores:
                return
        if scores is None:  # An untrained model's outputs may be impossible to score.
            return
        names.update(name for name, value in scores.items() if not isinstance(value, str))
    if goal.metric not in names:
        raise unknown("--eval_early_stopping_metric", goal.metric, names)
