"""`t2x.Problem`, the interface through which training, decoding and export use a data set."""

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import tensorflow as tf

from t2x import registry
from t2x.config.catalog import snake_case
from t2x.config.hparams import HParams, Values
from t2x.config.options import DataOptions, EvalSet
from t2x.data.description import Description
from t2x.data.input_context import InputContext
from t2x.data.pipeline.example_batches import count_dataset, shuffled_batches
from t2x.data.probe import Probe
from t2x.data.readers import parse_json, paths, read_lines
from t2x.data.types import Arrays, Decoded, Options, RawInput, Scores, Specs, Tensors
from t2x.errors import UsageError

_Self = TypeVar("_Self", bound="Problem")

Reading = InputContext


class _NoExamples(UsageError):
    """The problem has no finite data set, which is no error if it makes its own batches."""


class Problem:
    """A data set, and the conversion of a model's predictions to readable outputs and scores.

    A subclass defines `examples`. Every other method has a default.

    Args:
        data: The folders, files and problem options of the run.

    Attributes:
        name: The name under which the problem is registered.
        data: The run's `DataOptions`.
        options: `default_options`, with --problem_options applied.
        assets: The folder of vocabularies and class names, once prepared, if there is one.
        warm_start_assets: The assets of the run that this one is warm-started from, if any.
        pretrained_files: The folder with the tokenizer of --pretrained, if a new run has one.
        takes_files: Whether it reads --train_data, --eval_data and --test_data, through `files`.
        has_text_inputs: Whether raw inputs are texts, which decode faster when sorted by length.
        decodes_in_evaluation: Whether evaluation also decodes, if `score` needs predictions.
        prefetch: How many batches to make ahead of training. Use 0 for a live source.
    """

    takes_files = False
    has_text_inputs = False
    decodes_in_evaluation = True
    prefetch = 2
    pretrained_files: Path | None = None

    def __init__(self, data: DataOptions | None = None) -> None:
        self.name = snake_case(type(self).__name__)
        self.data = data or DataOptions()
        self.assets: Path | None = None
        self.warm_start_assets: Path | None = None
        self._pipes: dict[Path, paths.PipeCopy] = {}
        self._split_paths: dict[str | None, list[Path]] = {}
        options = Values("problem option", self.default_options())
        self.options = options.parse(self.data.problem_options).freeze()

    @property
    def donor(self) -> Path | None:
        """Another name for `warm_start_assets`."""
        return self.warm_start_assets

    @donor.setter
    def donor(self, assets: Path | None) -> None:
        self.warm_start_assets = assets

    def default_options(self) -> Options:
        """Returns the names and defaults of the options that --problem_options may set."""
        return {}

    def files(self, split: str) -> list[Path]:
        """Returns the user's files and folders for a split, or none if the flag was not given.

        A pattern is replaced with its matches, in order of their names. A pipe is replaced with a
        temporary copy of its contents, which can be read more than once.
        """
        return [path for group in self.file_groups(split) for path in group]

    def file_groups(self, split: str) -> list[list[Path]]:
        """Returns `files` as one list for each comma-separated path that the user gave."""
        groups = []
        for path in self._given_paths(split):
            if path not in self._pipes and paths.is_pipe(path):
                self._pipes[path] = paths.PipeCopy(path)
            is_pipe = path in self._pipes
            groups.append([self._pipes[path].path] if is_pipe else paths.matches(path) or [path])
        return groups

    def prepare(self, assets: Path | None = None) -> None:
        """Downloads or generates whatever `examples` needs.

        Args:
            assets: The assets of a run that has already begun, which must be used unchanged.
        """
        self.assets = assets

    def describe(self) -> Description:
        """Returns the sizes that models need. They must depend only on `options` and `assets`."""
        return Description()

    def overview(self) -> dict[str, str]:
        """Summarizes how the training data was read. Call `prepare` first.

        Returns:
            Lines of plain text to print, each under a label such as "Columns" or "Classes".
        """
        return {}

    def source_digests(self) -> dict[str, str]:
        """Identifies the training data, so that a resumed run can notice a change to it.

        Returns:
            The content hash of each training source file by its path. Patterns and folders are
            expanded. Call `prepare` first.
        """
        return {}

    def fingerprint(self, split: str) -> str | None:
        """Returns a hash of a split's examples, or None if it is unknown. Call `prepare` first."""
        return None

    # From examples to batches.

    def examples(self, split: str, hparams: HParams) -> tf.data.Dataset:
        """Returns one finite, unbatched pass over a split.

        Args:
            split: "train", "eval" or "test".
            hparams: The run's hyperparameters.

        Returns:
            A dataset of `(features, label)` pairs, or of features alone.
        """
        raise _NoExamples(f"The problem {self.name} must define examples(self, split, hparams).")

    def parts(self) -> int:
        """Returns how many calls of `batches` make an epoch. A resumed run rereads at most one."""
        return 1

    def batches(self, split: str, hparams: HParams, reading: InputContext) -> tf.data.Dataset:
        """Shards, shuffles and batches `examples`. Override it for a stream or an environment.

        Args:
            split: "train", "eval" or "test".
            hparams: The run's hyperparameters.
            reading: The shuffle seed, and the part and shard to read.

        Returns:
            One pass of `(features, labels)` batches.
        """
        examples = reading.select(self._checked_examples(split, hparams))
        return shuffled_batches(examples, hparams, reading, hparams.shuffle_buffer_size)

    def count_examples(self, split: str, hparams: HParams, patience: float) -> int | None:
        """Returns the size of a split, or None if it has none or is not counted in time.

        Args:
            split: "train", "eval" or "test".
            hparams: The run's hyperparameters.
            patience: The most seconds to spend on counting.
        """
        try:
            return count_dataset(lambda: self._checked_examples(split, hparams), patience)
        except _NoExamples:
            return None

    def count_tokens(self, features: Tensors, labels: Tensors) -> tf.Tensor | None:
        """Returns the number of a batch's target tokens without padding, or None if it has none."""
        return None

    def for_set(self: _Self, wanted: EvalSet) -> _Self:
        """Returns the problem for an evaluation set: this one, or a copy that reads its files."""
        if not wanted.data:
            return self
        check_takes_files(self)
        problem = copy.copy(self)
        problem.data = dataclasses.replace(self.data, **{f"{wanted.split}_data": wanted.data})
        return problem

    # From raw inputs to features, and from predictions to text and scores.

    def read_inputs(self, path: Path) -> Iterator[RawInput]:
        """Yields the raw inputs in a file to decode. By default there is one on each line."""
        for number, line in enumerate(read_lines(path), 1):
            yield self.parse_input(line, path, number)

    def parse_input(self, line: str, path: Path, number: int) -> RawInput:
        """Returns the raw input on one line, which by default holds the features as JSON.

        Args:
            line: The line, without its line ending.
            path: The file, for error messages.
            number: The line's number, for error messages.

        Returns:
            An input for `encode`, or None to give this line an empty output.
        """
        return parse_json(line, path, number) if line.strip() else None

    def input_spec(self, hparams: HParams) -> Specs:
        """Returns the `tf.TensorSpec`s of a batch of features to predict from."""
        with tf.Graph().as_default():
            return feature_spec(self.batches("eval", hparams, InputContext()))

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        """Converts raw inputs to a batch of NumPy features. By default it stacks them."""
        if isinstance(inputs, Probe):
            return None  # The decoder may then pad features whose size varies.
        if isinstance(inputs[0], dict):
            return {name: np.array([each[name] for each in inputs]) for name in inputs[0]}
        return np.array(inputs)

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        """Converts one example to readable form. The arguments have no batch dimension.

        Args:
            features: The example's features.
            label: Its label, or None if it came from a raw input.
            prediction: What the model predicted for it.

        Returns:
            A dict with `inputs`, `targets` and `outputs`.
        """
        return {"inputs": features, "targets": label, "outputs": prediction}

    def score(self, records: Sequence[Decoded]) -> Scores:
        """Computes metrics from the results of `decode` for a whole set.

        If it reads `records`, every evaluation runs prediction too. t2x finds that out by calling
        it with a stand-in for the records, which stops it when it is read.
        """
        return {}

    # The inputs and outputs of an exported model.

    def serving_inputs(self, hparams: HParams) -> tuple[dict[str, tf.Tensor], Tensors]:
        """Returns an exported model's placeholders by name, and the features made from them."""
        features = placeholders(self.input_spec(hparams))
        return features if isinstance(features, dict) else {"inputs": features}, features

    def example_features(self) -> dict[str, tf.io.FixedLenFeature]:
        """Returns how --export_examples parses some of the `serving_inputs`, by their names.

        Any other input is parsed according to its type and shape, and is required if dense.
        """
        return {}

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Returns an exported model's outputs for a batch of the model's predictions."""
        return predictions

    def _given_paths(self, split: str) -> list[Path]:
        given = getattr(self.data, f"{split}_data")
        if given not in self._split_paths:  # A URL is checked for changes only once.
            self._split_paths[given] = paths.split_paths(given)
        return list(self._split_paths[given])

    def _checked_examples(self, split: str, hparams: HParams) -> tf.data.Dataset:
        examples = self.examples(split, hparams)
        if not isinstance(examples, tf.data.Dataset):
            raise UsageError(
                f"{type(self).__name__}.examples returned a {type(examples).__name__} for the"
                f" split {split!r}. Return a tf.data.Dataset of (features, label) pairs."
            )
        return examples


def feature_spec(batches: tf.data.Dataset) -> Specs:
    """Returns the specs of a dataset's features, without those of its labels."""
    spec = batches.element_spec
    return spec[0] if isinstance(spec, tuple) else spec


def placeholders(spec: Specs) -> Tensors:
    """Creates a placeholder for each tensor of a batch, with an unknown batch size."""

    def create(part: tf.TensorSpec) -> tf.Tensor:
        shape = [None, *part.shape[1:]] if part.shape.rank else part.shape
        return tf.compat.v1.placeholder(part.dtype, shape)

    return tf.nest.map_structure(create, spec, expand_composites=True)


def check_takes_files(problem: Problem) -> None:
    """Raises `UsageError` if the problem would ignore the user's files."""
    if not problem.takes_files:
        names = registry.PROBLEMS.names()
        suitable = [name for name in names if getattr(registry.problem(name), "takes_files", False)]
        raise UsageError(
            f"The problem {problem.name} reads no files of yours. Choose a --problem that does"
            f" ({', '.join(suitable)}), or set takes_files = True in your own."
        )


def take_count(condition: tf.Tensor) -> tf.Tensor:
    """Returns a count for `Dataset.take`: everything if `condition` is true, and else nothing."""
    return -tf.cast(condition, tf.int64)
