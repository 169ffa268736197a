"""The long short-term memory layer."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from t2x.layers.computation import in_precision
from t2x.layers.core import TensorFn, flatten, no_dropout, variable

_Tensors = tuple[tf.Tensor, ...]


class LSTMState(NamedTuple):
    """The state of an `LSTM` between two positions.

    Attributes:
        cell: The cell state, `[batch, units]`.
        output: The output at the latest position, `[batch, output_size]`.
    """

    cell: tf.Tensor
    output: tf.Tensor


class LSTM:
    """One LSTM layer, with an optional projection of its output (Sak et al. 2014).

    Args:
        name: The prefix of the variables `kernel`, `bias` and `projection`.
        input_size: The size of the input's last axis.
        units: The size of the cell state.
        projection_size: The size to project the output to, or 0 for no projection.
        weight_dropout: A function that applies dropout to the recurrent weights, once for a whole
            sequence (Merity et al. 2018). `step` does not use it.

    Attributes:
        units: The size of the cell state.
        output_size: `projection_size` if there is a projection, and otherwise `units`.
        kernel: `[input_size + output_size, 4 * units]`. Its columns are the input gate, the
            candidate, the forget gate and the output gate.
        bias: `[4 * units]`. The forget gate's part starts at 1, and the rest at 0.
        projection: `[units, projection_size]`, or None.
    """

    def __init__(
        self,
        name: str,
        input_size: int,
        units: int,
        projection_size: int = 0,
        *,
        weight_dropout: TensorFn = no_dropout,
    ) -> None:
        self.weight_dropout = weight_dropout
        self.input_size, self.units, self.output_size = input_size, units, projection_size or units
        self.kernel = variable(f"{name}/kernel", [input_size + self.output_size, 4 * units])
        initial_bias = tf.compat.v1.constant_initializer(
            [0] * 2 * units + [1] * units + [0] * units
        )
        self.bias = variable(f"{name}/bias", [4 * units], initial_bias)
        self.projection = (
            variable(f"{name}/projection", [units, projection_size]) if projection_size else None
        )

    def zeros(self, batch_size: tf.Tensor | int) -> LSTMState:
        """Returns the initial state for `batch_size` rows."""
        return LSTMState(
            tf.zeros([batch_size, self.units]), tf.zeros([batch_size, self.output_size])
        )

    def step(self, state: LSTMState, inputs: tf.Tensor) -> LSTMState:
        """Runs one position.

        Args:
            state: The state before the position.
            inputs: `[batch, input_size]`.

        Returns:
            The state after it, whose `output` is the position's output.
        """
        return self._step(self.kernel, state, inputs)

    def _step(self, kernel: tf.Tensor, state: LSTMState, inputs: tf.Tensor) -> LSTMState:
        cell, output = state
        gates = tf.nn.bias_add(tf.matmul(tf.concat([inputs, output], 1), kernel), self.bias)
        input_gate, candidate, forget_gate, output_gate = tf.split(gates, 4, 1)
        cell = cell * tf.sigmoid(forget_gate) + tf.tanh(candidate) * tf.sigmoid(input_gate)
        output = tf.tanh(cell) * tf.sigmoid(output_gate)
        if self.projection is not None:
            output = tf.matmul(output, self.projection)
        return LSTMState(cell, output)

    def __call__(
        self, inputs: tf.Tensor, state: LSTMState | None = None, *, time_major: bool = False
    ) -> tuple[tf.Tensor, LSTMState]:
        """Runs a whole sequence. Padding is processed like any other position.

        Args:
            inputs: `[batch, length, input_size]`.
            state: The state before the first position. The default is zeros.
            time_major: Whether the inputs and outputs are `[length, batch, ...]` instead, which
                saves two transposes.

        Returns:
            The outputs, `[batch, length, output_size]`, and the state after the last position.
        """
        if not time_major:
            inputs = tf.transpose(inputs, [1, 0, 2])
        batch_size = tf.shape(inputs)[1]
        state = self.zeros(batch_size) if state is None else LSTMState(*state)
        input_kernel, recurrent_kernel = tf.split(self.kernel, [self.input_size, self.output_size])
        recurrent_kernel = self.weight_dropout(recurrent_kernel)
        if self.projection is None:
            gates = in_precision(tf.matmul, flatten(inputs), input_kernel)
            gates = tf.reshape(tf.nn.bias_add(gates, self.bias), [-1, batch_size, 4, self.units])
            outputs, cell = _recurrence(gates, recurrent_kernel, *state)
        else:
            step = functools.partial(self._step, tf.concat([input_kernel, recurrent_kernel], 0))
            cells, outputs = tf.scan(step, inputs, state)
            cell = cells[-1]
        state = LSTMState(cell, outputs[-1])
        return outputs if time_major else tf.transpose(outputs, [1, 0, 2]), state


@tf.custom_gradient
def _recurrence(
    input_terms: tf.Tensor, kernel: tf.Tensor, cell: tf.Tensor, output: tf.Tensor
) -> tuple[_Tensors, Callable]:
    """Returns the outputs and the last cell, given the gates' terms `[length, batch, 4, units]`.

    The forward and backward loops hold only the work that depends on the neighboring position. The
    rest is done for all positions at once, which is why the gradient is written by hand.
    """
    units = kernel.shape[0]

    def forward(previous: _Tensors, terms: tf.Tensor) -> _Tensors:
        cell, output = previous[:2]
        gates = terms + tf.reshape(tf.matmul(output, kernel), [-1, 4, units])
        i, g, f, o = tf.unstack(gates, 4, 1)
        i, f, o, g = tf.sigmoid(i), tf.sigmoid(f), tf.sigmoid(o), tf.tanh(g)
        cell = cell * f + g * i
        return cell, tf.tanh(cell) * o, i, g, f, o

    cell, output = (tf.ensure_shape(part, [None, units]) for part in (cell, output))
    # These are the input gate, the candidate, the forget gate and the output gate at each position.
    cells, outputs, i, g, f, o = tf.scan(forward, input_terms, (cell, output, *[cell] * 4))

    def gradient(d_outputs: tf.Tensor, d_last_cell: tf.Tensor) -> _Tensors:
        transposed_kernel = tf.transpose(kernel)
        previous_cells = tf.concat([[cell], cells[:-1]], 0)
        cell_slopes = o * (1 - tf.square(tf.tanh(cells)))
        gate_slopes = tf.concat(
            [
                g * i * (1 - i),
                i * (1 - tf.square(g)),
                previous_cells * f * (1 - f),
                outputs * (1 - o),
            ],
            2,
        )

        def backward(following: _Tensors, current: _Tensors) -> _Tensors:
            d_output, cell_slope, forget_gate, gate_slope = current
            d_output = following[1] + d_output
            d_cell = following[0] + d_output * cell_slope
            d_gates = tf.concat([d_cell, d_cell, d_cell, d_output], 1) * gate_slope
            return d_cell * forget_gate, tf.matmul(d_gates, transposed_kernel), d_gates

        last = (d_last_cell, tf.zeros_like(d_last_cell), tf.zeros([tf.shape(cell)[0], 4 * units]))
        d_cells, d_previous_outputs, d_gates = tf.scan(
            backward, (d_outputs, cell_slopes, f, gate_slopes), last, reverse=True
        )
        previous_outputs = tf.reshape(tf.concat([[output], outputs[:-1]], 0), [-1, units])
        d_kernel = tf.matmul(
            previous_outputs, tf.reshape(d_gates, [-1, 4 * units]), transpose_a=True
        )
        d_input_terms = tf.reshape(d_gates, tf.shape(input_terms))
        return d_input_terms, d_kernel, d_cells[0], d_previous_outputs[0]

    return (outputs, cells[-1]), gradient
