"""`t2x.Problem`, the interface through which training, decoding and export use a data set."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from t2x import registry
from t2x.config.catalog import snake_case
from t2x.config.hparams import HParams, Values
from t2x.config.options import DataOptions, EvalSet
from t2x.data.description import Description
from t2x.data.files import parse_json, paths
from t2x.data.files.frames import with_frames_saved
from t2x.data.input_context import InputContext
from t2x.data.input_reader import InputReader
from t2x.data.pipeline import user_code
from t2x.data.pipeline.example_batches import count_dataset, shuffled_batches
from t2x.data.thresholds import Thresholds
from t2x.data.types import Arrays, Decoded, Options, RawInput, Scores, Specs, Tensors
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.errors import UsageError

_Self = TypeVar("_Self", bound="Problem")


class _NoExamples(UsageError):
    """The problem has no finite data set, which is no error if it makes its own batches."""


class Coverage(NamedTuple):
    """What limits the meaning of a set's scores.

    Attributes:
        seen: The indices of its examples whose input is in the training data too.
        absent_classes: The classes of the training data that it has no example of.
    """

    seen: Collection[int] = ()
    absent_classes: Sequence[str] = ()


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
        thresholds: The run's decision thresholds, once it has chosen any.
        takes_files: Whether it reads --train_data, --eval_data and --test_data, through `files`.
        has_text_inputs: Whether raw inputs are texts, which decode faster when sorted by length.
        decodes_in_evaluation: Whether evaluation also decodes, if the problem `has_metrics`.
        prefetch: How many batches to make ahead of training. Use 0 for a live source.
        fine_tuned_as: The model and the hparams set that --pretrained uses, if not the family's.
    """

    takes_files = False
    has_text_inputs = False
    decodes_in_evaluation = True
    prefetch = 2
    fine_tuned_as: tuple[str, str] | None = None
    pretrained_files: Path | None = None
    thresholds: Thresholds | None = None

    def __init__(self, data: DataOptions | None = None) -> None:
        self.name = snake_case(type(self).__name__)
        self.data = with_frames_saved(data or DataOptions())
        self.assets: Path | None = None
        self.warm_start_assets: Path | None = None
        self.given_files = paths.GivenFiles()
        # The hash of each file that a resumed run was trained on so far.
        self.trained_on: dict[str, str] = {}
        options = Values("problem option", self.default_options())
        self.options = options.parse(self.data.problem_options).freeze()

    @functools.cached_property
    def has_metrics(self) -> bool:
        """Whether `score` needs predictions. By default it does if a subclass overrides it."""
        return overrides(self, Problem.score)

    @functools.cached_property
    def encodes_inputs(self) -> bool:
        """Whether raw inputs differ from features, which they do if a subclass overrides `encode`."""
        return overrides(self, Problem.encode)

    @functools.cached_property
    def has_own_format(self) -> bool:
        """Whether `read_inputs` reads the files to decode, which it does if a subclass overrides it."""
        return overrides(self, Problem.read_inputs)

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
        return self.given_files.groups(getattr(self.data, f"{split}_data"))

    def prepare(self, assets: Path | None = None) -> None:
        """Downloads or generates whatever `examples` needs.

        Args:
            assets: The assets of a run that has already begun, which must be used unchanged.
        """
        self.assets = assets

    def describe(self) -> Description:
        """Returns the sizes that models need. They must depend only on `options` and `assets`."""
        return Description()

    def text_vocabulary(self) -> Vocabulary | None:
        """Returns the vocabulary that encodes raw inputs, if they are texts and there is one."""
        return None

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

    def deciding_metric(self) -> str:
        """Returns the default of --eval_early_stopping_metric. It may be called before `prepare`."""
        return "loss"

    def fingerprint(self, split: str) -> str | None:
        """Returns a hash of a split's examples, or None if it is unknown. Call `prepare` first."""
        return None

    def coverage(self, split: str) -> Coverage:
        """Returns how a split overlaps the training data, and which classes it lacks."""
        return Coverage()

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

    def input_limit(self, hparams: HParams) -> int:
        """Returns the number of tokens that `cut_inputs` leaves, or 0 if it cuts nothing."""
        return 0

    def cut_inputs(self, features: Tensors, hparams: HParams) -> Tensors:
        """Shortens the long inputs of a batch. Training, decoding and exports all apply it."""
        return features

    def for_set(self: _Self, wanted: EvalSet) -> _Self:
        """Returns the problem for an evaluation set: this one, or a copy that reads its files."""
        if not wanted.data:
            return self
        check_takes_files(self)
        problem = copy.copy(self)
        problem.data = dataclasses.replace(self.data, **{f"{wanted.split}_data": wanted.data})
        return problem

    # From raw inputs to features, and from predictions to text and scores.

    def decode_defaults(self) -> Options:
        """Returns the decode hparams whose defaults follow from the training data."""
        return {}

    def input_reader(self) -> InputReader:
        """Returns what reads the files, DataFrames and lists to decode."""
        return InputReader(self, keeps_lines=user_code.defines(self, "parse_input"))

    def read_inputs(self, path: Path) -> Iterator[RawInput]:
        """Yields the raw inputs in a file to decode: one for each row of a table, or each line."""
        return (each.raw for each in self.input_reader().from_file(path))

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

    def follow_up(self, earlier: RawInput, output: Any, raw: RawInput) -> RawInput:
        """Returns the input for a line that is typed after an `earlier` one and its `output`."""
        return raw

    def input_spec(self, hparams: HParams) -> Specs:
        """Returns the `tf.TensorSpec`s of a batch of features to predict from."""
        with tf.Graph().as_default():
            return feature_spec(self.batches("eval", hparams, InputContext()))

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        """Converts raw inputs to a batch of NumPy features. By default it stacks them."""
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

        If a subclass overrides it, every evaluation runs prediction too.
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

    def _checked_examples(self, split: str, hparams: HParams) -> tf.data.Dataset:
        examples = self.examples(split, hparams)
        if not isinstance(examples, tf.data.Dataset):
            raise UsageError(
                f"{type(self).__name__}.examples returned a {type(examples).__name__} for the"
                f" split {split!r}. Return a tf.data.Dataset of (features, label) pairs."
            )
        return examples


def overrides(instance: object, method: Callable[..., object]) -> bool:
    """Returns whether `instance` has another method in place of a base class's `method`."""
    return getattr(getattr(instance, method.__name__), "__func__", None) is not method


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
