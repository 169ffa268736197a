"""Mixed precision, loss scaling and gradient checkpointing, against plain float32 training."""

import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import TEXT, assert_same, fine_tune, records, train, weights

import t2x
from t2x import layers, registry
from t2x.training import loss_scale

pytestmark = pytest.mark.slow

SGD = "optimizer=sgd,learning_rate_schedule=constant,learning_rate_constant=0.05,ema_decay=0"
BUILT_INS = {
    "transformer": (TEXT, SGD),
    "lstm_lm": ({"model": "lstm_lm", "hparams_set": "lstm_lm_small"}, f"{SGD},hidden_size=16"),
    "convnet": ({"model": "convnet", "hparams_set": "convnet_small"}, f"{SGD},batch_size=4"),
}


def change(run):
    """All that training has added to the weights, as one vector."""
    before, after = weights(run, 0), weights(run)
    names = [name for name in before if name != "global_step" and "loss_scale" not in name]
    assert {after[name].dtype.name for name in names} == {"float32"}
    return np.concatenate([np.ravel(after[name] - before[name]) for name in names])


def assert_rounded(found, expected, limit):
    assert 1e-6 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < limit


@pytest.mark.parametrize(
    ("name", "precision"), [*((name, "bfloat16") for name in BUILT_INS), ("transformer", "float16")]
)
@pytest.mark.stock_tensorflow
def test_a_built_in_takes_the_same_step_but_for_rounding(name, precision):
    given, hparams = BUILT_INS[name]
    for each in ("float32", precision):
        train(each, **given, hparams=f"{hparams},precision={each}", train_steps=1, schedule="train")
    assert_rounded(change(precision), change("float32"), 0.1 if precision == "bfloat16" else 0.02)


@pytest.mark.parametrize("package", ["tf_keras", "keras"])
def test_keras_layers_compute_in_the_precision_and_return_float32(package):
    keras, seen = __import__(package), {}

    class Model(t2x.Model):
        def build(self):
            dense = keras.layers.Dense
            self.body = keras.Sequential([dense(8, "tanh"), keras.layers.BatchNormalization()])
            self.last = dense(1)

        def loss(self, features, labels):
            outputs = self.last(self.body(features["x"]))
            seen[self.mode] = self.last.compute_dtype, outputs.dtype.name
            return (outputs[:, 0] - labels) ** 2

    registry.register_model(f"mixed_{package}")(Model)
    for each in ("float32", "bfloat16"):
        train(each, model=f"mixed_{package}", hparams=f"{SGD},precision={each}", train_steps=1)
    assert seen == {"train": ("bfloat16", "float32"), "eval": ("float32", "float32")}
    assert_rounded(change("bfloat16"), change("float32"), 0.05)
    assert keras.layers.Dense(1).compute_dtype == "float32"


@pytest.mark.parametrize("loop", [1, 3])
def test_the_loss_scale_skips_overflows_grows_again_and_resumes_exactly(monkeypatch, loop):
    monkeypatch.setattr(loss_scale, "GROWTH_INTERVAL", 4)
    monkeypatch.setattr(loss_scale, "INITIAL_SCALE", 2.0**17)
    given = {"hparams": "precision=float16,gradient_accumulation_steps=2", "schedule": "train"}
    given |= {"iterations_per_loop": loop, "log_step_count_steps": 1 if loop == 1 else 30}
    train("whole", train_steps=30, **given)
    for stop in (1, 13, 30):
        train("parts", train_steps=stop, **given)
        if stop == 1:
            first, start = weights("parts"), weights("parts", 0)
            assert first["loss_scale/scale"] == 2**16
            np.testing.assert_array_equal(first["out/kernel"], start["out/kernel"])
    assert_same("whole", "parts")
    assert np.any(weights("whole")["out/kernel"] != start["out/kernel"])
    if loop == 1:
        logged = records("whole", "train")
        scales = np.array([each["loss_scale"] for each in logged])
        assert set(scales[1:] / scales[:-1]) == {0.5, 1, 2}
        assert list(scales[1:] < scales[:-1]) == [each["skipped"] == 1 for each in logged[:-1]]


def test_an_unknown_precision_is_refused(said):
    train(hparams="precision=bf16", status=2)
    assert "bfloat16" in said()

    @registry.register_hparams
    def own_precision():
        return t2x.HParams(**{**registry.hparams("toy"), "precision": 3})

    train(hparams_set="own_precision", status=2)
    assert "bfloat16" in said()


def test_a_stored_run_with_a_precision_of_its_own_goes_on():
    train(train_steps=1, schedule="train")
    for file in map(Path, ["run/config.gin", "run/hparams.json", "run/model.ckpt-1.json"]):
        file.write_text(re.sub("['\"]float32['\"]", "3", file.read_text()))
    train(train_steps=2)
    assert weights("run")["global_step"] == 2


@pytest.mark.parametrize("more", ["", ",precision=bfloat16,gradient_accumulation_steps=2"])
def test_checkpointing_gives_the_same_weights_with_dropout(more):
    given = {**TEXT, "train_steps": 2, "schedule": "train", "iterations_per_loop": 2 if more else 1}
    for each in ("false", "true"):
        hparams = f"{SGD},num_hidden_layers={1 if more else 2},gradient_checkpointing={each}{more}"
        train(each, hparams=hparams, **given)
    assert_same("false", "true", 2e-4 if more else 1e-6)


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_checkpointing_trains_t5s_position_bias_and_lora(published, tmp_path, lora_rank):
    (tmp_path / "pairs.tsv").write_text("source\ttarget\n" + "the cat\ta dog\nyes\tno\n" * 9)
    given = {"train_steps": 2, "schedule": "train"}
    for each in ("false", "true"):
        hparams = f"{SGD},lora_rank={lora_rank},gradient_checkpointing={each}"
        data = tmp_path / "pairs.tsv"
        fine_tune(published("t5"), "translate_text", data, each, hparams=hparams, **given)
    assert_same("false", "true", 1e-6)
    assert change("true").any()


def test_a_checkpointed_block_draws_and_compares_as_it_did_unless_it_has_state(said):
    def noise(x):
        return tf.nn.dropout(x, 0.5) * tf.cast(x == x + 0, tf.float32)

    blocks = [noise]

    @registry.register_model
    class Noisy(t2x.Model):
        def build(self):
            self.stack = layers.TransformerStack(
                "stack",
                3,
                1,
                attention=lambda name, width: layers.SelfAttention(name, width, 1),
                feed_forward=lambda name, width: blocks[-1],
            )

        def loss(self, features, labels):
            return self.stack(features["x"][:, None])[0] ** 2

    given = {"model": "noisy", "schedule": "train", "train_steps": 3}
    train("kept", **given)
    train("again", hparams="gradient_checkpointing=true", **given)
    assert_same("kept", "again", 1e-6)
    blocks.append(lambda x: x + tf.numpy_function(lambda: np.float32(1), [], tf.float32))
    train(hparams="gradient_checkpointing=true", status=2, **given)
    assert "would not give the same result again" in said()
