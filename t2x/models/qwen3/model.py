"""Qwen3 (Yang et al. 2025)."""

from functools import partial
from typing import Any

from t2x import layers, registry
from t2x.models import Llama


@registry.register_model
class Qwen3(Llama):
    """A Llama that normalizes each head's queries and keys. It takes the hparams of llama_small."""

    def attention(self, name: str, width: int, **options: Any) -> layers.SelfAttention:
        norm = partial(layers.RMSNorm, epsilon=self.hparams.norm_epsilon)
        return super().attention(name, width, head_norm=norm, **options)
