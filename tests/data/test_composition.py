"""Composed problems, overrides of the base classes, custom vocabularies and the audit hook."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import warm_python

import t2x
from t2x import data

HPARAMS = t2x.HParams(batch_size=64)
WORDS = ["a", "bc", "cab"]


class Letters(data.GraphVocabulary):
    eos_id, bos_id, pad_id = 0, 1, 2
    tokens = ("</s>", "<s>", "<pad>", "a", "b", "c")

    def encode(self, texts):
        return [[self.tokens.index(letter) for letter in text] for text in texts]

    def detokenize(self, ids):
        return "".join(self.tokens[number] for number in ids)

    def encode_tensor(self, texts):
        return tf.strings.unicode_decode(texts, "UTF-8") - ord("a") + 3

    def detokenize_tensor(self, ids):
        return tf.strings.reduce_join(tf.gather(list(self.tokens), ids), 1)


def pairs(split):
    return ({"inputs": word, "targets": word[::-1], "where": split} for word in WORDS)


def prepared(base=data.ComposedProblem, **members):
    problem = type("Mine", (base,), members)()
    problem.prepare()
    return problem


def composed(**members):
    parts = {
        "source": data.FunctionSource(pairs),
        "encoder": data.Text2TextEncoder(vocabulary=Letters()),
        "batcher": data.TokenBatcher(),
    }
    return prepared(**{**parts, **members})


def text_problem(base=t2x.Text2TextProblem, **members):
    return prepared(base, generate_samples=lambda self, a, b, split: pairs(split), **members)


def first_batch(problem):
    return next(problem.batches("eval", HPARAMS, t2x.InputContext()).as_numpy_iterator())


@pytest.mark.parametrize(
    "create",
    [
        composed,
        lambda: composed(batcher=data.ExampleBatcher()),
        lambda: text_problem(custom_vocabulary=Letters()),
    ],
)
def test_a_vocabulary_s_own_ids_are_used_throughout(create):
    problem = create()
    features, labels = first_batch(problem)
    expected = [[3, 0, 2, 2], [4, 5, 0, 2], [5, 3, 4, 0]]
    assert features["inputs"].tolist() == problem.encode(WORDS)["inputs"].tolist() == expected
    assert problem.count_tokens(features, labels) == 9
    sizes = {"vocab_size": 6, "pad_id": 2, "eos_id": 0, "bos_id": 1}
    assert vars(problem.describe()).items() >= sizes.items()
    assert problem.decode({}, None, np.array([3, 2, 4, 0, 5]))["outputs"] == "ab"
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs, served = problem.serving_inputs(HPARAMS)
        fetches = served["inputs"], problem.serving_outputs({"outputs": served["inputs"]})
        ids, outputs = session.run(fetches, {inputs["inputs"]: WORDS})
    assert ids.tolist() == expected and outputs["outputs"].tolist() == [b"a", b"bc", b"cab"]


def test_a_running_text_is_joined_and_padded_with_the_vocabulary_s_ids():
    features, labels = first_batch(text_problem(t2x.Text2SelfProblem, custom_vocabulary=Letters()))
    assert labels[0, :11].tolist() == [3, 0, 5, 4, 0, 4, 3, 5, 0, 2, 2]
    assert features["previous"][0, :3].tolist() == [0, 3, 0] and (labels[1:] == 2).all()


@pytest.mark.parametrize(("pad_id", "message"), [(0, "pad_id == eos_id"), (6, "pad_id is 6")])
def test_unusable_special_ids_are_refused(pad_id, message):
    with pytest.raises(t2x.UsageError, match=message):
        text_problem(custom_vocabulary=type("Bad", (Letters,), {"pad_id": pad_id})())


def test_a_run_refuses_a_changed_vocabulary():
    assets, changed = text_problem(custom_vocabulary=Letters()).assets, Letters()
    changed.tokens = ("</s>", "<s>", "<pad>", "c", "b", "a")
    problem = text_problem(custom_vocabulary=changed)
    assert problem.assets != assets
    with pytest.raises(t2x.UsageError, match="differ from those"):
        problem.prepare(assets)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"source": pairs}, r"source of Mine.*t2x\.data\.Source"),
        ({"batcher": data.TokenBatcher}, "Give an instance"),
        ({"metrics": data.ClassMetrics()}, "Give a list"),
    ],
)
def test_a_wrong_part_is_named(members, message):
    with pytest.raises(t2x.UsageError, match=message):
        composed(**members)


def test_metrics_are_merged_and_decide_whether_evaluation_predicts():
    problem = composed(metrics=[data.TranslationMetrics(), lambda records: {"n": len(records)}])
    scores = problem.score([{"outputs": "ab", "targets": "ab"}])
    assert scores["n"] == 1 and "bleu" in scores and "bleu_tokenizer" in problem.options
    assert problem.has_metrics and not composed().has_metrics


def test_an_override_of_score_that_calls_super_makes_evaluation_predict():
    class Scored(t2x.Problem):
        def score(self, records):
            scores = super().score(records)
            for record in records:
                scores[record["outputs"]] = 1
            return scores

    assert Scored().has_metrics and not t2x.Problem().has_metrics


def test_a_problem_with_only_batches_has_no_epoch_size():
    endless = type("Endless", (t2x.Problem,), {"batches": lambda *_: tf.data.Dataset.counter()})
    assert endless().count_examples("train", HPARAMS, 1) is None


def test_a_text_problem_s_helper_methods_can_be_overridden():
    class Marked(t2x.Text2TextProblem):
        vocab_type, source, encoder = "word", "en", None  # These two names belong to the user.

        def field(self, sample, name):
            return sample[name].upper()

        def ids(self, texts):
            return [[2, *ids] for ids in super().ids(texts)]

    problem = text_problem(Marked)
    assert "CAB" in problem.vocabulary.tokens
    assert first_batch(problem)[1][:, 0].tolist() == [2, 2, 2]
    assert problem.encode(["A"])["inputs"][0, 0] == 2


def test_an_override_of_examples_changes_batches_and_the_input_spec():
    class Renamed(t2x.RecordProblem):
        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            return [{"x": 1.0, "targets": len(dataset_split)}]

        def examples(self, split, hparams):
            return super().examples(split, hparams).map(lambda f, label: ({"y": f["x"]}, label))

    problem = prepared(Renamed)
    assert list(first_batch(problem)[0]) == list(problem.input_spec(HPARAMS)) == ["y"]


@pytest.mark.parametrize("tracks", [True, False])
def test_tracking_of_opened_files_can_be_turned_off(tracks):
    def samples(split):
        return [
            {"x": len(split) + len(Path("opened").read_text()), "y": next(data.read_lines(read))}
        ]

    (read := Path("read")).write_text("a")
    Path("opened").write_text("a")
    parts = {"source": data.FunctionSource(samples), "encoder": data.IdentityEncoder()}
    names = {Path(n).name for n in composed(**parts, tracks_opened_files=tracks).source_digests()}
    assert names == ({"read", "opened"} if tracks else {"read"})


@pytest.mark.slow
def test_a_built_in_problem_installs_no_audit_hook():
    code = (
        "import sys, t2x; sys.addaudithook = None;"
        "t2x.registry.problem('languagemodel_toy')().prepare()"
    )
    subprocess.run([warm_python(), "-c", code], check=True)
