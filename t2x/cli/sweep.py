"""t2x-sweep: trains with many values of some hparams, and reports the best trial."""

import contextlib
import json
import os
import secrets
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2x import registry
from t2x.cli import trainer
from t2x.cli.exits import command
from t2x.cli.flags import Command, GinFlags, options_from_flags
from t2x.cli.report import print_comparison
from t2x.cli.settings import load_hparams, load_settings, show_registry
from t2x.config.hparams import HParams
from t2x.config.options import OptionGroup, option
from t2x.config.overrides import format_overrides
from t2x.config.ranges import RangedHParams
from t2x.errors import RunError, UsageError, unknown
from t2x.report.summary import find_runs
from t2x.run_dir.best import Goal
from t2x.run_dir.directory import RunDir
from t2x.sweep.ledger import Ledger, Range, Trial
from t2x.sweep.runner import Runner
from t2x.sweep.search import METHODS, Search, best_score, mean_of
from t2x.system import ownership, storage, url_secrets
from t2x.system.console import log, number
from t2x.system.gpus import child_environment

_EVALUATING_SCHEDULES = (
    "train_and_evaluate",
    "continuous_train_and_eval",
    "train_eval_and_decode",
    "test",
)
_FLAGS_THAT_MAY_CHANGE = ("trials", "parallel", "prune")


@dataclass(frozen=True)
class SweepFlags(OptionGroup):
    """The sweep"""

    hparams_range: str | None = option(None, "Registered hparams range.")
    search: str = option("tpe", "tpe, random or grid.")
    trials: int | None = option(
        None, "The number of settings to try. Default: 20, or the whole grid.", least=1
    )
    seeds: int = option(
        1, "Run each setting, or without a range the given one, with N seeds.", least=1
    )
    parallel: int = option(1, "Trials to run at once. They share the CPU cores.", least=1)
    prune: bool = option(False, "Stop a trial that falls behind the median of finished ones.")


COMMAND = Command(
    "t2x-sweep",
    "Runs t2x-trainer once for each trial, in OUTPUT_DIR/trial-N (default: runs/sweep-RANGE).\n"
    "--eval_early_stopping_metric ranks the trials.",
    [SweepFlags, GinFlags],
    shared=None,
)


@command
def main(argv: Sequence[str]) -> None:
    flag_values, _ = COMMAND.parse(argv)
    if flag_values.pop("registry_help", False):
        load_settings(flag_values, uses_run=False)
        return show_registry()
    if not flag_values.keys() & {"output_dir", "hparams_range", "seeds"}:
        raise UsageError("Give --hparams_range, --seeds, or the --output_dir of a sweep to resume.")
    run = RunDir(
        flag_values.pop("output_dir", None)
        or f"runs/sweep-{flag_values.get('hparams_range', 'seeds')}"
    )
    if run.record():
        raise UsageError(f"{run.path} holds a run. Give the sweep an --output_dir of its own.")
    ledger = Ledger.read(run.path)
    for trial_dir in () if ledger else run.path.glob("trial-[0-9]*"):
        ownership.check_replaceable(trial_dir, "--output_dir")
    if ledger and all(trial.state == "failed" for trial in ledger.trials) and flag_values:
        log.warning("Every trial so far has failed, so the sweep starts again with these flags.")
        ledger = Ledger(flag_values, os.getcwd(), first=ledger.first + len(ledger.trials))
    ledger = (
        _merge_resume_flags(ledger, flag_values) if ledger else Ledger(flag_values, os.getcwd())
    )
    with _working_directory(ledger.cwd):
        _sweep(run, ledger)


def _sweep(run: RunDir, ledger: Ledger) -> None:
    url_secrets.require(storage.to_json(ledger.flags))  # Or else every trial would fail.
    options, settings = (
        options_from_flags(SweepFlags, ledger.flags),
        load_settings(ledger.flags, False),
    )
    if options.search not in METHODS:
        raise unknown("--search", options.search, METHODS)
    if settings.run.schedule not in _EVALUATING_SCHEDULES:
        raise UsageError(
            f"Trials must train and evaluate. Use --schedule={_EVALUATING_SCHEDULES[0]}."
        )
    if options.prune and options.seeds > 1:
        raise UsageError(
            "--prune would drop a setting's unlucky seeds from its mean. Leave it out."
        )
    hparams, is_repeat = load_hparams(settings.run), options.seeds > 1 and not options.hparams_range
    ranges = {} if is_repeat else _load_ranges(options.hparams_range, hparams)
    if "batch_size" in ranges and settings.evaluation.eval_steps:
        raise UsageError(
            "With --eval_steps, trials of different batch_size would be scored on different"
            " examples. Limit the examples instead: --eval_set=name=eval,examples=1000."
        )
    if ledger.trials and ranges != ledger.ranges:
        raise UsageError(
            f"{options.hparams_range} has changed. Undo that, or use a new --output_dir."
        )
    # All settings share the seeds, so they differ only in their hparams, and can be repeated.
    default_seed = 1 if options.seeds > 1 else secrets.randbelow(2**30)
    seed = default_seed if settings.run.random_seed is None else settings.run.random_seed
    ledger.ranges, ledger.flags["random_seed"] = ranges, seed
    from t2x.experiment.create import problem_name
    from t2x.experiment.resolution import with_default_goal
    from t2x.tasks.lookup import make_problem

    problem = make_problem(
        problem_name(settings.run.problem, load_hparams(settings.run)), settings.data
    )
    goal = Goal.of(with_default_goal(settings.evaluation, problem))
    search = Search(ledger, options.search, goal, seed)
    max_trials = (
        len(search.grid()) if options.search == "grid" or is_repeat else options.trials or 20
    )
    import tensorflow as tf

    gpus = len(tf.config.list_physical_devices("GPU")) if options.parallel > 1 else 0
    with run.locked("sweep"):
        runner = Runner(
            run.path,
            ledger,
            search,
            goal,
            lambda trial: _trainer_flags(ledger, trial),
            lambda slot: child_environment(gpus, slot, settings.devices.worker_gpu),
        )
        total = min(options.trials or max_trials, max_trials) * options.seeds
        runner.run(total, options.parallel, options.prune)
        ledger.write(run.path)
    means = [mean_of(trials, goal) for trials in ledger.settings()]
    scores = {
        each.number: best_score(each, goal) or 0.0 for each in means if each.state == "finished"
    }
    if not scores:
        raise RunError(
            f"No {'setting' if options.seeds > 1 else 'trial'} finished. Fix the cause shown in"
            f" {run.path}/*.log, and run the command again."
        )
    best_number = (min if goal.minimize else max)(scores, key=lambda key: scores[key])
    best = ledger.trials[best_number - ledger.first]
    finished = [
        each for trials in ledger.settings() if trials[0].number in scores for each in trials
    ]
    print_comparison(find_runs([f"{run.location}/{each.name}" for each in finished]), goal)
    if is_repeat:
        return
    mean = (
        f"a mean {goal.metric} over {options.seeds} seeds of" if options.seeds > 1 else goal.metric
    )
    print(f"Best: {run.location}/{best.name}, with {mean} {number(scores[best.number])}")
    again = ["t2x-trainer", *_trainer_flags(ledger, best), f"--output_dir={run.location}-best"]
    print(shlex.join(map(url_secrets.hidden, again)))


def _merge_resume_flags(ledger: Ledger, flag_values: dict[str, Any]) -> Ledger:
    """Adds the new flags to a resumed sweep, refusing any that would change its trials."""
    for name, value in flag_values.items():
        if name not in _FLAGS_THAT_MAY_CHANGE and ledger.flags.get(name) != value:
            raise UsageError(
                f"This sweep began with --{name}={ledger.flags.get(name)}, not {value}. Leave the"
                " flag out to resume, or use a new --output_dir."
            )
    ledger.flags.update(flag_values)
    return ledger


def _load_ranges(name: str | None, hparams: HParams) -> dict[str, Range]:
    """Returns the registered ranges as JSON values, after checking them against `hparams`."""
    if not name:
        raise UsageError("Give --hparams_range; t2x-sweep --registry_help lists the names.")
    ranged_hparams = RangedHParams()
    registry.HPARAMS_RANGES[name](ranged_hparams)
    ranges = json.loads(storage.to_json(ranged_hparams._ranges))
    if not ranges:
        raise UsageError(f"{name} sets no range. Call rhp.set_float or a similar method in it.")
    for key, hparam_range in ranges.items():
        for value in hparam_range.get("choices") or (hparam_range["low"], hparam_range["high"]):
            hparams.copy().parse(format_overrides({key: value}))
    return ranges


def _trainer_flags(ledger: Ledger, trial: Trial) -> list[str]:
    flag_values = {
        **ledger.flags,
        "hparams": [
            *ledger.flags.get("hparams", ()),
            *filter(None, [format_overrides(trial.hparams)]),
        ],
        "random_seed": ledger.flags["random_seed"] + (trial.number - ledger.first) % ledger.seeds,
    }
    # A setting of one optimizer or schedule has no effect in the trials that have another.
    choices = {"optimizer": "optimizer_", "learning_rate_schedule": "learning_rate_"}
    prefixes = tuple(prefix for name, prefix in choices.items() if name in trial.hparams)
    if unused := [name for name in trial.hparams if name.startswith(prefixes)]:
        flag_values["unused_hparams"] = ",".join([*unused, ledger.flags.get("unused_hparams", "")])
    return trainer.COMMAND.to_argv(flag_values)


@contextlib.contextmanager
def _working_directory(folder: str) -> Iterator[None]:
    """Changes to `folder`, so that relative paths mean what they did when the sweep began."""
    before = os.getcwd()
    os.chdir(folder if Path(folder).is_dir() else before)
    try:
        yield
    finally:
        os.chdir(before)


if __name__ == "__main__":
    raise SystemExit(main())
