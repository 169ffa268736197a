"""Positions, embeddings, dropout, convolution, the LSTM and the batched product."""

import numpy as np
import pytest
import tensorflow as tf

from t2x import layers
from t2x.layers.computation import Computation
from t2x.layers.matmul import batch_matmul


@pytest.fixture(autouse=True)
def run():
    """A function that initializes the graph's variables and then evaluates tensors."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:

        def run(fetches):
            session.run(tf.compat.v1.global_variables_initializer())
            return session.run(fetches)

        yield run


def normal(*shape):
    return tf.random.stateless_normal(shape, [len(shape), sum(shape)])


@pytest.mark.parametrize("known", [[2, 3, 4], [None, 3, 4], [None, None, 4], [None, None, None]])
def test_dense_projects_the_last_axis_whatever_is_known_of_the_shape(known, run):
    dense, x = (
        layers.Dense("dense", 4, 5),
        tf.compat.v1.placeholder_with_default(normal(2, 3, 4), known),
    )
    assert dense(x).shape.as_list() == [*known[:2], 5]
    found, x, kernel = run([dense(x), x, dense.kernel])
    np.testing.assert_allclose(found, x @ kernel, atol=1e-5)


def test_an_embedding_scales_tokens_zeroes_padding_and_adds_sinusoids(run):
    positions = layers.SinusoidalPositions(5)
    embed = layers.Embedding("table", 4, 5, scale=3, pad_id=2, position_embedding=positions)
    found, table = run([embed(tf.constant([[0, 3, 2]])), embed.table])
    angles = np.arange(3)[:, None] * [1, 1e-4]
    sinusoids = np.hstack([np.sin(angles), np.cos(angles), np.zeros([3, 1])])
    np.testing.assert_allclose(found[0], table[[0, 3, 2]] * [[3], [3], [0]] + sinusoids, atol=1e-5)


def test_a_position_beyond_the_learned_ones_is_an_error(run):
    with pytest.raises(tf.errors.InvalidArgumentError, match="has 4 positions"):
        run(layers.LearnedPositions("learned", 4, 2)(tf.range(5)))


@pytest.mark.parametrize("bidirectional", [False, True])
def test_relative_positions_fall_into_the_buckets_of_t5(bidirectional, run):
    bias = layers.RelativePositionBias("relative", 2, bidirectional=bidirectional)
    found, table = run([bias(200), bias.table])
    distance = np.arange(200)[:, None] - np.arange(200)
    if bidirectional:  # The lists hold the first distance of each bucket after bucket 0.
        starts = [*range(1, 9), 12, 16, 23, 32, 46, 64, 91]
        buckets = np.digitize(abs(distance), starts) + 16 * (distance < 0)
    else:
        starts = [*range(1, 17), 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113]
        buckets = np.digitize(distance, starts)
    np.testing.assert_array_equal(found, table[buckets].transpose(2, 0, 1))


def test_dropout_drops_its_rate_and_keeps_the_mean(run):
    first, again, other = run([layers.dropout(tf.ones([333, 301]), 0.1, [1, n]) for n in (1, 1, 2)])
    assert np.mean(first == 0) == pytest.approx(0.1, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.005)
    assert (first == again).all() and (first != other).any()


def test_a_strided_convolution_equals_numpy(run):
    conv, images = layers.Conv("conv", 2, 3, stride=2), normal(1, 5, 5, 2)
    found, images, kernel = run([conv(images), images, conv.kernel])
    padded = np.pad(images[0], [[1, 1], [1, 1], [0, 0]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))[::2, ::2]
    np.testing.assert_allclose(found[0], np.einsum("yxcij,ijcf->yxf", windows, kernel), atol=1e-5)


@pytest.mark.parametrize("projection_size", [0, 2])
def test_an_lstm_equals_numpy(projection_size, run):
    lstm, inputs = layers.LSTM("lstm", 3, 4, projection_size), normal(2, 5, 3)
    projection = tf.eye(4) if lstm.projection is None else lstm.projection
    (outputs, state), inputs, kernel, projection = run(
        [lstm(inputs), inputs, lstm.kernel, projection]
    )
    cell, output = np.zeros([2, 4]), np.zeros([2, lstm.output_size])
    for position in range(5):
        i, g, f, o = np.split(np.hstack([inputs[:, position], output]) @ kernel, 4, 1)
        cell = cell / (1 + np.exp(-f - 1)) + np.tanh(g) / (1 + np.exp(-i))
        output = np.tanh(cell) / (1 + np.exp(-o)) @ projection
        np.testing.assert_allclose(outputs[:, position], output, atol=1e-5)
    np.testing.assert_allclose(np.hstack(state), np.hstack([cell, output]), atol=1e-5)


def test_an_lstm_has_the_gradients_of_its_steps(run):
    lstm, inputs = layers.LSTM("lstm", 3, 4), normal(5, 2, 3)
    state = layers.LSTMState(tf.ones([2, 4]), tf.fill([2, 4], 0.5))
    outputs, last = lstm(inputs, state, time_major=True)
    steps = tf.scan(lstm.step, inputs, state)
    sources = [lstm.kernel, lstm.bias, inputs, *state]
    both = [(outputs, last.cell), (steps.output, steps.cell[-1])]
    results = run([[y, *tf.gradients([y**2, cell**2], sources)] for y, cell in both])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_batch_matmul_and_its_gradients_equal_the_plain_ones(transposed, training, run):
    pair = [normal(2, 3, 4, 5), normal(2, 3, 6, 5) if transposed else normal(2, 3, 5, 6)]
    both = batch_matmul(*pair, transposed, training), tf.matmul(*pair, transpose_b=transposed)
    results = run([[each, *tf.gradients(each, pair, normal(2, 3, 4, 6))] for each in both])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_gelu_has_the_same_values_and_slopes_in_training(run):
    values = tf.constant([-30.0, -2.5, -0.3, 0.0, 0.7, 4.0, 1e6])
    outputs = layers.activation("gelu", training=True)(values), tf.nn.gelu(values)
    np.testing.assert_allclose(*run(outputs), 1e-6)
    np.testing.assert_allclose(*run([tf.gradients(each, values) for each in outputs]), 1e-5)


@pytest.mark.parametrize("size", [7, 1024, 1500])
def test_the_projection_of_a_search_adds_only_impossible_logits(size, run):
    embed, hidden = layers.Embedding("table", size, 6), normal(3, 6)
    fast, plain = run([embed.projection()(hidden), embed.logits(hidden)])
    np.testing.assert_allclose(fast[:, :size], plain, atol=1e-5)
    assert (fast[:, size:] < -1e8).all() and fast.shape[1] % 256


@pytest.mark.parametrize("rows", [1, 5])
def test_a_large_kernel_is_read_in_blocks_with_the_same_result(rows, run):
    dense, x = layers.Dense("dense", 516, 512), normal(rows, 516)
    with Computation(threads=8).active():
        fast = dense(x)
    assert "BatchMatMulV3" in {op.type for op in fast.graph.get_operations()}
    np.testing.assert_allclose(*run([fast, dense(x)]), atol=1e-5)


@pytest.mark.parametrize("kind", [layers.LayerNorm, layers.RMSNorm, None])
def test_the_lean_gradients_of_training_are_the_plain_ones(kind, run):
    layer = kind("norm", 6) if kind else lambda values: layers.dropout(values, 0.3, [1, 2])
    x, weights = normal(2, 3, 6) + 1, normal(3, 6)
    with Computation(is_training=True).active():
        lean = layer(x)
    assert "IdentityN" in {op.type for op in lean.graph.get_operations()}
    found = run([tf.gradients(each * weights, x)[0] for each in (lean, layer(x))])
    np.testing.assert_allclose(*found, atol=1e-5)
    assert np.abs(found[0]).max() > 0.1


def test_a_numbers_embedding_is_linear_between_its_knots_and_flat_beyond(run):
    embed = layers.NumberEmbedding("numbers", [[0, 2, 10], [5, 6]], 3)
    found = run(embed(tf.constant([[n, 5.0] for n in (-9, 0, 1, 2, 8, 10, 99, np.nan)])))
    below, start, half, knot, later, end, above, missing = found[:, 0]
    expected = [start, (start + knot) / 2, (knot + 3 * end) / 4, end]
    np.testing.assert_allclose([below, half, later, above], expected, atol=1e-6)
    assert (
        len({tuple(each) for each in (start, knot, end, missing)}) == 4
        and np.isfinite(missing).all()
    )
    assert (found[:, 1] == found[0, 1]).all()


def test_dropout_drops_the_same_values_along_a_shared_axis(run):
    found = run(layers.dropout(tf.ones([5, 40, 3]), 0.5, [1, 2], shared_axis=0))
    assert (found == found[0]).all() and set(found[0].ravel()) == {0, 2}
