"""Programs written for TensorFlow 2.15, after t2x.estimator.install(). No t2x schedule is involved."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import gin
import numpy as np
import pytest
import tensorflow as tf
from programs import old_estimator as old
from support import FIXTURES, warm_python

import t2x
from t2x.cluster.launcher import free_addresses


def test_a_model_fn_trains_evaluates_and_exports():
    scores, exports = old.main("model")
    assert scores["accuracy"] > 0.9 and scores["global_step"] == 40
    served = tf.saved_model.load(exports[0].decode()).signatures["serving_default"]
    assert served(x=tf.constant([[2.0, 2], [-2, -2]]))["classes"].numpy().tolist() == [1, 0]


def test_a_model_directory_of_tensorflow_2_15_predicts_and_trains_on():
    shutil.copytree(FIXTURES / "estimator_2_15", "model")
    estimator = tf.estimator.Estimator(old.model_fn, "model")
    logits = [each["logits"] for each in estimator.predict(old.input_fn)]
    np.testing.assert_allclose(logits, json.loads(Path("model/logits.json").read_text()), atol=1e-4)
    assert estimator.train(old.input_fn).get_variable_value("global_step") == 44


@pytest.mark.parametrize("kind", ["Linear", "DNN", "DNNLinearCombined"])
@pytest.mark.slow
def test_canned_estimators_learn_from_feature_columns(kind):
    column = tf.feature_column
    word = column.categorical_column_with_vocabulary_list("word", ["yes", "no"])
    wide, deep = [word], [column.embedding_column(word, 4), column.numeric_column("x", [2])]
    config = tf.estimator.RunConfig("model", tf_random_seed=1)
    arguments = {
        "Linear": {"feature_columns": wide},
        "DNN": {"feature_columns": deep, "hidden_units": [8], "optimizer": "Adam"},
        "DNNLinearCombined": {
            "linear_feature_columns": wide,
            "dnn_feature_columns": deep,
            "dnn_hidden_units": [8],
        },
    }[kind]
    estimator = getattr(tf.estimator, f"{kind}Classifier")(config=config, **arguments)

    def input_fn():
        return old.input_fn().map(lambda f, y: ({**f, "word": tf.gather(["no", "yes"], y)}, y))

    assert estimator.train(lambda: input_fn().repeat(150)).evaluate(input_fn)["accuracy"] > 0.8


def test_gin_saves_its_configuration_through_its_own_hook():
    import gin.tf as gin_tf

    size = gin.configurable("old_size")(lambda value=1: value)
    gin.parse_config("old_size.value = 7")
    assert size() == 7
    hook = gin_tf.GinConfigSaverHook("model", summarize_config=False)
    tf.estimator.Estimator(old.model_fn, "model").train(old.input_fn, [hook])
    assert "old_size.value = 7" in Path("model/operative_config-0.gin").read_text()


def test_every_way_of_importing_finds_the_same_classes():
    from tensorflow.compat.v1 import estimator as first
    from tensorflow.estimator import Estimator

    assert Estimator is t2x.estimator.Estimator is tf.compat.v2.estimator.Estimator
    assert first.ModeKeys is tf.estimator.ModeKeys and first.inputs.numpy_input_fn


@pytest.mark.slow
@pytest.mark.parametrize("other", ["ps", "worker"])
def test_train_and_evaluate_runs_on_a_cluster(other):
    cluster = {
        job: [address] for job, address in zip(["chief", other], free_addresses(2), strict=True)
    }
    program = (
        "import runpy, t2x.estimator; t2x.estimator.install();"
        f"runpy.run_path({old.__file__!r}, run_name='__main__')"
    )
    tasks = [
        subprocess.Popen(
            [
                warm_python(),
                "-c",
                program,
                str(Path("model").absolute()),
                *["sync"] * (other != "ps"),
            ],
            env={
                **os.environ,
                "TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": job, "index": 0}}),
            },
        )
        for job in cluster
    ]
    try:
        assert tasks[0].wait(120) == 0
    finally:
        for task in tasks:
            task.kill()
    scores = tf.estimator.Estimator(old.model_fn, "model").evaluate(old.input_fn)
    assert scores["global_step"] == 40 and scores["accuracy"] > 0.9
