"""Any number of classes for each text, including none."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from t2x import registry
from t2x.data.batchers import TokenBatcher
from t2x.data.description import Description, named_outputs
from t2x.data.encoders.classes import ClassEncoder
from t2x.data.encoders.text import TextEncoder
from t2x.data.files import columns
from t2x.data.files.cells import Row, shown
from t2x.data.files.columns import CLASS, TEXT, Role
from t2x.data.files.table import Table
from t2x.data.problem_parts import Metric
from t2x.data.record_problem import ComposedProblem
from t2x.data.sources import TableSource
from t2x.data.types import Arrays, Decoded, Options, Record, Sample, Scores
from t2x.data.vocab.classes import Classes
from t2x.data.vocab.label_spellings import form_for
from t2x.errors import UsageError
from t2x.layers.heads import Head
from t2x.metrics import multi_label_scores
from t2x.metrics.mean import Mean

_CLASSES = Role(
    "label",
    "labels",
    ("labels", "tags", "categories", "topics", "classes", *CLASS.names),
    "classes",
)


class MultiLabelTextSource(TableSource):
    """Yields `{"inputs": text, "label": names}` for each row of the user's tables.

    A row's labels are a list, one text with separators, or a 0 or 1 for each class, in one list or
    in a column each. The source has the options of `LabelledTextSource`, and `label_separator`.
    """

    roles = (TEXT, _CLASSES)
    _is_multi_hot = False

    def default_options(self) -> Options:
        return {**super().default_options(), "label_separator": ""}

    def survey(self, samples: Iterable[Sample], folder: Path) -> None:
        super().survey(samples, folder)
        if self.options.label_separator or any(sample["label"][1:] for sample in samples):
            return
        labels = {label for sample in samples for label in sample["label"]}
        for label, mark in itertools.product(sorted(labels), " /+&:>"):
            if mark in label and {part.strip() for part in label.split(mark)} <= labels:
                raise UsageError(
                    f"No row has more than one label, but {label!r} looks like several. Give"
                    f" --problem_options=\"label_separator='{mark}'\" if it is, or ',' if it is not."
                )

    def label_in(self, row: Row, names: Sequence[str]) -> list[str]:
        if names[1:]:
            cells = {name: row.text(name) for name in names}
        else:
            if names[0] not in row:
                raise row.error(
                    row.flaw or f"it has no {names[0]!r}. Give a list, even an empty one."
                )
            labels = split_labels(row.cell(names[0]), self.options.label_separator, row.where)
            if not self._is_multi_hot:
                return sorted(set(labels))
            cells = dict(zip(map(str, itertools.count()), labels, strict=False))
        if wrong := [name for name, cell in cells.items() if columns.indicator(cell) is None]:
            raise row.error(f"the class {wrong[0]!r} has {cells[wrong[0]]!r}. Give 0 or 1.")
        return [name for name, cell in cells.items() if columns.indicator(cell)]

    def examine_labels(self, table: Table, names: Sequence[str]) -> None:
        separator = self.options.label_separator
        self._is_multi_hot = _are_multi_hot(
            [split_labels(row.get(names[0]), separator, row.where) for row in table.sample]
        )


def split_labels(cell: object, separator: str, where: str) -> list[str]:
    """Returns the labels in a list, in its text as JSON or Python writes it, or between separators."""
    if isinstance(cell, str) and (items := columns.list_in(cell)) is not None:
        cell = items
    if not isinstance(cell, list):
        is_vector = re.fullmatch(r"[01](\.0)?( [01](\.0)?)+", text := shown(cell).strip())
        cell = re.split(re.escape(separator) or (" " if is_vector else "[,;|]"), text)
    if any(isinstance(item, list | dict) for item in cell):
        raise UsageError(f"{where}: {str(cell)[:60]} must be a list of names. Correct it.")
    return [name for item in cell if (name := shown(item).strip())]


def _are_multi_hot(lists: Sequence[Sequence[str]]) -> bool:
    """Returns whether lists have a number for each class, and not the numbers of their classes."""
    values = {value for each in lists for value in each}
    if not all(columns.indicator(v) is not None or re.fullmatch(r"0?\.\d+", v) for v in values):
        return False
    repeats = any(len(set(each)) < len(each) for each in lists)
    return repeats or (len(lists) > 1 and all(each[1:] for each in lists))


class Text2MultiLabelEncoder(ClassEncoder, TextEncoder):
    """Encodes `{"inputs": text, "label": names}`. Labels are 0 or 1, `[batch, num_classes]`.

    A model predicts each class's probability as `outputs`. The decoded output lists the classes
    whose probability is at least the option `threshold`.
    """

    cuts_inputs = True

    def default_options(self) -> Options:
        return {**super().default_options(), "threshold": 0.5}

    def unhashed_options(self) -> Iterable[str]:
        return [*super().unhashed_options(), "threshold"]

    def labels_in(self, sample: Sample) -> Iterable[object]:
        if not isinstance(labels := sample.get("label"), list):
            raise UsageError(f"{sample.get('where', 'A sample')}: the label must be a list.")
        return labels

    def classes_in(self, sample: Sample) -> Iterable[str]:
        return [form_for(self.label_spellings)(str(label)) for label in self.labels_in(sample)]

    def describe(self) -> Description:
        return Description(**vars(super().describe()), task="multi_label")

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        for sample, record in zip(samples, super().encode_samples(samples, split), strict=True):
            targets = np.zeros(len(self.classes.names), np.float32)
            for label in self.labels_in(sample):
                targets[self.classes.id_of({**sample, "label": label}, self.class_labels())] = 1
            yield {**record, "targets": targets}

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        names, probabilities = self.classes.names, named_outputs(prediction)["outputs"]
        targets = {} if label is None else {"targets": [names[n] for n in np.flatnonzero(label)]}
        return {
            "inputs": self.text_of(features, "inputs", features["inputs"]),
            **targets,
            "outputs": [names[n] for n in np.flatnonzero(probabilities >= self.options.threshold)],
            "probabilities": self.classes.by_name(probabilities),
        }

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        probabilities = named_outputs(predictions)["outputs"]
        classes = tf.tile([self.classes.names], [tf.shape(probabilities)[0], 1])
        return {"classes": classes, "probabilities": probabilities}


@registry.HEADS.register("multi_label")
class _MultiLabelHead(Head):
    smooths_labels = False

    def losses(
        self, logits: tf.Tensor, labels: tf.Tensor, label_smoothing: float
    ) -> dict[str, tf.Tensor | Mean]:
        return {"loss": tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)}

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"outputs": tf.sigmoid(logits)}


class MultiLabelMetrics(Metric):
    """`micro_f1`, `macro_f1` and `exact_match`, for a `Text2MultiLabelEncoder`."""

    def __call__(self, records: Sequence[Decoded]) -> Scores:
        classes = Classes(self.assets, self.options.label_spellings)
        separator, targets = self.options.get("label_separator", ""), []
        for number, record in enumerate(records, 1):
            where = f"Reference {number}"
            labels = split_labels(record["targets"], separator, where)
            ids = [classes.id_of({"label": label, "where": where}) for label in labels]
            targets.append([classes.names[n] for n in ids])
        return {**multi_label_scores([record["outputs"] for record in records], targets)}


@registry.register_problem
class MultilabelText(ComposedProblem):
    """Your own texts, each with any number of labels, in CSV, TSV, JSON, Parquet or xlsx files."""

    source = MultiLabelTextSource()
    encoder = Text2MultiLabelEncoder(vocab_size=4000)
    batcher = TokenBatcher()
    metrics = (MultiLabelMetrics(),)
