"""A t2x.Model means what the same code means in TensorFlow 2."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys
from support import assert_same, records, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from t2x import registry


def register(loss, build=lambda self: None):
    """Registers the toy network as "habit", with further metrics from `loss`."""

    @registry.register_model
    class Habit(toys.Net):
        def build(self):
            super().build()
            build(self)

        def loss(self, features, labels):
            error = self.predict(features) - labels
            return {"loss": error**2, **loss(self, features, error)}


def test_equality_compares_elements_in_a_model_and_identity_in_a_model_fn():
    def pairs(self, features, error):
        parity = features["id"] % 2
        assert error != None and self.out.kernel is not None  # noqa: E711
        same = tf.cast(parity[:, None] == parity[None], tf.float32)
        return {"same": tf.linalg.diag_part(same), "odd": parity != 0, "bias": self.out.bias == 7}

    register(pairs)
    scores = records(train(model="habit", train_steps=1))[-1]
    assert (scores["same"], scores["odd"], scores["bias"]) == (1, pytest.approx(18 / 37), 0)

    @registry.register_model
    def old(features, labels, mode, params):
        assert (features["x"] == features["x"] + 0) is False
        return toys.plain(features, labels, mode, params)

    train("old", model="old", train_steps=1, schedule="train")


@tf.function
def jitter(values):
    return values + tf.random.normal(tf.shape(values), stddev=0.1)


@pytest.mark.slow
def test_every_kind_of_randomness_resumes_bit_for_bit(said):
    def build(self):
        old, new = tf.keras.layers, keras.layers
        self.noises = [old.Dropout(0.3), old.GaussianNoise(0.2), old.GaussianDropout(0.2)]
        self.noises += [new.Dropout(0.3), jitter, lambda x: tf.nn.dropout(x, 0.2)]
        self.rnn = old.LSTM(2, dropout=0.2, recurrent_dropout=0.2, name="rnn")

    def noisy(self, features, error):
        values = error[:, None]
        for noise in self.noises:
            values = noise(values)
        rows = tf.map_fn(lambda row: row * tf.random.uniform([]), tf.random.shuffle(features["x"]))
        drawn = tf.random.categorical([[0.0, 0.0]], 1)[0, 0] + tf.random.uniform([], 0, 3, tf.int64)
        scale = tf.cast(drawn, tf.float32) + tf.random.gamma([], 1.0) + tf.random.poisson([], 2.0)
        return {"loss": scale * values**2 + self.rnn(rows[:, :, None]) ** 2}

    register(noisy, build)
    given = {"model": "habit", "schedule": "train"}
    train("whole", train_steps=6, iterations_per_loop=3, **given)
    for stop in (2, 6):
        train("parts", train_steps=stop, **given)
    assert_same("whole", "parts")
    assert "stateful random" not in said()


def test_draws_differ_by_step_call_and_iteration_but_not_those_of_build():
    seen = []

    def build(self):
        self.projection = tf.random.normal([2])

    def draws(self, features, error):
        zeros = tf.zeros([2])
        fresh = [tf.random.normal([2]), tf.random.normal([2]), jitter(zeros), jitter(zeros)]
        fresh.append(tf.map_fn(lambda _: tf.random.uniform([]), zeros))
        values = [self.projection, tf.concat(fresh, 0)]
        kept = tf.numpy_function(
            lambda *each: seen.append(each) or np.float32(0), values, "float32"
        )
        return {"kept": tf.ensure_shape(kept, [])}

    register(draws, build)
    train(model="habit", train_steps=3)
    assert len(seen) > 3 and len({tuple(constant) for constant, _ in seen}) == 1
    assert len({value for _, fresh in seen[:3] for value in fresh}) == 30


@pytest.mark.stock_tensorflow
def test_prints_assertions_and_summaries_run_without_being_fetched(said):
    def effects(self, features, error):
        tf.print("rows:", tf.size(error))
        tf.cond(tf.size(error) > 0, lambda: (tf.print("in a branch"), 1)[1], lambda: 0)
        tf.summary.scalar("largest", tf.reduce_max(error))
        step = tf.compat.v1.train.get_global_step()
        tf.debugging.assert_less(step, tf.constant(3, tf.int64), "It is too late")
        return {}

    register(effects)
    train(model="habit", train_steps=2, schedule="train")
    output = said()
    assert output.count("rows: 10") == output.count("in a branch") == 2
    events = EventAccumulator("run").Reload().Tags()
    assert "largest" in events["scalars"]
    train(model="habit", train_steps=9, schedule="train", status=1)
    assert "It is too late" in said()


@pytest.mark.parametrize(
    ("habit", "advice"),
    [
        (lambda error: {"x": error} if tf.reduce_sum(error) > 0 else {}, "tf.cond"),
        (lambda error: {"x": error.numpy()}, "tf.print"),
    ],
)
def test_eager_habits_raise_with_advice(habit, advice, said):
    register(lambda self, features, error: habit(error))
    train(model="habit", status=1)
    assert advice in said()
