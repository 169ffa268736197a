"""A decoder-only Transformer language model."""

from types import MappingProxyType

import tensorflow as tf

import t2x
from t2x import decoding, layers, registry


@registry.register_model
class TransformerLm(t2x.Model):
    """Causal self-attention over windows of sequence_length tokens."""

    input_ranks = MappingProxyType({"previous": 2, "labels": 2})

    @classmethod
    def cpu_parts(cls, hparams: t2x.HParams, description: t2x.Description) -> int:
        # A subclass may add something that needs the whole batch.
        return hparams.batch_size // 512 if cls is TransformerLm else 1

    def build(self) -> None:
        hp = self.hparams
        self.embed = layers.embedding_from_hparams(
            "embedding", hp, self.description.vocab_size, self.description.pad_id
        )
        self.decoder = layers.stack_from_hparams(
            "decoder", hp.num_hidden_layers, hp, self.dropout, self.training
        )

    def loss(self, features: dict[str, tf.Tensor], labels: tf.Tensor) -> dict[str, t2x.Mean]:
        bias = layers.causal_bias(tf.shape(labels)[1])
        hidden, _ = self.decoder(self.embed(features["previous"]), bias)
        return layers.token_losses(
            hidden,
            self.embed.table,
            labels,
            pad_id=self.description.pad_id,
            label_smoothing=self.hparams.label_smoothing,
            training=self.training,
        )

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        prompts = features["inputs"]
        project = self.embed.projection()

        def tokens_to_logits(
            ids: tf.Tensor, position: tf.Tensor, cache: list[layers.KeyValues], memory: object
        ) -> tuple[tf.Tensor, list[layers.KeyValues]]:
            embedded = self.embed(ids[:, None], position)
            hidden, cache = self.decoder(embedded, positions=position, cache=cache)
            return project(tf.squeeze(hidden, 1)), cache

        cache = self.decoder.empty_cache(tf.shape(prompts)[0])
        return decoding.continue_prompts(
            tokens_to_logits, cache, prompts, self.decode_hparams, self.description, self.seed()
        )


@registry.register_hparams
def transformer_lm_tiny() -> t2x.HParams:
    """2 layers of width 128, over 64 tokens."""
    return registry.hparams("transformer_tiny").parse(
        "sequence_length=64,problem=languagemodel_toy,label_smoothing=0,train_steps=300"
    )


@registry.register_hparams
def transformer_lm_fast() -> t2x.HParams:
    """The blocks and the training of transformer_fast, over 64 tokens."""
    return registry.hparams("transformer_fast").parse(
        "sequence_length=64,problem=languagemodel_toy,label_smoothing=0,batch_size=1024"
    )
