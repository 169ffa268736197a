"""t2x-run and t2x.compat.install, in real processes."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import COMMANDS, warm_python

from t2x.compat import run

TF1_PROGRAM = """
import multiprocessing, sys
import numpy as np
import tensorflow as tf
from tensorflow.python.data import TextLineDataset
tf.app.flags.DEFINE_integer("tf_api", 0, "The name of t2x-run's own flag.")

def child():
    sys.exit(int(tf.Session().run(tf.to_int32(7.0))))

def main(argv):
    tf.logging.set_verbosity(tf.logging.INFO)
    tf.logging.info("flag %d, arguments %s", tf.flags.FLAGS.tf_api, argv)
    x = np.arange(8, dtype=np.float)
    input_fn = tf.estimator.inputs.numpy_input_fn({"x": x}, x, num_epochs=99, shuffle=False)
    estimator = tf.estimator.LinearRegressor([tf.feature_column.numeric_column("x")], "model")
    assert estimator.train(input_fn).evaluate(input_fn)["average_loss"] < 3
    assert tf.estimator.tpu.InputPipelineConfig.PER_HOST_V2
    lines = TextLineDataset(argv[0]).batch(2)
    assert lines.output_shapes.as_list() == [None]
    assert tf.Session().run(lines.make_one_shot_iterator().get_next())[1].startswith(b"import")
    flatten = tf.keras.Sequential([tf.keras.layers.Reshape([4], input_shape=[4])])
    assert flatten(tf.zeros([1, 2, 2])).shape.as_list() == [1, 4]
    process = multiprocessing.get_context("spawn").Process(target=child)
    process.start()
    process.join()
    return process.exitcode

if __name__ == "__main__":
    tf.app.run()
"""

TF2_MODULE = """
import tensorflow as tf
import tensorflow.compat.v1 as v1
import t2x.compat
from tensorflow.keras.optimizers import Adam

assert v1.__version__ == "2.15.1"
t2x.compat.install(api=2)
try:
    t2x.compat.install(api=1)
except t2x.UsageError as error:
    print(error)
shared = tf.keras.initializers.HeNormal()
draws = []
for _ in range(2):
    tf.random.set_seed(1)
    draws += [float(shared([])), float(shared([]))]
assert draws[0] != draws[1] and draws[:2] == draws[2:], draws
input_fn = lambda: tf.data.Dataset.from_tensors(({"x": [1.0]}, [2.0])).repeat(60)
columns = [tf.feature_column.numeric_column("x")]
estimator = tf.estimator.LinearRegressor(columns, "model", optimizer=Adam(lr=0.2))
print(estimator.train(input_fn).evaluate(input_fn)["loss"] < 0.1, tf.executing_eagerly())
getattr(tf, "placeholder")
"""


def t2x_run(python, *arguments):
    command = [python, "-m", COMMANDS["run"], *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_a_tensorflow_1_program_runs_with_its_flags_its_children_and_its_status():
    Path("old.py").write_text(TF1_PROGRAM)
    done = t2x_run(sys.executable, "old.py", "--tf_api=5", "rest")
    assert done.returncode == 7, done.stderr
    assert done.stderr.startswith("t2x-run: using the API of TensorFlow 1, because old.py:6 uses")
    assert "flag 5, arguments ['old.py', 'rest']" in done.stderr


@pytest.mark.slow
def test_a_tensorflow_2_module_runs_and_its_traceback_starts_in_its_own_code():
    Path("app").mkdir()
    Path("app/__main__.py").write_text(TF2_MODULE)
    done = t2x_run(warm_python(), "--tf_api", "2", "-m", "app")
    assert done.returncode == 1 and done.stdout.endswith("True True\n"), done.stderr
    assert "already has the API of TensorFlow 2" in done.stdout
    assert "TensorFlow 2, because of --tf_api" in done.stderr
    traceback = done.stderr.partition("Traceback (most recent call last):\n")[2].splitlines()
    assert "app/__main__.py" in traceback[0] and "--tf_api=1" in traceback[-1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Give the program"),
        (["gone.py"], "no file gone.py"),
        (["-m", "gone"], "no module gone"),
        (["--tf_api=3", "x.py"], "Give 1 or 2"),
    ],
)
def test_bad_arguments_are_refused(arguments, words, said, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert run.main(arguments) == 2
    assert words in said()
