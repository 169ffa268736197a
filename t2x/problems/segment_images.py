"""One class for each pixel."""

import colorsys
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import t2x
from t2x import disk, registry
from t2x.data.classes import confusion, confusion_scores
from t2x.data.drawing import shapes
from t2x.data.image_problem import ImageProblem
from t2x.data.images import WIDE_INDEX, image_files, read_annotation, read_pixels, resized
from t2x.data.problem import named_outputs

_FILE = "colours.json"
_MOST_CLASSES = 256
_ANNOTATION_FOLDERS = ("masks", "annotations", "labels")


@registry.register_problem
class SegmentImages(ImageProblem):
    """Your own images and colour-coded or indexed annotations: two folders, paired by file name."""

    takes_files = True
    examples_per_shard = 500
    max_size = 512

    @functools.cached_property
    def _colours(self) -> np.ndarray:
        assert self.assets
        return np.array(disk.read_json(self.assets / _FILE))

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Any]:
        if not (folders := self.files(dataset_split)):
            return
        images, annotations = map(_by_name, _two_folders(folders))
        for name in sorted(images.keys() ^ annotations.keys()):
            lacks = "annotation" if name in images else "image"
            raise t2x.UsageError(
                f"{(images | annotations)[name]} has no {lacks} of the same name. Add one."
            )
        for name, image in images.items():
            yield {"image": image, "annotation": annotations[name], "where": annotations[name]}

    def build_assets(self, samples: Iterable[Any], folder: Path) -> None:
        super().build_assets(samples, folder)
        colours: set[int] = set()
        for sample in samples:
            colours.update(np.unique(read_annotation(sample["annotation"])).tolist())
            if len(colours) > _MOST_CLASSES:
                raise t2x.UsageError(
                    f"{sample.get('where')} brings the annotations to over {_MOST_CLASSES} colours."
                    " Save them as PNG, without smoothing or JPEG compression."
                )
        disk.write_json(folder / _FILE, sorted(colours))

    def encode_samples(self, samples: list[Any], split: str) -> Iterator[Any]:
        for sample in samples:
            image, colours = read_pixels(sample["image"]), read_annotation(sample["annotation"])
            if image.shape[:2] != colours.shape:
                raise t2x.UsageError(
                    f"{sample.get('where')} is {colours.shape}, its image {image.shape[:2]}. Make them match."
                )
            if len(strange := np.setdiff1d(colours, self._colours)):
                raise t2x.UsageError(
                    f"{sample.get('where')} has the class {_name(strange[0])}, which no training"
                    " annotation has. Correct it, or add such an image to the training data."
                )
            inputs, classes = (
                self.pixels(image),
                np.searchsorted(self._colours, colours).astype(np.uint8),
            )
            yield {
                "inputs": inputs,
                "targets": resized(classes, len(inputs), inputs.shape[1], smooth=False),
            }

    def describe(self) -> t2x.Description:
        return t2x.Description(**vars(super().describe()), num_classes=len(self._colours))

    def decode(self, features: Any, label: Any, prediction: Any) -> dict[str, Any]:
        """`outputs` is in the annotations' own colours; the pictures show indices in clearer ones."""
        classes = named_outputs(prediction)["outputs"]
        own = (self._colours[:, None] >> [16, 8, 0] & 255).astype(np.uint8)
        is_indexed = all(_name(colour).isdigit() for colour in self._colours)
        shown = _distinct_colours(len(own)) if is_indexed else own
        masks = [shown[each] for each in (label, classes) if each is not None]
        record = {"outputs": own[classes], "pictures": [features["inputs"], *masks]}
        if label is None:
            return record
        return {**record, **self.score([{"confusion": confusion(label, classes, len(own))}])}

    def score(self, records: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Over all the pixels of the set."""
        if not all("confusion" in record for record in records):
            raise t2x.UsageError(
                "To score annotations, give them as --test_data with --decode_split=test."
            )
        matrix = np.sum([record["confusion"] for record in records], axis=0)
        return {
            **confusion_scores(matrix, [*map(_name, self._colours)]),
            "confusion": matrix.tolist(),
        }


@registry.register_problem
class SegmentShapes(SegmentImages):
    """Discs, squares and triangles against noise. Generated locally."""

    takes_files = False

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Any]:
        return (
            {"image": picture, "annotation": mask} for picture, mask, _ in shapes(dataset_split)
        )


def _two_folders(given: list[Path]) -> list[Path]:
    if len(given) == 1 and given[0].is_dir():
        inside = {folder.name.lower(): folder for folder in given[0].iterdir()}
        given = [
            inside[name] for name in ("images", *_ANNOTATION_FOLDERS) if name in inside
        ] or given
    if len(given) != 2:
        raise t2x.UsageError(
            f"Cannot find image pairs in {given[0]}. Give IMAGES,ANNOTATIONS, or a folder that"
            " holds images/ and masks/."
        )
    return given


def _by_name(folder: Path) -> dict[Path, Path]:
    found: dict[Path, Path] = {}
    for file in image_files(folder):
        other = found.setdefault(file.relative_to(folder).with_suffix(""), file)
        if other != file:
            raise t2x.UsageError(f"{file} and {other.name} have the same name. Remove one.")
    return found


def _name(colour: int) -> str:
    if colour >= WIDE_INDEX:
        return str(colour - WIDE_INDEX)
    return f"#{colour:06x}" if colour % 0x010101 else str(colour & 255)


def _distinct_colours(count: int) -> np.ndarray:
    hues = [colorsys.hsv_to_rgb(0.12 + 0.618 * n, 0.75, 255) for n in range(count - 1)]
    return np.array([(0, 0, 0), *hues], np.uint8)
