"""Checks that a checkpoint has the variables of the graph that is about to restore it."""

import re
from collections.abc import Mapping

import tensorflow as tf

from t2x.config.hparams import HParams, saved_form
from t2x.errors import UsageError
from t2x.estimator.internals import checkpoint_name, checkpoint_shape
from t2x.run_dir.checkpoints import AVERAGE_SUFFIX, Checkpoint
from t2x.system.url_secrets import hidden_in
from t2x.training.averaging import averaged

# A graph collection of the names of unnamed layers' weights, if training's numbering is unknown.
NUMBERED_WEIGHTS = ("t2x.numbered_weights",)


def weight_names() -> list[str]:
    """Returns the checkpoint names of the default graph's trainable variables."""
    return sorted({checkpoint_name(variable) for variable in tf.compat.v1.trainable_variables()})


def changed_hparams(old: Mapping[str, object], new: HParams) -> list[str]:
    """Returns a line `name: old -> new` for each hparam whose value differs."""
    old, now = hidden_in(old), hidden_in(saved_form(new))  # A URL that is signed again is the same.
    return [f"{n}: {old[n]!r} -> {now[n]!r}" for n in now if n in old and old[n] != now[n]]


def check_compatible(checkpoint: Checkpoint, hparams: HParams, reads_averages: bool) -> None:
    """Checks that the default graph can be restored from a checkpoint.

    Args:
        checkpoint: The checkpoint to restore.
        hparams: The hparams that the graph was built with.
        reads_averages: Whether the weights will be restored from their moving averages.

    Raises:
        UsageError: If a variable is missing or has another shape. It names the changed hparams.
    """
    saved, notes, weights = checkpoint.shapes(), checkpoint.notes(), weight_names()
    changes = changed_hparams(notes.get("hparams", {}), hparams)
    from_average = set(map(checkpoint_name, averaged(hparams))) if reads_averages else set()
    mismatches = []
    for variable in tf.compat.v1.global_variables():
        name = checkpoint_name(variable)
        name += AVERAGE_SUFFIX * (name in from_average)
        if name not in saved:
            mismatches.append(f"it has no {name}")
        elif variable.shape.is_fully_defined() and saved[name] != checkpoint_shape(variable):
            mismatches.append(f"its {name} is {saved[name]}, not {checkpoint_shape(variable)}")
    if changes:
        mismatches += [f"the model has no {n}" for n in notes["weights"] if n not in weights]
    if not mismatches:
        _check_numbering(saved, set(notes.get("weights", ())) - set(weights))
        return
    cause = (
        f"These hparams changed: {'; '.join(changes)}. Set them back"
        if changes
        else "No hparam changed, so the model's code or the problem did, or the model names its"
        " variables differently in each graph: make layers inside the model, with fixed names."
        " Undo the change"
    )
    raise UsageError(
        f"The checkpoint of step {checkpoint.step} does not fit the model: {mismatches[0]}. {cause},"
        " or start a new --output_dir with --warm_start_from."
    )


def _check_numbering(saved: Mapping[str, list[int]], unused: set[str]) -> None:
    """Refuses a graph in which an unnamed layer may get the weights of one that it lacks."""

    def likeness(name: str) -> tuple[str, list[int] | None]:
        return re.sub(r"_\d+", "", name), saved.get(name)

    for name in tf.compat.v1.get_collection(NUMBERED_WEIGHTS):
        if rivals := sorted(other for other in unused if likeness(other) == likeness(name)):
            raise UsageError(
                f"The model's {name} may be the checkpoint's {rivals[0]}, and loss() cannot be built"
                " here to find out. Give the layers the names that they have in training, with"
                " name=..."
            )
