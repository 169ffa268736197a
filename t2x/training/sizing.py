"""`t2x.Sizing`, with which a rule chooses a run's hparams from the size of its data."""

import math
from pathlib import Path
from typing import TypeVar

import tensorflow as tf

from t2x.config.hparams import HParams, saved_form
from t2x.config.options import TrainOptions
from t2x.config.overrides import conform
from t2x.data.problem import Problem
from t2x.data.record_problem import RecordProblem
from t2x.errors import UsageError
from t2x.estimator.internals import uses_onednn
from t2x.run_dir.directory import RunDir

_Value = TypeVar("_Value", int, float, str, list)


class Sizing:
    """What a rule that is registered with `register_sizing` is given.

    A rule sets only the hparams that are None, so every override wins, and the later choices follow
    from it. The run saves the result, and keeps it when it is resumed.

    Attributes:
        hparams: The run's hparams. Change them through `choose`.
        description: The problem's `Description`.
        examples: The number of training examples.
        tokens: Their tokens, or 0 if they are not texts. Of a source and a target, the longer one counts.
        chosen: The hparams that have been set so far.
        advice: A sentence for the trainer to print before the first step. A rule may set it.
    """

    def __init__(
        self, hparams: HParams, problem: Problem, train: TrainOptions, batch_multiple: int
    ) -> None:
        if not isinstance(problem, RecordProblem):
            raise UsageError(
                f"The hparams set sizes itself from the training examples, and {problem.name} stores"
                " none. Choose another --problem or --hparams_set."
            )
        self.hparams, self._problem, self._train = hparams, problem, train
        self._batch_multiple, self._lengths = batch_multiple, problem.lengths("train")
        self.description, self.examples = problem.describe(), sum(self._lengths.values())
        limit = problem.input_limit(hparams) or math.inf
        self.tokens = int(sum(min(size, limit) * count for size, count in self._lengths.items()))
        self.chosen: dict[str, object] = {}
        self.advice = ""

    def choose(self, name: str, value: _Value) -> _Value:
        """Sets an hparam unless it has a value.

        Args:
            name: The hparam.
            value: The rule's choice. A float is rounded to two significant digits.

        Returns:
            The value that is in force.

        Raises:
            UsageError: If an override has another type than `value`.
        """
        if (given := saved_form(self.hparams)[name]) is None:
            given = self.chosen[name] = float(f"{value:.2g}") if isinstance(value, float) else value
        self.hparams[name] = chosen = conform(given, value, f"hparam {name}")
        return chosen

    def choose_shape(self, name: str, value: int) -> int:
        """Works like `choose`, for an hparam that must fit the weights of any --warm_start_from."""
        source = self._problem.warm_start_assets
        return self.choose(
            name, RunDir(source.parent).hparams().get(name, value) if source else value
        )

    def choose_length(self, epochs: float, least_steps: int) -> tuple[int, float]:
        """Chooses `train_steps`, unless --train_steps or --train_epochs gives the length.

        Call it once `batch_size` has a value.

        Args:
            epochs: How many passes over the data to make.
            least_steps: The fewest steps to take, however many passes that needs.

        Returns:
            The number of steps and of epochs that are in force.
        """
        epoch = max(self._problem.count_batches(self.hparams) / self._batch_multiple, 1)
        given = self._train.train_steps or math.ceil((self._train.train_epochs or 0) * epoch)
        if given and saved_form(self.hparams)["train_steps"] is None:
            self.hparams.train_steps = given
        steps = self.choose("train_steps", max(math.ceil(epochs * epoch / 50) * 50, least_steps))
        steps = given or steps
        return steps, steps / epoch

    def choose_precision(self) -> str:
        """Chooses bfloat16 as the `precision` if the CPU is faster with it, and returns that hparam."""
        is_faster = has_bfloat16() and not tf.config.list_physical_devices("GPU")
        return self.choose("precision", "bfloat16" if is_faster else "float32")


def has_bfloat16(cpuinfo: Path = Path("/proc/cpuinfo")) -> bool:
    """Returns whether TensorFlow multiplies bfloat16 matrices with instructions made for that."""
    flags = cpuinfo.read_text().split() if cpuinfo.exists() else []
    return bool({"avx512_bf16", "amx_bf16"} & set(flags)) and uses_onednn()
