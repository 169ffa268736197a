"""Finds the classes in segmentation masks, allowing for JPEG noise and anti-aliased edges."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from t2x.data.files.images import WIDE_INDEX, ImageSource, is_jpeg, read_annotation
from t2x.errors import UsageError
from t2x.system import storage
from t2x.system.console import log

MAX_CLASSES = 256

_COLOURS_FILE, _MASKS_FILE = "colours.json", "masks.json"
_GREY, _WHITE = 0x010101, 0xFFFFFF
# How far compression moves a channel, apart from single pixels beside an edge.
_JPEG_NOISE = 24
_FIX = (
    "Save the masks as PNG without smoothing, or list the classes, as in"
    " --problem_options='colours=[0,128,#ff0000]'; each pixel then takes the nearest."
)


class MaskClasses:
    """The classes of a segmentation problem, loaded from its folder of assets.

    Attributes:
        colours: Each class's value in the result of `read_annotation`, in ascending order.
        names: Each class's index or grey level, or else its colour as `#rrggbb`.
        rgb: The colours as a uint8 array of shape `[classes, 3]`.
        has_sizes: Whether records that go with these assets hold their image's size.
    """

    def __init__(self, assets: Path) -> None:
        self.colours = np.array(storage.read_json(assets / _COLOURS_FILE) or [], np.int64)
        self.names = [_class_name(colour) for colour in self.colours.tolist()]
        self.rgb = _channels(self.colours).astype(np.uint8)
        settings = storage.read_json(assets / _MASKS_FILE)
        self.has_sizes = settings is not None
        self._uses_nearest_colour = bool(settings and settings["nearest"])

    @staticmethod
    def save(
        folder: Path, samples: Iterable[Mapping[str, Any]], declared: Sequence[int | str]
    ) -> None:
        """Saves the `declared` colours, or else those in the samples' `annotation`."""
        colours, nearest = (
            (set(map(_parse_colour, declared)), True) if declared else _find_colours(samples)
        )
        if len(colours) > MAX_CLASSES:
            raise UsageError(f"The option colours may list {MAX_CLASSES} classes at most.")
        storage.write_json(folder / _COLOURS_FILE, sorted(colours))
        storage.write_json(folder / _MASKS_FILE, {"nearest": nearest})

    def ids(self, mask: np.ndarray, sample: dict[str, Any]) -> np.ndarray:
        """Returns the uint8 class id of each pixel of a sample's mask."""
        if self._uses_nearest_colour:
            values, inverse = np.unique(mask, return_inverse=True)
            found = _channels(values)
            distances = [np.square(found - rgb).sum(1).astype(np.int32) for rgb in self.rgb]
            nearest = np.argmin(distances, 0)
            exact = np.isin(values, self.colours)
            nearest[exact] = np.searchsorted(self.colours, values[exact])
            return nearest.astype(np.uint8)[inverse].reshape(mask.shape)
        if len(unknown_colours := np.setdiff1d(mask, self.colours)):
            fix = (
                f"It is a JPEG file, and compression adds colours. {_FIX}"
                if is_jpeg(sample["annotation"])
                else "Correct it, or start a new run with such an image in the training data."
            )
            raise UsageError(
                f"{sample.get('where')} has the class {_class_name(unknown_colours[0])}, which is"
                f" not among the run's classes. {fix}"
            )
        return np.searchsorted(self.colours, mask).astype(np.uint8)


def classes_in_mask(annotation: ImageSource) -> list[str]:
    """Returns the names of the classes in one mask, or none if some of its colours may be noise."""
    counts, block_counts = _count_colours(read_annotation(annotation))
    if is_jpeg(annotation) or len(counts) > MAX_CLASSES or _is_smoothed(counts, block_counts):
        return []
    return [_class_name(colour) for colour in counts]


def _count_colours(mask: np.ndarray) -> list[collections.Counter[int]]:
    """Counts the pixels of each colour, and the blocks of 2 × 2 pixels that it fills."""
    corners = mask[:-1, :-1]
    uniform = (corners == mask[1:, :-1]) & (corners == mask[:-1, 1:]) & (corners == mask[1:, 1:])
    found = [np.unique(values, return_counts=True) for values in (mask, corners[uniform])]
    return [collections.Counter(dict(np.stack(pair, 1).tolist())) for pair in found]


def _find_colours(samples: Iterable[Mapping[str, Any]]) -> tuple[set[int], bool]:
    """Returns the classes' colours, and whether pixels must be moved to the nearest of them."""
    counts, block_counts = collections.Counter[int](), collections.Counter[int]()
    jpeg, is_binary, where = None, True, None
    for sample in samples:
        mask, where = read_annotation(sample["annotation"]), sample.get("where", "A mask")
        if jpeg is None and is_jpeg(sample["annotation"]):
            jpeg = where
        own_counts, own_block_counts = _count_colours(mask)
        counts.update(own_counts)
        block_counts.update(own_block_counts)
        is_binary = is_binary and _is_black_and_white(mask)
        if len(counts) > MAX_CLASSES and not is_binary:
            break
    if jpeg and len(counts) > 2:
        cause = f"{jpeg} is a JPEG file, and compression adds colours"
    elif _is_smoothed(counts, block_counts):
        cause = "Most appear only along edges, as after anti-aliasing, resizing or JPEG compression"
    elif len(counts) > MAX_CLASSES:
        cause = f"{where} brings them to over {MAX_CLASSES}, as smoothing or JPEG compression would"
    else:
        return set(counts), False
    cause = f"The masks have {len(counts):,} colours. {cause}."
    if not (is_binary and _channels(np.array(max(counts))).min() > 255 - _JPEG_NOISE):
        raise UsageError(f"{cause} {_FIX}")
    log.info(f"{cause} They are read as two classes, black and white.")
    return {0, _WHITE}, True


def _is_smoothed(counts: collections.Counter[int], block_counts: collections.Counter[int]) -> bool:
    """Returns whether three or more colours occur almost only on the edges of larger areas."""
    thin = [colour for colour, count in counts.items() if block_counts[colour] < count / 10]
    if len(thin) < 3 or block_counts.total() < counts.total() / 2 or max(counts) >= WIDE_INDEX:
        return False
    # Indices are consecutive, apart from 255 for "ignore", and some of their classes are thin.
    levels = [colour // _GREY for colour in counts if colour != _WHITE]
    return (
        any(colour % _GREY for colour in counts)
        or max(levels) > max(2 * len(levels), 64)
        or (len(thin) > len(counts) / 2 and len(thin) > 16)
    )


def _is_black_and_white(mask: np.ndarray) -> bool:
    """Returns whether a mask has no colour, and no grey area of 3 × 3 pixels."""
    if (
        mask.max() >= WIDE_INDEX
        or np.ptp(_channels(np.unique(mask)), axis=1).max() > 2 * _JPEG_NOISE
    ):
        return False
    green = mask >> 8 & 255
    grey = (green > _JPEG_NOISE) & (green < 255 - _JPEG_NOISE)
    rows = grey[:-2] & grey[1:-1] & grey[2:]
    return not (rows[:, :-2] & rows[:, 1:-1] & rows[:, 2:]).any()


def _channels(colours: np.ndarray) -> np.ndarray:
    return colours[..., None] >> np.array([16, 8, 0]) & 255


def _class_name(colour: int) -> str:
    if colour >= WIDE_INDEX:
        return str(colour - WIDE_INDEX)
    return f"#{colour:06x}" if colour % _GREY else str(colour & 255)


def _parse_colour(name: int | str) -> int:
    if re.fullmatch("#[0-9a-fA-F]{6}", str(name)):
        return int(str(name)[1:], 16)
    if not str(name).isdecimal():
        raise UsageError(f"The option colours takes grey levels and #rrggbb, not {name!r}.")
    return int(name) * _GREY if int(name) < 256 else int(name) + WIDE_INDEX
