"""MPNet (Song et al. 2020)."""

import tensorflow as tf

from t2x import layers, registry
from t2x.models import Bert


@registry.register_model
class Mpnet(Bert):
    """A BERT whose blocks share a bias for relative positions. It takes the hparams of bert_base."""

    def build_encoder(self) -> None:
        super().build_encoder()
        self.position_bias = layers.RelativePositionBias(
            "encoder/position_bias", self.hparams.num_heads, bidirectional=True
        )

    def attention_bias(self, ids: tf.Tensor) -> tf.Tensor:
        return super().attention_bias(ids) + self.position_bias(tf.shape(ids)[1])
