"""Published models of the Llama architecture, which Llama 3 and SmolLM2 have too."""

from functools import partial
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
    require_settings,
)

_EMBEDDING = "model.embed_tokens.weight"


@registry.register_family("llama")
class LlamaFamily(Family):
    """Llama (Touvron et al. 2023).

    Attributes:
        class_prefix: What the names of its classes in transformers start with.
    """

    model, hparams_set, prefix, class_prefix = "llama", "llama_small", "model", "Llama"

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        require_settings(config, attention_bias=False, mlp_bias=False)
        rope, scaling = config["rope_parameters"], None
        require_settings({**config, **rope}, partial_rotary_factor=1)
        if rope["rope_type"] == "llama3":
            scaling = {
                "factor": rope["factor"],
                "low": rope["low_freq_factor"],
                "high": rope["high_freq_factor"],
                "length": rope["original_max_position_embeddings"],
            }
        elif rope["rope_type"] != "default":
            require_settings({"rope_scaling": rope}, rope_scaling=None)
        width, num_heads = config["hidden_size"], config["num_attention_heads"]
        return {
            "vocab_size": config["vocab_size"],
            "hidden_size": width,
            "filter_size": config["intermediate_size"],
            "num_heads": num_heads,
            "num_kv_heads": config.get("num_key_value_heads") or num_heads,
            "head_size": config.get("head_dim") or width // num_heads,
            "num_hidden_layers": config["num_hidden_layers"],
            "max_positions": config["max_position_embeddings"],
            "rotary_base": float(rope["rope_theta"]),
            "rotary_scaling": scaling,
            "norm_epsilon": config["rms_norm_eps"],
            "activation": activation_in(config, "hidden_act"),
            "tie_embeddings": is_tied(config, files, _EMBEDDING, False),
        }

    def defaults(self, config: Config, hparams: HParams) -> dict[str, float]:
        return {
            "attention_dropout": config.get("attention_dropout", 0.0),
            "learning_rate": 1e-4 * min(768 / hparams.hidden_size, 1),
        }

    def weights(self, hparams: HParams) -> list[Weight]:
        dense, rms_norm = partial(linear, bias=False), partial(norm, bias=False)
        heads = (hparams.num_heads, hparams.num_kv_heads, hparams.num_kv_heads)
        weights = [
            Weight("embedding", [_EMBEDDING]),
            Weight("softmax", ["lm_head.weight"]),
            *rms_norm("decoder/norm", "model.norm"),
        ]
        for n in range(hparams.num_hidden_layers):
            ours, theirs = f"decoder/layer_{n}", f"model.layers.{n}"
            qkv = (f"{theirs}.self_attn.{part}_proj" for part in "qkv")
            weights += [
                *rms_norm(f"{ours}/self/norm", f"{theirs}.input_layernorm"),
                *linear(f"{ours}/self/qkv", *qkv, shares=heads),
                *dense(f"{ours}/self/output", f"{theirs}.self_attn.o_proj"),
                *rms_norm(f"{ours}/ffn/norm", f"{theirs}.post_attention_layernorm"),
                *dense(f"{ours}/ffn/widen", f"{theirs}.mlp.gate_proj", f"{theirs}.mlp.up_proj"),
                *dense(f"{ours}/ffn/narrow", f"{theirs}.mlp.down_proj"),
            ]
        return weights

    def class_name(self, task: str) -> str:
        return f"{self.class_prefix}ForCausalLM"
