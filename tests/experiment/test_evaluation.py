import json
import time
from pathlib import Path

import numpy as np
import pytest
import toys
from support import LIGHT_TEXT, flags, records, steps, train, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import t2x
from t2x.cli import average, trainer
from t2x.hooks.trigger import Trigger
from t2x.run_dir.best import lower_is_better

EVERY_TEN = {"local_eval_frequency": 10}


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "best"), [("error", 20), ("accuracy", 10)])
def test_the_best_survives_a_restart_in_the_right_direction(metric, best):
    shared = {"hparams": "scores=[3,1,2]", "eval_early_stopping_metric": metric, **EVERY_TEN}
    train(train_steps=20, keep_checkpoint_max=1, **shared)
    train(train_steps=30, **shared)
    assert (
        weights("run", "best")["global_step"]
        == t2x.Predictor("run", checkpoint="best").step
        == best
    )


def test_directions_are_read_from_names_or_asked_for(said):
    assert all(map(lower_is_better, ["loss", "log_perplexity", "rmse", "word_error_rate"]))
    higher = ["bleu", "exact_match", "macro_f1", "mean_iou", "neg_log_perplexity", "accuracy_top5"]
    assert [lower_is_better(name) for name in higher] == [False] * 6
    train(status=2, eval_early_stopping_metric="wobble")
    assert "metric_minimize" in said()
    train(status=2, eval_early_stopping_metric="acc")
    assert "Unknown --eval_early_stopping_metric" in said()


@pytest.mark.slow
@pytest.mark.parametrize(
    "schedule",
    ["train", "train_and_evaluate", "continuous_train_and_eval", "train_eval_and_decode"],
)
def test_early_stopping_under_every_training_schedule(schedule):
    for _ in range(2):
        train(
            schedule=schedule,
            hparams="learning_rate=0",
            train_steps=0,
            eval_early_stopping_steps=20,
            **EVERY_TEN,
        )
        assert weights("run")["global_step"] == 30


def test_patience_and_delta_survive_a_restart():
    shared = {
        "hparams": "scores=[5,3,2.95,2.92,2.91,1]",
        "eval_early_stopping_metric": "error",
        **EVERY_TEN,
    }
    train(
        train_steps=40, eval_early_stopping_steps=30, eval_early_stopping_metric_delta=0.1, **shared
    )
    train(train_steps=100, **shared)
    assert steps("run")[-1] == 50


@pytest.mark.slow
def test_named_sets_have_their_own_files_and_sizes_and_can_choose_the_best():
    Path("train.tsv").write_text("".join(f"a{n}\tb{n}\n" for n in range(40)))
    Path("news.tsv").write_text("a1\t<script>alert(1)</script> **b**\nÅ2\tb2\na3\tb3\n")
    sets = [
        "name=news,data=news.tsv,examples=2,qualitative=true",
        "name=eval_train,split=train,examples=5",
    ]
    text = {**LIGHT_TEXT, "problem": "translate_text", "problem_options": "vocab_type=character"}
    train(**text, train_data="train.tsv", eval_set=sets, eval_early_stopping_metric="news/chrf")
    assert steps("run") == steps("run", "news") == steps("run", "eval_train") == [4]
    assert json.loads(Path("run/best/best.json").read_text())["set"] == "news"
    lines = Path("run/qualitative/news/step-4.jsonl").read_text().splitlines()
    assert [json.loads(line)["inputs"] for line in lines] == ["a1", "Å2"]
    board = EventAccumulator("run/eval_news").Reload()
    cells = board.Tensors("predictions")[0].tensor_proto.string_val
    assert cells[4] == b"<pre>&lt;script&gt;alert(1)&lt;/script&gt; **b**</pre>"
    assert trainer.main(["--output_dir=run", "--train_steps=5"]) == 0
    assert steps("run", "news") == [4, 5]


def test_an_error_in_a_background_write_is_reported(said):
    train(train_steps=1, schedule="train")
    Path("run/qualitative").write_text("in the way")
    train(
        status=1,
        train_steps=20,
        schedule="train_and_evaluate",
        eval_set="name=few,qualitative=true",
    )
    assert "Could not write predictions" in said()
    assert weights("run")["global_step"] == 20


def test_live_scoring_agrees_with_the_evaluator_and_changes_nothing():
    train("without", hparams="dropout=0.5")
    train(hparams="dropout=0.5", live_eval_steps=100, **EVERY_TEN)
    train("without", schedule="evaluate_on_train_data")
    assert steps("run", "eval_train") == [10, 20]
    live, apart = (records(run, "eval_train")[-1]["loss"] for run in ("run", "without"))
    assert live == pytest.approx(apart, rel=1e-6)


def fired(trigger, clock, moments, cost=0.0):
    found = []
    for step, clock[0] in moments:
        if trigger.is_due(step):
            found.append(step)
            trigger.fired(step, cost)
    return found


@pytest.mark.parametrize(
    ("every", "moments", "expected"),
    [
        ((10, 0, 1), [(n, 0) for n in (7, 14, 19, 21, 45, 49)], [14, 21, 45]),
        ((0, 3, 1), [(n, n) for n in range(1, 10)], [3, 6, 9]),
        ((5, 3, 1), [(n, n) for n in range(1, 11)], [3, 5, 8, 10]),
        ((1, 0, 0.25), [(n, n) for n in range(1, 10)], [1, 4, 7]),
    ],
)
def test_a_trigger_fires_on_crossings_on_time_and_within_its_share(every, moments, expected):
    clock = [0]
    assert fired(Trigger(*every, 0, lambda: clock[0]), clock, moments, cost=1) == expected


def test_slow_callbacks_do_not_set_each_other_off(monkeypatch):
    now, calls = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0] + len(toys.SEEN))

    class Slow(t2x.PeriodicHook):
        def fire(self, step, session):
            calls.append(step)
            now[0] += 100

    options = t2x.TrainOptions(hooks=[Slow(every_secs=8), Slow(every_secs=8)])
    t2x.create_experiment(
        t2x.create_run_config("run"), t2x.create_hparams("toy"), "net", train=options
    ).train()
    assert calls == [8, 8, 16, 16, 20, 20]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choice", "chosen"), [({"last": 2}, (20, 30)), ({"checkpoints": "10,30"}, (10, 30))]
)
def test_an_average_is_a_run_like_any_other(choice, chosen, said):
    train(train_steps=30, **EVERY_TEN)
    assert average.main(flags(output_dir="run", **choice)) == 0
    expected = np.mean([weights("run", step)["out/kernel"] for step in chosen], axis=0)
    np.testing.assert_allclose(weights("run-average")["out/kernel"], expected, atol=1e-7)
    assert trainer.main(["--output_dir=run-average", "--train_steps=35"]) == 0
    assert steps("run-average") == [35]
    assert average.main(["--output_dir=run"]) == 2
    assert "not empty" in said()


def test_profiles_are_chrome_traces_and_show_the_wait_for_input(said):
    train(dbgprofile=True, profile_steps=8)
    assert sorted(p.name for p in Path("run/profile").iterdir()) == [
        f"timeline-{n}.json" for n in (16, 20, 8)
    ]
    trace = json.loads(Path("run/profile/timeline-8.json").read_text())
    assert any("MatMul" in event["name"] for event in trace["traceEvents"])
    assert "waiting for input" in said()


def test_the_debugger_stops_before_a_step(monkeypatch, capfd):
    commands = iter(["run", "list_tensors -n out/", "run -n -t 99"])
    monkeypatch.setattr("builtins.input", lambda prompt="": next(commands, "run -n"))
    monkeypatch.setenv("HOME", str(Path.cwd()))
    train(tfdbg=True, model="plain", train_steps=2, schedule="train")
    assert "dumped tensor(s)" in capfd.readouterr().out
