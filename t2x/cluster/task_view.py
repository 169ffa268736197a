"""The launcher's screen: prefixed logs, and on a terminal one live line for each trainer."""

import sys
import threading

from rich.console import Console
from rich.live import Live
from rich.text import Text


class TaskView:
    """Shows what the tasks print."""

    def __init__(self) -> None:
        self._progress: dict[str, str] = {}
        self._lock = threading.Lock()
        self._live = Live(console=Console(stderr=True)) if sys.stderr.isatty() else None

    def __enter__(self) -> None:
        if self._live:
            self._live.start()

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, task: str, line: str) -> None:
        """Shows one line of a task's output."""
        text = f"{f'[{task}]':<14}{line}"
        with self._lock:
            if self._live and line.startswith("step "):
                self._progress[task] = text
                lines = "\n".join(self._progress[name] for name in sorted(self._progress))
                self._live.update(Text(lines, "bold", no_wrap=True, overflow="ellipsis"))
            else:
                print(text, file=sys.stderr, flush=True)
