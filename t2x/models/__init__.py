"""The built-in models, to derive from, and their families of published weights.

The registry imports every file here on its first look-up. The file of a model imports only public
names, so it can also be copied into a --usr_dir and changed.
"""

from typing import TYPE_CHECKING

from t2x.system import lazy

if TYPE_CHECKING:
    from t2x.models.a3c import A3C as A3C
    from t2x.models.bert.family import BertFamily as BertFamily
    from t2x.models.bert.family import RobertaFamily as RobertaFamily
    from t2x.models.bert.model import Bert as Bert
    from t2x.models.convnet import Convnet as Convnet
    from t2x.models.coref import Coref as Coref
    from t2x.models.decoder_only import DecoderOnly as DecoderOnly
    from t2x.models.dinov2.model import Dinov2 as Dinov2
    from t2x.models.fine_tuning import dropout_rate as dropout_rate
    from t2x.models.gpt2.family import Gpt2Family as Gpt2Family
    from t2x.models.gpt2.model import Gpt2 as Gpt2
    from t2x.models.llama.family import LlamaFamily as LlamaFamily
    from t2x.models.llama.model import Llama as Llama
    from t2x.models.lstm_lm import LstmLm as LstmLm
    from t2x.models.mistral.model import Mistral as Mistral
    from t2x.models.mpnet.model import Mpnet as Mpnet
    from t2x.models.qwen2.family import Qwen2Family as Qwen2Family
    from t2x.models.qwen2.model import Qwen2 as Qwen2
    from t2x.models.qwen3.model import Qwen3 as Qwen3
    from t2x.models.t5.family import T5Family as T5Family
    from t2x.models.t5.model import T5 as T5
    from t2x.models.transformer.encoder import TransformerEncoder as TransformerEncoder
    from t2x.models.transformer.language_model import TransformerLm as TransformerLm
    from t2x.models.transformer.model import Transformer as Transformer
    from t2x.models.unet import Unet as Unet
    from t2x.models.vit.family import VitFamily as VitFamily
    from t2x.models.vit.model import Vit as Vit
    from t2x.models.wide_deep import WideDeep as WideDeep

_NAMES = lazy.LazyNames(__name__, ())

__all__ = sorted(_NAMES.origins)

# A type checker that saw this would accept any misspelled name.
if not TYPE_CHECKING:
    __getattr__ = _NAMES


def __dir__() -> list[str]:
    return __all__
