"""The published Qwen2 and Qwen2.5."""

from typing import Any

from t2x import registry
from t2x.models import LlamaFamily
from t2x.pretrained import Config, WeightFiles, require_settings


@registry.register_family("qwen2")
class Qwen2Family(LlamaFamily):
    """Qwen2 (Yang et al. 2024)."""

    model, class_prefix = "qwen2", "Qwen2"

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        if "sliding_attention" in config["layer_types"]:
            require_settings(config, use_sliding_window=False, layer_types=None)
        return super().architecture(config, files)
