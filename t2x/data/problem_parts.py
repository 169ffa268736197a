"""The four kinds of part that a problem is composed of, and what each must implement.

    Source    yields samples
    Encoder   converts samples to records, raw inputs to features, and predictions to outputs
    Batcher   reads the stored records as batches
    Metric    scores the decoded outputs of a whole set

Abstract methods must be written. The others have defaults.
"""

import abc
import copy
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import tensorflow as tf

from t2x.config.hparams import HParams, Values
from t2x.data.description import Description
from t2x.data.files.columns import Role
from t2x.data.input_context import InputContext
from t2x.data.input_reader import InputReader
from t2x.data.problem import Problem
from t2x.data.types import (
    Arrays,
    Decoded,
    Options,
    RawInput,
    Record,
    Sample,
    Scores,
    Specs,
    Tensors,
)
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.errors import UsageError

if TYPE_CHECKING:
    from t2x.data.record_problem import RecordProblem

_Self = TypeVar("_Self", bound="Part")


class Part:
    """What sources, encoders, batchers and metrics have in common.

    Each problem works with its own shallow copy of a part, so several problems may list the same.

    Attributes:
        problem: The problem that this copy belongs to. It is not set during `__init__`.
    """

    problem: "RecordProblem"

    def bind(self: _Self, problem: "RecordProblem") -> _Self:
        """Returns a copy of this part that belongs to `problem`."""
        part = copy.copy(self)
        part.problem = problem
        return part

    @property
    def options(self) -> Values:
        """The problem's options, which are those of all its parts."""
        return self.problem.options

    @property
    def assets(self) -> Path:
        """The folder that `build_assets` filled. Reading it too early raises `UsageError`."""
        if self.problem.assets is None:
            raise UsageError(
                f"The problem {self.problem.name} has no vocabulary or other assets yet. Call"
                " prepare() first."
            )
        return self.problem.assets

    def default_options(self) -> Options:
        """Returns the names and defaults of the options that this part adds to the problem."""
        return {}

    def unhashed_options(self) -> Iterable[str]:
        """Returns the names of options that are left out of the generated data's folder name.

        List an option that does not affect the data. Also list a newly added option while it has
        its default value, so that data from before it existed is still found.
        """
        return ()

    def hashed_settings(self) -> Options:
        """Returns JSON values, other than options, whose change must generate new data."""
        return {}

    def check_options(self) -> None:
        """Raises `UsageError` if an option is invalid. It runs before data is generated."""

    def survey(self, samples: Iterable[Sample], folder: Path) -> None:
        """Writes what must be decided before any sample is held out, such as the columns to use.

        It takes the arguments of `build_assets`, and must learn nothing that helps to predict.
        """

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        """Writes what must be learned from the training data, such as a vocabulary.

        A run keeps a copy of the folder, so decoding works without the data.

        Args:
            samples: The training samples. They can be iterated over several times.
            folder: The folder to write in. It becomes `assets`.
        """

    def check_assets(self) -> None:
        """Raises `UsageError` if a new run must not start from `assets`."""


class Source(Part, abc.ABC):
    """Where a problem's samples come from.

    Attributes:
        takes_files: Whether it reads --train_data and the like, through `self.problem.files`.
    """

    takes_files = False

    @abc.abstractmethod
    def samples(self, split: str) -> Iterable[Sample]:
        """Yields the samples of "train", "eval" or "test". Each is anything that JSON can hold.

        If "eval" has no samples, or the same as "train", some training samples are held out. A
        sample's optional `where`, such as a file and line, is quoted in error messages.
        """

    def overview(self) -> dict[str, str]:
        """Returns labelled lines that say how the training files were read."""
        return {}


class Encoder(Part, abc.ABC):
    """Converts samples and raw inputs to features, and predictions back to readable outputs.

    A method that `t2x.Problem` has too takes the same arguments and has the same default.

    Attributes:
        has_text_inputs: Whether raw inputs are texts, which decode faster when sorted by length.
    """

    has_text_inputs = False
    input_roles: Sequence[Role] = ()

    @abc.abstractmethod
    def encode_samples(self, samples: list[Sample], split: str) -> Iterable[Record]:
        """Converts up to 1,000 samples to the records that are stored.

        Returns:
            Dicts of features. `targets` is the label. A list of ints is a sequence of ids, which
            batchers pad. A str is text. Anything else is stored as an array.
        """

    def input_keys(self, samples: list[Sample]) -> Iterable[str]:
        """Returns a text for each sample, which is the same for samples that have the same input.

        By default the input is everything but a sample's `label`, `targets` and `where`.
        """
        for sample in samples:
            if isinstance(sample, dict):
                sample = {k: v for k, v in sample.items() if k != "where"}
                sample = {
                    k: v for k, v in sample.items() if k not in ("label", "targets")
                } or sample
            yield json.dumps(sample, sort_keys=True)

    def adopt_published(self, source: Path, folder: Path) -> None:
        """Writes in `folder` the assets with which the published model in `source` runs as it is."""

    def check_samples(self, samples: Iterable[Sample], split: str) -> None:
        """Raises `UsageError` if all the samples of "eval" or "test" are unlike those of training."""

    def classes_in(self, sample: Sample) -> Iterable[str]:
        """Returns the classes that occur in a sample. By default that is its `label`, if any.

        A hold-out has the same share of each class, and the overview counts the classes.
        """
        label = sample.get("label") if isinstance(sample, dict) else None
        return [str(label)] if isinstance(label, str | int) else []

    def transform_batches(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """Changes the batcher's `(features, labels)` batches before the model gets them."""
        return batches

    def describe(self) -> Description:
        """Returns the sizes and special ids that models and batchers need."""
        return Description()

    def text_vocabulary(self) -> Vocabulary | None:
        """Returns the vocabulary that encodes raw inputs, if they are texts."""
        return None

    def input_limit(self, hparams: HParams) -> int:
        """Returns the number of tokens that `cut_inputs` leaves, or 0 if it cuts nothing."""
        return 0

    def cut_inputs(self, features: Tensors, hparams: HParams) -> Tensors:
        """Shortens the long inputs of a batch."""
        return features

    def count_tokens(self, features: Tensors, labels: Tensors) -> tf.Tensor | None:
        """Returns the number of a batch's target tokens without padding, or None if it has none."""
        return None

    def decode_defaults(self) -> Options:
        """Returns the decode hparams whose defaults follow from the training data."""
        return {}

    def input_reader(self) -> InputReader:
        """Returns what reads the files, DataFrames and lists to decode."""
        return InputReader(self.problem, self.input_roles)

    def read_inputs(self, path: Path) -> Iterator[RawInput]:
        """Yields the raw inputs in a file to decode."""
        return Problem.read_inputs(self.problem, path)

    def parse_input(self, line: str, path: Path, number: int) -> RawInput:
        """Returns the raw input on one line, or None to give the line an empty output."""
        return Problem.parse_input(self.problem, line, path, number)

    def follow_up(self, earlier: RawInput, output: Any, raw: RawInput) -> RawInput:
        """Returns the input for a line that is typed after an `earlier` one and its `output`."""
        return raw

    def input_spec(self, hparams: HParams) -> Specs | None:
        """Returns the specs of the result of `encode`, or None if they are the stored features'."""
        return None

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        """Converts raw inputs to a batch of NumPy features."""
        return Problem.encode(self.problem, inputs)

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        """Converts one example to `inputs`, `targets` and `outputs`. A raw input's label is None."""
        return Problem.decode(self.problem, features, label, prediction)

    def serving_inputs(self, hparams: HParams) -> tuple[dict[str, tf.Tensor], Tensors]:
        """Returns an exported model's placeholders by name, and the features made from them."""
        return Problem.serving_inputs(self.problem, hparams)

    def example_features(self) -> dict[str, tf.io.FixedLenFeature]:
        """Returns how --export_examples parses some of the `serving_inputs`, by their names."""
        return {}

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Returns an exported model's outputs for a batch of the model's predictions."""
        return predictions


class IdentityEncoder(Encoder):
    """Stores each sample, a dict of numbers, lists and text, as it is. `targets` is the label."""

    def encode_samples(self, samples: list[Sample], split: str) -> Iterable[Record]:
        return samples


class Batcher(Part, abc.ABC):
    """Reads a problem's stored records as batches.

    Attributes:
        keeps_order: Whether the training samples must be stored in order, without shuffling.
    """

    keeps_order = False

    @abc.abstractmethod
    def batches(self, split: str, hparams: HParams, context: InputContext) -> tf.data.Dataset:
        """Returns one pass of `(features, labels)` batches.

        Read the records with `self.problem.serialized(split, context)`, and parse them with
        `self.problem.parse_records`. Shuffle only with `context.seed`, so that runs resume exactly.
        """

    def count_examples(self, split: str, hparams: HParams) -> int:
        """Returns the number of rows in all the batches of a split, which is an epoch's size."""
        return self.problem.sizes()[split]

    def count_batches(self, hparams: HParams) -> float:
        """Returns about how many batches an epoch has. By default `batch_size` counts examples."""
        return self.count_examples("train", hparams) / hparams.batch_size


class Metric(Part, abc.ABC):
    """A metric that needs options or assets. Any other can be a plain function of the records."""

    @abc.abstractmethod
    def __call__(self, records: Sequence[Decoded]) -> Scores:
        """Computes values by name from the results of `Encoder.decode` for a whole set."""
