"""embed_text learns from pairs, scored pairs and triplets, and summarize_text reports ROUGE."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from rouge_score.rouge_scorer import RougeScorer
from support import records, train

import t2x
from t2x.metrics.retrieval import recall_scores
from t2x.metrics.rouge import rouge_scores
from t2x.tasks.lookup import make_problem

WORDS = ["red", "green", "blue", "black", "white", "brown"]


def prepared(name, text, options=""):
    Path("a.csv").write_text(text)
    data = t2x.DataOptions(
        train_data="a.csv", eval_data="a.csv", problem_options=f"vocab_type=word{options}"
    )
    problem = make_problem(name, data)
    problem.prepare()
    return problem


def rows(header, form):
    lines = [
        form.format(a=a, b=b, n=n) for n, (a, b) in enumerate(zip(WORDS, WORDS[::-1], strict=True))
    ]
    return "\n".join([header] * bool(header) + lines)


@pytest.mark.parametrize(
    ("header", "form", "options", "third"),
    [
        ("anchor,positive", "the {a},a {b}", "", None),
        ("id,question,reply", "q{n},the {a},a {b}", "", None),
        ("positive,anchor,year", "a {b},the {a},201{n}", "", None),
        ("", "the {a},a {b},{n}.5", "", "label"),
        ("score,sentence1,sentence2", "{n},the {a},a {b}", "", "label"),
        ("negative,anchor,positive", "no {a},the {a},a {b}", "", "negative_inputs"),
        ("", "the {a},a {b},no {a}", ",columns='1,2,3'", "negative_inputs"),
    ],
)
def test_the_columns_show_the_kind_of_data(header, form, options, third):
    first, *_ = prepared("embed_text", rows(header, form), options).generate_samples(
        "", "", "train"
    )
    assert (first.pop("inputs"), first.pop("second_inputs")) == ("the red", "a brown")
    assert first.keys() - {"where"} == {third} - {None}


@pytest.mark.parametrize(
    ("header", "form", "words"),
    [
        ("", "the {a},a {b},no {a}", "pairs, scored pairs or triplets"),
        ("s1,s2,label", "{a},{b},1", "Every"),
        ("premise,hypothesis,label", "{a},{b},{n}", "NLI"),
    ],
)
def test_unclear_data_is_refused(header, form, words):
    with pytest.raises(t2x.UsageError, match=words):
        prepared("embed_text", rows(header, form))


def test_a_copy_in_the_batch_is_no_negative():
    head = t2x.layers.TaskHead("head", 3, t2x.Description(task="embedding"))
    x, y, z = np.eye(3, dtype=np.float32)
    # The first two rows share their anchor, and the last two their second text.
    vectors = tf.constant(np.array([[x, x, y], [x + z, x + y, x + y]]))

    def losses(*hashes):
        return head.losses(vectors, tf.constant([[np.nan, *each] for each in hashes], tf.float64))[
            "loss"
        ]

    assert np.max(losses([1, 2], [1, 3], [4, 3])) < 1e-5
    assert np.min(losses([1, 2], [5, 3], [4, 6])) > 0.69


@pytest.mark.slow
def test_a_mixture_of_triplets_and_pairs_is_evaluated_on_scored_pairs():
    Path("a.csv").write_text(rows("anchor,positive,negative", "the {a},a {b},no {a}"))
    Path("b.csv").write_text(rows("anchor,positive", "{a},{b} {n}"))
    Path("c.csv").write_text(rows("", "an {a},a {b},{n}"))
    tasks = [
        {"problem": "embed_text", "name": n, "train_data": f"{n}.csv", "eval_data": "c.csv"}
        for n in "ab"
    ]
    Path("mix.json").write_text(json.dumps({"tasks": tasks}))
    given = {
        "model": "transformer_encoder",
        "hparams_set": "transformer_encoder_tiny",
        "train_steps": 2,
    }
    train(problem="mixture", train_data="mix.json", hparams="num_hidden_layers=1", **given)
    assert -1 <= records("run")[-1]["spearman"] <= 1
    assert json.loads(Path("run/best/best.json").read_text())["metric"] == "spearman"


def test_recall_counts_each_answer_and_loses_ties():
    candidates, query = np.array([[3.0], [2], [2], *[[1]] * 6, [0]]), np.ones(1)
    scores = recall_scores([query] * 3, candidates, [[1], [0, 9], [2, 1]], [0, None, 0])
    assert scores == pytest.approx(
        {"recall_at_1": 1 / 3, "recall_at_5": 2.5 / 3, "recall_at_10": 1}
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "form", "metric"),
    [
        ("anchor,positive,negative", "the {a},a y{n},no {a}", "recall_at_1"),
        ("text1,text2,score", "the {a},a {b},{n}00", "spearman"),
    ],
)
def test_embeddings_are_learned_and_exported(header, form, metric):
    Path("a.csv").write_text(rows(header, form))
    given = {
        "model": "transformer_encoder",
        "hparams_set": "transformer_encoder_tiny",
        "train_steps": 150,
    }
    given |= {
        "hparams": "hidden_size=16,filter_size=16,num_hidden_layers=1,ema_decay=0,"
        "token_dropout=0,learning_rate_schedule=constant,learning_rate=0.01"
    }
    train(
        problem="embed_text",
        train_data="a.csv",
        eval_data="a.csv",
        problem_options="vocab_type=word",
        **given,
    )
    assert records("run")[-1][metric] == pytest.approx(1)
    with t2x.Predictor("run") as predictor:
        first, second = predictor.predict_records(
            [{"id": 1, "text": "the red"}, {"id": 2, "text": "a"}]
        )
        assert list(first) == ["id", "text", "outputs"]
        np.testing.assert_allclose(predictor.predict(Path("a.csv"))[0], first["outputs"], atol=1e-5)
    serve = tf.saved_model.load(t2x.export_run("run")).signatures["serving_default"]
    found = serve(inputs=tf.constant(["the red", "a"]))["outputs"]
    np.testing.assert_allclose(found, [first["outputs"], second["outputs"]], atol=1e-5)


@pytest.mark.parametrize(
    "header", ["highlights,id,article", "summary,title,text", "abstract,id,document"]
)
def test_a_summary_and_its_document_are_found(header):
    problem = prepared("summarize_text", rows(header, "{a},t{n},the {a} is not {b}"))
    first, *_ = problem.generate_samples("", "", "train")
    assert (first["inputs"], first["targets"]) == ("the red is not brown", "red")
    assert problem.score([{"outputs": "a red", "targets": "red"}])["rouge1"] == pytest.approx(
        200 / 3
    )


def test_rouge_is_the_librarys_on_english_and_sees_other_scripts():
    output, target = "The cat's 3.5 mats, on_top!", "on top of the cat 5 mats"
    expected = RougeScorer(["rouge1", "rouge2", "rougeL"]).score(target, output)
    assert rouge_scores([output], [target]) == {k: 100 * v.fmeasure for k, v in expected.items()}
    assert rouge_scores(["猫が好き", "кот спит"], ["猫が嫌い", "Кот ест"])["rouge1"] == 50
