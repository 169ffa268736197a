"""BERT (Devlin et al. 2019). Its hparams also cover MiniLM, RoBERTa and DistilBERT."""

from functools import partial
from types import MappingProxyType

import tensorflow as tf

import t2x
from t2x import layers, registry
from t2x.models import dropout_rate


@registry.register_model
class Bert(t2x.Model):
    """A post-norm encoder that classifies or scores a text or a pair, tags its words, or embeds it.

    A subclass with another head overrides `build_head`, `loss` and `predict`, and calls `encode`.

    Attributes:
        embed: The embedding of tokens and positions.
        encoder: The blocks.
        head: The `TaskHead` that `build_head` creates.
    """

    input_ranks = MappingProxyType({"inputs": 2})

    def build(self) -> None:
        self.build_encoder()
        self.build_head()

    def build_encoder(self) -> None:
        """Creates the layers that `encode` uses."""
        hp, width = self.hparams, self.hparams.hidden_size
        norm = partial(layers.LayerNorm, epsilon=hp.norm_epsilon)
        size = hp.vocab_size or self.description.vocab_size
        self.embed = layers.Embedding(
            "embedding",
            size,
            width,
            spare_row=self.description.pad_id % size,
            position_embedding=layers.LearnedPositions("positions", hp.max_positions, width),
        )
        if hp.num_segments:
            self.embed_segments = layers.Embedding("segments", hp.num_segments, width)
        self.embedding_norm = norm("embedding_norm", width)
        self.encoder = layers.TransformerStack(
            "encoder",
            width,
            hp.num_hidden_layers,
            attention=partial(
                layers.SelfAttention,
                num_heads=hp.num_heads,
                use_bias=True,
                dropout=partial(self.dropout, rate=hp.attention_dropout),
                training=self.training,
            ),
            feed_forward=partial(
                layers.FeedForward,
                filter_size=hp.filter_size,
                activation=layers.activation(hp.activation, self.training),
            ),
            norm=norm,
            pre_norm=False,
            dropout=partial(self.dropout, rate=hp.layer_prepostprocess_dropout),
        )
        self.encoder.add_lora(hp.lora_rank, hp.lora_alpha)

    def build_head(self) -> None:
        """Creates `head` for the problem's task, and `pooler` unless that reads every token."""
        width = self.hparams.hidden_size
        self.head = layers.TaskHead("classes", width, self.description)
        if not self.head.is_per_token:
            self.pooler = layers.Dense("pooler", width, width)

    def encode(self, features: dict[str, tf.Tensor], first_only: bool = False) -> tf.Tensor:
        """Maps `inputs` and any `segment_ids`, `[batch, length]`, to `[batch, length, width]`.

        With `first_only`, the result has only the first position, and takes less work.
        """
        hp, ids = self.hparams, features["inputs"]
        positions = tf.range(tf.shape(ids)[1])
        if skipped := max(hp.first_position - 1, 0):  # RoBERTa's padding token has this position.
            is_token = tf.not_equal(self.embed.rows(ids), skipped)
            positions = skipped + tf.where(is_token, tf.cumsum(tf.cast(is_token, tf.int32), 1), 0)
        else:
            positions += hp.first_position
        embedded = self.embed(ids, positions)
        if hp.num_segments:
            is_marked = hp.num_segments > 1 and getattr(self.description, "has_segments", True)
            embedded += self.embed_segments(features.get("segment_ids", 0) if is_marked else 0)
        bias = self.attention_bias(ids)
        return self.encoder(self.embedding_norm(embedded), bias, first_only=first_only)[0]

    def attention_bias(self, ids: tf.Tensor) -> tf.Tensor:
        """Returns what every block adds to its attention logits."""
        return layers.padding_bias(ids, self.description.pad_id)

    def logits(self, features: dict[str, tf.Tensor]) -> tf.Tensor:
        """Returns the head's outputs: for each token, or from the first token for the whole text."""
        hp, features = self.hparams, self.head.inputs(features)
        hidden = self.encode(features, not self.head.is_per_token)
        if not self.head.is_per_token:
            hidden = layers.activation(hp.pooler_activation)(self.pooler(hidden[:, 0]))
        rate = dropout_rate(
            hp, "tagger_dropout" if self.head.is_per_token else "classifier_dropout"
        )
        return self.head(hidden, features, partial(self.dropout, rate=rate))

    def loss(
        self, features: dict[str, tf.Tensor], labels: tf.Tensor
    ) -> dict[str, tf.Tensor | t2x.Mean]:
        smoothing = self.hparams.label_smoothing if self.head.smooths_labels else 0.0
        return self.head.losses(self.logits(features), labels, smoothing)

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return self.head.predictions(self.logits(features))


@registry.register_hparams
def bert_base() -> t2x.HParams:
    """12 layers of width 768, with the settings for fine-tuning. --pretrained replaces the sizes."""
    return t2x.HParams(
        **{
            **registry.hparams("fine_tuning"),
            "hidden_size": 768,
            "filter_size": 3072,
            "num_heads": 12,
            "num_hidden_layers": 12,
            "max_positions": 512,
            "first_position": 0,
            "num_segments": 2,
            "norm_epsilon": 1e-12,
            "activation": "gelu",
            "pooler_activation": "tanh",
            "classifier_dropout": None,
            "tagger_dropout": None,
            "batch_size": 32,
            "learning_rate": 5e-5,
        }
    )
