"""The published T5, including version 1.1 and Flan-T5."""

from collections.abc import Sequence
from typing import Any

from t2x import HParams, registry
from t2x.pretrained import (
    Config,
    Family,
    Weight,
    WeightFiles,
    activation_in,
    is_tied,
    linear,
    norm,
)


@registry.register_family("t5")
class T5Family(Family):
    """T5 (Raffel et al. 2020)."""

    model, hparams_set = "t5", "t5_small"

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        return {
            "vocab_size": config["vocab_size"],
            "hidden_size": config["d_model"],
            "filter_size": config["d_ff"],
            "num_heads": config["num_heads"],
            "head_size": config["d_kv"],
            "num_encoder_layers": config["num_layers"],
            "num_decoder_layers": config["num_decoder_layers"],
            "num_position_buckets": config["relative_attention_num_buckets"],
            "max_position_distance": config["relative_attention_max_distance"],
            "norm_epsilon": config["layer_norm_epsilon"],
            "activation": activation_in(config, "dense_act_fn"),
            "gated_activation": config["is_gated_act"],
            "tie_embeddings": is_tied(config, files, "shared.weight", True),
            "scale_outputs": config["scale_decoder_outputs"],
        }

    def defaults(self, config: Config, hparams: HParams) -> dict[str, float]:
        names = ("layer_prepostprocess_dropout", "attention_dropout", "relu_dropout")
        return dict.fromkeys(names, float(config["dropout_rate"]))

    def weights(self, hparams: HParams) -> list[Weight]:
        weights = [Weight("embedding", ["shared.weight"]), Weight("softmax", ["lm_head.weight"])]
        widen = ("wi_0", "wi_1") if hparams.gated_activation else ("wi",)
        # For each sublayer: its module there, and the projections that each of ours fuses.
        modules: dict[str, tuple[str, dict[str, Sequence[str]]]] = {
            "self": ("SelfAttention", {"qkv": ("q", "k", "v"), "output": ("o",)}),
            "cross": ("EncDecAttention", {"q": ("q",), "kv": ("k", "v"), "output": ("o",)}),
            "ffn": ("DenseReluDense", {"widen": widen, "narrow": ("wo",)}),
        }
        for stack in ("encoder", "decoder"):
            bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
            weights += [
                Weight(f"{stack}/position_bias", [bias]),
                *norm(f"{stack}/norm", f"{stack}.final_layer_norm", bias=False),
            ]
            sublayers = ["self", "cross", "ffn"] if stack == "decoder" else ["self", "ffn"]
            for n in range(hparams[f"num_{stack}_layers"]):
                for index, sublayer in enumerate(sublayers):
                    ours = f"{stack}/layer_{n}/{sublayer}"
                    theirs = f"{stack}.block.{n}.layer.{index}"
                    module, projections = modules[sublayer]
                    weights += norm(f"{ours}/norm", f"{theirs}.layer_norm", bias=False)
                    for name, parts in projections.items():
                        sources = (f"{theirs}.{module}.{part}" for part in parts)
                        weights += linear(f"{ours}/{name}", *sources, bias=False)
        return weights

    def class_name(self, task: str) -> str:
        return "T5ForConditionalGeneration"
