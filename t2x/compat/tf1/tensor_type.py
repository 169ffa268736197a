"""Makes `type(x) is tf.Tensor` true of graph tensors, as it was before TensorFlow 2.13.

Today `tf.Tensor` is only the base of `SymbolicTensor` and `EagerTensor`. Old code gets a subclass of
`SymbolicTensor` under that name, and every new graph tensor is an instance of it.
"""

import functools
import re
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import ops

from t2x.compat.tf1 import views

_EXACT_TEST = re.compile(
    rb"(\btype\(|__class__).*\bTensor\b|\.Tensor +(is|[=!]=)|(\bis|\bis not|[=!]=) *\w+\.Tensor\b"
)


class _LikeTheBase(type(ops.SymbolicTensor)):  # type: ignore[misc]
    """Lets `Tensor` stand for `tf.Tensor` in all that is not a test of the exact type."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        if not any(isinstance(base, cls) for base in bases):
            return super().__new__(cls, name, bases, members)
        return type(name, tuple(tf.Tensor if isinstance(b, cls) else b for b in bases), members)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, tf.Tensor)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, tf.Tensor)

    def __setattr__(cls, name: str, value: object) -> None:
        setattr(tf.Tensor, name, value)


class Tensor(ops.SymbolicTensor, metaclass=_LikeTheBase):
    """A tensor in a graph. For `isinstance`, it is any tensor."""

    __module__ = ops.__name__


@functools.cache
def restore() -> None:
    """Gives the graph tensors that are created from now on the type that old code expects."""

    def create(cls: type, op: object, index: int, dtype: object, uid: int | None = None) -> object:
        uid = ops.uid() if uid is None else uid
        return pywrap_tf_session.PyTensor.__new__(Tensor, op, index, tf.as_dtype(dtype), uid)

    ops.SymbolicTensor.__new__ = staticmethod(create)
    for module in (ops, *(views.root(api, name) for api in (1, 2) for name in ("v1", "v2"))):
        vars(module)["Tensor"] = Tensor


@functools.cache
def restore_if_tested_in(file: str) -> None:
    """Calls `restore` if the file needs it. Later code may need the real class, as an annotation."""
    if Path(file).is_file() and _EXACT_TEST.search(Path(file).read_bytes()):
        restore()
