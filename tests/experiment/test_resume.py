import json
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest
import tensorflow as tf
import toys
from support import TEXT, TOY, Process, assert_same, flags, records, snapshot, steps, train, weights

import t2x
from t2x import registry
from t2x.cli import trainer
from t2x.run_dir.directory import RunDir

NOISY = "dropout=0.3,ema_decay=0.9"


@pytest.mark.parametrize(
    "run",
    [
        {"hparams": NOISY},
        {"hparams": NOISY, "problem_options": "generator=true"},
        {"hparams": NOISY + ",optimizer=adafactor", "iterations_per_loop": 4},
        {"model": "plain"},
        {**TEXT, "hparams": "batch_size=64", "schedule": "train"},
    ],
)
@pytest.mark.slow
def test_stops_and_evaluations_change_no_bit(run):
    train("whole", train_steps=31, local_eval_frequency=0, **run)
    for stop in (10, 17, 31):
        train("parts", train_steps=stop, local_eval_frequency=4, **run)
    assert_same("whole", "parts")


def test_another_seed_gives_other_weights_and_another_order():
    train("one")
    train("two", random_seed=2)
    assert toys.SEEN[0] != toys.SEEN[20]
    assert (weights("one", 0)["out/kernel"] != weights("two", 0)["out/kernel"]).all()


@pytest.mark.slow
def test_a_run_without_a_seed_records_one_and_can_move():
    train("first", random_seed=None, hparams=NOISY, train_steps=7)
    shutil.move("first", "moved here")
    assert trainer.main(["--output_dir=moved here", "--train_steps=20"]) == 0
    seed = json.loads(Path("moved here/run.json").read_text())["random_seed"]
    train(random_seed=seed, hparams=NOISY)
    assert_same("run", "moved here")


def test_a_model_fns_stateful_random_ops_are_named(said):
    @registry.register_model
    def stateful(features, labels, mode, params):
        noisy = {**features, "x": tf.nn.dropout(features["x"], 0.5, name="my_dropout")}
        return toys.plain(noisy, labels, mode, params)

    train(model="stateful", train_steps=1, schedule="train")
    assert "stateful random ops exactly: my_dropout/" in said()


def event_steps(folder):
    files = sorted(Path(folder).glob("events.*"))
    events = [event for file in files for event in tf.compat.v1.train.summary_iterator(str(file))]
    return [event.step for event in events for value in event.summary.value if value.tag == "loss"]


OFTEN = {"hparams": NOISY, "local_eval_frequency": 10, "log_step_count_steps": 5}


@pytest.fixture(scope="module")
def whole_and_stopped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undamaged")
    return [train(folder / str(length), train_steps=length, **OFTEN) for length in (30, 20)]


@pytest.mark.parametrize("damage", ["truncate data", "flip a bit", "truncate index", "no data"])
@pytest.mark.slow
def test_a_damaged_checkpoint_falls_back_and_no_step_is_doubled(damage, whole_and_stopped, said):
    whole, stopped = whole_and_stopped
    shutil.copytree(stopped, "run")
    (file,) = Path("run").glob("model.ckpt-20." + ("index" if "index" in damage else "data*"))
    data = file.read_bytes()
    file.unlink()
    if damage != "no data":
        file.write_bytes(data[:50] if "truncate" in damage else data[:-1] + bytes([data[-1] ^ 1]))
    with Path("run/metrics/chief.jsonl").open("a") as metrics:
        metrics.write('{"step": 2')
    train(train_steps=30, **OFTEN)
    assert "model.ckpt-20 is damaged" in said()
    assert_same(whole, "run")
    assert steps("run") == event_steps("run/eval") == [10, 20, 30]
    assert steps("run", "train") == event_steps("run") == sorted(set(steps("run", "train")))


@pytest.mark.parametrize("per_call", [1, 10])
def test_a_nan_names_its_step_and_is_not_saved(per_call, said):
    train(status=1, hparams="nan_at=7", save_checkpoints_steps=5, iterations_per_loop=per_call)
    assert "nan at step 7" in said()
    assert weights("run")["global_step"] == 5


def test_weights_that_overflow_under_a_finite_loss_are_not_saved(said):
    train(status=1, hparams="optimizer=sgd,learning_rate=3e38", save_checkpoints_steps=1)
    assert "not finite at step 1" in said()
    assert weights("run")["global_step"] == 0


def test_a_second_trainer_is_refused(said):
    with RunDir("run").locked("chief"):
        train(status=2)
    assert "Another trainer" in said()
    train()


def test_a_newer_format_or_another_model_is_refused_untouched(said):
    train()
    before = snapshot("run")
    train(status=2, model="plain", train_steps=30)
    assert "of the model 'net'" in said() and snapshot("run") == before
    record = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps({**record, "format_version": 99}))
    before = snapshot("run")
    train(status=2, train_steps=30)
    assert "format version 99" in said() and snapshot("run") == before


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_the_step_and_the_evaluation_is_made_up(number):
    class Signalling(t2x.estimator.SessionRunHook):
        def before_run(self, run_context):
            if len(toys.SEEN) == 9:
                os.kill(os.getpid(), number)

    made = t2x.create_experiment(
        t2x.create_run_config("run", 1),
        t2x.create_hparams("toy", NOISY),
        "net",
        train=t2x.TrainOptions(hooks=[Signalling()]),
        evaluation=t2x.EvalOptions(local_eval_frequency=10),
    )
    with pytest.raises(SystemExit) as stop:
        made.train_and_evaluate()
    assert (stop.value.code, weights("run")["global_step"], steps("run")) == (128 + number, 10, [])
    train()
    train("whole", hparams=NOISY, local_eval_frequency=10)
    assert_same("whole", "run")
    assert [r["loss"] for r in records("run")] == [r["loss"] for r in records("whole")]


@pytest.mark.slow
@pytest.mark.stock_tensorflow
def test_kill_9_in_the_midst_of_saving():
    shared = {"hparams": NOISY, "train_steps": 300}
    given = flags(
        **TOY, **shared, output_dir="run", save_checkpoints_steps=1, log_step_count_steps=10
    )
    for step in (30, 90):
        process = Process("trainer", given)
        process.wait_for(f"step {step} ")
        process.kill()
    assert "Warning" not in process.output and "WARNING" not in process.output
    train(save_checkpoints_steps=0, **shared)
    train("whole", **shared)
    assert_same("whole", "run")
    assert not list(Path("run").glob(".partial*"))


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_leaves_the_last_checkpoint():
    shared = {"hparams": "hidden_size=5000"}
    train(train_steps=5, **shared)

    def no_large_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    output = Process(
        "trainer", ["--output_dir=run", "--train_steps=9"], preexec_fn=no_large_files
    ).ends_with(1)
    assert "The disk is full" in output and "Traceback" not in output
    assert weights("run")["global_step"] == 5
    train(train_steps=9, **shared)


def test_checkpoints_are_kept_by_the_hour():
    train(keep_checkpoint_every_n_hours=1e-12, keep_checkpoint_max=1, local_eval_frequency=10)
    assert weights("run/kept", 10)["global_step"] == 10
