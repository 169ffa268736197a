"""Stops a problem's own code from opening what a request names, as its `encode` may do with a path.

Python reports each file that it opens and each connection to an audit hook. TensorFlow's own readers
are made to report too.
"""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from t2x.errors import UsageError

_FILES = ("open", "os.listdir", "os.scandir")
_EVENTS = (*_FILES, "socket.connect", "socket.getaddrinfo", "urllib.Request", "subprocess.Popen")
_MESSAGE = "The server reads no paths or URLs. Send the contents instead."
_thread = threading.local()


@contextlib.contextmanager
def guarding_files(inputs: Any, assets: Path | None) -> Iterator[None]:
    """Refuses, in this thread, any connection and any file that a text among `inputs` names."""
    _install()
    _thread.request, _thread.has_refused = (inputs, assets), False
    try:
        yield
    finally:
        _thread.request = None
    if _thread.has_refused:  # The code has caught the error, and gone on with something else.
        raise UsageError(_MESSAGE)


def texts_in(value: Any) -> Iterator[str | bytes]:
    """Yields the texts and bytes in some nested lists and dicts."""
    if isinstance(value, str | bytes):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(each)


@functools.cache
def _install() -> None:
    def reporting(function: Callable[..., Any], place: int) -> Callable[..., Any]:
        def report(*args: Any, **kwargs: Any) -> Any:
            _audit("open", (*args[place:], *kwargs.values(), ""))
            return function(*args, **kwargs)

        return report

    tf.io.read_file = reporting(tf.io.read_file, 0)
    tf.io.gfile.GFile.__init__ = reporting(tf.io.gfile.GFile.__init__, 1)
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not getattr(_thread, "request", None):
        return
    if event in _FILES:
        (inputs, assets), name = _thread.request, arguments[0]
        name = name.numpy() if tf.is_tensor(name) and tf.executing_eagerly() else name
        path = Path(os.fsdecode(name) if isinstance(name, bytes) else str(name))
        names = (Path(os.fsdecode(each).strip()).name for each in texts_in(inputs))
        is_own = path.suffix == ".pyc" or (assets and path.resolve().is_relative_to(assets))
        if is_own or not any(each in (path.name, path.stem) for each in names):
            return
    _thread.has_refused = True
    raise UsageError(_MESSAGE)
