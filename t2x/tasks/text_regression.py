"""A number for each text, or for each pair of texts."""

import functools
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from t2x import registry
from t2x.data.batchers import TokenBatcher
from t2x.data.description import Description, named_outputs
from t2x.data.encoders.numbers import RegressionMetrics, numbers_in, with_offset
from t2x.data.encoders.text import TextEncoder
from t2x.data.encoders.text_pairs import TextPairEncoder
from t2x.data.files import numbers
from t2x.data.files.cells import Percent, Row, shown
from t2x.data.files.columns import FIRST_TEXT, SECOND_TEXT, TEXT, Role
from t2x.data.files.table import Table
from t2x.data.problem_parts import Metric
from t2x.data.record_problem import ComposedProblem
from t2x.data.sources import TableSource
from t2x.data.types import Arrays, Decoded, Options, Record, Sample, Scores
from t2x.errors import UsageError
from t2x.layers.heads import Head
from t2x.metrics import correlation_scores
from t2x.metrics.mean import Mean
from t2x.system import storage

_FILE = "label_statistics.json"
NUMBER = Role(
    "label",
    "number",
    ("score", "label", "target", "similarity", "rating", "value", "y", "labels"),
    "number",
)


class ScoredTextSource(TableSource):
    """Yields `{"inputs": text, "label": number}` for each row of the user's tables.

    It has the options of `LabelledTextSource`, and `decimal`, the decimal separator.

    Args:
        is_pair: Whether each row has a second text, which becomes `second_inputs`.
    """

    _decimal = ""

    def __init__(self, is_pair: bool = False) -> None:
        self.roles = (FIRST_TEXT, SECOND_TEXT, NUMBER) if is_pair else (TEXT, NUMBER)

    def default_options(self) -> Options:
        return {**super().default_options(), "decimal": ""}

    def check_options(self) -> None:
        numbers.choose_decimals({}, self.options.decimal, "")

    def label_in(self, row: Row, names: Sequence[str]) -> float:
        cell = row.cell(names[0])
        if isinstance(cell, str):
            number = numbers.parse_number(cell, self._decimal)
        else:
            cell = cell.points if isinstance(cell, Percent) else cell
            number = numbers.checked(cell) if isinstance(cell, int | float) else None
        if number is None:
            raise row.error(f"{shown(cell)[:60]!r} is not a number. Correct or remove it.")
        return number

    def examine_labels(self, table: Table, names: Sequence[str]) -> None:
        column = numbers.Notation((row.get(names[0]), row.where) for row in table.quietly())
        # A later file that does not show its separator has that of the one before.
        given = self.options.decimal or ("" if column.shown else self._decimal)
        self._decimal = numbers.choose_decimals({names[0]: column}, given, table.delimiter)[
            names[0]
        ]


class Text2NumberEncoder(TextEncoder):
    """Encodes `{"inputs": text, "label": number}`. Labels are float32 of shape `[batch]`.

    It describes the training labels with `label_mean` and `label_deviation`. If float32 could not
    tell the labels apart, the model gets them less `label_offset`, which is added to its outputs.
    """

    cuts_inputs = True

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        super().build_assets(samples, folder)
        mean = statistics.fmean(map(_number, samples))
        deviation = statistics.fmean((_number(sample) - mean) ** 2 for sample in samples) ** 0.5
        if not deviation:
            raise UsageError(f"Every training label is {mean:g}. Check the label's column.")
        offset = numbers.offset_for(mean, deviation)
        labels = {"label_mean": mean - offset, "label_deviation": deviation, "label_offset": offset}
        storage.write_json(folder / _FILE, labels)

    def adopt_published(self, source: Path, folder: Path) -> None:
        super().adopt_published(source, folder)
        storage.write_json(folder / _FILE, {"label_mean": 0.0, "label_deviation": 1.0})

    @functools.cached_property
    def _offset(self) -> float:
        return storage.read_json(self.assets / _FILE).get("label_offset", 0.0)

    def describe(self) -> Description:
        labels = storage.read_json(self.assets / _FILE)
        return Description(**vars(super().describe()), task="regression", **labels)

    def classes_in(self, sample: Sample) -> Iterable[str]:
        return ()

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        for sample, record in zip(samples, super().encode_samples(samples, split), strict=True):
            yield {**record, "targets": _number(sample) - self._offset}

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        values = {"targets": label, "outputs": named_outputs(prediction)["outputs"]}
        return {
            "inputs": self.text_of(features, "inputs", features["inputs"]),
            # The text of a float32 has none of the noise digits that `float` would show.
            **{k: float(str(v)) + self._offset for k, v in values.items() if v is not None},
        }

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return with_offset(predictions, self._offset)


class TextPair2NumberEncoder(Text2NumberEncoder, TextPairEncoder):
    """Encodes a pair of texts and its `label`, as `TextPairEncoder` and `Text2NumberEncoder` do."""


def _number(sample: Sample) -> float:
    label = sample.get("label")
    if not (isinstance(label, int | float) and math.isfinite(label)):
        raise UsageError(f"{sample.get('where', 'A sample')}: the label {label!r} is not a number.")
    return float(label)


@registry.HEADS.register("regression")
class _NumberHead(Head):
    """Predicts the standardized label, so that one learning rate suits labels of any size."""

    smooths_labels = False

    @property
    def size(self) -> int:
        return 1

    def logits(self, outputs: tf.Tensor) -> tf.Tensor:
        return outputs[:, 0] * self.description.label_deviation + self.description.label_mean

    def losses(
        self, logits: tf.Tensor, labels: tf.Tensor, label_smoothing: float
    ) -> dict[str, tf.Tensor | Mean]:
        return {"loss": tf.square((logits - labels) / self.description.label_deviation)}

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"outputs": logits}


class CorrelationMetrics(Metric):
    """`pearson`, `spearman`, `rmse` and `mae`, for a problem whose outputs are numbers."""

    def __call__(self, records: Sequence[Decoded]) -> Scores:
        outputs, targets = numbers_in(records)
        return {**correlation_scores(outputs, targets), **RegressionMetrics()(records)}


@registry.register_problem
class RegressText(ComposedProblem):
    """Your own texts, each with a number, in CSV, TSV, JSON, Parquet or xlsx files."""

    source = ScoredTextSource()
    encoder = Text2NumberEncoder(vocab_size=4000)
    batcher = TokenBatcher()
    metrics = (CorrelationMetrics(),)


@registry.register_problem
class RegressPairs(ComposedProblem):
    """Your own pairs of texts, each with a number, in CSV, TSV, JSON, Parquet or xlsx files."""

    source = ScoredTextSource(is_pair=True)
    encoder = TextPair2NumberEncoder(vocab_size=4000)
    batcher = TokenBatcher()
    metrics = (CorrelationMetrics(),)
