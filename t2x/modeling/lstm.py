"""An LSTM layer, with an optional projection of its output (Sak et al. 2014)."""

import tensorflow as tf

from t2x.modeling.layers import variable

State = tuple[tf.Tensor, tf.Tensor]  # The cell, and the output.


class LSTM:
    """Sequences are `[time, batch, width]`."""

    def __init__(self, name: str, inputs: int, units: int, projection: int = 0) -> None:
        self.units, self.outputs = units, projection or units
        self.kernel = variable(f"{name}/kernel", [inputs + self.outputs, 4 * units])
        # The gates are input, candidate, forget, output. The forget gate starts open.
        start = tf.compat.v1.constant_initializer([0] * 2 * units + [1] * units + [0] * units)
        self.bias = variable(f"{name}/bias", [4 * units], start)
        self.projection = (
            variable(f"{name}/projection", [units, projection]) if projection else None
        )

    def zeros(self, batch: tf.Tensor) -> State:
        """The state at the start."""
        return tf.zeros([batch, self.units]), tf.zeros([batch, self.outputs])

    def step(self, state: State, rows: tf.Tensor) -> State:
        """The state after one position."""
        cell, output = state
        gates = tf.nn.bias_add(tf.matmul(tf.concat([rows, output], 1), self.kernel), self.bias)
        enter, candidate, keep, leave = tf.split(gates, 4, 1)
        cell = cell * tf.sigmoid(keep) + tf.tanh(candidate) * tf.sigmoid(enter)
        output = tf.tanh(cell) * tf.sigmoid(leave)
        return cell, output if self.projection is None else tf.matmul(output, self.projection)

    def __call__(self, sequence: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        """Every position's output, and the last state."""
        if self.projection is not None:
            cells, outputs = tf.scan(self.step, sequence, state)
        else:
            no_peephole = tf.zeros([self.units])
            # Not BlockLSTMV2: TensorFlow differentiates that with its gates in the wrong order.
            fused = tf.raw_ops.BlockLSTM(
                seq_len_max=tf.shape(sequence, tf.int64)[0],
                x=sequence,
                cs_prev=state[0],
                h_prev=state[1],
                w=self.kernel,
                wci=no_peephole,
                wcf=no_peephole,
                wco=no_peephole,
                b=self.bias,
                forget_bias=0.0,
                cell_clip=-1.0,
            )
            cells, outputs = fused.cs, fused.h
        return outputs, (cells[-1], outputs[-1])
