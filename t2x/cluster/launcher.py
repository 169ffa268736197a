"""Runs every task of a cluster as a process on this machine."""

import contextlib
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Sequence

from t2x.cluster.manifests import RETRIED_STATUS, tf_config
from t2x.cluster.roles import Task
from t2x.cluster.task_view import TaskView
from t2x.system.subprocesses import CaughtSignal, share_cores, start_child

_STOP_SECONDS = 60.0


def free_addresses(count: int) -> list[str]:
    """Returns `count` loopback addresses with unused ports."""
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in sockets]


class Launcher:
    """Starts the tasks, restarts those that are killed or lose a peer, and stops them all at its end."""

    def __init__(
        self, tasks: Sequence[Task], command: Sequence[str], sync: bool, restarts: int
    ) -> None:
        self._tasks, self._command, self._sync, self._restarts = tasks, command, sync, restarts
        self._processes: dict[Task, subprocess.Popen[str]] = {}
        self._readers: list[threading.Thread] = []
        self._view, self._signal = TaskView(), CaughtSignal()
        trainers = [task for task in tasks if task.job in ("chief", "worker")]
        self._cores = dict(zip(trainers, share_cores(len(trainers)), strict=True))

    def run(self) -> int:
        """Runs the cluster to its end and returns the exit status.

        The status is 0 if every task succeeded, 2 if one had a usage error, 1 for any other
        failure, and 128 plus the signal number if the launcher was interrupted.
        """
        with self._view, self._signal:
            try:
                for task in self._tasks:
                    self._start(task)
                return self._watch()
            finally:
                self._stop_all()

    def _watch(self) -> int:
        while self._processes and not self._signal.number:
            time.sleep(0.1)
            ended = {
                task: process.returncode
                for task, process in self._processes.items()
                if process.poll() is not None
            }
            # Killed tasks are handled first, because a kill makes other tasks fail too.
            order = {0: 1, 1: 1, 2: 1, RETRIED_STATUS: 2}
            for task, status in sorted(ended.items(), key=lambda pair: order.get(pair[1], 0)):
                del self._processes[task]
                if status in (1, 2) or (status and not self._restarts):
                    self._view.show(
                        "launcher", f"{task.job}:{task.index} failed with status {status}."
                    )
                    return status if status == 2 else 1
                if status:
                    self._restart(task, status)
                    break
        return 128 + self._signal.number if self._signal.number else 0

    def _restart(self, task: Task, status: int) -> None:
        self._restarts -= 1
        to_restart = [task]
        if self._sync and task.job != "evaluator":
            to_restart += self._processes
            self._stop_all(signal.SIGKILL)
        what = "the whole job" if len(to_restart) > 1 else "it"
        self._view.show(
            "launcher",
            f"{task.job}:{task.index} died with status {status}. Starting {what} again;"
            f" {self._restarts} restarts are left.",
        )
        for restarted in to_restart:
            self._start(restarted)

    def _start(self, task: Task) -> None:
        process = self._processes[task] = start_child(
            self._command,
            self._cores.get(task, []),
            subprocess.PIPE,
            {"TF_CONFIG": tf_config(self._tasks, task)},
        )
        name = f"{task.job}:{task.index}"
        self._view.show(name, f"started as process {process.pid}")
        self._readers.append(
            threading.Thread(target=self._forward_output, args=(name, process), daemon=True)
        )
        self._readers[-1].start()

    def _forward_output(self, name: str, process: subprocess.Popen[str]) -> None:
        assert process.stdout is not None
        with process.stdout as lines:
            for line in lines:
                self._view.show(name, line.rstrip("\n"))

    def _stop_all(self, signal_number: int = signal.SIGTERM) -> None:
        """Stops every task. The ps tasks go last, because the chief needs them in order to save."""
        self._signal.number, deadline = 0, time.monotonic() + _STOP_SECONDS
        for is_ps in (False, True):
            group = [p for task, p in self._processes.items() if (task.job == "ps") == is_ps]
            for process in group:
                process.send_signal(signal_number)
            for process in group:
                while process.poll() is None:
                    if self._signal.number or time.monotonic() > deadline:
                        process.kill()
                    time.sleep(0.05)
        self._processes.clear()
        while self._readers:
            self._readers.pop().join(1)
