"""Registered input_fns and Estimators, compared with what Estimator itself does."""

import subprocess
from pathlib import Path

import estimator_toys as toys
import numpy as np
import pytest
import tensorflow as tf
from support import assert_same, flags, records, train, warm_python, weights

import t2x
from t2x.cli import exporter

CODE = {"usr_dir": toys.__file__, "hparams_set": "canned"}
pytestmark = pytest.mark.slow


def run(name="run", model="linear_regressor", problem="ordered_rows", **values):
    return train(name, **{**CODE, "model": model, "problem": problem, "train_steps": 9, **values})


def create(model, folder, **settings):
    config = t2x.estimator.RunConfig(folder, tf_random_seed=1)
    return model(config=config, **settings)


@pytest.mark.parametrize(
    "model", ["linear_regressor", "wide_and_deep", "dnn_v1", "custom", "from_keras"]
)
def test_an_estimator_trains_evaluates_and_predicts_as_it_does_alone(model):
    alone = create(getattr(toys, model), "alone")
    # Both start from these weights, which t2x reads as an old training directory.
    alone.train(lambda: toys.ordered_rows("train"), max_steps=1)
    subprocess.run(["cp", "-r", "alone", "run"], check=True)
    alone.train(lambda: toys.ordered_rows("train").repeat(), max_steps=9)
    run(model=model)
    for name, value in weights("run").items():
        if name not in ("_CHECKPOINTABLE_OBJECT_GRAPH", "global_step"):
            np.testing.assert_allclose(value, alone.get_variable_value(name), 0, 1e-6, err_msg=name)
    expected = alone.evaluate(lambda: toys.ordered_rows("eval"))
    scores = records("run")[-1]
    for name in expected.keys() - {"global_step"}:
        assert scores[name] == pytest.approx(expected[name], abs=1e-5), name
    features, _ = toys.rows("eval")
    with t2x.Predictor("run") as predictor:
        (outputs,) = predictor.predict([{name: value[0] for name, value in features.items()}])
    for name, value in next(alone.predict(lambda: toys.ordered_rows("eval"))).items():
        if value.dtype != object:
            np.testing.assert_allclose(outputs[name], value, 0, 1e-6)


def test_a_keras_estimator_starts_from_the_keras_weights():
    run(model="from_keras", hparams="learning_rate=0", train_steps=1)
    (kernel,) = (value for name, value in weights("run").items() if "kernel/.ATTR" in name)
    np.testing.assert_array_equal(kernel, toys.KERAS_KERNEL)


def test_a_keras_estimator_accumulates_gradients():
    given = {"model": "from_keras", "train_steps": 3, "schedule": "train"}
    run("whole", **given)
    run("parts", **given, hparams="gradient_accumulation_steps=2")
    assert_same(*(numeric(weights(name)) for name in ("whole", "parts")), 1e-5)


def numeric(values):
    return {name: value for name, value in values.items() if not isinstance(value, bytes)}


def test_decoding_needs_only_the_features_that_the_model_reads():
    run(train_steps=1, schedule="train")
    row = {"x": [1.0, 2.0], "colour": "red"}
    with t2x.Predictor("run") as predictor:
        assert predictor.predict([row]) == predictor.predict([{**row, "unused": 5.0}])
        with pytest.raises(t2x.UsageError, match=r"keys \['colour', 'x'\]"):
            predictor.predict([{"colour": "red"}])


def test_an_estimator_instance_keeps_its_warm_start():
    run("source")
    model = t2x.estimator.LinearRegressor(
        toys.columns(), optimizer=toys.still, warm_start_from="source"
    )
    hparams = t2x.HParams(train_steps=1)
    t2x.create_experiment(t2x.create_run_config("run"), hparams, model, toys.ordered_rows).run()
    name = "linear/linear_model/x/weights"
    assert weights("source")[name].any()
    np.testing.assert_array_equal(weights("run")[name], weights("source")[name])


@pytest.mark.parametrize("problem", ["shuffled_rows", "one_shot_rows"])
def test_an_input_fn_resumes_exactly(problem, capsys):
    run("whole", problem=problem)
    run("parts", problem=problem, train_steps=5)
    run("parts", problem=problem)
    assert_same("whole", "parts")
    assert "exact resume" not in capsys.readouterr().err


def test_an_inexact_resume_and_an_endless_evaluation_are_reported(capsys):
    run(problem="queued_rows", train_steps=2)
    run(problem="queued_rows", train_steps=4)
    assert "threads fill its queue" in capsys.readouterr().err
    for steps in (2, 4):
        run(
            "endless",
            problem="endless_rows",
            train_steps=steps,
            problem_options="max_replayed_batches=1",
        )
    said = capsys.readouterr().err
    assert "first 100 batches" in said and "not an exact resume" in said
    assert "on the training data" in said


@pytest.mark.parametrize("input_fn", [toys.shuffled_rows, toys.self_sharding_rows])
def test_workers_divide_an_input_fns_batches(input_fn):
    from t2x.data.input_fns.problem import problem_class
    from t2x.data.input_fns.stream import InputFnStream
    from t2x.data.pipeline.stream import Position

    seen = []
    for worker in range(2):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            shard = t2x.data.InputContext(shard=worker, num_shards=2)
            stream = InputFnStream(problem_class(input_fn)(), t2x.HParams(), 1, Position(), shard)
            session.run(tf.compat.v1.tables_initializer())
            session.run(stream.initializer)
            seen += [x for _ in range(2) for x in session.run(stream.first.features["x"])[:, 0]]
    assert sorted(seen) == sorted(toys.rows("train")[0]["x"][:, 0])


SERVE = """
import sys, tensorflow as tf
example = tf.train.Example()
example.features.feature["x"].float_list.value.extend([0.5, -1])
example.features.feature["colour"].bytes_list.value.append(b"red")
batch = tf.constant([example.SerializeToString()])
for folder in sys.argv[1:]:
    signatures = tf.saved_model.load(folder).signatures
    print(sorted(signatures), round(float(signatures["classification"](inputs=batch)["scores"][0, 1]), 4),
          round(float(signatures["predict"](examples=batch)["logistic"][0, 0]), 4))
assert "t2x" not in sys.modules
"""


def test_an_export_takes_examples_as_estimators_own_does():
    run(model="wide_and_deep", export_saved_model=True, export_examples=True)
    assert exporter.main(flags(output_dir="run", problem="served_rows", export_examples=False)) == 0
    own = create(toys.wide_and_deep, "run").export_saved_model("own", toys.receiver_fn).decode()
    folders = [own, *Path("run/export/best").iterdir(), "run/export/9"]
    done = subprocess.run([warm_python(), "-c", SERVE, *folders], capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert len(lines) == 3 and len(set(lines)) == 1, done
