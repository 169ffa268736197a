"""t2x-run: runs a program that was written for TensorFlow 1.13 to 2.15, as `python` would."""

import os
import runpy
import sys
import types
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from t2x.cli.exits import command
from t2x.cli.flags import Command, options_from_flags
from t2x.config.options import OptionGroup, option
from t2x.errors import UsageError


@dataclass(frozen=True)
class RunFlags(OptionGroup):
    """Running"""

    tf_api: int | None = option(
        None, "The major version of TensorFlow that the program expects. Default: detect it."
    )


COMMAND = Command(
    "t2x-run",
    "Runs a program that was written for TensorFlow 1.13 to 2.15, without changes.",
    [RunFlags],
    arguments="(PROGRAM.py | -m MODULE) [ARGUMENTS]",
)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the program, and returns its exit status."""
    own, program = _split(sys.argv[1:] if argv is None else argv)
    ready: list[str] = []
    status = command(lambda flags: ready.extend(_prepare(flags, program)))(own)
    if not ready:
        return status
    sys.argv = ready
    try:
        if program[0] == "-m":
            runpy.run_module(ready[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(ready[0], run_name="__main__")
    except Exception as error:
        traceback = _without_own_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        return 1
    return 0


def _split(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns t2x-run's own flags, and everything from the program's name or -m on."""
    for index, argument in enumerate(argv):
        is_value = index > 0 and argv[index - 1].lstrip("-") == "tf_api"
        if argument == "-m" or not (argument.startswith("-") or is_value):
            return list(argv[:index]), list(argv[index:])
    return list(argv), []


def _prepare(flags: Sequence[str], arguments: list[str]) -> list[str]:
    """Sets up the process for the program, and returns the program's `sys.argv`."""
    chosen = options_from_flags(RunFlags, COMMAND.parse(flags)[0]).tf_api
    if chosen not in (None, 1, 2):
        raise UsageError(f"--tf_api is {chosen}. Give 1 or 2, the major version of TensorFlow.")
    is_module = arguments[:1] == ["-m"]
    argv = arguments[is_module:]
    if not argv:
        raise UsageError("Give the program to run: t2x-run PROGRAM.py, or t2x-run -m MODULE.")
    if not is_module and not os.path.exists(argv[0]):
        raise UsageError(f"There is no file {argv[0]}. To run a module, use t2x-run -m MODULE.")
    # The program's files must not hide the modules that TensorFlow imports, so it loads first.
    from t2x.compat.tf1 import program, sources

    if is_module:
        sys.path[0] = os.getcwd()
        files = sources.find_module(f"{argv[0]}.__main__", [Path(each) for each in sys.path])
        if not files:
            raise UsageError(f"There is no module {argv[0]}. Check the folder and PYTHONPATH.")
    else:
        path = Path(argv[0]).resolve()
        files = [path / "__main__.py" if path.is_dir() else path]
        sys.path[0] = str(files[0].parent)
    finding = program.examine(files)
    api, reason = (chosen, "of --tf_api") if chosen else (finding.api, finding.reason)
    print(f"t2x-run: using the API of TensorFlow {api}, because {reason}.", file=sys.stderr)
    package = argv[0].partition(".")[0] if is_module else ""
    program.switch(api, legacy_optimizers=not finding.has_new_optimizers, package=package)
    return argv


def _without_own_frames(traceback: types.TracebackType | None) -> types.TracebackType | None:
    """Removes the frames that start the program, and those that pass its imports on."""
    kept = []
    while traceback:
        frame = traceback.tb_frame
        if frame.f_globals is not globals() and frame.f_globals.get("__name__") not in (
            "runpy",
            "t2x.compat.tf1.imports",
        ):
            kept.append(traceback)
        traceback = traceback.tb_next
    for each in reversed(kept):
        each.tb_next, traceback = traceback, each
    return traceback


if __name__ == "__main__":
    raise SystemExit(main())
