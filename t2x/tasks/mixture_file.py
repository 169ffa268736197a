"""Reads the JSON file that lists the tasks of a mixture, and computes their rates."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from t2x.config.options import SPLITS, EvalSet, OptionGroup, absolute, option
from t2x.config.overrides import Overrides
from t2x.data.files import read_lines
from t2x.errors import UsageError, unknown
from t2x.system import url_secrets
from t2x.system.urls import is_url


@dataclasses.dataclass(frozen=True)
class MixtureEntry(OptionGroup):
    """One entry of `tasks`."""

    name: str = option("", "The name of its evaluation set.")
    problem: str = option("", "The name of a registered problem.")
    train_data: str | None = option(None, "As --train_data.")
    eval_data: str | None = option(None, "As --eval_data.")
    test_data: str | None = option(None, "As --test_data.")
    problem_options: Overrides = option("", "As --problem_options.")
    weight: float | None = option(None, "Its share of the examples, relative to the others.")


@dataclasses.dataclass(frozen=True)
class MixtureFile(OptionGroup):
    """The contents of the file."""

    tasks: Sequence[Any] = option((), "The tasks.")
    temperature: float | None = option(None, "Rates follow size ** (1 / temperature).")

    @classmethod
    def read(cls, path: Path) -> "MixtureFile":
        """Reads a file, and makes the paths in it absolute. Raises `UsageError` for any mistake."""
        try:
            mixture = _checked(cls, json.loads("\n".join(read_lines(path))))
            if not isinstance(mixture.tasks, list) or not mixture.tasks:
                raise UsageError('It needs "tasks", a list with an object for each task.')
            tasks = [_task(each, path.parent) for each in mixture.tasks]
            if len({task.name for task in tasks}) < len(tasks):
                raise UsageError('Two tasks have the same name. Give each its own "name".')
            weights = [task.weight for task in tasks if task.weight is not None]
            if weights and (len(weights) < len(tasks) or mixture.temperature is not None):
                raise UsageError("Give a weight to every task, or else a temperature.")
            if mixture.temperature == 0 or (weights and not any(weights)):
                raise UsageError("The temperature, or at least one weight, must be above 0.")
        except ValueError as error:
            raise UsageError(f"Cannot use {path} as the JSON file of a mixture: {error}") from error
        return dataclasses.replace(mixture, tasks=tasks)

    def rates(self, sizes: Sequence[int]) -> list[float]:
        """Returns each task's share of the training examples, given the sizes of their data."""
        weights = [
            (size / max(sizes)) ** (1 / (self.temperature or 1))
            if task.weight is None
            else task.weight
            for task, size in zip(self.tasks, sizes, strict=True)
        ]
        return [weight / sum(weights) for weight in weights]


def _checked(kind: Any, values: object) -> Any:
    if not isinstance(values, dict):
        raise UsageError(f"{str(values)[:60]} is not a JSON object.")
    known = [field.name for field in dataclasses.fields(kind)]
    if wrong := [name for name in values if name not in known]:
        raise unknown("key", wrong[0], known)
    return kind(**values)


def _task(values: object, folder: Path) -> MixtureEntry:
    task = _checked(MixtureEntry, values)
    if not task.problem:
        raise UsageError('Each task needs a "problem", such as translate_text.')
    if (name := EvalSet(task.name or task.problem).name) == "eval":
        raise UsageError("The name eval is that of all tasks together. Choose another.")
    files = {}
    for key in (f"{split}_data" for split in SPLITS):
        if given := url_secrets.remember(getattr(task, key) or ""):
            parts = [given] if (folder / given).exists() else given.split(",")
            files[key] = ",".join(
                p.strip()
                if is_url(p.strip())
                else absolute(str(folder / Path(p.strip()).expanduser()))
                for p in parts
            )
    return dataclasses.replace(task, name=name, **files)
