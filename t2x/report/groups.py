"""Groups the runs that differ only in their seed, ranks the groups, and says which gains are real."""

import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from statistics import fmean

from t2x.config.hparams import DEFAULTS
from t2x.errors import UsageError, unknown
from t2x.report import significance
from t2x.report.significance import Statistic
from t2x.report.summary import Summary, numbers_in, title_of
from t2x.run_dir.best import Goal, lower_is_better
from t2x.system.console import number

# The metrics to compare besides the one that chose the checkpoints, in order of preference.
_HEADLINES = (
    *("bleu", "rougeL", "entity_f1", "micro_f1", "auc", "spearman", "rmse"),
    *("accuracy", "macro_f1", "exact_match", "recall_at_1"),
)
_MAX_METRICS, _MAX_RIVALS = 5, 4


@dataclasses.dataclass(frozen=True)
class Group:
    """Runs that differ only in their seed. `folder` is set if one holds them and no other run."""

    runs: Sequence[Summary]
    folder: str = ""

    @property
    def name(self) -> str:
        """The name of its folder or its first run, and the number of any seeds."""
        return (self.folder or self.runs[0].name) + f" ({len(self.runs)} seeds)" * bool(
            self.runs[1:]
        )

    def values(self, set_name: str, metric: str) -> list[float]:
        """Returns each run's score, or nothing unless all have one."""
        scores = [run.scores(set_name) for run in self.runs]
        return (
            [each[metric] for each in scores]
            if all(metric in numbers_in(s) for s in scores)
            else []
        )

    def data(self, set_name: str) -> str:
        """Identifies the examples of a set."""
        return self.runs[0].data(set_name, self.runs[0].scores(set_name))

    def mean(self, set_name: str, metric: str) -> str:
        """Returns the mean score as text, with its 95% interval if there are several runs."""
        values = self.values(set_name, metric)
        if len(values) < 2:
            return number(values[0]) if values else ""
        half = significance.margin(values)
        return f"{_rounded(fmean(values), half)} ± {_rounded(half, half)}"

    def statistics(self, set_name: str, metric: str) -> list[Statistic]:
        """Returns each run's score as a function of the examples, if all can be computed again."""
        found = []
        for run, value in zip(self.runs, self.values(set_name, metric), strict=True):
            signature = run.scores(set_name).get("bleu_signature", "")
            each = significance.statistic(run.examples(set_name), metric, signature)
            # A problem of the user's may mean something else by the name.
            if not (each and math.isclose(each.value, value, rel_tol=1e-3, abs_tol=1e-6)):
                return []
            found.append(each)
        return found


def ranked(runs: Sequence[Summary], goal: Goal) -> list[Group]:
    """Returns the groups: those with the first run's data by their mean score, and then any others."""
    found: dict[object, list[Summary]] = {}
    for run in runs:
        key = (run.recipe, run.data("eval", run.scores("eval"))) if run.recipe else run.path
        # A run with the same seed again is a copy, and no further evidence.
        is_copy = run.settings.get("random_seed") in [
            r.settings.get("random_seed") for r in found.get(key, ())
        ]
        found.setdefault(id(run) if is_copy else key, []).append(run)

    def folder_of(members: list[Summary]) -> str:
        folder = os.path.dirname(members[0].name)
        inside = [run for run in runs if os.path.dirname(run.name) == folder]
        return folder if members[1:] and inside == members else ""

    groups = [Group(each, folder_of(each)) for each in found.values()]
    scored = [each for each in groups if each.values(goal.set_name, goal.metric)]
    rivals = [each for each in scored if each.data(goal.set_name) == scored[0].data(goal.set_name)]
    rivals.sort(
        key=lambda each: fmean(each.values(goal.set_name, goal.metric)), reverse=not goal.minimize
    )
    return [*rivals, *(each for each in groups if not any(each is rival for rival in rivals))]


def goal_of(runs: Sequence[Summary], metric: str = "") -> Goal:
    """Returns what ranks the groups: a `metric`, or else what chose the first run's best checkpoint.

    Where that is a loss that the runs may define differently, it is one of the task's metrics.
    """
    goal = next((run.best.goal for run in runs if run.best), Goal("eval", "loss", True))
    known = [numbers_in(scores) for run in runs if (scores := run.scores(goal.set_name))]
    shared = [name for name in next(iter(known), ()) if all(name in each for each in known)]
    if metric and metric not in shared:
        raise unknown("--metric", metric, shared)
    if not metric and goal.metric == "loss" and _may_differ_in_loss(runs):
        metric = next((name for name in _HEADLINES if name in shared), "")
    if metric in ("", goal.metric):
        return goal
    if (minimize := lower_is_better(metric)) is None:
        raise UsageError(
            f"The name {metric!r} does not say whether lower is better. End it in _loss or _accuracy."
        )
    return Goal(goal.set_name, metric, minimize)


def _may_differ_in_loss(runs: Sequence[Summary]) -> bool:
    """Returns whether the runs differ in more than how t2x trains them, as with an auxiliary loss."""
    of_training = {*DEFAULTS, "random_seed"} - {"label_smoothing"}
    settings = [{k: v for k, v in run.settings.items() if k not in of_training} for run in runs]
    return (
        any(each != settings[0] for each in settings)
        or len({run.code for run in runs if run.code}) > 1
    )


def group_table(groups: Sequence[Group], goal: Goal) -> list[list[str]]:
    """Returns a header and a row for each group, or nothing if no run has a sibling."""
    if not any(each.runs[1:] for each in groups):
        return []
    columns = [(name, metric) for name in _sets(goal) for metric in _metrics(groups[0], name, goal)]
    firsts = [each.runs[0].settings for each in groups]
    names = [
        k
        for k in firsts[0]
        if k != "random_seed" and len({repr(s[k]) for s in firsts if k in s}) > 1
    ]
    rows = [["group", "seeds", *names, *(title_of(*column) for column in columns)]]
    for group, settings in zip(groups, firsts, strict=True):
        means = [group.mean(*column) for column in columns]
        values = [str(settings.get(name, ""))[:80] for name in names]
        rows.append([group.folder or group.runs[0].name, str(len(group.runs)), *values, *means])
    return rows


def verdicts(groups: Sequence[Group], goal: Goal) -> Iterator[tuple[str, list[str]]]:
    """Compares the best group with the next ones. Yields a sentence for each, and a line for each metric."""
    for other in groups[1 : 1 + _MAX_RIVALS]:
        best = groups[0]
        # The eval set has chosen the checkpoints and the order, so a test set is the fairer judge.
        for name in reversed(_sets(goal)):
            metrics = [m for m in _metrics(best, name, goal) if other.values(name, m)]
            if metrics and best.data(name) == other.data(name):
                lines = [_verdict(best, other, name, metric, goal) for metric in metrics]
                yield f"{best.name} against {other.name}, on {name}:", lines
                break


def _sets(goal: Goal) -> list[str]:
    return list(dict.fromkeys([goal.set_name, "test"]))


def _metrics(group: Group, set_name: str, goal: Goal) -> list[str]:
    names = dict.fromkeys([goal.metric, *_HEADLINES, *numbers_in(group.runs[0].scores(set_name))])
    return [name for name in names if group.values(set_name, name)][:_MAX_METRICS]


def _verdict(best: Group, other: Group, set_name: str, metric: str, goal: Goal) -> str:
    sides = best.statistics(set_name, metric), other.statistics(set_name, metric)
    # The losses of batches can be paired only if the batches are the same.
    weights = {
        tuple(w for _, w in run.examples(set_name).losses) for run in [*best.runs, *other.runs]
    }
    are_paired = all(sides) and len({each.size for side in sides for each in side}) == 1
    are_paired = are_paired and (metric != "loss" or len(weights) == 1)
    values = best.values(set_name, metric), other.values(set_name, metric)
    found = significance.difference(*values, sides if are_paired else None)
    scores = f"{metric} {number(fmean(values[0]))} against {number(fmean(values[1]))}"
    if found is None:
        return f"{scores}. One run of each cannot show whether that is more than noise."
    width = (found.high - found.low) / 2
    value, low, high = (_rounded(each, width, "+") for each in found[:3])
    minimize = goal.minimize if metric == goal.metric else lower_is_better(metric)
    judgement = "better" if (found.value < 0) == minimize else "worse"
    if minimize is None or (metric == "loss" and _may_differ_in_loss([*best.runs, *other.runs])):
        judgement = "lower" if found.value < 0 else "higher"
    judgement = f"{judgement}, beyond the noise" if found.is_clear else "within the noise"
    return f"{scores}: {value} (95% interval {low} to {high}, over {found.covers}), which is {judgement}."


def advice(groups: Sequence[Group]) -> list[str]:
    """Returns what the reader must know about the limits of the verdicts."""
    if groups[1:] and not (groups[0].runs[1:] or groups[1].runs[1:]):
        return [
            "Another seed may change the order. t2x-sweep --seeds=3 repeats a setting with three."
        ]
    return []


def _rounded(value: float, margin: float, sign: str = "") -> str:
    """Keeps the decimals that show two digits of `margin`."""
    decimals = min(max(1 - math.floor(math.log10(margin)), 0), 6) if margin > 0 else 4
    return f"{value:{sign},.{decimals}f}"
