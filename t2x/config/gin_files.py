"""Reads options from gin files and bindings, and writes a run's config.gin."""

import contextlib
import copy
import dataclasses
import math
import re
import tokenize
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import gin
from gin import config_parser

import t2x
from t2x.config.options import GROUPS, Settings
from t2x.config.plugins import Bindings
from t2x.errors import UsageError, unknown
from t2x.system import url_secrets

# An installed package holds the built-in gin files; a checkout has them beside it.
_PACKAGE = Path(t2x.__file__).parent
BUILT_IN_FOLDER = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
)
# The options whose values are the user's objects. They stay among gin's own bindings.
OBJECT_OPTIONS = ("hooks", "callbacks")
_OTHER_BINDINGS = "# Hooks, and bindings for your own code:"


for _group in GROUPS.values():
    gin.register(_group, module="t2x")
gin.add_config_file_search_path(str(BUILT_IN_FOLDER))


def find_gin_file(name: str) -> Path:
    """Returns the path of the user's gin file `name`, or else of the built-in one of that name.

    The `.gin` of a built-in file's name may be left out.

    Raises:
        UsageError: If there is neither.
    """
    built_in = BUILT_IN_FOLDER / f"{name.removeprefix('configs/').removesuffix('.gin')}.gin"
    for path in (Path(name).expanduser(), built_in):
        if path.is_file():
            return path.absolute()
    raise unknown("gin file", name, (file.name for file in BUILT_IN_FOLDER.glob("*.gin")))


def parse(source: Path | str, lenient: bool = False) -> Bindings:
    """Parses a file or a binding into gin, and returns the options that it sets.

    Args:
        source: The path of a gin file, or the text of some bindings.
        lenient: Whether to skip configurables that are not registered yet, such as a user's hooks.

    Raises:
        UsageError: If gin cannot read `source`.
    """
    with _as_usage_error(source):
        if isinstance(source, Path):
            gin.add_config_file_search_path(str(source.parent))  # For its `include` lines.
        text = source.read_text("utf-8-sig") if isinstance(source, Path) else source
        gin.parse_config(url_secrets.completed(text), skip_unknown=lenient)
        found = {}
        for key, group in GROUPS.items():
            for name, value in gin.get_bindings(group, resolve_references=False).items():
                if name not in OBJECT_OPTIONS and value is not _ALREADY_READ:
                    found[key, name] = value
                    gin.bind_parameter(f"t2x.{group.__name__}.{name}", _ALREADY_READ)
        return found


def evaluate(value: Any) -> Any:
    """Returns a bound value with its macros and references resolved."""
    with _as_usage_error("the gin configuration"):
        return copy.deepcopy(value)  # gin resolves a reference when it is copied.


def bound_objects() -> Bindings:
    """Creates the hooks and the callbacks that gin binds."""
    return {
        (key, name): evaluate(value)
        for key, group in GROUPS.items()
        for name, value in gin.get_bindings(group, resolve_references=False).items()
        if name in OBJECT_OPTIONS
    }


def config_text(settings: Settings) -> str:
    """Returns a gin file that sets every saved option, followed by gin's other bindings."""
    lines = ["# Reproduces the run: t2x-trainer --gin_file=THIS_FILE --output_dir=NEW"]
    for key, group in GROUPS.items():
        options = getattr(settings, key)
        saved = [f.name for f in dataclasses.fields(group) if f.metadata.get("saved", True)]
        names = [name for name in saved if name not in OBJECT_OPTIONS]
        lines += [""] * bool(names)
        lines += [f"{group.__name__}.{name} = {_literal(getattr(options, name))}" for name in names]
    others = list(_lines_without_options(gin.config_str()))
    return "\n".join([*lines, *(["", _OTHER_BINDINGS, *others] if others else [])]) + "\n"


def other_bindings(config: Path) -> str:
    """Returns what a run's config.gin binds for the user's own code, such as a configurable model."""
    return url_secrets.revealed(config.read_text("utf-8").partition(f"\n{_OTHER_BINDINGS}\n")[2])


def own_bindings() -> str:
    """Returns what gin now binds for the user's own code, without the options that name hooks."""
    return "\n".join(_lines_without_options(gin.config_str(), kept=()))


def _lines_without_options(config: str, kept: Collection[str] = OBJECT_OPTIONS) -> Iterator[str]:
    """Yields the lines of each statement in `config` that does not bind an option.

    The options in `kept`, such as hooks, stay, because only gin can write them as references.
    """
    groups = {group.__name__ for group in GROUPS.values()}
    parser = config_parser.ConfigParser(config, gin.config.ParserDelegate(skip_unknown=True))
    statements = {statement.location.line_num: statement for statement in parser}
    is_option = False
    for number, line in enumerate(config.split("\n"), start=1):
        if statement := statements.get(number):
            is_option = (
                isinstance(statement, config_parser.BindingStatement)
                and not statement.scope
                and statement.selector.rpartition(".")[2] in groups
                and statement.arg_name not in kept
            )
        if line and not line.startswith("#") and not is_option:
            yield line


class _AlreadyRead:
    """Replaces a binding that `parse` has returned, so that a later call returns only new ones."""

    def __repr__(self) -> str:
        return "None"


_ALREADY_READ = _AlreadyRead()


def _literal(value: object, indent: str = "") -> str:
    """Formats a value in gin's syntax."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, dict) and value:
        inner = indent + "    "
        items = [f"{inner}{key!r}: {_literal(item, inner)},\n" for key, item in value.items()]
        return f"{{\n{''.join(items)}{indent}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_literal(item, indent) for item in value)}]"
    if isinstance(value, float) and math.isinf(value):
        return repr(value).replace("inf", "1e999")
    return repr(value)


@contextlib.contextmanager
def _as_usage_error(source: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, SyntaxError, OSError, ImportError, tokenize.TokenError) as error:
        raise UsageError(url_secrets.hidden(f"Cannot use {source}: {_explain(error)}")) from error


def _explain(error: Exception) -> str:
    text = " ".join(str(error).replace("In bindings string", "At").split())
    if named := re.search(r"doesn't have a parameter named '(\w+)'", text):
        known = [f"{g.__name__}.{f.name}" for g in GROUPS.values() for f in dataclasses.fields(g)]
        if group := re.search(r"(\w+Options)'", text):
            return str(unknown("option", f"{group[1]}.{named[1]}", known))
    if isinstance(error, SyntaxError):
        return f"{text}. Write NAME.option = value, with quotes around text."
    return text
