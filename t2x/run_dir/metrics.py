"""Reads and writes metrics/TASK.jsonl, which has one line for each measurement.

Only the task itself writes to its file.

A line is a JSON object with `step`, `set`, `time` and the values. Lines from training have the set
`train`. Their values are means over the steps since the previous line, and include `steps_per_sec`
and, for text, `tokens_per_sec`, which counts target tokens without padding. For a `t2x.Model`,
`gradient_norm` is the global norm before clipping. A model's own scalar summaries go into the next
line with their latest values, and the console shows the first six.

An evaluation's line has two hashes in `scored_on`. The first covers the examples and any limit on
them, and the second the problem options and decode hparams.
"""

import contextlib
import functools
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from t2x.system import storage
from t2x.system.console import log

Record = dict[str, Any]
RESERVED = ("step", "set", "time")
# The key of an evaluation's identity, DATA-SETTINGS. The first hash stands for its examples, and the
# second for the options that turn outputs into scores. Records from earlier releases have none.
SCORED_ON = "scored_on"

# The start of a line as t2x writes it. Most lines need not be parsed any further than this.
_STEP_AND_SET = re.compile(rb'\{"step": ?(\d+), ?"set": ?"(\w+)"')


class MetricsFile:
    """The metrics file of one task."""

    def __init__(self, run: Path, task: str) -> None:
        self.path = run / "metrics" / f"{task}.jsonl"
        self._evaluations: list[Record] = []
        self._offset, self._last_line = 0, b""

    def read(self) -> list[Record]:
        """Returns every record in the file."""
        return [record for line in self._lines() if (record := self._parse(line))]

    def evaluations(self) -> list[Record]:
        """Returns the records of every set but "train". Only new lines are read at each call."""
        if next(self._lines(self._offset - len(self._last_line)), b"") != self._last_line:
            self._evaluations, self._offset, self._last_line = [], 0, b""  # It was rewritten.
        for line in self._lines(self._offset):
            self._offset, self._last_line = self._offset + len(line), line
            if (key := self._key(line)) and key[1] != "train" and (record := self._parse(line)):
                self._evaluations.append(record)
        return self._evaluations

    def append(self, step: int, set_name: str, values: Mapping[str, object]) -> None:
        """Adds a line. JSON has no NaN or infinity, so those become null."""
        record: Record = {"step": step, "set": set_name, "time": round(time.time(), 3)}
        for name, value in values.items():
            finite = not isinstance(value, float) or math.isfinite(value)
            record[f"{name}_" if name in RESERVED else name] = value if finite else None
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            if file.read() not in (b"", b"\n"):  # A crash has cut the last line short.
                file.truncate(sum(map(len, self._lines())))
            file.write(storage.to_json(record).encode() + b"\n")

    def drop(self, unwanted: Callable[[int, str], bool], scored_on: object = None) -> None:
        """Removes the records for whose step and set `unwanted` returns True.

        With `scored_on`, those that are known to be on other data stay.
        """

        def is_unwanted(line: bytes) -> bool:
            key = self._key(line)
            if key is None or not unwanted(*key):
                return False
            return not scored_on or (self._parse(line) or {}).get(SCORED_ON) in (None, scored_on)

        if any(map(is_unwanted, self._lines())):
            with storage.replacing(self.path) as partial, partial.open("wb") as file:
                file.writelines(line for line in self._lines() if not is_unwanted(line))

    def _lines(self, offset: int = 0) -> Iterator[bytes]:
        """Yields the complete lines. The writer may be in the middle of the last one."""
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(offset)
            yield from (line for line in file if line.endswith(b"\n"))

    def _key(self, line: bytes) -> tuple[int, str] | None:
        if start := _STEP_AND_SET.match(line):
            return int(start[1]), start[2].decode()
        record = self._parse(line)
        return (record["step"], record["set"]) if record else None

    def _parse(self, line: bytes) -> Record | None:
        with contextlib.suppress(ValueError, TypeError, KeyError):
            record = json.loads(line)
            kinds = (int, str, int | float)
            if all(isinstance(record[n], kind) for n, kind in zip(RESERVED, kinds, strict=True)):
                return record
        if line.strip():
            _warn_once(self.path, line[:60].decode(errors="replace").strip())
        return None


class RunMetrics:
    """Reads the measurements of all the tasks of a run, in order of step and then of time."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._files: dict[str, MetricsFile] = {}

    def read(self) -> list[Record]:
        """Returns every record, with the name of its task under "task"."""
        return self._merged(MetricsFile.read)

    def evaluations(self) -> list[Record]:
        """Returns the records of every set but "train". It is cheap to call this repeatedly."""
        return self._merged(MetricsFile.evaluations)

    def _merged(self, read: Callable[[MetricsFile], list[Record]]) -> list[Record]:
        records = [
            {**record, "task": path.stem}
            for path in sorted((self._run / "metrics").glob("*.jsonl"))
            for record in read(self._files.setdefault(path.stem, MetricsFile(self._run, path.stem)))
        ]
        return sorted(records, key=lambda record: (record["step"], record["time"]))


def data_of(scores: Mapping[str, Any]) -> str | None:
    """Returns the identity of the examples that an evaluation scored, or None if it has none."""
    return scores[SCORED_ON].partition("-")[0] if scores.get(SCORED_ON) else None


def read_metrics(run: Path) -> list[Record]:
    """Returns the records of all the tasks of a run, in order of step and then of time."""
    return RunMetrics(run).read()


@functools.cache
def _warn_once(path: Path, start: str) -> None:
    log.warning(
        f"{path} has a line that is not a JSON object with step, set and time: {start!r}. It is"
        " ignored. Remove the line to end this warning."
    )
