"""One class for each text, or for each pair of texts."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from t2x import registry
from t2x.data.batchers import TokenBatcher
from t2x.data.encoders.classes import ClassEncoder, ClassMetrics
from t2x.data.encoders.text import TextEncoder
from t2x.data.encoders.text_pairs import TextPairEncoder
from t2x.data.files.cells import Row
from t2x.data.files.columns import CLASS, FIRST_TEXT, SECOND_TEXT, TEXT, Role
from t2x.data.problem_parts import Encoder, Source
from t2x.data.record_problem import ComposedProblem, MetricFn
from t2x.data.sources import TableSource, class_in
from t2x.data.synthetic.sentences import sentences as synthetic_sentences
from t2x.data.text_problem import ProblemTextEncoder, TextProblem
from t2x.data.types import Arrays, Decoded, Record, Sample
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph

_COUNTED_ROWS = 100_000


class LabelledTextSource(TableSource):
    """Yields `{"inputs": text, "label": name}` for each row of the user's tables."""

    roles: Sequence[Role] = (TEXT, CLASS)

    def label_in(self, row: Row, names: Sequence[str]) -> str:
        return class_in(row, names[0])

    def survey(self, samples: Iterable[Sample], folder: Path) -> None:
        super().survey(samples, folder)
        if self.options.columns or not self.overview():
            return
        labels = [hash(sample["label"]) for sample in itertools.islice(samples, _COUNTED_ROWS)]
        if len(labels) > 3 and len(set(labels)) > 0.8 * len(labels):
            first = next(iter(samples))
            raise UsageError(
                f"{first['where']}: {len(labels):,} rows have {len(set(labels)):,} different labels,"
                f" such as {first['label'][:60]!r}, which is nearly one class for each row"
                f" ({self.overview()['Columns']}). Name the text and the label, by name or by number,"
                " to correct or to confirm this: --problem_options=\"columns='2,1'\"."
            )


class LabelledPairSource(LabelledTextSource):
    """Yields `{"inputs": text, "second_inputs": text, "label": name}` for each row of tables.

    It has the options of `LabelledTextSource`, and `columns` takes three names.
    """

    roles = (FIRST_TEXT, SECOND_TEXT, CLASS)


class Text2ClassEncoder(ClassEncoder, TextEncoder):
    """Encodes `{"inputs": text, "label": name}`. Labels are int32 class ids of shape `[batch]`."""

    cuts_inputs = True

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        declared = self.class_labels()
        for sample, record in zip(samples, super().encode_samples(samples, split), strict=True):
            # The label is stored as a list of one id, so that it is read as the texts are.
            yield {**record, "targets": [self.classes.id_of(sample, declared)]}

    def transform_batches(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        batches = super().transform_batches(batches)
        return batches.map(without_autograph(lambda features, labels: (features, labels[:, 0])))

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        text = self.text_of(features, "inputs", features["inputs"])
        return {"inputs": text, **self.classes.decode(label, prediction)}


class TextPair2ClassEncoder(Text2ClassEncoder, TextPairEncoder):
    """Encodes a pair of texts and its `label`, as `TextPairEncoder` and `Text2ClassEncoder` do."""


class _Encoder(ProblemTextEncoder, Text2ClassEncoder):
    problem: "Text2ClassProblem"

    def class_labels(self) -> Sequence[str]:
        return self.problem.class_labels(self.problem.data.data_dir)


class Text2ClassProblem(TextProblem):
    """Text classification. `generate_samples` yields `{"inputs": text, "label": name or index}`.

    It is composed of a `Text2ClassEncoder`, a `TokenBatcher` and `ClassMetrics`. A model gets
    `features["inputs"]` as padded ids of shape `[batch, length]`, and labels as int32 class ids of
    shape `[batch]`. `batch_size` counts tokens, with padding.

    Attributes:
        num_classes: The number of classes, if labels are indices and the classes have no names.
    """

    text_fields = ("inputs",)
    num_classes = 0

    def class_labels(self, data_dir: str) -> Sequence[str]:
        """Returns the names that integer labels index. If there are none, labels are names."""
        return [f"ID_{number}" for number in range(self.num_classes)]

    def create_encoder(self) -> Encoder:
        return _Encoder(self)

    def create_metrics(self) -> Sequence[MetricFn]:
        return [ClassMetrics()]


@registry.register_problem
class ClassifyText(Text2ClassProblem):
    """Your own texts and labels, in CSV, TSV, JSON, Parquet or xlsx files."""

    takes_files = True
    approx_vocab_size = 2000

    def create_source(self) -> Source:
        return LabelledTextSource()


@registry.register_problem
class ClassifyTopics(Text2ClassProblem):
    """The topic of a synthetic sentence. Generated locally."""

    vocab_type = "word"

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Sample]:
        for text, topic in synthetic_sentences(dataset_split):
            yield {"inputs": text, "label": topic}


@registry.register_problem
class ClassifyPairs(ComposedProblem):
    """Your own pairs of texts, each with a label, in CSV, TSV, JSON, Parquet or xlsx files."""

    source = LabelledPairSource()
    encoder = TextPair2ClassEncoder(vocab_size=4000)
    batcher = TokenBatcher()
    metrics = (ClassMetrics(),)
