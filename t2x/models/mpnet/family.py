"""The published MPNet."""

from typing import Any

from t2x import HParams, registry
from t2x.models import RobertaFamily
from t2x.pretrained import Config, Weight, WeightFiles, require_settings


@registry.register_family("mpnet")
class MpnetFamily(RobertaFamily):
    """MPNet (Song et al. 2020), whose positions and classifier are RoBERTa's."""

    model, class_prefix, prefix = "mpnet", "MPNet", "mpnet"
    qkv = ("attention.attn.q", "attention.attn.k", "attention.attn.v")
    attention_output, attention_norm = "attention.attn.o", "attention.LayerNorm"

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        # transformers uses these values whatever the configuration says.
        require_settings(config, relative_attention_num_buckets=32, pad_token_id=1)
        return {**super().architecture(config, files), "num_segments": 0}

    def weights(self, hparams: HParams) -> list[Weight]:
        bias = Weight("encoder/position_bias", ["mpnet.encoder.relative_attention_bias.weight"])
        return [*super().weights(hparams), bias]
