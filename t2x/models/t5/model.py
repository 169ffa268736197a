"""T5 (Raffel et al. 2020). Its hparams also cover version 1.1 and Flan-T5."""

from functools import partial
from types import MappingProxyType

import tensorflow as tf

import t2x
from t2x import decoding, layers, registry


@registry.register_model
class T5(t2x.Model):
    """An encoder-decoder with RMS normalization and relative positions."""

    input_ranks = MappingProxyType({"inputs": 2, "labels": 2})

    def build(self) -> None:
        if getattr(self.description, "task", "text_to_text") != "text_to_text":
            raise t2x.UsageError("t5 maps one text to another. Use --problem=translate_text.")
        hp, width = self.hparams, self.hparams.hidden_size
        vocab_size = hp.vocab_size or self.description.vocab_size
        spare_row = self.description.pad_id % vocab_size
        self.embed = layers.Embedding("embedding", vocab_size, width, spare_row=spare_row)
        self.softmax = (
            self.embed if hp.tie_embeddings else layers.Embedding("softmax", vocab_size, width)
        )
        attention_options = {
            "num_heads": hp.num_heads,
            "head_size": hp.head_size,
            "scale": 1.0,
            "dropout": partial(self.dropout, rate=hp.attention_dropout),
            "training": self.training,
        }
        stack = partial(
            layers.TransformerStack,
            attention=partial(layers.SelfAttention, **attention_options),
            feed_forward=partial(
                layers.FeedForward,
                filter_size=hp.filter_size,
                activation=layers.activation(hp.activation, self.training),
                gated=hp.gated_activation,
                use_bias=False,
                dropout=partial(self.dropout, rate=hp.relu_dropout),
            ),
            norm=partial(layers.RMSNorm, epsilon=hp.norm_epsilon),
            dropout=partial(self.dropout, rate=hp.layer_prepostprocess_dropout),
        )
        position_bias = partial(
            layers.RelativePositionBias,
            num_heads=hp.num_heads,
            num_buckets=hp.num_position_buckets,
            max_distance=hp.max_position_distance,
        )
        self.encoder = stack("encoder", width, hp.num_encoder_layers)
        self.encoder_bias = position_bias("encoder/position_bias", bidirectional=True)
        cross_attention = partial(layers.CrossAttention, **attention_options)
        self.decoder = stack(
            "decoder", width, hp.num_decoder_layers, cross_attention=cross_attention
        )
        self.decoder_bias = position_bias("decoder/position_bias", bidirectional=False)
        for block in [*self.encoder.blocks, *self.decoder.blocks]:
            block.feed_forward.narrow.exceeds_float16 = True  # type: ignore[attr-defined]
        self.encoder.add_lora(hp.lora_rank, hp.lora_alpha)
        self.decoder.add_lora(hp.lora_rank, hp.lora_alpha)
        self.output_scale = width**-0.5 if hp.scale_outputs else 1.0

    def encode(self, inputs: tf.Tensor) -> layers.Memory:
        """Runs the encoder on ids `[batch, length]`. Returns what the decoder attends to."""
        padding = layers.padding_bias(inputs, self.description.pad_id)
        bias = padding + self.encoder_bias(tf.shape(inputs)[1])
        hidden, _ = self.encoder(self.embed(inputs), bias)
        hidden = self.dropout(hidden, self.hparams.layer_prepostprocess_dropout)
        return self.decoder.project_memory(hidden, padding)

    def decode(self, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Runs the encoder, and then the decoder with teacher forcing.

        Args:
            inputs: The source ids, `[batch, source_length]`.
            targets: The target ids, `[batch, length]`.

        Returns:
            The hidden state that predicts each target, `[batch, length, hidden_size]`.
        """
        shifted = tf.pad(targets[:, :-1], [[0, 0], [1, 0]], constant_values=self.description.bos_id)
        length = tf.shape(targets)[1]
        bias = layers.causal_bias(length) + self.decoder_bias(length)
        hidden, _ = self.decoder(self.embed(shifted), bias, memory=self.encode(inputs))
        return self.dropout(hidden, self.hparams.layer_prepostprocess_dropout) * self.output_scale

    def loss(self, features: dict[str, tf.Tensor], labels: tf.Tensor) -> dict[str, t2x.Mean]:
        return layers.token_losses(
            self.decode(features["inputs"], labels),
            self.softmax.table,
            labels,
            pad_id=self.description.pad_id,
            label_smoothing=self.hparams.label_smoothing,
            training=self.training,
        )

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        inputs = features["inputs"]

        def tokens_to_logits(
            ids: tf.Tensor,
            position: tf.Tensor,
            cache: list[layers.KeyValues],
            memory: layers.Memory,
        ) -> tuple[tf.Tensor, list[layers.KeyValues]]:
            bias = self.decoder_bias(1, position)
            hidden, cache = self.decoder(self.embed(ids[:, None]), bias, cache=cache, memory=memory)
            return self.softmax.logits(hidden[:, 0] * self.output_scale), cache

        # T5 may predict its padding token, so the search fills its outputs with an id that it cannot.
        pad_id, filler = self.description.pad_id, self.embed.table.shape[0]
        result = decoding.decode(
            tokens_to_logits,
            self.decoder.empty_cache(tf.shape(inputs)[0]),
            tf.where(tf.equal(inputs, pad_id), filler, tf.minimum(inputs, filler - 1)),
            self.decode_hparams,
            t2x.Description(**{**vars(self.description), "pad_id": filler}),
            memory=self.encode(inputs),
            seed=self.seed(),
        )
        return {
            name: tf.where(tf.equal(value, filler), pad_id, value)
            if value.dtype.is_integer
            else value
            for name, value in result.items()
        }


@registry.register_hparams
def t5_small() -> t2x.HParams:
    """6 + 6 layers of width 512, with the settings for fine-tuning. --pretrained replaces the sizes."""
    return t2x.HParams(
        **{
            **registry.hparams("fine_tuning"),
            "hidden_size": 512,
            "filter_size": 2048,
            "num_heads": 8,
            "head_size": 64,
            "num_encoder_layers": 6,
            "num_decoder_layers": 6,
            "num_position_buckets": 32,
            "max_position_distance": 128,
            "norm_epsilon": 1e-6,
            "activation": "relu",
            "gated_activation": False,
            "tie_embeddings": True,
            "scale_outputs": True,
            "relu_dropout": 0.1,
            "learning_rate": 3e-4,
        }
    )
