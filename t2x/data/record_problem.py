"""`t2x.RecordProblem`, a problem made of a source, an encoder, a batcher and metrics."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.config.options import DataOptions, EvalSet
from t2x.data.batchers import ExampleBatcher
from t2x.data.description import Description
from t2x.data.input_context import InputContext
from t2x.data.input_reader import InputReader
from t2x.data.pipeline import generation, hold_out, records, store, user_code
from t2x.data.pipeline.stored_data import StoredData
from t2x.data.pipeline.token_batches import INDEX
from t2x.data.problem import Coverage, Problem, feature_spec, overrides
from t2x.data.problem_parts import Batcher, Encoder, IdentityEncoder, Metric, Part, Source
from t2x.data.sources import MissingSource, TableSource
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
from t2x.data.vocab import pretrained
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph
from t2x.system import storage
from t2x.system.urls import with_urls

MetricFn: TypeAlias = Callable[[Sequence[Decoded]], Scores]

_Self = TypeVar("_Self", bound="RecordProblem")


@dataclasses.dataclass(frozen=True)
class Composition:
    """A problem's source, encoder, batcher and metrics. Iterating gives those that are `Part`s."""

    source: Source
    encoder: Encoder
    batcher: Batcher
    metrics: Sequence[MetricFn]

    def __iter__(self) -> Iterator[Part]:
        yield from (self.source, self.encoder, self.batcher)
        yield from (metric for metric in self.metrics if isinstance(metric, Metric))

    def bind(self, problem: "RecordProblem") -> "Composition":
        """Returns copies of the parts that belong to `problem`.

        Raises:
            UsageError: If a part is missing or of the wrong kind.
        """
        owner = type(problem).__name__
        for name, kind in [("source", Source), ("encoder", Encoder), ("batcher", Batcher)]:
            if not isinstance(part := getattr(self, name), kind):
                raise UsageError(
                    f"The {name} of {owner} is {part!r}. Give an instance of a subclass of"
                    f" t2x.data.{kind.__name__}."
                )
        if not isinstance(self.metrics, list | tuple) or not all(
            callable(metric) and not isinstance(metric, type) for metric in self.metrics
        ):
            raise UsageError(
                f"The metrics of {owner} are {self.metrics!r}. Give a list of functions or of"
                " t2x.data.Metric instances."
            )
        return Composition(
            self.source.bind(problem),
            self.encoder.bind(problem),
            self.batcher.bind(problem),
            [each.bind(problem) if isinstance(each, Metric) else each for each in self.metrics],
        )


class RecordProblem(Problem):
    """A problem whose samples are encoded once and stored as sharded TFRecords.

    A subclass defines `generate_samples`, and if needed `build_assets` and `encode_samples`. A
    record's `targets` is its label. Each method calls a source, an encoder, a batcher or the
    metrics, so a subclass can instead return other parts from the `create_` methods.

    Attributes:
        is_generate_per_split: True by default. If false, only "train" is generated and some of it
            is held out.
        examples_per_shard: The size of a shard, which generation and shuffling hold in memory.
        keeps_order: If true, samples are not shuffled, and the last ones are held out.
        version: Raise it to generate the data again after a change that t2x cannot detect.
        tracks_opened_files: Whether a change to any file that your code opens while it yields
            samples generates the data again. This installs a Python audit hook.
    """

    is_generate_per_split = True
    examples_per_shard = 50_000
    keeps_order = False
    version = 1
    tracks_opened_files = True

    # t2x replaces this to read records that another program generated.
    open_data = staticmethod(StoredData.of)
    _stored: StoredData
    _training_classes: Sequence[str] = ()

    def __init__(self, data: DataOptions | None = None) -> None:
        super().__init__(data)
        self.has_text_inputs = self.composition.encoder.has_text_inputs

    @functools.cached_property
    def has_metrics(self) -> bool:
        return bool(self.composition.metrics) or overrides(self, RecordProblem.score)

    @functools.cached_property
    def encodes_inputs(self) -> bool:
        return overrides(self, RecordProblem.encode) or overrides(
            self.composition.encoder, Encoder.encode
        )

    @functools.cached_property
    def has_own_format(self) -> bool:
        return overrides(self, RecordProblem.read_inputs) or overrides(
            self.composition.encoder, Encoder.read_inputs
        )

    def create_source(self) -> Source:
        """Returns the problem's source. Like the next three, it runs before `options` exists."""
        return MissingSource()

    def create_encoder(self) -> Encoder:
        """Returns the problem's encoder. By default, samples are stored as they are."""
        return IdentityEncoder()

    def create_batcher(self) -> Batcher:
        """Returns the problem's batcher. By default, a batch has `batch_size` examples."""
        return ExampleBatcher()

    def create_metrics(self) -> Sequence[MetricFn]:
        """Returns `Metric`s, or functions from a set's decoded records to a dict of values."""
        return ()

    @functools.cached_property
    def composition(self) -> Composition:
        """This problem's own copies of its `source`, `encoder`, `batcher` and `metrics`."""
        return Composition(
            self.create_source(),
            self.create_encoder(),
            self.create_batcher(),
            self.create_metrics(),
        ).bind(self)

    def __copy__(self: _Self) -> _Self:
        problem = object.__new__(type(self))
        vars(problem).update(vars(self), composition=self.composition.bind(problem))
        return problem

    def default_options(self) -> Options:
        return {k: v for part in self.composition for k, v in part.default_options().items()}

    # From samples to stored records.

    def prepare(self, assets: Path | None = None) -> None:
        for part in self.composition:
            part.check_options()
        if self.takes_files and not self.data.train_data:
            raise UsageError(f"The problem {self.name} reads your files: give --train_data.")
        if assets:
            self.pretrained_files = pretrained.folder_in(assets)
        self._open(["train", "eval", *(["test"] if self.data.test_data else [])], assets)
        self._training_classes = self._stored.manifest["splits"]["train"].get("classes", ())
        for part in () if assets else self.composition:
            part.check_assets()

    def for_set(self: _Self, wanted: EvalSet) -> _Self:
        if not wanted.data and wanted.split in self._stored.manifest["splits"]:
            return self
        problem = copy.copy(super().for_set(wanted))
        problem._open([wanted.split], self.assets, self._stored.folder)
        return problem

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterable[Sample]:
        """Yields a split's samples. Each is anything that JSON can hold.

        Args:
            data_dir: The value of --data_dir.
            tmp_dir: A folder for downloads.
            dataset_split: "train", "eval" or "test".
        """
        return self.composition.source.samples(dataset_split)

    def survey(self, samples: Iterable[Sample], folder: Path) -> None:
        """Writes in `folder` what must be decided from all `samples`, before any is held out."""
        for part in self.composition:
            part.survey(samples, folder)

    def check_samples(self, samples: Iterable[Sample], split: str) -> None:
        """Raises `UsageError` if a split's `samples` do not suit the assets from the training split."""
        self.composition.encoder.check_samples(samples, split)

    def input_keys(self, samples: list[Sample]) -> Iterable[str]:
        """Returns a text for each sample, which is the same for samples that have the same input."""
        return self.composition.encoder.input_keys(samples)

    def classes_in(self, sample: Sample) -> Iterable[str]:
        """Returns the classes that occur in a sample. A hold-out has the same share of each."""
        return self.composition.encoder.classes_in(sample)

    def held_out_size(self, count: int, num_classes: int) -> int:
        """Returns how many of `count` samples to hold out if there is no evaluation data."""
        return hold_out.usual_size(count, num_classes)

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        """Writes vocabularies or class names in `folder`. The training `samples` can be reread."""
        for part in self.composition:
            part.build_assets(samples, folder)

    def encode_samples(self, samples: list[Sample], split: str) -> Iterable[Record]:
        """Converts samples to dicts of NumPy arrays, lists of ids and text. `assets` is set."""
        return self.composition.encoder.encode_samples(samples, split)

    def hashed_settings(self) -> Options:
        """Returns the JSON values whose change generates the data again, apart from its files."""
        unhashed = {name for part in self.composition for name in part.unhashed_options()}
        settings = {k: v for part in self.composition for k, v in part.hashed_settings().items()}
        options = {k: v for k, v in self.options.values().items() if k not in unhashed}
        return {**settings, "options": options}

    def other_sources(self, splits: Sequence[str]) -> list[Path]:
        """Returns the files that the data depends on besides the user's: the problem's code."""
        return user_code.source_files([self, *self.composition])

    # What was stored.

    def overview(self) -> dict[str, str]:
        lines = dict(self._stored.manifest.get("overview") or self.composition.source.overview())
        for split in sorted(self.sizes().keys() - {"train"}):
            if seen := self.coverage(split).seen:
                count = f"{len(seen):,} of {self.sizes()[split]:,}"
                lines[f"Overlap of {split}"] = f"{count} inputs are in the training data too"
        return lines

    def coverage(self, split: str) -> Coverage:
        info = self._stored.manifest["splits"].get(split, {})
        absent = set(self._training_classes).difference(info.get("classes", self._training_classes))
        return Coverage(frozenset(info.get("seen", ())), sorted(absent))

    def fingerprint(self, split: str) -> str | None:
        return self._stored.fingerprint(split) if hasattr(self, "_stored") else None

    def source_digests(self) -> dict[str, str]:
        given, files = self.data.train_data, store.file_digests(self._stored.manifest)
        if not given:  # The problem opens files of its own choice.
            return {name: digest for name, digest in files.items() if not name.endswith(".py")}
        roots, digests = set(self.given_files.sources(given)), self.given_files.pipe_digests(given)
        for name, digest in files.items():
            if not roots.isdisjoint([Path(name), *Path(name).parents]):
                digests[with_urls(name)] = digest
        return digests

    def sizes(self) -> dict[str, int]:
        """Returns the number of records in each generated split."""
        return {split: info["examples"] for split, info in self._stored.manifest["splits"].items()}

    def lengths(self, split: str, of_targets: bool = False) -> dict[int, int]:
        """Returns how many records have each length: that of their longest id list or their label."""
        info = self._stored.manifest["splits"][split]
        return dict(
            info.get("target_lengths", [(0, info["examples"])]) if of_targets else info["lengths"]
        )

    def record_layout(self) -> records.Layout:
        """Returns each stored feature's format: "ids", "text", or an array's dtype and shape."""
        return dict(self._stored.manifest["layout"])

    # From stored records to batches.

    def parts(self) -> int:
        return self._stored.parts()

    def serialized(self, split: str, reading: InputContext) -> tf.data.Dataset:
        """Returns the serialized `tf.train.Example`s of the part and shard that `reading` names."""
        return self._stored.serialized(split, reading)

    def parse_records(self, serialized: tf.data.Dataset) -> tf.data.Dataset:
        """Parses serialized records to `(features, label)`, or to features if there is no label."""

        def parse(record: tf.Tensor) -> Tensors:
            return records.split_off_targets(records.parse(record, self.record_layout()))

        return serialized.map(without_autograph(parse))

    def examples(self, split: str, hparams: HParams) -> tf.data.Dataset:
        return self.parse_records(self.serialized(split, InputContext()))

    def transformed_examples(self, split: str, hparams: HParams) -> tf.data.Dataset | None:
        """Returns the result of `examples` if a subclass overrides that, and otherwise None.

        In that case a batcher can read the records by itself, one shard at a time.
        """
        return (
            self._checked_examples(split, hparams)
            if overrides(self, RecordProblem.examples)
            else None
        )

    def batches(self, split: str, hparams: HParams, reading: InputContext) -> tf.data.Dataset:
        encoder = self.composition.encoder
        batches = encoder.transform_batches(
            self.composition.batcher.batches(split, hparams, reading)
        )
        if 0 < self.input_limit(hparams) < max(self.lengths(split), default=0):
            return batches.map(
                without_autograph(
                    lambda features, labels: (self.cut_inputs(features, hparams), labels)
                )
            )
        return batches

    def count_examples(self, split: str, hparams: HParams, patience: float) -> int | None:
        return self.composition.batcher.count_examples(split, hparams)

    def count_batches(self, hparams: HParams) -> float:
        """Returns about how many batches an epoch has."""
        return self.composition.batcher.count_batches(hparams)

    # The rest is the encoder's and the metrics' work.

    def describe(self) -> Description:
        return self.composition.encoder.describe()

    def text_vocabulary(self) -> Vocabulary | None:
        return self.composition.encoder.text_vocabulary()

    def count_tokens(self, features: Tensors, labels: Tensors) -> tf.Tensor | None:
        return self.composition.encoder.count_tokens(features, labels)

    def input_limit(self, hparams: HParams) -> int:
        return self.composition.encoder.input_limit(hparams)

    def cut_inputs(self, features: Tensors, hparams: HParams) -> Tensors:
        return self.composition.encoder.cut_inputs(features, hparams)

    def decode_defaults(self) -> Options:
        return self.composition.encoder.decode_defaults()

    def input_reader(self) -> InputReader:
        reader, source = self.composition.encoder.input_reader(), self.composition.source
        if isinstance(source, TableSource):
            reader.source, reader.label = source, source.roles[-1]
        reader.keeps_lines = any(
            user_code.defines(each, "parse_input") for each in (self, self.composition.encoder)
        )
        return reader

    def read_inputs(self, path: Path) -> Iterator[RawInput]:
        return self.composition.encoder.read_inputs(path)

    def parse_input(self, line: str, path: Path, number: int) -> RawInput:
        return self.composition.encoder.parse_input(line, path, number)

    def follow_up(self, earlier: RawInput, output: Any, raw: RawInput) -> RawInput:
        return self.composition.encoder.follow_up(earlier, output, raw)

    def input_spec(self, hparams: HParams) -> Specs:
        if (spec := self.composition.encoder.input_spec(hparams)) is not None:
            return spec
        layout = self.assets and storage.read_json(self.assets / generation.LAYOUT_FILE)
        if (
            not layout
            or overrides(self, RecordProblem.examples)
            or overrides(self, RecordProblem.batches)
        ):
            self.prepare(self.assets)  # Only the data can show what a subclass makes of it.
            return super().input_spec(hparams)
        empty, no_records = copy.copy(self), {"examples": 0, "shards": [], "lengths": []}
        empty._stored = StoredData(Path(), {"layout": layout, "splits": {"eval": no_records}})
        with tf.Graph().as_default():
            spec = feature_spec(empty.batches("eval", hparams, InputContext()))
        return {name: each for name, each in spec.items() if name != INDEX}

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        return self.composition.encoder.encode(inputs)

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        return self.composition.encoder.decode(features, label, prediction)

    def score(self, records: Sequence[Decoded]) -> Scores:
        scores: Scores = {}
        for metric in self.composition.metrics:
            values = metric(records)
            if not isinstance(values, dict) or values.keys() & scores.keys():
                raise UsageError(
                    f"The metric {metric!r} of {self.name} returned {values!r}. Return a dict of"
                    " values, under names that no other metric uses."
                )
            scores.update(values)
        return scores

    def serving_inputs(self, hparams: HParams) -> tuple[dict[str, tf.Tensor], Tensors]:
        return self.composition.encoder.serving_inputs(hparams)

    def example_features(self) -> dict[str, tf.io.FixedLenFeature]:
        return self.composition.encoder.example_features()

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return self.composition.encoder.serving_outputs(predictions)

    def _open(
        self, splits: Sequence[str], assets: Path | None, training: Path | None = None
    ) -> None:
        self._stored = self.open_data(self, splits, assets, training)
        self.assets = self._stored.folder / "assets"


class ComposedProblem(RecordProblem):
    """A problem whose source, encoder, batcher and metrics are given as class attributes.

    ```python
    @registry.register_problem
    class Reviews(t2x.data.ComposedProblem):
        source = t2x.data.LabelledTextSource()
        encoder = t2x.data.Text2ClassEncoder(vocab_size=4000)
        batcher = t2x.data.TokenBatcher()
        metrics = [t2x.data.ClassMetrics()]
    ```

    Attributes:
        source: Yields the samples.
        encoder: Converts samples to features, and predictions to outputs.
        batcher: Reads the stored records as batches.
        metrics: Functions or `Metric`s that score the decoded records of a set. If there are
            none, evaluation reports only what the model computes, and runs no prediction.
    """

    source: Source = None  # type: ignore[assignment]
    encoder: Encoder = None  # type: ignore[assignment]
    batcher: Batcher = None  # type: ignore[assignment]
    metrics: Sequence[MetricFn] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # These two are read from the class, before any instance exists.
        for part, name in [("source", "takes_files"), ("batcher", "keeps_order")]:
            if part in vars(cls) and name not in vars(cls):
                setattr(cls, name, getattr(vars(cls)[part], name, False))

    def create_source(self) -> Source:
        return self.source

    def create_encoder(self) -> Encoder:
        return self.encoder

    def create_batcher(self) -> Batcher:
        return self.batcher

    def create_metrics(self) -> Sequence[MetricFn]:
        return self.metrics
