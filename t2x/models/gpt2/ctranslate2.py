"""Converts GPT-2 for CTranslate2."""

from t2x import registry
from t2x.config.hparams import HParams
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.export.ctranslate2_stacks import Spec, Weights, copy_tables, specs, stack


@registry.CTRANSLATE2.register
def gpt2(weights: Weights, hparams: HParams, vocabulary: Vocabulary) -> Spec:
    decoder = stack(weights, "decoder", hparams.num_heads, hparams.activation)
    decoder.position_encodings.encodings = weights["positions"]
    copy_tables(weights, decoder)
    return specs().TransformerDecoderModelSpec(decoder)
