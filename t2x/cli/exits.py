"""Turns a command's outcome into an exit status: 0 success, 1 run error, 2 usage error."""

import atexit
import functools
import io
import os
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from types import TracebackType

from t2x.cli.flags import HelpShown
from t2x.errors import Interrupted, RunError, UsageError
from t2x.system import console, storage_errors, url_secrets

_PROGRAM_STATUS: list[int] = []


def command(run: Callable[[Sequence[str]], int | None]) -> Callable[..., int]:
    """Wraps `run` as a `main(argv=None)` function that returns the exit status.

    UsageError and RunError are printed without a traceback. Other exceptions, such as those of the
    user's own code, propagate. Neither shows a URL's secret or an escape code.
    """

    @functools.wraps(run)
    def main(argv: Sequence[str] | None = None) -> int:
        status = guarded(argv)
        if argv is None:  # This is the whole program.
            _PROGRAM_STATUS.append(status)
        return status

    def guarded(argv: Sequence[str] | None) -> int:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # Like files, regardless of the locale.
        arguments = sys.argv[1:] if argv is None else argv
        try:
            with storage_errors.explained():
                status = run([url_secrets.completed(each) for each in arguments]) or 0
                sys.stdout.flush()
            return status
        except HelpShown:
            return 0
        except Interrupted as stop:
            return int(stop.code or 0)
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:  # The reader has exited, as with `| head`.
            _discard_output()
            return 141
        except (UsageError, RunError) as error:
            # gin appends the call stack of configurables to any error that passes through it.
            message = str(error).partition("\n  In call to")[0]
            console.show(f"Error: {message}")
            try:
                sys.stdout.flush()
            except OSError:
                _discard_output()
            return 2 if isinstance(error, UsageError) else 1
        except Exception:
            if sys.excepthook is sys.__excepthook__:
                sys.excepthook = _show_traceback
            raise

    return main


@atexit.register
def _exit_past_abandoned_training() -> None:
    """Skips the interpreter's shutdown, which aborts if a thread returns from TensorFlow meanwhile."""
    if _PROGRAM_STATUS and any(each.name == "t2x-train" for each in threading.enumerate()):
        sys.stderr.flush()
        os._exit(_PROGRAM_STATUS[-1])


def _show_traceback(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    console.show("".join(traceback.format_exception(kind, error, trace)).rstrip("\n"))


def _discard_output() -> None:
    """Keeps Python from reporting the same failed write again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
