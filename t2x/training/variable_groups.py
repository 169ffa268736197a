"""Gives each variable its optimizer and learning rate, as the hparam `variable_groups` says."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from t2x.config.hparams import HParams, saved_form
from t2x.config.overrides import resolve
from t2x.errors import UsageError
from t2x.estimator.internals import checkpoint_name
from t2x.estimator.types import Optimizer
from t2x.run_dir.checkpoints import Checkpoints
from t2x.system.console import log
from t2x.training import muon
from t2x.training.learning_rate import learning_rate
from t2x.training.optimizers import optimizer_factory
from t2x.training.variable_selection import matching

_SETTINGS = ("optimizer", "learning_rate", "weight_decay")


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """How some variables are updated at one step."""

    optimizer: Optimizer
    learning_rate: tf.Tensor
    weight_decay: float


def group_hparams(hparams: HParams) -> dict[str, HParams]:
    """Returns the hparams of each group by its pattern."""
    groups: dict[str, HParams] = {}
    for text in hparams.variable_groups:
        pattern, colon, overrides = str(text).rpartition(":")
        changes = resolve(overrides, saved_form(hparams), "hparam") if colon else {}
        if not (changes and all(name.startswith(_SETTINGS) for name in changes)):
            raise UsageError(
                f"variable_groups has {text!r}. Give a pattern, a colon, and hparams of the optimizer,"
                " the learning rate or weight_decay, as in '^encoder/: learning_rate=1e-5'."
            )
        constant = {"learning_rate_constant": None} if "learning_rate" in changes else {}
        groups.setdefault(pattern.strip(), hparams.copy().parse({**constant, **changes}))
    return groups


def variable_groups(
    variables: Sequence[tf.Variable],
    hparams: HParams,
    step: tf.Tensor,
    rate: tf.Tensor,
    loss: tf.Tensor,
    run: str,
) -> list[Group]:
    """Returns the group of each variable.

    Args:
        variables: The variables that train.
        hparams: The run's hparams.
        step: The global step.
        rate: The learning rate of the variables that are in no group.
        loss: The loss, which shows the model's output layers.
        run: The run directory.
    """

    def group(own: HParams, own_rate: tf.Tensor) -> Group:
        optimizer = optimizer_factory(own)(own_rate, own)
        if isinstance(optimizer, muon.Muon):  # A run that began with Muon on a layer keeps it.
            saved = newest.shapes() if (newest := Checkpoints(Path(run)).newest()) else {}
            optimizer.output_layers = {
                n for n in muon.output_layers(loss) if f"{n}/Muon" not in saved
            }
        return Group(optimizer, own_rate, own.weight_decay)

    chosen: dict[str, Group] = {}
    for pattern, own in group_hparams(hparams).items():
        names = [*map(checkpoint_name, matching(pattern, variables, "variable_groups"))]
        names = [name for name in names if name not in chosen]
        if not tf.inside_function():  # A loop over steps builds the update again.
            listed = ", ".join(names[:3]) + " and more" * bool(names[3:])
            log.info(f"The group {pattern!r} has {len(names):,} variables: {listed}.")
        chosen = dict.fromkeys(names, group(own, learning_rate(step, own))) | chosen
    head = [name for name in map(checkpoint_name, variables) if name.startswith("classes/")]
    if head and hparams.head_rate_factor != 1:
        chosen = dict.fromkeys(head, group(hparams, rate * hparams.head_rate_factor)) | chosen
    rest = group(hparams, rate)
    return [chosen.get(checkpoint_name(variable), rest) for variable in variables]
