import json
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import toys
from support import LIGHT_TEXT, assert_same, records, steps, train, wait_until, weights

import t2x
from t2x import registry


def experiment(run="run", model="net", overrides="", **options):
    config = t2x.create_run_config(run, random_seed=1)
    return t2x.create_experiment(config, t2x.create_hparams("toy", overrides), model, **options)


@pytest.mark.parametrize("model", ["net", "plain"])
def test_fifty_fast_steps_give_five_evaluations_from_one_graph(model):
    train(model=model, train_steps=50, local_eval_frequency=10)
    assert steps("run") == [10, 20, 30, 40, 50]
    assert toys.BUILDS == ["train", "eval", "infer"]
    assert records("run")[-1]["loss"] < records("run")[0]["loss"] / 2


def test_frequency_zero_evaluates_once_at_the_end():
    train(train_steps=250, local_eval_frequency=0)
    assert steps("run") == [250]


def test_train_saves_at_the_evaluation_frequency_but_does_not_evaluate():
    train(schedule="train", train_steps=25, local_eval_frequency=10, keep_checkpoint_max=2)
    assert steps("run") == []
    state = tf.train.get_checkpoint_state("run")
    assert list(state.all_model_checkpoint_paths) == ["run/model.ckpt-20", "run/model.ckpt-25"]
    assert len(list(Path("run").glob("model.ckpt-*.index"))) == 2


def test_the_test_schedule_is_one_step_and_one_evaluation_and_does_not_stick():
    train(schedule="test")
    assert (steps("run"), len(toys.SEEN)) == ([1], 1)
    train()
    assert steps("run") == [1, 20]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["net", "plain"])
def test_a_score_covers_the_whole_set_at_any_batch_size(model):
    train(model=model)
    features, labels = toys.points("eval", 37)
    found = t2x.Predictor("run").predict([{"x": x, "id": 0} for x in features["x"]])
    errors = np.array([each["y"] if model == "plain" else each for each in found]) - labels
    for size in (5, 36, 100):
        scores = experiment(model=model, overrides=f"batch_size={size}").evaluate()
        assert scores["loss"] == pytest.approx(np.mean(errors**2), rel=1e-5)
    limited = experiment(model=model, evaluation=t2x.EvalOptions(eval_steps=2)).evaluate()
    assert limited["loss"] == pytest.approx(np.mean(errors[:20] ** 2), rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("generator", [False, True])
def test_epochs_are_counted_and_can_size_a_run(generator, said):
    train(train_epochs=2.5, problem_options=f"generator={generator}")
    assert "step 25  epoch 2.5 " in said()
    first, second = (sum(toys.SEEN[n : n + 10], []) for n in (0, 10))  # noqa: RUF017
    assert first != second and sorted(first) == sorted(second) == list(range(100))


def test_the_summary_and_the_first_steps_come_at_once(said):
    train(verbose=True)
    log = said()
    assert "41 parameters" in log and "100 train" in log and "hidden/kernel  [3, 8]" in log
    assert steps("run", "train") == [1, 2, 3, 20]


def test_an_experiment_exposes_real_estimator_parts():
    hparams = t2x.create_hparams("toy")
    made = t2x.create_experiment_fn("plain", "points")(t2x.create_run_config("run"), hparams)
    assert isinstance(made.estimator, t2x.estimator.Estimator)
    assert isinstance(made.run_config, t2x.estimator.RunConfig)
    assert (made.train_spec.max_steps, made.server) == (20, None)
    with pytest.raises(t2x.UsageError, match="frozen"):
        hparams.hidden_size = 2
    scores = made.train_and_evaluate()
    by_estimator = made.estimator.evaluate(made.eval_spec.input_fn)
    assert (by_estimator["mae"], by_estimator["global_step"]) == (pytest.approx(scores["mae"]), 20)
    assert len(list(made.estimator.predict(made.eval_spec.input_fn))) == 37


def test_a_model_supplies_hooks_and_summaries():
    calls = []

    class Noting(t2x.estimator.SessionRunHook):
        def __init__(self, name):
            self.name = name

        def end(self, session):
            calls.append(self.name)

    @registry.register_model
    class Hooked(toys.Net):
        def train_hooks(self):
            tf.compat.v1.summary.histogram("kernel", self.out.kernel)
            return [Noting("train")]

        def eval_hooks(self):
            return [Noting("eval")]

    train(model="hooked", local_eval_frequency=10, save_summary_steps=8)
    assert calls == ["eval", "eval", "train"]
    (file,) = Path("run").glob("events.*")
    events = tf.compat.v1.train.summary_iterator(str(file))
    assert [e.step for e in events for v in e.summary.value if v.tag == "kernel"] == [8, 16, 20]


def test_users_add_schedules_optimizers_and_factors():
    registry.register_schedule("twice")(lambda made: [made.train(), made.evaluate_on_train_data()])
    registry.register_optimizer("rms")(lambda rate, hp: tf.compat.v1.train.RMSPropOptimizer(rate))
    registry.register_learning_rate_factor("half")(lambda step, hparams: 0.5)
    train(schedule="twice", hparams="optimizer=rms,learning_rate_schedule=constant*half")
    assert steps("run", "eval_train") == [20]
    assert "out/bias/RMSProp" in weights("run")
    assert records("run", "train")[-1]["learning_rate"] == pytest.approx(0.01)


def test_a_follower_scores_checkpoints_until_training_ends():
    follower = experiment(evaluation=t2x.EvalOptions(eval_timeout_mins=2))
    thread = threading.Thread(target=follower.continuous_eval, daemon=True)
    thread.start()

    class Waiting(t2x.PeriodicHook):
        def fire(self, step, session):
            wait_until(lambda: step in steps("run"))

    options = t2x.TrainOptions(train_steps=15, save_checkpoints_steps=5, hooks=[Waiting(5)])
    experiment(train=options).train()
    thread.join(60)
    assert not thread.is_alive()
    assert steps("run", task="evaluator") == [5, 10, 15]


def test_a_follower_gives_up_when_nothing_comes(said):
    train(schedule="continuous_eval", eval_timeout_mins=0.005)
    assert "No new checkpoint" in said()


@pytest.mark.slow
def test_every_decoding_schedule_writes_its_predictions():
    Path("in.txt").write_text("abc\n\nde\n")
    run = train(**LIGHT_TEXT, schedule="train_eval_and_decode", decode_hparams="max_length=3")
    lines = (run / "decode/eval/step-4.jsonl").read_text().splitlines()
    inputs = [each["inputs"] for each in toys.Reversed().generate_samples("", "", "eval")]
    assert [json.loads(line)["inputs"] for line in lines] == inputs
    for schedule, split, file, made in [
        ("continuous_decode", "test", None, "test/step-4.jsonl"),
        ("continuous_decode_on_train_data", None, None, "train/step-4.jsonl"),
        ("continuous_decode_on_eval_data", None, None, "eval/step-4.jsonl"),
        ("continuous_decode_from_file", None, "in.txt", "file/step-4.txt"),
    ]:
        (run / "decode" / made).unlink(missing_ok=True)
        train(**LIGHT_TEXT, schedule=schedule, decode_split=split, decode_from_file=file)
        assert (run / "decode" / made).read_text().count("\n") == {"tr": 120, "fi": 3}.get(
            made[:2], 12
        )


def test_continuous_eval_on_train_data_ends_on_a_finished_run():
    train(schedule="continuous_train_and_eval")
    train(schedule="continuous_eval_on_train_data")
    assert (steps("run"), steps("run", "eval_train")) == ([20], [20])


@pytest.mark.slow
@pytest.mark.parametrize("length", [{"train_steps": 47}, {"train_epochs": 4.7}])
def test_several_steps_a_call_stop_at_triggers_and_change_nothing(length):
    shared = {"hparams": "dropout=0.3,ema_decay=0.9", "local_eval_frequency": 20, **length}
    train("single", **shared)
    train("looped", iterations_per_loop=16, **shared)
    assert steps("looped") == [20, 40, 47]
    assert_same("single", "looped", 1e-6)


def test_a_model_with_a_step_size_stops_on_time_in_spite_of_iterations_per_loop(said):
    @t2x.registry.register_model
    class Strider(toys.Net):
        def loss(self, features, labels):
            self.step_size = 10
            return super().loss(features, labels)

    train(model="strider", train_steps=100, iterations_per_loop=4)
    assert steps("run") == [100] and "sets step_size" in said()


def test_a_learning_rate_that_the_schedule_does_not_read_is_refused(said):
    train(hparams="learning_rate=0.03,learning_rate_schedule=rsqrt_decay", status=2)
    assert "The override of learning_rate would have no effect" in said()


def test_thread_counts_are_set_apart_for_evaluation():
    seen = {}

    class Watcher(t2x.estimator.SessionRunHook):
        def __init__(self, name):
            self.name = name

        def after_create_session(self, session, coord):
            # A Session has no public way to show the ConfigProto that it was created with.
            config = session._config
            weights = session.graph.get_collection("trainable_variables")
            seen[self.name] = (
                config.intra_op_parallelism_threads,
                config.inter_op_parallelism_threads,
                {variable.device for variable in weights},
            )

    devices = t2x.DeviceOptions(
        intra_op_parallelism_threads=2,
        inter_op_parallelism_threads=3,
        eval_intra_op_parallelism_threads=1,
        eval_inter_op_parallelism_threads=4,
        eval_device="/cpu:0",
    )
    t2x.create_experiment(
        t2x.create_run_config("run", devices=devices),
        "toy",
        "net",
        train=t2x.TrainOptions(train_steps=1, hooks=[Watcher("train")]),
        evaluation=t2x.EvalOptions(hooks=[Watcher("eval")]),
    ).run()
    assert seen == {"train": (2, 3, {""}), "eval": (1, 4, {"/device:CPU:0"})}
