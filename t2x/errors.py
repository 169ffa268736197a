"""The errors that t2x's commands report as one line, without a traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UsageError(ValueError):
    """A mistake in a flag, an argument or an input file.

    The message gives the cause and the fix. A command prints it and exits with status 2.
    """


class RunError(RuntimeError):
    """A failure at run time whose cause is known, such as a full disk.

    A command prints the message and exits with status 1.
    """


class PeerLost(RunError):
    """Another task of the cluster is gone, so starting this one again may succeed."""


class NotFinite(RunError):
    """The loss or a weight has become NaN or infinite at `step`."""

    def __init__(self, message: str, step: int) -> None:
        super().__init__(message)
        self.step = step


class Interrupted(SystemExit):
    """Raised when a signal stops training. The exit status is 128 plus the signal's number."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """Returns the error for an unknown name, which suggests the closest known name.

    Args:
        kind: What the name should refer to, such as "hparam".
        name: The name that was given.
        known: The valid names. The message lists them all if none is close.
    """
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    fix = f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(names) or 'none'}."
    return UsageError(f"Unknown {kind} {name!r}. {fix}")


def require(module: str, extra: str) -> ModuleType:
    """Imports and returns an optional dependency.

    Args:
        module: The name of the module.
        extra: The extra of the t2x package that installs it.

    Raises:
        UsageError: If the module is not installed.
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"This needs {error.name}, which is not installed. Install t2x with its"
            f" '{extra}' extra: pip install '.[{extra}]' in its folder."
        ) from error
