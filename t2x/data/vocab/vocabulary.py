"""Converts between text and ids, in Python and, for exported models, in a graph."""

import abc
import functools
from collections.abc import Iterable, Sequence

import sentencepiece
import tensorflow as tf

from t2x.data.description import EOS, PAD, UNKNOWN
from t2x.errors import UsageError, require

# A TensorFlow regular expression for the white space of `str.split` and `str.strip`.
SPACE = r"[\t-\r\x1c-\x1f\x85\p{Z}]"


class Vocabulary(abc.ABC):
    """Converts between text and ids. A subclass defines `tokens`, `encode` and `detokenize`.

    Attributes:
        pad_id: The id that fills a batch's shorter sequences. `encode` must never return it.
        eos_id: The id that ends a sequence. It must differ from `pad_id`.
        bos_id: The id that a decoder starts from. By default it is `pad_id`.
        unk_id: The id of an unknown token, or None if there is none.
        start_ids: The ids that are put in front of each text, such as that of BERT's `[CLS]`.
        max_length: The most ids that the model can read, or 0 if there is no limit.
    """

    start_ids: Sequence[int] = ()
    max_length = 0
    pad_id = PAD
    eos_id = EOS
    unk_id: int | None = None

    @functools.cached_property
    def bos_id(self) -> int:
        """The id that a decoder starts from."""
        return self.pad_id

    @functools.cached_property
    def separator_ids(self) -> Sequence[int]:
        """The ids between the two texts of a pair. By default that is `eos_id`."""
        return (self.eos_id,)

    @functools.cached_property
    def size(self) -> int:
        """The number of ids."""
        return len(self.tokens)

    @property
    @abc.abstractmethod
    def tokens(self) -> list[str]:
        """The token for each id, including the special ones."""

    @abc.abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Returns each text's ids, without `eos_id`."""

    def encode_words(self, words: Sequence[str]) -> list[list[int]]:
        """Returns the ids that each word has inside a sentence. By default it calls `encode`."""
        return self.encode(words)

    @abc.abstractmethod
    def detokenize(self, ids: list[int]) -> str:
        """Returns the text of a list of ids that holds neither `pad_id` nor `eos_id`."""

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of the ids before the first `eos_id`, ignoring padding."""
        pad_id, eos_id = self.pad_id, self.eos_id
        kept = [int(number) for number in ids if number != pad_id]
        return self.detokenize(kept[: kept.index(eos_id)] if eos_id in kept else kept)

    def special_ids(self) -> dict[str, int]:
        """Returns `pad_id`, `eos_id`, `bos_id` and, if there is one, `unk_id` by name.

        Raises:
            UsageError: If one is outside the vocabulary, or `pad_id` equals `eos_id`.
        """
        ids = {"pad_id": self.pad_id, "eos_id": self.eos_id, "bos_id": self.bos_id}
        if self.unk_id is not None:
            ids["unk_id"] = self.unk_id
        for name, value in ids.items():
            if not isinstance(value, int) or not 0 <= value < self.size:
                raise UsageError(
                    f"{type(self).__name__}.{name} is {value!r}. Give an int from 0 to"
                    f" {self.size - 1}."
                )
        if self.pad_id == self.eos_id:
            raise UsageError(
                f"{type(self).__name__} has pad_id == eos_id == {self.pad_id}, so a model would"
                " ignore the end of each sequence as padding. Add a token for padding."
            )
        return ids


class GraphVocabulary(Vocabulary):
    """A vocabulary that TensorFlow ops can apply too, so that an exported model takes strings."""

    @abc.abstractmethod
    def encode_tensor(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Converts strings of shape `[batch]` to int32 ids of shape `[batch, None]`."""

    @abc.abstractmethod
    def detokenize_tensor(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """Converts int32 ids of shape `[batch, None]` to strings of shape `[batch]`."""

    def decode_tensor(self, ids: tf.Tensor) -> tf.Tensor:
        """Applies `decode` to each row of `[batch, length]` ids, and returns `[batch]` strings."""
        has_ended = tf.cumsum(tf.cast(tf.equal(ids, self.eos_id), tf.int32), 1) > 0
        is_text = ~has_ended & tf.not_equal(ids, self.pad_id)
        return self.detokenize_tensor(tf.ragged.boolean_mask(tf.cast(ids, tf.int32), is_text))


class Subwords(GraphVocabulary):
    """A SentencePiece BPE model with byte fallback, so that no text is unknown."""

    unk_id = UNKNOWN

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.size = self._pieces.get_piece_size()

    @property
    def tokens(self) -> list[str]:
        return self._pieces.id_to_piece(list(range(self.size)))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._pieces.encode(list(texts))

    def encode_tensor(self, texts: tf.Tensor) -> tf.RaggedTensor:
        text = require("tensorflow_text", "export")
        return text.SentencepieceTokenizer(self._model).tokenize(texts)

    def detokenize(self, ids: list[int]) -> str:
        return self._pieces.decode(ids)

    def detokenize_tensor(self, ids: tf.RaggedTensor) -> tf.Tensor:
        text = require("tensorflow_text", "export")
        # The op drops all leading spaces, while Python drops one. A token in front preserves them.
        prefixed = tf.concat([tf.fill([ids.nrows(), 1], self.unk_id), ids], 1)
        joined = text.SentencepieceTokenizer(self._model).detokenize(prefixed)
        return tf.strings.regex_replace(joined, "^ ⁇  ?", "")


class Tokens(GraphVocabulary):
    """A list of words or characters.

    Args:
        tokens: The token for each id.
        separator: " " for words, "" for characters, or None for words between any white space.
        unknown: The id of unknown tokens. Saved vocabularies use the padding id for "none".
    """

    def __init__(self, tokens: list[str], separator: str | None, unknown: int = UNKNOWN) -> None:
        self._tokens, self._separator, self._unknown = tokens, separator, unknown
        self.unk_id = None if unknown == self.pad_id else unknown
        # The text "<EOS>" must not end a sequence.
        reserved = (self.pad_id, self.eos_id)
        self._ids = {token: n for n, token in enumerate(tokens) if n not in reserved}

    @property
    def tokens(self) -> list[str]:
        return self._tokens

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        ids, unknown = self._ids, self._unknown
        rows = [split(text, self._separator) for text in texts]
        if self.unk_id is None and (missing := {t for row in rows for t in row if t not in ids}):
            raise UsageError(
                f"The vocabulary has no {min(missing)!r}, and no token for unknown words. Remove the"
                " word, or name such a token: --problem_options=oov_token=TOKEN."
            )
        return [[ids.get(token, unknown) for token in row] for row in rows]

    def encode_tensor(self, texts: tf.Tensor) -> tf.RaggedTensor:
        if self._separator is None:
            pieces = tf.strings.split(tf.strings.regex_replace(texts, SPACE, " "))
        elif self._separator:
            pieces = tf.strings.split(texts, self._separator)
            has_text = tf.gather(tf.not_equal(texts, ""), pieces.value_rowids())
            pieces = tf.ragged.boolean_mask(pieces, pieces.with_values(has_text))
        else:
            pieces = tf.strings.unicode_split(texts, "UTF-8")
        entries = tf.lookup.KeyValueTensorInitializer(
            list(self._ids), list(self._ids.values()), tf.string, tf.int32
        )
        table = tf.lookup.StaticHashTable(entries, self._unknown)
        return pieces.with_values(table.lookup(pieces.values))

    def detokenize(self, ids: list[int]) -> str:
        return self._delimiter.join(self._tokens[number] for number in ids)

    def detokenize_tensor(self, ids: tf.RaggedTensor) -> tf.Tensor:
        # The op's own separator argument would be left out after an empty first token.
        pieces = tf.gather([self._delimiter + token for token in self._tokens], ids)
        return tf.strings.regex_replace(
            tf.strings.reduce_join(pieces, 1), f"^{self._delimiter}", ""
        )

    @property
    def _delimiter(self) -> str:
        return " " if self._separator is None else self._separator


def split(text: str, separator: str | None) -> Sequence[str]:
    """Splits a text into tokens at `separator`, which has the same meaning as in `Tokens`."""
    return text if separator == "" or not text else text.split(separator)
