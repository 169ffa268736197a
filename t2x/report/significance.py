"""Intervals for a mean over seeds, and for the difference between two runs or groups of runs.

The interval of a difference covers the choice of examples, by a paired bootstrap, and the spread over
seeds. For your own metrics it covers only the seeds. No correction is made for comparing many settings.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

from t2x.metrics.bleu import make_bleu
from t2x.metrics.classification import roc_auc
from t2x.metrics.examples import Examples
from t2x.metrics.rouge import rouge_scores

LEVEL = 0.95
# With fewer examples or batches than this, a bootstrap's interval is too narrow.
_FEWEST_UNITS = 20
_RESAMPLES = 1000


class Statistic(NamedTuple):
    """A metric of one run, as a function of the numbers of the examples or batches to score."""

    of: Callable[[np.ndarray], float]
    size: int

    @property
    def value(self) -> float:
        """The metric on the whole set."""
        return self.of(np.arange(self.size))


class Difference(NamedTuple):
    """How far one side is above the other, with an interval and the noise that it accounts for."""

    value: float
    low: float
    high: float
    covers: str

    @property
    def is_clear(self) -> bool:
        """Whether the interval excludes 0."""
        return self.low > 0 or self.high < 0


def margin(values: Sequence[float]) -> float:
    """Returns half the width of Student's interval for the mean of two or more values."""
    return float(stats.t.ppf((1 + LEVEL) / 2, len(values) - 1) * stats.sem(values))


def difference(
    first: Sequence[float],
    second: Sequence[float],
    statistics: tuple[Sequence[Statistic], Sequence[Statistic]] | None = None,
) -> Difference | None:
    """Compares the mean scores of two groups of runs, or returns None if nothing shows their noise.

    Two single runs get the percentile interval of a paired bootstrap over the examples. For groups,
    the variance over their seeds is added to that bootstrap's, and the interval is Student's.

    Args:
        first: The score of each run of one group.
        second: Those of the other.
        statistics: The same scores as functions of the examples, if those are known.
    """
    value, freedom = float(np.mean(first) - np.mean(second)), len(first) + len(second) - 2
    variance, sources = 0.0, []
    if statistics and (size := statistics[0][0].size) >= _FEWEST_UNITS:

        def gap(rows: np.ndarray) -> float:
            one, other = (np.mean([each.of(rows) for each in side]) for side in statistics)
            return float(one - other)

        options = {
            "vectorized": False,
            "method": "percentile",
            "confidence_level": LEVEL,
            "batch": 50,
        }
        result = stats.bootstrap(
            (np.arange(size),), gap, n_resamples=_RESAMPLES, random_state=0, **options
        )
        if not freedom:
            low, high = map(float, result.confidence_interval)
            return Difference(value, low, high, "examples")
        variance, sources = result.standard_error**2, ["examples"]
    if not freedom:
        return None
    pooled = sum(len(side) * np.var(side) for side in (first, second)) / freedom
    of_seeds = pooled * (1 / len(first) + 1 / len(second))
    # Each variance has its own quantile (Cochran and Cox), because few seeds tell little of theirs.
    quantiles = stats.norm.ppf((1 + LEVEL) / 2), stats.t.ppf((1 + LEVEL) / 2, freedom)
    total = variance + of_seeds
    half = float(np.dot(quantiles, [variance, of_seeds]) / math.sqrt(total)) if total else 0.0
    return Difference(value, value - half, value + half, " and ".join([*sources, "seeds"]))


def statistic(examples: Examples, metric: str, bleu_signature: str = "") -> Statistic | None:
    """Returns a metric as a function of a sample of the examples, or None if it is not known."""
    rows, kind = examples.rows, examples.kind
    outputs, targets = ([row[key] for row in rows] for key in ("outputs", "targets"))
    if metric == "loss" and examples.losses:
        return _of_sums(examples.losses, lambda total, weight: total / weight)
    if kind == "numbers":
        return _of_numbers(np.array(outputs), np.array(targets), metric)
    if kind == "tagging" and metric == "accuracy":
        words = [
            np.equal(a.split(), b.split(), dtype=object)
            for a, b in zip(outputs, targets, strict=True)
        ]
        return _of_sums(
            [(sum(each), len(each)) for each in words], lambda right, count: right / count
        )
    if rows and metric in ("accuracy", "exact_match"):
        return _mean([a == b for a, b in zip(outputs, targets, strict=True)])
    if rows and metric in ("macro_f1", "micro_f1", "entity_f1"):
        return _f1(examples, metric == "macro_f1")
    if kind == "classes" and metric == "auc" and len(names := sorted(set(targets))) == 2:
        is_true = np.array(targets) == names[1]
        scores = np.array([row.get("probabilities", {}).get(names[1], 0) for row in rows])
        return Statistic(
            lambda n: roc_auc(is_true[n], scores[n]) if np.ptp(is_true[n] * 1) else 0.5, len(rows)
        )
    if kind == "text" and metric.startswith("rouge"):
        return _mean(
            [rouge_scores([a], [b]).get(metric, 0) for a, b in zip(outputs, targets, strict=True)]
        )
    if kind == "text" and metric == "bleu":
        return _bleu(outputs, targets, bleu_signature)
    return None


def _of_sums(table: object, combine: Callable[..., float]) -> Statistic:
    """Returns a metric that depends only on the column sums of a table with a row for each example."""
    columns = sparse.csr_matrix(table, dtype=float).T.tocsr()
    size = columns.shape[1]
    return Statistic(
        lambda rows: float(combine(*columns @ np.bincount(rows, minlength=size))), size
    )


def _mean(values: Sequence[float]) -> Statistic:
    return _of_sums([(value, 1) for value in values], lambda total, count: total / count)


def _f1(examples: Examples, is_macro: bool) -> Statistic:
    items = list(examples.items())
    names = sorted({item[1] for item in items})
    ids = {name: n if is_macro else 0 for n, name in enumerate(names)}
    table = sparse.lil_matrix((len(examples.rows), 2 * len(ids) if is_macro else 2))
    for n, name, is_true, is_predicted in items:
        table[n, 2 * ids[name]] += 2 * (is_true and is_predicted)
        table[n, 2 * ids[name] + 1] += is_true + is_predicted

    def f1(*sums: float) -> float:
        twice_correct, totals = np.reshape(sums, [-1, 2]).T
        return np.mean(twice_correct[totals > 0] / totals[totals > 0]) if totals.any() else 0.0

    return _of_sums(table, f1)


def _of_numbers(outputs: np.ndarray, targets: np.ndarray, metric: str) -> Statistic | None:
    def correlation(*sides: np.ndarray) -> float:
        return np.corrcoef(sides)[0, 1] if all(map(np.ptp, sides)) else 0.0

    function = {
        "rmse": lambda a, b: np.sqrt(np.mean(np.square(a - b))),
        "mae": lambda a, b: np.mean(np.abs(a - b)),
        "pearson": correlation,
        "spearman": lambda a, b: correlation(stats.rankdata(a), stats.rankdata(b)),
    }.get(metric)
    return function and Statistic(
        lambda rows: float(function(outputs[rows], targets[rows])), len(outputs)
    )


def _bleu(outputs: Sequence[str], targets: Sequence[str], signature: str) -> Statistic:
    settings = dict(each.partition(":")[::2] for each in signature.split("|"))
    bleu, is_effective = make_bleu(settings.get("tok", "13a"), True), settings.get("eff") == "yes"
    scores = [bleu.sentence_score(a, [b]) for a, b in zip(outputs, targets, strict=True)]

    def combine(*sums: float) -> float:
        counts = list(map(int, sums))
        return bleu.compute_bleu(
            counts[:4], counts[4:8], counts[8], counts[9], "exp", None, is_effective
        ).score

    return _of_sums([[*s.counts, *s.totals, s.sys_len, s.ref_len] for s in scores], combine)
