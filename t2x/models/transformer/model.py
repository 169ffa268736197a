"""The Transformer (Vaswani et al. 2017), with the norm before each sublayer."""

from functools import partial
from types import MappingProxyType

import tensorflow as tf

import t2x
from t2x import decoding, layers, registry


@registry.register_model
class Transformer(t2x.Model):
    """Pre-norm encoder-decoder with one embedding for source, target and softmax."""

    input_ranks = MappingProxyType({"inputs": 2, "labels": 2})

    @classmethod
    def cpu_parts(cls, hparams: t2x.HParams, description: t2x.Description) -> int:
        # A subclass may add something that needs the whole batch.
        return hparams.batch_size // 512 if cls is Transformer else 1

    def build(self) -> None:
        hp, width = self.hparams, self.hparams.hidden_size
        self.embed = layers.embedding_from_hparams(
            "embedding", hp, self.description.vocab_size, self.description.pad_id
        )
        # One learned vector is added to every source position.
        self.source_bias = layers.variable("source_bias", [width], tf.zeros_initializer())
        stack = partial(
            layers.stack_from_hparams, hparams=hp, dropout=self.dropout, training=self.training
        )
        self.encoder = stack("encoder", hp.num_encoder_layers or hp.num_hidden_layers)
        self.decoder = stack(
            "decoder", hp.num_decoder_layers or hp.num_hidden_layers, has_cross_attention=True
        )

    def encode(self, inputs: tf.Tensor) -> layers.Memory:
        """Runs the encoder on ids `[batch, length]`. Returns what the decoder attends to."""
        bias = layers.padding_bias(inputs, self.description.pad_id)
        hidden, _ = self.encoder(self.embed(inputs) + self.source_bias, bias)
        return self.decoder.project_memory(hidden, bias)

    def decode(self, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Runs the encoder, and then the decoder with teacher forcing.

        Args:
            inputs: The source ids, `[batch, source_length]`.
            targets: The target ids, `[batch, length]`.

        Returns:
            The hidden state that predicts each target, `[batch * length, hidden_size]`.
        """
        shifted = tf.pad(targets[:, :-1], [[0, 0], [1, 0]], constant_values=self.description.bos_id)
        bias = layers.causal_bias(tf.shape(targets)[1])
        hidden, _ = self.decoder(self.embed(shifted), bias, memory=self.encode(inputs))
        return tf.reshape(hidden, [-1, self.hparams.hidden_size])

    def loss(self, features: dict[str, tf.Tensor], labels: tf.Tensor) -> dict[str, t2x.Mean]:
        # A language modelling problem has "inputs" too, but they are the start of its labels.
        if {"previous", "first"} <= features.keys():
            raise t2x.UsageError(
                "transformer maps one text to another, and this is a language modelling problem."
                " Use --model=transformer_lm or --model=lstm_lm."
            )
        return layers.token_losses(
            self.decode(features["inputs"], labels),
            self.embed.table,
            labels,
            pad_id=self.description.pad_id,
            label_smoothing=self.hparams.label_smoothing,
            training=self.training,
        )

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        inputs = features["inputs"]
        project = self.embed.projection()

        def tokens_to_logits(
            ids: tf.Tensor,
            position: tf.Tensor,
            cache: list[layers.KeyValues],
            memory: layers.Memory,
        ) -> tuple[tf.Tensor, list[layers.KeyValues]]:
            embedded = self.embed(ids[:, None], position)
            hidden, cache = self.decoder(embedded, positions=position, cache=cache, memory=memory)
            return project(tf.squeeze(hidden, 1)), cache

        return decoding.decode(
            tokens_to_logits,
            self.decoder.empty_cache(tf.shape(inputs)[0]),
            inputs,
            self.decode_hparams,
            self.description,
            memory=self.encode(inputs),
            seed=self.seed(),
        )


@registry.register_hparams
def transformer_base() -> t2x.HParams:
    """6 + 6 layers of width 512."""
    return t2x.HParams(
        problem="dates",
        hidden_size=512,
        filter_size=2048,
        num_heads=8,
        num_hidden_layers=6,
        num_encoder_layers=0,
        num_decoder_layers=0,
        norm_epsilon=1e-6,
        layer_prepostprocess_dropout=0.1,
        attention_dropout=0.1,
        relu_dropout=0.1,
        label_smoothing=0.1,
        batch_size=4096,
        optimizer_adam_beta2=0.997,
        optimizer_adam_epsilon=1e-9,
        learning_rate_schedule="constant*linear_warmup*rsqrt_decay*rsqrt_hidden_size",
        learning_rate_constant=2.0,
        learning_rate_warmup_steps=8000,
    )


@registry.register_hparams
def transformer_big() -> t2x.HParams:
    """6 + 6 layers of width 1024."""
    return transformer_base().parse(
        "hidden_size=1024,filter_size=4096,num_heads=16,batch_size=2048,"
        "layer_prepostprocess_dropout=0.3"
    )


@registry.register_hparams
def transformer_base_single_gpu() -> t2x.HParams:
    """transformer_base in batches of 1,024 tokens, with a gentler schedule."""
    return transformer_base().parse(
        "batch_size=1024,learning_rate_schedule=constant*linear_warmup*rsqrt_decay,"
        "learning_rate_constant=0.1,learning_rate_warmup_steps=16000"
    )


@registry.register_hparams
def transformer_big_single_gpu() -> t2x.HParams:
    """transformer_big with less dropout and a longer warm-up."""
    return transformer_big().parse(
        "layer_prepostprocess_dropout=0.1,learning_rate_warmup_steps=16000"
    )


@registry.register_hparams
def transformer_small() -> t2x.HParams:
    """2 + 2 layers of width 256."""
    return transformer_base().parse(
        "num_hidden_layers=2,hidden_size=256,filter_size=1024,num_heads=4"
    )


@registry.register_hparams
def transformer_tiny() -> t2x.HParams:
    """2 + 2 layers of width 128, with a schedule short enough for a laptop."""
    return transformer_base().parse(
        "num_hidden_layers=2,hidden_size=128,filter_size=512,num_heads=4,batch_size=1024,"
        "learning_rate_constant=0.4,learning_rate_warmup_steps=200,train_steps=1000,"
        "ema_decay=0.99"  # The rate is still high at the end, so the last weights are noisy.
    )


@registry.register_hparams
def transformer_fast() -> t2x.HParams:
    """2 + 2 layers of width 128 with rotary positions, RMSNorm and SwiGLU, trained with Muon."""
    return transformer_tiny().parse(
        "position_encoding=rotary,normalization=rms,ffn_activation=swiglu,"
        "filter_size=256,attention_dropout=0,relu_dropout=0,layer_prepostprocess_dropout=0,"
        "batch_size=2048,label_smoothing=0.15,ema_decay=0,optimizer=muon,weight_decay=0.45,"
        "optimizer_momentum_momentum=0.75,optimizer_adam_beta1=0.8,optimizer_adam_beta2=0.95,"
        "learning_rate_schedule=constant*linear_warmup*linear_decay,learning_rate_constant=0.012,"
        "learning_rate_warmup_steps=30,learning_rate_decay_start=100,learning_rate_decay_steps=900"
    )


@registry.register_ranged_hparams
def transformer_tiny_range(rhp: t2x.RangedHParams) -> None:
    """The learning rate, its warm-up and dropout."""
    rhp.set_float("learning_rate_constant", 0.1, 2.0, scale=rhp.LOG_SCALE)
    rhp.set_discrete("learning_rate_warmup_steps", [100, 200, 400])
    rhp.set_discrete("layer_prepostprocess_dropout", [0.0, 0.1, 0.2])
