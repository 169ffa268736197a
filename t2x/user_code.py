"""Imports the code that holds a user's registrations: --usr_dir, and installed plug-ins."""

import functools
import importlib
import importlib.metadata
import importlib.util
import sys
from pathlib import Path

from t2x.errors import UsageError

PLUGIN_GROUP = "t2x.plugins"


@functools.cache
def import_plugins() -> None:
    """Imports every module that an installed package lists under the plug-in group."""
    for entry in importlib.metadata.entry_points(group=PLUGIN_GROUP):
        entry.load()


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
    for source in sources:
        _import(source)


def _import(source: Path) -> None:
    home = source.parent if source.name == "__init__.py" else source.with_suffix("")
    if str(home.parent) not in sys.path:
        sys.path.append(str(home.parent))  # So that the files can import one another.
    importlib.invalidate_caches()
    name = home.name.replace(".", "_")
    while not _is_free_for(name, source):
        name += "_"  # A user's `code.py` must not stand in for the standard library's.
    if name in sys.modules:
        return
    spec = importlib.util.spec_from_file_location(name, source)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException as error:
        del sys.modules[name]
        if isinstance(error, ModuleNotFoundError) and error.name == "tensor2tensor":
            raise UsageError(
                f"{source} imports tensor2tensor. These move over, and no others:"
                " from t2x.t2t import common_hparams, problem, registry, text_problems, transformer"
            ) from error
        raise


def _is_free_for(name: str, source: Path) -> bool:
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    elif spec := importlib.util.find_spec(name):
        origin = spec.origin
    else:
        return True
    return origin is not None and Path(origin).resolve() == source
