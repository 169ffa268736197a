"""Converts BERT for CTranslate2."""

from t2x import registry
from t2x.config.hparams import HParams
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.export.ctranslate2_stacks import (
    Spec,
    Weights,
    activation,
    copy_dense,
    copy_norm,
    specs,
    stack,
)


@registry.CTRANSLATE2.register
def bert(weights: Weights, hparams: HParams, vocabulary: Vocabulary) -> Spec:
    tables = [weights[name] for name in ("embedding", "segments") if name in weights]
    encoder = stack(
        weights,
        "encoder",
        hparams.num_heads,
        hparams.activation,
        layernorm_embedding=True,
        num_source_embeddings=len(tables),
        embeddings_merge=specs().EmbeddingsMerge.ADD,
    )
    encoder.scale_embeddings = False
    for embedding, table in zip(encoder.embeddings, tables, strict=True):
        embedding.weight = table
    encoder.position_encodings.encodings = weights["positions"][hparams.first_position :]
    copy_norm(weights, "embedding_norm", encoder.layernorm_embedding)
    has_pooler = "pooler/kernel" in weights
    spec = specs().TransformerEncoderModelSpec(
        encoder, has_pooler, activation(hparams.pooler_activation)
    )
    if has_pooler:
        copy_dense(weights, "pooler", spec.pooler_dense)
    return spec
