"""U-Net (Ronneberger et al. 2015): a class for each pixel."""

from types import MappingProxyType

import tensorflow as tf

import t2x
from t2x import layers, registry


@registry.register_model
class Unet(t2x.Model):
    """A contracting path and an expanding path of convolutions, joined by skip connections."""

    input_ranks = MappingProxyType({"inputs": 4, "labels": 3})

    def build(self) -> None:
        filters, channels = self.hparams.filters, self.description.shape[2]
        self.down = [
            _DoubleConv(f"down_{n}", *sizes)
            for n, sizes in enumerate(zip([channels, *filters], filters, strict=False))
        ]
        self.up = [
            _DoubleConv(f"up_{n}", filters[n] + filters[n + 1], filters[n])
            for n in range(len(filters) - 1)
        ]
        self.classify = layers.Conv("classes", filters[0], self.description.num_classes, size=1)

    def logits(self, images: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, height, width, channels]` to logits `[batch, height, width, num_classes]`."""
        maps = (tf.cast(images, tf.float32) - self.description.mean) / self.description.deviation
        skips = []
        for block in self.down[:-1]:
            skips.append(block(maps))
            maps = tf.nn.max_pool2d(skips[-1], 2, 2, "SAME")
        maps = self.down[-1](maps)
        for block, skip in reversed(list(zip(self.up, skips, strict=True))):
            maps = block(tf.concat([_enlarged(maps, tf.shape(skip)), skip], 3))
        return self.classify(maps)

    def loss(self, features: dict[str, tf.Tensor], labels: tf.Tensor) -> dict[str, tf.Tensor]:
        images = features["inputs"]
        if self.training:
            images, labels = self.augmented(images, labels)
        return layers.class_losses(
            self.logits(images), tf.cast(labels, tf.int32), self.hparams.label_smoothing
        )

    def augmented(self, images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Crops the batch at random and mirrors half of the images, together with their labels."""
        # Few ops take uint16, and a GPU cannot crop uint8.
        both = tf.concat([tf.cast(each, tf.float32) for each in (images, labels[..., None])], 3)
        if size := self.hparams.crop_size:
            height, width, channels = self.description.shape
            shape = [tf.shape(both)[0], min(size, height), min(size, width), channels + 1]
            both = tf.image.stateless_random_crop(both, shape, self.seed())
        if self.hparams.mirror:
            both = tf.image.stateless_random_flip_left_right(both, self.seed())
        return both[..., :-1], both[..., -1]

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return {"outputs": tf.argmax(self.logits(features["inputs"]), -1, tf.int32)}


def _enlarged(maps: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Repeats the nearest pixels. On a GPU, `tf.image.resize` has no deterministic gradient."""
    for axis in (1, 2):
        nearest = (2 * tf.range(shape[axis]) + 1) * tf.shape(maps)[axis] // (2 * shape[axis])
        maps = tf.gather(maps, nearest, axis=axis)
    return maps


class _DoubleConv:
    """Two 3 × 3 convolutions, each followed by a ReLU."""

    def __init__(self, name: str, input_channels: int, filters: int) -> None:
        self.first = layers.Conv(f"{name}/a", input_channels, filters)
        self.second = layers.Conv(f"{name}/b", filters, filters)

    def __call__(self, maps: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(self.second(tf.nn.relu(self.first(maps))))


@registry.register_hparams
def unet_small() -> t2x.HParams:
    """Three levels of 16, 32 and 64 filters."""
    return t2x.HParams(
        problem="segment_shapes",
        train_steps=600,
        filters=[16, 32, 64],
        crop_size=64,
        mirror=True,
        batch_size=8,
        clip_grad_norm=1.0,
        ema_decay=0.99,
    )
