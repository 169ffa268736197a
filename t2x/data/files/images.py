"""Reads image files and arrays as pixels."""

import contextlib
import functools
import io
import math
import struct
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageFile, ImageOps

from t2x.data.files import open_bytes, opened_files
from t2x.errors import UsageError
from t2x.system.console import log


class ImageBytes(bytes):
    """The contents of an image file, such as one that came in a request."""

    def __str__(self) -> str:
        return "(sent as bytes)"


# An image file, an array of pixels, or a row of an IDX file as {"idx": path, "row": n}.
ImageSource: TypeAlias = str | Path | ImageBytes | ArrayLike | dict[str, Any]
_File: TypeAlias = Path | ImageBytes

MAX_PIXELS = 64_000_000
MAX_IDX_BYTES = 4 << 30
_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
# Annotation values from here up stand for 16-bit indices, and those below for colours.
WIDE_INDEX = 1 << 24
_BITS_PER_SAMPLE, _PLANAR_CONFIGURATION = 258, 284  # TIFF tags.


def image_files(folder: Path) -> list[Path]:
    """Lists the image files in and below a folder, and logs how many other files it skipped.

    Args:
        folder: The folder to search. Hidden files and folders are ignored.

    Returns:
        The paths, sorted.

    Raises:
        UsageError: If `folder` is not a folder.
    """
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Check the path.")
    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    visible = [file for file in files if not any(map(is_hidden, file.relative_to(folder).parts))]
    images = [file for file in visible if file.suffix.lower() in _SUFFIXES]
    if others := sorted(set(visible) - set(images)):
        log.info(
            f"{folder}: skipped {len(others):,} files that are not images, such as {others[0].name}."
        )
    return images


def is_hidden(name: str) -> bool:
    """Returns whether a name is that of a hidden file, or of macOS archive metadata."""
    return name.startswith((".", "__MACOSX"))


def pixel_type(source: ImageSource) -> str:
    """Returns the narrowest of "uint8", "uint16" and "float32" that holds an image's values."""
    if isinstance(source, dict):
        return "uint8"
    if (file := _file_of(source)) is None:
        array = np.asarray(source)
        return "uint16" if array.dtype == np.uint16 else _narrowest_type(array)
    with _open_image(file) as image:
        if image.mode == "I":
            return "float32" if _narrowest_type(np.asarray(image)) == "float32" else "uint16"
        if image.mode.startswith("I;16") or _has_16_bit_channels(image):
            return "uint16"
        return "float32" if image.mode == "F" else "uint8"


def read_pixels(source: ImageSource, dtype: str = "uint8") -> np.ndarray:
    """Reads an image as RGB. Transparency shows as white.

    Args:
        source: A path, an array, or `{"idx": path, "row": n}`.
        dtype: "uint8", "uint16" or "float32". Between 8 and 16 bits, values are scaled so that
            white stays white. "float32" takes the values as they are.

    Returns:
        A `[height, width, 3]` array.

    Raises:
        UsageError: If the image cannot be read, or if its values do not fit `dtype`.
    """
    if isinstance(source, dict):
        source = read_idx(source["idx"])[source["row"]]
    path = _file_of(source)
    if dtype == "uint8":
        return _as_8_bit(_load_image(path) if path else _from_array(source), source)
    values = _file_values(path) if path else np.asarray(source)
    name = source if path else "An image"
    values = values[..., None] if values.ndim == 2 else values
    if values.dtype.kind not in "biuf" or values.ndim != 3 or not 1 <= values.shape[2] <= 4:
        raise UsageError("An image must be a path, or height × width [× channels] numbers.")
    if not np.isfinite(values).all():
        raise UsageError(f"{name} has pixels that are NaN or infinite. Give them a value.")
    if dtype == "uint16" and _narrowest_type(values) == "float32":
        raise UsageError(
            f"{name} must have whole values from 0 to 65535, as the training images do."
        )
    if dtype == "uint16" and values.dtype == np.uint8:
        values = values * np.uint16(257)
    if values.shape[2] in (2, 4):
        white = 1.0 if values.dtype.kind == "f" else 255 if values.dtype == np.uint8 else 65535
        opacity = values[..., -1:] / white
        values = values[..., :-1] * opacity + white * (1 - opacity)
        values = np.round(values) if dtype == "uint16" else values
    return np.broadcast_to(values.astype(dtype), (*values.shape[:2], 3))


def read_annotation(source: ImageSource) -> np.ndarray:
    """Reads a segmentation mask.

    Args:
        source: A path or an array.

    Returns:
        An int64 array of shape `[height, width]` with each pixel's colour as 0xRRGGBB. A class
        index below 256 becomes the grey of that value, and a larger one has `WIDE_INDEX` added.

    Raises:
        UsageError: If the image cannot be read, or has fractional values.
    """
    image = _load_image(Path(source)) if isinstance(source, str | Path) else _from_array(source)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if not (np.isfinite(values).all() and (values == np.round(values)).all()):
            raise UsageError(
                f"{source!s} has fractional values. Give a whole number for each class."
            )
        indices = values.astype(np.int64)
        return np.where(indices < 256, indices * 0x010101, indices + WIDE_INDEX)
    return np.asarray(image.convert("RGB")).astype(np.int64) @ [1 << 16, 1 << 8, 1]


def count_pixels(source: ImageSource) -> int:
    """Returns an image's height times its width, without decoding it."""
    if (file := _file_of(source)) is None:
        return math.prod(np.shape(source)[:2])  # type: ignore[arg-type]
    with _open_image(file) as image:
        return image.width * image.height


def is_jpeg(source: ImageSource) -> bool:
    """Returns whether an image is a JPEG file, whatever its extension."""
    if not isinstance(source, str | Path):
        return False
    with _open_image(Path(source)) as image:
        return image.format in ("JPEG", "MPO") or image.info.get("compression") == "jpeg"


def resized(pixels: np.ndarray, height: int, width: int, smooth: bool) -> np.ndarray:
    """Resizes an image.

    Args:
        pixels: An array of shape `[old_height, old_width, channels]`. A uint8 array may omit the
            channel axis.
        height: The new height.
        width: The new width.
        smooth: Whether to interpolate bilinearly. Class ids need False, for nearest neighbours.

    Returns:
        An array of the new size, with the same dtype.
    """
    if pixels.shape[:2] == (height, width):
        return pixels
    method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    if pixels.dtype == np.uint8:
        return np.asarray(Image.fromarray(pixels).resize((width, height), method))
    channels = [
        Image.fromarray(channel.astype(np.float32)) for channel in np.moveaxis(pixels, 2, 0)
    ]
    values = np.stack(
        [np.asarray(channel.resize((width, height), method)) for channel in channels], 2
    )
    return cast_pixels(values, pixels.dtype)


def cast_pixels(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Casts computed values back to the dtype of their image, rounding if that is an integer."""
    return (values if dtype.kind == "f" else np.round(values)).astype(dtype)


def for_display(pixels: np.ndarray) -> np.ndarray:
    """Returns uint8 pixels. A deeper image is stretched from its darkest to its brightest value."""
    if pixels.dtype == np.uint8:
        return pixels
    shifted = pixels.astype(np.float64) - pixels.min()
    return np.round(shifted * (255 / (shifted.max() or 1))).astype(np.uint8)


def read_idx(path: str) -> np.ndarray:
    """Reads an IDX file of bytes, the format of MNIST. The last two results are cached.

    Args:
        path: The file, which may be compressed.

    Returns:
        A read-only uint8 array with the shape that the file declares.

    Raises:
        UsageError: If the file cannot be read, is not in that format, or is too large.
    """
    return _read_idx(Path(path), Path(path).exists() and Path(path).stat().st_ctime_ns)


@functools.lru_cache(2)
def _read_idx(path: Path, ctime_ns: int) -> np.ndarray:
    with open_bytes(path) as file:
        magic = file.read(4)
        sizes = file.read(4 * magic[3]) if magic[:3] == b"\0\0\x08" and magic[3:] else b""
        if not sizes or len(sizes) != 4 * magic[3]:
            raise UsageError(
                f"{path} is not an IDX file of bytes. Give a folder, or images,labels."
            )
        shape = struct.unpack(f">{magic[3]}I", sizes)
        if math.prod(shape) > MAX_IDX_BYTES:
            raise UsageError(
                f"{path} claims the shape {shape}, over {MAX_IDX_BYTES >> 30} GiB. Split it."
            )
        data = file.read(math.prod(shape) + 1)
    if len(data) != math.prod(shape):
        raise UsageError(f"{path} does not hold the {shape} bytes that it claims. Copy it again.")
    return np.frombuffer(data, np.uint8).reshape(shape)


def _file_of(source: ImageSource) -> _File | None:
    if isinstance(source, ImageBytes):
        return source
    return Path(source) if isinstance(source, str | Path) else None


def _from_array(pixels: ImageSource) -> Image.Image:
    array = np.asarray(pixels)
    if (
        array.dtype.kind not in "iub"
        or array.ndim not in (2, 3)
        or not 0 <= array.min() <= array.max() < 256
    ):
        raise UsageError(
            "An image must be a path, or height × width [× channels] values from 0 to 255."
        )
    return Image.fromarray((array[..., 0] if array.shape[2:] == (1,) else array).astype(np.uint8))


def _narrowest_type(values: np.ndarray) -> str:
    if values.dtype.kind in "biu" and values.size and 0 <= values.min() <= values.max() < 1 << 16:
        return "uint8" if values.max() < 256 else "uint16"
    return "float32"


def _as_8_bit(image: Image.Image, source: ImageSource) -> np.ndarray:
    if image.mode == "F":
        raise UsageError(
            f"{source!s} has float pixels, but the training images have 8 bits. Convert it."
        )
    if image.mode.startswith("I"):
        image = Image.fromarray(
            np.round(np.clip(np.asarray(image), 0, 65535) / 257).astype(np.uint8)
        )
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def _file_values(path: _File) -> np.ndarray:
    """Reads a file's values at their full depth."""
    with _open_image(path) as image:
        if _has_16_bit_channels(image):
            return _16_bit_channels(path)
        upright = ImageOps.exif_transpose(image)
    return np.asarray(upright) if upright.mode.startswith(("I", "F")) else _as_8_bit(upright, path)


def _has_16_bit_channels(image: ImageFile.ImageFile) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "PPM":
        return image.tile[0][0] == "ppm" and int(image.tile[0][3][-1]) > 255  # type: ignore[index]
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(_BITS_PER_SAMPLE, ())  # type: ignore[attr-defined]
    return image.format == "PNG" and ";16" in _raw_mode(image.tile[0][3])


def _raw_mode(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else arguments[0]


def _16_bit_channels(path: _File) -> np.ndarray:
    """Reads a colour image of 16 bits a channel, of which Pillow keeps only the high bytes.

    Decoding it again with the opposite byte order gives the low bytes.
    """

    def decode(swap: bool) -> np.ndarray:
        with _open_image(path) as image:
            if getattr(image, "tag_v2", {}).get(_PLANAR_CONFIGURATION) == 2:
                raise ValueError(
                    "its 16-bit channels are stored as separate planes, not interleaved"
                )
            image.tile = [with_byte_order(tile, swap) for tile in image.tile]
            return np.asarray(ImageOps.exif_transpose(image)).astype(np.uint16)

    def with_byte_order(tile: Any, swap: bool) -> Any:
        codec, box, offset, arguments = tile
        if codec == "ppm":
            codec, arguments = "raw", ("RGB;16B", 0, 1)
        mode = _raw_mode(arguments).replace(";16N", f";16{sys.byteorder[0].upper()}")
        if swap:
            # Grey with alpha has no other byte order, but its four bytes can be read as RGBA.
            mode = "RGBA" if mode == "LA;16B" else mode[:-1] + {"B": "L", "L": "B"}[mode[-1]]
        fields = (
            codec,
            box,
            offset,
            mode if isinstance(arguments, str) else (mode, *arguments[1:]),
        )
        return tile._make(fields) if hasattr(tile, "_make") else fields

    with _open_image(path) as image:
        is_grey = _raw_mode(image.tile[0][3]) == "LA;16B"
    high, low = decode(swap=False), decode(swap=True)
    return high << 8 | (low[..., [1, 1, 1, 3]] if is_grey else low)


def _load_image(path: _File) -> Image.Image:
    with _open_image(path) as image:
        return ImageOps.exif_transpose(image)


@contextlib.contextmanager
def _open_image(path: _File) -> Iterator[ImageFile.ImageFile]:
    """Opens an image without decoding it, and turns Pillow's errors into `UsageError`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's own warning of a size that is refused below.
            if isinstance(path, Path):
                opened_files.record(path)
            file = path if isinstance(path, Path) else io.BytesIO(path)
            with Image.open(file, formats=_FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                yield image
    except UsageError:
        raise
    except Image.DecompressionBombError:
        raise UsageError(
            f"{path!s} has over {MAX_PIXELS:,} pixels. Scale it down, or tile it."
        ) from None
    except (OSError, ValueError, SyntaxError) as error:
        fix = "Repair or remove it."
        if isinstance(path, Path) and path.suffix.lower() in (".tif", ".tiff"):
            fix += " A TIFF must have interleaved channels of 8 or 16 bits, or one channel of 32."
        raise UsageError(f"Cannot read the image {path!s}: {error}. {fix}") from error
