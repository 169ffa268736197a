"""The encoders for regression on a text or on a pair of texts."""

import math
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path

from t2x.data.description import Description, named_outputs
from t2x.data.encoders.text import TextEncoder
from t2x.data.encoders.text_pairs import TextPairEncoder
from t2x.data.types import Arrays, Decoded, Record, Sample
from t2x.errors import UsageError
from t2x.system import storage

_FILE = "label_statistics.json"


class Text2NumberEncoder(TextEncoder):
    """Encodes `{"inputs": text, "label": number}`. Labels are float32 of shape `[batch]`.

    It describes the training labels with `label_mean` and `label_deviation`.
    """

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        super().build_assets(samples, folder)
        mean = statistics.fmean(map(_number, samples))
        deviation = statistics.fmean((_number(sample) - mean) ** 2 for sample in samples) ** 0.5
        if not deviation:
            raise UsageError(f"Every training label is {mean:g}. Check the label's column.")
        storage.write_json(folder / _FILE, {"label_mean": mean, "label_deviation": deviation})

    def describe(self) -> Description:
        labels = storage.read_json(self.assets / _FILE)
        return Description(**vars(super().describe()), task="regression", **labels)

    def classes_in(self, sample: Sample) -> Iterable[str]:
        return ()

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        for sample, record in zip(samples, super().encode_samples(samples, split), strict=True):
            yield {**record, "targets": _number(sample)}

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        numbers = {"targets": label, "outputs": named_outputs(prediction)["outputs"]}
        return {
            "inputs": self.text_of(features, "inputs", features["inputs"]),
            # The text of a float32 has none of the noise digits that `float` would show.
            **{name: float(str(value)) for name, value in numbers.items() if value is not None},
        }


class TextPair2NumberEncoder(Text2NumberEncoder, TextPairEncoder):
    """Encodes a pair of texts and its `label`, as `TextPairEncoder` and `Text2NumberEncoder` do."""


def _number(sample: Sample) -> float:
    label = sample.get("label")
    if not (isinstance(label, int | float) and math.isfinite(label)):
        raise UsageError(f"{sample.get('where', 'A sample')}: the label {label!r} is not a number.")
    return float(label)
