"""Records which files are read while data is generated, so that a change to one is noticed."""

import contextlib
import functools
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_LIBRARIES = {sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib")}
_NOT_DATA = (*_LIBRARIES, "/proc/", "/sys/", "/dev/", "/etc/", f"{Path(__file__).parents[2]}/")
_current = threading.local()


@contextlib.contextmanager
def recording(all_opens: bool) -> Iterator[set[str]]:
    """Collects the absolute paths of the files that this thread reads inside the block.

    Args:
        all_opens: Whether to include every file that Python opens, and not only those that t2x's
            readers report. That installs an audit hook. Python cannot remove one, so it stays in
            the process, but it does nothing outside this block.
    """
    if all_opens:
        _install_audit_hook()
    _current.paths, _current.all_opens = set(), all_opens
    try:
        yield _current.paths
    finally:
        _current.paths, _current.all_opens = None, False


def record(path: str | bytes | Path) -> None:
    """Reports that a file is being read. It has no effect outside `recording`."""
    if (paths := getattr(_current, "paths", None)) is not None:
        name = os.path.abspath(os.fsdecode(path))
        if not name.startswith(_NOT_DATA) and not name.endswith(".pyc"):
            paths.add(name)


@functools.cache
def _install_audit_hook() -> None:
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and getattr(_current, "all_opens", False):
        name, _, flags = arguments
        if not isinstance(name, int) and not flags & (os.O_WRONLY | os.O_RDWR):
            record(name)
