"""Decides whether each of a run's names means t2x's entry or Tensor2Tensor's.

A name that only one of the two has means that one. A model that both have is t2x's if t2x has
the run's problem and hparams set too. The hparams set and the problem then follow the model.
"""

import importlib
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from t2x import registry
from t2x.compat import t2t_package
from t2x.compat.t2t_package import PREFIX, SET_HPARAM, SHARED_MODELS, as_t2t, is_installed, is_t2t
from t2x.config.catalog import Catalog
from t2x.config.hparams import HParams
from t2x.config.options import DataOptions, RunOptions
from t2x.config.overrides import resolve
from t2x.errors import UsageError
from t2x.system import process

KINDS = ("model", "problem", "hparams set", "hparams range")


def names(kind: str) -> list[str]:
    """Returns the names in Tensor2Tensor's registry. That imports the package, if it is there."""
    return _entries().names(kind) if kind in KINDS and is_installed() else []


def has(kind: str, name: str) -> bool:
    """Returns whether Tensor2Tensor's registry has `name`, with or without `t2t.` before it."""
    return kind in KINDS and is_installed() and _entries().has(kind, name.removeprefix(PREFIX))


def entry(kind: str, name: str) -> Callable[..., Any] | None:
    """Returns what t2x's registry would hold for one of Tensor2Tensor's names."""
    if is_t2t(name) and not is_installed():
        raise UsageError(
            f"The {kind} {name} needs the tensor2tensor package. {t2t_package.HOW_TO_INSTALL}"
        )
    return _entries().entry(kind, name.removeprefix(PREFIX)) if has(kind, name) else None


def with_prefixes(names: RunOptions, data: DataOptions, hparams: HParams | None) -> RunOptions:
    """Returns the options with `t2t.` in front of each name that means Tensor2Tensor's entry."""
    if not is_installed():
        return names
    if hparams is not None and SET_HPARAM in hparams:
        names = replace(names, hparams_set=as_t2t(hparams[SET_HPARAM]))
    problem = _qualified(registry.PROBLEMS, names.problem, not _t2x_has_problem(names, data))
    is_t2ts = names.model not in registry.MODELS.names() or _is_users("model", str(names.model))
    model = _qualified(registry.MODELS, names.model, is_t2ts)
    if model in SHARED_MODELS and _needs_t2t_model(names, is_t2t(problem)):
        model = as_t2t(str(model))
    hparams_set = _qualified(registry.HPARAMS_SETS, names.hparams_set, is_t2t(model))
    if is_t2t(model) and problem not in registry.PROBLEMS.names():
        problem = _qualified(registry.PROBLEMS, problem, True)
    if model in SHARED_MODELS and not names.saved_hparams:
        _check_overrides(names)
    return replace(names, model=model, hparams_set=hparams_set, problem=problem)


def explanation(names: RunOptions) -> str | None:
    """Returns a sentence for the start-up summary, if Tensor2Tensor has any of the names."""
    if any(map(is_t2t, (names.model, names.hparams_set, names.problem))):
        return f"Those that start with {PREFIX} are from Tensor2Tensor's registry"
    if names.model in SHARED_MODELS and is_installed():
        return f"{names.model} is t2x's own; --model={as_t2t(str(names.model))} is Tensor2Tensor's"
    return None


def _entries() -> ModuleType:
    process.import_tensorflow()
    return importlib.import_module("t2x.compat.tensor2tensor.entries")


def _is_users(kind: str, name: str) -> bool:
    """Returns whether code outside the package has added `name` to Tensor2Tensor's registry."""
    return "tensor2tensor" in sys.modules and _entries().is_users(kind, name)


def _qualified(catalog: Catalog, name: str | None, prefers_t2t: bool) -> str | None:
    return as_t2t(name) if name and prefers_t2t and has(catalog.kind, name) else name


def _t2x_has_problem(names: RunOptions, data: DataOptions) -> bool:
    """Returns whether t2x has registered the problem, or can read its records by itself."""
    if names.problem and _is_users("problem", names.problem):
        return False
    if not names.problem or names.problem in registry.PROBLEMS.names():
        return True
    from t2x.compat.t2t_files import records

    return records.can_read(
        data, names.problem, Path(names.output_dir, "assets") if names.output_dir else None
    )


def _needs_t2t_model(names: RunOptions, has_t2t_problem: bool) -> bool:
    """Returns whether the problem or the hparams set is Tensor2Tensor's."""
    name = names.hparams_set
    if not name or (names.saved_hparams and not is_t2t(name)):
        return False
    return (has_t2t_problem or name not in registry.HPARAMS_SETS.names()) and has(
        "hparams set", name
    )


def _check_overrides(names: RunOptions) -> None:
    """Names the other model if the overrides were meant for that."""

    def error_of(set_name: str) -> UsageError | None:
        try:
            resolve(names.hparams, registry.hparams(set_name).values(), "hparam")
        except UsageError as error:
            return error
        return None

    name = str(names.hparams_set)
    error = names.hparams and name in registry.HPARAMS_SETS.names() and error_of(name)
    if error and has("hparams set", name) and not error_of(as_t2t(name)):
        raise UsageError(
            f"{str(error).partition(' Known:')[0]} Tensor2Tensor's {name} has it. For that model, give"
            f" --model={as_t2t(str(names.model))}."
        )
