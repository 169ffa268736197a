"""--schedule=debug, short reports of a model's errors, and the replay after a NaN."""

import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import toys
from support import TOYS, snapshot, train, weights

import t2x
from t2x import registry
from t2x.cli import decoder

pytestmark = pytest.mark.stock_tensorflow


def place_of(marker):
    """Returns how a report names the line of this file that ends with a comment."""
    lines = Path(__file__).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"# {marker}"))
    return f'File "{__file__}", line {number},'


def error_in(output):
    return output[output.index("Error: ") :]


def test_debugging_runs_the_next_batch_with_the_checkpoint_and_writes_nothing(said):
    values = []

    @registry.register_model
    class Watched(toys.Net):
        def loss(self, features, labels):
            if tf.executing_eagerly():
                values.append(labels.numpy())
            return (self.predict(features) - labels) ** 2

    train(model="watched", train_steps=3)
    before, saved = snapshot("run"), weights("run")
    train(model="watched", train_steps=3, schedule="debug")
    output = said()
    assert "The batch of step 4" in output and "x float32 (10, 3)" in output
    assert "predict() gives outputs float32 (10,)" in output and snapshot("run") == before

    found = t2x.debug(Watched, "toy", output_dir="run")
    x, y = found["features"]["x"].numpy(), found["labels"].numpy()
    hidden = np.tanh(x @ saved["hidden/kernel"] + saved["hidden/bias"])
    expected = (hidden @ saved["out/kernel"] + saved["out/bias"])[:, 0]
    np.testing.assert_allclose(found["predictions"], expected, atol=1e-5)
    assert found["loss"] == pytest.approx(np.mean((expected - y) ** 2), 1e-5)
    assert found["gradients"]["out/bias"].numpy() == pytest.approx(2 * np.mean(expected - y), 1e-4)
    np.testing.assert_array_equal(*values)
    train("longer", train_steps=4, schedule="train")
    assert toys.SEEN[3] == found["features"]["id"].numpy().tolist()


@pytest.mark.slow
def test_a_built_in_model_is_debugged_with_its_trained_weights(text_run, said):
    found = t2x.debug("transformer", "transformer_toy", output_dir=str(text_run))
    saved = weights(text_run)
    assert found["gradients"].keys() <= saved.keys() and np.isfinite(found["loss"])
    assert "not loaded" not in said()


def test_debugging_finds_a_nan_and_what_only_a_graph_refuses(capfd):
    @registry.register_model
    class Eager(toys.Net):
        def loss(self, features, labels):
            print("Once")
            zeros = labels * 0
            ratio = zeros / zeros  # eager nan
            return self.predict(features) * ratio / len(labels)  # length

    train(model="eager", schedule="debug", status=1)
    output, errors = capfd.readouterr()
    assert output == "Once\n" and "that of RealDiv" in errors and place_of("eager nan") in errors
    assert place_of("length") in error_in(errors) and "tf.shape(x)[0]" in errors


def test_a_model_fn_cannot_be_debugged_eagerly(said):
    train(model="plain", schedule="debug", status=2)
    assert "needs a t2x.Model" in said()


@pytest.mark.parametrize("schedule", ["train", "debug"])
def test_a_shape_error_in_building_shows_the_line_and_its_shapes(schedule, said):
    @registry.register_model
    class Misshapen(toys.Net):
        def loss(self, features, labels):
            points, table = features["x"], tf.ones([5, 2])
            return points @ table  # misshapen

    train(model="misshapen", schedule=schedule, status=1)
    error = error_in(said())
    assert place_of("misshapen") in error and len(error.splitlines()) <= 6
    assert re.search(r"points is float32 \((None|10), 3\), table is float32 \(5, 2\)", error)
    train(model="misshapen", schedule=schedule, status=1, verbose=True)
    assert "Traceback" in said()


@pytest.mark.slow
def test_a_shape_error_at_run_time_shows_the_line_in_training_evaluation_and_decoding(said):
    @registry.register_model
    class Tens(toys.Net):
        def predict(self, features):
            fives = tf.reshape(super().predict(features), [-1, 5])  # tens
            return tf.repeat(tf.reduce_mean(fives, 1), 5)

        def loss(self, features, labels):
            return self.predict(features) ** 2

    for options, rows in [({"hparams": "batch_size=9"}, 9), ({}, 7)]:
        train(f"run{rows}", model="tens", train_steps=1, status=1, **options)
        error = error_in(said())
        assert place_of("tens") in error and len(error.splitlines()) <= 7
        assert f"{rows} values, but the requested shape requires a multiple of 5" in error
    Path("points.txt").write_text('{"x": [1, 2, 3], "id": 0}\n')
    given = ["--output_dir=run7", f"--usr_dir={TOYS}", "--decode_from_file=points.txt"]
    assert decoder.main(given) == 1 and place_of("tens") in said()


@pytest.mark.parametrize("wrap", [tf.function, lambda f: lambda x: tf.map_fn(f, x[None])])
def test_an_error_inside_a_function_or_a_loop_shows_its_line(wrap, said):
    def look_up(ids):
        return tf.gather(tf.range(7, dtype=tf.int64), ids)  # inside

    @registry.register_model
    class Inside(toys.Net):
        def loss(self, features, labels):
            return self.predict(features) * tf.cast(wrap(look_up)(features["id"]), tf.float32)

    train(model="inside", schedule="train", status=1)
    error = error_in(said())
    assert place_of("inside") in error and "is not in [0, 7)" in error and len(error) < 900


@pytest.mark.slow
def test_a_nan_is_traced_to_its_term_op_and_line(said):
    @registry.register_model
    class Divides(toys.Net):
        def loss(self, features, labels):
            error = (self.predict(features) - labels) ** 2
            harmless = tf.where(error >= 0, error, tf.sqrt(-1 - labels**2))
            count = tf.cast(tf.compat.v1.train.get_global_step() != 6, tf.float32)
            extra = count / count  # divides
            return {"loss": harmless + extra, "extra": extra}

    train(model="divides", status=1, save_checkpoints_steps=4)
    error = error_in(output := said())
    assert "Replaying the steps from 4 to 7" in output and "at step 7, and so is extra" in error
    assert "came from RealDiv" in error and place_of("divides") in error
    assert "learning rate" not in error


@pytest.mark.slow
def test_a_nan_in_a_gradient_is_traced_to_the_forward_line(said):
    @registry.register_model
    class Root(toys.Net):
        def loss(self, features, labels):
            outputs = self.predict(features)
            return tf.sqrt((outputs - tf.stop_gradient(outputs)) ** 2)  # root

    train(model="root", status=1)
    error = error_in(said())
    assert "the gradient of Sqrt" in error and place_of("root") in error and "At step 1" in error
