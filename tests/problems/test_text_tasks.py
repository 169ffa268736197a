"""Pairs, regression, several labels, tagging and mixtures, from files as users have them."""

import collections
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import assert_same, records, train

import t2x
from t2x import metrics
from t2x.data.pipeline.stream import Position, Stream
from t2x.tasks.lookup import make_problem

WORDS = ["ant", "bee", "cat", "dog"]
PAIRS = [(a, b) for a in WORDS for b in WORDS] * 5
ENCODER = {"model": "transformer_encoder", "hparams_set": "transformer_encoder_tiny"}
ENCODER["hparams"] = (
    "hidden_size=16,filter_size=16,num_hidden_layers=1,ema_decay=0,token_dropout=0,"
    "learning_rate_warmup_steps=20,layer_prepostprocess_dropout=0,label_smoothing=0"
)


def samples(problem, text, options="", name="data.csv"):
    Path(name).write_text(text, encoding="utf-8")
    made = make_problem(problem, t2x.DataOptions(train_data=name, problem_options=options))
    found = made.generate_samples("", "", "train")
    return [tuple(v for k, v in sample.items() if k != "where") for sample in found]


@pytest.mark.parametrize(
    "text",
    [
        "id,premise,hypothesis,genre,label\n1,a b,c d,x,no\n2,e f,g h,x,no\n",
        "label;sentence2;sentence1\r\nno;c d;a b\r\nno;g h;e f\r\n",
        "no\ta b\tc d\nno\te f\tg h\n",
        '{"q": "a b", "r": "c d", "label": "no"}\n{"r": "g h", "q": "e f", "label": "no"}\n',
    ],
)
def test_pairs_are_read_by_their_names_or_their_values(text):
    assert samples("classify_pairs", text) == [("a b", "c d", "no"), ("e f", "g h", "no")]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a b,c d,2.5\ne f,g h,4\n", ""),
        ("a b,c d,2.5E+00\ne f,g h,4E+00\n", ""),
        ("a b,c d,\uff12\uff0e\uff15\ne f,g h,4\n", ""),
        ("a b;c d;2,5\ne f;g h;4\n", ""),
        ("text1;text2;score\na b;c d;2,500\ne f;g h;4\n", "decimal=','"),
        ("n,l,r,stars\n7,a b,c d,2.5\n9,e f,g h,4\n", "columns='l,r,stars'"),
    ],
)
def test_scored_pairs_are_read(text, options):
    assert samples("regress_pairs", text, options) == [("a b", "c d", 2.5), ("e f", "g h", 4)]


@pytest.mark.parametrize(
    "text",
    [
        'text,labels\na b,"x, y"\nc d,\n',
        "text,tags\na b,y|x\nc d,\n",
        "text,labels\na b,\"['x', 'y']\"\nc d,[]\n",
        "id,comment_text,x,y\n7,a b,1,1\n8,c d,0,0\n",
        '{"text": "a b", "labels": ["x", "y"]}\n{"text": "c d", "labels": []}\n',
    ],
)
def test_several_labels_are_read(text):
    assert samples("multilabel_text", text) == [("a b", ["x", "y"]), ("c d", [])]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("#\tO\nAda\tB-X\n\t\nhi\tO", ""),
        ("-DOCSTART- -X- O\r\n\r\n# SYM O\r\nAda NNP B-X\r\n\r\n\r\nhi UH O\r\n", ""),
        ("# text = # Ada\n1-2\t#Ada\t_\n1\t#\tO\n2\tAda\tB-X\n\n1\thi\tO\n", "columns='2,3'"),
        (
            '{"tokens": ["#", "Ada"], "ner_tags": [0, 1]}\n{"tokens": ["hi"], "ner_tags": [0]}',
            "tag_names='O,B-X'",
        ),
    ],
)
def test_tagged_words_are_read(text, options):
    expected = [(["#", "Ada"], ["O", "B-X"]), (["hi"], ["O"])]
    assert samples("tag_text", text, options, "data.txt") == expected


@pytest.mark.parametrize(
    ("problem", "text", "message"),
    [
        ("classify_pairs", "text,label\na b,no\nc d,no\n", "cannot tell which column is"),
        ("classify_pairs", "text1,text2,label\na,b,no\nc,d,\n", "line 3: its label is empty"),
        (
            "regress_text",
            "text;score\na b;2,500\n",
            "line 2: the comma in '2,500' of the column 'score' may",
        ),
        ("regress_text", "text,score\na b,1\nc d,high\n", "line 3: 'high' is not a number"),
        ("regress_text", "a b,n/a\nc d,1\ne f,2\n", "line 1: .* a header or an example"),
        ("regress_text", "it was a fine day,about 3\nc d,1\n", "line 1: .* a header or an"),
        ("multilabel_text", '{"text": "a", "labels": [0.9, 0, 0]}', "'0.9'. Give 0 or 1"),
        ("tag_text", "word,tag\n" + "Ada,B-X\nran,O\n" * 4, "one word in each row"),
        ("tag_text", "Ada B-X\nLovelace\n", "line 2: it has the columns"),
        ("tag_text", "1 Ada B-X\n2 ran O\n", "the first column numbers the words"),
        ("tag_text", '{"tokens": ["a", "b"], "tags": ["O"]}', "2 words and 1 tags"),
        ("tag_text", '{"tokens": ["a"], "tags": [3]}', "tag_names"),
    ],
)
def test_an_unclear_file_is_refused(problem, text, message):
    with pytest.raises(t2x.UsageError, match=message):
        samples(problem, text)


def test_an_empty_text_is_reported(said):
    assert samples("regress_pairs", "a b,c d,2\ne f,g h,4\ni j,,3\n")[-1] == ("i j", "", 3)
    assert "1 of 3 rows have an empty text" in said()


def test_an_entity_needs_its_whole_span_and_its_type():
    targets = [["B-A", "I-A", "O", "B-B", "B-B"], ["I-A", "S-B", "B-A", "E-A"]]
    outputs = [["I-A", "I-A", "O", "B-B", "I-B"], ["B-B", "B-B", "B-A", "I-A"]]
    expected = {"entity_precision": 3 / 5, "entity_recall": 3 / 6, "entity_f1": 6 / 11}
    assert metrics.entity_scores(outputs, targets) == {"accuracy": 4 / 9, **expected}


def test_correlations_equal_scipys_with_ties():
    from scipy import stats

    outputs, targets = np.random.default_rng(0).integers(5, size=(2, 40))
    expected = [each(outputs, targets)[0] for each in (stats.pearsonr, stats.spearmanr)]
    assert list(metrics.correlation_scores(outputs, targets).values()) == pytest.approx(expected)


def test_multi_label_scores_count_each_class():
    scores = metrics.multi_label_scores([["a", "b"], [], ["a"]], [["a"], [], ["a", "c"]])
    assert scores == {"micro_f1": 4 / 6, "macro_f1": 1 / 3, "exact_match": 1 / 3}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "row", "metric", "given", "expected"),
    [
        (
            "classify_pairs",
            lambda a, b: {"s1": a, "s2": b, "label": b},
            "accuracy",
            "ant\tcat",
            "cat",
        ),
        (
            "regress_pairs",
            lambda a, b: {"s1": a, "s2": b, "score": 1000 + 100 * WORDS.index(a)},
            "pearson",
            ("cat", "ant"),
            pytest.approx(1200, abs=40),
        ),
        (
            "multilabel_text",
            lambda a, b: {"text": f"{a} {b}", "labels": [a, b]},
            "micro_f1",
            "dog ant",
            ["ant", "dog"],
        ),
        (
            "tag_text",
            lambda a, b: {"tokens": [a, "and", b], "tags": [f"B-{a}", "O", f"B-{b}"]},
            "entity_f1",
            "dog and ant",
            "B-dog O B-ant",
        ),
    ],
)
def test_a_task_is_learned_and_decoded(problem, row, metric, given, expected):
    Path("data.jsonl").write_text("\n".join(json.dumps(row(a, b)) for a, b in PAIRS))
    values = {"problem": problem, "train_data": "data.jsonl", "eval_data": "data.jsonl"}
    train(**ENCODER, **values, train_steps=100, export_saved_model=problem != "regress_pairs")
    assert records("run")[-1][metric] > 0.95
    with t2x.Predictor("run") as predictor:
        assert predictor.predict([given]) == [expected]


def write_mixture(weights=(None, None), **settings):
    Path("corpora").mkdir(exist_ok=True)
    tasks = []
    for (name, size), weight in zip({"big": 160, "small": 10}.items(), weights, strict=True):
        rows = "".join(f"{name} {n},{name}\n" for n in range(size))
        Path(f"corpora/{name}.csv").write_text(f"text,label\n{rows}")
        Path(f"corpora/{name}-dev.csv").write_text(f"text,label\n{name} 0,{name}\n")
        files = {"train_data": f"{name}.csv", "eval_data": f"{name}-dev.csv"}
        tasks.append({"name": name, "problem": "classify_text", "weight": weight, **files})
    Path("corpora/mix.json").write_text(json.dumps({"tasks": tasks, **settings}))
    return t2x.DataOptions(train_data="corpora/mix.json")


@pytest.mark.parametrize(
    ("settings", "counts"),
    [({}, [160, 10]), ({"temperature": 2}, [136, 34]), ({"weights": (1, 4)}, [34, 136])],
)
def test_an_epoch_of_a_mixture_has_each_task_at_its_rate(settings, counts):
    problem = make_problem("mixture", write_mixture(**settings))
    problem.prepare()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        stream = Stream(problem, t2x.HParams(batch_size=999), 1, Position(), t2x.InputContext())
        session.run(stream.initializer)
        labels = collections.Counter(session.run(stream.first.labels))
    assert [labels[0], labels[1]] == counts


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": (1, None)}, "Give a weight to every task"),
        ({"temprature": 2}, "Did you mean 'temperature'"),
        ({"tasks": [{"problem": "dates"}, {"problem": "classify_topics"}]}, "differ in kind"),
        ({"tasks": [{"problem": "classify_table"}]}, "needs text problems"),
        ({"tasks": [{"problem": "dates"}] * 2}, "the same name"),
    ],
)
def test_a_wrong_mixture_is_refused(settings, message):
    with pytest.raises(t2x.UsageError, match=message):
        make_problem("mixture", write_mixture(**settings)).prepare()


@pytest.mark.slow
def test_a_mixture_scores_each_task_resumes_exactly_and_decodes_without_its_file():
    given = {**ENCODER, "problem": "mixture", "train_data": write_mixture(temperature=5).train_data}
    given["hparams"] += ",batch_size=200"
    train("whole", **given, train_steps=30, eval_early_stopping_metric="small/accuracy")
    for length in (7, 30):
        train(**given, train_steps=length, schedule="train")
    assert_same("run", "whole")
    total, big, small = (records("whole", name)[-1] for name in ("eval", "big", "small"))
    assert big["loss"] != small["loss"] and small["accuracy"] == 1
    assert total["loss"] == pytest.approx((big["loss"] + small["loss"]) / 2, rel=1e-4)
    Path("corpora/mix.json").unlink()
    with t2x.Predictor("run") as predictor:
        assert predictor.predict(["small 3", "big 3"]) == ["small", "big"]


def prepared(problem, text, options="vocab_type=word", name="data.csv"):
    Path(name).write_text(text, encoding="utf-8")
    made = make_problem(problem, t2x.DataOptions(train_data=name, problem_options=options))
    made.prepare()
    return made


@pytest.mark.parametrize(
    "labels", ["[1.0, 0.0, 1.0]", "[true, false, true]", '"1 0 1"', '"[1. 0. 1.]"']
)
def test_a_multi_hot_list_has_a_class_for_each_position(labels):
    assert samples("multilabel_text", f'{{"text": "a", "labels": {labels}}}') == [("a", ["0", "2"])]


def test_labels_with_an_unknown_separator_are_not_taken_for_one_class():
    with pytest.raises(t2x.UsageError, match="'x/y' looks like several"):
        prepared("multilabel_text", "text,labels\na,x\nb,y\nc,x/y\n")


@pytest.mark.parametrize("form", ["{}-{}", "{}_{}", "{1}-{0}"])
@pytest.mark.parametrize("letters", ["BIII", "BIES", "BILU", "BMES", "BMEW", "bmes", "IIEE"])
def test_every_common_scheme_gives_the_same_scores(form, letters):
    begin, inside, end, single = (form.format(letter, "LOC") for letter in letters)
    targets, outputs = [[begin, inside, end, "O", single]], [["O", begin, end, "O", single]]
    assert metrics.entity_scores(outputs, targets)["entity_f1"] == 0.5


def test_parts_of_speech_are_no_entities_and_an_unknown_scheme_is_refused():
    assert list(metrics.entity_scores([["NOUN", "S", "X"]], [["NOUN", "S", "X"]])) == ["accuracy"]
    with pytest.raises(t2x.UsageError, match="The tags C-PER follow no scheme"):
        prepared("tag_text", "".join(f"a{n} B-PER\nb C-PER\nc O\n\n" for n in range(9)))


def test_conll_u_needs_no_option_and_is_decoded_by_the_sentence():
    words = "1\tAda\t_\tPROPN\t_\t_\t2\tnsubj\t_\t_\n2\tran{}\t_\tVERB\t_\t_\t0\troot\t_\t_\n\n"
    made = prepared(
        "tag_text", "".join(f"# note\n#x\n{words.format(n)}" for n in range(9)), name="a.conllu"
    )
    assert made.describe().num_classes == 2
    Path("words.txt").write_text("Ada\nran0\n\nAda\nran1\n")
    Path("lines.txt").write_text("Ada ran0\nAda ran1\n\nAda ran1\nAda ran1\n")
    Path("a.tsv").write_text("id\ttext\n1\tAda ran0\n2\tAda ran1\n")
    for name in ("a.conllu", "words.txt", "lines.txt", "a.tsv"):
        found = [
            each if isinstance(each, list) else (each or "").split()
            for each in made.read_inputs(Path(name))
        ]
        assert found[:2] == [["Ada", "ran0"], ["Ada", "ran1"]]
    assert made.input_reader().references(Path("a.conllu")) == ["PROPN VERB"] * 9


@pytest.mark.parametrize(
    ("problem", "header"), [("classify_text", "text,label"), ("translate_text", "source,target")]
)
def test_long_inputs_with_short_answers_are_cut_and_counted(problem, header, said):
    rows = (f"w{n} {'long ' * 20 * (n % 2)},{'ab'[n % 2]}\n" for n in range(40))
    made, hparams = prepared(problem, f"{header}\n{''.join(rows)}"), t2x.HParams(max_length=8)
    assert made.count_examples("train", hparams, 1) == 32 and "train inputs to 8 tokens" in said()
    context = t2x.InputContext(tf.constant(1, tf.int64), tf.constant(0))
    batches = [
        features["inputs"].numpy() for features, _ in made.batches("train", hparams, context)
    ]
    assert sum(map(len, batches)) == 32 and max(each.shape[1] for each in batches) == 8
    assert all(np.trim_zeros(row)[-1] == 1 for each in batches for row in each)


def test_the_limit_on_outputs_suits_the_training_targets():
    rows = "".join(f"w{n}\t{'x ' * 100}\n" for n in range(20))
    assert prepared("translate_text", rows).decode_defaults()["extra_length"] > 100


def test_large_scores_keep_their_differences():
    made = prepared(
        "regress_text", "text,score\n" + "".join(f"w{n},{1_700_000_000 + n}\n" for n in range(20))
    )
    (record,) = made.encode_samples([{"inputs": "w1", "label": 1_700_000_001}], "train")
    decoded = made.decode({"inputs": []}, None, np.float32(record["targets"]))
    assert decoded["outputs"] == pytest.approx(1_700_000_001, abs=1e-3)


@pytest.mark.parametrize(
    "text",
    ["Kommentar,Urteil\n{1},{2}", "comment,author,label\n{1},someone {0},{2}", "{0},{1},{2}"],
)
@pytest.mark.parametrize("problem", ["classify_text", "multilabel_text"])
def test_all_problems_choose_columns_alike(problem, text):
    *header, row = text.split("\n")
    rows = [row.format(n, f"it was day {n}", ["neg", "pos"][n % 2]) for n in range(12)]
    first = samples(problem, "\n".join(header + rows))[0]
    assert first in [("it was day 0", "neg"), ("it was day 0", ["neg"])]


@pytest.mark.parametrize(
    ("problem", "text", "first"),
    [
        ("multilabel_text", 'text,labels\na,"[1, 0, 1]"\nb,"[0, 1, 0]"\n', ["0", "2"]),
        ("multilabel_text", "text,p,q\na,1,1\nb,0,1\n", ["p", "q"]),
        ("regress_text", "text;score\na;1,148\nb;2,5\n", 1.148),
    ],
)
def test_a_reference_is_read_as_the_labels_of_training_are(problem, text, first):
    more = "".join(f"{word}{row}\n" for word in "cdefgh" for row in text.split("\n")[1:3])
    made = prepared(problem, text + more)
    assert made.input_reader().references(Path("data.csv"))[0] == first
