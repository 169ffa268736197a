"""Writes the reference in docs/api/: commands, hparams, registered names and the Python API.

Run it from any folder, with no arguments: python scripts/api_reference.py
"""

import dataclasses
import importlib
import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import griffe

import t2x
from t2x import registry
from t2x.config import hparams
from t2x.config.options import GROUPS

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "docs" / "api"
PACKAGES = (
    "t2x",
    "t2x.registry",
    "t2x.layers",
    "t2x.decoding",
    "t2x.metrics",
    "t2x.data",
    "t2x.models",
    "t2x.pretrained",
    "t2x.compat",
)
# Private modules whose docstrings describe behaviour that users can rely on, by heading.
NOTES = {
    "Reading files": "t2x.data.files",
    "Run directories": "t2x.run_dir.directory",
    "Checkpoints": "t2x.run_dir.checkpoints",
    "The best checkpoint": "t2x.run_dir.best",
    "Metrics files": "t2x.run_dir.metrics",
    "MLflow": "t2x.run_dir.mlflow",
    "Intervals": "t2x.report.significance",
    "Object storage": "t2x.remote",
    "Clusters": "t2x.cluster",
    "EstimatorSpec": "t2x.modeling.plain_model_fn",
    "Scaffold": "t2x.modeling.scaffolds",
    "tf.contrib": "t2x.compat.contrib",
    "Changes to the process": "t2x.system.process",
}
# The module of each command. It is found without tomllib, which Python 3.10 lacks.
COMMANDS = dict(
    re.findall(
        r'^([\w-]+) = "([\w.]+):',
        (ROOT / "pyproject.toml").read_text().split("[project.scripts]")[1].split("\n[")[0],
        re.MULTILINE,
    )
)

_NOTICE = "<!-- Written by scripts/api_reference.py. Edit the source, not this file. -->"
_WIDTH = 96
_Section = griffe.DocstringSectionKind
_Parameter = griffe.ParameterKind
_LIST_TITLES = {
    _Section.parameters: "Args",
    _Section.other_parameters: "Keyword args",
    _Section.attributes: "Attributes",
    _Section.raises: "Raises",
}
_PARSER_OPTIONS = {"returns_multiple_items": False, "warnings": False}
# Only t2x creates instances of these classes and their subclasses, so no constructor is shown.
_NOT_CONSTRUCTED = ("Model", "T2TExperiment")


@dataclasses.dataclass
class Entry:
    """One public name.

    Attributes:
        package: The package whose `__all__` has the name.
        name: The name in that package.
        value: The Python object.
        source: Its definition in the source code, as griffe parsed it.
    """

    package: str
    name: str
    value: object
    source: griffe.Object


class Reference:
    """The API reference of some packages.

    Attributes:
        pages: The Markdown text of each page, by file name.
        undocumented: The public names, methods and properties that have no docstring.
    """

    def __init__(self, packages: tuple[str, ...] = PACKAGES, root: Path = ROOT) -> None:
        self._tree = griffe.load(packages[0], search_paths=[root], allow_inspection=False)
        packages = tuple(p for p in packages if hasattr(importlib.import_module(p), "__all__"))
        entries = [entry for package in packages for entry in self._entries(package)]
        # An object with several public names is described once, under the name that it was given.
        self._main_entry: dict[str, Entry] = {}
        for entry in sorted(entries, key=lambda entry: entry.name != entry.source.name):
            self._main_entry.setdefault(entry.source.path, entry)
        self._anchors = _anchors(entries)
        self.undocumented: list[str] = []
        self.pages: dict[str, str] = {}
        for package in packages:
            own = [entry for entry in entries if entry.package == package]
            self.pages[f"{package}.md"] = _join(self._page(package, own))
        self.pages["README.md"] = _join(self._index(packages, {entry.name for entry in entries}))

    def with_settings(self) -> "Reference":
        """Adds the pages that are not about Python names, and returns this object."""
        self.pages["commands.md"] = _join(_commands_page())
        self.pages["hparams.md"] = _join(_hparams_page())
        self.pages["registered.md"] = _join(_registered_page())
        self.pages["notes.md"] = _join(self._notes_page())
        return self

    def _notes_page(self) -> Iterator[str]:
        yield _NOTICE
        yield "# Notes on behaviour"
        yield "These details come from the modules that implement them, whose names are private."
        for heading, module in NOTES.items():
            yield f"## {heading}"
            yield from self._docstring(self._find(module), module)

    def _find(self, path: str) -> griffe.Object:
        found = self._tree.modules_collection[path]
        try:
            return found.final_target if found.is_alias else found
        except griffe.AliasResolutionError:
            # griffe skips assignments that unpack a tuple. Those cannot have a docstring.
            return griffe.Attribute(found.name)

    def _entries(self, package: str) -> Iterator[Entry]:
        module = importlib.import_module(package)
        for name in sorted(module.__all__, key=lambda name: (name.lower(), name)):
            value = getattr(module, name)
            if inspect.isclass(value) or inspect.isfunction(value):
                is_ours = value.__module__.partition(".")[0] == self._tree.name
                path = f"{value.__module__}.{value.__name__}" if is_ours else f"{package}.{name}"
                yield Entry(package, name, value, self._find(path))
            elif not inspect.ismodule(value):
                yield Entry(package, name, value, self._find(f"{package}.{name}"))

    def _link(self, entry: Entry, text: str = "") -> str:
        anchor = self._anchors[entry.package, entry.name]
        return f"[`{text or f'{entry.package}.{entry.name}'}`]({entry.package}.md#{anchor})"

    def _index(self, packages: tuple[str, ...], public: set[str]) -> Iterator[str]:
        yield _NOTICE
        yield "# Reference"
        yield (
            "What these pages list is public, and so is `t2x.estimator`, which has `install` and the"
            " names of `tf.estimator`. Everything else is private."
            " [Contributing](../../CONTRIBUTING.md#compatibility-promises) says what that promises."
        )
        rows = [
            ("[Commands](commands.md)", "Each command and its flags, which are also gin names."),
            ("[Hparams](hparams.md)", "The hparams that every set has, and the decode hparams."),
            ("[Registered names](registered.md)", "The built-in models, sets, problems and more."),
            ("[Notes](notes.md)", "Details of files, runs, clusters and Estimator's classes."),
            *((f"[`{name}`]({name}.md)", _summary(self._find(name))) for name in packages),
        ]
        yield _table(("Page", "Contents"), rows)
        yield "## Type aliases"
        yield "The signatures use these names as abbreviations. They are not public."
        aliases = {each.name: each for each in _aliases(self._tree) if each.name not in public}
        text = "".join(re.findall(r"```python.*?```", "".join(self.pages.values()), re.DOTALL))
        used: set[str] = set()
        while new := aliases.keys() & set(re.findall(r"(?<!\.)\b\w+", text)) - used:
            used |= new
            text = " ".join(str(aliases[name].value) for name in new)
        rows = [(f"`{n}`", f"`{aliases[n].value}`", _comment(aliases[n])) for n in sorted(used)]
        yield _table(("Name", "Definition", "Meaning"), rows)

    def _page(self, package: str, entries: list[Entry]) -> Iterator[str]:
        yield _NOTICE
        yield f"# `{package}`"
        yield from self._docstring(self._find(package), package)
        rows = [(self._link(entry, entry.name), _summary(entry.source)) for entry in entries]
        yield _table(("Name", "Summary"), rows)
        for entry in entries:
            yield f"## `{entry.name}`"
            main, path = self._main_entry[entry.source.path], f"{package}.{entry.name}"
            if main is not entry:
                yield f"This is another name for {self._link(main)}."
            elif entry.source.is_class:
                yield from self._class(entry, path)
            else:
                # The value of a bound method, such as `MODELS.register`, is a private name.
                is_bound = inspect.ismethod(entry.value)
                yield _code(path) if is_bound else _signature(path, entry.source)
                yield from self._docstring(entry.source, path)

    def _class(self, entry: Entry, path: str) -> Iterator[str]:
        source = entry.source
        options = _options(entry.value)
        if options:
            yield _code(f"class {path}(...)")
        elif any(base.__name__ in _NOT_CONSTRUCTED for base in entry.value.__mro__):
            yield _code(f"class {path}")
        elif "NamedTuple" in map(str, source.bases):
            fields = [f"{name}: {source[name].annotation}" for name in entry.value._fields]
            yield _code(f"class {path}({', '.join(fields)})")
        else:
            yield _signature(f"class {path}", source)
        ancestors = source.mro()
        public = [self._main_entry[c.path] for c in ancestors if c.path in self._main_entry]
        if public:
            yield f"Base classes: {', '.join(self._link(base) for base in public)}"
        yield from self._docstring(source, path)
        if "__init__" in source.members and source["__init__"].docstring:
            yield from self._docstring(source["__init__"], path)
        if options:
            yield _table(("Field", "Default", "Meaning"), options)
        # What a public base class has, its own entry describes.
        described = {c.path for base in public for c in (base.source, *base.source.mro())}
        members: dict[str, griffe.Object] = {}
        for owner in (source, *ancestors):
            if owner.path in described:
                continue
            members |= {n: m for n, m in owner.members.items() if n not in members}
            if owner is not source and owner.docstring:
                sections = owner.docstring.parse("google", **_PARSER_OPTIONS)
                inherited = [_section(s) for s in sections if s.kind is _Section.attributes]
                yield from (
                    text.replace("Attributes", "Inherited attributes", 1) for text in inherited
                )
        for name, member in members.items():
            if _is_listed(member, entry.value):
                yield f"### `{entry.name}.{name}`"
                yield _signature(name, member)
                yield from self._docstring(member, f"{path}.{name}")

    def _docstring(self, source: griffe.Object, path: str) -> Iterator[str]:
        if source.docstring is None:
            self.undocumented.append(path)
        else:
            yield from map(_section, source.docstring.parse("google", **_PARSER_OPTIONS))


def _commands_page() -> Iterator[str]:
    yield _NOTICE
    yield "# Commands"
    yield "`COMMAND --help` prints the same descriptions. A command exits with one of these:"
    statuses = [
        ("0", "It succeeded."),
        ("1", "Something failed at run time. A `t2x.RunError` is printed without a traceback."),
        ("2", "A flag or another input was wrong. A `t2x.UsageError` has no traceback either."),
        ("128 + N", "It was stopped by signal N."),
    ]
    yield _table(("Status", "Meaning"), statuses)
    for name, module in COMMANDS.items():
        yield from _command(name, importlib.import_module(module).COMMAND)
    yield "## Options of a run"
    yield (
        "Each is a flag, a gin binding and a field of a Python class, so `--train_steps=9`,"
        " `TrainOptions.train_steps = 9` and `t2x.TrainOptions(train_steps=9)` mean the same. Those"
        " without dashes have no flag. In Python, `RunOptions` are arguments of functions instead."
    )
    for group in GROUPS.values():
        yield f"### {group.__name__}"
        yield _flags(dataclasses.fields(group))


def _command(name: str, command: Any) -> Iterator[str]:
    yield f"## {name}"
    usage = f"usage: {name} [--flag=value ...] {command.arguments}".rstrip()
    yield f"```text\n{usage}\n\n{command.summary}\n```"
    groups = GROUPS.values()
    if own := [f for each in command.own if each not in groups for f in dataclasses.fields(each)]:
        yield _flags(own)
    shared = [
        f"`--{field.name}`"
        for group in groups
        for field in dataclasses.fields(group)
        if field.metadata.get("flag", True)
        and (group in command.own or field.name in (command.shared or ()))
    ]
    link = "[options of a run](#options-of-a-run)"
    if command.shared is None:
        yield f"It also takes all the {link}."
    elif shared:
        yield f"It also takes these {link}: {', '.join(shared)}."


def _flags(fields: Sequence[dataclasses.Field]) -> str:
    rows = [
        (
            f"`--{field.name}`" if field.metadata.get("flag", True) else f"`{field.name}`",
            "" if field.default in (None, "", ()) else f"`{field.default}`",
            field.metadata["help"],
        )
        for field in fields
    ]
    return _table(("Flag", "Default", "Meaning"), rows)


def _hparams_page() -> Iterator[str]:
    yield _NOTICE
    yield "# Hparams"
    yield "## Hparams that every set has"
    yield (
        "Set these with `--hparams` or in an hparams set. The"
        " [built-in sets](registered.md#hparams-sets) add those of their models."
    )
    yield _declared(hparams.HPARAMS)
    yield "## Decode hparams"
    yield "Set these with `--decode_hparams`."
    yield _declared(hparams.DECODE_HPARAMS)


def _declared(values: Mapping[str, tuple[object, str]]) -> str:
    rows = [(f"`{name}`", f"`{default!r}`", meaning) for name, (default, meaning) in values.items()]
    return _table(("Name", "Default", "Meaning"), rows)


def _registered_page() -> Iterator[str]:
    yield _NOTICE
    yield "# Registered names"
    yield "`t2x-trainer --registry_help` lists these names together with your own."
    details = {
        registry.HPARAMS_SETS: ("Values other than the [defaults](hparams.md)", _set_values),
        registry.PROBLEMS: ("Problem options and their defaults", _problem_options),
    }
    for catalog in registry.CATALOGS:
        yield f"## {re.sub('y$', 'ie', catalog.kind).capitalize()}s"
        names = [name for name in catalog.names() if _is_built_in(catalog[name])]
        header = ("Name", "Description")
        rows = [(f"`{name}`", _description(catalog[name])) for name in names]
        if catalog in details:
            title, describe = details[catalog]
            header += (title,)
            rows = [(*row, describe(name)) for row, name in zip(rows, names, strict=True)]
        yield _table(header, rows)


def _is_built_in(entry: object) -> bool:
    """Leaves out what tests and plug-ins have registered, which depends on what has run before."""
    module = getattr(entry, "__module__", "")
    return module.startswith("t2x.") and not module.startswith("t2x.compat.")


def _description(entry: object) -> str:
    """Returns a docstring up to its first section, list or example."""
    text = inspect.cleandoc(entry.__doc__ or "")
    return re.split(r"\n\n(?=\w+:\n|```|- |\*\*)", text)[0]


def _set_values(name: str) -> str:
    defaults, values = t2x.HParams().values(), registry.hparams(name).values()
    return _pairs({k: v for k, v in values.items() if k not in defaults or v != defaults[k]})


def _problem_options(name: str) -> str:
    problem = registry.problem(name)
    if issubclass(problem, t2x.data.MixtureProblem):
        return "Those of the problems that it mixes."
    return _pairs(problem(t2x.DataOptions()).options.values())


def _pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"`{name}={value!r}`" for name, value in sorted(values.items()))


def _aliases(module: griffe.Module) -> Iterator[griffe.Attribute]:
    """Yields each type alias in a module and its submodules."""
    for name, member in module.members.items():
        if member.is_alias:
            continue
        if member.is_module:
            yield from _aliases(member)
        elif member.is_attribute and re.fullmatch(r"[A-Z][a-z]\w*", name):
            yield member


def _comment(attribute: griffe.Attribute) -> str:
    """Returns the comment on the line above a module's attribute, if there is one."""
    above = attribute.module.lines[attribute.lineno - 2]
    return above.removeprefix("# ") if above.startswith("# ") else ""


def _anchors(entries: list[Entry]) -> dict[tuple[str, str], str]:
    """Returns each entry's anchor. GitHub numbers headings that differ only in letter case."""
    anchors, seen = {}, Counter[tuple[str, str]]()
    for entry in entries:
        slug = entry.name.lower()
        earlier = seen[entry.package, slug]
        anchors[entry.package, entry.name] = f"{slug}-{earlier}" if earlier else slug
        seen[entry.package, slug] += 1
    return anchors


def _is_listed(member: griffe.Object, cls: type) -> bool:
    """Returns whether a member is a public method or property, and not an undescribed override."""
    if member.is_alias or (member.name.startswith("_") and member.name != "__call__"):
        return False
    if member.docstring:
        return True
    overrides = sum(member.name in vars(base) for base in cls.__mro__) > 1
    return (member.is_function or "property" in member.labels) and not overrides


def _options(cls: type) -> list[tuple[str, ...]]:
    """Returns the name, default and help text of each field of an options class."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return [
        (f"`{field.name}`", f"`{field.default!r}`", field.metadata["help"])
        for field in fields
        if "help" in field.metadata
    ]


def _signature(name: str, source: griffe.Object) -> str:
    """Returns a code block with the signature of a class, a function or an attribute."""
    if source.is_attribute:
        annotation = (
            f": {source.annotation}" if str(source.annotation) not in ("None", "TypeAlias") else ""
        )
        value = f" = {source.value}" if source.value and len(str(source.value)) < _WIDTH else ""
        return _code(name + annotation + value)
    arguments = list(_arguments(source.parameters))
    result = f" -> {source.returns}" if source.is_function and source.returns else ""
    if source.is_class and not arguments:
        return _code(name)
    line = f"{name}({', '.join(arguments)}){result}"
    if len(line) > _WIDTH:
        line = "\n".join([f"{name}(", *(f"    {each}," for each in arguments), f"){result}"])
    decorator = "@staticmethod\n" if "staticmethod" in source.labels else ""
    return _code(decorator + line.replace("_Self", "Self"))


def _arguments(parameters: griffe.Parameters) -> Iterator[str]:
    after_star = False
    for parameter in parameters:
        if parameter.name in ("self", "cls"):
            continue
        stars = {_Parameter.var_positional: "*", _Parameter.var_keyword: "**"}.get(parameter.kind)
        if parameter.kind is _Parameter.keyword_only and not after_star:
            yield "*"
        after_star = after_star or bool(stars) or parameter.kind is _Parameter.keyword_only
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = f" = {parameter.default}" if parameter.default and not stars else ""
        yield f"{stars or ''}{parameter.name}{annotation}{default}"


def _section(section: griffe.DocstringSection) -> str:
    """Returns one section of a Google-style docstring as Markdown."""
    if section.kind is _Section.text:
        return section.value
    if section.kind in _LIST_TITLES:
        items = [
            f"- `{item.annotation if section.kind is _Section.raises else item.name}`: "
            + textwrap.indent(item.description, "  ").lstrip()
            for item in section.value
        ]
        return "\n".join([f"**{_LIST_TITLES[section.kind]}**\n", *items])
    if section.kind in (_Section.returns, _Section.yields):
        item = section.value[0]  # griffe takes a first word that ends with a colon for a name.
        text = f"{item.name}: {item.description}" if item.name else item.description
        return f"**{section.kind.value.capitalize()}**\n\n{text}"
    if section.kind is _Section.admonition:
        return f"**{section.title}**\n\n{section.value.contents}"
    if section.kind is _Section.examples:
        parts = [text if kind is _Section.text else _code(text) for kind, text in section.value]
        return "\n\n".join(["**Examples**", *parts])
    raise ValueError(f"The API reference cannot show a docstring's {section.kind.value} section.")


def _summary(source: griffe.Object) -> str:
    return source.docstring.value.partition("\n\n")[0] if source.docstring else ""


def _table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    def line(cells: tuple[str, ...]) -> str:
        return "| " + " | ".join(" ".join(c.split()).replace("|", r"\|") for c in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def _code(text: str) -> str:
    return f"```python\n{text}\n```"


def _join(paragraphs: Iterator[str]) -> str:
    return "\n\n".join(paragraphs) + "\n"


def main() -> None:
    """Writes the pages, and names whatever has no docstring."""
    reference = Reference().with_settings()
    FOLDER.mkdir(exist_ok=True)
    for name, text in reference.pages.items():
        (FOLDER / name).write_text(text, encoding="utf-8")
    if reference.undocumented:
        raise SystemExit(
            f"These public names need a docstring: {', '.join(reference.undocumented)}"
        )


if __name__ == "__main__":
    main()
