"""Builds command-line flags from the fields of options classes, without importing TensorFlow."""

import dataclasses
import shlex
import shutil
import textwrap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from absl import flags

from t2x.config import plugins
from t2x.config.hparams import DECODE_DEFAULTS, DEFAULTS
from t2x.config.options import GROUPS, OptionGroup, option, scalar_type
from t2x.config.overrides import conform, literal
from t2x.errors import UsageError, unknown
from t2x.run_dir.directory import RunDir

_OptionsT = TypeVar("_OptionsT", bound=OptionGroup)

_REPEATABLE = (
    "gin_file",
    "gin_param",
    "eval_set",
    "hparams",
    "problem_options",
    "decode_hparams",
    "export_options",
)


@dataclass(frozen=True)
class GinFlags(OptionGroup):
    """Configuration"""

    gin_file: Sequence[str] = option((), "A gin file, or the name of a built-in one. Repeatable.")
    gin_param: Sequence[str] = option((), "One gin binding. Repeatable.")
    registry_help: bool = option(False, "List everything that is registered.")


class HelpShown(Exception):
    """Raised after --help has been printed, to end the command successfully."""


@dataclass(frozen=True)
class Command:
    """Declares and parses the flags of one command.

    Attributes:
        name: The name of the executable.
        summary: The description that --help starts with.
        own: Option groups, all of whose fields are flags of this command.
        shared: The names of the other run options that it accepts. None accepts all of them.
        arguments: The usage text of the positional arguments, or empty if it takes none.
    """

    name: str
    summary: str
    own: Sequence[type] = ()
    shared: Collection[str] | None = ()
    arguments: str = ""

    def parse(self, argv: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
        """Returns the typed values of the flags in `argv` by name, and the positional arguments."""
        fields, values = self._fields(), flags.FlagValues()
        for name, (options_class, _) in fields.items():
            if scalar_type(options_class, name) is bool:
                flags.DEFINE_boolean(name, None, "", values)
            else:
                flags.DEFINE_multi_string(name, None, "", values)
        before_separator = list(argv[: argv.index("--")] if "--" in argv else argv)
        if {"-h", "-help", "--help", "--helpfull", "--helpshort"} & set(before_separator):
            print(self.help())
            raise HelpShown
        try:
            for plugin in plugins.plugins():
                argv = plugin.translated(argv, self.name, fields)
            positional = values([self.name, *argv])[1:]
        except flags.UnrecognizedFlagError as error:
            raise self._unknown_flag_error(error.flagname, error.flagvalue, fields) from None
        except flags.Error as error:
            raise UsageError(f"{error}. See {self.name} --help.") from None
        if positional and not self.arguments:
            raise UsageError(f"Unexpected argument {positional[0]!r}. Write flags as --name=value.")
        flag_values = {
            name: values[name].value for name in fields if values[name].value is not None
        }
        return {
            name: _parse_value(fields[name][0], name, value) for name, value in flag_values.items()
        }, positional

    def to_argv(self, flag_values: Mapping[str, Any]) -> list[str]:
        """Returns the arguments that set `flag_values`, omitting flags that this command lacks."""
        fields, argv = self._fields(), []
        for name, value in flag_values.items():
            if name in fields:
                values = value if name in _REPEATABLE else [value]
                argv += [f"--{name}={item}" for item in values]
        return argv

    def help(self) -> str:
        """Returns the text that --help prints."""
        width = min(shutil.get_terminal_size().columns, 110)
        lines = [f"usage: {self.name} [--flag=value ...] {self.arguments}", "", self.summary]
        previous_class = None
        for name, (options_class, field) in self._fields().items():
            if options_class is not previous_class:
                heading = str(options_class.__doc__).splitlines()[0].rstrip(".")
                lines += ["", f"{heading}:"]
            previous_class = options_class
            default = f" Default: {field.default}." if field.default else ""
            lines += textwrap.wrap(
                field.metadata["help"] + default,
                max(width, 60),
                initial_indent=f"  --{name:<27} ",
                subsequent_indent=" " * 32,
                break_on_hyphens=False,
            )
        return "\n".join(lines)

    def _fields(self) -> dict[str, tuple[type, dataclasses.Field[Any]]]:
        return {
            field.name: (options_class, field)
            for options_class in (*GROUPS.values(), *self.own)
            for field in dataclasses.fields(options_class)
            if field.metadata.get("flag", True)
            and (options_class in self.own or self.shared is None or field.name in self.shared)
        }

    def _unknown_flag_error(self, name: str, argument: str, fields: Collection[str]) -> UsageError:
        """Returns an error that suggests a similar flag, or the flag that takes this setting."""
        setting = f"{name}={argument.partition('=')[2] or 'VALUE'}"
        hparam_flags = [
            flag
            for flag, names in [("hparams", DEFAULTS), ("decode_hparams", DECODE_DEFAULTS)]
            if name in names and flag in fields
        ]
        if hparam_flags:
            suggestions = " or ".join(shlex.quote(f"--{flag}={setting}") for flag in hparam_flags)
            return UsageError(f"{name} is an hparam, not a flag. Write {suggestions}.")
        error = unknown("flag", f"--{name}", (f"--{known}" for known in fields))
        suggestions = " or ".join(
            shlex.quote(f"--{flag}={setting}")
            for flag in ("hparams", "problem_options")
            if flag in fields
        )
        hint = (
            f" For a setting of the model or the problem, write {suggestions}."
            if suggestions
            else ""
        )
        return UsageError(f"{str(error).partition(' Known:')[0]}{hint} See {self.name} --help.")


def options_from_flags(options_class: type[_OptionsT], flag_values: Mapping[str, Any]) -> _OptionsT:
    """Returns an instance of `options_class`, with the fields that `flag_values` sets."""
    names = {field.name for field in dataclasses.fields(options_class)}  # type: ignore[arg-type]
    return options_class(**{name: value for name, value in flag_values.items() if name in names})


def existing_run_dir(flag_values: Mapping[str, Any], or_foreign: bool = False) -> RunDir:
    """Returns the run directory that --output_dir names, or with `or_foreign` another program's.

    Raises:
        UsageError: If there is none.
    """
    if "output_dir" not in flag_values:
        raise UsageError("Give --output_dir, the folder that t2x-trainer wrote to.")
    run = RunDir(flag_values["output_dir"])
    if not (or_foreign and run.foreign):
        run.required_record()
    return run


def _parse_value(options_class: type, name: str, value: Any) -> Any:
    """Converts what absl parsed to the field's type. The last of repeated values wins."""
    field_type = scalar_type(options_class, name)
    if field_type is bool or name in _REPEATABLE:
        return value
    if field_type not in (int, float):
        return value[-1]
    number = conform(literal(value[-1]), field_type(), f"flag --{name}")
    return getattr(options_class(**{name: number}), name)  # The class checks the range.
