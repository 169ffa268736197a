"""The Vision Transformer (Dosovitskiy et al. 2021)."""

from functools import partial
from types import MappingProxyType

import tensorflow as tf

import t2x
from t2x import layers, registry


@registry.register_model
class Vit(t2x.Model):
    """A pre-norm encoder over an image's patches and a class token, which it classifies.

    A subclass with another head overrides `build_head`, `loss` and `predict`, and calls `encode`.

    Attributes:
        encoder: The blocks.
        head: The `TaskHead` that `build_head` creates.
    """

    input_ranks = MappingProxyType({"inputs": 4})
    self_attention: type[layers.SelfAttention] = layers.SelfAttention
    feed_forward: type[layers.FeedForward] = layers.FeedForward

    def build(self) -> None:
        self.build_encoder()
        self.build_head()

    def build_encoder(self) -> None:
        """Creates the layers that `encode` uses. The first have the shapes that transformers has."""
        hp, width = self.hparams, self.hparams.hidden_size
        normal = tf.compat.v1.random_normal_initializer(0, 0.02)
        shape = [width, self.description.shape[2], hp.patch_size, hp.patch_size]
        self.patch_kernel = layers.variable("patches/kernel", shape, normal)
        self.patch_bias = layers.variable("patches/bias", [width], tf.zeros_initializer())
        self.class_token = layers.variable("class_token", [1, 1, width], normal)
        count = (hp.image_size // hp.patch_size) ** 2
        self.positions = layers.variable("positions", [1, 1 + count, width], normal)
        self.encoder = layers.TransformerStack(
            "encoder",
            width,
            hp.num_hidden_layers,
            attention=partial(
                self.self_attention,
                num_heads=hp.num_heads,
                use_bias=hp.qkv_bias,
                output_bias=True,
                dropout=partial(self.dropout, rate=hp.attention_dropout),
                training=self.training,
            ),
            feed_forward=partial(
                self.feed_forward,
                filter_size=hp.filter_size,
                activation=layers.activation(hp.activation, self.training),
                gated=hp.gated_activation,
            ),
            norm=partial(layers.LayerNorm, epsilon=hp.norm_epsilon),
            dropout=partial(self.dropout, rate=hp.layer_prepostprocess_dropout),
        )
        self.encoder.add_lora(hp.lora_rank, hp.lora_alpha)

    def build_head(self, summaries: int = 1) -> None:
        """Creates `head`, which starts at zero so that its errors do not harm the encoder."""
        width = summaries * self.hparams.hidden_size
        self.head = layers.TaskHead("classes", width, self.description, tf.zeros_initializer())

    def position_vectors(self, rows: int, columns: int) -> tf.Tensor:
        """Returns `[1, 1 + rows * columns, width]`, for the class token and a grid of patches."""
        if {rows, columns} != {self.hparams.image_size // self.hparams.patch_size}:
            raise t2x.UsageError(
                f"The images are {self.description.shape[:2]}, and the model reads squares of"
                f" image_size={self.hparams.image_size}. Make the two agree."
            )
        return self.positions

    def encode(self, images: tf.Tensor, first_only: bool = False) -> tf.Tensor:
        """Maps `[batch, height, width, channels]` to a vector for the class token and each patch."""
        size, (height, width, channels) = self.hparams.patch_size, self.description.shape
        rows, columns = height // size, width // size
        pixels = tf.cast(images[:, : rows * size, : columns * size], tf.float32)
        pixels = (pixels - self.description.mean) / self.description.deviation
        patches = tf.reshape(pixels, [-1, rows, size, columns, size, channels])
        patches = tf.reshape(tf.transpose(patches, [0, 1, 3, 5, 2, 4]), [-1, channels * size**2])
        kernel = tf.reshape(self.patch_kernel, [self.hparams.hidden_size, -1])
        tokens = tf.matmul(patches, kernel, transpose_b=True) + self.patch_bias
        tokens = tf.reshape(tokens, [-1, rows * columns, self.hparams.hidden_size])
        tokens = tf.concat([tf.tile(self.class_token, [tf.shape(tokens)[0], 1, 1]), tokens], 1)
        return self.encoder(tokens + self.position_vectors(rows, columns), first_only=first_only)[0]

    def logits(self, images: tf.Tensor) -> tf.Tensor:
        """Returns the head's outputs."""
        return self.head(self.encode(images, first_only=True)[:, 0])

    def loss(
        self, features: dict[str, tf.Tensor], labels: tf.Tensor
    ) -> dict[str, tf.Tensor | t2x.Mean]:
        smoothing = self.hparams.label_smoothing if self.head.smooths_labels else 0.0
        return self.head.losses(self.logits(features["inputs"]), labels, smoothing)

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return self.head.predictions(self.logits(features["inputs"]))


@registry.register_hparams
def vit_base() -> t2x.HParams:
    """12 layers of width 768, with the settings for fine-tuning. --pretrained replaces the sizes."""
    return t2x.HParams(
        **{
            **registry.hparams("fine_tuning"),
            "hidden_size": 768,
            "filter_size": 3072,
            "num_heads": 12,
            "num_hidden_layers": 12,
            "image_size": 224,
            "patch_size": 16,
            "qkv_bias": True,
            "norm_epsilon": 1e-12,
            "activation": "gelu",
            "gated_activation": False,
            "layer_prepostprocess_dropout": 0.0,
            "attention_dropout": 0.0,
            "learning_rate": 1e-4,
            "head_rate_factor": 10.0,  # It starts at zero, and has far to go.
        }
    )
