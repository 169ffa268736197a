"""The encoders of tables: one whose label is a class, and one whose label is a number."""

import collections
import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.data.description import Description, named_outputs
from t2x.data.encoders.classes import ClassEncoder
from t2x.data.encoders.numbers import with_offset
from t2x.data.files.columns import Columns, listed
from t2x.data.files.numbers import choose_decimals
from t2x.data.input_reader import InputReader
from t2x.data.problem_parts import Encoder
from t2x.data.types import Arrays, Decoded, Options, RawInput, Record, Sample, Specs, Tensors
from t2x.data.vocab.classes import Classes
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph
from t2x.system.console import log
from t2x.tasks.tables import learning
from t2x.tasks.tables.cells import WHOLE_NUMBER, as_category, as_numbers, loose_category
from t2x.tasks.tables.column import Column
from t2x.tasks.tables.kinds import KINDS, find_column
from t2x.tasks.tables.schema import TableSchema
from t2x.tasks.tables.source import Cells, RowReader, missing_texts

_SPACE, _ZEROS = r"[\s\pZ]+", r"^0+(\d+)$"


class TableEncoder(Encoder):
    """Converts the samples of a `RowSource` to one feature for each column."""

    has_numeric_label = False

    def default_options(self) -> Options:
        sizes = {"max_categories": 10_000, "hash_buckets": 100_000}
        named = dict.fromkeys([*KINDS, "unchecked", "decimal"], "")
        return {**super().default_options(), **named, **sizes}

    def unhashed_options(self) -> Iterable[str]:
        return [*super().unhashed_options(), "unchecked"]

    def check_options(self) -> None:
        choose_decimals({}, self.options.decimal, "")
        if min(self.options.max_categories, self.options.hash_buckets) < 1:
            raise UsageError("The options max_categories and hash_buckets must be 1 or more.")

    @functools.cached_property
    def schema(self) -> TableSchema:
        """The columns in `assets`."""
        if (schema := TableSchema.load(self.assets)) is None:
            raise UsageError(f"{self.assets} describes no table. Use the problem that made it.")
        return schema

    def survey(self, samples: Iterable[Sample], folder: Path) -> None:
        codes = read.chosen["codes"] if (read := Columns.load(folder)) else ()
        self.schema = learning.choose_columns(samples, self.options, self.has_numeric_label, codes)

    def input_keys(self, samples: list[Sample]) -> Iterable[str]:
        """Goes by the features alone, so rows that differ only in an id are copies."""
        schema = self.schema
        columns = sorted(schema.columns, key=lambda column: column.name)
        for sample in samples:
            yield repr(
                [
                    schema.number(c, sample)
                    if c.is_numeric
                    else loose_category(as_category(sample["cells"].get(c.name)))
                    for c in columns
                ]
            )

    def check_samples(self, samples: Iterable[Sample], split: str) -> None:
        schema = self.schema
        unchecked = [
            find_column(name, schema.names, "unchecked") for name in listed(self.options.unchecked)
        ]
        source = getattr(self.problem.data, f"{split}_data", split)
        schema.check_fit(
            samples,
            [c for c in schema.columns if c.name not in unchecked],
            source,
            self.options.decimal,
        )

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        schema = learning.measure(samples, self.schema, self.options)
        if source := TableSchema.load(self.problem.warm_start_assets):
            layouts = [[(c.name, c.is_numeric) for c in each.columns] for each in (source, schema)]
            if layouts[0] != layouts[1]:
                raise UsageError(
                    "The run of --warm_start_from has other columns, so its weights would be given"
                    f" the wrong values. It has {', '.join(name for name, _ in layouts[0][:30])}."
                    " Use the same columns, in the same order."
                )
            log.info("The categories and statistics are those of the run of --warm_start_from.")
            offsets = {
                **source.offsets,
                schema.label.name: schema.offsets.get(schema.label.name, 0.0),
            }
            schema = dataclasses.replace(schema, columns=source.columns, offsets=offsets)
        schema.save(folder)
        self.schema = schema

    def describe(self) -> Description:
        return Description(columns=self.schema.columns)

    # From rows to batches.

    def encode_rows(self, samples: list[Sample], split: str) -> Iterator[Record]:
        """Yields the samples' records without their labels."""
        features = self._features(samples)
        numeric = [features[c.name] for c in self.schema.columns if c.is_numeric]
        texts = [features[c.name] for c in self.schema.columns if not c.is_numeric]
        # One array for all the numbers is much faster to parse than a feature for each.
        numbers = np.stack([np.zeros(len(samples), np.float32), *numeric], 1)
        for row in range(len(samples)):
            yield {"numbers": numbers[row], **{f"text_{n}": v[row] for n, v in enumerate(texts)}}

    def transform_batches(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        def by_name(stored: dict[str, tf.Tensor], labels: tf.Tensor) -> Tensors:
            numbers = iter(tf.unstack(stored["numbers"], axis=1)[1:])
            texts = (stored[f"text_{n}"] for n in range(len(stored)))
            return {c.name: next(numbers if c.is_numeric else texts) for c in columns}, labels

        columns = self.schema.columns
        return batches.map(without_autograph(by_name))

    # Decoding.

    def input_spec(self, hparams: HParams) -> Specs:
        return {
            column.name: tf.TensorSpec([None], tf.float32 if column.is_numeric else tf.string)
            for column in self.schema.columns
        }

    def input_reader(self) -> InputReader:
        return RowReader(self)

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        """Converts dicts of values by column name. None, NaN and "" are missing values."""
        if all(isinstance(row, Cells) for row in inputs):
            return self._features([row.sample for row in inputs])
        reader = RowReader(self)
        return self._features([sample for _, sample in reader.samples(reader.table_of(inputs))])

    def label_of(self, sample: Sample) -> str | float:
        """Returns a sample's class or number."""
        label = self.schema.label
        if label.is_numeric:
            return self.schema.number(label, sample, self.options.decimal)
        return as_category(sample["cells"][label.name])

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        def plain(value: object, offset: float) -> object:
            if isinstance(value, np.floating):
                return None if np.isnan(value) else float(str(value)) + offset
            return (value.decode() if isinstance(value, bytes) else value) or None

        return {
            "inputs": {
                name: plain(value, self.schema.offsets.get(name, 0))
                for name, value in features.items()
            }
        }

    # Export.

    def serving_inputs(self, hparams: HParams) -> tuple[dict[str, tf.Tensor], Tensors]:
        """Takes one tensor for each column, and cleans the values as `encode` does."""
        inputs, features, schema = {}, {}, self.schema
        numbers = [as_numbers(text)[0] for text in missing_texts(self.options)]
        for column in schema.columns:
            name, offset = column.name, schema.offsets.get(column.name)
            dtype = tf.float64 if offset else tf.float32 if column.is_numeric else tf.string
            values = inputs[name] = tf.compat.v1.placeholder(dtype, [None])
            if dtype == tf.string:
                markers = "|".join(
                    map(re.escape, sorted(missing_texts(self.options, name in schema.codes)))
                )
                for pattern, replacement in [
                    (f"^{_SPACE}|{_SPACE}$", ""),
                    (f"(?i)^({markers})$", ""),
                    ("(?i)^true$", "true"),
                    ("(?i)^false$", "false"),
                    (WHOLE_NUMBER, r"\1"),
                    (f"^{tf.int64.min}$", ""),  # This is the default in `example_features`.
                ]:
                    values = tf.strings.regex_replace(values, pattern, replacement)
                values = _as_known(values, column)
            else:
                for marker in [float(tf.int64.min), *(n for n in numbers if n is not None)]:
                    values = tf.where(
                        tf.equal(values, marker), tf.constant(math.nan, dtype), values
                    )
                values = tf.cast(values - offset, tf.float32) if offset else values
            features[name] = values
        return inputs, features

    def example_features(self) -> dict[str, tf.io.FixedLenFeature]:
        def feature(name: str, is_numeric: bool) -> tf.io.FixedLenFeature:
            if name in self.schema.integers:
                return tf.io.FixedLenFeature([], tf.int64, tf.int64.min)
            return tf.io.FixedLenFeature(
                [], *((tf.float32, math.nan) if is_numeric else (tf.string, ""))
            )

        return {c.name: feature(c.name, c.is_numeric) for c in self.schema.columns}

    def _features(self, samples: Sequence[Sample]) -> dict[str, np.ndarray]:
        schema, decimal = self.schema, self.options.decimal

        def values(column: Column) -> np.ndarray:
            if not column.is_numeric:
                return np.array([schema.category(column, sample) for sample in samples], object)
            numbers = np.array([schema.number(column, sample, decimal) for sample in samples])
            return (numbers - schema.offsets.get(column.name, 0)).astype(np.float32)

        return {column.name: values(column) for column in schema.columns}


def _as_known(values: tf.Tensor, column: Column) -> tf.Tensor:
    """Replaces a category with the one known category that differs only in case or in leading zeros."""
    forms = {value: re.sub(_ZEROS, r"\1", value.lower()) for value in column.vocabulary}
    counts = collections.Counter(forms.values())
    if not (known := [value for value in column.vocabulary if counts[forms[value]] == 1]):
        return values
    lower = Column(column.name, False, vocabulary=[forms[value] for value in known])
    places = lower.ids(
        tf.strings.regex_replace(tf.strings.lower(values, "utf-8"), _ZEROS, r"\1")
    ) - (lower.num_ids - len(known))
    return tf.where(places < 0, values, tf.gather(known, tf.maximum(places, 0)))


class TableClassEncoder(ClassEncoder, TableEncoder):
    """Encodes the samples of a `RowSource` whose label is a class.

    The description has `columns`, a list of `Column`s, and `num_classes`. The labels are int32 ids
    of shape `[batch]`. A model predicts `probabilities` of shape `[batch, num_classes]`. It adds
    the options `numeric`, `categorical`, `ignore`, `unchecked`, `decimal`, `max_categories`,
    `hash_buckets` and `label_spellings`.
    """

    @functools.cached_property
    def classes(self) -> Classes:
        """The classes in `assets`. Another split may spell one differently, as `Yes.` for `yes`."""
        return Classes(self.assets, "keep" if self.label_spellings == "keep" else "merge")

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        for sample, record in zip(samples, self.encode_rows(samples, split), strict=True):
            yield {**record, "targets": np.int32(self.classes.id_of(sample))}

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        return {
            **super().decode(features, label, prediction),
            **self.classes.decode(label, prediction),
        }


class TableRegressionEncoder(TableEncoder):
    """Encodes the samples of a `RowSource` whose label is a number.

    The description has `columns`, a list of `Column`s, and the `Column` of the `label`. The labels
    are float32, of shape `[batch]`, and a model predicts one number for each row. It adds the
    options `numeric`, `categorical`, `ignore`, `unchecked`, `decimal`, `max_categories` and
    `hash_buckets`.
    """

    has_numeric_label = True

    def classes_in(self, sample: Sample) -> Iterable[str]:
        return ()

    def describe(self) -> Description:
        return Description(columns=self.schema.columns, label=self.schema.label)

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        for sample, record in zip(samples, self.encode_rows(samples, split), strict=True):
            yield {**record, "targets": np.float32(float(self.label_of(sample)) - self._offset)}

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        is_canned = isinstance(prediction, dict) and "predictions" in prediction
        outputs = prediction["predictions"] if is_canned else named_outputs(prediction)["outputs"]
        targets = {} if label is None else {"targets": float(label) + self._offset}
        value = float(str(np.reshape(outputs, []))) + self._offset
        return {**super().decode(features, label, prediction), **targets, "outputs": value}

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return with_offset(predictions, self._offset)

    @property
    def _offset(self) -> float:
        return self.schema.offsets.get(self.schema.label.name, 0.0)
