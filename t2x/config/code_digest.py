"""Hashes the user's code behind a model, a problem or an hparams set, so that an edit shows."""

import ast
import contextlib
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def code_digest(definition: object) -> str:
    """Returns a hash of a class or function, and of the user's top-level statements that it uses.

    Comments, formatting, unrelated code in the same files and installed libraries do not count.
    """
    module = sys.modules.get(getattr(definition, "__module__", None) or "")
    if module is None or not hasattr(definition, "__qualname__"):
        found: set[str] = set()
    elif hasattr(module, "__file__"):
        found = set(_reachable(module, definition.__qualname__.partition(".")[0]))
    else:
        found = set(_notebook_source(definition))
    return hashlib.sha256("\n".join(sorted(found)).encode()).hexdigest()[:16]


def _reachable(module: ModuleType, name: str) -> Iterator[str]:
    """Yields the statements that bind a name, and in turn those of the names that they use."""
    waiting, seen = [(module, name)], set[tuple[str, str]]()
    statements: dict[str, list[tuple[ast.stmt, set[str]]]] = {}
    while waiting:
        module, name = waiting.pop()
        if (module.__name__, name) in seen:
            continue
        seen.add((module.__name__, name))
        if module.__name__ not in statements:
            statements[module.__name__] = [(s, set(_bound_by(s))) for s in _users_code(module)]
        for statement, bound in statements[module.__name__]:
            if isinstance(statement, ast.ImportFrom):
                waiting += _imported(statement, module, name)
            elif name in bound:
                yield ast.unparse(statement)
                waiting += _used_by(statement, module)


def _users_code(module: ModuleType) -> list[ast.stmt]:
    file = Path(vars(module).get("__file__") or "")
    is_library = file.is_relative_to(sysconfig.get_path("stdlib")) or any(
        part.endswith("-packages") for part in file.parts
    )
    if file.suffix == ".py" and not is_library and module.__name__.partition(".")[0] != "t2x":
        with contextlib.suppress(
            OSError, SyntaxError
        ):  # The file may have changed since its import.
            return list(_without_main(ast.parse(file.read_bytes()).body))
    return []


def _without_main(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Yields the statements, with those under `if __name__ == "__main__"` one by one."""
    for statement in body:
        is_main = isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
        yield from statement.body if is_main else [statement]  # type: ignore[attr-defined]


def _bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(getattr(node, "ctx", None), ast.Store):  # As in `size = 1` or `sizes[0] = 1`.
        yield from (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
    else:
        for child in ast.iter_child_nodes(node):
            yield from _bound_by(child)


def _imported(
    statement: ast.ImportFrom, module: ModuleType, name: str
) -> Iterator[tuple[ModuleType, str]]:
    for alias in statement.names:
        if (alias.asname or alias.name) in (name, "*"):
            written = "." * statement.level + (statement.module or "")
            if source := sys.modules.get(importlib.util.resolve_name(written, module.__package__)):
                yield source, name if alias.name == "*" else alias.name


def _used_by(statement: ast.stmt, module: ModuleType) -> Iterator[tuple[ModuleType, str]]:
    def module_of(node: ast.expr) -> ModuleType | None:
        found = None
        if isinstance(node, ast.Name):
            found = vars(module).get(node.id)
        elif isinstance(node, ast.Attribute) and (parent := module_of(node.value)):
            found = vars(parent).get(node.attr)
        return found if isinstance(found, ModuleType) else None

    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            yield module, node.id
        elif isinstance(node, ast.Attribute) and (owner := module_of(node.value)):
            yield owner, node.attr


def _notebook_source(definition: object) -> Iterator[str]:
    """Yields the source of a function or of a class's methods. A notebook keeps none for a class."""
    for member in vars(definition).values() if inspect.isclass(definition) else [definition]:
        if inspect.isfunction(member):
            with contextlib.suppress(OSError):
                yield inspect.getsource(member)
