"""The published Mistral."""

from typing import Any

from t2x import registry
from t2x.models import LlamaFamily
from t2x.pretrained import Config, WeightFiles, require_settings


@registry.register_family("mistral")
class MistralFamily(LlamaFamily):
    """Mistral (Jiang et al. 2023)."""

    model, hparams_set, class_prefix = "mistral", "mistral_small", "Mistral"

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        require_settings(config, layer_types=None)
        window = config["sliding_window"] or 0
        return {**super().architecture(config, files), "attention_window": window}
