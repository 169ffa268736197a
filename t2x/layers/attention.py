"""Multi-head attention (Vaswani et al. 2017), with a key/value cache for decoding."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from t2x.errors import UsageError
from t2x.layers.core import Dense, TensorFn, flatten, no_dropout, unflatten
from t2x.layers.matmul import batch_matmul


class KeyValues(NamedTuple):
    """What one attention layer attends to: its cache, or its projection of an encoder's output.

    Attributes:
        keys: `[batch, num_kv_heads, length, head_size]`.
        values: The same shape as `keys`.
    """

    keys: tf.Tensor
    values: tf.Tensor


def dot_product_attention(
    queries: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    bias: tf.Tensor | None = None,
    *,
    scale: float | None = None,
    dropout: TensorFn = no_dropout,
    training: bool = False,
) -> tf.Tensor:
    """Computes `softmax(scale * queries @ keysᵀ + bias) @ values` for each head.

    Args:
        queries: `[batch, num_heads, num_queries, head_size]`.
        keys: `[batch, num_kv_heads, num_keys, head_size]`. If there are fewer heads than the
            queries have, consecutive query heads share one, and both counts must be static.
        values: The same shape as `keys`.
        bias: A tensor that broadcasts to `[batch, num_heads, num_queries, num_keys]`, or None.
        scale: The factor on the logits. The default is `head_size ** -0.5`.
        dropout: A function that applies dropout to the attention weights.
        training: Whether to use gradients that are faster on a CPU. It changes no result. Leave it
            off in a graph that is exported, because a SavedModel cannot hold them.

    Returns:
        A tensor of the same shape as `queries`.
    """
    num_heads, num_kv_heads = queries.shape[1], keys.shape[1]

    def regroup(tensor: tf.Tensor, heads: int) -> tf.Tensor:
        # The query heads of a group are treated as more queries, so keys are never repeated.
        if num_kv_heads in (None, num_heads):
            return tensor
        if None not in tensor.shape[1:]:  # A decoding step then needs no op to compute the shape.
            count = tensor.shape[1] * tensor.shape[2] // heads
            return tf.reshape(tensor, [-1, heads, count, tensor.shape[3]])
        shape = tf.shape(tensor)
        return tf.reshape(tensor, [shape[0], heads, -1, shape[3]])

    scale = queries.shape[3] ** -0.5 if scale is None else scale
    logits = batch_matmul(regroup(queries, num_kv_heads), keys, True, training) * scale
    if bias is None or tf.convert_to_tensor(bias).shape[-3:-1] == [1, 1]:  # All queries share it.
        weights = dropout(tf.nn.softmax(logits if bias is None else logits + bias))
    else:
        weights = regroup(dropout(tf.nn.softmax(regroup(logits, num_heads) + bias)), num_kv_heads)
    return regroup(batch_matmul(weights, values, False, training), num_heads)


class _MultiHeadAttention:
    """The sizes and the steps that self-attention and cross-attention have in common."""

    output: Dense

    def __init__(
        self,
        width: int,
        num_heads: int,
        head_size: int | None,
        num_kv_heads: int | None,
        scale: float | None,
        dropout: TensorFn,
        training: bool,
    ) -> None:
        if num_heads < 1 or (head_size is None and width % num_heads):
            raise UsageError(
                f"The attention's width, hidden_size={width}, must be a multiple of"
                f" num_heads={num_heads}."
            )
        self.num_heads, self.num_kv_heads = num_heads, num_kv_heads or num_heads
        if num_heads % self.num_kv_heads:
            raise UsageError(
                f"num_heads={num_heads} must be a multiple of num_kv_heads={num_kv_heads}."
            )
        self.head_size = head_size or width // num_heads
        self.scale, self.dropout, self.training = scale, dropout, training

    def _split_heads(self, rows: tf.Tensor, like: tf.Tensor, counts: list[int]) -> list[tf.Tensor]:
        """Splits `[rows, sum(counts) * head_size]` into `[batch, count, length, head_size]` each."""
        if like.shape.rank == 3 and like.shape[1] == 1:  # One position needs no transpose.
            heads = tf.reshape(rows, [-1, sum(counts), 1, self.head_size])
        else:
            heads = tf.reshape(rows, [tf.shape(like)[0], -1, sum(counts), self.head_size])
            heads = tf.transpose(heads, [0, 2, 1, 3])
        return tf.split(heads, counts, 1) if len(counts) > 1 else [heads]

    def _attend(self, queries: tf.Tensor, attended: KeyValues, bias: tf.Tensor | None) -> tf.Tensor:
        """Attends, joins the heads and projects them. Returns `[batch * length, width]`."""
        # A decoding loop loses the static shape of its cache.
        for each in attended:
            each.set_shape([None, self.num_kv_heads, None, self.head_size])
        heads = dot_product_attention(
            queries, *attended, bias, scale=self.scale, dropout=self.dropout, training=self.training
        )
        if queries.shape[2] != 1:
            heads = tf.transpose(heads, [0, 2, 1, 3])
        return self.output(tf.reshape(heads, [-1, self.num_heads * self.head_size]))


class SelfAttention(_MultiHeadAttention):
    """Multi-head attention of a sequence over itself.

    Args:
        name: The prefix of the projections `qkv` and `output`. The columns of `qkv` hold the
            queries, then the keys, then the values, each head by head.
        width: The size of the last axis of the input and the output.
        num_heads: The number of query heads.
        head_size: The size of a head. The default is `width / num_heads`.
        num_kv_heads: The number of key and value heads, for grouped-query attention. The default is
            `num_heads`.
        use_bias: Whether the projections have biases.
        output_bias: Whether `output` has one. The default is `use_bias`.
        scale: The factor on the logits. The default is `head_size ** -0.5`, and T5 uses 1.
        head_norm: A factory `(name, size)` of the layers `q_norm` and `k_norm`, which normalize each
            head of the queries and of the keys before `position_encoding`.
        position_encoding: A function `(heads, positions) -> heads` that is applied to the queries
            and to the keys, such as `rotary_positions`.
        dropout: A function that applies dropout to the attention weights.
        training: Whether the graph trains. It affects only speed: see `dot_product_attention`.

    Raises:
        UsageError: If the numbers of heads do not divide the width or each other.
    """

    def __init__(
        self,
        name: str,
        width: int,
        num_heads: int,
        *,
        head_size: int | None = None,
        num_kv_heads: int | None = None,
        use_bias: bool = False,
        output_bias: bool | None = None,
        scale: float | None = None,
        head_norm: Callable[[str, int], TensorFn] | None = None,
        position_encoding: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None,
        dropout: TensorFn = no_dropout,
        training: bool = False,
    ) -> None:
        super().__init__(width, num_heads, head_size, num_kv_heads, scale, dropout, training)
        kv_size, fused = self.num_kv_heads * self.head_size, num_heads // self.num_kv_heads + 2
        self.qkv = Dense(f"{name}/qkv", width, kv_size, use_bias=use_bias, fused=fused)
        has_bias = use_bias if output_bias is None else output_bias
        self.output = Dense(f"{name}/output", num_heads * self.head_size, width, use_bias=has_bias)
        self.head_norms = [head_norm(f"{name}/{x}_norm", self.head_size) for x in "qk" if head_norm]
        self.position_encoding = position_encoding

    def empty_cache(self, batch_size: tf.Tensor | int) -> KeyValues:
        """Returns a cache of `batch_size` rows that holds no positions yet."""
        empty = tf.zeros([batch_size, self.num_kv_heads, 0, self.head_size])
        return KeyValues(empty, empty)

    def __call__(
        self,
        inputs: tf.Tensor,
        bias: tf.Tensor | None = None,
        *,
        positions: tf.Tensor | None = None,
        cache: KeyValues | None = None,
    ) -> tuple[tf.Tensor, KeyValues]:
        """Attends from each position of `inputs` to the cached positions and to `inputs`.

        Args:
            inputs: `[batch, length, width]`.
            bias: A tensor that broadcasts to `[batch, num_heads, length, cached + length]`. Without
                one, every position is visible.
            positions: The positions for `position_encoding`: a scalar, `[length]` or
                `[batch, length]`. The default counts on from the end of the cache.
            cache: The keys and values of earlier positions.

        Returns:
            The output, `[batch, length, width]`, and the cache with these positions appended.
        """
        counts = [self.num_heads, self.num_kv_heads, self.num_kv_heads]
        queries, keys, values = self._split_heads(self.qkv(flatten(inputs)), inputs, counts)
        if self.head_norms:
            queries, keys = self.head_norms[0](queries), self.head_norms[1](keys)
        if self.position_encoding is not None:
            if positions is None:
                cached = 0 if cache is None else tf.shape(cache.keys)[2]
                positions = cached + tf.range(tf.shape(inputs)[1])
            queries = self.position_encoding(queries, positions)
            keys = self.position_encoding(keys, positions)
        if cache is not None:
            keys, values = tf.concat([cache.keys, keys], 2), tf.concat([cache.values, values], 2)
        cache = KeyValues(keys, values)
        return unflatten(self._attend(queries, cache, bias), inputs), cache


class CrossAttention(_MultiHeadAttention):
    """Multi-head attention of a sequence over another one, the memory, such as an encoder's output.

    Call `project_memory` once, and pass its result to each call.

    Args:
        name: The prefix of the projections `q`, `kv` and `output`. The columns of `kv` hold the keys
            and then the values.
        width: The size of the last axis of the input and the output.
        num_heads: The number of query heads.
        memory_width: The size of the memory's last axis. The default is `width`.
        head_size: The size of a head. The default is `width / num_heads`.
        num_kv_heads: The number of key and value heads. The default is `num_heads`.
        use_bias: Whether the projections have biases.
        scale: The factor on the logits. The default is `head_size ** -0.5`.
        dropout: A function that applies dropout to the attention weights.
        training: Whether the graph trains. It affects only speed: see `dot_product_attention`.

    Raises:
        UsageError: If the numbers of heads do not divide the width or each other.
    """

    def __init__(
        self,
        name: str,
        width: int,
        num_heads: int,
        *,
        memory_width: int | None = None,
        head_size: int | None = None,
        num_kv_heads: int | None = None,
        use_bias: bool = False,
        scale: float | None = None,
        dropout: TensorFn = no_dropout,
        training: bool = False,
    ) -> None:
        super().__init__(width, num_heads, head_size, num_kv_heads, scale, dropout, training)
        query_size, kv_size = num_heads * self.head_size, self.num_kv_heads * self.head_size
        self.q = Dense(f"{name}/q", width, query_size, use_bias=use_bias)
        self.kv = Dense(f"{name}/kv", memory_width or width, kv_size, use_bias=use_bias, fused=2)
        self.output = Dense(f"{name}/output", query_size, width, use_bias=use_bias)

    def project_memory(self, memory: tf.Tensor) -> KeyValues:
        """Returns the keys and values of a memory of shape `[batch, memory_length, memory_width]`."""
        counts = [self.num_kv_heads] * 2
        return KeyValues(*self._split_heads(self.kv(flatten(memory)), memory, counts))

    def __call__(
        self, inputs: tf.Tensor, memory: KeyValues, bias: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Attends from each position of `inputs` to the memory.

        Args:
            inputs: `[batch * beams, length, width]`, where `beams` is 1 outside beam search. The
                beams of an example are consecutive rows, and share its one row of the memory.
            memory: What `project_memory` returned, with `batch` rows.
            bias: A tensor that broadcasts to `[batch, num_heads, beams * length, memory_length]`,
                such as the memory's `padding_bias`.

        Returns:
            A tensor of the same shape as `inputs`.
        """
        (queries,) = self._split_heads(self.q(flatten(inputs)), memory.keys, [self.num_heads])
        return unflatten(self._attend(queries, memory, bias), inputs)
