"""The published Vision Transformer."""

from collections.abc import Sequence
from typing import Any

from t2x import HParams, registry
from t2x.pretrained import (
    Config,
    Family,
    Weight,
    WeightFiles,
    activation_in,
    linear,
    norm,
    require_settings,
)


@registry.register_family("vit")
class VitFamily(Family):
    """ViT (Dosovitskiy et al. 2021)."""

    model, hparams_set, prefix, class_prefix = "vit", "vit_base", "vit", "ViT"
    # transformers renames these parts as it loads them.
    renamed: Sequence[tuple[str, str]] = (
        *((f"attention.{part}", f"{part[0]}_proj") for part in ("query", "key", "value")),
        ("attention.output.dense", "attention.o_proj"),
        ("intermediate.dense", "mlp.fc1"),
        ("output.dense", "mlp.fc2"),
        ("vit.encoder.layer", "vit.layers"),
    )

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        require_settings(config, num_channels=3)
        sides = [name for name in ("image_size", "patch_size") if not isinstance(config[name], int)]
        require_settings(config, **dict.fromkeys(sides))
        return {
            "hidden_size": config["hidden_size"],
            "filter_size": config["intermediate_size"],
            "num_heads": config["num_attention_heads"],
            "num_hidden_layers": config["num_hidden_layers"],
            "image_size": config["image_size"],
            "patch_size": config["patch_size"],
            "qkv_bias": config["qkv_bias"],
            "norm_epsilon": config["layer_norm_eps"],
            "activation": activation_in(config, "hidden_act"),
            "gated_activation": False,
        }

    def defaults(self, config: Config, hparams: HParams) -> dict[str, float]:
        return {
            "layer_prepostprocess_dropout": config["hidden_dropout_prob"],
            "attention_dropout": config["attention_probs_dropout_prob"],
        }

    def weights(self, hparams: HParams) -> list[Weight]:
        embeddings = f"{self.prefix}.embeddings"
        weights = [
            *linear("patches", f"{embeddings}.patch_embeddings.projection", is_transposed=False),
            Weight("class_token", [f"{embeddings}.cls_token"]),
            Weight("positions", [f"{embeddings}.position_embeddings"]),
            *norm("encoder/norm", f"{self.prefix}.layernorm"),
        ]
        for n in range(hparams.num_hidden_layers):
            ours, theirs = f"encoder/layer_{n}", f"{self.prefix}.encoder.layer.{n}"
            qkv = (f"{theirs}.attention.attention.{part}" for part in ("query", "key", "value"))
            weights += [
                *linear(f"{ours}/self/qkv", *qkv),
                *linear(f"{ours}/self/output", f"{theirs}.attention.output.dense"),
                *self.rest_of_block(ours, theirs, hparams),
            ]
        return weights

    def rest_of_block(self, ours: str, theirs: str, hparams: HParams) -> list[Weight]:
        """Lists a block's weights other than its attention's, given its two names."""
        return [
            *norm(f"{ours}/self/norm", f"{theirs}.layernorm_before"),
            *norm(f"{ours}/ffn/norm", f"{theirs}.layernorm_after"),
            *linear(f"{ours}/ffn/widen", f"{theirs}.intermediate.dense"),
            *linear(f"{ours}/ffn/narrow", f"{theirs}.output.dense"),
        ]

    def modules(self, layer: str) -> list[str]:
        for saved, loaded in self.renamed:
            layer = layer.replace(saved, loaded)
        return [layer]

    def class_name(self, task: str) -> str:
        return f"{self.class_prefix}ForImageClassification"

    def classifier(self, task: str) -> str:
        return "classifier"
