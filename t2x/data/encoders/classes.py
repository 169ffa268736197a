"""The base of encoders whose label is one class, and its metrics."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import tensorflow as tf

from t2x.data.description import Description
from t2x.data.problem_parts import Encoder, Metric
from t2x.data.types import Decoded, Options, Sample, Scores
from t2x.data.vocab import pretrained
from t2x.data.vocab.classes import Classes
from t2x.data.vocab.label_spellings import form_for


class ClassEncoder(Encoder):
    """Learns class names from each sample's `label`, and describes `num_classes`.

    List it before the encoder of the inputs, as in `class Mine(ClassEncoder, ImageEncoder)`. It
    adds the option `label_spellings`.
    """

    def class_labels(self) -> Sequence[str]:
        """Returns the names that integer labels index. If there are none, labels are names."""
        return ()

    def labels_in(self, sample: Sample) -> Iterable[object]:
        """Returns a sample's labels. By default that is its one `label`."""
        return [sample.get("label")]

    @functools.cached_property
    def classes(self) -> Classes:
        """The classes in `assets`."""
        return Classes(self.assets, self.label_spellings)

    @property
    def label_spellings(self) -> str:
        """How labels that differ only in spelling are treated: "ask", "merge" or "keep"."""
        return self.options.get("label_spellings", "ask")

    def default_options(self) -> Options:
        return {**super().default_options(), "label_spellings": "ask"}

    def unhashed_options(self) -> Iterable[str]:
        is_default = self.label_spellings == "ask"
        return [*super().unhashed_options(), *(["label_spellings"] if is_default else [])]

    def classes_in(self, sample: Sample) -> Iterable[str]:
        return list(map(form_for(self.label_spellings), super().classes_in(sample)))

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        super().build_assets(samples, folder)
        labels = (label for sample in samples for label in self.labels_in(sample))
        Classes.save(folder, labels, self.class_labels(), self.label_spellings)

    def adopt_published(self, source: Path, folder: Path) -> None:
        super().adopt_published(source, folder)
        Classes.save(folder, (), pretrained.class_names(source))

    def describe(self) -> Description:
        return Description(**vars(super().describe()), num_classes=len(self.classes.names))

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return self.classes.named(predictions)


class ClassMetrics(Metric):
    """Accuracy and macro F1, for a problem whose encoder is a `ClassEncoder`."""

    def __call__(self, records: Sequence[Decoded]) -> Scores:
        spellings = self.options.get("label_spellings", "ask")
        return Classes(self.problem.assets, spellings).score(records)
