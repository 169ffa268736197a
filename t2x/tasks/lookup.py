"""Creates a problem from its name."""

import inspect
from pathlib import Path
from typing import Any

from t2x import registry
from t2x.config.options import SPLITS, DataOptions
from t2x.config.t2t_names import is_t2t
from t2x.data.input_fns.problem import problem_class
from t2x.data.problem import Problem, check_takes_files
from t2x.data.text_problem import TextProblem
from t2x.errors import UsageError
from t2x.system.urls import is_url
from t2x.tasks import t2t_records
from t2x.tasks.mixture import MixtureProblem


def make_problem(name: str, data: DataOptions, assets: Path | None = None) -> Problem:
    """Creates a registered problem, or one whose records Tensor2Tensor generated.

    Args:
        name: The problem's name.
        data: The run's folders, files and problem options.
        assets: The assets of the run that the problem is for, if that has begun.

    Returns:
        The problem, on which `prepare` has not been called yet.

    Raises:
        UsageError: If there is no such problem, or it cannot read the files in `data`.
    """
    known = name in registry.PROBLEMS.names() or is_t2t(name)
    if is_t2t(name) and is_url(data.data_dir):
        raise UsageError(
            f"--data_dir: Tensor2Tensor's problem {name} cannot read {data.data_dir}. Copy its"
            " files to each machine, and give that folder."
        )
    kind: Any = None if known else t2t_records.kind_of(data.data_dir, name, assets)
    is_unregistered, kind = bool(kind), kind or registry.problem(name)
    if callable(kind) and not isinstance(kind, type):
        kind = problem_class(kind)
    if not (isinstance(kind, type) and issubclass(kind, Problem)):
        raise UsageError(
            f"The problem {name!r} must be a class that derives from t2x.Problem, or an input_fn."
        )
    if "was_reversed" in inspect.signature(kind).parameters:
        raise UsageError(
            f"{kind.__name__}.__init__ takes Tensor2Tensor's was_reversed. Make it"
            " __init__(self, data=None), and pass data on to super()."
        )
    problem = kind(data, assets, make_problem) if issubclass(kind, MixtureProblem) else kind(data)
    problem.name = name
    if (
        isinstance(problem, TextProblem)
        and not problem.takes_files
        and (is_unregistered or t2t_records.shards(data.data_dir, name, "train"))
    ):
        problem.open_data = t2t_records.open_in_place  # type: ignore[assignment]
    if any(getattr(problem.data, f"{split}_data") for split in SPLITS):
        check_takes_files(problem)
    return problem
