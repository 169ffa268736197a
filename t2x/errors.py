"""The failures that t2x reports without a traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UsageError(ValueError):
    """The user's mistake. The message names the cause and the fix; commands exit with 2."""


class RunError(RuntimeError):
    """A failure at run time whose cause is known; commands exit with 1."""


class Interrupted(SystemExit):
    """A signal stopped training. The code is 128 plus the signal's number."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that does not exist, offering the nearest one that does."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    fix = f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(names) or 'none'}."
    return UsageError(f"Unknown {kind} {name!r}. {fix}")


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"This needs {error.name}, which is not installed. Install t2x with its"
            f" '{extra}' extra: pip install '.[{extra}]' in its folder."
        ) from error
