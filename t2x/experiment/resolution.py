"""Resolves a run's hparams once, and checks that each of their overrides has an effect."""

import contextlib
import dataclasses
import re

import tensorflow as tf

from t2x import registry
from t2x.config.catalog import is_built_in
from t2x.config.hparams import DEFAULTS, HParams, overridden, saved_form, unread_overrides
from t2x.config.options import EvalOptions, TrainOptions
from t2x.config.overrides import format_overrides
from t2x.data.problem import Problem
from t2x.data.record_problem import RecordProblem
from t2x.data.vocab.pretrained import folder_in
from t2x.errors import UsageError
from t2x.estimator.types import RunConfig
from t2x.experiment.run_history import has_trained
from t2x.modeling import class_weights
from t2x.modeling.class_model_fn import ClassModelFn
from t2x.modeling.model_fn import BaseModelFn
from t2x.pretrained.published import family_of
from t2x.run_dir.directory import RunDir
from t2x.system.console import log
from t2x.training.sizing import Sizing

# A flag of the same name is documented to win over these.
_DEFAULTS_OF_FLAGS = ("problem", "train_steps")


def keep_earlier_sizes(hparams: HParams, run: RunDir) -> None:
    """Gives the hparams that a rule would choose the values that the run was trained with."""
    if hparams.sizing and run.record() and has_trained(run):
        earlier = saved_form(run.hparams())
        for name in (name for name, value in saved_form(hparams).items() if value is None):
            if name not in overridden(hparams):
                hparams[name] = earlier.get(name)


def size_from_data(
    hparams: HParams, problem: Problem, train: TrainOptions, batch_multiple: int
) -> dict[str, str]:
    """Runs the rule that the hparam `sizing` names, and returns lines for the start-up summary."""
    sizing = Sizing(hparams, problem, train, batch_multiple)
    registry.SIZINGS[hparams.sizing](sizing)
    if not sizing.chosen:
        return {}
    data = f"{sizing.examples:,} examples"
    if sizing.tokens:
        data = f"{sizing.tokens:,} tokens, with a vocabulary of {sizing.description.vocab_size:,}"
    lines = {"Sized for": data, "Chosen": format_overrides(sizing.chosen).replace(",", ", ")}
    return lines | ({"Advice": sizing.advice} if sizing.advice else {})


def with_default_length(train: TrainOptions, hparams: HParams) -> TrainOptions:
    """Returns the options with the hparam `fine_tuning_epochs` as the length, if none is given."""
    if hparams.train_steps or hparams.sizing or train.train_epochs or train.train_steps is not None:
        return train
    return dataclasses.replace(train, train_epochs=hparams.fine_tuning_epochs or None)


def with_default_goal(options: EvalOptions, problem: Problem) -> EvalOptions:
    """Returns the options with the problem's own deciding metric, if none is given."""
    metric = options.eval_early_stopping_metric or problem.deciding_metric()
    return dataclasses.replace(options, eval_early_stopping_metric=metric)


def is_fine_tuning(hparams: HParams) -> bool:
    """Returns whether the run's length and decay follow from the size of its data."""
    return saved_form(hparams)["fine_tuning_epochs"] > 0


def steps_in_an_epoch(problem: Problem, hparams: HParams, micro_batches: int) -> float | None:
    """Returns about how many steps one pass takes, or None if the batches cannot be counted."""
    if not isinstance(problem, RecordProblem):
        return None
    return problem.count_batches(hparams) / micro_batches


def complete_and_freeze(model_fn: BaseModelFn, train: TrainOptions) -> HParams:
    """Adds what follows from the prepared data and from other hparams, and freezes the result.

    The run saves it, so these values stay the same when the run is resumed or extended.

    Returns:
        The hparams for the input pipeline, whose one batch holds all of a step's micro-batches.
    """
    hparams, problem, parallelism = (
        model_fn.hparams,
        model_fn.problem,
        model_fn.train_step.parallelism,
    )
    if saved_form(hparams)["lora_rank"] and not hparams.frozen_variables:
        hparams.frozen_variables = _frozen_under_lora(hparams, problem)
    if is_fine_tuning(hparams) and not hparams.learning_rate_decay_steps:
        if (epoch := steps_in_an_epoch(problem, hparams, parallelism.batch_multiple)) is None:
            raise UsageError(
                f"t2x cannot count the batches of {problem.name}. Give the hparam learning_rate_decay_steps."
            )
        epochs = train.train_epochs or hparams.fine_tuning_epochs
        hparams.learning_rate_decay_steps = steps = max(round(epochs * epoch), 1)
        log.info(
            f"The learning rate decays over {epochs:g} epochs, which is about {steps:,} steps."
        )
    if saved_form(hparams)["class_weights"] is not None and isinstance(model_fn, ClassModelFn):
        hparams.class_weights = class_weights.resolved(hparams, problem)
    for_input = hparams.copy()
    for name in ("batch_size", "max_batch_tokens"):
        for_input[name] = saved_form(hparams)[name] * parallelism.input_multiple
    hparams.freeze()
    return for_input.freeze()


def _frozen_under_lora(hparams: HParams, problem: Problem) -> str:
    """Returns a pattern for the published weights, so that the updates and any new head train."""
    if not (hparams.pretrained_from and (folder := folder_in(problem.assets))):
        return "^(?!.*/lora_|classes/|pooler/)"
    weights = family_of(folder).weights(hparams)
    names = (re.escape(each.variable) for each in weights if not each.is_optional)
    patterns = dict.fromkeys(re.sub(r"(?<=_)\d+(?=/)", "[0-9]+", name) for name in names)
    return f"^({'|'.join(patterns)})$"


def check_overrides_are_read(model_fn: BaseModelFn, config: RunConfig, allowed: str) -> None:
    """Refuses an override that nothing has read, once the training graph has been built.

    A plain model_fn's hooks, or a problem that makes its own batches, may read the user's hparams
    at any later time. With those, only t2x's own hparams are checked.
    """
    problem = model_fn.problem
    knows_all = (is_built_in(model_fn.model) or isinstance(model_fn, ClassModelFn)) and (
        is_built_in(type(problem)) or type(problem).batches is RecordProblem.batches
    )
    values = saved_form(model_fn.hparams)
    # What nothing reads is already off, as such an override asks.
    turned_off = [name for name in DEFAULTS if not (DEFAULTS[name] or values[name])]
    exempt = {*_DEFAULTS_OF_FLAGS, *turned_off, *map(str.strip, allowed.split(","))}

    def unread() -> list[str]:
        names = unread_overrides(model_fn.hparams)
        return [name for name in names if name not in exempt and (knows_all or name in DEFAULTS)]

    for mode in ("eval", "infer"):
        if unread():
            # A model that was written only to train may fail in any way.
            with tf.Graph().as_default(), contextlib.suppress(Exception):
                tf.compat.v1.train.create_global_step()
                model_fn(*model_fn.sample_batch(), mode, config)
    if names := unread():
        raise UsageError(
            f"The override of {', '.join(names)} would have no effect: with these hparams, neither the"
            " model, the problem nor t2x's training reads it before the first step. Leave it out,"
            f" or give --unused_hparams={','.join(names)}."
        )
