"""The schedules run from the TrainSpec and EvalSpec, and an experiment takes classes and functions."""

import functools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import toys
from support import assert_same, records, steps, weights

import t2x
from t2x import estimator


def experiment(run="run", model="net", **options):
    return t2x.create_experiment(t2x.create_run_config(run, 1), "toy", model, **options)


def first_points(count, split="eval"):
    features, labels = toys.points(split, 37)
    return tf.data.Dataset.from_tensor_slices((features, labels)).take(count).batch(5)


def squared_errors():
    features, labels = toys.points("eval", 37)
    with t2x.Predictor("run") as predictor:
        return (predictor.predict([{"x": x, "id": 0} for x in features["x"]]) - labels) ** 2


class Counting(estimator.SessionRunHook):
    runs = 0

    def after_run(self, run_context, run_values):
        self.runs += 1


def test_a_changed_limit_and_added_hooks_take_effect():
    made, trained, evaluated = experiment(), Counting(), Counting()
    made.train_spec = made.train_spec._replace(max_steps=7, hooks=(*made.train_hooks, trained))
    made.eval_spec = made.eval_spec._replace(steps=2, hooks=(evaluated,))
    scores = made.train_and_evaluate()
    assert (scores["global_step"], trained.runs, evaluated.runs) == (7, 7, 2)
    assert scores["loss"] == pytest.approx(squared_errors()[:20].mean(), rel=1e-5)
    assert "train_steps = 7" in Path("run/config.gin").read_text()

    made.train_spec = made.train_spec._replace(max_steps=12)
    made.train()
    experiment("whole", train=t2x.TrainOptions(train_steps=12)).train()
    assert_same("run", "whole")


@pytest.mark.slow
@pytest.mark.parametrize("as_tensors", [False, True])
def test_supplied_specs_bring_their_own_data(as_tensors, said):
    def eval_input_fn(params, mode):
        assert (params.hidden_size, mode) == (8, "eval")
        if as_tensors:
            return tf.compat.v1.data.make_one_shot_iterator(first_points(8)).get_next()
        return first_points(8)

    made = experiment(
        train_spec=estimator.TrainSpec(lambda: first_points(5, "train").repeat(), max_steps=4),
        eval_spec=estimator.EvalSpec(eval_input_fn, name="few", throttle_secs=0),
        evaluation=t2x.EvalOptions(local_eval_frequency=2, eval_set=["name=all"]),
    )
    scores = made.run()
    assert toys.SEEN == [[0, 1, 2, 3, 4]] * 4
    assert steps("run") == steps("run", "few") == [2, 4]
    assert list(Path("run/eval_few").glob("events.*"))
    errors = squared_errors()
    assert scores["loss"] == pytest.approx(errors[:8].mean(), rel=1e-5)
    assert records("run", "all")[-1]["loss"] == pytest.approx(errors.mean(), rel=1e-5)
    made.train_spec = made.train_spec._replace(max_steps=5)
    made.train()
    assert "not an exact resume" in said()


def test_training_ends_with_the_input_and_its_last_step_is_evaluated():
    made = experiment(evaluation=t2x.EvalOptions(local_eval_frequency=1))
    made.train_spec = estimator.TrainSpec(lambda: first_points(20, "train"))
    made.eval_spec = made.eval_spec._replace(throttle_secs=3600)
    assert made.train_and_evaluate()["global_step"] == 4
    assert steps("run") == [1, 4]


def test_exporters_and_saving_listeners_are_called():
    saved = []

    class Listener(estimator.CheckpointSaverListener):
        def after_save(self, session, global_step_value):
            saved.append(global_step_value)

    def receiver():
        features = {"x": tf.compat.v1.placeholder(tf.float32, [None, 3])}
        return estimator.export.ServingInputReceiver(features, features)

    made = experiment(model="plain", evaluation=t2x.EvalOptions(local_eval_frequency=10))
    made.train_spec = made.train_spec._replace(saving_listeners=(Listener(),))
    made.eval_spec = made.eval_spec._replace(exporters=(estimator.FinalExporter("end", receiver),))
    made.train_and_evaluate()
    assert saved == [0, 10, 20]
    (export,) = Path("run/export/end").iterdir()
    exported = tf.train.load_variable(str(export / "variables/variables"), "dense/kernel")
    np.testing.assert_array_equal(exported, weights("run")["dense/kernel"])


def test_reporting_hooks_can_be_left_out_and_the_others_cannot():
    made = experiment()
    hooks = {type(hook).__name__: hook for hook in made.train_hooks}
    made.train_hooks = [hook for name, hook in hooks.items() if name != "SaveHook"]
    with pytest.raises(t2x.UsageError, match="lacks t2x's SaveHook"):
        made.train()
    made.train_hooks = [hook for name, hook in hooks.items() if name != "LogHook"]
    made.train_and_evaluate()
    assert (steps("run", "train"), steps("run")) == ([], [20])


def test_what_cannot_take_effect_is_refused():
    spec = estimator.TrainSpec(first_points, max_steps=3)
    with pytest.raises(t2x.UsageError, match="max_steps is 3, but"):
        experiment(train_spec=spec, train=t2x.TrainOptions(train_steps=4))
    made = experiment()
    made.estimator = estimator.Estimator(toys.plain, "elsewhere")
    with pytest.raises(t2x.UsageError, match="cannot be replaced"):
        made.train()


def test_classes_and_functions_stand_for_names():
    class Transformer(toys.Net):
        """It has the name of a built-in model."""

    class FewerPoints(toys.Points):
        pass

    config = functools.partial(t2x.create_run_config, random_seed=1)
    made = t2x.create_experiment(
        config("run"), toys.toy, Transformer, FewerPoints, schedule=lambda made: made.train() or 5
    )
    assert made.run() == 5 and isinstance(made.problem, FewerPoints)
    assert t2x.registry.model("transformer") is not Transformer
    t2x.create_experiment(config("named"), t2x.create_hparams("toy"), "net").train()
    assert_same("run", "named")
    assert len(squared_errors()) == 37

    t2x.create_experiment(
        config("function"),
        "toy",
        lambda features, labels, mode, params: toys.plain(features, labels, mode, params),
    ).train()
    assert weights("function")["global_step"] == 20
