"""Reads the job status for a task that needs to know whether training has ended."""

import contextlib
from collections.abc import Sequence
from typing import Any

from t2x.errors import PeerLost, RunError
from t2x.run_dir.directory import RunDir
from t2x.run_dir.starts import start_id


class JobStatus:
    """Reads status.json, and distinguishes this job's end from that of an earlier job.

    Args:
        run: The run directory.
        limits: The conditions that end this task's training, including the last step as "steps".
    """

    def __init__(self, run: RunDir, limits: dict[str, Any]) -> None:
        self._run, self.limits = run, limits
        self._id_at_start = run.status().get("id")

    def following(self) -> contextlib.AbstractContextManager[None]:
        """Keeps the status current for a task that holds no lock of the run."""
        return self._run.following()

    def state(self) -> str | None:
        """Returns the state that the chief last wrote, or None if it has written none."""
        return self._run.status().get("state")

    def start_ids(self, tasks: Sequence[str], is_current: bool = False) -> list[str | None]:
        """Returns the `start_id` of each task. In an object store it may lag, unless it `is_current`."""
        if is_current:
            self._run.synchronize()
        return [start_id(self._run, task) for task in tasks]

    def is_finished(self) -> bool:
        """Returns whether training has finished successfully.

        An earlier job's status counts only if it had the same limits or reached this job's last
        step.

        Raises:
            RunError: If the chief has failed since this object was created.
        """
        status = self._run.status()
        is_new = status.get("id") != self._id_at_start
        if status.get("state") == "failed" and is_new:
            kind = PeerLost if status.get("lost_peer") else RunError
            raise kind(f"The chief failed: {status['reason']}")
        if status.get("state") != "finished":
            return False
        return (
            is_new or status["limits"] == self.limits or 0 < self.limits["steps"] <= status["step"]
        )
