"""metrics/TASK.jsonl: one line a measurement, one writer a file."""

import json
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from t2x import disk

Record = dict[str, Any]
RESERVED = ("step", "set", "time")


class MetricsFile:
    """One task's measurements."""

    def __init__(self, run: Path, task: str) -> None:
        self.path = run / "metrics" / f"{task}.jsonl"

    def read(self) -> list[Record]:
        """Every whole line. A crash may have cut the last one short."""
        try:
            lines = self.path.read_bytes().split(b"\n")[:-1]
        except FileNotFoundError:
            return []
        records = []
        for line in lines:
            try:
                records.append(json.loads(line))
            except ValueError:
                continue
        return records

    def append(self, step: int, set_name: str, values: Mapping[str, Any]) -> None:
        """Adds a line. JSON has no NaN or infinity, so those become null."""
        record: Record = {"step": step, "set": set_name, "time": round(time.time(), 3)}
        for name, value in values.items():
            finite = not isinstance(value, float) or math.isfinite(value)
            record[f"{name}_" if name in RESERVED else name] = value if finite else None
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(disk.to_json(record) + "\n")

    def drop(self, unwanted: Callable[[Record], bool]) -> None:
        """Rewrites the file without the unwanted records, and without a torn last line."""
        if self.path.exists():
            kept = "".join(disk.to_json(r) + "\n" for r in self.read() if not unwanted(r))
            if kept.encode() != self.path.read_bytes():
                disk.write_text(self.path, kept)


def read_metrics(run: Path, skip: str = "") -> list[Record]:
    """The records of all tasks but those whose names start with `skip`, by step and then time."""
    tasks = [file.stem for file in sorted((run / "metrics").glob("*.jsonl"))]
    records = [
        {**record, "task": task}
        for task in tasks
        if not (skip and task.startswith(skip))
        for record in MetricsFile(run, task).read()
    ]
    return sorted(records, key=lambda record: (record["step"], record["time"]))
