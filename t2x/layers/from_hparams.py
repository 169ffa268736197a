"""The embedding and the stack of the built-in Transformers, as their hparams describe them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.errors import unknown
from t2x.layers.activations import activation
from t2x.layers.attention import CrossAttention, SelfAttention
from t2x.layers.embedding import Embedding
from t2x.layers.feed_forward import FeedForward
from t2x.layers.normalization import LayerNorm, RMSNorm
from t2x.layers.positions import SinusoidalPositions, rotary_positions
from t2x.layers.transformer import Factory, TransformerStack

_Meaning = TypeVar("_Meaning")

_IS_ROTARY = {"sinusoidal": False, "rotary": True}
_NORMS: dict[str, Callable] = {"layer": LayerNorm, "rms": RMSNorm}
_ACTIVATIONS = {
    "relu": ("relu", False),
    "gelu": ("gelu", False),
    "swiglu": ("silu", True),
    "geglu": ("gelu", True),
}


def embedding_from_hparams(name: str, hparams: HParams, vocab_size: int, pad_id: int) -> Embedding:
    """Creates a Transformer's embedding, scaled by the square root of its width.

    Args:
        name: The name of the variable.
        hparams: They give `hidden_size`. Sinusoids are added unless `position_encoding` is "rotary".
        vocab_size: The number of ids.
        pad_id: The id whose vector is always zero.

    Returns:
        The layer.
    """
    width = hparams.hidden_size
    positions = None if is_rotary(hparams) else SinusoidalPositions(width)
    return Embedding(
        name, vocab_size, width, scale=width**0.5, pad_id=pad_id, position_embedding=positions
    )


def stack_from_hparams(
    name: str,
    num_layers: int,
    hparams: HParams,
    dropout: Callable[..., tf.Tensor],
    training: bool,
    *,
    has_cross_attention: bool = False,
) -> TransformerStack:
    """Creates a pre-norm stack from the hparams of a set such as `transformer_base`.

    Args:
        name: The prefix of its variables.
        num_layers: The number of blocks.
        hparams: They give the sizes and the dropout rates. They also choose the `position_encoding`,
            the `normalization` and the `ffn_activation`.
        dropout: The model's `dropout` method.
        training: The model's `training`.
        has_cross_attention: Whether the blocks attend to an encoder's output.

    Returns:
        The stack.

    Raises:
        UsageError: If one of those hparams has another value.
    """
    attention = {
        "num_heads": hparams.num_heads,
        "dropout": partial(dropout, rate=hparams.attention_dropout),
        "training": training,
    }
    rotation = rotary_positions if is_rotary(hparams) else None
    function, is_gated = feed_forward_kind(hparams)
    norm: Factory = partial(_chosen(hparams, "normalization", _NORMS), epsilon=hparams.norm_epsilon)
    return TransformerStack(
        name,
        hparams.hidden_size,
        num_layers,
        attention=partial(SelfAttention, **attention, position_encoding=rotation),
        cross_attention=partial(CrossAttention, **attention) if has_cross_attention else None,
        feed_forward=partial(
            FeedForward,
            filter_size=hparams.filter_size,
            activation=activation(function),
            gated=is_gated,
            dropout=partial(dropout, rate=hparams.relu_dropout),
        ),
        norm=norm,
        dropout=partial(dropout, rate=hparams.layer_prepostprocess_dropout),
    )


def is_rotary(hparams: HParams) -> bool:
    """Returns whether the hparam `position_encoding` asks for rotary positions."""
    return _chosen(hparams, "position_encoding", _IS_ROTARY)


def feed_forward_kind(hparams: HParams) -> tuple[str, bool]:
    """Returns the activation that the hparam `ffn_activation` names, and whether it is gated."""
    return _chosen(hparams, "ffn_activation", _ACTIVATIONS)


def _chosen(hparams: HParams, name: str, meanings: Mapping[str, _Meaning]) -> _Meaning:
    if (value := hparams[name]) not in meanings:
        raise unknown(name, value, meanings)
    return meanings[value]
