"""Matrix products for the shapes at which `tf.matmul` is slow on a CPU.

oneDNN compiles and keeps a kernel for every new shape. Attention's shapes change with each batch and
each decoded position, so that costs more time and memory than it saves. TensorFlow does not hand the
op BatchMatMulV3 to oneDNN, but it does hand over that op's standard gradient.
"""

from collections.abc import Callable

import tensorflow as tf


def batch_matmul(a: tf.Tensor, b: tf.Tensor, transpose_b: bool, training: bool) -> tf.Tensor:
    """Returns `tf.matmul(a, b, transpose_b=transpose_b)` for tensors with equal batch dimensions."""
    if not training:  # A SavedModel cannot hold a custom gradient, and warns of one.
        return _matmul(a, b, adj_y=transpose_b)

    @tf.custom_gradient
    def forward(a: tf.Tensor, b: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            pair = (upstream, a) if transpose_b else (a, upstream)
            return _matmul(upstream, b, adj_y=not transpose_b), _matmul(*pair, adj_x=True)

        return _matmul(a, b, adj_y=transpose_b), gradient

    return forward(a, b)


def matmul_in_blocks(rows: tf.Tensor, kernel: tf.Tensor, blocks: int) -> tf.Tensor:
    """Returns `rows @ kernel` as the sum of products with equal blocks of the kernel's rows.

    TensorFlow multiplies a single row on one thread, which cannot read memory as fast as several.
    """
    size = kernel.shape[0] // blocks
    parts = tf.transpose(tf.reshape(rows, [-1, blocks, size]), [1, 0, 2])
    return tf.reduce_sum(_matmul(parts, tf.reshape(kernel, [blocks, size, -1])), 0)


def _matmul(x: tf.Tensor, y: tf.Tensor, **transposes: bool) -> tf.Tensor:
    return tf.raw_ops.BatchMatMulV3(x=x, y=y, Tout=x.dtype, **transposes)
