"""The published GPT-2."""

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

_EMBEDDING = "transformer.wte.weight"


@registry.register_family("gpt2")
class Gpt2Family(Family):
    """GPT-2 (Radford et al. 2019)."""

    model, hparams_set, prefix = "gpt2", "gpt2_small", "transformer"

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        require_settings(
            config,
            scale_attn_weights=True,
            scale_attn_by_inverse_layer_idx=False,
            add_cross_attention=False,
        )
        return {
            "vocab_size": config["vocab_size"],
            "hidden_size": config["n_embd"],
            "filter_size": config["n_inner"] or 4 * config["n_embd"],
            "num_heads": config["n_head"],
            "num_hidden_layers": config["n_layer"],
            "max_positions": config["n_positions"],
            "norm_epsilon": config["layer_norm_epsilon"],
            "activation": activation_in(config, "activation_function"),
            "tie_embeddings": is_tied(config, files, _EMBEDDING, True),
        }

    def defaults(self, config: Config, hparams: HParams) -> dict[str, float]:
        residual, embedding = config["resid_pdrop"], config["embd_pdrop"]
        return {
            **({} if embedding == residual else {"embedding_dropout": embedding}),
            "layer_prepostprocess_dropout": residual,
            "attention_dropout": config["attn_pdrop"],
            "learning_rate": 1e-4 * min(768 / hparams.hidden_size, 1),
        }

    def max_length(self, config: Config) -> int:
        return config["n_positions"]

    def weights(self, hparams: HParams) -> list[Weight]:
        conv = partial(linear, is_transposed=False)  # GPT-2 stores `[inputs, outputs]`.
        weights = [
            Weight("embedding", [_EMBEDDING]),
            Weight("positions", ["transformer.wpe.weight"]),
            Weight("softmax", ["lm_head.weight"]),
            *norm("decoder/norm", "transformer.ln_f"),
        ]
        for n in range(hparams.num_hidden_layers):
            ours, theirs = f"decoder/layer_{n}", f"transformer.h.{n}"
            weights += [
                *norm(f"{ours}/self/norm", f"{theirs}.ln_1"),
                *conv(f"{ours}/self/qkv", f"{theirs}.attn.c_attn"),
                *conv(f"{ours}/self/output", f"{theirs}.attn.c_proj"),
                *norm(f"{ours}/ffn/norm", f"{theirs}.ln_2"),
                *conv(f"{ours}/ffn/widen", f"{theirs}.mlp.c_fc"),
                *conv(f"{ours}/ffn/narrow", f"{theirs}.mlp.c_proj"),
            ]
        return weights

    def class_name(self, task: str) -> str:
        return "GPT2LMHeadModel"
