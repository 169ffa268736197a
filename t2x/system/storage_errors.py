"""Reports a full disk, a read-only folder or a corrupt record as one message with the fix."""

import contextlib
import errno
import os
import re
from collections.abc import Iterator

from t2x.errors import RunError, UsageError
from t2x.system import urls

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LIBRARIES = ("tensorflow", "safetensors")  # Their errors have the system's message but no errno.
_FORBIDDEN = (errno.EROFS, errno.EACCES, errno.EPERM)


@contextlib.contextmanager
def explained(advice: str = "Free some space, and run this again.") -> Iterator[None]:
    """Converts the storage errors that Python, TensorFlow or safetensors raises in the block.

    Args:
        advice: What the user should do about a full disk.

    Raises:
        RunError: If the disk is full or a file is corrupt.
        UsageError: If permission is denied.
    """
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OSError) or type(error).__module__.startswith(_LIBRARIES)):
            raise
        if cause := _cause(error, _FULL):
            if urls.has_copies():
                advice += (
                    " The copies of what is at a URL are kept in TMPDIR, which you can change."
                )
            raise RunError(f"The disk is full ({cause}). {advice}") from error
        if cause := _cause(error, _FORBIDDEN):
            raise UsageError(
                f"t2x is not allowed to use a file or folder ({cause}). Change its permissions,"
                " or name another place."
            ) from error
        if type(error).__name__ == "DataLossError":
            found = re.search(r"(corrupted|truncated) record[^\n]*", str(error))
            raise RunError(
                f"A file is damaged ({found[0] if found else str(error).splitlines()[0]}). If it"
                " is generated data, delete its folder in --data_dir to have it generated again."
                " Otherwise restore it from a copy."
            ) from error
        raise


def is_full(error: BaseException) -> bool:
    """Returns whether an error says that a disk is full."""
    return getattr(error, "errno", None) in _FULL


def _cause(error: Exception, numbers: tuple[int, ...]) -> str | None:
    """Returns the system's message and the path if `error` has one of these errno values."""
    for number in numbers:
        message = os.strerror(number)
        if getattr(error, "errno", None) == number:
            path = getattr(error, "filename", None)
            # The name of a temporary file would mean nothing to the user.
            return f"{message}: {re.sub(r'/[.]partial-.*', '', str(path))}" if path else message
        # TensorFlow has no errno, only "PATH; MESSAGE".
        if found := re.search(rf"(?:(/[^\n;]*); )?{message}", str(error)):
            return f"{message}: {found[1]}" if found[1] else message
    return None
