"""Converts the Transformers for CTranslate2."""

import numpy as np

from t2x import registry
from t2x.config.hparams import HParams
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.export.ctranslate2_stacks import (
    ROTARY,
    Spec,
    Weights,
    specs,
    stack,
)
from t2x.layers import SinusoidalPositions, from_hparams

# CTranslate2's own sinusoids count from 1, so it gets a table of t2x's. A longer text is an error.
_MAX_POSITIONS = 2048


@registry.CTRANSLATE2.register
def transformer(weights: Weights, hparams: HParams, vocabulary: Vocabulary) -> Spec:
    table = _input_table(weights, vocabulary)
    encoder, decoder = (_own_stack(weights, name, hparams) for name in ("encoder", "decoder"))
    encoder.embeddings[0].weight = table + weights["source_bias"] * hparams.hidden_size**-0.5
    decoder.embeddings.weight, decoder.projection.weight = table, weights["embedding"]
    return specs().TransformerSpec(encoder, decoder)


@registry.CTRANSLATE2.register
def transformer_lm(weights: Weights, hparams: HParams, vocabulary: Vocabulary) -> Spec:
    decoder = _own_stack(weights, "decoder", hparams)
    decoder.embeddings.weight = _input_table(weights, vocabulary)
    decoder.projection.weight = weights["embedding"]
    return specs().TransformerDecoderModelSpec(decoder)


def _own_stack(weights: Weights, name: str, hparams: HParams) -> Spec:
    """Converts a stack that `stack_from_hparams` made."""
    function, _ = from_hparams.feed_forward_kind(hparams)
    if from_hparams.is_rotary(hparams):
        return stack(weights, name, hparams.num_heads, function, **ROTARY)
    spec = stack(weights, name, hparams.num_heads, function)
    sinusoids = SinusoidalPositions(hparams.hidden_size)
    spec.position_encodings.encodings = sinusoids(np.arange(_MAX_POSITIONS)).numpy()
    return spec


def _input_table(weights: Weights, vocabulary: Vocabulary) -> np.ndarray:
    """Returns the embedding with zeros for padding, which is also the id that starts a decoder."""
    table = weights["embedding"].copy()
    table[vocabulary.pad_id] = 0
    return table
