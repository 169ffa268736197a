"""Chooses the checkpoint that a command reads, and keeps training from deleting it meanwhile."""

import contextlib
from collections.abc import Iterator

from t2x.errors import RunError
from t2x.run_dir.best import Best
from t2x.run_dir.checkpoints import Checkpoint, Checkpoints, find_checkpoint
from t2x.run_dir.directory import RunDir
from t2x.run_dir.metrics import RunMetrics
from t2x.system.console import log, number

_ATTEMPTS = 20


@contextlib.contextmanager
def checkpoint_to_predict_with(run: RunDir, which: str | int | None) -> Iterator[Checkpoint]:
    """Yields the checkpoint that `which` names. By default it is the best, which the log says."""
    if which not in (None, ""):
        with held_checkpoint(run, which) as checkpoint:
            yield checkpoint
        return
    objection = _why_not_best(run)
    with held_checkpoint(run, "latest" if objection else "best") as checkpoint:
        step, best, newest = checkpoint.step, Best.read(run.path), Checkpoints(run.path).newest()
        if objection:
            log.info(f"Using the newest checkpoint, of step {step}, because {objection}.")
        else:
            said = f"Using the best checkpoint, of step {step}"
            if best and best.step == step and (score := best.score(best.goal)) is not None:
                said += f", with {best.goal.set_name} {best.goal.metric} {number(score)}"
            if newest and newest.step != step:
                said += f". --checkpoint_path=latest takes step {newest.step}"
            log.info(f"{said}.")
        yield checkpoint


@contextlib.contextmanager
def held_checkpoint(run: RunDir, which: str | int | None) -> Iterator[Checkpoint]:
    """Yields what `find_checkpoint` does. If the run is training, that is a copy, which lasts.

    Raises:
        UsageError: If there is no such checkpoint.
        RunError: If it is damaged.
    """
    is_training = run.status().get("state") in ("training", "stopping")
    if not (is_training or run.is_running("chief") or run.is_running("evaluator")):
        yield find_checkpoint(run.path, which)
        return
    folders = {None: run.path, "": run.path, "latest": run.path, "best": run.best}
    folder = folders.get(None if which is None else str(which))
    for attempt in range(_ATTEMPTS):
        # Validation reads every tensor, so it waits for the copy unless that proves damaged.
        found = Checkpoints(folder).newest() if folder and attempt < _ATTEMPTS - 1 else None
        found = found or find_checkpoint(run.path, which)
        if found.prefix.parent not in (run.path, run.best):
            yield found
            return
        with Checkpoints(run.path).pinned(found) as copy:
            if copy and not (folder and copy.damage()):
                yield copy
                return
        if copy:
            folder = None
        run.synchronize()
    raise RunError("Training keeps replacing the checkpoint. Run this again, or name a step.")


def _why_not_best(run: RunDir) -> str:
    """Returns why best/ says nothing about which checkpoint is good, or "" if it does."""
    kept, newest = Checkpoints(run.best).newest(), Checkpoints(run.path).newest()
    if kept is None:
        return "the run has no best one"
    best = Best.read(run.path)
    if not (best and newest):
        return ""
    goal = best.goal
    records = goal.comparable(RunMetrics(run.path).evaluations(), best)
    last = max([kept.step, *(record["step"] for record in records)])
    # A run that has not finished is usually some steps past its last evaluation.
    has_ended = run.status().get("state") == "finished" and not run.is_running("evaluator")
    if newest.step > (last if has_ended else 2 * last) and records:
        return f"no checkpoint after step {last} has been evaluated"
    if goal.metric == "loss" and {record.get("loss") for record in records} == {0}:
        return "the model's evaluation loss is always 0"
    return ""
