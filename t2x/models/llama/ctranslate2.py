"""Converts Llama for CTranslate2."""

import numpy as np

from t2x import registry
from t2x.config.hparams import HParams
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.export.ctranslate2_stacks import ROTARY, Spec, Weights, copy_tables, specs, stack


@registry.CTRANSLATE2.register
def llama(weights: Weights, hparams: HParams, vocabulary: Vocabulary) -> Spec:
    sizes = {"num_heads_kv": hparams.num_kv_heads, "head_dim": hparams.head_size}
    options = {**sizes, **ROTARY, "rotary_base": hparams.rotary_base}
    if scaling := hparams.get("rotary_scaling"):
        options |= {
            "rotary_scaling_type": specs().attention_spec.RotaryScalingType.Llama3,
            "rotary_scaling_factor": scaling["factor"],
            "original_max_position_embeddings": scaling["length"],
        }
    decoder = stack(weights, "decoder", hparams.num_heads, hparams.activation, **options)
    for block in decoder.layer if scaling else ():
        block.self_attention.rotary_low_freq_factor = np.float32(scaling["low"])
        block.self_attention.rotary_high_freq_factor = np.float32(scaling["high"])
    copy_tables(weights, decoder)
    return specs().TransformerDecoderModelSpec(decoder)
