"""Puts back the aliases and defaults that Python and its libraries have removed since TensorFlow 1."""

import base64
import collections
import collections.abc
import fractions
import functools
import importlib.util
import inspect
import math
import time
from collections.abc import Callable
from typing import NamedTuple


class _ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[object, ...] | None


def _getargspec(function: Callable[..., object]) -> _ArgSpec:
    return _ArgSpec(*inspect.getfullargspec(function)[:4])


_ALIASES: dict[object, dict[str, object]] = {
    collections: {name: getattr(collections.abc, name) for name in collections.abc.__all__},
    base64: {"encodestring": base64.encodebytes, "decodestring": base64.decodebytes},
    fractions: {"gcd": math.gcd},
    inspect: {"getargspec": _getargspec},
    time: {"clock": time.process_time},
}


def restore() -> None:
    """Adds each missing alias. No call that works today changes its meaning."""
    for module, aliases in _ALIASES.items():
        for name, value in aliases.items():
            vars(module).setdefault(name, value)
    if importlib.util.find_spec("pandas"):
        importlib.import_module("t2x.compat.tf1.old_pandas").restore()
    if importlib.util.find_spec("yaml"):
        yaml = importlib.import_module("yaml")
        for name in ("load", "load_all"):
            setattr(yaml, name, _with_default_loader(getattr(yaml, name), yaml.FullLoader))


def _with_default_loader(load: Callable[..., object], default: type) -> Callable[..., object]:
    """Returns `load` with the default loader of PyYAML 5, which calls no function from the file."""

    @functools.wraps(load)
    def wrapper(stream: object, Loader: type = default) -> object:
        return load(stream, Loader)

    return wrapper
