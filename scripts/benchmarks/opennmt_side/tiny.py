"""transformer_tiny's sizes, for OpenNMT-tf's --model."""

import opennmt


def model():
    sharing = opennmt.models.EmbeddingsSharingLevel.ALL
    return opennmt.models.Transformer(
        num_layers=2, num_units=128, num_heads=4, ffn_inner_dim=512, share_embeddings=sharing
    )
