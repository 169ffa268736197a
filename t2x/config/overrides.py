"""Parses the `name=value,name=value` syntax of --hparams and similar flags."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from t2x.errors import UsageError, unknown

# A string, a dict, or a list of those in which later items win.
Overrides = str | Mapping[str, Any] | Sequence[Any]

_TOKEN = re.compile(r"""(?<![^=,\[(\s])(?:"[^"]*"|'[^']*')|.""", re.DOTALL)
_KEYWORDS = {"true": True, "false": False, "none": None, "null": None}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def resolve(overrides: Overrides, current: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """Returns the values that `overrides` sets, each converted to the type of the current one.

    Args:
        overrides: The overrides to read.
        current: The names that may be set, with their current values. It is not changed.
        kind: What one value is called in error messages, such as "hparam".

    Raises:
        UsageError: If the syntax is wrong, a name is unknown or a value has the wrong type.
    """
    if isinstance(overrides, list | tuple):
        merged: dict[str, Any] = {}
        for layer in (resolve(each, current, kind) for each in overrides):
            merged = {name: value for name, value in merged.items() if name not in layer} | layer
        return merged
    if not isinstance(overrides, str | Mapping):
        raise UsageError(f"Give each {kind} as 'name=value' or in a dict, not as {overrides!r}.")
    is_text = isinstance(overrides, str)
    given = _assignments(overrides, kind) if isinstance(overrides, str) else overrides
    resolved = {}
    for name, value in given.items():
        if name not in current:
            raise unknown(kind, name, current)
        like = current[name]
        resolved[name] = conform(_parse(value, like) if is_text else value, like, f"{kind} {name}")
    return resolved


def conform(value: object, like: object, what: str) -> Any:
    """Converts `value` to the type of `like`. If either is None, `value` is returned as it is.

    Raises:
        UsageError: If the conversion would change the value. The message calls the value `what`.
    """
    if value is None or like is None:
        return value
    if isinstance(like, list | tuple):
        items = value if isinstance(value, list | tuple) else [value]
        like_item = like[0] if len({type(item) for item in like}) == 1 else None
        return [conform(item, like_item, what) for item in items]
    if type(like) is float and type(value) is int:
        return float(value)
    if type(like) is int and type(value) is float and math.isfinite(value) and value % 1 == 0:
        return int(value)
    if type(like) is bool and type(value) is int and value in (0, 1):
        return bool(value)
    if type(value) is not type(like):
        wanted = _TYPE_NAMES.get(type(like), f"a {type(like).__name__}")
        raise UsageError(f"The {what} takes {wanted}, not {value!r}.")
    return value


def literal(text: str) -> bool | int | float | str | None:
    """Parses `text` as a number, a bool or None. Any other text is returned unchanged."""
    if text.lower() in _KEYWORDS:
        return _KEYWORDS[text.lower()]
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


def format_overrides(values: Mapping[str, Any]) -> str:
    """Formats `values` as a string of overrides that `resolve` reads back."""

    def format_value(value: object) -> str:
        if isinstance(value, list):
            return f"[{','.join(map(format_value, value))}]"
        if not isinstance(value, str):
            return repr(value)
        if re.fullmatch(r"[\w*]+", value) and literal(value) == value:
            return value
        if "'" in value and '"' in value:
            raise UsageError(f"No override can hold both kinds of quote: {value}. Use one kind.")
        return f'"{value}"' if "'" in value else f"'{value}'"

    return ",".join(f"{name}={format_value(value)}" for name, value in values.items())


def _assignments(text: str, kind: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for part in _split(text):
        name, equals, value = part.partition("=")
        if not equals and list(found)[-1:] == ["columns"]:  # It is a list of column names.
            found["columns"] += f",{part}"
            continue
        if not equals:
            raise UsageError(
                f"Cannot read {part!r} in {text!r}: write each {kind} as name=value, and put"
                " quotes around text that has a comma."
            )
        found[name.strip()] = value.strip()
    return found


def _split(text: str) -> list[str]:
    """Splits at the commas that are outside quotes and brackets."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("[", "(")) - (token in ("]", ")"))
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    if depth:
        raise UsageError(f"The brackets in {text!r} do not match. Close them, or quote the value.")
    return [part.strip() for part in parts if part.strip()]


def _parse(text: str, like: object) -> object:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1]
    if isinstance(like, str):
        return None if text == "None" else text
    item = like[0] if isinstance(like, list | tuple) and like else None
    if text[:1] + text[-1:] in ("[]", "()"):
        return [_parse(part, item) for part in _split(text[1:-1])]
    return literal(text)
