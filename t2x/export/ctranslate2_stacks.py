"""Copies the weights of a `TransformerStack` into CTranslate2's description of one."""

from typing import Any, TypeAlias

import numpy as np

from t2x.errors import require

Weights: TypeAlias = dict[str, np.ndarray]
# One of the classes in `ctranslate2.specs`, which is an optional dependency without type hints.
Spec: TypeAlias = Any

ROTARY = {"rotary_dim": 0, "rotary_interleave": False}

_ACTIVATIONS = {
    "relu": "RELU",
    "gelu": "GELU",
    "gelu_new": "GELUTanh",
    "gelu_pytorch_tanh": "GELUTanh",
    "silu": "SWISH",
    "tanh": "Tanh",
}


def specs() -> Any:
    """Returns the module `ctranslate2.specs`."""
    return require("ctranslate2.specs", "ctranslate2")


def activation(name: str) -> Spec:
    """Returns CTranslate2's value for a name that `t2x.layers.activation` takes."""
    return specs().Activation[_ACTIVATIONS[name]]


def stack(weights: Weights, name: str, num_heads: int, function: str, **options: object) -> Spec:
    """Converts the stack "encoder" or "decoder", apart from its embeddings and positions.

    Args:
        weights: The model's weights. Their names and shapes give the stack's structure.
        name: The prefix of the stack's variables.
        num_heads: The number of query heads.
        function: The name of the feed-forward network's activation.
        **options: Further arguments of CTranslate2's `TransformerEncoderSpec` or decoder spec.
    """
    count = sum(key.startswith(f"{name}/") and key.endswith("/qkv/kernel") for key in weights)
    first, kind = f"{name}/layer_0", specs().TransformerEncoderSpec
    widen, narrow = (weights[f"{first}/ffn/{part}/kernel"] for part in ("widen", "narrow"))
    has_cross_attention = f"{first}/cross/q/kernel" in weights
    if name == "decoder":
        kind = specs().TransformerDecoderSpec
        options["with_encoder_attention"] = has_cross_attention
    spec = kind(
        count,
        num_heads,
        pre_norm=f"{name}/norm/scale" in weights,
        activation=activation(function),
        ffn_glu=widen.shape[1] > narrow.shape[0],
        rms_norm=f"{first}/ffn/norm/bias" not in weights,
        **options,
    )
    if spec.pre_norm:
        copy_norm(weights, f"{name}/norm", spec.layer_norm)
    for n, block in enumerate(spec.layer):
        ffn = block.ffn
        widening = [ffn.linear_0, *([ffn.linear_0_noact] if hasattr(ffn, "linear_0_noact") else [])]
        copy_dense(weights, f"{name}/layer_{n}/ffn/widen", *widening)
        copy_dense(weights, f"{name}/layer_{n}/ffn/narrow", ffn.linear_1)
        copy_norm(weights, f"{name}/layer_{n}/ffn/norm", ffn.layer_norm)
        _copy_attention(weights, f"{name}/layer_{n}/self", block.self_attention, "qkv")
        if has_cross_attention:
            _copy_attention(weights, f"{name}/layer_{n}/cross", block.attention, "q", "kv")
    return spec


def copy_dense(weights: Weights, name: str, *targets: Spec) -> None:
    """Copies a `Dense` layer. Several targets each get an equal share of its outputs."""
    for n, target in enumerate(targets):
        target.weight = np.ascontiguousarray(np.split(weights[f"{name}/kernel"].T, len(targets))[n])
        if f"{name}/bias" in weights:
            target.bias = np.split(weights[f"{name}/bias"], len(targets))[n]


def copy_norm(weights: Weights, name: str, target: Spec) -> None:
    """Copies a `LayerNorm` or an `RMSNorm`."""
    target.gamma = weights[f"{name}/scale"]
    if f"{name}/bias" in weights:
        target.beta = weights[f"{name}/bias"]


def copy_tables(weights: Weights, decoder: Spec) -> None:
    """Copies a decoder's unscaled embedding, and its softmax table."""
    decoder.scale_embeddings = False
    decoder.embeddings.weight = weights["embedding"]
    decoder.projection.weight = weights.get("softmax", weights["embedding"])


def _copy_attention(weights: Weights, name: str, target: Spec, *projections: str) -> None:
    copy_norm(weights, f"{name}/norm", target.layer_norm)
    for projection, linear in zip([*projections, "output"], target.linear, strict=True):
        copy_dense(weights, f"{name}/{projection}", linear)
