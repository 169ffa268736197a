"""Prepares a run's problem, and makes the input_fn that trains on it."""

import math
from dataclasses import dataclass
from pathlib import Path

from t2x.config.hparams import HParams
from t2x.data.input_fns.problem import InputFnProblem
from t2x.data.input_fns.stream import InputFnStream
from t2x.data.pipeline.stream import Position, Stream
from t2x.data.problem import InputContext, Problem
from t2x.errors import UsageError
from t2x.estimator.types import Features, Labels
from t2x.experiment.run_config import RunConfig
from t2x.run_dir.checkpoints import find_checkpoint, local_source
from t2x.system import url_secrets

# Counting examples only to show the epoch in the log is not worth a longer wait.
_COUNTING_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class TrainInput:
    """The input_fn of training: an endless stream of batches that resumes exactly.

    Attributes:
        problem: The problem to read.
        hparams: The run's hparams, with the `batch_size` of a whole step.
        seed: The run's seed.
        position: Where the stream starts. It is read each time that a session is created.
        shard: This trainer's part of the examples.
    """

    problem: Problem
    hparams: HParams
    seed: int
    position: Position
    shard: InputContext

    def __call__(self) -> tuple[Features, Labels]:
        kind = stream_class(self.problem)
        stream = kind(self.problem, self.hparams, self.seed, self.position, self.shard)
        return stream.first.features, stream.first.labels


def stream_class(problem: Problem) -> type[Stream]:
    """Returns the kind of stream that trains on a problem."""
    return InputFnStream if isinstance(problem, InputFnProblem) else Stream


def training_shard(config: RunConfig) -> InputContext:
    """Returns the part of the training data that this task reads.

    Under all-reduce without --shard_data, every task reads the same batches and takes its own rows.
    """
    role = None if config.is_sync and not config.cluster_options.shard_data else config.role
    return InputContext(shard=role.rank, num_shards=len(role.trainers)) if role else InputContext()


def count_training_examples(
    problem: Problem, hparams: HParams, is_required: bool, num_shards: int
) -> int | None:
    """Returns the size of an epoch, or None if it is unknown and not `is_required`.

    Raises:
        UsageError: If the size is required and unknown, or if a worker would have no example.
    """
    size = problem.count_examples("train", hparams, math.inf if is_required else _COUNTING_SECONDS)
    if is_required and size is None:
        raise UsageError(f"The problem {problem.name} has no epochs. Give --train_steps.")
    if size is not None and size < num_shards:
        raise UsageError(
            f"The problem {problem.name} has {size} training examples, and each worker needs at"
            " least one."
        )
    return size


def warm_start_assets(source: str | None, is_resuming: bool) -> Path | None:
    """Returns the assets/ of the run that --warm_start_from names, if it names a t2x run.

    A run that is resumed no longer needs its source, so that may be gone.
    """
    if not source or (is_resuming and url_secrets.lacking(source)):
        return None
    source = str(local_source(source))
    if is_resuming and not any(Path(source + suffix).exists() for suffix in ("", ".index")):
        return None
    folder = find_checkpoint(Path(source), source).prefix.parent
    runs = [run for run in (folder, folder.parent) if (run / "run.json").exists()]
    return runs[0] / "assets" if runs else None
