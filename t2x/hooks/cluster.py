"""Hooks that make the trainers of a cluster start and stop together."""

import signal
import threading
import time

import tensorflow as tf

from t2x.cluster.all_reduce import AllReduce
from t2x.cluster.peers import is_listening
from t2x.cluster.roles import Role
from t2x.cluster.supervision import SYNC_ADVICE
from t2x.errors import PeerLost
from t2x.estimator.types import (
    Coordinator,
    Hook,
    RunContext,
    RunValues,
    Session,
)
from t2x.hooks.progress import Progress, StopHook
from t2x.hooks.saving import restore_carried
from t2x.modeling.model import CARRIED
from t2x.run_dir.checkpoints import Checkpoints
from t2x.run_dir.directory import RunDir
from t2x.system import storage
from t2x.system.console import log

_POLL_SECONDS = 0.1


class WaitForPeersHook(Hook):
    """Delays session creation until the other tasks are reachable. The graph is built meanwhile."""

    def __init__(self, peers_ready: threading.Event) -> None:
        self._peers_ready = peers_ready

    def begin(self) -> None:
        self._peers_ready.wait()


class BroadcastHook(Hook):
    """Copies the chief's variables to every worker at the start of all-reduce training."""

    def __init__(self, all_reduce: AllReduce, role: Role) -> None:
        self._all_reduce, self._role = all_reduce, role

    def begin(self) -> None:
        self._broadcast: tf.Operation | None = self._all_reduce.broadcast(self._role.is_chief)

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        if self._broadcast is None:
            raise PeerLost(f"A task was lost. {SYNC_ADVICE}")
        broadcast, self._broadcast = self._broadcast, None
        session.run(broadcast)


class GatherCarriedHook(Hook):
    """Shows the chief what each all-reduce worker carries from batch to batch, for its checkpoints."""

    def __init__(self, all_reduce: AllReduce, role: Role, checkpoints: Checkpoints) -> None:
        self._all_reduce, self._role, self._checkpoints = all_reduce, role, checkpoints

    def begin(self) -> None:
        variables, count = tf.compat.v1.get_collection(CARRIED), len(self._role.trainers)
        is_own = tf.one_hot(self._role.rank, count)
        gathered = self._all_reduce([tf.tensordot(is_own, each, 0) for each in variables])
        self._gathered = {
            variable.op.name: rows for variable, rows in zip(variables, gathered, strict=True)
        }

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        self._progress = progress = Progress.of(session)
        if self._gathered and progress.step and not self._role.is_chief:
            restore_carried(session, self._checkpoints.at(progress.step), f"{self._role.rank}:")

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        if self._gathered:
            self._progress.carried = {
                f"{rank}:{name}": rows[rank]
                for name, rows in run_context.session.run(self._gathered).items()
                for rank in range(1, len(rows))
            }


class SynchronizedStopHook(StopHook):
    """Stops all the workers of an all-reduce job at the same step, as soon as one asks to stop."""

    def __init__(self, progress: Progress, all_reduce: AllReduce) -> None:
        super().__init__(progress)
        self._all_reduce = all_reduce

    def begin(self) -> None:
        self._local_flags = tf.compat.v1.placeholder(tf.float32, [2])
        (self._summed_flags,) = self._all_reduce([self._local_flags])

    def should_stop(self, session: Session, requested: bool) -> bool:
        """Returns whether any worker asks to stop. Every worker must call it at each step."""
        progress = self._progress
        flags = [requested or progress.is_over, bool(progress.signal)]
        num_stopping, num_signalled = session.run(self._summed_flags, {self._local_flags: flags})
        if num_signalled:
            progress.signal = progress.signal or int(signal.SIGTERM)
        progress.in_session = not num_stopping
        return bool(num_stopping)


class WorkerHook(Hook):
    """Waits until the global step is `first_step`, then marks an asynchronous worker as active.

    The mark is a file in the run directory. It tells the chief that this worker may still update
    the variables.
    """

    def __init__(self, run: RunDir, role: Role, first_step: int) -> None:
        self._run, self._first_step = run, first_step
        self._active_file = run.task_file(role.name, "active")

    def begin(self) -> None:
        self._step = tf.compat.v1.train.get_global_step()

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        progress = Progress.of(session)
        if progress.step < self._first_step:
            log.info(f"Waiting for global step {self._first_step}.")
        while progress.step < self._first_step and not progress.is_over:
            time.sleep(_POLL_SECONDS)
            progress.step = int(session.run(self._step))
        # The worker writes its file and then reads the job status. The chief writes the status and
        # then looks for the file. So at least one of them sees what the other wrote.
        storage.write_text(self._active_file, "")
        self._run.synchronize()
        progress.step = int(session.run(self._step))
        if self._run.status().get("state") == "stopping":
            progress.stop = "the chief has stopped"

    def close(self) -> None:
        """Tells the chief that this worker has applied its last update."""
        storage.remove(self._active_file)


class WaitForWorkersHook(Hook):
    """Makes the chief wait for every worker's last update before it saves the last checkpoint."""

    def __init__(self, run: RunDir, role: Role, timeout: float) -> None:
        self._run, self._role, self._timeout = run, role, timeout

    def begin(self) -> None:
        self._step = tf.compat.v1.train.get_global_step()

    def end(self, session: Session) -> None:
        progress = Progress.of(session)
        if progress.signal:
            return
        self._run.set_status("stopping")
        self._run.synchronize()
        deadline = time.monotonic() + self._timeout
        for worker in self._role.trainers[1:]:
            while self._run.task_file(worker.name, "active").exists() and is_listening(worker):
                if time.monotonic() > deadline:
                    log.warning(f"{worker} did not finish its step in time; saving without it.")
                    break
                time.sleep(_POLL_SECONDS)
        progress.step = int(session.run(self._step))
