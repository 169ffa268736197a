"""A Transformer encoder that classifies, scores or tags text."""

from functools import partial
from types import MappingProxyType

import tensorflow as tf

import t2x
from t2x import layers, registry


@registry.register_model
class TransformerEncoder(t2x.Model):
    """Classifies or scores the mean of a text's encoded tokens, tags each of them, or embeds the text."""

    input_ranks = MappingProxyType({"inputs": 2})

    @classmethod
    def cpu_parts(cls, hparams: t2x.HParams, description: t2x.Description) -> int:
        # Embeddings are contrasted with the rest of their batch, and a subclass may need it too.
        is_plain = cls is TransformerEncoder and getattr(description, "task", None) != "embedding"
        return hparams.batch_size // 512 if is_plain else 1

    def build(self) -> None:
        hp, width = self.hparams, self.hparams.hidden_size
        self.embed = layers.embedding_from_hparams(
            "embedding", hp, self.description.vocab_size, self.description.pad_id
        )
        self.encoder = layers.stack_from_hparams(
            "encoder", hp.num_hidden_layers, hp, self.dropout, self.training
        )
        self.classify = layers.TaskHead("classes", width, self.description)
        if getattr(self.description, "has_segments", False):
            self.second_segment = layers.variable("second_segment", [width])

    def logits(
        self,
        ids: tf.Tensor,
        segment_ids: tf.Tensor | None = None,
        features: dict[str, tf.Tensor] | None = None,
    ) -> tf.Tensor:
        """Maps token ids `[batch, length]`, and their segments in a pair, to the head's outputs."""
        hp, pad_id = self.hparams, self.description.pad_id
        is_token = tf.cast(tf.not_equal(ids, pad_id), tf.float32)
        is_dropped = self.dropout(is_token, hp.token_dropout) < is_token
        embedded = self.embed(tf.where(is_dropped, self.description.unk_id, ids))
        if segment_ids is not None:
            embedded += tf.cast(segment_ids, tf.float32)[..., None] * self.second_segment
        hidden, _ = self.encoder(embedded, layers.padding_bias(ids, pad_id))
        if not self.classify.is_per_token:
            total = tf.reduce_sum(hidden * is_token[..., None], 1)
            hidden = total / tf.reduce_sum(is_token, 1, keepdims=True)
        dropout = partial(self.dropout, rate=hp.layer_prepostprocess_dropout)
        return self.classify(hidden, features, dropout)

    def loss(
        self, features: dict[str, tf.Tensor], labels: tf.Tensor
    ) -> dict[str, tf.Tensor | t2x.Mean]:
        smoothing = self.hparams.label_smoothing if self.classify.smooths_labels else 0.0
        return self.classify.losses(self._logits_of(features), labels, smoothing)

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return self.classify.predictions(self._logits_of(features))

    def _logits_of(self, features: dict[str, tf.Tensor]) -> tf.Tensor:
        if getattr(self.description, "has_segments", False):
            return self.logits(features["inputs"], features["segment_ids"])
        if (stacked := self.classify.inputs(features)) is not features:
            return self.logits(stacked["inputs"], features=stacked)
        return self.logits(features["inputs"])


@registry.register_hparams
def transformer_encoder_tiny() -> t2x.HParams:
    """2 layers of width 128."""
    hparams = registry.hparams("transformer_tiny")
    hparams.token_dropout = 0.1
    return hparams.parse("problem=classify_topics,ema_decay=0.998,train_steps=300")


@registry.register_hparams
def transformer_encoder_fast() -> t2x.HParams:
    """The blocks and the training of transformer_fast, with dropout."""
    hparams = registry.hparams("transformer_fast")
    hparams.token_dropout = 0.1
    return hparams.parse("problem=classify_topics,batch_size=1024,layer_prepostprocess_dropout=0.1")
