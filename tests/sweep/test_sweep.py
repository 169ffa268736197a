import re
import shlex
import signal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TOY, Process, assert_same, flags, steps, wait_until

import t2x
from t2x import registry
from t2x.cli import sweep, trainer
from t2x.config.overrides import format_overrides, resolve
from t2x.report.summary import find_runs
from t2x.run_dir.best import Goal
from t2x.sweep.ledger import Ledger, Trial
from t2x.sweep.search import Search, best_score, mean_of

pytestmark = pytest.mark.usefixtures("warm_children")
LOSS = Goal("eval", "loss", True)


def search(method, set_ranges):
    ranges = t2x.RangedHParams()
    set_ranges(ranges)
    ledger = Ledger({}, "", ranges._ranges)
    return Search(ledger, method, LOSS, 1), ledger.trials


def test_a_grid_has_every_combination_on_its_scale():
    def ranges(rhp):
        rhp.set_float("rate", 0.001, 0.1, rhp.LOG_SCALE)
        rhp.set_float("keep", 0.01, 1, rhp.REVERSE_LOG_SCALE)
        rhp.set_int("layers", 1, 2)
        rhp.set_categorical("sizes", [[1, 2], [3]])

    grid = search("grid", ranges)[0].grid()
    assert len({str(point) for point in grid}) == len(grid) == 36
    assert {p["rate"] for p in grid} == {0.001, 0.01, 0.1}
    assert {p["keep"] for p in grid} == {0.01, 0.91, 1}
    assert {p["layers"] for p in grid} == {1, 2}
    assert {tuple(p["sizes"]) for p in grid} == {(1, 2), (3,)}


def test_tpe_finds_better_values_than_random_search():
    late = {}
    for method in ("tpe", "random"):
        searcher, trials = search(method, lambda rhp: rhp.set_float("x", 0, 10))
        for number in range(30):
            hparams = searcher.suggest()
            trials.append(Trial(number, hparams, "finished", [[1, abs(hparams["x"] - 7)]]))
        assert len({trial.hparams["x"] for trial in trials}) > 25
        late[method] = sum(trial.scores[0][1] for trial in trials[15:])
    assert late["tpe"] < late["random"] * 0.6


@given(
    st.one_of(
        st.text("a1,= '[]-e", max_size=6), st.floats(-9, 9), st.lists(st.integers(), min_size=1)
    )
)
def test_a_trials_values_survive_the_command_line(value):
    assert resolve(format_overrides({"x": value}), {"x": None}, "hparam") == {"x": value}


@pytest.mark.parametrize(
    ("name", "low", "words"),
    [
        ("hiden_size", 1, "'hidden_size'"),
        ("hidden_size", 1.5, "whole number"),
        ("dropout", 9, "lower bound"),
    ],
)
def test_a_bad_range_is_refused_before_any_trial(name, low, words, said):
    registry.register_ranged_hparams("bad")(lambda rhp: rhp.set_float(name, low, 2))
    assert sweep.main(flags(**TOY, hparams_range="bad")) == 2
    assert words in said() and not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.stock_tensorflow
def test_a_sweep_survives_a_failure_and_an_interruption_and_its_best_trial_is_reproducible(
    capsys, monkeypatch
):
    given = flags(**TOY, hparams_range="toy_rates", search="grid", output_dir="sweep", parallel=2)
    process = Process("sweep", given, {"TOY_SLEEP": "0.5"})
    process.wait_for("trial-0 started")
    Path("gin.py").write_text("raise SystemExit('not the real gin')")
    wait_until(lambda: "trial-0 failed" in process.output and steps("sweep/trial-1", "train"))
    process.popen.send_signal(signal.SIGINT)
    process.ends_with(130)
    assert sweep.main([*given, "--train_steps=5"]) == 2
    monkeypatch.chdir("sweep")
    assert sweep.main(["--output_dir=."]) == 0
    assert [trial.state for trial in Ledger.read(Path()).trials] == [
        "failed",
        "finished",
        "finished",
    ]
    *_, advice, best, command = capsys.readouterr().out.splitlines()
    assert "Another seed may change the order" in advice
    assert "trial-2" in best and trainer.main(shlex.split(command)[1:]) == 0
    assert_same("trial-2", "../sweep-best", 1e-6)


@pytest.mark.slow
def test_a_trial_behind_the_median_is_pruned():
    given = {"hparams_range": "toy_scores", "search": "grid", "eval_early_stopping_metric": "error"}
    given.update(prune=True, train_steps=60, local_eval_frequency=10, output_dir="sweep")
    assert sweep.main(flags(**TOY, **given, hparams="sleep=0.05")) == 0
    assert [t.state for t in Ledger.read(Path("sweep")).trials] == [
        "finished",
        "finished",
        "pruned",
    ]
    assert steps("sweep/trial-2")[-1] < 60


def test_trials_that_would_read_different_examples_are_refused(said):
    registry.register_ranged_hparams("sizes")(lambda rhp: rhp.set_discrete("batch_size", [2, 4]))
    assert sweep.main(flags(**TOY, hparams_range="sizes", eval_steps=2)) == 2
    assert "examples=" in said()


@pytest.mark.slow
def test_a_sweep_stops_when_its_evaluation_file_has_changed(said):
    registry.register_ranged_hparams("two")(lambda rhp: rhp.set_discrete("batch_size", [2, 4]))
    rows = "x,y\n" + "".join(f"{n / 8},{n / 4}\n" for n in range(30))
    for name in ("train.csv", "eval.csv"):
        Path(name).write_text(rows)
    given = flags(gin_file="regress_table", train_data="train.csv", eval_data="eval.csv")
    given += flags(hparams_range="two", search="grid", train_steps=2, output_dir="sweep")
    assert sweep.main([*given, "--trials=1"]) == 0
    Path("eval.csv").write_text(rows + "9.5,1.25\n")
    assert sweep.main([*given, "--trials=2"]) == 2 and "other data than trial-0" in said()
    Path("eval.csv").write_text(rows)
    assert sweep.main([*given, "--trials=2"]) == 0
    assert [trial.state for trial in Ledger.read(Path("sweep")).trials] == ["finished"] * 2


@pytest.mark.slow
@pytest.mark.usefixtures("warm_children")
def test_settings_are_ranked_by_their_mean_over_seeds(capsys):
    given = flags(**TOY, seeds=2, train_steps=2, parallel=2)
    assert sweep.main([*given, "--output_dir=sweep", "--prune"]) == 2
    assert sweep.main([*given, "--output_dir=sweep"]) == 0
    runs = find_runs(["sweep"])
    assert [run.settings["random_seed"] for run in runs] == [1, 2]
    mean = sum(run.scores("eval")["loss"] for run in runs) / 2
    shown = re.search(r" 2 +([\d.]+) ± ", capsys.readouterr().out)[1]
    assert float(shown) == round(mean, len(shown.partition(".")[2]))

    # The best single run belongs to the worse setting.
    goal, ranges = Goal("eval", "loss", True), {"x": {"choices": [1, 2, 3]}}
    ledger = Ledger({"seeds": 2}, ".", ranges)
    for number, score in enumerate([0.1, 0.9, 0.3, 0.4, 0.5]):
        hparams = Search(ledger, "grid", goal, 0).suggest()
        ledger.trials.append(Trial(number, hparams, "finished", [[1, score]]))
    assert [trial.hparams["x"] for trial in ledger.trials] == [1, 1, 2, 2, 3]
    assert [best_score(mean_of(each, goal), goal) for each in ledger.settings()[:2]] == [0.5, 0.35]
