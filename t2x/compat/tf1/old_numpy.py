"""Puts back the names and conversions that NumPy has removed since version 1.18."""

import array
import ctypes
import functools
import gc
import math
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

IsOld = Callable[[Mapping[str, object]], object]

_ALIASES: dict[str, object] = {
    **{kind.__name__: kind for kind in (bool, int, float, complex, object, str)},
    **{"long": int, "unicode": str, "bool8": np.bool_, "complex_": np.complex128},
    **{"float_": np.float64, "string_": np.bytes_, "unicode_": np.str_},
    **{"int0": np.intp, "uint0": np.uintp, "longfloat": np.longdouble, "cfloat": np.complex128},
    **dict.fromkeys(["Inf", "Infinity", "infty", "PINF"], np.inf),
    **{"NINF": -np.inf, "NaN": np.nan, "NAN": np.nan, "PZERO": 0.0, "NZERO": -0.0},
    **{"product": np.prod, "cumproduct": np.cumprod, "alltrue": np.all, "sometrue": np.any},
    **{"round_": np.round, "row_stack": np.vstack, "mat": np.asmatrix, "rank": np.ndim},
    **{"math": math, "warnings": warnings, "typeDict": np.sctypeDict},
    **{name: kind for name, kind in vars(getattr(np, "exceptions", np)).items() if "Warn" in name},
    "AxisError": getattr(np, "exceptions", np).AxisError,
    "trapz": getattr(np, "trapezoid", None),
    "asscalar": lambda values: values.item(),
    "asfarray": lambda values, dtype=np.float64: np.asarray(values, dtype),
    "in1d": lambda values, *args, **kwargs: np.isin(values, *args, **kwargs).ravel(),
    "msort": lambda values: np.sort(values, axis=0),
}


def restore(is_old: IsOld) -> None:
    """Adds each missing name, and lets old code make the arrays that NumPy now refuses.

    Args:
        is_old: Says whether the module with these globals is old code. Other code may rely on the
            error, so it still gets it.
    """
    for name, value in _ALIASES.items():
        vars(np).setdefault(name, value)
    vars(np.lib).setdefault("pad", np.pad)
    for kind in (np.ndarray, np.generic, array.array):
        _add_method(kind, "tostring", lambda self, *args, **kwargs: self.tobytes(*args, **kwargs))
    _add_method(array.array, "fromstring", array.array.frombytes)
    _add_method(np.ndarray, "ptp", lambda *args, **kwargs: np.ptp(*args, **kwargs))
    for name in ("array", "asarray", "asanyarray"):
        vars(np)[name] = _lenient(vars(np)[name], is_old)
    vars(np)["fromstring"] = _reading_bytes(np.fromstring)


def _add_method(kind: type, name: str, method: Callable[..., object]) -> None:
    """Adds a method to a class that is written in C, which refuses `setattr`."""
    gc.get_referents(vars(kind))[0].setdefault(name, method)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _lenient(convert: Callable[..., np.ndarray], is_old: IsOld) -> Callable[..., np.ndarray]:
    @functools.wraps(convert)
    def wrapper(*args: Any, **options: Any) -> np.ndarray:
        try:
            return convert(*args, **options)
        except (ValueError, OverflowError) as error:
            frame = sys._getframe(1)
            # Old code also gets here through AutoGraph, and through functions such as `np.save`.
            while frame.f_back and str(frame.f_globals.get("__name__")).startswith(
                ("numpy.", "tensorflow.python.autograph.", __name__)
            ):
                frame = frame.f_back
            if not (args and is_old(frame.f_globals)):
                raise
            values, dtype = args[0], args[1] if args[1:] else options.get("dtype")
            if "inhomogeneous" in str(error) and dtype is None:
                return wrapper(values, **{**options, "dtype": object})
            if "avoid copy" in str(error):
                return wrapper(*args, **{**options, "copy": None})
            if "out of bounds for" in str(error):  # Such an integer used to wrap around.
                return convert(values, **{**options, "dtype": np.int64}).astype(dtype)
            raise

    return wrapper


def _reading_bytes(parse: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    @functools.wraps(parse)
    def wrapper(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> np.ndarray:
        if sep:
            return parse(string, dtype, count, sep=sep)
        data = string.encode() if isinstance(string, str) else string
        return np.frombuffer(data, dtype, count).copy()

    return wrapper
