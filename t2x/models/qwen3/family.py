"""The published Qwen3, without its mixtures of experts."""

from t2x import HParams, registry
from t2x.models import Qwen2Family
from t2x.pretrained import Weight, norm


@registry.register_family("qwen3")
class Qwen3Family(Qwen2Family):
    """Qwen3 (Yang et al. 2025)."""

    model, class_prefix = "qwen3", "Qwen3"

    def weights(self, hparams: HParams) -> list[Weight]:
        weights = super().weights(hparams)
        for n in range(hparams.num_hidden_layers):
            for name in ("q_norm", "k_norm"):
                theirs = f"model.layers.{n}.self_attn.{name}"
                weights += norm(f"decoder/layer_{n}/self/{name}", theirs, bias=False)
        return weights
