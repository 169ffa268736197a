"""Waits for another process, in the scripts that disturb a running job."""

import contextlib
import sys
import time
from collections.abc import Callable

_PATIENCE_SECONDS = 300


def wait_until(condition: Callable[[], object], what: str) -> None:
    """Exits if `condition` does not come true. An error counts as false, since a server may be starting."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(Exception):
            if condition():
                return
        time.sleep(0.05)
    sys.exit(f"FAILED: timed out waiting for {what}")
