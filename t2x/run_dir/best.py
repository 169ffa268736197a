"""Compares evaluations, for best/ and for early stopping.

Both are derived from the run's files, so they continue correctly after a restart.

On a tie the lower loss wins, and then the earlier checkpoint. Scores are compared only if they come
from the same data and settings. A resumed run first scores its best checkpoint again. If the data,
the settings or the score have changed, the new score takes the place of the old one, the newest
checkpoint is evaluated too, and early stopping counts from there. With another metric, the best is
chosen from the old best, the newest and those that follow.

The schedule `evaluate` records scores on any data, but changes `best/` only with scores on the data
that chose it. The test data never chooses the best checkpoint, and an extended run scores it again
only if the best checkpoint changes.

Decoding and export take the newest checkpoint in place of the best if the run has no best, if
training has gone on without being evaluated, or if the evaluation loss is always 0.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2x.config.options import EvalOptions
from t2x.errors import UsageError, unknown
from t2x.run_dir.metrics import SCORED_ON, Record
from t2x.system import storage

_LOWER = (
    r"loss|perplexity|ppl|error|err|[rm]*[sa]e|mape|nll|xent|cross_?entropy|wer|cer|ter|distance"
)
_HIGHER = (
    r"acc|accuracy|bleu|chrf|rouge\w*|match|f1|iou|dice|auc|precision|recall|return|reward|r2|"
    r"pearson|spearman"
)
# Words that can reverse a metric's direction, as in neg_log_likelihood, loss_reduction or accuracy_drop.
_REVERSING = (
    r"neg|negated|negative|minus|inv|inverse|non|not|false|drop|gap|diff|delta|change|gain|"
    r"reduction|improvement|decrease|increase|std|variance"
)
# Libraries such as scikit-learn negate these so that higher is better.
_NEGATED = r"(^|[/_])neg_(log_perplexity|log_loss|(root_)?(mean|median)_\w+_error)$"


def lower_is_better(metric: str) -> bool | None:
    """Returns whether lower is better for a metric, or None if its name does not say."""
    name = metric.lower()
    if re.search(_NEGATED, name):
        return False
    if re.match(r"(f1|iou)_", name) and "loss" not in name:  # The rest is the name of a class.
        name = name.partition("_")[0]
    lower, higher, reversing = (
        bool(re.search(rf"(?<![a-z])({words})(?![a-z])", name))
        for words in (_LOWER, _HIGHER, _REVERSING)
    )
    if reversing or not (lower or higher):
        return None
    # In dice_loss and reward_mse the last word says what is measured; in error_recall it is unclear.
    if lower and higher:
        return True if re.search(rf"(?<![a-z])({_LOWER})$", name) else None
    return lower


@dataclass(frozen=True)
class Goal:
    """The metric that selects the best checkpoint: its evaluation set, its name and its direction."""

    set_name: str
    metric: str
    minimize: bool

    @classmethod
    def of(cls, options: EvalOptions) -> "Goal":
        """Returns the goal that the early-stopping options describe.

        Raises:
            UsageError: If neither the options nor the metric's name give its direction.
        """
        sets = ["eval", *(extra.name for extra in options.eval_set)]
        given = options.eval_early_stopping_metric or "loss"
        first, _, rest = given.partition("/")
        in_set = first in sets and rest
        set_name, metric = (first, rest) if in_set else ("eval", given)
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
        """Returns the goal's metric from the values of one evaluation.

        Raises:
            UsageError: If the evaluation has no such number.
        """
        numbers = [name for name, value in values.items() if isinstance(value, int | float)]
        if self.metric not in numbers:
            raise unknown("--eval_early_stopping_metric", self.metric, numbers)
        return values[self.metric]

    def beats(self, score: float | None, other: float | None, margin: float = 0.0) -> bool:
        """Returns whether `score` is finite and better than `other` by more than `margin`."""
        if score is None or not math.isfinite(score):
            return False
        return other is None or (other - score if self.minimize else score - other) > margin

    def comparable(self, records: Iterable[Record], best: "Best | None") -> list[Record]:
        """Returns the goal's evaluations on the data that chose `best`, one for each step.

        Without `best`, the data is that of the latest evaluation. A record without an identity
        counts unless the best checkpoint's score has since failed to repeat.
        """
        scored = [record for record in records if record["set"] == self.set_name]
        if best and self.set_name in best.sets:
            scored_on, since = best.scored_on(self), best.since
        else:
            latest: Record = max(scored, key=lambda record: record["time"], default={})
            scored_on, since = latest.get(SCORED_ON), 0
        by_step = {
            record["step"]: record
            for record in scored
            if record["step"] >= since and record.get(SCORED_ON) in (None, scored_on)
        }
        return list(by_step.values())

    def best(self, records: Iterable[Record], margin: float = 0.0) -> Record | None:
        """Returns the last record that improved on the best before it by more than `margin`."""
        best: Record = {}
        for record in records:
            is_in_set = record["set"] == self.set_name
            if is_in_set and self.beats(record.get(self.metric), best.get(self.metric), margin):
                best = record
        return best or None

    def steps_without_improvement(self, records: list[Record], margin: float) -> int:
        """Returns the number of steps from the last improvement to the last evaluation."""
        steps = [record["step"] for record in records if record["set"] == self.set_name]
        best = self.best(records, margin)
        return steps[-1] - (best["step"] if best else steps[0]) if steps else 0


@dataclass(frozen=True)
class Best:
    """The contents of best/best.json.

    Attributes:
        step: The step of the checkpoint in best/.
        goal: What chose it.
        sets: Its metrics on each evaluation set.
        since: The step from which the run's evaluations can be compared with these.
    """

    step: int
    goal: Goal
    sets: Mapping[str, Mapping[str, Any]]
    since: int = 0

    @classmethod
    def read(cls, run: Path) -> "Best | None":
        """Returns what a run's best.json says, or None if the file is missing or damaged."""
        saved = storage.read_state(run / "best" / "best.json")
        if not {"step", "set", "metric", "minimize", "sets"} <= saved.keys():
            return None
        goal = Goal(saved["set"], saved["metric"], saved["minimize"])
        return cls(saved["step"], goal, saved["sets"], saved.get("since", 0))

    def write(self, run: Path) -> None:
        """Writes best.json."""
        goal = self.goal
        chosen_by = {"set": goal.set_name, "metric": goal.metric, "minimize": goal.minimize}
        saved = {"step": self.step, **chosen_by, "since": self.since, "sets": self.sets}
        storage.write_text(run / "best" / "best.json", storage.to_json(saved) + "\n")

    def score(self, goal: Goal) -> float | None:
        """Returns the checkpoint's value of a goal's metric, or None if it has no finite one."""
        score = self.sets.get(goal.set_name, {}).get(goal.metric)
        return score if isinstance(score, int | float) and math.isfinite(score) else None

    def scored_on(self, goal: Goal) -> str | None:
        """Returns the identity of its evaluation on a goal's set, if that is known."""
        return self.sets.get(goal.set_name, {}).get(SCORED_ON)
