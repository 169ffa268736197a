"""What a released t2x stored must open in every later one. The fixtures are never remade."""

import json
import shutil
from pathlib import Path

import pytest
from support import FIXTURES, TOYS, snapshot, steps

import t2x
from t2x.cli import report, trainer
from t2x.sweep.ledger import Ledger
from t2x.system import storage


@pytest.fixture(autouse=True)
def _version_1(_in_an_empty_folder):
    shutil.copytree(FIXTURES / "format_1", ".", dirs_exist_ok=True)


@pytest.mark.slow
def test_a_run_decodes_reports_and_resumes(capsys):
    expected = json.loads(Path("expected.json").read_text())
    records = t2x.Predictor("run", checkpoint="best").predict_records(list(expected))
    assert [r["score"] for r in records] == pytest.approx(
        [e["score"] for e in expected.values()], 1e-3
    )
    assert [r["outputs"] for r in records] == [e["outputs"] for e in expected.values()]
    assert report.main(["run"]) == 0 and "finished" in capsys.readouterr().out
    moved = [f"--usr_dir={TOYS}", "--data_dir=data"]
    assert trainer.main(["--output_dir=run", "--train_steps=42", *moved]) == 0
    assert steps("run") == [40, 42]


def test_generated_data_is_found_under_its_hash_and_read_without_being_generated_again():
    # The manifest names the problem's source file, which has moved since the release.
    (file,) = Path("data").glob("*/manifest.json")
    sources = {TOYS: {"stamp": [], "sha256": storage.digest_file(Path(TOYS))}}
    storage.write_json(file, {**storage.read_json(file), "sources": sources})
    before = snapshot("data")
    problem = t2x.registry.problem("reversed")(t2x.DataOptions(data_dir="data"))
    problem.prepare()
    pairs = [
        (problem.vocabulary.decode(source), problem.vocabulary.decode(target))
        for features, labels in problem.batches("train", t2x.HParams(), t2x.InputContext())
        for source, target in zip(features["inputs"], labels, strict=True)
    ]
    assert snapshot("data") == before
    samples = problem.generate_samples("data", "tmp", "train")
    assert len(pairs) == 120
    assert sorted(pairs) == sorted((each["inputs"], each["targets"]) for each in samples)


def test_a_sweep_is_read():
    stored = json.loads(Path("sweep/sweep.json").read_text())
    ledger = Ledger.read(Path("sweep"))
    assert (ledger.flags, ledger.ranges) == (stored["flags"], stored["ranges"])
    (trial,) = ledger.trials
    assert (trial.state, trial.hparams) == ("finished", stored["trials"][0]["hparams"])
