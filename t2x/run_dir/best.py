"""What "better" means: best/ and early stopping, both derived from files so that they survive."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2x import disk
from t2x.errors import UsageError, unknown
from t2x.options import EvalOptions
from t2x.run_dir.metrics import Record

_LOWER = (
    r"loss|perplexity|ppl|error|err|[rm]*[sa]e|mape|nll|xent|cross_?entropy|wer|cer|ter|distance"
)
_HIGHER = r"acc|accuracy|bleu|chrf|rouge\w*|match|f1|iou|dice|auc|precision|recall|return|reward|r2"


def lower_is_better(metric: str) -> bool | None:
    """The direction that a metric's name implies, or None if it implies none."""
    for pattern, lower in [("neg", False), (_LOWER, True), (_HIGHER, False)]:
        if re.search(rf"(?<![a-z])({pattern})(?![a-z])", metric.lower()):
            return lower
    return None


@dataclass(frozen=True)
class Goal:
    """One metric of one set, and its direction."""

    set_name: str
    metric: str
    minimize: bool

    @classmethod
    def of(cls, options: EvalOptions) -> "Goal":
        """The goal that the early-stopping options describe."""
        sets = ["eval", *(extra.name for extra in options.eval_set)]
        first, _, rest = options.eval_early_stopping_metric.partition("/")
        in_set = first in sets and rest
        set_name, metric = (first, rest) if in_set else ("eval", options.eval_early_stopping_metric)
        minimize = options.eval_early_stopping_metric_minimize
        if minimize is None:
            minimize = lower_is_better(metric)
        if minimize is None:
            raise UsageError(
                f"The name {metric!r} does not say whether lower is better. Add"
                " --eval_early_stopping_metric_minimize=true, or =false."
            )
        return cls(set_name, metric, minimize)

    def score(self, values: Mapping[str, Any]) -> float:
        """The goal's metric among one evaluation's values."""
        numbers = [name for name, value in values.items() if isinstance(value, int | float)]
        if self.metric not in numbers:
            raise unknown("--eval_early_stopping_metric", self.metric, numbers)
        return values[self.metric]

    def beats(self, score: float | None, other: float | None, margin: float = 0.0) -> bool:
        """Whether `score` is a number, and better than `other` by more than `margin`."""
        if score is None or not math.isfinite(score):
            return False
        return other is None or (other - score if self.minimize else score - other) > margin

    def best(self, records: Iterable[Record], margin: float = 0.0) -> Record | None:
        """The last record that gained more than `margin` on the best before it."""
        best: Record = {}
        for record in records:
            ours = record["set"] == self.set_name
            if ours and self.beats(record.get(self.metric), best.get(self.metric), margin):
                best = record
        return best or None

    def steps_without_gain(self, records: list[Record], margin: float) -> int:
        """From the last gain to the last evaluation."""
        steps = [record["step"] for record in records if record["set"] == self.set_name]
        best = self.best(records, margin)
        return steps[-1] - (best["step"] if best else steps[0]) if steps else 0


def best_score(folder: Path, goal: Goal) -> float | None:
    """What the checkpoint in best/ scored on `goal`, if it is known."""
    noted = disk.read_json(folder / "best.json") or {}
    return noted.get("sets", {}).get(goal.set_name, {}).get(goal.metric)


def note_best(folder: Path, step: int, goal: Goal, sets: Mapping[str, Any]) -> None:
    """Records every score of the checkpoint in best/, so that the goal can change later."""
    chosen_by = {"set": goal.set_name, "metric": goal.metric, "minimize": goal.minimize}
    noted = {"step": step, **chosen_by, "sets": sets}
    disk.write_text(folder / "best.json", disk.to_json(noted) + "\n")
