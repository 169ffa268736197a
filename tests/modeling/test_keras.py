"""Keras layers inside a t2x.Model, against the same layers under `Model.fit`."""

import itertools

import keras_cases as cases
import numpy as np
import pytest
import tensorflow as tf
import toys
from support import assert_same, records, train, weights

import t2x
from t2x import registry
from t2x.keras_graph.versions import tf_variable

pytestmark = pytest.mark.slow
v1 = tf.compat.v1
STEPS = 4
MOMENTUM = "optimizer=momentum,learning_rate=0.05,optimizer_momentum_momentum=0.9"
_NUMBERS = itertools.count()


@pytest.fixture(params=["tf_keras", "keras"])
def keras(request):
    return __import__(request.param)


def register(model):
    name = f"keras_case_{next(_NUMBERS)}"
    registry.register_model(name)(model)
    return name


def chain(layers, x):
    for layer in layers:
        x = layer(x)
    return x


def variables_of(layers):
    return [w for layer in layers for w in layer.weights if tf_variable(w) is not None]


def stacked(make_layers, names=None):
    """Registers a model that calls the layers in turn, and notes their variables' names."""

    class Stacked(t2x.Model):
        def build(self):
            layers = make_layers()
            self.net = lambda x: chain(layers, x)[:, 0]
            self.weights = lambda: variables_of(layers)

        def predict(self, features):
            return self.net(features["x"])

        def loss(self, features, labels):
            error = self.predict(features) - labels
            if self.training:
                error += tf.ensure_shape(
                    tf.numpy_function(toys._watch, [features["id"], 0.0], tf.float32), []
                )
                if names == []:
                    names.extend(tf_variable(each).op.name for each in self.weights())
            return error**2

    return register(Stacked)


def fitted(keras, case, start, batches):
    """The case after `fit` on the batches, from the weights `start`, and its weights."""

    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.parts = case(keras)

        def call(self, x, training=None):
            return chain(self.parts, x)

    net, (features, labels) = Net(), toys.points("train", 100)
    net(features["x"][:10])
    own = variables_of(net.parts)
    for weight, value in zip(own, start, strict=True):
        weight.assign(value)
    for layer in net.parts:
        if getattr(layer, "stateful", False):
            layer.reset_states()
    for state in filter(lambda each: tf_variable(each) is not None, net.variables):
        if state.name == "seed_generator_state":  # The call above has drawn from it.
            state.assign(state.numpy() * [1, 0])
    net.compile(keras.optimizers.SGD(0.05, momentum=0.9), "mse", jit_compile=False)
    ids = np.concatenate(batches)
    net.fit(features["x"][ids], labels[ids, None], len(batches[0]), shuffle=False, verbose=0)
    return net, [weight.numpy() for weight in own]


def assert_trains_as_fit(keras, case, hparams="", **flags):
    names = []
    model = stacked(lambda: case(keras), names)
    options = {"problem_options": "eval=40", "hparams": f"{MOMENTUM},{hparams}"}
    train(model=model, train_steps=STEPS, **options, **flags)
    batches = np.reshape(toys.SEEN, [STEPS, -1])
    start, end = weights("run", 0), weights("run")
    net, expected = fitted(keras, case, [start[name] for name in names], batches)
    for name, value in zip(names, expected, strict=True):
        np.testing.assert_allclose(end[name], value, 2e-4, 2e-5, err_msg=name)
    return net


@pytest.mark.parametrize(
    "case",
    [
        cases.regularizers,
        cases.constraints,
        cases.shared_batch_norm,
        cases.frozen,
        cases.nested_models,
        cases.arithmetic_in_functional,
        cases.own_state,
        cases.masked_embedding,
        cases.constrained_embedding,
        cases.stateful_rnn,
        cases.adapted,
        cases.mixed_dtypes,
        cases.spectral_norm,
        cases.built_in_functions,
    ],
)
def test_layers_train_and_evaluate_as_in_keras(keras, case):
    net = assert_trains_as_fit(keras, case)
    if case is cases.stateful_rnn:
        net.parts[1].reset_states()
    features, labels = toys.points("eval", 40)
    scores = net.evaluate(features["x"], labels[:, None], 10, verbose=0, return_dict=True)
    assert {name: records("run")[-1][name] for name in scores} == pytest.approx(scores, rel=1e-3)


@pytest.mark.parametrize("case", [cases.own_state, cases.plain_functional, cases.constraints])
@pytest.mark.stock_tensorflow
def test_a_loop_of_steps_with_live_evaluation_trains_as_fit(keras, case, said):
    assert_trains_as_fit(keras, case, iterations_per_loop=2, live_eval_steps=2)
    assert "one step a call" not in said()


def test_a_split_batch_trains_as_fit(keras):
    split = "batch_size=5,gradient_accumulation_steps=2"
    assert_trains_as_fit(keras, cases.regularizers, split, worker_gpu=2)


def test_a_stateful_rnn_refuses_a_split_batch(keras, said):
    train(model=stacked(lambda: cases.stateful_rnn(keras)), worker_gpu=2, status=2)
    assert "stateful=True" in said()


def test_seed_generators_advance_as_under_fit():
    assert_trains_as_fit(__import__("keras"), cases.seeded_dropout, live_eval_steps=1)


def test_keras_3_randomness_resumes_exactly_on_several_devices():
    import keras

    def layers():
        noise = keras.layers.Lambda(lambda x: x + keras.random.normal([1]), output_shape=(3,))
        return [noise, *cases.seeded_dropout(keras)]

    shared = {"model": stacked(layers), "worker_gpu": 2}
    train("whole", train_steps=4, **shared)
    for stop in (2, 4):
        train("resumed", train_steps=stop, schedule="train", **shared)
    assert_same("whole", "resumed")


def test_penalties_that_the_model_adds_itself_count_once(keras):
    def model(by_hand):
        class Penalized(t2x.Model):
            def loss(self, features, labels):
                net = keras.layers.Dense(1, kernel_regularizer="l2", activity_regularizer="l2")
                loss = tf.reduce_mean((net(features["x"])[:, 0] - labels) ** 2)
                penalty = tf.add_n(net.losses)
                return {"loss": loss + penalty if by_hand else loss, "penalty": penalty}

        return register(Penalized)

    train("by_hand", model=model(True), hparams=MOMENTUM, train_steps=3)
    train("by_t2x", model=model(False), hparams=MOMENTUM, train_steps=3)
    assert_same("by_hand", "by_t2x", 1e-6)


def test_given_weights_are_initial_values(keras, tmp_path):
    table = np.random.default_rng(0).normal(size=(3, 3000)).astype("float32") / 30
    saved = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3000, use_bias=False)])
    saved.set_weights([table])
    saved.compile("adam", "mse")
    saved.save("net.keras")
    saved.save("net.h5")
    own_format = "net.weights.h5" if keras.__name__ == "keras" else "checkpoint/net"
    saved.save_weights(own_format)
    names, large = {}, []

    class Given(t2x.Model):
        def build(self):
            def dense(**options):
                layer = keras.layers.Dense(3000, use_bias=False, **options)
                return keras.Sequential([keras.Input((3,)), layer])

            nets = {way: dense() for way in ("assign", "set", "copy", "load")}
            nets["assign"].weights[0].assign(table / 2)
            nets["assign"].weights[0].assign_add(nets["assign"].weights[0])
            nets["set"].set_weights([table])
            nets["copy"].set_weights(nets["assign"].get_weights())
            nets["load"].load_weights(own_format)
            nets["constant"] = dense(kernel_initializer=keras.initializers.Constant(table))
            nets["model"] = keras.models.load_model("net.keras")
            nets["h5"] = keras.models.load_model("net.h5")
            self.nets, self.embedding = nets, keras.layers.Embedding(3, 3000, weights=[table])
            self.plain = {
                "variable": tf.Variable(table, name="variable"),
                "get": v1.get_variable("get", initializer=table),
                "get_constant": v1.get_variable(
                    "c", [3, 3000], None, v1.constant_initializer(table)
                ),
            }

        def predict(self, features):
            x = features["x"]
            outputs = [net(x) for net in self.nets.values()] + [x @ v for v in self.plain.values()]
            outputs.append(x @ self.embedding(tf.range(3)))
            return tf.reduce_mean(tf.add_n(outputs), 1)

        def loss(self, features, labels):
            loss = (self.predict(features) - labels) ** 2
            held = {"embedding": self.embedding, **self.nets}
            found = {**self.plain, **{way: each.weights[0] for way, each in held.items()}}
            if not names:
                names.update({way: tf_variable(each).op.name for way, each in found.items()})
            constants = [op for op in loss.graph.get_operations() if op.type == "Const"]
            large.extend(op.name for op in constants if op.node_def.ByteSize() > table.nbytes / 10)
            return loss

    shared = {"model": register(Given), "hparams": "ema_decay=0.5"}
    train("whole", train_steps=4, **shared)
    start, end = weights("whole", 0), weights("whole")
    for way, name in names.items():
        np.testing.assert_array_equal(start[name], table, way)
        np.testing.assert_array_equal(start[f"{name}/ExponentialMovingAverage"], table, way)
        assert np.abs(end[name] - table).max() > 0.05, way  # One step of Adam moves it by 0.02.
    assert large == []
    train("resumed", train_steps=2, **shared)
    train("resumed", train_steps=4, iterations_per_loop=2, **shared)
    assert_same("whole", "resumed")
    train("warm", train_steps=1, warm_start_from="whole", **shared)
    assert all((weights("warm", 0)[name] == end[name]).all() for name in names.values())
    averaged = sum(end[f"{name}/ExponentialMovingAverage"] for name in names.values())
    (found,) = t2x.Predictor("whole").predict([{"x": [1, 0, 0], "id": 0}])
    assert found == pytest.approx(averaged[0].mean(), rel=1e-4)


def test_assignments_in_loss_run_at_each_step_and_those_in_build_once():
    class Counting(t2x.Model):
        def build(self):
            self.weight = v1.get_variable("weight", [])
            self.count = tf.Variable(0, trainable=False, name="count")
            self.count.assign_add(100)

        def loss(self, features, labels):
            self.count.assign_add(1)
            return (self.weight - labels) ** 2

    train(model=register(Counting), train_steps=5, live_eval_steps=1)
    assert weights("run")["count"] == 105


def test_frozen_variables_freezes_batch_norm_as_keras_does(keras):
    def layers(trainable):
        norm = keras.layers.BatchNormalization(name="norm", trainable=trainable)
        return [norm, keras.layers.Dense(1)]

    train("named", model=stacked(lambda: layers(True)), hparams="frozen_variables=norm")
    train("untrainable", model=stacked(lambda: layers(False)))
    assert_same("named", "untrainable")
    assert not weights("named")["norm/moving_mean"].any()


def test_frozen_variables_freezes_batch_norm_in_a_plain_model_fn():
    def model_fn(features, labels, mode):
        normed = v1.layers.batch_normalization(features["x"] + 3, training=True, name="norm")
        loss = v1.losses.mean_squared_error(labels, v1.layers.dense(normed, 1)[:, 0])
        if mode != "train":
            return t2x.estimator.EstimatorSpec(mode, loss=loss)
        with tf.control_dependencies(v1.get_collection(v1.GraphKeys.UPDATE_OPS)):
            step = v1.train.AdamOptimizer().minimize(loss, v1.train.get_global_step())
        return t2x.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    train(model=register(model_fn), hparams="frozen_variables=norm")
    assert not weights("run")["norm/moving_mean"].any()


@pytest.mark.parametrize("flags", [{}, {"iterations_per_loop": 2, "worker_gpu": 2}])
def test_streaming_metrics_give_the_whole_sets_value(keras, flags):
    class Streamed(t2x.Model):
        def build(self):
            self.weight, self.auc = v1.get_variable("weight", []), keras.metrics.AUC()

        def loss(self, features, labels):
            score, truth = tf.sigmoid(features["x"][:, 2]), labels > 0
            self.auc.update_state(truth, score)
            right = tf.cast(tf.equal(truth, score > 0.5), tf.float32)
            return {
                "loss": (self.weight - labels) ** 2,
                "accuracy": right,
                "auc": self.auc,
                "pair": v1.metrics.accuracy(truth, score > 0.5),
                "pair_auc": v1.metrics.auc(truth, score),
                "value": v1.metrics.mean(right)[0],
                "update": v1.metrics.mean(right)[1],
                "called": keras.metrics.Mean()(right),
            }

    train(model=register(Streamed), train_steps=4, live_eval_steps=2, **flags)
    features, labels = toys.points("eval", 37)
    auc = float(keras.metrics.AUC()(labels > 0, tf.sigmoid(features["x"][:, 2])))
    scores = records("run")[-1]
    assert [scores["auc"], scores["pair_auc"]] == pytest.approx([auc, auc], rel=1e-4)
    for record in (scores, records("run", "train")[-1], records("run", "eval_train")[-1]):
        found = [record[name] for name in ("pair", "value", "update", "called")]
        assert found == pytest.approx([record["accuracy"]] * 4, rel=1e-5)
    assert not [name for name in weights("run") if "weight" not in name and "positives" in name]


def test_a_text_layer_adapts(keras):
    def layers():
        words = keras.layers.TextVectorization(output_mode="tf_idf")
        words.adapt(["1 0", "0 2"])
        assert sorted(words.get_vocabulary()) == ["0", "1", "2", "[UNK]"]
        return [lambda x: tf.as_string(tf.cast(x[:, :1], tf.int32)), words, keras.layers.Dense(1)]

    class Words(t2x.Model):
        def loss(self, features, labels):
            return (chain(layers(), features["x"])[:, 0] - labels) ** 2

    train(model=register(Words), train_steps=2)
    assert weights("run")["dense/kernel"].shape == (4, 1)


def test_live_evaluation_skips_a_layer_that_only_training_calls(keras):
    class Auxiliary(t2x.Model):
        def build(self):
            self.extra, self.main = keras.layers.Dense(1), keras.layers.Dense(1)

        def loss(self, features, labels):
            extra = (self.extra(features["x"])[:, 0] + labels) ** 2 if self.training else 0.0
            return (self.main(features["x"])[:, 0] - labels) ** 2 + extra

    train(model=register(Auxiliary), live_eval_steps=20, hparams="optimizer=sgd,learning_rate=0.1")
    assert records("run", "eval_train")[-1]["loss"] < 1


def test_add_metric_of_keras_2_is_reported():
    class Measured(tf.keras.layers.Layer):
        def call(self, x):
            self.add_metric(x[:, 0], name="first")
            return x

    train(model=stacked(lambda: [Measured(), tf.keras.layers.Dense(1)]), train_steps=1)
    mean = toys.points("eval", 37)[0]["x"][:, 0].mean()
    assert records("run")[-1]["first"] == pytest.approx(mean, rel=1e-4)


def test_a_cell_may_be_called_through_an_rnn_in_loss_and_directly_in_predict(keras):
    class Recurrent(t2x.Model):
        def build(self):
            self.cell = keras.layers.SimpleRNNCell(1, activation=None)
            self.rnn = keras.layers.RNN(self.cell)

        def loss(self, features, labels):
            return (self.rnn(features["x"][:, None])[:, 0] - labels) ** 2

        def predict(self, features):
            return self.cell(features["x"], [tf.zeros_like(features["x"][:, :1])])[0][:, 0]

    train(model=register(Recurrent), export_saved_model=True)
    (kernel,) = [v for name, v in weights("run").items() if name.endswith("/kernel")]
    (bias,) = [v for name, v in weights("run").items() if name.endswith("/bias")]
    (found,) = t2x.Predictor("run").predict([{"x": [1, 0, 0], "id": 0}])
    assert found == pytest.approx(kernel[0, 0] + bias[0], rel=1e-5)
