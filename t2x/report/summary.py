"""Reads a summary of each run from its files, and builds the table that compares runs."""

import json
import os
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from t2x.config.options import absolute
from t2x.errors import UsageError
from t2x.metrics.examples import Examples
from t2x.remote.mirror import local_copy
from t2x.run_dir.best import Best
from t2x.run_dir.directory import RunDir
from t2x.run_dir.metrics import RESERVED, SCORED_ON, Record, data_of, read_metrics
from t2x.system import storage
from t2x.system.console import log, number
from t2x.system.urls import with_urls

_MAX_METRICS = 7
_MAIN_SETS = ("eval", "test")
_DATA_TITLE = " data"
# These hparams are only the defaults of flags, so the run may have used other values.
_FLAG_DEFAULT_HPARAMS = ("problem", "train_steps")
_NOT_METRICS = (*RESERVED, "task")


@dataclass(frozen=True)
class Summary:
    """What a report shows of one run.

    Attributes:
        name: The run's path relative to the common parent of the reported runs.
        path: The run directory.
        status: The run's state, such as "training" or "stopped early".
        settings: The model, problem, seed and hparams.
        records: The metrics records of all its tasks.
        best: The checkpoint in best/, if there is one.
        files: Its problem and data files, which stand for the data of scores that have no hash.
        code: The hash of its model's code, or "" if the run has not ended.
        recipe: All that decided the result apart from the seed, or "" if the run has not ended.
    """

    name: str
    path: Path
    status: str
    settings: dict[str, Any]
    records: list[Record]
    best: Best | None
    files: str = ""
    code: str = ""
    recipe: str = ""
    _examples: dict[str, Examples] = field(default_factory=dict)

    def metrics(self, set_name: str) -> list[str]:
        """Returns the names of the numeric metrics that were recorded for a set."""
        records = (record for record in self.records if record["set"] == set_name)
        return list(dict.fromkeys(name for record in records for name in numbers_in(record)))

    def curves(self, set_name: str, metric: str) -> dict[str, list[tuple[int, float]]]:
        """Returns a metric's `(step, value)` pairs by their data. Only the chief's training counts."""
        curves: dict[str, list[tuple[int, float]]] = {}
        for record in self.records:
            is_wanted = record["set"] == set_name and not record["task"].startswith("worker")
            if is_wanted and isinstance(record.get(metric), int | float):
                data = "" if set_name == "train" else self.data(set_name, record)
                curves.setdefault(data, []).append((record["step"], record[metric]))
        return curves

    def checkpoint(self) -> tuple[str, dict[str, Mapping[str, Any]]]:
        """Describes the one checkpoint that the run is compared by, and returns its scores by set.

        That is the checkpoint in best/, or without one the last that was evaluated.
        """
        if best := self.best:
            step, text = best.step, f"best {title_of(best.goal.set_name, best.goal.metric)}"
        elif steps := [record["step"] for record in self.records if record["set"] in _MAIN_SETS]:
            step, text = max(steps), "last evaluated"
        else:
            return "", {}
        recorded = {record["set"]: record for record in self.records if record["step"] == step}
        return f"{step} ({text})", {**recorded, **(best.sets if best else {})}

    def scores(self, set_name: str) -> Mapping[str, Any]:
        """Returns that checkpoint's scores on a set, if it has any."""
        return self.checkpoint()[1].get(set_name, {})

    def examples(self, set_name: str) -> Examples:
        """Returns the examples behind `scores`. They are empty if the run has not kept those."""
        if set_name not in self._examples:
            found, scores = Examples.load(self.path, set_name), self.scores(set_name)
            step = self.best.step if self.best else scores.get("step")
            is_current = (found.step, found.scored_on) == (step, scores.get(SCORED_ON))
            self._examples[set_name] = found if is_current else Examples()
        return self._examples[set_name]

    def data(self, set_name: str, scores: Mapping[str, Any]) -> str:
        """Identifies the examples behind some scores. Without a hash, the run's files must do."""
        return data_of(scores) or f"{set_name} of {self.files}"

    def speed(self) -> str:
        """Returns the median training speed as text, in tokens per second if that was recorded."""
        for unit in ("tokens", "steps"):
            for metric in (f"cluster_{unit}_per_sec", f"{unit}_per_sec"):
                if rates := [value for _, value in self.curves("train", metric).get("", ())]:
                    # The first three records are single steps that include the start-up.
                    return f"{number(statistics.median(rates[3:] or rates))} {unit}/s"
        return ""

    def samples(self) -> list[tuple[Path, list[dict[str, Any]]]]:
        """Returns the newest file of each qualitative set, with its records."""
        newest = []
        for folder in sorted((self.path / "qualitative").glob("*")):
            if files := list(folder.glob("step-*.jsonl")):
                file = max(files, key=lambda path: (len(path.name), path.name))
                try:
                    newest.append(
                        (file, [{**json.loads(line)} for line in file.read_bytes().splitlines()])
                    )
                except (ValueError, TypeError):
                    log.warning(f"{file} is damaged, so its samples are left out.")
        return newest


def find_runs(paths: Sequence[str]) -> list[Summary]:
    """Returns the summaries of the runs at or below `paths`, such as the trials of a sweep."""
    names: dict[Path, str] = {}
    for folder in (
        local_copy(absolute(text, takes_urls=True, flag="t2x-report")) for text in paths
    ):
        found = [folder] if (folder / "run.json").exists() else list(_runs_below(folder, 4))
        if not found:
            raise UsageError(f"There is no t2x run in {folder}. Give a folder that holds one.")
        names.update({path: with_urls(path).replace("://", "/") for path in found})
    names = {path: f"/{name.lstrip('/')}" for path, name in names.items()}
    root = os.path.commonpath([os.path.dirname(name) for name in names.values()])
    return [_read(RunDir(path), os.path.relpath(name, root)) for path, name in names.items()]


def _runs_below(parent: Path, depth: int) -> Iterator[Path]:
    folders = [path for path in parent.glob("[!.]*") if path.is_dir()] if depth else []
    for folder in sorted(folders, key=_natural_sort_key):
        try:
            yield from [folder] if RunDir(folder).record() else _runs_below(folder, depth - 1)
        except UsageError as error:
            log.warning(f"Skipping {folder}: {str(error).partition('. ')[0]}.")


def _natural_sort_key(path: Path) -> str:
    """Pads the numbers in a name, so that trial-2 sorts before trial-10."""
    return re.sub(r"\d+", lambda match: match[0].zfill(20), path.name)


def table(runs: Sequence[Summary]) -> list[list[str]]:
    """Returns a header and a row for each run: one checkpoint's scores, and what differs."""
    names = dict.fromkeys(name for run in runs for name in run.settings)
    values = {
        name: {repr(run.settings[name]) for run in runs if name in run.settings} for name in names
    }
    differing = [name for name in names if len(values[name]) > 1]
    checkpoints = [run.checkpoint() for run in runs]
    columns: dict[str, list[str]] = {}
    goals = [run.best.goal for run in runs if run.best]
    for set_name in dict.fromkeys([*(goal.set_name for goal in goals), *_MAIN_SETS]):
        scores = [sets.get(set_name, {}) for _, sets in checkpoints]
        data = [each and run.data(set_name, each) for run, each in zip(runs, scores, strict=True)]
        if len(distinct := list(dict.fromkeys(filter(None, data)))) > 1:
            columns[f"{set_name}{_DATA_TITLE}"] = [
                f"#{distinct.index(each) + 1}" if each else "" for each in data
            ]
        metrics = [goal.metric for goal in goals if goal.set_name == set_name]
        if set_name in _MAIN_SETS:
            metrics += [name for each in scores for name in numbers_in(each)[:_MAX_METRICS]]
        for metric in metrics:
            columns[title_of(set_name, metric)] = [
                number(each[metric]) if metric in numbers_in(each) else "" for each in scores
            ]
    rows = [["run", "status", "step", "checkpoint", *columns, "speed", *differing]]
    for row, (run, (checkpoint, _)) in enumerate(zip(runs, checkpoints, strict=True)):
        step = str(max((record["step"] for record in run.records), default=""))
        cells = [column[row] for column in columns.values()]
        settings = [str(run.settings.get(name, ""))[:80] for name in differing]
        rows.append([run.name, run.status, step, checkpoint, *cells, run.speed(), *settings])
    return rows


def notes(header: Sequence[str]) -> list[str]:
    """Returns a sentence for each set of the table that differs from run to run."""
    return [
        f"The runs were scored on different {title}. Compare only rows with the same number there."
        for title in header
        if title.endswith(_DATA_TITLE)
    ]


def title_of(set_name: str, metric: str) -> str:
    """Returns what a report calls a metric of a set."""
    return metric if set_name == "eval" else f"{set_name}/{metric}"


def numbers_in(scores: Mapping[str, Any]) -> list[str]:
    """Returns the names of the numeric metrics among some scores."""
    return [k for k, v in scores.items() if isinstance(v, int | float) and k not in _NOT_METRICS]


def _read(run: RunDir, name: str) -> Summary:
    record, status = run.required_record(), run.status()
    state = status.get("state", "unknown")
    if state in ("training", "stopping"):
        state = "training" if run.is_running("chief") else "killed"
    elif status.get("reason"):
        state = {"finished": "stopped early", "interrupted": status["reason"]}.get(state, state)
    names = {key: record[key] for key in ("model", "problem", "random_seed")}
    hparams = {
        key: value
        for key, value in run.hparams().values().items()
        if key not in _FLAG_DEFAULT_HPARAMS
    }
    data, best = record["data"], Best.read(run.path)
    sources = sorted(record.get("sources", {}).values()) or data["train_data"]
    files = repr([record["problem"], data["eval_data"] or sources, data["test_data"]])
    settings, code, recipe = {**names, **data["problem_options"], **hparams}, "", ""
    if status.get("state") == "finished":
        # A checkpoint has the hashes of the code, which is what many experiments change.
        newest = max(
            run.path.glob("model.ckpt-*.json"), key=_natural_sort_key, default=run.path / "none"
        )
        parts = [
            {**settings, "random_seed": 0},
            files,
            sources,
            status.get("limits"),
            record["decode_hparams"],
        ]
        hashes = storage.read_state(newest).get("recipe", {})
        code, recipe = (
            hashes.get("the model's code", ""),
            json.dumps([*parts, hashes], sort_keys=True),
        )
    return Summary(
        name, run.path, state, settings, read_metrics(run.path), best, files, code, recipe
    )
