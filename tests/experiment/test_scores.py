"""Scores are compared only on the same data, and the best checkpoint is the one that gets used."""

import json
import shutil
from pathlib import Path

import pytest
import tensorflow as tf
import toys
from support import FIXTURES, TOY, TOYS, Process, fine_tune, flags, records, steps, train, weights

import t2x
from t2x import registry
from t2x.cli import decoder, exporter, trainer
from t2x.run_dir.checkpoints import Checkpoint, Checkpoints
from t2x.run_dir.choice import checkpoint_to_predict_with
from t2x.run_dir.directory import RunDir

TABLE = {"model": "wide_deep", "hparams_set": "wide_deep_base", "problem": "regress_table"}
SCRIPTED = {"eval_early_stopping_metric": "error", "local_eval_frequency": 10}
SHIFT = [0.0]


@registry.register_problem
class Shifted(toys.Points):
    """Its evaluation labels can change in a way that t2x cannot see."""

    def examples(self, split, hparams):
        features, labels = toys.points(split, 40)
        return tf.data.Dataset.from_tensor_slices((features, labels + SHIFT[0] * (split == "eval")))


def write_table(name, shift=0, rows=40):
    Path(name).write_text("x,y\n" + "".join(f"{n / 8},{n / 4 + shift}\n" for n in range(rows)))
    return name


def table(**values):
    given = {"train_data": write_table("train.csv"), "local_eval_frequency": 10}
    return train(**{**TABLE, **given, **values})


def best(run="run"):
    return json.loads(Path(run, "best/best.json").read_text())


@pytest.mark.slow
def test_an_edited_evaluation_file_is_not_compared_with_the_old_one(said):
    table(eval_data=write_table("eval.csv"), train_steps=20)
    old = best()
    write_table("eval.csv", shift=100)
    table(train_steps=50, eval_early_stopping_steps=30)
    assert "earlier scores no longer count" in said() and steps("run")[-1] == 50
    new = [r for r in records("run") if r["scored_on"] != old["sets"]["eval"]["scored_on"]]
    assert [record["step"] for record in new] == [20, 30, 40, 50]
    assert best()["sets"]["eval"]["loss"] > 100 * old["sets"]["eval"]["loss"]
    assert best()["sets"]["eval"]["loss"] <= min(record["loss"] for record in new)


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"eval_steps": 1}, {"eval_set": "name=eval,examples=3"}])
def test_the_old_best_is_scored_again_and_can_stay(change):
    train(hparams="scores=[3,1,2,2]", train_steps=30, keep_checkpoint_max=1, **SCRIPTED)
    old = best()["sets"]["eval"]
    train(train_steps=40, **change)
    new = best()["sets"]["eval"]
    assert best()["step"] == weights("run", "best")["global_step"] == 20
    assert new["loss"] != old["loss"] and new["scored_on"] == records("run")[-1]["scored_on"]


def test_a_change_that_no_hash_shows_restarts_the_patience():
    SHIFT[0] = 0.0
    train(problem="shifted", train_steps=20, local_eval_frequency=10)
    SHIFT[0] = 50.0
    train(train_steps=40, eval_early_stopping_steps=20)
    assert best()["since"] == 20 and best()["sets"]["eval"]["loss"] > 1000
    assert steps("run") == [10, 20, 30, 40] and records("run")[1]["loss"] > 1000


def test_another_metric_weighs_the_newest_checkpoint_too():
    train(hparams="scores=[1,2]", **SCRIPTED)
    train(eval_early_stopping_metric="accuracy")
    assert (best()["step"], best()["metric"]) == (20, "accuracy")


def test_a_tie_goes_to_the_lower_loss():
    train(hparams="scores=[1,1,1]", train_steps=30, **SCRIPTED)
    assert best()["step"] == min(records("run"), key=lambda record: record["loss"])["step"] == 30


def test_an_evaluation_on_other_data_leaves_the_best_and_the_patience_alone():
    train(hparams="scores=[1,2,2,2]", eval_early_stopping_steps=30, **SCRIPTED)
    before = best()
    train(schedule="evaluate", eval_steps=1, hparams="scores=[0,0]")
    assert best() == before and records("run")[-1]["error"] == 0
    train(train_steps=100)
    assert steps("run")[-1] == 40


@pytest.mark.slow
def test_a_released_run_keeps_its_best_and_gains_an_identity():
    shutil.copytree(FIXTURES / "format_1", ".", dirs_exist_ok=True)
    before = best()
    assert trainer.main(["--output_dir=run", f"--usr_dir={TOYS}", "--data_dir=data"]) == 0
    assert (best()["step"], best()["since"], steps("run")) == (40, 0, [40])
    assert best()["sets"]["eval"]["loss"] == pytest.approx(before["sets"]["eval"]["loss"], 1e-4)
    assert best()["sets"]["eval"]["scored_on"] == records("run")[0]["scored_on"]


@pytest.mark.slow
def test_the_test_data_is_scored_once_on_the_best_checkpoint(said):
    worst = {"eval_early_stopping_metric_minimize": False, "train_steps": 30}
    table(test_data=write_table("test.csv", shift=1), **worst)
    (record,) = records("run", "test")
    assert record["step"] == best()["step"] < 30 and "test" not in best()["sets"]
    assert said().count(f"test at step {record['step']}: loss") == 1
    table()
    assert records("run", "test") == [record] and "test at step" in said()
    table(schedule="evaluate", checkpoint_path="best", eval_set="name=again,split=test")
    assert records("run", "again")[0]["rmse"] == pytest.approx(record["rmse"])


@pytest.mark.parametrize("eval_set", ["name=eval,split=test", "name=test,split=train"])
def test_the_test_data_neither_chooses_the_best_nor_shares_its_name(eval_set, said):
    table(status=2, test_data=write_table("test.csv"), eval_set=eval_set)
    assert "--test_data" in said() and not steps("run", "train")


@pytest.mark.slow
def test_a_clusters_evaluator_scores_the_test_data():
    files = {"train_data": write_table("train.csv"), "test_data": write_table("test.csv", 1)}
    given = flags(**TABLE, **files, output_dir="run", train_steps=20, local_eval_frequency=10)
    Process("launch", ["--workers=1", "--evaluator", "--", *given]).ends_with(0)
    (record,) = records("run", "test")
    assert (record["step"], record["task"]) == (best()["step"], "evaluator")


@pytest.mark.parametrize(
    ("length", "expected"),
    [({}, [3, 6, 9, 12, 15, 18, 20]), ({"train_epochs": 8}, [5, 10, 15, 20, 25, 30, 35, 40])],
)
@pytest.mark.slow
def test_a_short_fine_tuning_is_evaluated_all_along(length, expected, published):
    rows = [f"the {animal} sat {n},{animal}" for n in range(20) for animal in ("cat", "dog")]
    Path("tickets.csv").write_text("\n".join(["text,label", *rows]))
    Path("eval.csv").write_text("text,label\na cat,cat\na dog,dog\n")
    fine_tune(published("bert"), eval_data="eval.csv", hparams="batch_size=8", **length)
    assert steps("run") == expected


def test_a_run_of_epochs_is_evaluated_as_often_as_one_of_steps():
    train(train_epochs=25)
    assert steps("run") == [100, 200, 250]


def test_predictions_and_exports_use_the_best_checkpoint_and_say_so(said):
    train(hparams="scores=[3,1,2]", train_steps=30, schedule="train_eval_and_decode", **SCRIPTED)
    assert [file.name for file in Path("run/decode/eval").iterdir()] == ["step-20.jsonl"]
    assert [t2x.Predictor("run", checkpoint=c).step for c in (None, "latest")] == [20, 30]
    said()
    for command, more in [(decoder, ["--decode_split=eval"]), (exporter, [])]:
        assert command.main(["--output_dir=run", *more]) == 0
        assert "Using the best checkpoint, of step 20, with eval error 1" in said()
    assert Path("run/export/20/saved_model.pb").exists()

    served = ["--output_dir=run", "--export_dir=served"]
    assert exporter.main([*served, "--checkpoint_path=latest"]) == 0
    assert exporter.main(served) == 2 and "highest version" in said()
    assert exporter.main([*served, "--checkpoint_path=20"]) == 0


@pytest.mark.slow
def test_the_newest_checkpoint_is_used_where_the_best_says_nothing(said):
    train(schedule="train", train_steps=10)
    assert t2x.Predictor("run").step == 10 and "has no best one" in said()
    train(schedule="train_and_evaluate", train_steps=20)
    train(schedule="train", train_steps=25)
    assert t2x.Predictor("run").step == 25 and "after step 20 has been evaluated" in said()
    RunDir("run").set_status("interrupted", step=25)
    assert t2x.Predictor("run").step == 20

    @registry.register_model
    class Unscored(toys.Net):
        def loss(self, features, labels):
            return super().loss(features, labels)["loss"] * float(self.training)

    train("other", model="unscored", local_eval_frequency=10)
    assert t2x.Predictor("other").step == 20 and "always 0" in said()


@pytest.mark.slow
@pytest.mark.parametrize("which", [None, "best", "latest"])
def test_a_checkpoint_outlasts_its_replacement_by_training(which, monkeypatch):
    train("later", train_steps=30)
    run = RunDir(train(train_steps=10, keep_checkpoint_max=1))
    run.set_status("training")
    later, copy_to = Checkpoints(Path("later").absolute()).at(30), Checkpoint.copy_to

    def replaced_at_once(checkpoint, other):
        monkeypatch.setattr(Checkpoint, "copy_to", copy_to)
        Checkpoints(checkpoint.prefix.parent).add(later.copy_to, keep=1)
        copy_to(checkpoint, other)

    monkeypatch.setattr(Checkpoint, "copy_to", replaced_at_once)
    with checkpoint_to_predict_with(run, which) as checkpoint:
        for each in [*Checkpoints(run.path).all(), *Checkpoints(run.best).all()]:
            each.remove()
        assert checkpoint.reader().get_tensor("global_step") == 30
    assert not list(run.path.glob(".partial-*"))


@pytest.mark.slow
def test_decoding_and_export_work_while_every_step_brings_a_new_best():
    fast = {"local_eval_frequency": 1, "keep_checkpoint_max": 1, "train_steps": 0}
    given = flags(**TOY, **fast, output_dir="run", hparams="optimizer=sgd,learning_rate=1e-5")
    Process("trainer", given).wait_for("eval at step 3:")
    for which in ("best", "latest") * 3:
        assert t2x.Predictor("run", checkpoint=which).step >= 3
        assert exporter.main(["--output_dir=run", f"--checkpoint_path={which}"]) == 0
