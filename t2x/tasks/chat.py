"""Conversations, which a published model reads through its own chat template."""

import copy
import functools
import itertools
import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from t2x import registry
from t2x.data.batchers import TokenBatcher
from t2x.data.description import Description
from t2x.data.encoders.text import TextEncoder, comparable, padded
from t2x.data.files import columns
from t2x.data.files.cells import Row
from t2x.data.files.columns import TEXT, Chosen, Columns, Role
from t2x.data.files.conversations import Conversation, without_nulls
from t2x.data.files.json_files import parse_json
from t2x.data.files.table import Table
from t2x.data.input_reader import Input, InputReader
from t2x.data.record_problem import ComposedProblem
from t2x.data.sources import TableSource
from t2x.data.types import Arrays, Decoded, Options, RawInput, Record, Sample
from t2x.data.vocab.published import PublishedVocabulary
from t2x.errors import UsageError
from t2x.system import storage
from t2x.tasks.translation import TranslationMetrics

_NAMES = ("messages", "conversations", "conversation", "chat", "dialogue", "dialog", "turns")
_MESSAGES = Role("messages", "conversation", _NAMES, "list")
_QUESTION = Role("messages", "conversation", (*_NAMES, "question", "prompt", *TEXT.names))
_FILE = "chat.json"
_MARK = "\ue000"  # No template has this character of its own.
_REPLY_TOKENS = 512


class ConversationSource(TableSource):
    """Yields `{"messages": list, "tools": list or None}` for each row of the user's tables."""

    roles = (_MESSAGES,)

    def choose_columns(self, table: Table, given: str, training: Columns | None) -> Chosen:
        halves = [table.find("prompt"), table.find("completion")]
        if all(halves) and not (given or any(map(table.find, _NAMES))):
            return {"messages": list(map(str, halves))}
        return super().choose_columns(table, given, training)

    def label_in(self, row: Row, names: Sequence[str]) -> Conversation:
        conversation = _conversation_in(row, names)
        if conversation.split()[1] is None:
            raise row.error("the assistant answers nothing in it. Add a reply, or remove the row.")
        return conversation

    def samples(self, split: str) -> Iterator[Sample]:
        for table, chosen in self._tables(split):
            for row in table:
                yield {**self.label_in(row, chosen["messages"])._asdict(), "where": row.where}


def _conversation_in(row: Row, names: Sequence[str]) -> Conversation:
    """Reads one column, or a prompt and its completion. The columns `system` and `tools` count too."""
    clean = without_nulls if ", row " in row.where else copy.copy  # Only JSON's nulls are meant.
    messages = []
    for name, role in zip(names, ("user", "assistant"), strict=False):
        if (names[1:] or name == "prompt") and not _is_conversation(row.cell(name)):
            messages.append({"role": role, "content": row.text(name)})
        else:
            messages += Conversation.of({"messages": clean(row.cell(name))}, row.where).messages
    if row.get("system") and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": row.text("system")})
    return Conversation.of({"messages": messages, "tools": clean(row.get("tools"))}, row.where)


class _ChatReader(InputReader):
    """Reads a conversation or a plain question from each row."""

    def from_memory(self, items: Iterable[RawInput]) -> Iterator[Input]:
        if isinstance(items, list) and items and _is_message(items[0]):
            items = [items]
        return super().from_memory(items)

    def raw_input(self, row: Row, chosen: Chosen) -> RawInput:
        first = chosen["messages"][0]
        if _is_conversation(row.cell(first)):
            return _conversation_in(row, chosen["messages"])._asdict()
        if not row.get("system"):
            return row.text(first) or None
        turns = {"system": row.text("system"), "user": row.text(first)}
        return [{"role": role, "content": content} for role, content in turns.items()]

    def references_in(self, table: Table) -> list[Any]:
        encoder = self.problem.composition.encoder  # type: ignore[attr-defined]
        return [
            each and encoder.exchange(each, table.name)[2].strip()
            for each in super().references_in(table)
        ]

    def _choose(self, table: Table, roles: Sequence[Role]) -> Chosen:
        for names in [self.training.chosen["messages"] if self.training else [], *zip(_NAMES)]:
            if names and all(found := list(map(table.find, names))):
                return {"messages": list(map(str, found))}
        return columns.choose(table, [_QUESTION])


def _is_message(value: object) -> bool:
    return isinstance(value, Mapping) and bool({"role", "from"} & value.keys())


def _is_conversation(cell: object) -> bool:
    return isinstance(cell, list) or bool(
        re.match(r"""\s*\[\s*\{.*['"](role|from)['"]""", str(cell), re.S)
    )


class ChatEncoder(TextEncoder):
    """Encodes `{"messages": list}` through the chat template of --pretrained.

    `inputs` is the conversation up to the assistant's last turn, and the labels are that turn. The
    feature `input_labels` repeats those of `inputs` that the assistant wrote earlier, and is padding
    elsewhere. A turn with `"weight": 0` is left out of it.

    A raw input is a question or a list of messages, less any last one of the assistant's. A question
    gets the system prompt that all training conversations have, if they have the same.
    """

    text_fields = ("inputs", "targets")
    input_roles = (_QUESTION,)

    def default_options(self) -> Options:
        return {}

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        if not (source := self.problem.pretrained_files):
            raise UsageError("The problem chat needs --pretrained, a model with a chat template.")
        self.save_published(source, folder, samples)
        prompts, reasons = set[str | None](), False
        for messages in (_of_sample(sample).messages for sample in samples):
            if len(prompts) < 2:
                prompts.add(messages[0]["content"] if messages[0]["role"] == "system" else None)
            reasons |= any("</think>" in m["content"] or "reasoning_content" in m for m in messages)
        # A model that could reason first is asked not to, unless the training replies do.
        arguments = {} if reasons else {"enable_thinking": False}
        self._save(folder, prompts.pop() if len(prompts) == 1 else None, arguments)

    def adopt_published(self, source: Path, folder: Path) -> None:
        super().adopt_published(source, folder)
        self._save(folder, None, {})

    def describe(self) -> Description:
        described = {**vars(super().describe()), "end_ids": self._end_ids}
        return Description(**described, task="chat")

    def decode_defaults(self) -> Options:
        if not self.problem.assets:
            return {}
        usual = {"beam_size": 1, "alpha": 0.0, "extra_length": _REPLY_TOKENS}
        return {**usual, **self._vocabulary.search, **self._vocabulary.sampling}

    def to_write(self, sample: Sample) -> Iterable[str]:
        return [m["content"] for m in _of_sample(sample).messages if m["role"] == "assistant"]

    def input_keys(self, samples: list[Sample]) -> Iterable[str]:
        return (comparable(_of_sample(sample).split()[0].as_text()) for sample in samples)

    def input_reader(self) -> InputReader:
        return _ChatReader(self.problem, self.input_roles)

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        vocabulary = self._vocabulary
        for sample in samples:
            where = sample.get("where", "A sample")
            before, prompt, text = self.exchange(_of_sample(sample), where)
            (ids,) = vocabulary.encode_whole([prompt])
            written = [*vocabulary.encode_after([prompt], [text])[0], self._saved["turn_end_id"]]
            self._check_length(len(ids) + len(written), where)
            record = {
                "inputs": [*ids, vocabulary.eos_id],
                "input_labels": [
                    *self._earlier_replies(before, prompt, ids, where),
                    vocabulary.pad_id,
                ],
                "targets": [*vocabulary.start_ids, *written],
            }
            texts = {"inputs_text": before.as_text(), "targets_text": text.strip()}
            yield record if split == "train" else record | texts

    def exchange(self, conversation: Conversation, where: str) -> tuple[Conversation, str, str]:
        """Returns what precedes the last reply, that as a prompt, and the text that must follow it."""
        before, reply = conversation.split()
        if reply is None:
            raise UsageError(f"{where}: the assistant answers nothing in it. Add a reply.")
        prompt, whole = self._render(before, where, True), self._render(before.then(reply), where)
        start = len(prompt)
        if not whole.startswith(prompt):
            start, _ = self._span(before.then(reply), len(before.messages), where, False)
            start -= whole[:start].endswith(" ") and not prompt[-1:].isspace()
        return before, prompt, whole[start:].rsplit(self._turn_end, 1)[0]

    def parse_input(self, line: str, path: Path, number: int) -> RawInput:
        if _is_conversation(line):
            return Conversation.of({"messages": line}, f"{path}, line {number}").messages
        if "".join(line[:100].split()).startswith('{"messages":'):
            return Conversation.of(
                parse_json(line, path, number), f"{path}, line {number}"
            )._asdict()
        return line if line.strip() else None

    def conversation(self, raw: RawInput) -> Conversation:
        """Returns the conversation that a raw input asks the assistant to go on with."""
        if isinstance(raw, str):
            system = [] if self._saved["system"] is None else [("system", self._saved["system"])]
            return Conversation([{"role": r, "content": c} for r, c in [*system, ("user", raw)]])
        given = Conversation.of(raw if isinstance(raw, Mapping) else {"messages": raw}, "An input")
        return given.split()[0] if given.messages[-1]["role"] == "assistant" else given

    def follow_up(self, earlier: RawInput, output: Any, raw: RawInput) -> RawInput:
        if not isinstance(raw, str):  # A whole conversation starts afresh.
            return raw
        answered = self.conversation(earlier).then({"role": "assistant", "content": output})
        return answered.then({"role": "user", "content": raw})._asdict()

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        conversations = list(map(self.conversation, inputs))
        names = [repr(each.messages[-1]["content"][:60]) for each in conversations]
        prompts = [
            self._render(*each, asks=True) for each in zip(conversations, names, strict=True)
        ]
        rows = [[*ids, self.vocabulary.eos_id] for ids in self._vocabulary.encode_whole(prompts)]
        for row, name in zip(rows, names, strict=True):
            self._check_length(len(row), name)
        return {"inputs": padded(rows, self.vocabulary.pad_id)}

    def output_text(self, ids: Iterable[int]) -> str:
        return self.vocabulary.decode(each for each in ids if each not in self._end_ids[1:]).strip()

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        targets = {} if label is None else {"targets": features["targets_text"].decode()}
        inputs = self.text_of(features, "inputs", features["inputs"])
        return {"inputs": inputs, **targets, **self.decode_outputs(prediction)}

    @property
    def _vocabulary(self) -> PublishedVocabulary:
        assert self.published
        return self.published

    @functools.cached_property
    def _saved(self) -> Options:
        return storage.read_json(self.assets / _FILE)

    @functools.cached_property
    def _end_ids(self) -> list[int]:
        return list(dict.fromkeys([*self._vocabulary.end_ids, self._saved["turn_end_id"]]))

    @functools.cached_property
    def _turn_end(self) -> str:
        return self._vocabulary.tokenizer.convert_ids_to_tokens(self._saved["turn_end_id"])

    def _save(self, folder: Path, system: str | None, arguments: Options) -> None:
        """Saves the token that ends the assistant's turns, at which a base model may not stop yet."""
        vocabulary = self._vocabulary
        if not (vocabulary.tokenizer.chat_template and vocabulary.continues_text):
            raise UsageError(
                "--pretrained: the model has no chat_template. Choose one that was tuned on"
                " conversations, or give prompts and completions to --problem=translate_text."
            )
        self._saved = {"system": system, "template_arguments": arguments}
        turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": _MARK}]
        after = self._render(Conversation(turns), "A question and its reply").rpartition(_MARK)[2]
        ids = [each for each in vocabulary.encode([after])[0] if each in vocabulary.special_tokens]
        self._saved["turn_end_id"] = [*ids, vocabulary.eos_id][0]
        storage.write_json(folder / _FILE, self._saved)

    def _render(self, conversation: Conversation, where: str, asks: bool = False) -> str:
        try:
            return self._vocabulary.tokenizer.apply_chat_template(
                conversation.messages,
                tools=conversation.tools,
                add_generation_prompt=asks,
                tokenize=False,
                **self._saved.get("template_arguments", {}),
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise UsageError(
                f"{where}: the model's chat template refuses the conversation ({error}). Change it."
            ) from error

    def _span(self, conversation: Conversation, n: int, where: str, asks: bool) -> tuple[int, int]:
        """Returns where message `n` lies in the rendered text, by what changes when it is replaced.

        A template may rewrite a turn once others follow, so the text up to it need not be a prefix.
        """
        messages = list(conversation.messages)
        messages[n] = {"role": "assistant", "content": _MARK}
        text, marked = (
            self._render(each, where, asks)
            for each in (conversation, conversation._replace(messages=messages))
        )
        start = _shared(text, marked)
        return start, max(len(text) - _shared(text[::-1], marked[::-1]), start)

    def _earlier_replies(
        self, conversation: Conversation, prompt: str, ids: list[int], where: str
    ) -> list[int]:
        """Returns `ids` where the assistant wrote them, and padding elsewhere."""
        labels, messages = [self.vocabulary.pad_id] * len(ids), conversation.messages
        for n, message in enumerate(messages):
            if message["role"] != "assistant" or message.get("weight") == 0:
                continue
            start, end = self._span(conversation, n, where, True)
            if start == len(prompt):  # The template leaves this turn out.
                continue
            asked = (
                self._render(Conversation(messages[:n], conversation.tools), where, True)
                if n
                else ""
            )
            start = min(start, len(asked)) if asked and prompt.startswith(asked) else start
            between, found, _ = prompt[end:].partition(self._turn_end)
            if found and not between.strip():
                end += len(between + found)
            first, last = (
                _shared(each, ids)
                for each in self._vocabulary.encode_whole([prompt[:start], prompt[:end]])
            )
            labels[first:last] = ids[first:last]
        return labels

    def _check_length(self, count: int, where: str) -> None:
        if 0 < (limit := self.vocabulary.max_length) < count:
            raise UsageError(
                f"{where}: the conversation has {count:,} tokens, and the model reads at most"
                f" {limit:,}. Shorten it."
            )


def _of_sample(sample: Sample) -> Conversation:
    return Conversation.of(sample, sample.get("where", "A sample"))


def _shared(first: Sequence[Any], second: Sequence[Any]) -> int:
    """Returns the length of the start that two sequences have in common."""
    return sum(itertools.takewhile(bool, map(operator.eq, first, second)))


def _last_reply(sample: Sample) -> str:
    return (_of_sample(sample).split()[1] or {}).get("content", "")


@registry.register_problem
class Chat(ComposedProblem):
    """Your own conversations under `messages`, in JSON Lines, JSON, Parquet or CSV, for --pretrained."""

    source = ConversationSource()
    encoder = ChatEncoder()
    batcher = TokenBatcher()
    metrics = (TranslationMetrics(_last_reply),)
