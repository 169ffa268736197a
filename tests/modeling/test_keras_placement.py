"""Keras layers that are made, built or given weights somewhere other than `build`."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import toys
from support import assert_same, records, train, weights

import t2x
from t2x import registry

pytestmark = pytest.mark.slow
SGD = {"hparams": "optimizer=sgd,learning_rate=0.05", "train_steps": 3}
START = np.float32([[3], [2], [1]])
_NUMBERS = itertools.count()


@pytest.fixture(params=["tf_keras", "keras"])
def keras(request):
    return __import__(request.param)


def register(model):
    name = f"keras_placement_{next(_NUMBERS)}"
    registry.register_model(name)(model)
    return name


class Regression(t2x.Model):
    def predict(self, features):
        return self.net(features["x"])[:, 0]

    def loss(self, features, labels):
        return (self.predict(features) - labels) ** 2


def assert_restores(name):
    """Checks that evaluation and prediction both use the kernel `name`."""
    features, labels = toys.points("eval", 37)
    expected = (features["x"] @ weights("run")[name])[:, 0]
    assert records("run")[-1]["loss"] == pytest.approx(np.mean((expected - labels) ** 2), rel=1e-4)
    (found,) = t2x.Predictor("run").predict([{"x": features["x"][0], "id": 0}])
    assert found == pytest.approx(expected[0], rel=1e-4)


@pytest.mark.parametrize("flags", [{}, {"iterations_per_loop": 3, "worker_gpu": 2}])
def test_variables_that_a_tf_function_creates_train_as_they_do_outside_one(keras, flags):
    def model(decorate):
        @decorate
        def apply(layer, x):
            return layer(x)

        class Helped(Regression):
            def build(self):
                self.layers = [
                    keras.layers.Dense(n, kernel_initializer="ones", name=f"to{n}") for n in (2, 1)
                ]
                self.scale = None

            @decorate
            def net(self, x):
                if self.scale is None:
                    self.scale = tf.Variable(tf.ones([3]) / 2, name="scale")
                return apply(self.layers[1], apply(self.layers[0], x * self.scale))

        return register(Helped)

    train("plain", model=model(lambda function: function), **SGD, **flags)
    train("traced", model=model(tf.function), **SGD, **flags)
    assert_same("plain", "traced", 1e-6)


@pytest.mark.parametrize("place", ["build", "loss", "twice", "block", "variable"])
def test_a_layer_that_only_training_has_does_not_shift_the_weights(keras, place):
    def dense():
        return keras.layers.Dense(1, use_bias=False)

    class Block(keras.layers.Layer):
        def build(self, shape):
            self.inner = keras.layers.Dense(1, use_bias=False, name="inner")

        def call(self, x):
            return self.inner(x)

    def variable():
        kernel = tf.Variable(START)
        return lambda x: x @ kernel

    make = {"block": Block, "variable": variable}.get(place, dense)

    class InBuild(Regression):
        def build(self):
            self.extra = make() if self.training else None
            self.net = make()

        def loss(self, features, labels):
            extra = (self.extra(features["x"])[:, 0] + labels) ** 2 if self.training else 0.0
            return extra + super().loss(features, labels)

    class InLoss(Regression):
        def net(self, x):
            return make()(x)

        def loss(self, features, labels):
            extra = (make()(features["x"])[:, 0] + labels) ** 2 if self.training else 0.0
            return extra + super().loss(features, labels)

    class Twice(t2x.Model):
        def loss(self, features, labels):
            extra = (make()(features["x"])[:, 0] + labels) ** 2 if self.training else 0.0
            return extra + (make()(features["x"])[:, 0] - labels) ** 2

        def predict(self, features):
            return make()(features["x"])[:, 0]

    train(model=register({"build": InBuild, "twice": Twice}.get(place, InLoss)), **SGD)
    start, end = weights("run", 0), weights("run")
    # The extra layer learns the opposite of the labels.
    kernels = [name for name in end if end[name].shape == START.shape]
    assert len(kernels) == 2
    assert_restores(max(kernels, key=lambda name: (end[name] - start[name])[2, 0]))


def test_unnamed_layers_are_matched_when_a_run_is_opened_without_its_data(keras, monkeypatch):
    class Shifting(Regression):
        def net(self, x):
            return keras.layers.Dense(1, use_bias=False)(x)

        def loss(self, features, labels):
            extra = keras.layers.Dense(1, use_bias=False)(features["x"])[:, 0] ** 2
            return extra + super().loss(features, labels)

    train(model=register(Shifting), **SGD)
    (kernel,) = [value for name, value in weights("run").items() if name.startswith("dense_1")]
    specs = {"x": tf.TensorSpec([None, 3])}
    monkeypatch.setattr(toys.Points, "input_spec", lambda *_: specs)
    monkeypatch.setattr(toys.Points, "examples", None)
    (found,) = t2x.Predictor("run").predict([{"x": [1, 0, 0]}])
    assert found == pytest.approx(kernel[0, 0])
    notes = Path("run/model.ckpt-3.json")  # Released runs have no description of a batch.
    notes.write_text(notes.read_text().replace("batch_spec", "other"))
    with pytest.raises(t2x.UsageError, match="may be the checkpoint's dense_1"):
        t2x.Predictor("run")


def test_layers_that_cannot_be_told_apart_are_refused_until_they_have_names(keras, said):
    def model(named):
        class Heads(Regression):
            def build(self):
                names = ["extra", "main"] if self.training else ["main"]
                dense = keras.layers.Dense
                self.heads = [dense(1, use_bias=False, name=n if named else None) for n in names]

            def net(self, x):
                return sum(head(x) for head in self.heads)

        return register(Heads)

    train("refused", model=model(False), status=2, **SGD)
    assert "dense, dense_1" in said() and not records("refused", "train")
    train(model=model(True), **SGD)
    assert_restores("main/kernel")


def test_live_evaluation_refuses_to_share_another_layers_weights(keras, said):
    class Shifting(Regression):
        def build(self):
            self.extra = keras.layers.Dense(1) if self.training else tf.zeros_like
            self.main = keras.layers.Dense(1)

        def net(self, x):
            return self.extra(x) + self.main(x)

    train(model=register(Shifting), live_eval_steps=1, status=2, **SGD)
    assert "--live_eval_steps" in said()


@pytest.mark.parametrize("kind", ["unbuilt", "built", "nested", "kernel", "cached"])
def test_a_layer_from_outside_the_model_is_refused(keras, kind, said):
    shared = [] if kind == "cached" else [keras.layers.Dense(1, name="shared")]
    if kind in ("built", "kernel"):
        shared[0].build((None, 3))

    class Global(Regression):
        def net(self, x):
            if not shared:
                shared.append(keras.layers.Dense(1, name="shared"))
            if kind == "kernel":
                return x @ shared[0].kernel
            return (keras.Sequential(shared) if kind == "nested" else shared[0])(x)

    train(model=register(Global), status=2, **SGD)
    message = said()
    assert "in the model's build()" in message and "Traceback" not in message
    assert kind == "kernel" or "layer shared" in message
    assert not records("run", "train")


def test_a_constant_that_loss_assigns_to_a_weight_is_its_initial_value(keras):
    class Given(Regression):
        def net(self, x):
            dense = keras.layers.Dense(1, use_bias=False)
            dense(x)
            dense.kernel.assign(START)
            return dense(x)

    class Initialized(Regression):
        def net(self, x):
            start = keras.initializers.Constant(START)
            return keras.layers.Dense(1, use_bias=False, kernel_initializer=start)(x)

    train(model=register(Given), worker_gpu=2, **SGD)
    train("initialized", model=register(Initialized), worker_gpu=2, **SGD)
    np.testing.assert_array_equal(weights("run", 0)["dense/kernel"], START)
    assert_same("run", "initialized", 1e-6)
    assert_restores("dense/kernel")


def test_other_assignments_to_weights_in_loss_repeat_with_a_warning(keras, said):
    class Halved(Regression):
        def net(self, x):
            dense = keras.layers.Dense(1, kernel_initializer="ones")
            dense(x)
            dense.kernel.assign(dense.kernel / 2)
            return dense(x)

    train(model=register(Halved), hparams="optimizer=sgd,learning_rate=1e-9", train_steps=3)
    np.testing.assert_allclose(weights("run")["dense/kernel"], 1 / 8, 1e-5)
    assert said().count("assigns to dense/kernel at every step") == 1
