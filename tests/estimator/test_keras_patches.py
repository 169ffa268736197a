"""The patches of Keras that tests/modeling/test_keras.py does not reach through training."""

import numpy as np
import pytest
import tensorflow as tf

from t2x.estimator.variable_ops import Phases
from t2x.keras_graph.initial_values import InitialValues
from t2x.keras_graph.layers import KerasLayers

pytestmark = pytest.mark.slow


@pytest.fixture(params=["tf_keras", "keras"])
def keras(request):
    """Either Keras, patched as it is while a model is built in a graph."""
    package = __import__(request.param)
    with tf.Graph().as_default():
        phases = Phases()
        values = InitialValues(phases, initializes=True, per_step=set)
        layers = KerasLayers("train", phases, values, lambda: tf.constant([0, 0]), False)
        with values.capturing(), layers.watching():
            yield package


def test_a_string_lookup_adapts_in_a_graph(keras):
    lookup = keras.layers.StringLookup()
    lookup.adapt(["b", "a", "b"])
    assert lookup.get_vocabulary() == ["[UNK]", "b", "a"] and lookup.vocabulary_size() == 3


def test_weights_that_were_set_can_be_read_back_in_a_graph(keras):
    dense = keras.layers.Dense(1, use_bias=False)
    dense(tf.zeros([1, 2]))
    dense.set_weights([np.array([[3.0], [4.0]], np.float32)])
    np.testing.assert_equal(dense.get_weights(), [[[3.0], [4.0]]])
