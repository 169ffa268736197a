"""Routes the `import tensorflow` statements of old code to the API that it was written for.

`sys.modules` has one entry for each name, and libraries need the real TensorFlow there. The choice
therefore depends on who imports, which only `__import__` knows.
"""

import builtins
import functools
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType

from t2x.compat.tf1 import (
    libraries,
    old_numpy,
    old_pillow,
    old_protos,
    private_modules,
    removed_methods,
    tensor_type,
    views,
)
from t2x.estimator import bridge

# Takes the globals of a module, and returns the API that it expects or None if it does not know.
Rule = Callable[[Mapping[str, object]], int | None]

_T2T_LOADING = "t2x.compat.tensor2tensor.loading"
_rules: list[Rule] = []


def provide_tf1_to(*package_names: str) -> None:
    """Makes every later import of TensorFlow in these top-level packages give TensorFlow 1's API."""

    def rule(module: Mapping[str, object]) -> int | None:
        return 1 if str(module.get("__name__")).partition(".")[0] in package_names else None

    add_rule(rule)


def add_rule(rule: Rule) -> None:
    """Adds a way to recognize old code. The earliest rule that knows a module decides."""
    _hook_imports()
    _rules.append(rule)


def api_of(module: Mapping[str, object] | None) -> int | None:
    """Returns the API that the module with these globals gets, or None for the real TensorFlow."""
    return next(filter(None, (rule(module) for rule in _rules)), None) if module else None


@functools.cache
def _hook_imports() -> None:
    bridge.install()
    private_modules.restore()
    libraries.restore()
    old_numpy.restore(api_of)
    old_pillow.restore()
    old_protos.restore()
    removed_methods.restore()
    real_import, real_import_module = builtins.__import__, importlib.import_module

    def import_statement(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        package = name.partition(".")[0]
        importer = globals or sys._getframe(1).f_globals
        # C code, as in pickle, passes an empty list and then reads `sys.modules` itself.
        if not level and package in views.PACKAGES and fromlist != [] and (api := api_of(importer)):
            tensor_type.restore_if_tested_in(str(importer.get("__file__")))
            module = views.import_module(api, name, fromlist or ())
            return module if fromlist else views.import_module(api, package)
        if not level and package == "tensor2tensor":
            with real_import_module(_T2T_LOADING).importing(importer):
                return real_import(name, globals, locals, fromlist or (), level)
        return real_import(name, globals, locals, fromlist or (), level)

    @functools.wraps(real_import_module)
    def import_module(name: str, package: str | None = None) -> ModuleType:
        if name.partition(".")[0] in views.PACKAGES and (api := api_of(sys._getframe(1).f_globals)):
            return views.import_module(api, name)
        if name.partition(".")[0] == "tensor2tensor":
            with real_import_module(_T2T_LOADING).importing({}):
                return real_import_module(name)
        return real_import_module(name, package)

    builtins.__import__ = import_statement
    importlib.import_module = import_module
