"""The decoder and `Predictor` take tables as training did, and give a record for each row."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from support import flags, records

import t2x
from t2x.cli import decoder, exporter
from t2x.data.files.parquet import write_parquet

CLASSES = {"great": "good", "awful": "=bad", "fine": "so-so"}
TRAINING = pd.DataFrame(
    [
        {"title": f"n{n}", "body": f"it was {word}", "Urteil": label}
        for n in range(30)
        for word, label in CLASSES.items()
    ]
)
NEW = pd.DataFrame(
    {
        "id": [-1, 2, 3],
        "body": ["it\nwas great", "it was awful", "it was fine"],
        "title": ["Größe", "=1+1", "@x"],
        "outputs": list("abc"),
    }
)
EXPECTED = list(CLASSES.values())


@t2x.registry.register_model
class Embedder(t2x.Model):
    """A bag of words that also gives its embedding and the length of its input."""

    def build(self):
        self.embed = t2x.layers.Dense("embed", self.description.vocab_size, 4)
        self.head = t2x.layers.TaskHead("head", 4, self.description)

    def embedding(self, features):
        counts = tf.reduce_max(tf.one_hot(features["inputs"] - 1, self.description.vocab_size), 1)
        return self.embed(counts)

    def loss(self, features, labels):
        return self.head.losses(self.head(self.embedding(features)), labels)

    def predict(self, features):
        embedding, length = self.embedding(features), tf.math.count_nonzero(features["inputs"], 1)
        return {
            **self.head.predictions(self.head(embedding)),
            "embedding": embedding,
            "length": length,
        }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    options = "columns='title+body,Urteil',vocab_type=word"
    t2x.create_experiment(
        t2x.create_run_config(str(folder / "run"), random_seed=1),
        t2x.HParams(learning_rate=0.05, batch_size=512, max_length=9, train_steps=60),
        Embedder,
        "classify_text",
        data=t2x.DataOptions(str(folder / "data"), train_data=TRAINING, problem_options=options),
    ).run()
    return folder / "run"


@pytest.fixture(scope="module")
def predictor(run):
    return t2x.Predictor(run)


def decode(run, status=0, **values):
    assert decoder.main(flags(output_dir=run, **values)) == status


def read_csv(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_predictor_takes_frames_dicts_texts_and_files(predictor):
    NEW.to_csv("new.csv")
    texts = NEW["title"] + " " + NEW["body"]
    for inputs in (NEW, NEW.to_dict("records"), texts, texts.to_numpy(), Path("new.csv")):
        assert predictor.predict(inputs) == EXPECTED
    with pytest.raises(t2x.UsageError, match="lacks the columns title"):
        predictor.predict(NEW[["id", "body"]])


def test_every_format_has_the_records_that_a_predictor_gives(run, predictor):
    NEW.to_parquet("new.parquet")
    for suffix in ("jsonl", "parquet", "csv"):
        decode(run, decode_from_file="new.parquet", decode_to_file=f"out.{suffix}")
    written = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    names = [
        "id",
        "body",
        "title",
        "input_outputs",
        "outputs",
        "scores",
        "probabilities",
        "embedding",
        "length",
    ]
    assert [list(record) for record in written] == [names] * 3
    assert pq.read_table("out.parquet").to_pylist() == written
    for record, own, row in zip(
        written, predictor.predict_records(NEW), read_csv("out.csv"), strict=True
    ):
        np.testing.assert_allclose(record.pop("embedding"), own["embedding"], 1e-6)
        assert record == {name: own[name] for name in record}
        assert sum(record["probabilities"].values()) == pytest.approx(1)
        assert (
            float(row[f"probabilities.{record['outputs']}"]) == float(row["scores"]) == own["score"]
        )
    assert [record["outputs"] for record in written] == EXPECTED


def test_text_stays_text_in_a_spreadsheet(run):
    NEW.rename(columns={"outputs": "+name"}).to_csv("new.csv", index=False)
    decode(run, decode_from_file="new.csv", decode_to_file="out.csv", decode_hparams="top_k=2")
    rows = read_csv("out.csv")
    assert [(row["id"], row["title"]) for row in rows] == [
        ("-1", "Größe"),
        ("2", "'=1+1"),
        ("3", "'@x"),
    ]
    assert rows[0]["body"] == "it\nwas great" and rows[1]["top_1"] == rows[1]["outputs"] == "'=bad"
    assert "'+name" in rows[0] and "top_2_probability" in rows[0] and "top_3" not in rows[0]


def test_a_table_on_standard_input_keeps_its_blank_rows_and_is_scored(run, monkeypatch, capfd):
    text = "Body;Title;Urteil\nit was great;a;good\n;;\nit was fine;b;good\n"
    Path("reference.csv").write_text(text)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    decode(run, decode_reference="reference.csv")
    output, said = capfd.readouterr()
    assert output == "good\n\nso-so\n" and "accuracy 0.5" in said


def test_a_long_input_is_cut_as_in_training(run, predictor, said):
    long = "it was great " * 9
    assert [each["length"] for each in predictor.predict_records([long, "fine"])] == [9, 2]
    assert "Cut 1 of 2 inputs to 9 tokens" in said()
    assert exporter.main(flags(output_dir=run, export_dir="export")) == 0
    serve = tf.saved_model.load(str(next(Path("export").glob("[0-9]*")))).signatures[
        "serving_default"
    ]
    served = serve(inputs=tf.constant([long]))
    assert served["length"].numpy().tolist() == [9] and served["outputs"].numpy().tolist() == [
        b"good"
    ]


def test_a_split_is_written_with_its_inputs_and_targets(run):
    decode(run, decode_split="eval", decode_to_file="out.csv")
    rows = read_csv("out.csv")
    assert len(rows) == 18 and all(row["outputs"] == row["targets"] for row in rows)
    assert rows[0]["inputs"].startswith("n") and records(run)[-1]["accuracy"] == 1


def test_a_parquet_column_gets_a_type_that_suits_all_of_its_values():
    write_parquet(
        [[{"a": None, "b": 1, "c": 1}], [{"a": 2, "b": 1.5, "c": "x", "d": [1]}]], Path("a")
    )
    assert pq.read_table("a").to_pydict() == {
        "a": [None, 2],
        "b": [1, 1.5],
        "c": ["1", "x"],
        "d": [None, [1]],
    }
