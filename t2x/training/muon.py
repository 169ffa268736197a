"""Muon (Jordan et al. 2024), which orthogonalizes the update of each hidden layer's matrix."""

import math
import re
from collections.abc import Collection

import tensorflow as tf

from t2x.estimator.internals import checkpoint_name
from t2x.estimator.variable_ops import variable_behind

# The odd polynomial whose iteration moves every singular value close to 1, and how often it runs.
_COEFFICIENTS, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# The root mean square of a typical Adam update, so that one rate suits both (Liu et al. 2025).
_UPDATE_SIZE = 0.2
_PRODUCTS = re.compile("Mul|Conv|Einsum|While")


class Muon(tf.compat.v1.train.AdamOptimizer):
    """Applies Muon to each variable named `kernel`, and Adam to embeddings, biases and scales.

    Attributes:
        output_layers: The names of the kernels that get Adam too.
    """

    output_layers: Collection[str] = ()

    def __init__(self, learning_rate: tf.Tensor, momentum: float, *adam_settings: float) -> None:
        super().__init__(learning_rate, *adam_settings)
        self._rate, self._momentum = learning_rate, momentum

    def _create_slots(self, variables: list[tf.Variable]) -> None:
        kernels = [variable for variable in variables if self._is_kernel(variable)]
        # Adam keeps its step counters beside one of its variables, so it needs at least one.
        super()._create_slots(
            [each for each in variables if not self._is_kernel(each)] or kernels[:1]
        )
        for kernel in kernels:
            self._zeros_slot(kernel, "momentum", "Muon")

    def _resource_apply_dense(self, gradient: tf.Tensor, variable: tf.Variable) -> tf.Tensor:
        if not self._is_kernel(variable):
            return super()._resource_apply_dense(gradient, variable)
        slot = self.get_slot(variable, "momentum")
        momentum = slot * self._momentum + gradient
        # A convolution's kernel is a matrix with one column for each output channel.
        matrix = tf.reshape(gradient + momentum * self._momentum, [-1, variable.shape[-1]])
        size = self._rate * (_UPDATE_SIZE * math.sqrt(max(matrix.shape)))
        update = tf.reshape(orthogonalize(matrix), variable.shape) * size
        return tf.group(
            slot.assign(momentum, read_value=False), variable.assign_sub(update, read_value=False)
        )

    def _resource_apply_sparse(
        self, rows: tf.Tensor, variable: tf.Variable, indices: tf.Tensor
    ) -> tf.Tensor:
        if not self._is_kernel(variable):
            return super()._resource_apply_sparse(rows, variable, indices)
        dense = tf.math.unsorted_segment_sum(rows, indices, variable.shape[0])
        return self._resource_apply_dense(dense, variable)

    def _is_kernel(self, variable: tf.Variable) -> bool:
        name = checkpoint_name(variable)
        return (
            variable.shape.rank > 1 and name.endswith("kernel") and name not in self.output_layers
        )


def orthogonalize(matrix: tf.Tensor) -> tf.Tensor:
    """Keeps a matrix's singular vectors, and moves its singular values to about 1 (Newton-Schulz)."""
    if matrix.shape[0] > matrix.shape[1]:
        return tf.transpose(orthogonalize(tf.transpose(matrix)))
    a, b, c = _COEFFICIENTS
    matrix *= tf.math.rsqrt(tf.reduce_sum(tf.square(matrix)) + 1e-24)
    diagonal = a * tf.eye(matrix.shape[0])
    for _ in range(_ITERATIONS):
        gram = tf.matmul(matrix, matrix, transpose_b=True)
        matrix = tf.matmul(diagonal + b * gram + c * tf.matmul(gram, gram), matrix)
    return matrix


def output_layers(loss: tf.Tensor) -> set[str]:
    """Returns the names of the matrices that are the last weights on some path to the loss."""
    found, seen, pending = set(), set(), [loss.op]
    while pending:
        if (op := pending.pop()) in seen:
            continue
        seen.add(op)
        names = [name for each in op.inputs if (name := _variable_in(each))]
        if _PRODUCTS.search(op.type) and names:
            found.update(names)
        else:
            pending += [each.op for each in op.inputs]
    return found


def _variable_in(tensor: tf.Tensor) -> str | None:
    while tensor.op.type in ("ReadVariableOp", "Identity", "Cast", "Reshape", "Transpose"):
        tensor = tensor.op.inputs[0]
    return variable_behind(tensor)
