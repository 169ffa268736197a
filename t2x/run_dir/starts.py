"""Records each start of a cluster's task, so that restarts are noticed and do not go on for ever."""

import contextlib
import os
import uuid
from collections.abc import Iterator

from t2x.errors import PeerLost, RunError
from t2x.run_dir.checkpoints import Checkpoints
from t2x.run_dir.directory import RunDir
from t2x.system import storage

SUFFIX = "start"


@contextlib.contextmanager
def counted_start(run: RunDir, task: str, max_restarts: int) -> Iterator[None]:
    """Surrounds a task's work. A task that is killed in it, or loses a peer, leaves its count behind.

    Raises:
        RunError: If that has happened more than `max_restarts` times since the newest checkpoint.
    """
    file, newest = run.task_file(task, SUFFIX), Checkpoints(run.path).newest()
    step, last = newest.step if newest else 0, storage.read_state(file)
    # Slurm keeps a job's id when it requeues it, so there the counts need never be cleared.
    job = os.environ.get("SLURM_JOB_ID")
    restarts = last["restarts"] + 1 if (last.get("step"), last.get("job")) == (step, job) else 0
    if restarts > max_restarts:
        for each in () if job else file.parent.glob(f"*.{SUFFIX}"):  # The next try starts afresh.
            storage.remove(each)
        run.synchronize()
        raise RunError(
            f"The task {task} was killed or lost a peer {restarts} times without getting past step"
            f" {step}, which is more than --max_restarts. Check whether a task runs out of memory."
        )
    storage.write_json(
        file, {"id": uuid.uuid4().hex, "job": job, "step": step, "restarts": restarts}
    )
    run.synchronize()
    is_restarted = False
    try:
        yield
    except PeerLost:
        is_restarted = True
        raise
    finally:
        if not is_restarted:
            with contextlib.suppress(OSError, RunError):
                storage.remove(file)
                run.synchronize()


def start_id(run: RunDir, task: str) -> str | None:
    """Returns a text that is new at each start of a task, or None once the task has ended."""
    return storage.read_state(run.task_file(task, SUFFIX)).get("id")
