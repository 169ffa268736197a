"""SIGTERM and Ctrl-C finish the step and save."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

from t2x.hooks.progress import Progress


@contextlib.contextmanager
def saving_on_signals(progress: Progress) -> Iterator[None]:
    """Turns the first signal into a request to stop. Ctrl-C after that has its usual effect."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def on_signal(number: int, frame: Any) -> None:
        progress.signal = number
        # A scheduler and a parent may both send SIGTERM, and neither means to lose the save.
        signal.signal(signal.SIGINT, usual[signal.SIGINT] or signal.SIG_DFL)
        # Not through the logger, whose lock the interrupted code may hold.
        os.write(2, b"Stopping after this step. Ctrl-C now stops at once, without saving.\n")

    usual = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore()
