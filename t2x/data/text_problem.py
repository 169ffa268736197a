"""The base of the text problems, whose subclasses only yield samples."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

from t2x.data.batchers import TokenBatcher
from t2x.data.encoders.text import TextEncoder
from t2x.data.problem_parts import Batcher
from t2x.data.record_problem import RecordProblem
from t2x.data.types import Arrays, Decoded, Sample
from t2x.data.vocab.vocabulary import Vocabulary


class TextProblem(RecordProblem):
    """A problem with a `TextEncoder`, whose settings and methods a subclass can override here.

    Attributes:
        approx_vocab_size: The most entries that the vocabulary may have. If the text has too many
            distinct characters for it, a subword vocabulary gets one more entry for each.
        vocab_type: "subword", "word" or "character".
        oov_token: The token for unknown words in the file `vocab_filename`.
        custom_vocabulary: A `t2x.data.Vocabulary` to use instead of learning one.
        dataset_splits: Dicts of `split` and `shards`, whose ratio sets the size of a hold-out.
        text_fields: The keys of a sample that hold text.
    """

    approx_vocab_size = 8192
    vocab_type = "subword"
    oov_token: str | None = None
    custom_vocabulary: Vocabulary | None = None
    dataset_splits: Sequence[dict[str, Any]] = ()
    text_fields: Sequence[str] = ()

    def create_batcher(self) -> Batcher:
        return TokenBatcher(("inputs", "targets"), [f"{name}_text" for name in self.text_fields])

    @property
    def vocab_filename(self) -> str:
        """The name of a vocabulary file in --data_dir, which is used if it is there."""
        if self.options.vocab_type == "subword":
            return f"vocab.{self.name}.{self.options.vocab_size}.subwords"
        return f"vocab.{self.name}.tokens"

    def vocab_file(self) -> Path | None:
        """Returns the vocabulary file to import instead of learning one, if there is any."""
        if self.custom_vocabulary is not None:
            return None
        if named := TextEncoder.vocab_file(self._text_encoder):
            return named
        default = Path(self.data.data_dir, self.vocab_filename)
        return default if default.exists() and self.options.vocab_type != "character" else None

    @property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary in `assets`."""
        return self._text_encoder.load_vocabulary()

    def field(self, sample: Sample, name: str) -> str:
        """Returns one of a sample's texts, or raises `UsageError` if it is missing."""
        return TextEncoder.field(self._text_encoder, sample, name)

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Returns each text's ids, followed by the end-of-sequence id."""
        return TextEncoder.ids(self._text_encoder, texts)

    def text_of(self, features: Arrays, name: str, ids: Iterable[int]) -> str:
        """Returns one example's original text for a field if it was stored, or else decodes `ids`."""
        return TextEncoder.text_of(self._text_encoder, features, name, ids)

    def decode_outputs(self, prediction: Arrays) -> Decoded:
        """Returns the `outputs` text of one predicted sequence, and its `score` and `beams` if any."""
        return TextEncoder.decode_outputs(self._text_encoder, prediction)

    @property
    def _text_encoder(self) -> TextEncoder:
        return cast(TextEncoder, self.composition.encoder)

    def held_out_size(self, count: int, num_classes: int) -> int:
        shards = {each["split"]: each["shards"] for each in self.dataset_splits}
        if not (shards.get("train") and shards.get("eval")):
            return super().held_out_size(count, num_classes)
        return max(count * shards["eval"] // (shards["train"] + shards["eval"]), 1)


class ProblemTextEncoder(TextEncoder):
    """A text encoder that calls the methods of a `TextProblem`, so that overrides there apply."""

    problem: TextProblem

    def __init__(self, problem: TextProblem) -> None:
        size, vocabulary = problem.approx_vocab_size, problem.custom_vocabulary
        super().__init__(problem.vocab_type, size, problem.oov_token, vocabulary)

    @property
    def text_fields(self) -> Sequence[str]:  # type: ignore[override]
        return self.problem.text_fields

    @property
    def vocabulary(self) -> Vocabulary:
        return self.problem.vocabulary

    def vocab_file(self) -> Path | None:
        return self.problem.vocab_file()

    def field(self, sample: Sample, name: str) -> str:
        return self.problem.field(sample, name)

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        return self.problem.ids(texts)

    def text_of(self, features: Arrays, name: str, ids: Iterable[int]) -> str:
        return self.problem.text_of(features, name, ids)

    def decode_outputs(self, prediction: Arrays) -> Decoded:
        return self.problem.decode_outputs(prediction)
