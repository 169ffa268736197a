"""Llama (Touvron et al. 2023). Its hparams also cover Llama 3 and SmolLM2."""

import math
from functools import partial
from typing import Any

import t2x
from t2x import layers, registry
from t2x.models import DecoderOnly


@registry.register_model
class Llama(DecoderOnly):
    """A language model with rotary positions and SwiGLU, for running text or for completions."""

    def build(self) -> None:
        hp = self.hparams
        self.build_embeddings()
        self.decoder = layers.TransformerStack(
            "decoder",
            hp.hidden_size,
            hp.num_hidden_layers,
            attention=self.attention,
            feed_forward=partial(
                layers.FeedForward,
                filter_size=hp.filter_size,
                activation=layers.activation(hp.activation, self.training),
                gated=True,
                use_bias=False,
            ),
            norm=partial(layers.RMSNorm, epsilon=hp.norm_epsilon),
            dropout=partial(self.dropout, rate=hp.layer_prepostprocess_dropout),
        )
        self.decoder.add_lora(hp.lora_rank, hp.lora_alpha)

    def attention(self, name: str, width: int, **options: Any) -> layers.SelfAttention:
        """Creates one block's attention. A subclass may add other `options` of `SelfAttention`."""
        hp = self.hparams
        scaling = hp.get("rotary_scaling")
        rescale = partial(_stretched, **scaling) if scaling else float
        return layers.SelfAttention(
            name,
            width,
            hp.num_heads,
            num_kv_heads=hp.num_kv_heads,
            head_size=hp.head_size,
            position_encoding=partial(
                layers.rotary_positions, base=hp.rotary_base, rescale=rescale
            ),
            dropout=partial(self.dropout, rate=hp.attention_dropout),
            training=self.training,
            **options,
        )


def _stretched(angle: float, factor: float, low: float, high: float, length: int) -> float:
    """Llama 3's scaling of a rotation, by how many turns it makes in the `length` of pre-training.

    Below `low` turns it is slowed by `factor`, above `high` it is kept, and in between it is a blend.
    """
    kept = min(max((length * angle / (2 * math.pi) - low) / (high - low), 0), 1)
    return angle * (kept + (1 - kept) / factor)


@registry.register_hparams
def llama_small() -> t2x.HParams:
    """30 layers of width 576, with the settings for fine-tuning. --pretrained replaces the sizes."""
    return t2x.HParams(
        **{
            **registry.hparams("fine_tuning"),
            "hidden_size": 576,
            "filter_size": 1536,
            "num_heads": 9,
            "num_kv_heads": 3,
            "head_size": 64,
            "num_hidden_layers": 30,
            "max_positions": 8192,
            "rotary_base": 100_000.0,
            "rotary_scaling": None,
            "norm_epsilon": 1e-5,
            "tie_embeddings": True,
            "max_length": 2048,
            "sequence_length": 128,
            "batch_size": 8,
            "learning_rate": 1e-4,
            "activation": "silu",
            "layer_prepostprocess_dropout": 0.0,
            "attention_dropout": 0.0,
        }
    )
