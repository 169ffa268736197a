"""Conversations, in the forms in which data sets hold them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from t2x.data.files.json_files import parse_json
from t2x.errors import UsageError

Message = dict[str, Any]

_ROLES = {"human": "user", "gpt": "assistant"}  # As the ShareGPT format has them.
_KNOWN_ROLES = ("system", "developer", "user", "assistant", "tool")
_EXAMPLE = '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]'


class Conversation(NamedTuple):
    """Messages, and the descriptions of any tools that the assistant may call."""

    messages: list[Message]
    tools: list[Any] | None = None

    @staticmethod
    def of(given: Mapping[str, Any], where: str) -> "Conversation":
        """Checks the `messages` and `tools` of a row or a sample. Either may be JSON text."""
        messages, tools = (_parsed(given.get(name), where) for name in ("messages", "tools"))
        if not (isinstance(messages, list) and messages):
            raise UsageError(
                f"{where}: {str(messages)[:60]!r} is not a conversation. Give a list such as {_EXAMPLE}."
            )
        return Conversation([_message(each, where) for each in messages], tools or None)

    def split(self) -> tuple["Conversation", Message | None]:
        """Returns what comes before the assistant's last turn, and that turn if there is one.

        A turn with `"weight": 0` does not count, since nothing is to be learned from it.
        """
        replies = (n for n, each in enumerate(self.messages) if n and each["role"] == "assistant")
        turns = [n for n in replies if self.messages[n].get("weight") != 0]
        if not turns:
            return self, None
        return Conversation(self.messages[: turns[-1]], self.tools), self.messages[turns[-1]]

    def then(self, message: Message) -> "Conversation":
        """Returns the conversation with one more message."""
        return Conversation([*self.messages, message], self.tools)

    def as_text(self) -> str:
        """Shows it to a person. A single question is just its text."""
        lines = [
            f"{each['role']}: {each['content']} {each.get('tool_calls', '')}".rstrip()
            for each in self.messages
        ]
        return "\n".join(lines) if lines[1:] else self.messages[0]["content"]


def _parsed(cell: Any, where: str) -> Any:
    is_json = isinstance(cell, str) and cell.lstrip().startswith("[")
    try:
        return parse_json(cell, Path(where), 1) if is_json else cell
    except UsageError:
        raise UsageError(
            f"{where}: {cell[:60]!r} is not JSON. Write it as in {_EXAMPLE}, or save the table as"
            " JSON Lines."
        ) from None


def _message(given: Any, where: str) -> Message:
    # A table gives every message the keys that any has.
    fields = (
        {k: v for k, v in given.items() if v not in (None, [])}
        if isinstance(given, Mapping)
        else {}
    )
    if isinstance(calls := fields.get("tool_calls"), list):
        fields["tool_calls"] = list(map(_with_parsed_arguments, calls))
    role, content = str(fields.pop("from", fields.get("role"))).lower(), fields.pop("value", None)
    content = fields.get("content", "" if "tool_calls" in fields else content)
    if isinstance(content, list) and all(isinstance(p, dict) and p.get("text") for p in content):
        content = "".join(str(part["text"]) for part in content)
    if (role := _ROLES.get(role, role)) not in _KNOWN_ROLES or not isinstance(content, str):
        raise UsageError(
            f"{where}: {str(given)[:100]} is not a message. Give each a text as its content, and one of"
            f" the roles {', '.join(_KNOWN_ROLES)}."
        )
    return {**fields, "role": role, "content": content}


def _with_parsed_arguments(call: Any) -> Any:
    """OpenAI's files have a call's arguments as JSON text, and templates expect an object."""
    try:
        function = call["function"]
        return {**call, "function": {**function, "arguments": json.loads(function["arguments"])}}
    except (KeyError, TypeError, ValueError):
        return call


def without_nulls(value: Any) -> Any:
    """Removes the fields that Parquet has added to an object because other objects have them."""
    if isinstance(value, Mapping):
        return {name: without_nulls(each) for name, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value
