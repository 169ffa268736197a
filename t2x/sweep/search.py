"""What to try next and what to give up on. Optuna decides, on a study rebuilt from the ledger."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from t2x.errors import require
from t2x.run_dir.best import Goal
from t2x.sweep.ledger import Ledger, Trial

METHODS = ("tpe", "random", "grid")

_RANDOM_TRIALS_FIRST = 5
_UNPRUNED_TRIALS_FIRST = 2
_STATES = {"finished": "COMPLETE", "pruned": "PRUNED", "running": "RUNNING", "failed": "FAIL"}


def best_score(trial: Trial, goal: Goal) -> float | None:
    """The best of a trial's scores."""
    return (min if goal.minimize else max)((score for _, score in trial.scores), default=None)


class Search:
    """Each answer follows from the seed and the ledger."""

    def __init__(self, ledger: Ledger, method: str, goal: Goal, seed: int) -> None:
        self._optuna = require("optuna", "sweep")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self._ledger, self._method, self._goal, self._seed = ledger, method, goal, seed
        self._space = {name: self._distribution(each) for name, each in ledger.ranges.items()}

    def grid(self) -> list[dict[str, Any]]:
        """Every combination, in order."""
        ranges = self._ledger.ranges
        combinations = itertools.product(*map(_grid_points, ranges.values()))
        return [dict(zip(ranges, values, strict=True)) for values in combinations]

    def suggest(self) -> dict[str, Any]:
        """The hparams of the next trial."""
        trials, samplers = self._ledger.trials, self._optuna.samplers
        if self._method == "grid":
            return self.grid()[len(trials)]
        seed = (self._seed + len(trials)) % 2**32
        sampler = (
            samplers.RandomSampler(seed)
            if self._method == "random"
            else samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS_FIRST)
        )
        drawn = self._study(trials, sampler).ask(self._space).params
        return {name: _value(each, drawn[name]) for name, each in self._ledger.ranges.items()}

    def should_prune(self, trial: Trial) -> bool:
        """Whether its best score is worse than the median of the finished trials at its step."""
        finished = [each for each in self._ledger.trials if each.state == "finished"]
        asked = self._study(finished, self._optuna.samplers.RandomSampler()).ask()
        for step, score in trial.scores:
            asked.report(score, int(step))
        return asked.should_prune()

    def _study(self, trials: Sequence[Trial], sampler: Any) -> Any:
        optuna = self._optuna
        study = optuna.create_study(
            direction="minimize" if self._goal.minimize else "maximize",
            sampler=sampler,
            pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS_FIRST),
        )
        for trial in trials:
            ranges = self._ledger.ranges.items()
            study.add_trial(
                optuna.trial.create_trial(
                    state=optuna.trial.TrialState[_STATES[trial.state]],
                    value=best_score(trial, self._goal) if trial.state == "finished" else None,
                    params={name: _drawn(each, trial.hparams[name]) for name, each in ranges},
                    distributions=self._space,
                    intermediate_values={int(step): score for step, score in trial.scores},
                )
            )
        return study

    def _distribution(self, each: dict[str, Any]) -> Any:
        kinds = self._optuna.distributions
        if "choices" in each:  # By index, since a choice may be a list.
            return kinds.CategoricalDistribution(range(len(each["choices"])))
        kind = kinds.IntDistribution if isinstance(each["low"], int) else kinds.FloatDistribution
        return kind(each["low"], each["high"], log=each["scale"] != "linear")


def _value(each: dict[str, Any], drawn: Any) -> Any:
    """An hparam from what Optuna drew: four digits of a float are enough, and can be typed."""
    if "choices" in each:
        return each["choices"][drawn]
    value = each["low"] + each["high"] - drawn if each["scale"] == "reverse_log" else drawn
    value = round(value) if isinstance(each["low"], int) else float(f"{value:.4g}")
    return min(max(value, each["low"]), each["high"])


def _drawn(each: dict[str, Any], value: Any) -> Any:
    return each["choices"].index(value) if "choices" in each else _value(each, value)


def _grid_points(each: dict[str, Any]) -> list[Any]:
    if "choices" in each:
        return each["choices"]
    spaced = np.linspace if each["scale"] == "linear" else np.geomspace
    points = spaced(each["low"], each["high"], each["points"]).tolist()
    return sorted({_value(each, point) for point in points})
