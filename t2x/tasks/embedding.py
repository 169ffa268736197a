"""Sentence embeddings, learned from pairs, scored pairs or triplets."""

import copy
import functools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from t2x import registry
from t2x.config.hparams import HParams
from t2x.data.batchers import TokenBatcher
from t2x.data.description import Description, named_outputs
from t2x.data.encoders.text import TextEncoder, comparable, padded
from t2x.data.files import columns
from t2x.data.files.cells import Row
from t2x.data.files.columns import FIRST_TEXT, SECOND_TEXT, TEXT, Chosen, Columns, Role
from t2x.data.files.numbers import holds_number
from t2x.data.files.table import Table
from t2x.data.input_reader import InputReader
from t2x.data.record_problem import ComposedProblem
from t2x.data.types import Arrays, Decoded, Record, Sample, Scores, Specs, Tensors
from t2x.data.vocab import pretrained
from t2x.data.vocab.sentence_models import SentenceSettings
from t2x.errors import UsageError
from t2x.layers.heads import Head
from t2x.layers.masks import mask_bias
from t2x.metrics import correlation_scores
from t2x.metrics.mean import Mean
from t2x.metrics.retrieval import recall_scores
from t2x.system import storage
from t2x.tasks.text_regression import NUMBER, ScoredTextSource

_ANCHOR = Role("inputs", "first text", ("anchor", *FIRST_TEXT.names, "sent0", "title"))
_POSITIVE = Role(
    "second_inputs", "second text", ("positive", "pos", *SECOND_TEXT.names, "answer", "sent1")
)
_NEGATIVE = Role(
    "negative_inputs",
    "negative text",
    ("negative", "neg", "hard_negative", "hard_neg", "negative_1"),
)
_SCORE = Role("label", "score", (*NUMBER.names, "is_duplicate"), "number")
_KINDS = {
    "scored pairs": (_ANCHOR, _POSITIVE, _SCORE),
    "triplets": (_ANCHOR, _POSITIVE, _NEGATIVE),
    "pairs": (_ANCHOR, _POSITIVE),
}
_FILE = "embedding.json"
# The inverse temperature of both losses, whose logits are cosines.
_SCALE = 20.0


class SimilarTextSource(ScoredTextSource):
    """Yields `inputs` and `second_inputs`, with a `label` or `negative_inputs` if the tables have one."""

    def __init__(self) -> None:
        self.roles = (_ANCHOR, _POSITIVE, _NEGATIVE, _SCORE)  # Until a table shows which it has.

    def choose_columns(self, table: Table, given: str, training: Columns | None) -> Chosen:
        if training is None:
            self.roles = self._roles_in(table)
            return super().choose_columns(table, given, None)
        self.roles = next(
            r for r in _KINDS.values() if {each.key for each in r} == training.chosen.keys()
        )
        # A model that learns from pairs or triplets is often evaluated on scored pairs.
        if _SCORE not in self.roles and table.names != training.names and _has_scores(table):
            self.roles, given, training = _KINDS["scored pairs"], "", None
        return super().choose_columns(table, given, training)

    def _roles_in(self, table: Table) -> Sequence[Role]:
        if given := columns.listed(self.options.columns):
            third = given[2:] and table.find(given[2])
            is_number = third and all(map(holds_number, filter(None, table.texts(third))))
            return _KINDS["scored pairs" if is_number else "triplets" if given[2:] else "pairs"]
        if any(map(table.find, _NEGATIVE.names)):
            return _KINDS["triplets"]
        if table.find("hypothesis") and table.find("label"):
            raise UsageError(
                f"{table.name} looks like NLI data, whose labels are classes and not similarities. Make"
                " triplets of it, or if they are, give --problem_options=\"columns='NAME,NAME,label'\"."
            )
        if _has_scores(table):
            return _KINDS["scored pairs"]
        if any(map(table.find, _POSITIVE.names[:2])) or len(columns.content_columns(table)) < 3:
            return _KINDS["pairs"]
        raise UsageError(
            f"{table.name}: cannot tell whether its rows are pairs, scored pairs or triplets. Its"
            f" columns are {table.names[:20]}. Name two texts, and then any score or negative text, by"
            " name or by number: --problem_options=\"columns='1,2,3'\"."
        )

    def label_in(self, row: Row, names: Sequence[str]) -> object:  # type: ignore[override]
        is_scored = self.roles[-1] is _SCORE
        return super().label_in(row, names) if is_scored else columns.text_in(row, names)

    def examine_labels(self, table: Table, names: Sequence[str]) -> None:
        if self.roles[-1] is _SCORE:
            super().examine_labels(table, names)


def _has_scores(table: Table) -> bool:
    """Goes by a column's name, or else by the layout of two texts and a number."""
    last = list(filter(None, table.texts(table.names[-1])))
    is_third = len(table.names) == 3 and 2 * sum(map(holds_number, last)) > len(last)
    return any(map(table.find, _SCORE.names)) or (
        is_third and not any(map(table.find, _POSITIVE.names[:2]))
    )


class _TextReader(InputReader):
    """Reads one text from each row: that of the training data's first column, or else any."""

    def _choose(self, table: Table, roles: Sequence[Role]) -> Chosen:
        first = self.training.chosen["inputs"] if self.training else []
        if table.has_header and first and all(map(table.find, first)):
            return {"inputs": [str(table.find(name)) for name in first]}
        return columns.choose(table, roles)


class EmbeddingEncoder(TextEncoder):
    """Encodes the texts `inputs`, `second_inputs` and any `negative_inputs` as features of those names.

    The labels are float64: the sample's score or NaN, and a hash of each text, by which the loss knows
    copies. A raw input is one text, and its `outputs` is a vector.
    """

    cuts_inputs = True
    input_roles = (Role("inputs", "text", (*TEXT.names, *_ANCHOR.names, *_POSITIVE.names)),)

    @property
    def text_fields(self) -> Sequence[str]:  # type: ignore[override]
        return (self.problem.assets and storage.read_json(self.assets / _FILE)) or ["inputs"]

    def field(self, sample: Sample, name: str) -> str:
        """A missing negative is a copy of the second text, which the loss passes over."""
        is_missing = name == "negative_inputs" and name not in sample
        return super().field(sample, "second_inputs" if is_missing else name)

    @functools.cached_property
    def _settings(self) -> SentenceSettings:
        return SentenceSettings.of(pretrained.folder_in(self.assets))

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        SentenceSettings.of(self.problem.pretrained_files)
        first = next(iter(samples)).get("label")
        if first is not None and all(each.get("label") == first for each in samples):
            raise UsageError(
                f"Every training score is {first:g}. To learn from pairs that all match, name only"
                " their texts: --problem_options=\"columns='NAME,NAME'\"."
            )
        kind = "triplets" if any("negative_inputs" in each for each in samples) else "pairs"
        storage.write_json(folder / _FILE, [role.key for role in _KINDS[kind]])
        super().build_assets(samples, folder)

    def describe(self) -> Description:
        pooling = {"pooling": self._settings.pooling, "normalizes": self._settings.normalizes}
        return Description(**vars(super().describe()), task="embedding", **pooling)

    def input_keys(self, samples: list[Sample]) -> Iterable[str]:
        """Gives a pair the same key in either order, and all rows of one query the same key."""
        for sample in samples:
            texts = [comparable(self.field(sample, name)) for name in ("inputs", "second_inputs")]
            yield "\t".join(sorted(texts)) if "label" in sample else texts[0]

    def classes_in(self, sample: Sample) -> Iterable[str]:
        return ()

    def input_reader(self) -> InputReader:
        return _TextReader(self.problem, self.input_roles)

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        case = str.lower if self._settings.lowercases else str
        return super().ids([case(self._settings.prompt + text) for text in texts])

    def input_limit(self, hparams: HParams) -> int:
        return min(
            filter(None, [super().input_limit(hparams), self._settings.max_length]), default=0
        )

    def cut_inputs(self, features: Tensors, hparams: HParams) -> Tensors:
        cut = functools.partial(super().cut_inputs, hparams=hparams)
        names = [name for name in self.text_fields if name in features]
        return {**features, **{name: cut({"inputs": features[name]})["inputs"] for name in names}}

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        names = self.text_fields
        for sample, record in zip(samples, super().encode_samples(samples, split), strict=True):
            hashes = [zlib.crc32(comparable(self.field(sample, name)).encode()) for name in names]
            yield {
                **record,
                "targets": np.array([sample.get("label", np.nan), *hashes], np.float64),
            }

    def input_spec(self, hparams: HParams) -> Specs:
        return dict.fromkeys(self.text_fields, tf.TensorSpec([None, None], tf.int32))

    def encode(self, inputs: Sequence[str]) -> Arrays:
        """Evaluation gives the same graph all texts of an example. Here the others are empty."""
        nothing = padded([[self.vocabulary.eos_id]] * len(inputs), 0)
        return {**dict.fromkeys(self.text_fields, nothing), **super().encode(inputs)}

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        text = self.text_of(features, "inputs", features["inputs"])
        record = {"inputs": text, "outputs": named_outputs(prediction)["outputs"]}
        if label is None:
            return record
        others = [self.text_of(features, name, features[name]) for name in self.text_fields[1:]]
        target = others[0] if np.isnan(label[0]) else float(label[0])
        return {
            **record,
            "targets": target,
            "others": dict(zip(others, prediction["targets"], strict=True)),
        }

    def serving_inputs(self, hparams: HParams) -> tuple[dict[str, tf.Tensor], Tensors]:
        receivers, features = super().serving_inputs(hparams)
        return {"inputs": receivers["inputs"]}, {"inputs": features["inputs"]}

    def serving_outputs(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return {"outputs": named_outputs(predictions)["outputs"]}


@registry.HEADS.register("embedding")
class _EmbeddingHead(Head):
    """Pools each text's tokens. Each text must be nearer to its own second text than to the others.

    For scored pairs, a pair with a higher score must have a higher cosine than each pair of the batch
    with a lower one (CoSENT, Su 2022), so the scores may have any scale.
    """

    is_per_token, smooths_labels = True, False

    @property
    def size(self) -> int:
        return 0

    def inputs(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        texts = [features[role.key] for role in _KINDS["triplets"] if role.key in features]
        widths = [tf.shape(each)[1] for each in texts]
        length = tf.reduce_max(widths)
        rows = [
            tf.pad(
                each, [[0, 0], [0, length - tf.shape(each)[1]]], "CONSTANT", self.description.pad_id
            )
            for each in texts
        ]
        # A raw input's other texts are a single id wide, and are not worth encoding.
        count = tf.where(tf.reduce_max([1, *widths[1:]]) > 1, len(texts), 1)
        batch_size = tf.shape(texts[0])[0]
        return {"inputs": tf.concat(rows, 0)[: count * batch_size], "batch_size": batch_size}

    def pooled(self, hidden: tf.Tensor, features: dict[str, tf.Tensor]) -> tf.Tensor:
        is_token = tf.not_equal(features["inputs"], self.description.pad_id)[..., None]
        ones = tf.cast(is_token, tf.float32)
        count, places = tf.reduce_sum(ones, 1), tf.cumsum(ones, 1) * ones
        ways = {
            "cls": lambda: hidden[:, 0],
            "max": lambda: tf.reduce_max(hidden + mask_bias(~is_token), 1),
            "mean": lambda: tf.reduce_sum(hidden * ones, 1) / count,
            "mean_sqrt_len_tokens": lambda: tf.reduce_sum(hidden * ones, 1) / tf.sqrt(count),
            "weightedmean": lambda: tf.reduce_sum(hidden * places, 1) / tf.reduce_sum(places, 1),
            "lasttoken": lambda: tf.gather(hidden, tf.argmax(places[..., 0], 1), batch_dims=1),
        }
        vectors = tf.concat([ways[name]() for name in self.description.pooling], 1)
        if self.description.normalizes:
            vectors = tf.math.l2_normalize(vectors, 1)
        return tf.reshape(vectors, [-1, features["batch_size"], vectors.shape[1]])

    def losses(
        self, logits: tf.Tensor, labels: tf.Tensor, label_smoothing: float
    ) -> dict[str, tf.Tensor | Mean]:
        vectors, count = tf.math.l2_normalize(logits, 2), tf.shape(labels)[0]
        ratings, labels = labels[:, 0], labels[:, 1:]
        cosines = _SCALE * tf.reduce_sum(vectors[0] * vectors[1], 1)
        gaps = cosines[:, None] - cosines + mask_bias(~(ratings[:, None] < ratings))
        of_order = tf.reduce_logsumexp(tf.pad(tf.reshape(gaps, [-1]), [[0, 1]]))

        candidates = tf.reshape(vectors[1:], [-1, vectors.shape[2]])
        # A text is no negative if it is the anchor itself, or the second text of any row that has it.
        hashes = tf.reshape(tf.transpose(labels[:, 1:]), [-1])
        same_anchor = tf.cast(tf.equal(labels[:, :1], labels[:, 0]), tf.float32)
        matches = same_anchor @ tf.cast(tf.equal(labels[:, 1:2], hashes), tf.float32) > 0
        is_own = tf.equal(tf.range(count)[:, None], tf.range(tf.size(hashes)))
        bias = mask_bias((matches | tf.equal(labels[:, :1], hashes)) & ~is_own)
        scores = _SCALE * tf.matmul(vectors[0], candidates, transpose_b=True) + bias
        of_match = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(count), scores)
        return {"loss": tf.where(tf.math.is_nan(ratings), of_match, of_order)}

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"outputs": logits[0], "targets": tf.transpose(logits[1:], [1, 0, 2])}


def similarity_scores(records: Sequence[Decoded]) -> Scores:
    """Correlates the cosines of scored pairs with their scores. For others it gives recall at k."""
    if not all("others" in each for each in records):
        raise UsageError(
            "Embeddings are scored on pairs, and not against --decode_reference. Use t2x-trainer"
            " --schedule=evaluate --eval_set=name=NAME,data=FILES."
        )
    scored = [each for each in records if not isinstance(each["targets"], str)]
    matched = [each for each in records if isinstance(each["targets"], str)]
    return {**(_correlations(scored) if scored else {}), **(_recalls(matched) if matched else {})}


def _correlations(records: Sequence[Decoded]) -> dict[str, float]:
    firsts = _unit([each["outputs"] for each in records])
    cosines = np.sum(firsts * _unit([next(iter(each["others"].values())) for each in records]), 1)
    return correlation_scores(cosines.tolist(), [each["targets"] for each in records])


def _recalls(records: Sequence[Decoded]) -> dict[str, float]:
    anchors = _unit([each["outputs"] for each in records])
    candidates = {text: vector for each in records for text, vector in each["others"].items()}
    numbers, answers = {text: n for n, text in enumerate(candidates)}, dict[str, list[int]]()
    for each in records:
        answers.setdefault(each["inputs"], []).append(numbers[each["targets"]])
    queries = dict(zip((each["inputs"] for each in records), anchors, strict=True))
    itself = [numbers.get(text) for text in queries]
    return {
        **recall_scores(
            [*queries.values()], _unit([*candidates.values()]), [*answers.values()], itself
        )
    }


def _unit(vectors: Sequence[np.ndarray]) -> np.ndarray:
    return np.array(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


@registry.register_problem
class EmbedText(ComposedProblem):
    """Your own pairs, scored pairs or triplets of texts, in CSV, TSV, JSON, Parquet or xlsx files."""

    source = SimilarTextSource()
    encoder = EmbeddingEncoder(vocab_size=4000)
    batcher = TokenBatcher()
    metrics = (similarity_scores,)

    def deciding_metric(self) -> str:
        """The loss would not do, because it grows with the size of a batch."""
        split = "eval" if self.data.eval_data else "train"
        return (
            "spearman"
            if "label" in next(iter(copy.copy(self).generate_samples("", "", split)), {})
            else "recall_at_1"
        )
