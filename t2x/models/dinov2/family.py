"""The published DINOv2, without its variant that has registers."""

from typing import Any

from t2x import HParams, registry
from t2x.models import VitFamily
from t2x.pretrained import Config, Weight, WeightFiles, linear, norm, require_settings


@registry.register_family("dinov2")
class Dinov2Family(VitFamily):
    """DINOv2 (Oquab et al. 2024)."""

    model, hparams_set, prefix, class_prefix = "dinov2", "dinov2_small", "dinov2", "Dinov2"
    # Only pre-training uses the mask token.
    exported_settings = (("use_mask_token", False),)

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        require_settings(config, drop_path_rate=0)
        size, gated = int(config["hidden_size"] * config["mlp_ratio"]), {}
        if config["use_swiglu_ffn"]:  # It has about as many weights, in a multiple of 8 columns.
            size, gated = (
                -(-int(size * 2 / 3) // 8) * 8,
                {"activation": "silu", "gated_activation": True},
            )
        return {**super().architecture({**config, "intermediate_size": size}, files), **gated}

    def rest_of_block(self, ours: str, theirs: str, hparams: HParams) -> list[Weight]:
        widen, narrow = (
            ("weights_in", "weights_out") if hparams.gated_activation else ("fc1", "fc2")
        )
        return [
            *norm(f"{ours}/self/norm", f"{theirs}.norm1"),
            Weight(f"{ours}/self/gain", [f"{theirs}.layer_scale1.lambda1"]),
            *norm(f"{ours}/ffn/norm", f"{theirs}.norm2"),
            *linear(f"{ours}/ffn/widen", f"{theirs}.mlp.{widen}"),
            *linear(f"{ours}/ffn/narrow", f"{theirs}.mlp.{narrow}"),
            Weight(f"{ours}/ffn/gain", [f"{theirs}.layer_scale2.lambda1"]),
        ]

    def modules(self, layer: str) -> list[str]:
        if layer.endswith("weights_in"):
            return [layer.replace("weights_in", part) for part in ("gate_proj", "up_proj")]
        return super().modules(layer.replace("weights_out", "down_proj"))
