import html.parser
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support import snapshot, train

from t2x.cli import report
from t2x.report.page import page
from t2x.report.summary import Summary, table
from t2x.run_dir.best import Best, Goal

MARKUP = "<script>alert(1)</script>[bold]$\\x$\x1b[2J"


def test_the_table_shows_what_differs_and_each_best_checkpoint():
    train("runs/a", hparams="scores=[3,1,2]", train_steps=30, local_eval_frequency=10)
    train("runs/b", status=1, hparams="scores=[3,1,2],nan_at=15", local_eval_frequency=10)
    before = snapshot("runs")
    code = "import sys, t2x.cli.report as r; assert r.main([]) == 0 and 'tensorflow' not in sys.modules"
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    header, *rows = (re.split(r"\s\s+", line) for line in lines[:3])
    first, second = (dict(zip(header, row, strict=True)) for row in rows)
    assert header[:5] == ["run", "status", "step", "checkpoint", "loss"]
    assert header[-2:] == ["speed", "nan_at"] and first["status"] == "finished"
    assert [first[key] for key in ("checkpoint", "error", "accuracy")] == [
        "30 (best loss)",
        "2",
        "2",
    ]
    assert (second["status"], second["nan_at"]) == ("failed", "15") and "steps/s" in first["speed"]
    assert snapshot("runs") == before


def test_users_text_stays_text_and_the_page_needs_nothing_else(text_run, capsys):
    run = shutil.copytree(text_run, Path("runs/<i>"))
    shutil.copytree(text_run, "runs/plain")
    hparams = json.loads((run / "hparams.json").read_text())
    (run / "hparams.json").write_text(json.dumps({**hparams, "optimizer": MARKUP}))
    with (run / "metrics/chief.jsonl").open("a") as file:
        print(json.dumps({"step": 1, "set": MARKUP, "time": 0, MARKUP: 1}), file=file)
    (run / "qualitative/few").mkdir(parents=True)
    (run / "qualitative/few/step-1.jsonl").write_text(json.dumps({"outputs": MARKUP}) + "\n")
    assert report.main(["runs", "--html=page.html"]) == 0
    assert MARKUP.replace("\x1b", "\\x1b") in capsys.readouterr().out
    parser, tags, texts = html.parser.HTMLParser(), [], []
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(Path("page.html").read_text())
    assert not {"script", "i", "link"} & {tag for tag, _ in tags} and texts.count(MARKUP) == 2
    sources = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(sources) > 3 and all(source.startswith("data:") for source in sources)


def summary_of(records, best=None):
    records = [{"task": "chief", "step": step, **record} for step, record in enumerate(records)]
    return Summary("run", Path("run"), "finished", {}, records, best)


def cells(runs):
    header, *rows = table(runs)
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_a_row_describes_one_checkpoint_and_says_which():
    records = [{"set": "eval", "loss": value, "mine": -value} for value in (3, 1, 2)]
    records.append({"set": "test", "step": 1, "loss": 7})
    best = Best(1, Goal("eval", "loss", True), {"eval": records[1]})
    chosen, last = cells([summary_of(records, best), summary_of(records)])
    shown = ("checkpoint", "loss", "mine", "test/loss")
    assert [chosen[name] for name in shown] == ["1 (best loss)", "1", "-1", "7"]
    assert [last[name] for name in shown] == ["2 (last evaluated)", "2", "-2", ""]
    assert "eval data" not in chosen


def test_scores_on_other_data_are_marked_and_drawn_apart():
    runs = [
        summary_of([{"set": "eval", "loss": 1, "scored_on": identity}])
        for identity in ("a-greedy", "b-greedy", "a-beam")
    ]
    assert [row["eval data"] for row in cells(runs)] == ["#1", "#2", "#1"]
    text = page(runs)
    assert "scored on different eval data" in text and "eval loss on data set 2 of 2" in text


def test_the_speed_is_the_chiefs_median_after_the_start_up():
    rates = [1, 1, 1, 10, 20, 30]
    records = [{"set": "train", "steps_per_sec": 5, "tokens_per_sec": rate} for rate in rates]
    records.append({"set": "train", "task": "worker-0", "tokens_per_sec": 900})
    assert summary_of(records).speed() == "20 tokens/s"


def test_a_folder_without_runs_is_explained(said):
    assert report.main(["."]) == 2 and "no t2x run" in said()
