"""Starts trainers as child processes that divide the CPU cores and end with their parent."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import IO

from t2x.system import url_secrets

_PR_SET_PDEATHSIG = 1


def trainer_command(flags: Sequence[str]) -> list[str]:
    """Returns the command that runs t2x-trainer with this interpreter and this copy of t2x."""
    # With -m, a file or folder in the working directory could shadow a module.
    path = f"[*filter(None, sys.path), {str(Path(__file__).parents[2])!r}]"
    program = (
        f"import sys; sys.path = {path}; sys.argv[0] = 't2x-trainer';"
        " from t2x.cli import trainer; sys.exit(trainer.main())"
    )
    return [sys.executable, "-c", program, *flags]


def share_cores(children: int) -> list[list[int]]:
    """Returns the CPU cores of each child. Children share a core only if there are too few."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if children > len(cores) > 0:
        return [[cores[rank % len(cores)]] for rank in range(children)]
    return [cores[rank::children] for rank in range(children)]


def start_child(
    command: Sequence[str],
    cores: Sequence[int],
    output: IO[str] | IO[bytes] | int,
    env: Mapping[str, str],
) -> subprocess.Popen[str]:
    """Starts a child process. On Linux, it is killed when its parent dies.

    It gets the secrets of URLs in its environment, because other users can read its command line.

    Args:
        command: The program and its arguments.
        cores: The CPU cores that it may use. If empty, it may use all of them.
        output: An open file or `subprocess.PIPE`, which receives both of its output streams.
        env: Environment variables to add to those of this process.
    """
    parent, prctl = os.getpid(), getattr(ctypes.CDLL(None), "prctl", None)

    def in_child() -> None:
        if cores:
            os.sched_setaffinity(0, cores)  # TensorFlow sizes its thread pools by this.
        if prctl:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)

    return subprocess.Popen(
        [url_secrets.remember(argument) for argument in command],
        env={**os.environ, **env, **url_secrets.environment(), "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,  # Ctrl-C reaches the children once, through the parent.
        preexec_fn=in_child,
    )


class CaughtSignal:
    """Records the signals that would end the process, so that other processes can save first.

    Attributes:
        number: The last signal that arrived inside the `with` block, or 0 if none has.
    """

    number = 0

    def __init__(
        self, signals: Sequence[int] = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    ) -> None:
        self._signals = signals if threading.current_thread() is threading.main_thread() else ()

    def __enter__(self) -> "CaughtSignal":
        self._previous_handlers = {
            each: signal.signal(each, self._record) for each in self._signals
        }
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    def _record(self, number: int, frame: FrameType | None) -> None:
        self.number = number
