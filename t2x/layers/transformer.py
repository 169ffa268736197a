"""Transformer blocks and stacks, for encoders and decoders.

Their sublayers are given as factories. A factory is called with `(name, width)` and returns a layer,
so it is a layer class, or a `functools.partial` of one that supplies its other arguments.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import tensorflow as tf

from t2x.errors import UsageError
from t2x.layers import computation
from t2x.layers.attention import CrossAttention, KeyValues, SelfAttention
from t2x.layers.core import Dense, TensorFn, no_dropout
from t2x.layers.normalization import LayerNorm

_Layer = TypeVar("_Layer")
Factory: TypeAlias = Callable[[str, int], _Layer]


class Memory(NamedTuple):
    """An encoder's output, ready for a decoder stack to attend to.

    Attributes:
        key_values: The keys and values for each block's cross-attention.
        bias: The bias that hides the encoder's padding, `[batch, 1, 1, memory_length]`.
    """

    key_values: Sequence[KeyValues]
    bias: tf.Tensor


class TransformerBlock:
    """Self-attention, optional cross-attention and a feed-forward network.

    Each of these sublayers has a residual connection and a normalization of its own.

    Args:
        name: The prefix of the sublayers `self`, `cross` and `ffn`, each with its `norm`.
        width: The size of the last axis of the input and the output.
        attention: A factory `(name, width)` of a layer with the methods of `SelfAttention`.
        feed_forward: A factory of a layer that is called like `FeedForward`.
        cross_attention: A factory of a layer with the methods of `CrossAttention`, or None.
        norm: A factory of a layer that is called like `LayerNorm`.
        pre_norm: If true, a sublayer computes `x + f(norm(x))`, as in GPT-2, T5 and Llama. If false,
            it computes `norm(x + f(x))`, as in BERT.
        dropout: A function that applies dropout to each sublayer's output before the residual sum.
    """

    def __init__(
        self,
        name: str,
        width: int,
        *,
        attention: Factory[SelfAttention],
        feed_forward: Factory[TensorFn],
        cross_attention: Factory[CrossAttention] | None = None,
        norm: Factory[TensorFn] = LayerNorm,
        pre_norm: bool = True,
        dropout: TensorFn = no_dropout,
    ) -> None:
        self.name, self.pre_norm, self.dropout = name, pre_norm, dropout
        self.attention_norm = norm(f"{name}/self/norm", width)
        self.attention = attention(f"{name}/self", width)
        self.cross_attention = None
        if cross_attention is not None:
            self.cross_attention_norm = norm(f"{name}/cross/norm", width)
            self.cross_attention = cross_attention(f"{name}/cross", width)
        self.feed_forward_norm = norm(f"{name}/ffn/norm", width)
        self.feed_forward = feed_forward(f"{name}/ffn", width)

    def project_memory(self, memory: tf.Tensor) -> KeyValues:
        """Computes the cross-attention's keys and values for an encoder's output.

        Args:
            memory: The encoder's output, `[batch, memory_length, width]`.

        Returns:
            The `memory` argument for calls of this block.

        Raises:
            UsageError: If the block has no cross-attention.
        """
        return self._required_cross_attention().project_memory(memory)

    def __call__(
        self,
        inputs: tf.Tensor,
        bias: tf.Tensor | None = None,
        *,
        positions: tf.Tensor | None = None,
        cache: KeyValues | None = None,
        memory: KeyValues | None = None,
        memory_bias: tf.Tensor | None = None,
        first_only: bool = False,
    ) -> tuple[tf.Tensor, KeyValues]:
        """Runs the block.

        Args:
            inputs: `[batch, length, width]`.
            bias: The self-attention's bias: see `SelfAttention`.
            positions: The positions for the self-attention's position encoding, if it has one.
            cache: The self-attention's keys and values for earlier positions.
            memory: What `project_memory` returned, if the block has cross-attention.
            memory_bias: The cross-attention's bias: see `CrossAttention`.
            first_only: Whether to return only the first position, as `[batch, 1, width]`. That
                saves most of the block's work.

        Returns:
            The output, `[batch, length, width]`, and the cache with these positions appended.

        Raises:
            UsageError: If there is a memory without cross-attention, or the reverse.
        """
        x, norm = inputs, self.attention_norm
        y, cache = self.attention(self._before(x, norm), bias, positions=positions, cache=cache)
        if first_only:
            x, y = x[:, :1], y[:, :1]
        x = self._after(x, y, norm)
        if memory is not None:
            attention, norm = self._required_cross_attention(), self.cross_attention_norm
            x = self._after(x, attention(self._before(x, norm), memory, memory_bias), norm)
        elif self.cross_attention is not None:
            raise UsageError(f"{self.name} has cross-attention. Pass memory=project_memory(...).")
        norm = self.feed_forward_norm
        return self._after(x, self.feed_forward(self._before(x, norm)), norm), cache

    def _before(self, inputs: tf.Tensor, norm: TensorFn) -> tf.Tensor:
        return norm(inputs) if self.pre_norm else inputs

    def _after(self, inputs: tf.Tensor, outputs: tf.Tensor, norm: TensorFn) -> tf.Tensor:
        total = inputs + self.dropout(outputs)
        return total if self.pre_norm else norm(total)

    def _required_cross_attention(self) -> CrossAttention:
        if self.cross_attention is None:
            raise UsageError(f"{self.name} cannot attend to a memory. Give it a cross_attention.")
        return self.cross_attention


class TransformerStack:
    """A sequence of `TransformerBlock`s: an encoder, a decoder or a language model's body.

    The stack applies dropout to its input. A pre-norm stack also normalizes its output.

    Args:
        name: The prefix of the blocks `layer_0`, `layer_1` and so on, and of the final `norm`.
        width: The size of the last axis of the input and the output.
        num_layers: The number of blocks.
        attention: A factory `(name, width)` of a layer with the methods of `SelfAttention`.
        feed_forward: A factory of a layer that is called like `FeedForward`.
        cross_attention: A factory of a layer with the methods of `CrossAttention`, or None.
        norm: A factory of a layer that is called like `LayerNorm`.
        pre_norm: Whether to normalize each sublayer's input, rather than the residual sum.
        dropout: A function that applies dropout to the input and to each sublayer's output.
        input_dropout: Another one for the input.

    Attributes:
        blocks: The blocks, in order.
        norm: The final normalization, or None in a post-norm stack.
    """

    def __init__(
        self,
        name: str,
        width: int,
        num_layers: int,
        *,
        attention: Factory[SelfAttention],
        feed_forward: Factory[TensorFn],
        cross_attention: Factory[CrossAttention] | None = None,
        norm: Factory[TensorFn] = LayerNorm,
        pre_norm: bool = True,
        dropout: TensorFn = no_dropout,
        input_dropout: TensorFn | None = None,
    ) -> None:
        self.blocks = [
            TransformerBlock(
                f"{name}/layer_{n}",
                width,
                attention=attention,
                feed_forward=feed_forward,
                cross_attention=cross_attention,
                norm=norm,
                pre_norm=pre_norm,
                dropout=dropout,
            )
            for n in range(num_layers)
        ]
        self.norm = norm(f"{name}/norm", width) if pre_norm else None
        self.dropout = input_dropout or dropout

    def add_lora(self, rank: int, alpha: float) -> None:
        """Calls `Dense.add_lora` on each projection of each block. A rank of 0 does nothing."""
        for block in self.blocks if rank else ():
            for sublayer in (block.attention, block.cross_attention, block.feed_forward):
                for member in getattr(sublayer, "__dict__", {}).values():
                    if isinstance(member, Dense):
                        member.add_lora(rank, alpha)

    def project_memory(self, memory: tf.Tensor, bias: tf.Tensor) -> Memory:
        """Computes each block's keys and values for an encoder's output.

        Args:
            memory: The encoder's output, `[batch, memory_length, width]`.
            bias: Its `padding_bias`, `[batch, 1, 1, memory_length]`.

        Returns:
            The `memory` argument for calls of this stack.

        Raises:
            UsageError: If the stack has no cross-attention.
        """
        return Memory([block.project_memory(memory) for block in self.blocks], bias)

    def empty_cache(self, batch_size: tf.Tensor | int) -> list[KeyValues]:
        """Returns a cache of `batch_size` rows for each block, with no positions yet."""
        return [block.attention.empty_cache(batch_size) for block in self.blocks]

    def __call__(
        self,
        inputs: tf.Tensor,
        bias: tf.Tensor | None = None,
        *,
        positions: tf.Tensor | None = None,
        cache: Sequence[KeyValues] | None = None,
        memory: Memory | None = None,
        first_only: bool = False,
    ) -> tuple[tf.Tensor, list[KeyValues]]:
        """Runs the blocks in order.

        Args:
            inputs: `[batch, length, width]`.
            bias: The self-attention's bias, which broadcasts to
                `[batch, num_heads, length, cached + length]`. The stack masks nothing by itself, so
                a decoder that is given several positions needs `causal_bias`.
            positions: The positions for the self-attention's position encoding, if it has one.
            cache: What `empty_cache` or an earlier call returned.
            memory: What `project_memory` returned, if the stack has cross-attention.
            first_only: Whether to return only the first position, as `[batch, 1, width]`. That
                saves most of the last block's work.

        Returns:
            The output, `[batch, length, width]`, and the cache with these positions appended.

        Raises:
            UsageError: If there is a memory without cross-attention, or the reverse.
        """
        hidden, new_cache = self.dropout(inputs), []
        for n, block in enumerate(self.blocks):
            hidden, key_values = computation.current().call_block(
                block,
                hidden,
                bias,
                positions=positions,
                cache=None if cache is None else cache[n],
                memory=None if memory is None else memory.key_values[n],
                memory_bias=None if memory is None else memory.bias,
                first_only=first_only and block is self.blocks[-1],
            )
            new_cache.append(key_values)
        return hidden if self.norm is None else self.norm(hidden), new_cache
