"""Process-wide settings for TensorFlow. Whatever the user has set in the environment wins."""

import contextlib
import ctypes
import importlib
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator

_QUIET = "TF_CPP_MIN_LOG_LEVEL" not in os.environ or os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8


def set_tensorflow_defaults() -> None:
    """Chooses the Keras that Estimator was written for, and silences the C++ log."""
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def import_tensorflow() -> None:
    """Imports TensorFlow without its start-up notices, unless TF_CPP_MIN_LOG_LEVEL asks for them."""
    if "tensorflow" not in sys.modules:
        with _stderr_only_on_failure() if _QUIET else contextlib.nullcontext():
            importlib.import_module("tensorflow")
    logger = logging.getLogger("tensorflow")
    if _QUIET and _not_a_notice not in logger.filters:
        logger.addFilter(_not_a_notice)
        warnings.filterwarnings("ignore", r"`(tf|layer)\..* is deprecated", UserWarning)


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks; mapping each step's tensors afresh costs a page fault a page."""
    if sys.platform != "linux" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        # Huge blocks would pile up in the heap, so they stay mapped where glibc allows the choice.
        if not mallopt(_M_MMAP_THRESHOLD, 2**29):
            mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_ARENA_MAX, 1)


def _not_a_notice(record: logging.LogRecord) -> bool:
    return "deprecated" not in record.getMessage()


@contextlib.contextmanager
def _stderr_only_on_failure() -> Iterator[None]:
    # The C++ libraries write some notices before they read their log level.
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as original:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except BaseException:
            held.seek(0)
            original.write(held.read())
            raise
        finally:
            os.dup2(original.fileno(), 2)
