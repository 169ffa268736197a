"""The table of registered names behind each function of `t2x.registry`."""

import contextlib
import difflib
import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, overload

from t2x.config import plugins
from t2x.errors import UsageError, unknown
from t2x.system import process
from t2x.system.console import log

_Entry = TypeVar("_Entry", bound=Callable[..., object])


class Catalog:
    """Maps names to registered classes or functions of one kind.

    Args:
        kind: What the entries are, such as "model". Error messages use it.
        *built_in: The modules or packages that register the built-in entries. They are imported at
            the first look-up.
    """

    _may_override = False

    def __init__(self, kind: str, *built_in: str) -> None:
        self.kind = kind
        self._unloaded = list(built_in)
        self._entries: dict[str, Any] = {}
        self._built_in: dict[str, Any] = {}
        self._import_errors: dict[str, ImportError] = {}

    @overload
    def register(self, name_or_thing: _Entry) -> _Entry: ...

    @overload
    def register(self, name_or_thing: str | None = None) -> Callable[[_Entry], _Entry]: ...

    def register(self, name_or_thing: _Entry | str | None = None) -> Callable[..., object]:
        """Registers a class or function. Use it as `@register` or `@register("name")`.

        Args:
            name_or_thing: The name to register under, or the class or function itself. The default
                name is its own name in snake case.

        Returns:
            The class or function, unchanged, or a decorator if it has not been given yet.

        Raises:
            UsageError: If another module of the user's has registered the same name.
        """
        if _is_estimator(name_or_thing):
            raise UsageError('An Estimator has no name. Write register_model("NAME")(estimator).')
        if callable(name_or_thing):
            return self._add(snake_case(name_or_thing.__name__), name_or_thing)
        return lambda entry: self._add(name_or_thing or snake_case(entry.__name__), entry)

    def __getitem__(self, name: str) -> Any:
        if name in self.names():
            return self._entries[name]
        if entry := plugins.first(lambda plugin: plugin.entry(self.kind, name)):
            return entry
        others = [each for names in self.names_of_plugins().values() for each in names]
        near = difflib.get_close_matches(name.rpartition(".")[2], others, 1, 0.8)
        advice = [
            str(unknown(self.kind, name, [*self._entries, *near])),
            "Your own are found through --usr_dir.",
            *(f"{module} did not load: {error}." for module, error in self._import_errors.items()),
            *(plugin.advice(self.kind) for plugin in plugins.plugins()),
        ]
        raise UsageError(" ".join(filter(None, advice)))

    def __contains__(self, name: object) -> bool:
        """Returns whether a name is registered, or is a plug-in's with its prefix."""
        if name in self.names() or "." not in str(name):
            return name in self._entries
        return plugins.first(lambda plugin: plugin.entry(self.kind, str(name))) is not None

    def built_in(self, name: str) -> Any:
        """Returns t2x's own entry if it has one of that name, even if a user's has replaced it."""
        entry = self[name]
        return self._built_in.get(name, entry)

    def names_of_plugins(self) -> dict[str, Sequence[str]]:
        """Returns the names that plug-ins add, under their headings. That may be slow."""
        return {k: v for plugin in plugins.plugins() for k, v in plugin.names(self.kind).items()}

    def name_of(self, name_or_thing: Any) -> str:
        """Returns a name as it is, and for a class or function the name that it is registered under.

        One that is not registered yet is registered under its own name in snake case, or with its
        module's name in front if another module has taken that.
        """
        if isinstance(name_or_thing, str):
            return name_or_thing
        if not (callable(name_or_thing) or _is_estimator(name_or_thing)):
            raise UsageError(
                f"{name_or_thing!r} is not a {self.kind}. Give a registered name, a class or a"
                " function."
            )
        thing, entries = name_or_thing, self.entries()
        if names := [name for name, entry in entries.items() if entry is thing]:
            return names[0]
        named = getattr(thing, "func", thing)  # A functools.partial has no name of its own.
        name = snake_case(getattr(named, "__name__", type(named).__name__).strip("<>"))
        if name in entries and _module(entries[name]) != _module(thing):
            name = f"{_module(thing)}.{name}"
        self._add(name, thing)
        return name

    def names(self) -> list[str]:
        """Returns every registered name, sorted."""
        while self._unloaded:
            self._load(self._unloaded.pop())
        return sorted(self._entries)

    def describe(self, name: str) -> str:
        """Returns the first line of an entry's docstring."""
        return inspect.cleandoc(self[name].__doc__ or "").partition("\n")[0]

    @staticmethod
    @contextlib.contextmanager
    def overriding() -> Iterator[None]:
        """Lets a registration in the block replace another module's entry, in every catalog."""
        Catalog._may_override = True
        try:
            yield
        finally:
            Catalog._may_override = False

    def entries(self) -> dict[str, Any]:
        """Returns a copy of the table, with the built-ins loaded."""
        return {name: self._entries[name] for name in self.names()}

    def has_replaced(self, earlier: dict[str, Any]) -> bool:
        """Returns whether any entry has been replaced since `entries` returned `earlier`."""
        return any(self._entries[name] is not entry for name, entry in earlier.items())

    def restore(self, earlier: dict[str, Any]) -> None:
        """Restores the table that `entries` returned."""
        self._entries = {**self._built_in, **earlier}

    def _add(self, name: str, entry: _Entry) -> _Entry:
        earlier, is_ours = self._entries.get(name), is_built_in(entry)
        # The same module may register again: a notebook cell is often run twice.
        if earlier is not None and _module(earlier) != _module(entry):
            if is_ours or earlier is self._built_in.get(name):
                own = earlier if is_ours else entry
                log.info(f"The {self.kind} {name} of {_module(own)} replaces t2x's own.")
            elif not self._may_override:
                raise UsageError(
                    f"The {self.kind} {name!r} is registered by both {_module(earlier)} and"
                    f" {_module(entry)}. Rename one of them."
                )
        if is_ours:
            self._built_in[name] = entry
        if earlier is None or not is_ours:
            self._entries[name] = entry
        return entry

    def _load(self, name: str) -> None:
        process.import_tensorflow()
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            self._import_errors[name] = error
            return
        for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
            self._unloaded.append(f"{name}.{child.name}")


def is_built_in(entry: object) -> bool:
    """Returns whether a class or function is t2x's own."""
    return _module(entry).startswith("t2x.")


def snake_case(name: str) -> str:
    """Converts a name such as `MyLSTMNet2` to `my_lstm_net2`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _is_estimator(entry: object) -> bool:
    """Recognizes an Estimator without importing TensorFlow."""
    return not callable(entry) and hasattr(entry, "model_fn")


def _module(entry: object) -> str:
    return getattr(getattr(entry, "func", entry), "__module__", "?")
