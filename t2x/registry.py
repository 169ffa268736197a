"""Registers models, hparams sets, problems and more under the names that flags refer to.

Each `register_` function is a decorator. Written bare, it registers a class or function under its
own name in snake case, so `MyModel` becomes `my_model`. Called with a string, it uses that name. An
entry of yours replaces a built-in one of the same name, but two of yours must not share one. The first
line of the entry's docstring appears in `t2x-trainer --registry_help`.
"""

from collections.abc import Callable
from typing import Any

from t2x.config.catalog import Catalog, is_built_in
from t2x.config.hparams import HParams, copy_as_set
from t2x.config.overrides import Overrides
from t2x.errors import UsageError

__all__ = [
    "hparams",
    "model",
    "problem",
    "register_exporter",
    "register_family",
    "register_hparams",
    "register_learning_rate_factor",
    "register_model",
    "register_optimizer",
    "register_problem",
    "register_ranged_hparams",
    "register_schedule",
    "register_sizing",
]

MODELS = Catalog("model", "t2x.models")
HPARAMS_SETS = Catalog("hparams set", "t2x.models")
HPARAMS_RANGES = Catalog("hparams range", "t2x.models")
SIZINGS = Catalog("sizing rule", "t2x.models")
PROBLEMS = Catalog("problem", "t2x.tasks")
OPTIMIZERS = Catalog("optimizer", "t2x.training.optimizers")
LEARNING_RATE_FACTORS = Catalog("learning-rate factor", "t2x.training.learning_rate")
SCHEDULES = Catalog("schedule", "t2x.experiment.experiment")
FAMILIES = Catalog("family", "t2x.models")
EXPORTERS = Catalog("export format", "t2x.export")
# How CTranslate2 runs each built-in model that it can.
CTRANSLATE2 = Catalog("CTranslate2 converter", "t2x.models")
# The last layer for each `task` that a problem describes.
HEADS = Catalog("task", "t2x.tasks")
CATALOGS = (
    MODELS,
    HPARAMS_SETS,
    HPARAMS_RANGES,
    SIZINGS,
    PROBLEMS,
    OPTIMIZERS,
    LEARNING_RATE_FACTORS,
    SCHEDULES,
    FAMILIES,
    EXPORTERS,
)

# The hparams sets that are being made, each of which may ask for another.
_being_made: list[Callable[..., Any]] = []

register_model = MODELS.register
"""Registers a `t2x.Model` subclass, a model_fn, or a function that returns an Estimator.

`--model` selects it. To register an Estimator itself, write `register_model("NAME")(estimator)`.
"""
register_hparams = HPARAMS_SETS.register
"""Registers a function without arguments that returns `HParams` or a dict, for `--hparams_set`."""
register_ranged_hparams = HPARAMS_RANGES.register
"""Registers a function that sets ranges on the `RangedHParams` it is given, for `--hparams_range`."""
register_sizing = SIZINGS.register
"""Registers a function that chooses hparams with the `t2x.Sizing` it is given, for the hparam `sizing`."""
register_problem = PROBLEMS.register
"""Registers a `t2x.Problem` subclass or an Estimator input_fn, for `--problem`."""
register_optimizer = OPTIMIZERS.register
"""Registers a function from `(learning_rate, hparams)` to a `tf.compat.v1.train.Optimizer`.

The hparam `optimizer` selects it.
"""
register_learning_rate_factor = LEARNING_RATE_FACTORS.register
"""Registers a function from `(step, hparams)` to a scalar factor of the learning rate.

The hparam `learning_rate_schedule` names the factors that are multiplied.
"""
register_schedule = SCHEDULES.register
"""Registers a function that takes a `T2TExperiment` and runs it, for `--schedule`."""
register_family = FAMILIES.register
"""Registers a `t2x.pretrained.Family` subclass, under the `model_type` of its config.json files.

`--pretrained` then takes such models.
"""
register_exporter = EXPORTERS.register
"""Registers a `t2x.Exporter` subclass, for `t2x-exporter --format` and `t2x.export_run`."""


def model(name: str) -> Callable[..., Any]:
    """Looks up a registered model.

    Args:
        name: The registered name, such as "transformer".

    Returns:
        The `t2x.Model` subclass or the model_fn.

    Raises:
        UsageError: If no model has that name.
    """
    return MODELS[name]


def problem(name: str) -> Callable[..., Any]:
    """Looks up a registered problem.

    Args:
        name: The registered name, such as "translate_text".

    Returns:
        The `t2x.Problem` subclass or the input_fn.

    Raises:
        UsageError: If no problem has that name.
    """
    return PROBLEMS[name]


def hparams(name: str) -> HParams:
    """Looks up a registered hparams set.

    Args:
        name: The registered name, such as "transformer_base".

    Returns:
        A new copy of the set, which may be changed.

    Raises:
        UsageError: If no set has that name, or its function returns neither `HParams` nor a dict.
    """
    make = HPARAMS_SETS[name]
    # A set may start from the built-in one that it replaces, and changes no other built-in set.
    if make in _being_made or any(is_built_in(each) for each in _being_made[-1:]):
        make = HPARAMS_SETS.built_in(name)
    _being_made.append(make)
    try:
        values = make()
    finally:
        _being_made.pop()
    if isinstance(values, dict):
        values = HParams(**values)
    if not isinstance(values, HParams):
        raise UsageError(f"The hparams set {name!r} returned {values!r}. Return a t2x.HParams.")
    return copy_as_set(values, name)


def create_hparams(hparams_set: str, overrides: Overrides = "") -> HParams:
    """Creates hparams from a registered set and overrides.

    Args:
        hparams_set: The registered name, such as "transformer_base".
        overrides: A string such as `"hidden_size=64,batch_size=512"`, a dict, or a list of those.

    Returns:
        A new copy of the set with the overrides applied.

    Raises:
        UsageError: If the set or an hparam is unknown, or a value has the wrong type.
    """
    return hparams(hparams_set).parse(overrides)
