"""Mistral (Jiang et al. 2023)."""

import t2x
from t2x import registry
from t2x.models import Llama


@registry.register_model
class Mistral(Llama):
    """A Llama in which each position attends to at most `attention_window` positions."""

    def build(self) -> None:
        super().build()
        self.window = self.hparams.attention_window


@registry.register_hparams
def mistral_small() -> t2x.HParams:
    """llama_small with a window of 4,096 positions. --pretrained replaces the sizes."""
    return t2x.HParams(**registry.hparams("llama_small"), attention_window=4096)
