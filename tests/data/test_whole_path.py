"""The features that decoding builds for a row are those that training built, in any two formats."""

import csv
import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import t2x
from t2x.data.files.frames import with_frames_saved
from t2x.tasks.lookup import make_problem

HPARAMS = t2x.HParams(batch_size=10_000, max_length=12)


class Share(float):
    """A number of percent, which each format writes in its own way."""


def delimited(delimiter, decimal, encoding="utf-8", ending="\n", title="", suffix=".csv"):
    def text(value):
        if not isinstance(value, int | float):
            return value
        swap = str.maketrans(".,", ",." if decimal == "," else ".,")
        return f"{value:,}".translate(swap) + "%" * isinstance(value, Share)

    def save(rows, name):
        opener = gzip.open if suffix.endswith(".gz") else open
        with opener(name + suffix, "wt", encoding=encoding, newline="") as file:
            file.write(title)
            writer = csv.writer(file, delimiter=delimiter, lineterminator=ending)
            writer.writerows([rows[0], *(map(text, row.values()) for row in rows)])
        return name + suffix

    return save


def typed(rows):
    return [{k: f"{v}%" if isinstance(v, Share) else v for k, v in row.items()} for row in rows]


def json_lines(rows, name):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in typed(rows)))
    return name


def json_array(rows, name):
    Path(f"{name}.json").write_text(json.dumps({"data": typed(rows)}, indent=1))
    return f"{name}.json"


def parquet(rows, name):
    pd.DataFrame(typed(rows)).to_parquet(name)
    return name


def xlsx(rows, name):
    book = openpyxl.Workbook()
    book.active.append(list(rows[0]))
    for number, row in enumerate(rows, 2):
        for place, value in enumerate(row.values(), 1):
            is_share = isinstance(value, Share)
            cell = book.active.cell(number, place, value / 100 if is_share else value)
            cell.number_format = "0.0%" if is_share else "General"
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
    book.save(f"{name}.xlsx")
    return f"{name}.xlsx"


FORMS = {
    "csv": delimited(",", "."),
    "excel's csv": delimited(",", ".", "utf-8-sig", "\r\n", "Our data\r\n\r\n"),
    "german csv": delimited(";", ",", "utf-8-sig", "\r\n"),
    "unicode text": delimited("\t", ".", "utf-16", "\r\n", suffix=".txt"),
    "gzipped tsv": delimited("\t", ",", suffix=".tsv.gz"),
    "jsonl": json_lines,
    "json": json_array,
    "parquet": parquet,
    "xlsx": xlsx,
    "frame": lambda rows, name: pd.DataFrame(typed(rows)),
    "dicts": lambda rows, name: typed(rows),
}
WORDS = ["good", "bad", "Größe", "猫", "a,b", "x;y", 'say "no"', "two\nlines", "=1+1", "1.5", "NA"]
TEXTS = st.lists(st.sampled_from(WORDS), min_size=2, max_size=16).map(" ".join)
TABLE_ROWS = st.fixed_dictionaries(
    {
        "kg": st.none() | st.integers(-9999, 9999).map(lambda n: n / 1000),
        "price": st.integers(1, 2_000_000),
        "rate": st.integers(0, 1000).map(lambda n: Share(n / 10)),
        "stamp": st.integers(1_700_000_000, 1_700_000_999),
        "region": st.sampled_from(["EU", "NA", "APAC", None]),
        "city": st.sampled_from(["Köln", "New York", "a,b", "x;y"]),
    }
)
# This row shows the decimal separator, without which a file may be truly ambiguous.
FIRST_ROW = {
    "kg": 0.5,
    "price": 7,
    "rate": Share(1.5),
    "stamp": 1_700_000_000,
    "region": "EU",
    "city": "Köln",
}
PROBLEMS = {
    "classify_table": (TABLE_ROWS, FIRST_ROW, "label", ["yes", "no"]),
    "regress_table": (TABLE_ROWS, FIRST_ROW, "target", [1.5, 1080]),
    "classify_text": (
        st.fixed_dictionaries({"id": st.integers(0, 99), "Kommentar": TEXTS}),
        {"id": 0, "Kommentar": "good , bad"},
        "label",
        [0, 1],
    ),
    "regress_pairs": (
        st.fixed_dictionaries({"text1": TEXTS, "text2": TEXTS}),
        {"text1": "a b", "text2": "c d"},
        "score",
        [1.5, 4],
    ),
    "translate_text": (
        st.fixed_dictionaries({"source": TEXTS}),
        {"source": "a b"},
        "target",
        ["x y " * 9, "z " * 20],
    ),
}


def check(name, rows, label, training_form, decoding_form, order):
    saved = FORMS[training_form](rows, "train")
    options = {} if "table" in name else {"vocab_type": "character"}
    data = with_frames_saved(
        t2x.DataOptions(train_data=saved, eval_data=saved, problem_options=options)
    )
    trained = make_problem(name, data)
    trained.prepare()
    assert trained.sizes()["train"] == len(rows)

    def as_lists(batches):
        found = []
        for features in batches:
            columns = [
                np.asarray(features[key]).tolist() for key in sorted(trained.input_spec(HPARAMS))
            ]
            found += [
                repr([unpadded(value) for value in row]) for row in zip(*columns, strict=True)
            ]
        return sorted(found)

    def unpadded(value):
        return (
            np.trim_zeros(value, "b")
            if isinstance(value, list)
            else value.decode()
            if isinstance(value, bytes)
            else value
        )

    expected = as_lists(
        features for features, _ in trained.batches("train", HPARAMS, t2x.InputContext())
    )
    problem = make_problem(name, t2x.DataOptions(problem_options=options))
    problem.assets = trained.assets
    new = FORMS[decoding_form]([{k: row[k] for k in order if k != label} for row in rows], "new")
    reader = problem.input_reader()
    inputs = reader.from_file(Path(new)) if isinstance(new, str) else reader.from_memory(new)
    features = problem.cut_inputs(problem.encode([each.raw for each in inputs]), HPARAMS)
    assert as_lists([features]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
@settings(max_examples=20)
@given(data=st.data())
def test_decoding_builds_the_features_that_training_built(name, data, monkeypatch):
    monkeypatch.chdir(tempfile.mkdtemp(dir=".."))
    row, first, label, labels = PROBLEMS[name]
    rows = [first, *data.draw(st.lists(row, min_size=5, max_size=12))]
    rows = [{**{k: each[k] for k in first}, label: labels[n % 2]} for n, each in enumerate(rows)]
    forms = [data.draw(st.sampled_from(list(FORMS))) for _ in range(2)]
    check(name, rows, label, *forms, data.draw(st.permutations(list(first))))
