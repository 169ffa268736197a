"""DINOv2 (Oquab et al. 2024)."""

from typing import Any

import numpy as np
import tensorflow as tf

import t2x
from t2x import layers, registry
from t2x.models import Vit


class _ScaledAttention(layers.SelfAttention):
    def __init__(self, name: str, width: int, **options: Any) -> None:
        super().__init__(name, width, **options)
        self.gain = layers.variable(f"{name}/gain", [width], tf.ones_initializer())

    def __call__(self, *inputs: Any, **options: Any) -> tuple[tf.Tensor, layers.KeyValues]:
        outputs, cache = super().__call__(*inputs, **options)
        return outputs * self.gain, cache


class _ScaledFeedForward(layers.FeedForward):
    def __init__(self, name: str, width: int, **options: Any) -> None:
        super().__init__(name, width, **options)
        self.gain = layers.variable(f"{name}/gain", [width], tf.ones_initializer())

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        return super().__call__(inputs) * self.gain


@registry.register_model
class Dinov2(Vit):
    """A ViT for images of any size, which classifies its class token and the mean of its patches."""

    self_attention, feed_forward = _ScaledAttention, _ScaledFeedForward

    def build_head(self, summaries: int = 2) -> None:
        super().build_head(summaries)

    def position_vectors(self, rows: int, columns: int) -> tf.Tensor:
        side = self.hparams.image_size // self.hparams.patch_size
        grid = tf.reshape(self.positions[0, 1:], [side, side, -1])
        grid = tf.einsum("ry,yxw->rxw", _bicubic(side, rows), grid)
        grid = tf.einsum("cx,rxw->rcw", _bicubic(side, columns), grid)
        patches = tf.reshape(grid, [1, rows * columns, self.hparams.hidden_size])
        return tf.concat([self.positions[:, :1], patches], 1)

    def logits(self, images: tf.Tensor) -> tf.Tensor:
        hidden = self.encode(images)
        return self.head(tf.concat([hidden[:, 0], tf.reduce_mean(hidden[:, 1:], 1)], 1))


def _bicubic(old: int, new: int) -> np.ndarray:
    """Returns the `[new, old]` matrix that resizes one axis as PyTorch does. TensorFlow's differs."""
    centers = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    x, a = np.abs(centers - taps), -0.75  # The kernel of Keys (1981).
    weights = np.where(x <= 1, (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x - 1) * (x - 2) ** 2)
    matrix = np.zeros([new, old], np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix


@registry.register_hparams
def dinov2_small() -> t2x.HParams:
    """12 layers of width 384, with the settings for fine-tuning. --pretrained replaces the sizes."""
    sizes = {"hidden_size": 384, "filter_size": 1536, "num_heads": 6, "norm_epsilon": 1e-6}
    return t2x.HParams(
        **{
            **registry.hparams("vit_base"),
            **sizes,
            "image_size": 518,
            "patch_size": 14,
            "learning_rate": 1e-5,
            "head_rate_factor": 100.0,
        }
    )
