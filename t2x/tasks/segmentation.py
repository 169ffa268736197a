"""Semantic segmentation problems, which have one class for each pixel."""

import colorsys
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

import t2x
from t2x import registry

_ANNOTATION_FOLDERS = ("masks", "annotations", "labels")


class AnnotatedImageSource(t2x.data.Source):
    """Yields `{"image": path, "annotation": path}` from two folders, paired by file name."""

    takes_files = True

    def samples(self, split: str) -> Iterator[t2x.data.Sample]:
        if not (folders := self.problem.files(split)):
            return
        images, annotations = map(_by_name, _two_folders(folders))
        for name in sorted(images.keys() ^ annotations.keys()):
            lacks = "annotation" if name in images else "image"
            raise t2x.UsageError(
                f"{(images | annotations)[name]} has no {lacks} of the same name. Add one."
            )
        for name, image in images.items():
            yield {"image": image, "annotation": annotations[name], "where": annotations[name]}


class SegmentationEncoder(t2x.data.ImageEncoder):
    """Encodes an image and its annotation. Labels are class ids of shape `[batch, height, width]`.

    The option `colours` lists the classes' colours. By default they are found in the annotations.
    """

    def default_options(self) -> t2x.data.Options:
        return {**super().default_options(), "colours": []}

    def unhashed_options(self) -> Iterable[str]:
        return [] if self.options.colours else ["colours"]

    def classes_in(self, sample: t2x.data.Sample) -> Iterable[str]:
        return [] if self.options.colours else t2x.data.classes_in_mask(sample["annotation"])

    @functools.cached_property
    def _classes(self) -> t2x.data.MaskClasses:
        return t2x.data.MaskClasses(self.assets)

    def build_assets(self, samples: Iterable[t2x.data.Sample], folder: Path) -> None:
        super().build_assets(samples, folder)
        t2x.data.MaskClasses.save(folder, samples, self.options.colours)

    def encode_samples(
        self, samples: list[t2x.data.Sample], split: str
    ) -> Iterator[t2x.data.Record]:
        for sample in samples:
            image, colours = (
                self.read(sample["image"]),
                t2x.data.read_annotation(sample["annotation"]),
            )
            if image.shape[:2] != colours.shape:
                raise t2x.UsageError(
                    f"{sample.get('where')} is {colours.shape}, its image {image.shape[:2]}. Make them match."
                )
            inputs, classes = self.to_model_shape(image), self._classes.ids(colours, sample)
            targets = t2x.data.resize_image(classes, len(inputs), inputs.shape[1], smooth=False)
            # All the sets of a run must have the same features, and older runs stored no size.
            size = {"size": np.array(colours.shape, np.int32)} if self._classes.has_sizes else {}
            yield {"inputs": inputs, "targets": targets, **size}

    def encode(self, inputs: Sequence[t2x.data.RawInput]) -> t2x.data.Arrays:
        pairs = [(self.to_model_shape(image), image.shape[:2]) for image in map(self.read, inputs)]
        pixels, sizes = zip(*pairs, strict=True)
        return {"inputs": np.stack(pixels), "size": np.array(sizes, np.int32)}

    def describe(self) -> t2x.Description:
        return t2x.Description(**vars(super().describe()), num_classes=len(self._classes.colours))

    def decode(
        self, features: t2x.data.Arrays, label: np.ndarray | None, prediction: t2x.data.Arrays
    ) -> t2x.data.Decoded:
        """Returns `outputs` at the image's size, in the annotations' colours.

        The `pictures` show class indices in colours that are easier to tell apart.
        """
        classes = t2x.data.named_outputs(prediction)["outputs"].astype(np.uint8)
        height, width = map(int, features.get("size", classes.shape))
        colours = self._classes.rgb
        is_indexed = all(name.isdigit() for name in self._classes.names)
        shown = _distinct_colours(len(colours)) if is_indexed else colours
        masks = [shown[each] for each in (label, classes) if each is not None]
        pictures = [t2x.data.for_display(features["inputs"]), *masks]
        if label is None:
            return {
                "outputs": colours[t2x.data.resize_image(classes, height, width, False)],
                "pictures": pictures,
            }
        outputs, *pictures = (
            _at_size(each, height, width) for each in [colours[classes], *pictures]
        )
        matrix = t2x.metrics.confusion(label, classes, len(colours))
        return {
            "outputs": outputs,
            "pictures": pictures,
            **self.problem.score([{"confusion": matrix}]),
        }


class SegmentationMetrics(t2x.data.Metric):
    """Scores all the pixels of a set at the model's image size, which `scored_at` reports."""

    def __call__(self, records: Sequence[t2x.data.Decoded]) -> t2x.data.Scores:
        if not all("confusion" in record for record in records):
            raise t2x.UsageError(
                "To score annotations, give them as --test_data with --decode_split=test."
            )
        matrix = np.sum([record["confusion"] for record in records], axis=0)
        return {
            **t2x.metrics.confusion_scores(matrix, t2x.data.MaskClasses(self.assets).names),
            "scored_at": "{} × {}".format(*self.problem.describe().shape),
            "confusion": matrix.tolist(),
        }


@registry.register_problem
class SegmentImages(t2x.data.ComposedProblem):
    """Your own images and colour-coded or indexed annotations: two folders, paired by file name."""

    source = AnnotatedImageSource()
    batcher = t2x.data.ExampleBatcher()
    metrics = (SegmentationMetrics(),)
    examples_per_shard = 500
    max_size = 512

    def create_encoder(self) -> t2x.data.Encoder:
        return SegmentationEncoder(self.max_size)


@registry.register_problem
class SegmentShapes(SegmentImages):
    """Discs, squares and triangles against noise. Generated locally."""

    takes_files = False

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[t2x.data.Sample]:
        for image, mask, _ in t2x.data.synthetic_shapes(dataset_split):
            yield {"image": image, "annotation": mask}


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
    for file in t2x.data.image_files(folder):
        other = found.setdefault(file.relative_to(folder).with_suffix(""), file)
        if other != file:
            raise t2x.UsageError(f"{file} and {other.name} have the same name. Remove one.")
    return found


class _ResizedOnUse:
    """A picture that is resized to its full size only when NumPy reads it.

    Every evaluation decodes a whole set, whose pictures at full size might not fit in memory.
    """

    def __init__(self, pixels: np.ndarray, height: int, width: int) -> None:
        self._pixels = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
        self.dtype, self.shape = pixels.dtype, (height, width, 3)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(t2x.data.resize_image(self._pixels, *self.shape[:2], smooth=False), dtype)


def _at_size(pixels: np.ndarray, height: int, width: int) -> np.ndarray | _ResizedOnUse:
    return pixels if pixels.shape[:2] == (height, width) else _ResizedOnUse(pixels, height, width)


def _distinct_colours(count: int) -> np.ndarray:
    hues = [colorsys.hsv_to_rgb(0.12 + 0.618 * n, 0.75, 255) for n in range(count - 1)]
    return np.array([(0, 0, 0), *hues], np.uint8)
