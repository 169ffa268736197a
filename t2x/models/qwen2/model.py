"""Qwen2 (Yang et al. 2024), which Qwen2.5 is too."""

from typing import Any

from t2x import layers, registry
from t2x.models import Llama


@registry.register_model
class Qwen2(Llama):
    """A Llama whose queries, keys and values have biases. It takes the hparams of llama_small."""

    def attention(self, name: str, width: int, **options: Any) -> layers.SelfAttention:
        return super().attention(name, width, use_bias=True, output_bias=False, **options)
