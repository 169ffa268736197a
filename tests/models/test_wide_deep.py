"""Trains, decodes and exports the wide and deep model, and checks its sparse updates."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import Process, assert_same, flags, records, train, weights

import t2x
from t2x.cli import decoder, exporter

pytestmark = pytest.mark.slow
MODEL = {"usr_dir": None, "model": "wide_deep", "hparams_set": "wide_deep_base"}


def example(**values):
    made = tf.train.Example()
    for name, value in values.items():
        if isinstance(value, str):
            made.features.feature[name].bytes_list.value.append(value.encode())
        else:
            made.features.feature[name].float_list.value.append(value)
    return made.SerializeToString()


def exported(folder, **values):
    assert exporter.main(flags(output_dir="run", export_dir=folder, **values)) == 0
    return tf.saved_model.load(str(next(Path(folder).iterdir())))


def test_a_classifier_learns_and_its_exports_agree_with_the_predictor():
    train(**MODEL, train_steps=150, hparams="crosses=['plan*bill']")
    assert records("run")[-1]["auc"] > 0.85
    rows = [
        {"plan": " basic", "months": 2.0, "bill": 35.0},
        {"plan": "plus", "months": 50.0, "bill": 35.0},
        {"plan": "unseen", "months": math.nan, "bill": 35.0},
    ]
    with t2x.Predictor("run") as predictor:
        found = predictor.predict_records(rows)
    assert [record["outputs"] for record in found[:2]] == ["leaves", "stays"]
    expected = [list(record["probabilities"].values()) for record in found]
    plain, parsing = exported("plain"), exported("parsing", export_examples=True)
    columns = {name: tf.constant([row[name] for row in rows]) for name in rows[0]}
    served = plain.signatures["serving_default"](**columns)
    np.testing.assert_allclose(served["probabilities"], expected, 0, 1e-6)
    del rows[2]["months"]
    served = parsing.signatures["classification"](tf.constant([example(**row) for row in rows]))
    np.testing.assert_allclose(served["scores"], expected, 0, 1e-6)
    assert served["classes"].numpy()[0].tolist() == [b"leaves", b"stays"]


def test_a_regressor_resumes_exactly_and_predicts_in_the_labels_unit(capfd):
    rows = [(n % 7, "ab"[n % 2], 1000 + 100 * (n % 7) + 500 * (n % 2)) for n in range(140)]
    Path("table.csv").write_text("size,kind,target\n" + "".join("%d,%s,%d\n" % r for r in rows))  # noqa: UP031
    given = {**MODEL, "problem": "regress_table", "train_data": "table.csv"}
    given["eval_data"] = "table.csv"
    train("run", **given, train_steps=100)
    for stop in (33, 100):
        train("parts", **given, train_steps=stop, schedule="train")
    assert_same("run", "parts")
    capfd.readouterr()
    assert decoder.main(flags(output_dir="run", decode_from_file="table.csv")) == 0
    outputs = np.array(capfd.readouterr().out.split(), float)
    rmse = np.sqrt(np.mean(np.square(outputs - [row[2] for row in rows])))
    assert records("run")[-1]["rmse"] == pytest.approx(rmse, abs=0.01) and rmse < 40
    parsing = exported("parsing", export_examples=True)
    served = parsing.signatures["regression"](tf.constant([example(size=1, kind="b")]))
    assert served["outputs"].numpy().item() == pytest.approx(outputs[1], abs=0.01)


def test_large_embeddings_are_partitioned_and_updated_sparsely_on_parameter_servers():
    rows = "".join(f"u{n % 50},{n % 2}\n" for n in range(200))
    Path("table.csv").write_text(f"user,label\n{rows}")
    given = {**MODEL, "problem": "classify_table", "train_data": "table.csv", "random_seed": 1}
    given |= {"problem_options": "max_categories=10", "train_steps": 5, "schedule": "train"}
    given["hparams"] = "gradient_accumulation_steps=2,dropout=0"
    arguments = ["--workers=1", "--ps=2", "--", *flags(**given, output_dir="run", dbgprofile=True)]
    Process("launch", arguments).ends_with(0)
    events = json.loads(next(Path("run").rglob("timeline-*.json")).read_text())["traceEvents"]
    devices = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    ops = [e for e in events if e["ph"] == "X"]
    updates = {
        (op["name"], devices[op["pid"]].partition("/device")[0])
        for op in ops
        if "Apply" in op["name"] and "deep/embedding" in op["args"]["name"]
    }
    assert updates == {("ResourceSparseApplyAdagrad", f"/job:ps/replica:0/task:{n}") for n in "01"}
    # Each partition draws its own initial values.
    train("alone", **given, warm_start_from="run/model.ckpt-0")
    assert_same("run", "alone", 1e-5)
    assert np.count_nonzero(weights("run")["wide/embedding"][:, 0]) == 40  # Ten users are held out.
