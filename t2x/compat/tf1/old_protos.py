"""Puts back what protobuf has removed since version 3.

Today's protobuf refuses to run the `_pb2` modules of protoc 3.18 and older. Such a file holds its
serialized descriptor, from which protobuf can build the same classes.
"""

import ast
import functools
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import descriptor_pool, json_format, message_factory, symbol_database
from google.protobuf.internal import builder


def restore() -> None:
    """Applies to the whole process. No call that works today changes its meaning."""
    sys.meta_path.insert(0, _Finder())
    train = tf.train
    for message in (train.Int64List, train.Feature, tf.compat.v1.ConfigProto):
        message.__init__ = _taking_bools(message.__init__)
    repeated = type(train.Int64List().value)
    repeated.append, repeated.extend = map(_taking_bools, (repeated.append, repeated.extend))
    for factory in (message_factory.MessageFactory, symbol_database.SymbolDatabase):
        if not hasattr(factory, "GetPrototype"):
            factory.GetPrototype = staticmethod(message_factory.GetMessageClass)
    for name in ("MessageToDict", "MessageToJson"):
        setattr(json_format, name, _with_old_option(getattr(json_format, name)))


def _taking_bools(method: Callable[..., None]) -> Callable[..., None]:
    """Returns a method of a message or a repeated field that stores a bool as 0 or 1."""

    @functools.wraps(method)
    def wrapper(self: Any, *args: object, **fields: object) -> None:
        # An iterator could not be read a second time.
        args = tuple(list(each) if isinstance(each, Iterator) else each for each in args)
        fields = {k: list(v) if isinstance(v, Iterator) else v for k, v in fields.items()}
        try:
            return method(self, *args, **fields)
        except TypeError as error:
            if "bool" not in str(error):
                raise
        if fields:
            self.Clear()
        return method(self, *_as_ints(args), **_as_ints(fields))

    return wrapper


def _as_ints(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_ints(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_as_ints(each) for each in value]
    return int(value) if isinstance(value, bool | np.bool_) else value


def _with_old_option(convert: Callable[..., object]) -> Callable[..., object]:
    old, new = "including_default_value_fields", "always_print_fields_with_no_presence"

    @functools.wraps(convert)
    def wrapper(*args: object, **options: object) -> object:
        if old in options and old not in convert.__code__.co_varnames:
            options[new] = options.pop(old)
        return convert(*args, **options)

    return wrapper


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not name.endswith("_pb2"):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if not (spec and spec.origin and b"serialized_pb=" in Path(spec.origin).read_bytes()):
            return None
        spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def _tree(self) -> ast.Module:
        return ast.parse(self.get_data(self.path), self.path)

    def get_code(self, fullname: str) -> CodeType:
        """Returns only the file's imports, which load the descriptors that this one needs."""
        body = self._tree().body
        imports = [each for each in body if isinstance(each, ast.Import | ast.ImportFrom)]
        return compile(ast.Module(list(imports), []), self.path, "exec")

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        descriptor = descriptor_pool.Default().AddSerializedFile(_descriptor_in(self._tree()))
        members = vars(module)
        members["DESCRIPTOR"] = descriptor
        builder.BuildMessageAndEnumDescriptors(descriptor, members)
        builder.BuildTopDescriptorsAndMessages(descriptor, module.__name__, members)


def _descriptor_in(tree: ast.Module) -> bytes:
    keywords = (each for each in ast.walk(tree) if isinstance(each, ast.keyword))
    value = next(each.value for each in keywords if each.arg == "serialized_pb")
    if isinstance(value, ast.Call):  # Before protoc 3.11, it was `_b("text")`.
        return ast.literal_eval(value.args[0]).encode("latin1")
    return ast.literal_eval(value)
