"""Class weights, decision thresholds, and settings for groups of variables."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import records, train, weights

import t2x
from t2x import registry
from t2x.data.thresholds import Rule, Thresholds
from t2x.errors import RunError, UsageError
from t2x.metrics.examples import Examples


@registry.register_model
class Prior(t2x.Model):
    """Learns only how common each class is."""

    def build(self):
        self.logits = tf.Variable(tf.zeros([self.description.num_classes]), name="logits")

    def loss(self, features, labels):
        return -tf.gather(tf.nn.log_softmax(self.logits), labels)


def write_frauds(name, rows, seed):
    rng = np.random.default_rng(seed)
    is_fraud = np.arange(rows) % 10 == 0
    amounts = rng.normal(size=rows) + 1.5 * is_fraud
    lines = [f"{x:.4f},{'fraud' if y else 'fine'}" for x, y in zip(amounts, is_fraud, strict=True)]
    Path(name).write_text("\n".join(["amount,label", *lines]) + "\n")
    return amounts, is_fraud


FRAUDS = {"problem": "classify_table", "train_data": "train.csv", "eval_data": "eval.csv"}


@pytest.mark.parametrize(("given", "share"), [("balanced", 0.5), ("'fraud:3'", 0.25)])
def test_class_weights_move_the_optimum_and_leave_evaluation_alone(given, share):
    write_frauds("train.csv", 200, 0), write_frauds("eval.csv", 100, 1)
    hparams = f"class_weights={given},batch_size=200,learning_rate=0.1"
    train(model="prior", hparams=hparams, train_steps=150, local_eval_frequency=0, **FRAUDS)
    learned = np.sort(tf.nn.softmax(weights("run")["logits"]))
    assert learned[0] == pytest.approx(share, abs=0.01)
    unweighted = -0.1 * np.log(share) - 0.9 * np.log(1 - share)
    assert records("run")[-1]["loss"] == pytest.approx(unweighted, abs=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hparams": "class_weights='frauds:3'", **FRAUDS}, "fraud"),
        ({"hparams": "class_weights=[1,2,3]", **FRAUDS}, "a list of 2 numbers"),
        ({"hparams": "class_weights=balanced"}, "has no classes"),
        ({"decision_threshold": "f1"}, "classifies whole examples"),
        ({"decision_threshold": "90%", **FRAUDS}, "Give f1"),
        ({"hparams": "variable_groups=['out: dropout=0.1']"}, "Give a pattern"),
        ({"hparams": "variable_groups=['nothing: learning_rate=1']"}, "matches no variable"),
    ],
)
def test_a_lever_that_cannot_apply_is_refused(options, cause, said):
    write_frauds("train.csv", 200, 0), write_frauds("eval.csv", 100, 1)
    train(model="prior" if "problem" in options else "net", status=2, **options)
    assert cause in said()


@pytest.mark.slow
def test_a_threshold_is_chosen_on_the_eval_set_and_kept_in_the_run_and_its_export(said):
    write_frauds("train.csv", 400, 0)
    (seen, is_fraud), (amounts, _) = (
        write_frauds("eval.csv", 200, 1),
        write_frauds("test.csv", 200, 2),
    )
    given = {**FRAUDS, "model": "wide_deep", "hparams_set": "wide_deep_base", "train_steps": 40}
    train(**given, test_data="test.csv", decision_threshold="recall=0.8", export_saved_model=True)
    assert "The threshold of 'fraud' is" in said()
    least = json.loads(Path("run/thresholds.json").read_text())["fraud"]
    with t2x.Predictor("run") as predictor:
        held_out, tested = (
            predictor.predict_records([{"amount": round(x, 4)} for x in each])
            for each in (seen, amounts)
        )
    flagged = np.array([each["outputs"] == "fraud" for each in held_out])
    assert flagged[is_fraud].mean() >= 0.8 and least < 0.5
    outputs = [each["outputs"] for each in tested]
    assert outputs == ["fraud" if r["probabilities"]["fraud"] >= least else "fine" for r in tested]
    assert outputs == [row["outputs"] for row in Examples.load(Path("run"), "test").rows]
    (export,) = Path("run/export/best").glob("[0-9]*")
    served = tf.saved_model.load(str(export)).signatures["serving_default"]
    answers = served(amount=tf.constant(amounts.round(4), tf.float32))["outputs"]
    assert [each.decode() for each in answers.numpy()] == outputs


def test_each_rule_gives_its_threshold():
    scores, truths = [0.9, 0.8, 0.6, 0.4, 0.3, 0.1, 0.1], "bbabaaa"
    rows = [
        {"probabilities": {"a": 1 - p, "b": p}, "targets": name}
        for p, name in zip(scores, truths, strict=True)
    ]
    for rule, least in [("f1", 0.35), ("precision=0.9", 0.7), ("recall=0.6", 0.7), ("0.2", 0.2)]:
        assert Rule.parse(rule, "b").choose(rows).by_class == {"b": pytest.approx(least)}
    with pytest.raises(RunError, match="No threshold"):
        Rule.parse("precision=0.9", "b").choose([{**rows[0], "targets": "a"}, *rows[1:]])
    with pytest.raises(UsageError, match="probabilities"):
        Rule.parse("f1", "").choose([{"targets": "a"}])
    several = {"probabilities": {"a": 0.6, "b": 0.3, "c": 0.7}, "outputs": ["a", "c"]}
    assert Thresholds({"a": 0.7, "b": 0.2}).applied_to(several)["outputs"] == ["b", "c"]


def test_each_group_of_variables_has_its_own_rate_and_optimizer():
    def after_a_step(name, hparams):
        return weights(train(name, hparams=hparams, train_steps=1, schedule="train"))

    groups = "['^out/: optimizer=sgd,learning_rate=0.5', 'bias: learning_rate=0.1']"
    mixed = after_a_step("mixed", f"variable_groups={groups}")
    for name, hparams in [
        ("out/bias", "optimizer=sgd,learning_rate=0.5"),
        ("hidden/bias", "learning_rate=0.1"),
        ("hidden/kernel", None),
    ]:
        np.testing.assert_array_equal(
            mixed[name], after_a_step(name[:8].replace("/", ""), hparams)[name]
        )
    assert "hidden/kernel/Adam" in mixed and "out/kernel/Adam" not in mixed


def test_the_head_can_learn_faster_than_the_rest():
    @registry.register_model
    class Headed(t2x.Model):
        def loss(self, features, labels):
            return sum(tf.Variable(0.0, name=name) for name in ("body", "classes/bias"))

    train(
        model="headed", hparams="optimizer=sgd,head_rate_factor=5", train_steps=1, schedule="train"
    )
    assert [weights("run")[name] for name in ("body", "classes/bias")] == pytest.approx(
        [-0.02, -0.1]
    )


def test_muon_leaves_the_output_layer_to_adam():
    slots = weights(train(hparams="optimizer=muon", train_steps=1, schedule="train"))
    assert "hidden/kernel/Muon" in slots and "out/kernel/Muon" not in slots
