"""How the layers compute: their precision, which activations they keep, and how many threads they use.

t2x sets this while it builds a model, so a model does not have to pass it to each
of its layers.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf


@dataclass(frozen=True)
class Computation:
    """The settings of one forward pass.

    Attributes:
        dtype: The type of the operands of large matrix products and of convolutions.
        call_block: Calls a Transformer block, given the block and then its arguments.
        is_training: Whether to use gradients that need less time or memory, which no export can hold.
        threads: In a decoding step, the number of threads that share the reading of a large kernel.
    """

    dtype: tf.DType = tf.float32
    call_block: Callable[..., Any] = lambda block, *args, **kwargs: block(*args, **kwargs)
    is_training: bool = False
    threads: int = 1

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Applies the settings to the layers that are called until the block ends."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


_CURRENT = contextvars.ContextVar("computation", default=Computation())  # noqa: B039


def current() -> Computation:
    """Returns the settings that are in force."""
    return _CURRENT.get()


def in_precision(
    operation: Callable[..., tf.Tensor],
    *operands: tf.Tensor,
    dtype: tf.DType | None = None,
    **options: object,
) -> tf.Tensor:
    """Runs an op such as `tf.matmul` in the current precision, or in `dtype`. Returns float32."""
    dtype = dtype or current().dtype  # AutoGraph warns of an assignment expression here.
    if dtype == tf.float32:
        return operation(*operands, **options)
    return tf.cast(operation(*(tf.cast(each, dtype) for each in operands), **options), tf.float32)
