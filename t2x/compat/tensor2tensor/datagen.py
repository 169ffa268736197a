"""Runs a Tensor2Tensor problem's `generate_data` if its records are missing."""

import re
from pathlib import Path

import tensorflow as tf
from tensor2tensor.data_generators.problem import Problem as T2TProblem

from t2x.compat.t2t_files.records import generation_status
from t2x.compat.tf1 import tf1_behavior
from t2x.config.options import DataOptions
from t2x.errors import UsageError
from t2x.system import storage
from t2x.system.console import log
from t2x.system.seeding import seeded


def tmp_dir(data: DataOptions) -> str:
    """Returns the folder for downloads."""
    return data.tmp_dir or f"{data.data_dir}/raw"


def record_files(problem: T2TProblem, data_dir: str, split: str) -> list[str]:
    """Returns the files of a split. A `MultiProblem` has those of its tasks."""
    tasks = getattr(problem, "task_list", None) or [problem]
    return sorted(
        {file for task in tasks for file in tf.io.gfile.glob(task.filepattern(data_dir, split))}
    )


def ensure_data(problem: T2TProblem, data: DataOptions) -> None:
    """Generates the problem's files, unless they are there or another process is doing it.

    Raises:
        UsageError: If only some of the files are there and t2x did not write them.
    """
    status = generation_status(data.data_dir, problem.name)
    if _needs_data(problem, data.data_dir, status):
        with storage.locked(status.with_suffix(".lock"), wait=True):
            if _needs_data(problem, data.data_dir, status):
                storage.write_json(status, {"state": "generating"})
                _generate(problem, data)
                storage.write_json(status, {"state": "finished"})


def _needs_data(problem: T2TProblem, data_dir: str, status: Path) -> bool:
    if storage.read_state(status).get("state") == "generating":
        return True
    train, others = (
        record_files(problem, data_dir, "train"),
        record_files(problem, data_dir, "eval") + record_files(problem, data_dir, "test"),
    )
    if hasattr(problem, "task_list"):
        return not all(record_files(task, data_dir, "train") for task in problem.task_list)
    totals = {int(found[1]) for file in train if (found := re.search(r"-of-(\d+)$", file))}
    is_partial = (others and not train) or (len(totals) == 1 and len(train) < min(totals))
    if is_partial and not status.exists():
        raise UsageError(
            f"{data_dir} holds only some of the files of {problem.name}, with {len(train)} training"
            " shards. Copy the rest, or give an empty --data_dir to generate them all."
        )
    return bool(is_partial or not train)


def _generate(problem: T2TProblem, data: DataOptions) -> None:
    data_dir, downloads = data.data_dir, tmp_dir(data)
    log.info(f"Generating {problem.name} in {data_dir}")
    Path(downloads).mkdir(parents=True, exist_ok=True)
    with tf.Graph().as_default(), tf1_behavior(), seeded(problem.name):
        if problem.multiprocess_generate:
            problem.prepare_to_generate(data_dir, downloads)
            for task in range(problem.num_generate_tasks):
                problem.generate_data(data_dir, downloads, task)
        else:
            problem.generate_data(data_dir, downloads, -1)
