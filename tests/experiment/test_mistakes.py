"""Mistakes surface before the first step, and a bad day ends in one clear message."""

import errno
from pathlib import Path

import gin
import pytest
import tensorflow as tf
import toys
from support import LIGHT_TEXT, TEXT, Process, flags, steps, train, weights

import t2x
from t2x import registry
from t2x.cli import decoder, exporter, report, trainer
from t2x.run_dir.best import lower_is_better
from t2x.run_dir.metrics import MetricsFile, RunMetrics
from t2x.run_dir.recorder import Recorder
from t2x.system import storage


@pytest.mark.parametrize(
    ("given", "offer"),
    [
        ({"learning_rate": 0.1}, "--hparams=learning_rate=0.1"),
        ({"hparams": "learning_rate_constant=-1"}, "must be a number, 0 or more"),
        ({"hidden_size": 3}, "--hparams=hidden_size=3"),
        ({"beam_size": 1}, "--decode_hparams=beam_size=1"),
        ({"tmp_dir": "gs://bucket/data"}, "--tmp_dir: gs://bucket/data is a URL"),
        ({"warm_start_from": "s3:/bucket/run"}, "with two slashes"),
        ({"eval_early_stopping_metric": "top_accuracy"}, "Did you mean 'accuracy'"),
        ({"eval_early_stopping_metric": "neg_log_likelihood"}, "metric_minimize"),
        ({"problem": "reversed"}, "Unknown feature 'x'"),
        ({**TEXT, "problem": "languagemodel_toy"}, "transformer_lm"),
        ({**TEXT, "problem": "classify_topics"}, "labels of rank 2"),
        ({**TEXT, "model": "transformer_lm"}, "previous of rank 2"),
    ],
)
def test_a_mistake_is_refused_before_the_first_step(given, offer, said):
    train(status=2, **given)
    assert offer in said().splitlines()[-1]
    assert not toys.SEEN and not steps("run", "train") and not list(Path().glob("*:"))


@pytest.mark.slow
def test_a_mistyped_score_of_decoded_text_is_refused_before_the_first_step(said):
    given = {"eval_early_stopping_metric_minimize": False, "decode_hparams": "max_length=2"}
    train(status=2, **LIGHT_TEXT, **given, eval_early_stopping_metric="blue")
    assert "Did you mean 'bleu'" in said() and not steps("run", "train")


def test_variables_that_only_prediction_has_are_refused_before_the_first_step(said):
    @registry.register_model
    class Renamed(toys.Net):
        def predict(self, features):
            extra = 1.0 if self.mode != "infer" else tf.compat.v1.get_variable("extra", [])
            return super().predict(features) * extra

    train(status=2, model="renamed", schedule="train")
    assert "for prediction" in said() and not toys.SEEN


@pytest.mark.slow
def test_a_url_that_has_lost_a_slash_is_refused(text_run, said):
    assert exporter.main([f"--output_dir={text_run}", "--export_dir=s3:/bucket/models"]) == 2
    assert "is a URL" in said() and not list(Path().iterdir())


@pytest.mark.parametrize(
    ("name", "lower"),
    [
        *(("dice_loss", True), ("f1_error_page", False), ("neg_mean_squared_error", False)),
        *(("neg_log_likelihood", None), ("neg_loss", None), ("negative_accuracy", None)),
        *(("error_recall", None), ("accuracy_drop", None), ("false_match_rate", None)),
    ],
)
def test_a_direction_is_taken_only_from_a_name_that_settles_it(name, lower):
    assert lower_is_better(name) is lower


@pytest.mark.slow
@pytest.mark.parametrize("content", ["", "[]"])
def test_a_run_resumes_without_its_status_and_keeps_its_best(content):
    given = {"hparams": "scores=[3,1,2]", "eval_early_stopping_metric": "error"}
    train(local_eval_frequency=10, **given)
    for name in ("status.json", "best/best.json"):
        Path("run", name).write_text(content)
    assert report.main(["run"]) == 0
    train(train_steps=30, **given)
    assert steps("run") == [10, 20, 30] and weights("run", "best")["global_step"] == 20


def test_a_line_of_metrics_that_is_no_record_is_named_and_kept(said):
    train(train_steps=5)
    with Path("run/metrics/chief.jsonl").open("a") as file:
        file.write('[1, 2]\n{"note": "mine"}\n{"step": 9')
    train(train_steps=10)
    assert said().count("not a JSON object with step, set and time: '[1, 2]'") == 1
    assert steps("run") == [5, 10] and '"mine"' in Path("run/metrics/chief.jsonl").read_text()


def test_an_evaluation_neither_rewrites_nor_parses_the_training_lines(monkeypatch):
    recorder, reader = Recorder(Path("run"), "chief"), RunMetrics(Path("run"))
    for step in range(50):
        recorder.metrics.append(step, "train", {"loss": 1.0})
    inode, parsed, parse = recorder.metrics.path.stat().st_ino, [], MetricsFile._parse
    monkeypatch.setattr(
        MetricsFile, "_parse", lambda s, line: parsed.append(line) or parse(s, line)
    )
    for step in (50, 60):
        recorder.record(step, "eval", {"loss": 2.0})
        assert reader.evaluations()[-1]["step"] == step
    assert recorder.metrics.path.stat().st_ino == inode and len(parsed) == 3
    recorder.record(50, "eval", {"loss": 3.0})
    assert [(r["step"], r["loss"]) for r in reader.evaluations()] == [(50, 3.0), (60, 2.0)]


@pytest.mark.parametrize(
    ("number", "status", "words"),
    [(errno.ENOSPC, 1, "The disk is full"), (errno.EROFS, 2, "Change its permissions")],
)
def test_a_disk_that_cannot_be_written_gives_one_message(number, status, words, monkeypatch, said):
    def fail(path):
        raise OSError(number, "cannot write", str(path))

    monkeypatch.setattr(storage, "sync", fail)
    train(status=status, **LIGHT_TEXT)
    assert words in said().splitlines()[-1]


@pytest.mark.slow
def test_a_full_disk_under_the_decoders_output_gives_one_message(text_run):
    given = flags(output_dir=text_run, decode_split="eval", decode_to_file="/dev/full")
    output = Process("decoder", given).ends_with(1)
    assert "The disk is full" in output and "Traceback" not in output


def test_a_users_decode_file_is_refused_before_training(said):
    Path("out.txt").write_text("mine")
    train(status=2, schedule="train_eval_and_decode", decode_to_file="out.txt")
    assert "out.txt" in said() and not toys.SEEN
    assert decoder.main(["--output_dir=run"]) == 2


def test_the_time_left_is_not_estimated_from_the_first_steps(said):
    train(log_step_count_steps=10)
    lines = {line.split()[1]: line for line in said().splitlines() if line.startswith("step ")}
    assert [step for step, line in lines.items() if line.endswith(" left")] == ["10"]


@pytest.mark.slow
def test_a_resume_says_which_training_files_have_changed(said):
    rows = "source\ttarget\n" + "".join(f"a {n}\tb {n}\n" for n in range(30))
    Path("part-1.tsv").write_text(rows)
    text = {**LIGHT_TEXT, "problem": "translate_text", "problem_options": "vocab_type=character"}
    train(**text, train_data="part-*.tsv", schedule="train", train_steps=1)
    assert trainer.main(["--output_dir=run", "--schedule=train", "--train_steps=2"]) == 0
    assert "not an exact resume" not in said()
    Path("part-1.tsv").write_text(rows + "a\tb\n")
    Path("part-2.tsv").write_text(rows)
    assert trainer.main(["--output_dir=run", "--schedule=train", "--train_steps=3"]) == 0
    log = said()
    assert "part-1.tsv has changed" in log and "part-2.tsv is new" in log


PROJECT = """
import gin, tensorflow as tf, t2x
import twin_constants

@gin.configurable
def twin_offset(value=0.0):
    return value

@t2x.registry.register_problem
class TwinProblem(t2x.Problem):
    def examples(self, split, hparams):
        return tf.data.Dataset.from_tensor_slices(([0.0, 1.0], [0.0, 1.0]))

    def decode(self, features, label, prediction):
        return {"outputs": [float(prediction), twin_offset()]}

@t2x.registry.register_model
class TwinModel(t2x.Model):
    def loss(self, features, labels):
        return tf.compat.v1.get_variable("w", []) ** 2

    def predict(self, features):
        return features + twin_constants.SHIFT + twin_offset()
"""


@pytest.mark.slow
def test_predictors_in_one_process_each_use_their_own_code_and_bindings():
    for name, shift, binding in [("a", 10, "twin_offset.value = 1.0"), ("b", 20, None)]:
        Path(name).mkdir()
        Path(name, "twin_models.py").write_text(PROJECT)
        Path(name, "twin_constants.py").write_text(f"SHIFT = {shift}")
        given = {
            "model": "twin_model",
            "hparams_set": "transformer_tiny",
            "problem": "twin_problem",
        }
        arguments = flags(**given, usr_dir=name, gin_param=binding, output_dir=f"run-{name}")
        Process("trainer", [*arguments, "--train_steps=1", "--hparams=ema_decay=0"]).ends_with(0)
    predictors = [t2x.Predictor(f"run-{name}") for name in "abab"]
    assert [each.predict([0.0])[0] for each in predictors] == [[11, 1], [20, 0]] * 2
    assert gin.config_str() == ""
