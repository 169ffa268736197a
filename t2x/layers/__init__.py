"""The layers that the built-in models are made of.

A layer makes its variables when it is constructed, under the name that it is given, so construct
layers in `Model.build`. It can then be called any number of times, also inside a `tf.while_loop`.
Sequences have the shape `[batch, length, width]`.

Names must be unique within a model. Keras layers and plain ops mix freely with these layers. A
layer's `dropout` is a function of one tensor: pass `functools.partial(self.dropout, rate=0.1)`,
which applies only in training and resumes exactly.

A `TransformerStack` takes its sublayers as factories, which it calls with `(name, width)`. This is
a decoder in the style of Llama:

```python
from functools import partial

import tensorflow as tf

from t2x import layers

decoder = layers.TransformerStack(
    "decoder",
    width=64,
    num_layers=2,
    attention=partial(
        layers.SelfAttention, num_heads=4, num_kv_heads=2, position_encoding=layers.rotary_positions
    ),
    feed_forward=partial(
        layers.FeedForward, filter_size=128, activation=tf.nn.silu, gated=True, use_bias=False
    ),
    norm=layers.RMSNorm,
)
hidden, cache = decoder(tf.ones([3, 10, 64]), layers.causal_bias(10))  # Ten positions at once.
hidden, cache = decoder(tf.ones([3, 1, 64]), cache=cache)  # One more, from the cache.
assert hidden.shape == [3, 1, 64] and cache[0].keys.shape == [3, 2, 11, 16]
```

A stack masks nothing by itself. Give an encoder `padding_bias` and a decoder `causal_bias`, and add
biases to combine them. For an encoder-decoder, give the decoder a `cross_attention` factory, and
call it with `memory=decoder.project_memory(encoded, padding_bias)`. In a model, pass
`training=self.training` to the attention layers, which then train faster on a CPU.

The defaults, with `SinusoidalPositions`, make the model `transformer`. Other styles differ so:

- BERT has `pre_norm=False`, attention with `use_bias=True`, `tf.nn.gelu` and `LearnedPositions`.
- GPT-2 has attention with `use_bias=True`, the approximate GELU and `LearnedPositions`.
- Flan-T5 has `RMSNorm`, attention with `scale=1.0` and a `head_size`, a gated approximate GELU
  without biases, and `RelativePositionBias`.
"""

from t2x.layers.activations import activation
from t2x.layers.attention import CrossAttention, KeyValues, SelfAttention, dot_product_attention
from t2x.layers.convolution import Conv
from t2x.layers.core import Dense, dropout, variable
from t2x.layers.embedding import Embedding, NumberEmbedding
from t2x.layers.feed_forward import FeedForward
from t2x.layers.from_hparams import embedding_from_hparams, stack_from_hparams
from t2x.layers.heads import TaskHead
from t2x.layers.losses import class_losses, class_predictions, sampled_softmax_loss, token_losses
from t2x.layers.masks import causal_bias, mask_bias, padding_bias
from t2x.layers.normalization import LayerNorm, RMSNorm
from t2x.layers.positions import (
    LearnedPositions,
    RelativePositionBias,
    SinusoidalPositions,
    rotary_positions,
    token_positions,
)
from t2x.layers.recurrent import LSTM, LSTMState
from t2x.layers.transformer import Memory, TransformerBlock, TransformerStack

__all__ = [
    "LSTM",
    "Conv",
    "CrossAttention",
    "Dense",
    "Embedding",
    "FeedForward",
    "KeyValues",
    "LSTMState",
    "LayerNorm",
    "LearnedPositions",
    "Memory",
    "NumberEmbedding",
    "RMSNorm",
    "RelativePositionBias",
    "SelfAttention",
    "SinusoidalPositions",
    "TaskHead",
    "TransformerBlock",
    "TransformerStack",
    "activation",
    "causal_bias",
    "class_losses",
    "class_predictions",
    "dot_product_attention",
    "dropout",
    "embedding_from_hparams",
    "mask_bias",
    "padding_bias",
    "rotary_positions",
    "sampled_softmax_loss",
    "stack_from_hparams",
    "token_losses",
    "token_positions",
    "variable",
]
