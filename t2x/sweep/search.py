"""Chooses hparams and prunes trials with Optuna, on a study rebuilt from the sweep's state."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from t2x.errors import require
from t2x.run_dir.best import Goal
from t2x.sweep.ledger import Ledger, Range, Trial

if TYPE_CHECKING:
    import optuna

METHODS = ("tpe", "random", "grid")

_SAMPLER_STARTUP_TRIALS = 5
_PRUNER_STARTUP_TRIALS = 2
_OPTUNA_STATES = {
    "finished": "COMPLETE",
    "pruned": "PRUNED",
    "running": "RUNNING",
    "failed": "FAIL",
}


def best_score(trial: Trial, goal: Goal) -> float | None:
    """Returns a trial's best score, or None if it has none."""
    return (min if goal.minimize else max)((score for _, score in trial.scores), default=None)


def mean_of(trials: Sequence[Trial], goal: Goal) -> Trial:
    """Returns one trial that stands for a setting's seeds. It has finished only if all of them have."""
    if not trials[1:]:
        return trials[0]
    state = next((each.state for each in trials if each.state != "finished"), "finished")
    scores = [[0, float(np.mean([best_score(each, goal) or 0 for each in trials]))]]
    return Trial(trials[0].number, trials[0].hparams, state, scores if state == "finished" else [])


class Search:
    """Suggests and prunes trials. Its results depend only on the seed and the saved state."""

    def __init__(self, ledger: Ledger, method: str, goal: Goal, seed: int) -> None:
        if ledger.ranges:
            self._optuna = require("optuna", "sweep")
            self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self._ledger, self._method, self._goal, self._seed = ledger, method, goal, seed
        self._space = {
            name: self._distribution(hparam_range) for name, hparam_range in ledger.ranges.items()
        }

    def grid(self) -> list[dict[str, Any]]:
        """Returns every combination of the ranges' grid points, in order."""
        ranges = self._ledger.ranges
        combinations = itertools.product(*map(_grid_points, ranges.values()))
        return [dict(zip(ranges, values, strict=True)) for values in combinations]

    def suggest(self) -> dict[str, Any]:
        """Returns the hparams of the next trial."""
        ledger = self._ledger
        if len(ledger.trials) % ledger.seeds:
            return ledger.trials[-1].hparams
        trials = [mean_of(each, self._goal) for each in ledger.settings()]
        if self._method == "grid" or not ledger.ranges:
            return self.grid()[len(trials)]
        samplers = self._optuna.samplers
        seed = (self._seed + len(trials)) % 2**32
        sampler = (
            samplers.RandomSampler(seed)
            if self._method == "random"
            else samplers.TPESampler(seed=seed, n_startup_trials=_SAMPLER_STARTUP_TRIALS)
        )
        sampled = self._study(trials, sampler).ask(self._space).params
        return {
            name: _to_hparam(hparam_range, sampled[name])
            for name, hparam_range in self._ledger.ranges.items()
        }

    def should_prune(self, trial: Trial) -> bool:
        """Returns whether the trial is worse than the median of the finished trials at its step."""
        finished = [other for other in self._ledger.trials if other.state == "finished"]
        optuna_trial = self._study(finished, self._optuna.samplers.RandomSampler()).ask()
        for step, score in trial.scores:
            optuna_trial.report(score, int(step))
        return optuna_trial.should_prune()

    def _study(
        self, trials: Sequence[Trial], sampler: "optuna.samplers.BaseSampler"
    ) -> "optuna.Study":
        optuna = self._optuna
        study = optuna.create_study(
            direction="minimize" if self._goal.minimize else "maximize",
            sampler=sampler,
            pruner=optuna.pruners.MedianPruner(_PRUNER_STARTUP_TRIALS),
        )
        for trial in trials:
            ranges = self._ledger.ranges.items()
            study.add_trial(
                optuna.trial.create_trial(
                    state=optuna.trial.TrialState[_OPTUNA_STATES[trial.state]],
                    value=best_score(trial, self._goal) if trial.state == "finished" else None,
                    params={
                        name: _to_optuna(hparam_range, trial.hparams[name])
                        for name, hparam_range in ranges
                    },
                    distributions=self._space,
                    intermediate_values={int(step): score for step, score in trial.scores},
                )
            )
        return study

    def _distribution(self, hparam_range: Range) -> "optuna.distributions.BaseDistribution":
        distributions = self._optuna.distributions
        if "choices" in hparam_range:  # By index, since a choice may be a list.
            return distributions.CategoricalDistribution(range(len(hparam_range["choices"])))
        distribution = (
            distributions.IntDistribution
            if isinstance(hparam_range["low"], int)
            else distributions.FloatDistribution
        )
        return distribution(
            hparam_range["low"], hparam_range["high"], log=hparam_range["scale"] != "linear"
        )


def _to_hparam(hparam_range: Range, sampled: Any) -> Any:
    """Converts an Optuna value to an hparam. Floats are rounded to four significant digits."""
    if "choices" in hparam_range:
        return hparam_range["choices"][sampled]
    value = (
        hparam_range["low"] + hparam_range["high"] - sampled
        if hparam_range["scale"] == "reverse_log"
        else sampled
    )
    value = round(value) if isinstance(hparam_range["low"], int) else float(f"{value:.4g}")
    return min(max(value, hparam_range["low"]), hparam_range["high"])


def _to_optuna(hparam_range: Range, value: Any) -> Any:
    """Converts an hparam to an Optuna value. The reverse_log mapping is its own inverse."""
    return (
        hparam_range["choices"].index(value)
        if "choices" in hparam_range
        else _to_hparam(hparam_range, value)
    )


def _grid_points(hparam_range: Range) -> list[Any]:
    if "choices" in hparam_range:
        return hparam_range["choices"]
    spaced = np.linspace if hparam_range["scale"] == "linear" else np.geomspace
    points = spaced(hparam_range["low"], hparam_range["high"], hparam_range["points"]).tolist()
    return sorted({_to_hparam(hparam_range, point) for point in points})
