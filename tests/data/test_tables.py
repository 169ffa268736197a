"""Reads tables of numeric and categorical columns, and says what is unclear about them."""

import gzip
import json
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import t2x
from t2x import registry
from t2x.metrics.classification import roc_auc
from t2x.tasks.tables.profile import Profile

ROWS = [
    {"age": 30, "city": "Oslo", "pay": 1234.5, "label": "no"},
    {"age": None, "city": "Rome", "pay": -2.25, "label": "yes"},
    {"age": 41, "city": None, "pay": None, "label": "no"},
] * 4
PLAIN = "30,Oslo,1234.5,no\n,Rome,-2.25,yes\n41,,,no\n" * 4
HEADER = "age,city,pay,label\n"
NAMED = "column_names='age,city,pay,label'"


def prepared(content, options="", name="classify_table", **files):
    Path("table").write_bytes(content.encode() if isinstance(content, str) else content)
    data = t2x.DataOptions(data_dir="data", train_data="table", problem_options=options, **files)
    problem = registry.problem(name)(data)
    problem.prepare()
    return problem


def parquet():
    pq.write_table(pa.Table.from_pylist(ROWS), "made")
    return Path("made").read_bytes()


def tfrecord(compression=""):
    with tf.io.TFRecordWriter("made", compression) as writer:
        for row in ROWS:
            example = tf.train.Example()
            for name, value in row.items():
                kind = {int: "int64_list", float: "float_list", str: "bytes_list"}.get(type(value))
                if kind:
                    values = getattr(example.features.feature[name], kind).value
                    values.append(value.encode() if isinstance(value, str) else value)
            writer.write(example.SerializeToString())
    return Path("made").read_bytes()


FORMS = {
    "csv": lambda: HEADER + PLAIN,
    "markers": lambda: HEADER + "30, Oslo, 1234.5, no\n?, Rome, -2.25, yes\n41, NA, nan, no\n" * 4,
    "title": lambda: gzip.compress(f"Staff\n\n{HEADER}{PLAIN}".encode("utf-16")),
    "commas": lambda: "age;city;pay;label\n" + "30;Oslo;1.234,5;no\n;Rome;-2,25;yes\n41;;;no\n" * 4,
    "currency": lambda: HEADER + PLAIN.replace("1234.5", '"$1,234.50"'),
    "jsonl": lambda: "".join(f"{json.dumps(row)}\n" for row in ROWS),
    "parquet": parquet,
    "tfrecord": tfrecord,
    "gzipped tfrecord": lambda: tfrecord("GZIP"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_features(form):
    problem = prepared(FORMS[form]())
    features = problem.encode(list(problem.read_inputs(Path("table"))))
    assert features.keys() == {"age", "city", "pay"}
    np.testing.assert_array_equal(features["age"], [30, math.nan, 41] * 4)
    np.testing.assert_array_equal(features["pay"], [1234.5, -2.25, math.nan] * 4)
    assert list(features["city"]) == ["Oslo", "Rome", ""] * 4


def test_the_summary_describes_each_column():
    rows = [f"{n},0{n % 2}1,{n / 2},{'?' if n % 4 else 'a'},{n % 2}\n" for n in range(1, 21)]
    Path("eval").write_text(rows[0])
    overview = prepared("id,area,size,kind,target\n" + "".join(rows), eval_data="eval").overview()
    assert {title.strip(): line for title, line in list(overview.items())[:5]} == {
        "Label": "target",
        "id": "ignored; because nearly every row has a different value, as ids do",
        "area": "categorical, 2 values: '011', '001'; because it has codes such as 011",
        "size": "numeric, 0.5 to 10, mean 5.25",
        "kind": "categorical, 1 value: 'a'; 15 missing",
    }


def test_many_values_that_repeat_only_late_in_the_file_are_not_taken_for_row_ids():
    repeating, unique = Profile(10), Profile(10)
    for row in range(22_000):
        repeating.add(f"user {row % 11_000}", "")
        unique.add(f"order {row}", "")
    assert repeating.distinct == pytest.approx(11_000, 0.05) and len(unique.counts) <= 10_000
    assert unique.is_unique and not repeating.is_unique


def test_a_table_without_a_header_takes_its_last_column_and_another_splits_spelling():
    Path("eval").write_text(PLAIN.replace("no\n", "no.\n"))
    problem = prepared(PLAIN, eval_data="eval")
    assert problem.sizes() == {"train": 12, "eval": 12} and problem.describe().num_classes == 2
    assert problem.overview()["Label"].startswith("column_4, because it is the last column")


QUESTIONS = [
    (HEADER.replace("label", "left") + PLAIN, "which column is the label", "label=left"),
    (HEADER + PLAIN + "old,Oslo,1,no\n" * 2, "line 14: 'old' is not a number", "missing=old"),
    (HEADER + PLAIN + "1,Oslo,1,\n", "line 14: the label 'label'", "skip_unlabelled=true"),
    ("pay;label\n" + "1,234;a\n2,500;b\n" * 4, "decimals or thousands", "decimal=','"),
    ("".join(f"a{n},b{n % 2}{'x' * (not n)}\n" for n in range(7)), "a header or", "header=true"),
    ('{"x": 1, "v": [1, 2], "y": 0}\n{"x": 2, "v": [3, 4], "y": 1}\n' * 3, "a list", "ignore=v"),
]


@pytest.mark.parametrize(("content", "question", "answer"), QUESTIONS, ids=lambda text: text[:12])
def test_an_unclear_table_stops_until_an_option_settles_it(content, question, answer):
    with pytest.raises(t2x.UsageError, match=question) as error:
        prepared(content)
    assert answer.partition("=")[0] in str(error.value)
    prepared(content, f"{answer},label=2" if answer == "header=true" else answer)


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (HEADER + PLAIN + "1,Oslo,no\n", "", "line 14: it has 3 cells split by ',', not 4"),
        (HEADER + PLAIN, "ignore=citty", "city"),
        (PLAIN, "column_names='a,b'", "has 4 columns"),
        ("x,label\n" + "".join(f"{n % 3},{n}.5\n" for n in range(40)), "", "regress_table"),
    ],
    ids=["short row", "unknown column", "too few names", "numeric label"],
)
def test_a_broken_table_is_refused(content, options, words):
    with pytest.raises(t2x.UsageError, match=words):
        prepared(content, options)


def test_a_damaged_tfrecord_file_is_refused():
    with pytest.raises(t2x.UsageError, match="record 12: it is damaged"):
        prepared(tfrecord()[:-3])


def test_a_file_to_decode_may_reorder_the_columns_but_not_lack_one():
    problem = prepared(PLAIN, NAMED)
    Path("new").write_text("Pay,other,City,age\n7,x,Bern,\n")
    features = problem.encode(list(problem.read_inputs(Path("new"))))
    np.testing.assert_equal(features, {"age": [math.nan], "city": ["Bern"], "pay": [7]})
    Path("new").write_text("pay,age\n7,1\n")
    with pytest.raises(t2x.UsageError, match="lacks the columns city"):
        list(problem.read_inputs(Path("new")))


def test_a_column_gives_missing_known_and_unseen_values_different_ids():
    words = t2x.data.Column("a", False, vocabulary=["x", "y", "z"])
    assert words.ids(tf.constant(["", "new", "x", "y", "z"])).numpy().tolist() == [0, 1, 2, 3, 4]
    numbers = t2x.data.Column("b", True, mean=2.0, deviation=4.0, boundaries=[0.0, 5.0])
    values = tf.constant([math.nan, -2, 0, 1e9])
    assert numbers.ids(values).numpy().tolist() == [0, 1, 2, 3]
    assert numbers.standardized(values).numpy().tolist() == [0, -1, -0.5, 10]
    assert (words.num_ids, numbers.num_ids) == (5, 4)


def test_the_auc_is_the_share_of_correctly_ordered_pairs():
    rng = np.random.default_rng(0)
    is_positive, scores = rng.random(50) < 0.3, rng.integers(0, 6, 50)
    pairs = np.sign(scores[is_positive, None] - scores[~is_positive])
    assert roc_auc(is_positive, scores) == pytest.approx((pairs.mean() + 1) / 2)
