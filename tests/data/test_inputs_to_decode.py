"""A file to decode gives the same texts however it was saved, or a message that names the cause."""

from pathlib import Path

import pytest

import t2x
from t2x.tasks.lookup import make_problem

TEXTS = ["Good, really good", "Bad one"]


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    file = tmp_path_factory.mktemp("training") / "a.csv"
    file.write_text("id,text,label\n" + "".join(f"{n},day {n},{n % 2}\n" for n in range(20)))
    made = make_problem(
        "classify_text",
        t2x.DataOptions(str(file.parent), train_data=str(file), problem_options="vocab_type=word"),
    )
    made.prepare()
    return made


def texts(problem, name, content):
    Path(name).write_text(content.format(*TEXTS))
    return list(problem.read_inputs(Path(name)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "{}\n{}\n"),
        ("a.csv", "{}\n{}\n"),
        ("a.tsv", "{}\n{}\n"),
        ("a.csv", '"{}"\n{}\n'),
        ("a.csv", "text\n{}\n{}\n"),
        ("a.csv", 'sep=,\nText\n"{}"\n{}\n'),
        ("a.csv", ',text\n0,"{}"\n1,{}\n'),
        ("a.csv", "id;Kommentar\n7;{}\n9;{}\n"),
        ("a.csv", '7,"{}"\n9,{}\n'),
        ("a.csv", 'id,text,label\n7,"{}",\n9,{},\n'),
        ("a.txt", "id\ttext\n7\t{}\n9\t{}\n"),
        ("a", '{{"text": "{}"}}\n{{"text": "{}"}}\n'),
        ("a.json", '["{}", "{}"]'),
        ("a.jsonl", '"{}"\n"{}"\n'),
    ],
    ids=range(14),
)
def test_every_form_gives_the_same_texts(problem, name, content):
    assert texts(problem, name, content) == TEXTS


@pytest.mark.parametrize(
    "lines",
    [["yes, no", "ok, so"], ['{"a": 1}', '{"a": 2}'], ["a\tb", "c\td"], ["text", '"Hi" she said']],
)
def test_lines_that_look_like_a_table_stay_lines(problem, lines):
    Path("a.txt").write_text("\n".join(lines))
    assert list(problem.read_inputs(Path("a.txt"))) == lines


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,author\n1,bob\n2,alice\n", "lacks the columns text"),
        ("a.csv", "id,label\n1,0\n2,1\n", "lacks the columns text"),
        ("a.csv", "id,text\n1,\n2,\n3,\n", "'text' is empty in every row"),
        ("a.json", '{{"text": {{"0": "{}", "1": "{}"}}}}', 'orient="records"'),
    ],
)
def test_a_table_without_texts_is_refused(problem, name, content, message):
    with pytest.raises(t2x.UsageError, match=message):
        texts(problem, name, content)


def test_a_text_like_a_total_and_a_missing_last_text_keep_their_places(problem):
    assert texts(problem, "a.csv", "text,id\na,1\nb,1\nc,1\nTotal waste,9\n")[-1] == "Total waste"
    assert texts(problem, "a.csv", 'text\ngreat\n""\nawful\n""\n\n') == [
        "great",
        None,
        "awful",
        None,
    ]
