"""The report on real runs: groups of seeds, verdicts, and the page in a browser."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import records, train

from t2x.cli import report

pytestmark = pytest.mark.slow
NAMES = ["<img src=x>", *(f"a_rather_long_name_of_intent_{n}" for n in range(76))]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two seeds of a good setting, and one of a poor one, on 77 classes."""
    folder, rng = tmp_path_factory.mktemp("intents"), np.random.default_rng(0)
    for name, rows in [("train", 770), ("eval", 308)]:
        labels = np.arange(rows) % 77
        hints = np.where(rng.random(rows) < 0.8, labels, (labels + 1) % 77)
        lines = [
            f"w{hint} {name}{n} <b>,{NAMES[label]}\n"
            for n, (hint, label) in enumerate(zip(hints, labels, strict=True))
        ]
        (folder / f"{name}.csv").write_text("text,label\n" + "".join(lines))
    given = {"train_data": folder / "train.csv", "eval_data": folder / "eval.csv"}
    given |= {"problem": "classify_text", "problem_options": "vocab_type=word", "model": "bag"}
    for name, rate, seed in [("good1", 0.2, 1), ("good2", 0.2, 2), ("poor", 0.002, 1)]:
        hparams = f"learning_rate={rate},batch_size=1000"
        train(
            folder / "runs" / name,
            hparams=hparams,
            random_seed=seed,
            data_dir=folder / "d",
            **given,
        )
    return folder / "runs"


def test_seeds_are_grouped_and_a_gain_is_told_from_noise(runs, capsys):
    assert report.main([str(runs)]) == 0
    output = capsys.readouterr().out
    mean = np.mean([records(runs / name)[-1]["loss"] for name in ("good1", "good2")])
    shown = re.search(r"^good1 +2 +0.2 +([\d.]+) ± [\d.]+", output, re.MULTILINE)[1]
    assert float(shown) == round(mean, len(shown.partition(".")[2]))
    assert "good1 (2 seeds) against poor, on eval:" in output
    assert re.search(r"accuracy .* over examples and seeds\), which is better, beyond", output)

    assert report.main([str(runs), "--metric=nothing"]) == 2
    shutil.copytree(runs / "good1", "twins/a"), shutil.copytree(runs / "good1", "twins/b")
    assert report.main(["twins"]) == 0
    output = capsys.readouterr().out
    assert "within the noise" in output and "beyond" not in output

    assert report.main([str(runs / "good1")]) == 0
    classes = records(runs / "good1")[-1]["classes"]
    assert len(classes) == 77 and {each["support"] for each in classes.values()} == {4}
    assert len(re.findall(r"( +[01]\.\d{3}){3} +4$", capsys.readouterr().out, re.MULTILINE)) == 77


def test_the_page_is_usable_with_77_classes_and_50_runs(runs, browser_page):
    shutil.copytree(runs, "runs")
    hparams = json.loads((runs / "poor/hparams.json").read_text())
    for n in range(47):
        copy = shutil.copytree(runs / "poor", Path(f"runs/other-{n}"))
        (copy / "hparams.json").write_text(json.dumps({**hparams, "hidden_size": 100 + n}))
    assert report.main(["runs", "--html=report.html"]) == 0
    assert Path("report.html").stat().st_size < 2_000_000
    page, requests = browser_page, []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path("report.html").absolute().as_uri())

    # The runs differ in an hparam of the model's own, so their losses may not be comparable.
    assert page.inner_text("h1").startswith("good1 (2 seeds) has the best accuracy")
    assert page.locator("figure").first.bounding_box()["y"] < 800
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    assert page.evaluate("document.documentElement.scrollHeight") < 8 * 800
    assert page.evaluate("[...document.images].every(each => each.naturalWidth > 0)")
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    text = page.inner_text("body")
    for part in ["Confusion matrix", "most confident mistakes", "Precision and recall of"]:
        assert part in text
    assert "Calibration" in text and "The outputs differ on" in text and NAMES[0] in text
    assert not re.search(r"\d\.\d{7}", text)

    matrix = page.locator(".matrix").first
    counts = [int(each) for each in matrix.locator("td").all_inner_texts() if each]
    assert matrix.locator("tr").count() == 78 and sum(counts) == 308
    closed = page.locator("details:has(.matrix)").nth(1)
    assert not closed.locator(".matrix").is_visible()
    closed.locator("summary").click()
    assert closed.locator(".matrix").is_visible()
