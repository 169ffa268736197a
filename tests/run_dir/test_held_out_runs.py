"""Runs on users' files that a release stored keep their predictions and their hold-out."""

import json
import shutil
from pathlib import Path

import pytest
from support import FIXTURES

import t2x
from t2x.cli import trainer

FILES = {
    "classify_text": "texts.csv",
    "regress_text": "scores.csv",
    "tag_text": "tags.conll",
    "mixture": "mix.json",
    "classify_table": "table.csv",
}


@pytest.fixture
def expected():
    shutil.copytree(FIXTURES / "format_1_held_out", ".", dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_text())


def held_out_after_resume(name, step, status=0):
    flags = [f"--output_dir={name}", f"--train_data={FILES[name]}", "--data_dir=data"]
    shutil.rmtree(f"{name}/decode", ignore_errors=True)
    assert (
        trainer.main([*flags, f"--train_steps={step}", "--schedule=train_eval_and_decode"])
        == status
    )
    lines = [
        line
        for file in Path(name).glob("decode/eval/*.jsonl")
        for line in file.read_text().splitlines()
    ]
    return [json.loads(line)["inputs"] for line in lines]


@pytest.mark.parametrize("name", FILES)
def test_a_run_predicts_as_it_did(name, expected):
    records = t2x.Predictor(name).predict_records(expected[name]["inputs"])
    outputs = expected[name]["outputs"]
    outputs = pytest.approx(outputs, 1e-4) if name == "regress_text" else outputs
    assert [each["outputs"] for each in records] == outputs
    if expected[name]["scores"][0] and name != "tag_text":
        assert [each["score"] for each in records] == pytest.approx(expected[name]["scores"], 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_resumed_run_keeps_its_hold_out(name, expected):
    assert held_out_after_resume(name, 5) == expected[name]["held_out"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "row"), [("classify_text", "60,cat,yes"), ("classify_table", "1,5;9%;bee;light")]
)
def test_it_does_so_after_rows_were_added(name, row, expected):
    for step in (5, 6):
        header, rows = Path(FILES[name]).read_text().split("\n", 1)
        Path(FILES[name]).write_text(f"{header}\n{row}\n{rows}")
        assert held_out_after_resume(name, step) == expected[name]["held_out"]


def test_a_hold_out_that_cannot_be_found_again_is_not_drawn_anew(expected, said):
    shutil.rmtree("data")
    Path("texts.csv").write_text(Path("texts.csv").read_text() + "60,cat,yes\n")
    held_out_after_resume("classify_text", 5, status=2)
    assert "which examples this run held out is gone" in said()


def test_a_run_on_data_of_version_2_predicts_as_it_did_and_keeps_its_hold_out():
    shutil.copytree(FIXTURES / "format_2", ".", dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_text())["classify_text"]
    records = t2x.Predictor("classify_text").predict_records(expected["inputs"])
    assert [each["score"] for each in records] == pytest.approx(expected["scores"], 1e-4)
    Path("texts.csv").write_text(Path("texts.csv").read_text() + "60,cat,yes\n")
    held_out = held_out_after_resume("classify_text", 5)
    assert set(held_out) - {"cat"} == set(expected["held_out"])
