"""Runs a sweep's trials as trainer processes."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from t2x.config.overrides import format_overrides
from t2x.errors import Interrupted, UsageError
from t2x.run_dir.best import Best, Goal
from t2x.run_dir.directory import RunDir
from t2x.run_dir.metrics import Record, RunMetrics, data_of
from t2x.sweep.ledger import Ledger, Trial
from t2x.sweep.search import Search, best_score
from t2x.system.console import log, number
from t2x.system.subprocesses import CaughtSignal, share_cores, start_child, trainer_command
from t2x.system.urls import with_urls

_POLL_SECONDS = 0.25


class Runner:
    """Starts, watches and prunes trials.

    `flags_of` returns the trainer flags of a trial, except --output_dir. `environment_of` returns the
    variables for the trial that runs in a slot.
    """

    def __init__(
        self,
        folder: Path,
        ledger: Ledger,
        search: Search,
        goal: Goal,
        flags_of: Callable[[Trial], list[str]],
        environment_of: Callable[[int], dict[str, str]],
    ) -> None:
        self._folder, self._ledger, self._search = folder, ledger, search
        self._goal, self._flags_of, self._environment_of = goal, flags_of, environment_of
        self._running: dict[int, tuple[Trial, subprocess.Popen[str]]] = {}
        self._metrics: dict[int, RunMetrics] = {}

    def run(self, total: int, parallel: int, prune: bool) -> None:
        """Runs trials until `total` have ended. Interrupted trials are resumed first."""
        trials, cores = self._ledger.trials, share_cores(parallel)
        waiting = [trial for trial in trials if trial.state == "running"]
        with CaughtSignal() as caught:
            try:
                while (self._running or waiting or len(trials) < total) and not caught.number:
                    for slot in set(range(parallel)) - set(self._running):
                        if not waiting and len(trials) < total:
                            trials.append(
                                Trial(self._ledger.first + len(trials), self._search.suggest())
                            )
                            waiting.append(trials[-1])
                        if waiting:
                            self._start(slot, waiting.pop(0), cores[slot])
                    time.sleep(_POLL_SECONDS)
                    for slot in list(self._running):
                        if not caught.number:
                            self._poll_trial(slot, prune)
            finally:
                _stop([process for _, process in self._running.values()])
        if caught.number:
            log.info("Stopped. Run the same command to resume.")
            raise Interrupted(128 + caught.number)

    def _start(self, slot: int, trial: Trial, cores: list[int]) -> None:
        self._ledger.write(self._folder)
        flags = [*self._flags_of(trial), f"--output_dir={with_urls(self._folder / trial.name)}"]
        self._metrics[slot] = RunMetrics(self._folder / trial.name)
        with self._log_file(trial).open("a") as output:
            self._running[slot] = (
                trial,
                start_child(trainer_command(flags), cores, output, self._environment_of(slot)),
            )
        log.info(f"{trial.name} started: {format_overrides(trial.hparams)}".removesuffix(": "))

    def _poll_trial(self, slot: int, prune: bool) -> None:
        """Reads a trial's new scores, prunes it if it is behind, and records it if it has ended."""
        (trial, process), goal = self._running[slot], self._goal
        status, run = process.poll(), RunDir(self._folder / trial.name)
        if status is not None:
            run.synchronize()
        scored = goal.comparable(self._metrics[slot].evaluations(), Best.read(run.path))
        scores = [
            [record["step"], record[goal.metric]]
            for record in scored
            if record.get(goal.metric) is not None
        ]
        has_new_scores = scores != trial.scores
        if (has_new_scores or status == 0) and (other := self._on_other_data(scored)):
            if status is None:  # A trial that was resumed may not have been evaluated again yet.
                return
            if status == 0:
                raise UsageError(
                    f"{trial.name} was evaluated on other data than {other.name}, so their scores"
                    " cannot be compared. Restore the files and run this again, or give a new"
                    " --output_dir to start a sweep."
                )
        trial.scores = scores
        if status is None:
            if not (prune and has_new_scores and self._search.should_prune(trial)):
                return
            _stop([process])
            run.synchronize()
            status = process.returncode
            trial.state = "pruned"
        if status == 0 or trial.state != "pruned":
            trial.state = "finished" if status == 0 and scores else "failed"
        del self._running[slot]
        self._ledger.write(self._folder)
        if trial.state == "pruned":
            run.set_status("interrupted", step=run.status().get("step"), reason="pruned")
        if trial.state == "failed":
            last_line = (
                self._log_file(trial).read_text(errors="replace").strip().rpartition("\n")[2]
            )
            cause = last_line if status else f"it recorded no {goal.metric}."
            log.warning(f"{trial.name} failed: {cause} See {self._log_file(trial)}")
        else:
            log.info(
                f"{trial.name} {trial.state}: {goal.metric} {number(best_score(trial, goal) or 0)}"
            )

    def _on_other_data(self, scored: list[Record]) -> Trial | None:
        """Returns a trial that has ended with scores on other examples than these, if any has."""
        data = data_of(scored[-1]) if scored else None
        for other in self._ledger.trials if data else ():
            has_ended = other.state in ("finished", "pruned")
            best = Best.read(self._folder / other.name) if has_ended else None
            if best and data_of(best.sets.get(self._goal.set_name, {})) not in (None, data):
                return other
        return None

    def _log_file(self, trial: Trial) -> Path:
        return self._folder / f"{trial.name}.log"


def _stop(processes: list[subprocess.Popen[str]]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait()
