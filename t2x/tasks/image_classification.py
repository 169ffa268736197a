"""Image classification problems: the user's own images, and small synthetic ones."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import t2x
from t2x import registry


class ClassFolderSource(t2x.data.Source):
    """Yields `{"image": ..., "label": ...}` from a folder for each class, or from two IDX files."""

    takes_files = True

    def samples(self, split: str) -> Iterator[t2x.data.Sample]:
        files = self.problem.files(split)
        if len(files) == 2 and not files[0].is_dir():
            return _from_idx(*map(str, files))
        return (sample for folder in files for sample in _from_folders(folder))


class Image2ClassEncoder(t2x.data.ClassEncoder, t2x.data.ImageEncoder):
    """Encodes an image and its class. The option `labels` names the classes that numbers index."""

    def default_options(self) -> t2x.data.Options:
        return {**super().default_options(), "labels": []}

    def class_labels(self) -> Sequence[str]:
        return [*map(str, self.options.labels)]

    def encode_samples(
        self, samples: list[t2x.data.Sample], split: str
    ) -> Iterator[t2x.data.Record]:
        for sample in samples:
            label = self.classes.id_of(sample, self.class_labels())
            yield {"inputs": self.pixels(sample["image"]), "targets": label}

    def decode(
        self, features: t2x.data.Arrays, label: int | None, prediction: t2x.data.Arrays
    ) -> t2x.data.Decoded:
        image = t2x.data.for_display(features["inputs"])
        return {"inputs": image, **self.classes.decode(label, prediction)}


@registry.register_problem
class ClassifyImages(t2x.data.ComposedProblem):
    """Your own images: a folder with one folder for each class, or IDX files as images,labels."""

    source = ClassFolderSource()
    batcher = t2x.data.ExampleBatcher()
    metrics = (t2x.data.ClassMetrics(),)
    max_size = 64

    @property
    def examples_per_shard(self) -> int:  # type: ignore[override]
        """Fewer for a published model, whose images are far larger."""
        return 1000 if self.pretrained_files else 20_000

    def create_encoder(self) -> t2x.data.Encoder:
        return Image2ClassEncoder(self.max_size)


@registry.register_problem
class ClassifyShapes(ClassifyImages):
    """Discs, squares and triangles. Generated locally."""

    takes_files = False

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[t2x.data.Sample]:
        for image, _, name in t2x.data.synthetic_shapes(dataset_split):
            yield {"image": image, "label": name}


def _from_folders(root: Path) -> Iterator[t2x.data.Sample]:
    for file in t2x.data.image_files(root):
        if file.parent == root:
            raise t2x.UsageError(
                f"{file} has no class. Move it into a folder named after its class."
            )
        yield {"image": file, "label": file.relative_to(root).parts[0], "where": file}


def _from_idx(images: str, labels: str) -> Iterator[t2x.data.Sample]:
    shape, numbers = t2x.data.read_idx(images).shape, t2x.data.read_idx(labels)
    if len(shape) != 3 or numbers.shape != shape[:1]:
        raise t2x.UsageError(
            f"{images} has the shape {shape} and {labels} {numbers.shape}. Give grey images, then"
            " one label for each."
        )
    for row, label in enumerate(numbers.tolist()):
        yield {
            "image": {"idx": images, "row": row},
            "label": label,
            "where": f"{labels}, item {row}",
        }
