"""Watches a distributed job from outside the session, which would otherwise retry forever."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Protocol

import tensorflow as tf

from t2x.cluster.peers import Peers
from t2x.cluster.roles import Role, Task
from t2x.errors import Interrupted, PeerLost
from t2x.estimator.internals import quick_session_retries
from t2x.run_dir.status import JobStatus

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 3.0
SYNC_ADVICE = (
    "A synchronous job goes on from its checkpoint once all of its tasks are started again."
)
# TensorFlow gives these failures the same codes as a model's own errors.
_LOST_PEER = re.compile(
    r"incarnation|task restarted|Collective ops is aborted|GRPC error information"
)


class TrainingState(Protocol):
    """The part of the hooks' `Progress` that the supervisor uses."""

    stop: str
    signal: int
    in_session: bool

    @property
    def is_over(self) -> bool:
        """Whether training should take no more steps."""


class Supervisor:
    """Runs training on a daemon thread, and abandons the thread if the job ends or fails.

    Attributes:
        peers_ready: Is set once the tasks that this one needs are reachable and its session may start.
    """

    def __init__(
        self, role: Role | None, sync: bool, timeout: float, job_status: JobStatus
    ) -> None:
        self._role, self._sync, self._timeout, self._job_status = role, sync, timeout, job_status
        self.peers_ready = threading.Event()

    def run(self, train: Callable[[], None], progress: TrainingState) -> None:
        """Runs `train`. Returns when it does on the chief, and when the job ends on a worker."""
        role, training = self._role, Future[None]()
        assert role is not None, "Only the tasks of a cluster are supervised."
        # Only the chief watches every trainer, which keeps the load linear in the number of tasks.
        needed = role.trainers if self._sync and role.is_chief else [*role.of_job("ps"), role.chief]
        others = [task for task in needed if task != role.me]
        peers, members = Peers(others, self._timeout), _Members(others, self._job_status)
        signal_time = None
        with quick_session_retries(0.25):
            threading.Thread(
                target=_run_into_future, args=(training, train), daemon=True, name="t2x-train"
            ).start()
            while not wait([training], _POLL_SECONDS).done:
                if not role.is_chief and self._poll_chief(progress):
                    wait([training], _GRACE_SECONDS)
                    return
                if (
                    self._sync
                    and self.peers_ready.is_set()
                    and progress.is_over
                    and not progress.in_session
                ):
                    continue  # All workers have agreed to stop, so the others may exit.
                all_reachable = peers.check()
                if all_reachable and (
                    role.is_chief or self._job_status.state() == "training" or self._sync
                ):
                    self.peers_ready.set()
                if self._sync and self.peers_ready.is_set():
                    lost = peers.dead or (members.restarted() if progress.in_session else [])
                    if lost and not wait([training], 1).done:
                        raise PeerLost(f"{lost[0]} has exited. {SYNC_ADVICE}")
                if progress.signal and not (all_reachable and self.peers_ready.is_set()):
                    signal_time = signal_time or time.monotonic()
                    if time.monotonic() - signal_time > _GRACE_SECONDS:
                        raise Interrupted(128 + progress.signal)
        if self._sync and _is_of_lost_peer(error := training.exception()):
            raise PeerLost(f"A task has exited, or was started again. {SYNC_ADVICE}") from error
        training.result()
        if not role.is_chief:
            self._wait_for_chief(role, progress)

    def _poll_chief(self, progress: TrainingState) -> bool:
        """Requests a stop if the chief is stopping. Returns whether the job has finished."""
        if not self._sync and self.peers_ready.is_set() and self._job_status.state() == "stopping":
            progress.stop = "the chief has stopped"
        return self._job_status.is_finished()

    def _wait_for_chief(self, role: Role, progress: TrainingState) -> None:
        """Waits for the job to finish, because the chief may still need this worker's server."""
        chief = Peers([role.chief], self._timeout)
        while not progress.signal and not self._job_status.is_finished():
            chief.check()
            time.sleep(_POLL_SECONDS)
        if self._sync and progress.signal:
            time.sleep(1)


class _Members:
    """Notices a task that came back before anyone missed it. A collective op would wait for ever."""

    def __init__(self, tasks: Sequence[Task], job_status: JobStatus) -> None:
        self._tasks, self._job_status = tasks, job_status
        self._first: list[str | None] | None = None
        self._next_check = 0.0

    def restarted(self) -> list[Task]:
        """Returns the tasks that have started again since the first call."""
        if time.monotonic() < self._next_check:
            return []
        self._next_check = time.monotonic() + 1
        now = self._job_status.start_ids([task.name for task in self._tasks], self._first is None)
        self._first = self._first or now
        ids = zip(self._tasks, self._first, now, strict=True)
        return [task for task, first, latest in ids if latest not in (None, first)]


def _is_of_lost_peer(error: BaseException | None) -> bool:
    return isinstance(error, tf.errors.OpError) and bool(_LOST_PEER.search(error.message))


def _run_into_future(future: Future[None], work: Callable[[], None]) -> None:
    try:
        work()
        future.set_result(None)
    except BaseException as error:
        future.set_exception(error)
