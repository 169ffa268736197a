"""The encoder for texts that may belong to several classes, or to none."""

from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

from t2x.data.description import Description, named_outputs
from t2x.data.encoders.classes import ClassEncoder
from t2x.data.encoders.text import TextEncoder
from t2x.data.types import Arrays, Decoded, Options, Record, Sample
from t2x.data.vocab.label_spellings import form_for
from t2x.errors import UsageError


class Text2MultiLabelEncoder(ClassEncoder, TextEncoder):
    """Encodes `{"inputs": text, "label": names}`. Labels are 0 or 1, `[batch, num_classes]`.

    A model predicts each class's probability as `outputs`. The decoded output lists the classes
    whose probability is at least the option `threshold`.
    """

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
            "probabilities": dict(zip(names, probabilities.tolist(), strict=True)),
        }

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        probabilities = named_outputs(predictions)["outputs"]
        classes = tf.tile([self.classes.names], [tf.shape(probabilities)[0], 1])
        return {"classes": classes, "probabilities": probabilities}
