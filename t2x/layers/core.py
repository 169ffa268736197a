"""Variables, dropout and the dense projection, which the other layers are built on."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow as tf

from t2x.layers.computation import current, in_precision
from t2x.layers.matmul import matmul_in_blocks

Initializer: TypeAlias = Callable[..., tf.Tensor]
TensorFn: TypeAlias = Callable[[tf.Tensor], tf.Tensor]

_LARGE_KERNEL = 2**18


def variable(
    name: str, shape: Sequence[int], initializer: Initializer | None = None
) -> tf.Variable:
    """Creates a trainable float32 variable.

    Args:
        name: The variable's name in checkpoints. It must be unique within the model.
        shape: Its shape.
        initializer: A TensorFlow initializer. The default is Glorot uniform.

    Returns:
        The variable.
    """
    return tf.compat.v1.get_variable(name, shape, tf.float32, initializer, use_resource=True)


def dropout(
    values: tf.Tensor, rate: float, seed: tf.Tensor, shared_axis: int | None = None
) -> tf.Tensor:
    """Sets a random share of the values to zero, and scales up the rest to keep the mean.

    A model normally calls `Model.dropout`, which supplies the seed and applies only in training.

    Args:
        values: A float tensor of any shape.
        rate: The probability of dropping each value, below 1.
        seed: A seed of shape `[2]`. The same seed drops the same values.
        shared_axis: An axis along which the same values are dropped, or None.

    Returns:
        A tensor of the same shape.
    """
    if shared_axis is not None:
        return values * dropout(tf.ones_like(tf.gather(values, [0], axis=shared_axis)), rate, seed)
    # Sixteen bits decide each value, which halves the work of the generator.
    threshold = round(rate * 2**16)
    size = tf.size(values)
    words = tf.random.stateless_uniform([(size + 1) // 2], seed, None, None, tf.int32, alg="philox")
    draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.int16), [-1])[:size], tf.shape(values))
    kept = draws >= tf.constant(threshold - 2**15, tf.int16)

    def masked(tensor: tf.Tensor) -> tf.Tensor:
        return tensor * (tf.cast(kept, tensor.dtype) * (2**16 / (2**16 - threshold)))

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        # Made again at this point, the mask has meanwhile taken one byte for each value and not four.
        with tf.control_dependencies([upstream := tf.convert_to_tensor(upstream)]):
            return masked(upstream)

    if not current().is_training:
        return masked(values)
    return tf.custom_gradient(lambda tensor: (masked(tensor), gradient))(values)


def no_dropout(values: tf.Tensor) -> tf.Tensor:
    """Returns the values unchanged. This is the default for every `dropout` argument."""
    return values


class Dense:
    """A linear projection of the last axis.

    Args:
        name: The prefix of the variables `kernel` and `bias`.
        input_size: The size of the input's last axis.
        output_size: The size of the output's last axis.
        use_bias: Whether to add a bias, which starts at zero.
        fused: The number of such projections to compute side by side in one matrix product. Each
            is initialized as it would be alone, and the output is `fused * output_size` wide.
        initializer: The kernel's initializer. The default is Glorot uniform.

    Attributes:
        kernel: The weights, `[input_size, fused * output_size]`.
        bias: The bias, `[fused * output_size]`, or None.
        exceeds_float16: Set it if the values may be too large for float16. The layer then computes
            in float32 under that precision.
    """

    exceeds_float16 = False

    def __init__(
        self,
        name: str,
        input_size: int,
        output_size: int,
        *,
        use_bias: bool = True,
        fused: int = 1,
        initializer: Initializer | None = None,
    ) -> None:
        if initializer is None:
            limit = math.sqrt(6 / (input_size + output_size))
            initializer = tf.compat.v1.random_uniform_initializer(-limit, limit)
        self.kernel = variable(f"{name}/kernel", [input_size, output_size * fused], initializer)
        zeros = tf.compat.v1.zeros_initializer()
        self.bias = variable(f"{name}/bias", [output_size * fused], zeros) if use_bias else None
        self._name = name
        self._lora: tuple[tf.Variable, tf.Variable, float] | None = None

    def add_lora(self, rank: int, alpha: float) -> None:
        """Adds the low-rank update `alpha / rank * lora_a @ lora_b` to the kernel (Hu et al. 2022).

        The update starts at zero. The kernel still trains unless it is frozen.

        Args:
            rank: The number of columns of the new variable `lora_a`, and of rows of `lora_b`.
            alpha: Sets the scale of the update.
        """
        input_size, output_size = self.kernel.shape
        uniform = tf.compat.v1.random_uniform_initializer(-(input_size**-0.5), input_size**-0.5)
        down = variable(f"{self._name}/lora_a", [input_size, rank], uniform)
        up = variable(f"{self._name}/lora_b", [rank, output_size], tf.compat.v1.zeros_initializer())
        self._lora = down, up, alpha / rank

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        """Maps `[..., input_size]` to `[..., fused * output_size]`."""
        rows = flatten(inputs)
        overflows = self.exceeds_float16 and current().dtype == tf.float16
        blocks = math.gcd(current().threads, self.kernel.shape[0])
        if blocks > 1 and self.kernel.shape.num_elements() >= _LARGE_KERNEL:
            outputs = matmul_in_blocks(rows, self.kernel, blocks)
        else:
            dtype = tf.float32 if overflows else None
            outputs = in_precision(tf.matmul, rows, self.kernel, dtype=dtype)
        if self._lora:
            down, up, scale = self._lora
            outputs += tf.matmul(tf.matmul(rows, down) * scale, up)
        if self.bias is not None:
            outputs = tf.nn.bias_add(outputs, self.bias)
        return unflatten(outputs, inputs)


def flatten(values: tf.Tensor) -> tf.Tensor:
    """Reshapes `[..., width]` to `[rows, width]`, so that a projection is one matrix product."""
    if len(values.shape) == 2:
        return values
    return tf.reshape(values, [-1, values.shape[-1] or tf.shape(values)[-1]])


def unflatten(rows: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Reshapes `[rows, width]` to have all the axes of `like` except its last."""
    leading, width = list(like.shape[:-1]), rows.shape[-1]
    if len(leading) == 1:
        return rows
    # This runs for each sublayer of each step, so it takes the shape that needs the fewest ops.
    if leading.count(None) <= 1:
        shape = [-1 if size is None else size for size in leading] + [width]
    elif like.shape[-1] == width:
        shape = tf.shape(like)
    else:
        shape = tf.concat([tf.shape(like)[:-1], [width]], 0)
    return tf.reshape(rows, shape)
