"""The encoders of tables: one whose label is a class, and one whose label is a number."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.data.description import Description, named_outputs
from t2x.data.encoders.classes import ClassEncoder
from t2x.data.parts import Encoder
from t2x.data.files import paths
from t2x.data.files.columns import normalize
from t2x.data.files.rows import flattened
from t2x.data.tables.cells import WHOLE_NUMBER, Cell, as_category, as_cell, as_number
from t2x.data.tables.kinds import KINDS, stray_text
from t2x.data.tables.schema import TableSchema, learn_schema
from t2x.data.tables.source import missing_texts, rows_of
from t2x.data.types import Arrays, Decoded, Options, RawInput, Record, Sample, Specs, Tensors
from t2x.data.vocab.classes import Classes
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph
from t2x.system.console import log

_SPACE = r"[\s\pZ]+"


class _FileRow(dict[str, Cell]):
    """A row to decode that knows its file and line, for error messages."""

    where = ""


class TableEncoder(Encoder):
    """Converts the samples of a `RowSource` to one feature for each column."""

    has_numeric_label = False

    def default_options(self) -> Options:
        sizes = {"max_categories": 10_000, "hash_buckets": 100_000}
        return {**super().default_options(), **dict.fromkeys(KINDS, ""), "decimal": "", **sizes}

    def check_options(self) -> None:
        if self.options.decimal not in ("", ".", ","):
            raise UsageError(f"The option decimal takes '.' or ',', not {self.options.decimal!r}.")
        if min(self.options.max_categories, self.options.hash_buckets) < 1:
            raise UsageError("The options max_categories and hash_buckets must be 1 or more.")

    @functools.cached_property
    def schema(self) -> TableSchema:
        """The columns in `assets`."""
        if (schema := TableSchema.load(self.assets)) is None:
            raise UsageError(f"{self.assets} describes no table. Use the problem that made it.")
        return schema

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        schema = learn_schema(samples, self.options, self.has_numeric_label)
        if source := TableSchema.load(self.problem.warm_start_assets):
            layouts = [[(c.name, c.is_numeric) for c in each.columns] for each in (source, schema)]
            if layouts[0] != layouts[1]:
                raise UsageError(
                    "The run of --warm_start_from has other columns, so its weights would be given"
                    f" the wrong values. It has {', '.join(name for name, _ in layouts[0][:30])}."
                    " Use the same columns, in the same order."
                )
            note = "The categories and statistics are those of the run of --warm_start_from."
            warnings = [*schema.warnings, note]
            schema = dataclasses.replace(schema, columns=source.columns, warnings=warnings)
        schema.save(folder)

    def check_assets(self) -> None:
        for warning in self.schema.warnings:
            log.warning(warning)

    def describe(self) -> Description:
        return Description(columns=self.schema.columns)

    # From rows to batches.

    def encode_rows(self, samples: list[Sample], split: str) -> Iterator[Record]:
        """Yields the samples' records without their labels."""
        features = self._features([(sample["where"], sample["cells"]) for sample in samples])
        self._warn_of_new_values(features, split, samples[0]["where"])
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

    def read_inputs(self, path: Path) -> Iterator[RawInput]:
        """Yields the rows of a table. Its columns may be in any order, and the label is optional."""
        schema = self.schema
        used = [column.name for column in schema.columns]
        unlabelled = [name for name in schema.names if name != schema.label.name]
        copy = paths.PipeCopy(path) if str(path) == "-" or paths.is_pipe(path) else None
        file, known = copy.path if copy else path, [schema.names, unlabelled]
        for where, cells in rows_of(file, self.options, schema.names, used, known):
            row = _FileRow({name: cells.get(name) for name in used})
            row.where = where
            yield row

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        """Converts dicts of values by column name. None, NaN and "" are missing values."""
        used = {normalize(column.name): column.name for column in self.schema.columns}
        missing, rows = missing_texts(self.options), []
        for row in inputs:
            given = flattened(row) if isinstance(row, Mapping) else {}
            cells = {used.get(normalize(k), k): as_cell(v, missing) for k, v in given.items()}
            cells |= {k: as_cell(given[k], missing) for k in used.values() if k in given}
            if absent := [name for name in used.values() if name not in cells]:
                raise UsageError(
                    f"The input {str(row)[:200]} lacks the columns {', '.join(absent[:20])}. Give a"
                    " dict with a value for each column, and None for a missing value."
                )
            rows.append((getattr(row, "where", "An input"), cells))
        return self._features(rows)

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        def plain(value: object) -> object:
            if isinstance(value, np.floating):
                return None if np.isnan(value) else float(str(value))
            return (value.decode() if isinstance(value, bytes) else value) or None

        return {"inputs": {name: plain(value) for name, value in features.items()}}

    # Export.

    def serving_inputs(self, hparams: HParams) -> tuple[dict[str, tf.Tensor], Tensors]:
        """Takes one tensor for each column, and cleans the categories as `encode` does."""
        inputs, features = {}, {}
        markers = "|".join(map(re.escape, sorted(missing_texts(self.options))))
        numbers = [as_number(text, ".") for text in missing_texts(self.options)]
        for name, spec in self.input_spec(hparams).items():
            values = inputs[name] = tf.compat.v1.placeholder(spec.dtype, spec.shape)
            if spec.dtype == tf.string:
                for pattern, replacement in [
                    (f"^{_SPACE}|{_SPACE}$", ""),
                    (f"(?i)^({markers})$", ""),
                    ("(?i)^true$", "true"),
                    ("(?i)^false$", "false"),
                    (WHOLE_NUMBER, r"\1"),
                    (f"^{tf.int64.min}$", ""),  # This is the default in `example_features`.
                ]:
                    values = tf.strings.regex_replace(values, pattern, replacement)
            else:
                for marker in [float(tf.int64.min), *(n for n in numbers if n is not None)]:
                    values = tf.where(tf.equal(values, marker), math.nan, values)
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

    def _features(self, rows: Sequence[tuple[str, Mapping[str, Cell]]]) -> dict[str, np.ndarray]:
        features = {}
        for column in self.schema.columns:
            name, values = column.name, list[object]()
            for where, cells in rows:
                cell = cells.get(name)
                if isinstance(cell, list):
                    raise UsageError(f"{where}: the column {name!r} holds a list. Give one value.")
                is_numeric = column.is_numeric
                value = (
                    as_number(cell, self.schema.decimals[name]) if is_numeric else as_category(cell)
                )
                if value is None:
                    raise stray_text(name, cell, where)
                values.append(value)
            features[name] = np.array(values, np.float32 if column.is_numeric else object)
        return features

    def _warn_of_new_values(self, features: Mapping[str, np.ndarray], split: str, at: str) -> None:
        """Warns once of a column of another split that is unlike the one in the training data."""
        for column in self.schema.columns if split != "train" else ():
            values = features[column.name]
            if column.is_numeric:
                is_new = ~(np.abs(values - column.mean) < 100 * column.deviation)
            else:
                is_new = ~np.isin(values, column.vocabulary) if column.vocabulary else values == ""
            if len(values) >= 20 and is_new.all() and (split, column.name) not in self._warned:
                self._warned.add((split, column.name))
                log.warning(
                    f"From {at} on, the column {column.name!r} has only values that are missing or"
                    " unlike those of the training data. Check its name, spelling and unit."
                )

    @functools.cached_property
    def _warned(self) -> set[tuple[str, str]]:
        return set()


class TableClassEncoder(ClassEncoder, TableEncoder):
    """Encodes the samples of a `RowSource` whose label is a class.

    The description has `columns`, a list of `Column`s, and `num_classes`. The labels are int32 ids
    of shape `[batch]`. A model predicts `probabilities` of shape `[batch, num_classes]`. It adds
    the options `numeric`, `categorical`, `ignore`, `decimal`, `max_categories`, `hash_buckets` and
    `label_spellings`.
    """

    @functools.cached_property
    def classes(self) -> Classes:
        """The classes in `assets`. Another split may spell one differently, as `Yes.` for `yes`."""
        return Classes(self.assets, "keep" if self.label_spellings == "keep" else "merge")

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        for sample, record in zip(samples, self.encode_rows(samples, split), strict=True):
            number, given = self.classes.id_of(sample), sample["label"]
            if given != (name := self.classes.names[number]) and ("", given) not in self._warned:
                self._warned.add(("", given))
                log.warning(f"{sample['where']}: reading the label {given!r} as {name!r}.")
            yield {**record, "targets": np.int32(number)}

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        record = super().decode(features, label, prediction)
        if not (isinstance(prediction, dict) and "probabilities" in prediction):
            return {**record, **self.classes.decode(label, prediction)}
        probabilities = prediction["probabilities"]
        best = {"outputs": probabilities.argmax(), "scores": probabilities.max()}
        by_class = dict(zip(self.classes.names, probabilities.tolist(), strict=True))
        return {**record, **self.classes.decode(label, best), "probabilities": by_class}

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        if (probabilities := predictions.get("probabilities")) is None:
            return super().serving_outputs(predictions)
        names = tf.constant(self.classes.names)
        return {
            "outputs": tf.gather(names, tf.argmax(probabilities, 1)),
            "scores": tf.reduce_max(probabilities, 1),
            "probabilities": probabilities,
            "classes": tf.tile(names[None], [tf.shape(probabilities)[0], 1]),
        }


class TableRegressionEncoder(TableEncoder):
    """Encodes the samples of a `RowSource` whose label is a number.

    The description has `columns`, a list of `Column`s, and the `Column` of the `label`. The labels
    are float32, of shape `[batch]`, and a model predicts one number for each row. It adds the
    options `numeric`, `categorical`, `ignore`, `decimal`, `max_categories` and `hash_buckets`.
    """

    has_numeric_label = True

    def classes_in(self, sample: Sample) -> Iterable[str]:
        return ()

    def describe(self) -> Description:
        return Description(columns=self.schema.columns, label=self.schema.label)

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        name = self.schema.label.name
        for sample, record in zip(samples, self.encode_rows(samples, split), strict=True):
            cell = sample["cells"][name]
            if (label := as_number(cell, self.schema.decimals[name])) is None:
                raise stray_text(name, cell, sample["where"])
            yield {**record, "targets": np.float32(label)}

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        is_canned = isinstance(prediction, dict) and "predictions" in prediction
        outputs = prediction["predictions"] if is_canned else named_outputs(prediction)["outputs"]
        targets = {} if label is None else {"targets": float(label)}
        value = float(str(np.reshape(outputs, [])))
        return {**super().decode(features, label, prediction), **targets, "outputs": value}
