"""Old programs that rely on the libraries of their time, and the processes that they start."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, text_format
from PIL import Image, ImageDraw
from support import FIXTURES, TOY, flags

from t2x.compat.tf1 import library_advice

CHILD = """
import importlib
models = importlib.import_module("tensor2tensor.models")
import tensorflow as tf
print("child", tf.__version__, models.__name__)
"""

TF2_PROGRAM = """
import tensorflow as tf
import annotated, exact

assert annotated.Box(1.0).value == 1
assert tf.function(exact.is_symbolic)(tf.ones([])) and not exact.is_symbolic(tf.ones([]))
"""

PAIRS = """
from tensor2tensor.data_generators import text_problems
from tensor2tensor.utils import registry

@registry.register_problem
class PairsSubwords(text_problems.Text2TextProblem):
    approx_vocab_size = 64
"""

ORDINARY_RUNS = """
import sys
import t2x
from t2x.cli import decoder, trainer

common = ["--train_steps=2", "--schedule=train"]
table = ["--gin_file=regress_table", "--train_data=rows.csv", "--output_dir=table"]
assert trainer.main([*common, *table]) == 0
assert trainer.main([*common, *sys.argv[1:], "--output_dir=toy"]) == 0
assert decoder.main(["--output_dir=table", "--decode_from_file=rows.csv"]) == 0
for run, row in [("table", {"x": 1}), ("toy", {"x": [1, 2, 3], "id": 0})]:
    with t2x.Predictor(run) as predictor:
        predictor.predict([row])
loaded = [name for name in sys.modules if name.startswith(("tf_slim", "t2x.compat.contrib"))]
assert not loaded, loaded
"""


def python(*arguments):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command, env = [sys.executable, *map(str, arguments)], {**os.environ, "PATH": path}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def t2x_run(*arguments):
    return python(Path(sys.executable).with_name("t2x-run"), *arguments)


@pytest.mark.slow
def test_a_program_gets_the_libraries_of_its_time_and_advice_where_it_cannot():
    done = t2x_run(Path(__file__).parent / "programs/old_libraries.py", CHILD)
    assert done.stdout == "child 1.15.5 tensor2tensor.models\n", done.stderr
    error, advice = done.stderr.splitlines()[-2:]
    assert done.returncode == 1 and error.startswith("ValueError")
    assert advice.startswith("t2x-run: NumPy 1.24") and "dtype=object" in advice


@pytest.mark.slow
def test_tensorflow_2_code_gets_the_old_tensor_type_only_if_it_tests_for_it():
    start = "import tensorflow as tf\n"
    Path("annotated.py").write_text(
        f"{start}class Box(tf.experimental.ExtensionType):\n  value: tf.Tensor"
    )
    Path("exact.py").write_text(f"{start}def is_symbolic(x):\n  return type(x) == tf.Tensor")
    Path("main.py").write_text(TF2_PROGRAM)
    done = t2x_run("main.py")
    assert done.returncode == 0 and "API of TensorFlow 2" in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("call", "edit"),
    [
        (lambda: np.uint8(3) * 300, "astype"),
        (lambda: np.ones(2)[[slice(1)]], "tuple(index)"),
        (lambda: np.stack(row for row in np.eye(2)), "list(...)"),
        (lambda: float(np.ones(1)), "item()"),
        (lambda: bool(np.ones(0)), "size"),
        (lambda: np.reshape([1], newshape=1), "by position"),
        (lambda: np.percentile([1], 1, interpolation="lower"), "method="),
        (lambda: np.histogram([1], normed=True), "density="),
        (lambda: np.ones(1).itemset(0), "x[index] = value"),
        (lambda: np.lib.arraysetops_of_old, "migration_guide"),
        (lambda: descriptor_pb2.FieldDescriptorProto(number=True), "int(...)"),
        (lambda: descriptor_pb2.FileOptions.DESCRIPTOR.fields[0].label, "is_repeated"),
        (
            lambda: text_format.MessageToString(descriptor_pb2.FileOptions(), float_format="g"),
            "out",
        ),
        (lambda: ImageDraw.Draw(Image.new("L", (4, 4))).rectangle((3, 3, 1, 1)), "smaller"),
        (lambda: exec("from scipy.misc import imread"), "Image.open"),
        (lambda: 1 / 0, ""),
    ],
)
def test_the_advice_follows_the_errors_that_the_libraries_really_raise(
    call, edit, said, monkeypatch
):
    monkeypatch.setattr(sys, "excepthook", lambda *error: None)
    library_advice.show_after_tracebacks()
    try:
        call()
    except Exception:
        sys.excepthook(*sys.exc_info())
    else:
        pytest.skip("This version of the library still allows it.")
    advice = said()
    assert edit in advice and advice.count("t2x-run: ") == bool(edit)


@pytest.mark.slow
def test_t2t_translate_all_translates_without_flags_txt_and_stops_if_the_decoder_fails():
    shutil.copytree(FIXTURES / "t2t", "old")
    expected = json.loads(Path("old/expected.json").read_text())
    Path("in.txt").write_text("\n".join(expected["texts"][:4]))
    Path("pairs.py").write_text(PAIRS)
    given = flags(
        model_dir="old/run", data_dir="old/data", problem="pairs_subwords", source="in.txt"
    )
    options = flags(t2t_usr_dir="pairs", hparams_set="transformer_tiny", beam_size=1)
    done = t2x_run(Path(sys.executable).with_name("t2t-translate-all"), *given, *options)
    assert done.returncode == 0, done.stderr
    output = Path("translations/pairs_subwords-500")
    assert output.read_text().splitlines() == expected["outputs"][:4]
    assert os.path.getmtime("translations/pairs_subwords-flags.txt") <= output.stat().st_mtime

    output.unlink()
    failing = "--decoder_command=echo {params}; false"
    done = t2x_run("-m", "tensor2tensor.bin.t2t_translate_all", *given, failing)
    assert done.returncode == 2 and "Error: This command failed: echo" in done.stderr, done.stderr
    assert done.stdout.startswith("--output_dir=old/run")  # It has no --t2t_usr_dir=None.


@pytest.mark.slow
def test_ordinary_runs_import_neither_contrib_nor_tf_slim():
    Path("rows.csv").write_text("x,y\n" + "".join(f"{x % 7},{x % 7 / 3}\n" for x in range(40)))
    done = python("-c", ORDINARY_RUNS, *flags(**TOY, problem="points"))
    assert done.returncode == 0, done.stderr
