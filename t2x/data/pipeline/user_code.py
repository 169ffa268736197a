"""Identifies the user's code behind a problem, so that a change to it generates the data again."""

import hashlib
import inspect
from collections.abc import Iterable
from pathlib import Path


def classes_of(instance: object) -> list[type]:
    """Returns the classes of `instance` that are not t2x's own, from the most derived one on."""
    bases = type(instance).__mro__[:-1]
    if _is_part(instance):
        bases = tuple(base for base in bases if base.__module__ != "abc")
    return [base for base in bases if base.__module__.partition(".")[0] != "t2x"]


def defines(instance: object, name: str) -> bool:
    """Returns whether one of the user's own classes of `instance` defines a method."""
    return any(name in vars(cls) for cls in classes_of(instance))


def source_files(instances: Iterable[object]) -> list[Path]:
    """Returns the files that define the instances' classes, and the functions that parts hold."""
    definitions: list[object] = []
    for instance in instances:
        definitions += classes_of(instance)
        if _is_part(instance):
            functions = filter(inspect.isfunction, vars(instance).values())
            definitions += [each for each in functions if not each.__module__.startswith("t2x.")]
    return [Path(file) for file in dict.fromkeys(map(_file_of, definitions)) if file]


def fingerprint(cls: type) -> str:
    """Returns a class's name, or a hash of its code if it has no file, as in a notebook."""
    if _file_of(cls):
        return f"{cls.__module__}.{cls.__qualname__}"
    members = [(name, _summary(member)) for name, member in vars(cls).items() if name[:2] != "__"]
    return hashlib.sha256(repr(members).encode()).hexdigest()


def _is_part(value: object) -> bool:
    return any(base.__module__ == "t2x.data.problem_parts" for base in type(value).__mro__)


def _file_of(definition: object) -> str | None:
    return getattr(inspect.getmodule(definition), "__file__", None)


def _summary(member: object) -> object:
    """Returns a value whose `repr` changes with a class member's code or constants."""
    if _is_part(member):
        attributes = {name: _summary(value) for name, value in vars(member).items()}
        return type(member).__name__, [*map(fingerprint, classes_of(member))], attributes
    code = getattr(getattr(member, "fget", member), "__code__", member)
    if inspect.iscode(code):
        return code.co_code, code.co_names, [_summary(constant) for constant in code.co_consts]
    return member if isinstance(member, str | int | float | tuple) else None
