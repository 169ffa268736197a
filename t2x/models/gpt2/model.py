"""GPT-2 (Radford et al. 2019)."""

from functools import partial

import t2x
from t2x import layers, registry
from t2x.models import DecoderOnly, dropout_rate


@registry.register_model
class Gpt2(DecoderOnly):
    """A pre-norm language model with learned positions, for running text or for completions."""

    def build(self) -> None:
        hp, width = self.hparams, self.hparams.hidden_size
        self.build_embeddings(layers.LearnedPositions("positions", hp.max_positions, width))
        self.decoder = layers.TransformerStack(
            "decoder",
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
            norm=partial(layers.LayerNorm, epsilon=hp.norm_epsilon),
            dropout=partial(self.dropout, rate=hp.layer_prepostprocess_dropout),
            input_dropout=partial(self.dropout, rate=dropout_rate(hp, "embedding_dropout")),
        )
        self.decoder.add_lora(hp.lora_rank, hp.lora_alpha)


@registry.register_hparams
def gpt2_small() -> t2x.HParams:
    """12 layers of width 768, with the settings for fine-tuning. --pretrained replaces the sizes."""
    return t2x.HParams(
        **{
            **registry.hparams("fine_tuning"),
            "hidden_size": 768,
            "filter_size": 3072,
            "num_heads": 12,
            "num_hidden_layers": 12,
            "max_positions": 1024,
            "norm_epsilon": 1e-5,
            "activation": "gelu_new",
            "tie_embeddings": True,
            "embedding_dropout": None,
            "sequence_length": 128,
            "batch_size": 8,
            "learning_rate": 1e-4,
        }
    )
