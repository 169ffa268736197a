"""Converts the last layer of a classifier, whose outputs depend on the problem."""

from collections.abc import Sequence

import numpy as np

from t2x.data.problem import Problem
from t2x.data.vocab.classes import Classes
from t2x.errors import UsageError
from t2x.pretrained.weight_files import WeightFiles

KERNEL, BIAS = "classes/kernel", "classes/bias"

_PROBLEM_TYPES = {
    "classification": "single_label_classification",
    "multi_label": "multi_label_classification",
    "regression": "regression",
    "tagging": None,
}


def task_of(problem: Problem) -> str:
    """Returns the `task` that a problem describes."""
    return getattr(problem.describe(), "task", "classification")


def read(
    source: str, files: WeightFiles, names: Sequence[str], problem: Problem
) -> dict[str, np.ndarray]:
    """Returns the published layer `source` as variables, if it predicts what the problem needs."""
    if f"{source}.weight" not in files or task_of(problem) not in _PROBLEM_TYPES:
        return {}
    kernel, bias = files[f"{source}.weight"].T, files[f"{source}.bias"]
    if task_of(problem) == "regression":
        mean, deviation = _standardization(problem)
        standardized = {KERNEL: kernel / deviation, BIAS: (bias - mean) / deviation}
        return standardized if bias.size == 1 else {}
    ids = {spell(name): n for spell in (str.casefold, str) for n, name in enumerate(names)}
    columns = [ids.get(name, ids.get(name.casefold(), -1)) for name in labels(problem)]
    if len(names) != bias.size or -1 in columns or len(set(columns)) < len(columns):
        return {}
    return {KERNEL: kernel[:, columns], BIAS: bias[columns]}


def tensors(
    target: str, kernel: np.ndarray, bias: np.ndarray, problem: Problem
) -> dict[str, np.ndarray]:
    """Returns the tensors of the layer `target`. For regression they give the labels' own unit."""
    mean, deviation = _standardization(problem)
    weight = np.ascontiguousarray(kernel.T * deviation)
    return {f"{target}.weight": weight, f"{target}.bias": bias * deviation + mean}


def config_entries(problem: Problem) -> dict[str, object]:
    """Returns the entries of config.json that describe the layer's outputs."""
    if task_of(problem) not in _PROBLEM_TYPES:
        raise UsageError(
            f"transformers has no head for the task {task_of(problem)!r}. Export this run with"
            " --format=saved_model."
        )
    names = labels(problem)
    return {
        "id2label": dict(enumerate(names)),
        "label2id": {name: n for n, name in enumerate(names)},
        "problem_type": _PROBLEM_TYPES[task_of(problem)],
    }


def labels(problem: Problem) -> Sequence[str]:
    """Returns the name of each of the layer's outputs."""
    return ["score"] if task_of(problem) == "regression" else Classes(problem.assets).names


def _standardization(problem: Problem) -> tuple[float, float]:
    description = problem.describe()
    mean = getattr(description, "label_mean", 0.0) + getattr(description, "label_offset", 0.0)
    return mean, getattr(description, "label_deviation", 1.0)
