"""Beam search, greedy decoding and sampling over any step function.

`beam_search`, `greedy` and `sample` take explicit settings. Inside `Model.predict`, `decode`,
`continue_prompts` and `complete_prompts` choose among them as the run's decode hparams say.

Every search calls your `tokens_to_logits(ids, position, cache, memory)`, which returns the logits
and the new cache. `ids` has the latest id of each hypothesis, `[batch * beam_size]`, and `position`
is the number of ids decoded so far. `cache` is nested tensors with a row for each hypothesis, which
the search reorders as the beams change. `memory` is nested tensors with a row for each example,
which `CrossAttention` shares among its beams.

An example leaves the batch as soon as it is finished. Anything with a row for each example must
therefore reach the step through `cache` or `memory`, and not through a closure.

```python
import tensorflow as tf

from t2x import decoding


def count_down(ids, position, cache, memory):
    return 10 * tf.one_hot(tf.maximum(ids - 1, 0), 6), cache


found = decoding.beam_search(count_down, [], max_lengths=[4], bos_id=3, eos_id=0, pad_id=5)
assert found["outputs"].numpy().tolist() == [[2, 1, 0, 5, 5]]
```

With a Transformer, the cache starts as `empty_cache`, and each step embeds one position. Rotary
positions count on from the cache, so this step does not need `position`:

```python
from functools import partial

import tensorflow as tf

from t2x import decoding, layers

embed = layers.Embedding("embedding", vocab_size=10, width=8)
attention = partial(layers.SelfAttention, num_heads=2, position_encoding=layers.rotary_positions)
feed_forward = partial(layers.FeedForward, filter_size=16)
decoder = layers.TransformerStack("decoder", 8, 1, attention=attention, feed_forward=feed_forward)


def step(ids, position, cache, memory):
    hidden, cache = decoder(embed(ids[:, None]), cache=cache)
    return embed.logits(hidden[:, 0]), cache


found = decoding.greedy(step, decoder.empty_cache(2), [3, 3], bos_id=0, eos_id=1, pad_id=0)
assert found["outputs"].shape == [2, 4]
```

Decoding is fast because finished examples leave the batch, and because beam search finds its
candidates from the maxima of blocks of the vocabulary, most of which is then never sorted.
"""

from t2x.decoding.constraints import Constraints
from t2x.decoding.from_hparams import SpecialIds, complete_prompts, continue_prompts, decode
from t2x.decoding.search import TokensToLogits, beam_search, greedy, sample

__all__ = [
    "Constraints",
    "SpecialIds",
    "TokensToLogits",
    "beam_search",
    "complete_prompts",
    "continue_prompts",
    "decode",
    "greedy",
    "sample",
]
