"""Creates a problem from its name."""

from pathlib import Path
from typing import Any

from t2x import registry
from t2x.config import plugins
from t2x.config.options import SPLITS, DataOptions
from t2x.data.input_fns.problem import problem_class
from t2x.data.problem import Problem, check_takes_files
from t2x.errors import UsageError
from t2x.tasks.mixture import MixtureProblem


def make_problem(name: str, data: DataOptions, assets: Path | None = None) -> Problem:
    """Creates a registered problem, or one whose data a plug-in can read.

    Args:
        name: The problem's name.
        data: The run's folders, files and problem options.
        assets: The assets of the run that the problem is for, if that has begun.

    Returns:
        The problem, on which `prepare` has not been called yet.

    Raises:
        UsageError: If there is no such problem, or it cannot read the files in `data`.
    """
    kind: Any = None
    if name not in registry.PROBLEMS.names():
        kind = plugins.first(lambda plugin: plugin.problem_class(name, data, assets))
    kind = kind or registry.problem(name)
    if callable(kind) and not isinstance(kind, type):
        kind = problem_class(kind)
    if not (isinstance(kind, type) and issubclass(kind, Problem)):
        raise UsageError(
            f"The problem {name!r} must be a class that derives from t2x.Problem, or an input_fn."
        )
    problem = kind(data, assets, make_problem) if issubclass(kind, MixtureProblem) else kind(data)
    problem.name = name
    for plugin in plugins.plugins():
        plugin.adopt(problem)
    if any(getattr(problem.data, f"{split}_data") for split in SPLITS):
        check_takes_files(problem)
    return problem
