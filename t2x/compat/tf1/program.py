"""Switches the whole process to the API that a program was written for."""

import functools
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from t2x.compat.tf1 import detection, imports, library_advice, names, old_behavior, sources
from t2x.errors import UsageError

# Read by `child_process/sitecustomize.py`.
_CHILD_SETTINGS = "T2X_OLD_PROGRAM"

_api: int | None = None
_installed_packages: dict[str, int] = {}


def examine(files: Sequence[Path]) -> detection.Finding:
    """Returns what a program expects, given the files that start it."""
    home = files[-1].parent
    # Many programs add a parent folder to `sys.path` before they import their own modules.
    folders = [*(Path(each).absolute() for each in sys.path), Path.cwd(), *home.parents[:2]]

    def is_own(file: Path) -> bool:
        if sources.is_installed(files[0]) and file.is_relative_to(files[0].parent):
            return True
        return not sources.is_installed(file)

    finding = detection.detect(sources.with_imports(files, folders, is_own), is_program=True)
    if finding.uses_tensorflow:
        return finding
    # The program imports its modules by computed names, or starts other programs.
    nearby = [*home.glob("*.py"), *home.glob("*/*.py")]
    return detection.detect(sorted(nearby), is_program=True)


def switch(api: int, legacy_optimizers: bool, package: str = "") -> None:
    """Gives that API to all code that is not installed, in this process and its children.

    Args:
        api: The major version of TensorFlow.
        legacy_optimizers: Whether `tf.keras.optimizers` has the classes of TensorFlow 2.10.
        package: A top-level package that gets the API even if it is installed.

    Raises:
        UsageError: If the process has been switched to the other API.
    """
    global _api
    if _api not in (None, api):
        raise UsageError(
            f"This process already has the API of TensorFlow {_api}. Use a new one for {api}."
        )
    if _api:
        return
    _api = api
    old_behavior.restore(api)
    library_advice.show_after_tracebacks()
    if legacy_optimizers:
        names.use_legacy_optimizers()
    if package and not sources.is_current(package):
        _installed_packages[package] = api
    imports.add_rule(_api_for)
    startup = str(Path(__file__).with_name("child_process"))
    paths = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([startup, *paths]))
    os.environ[_CHILD_SETTINGS] = f"{api}:{legacy_optimizers:d}:{package}:{sys.prefix}"


def _api_for(module: Mapping[str, object]) -> int | None:
    name, file = str(module.get("__name__")), module.get("__file__")
    package = str(module.get("__package__") or name).partition(".")[0]
    if sources.is_current(package):
        return None
    # A child process passes its first import on from `sitecustomize`.
    if name in ("__main__", "sitecustomize") or (
        file and not sources.is_installed(Path(str(file)))
    ):
        return _api
    if file and package not in _installed_packages and (api := _library_api(package, str(file))):
        _installed_packages[package] = api
    return _installed_packages.get(package)


@functools.cache
def _library_api(package: str, file: str) -> int | None:
    """Returns the API for an installed package, or None if it works with today's TensorFlow."""
    root = next((each for each in Path(file).parents if each.name == package), Path(file))
    files = sources.with_imports([Path(file)], [root.parent], lambda f: f.is_relative_to(root))
    finding = detection.detect(files, is_program=True)
    if finding.api == 1:
        return 1
    return _api if finding.needs_old_modules else None
