import math

import numpy as np
import pytest
import tensorflow as tf
import toys
from support import assert_same, records, train, weights

import t2x
from t2x import registry
from t2x.training.learning_rate import learning_rate

SGD = "optimizer=sgd,learning_rate=0.1"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Adam", "AdamW", "adafactor", "adagrad", "momentum", "SGD"])
def test_each_optimizer_learns(name):
    train(
        hparams=f"optimizer={name},learning_rate={0.2 if name == 'adagrad' else 0.04}",
        train_steps=80,
    )
    assert records("run")[-1]["loss"] < 2  # The labels' variance is 14.


@pytest.mark.parametrize(
    ("schedule", "step", "rate"),
    [
        ("constant*linear_warmup*rsqrt_decay", 50, 2 * 0.5 / 10),
        ("constant*linear_warmup*rsqrt_decay", 400, 2 / 20),
        ("rsqrt_normalized_decay*rsqrt_hidden_size", 400, 0.5 / 4),
        ("cosine_decay", 250, (1 + math.cos(math.pi / 4)) / 2),
        ("cosine_decay", 5000, 0),
        ("linear_decay", 250, 0.75),
        ("step_decay", 2999, 0.25),
    ],
)
def test_learning_rates(schedule, step, rate):
    hparams = t2x.HParams(
        learning_rate_constant=2.0, learning_rate_decay_steps=1000, hidden_size=16
    )
    hparams.learning_rate_schedule = schedule
    assert float(learning_rate(tf.constant(step), hparams)) == pytest.approx(rate, abs=1e-6)


def test_clipping_bounds_the_update():
    train(hparams=f"{SGD},clip_grad_norm=0.5", train_steps=1)
    before, after = weights("run", 0), weights("run")
    moved = [np.sum((after[name] - before[name]) ** 2) for name in before if "/" in name]
    assert math.sqrt(sum(moved)) == pytest.approx(0.05, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_weight_decay_shrinks_matrices_only(optimizer):
    train("plain", hparams=f"optimizer={optimizer}", train_steps=1)
    train("decayed", hparams=f"optimizer={optimizer},weight_decay=0.5", train_steps=1)
    start, plain, decayed = weights("plain", 0), weights("plain"), weights("decayed")
    shrunk = plain["out/kernel"] - 0.02 * 0.5 * start["out/kernel"]
    np.testing.assert_allclose(decayed["out/kernel"], shrunk, atol=1e-6)
    np.testing.assert_allclose(decayed["out/bias"], plain["out/bias"], atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["net", "plain"])
@pytest.mark.parametrize(("micro_batches", "devices"), [(4, 1), (1, 4), (2, 2)])
def test_accumulation_and_devices_equal_the_large_batch(model, micro_batches, devices):
    # 98 examples leave a last batch of 2, fewer than there are micro-batches.
    shared = {"model": model, "train_steps": 12, "problem_options": "train=98"}
    train("large", hparams="batch_size=32", **shared)
    small = f"batch_size=8,gradient_accumulation_steps={micro_batches}"
    train("shared", hparams=small, worker_gpu=devices, **shared)
    assert_same("large", "shared", 2e-5)


def test_sharing_a_step_needs_an_optimizer(said):
    @registry.register_model
    def by_hand(features, labels, mode):
        weight = tf.compat.v1.get_variable("weight", [])
        update = tf.group(
            weight.assign_add(1.0), tf.compat.v1.train.get_global_step().assign_add(1)
        )
        return t2x.estimator.EstimatorSpec(mode, loss=weight + 0, train_op=update)

    train(model="by_hand", worker_gpu=2, status=2)
    assert "uses no tf.compat.v1.train or tf.keras optimizer" in said()


def test_a_train_op_that_forgets_the_step_is_named(said):
    @registry.register_model
    def stuck(features, labels, mode):
        return t2x.estimator.EstimatorSpec(mode, loss=tf.zeros([]), train_op=tf.no_op())

    train(model="stuck", status=2)
    assert "does not advance the global step" in said()


@pytest.mark.parametrize(
    ("model", "still", "moving"), [("net", "hidden", "out"), ("plain", "dense", "dense_1")]
)
def test_frozen_variables_stay(model, still, moving):
    train(model=model, hparams=f"frozen_variables=^{still}/")
    before, after = weights("run", 0), weights("run")
    assert (before[f"{still}/kernel"] == after[f"{still}/kernel"]).all()
    assert (before[f"{moving}/kernel"] != after[f"{moving}/kernel"]).all()


@pytest.mark.parametrize("keras_name", ["tf_keras", "keras"])
@pytest.mark.slow
def test_unnamed_keras_layers_restore_and_batch_norm_moves(keras_name):
    keras = __import__(keras_name)

    @registry.register_model
    class Normed(t2x.Model):
        def loss(self, features, labels):
            normed = keras.layers.BatchNormalization(momentum=0.5)(
                features["x"] + 7, training=self.training
            )
            return (keras.layers.Dense(1)(normed)[:, 0] - labels) ** 2

    train(model="normed", hparams="learning_rate=0.2", train_steps=40, local_eval_frequency=20)
    (mean,) = [value for name, value in weights("run").items() if name.endswith("moving_mean")]
    np.testing.assert_allclose(mean, 7, atol=1)
    assert records("run")[-1]["loss"] < 5


@pytest.mark.slow
@pytest.mark.parametrize(("model", "only"), [("net", ""), ("plain", ""), ("net", "kernel")])
def test_predictions_and_scores_use_the_moving_average(model, only):
    hparams = f"ema_decay=0.9,ema_variables={only}"
    train(model=model, hparams=hparams, train_steps=10, save_checkpoints_steps=1)
    names = {"net": ("hidden", "out"), "plain": ("dense", "dense_1")}[model]
    mean = weights("run", 0)
    for step in range(10):
        decay, now = min(0.9, (1 + step) / (10 + step)), weights("run", step + 1)
        mean = {name: decay * mean[name] + (1 - decay) * now[name] for name in mean}
    mean = {name: mean[name] if only in name else now[name] for name in mean}
    features, labels = toys.points("eval", 37)
    hidden = np.tanh(features["x"] @ mean[f"{names[0]}/kernel"] + mean[f"{names[0]}/bias"])
    expected = (hidden @ mean[f"{names[1]}/kernel"] + mean[f"{names[1]}/bias"])[:, 0]
    assert records("run")[-1]["loss"] == pytest.approx(np.mean((expected - labels) ** 2), rel=1e-4)
    (found,) = t2x.Predictor("run").predict([{"x": features["x"][0], "id": 0}])
    assert (found["y"] if model == "plain" else found) == pytest.approx(expected[0], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["net", "plain"])
def test_warm_start_takes_weights_alone(model, said):
    shared = {
        "model": model,
        "hparams": "learning_rate_schedule=constant*linear_warmup,ema_decay=0.9",
        "unused_hparams": "learning_rate_schedule",
    }
    last = {"net": "out", "plain": "dense_1"}[model]
    train("source", **shared)
    train(
        warm_start_from="source", warm_start_vars="kernel", random_seed=2, train_steps=1, **shared
    )
    source, start = weights("source"), weights("run", 0)
    assert (start[f"{last}/kernel"] == source[f"{last}/kernel"]).all()
    assert (start[f"{last}/kernel/ExponentialMovingAverage"] == source[f"{last}/kernel"]).all()
    assert not start[f"{last}/bias"].any() and not start[f"{last}/kernel/Adam"].any()
    assert (start["global_step"], start["beta1_power"]) == (0, np.float32(0.9))
    assert f"not loaded: {last}/bias (not chosen)" in said()


def test_warm_start_reports_shapes_that_differ(said):
    train("source")
    train(warm_start_from="source/model.ckpt-20", hparams="hidden_size=3")
    assert "not loaded: hidden/bias ([8] there, [3] here)" in said()
    train("other", status=2, warm_start_from="source", model="plain")
    assert "no variable" in said()


def test_a_local_copy_is_trained_through_and_not_saved():
    train(model="tables", hparams=SGD)
    assert sorted(weights("run")) == ["embedding", "global_step", "scale"]
    assert (weights("run")["scale"] != 1).all()


@pytest.mark.parametrize("optimizer", ["adagrad", "adamw"])
def test_averages_and_weight_decay_leave_a_table_on_its_ps(optimizer):
    hparams = registry.hparams("toy").parse(f"optimizer={optimizer},ema_decay=0.5,weight_decay=0.1")
    made = t2x.create_experiment(t2x.create_run_config("run"), hparams, "tables")
    setter = tf.compat.v1.train.replica_device_setter(1, worker_device="/job:worker")
    with tf.Graph().as_default() as graph, graph.device(setter):
        tf.compat.v1.train.create_global_step()
        made.estimator.model_fn({"id": tf.constant([1, 2])}, None, "train", made.estimator.config)
    whole = [op for op in graph.get_operations() if op.type in ("Mul", "Sub", "AddV2")]
    whole = [op for op in whole if op.outputs[0].shape == [40_000, 8]]
    assert whole and not [op.name for op in whole if op.device.startswith("/job:worker")]


def test_adagrads_sums_are_no_constants_of_the_graph():
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        table = tf.compat.v1.get_variable("table", [100, 4])
        optimizer = t2x.registry.OPTIMIZERS["adagrad"](0.1, t2x.HParams())
        optimizer.minimize(tf.reduce_sum(tf.gather(table, [1])))
        sums = optimizer.get_slot(table, "accumulator")
        session.run(sums.initializer)
        assert sums.op.name == "table/Adagrad" and (session.run(sums) == np.float32(0.1)).all()
    constants = [op.outputs[0].shape for op in graph.get_operations() if op.type == "Const"]
    assert max(shape.num_elements() for shape in constants) < 400
