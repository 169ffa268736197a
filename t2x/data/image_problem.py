"""The base of problems whose inputs are images, all brought to one size."""

import collections
import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2x import disk
from t2x.console import log
from t2x.data.images import read_pixels, resized
from t2x.data.problem import Description
from t2x.data.record_problem import RecordProblem
from t2x.errors import UsageError
from t2x.hparams import HParams

_FILE = "image.json"
_MEASURED_IMAGES = 300


class ImageProblem(RecordProblem):
    """A sample's `image` is anything that `read_pixels` takes. Models get uint8 `features["inputs"]`."""

    max_size = 64

    def default_options(self) -> dict[str, Any]:
        return {"max_size": self.max_size}

    @functools.cached_property
    def _format(self) -> dict[str, Any]:
        assert self.assets
        return disk.read_json(self.assets / _FILE)

    def describe(self) -> Description:
        """The images' `shape`, and the `mean` and `deviation` of their values."""
        return Description(**self._format)

    def build_assets(self, samples: Iterable[Any], folder: Path) -> None:
        """Takes the commonest size, scaled down to `max_size`, and one channel if all are grey."""
        if not self.options.max_size or self.options.max_size < 1:
            raise UsageError("The problem option max_size must be 1 or more.")
        every = -(-sum(1 for _ in samples) // _MEASURED_IMAGES)
        sizes, moments = collections.Counter[Any](), []
        for sample in itertools.islice(samples, 0, None, every):
            pixels = read_pixels(sample["image"])
            sizes[pixels.shape[:2]] += 1
            moments.append((pixels.mean(), np.square(pixels, dtype=np.float32).mean()))
        (size, _), *others = sizes.most_common()
        shape = [max(round(side * min(self.options.max_size / max(size), 1)), 1) for side in size]
        if others or tuple(shape) != size:
            log.info(
                f"Images are resized to {shape[0]} × {shape[1]} (the problem option max_size)."
            )
        grey = all(_is_grey(sample["image"]) for sample in samples)
        mean, square = map(float, np.array(moments, np.float64).mean(0))
        deviation = max(square - mean**2, 1) ** 0.5
        disk.write_json(
            folder / _FILE,
            {"shape": [*shape, 1 if grey else 3], "mean": mean, "deviation": deviation},
        )

    def pixels(self, source: Any) -> np.ndarray:
        """An image as the model takes it."""
        height, width, channels = self._format["shape"]
        pixels = resized(read_pixels(source), height, width, smooth=True)
        return pixels if channels == 3 else np.round(pixels.mean(2, keepdims=True)).astype(np.uint8)

    def parse_input(self, line: str, path: Path, number: int) -> Any:
        return line.strip() or None

    def input_spec(self, hparams: HParams) -> Any:
        return {"inputs": tf.TensorSpec([None, *self._format["shape"]], tf.uint8)}

    def encode(self, inputs: Sequence[Any]) -> Any:
        return {"inputs": np.stack([self.pixels(source) for source in inputs])}


def _is_grey(source: Any) -> bool:
    if isinstance(source, dict):
        return True  # IDX files hold one channel.
    pixels = read_pixels(source)
    return bool((pixels == pixels[..., :1]).all())
