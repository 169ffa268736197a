"""Decides whether each of a run's names means t2x's entry or Tensor2Tensor's.

A name that only one of the two has means that one. A model that both have is t2x's if t2x has
everything else that the run names too. The hparams set and the problem then follow the model.
"""

from dataclasses import replace
from pathlib import Path

from t2x import registry
from t2x.config import t2t_names
from t2x.config.catalog import Catalog
from t2x.config.hparams import HParams
from t2x.config.options import DataOptions, RunOptions
from t2x.config.overrides import resolve
from t2x.config.t2t_names import as_t2t, is_t2t
from t2x.errors import UsageError
from t2x.tasks import t2t_records


def with_t2t_prefixes(names: RunOptions, data: DataOptions, run_dir: str | None) -> RunOptions:
    """Returns the options with `t2t.` in front of each name that means Tensor2Tensor's entry."""
    if not t2t_names.is_installed():
        return names
    problem = _qualified(
        registry.PROBLEMS, names.problem, not _t2x_has_problem(names, data, run_dir)
    )
    is_t2ts = names.model not in registry.MODELS.names() or registry.MODELS.t2t_users_have(
        str(names.model)
    )
    model = _qualified(registry.MODELS, names.model, is_t2ts)
    if model in t2t_names.SHARED_MODELS and _needs_t2t_model(names, is_t2t(problem)):
        model = as_t2t(str(model))
    hparams_set = _qualified(registry.HPARAMS_SETS, names.hparams_set, is_t2t(model))
    if is_t2t(model) and problem not in registry.PROBLEMS.names():
        problem = _qualified(registry.PROBLEMS, problem, True)
    return replace(names, model=model, hparams_set=hparams_set, problem=problem)


def explanation(names: RunOptions) -> str | None:
    """Returns a sentence for the start-up summary, if Tensor2Tensor has any of the names."""
    if any(map(is_t2t, (names.model, names.hparams_set, names.problem))):
        return f"Those that start with {t2t_names.PREFIX} are from Tensor2Tensor's registry"
    if names.model in t2t_names.SHARED_MODELS and t2t_names.is_installed():
        return f"{names.model} is t2x's own; --model={as_t2t(str(names.model))} is Tensor2Tensor's"
    return None


def _qualified(catalog: Catalog, name: str | None, prefers_t2t: bool) -> str | None:
    return as_t2t(name) if name and prefers_t2t and catalog.t2t_has(name) else name


def _t2x_has_problem(names: RunOptions, data: DataOptions, run_dir: str | None) -> bool:
    """Returns whether t2x has registered the problem, or can read its records by itself."""
    if names.problem and registry.PROBLEMS.t2t_users_have(names.problem):
        return False
    if not names.problem or names.problem in registry.PROBLEMS.names():
        return True
    assets = Path(run_dir, "assets") if run_dir else None
    return t2t_records.can_read(data, names.problem, assets)


def _needs_t2t_model(names: RunOptions, has_t2t_problem: bool) -> bool:
    """Returns whether the problem, the hparams set or an overridden hparam is Tensor2Tensor's."""
    name, sets = names.hparams_set, registry.HPARAMS_SETS
    if not name or (names.saved_hparams and not is_t2t(name)):
        return False
    if has_t2t_problem or name not in sets.names():
        return sets.t2t_has(name)
    if not names.hparams or _accepts(registry.hparams(name), names):
        return False
    return sets.t2t_has(name) and _accepts(registry.hparams(as_t2t(name)), names)


def _accepts(hparams: HParams, names: RunOptions) -> bool:
    try:
        resolve(names.hparams, hparams.values(), "hparam")
    except UsageError:
        return False
    return True
