"""Gives the Python processes that an old program starts the same API as the program.

Any version of Python may run this file. It imports t2x only when the process imports TensorFlow.
"""

from __future__ import annotations

import builtins
import importlib
import os
import sys
from typing import Any

# t2x must be ready before any part of these runs. A prefix also covers `tensorflow_estimator`.
_PREFIXES = (
    "tensorflow",
    "tensor2tensor",
    "mesh_tensorflow",
    "keras",
    "tf_keras",
    "tf_slim",
    "t2x",
)


def _switch_at_first_import(api: int, legacy_optimizers: bool, package: str) -> None:
    is_waiting = True

    def watch(owner: object, function: str) -> None:
        real_import = getattr(owner, function)

        def watched(name: str, *args: Any, **kwargs: Any) -> Any:
            nonlocal is_waiting
            if is_waiting and name.startswith(_PREFIXES):
                is_waiting = False
                if (
                    not name.startswith("t2x") and "t2x" not in sys.modules
                ):  # It chooses for itself.
                    program = importlib.import_module("t2x.compat.tf1.program")
                    program.switch(api, legacy_optimizers, package)
                    return getattr(owner, function)(name, *args, **kwargs)
            return real_import(name, *args, **kwargs)

        setattr(owner, function, watched)

    watch(builtins, "__import__")
    watch(importlib, "import_module")


def _run_hidden_sitecustomize() -> None:
    """Runs the `sitecustomize` module that Python would have found without this one."""
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _settings = os.environ.get("T2X_OLD_PROGRAM", "").split(":", 3)
    if _settings[-1] == sys.prefix:  # Another environment has its own TensorFlow.
        _switch_at_first_import(int(_settings[0]), _settings[1] == "1", _settings[2])
    _run_hidden_sitecustomize()
