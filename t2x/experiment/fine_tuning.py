"""Completes the settings of a fine-tuning run with those that follow from its hparams and data."""

import dataclasses
from pathlib import Path

from t2x import registry
from t2x.config.hparams import HParams
from t2x.config.options import TrainOptions
from t2x.data.problem import Problem
from t2x.data.record_problem import RecordProblem
from t2x.data.vocab.pretrained import folder_in
from t2x.errors import UsageError
from t2x.pretrained import hub, published
from t2x.system.console import log

# The update matrices and a classifier's last layers are all that LoRA trains.
_FROZEN_UNDER_LORA = "^(?!.*/lora_|classes/|pooler/)"


def with_default_length(train: TrainOptions, hparams: HParams) -> TrainOptions:
    """Returns the options with the hparam `fine_tuning_epochs` as the length, if none is given."""
    epochs = hparams.get("fine_tuning_epochs")
    if not epochs or hparams.train_steps or train.train_epochs or train.train_steps is not None:
        return train
    return dataclasses.replace(train, train_epochs=epochs)


def published_files(hparams: HParams, model_name: str, is_resuming: bool) -> Path | None:
    """Returns the folder of the published model that a new run starts from, if there is one.

    Raises:
        UsageError: If the run's model is not the one for those weights, or a subclass of it.
    """
    if is_resuming or not (name := hparams.get("pretrained_from")):
        return None
    model, needed = registry.model(model_name), published.model_name(name)
    built_in = registry.MODELS.built_in(needed)
    if not (isinstance(model, type) and issubclass(model, built_in)):
        raise UsageError(
            f"The weights of {name} fit t2x's model {needed}, and the model {model_name} does not"
            " derive from that. Leave out --model, and any gin file that sets another."
        )
    return hub.model_folder(name)


def steps_in_an_epoch(problem: Problem, hparams: HParams, micro_batches: int) -> float | None:
    """Returns about how many steps one pass takes, or None if the batches cannot be counted."""
    if not isinstance(problem, RecordProblem):
        return None
    return problem.count_batches(hparams) / micro_batches


def completed_hparams(
    hparams: HParams, problem: Problem, train: TrainOptions, micro_batches: int
) -> HParams:
    """Returns the hparams with the length of the decay, and with what LoRA freezes.

    The run saves the result, so these values stay the same when it is resumed or extended.

    Args:
        hparams: The run's hparams. Those of other models than the fine-tuning ones stay as they are.
        problem: The prepared problem.
        train: --train_epochs sets the length of the decay. --train_steps does not.
        micro_batches: How many batches of `batch_size` make one step.

    Raises:
        UsageError: If a published model would get ids from another vocabulary than its own.
    """
    if hparams.get("pretrained_from") and not folder_in(problem.assets):
        raise UsageError(
            f"The problem {problem.name} does not encode text with the tokenizer of --pretrained."
            " Choose one that has a t2x.data.TextEncoder and raw text, such as classify_text."
        )
    if "fine_tuning_epochs" not in hparams:
        return hparams
    hparams = hparams.copy()
    if hparams.get("lora_rank") and not hparams.frozen_variables:
        hparams.frozen_variables = _FROZEN_UNDER_LORA
    if not hparams.learning_rate_decay_steps:
        if (epoch := steps_in_an_epoch(problem, hparams, micro_batches)) is None:
            raise UsageError(
                f"t2x cannot count the batches of {problem.name}. Give the hparam"
                " learning_rate_decay_steps."
            )
        epochs = train.train_epochs or hparams.fine_tuning_epochs
        steps = round(epochs * epoch)
        hparams.learning_rate_decay_steps = max(steps, 1)
        log.info(
            f"The learning rate decays over {epochs:g} epochs, which is about {steps:,} steps."
        )
    return hparams.freeze()
