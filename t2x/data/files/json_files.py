"""Reads the objects of JSON Lines files and JSON arrays, one at a time."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ijson

from t2x.data.files.lines import MAX_LINE_CHARACTERS, TOO_LONG, line_error, read_lines, read_text
from t2x.errors import UsageError

MAX_JSON_DEPTH = 64

_PIECE = 4096
_STRING = re.compile(r'"(?:[^"\\]|\\.)*(?:"|\\?$)')
_TOO_DEEP = f"its JSON nests over {MAX_JSON_DEPTH} deep. Flatten it."


def parse_json(line: str, path: Path, number: int) -> Any:
    """Returns the JSON value on line `number` of `path`.

    Args:
        line: The text of one JSON value.
        path: The file that it came from, for error messages.
        number: Its line number, for error messages.

    Raises:
        UsageError: If it is not valid JSON, repeats a key, or nests too deeply.
    """
    if line.count("[") + line.count("{") > MAX_JSON_DEPTH:
        brackets = re.findall(r"[][{}]", _STRING.sub("", line))
        depths = itertools.accumulate(1 if bracket in "[{" else -1 for bracket in brackets)
        if any(depth > MAX_JSON_DEPTH for depth in depths):
            raise line_error(path, number, _TOO_DEEP)
    try:
        value = json.loads(line, object_pairs_hook=_without_repeated_keys)
        if "\\ud" in line.lower():
            json.dumps(value, ensure_ascii=False).encode()
    except ValueError as error:
        cause = getattr(error, "msg", error)
        raise line_error(
            path, number, f"bad JSON ({cause}). Put one whole value on each line."
        ) from None
    return value


def read_json_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Reads a JSON Lines file, skipping blank lines.

    Args:
        path: The file, which may be compressed.
        encoding: As for `read_lines`.

    Yields:
        The line number and the object on each line.

    Raises:
        UsageError: If the file cannot be read, or a line is not a JSON object.
    """
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            value = parse_json(line, path, number)
            value = {"text": value} if isinstance(value, str) else value
            if not isinstance(value, dict):
                raise line_error(
                    path, number, "it is not a JSON object. Put one {...} on each line."
                )
            yield number, value


def read_json_array(
    path: Path, encoding: str | None, key: str | None = None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each object of a JSON array, numbered from 1. A string is read as `{"text": ...}`.

    Args:
        path: A file that holds an array, or else objects one after another.
        encoding: As for `read_lines`.
        key: The key of the array, if the file holds it inside an object.

    Raises:
        UsageError: If the file is not valid JSON, or an item is not an object.
    """
    with _open_for_ijson(path, encoding) as source:
        number, depth, start = 1, 0, "item" if key is None else f"{key}.item"
        events = ijson.parse(source, multiple_values=True, use_float=True)
        for prefix, event, value in events:
            if not depth:
                source.restart(number)
                if key is None and (prefix, event) == ("", "start_map"):
                    start = ""
                if prefix != start:
                    continue
                if event == "string":
                    yield number, {"text": value}
                    number += 1
                    continue
                if event != "start_map":
                    raise line_error(path, number, "it is not a JSON object, {...}.", "item")
                builder, keys = ijson.ObjectBuilder(), list[set[str]]()
            if event in ("start_map", "start_array"):
                keys.append(set())
            elif event in ("end_map", "end_array"):
                keys.pop()
            elif event == "map_key":
                if value in keys[-1]:
                    raise line_error(path, number, f"it has the key {value!r} twice.", "item")
                keys[-1].add(value)
            builder.event(event, value)
            if (depth := len(keys)) > MAX_JSON_DEPTH:
                raise line_error(path, number, _TOO_DEEP, "item")
            if not depth:
                yield number, builder.value
                number += 1


def array_key(path: Path, encoding: str | None) -> str | None:
    """Returns the key of the array of objects, if a file is one object such as {"data": [...]}.

    Raises:
        UsageError: If the object holds several such arrays.
    """
    keys: dict[str, None] = {}
    with _open_for_ijson(path, encoding) as source:
        depth, num_top_level_values, key = 0, 0, ""
        for event, value in ijson.basic_parse(source, multiple_values=True, use_float=True):
            source.restart(1)
            if event == "map_key" and depth == 1:
                key = value
            elif event in ("start_map", "start_array"):
                if not depth:
                    num_top_level_values += 1
                if num_top_level_values > 1 or (event == "start_array" and not depth):
                    return None
                if depth == 1:
                    is_array = event == "start_array"
                elif depth == 2 and is_array and event == "start_map":
                    keys[key] = None
                if (depth := depth + 1) > MAX_JSON_DEPTH + 2:
                    raise line_error(path, 1, _TOO_DEEP, "item")
            elif event in ("end_map", "end_array"):
                depth -= 1
    if len(keys) > 1:
        raise UsageError(
            f"{path} holds several arrays: {list(keys)[:10]}. Save each to a file of its own."
        )
    return next(iter(keys), None)


class _Utf8Source:
    """Feeds text to ijson, and refuses an item that is too long before it fills the memory."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        # ijson parses all that it is given at once, in a time that is the square of its depth.
        self._blocks = (
            block[start : start + _PIECE]
            for block in read_text(path, encoding)
            for start in range(0, len(block), _PIECE)
        )
        self._path = path
        self._item, self._characters = 1, 0

    def restart(self, item: int) -> None:
        self._item, self._characters = item, 0

    def read(self, size: int) -> bytes:
        if self._characters > MAX_LINE_CHARACTERS:
            raise line_error(self._path, self._item, TOO_LONG, "item")
        block = next(self._blocks, "") if size else ""
        self._characters += len(block)
        return block.encode()


@contextlib.contextmanager
def _open_for_ijson(path: Path, encoding: str | None) -> Iterator[_Utf8Source]:
    try:
        yield _Utf8Source(path, encoding)
    except (ijson.JSONError, UnicodeError) as error:
        cause = " ".join(str(error).replace("(right here) ------^", "").split())
        raise UsageError(f"{path} holds bad JSON ({cause}). Correct it.") from None


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key occurs twice")
    return found
