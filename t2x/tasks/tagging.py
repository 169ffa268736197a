"""A tag for each word of a sentence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2x import registry
from t2x.config.hparams import HParams
from t2x.data.batchers import TokenBatcher
from t2x.data.description import Description, named_outputs
from t2x.data.encoders.classes import ClassEncoder
from t2x.data.encoders.text import TextEncoder, comparable, padded
from t2x.data.files import columns, conll, delimited, paths, read_lines
from t2x.data.files.cells import Row
from t2x.data.files.columns import Chosen
from t2x.data.files.headers import normalize
from t2x.data.files.table import Table, table_format
from t2x.data.input_reader import Input, InputReader
from t2x.data.problem_parts import Encoder, Metric
from t2x.data.record_problem import ComposedProblem
from t2x.data.sources import TableSource
from t2x.data.types import (
    Arrays,
    Decoded,
    Options,
    RawInput,
    Record,
    Sample,
    Scores,
    Specs,
    Tensors,
)
from t2x.data.vocab.classes import Classes
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph
from t2x.layers.heads import Head
from t2x.metrics import entity_scores
from t2x.metrics.mean import Mean
from t2x.metrics.tagging import unknown_tags


class TaggedTextSource(TableSource):
    """Yields `{"words": words, "tags": tags}` from CoNLL files, or from tables with two lists.

    It adds the options `columns`, `encoding` and `tag_names`, the names that numeric tags index.
    """

    roles = (conll.WORDS, conll.TAGS)

    def default_options(self) -> Options:
        return {"columns": "", "tag_names": "", "encoding": ""}

    def label_in(self, row: Row, names: Sequence[str]) -> list[str]:
        return _named_tags(row, names, self.options.tag_names)

    def samples(self, split: str) -> Iterator[Sample]:
        for row, chosen in self._rows(split):
            words, tags = _items(row, chosen["words"]), self.label_in(row, chosen["tags"])
            if len(words) != len(tags):
                raise row.error(
                    f"it has {len(words)} words and {len(tags)} tags. Give each word one tag."
                )
            if words:
                yield {"words": words, "tags": tags, "where": row.where}

    def _rows(self, split: str) -> Iterator[tuple[Row, Chosen]]:
        options, own = self.options, {role.key: [role.key] for role in self.roles}
        for path in paths.expand_folders(self.problem.files(split)):
            if _is_table(path, options.encoding):
                for table, chosen in self._tables(split, [path]):
                    if table.sample[5:] and not any(
                        _items(row, chosen["words"])[1:] for row in table.sample
                    ):
                        raise UsageError(
                            f"{path} has one word in each row. Give a row for each sentence, or CoNLL:"
                            " a word and its tag on each line, and a blank line after each sentence."
                        )
                    yield from ((row, chosen) for row in table)
            else:
                yield from (
                    (row, own) for row in conll.read_conll(path, options.columns, options.encoding)
                )

    def _holds_tables(self, split: str) -> bool:
        return all(
            _is_table(path, self.options.encoding)
            for path in paths.expand_folders(self.problem.files(split))
        )


class _SentenceReader(InputReader):
    """Reads CoNLL files too."""

    def raw_input(self, row: Row, chosen: Chosen) -> RawInput:
        return (
            None if row.cell(chosen["words"][0]) is None else _items(row, chosen["words"]) or None
        )

    def references_in(self, table: Table) -> list[Any]:
        return [" ".join(tags) for tags in super().references_in(table)]

    def from_lines(self, path: Path, encoding: str | None) -> Iterator[Input]:
        if not self._is_conll(path, encoding):
            return super().from_lines(path, encoding)
        rows = conll.read_conll(path, self._conll_columns, encoding, needs_tags=False)
        return (Input({"words": row["words"]}, row["words"]) for row in rows)

    def reference_lines(self, path: Path, encoding: str | None) -> list[Any]:
        if not (
            self._is_conll(path, encoding) and any(not line for line in read_lines(path, encoding))
        ):
            return super().reference_lines(path, encoding)
        return [
            " ".join(_named_tags(row, ["tags"], self.problem.options.get("tag_names") or ""))
            for row in conll.read_conll(path, self._conll_columns, encoding)
        ]

    def is_table(self, path: Path, encoding: str | None) -> bool:
        return _is_table(path, encoding) or (
            not self._is_conll(path, encoding) and super().is_table(path, encoding)
        )

    @property
    def _conll_columns(self) -> str:
        return "" if self.training else self.given

    def _is_conll(self, path: Path, encoding: str | None) -> bool:
        is_named = paths.format_suffix(path) in (".conll", ".conllu", ".iob", ".iob2", ".bio")
        return not self.keeps_lines and (
            is_named or conll.has_word_lines(path, encoding, Classes(self.problem.assets).names)
        )


def _is_table(path: Path, encoding: str | None) -> bool:
    if table_format(path, encoding) != "delimited":
        return True
    for delimiter in ",;\t":
        header, *rows = delimited.first_rows(path, encoding, delimiter) or [[]]
        # CoNLL may have tabs and a header too, but it has one word on each line.
        has_sentences = (
            delimiter != "\t"
            or sum(any(" " in cell.strip() for cell in row) for row in rows) > len(rows) / 2
        )
        if header[1:] and {*map(normalize, header)} & {*conll.WORDS.names} and has_sentences:
            return True
    return False


def _items(row: Row, names: Sequence[str]) -> list[str]:
    """Returns a cell's list, which may be written as text or with spaces between its items."""
    if isinstance(cell := row.cell(names[0]), str):
        items = columns.list_in(cell) if re.match(r"""\s*\[\s*['"\d\]]""", cell) else None
        return cell.split() if items is None else items
    if not (isinstance(cell, list) and all(type(each) in (str, int) for each in cell)):
        raise row.error(
            f"{names[0]!r} must be a list of texts or whole numbers, not {str(cell)[:60]}."
        )
    return list(map(str, cell))


def _named_tags(row: Row, columns_of_tags: Sequence[str], tag_names: str) -> list[str]:
    names = {str(n): name for n, name in enumerate(columns.listed(tag_names))}
    tags = [names.get(tag, tag) for tag in _items(row, columns_of_tags)]
    if wrong := [tag for tag in tags if not re.fullmatch(r"(?!-?\d+$)\S+", tag)]:
        raise row.error(
            f"the tag {wrong[0]!r} is a number, is empty or has a space. Give each tag a name. For"
            " numbers, list the names in order: --problem_options=\"tag_names='O,B-PER,I-PER'\"."
        )
    return tags


class TaggingEncoder(ClassEncoder, TextEncoder):
    """Encodes `{"words": words, "tags": tags}`. It takes the arguments of `TextEncoder`.

    The features are `inputs` and `word_starts`, both int32 of shape `[batch, length]`. The latter
    is 1 at the first token of each word. The labels have the word's tag there, and -1 elsewhere. A
    model predicts a tag for every token.

    A raw input is a list of words, or a text that is split at white space. Decoded tags are one
    text, with spaces between them, and `score` and `probabilities` have an item for each word.
    """

    input_roles = (conll.WORDS,)

    def input_reader(self) -> InputReader:
        return _SentenceReader(self.problem, self.input_roles)

    def input_keys(self, samples: list[Sample]) -> Iterable[str]:
        return (comparable(self.field(sample, "inputs")) for sample in samples)

    def input_limit(self, hparams: HParams) -> int:
        return 0  # Every word needs its tag.

    def field(self, sample: Sample, name: str) -> str:
        return " ".join(self._lists(sample)[0])

    def labels_in(self, sample: Sample) -> Iterable[object]:
        return self._lists(sample)[1]

    def classes_in(self, sample: Sample) -> Iterable[str]:
        return sorted(set(map(str, self.labels_in(sample))))

    def describe(self) -> Description:
        return Description(**vars(super().describe()), task="tagging")

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        declared = self.class_labels()
        for sample in samples:
            words, tags = self._lists(sample)
            record = self._encode_words(words, sample.get("where", "A sample"))
            ids = (self.classes.id_of({**sample, "label": tag}, declared) for tag in tags)
            record["targets"] = [next(ids) if starts else -1 for starts in record["word_starts"]]
            yield record if split == "train" else {**record, "inputs_text": " ".join(words)}

    def transform_batches(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        def without_padding_tags(features: Tensors, labels: tf.Tensor) -> Tensors:
            return features, tf.where(features["word_starts"] > 0, labels, -1)

        batches = self.with_zero_padding(batches, "word_starts")
        return batches.map(without_autograph(without_padding_tags))

    def input_spec(self, hparams: HParams) -> Specs:
        return dict.fromkeys(["inputs", "word_starts"], tf.TensorSpec([None, None], tf.int32))

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        sentences = [each.split() if isinstance(each, str) else each for each in inputs]
        records = [self._encode_words(words, repr(" ".join(words[:8]))) for words in sentences]
        return {
            "inputs": padded([record["inputs"] for record in records], self.vocabulary.pad_id),
            "word_starts": padded([record["word_starts"] for record in records], 0),
        }

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        starts, names = features["word_starts"] > 0, self.classes.names
        prediction = named_outputs(prediction)
        tags = {"targets": label, "outputs": prediction["outputs"]}
        record: Decoded = {
            "inputs": self.text_of(features, "inputs", features["inputs"]),
            **{k: " ".join(names[n] for n in v[starts]) for k, v in tags.items() if v is not None},
        }
        if np.shape(prediction.get("scores")) == starts.shape:
            record["score"] = [float(str(score)) for score in prediction["scores"][starts]]
        if np.shape(prediction.get("probabilities")) == (*starts.shape, len(names)):
            record["probabilities"] = [
                *map(self.classes.by_name, prediction["probabilities"][starts])
            ]
        return record

    def serving_inputs(self, hparams: HParams) -> tuple[dict[str, tf.Tensor], Tensors]:
        """Takes token ids. The export gives a tag for each token."""
        return Encoder.serving_inputs(self, hparams)

    def _lists(self, sample: Sample) -> tuple[list[str], list[object]]:
        words, tags = sample.get("words"), sample.get("tags")
        if not (isinstance(words, list) and isinstance(tags, list) and len(words) == len(tags)):
            raise UsageError(
                f"The problem {self.problem.name} has the sample {str(sample)[:200]}. Yield dicts"
                " with lists of the same length under 'words' and 'tags'."
            )
        return words, tags

    def _encode_words(self, words: Sequence[str], where: str) -> Record:
        vocabulary = self.vocabulary
        # A tokenizer may drop a word such as a zero-width space, which still needs a tag.
        unknown = [vocabulary.eos_id if vocabulary.unk_id is None else vocabulary.unk_id]
        ids, starts = list(vocabulary.start_ids), [0] * len(vocabulary.start_ids)
        for tokens in vocabulary.encode_words(words):
            ids += tokens or unknown
            starts += [1] + [0] * (len(tokens) - 1)
        if 0 < vocabulary.max_length <= len(ids):
            raise UsageError(
                f"{where}: the sentence has {len(ids) + 1:,} tokens, and the model takes at most"
                f" {vocabulary.max_length:,}. Split it into shorter ones."
            )
        return {"inputs": [*ids, vocabulary.eos_id], "word_starts": [*starts, 0]}


@registry.HEADS.register("tagging")
class _TagHead(Head):
    is_per_token = True

    def losses(
        self, logits: tf.Tensor, labels: tf.Tensor, label_smoothing: float
    ) -> dict[str, tf.Tensor | Mean]:
        counts = tf.cast(labels >= 0, tf.float32)
        values = super().losses(logits, tf.maximum(labels, 0), label_smoothing)
        return {k: Mean(tf.cast(v, tf.float32) * counts, counts) for k, v in values.items()}


class TaggingMetrics(Metric):
    """`accuracy` over words and, for entity tags, `entity_f1` with its precision and recall."""

    def check_assets(self) -> None:
        if wrong := unknown_tags(Classes(self.assets).names):
            raise UsageError(
                f"The tags {', '.join(wrong[:10])} follow no scheme that t2x can score as entities."
                " Write every tag but O as in IOB, IOBES, BILOU or BMES, such as B-PER."
            )

    def __call__(self, records: Sequence[Decoded]) -> Scores:
        outputs, targets = ([r[key].split() for r in records] for key in ("outputs", "targets"))
        for number, (output, target) in enumerate(zip(outputs, targets, strict=True), 1):
            if len(output) != len(target):
                raise UsageError(
                    f"Reference {number} has {len(target)} tags for {len(output)} words. Give a tag"
                    " for each word, with spaces between them."
                )
        return {**entity_scores(outputs, targets, Classes(self.problem.assets).names)}


@registry.register_problem
class TagText(ComposedProblem):
    """Your own sentences with a tag for each word, in CoNLL, JSON Lines, JSON or Parquet files."""

    source = TaggedTextSource()
    encoder = TaggingEncoder(vocab_size=4000)
    batcher = TokenBatcher()
    metrics = (TaggingMetrics(),)
