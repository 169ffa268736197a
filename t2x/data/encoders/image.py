"""The base of encoders whose inputs are images, which are all resized to one shape."""

import collections
import functools
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from t2x.config.hparams import HParams
from t2x.data.description import Description
from t2x.data.files.columns import Role
from t2x.data.files.images import ImageSource, cast_pixels, pixel_type, read_pixels, resized
from t2x.data.problem_parts import Encoder
from t2x.data.types import Arrays, Options, RawInput, Sample, Specs
from t2x.data.vocab import pretrained
from t2x.errors import UsageError
from t2x.system import storage
from t2x.system.console import log

_FILE = "image.json"
_MEASURED_IMAGES = 300


class ImageEncoder(Encoder):
    """Reads each sample's `image`, which is anything that `read_pixels` takes.

    Models get `features["inputs"]` of shape `[batch, height, width, channels]`, with the dtype of
    the training images: uint8, uint16 or float32. A raw input is an image too. A subclass defines
    `encode_samples`, in which `pixels` gives the `inputs`.

    With --pretrained, the model's own image processor resizes and crops them, as 8-bit RGB.

    Args:
        max_size: The default of the option `max_size`, the longest side after resizing.
    """

    input_roles = (
        Role("inputs", "image", ("image", "path", "image_path", "file", "file_name", "filename")),
    )

    def __init__(self, max_size: int = 64) -> None:
        self._max_size = max_size
        self._has_noted_depth = False

    def default_options(self) -> Options:
        return {"max_size": self._max_size}

    @functools.cached_property
    def _format(self) -> Options:
        return _read_format(self.assets)

    def describe(self) -> Description:
        """Returns the images' `shape` and `dtype`, and the `mean` and `deviation` of their values."""
        return Description(**self._format)

    def input_keys(self, samples: list[Sample]) -> Iterable[str]:
        """Goes by the pixels, so that a copy under another name or in another format is noticed."""
        for sample in samples:
            pixels = read_pixels(sample["image"], pixel_type(sample["image"]))
            yield f"{pixels.shape} {hashlib.sha256(pixels.tobytes()).hexdigest()}"

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        """Saves the most common size, limited to `max_size`, with one channel if all are grey."""
        if published := self.problem.pretrained_files:
            if self.options.max_size != self._max_size:
                raise UsageError(
                    "The problem option max_size cannot apply, because --pretrained brings its own"
                    " image processor. Leave the option out."
                )
            return ImageEncoder.adopt_published(self, published, folder)
        if not self.options.max_size or self.options.max_size < 1:
            raise UsageError("The problem option max_size must be 1 or more.")
        stride = -(-sum(1 for _ in samples) // _MEASURED_IMAGES)
        dtype = _common_type(samples)
        sizes, moments = collections.Counter[tuple[int, ...]](), []
        for sample in itertools.islice(samples, 0, None, stride):
            pixels = read_pixels(sample["image"], dtype)
            sizes[pixels.shape[:2]] += 1
            square_dtype = np.float32 if dtype == "uint8" else np.float64
            moments.append(
                (pixels.mean(dtype=np.float64), np.square(pixels, dtype=square_dtype).mean())
            )
        (size, _), *others = sizes.most_common()
        shape = [max(round(side * min(self.options.max_size / max(size), 1)), 1) for side in size]
        if others or tuple(shape) != size:
            log.info(
                f"Images are resized to {shape[0]} × {shape[1]} (the problem option max_size)."
            )
        shape.append(1 if all(_is_grey(sample["image"], dtype) for sample in samples) else 3)
        mean, square = map(float, np.array(moments, np.float64).mean(0))
        deviation = max(square - mean**2, 0 if dtype == "float32" else 1) ** 0.5 or 1.0
        warm_start = self.problem.warm_start_assets
        source = _read_format(warm_start) if warm_start and (warm_start / _FILE).exists() else None
        if source and (source["dtype"], source["shape"][2]) == (dtype, shape[2]):
            log.info(f"Normalizing images as in {warm_start}, as the warm start did.")
            mean, deviation = source["mean"], source["deviation"]
        storage.write_json(
            folder / _FILE, {"shape": shape, "dtype": dtype, "mean": mean, "deviation": deviation}
        )

    def adopt_published(self, source: Path, folder: Path) -> None:
        processor = pretrained.load_image_processor(source)
        shapes = {
            _processed(processor, np.zeros([*s, 3], np.uint8)).shape for s in [(40, 90), (90, 40)]
        }
        if len(shapes) > 1:
            raise pretrained.not_implemented("preprocessor_config.json", "size", processor.size)
        unit = processor.rescale_factor if processor.do_rescale else 1.0
        moments = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        mean, deviation = (np.divide(each, unit).tolist() for each in moments)
        pretrained.copy_files(source, folder / pretrained.FOLDER)
        saved = {"shape": shapes.pop(), "dtype": "uint8", "mean": mean, "deviation": deviation}
        storage.write_json(folder / _FILE, saved)

    @functools.cached_property
    def _processor(self) -> Any:
        folder = pretrained.folder_in(self.assets)
        return folder and pretrained.load_image_processor(folder)

    def read(self, source: ImageSource) -> np.ndarray:
        """Reads an image at its own size as `[height, width, 3]`, in the run's dtype."""
        dtype = self._format["dtype"]
        pixels = read_pixels(source, dtype)
        is_checked = isinstance(source, str | Path | bytes | np.ndarray)
        found = pixel_type(source) if is_checked else dtype
        is_scaled = not isinstance(source, np.ndarray) or source.dtype == np.uint8
        if found != dtype and "uint8" in (found, dtype) and is_scaled:
            name = "An image" if isinstance(source, np.ndarray) else source
            if dtype == "float32":
                raise UsageError(
                    f"{name!s} has 8 bits, and the training images have float or 32-bit values, so"
                    " their scales differ. Save it as they were saved."
                )
            if not self._has_noted_depth:
                log.info(
                    f"{name!s} is {found}, so it is scaled to {dtype} such that white stays white."
                )
            self._has_noted_depth = True
        return pixels

    def to_model_shape(self, pixels: np.ndarray) -> np.ndarray:
        """Converts a result of `read` to the size and the channels that the model takes."""
        if self._processor:
            return _processed(self._processor, pixels)
        height, width, channels = self._format["shape"]
        pixels = resized(pixels, height, width, smooth=True)
        return pixels if channels == 3 else cast_pixels(pixels.mean(2, keepdims=True), pixels.dtype)

    def pixels(self, source: ImageSource) -> np.ndarray:
        """Reads an image in the shape and the dtype that the model takes."""
        return self.to_model_shape(self.read(source))

    def parse_input(self, line: str, path: Path, number: int) -> RawInput:
        return line.strip() or None

    def input_spec(self, hparams: HParams) -> Specs:
        return {"inputs": tf.TensorSpec([None, *self._format["shape"]], self._format["dtype"])}

    def encode(self, inputs: Sequence[ImageSource]) -> Arrays:
        return {"inputs": np.stack([self.pixels(source) for source in inputs])}


def _processed(processor: Any, pixels: np.ndarray) -> np.ndarray:
    """Applies the steps before normalization, whose result is stored in a quarter of the space."""
    batch = processor(Image.fromarray(pixels), do_rescale=False, do_normalize=False)
    return np.asarray(batch["pixel_values"][0], np.uint8).transpose(1, 2, 0)


def _read_format(assets: Path) -> Options:
    return {"dtype": "uint8", **storage.read_json(assets / _FILE)}


def _common_type(samples: Iterable[Sample]) -> str:
    """Returns the dtype that holds every image without loss."""
    examples = {pixel_type(each["image"]): each.get("where", "a sample") for each in samples}
    if "uint8" in examples and "float32" in examples:
        raise UsageError(
            f"The image of {examples['float32']} has float or 32-bit values, and that of"
            f" {examples['uint8']} has 8 bits, so their scales differ. Save all at one depth."
        )
    return next(dtype for dtype in ("float32", "uint16", "uint8") if dtype in examples)


def _is_grey(source: ImageSource, dtype: str) -> bool:
    if isinstance(source, dict):
        return True  # IDX files hold one channel.
    pixels = read_pixels(source, dtype)
    return bool((pixels == pixels[..., :1]).all())
