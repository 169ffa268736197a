"""Imports the code that holds a user's registrations, which --usr_dir names."""

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path

from t2x.config.plugins import plugins
from t2x.errors import UsageError

# For each user module and each entry of sys.path, the --usr_dir whose import added it.
_module_owners: dict[str, Path] = {}
_path_owners: dict[str, Path] = {}


def import_usr_dir(location: str) -> None:
    """Imports a file, a package, or each file of a plain folder. Importing twice does nothing."""
    path = Path(location).expanduser().resolve()
    if (path / "__init__.py").is_file():
        sources = [path / "__init__.py"]
    elif path.is_dir():
        sources = [file for file in sorted(path.glob("*.py")) if file.name != "setup.py"]
    else:
        sources = [path] if path.suffix == ".py" and path.is_file() else []
    if not sources:
        raise UsageError(
            f"--usr_dir: there is no Python code at {path}. Give a .py file, or a folder of them."
        )
    modules, folders = set(sys.modules), set(sys.path)
    with contextlib.ExitStack() as stack:
        for plugin in plugins():
            stack.enter_context(plugin.importing(sources, path.is_dir()))
        for source in sources:
            _import(source)
    _path_owners.update(dict.fromkeys(set(sys.path) - folders, path))
    root = sources[0].parent
    for name in set(sys.modules) - modules:
        module = vars(sys.modules[name])
        file = Path(module.get("__file__") or next(iter(module.get("__path__", ())), ""))
        # The user's folder may hold a virtual environment, whose libraries are not the user's code.
        if file.is_relative_to(root) and "site-packages" not in file.relative_to(root).parts:
            _module_owners[name] = path


def hide_other_code(location: str, undo: contextlib.ExitStack) -> list[str]:
    """Removes the modules of every other --usr_dir from `sys.modules` until `undo` is closed.

    Nothing is hidden if `location` has been imported already.

    Returns:
        The names of the hidden modules.
    """
    path = Path(location).expanduser().resolve()
    files = (getattr(sys.modules.get(name), "__file__", None) for name in _names_for(path))
    if any(file and Path(file).resolve().is_relative_to(path) for file in files):
        return []
    hidden = {name: sys.modules.pop(name) for name in _module_owners if name in sys.modules}
    if hidden:
        undo.callback(sys.modules.update, hidden)
        undo.callback(_module_owners.update, dict(_module_owners))
        undo.callback(sys.path.__setitem__, slice(None), list(sys.path))
        sys.path[:] = [folder for folder in sys.path if folder not in _path_owners]
    return list(hidden)


def forget(modules: Iterable[str]) -> None:
    """Removes from `sys.modules` those of `modules` that came from a --usr_dir."""
    for name in modules:
        if _module_owners.pop(name, None):
            del sys.modules[name]


def _names_for(path: Path) -> list[str]:
    """Returns the names under which the code at `path` may have been imported."""
    owned = [name for name, owner in _module_owners.items() if owner == path]
    return [*owned, path.stem, *(file.stem for file in path.glob("*.py"))]


def _import(source: Path) -> None:
    module_path = source.parent if source.name == "__init__.py" else source.with_suffix("")
    if str(module_path.parent) not in sys.path:
        sys.path.append(str(module_path.parent))  # So that the files can import one another.
    importlib.invalidate_caches()
    name = module_path.name.replace(".", "_")
    while not _is_free_for(name, source):
        name += "_"  # A user's `code.py` must not shadow the standard library's.
    if name in sys.modules:
        return
    spec = importlib.util.spec_from_file_location(name, source)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def _is_free_for(name: str, source: Path) -> bool:
    """Returns whether the module name is unused, or already refers to `source`."""
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    elif spec := importlib.util.find_spec(name):
        origin = spec.origin
    else:
        return True
    return origin is not None and Path(origin).resolve() == source
