"""Converts Llama for CTranslate2."""

from t2x import registry
from t2x.config.hparams import HParams
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.export.ctranslate2_stacks import ROTARY, Spec, Weights, copy_tables, specs, stack


@registry.CTRANSLATE2.register
def llama(weights: Weights, hparams: HParams, vocabulary: Vocabulary) -> Spec:
    sizes = {"num_heads_kv": hparams.num_kv_heads, "head_dim": hparams.head_size}
    options = {**sizes, **ROTARY, "rotary_base": hparams.rotary_base}
    decoder = stack(weights, "decoder", hparams.num_heads, hparams.activation, **options)
    copy_tables(weights, decoder)
    return specs().TransformerDecoderModelSpec(decoder)
