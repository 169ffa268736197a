"""Postpones the imports of libraries that Tensor2Tensor loads at start-up and rarely uses.

Some of them take seconds to load, and some no longer install. A deferred library is imported when
it is really used, and if it is missing then, the error names it.
"""

import contextlib
import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, NoReturn

from t2x.errors import UsageError

_PASS_IMPORTS_ON = ("importlib", "t2x.compat", "sitecustomize")
_deferred: set[str] = set()


class MissingLibrary(UsageError):
    """Tensor2Tensor used a library that is not installed."""


class _Deferred(ModuleType):
    """Stands for a module, or for a member of one, until it is called or derived from."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if self.__name__.partition(".")[0] in _deferred:
            return _Deferred(f"{self.__name__}.{name}")
        return getattr(self._resolve(), name)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._resolve()(*args, **kwargs)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._resolve())

    def __mro_entries__(self, bases: object) -> tuple[type]:
        try:
            return (self._resolve(),)
        except MissingLibrary as error:
            message = str(error)

        def refuse(*args: object, **kwargs: object) -> NoReturn:
            raise MissingLibrary(message)

        return (type(self.__name__.rpartition(".")[2], (), {"__new__": refuse}),)

    def _resolve(self) -> Any:
        package = self.__name__.partition(".")[0]
        was_deferred = package in _deferred
        _stop_deferring(package)
        try:
            # mesh_tensorflow.transformer imports these, for parts that Tensor2Tensor does not use.
            with deferring({"tensorflow_datasets", "pkg_resources"} - {package}):
                return _import_member(self.__name__)
        except ImportError as error:
            if was_deferred:
                _deferred.add(package)
            raise MissingLibrary(
                f"This part of Tensor2Tensor uses {self.__name__}, which does not load ({error})."
                f" Install the package that provides {package}."
            ) from error


def _import_member(name: str) -> Any:
    """Returns a module or a member of one. Unlike `pkgutil.resolve_name`, it hides no ImportError."""
    parent, _, last = name.rpartition(".")
    if parent and hasattr(owner := _import_member(parent), last):
        return getattr(owner, last)
    return importlib.import_module(name)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] not in _deferred:
            return None
        frame = sys._getframe(1)
        while str(frame.f_globals.get("__name__")).startswith(_PASS_IMPORTS_ON):
            frame = frame.f_back or frame
        if not str(frame.f_globals.get("__name__")).startswith(
            ("tensor2tensor.", "mesh_tensorflow.")
        ):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _Deferred(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


@contextlib.contextmanager
def deferring(packages: Iterable[str]) -> Iterator[None]:
    """Defers Tensor2Tensor's imports of these top-level packages, unless they are loaded."""
    finder = _Finder()
    added = set(packages) - set(sys.modules) - _deferred
    _deferred.update(added)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for package in added:
            _stop_deferring(package)


def _stop_deferring(package: str) -> None:
    """Lets the next import of `package` find the real one."""
    _deferred.discard(package)
    for name, module in list(sys.modules.items()):
        if type(module) is _Deferred and name.partition(".")[0] == package:
            del sys.modules[name]
