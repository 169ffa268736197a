"""Creates run directories from existing weights, for checkpoint averaging and conversion."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.errors import UsageError
from t2x.run_dir.checkpoints import Checkpoint, Checkpoints
from t2x.run_dir.directory import RunDir
from t2x.system import storage
from t2x.system.url_secrets import copy_file


@contextlib.contextmanager
def new_run(target: RunDir) -> Iterator[Path]:
    """Yields a temporary folder, which becomes `target` if that is still empty after the block."""
    with storage.replacing(target.path) as folder:
        yield folder
        check_is_new(target)
    target.synchronize()


def check_is_new(target: RunDir) -> None:
    """Raises `UsageError` if `target` is not empty."""
    if target.path.is_dir() and any(target.path.iterdir()):
        raise UsageError(f"{target.path} is not empty. Remove it, or name another folder.")


def add_checkpoint(folder: Path, values: Mapping[str, np.ndarray], notes: dict[str, Any]) -> None:
    """Saves arrays as a checkpoint in `folder`, and marks the run there as finished.

    Args:
        folder: The run directory.
        values: The value of each variable by name, including `global_step`.
        notes: The checkpoint's metadata.
    """

    def write(staged: Checkpoint) -> None:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            placeholders = [
                tf.compat.v1.placeholder(tf.as_dtype(np.asarray(v).dtype)) for v in values.values()
            ]
            save = tf.raw_ops.SaveV2(
                prefix=str(staged.prefix),
                tensor_names=list(values),
                shape_and_slices=[""] * len(values),
                tensors=placeholders,
            )
            session.run(save, dict(zip(placeholders, values.values(), strict=True)))
        storage.write_json(staged.file("json"), notes)

    step = Checkpoints(folder).add(write, keep=1).step
    RunDir(folder).set_status("finished", step=step, limits={}, reason="")


def average(source: RunDir, checkpoints: Sequence[Checkpoint], target: RunDir) -> None:
    """Writes a new run whose checkpoint is the mean of `checkpoints`.

    Floating-point variables are averaged. All others come from the latest checkpoint.

    Args:
        source: The run whose description and assets are copied.
        checkpoints: The checkpoints to average.
        target: The new run directory.

    Raises:
        UsageError: If `target` is not empty, or the checkpoints have different variables.
    """
    check_is_new(target)
    last = max(checkpoints, key=lambda checkpoint: checkpoint.step)
    for checkpoint in checkpoints:
        if checkpoint.shapes() != last.shapes():
            raise UsageError(
                f"{checkpoint.prefix} has other variables than {last.prefix}. Leave it out."
            )
    readers, last_reader = [checkpoint.reader() for checkpoint in checkpoints], last.reader()
    values = {}
    for name, dtype in last_reader.get_variable_to_dtype_map().items():
        values[name] = value = np.asarray(last_reader.get_tensor(name))
        if dtype.is_floating:
            total = sum(np.asarray(reader.get_tensor(name), np.float64) for reader in readers)
            values[name] = np.asarray(total / len(readers)).astype(value.dtype)
    notes = {
        "weights": [],
        **last.notes(),
        "base": None,
        "evaluate": False,
        "average_of": [each.step for each in checkpoints],
    }
    with new_run(target) as folder:
        add_checkpoint(folder, values, notes)
        for name in ("run.json", "config.gin"):
            copy_file(source.path / name, folder / name)
        copy_file(source.hparams_file, folder / "hparams.json")
        if source.decoding_file.exists():
            copy_file(source.decoding_file, folder / source.decoding_file.name)
        if source.assets.exists():
            shutil.copytree(source.assets, folder / "assets", copy_function=copy_file)
