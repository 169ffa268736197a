"""The hooks through which a plug-in lets t2x run another framework's code, commands and files."""

import contextlib
import functools
import importlib
import importlib.metadata
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from t2x.config.hparams import HParams
from t2x.config.options import DataOptions, RunOptions

ENTRY_POINT_GROUP = "t2x.plugins"

# Option values, by their group's name in `Settings` and their own.
Bindings = dict[tuple[str, str], Any]


class ForeignRun(Protocol):
    """A directory in which another program has trained. t2x leaves that program's files alone.

    Attributes:
        advice: What to tell a user whose command needs a t2x run.
    """

    advice: str

    def bindings(self, names: RunOptions | None = None) -> Bindings:
        """Returns its settings. `names` are given once the user's code has been imported."""


class Plugin:
    """Hooks that do nothing. A package of t2x has a plug-in if its `plugin.py` has a `PLUGIN`.

    Every command loads that file, so it must import nothing slow until a hook needs it.
    """

    # Names that the registry lacks. `kind` is that of a `Catalog`, such as "model".

    def entry(self, kind: str, name: str) -> Callable[..., Any] | None:
        """Returns what a name stands for, if this plug-in knows it."""
        return None

    def names(self, kind: str) -> Mapping[str, Sequence[str]]:
        """Returns the names that it knows, under headings for --registry_help."""
        return {}

    def advice(self, kind: str) -> str:
        """Returns a sentence to add to the error for an unknown name."""
        return ""

    def qualified(
        self, names: RunOptions, data: DataOptions, hparams: HParams | None
    ) -> RunOptions:
        """Puts a prefix that ends in a dot before each of a run's names that means its entry."""
        return names

    def facts(self, names: RunOptions) -> dict[str, str]:
        """Returns lines for the start-up summary, by their labels."""
        return {}

    # The user's code and flags.

    def importing(
        self, files: Sequence[Path], is_folder: bool
    ) -> contextlib.AbstractContextManager[None]:
        """Surrounds the import of the files of a --usr_dir."""
        return contextlib.nullcontext()

    def translated(
        self, argv: Sequence[str], command: str, flags: Collection[str]
    ) -> Sequence[str]:
        """Returns a command's arguments with only its own `flags`, as far as it knows the others."""
        return argv

    # Files that another program wrote.

    def foreign_run(self, folder: Path) -> ForeignRun | None:
        """Recognizes a training directory."""
        return None

    def problem_class(self, name: str, data: DataOptions, assets: Path | None) -> type | None:
        """Returns the class that reads the data of a problem that is not registered."""
        return None

    def adopt(self, problem: Any) -> None:
        """Makes a new problem read another program's records, if --data_dir has them."""

    def imported_vocabulary(self, file: Path, lines: list[str]) -> dict[str, Any] | None:
        """Returns the JSON object to save, with a `kind`, for a vocabulary file of its format."""
        return None

    def vocabulary(self, saved: Mapping[str, Any]) -> Any:
        """Returns the `Vocabulary` for such an object, or None if it has another kind."""
        return None


@functools.cache
def plugins() -> list[Plugin]:
    """Returns the plug-ins that t2x's packages have."""
    files = sorted(Path(__file__).parents[1].glob("*/plugin.py"))
    return [importlib.import_module(f"t2x.{file.parent.name}.plugin").PLUGIN for file in files]


def first(hook: Callable[[Plugin], Any]) -> Any:
    """Returns the first result of a hook that is not None."""
    return next((found for found in map(hook, plugins()) if found is not None), None)


def qualified(names: RunOptions, data: DataOptions, hparams: HParams | None = None) -> RunOptions:
    """Applies the hook of that name of every plug-in."""
    for plugin in plugins():
        names = plugin.qualified(names, data, hparams)
    return names


def foreign_run(folder: Path) -> ForeignRun | None:
    """Returns what a plug-in knows about a directory, if another program has trained there."""
    return first(lambda plugin: plugin.foreign_run(folder))


@functools.cache
def import_installed() -> None:
    """Imports the registrations of every installed package that has an entry point for t2x."""
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        entry.load()
