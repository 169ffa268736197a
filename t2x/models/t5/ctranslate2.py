"""Converts T5 for CTranslate2."""

import numpy as np

from t2x import registry
from t2x.config.hparams import HParams
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.export.ctranslate2_stacks import (
    Spec,
    Weights,
    copy_tables,
    specs,
    stack,
)


@registry.CTRANSLATE2.register
def t5(weights: Weights, hparams: HParams, vocabulary: Vocabulary) -> Spec:
    stacks = {}
    for name in ("encoder", "decoder"):
        stacks[name] = spec = stack(
            weights, name, hparams.num_heads, hparams.activation, relative_attention_bias=True
        )
        spec.scale_embeddings = False
        for block in spec.layer:
            attention = block.self_attention
            attention.relative_attention_bias = weights[f"{name}/position_bias"]
            attention.relative_attention_max_distance = np.int32(hparams.max_position_distance)
            attention.queries_scale = getattr(block, "attention", attention).queries_scale = 1.0
    stacks["encoder"].embeddings[0].weight = weights["embedding"]
    copy_tables(weights, stacks["decoder"])
    if hparams.scale_outputs:
        stacks["decoder"].scale_outputs = hparams.hidden_size**-0.5
    return specs().TransformerSpec(**stacks)
