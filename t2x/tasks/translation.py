"""Text to text: translation, summarization and the like."""

import collections
import itertools
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from t2x import registry
from t2x.config.hparams import HParams
from t2x.data.description import Description
from t2x.data.encoders.text import TextEncoder
from t2x.data.files import columns, delimited
from t2x.data.files.cells import Row
from t2x.data.files.columns import Role
from t2x.data.files.download import fetch as download
from t2x.data.files.lines import read_aligned
from t2x.data.files.paths import expand_folders, format_suffix
from t2x.data.files.table import table_format
from t2x.data.problem_parts import Encoder, Metric, Source
from t2x.data.record_problem import MetricFn
from t2x.data.sources import TableSource
from t2x.data.synthetic.dates import written_dates
from t2x.data.text_problem import ProblemTextEncoder, TextProblem
from t2x.data.types import Arrays, Decoded, Options, Record, Sample, Scores, Tensors
from t2x.data.vocab.published import PublishedVocabulary
from t2x.errors import UsageError
from t2x.metrics.bleu import bleu_tokenizer_for, make_bleu, translation_scores
from t2x.system import storage
from t2x.system.console import log

_SOURCE = Role(
    "inputs", "source", ("source", "src", "inputs", "input", "source_text", "input_text", "prompt")
)
_TARGET = Role(
    "targets",
    "target",
    (
        *("target", "tgt", "trg", "targets", "output", "outputs"),
        *("target_text", "translation", "completion"),
    ),
)
_BLEU_FILE, _LENGTHS_FILE = "bleu.json", "lengths.json"
_MEASURED_SAMPLES = 2000
_LEAST_EXTRA_LENGTH = 50
_MAX_UNWRITABLE = 0.01


class TextPairSource(TableSource):
    """Yields `{"inputs": text, "targets": text}` from tables, or from two line-aligned files."""

    roles = (_SOURCE, _TARGET)

    def label_in(self, row: Row, names: Sequence[str]) -> str:
        text = columns.text_in(row, names)
        if not text and all(row[name] is None for name in names):
            raise row.error("its target is missing. Fill it in, or remove the row.")
        return text

    def samples(self, split: str) -> Iterator[Sample]:
        if self._holds_tables(split):
            yield from super().samples(split)
            return
        sources, targets = map(expand_folders, self.problem.file_groups(split))
        if len(sources) != len(targets):
            raise UsageError(
                f"There are {len(sources)} source files, such as {sources[0]}, but {len(targets)}"
                f" target files, such as {targets[0]}. Give a target file for each source file."
            )
        for source, target in zip(sources, targets, strict=True):
            yield from pair_samples(read_aligned(source, target, self.options.encoding))

    def _holds_tables(self, split: str) -> bool:
        groups, options = self.problem.file_groups(split), self.options
        if len(groups) != 2:
            return True
        if options.delimiter == "none" or not all(group[0].exists() for group in groups):
            return False
        files = [expand_folders(group)[0] for group in groups]
        formats = {table_format(file, options.encoding) for file in files}
        suffixes = {format_suffix(file) for file in files}
        if formats - {"delimited", "json", "jsonl"} or suffixes & {".json", ".jsonl", ".ndjson"}:
            return True

        def all_rows_split(file: Path) -> bool:
            delimiters = "\t,;" if format_suffix(file) == ".csv" else "\t"
            samples = (delimited.first_rows(file, options.encoding, each) for each in delimiters)
            return any(sum(len(row) > 1 for row in rows) > 0.9 * len(rows) for rows in samples)

        if "delimited" in formats and not all(map(all_rows_split, files)):
            return False
        if options.columns or options.delimiter or suffixes <= {".csv", ".tsv"}:
            return True
        raise UsageError(
            f"{files[0]} and {files[1]} have columns on each line, so they may be two tables. If they"
            " are, name the source and the target column, as in --problem_options=\"columns='1,2'\"."
            " If they are a source file and a target file, give --problem_options=delimiter=none."
        )


def pair_samples(pairs: Iterable[Sequence[str]]) -> Iterator[dict[str, str]]:
    """Yields `inputs` and `targets` for each pair, then logs how many had an empty side."""
    count, example = 0, ""
    for source, target in pairs:
        if not (source.strip() and target.strip()):
            count, example = count + 1, example or (source + target).strip()[:60]
        yield {"inputs": source, "targets": target}
    if count:
        log.info(f"{count:,} pairs have an empty side, such as {example!r}. They are kept.")


class Text2TextEncoder(TextEncoder):
    """Encodes `{"inputs": text, "targets": text}`. It takes the arguments of `TextEncoder`.

    It adds the option `source_prefix`, a text to put in front of every input. It cuts long inputs
    only if the training targets are under half as long as their inputs, as summaries are. A
    translation of a cut input would have words that the input lacks.
    """

    text_fields = ("inputs", "targets")
    input_roles = (_SOURCE,)
    # Whether it matters that a line break or a tab in a target becomes a space.
    keeps_layout = True

    def default_options(self) -> Options:
        return {**super().default_options(), "source_prefix": ""}

    def unhashed_options(self) -> Iterable[str]:
        return [*super().unhashed_options(), *([] if self._prefix else ["source_prefix"])]

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        super().build_assets(samples, folder)
        if self.published:
            self._check_writable(self.published, samples)
        chosen = _spread(samples)
        inputs, targets = (
            np.array([len(self.ids([self.field(sample, name)])[0]) for sample in chosen])
            for name in ("inputs", "targets")
        )
        extra = max(round(1.2 * np.quantile(targets - inputs, 0.995)), _LEAST_EXTRA_LENGTH)
        lengths = {"cuts_inputs": bool(2 * targets.sum() < inputs.sum()), "extra_length": extra}
        storage.write_json(folder / _LENGTHS_FILE, lengths)

    @property
    def cuts_inputs(self) -> bool:  # type: ignore[override]
        return self._lengths().get("cuts_inputs", False)

    def decode_defaults(self) -> Options:
        extra = self._lengths().get("extra_length", 0)
        longer = {"extra_length": extra} if extra > _LEAST_EXTRA_LENGTH else {}
        # Once a model has been trained, its targets say how long an output may be.
        given = super().decode_defaults().items()
        return {k: v for k, v in given if not (extra and k.endswith("_length"))} | longer

    def input_limit(self, hparams: HParams) -> int:
        # A model with a limit of its own reads the input and the target as one sequence.
        limits = [hparams.max_length, self.vocabulary.max_length // 2] if self.cuts_inputs else []
        return min(filter(None, limits), default=0)

    def cut_inputs(self, features: Tensors, hparams: HParams) -> Tensors:
        """Keeps a text's start. For a decoder it keeps the end too, which says what comes next."""
        if not (limit := self.input_limit(hparams)):
            return features
        return self.keep_tokens(
            features, limit, max(limit // 8, 1) if self.vocabulary.max_length else 1
        )

    def describe(self) -> Description:
        return Description(**vars(super().describe()), task="text_to_text")

    def encode_samples(self, samples: list[Sample], split: str) -> Iterator[Record]:
        if prefix := self._prefix:
            samples = [{**each, "inputs": prefix + self.field(each, "inputs")} for each in samples]
        limit = self.vocabulary.max_length
        longest = limit // 2 if self.cuts_inputs else None
        records = list(super().encode_samples(samples, split))
        if self.published:
            self._encode_targets(self.published, samples, records)
        for sample, record in zip(samples, records, strict=True):
            # Training drops such an example, because it is over the hparam max_length.
            if (
                split != "train"
                and 0 < limit < len(record["inputs"][:longest] + record["targets"]) - 2
            ):
                raise UsageError(
                    f"The example {sample['inputs'][:60]!r} and its target are over the {limit:,}"
                    " tokens that the model reads. Shorten or remove it."
                )
            yield record

    def encode(self, inputs: Sequence[str]) -> Arrays:
        return super().encode([self._prefix + t if isinstance(t, str) else t for t in inputs])

    def output_text(self, ids: Iterable[int]) -> str:
        if self.published and self.published.continues_text:
            return self.published.decode_after(ids)
        return super().output_text(ids)

    def parse_tensor(self, texts: tf.Tensor) -> tf.Tensor:
        texts = super().parse_tensor(texts)
        return tf.where(tf.equal(texts, ""), "", self._prefix + texts) if self._prefix else texts

    @property
    def _prefix(self) -> str:
        return self.options.get("source_prefix") or ""

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        texts = {
            name: self.text_of(features, name, ids)
            for name, ids in [("inputs", features.get("inputs")), ("targets", label)]
            if ids is not None
        }
        return {**texts, **self.decode_outputs(prediction)}

    def _encode_targets(
        self, vocabulary: PublishedVocabulary, samples: list[Sample], records: list[Record]
    ) -> None:
        """Gives the records the ids that a published model would write."""
        prompts, targets = (
            [self.field(s, name) for s in samples] for name in ("inputs", "targets")
        )
        if vocabulary.continues_text:
            for record, ids in zip(records, vocabulary.encode_after(prompts, targets), strict=True):
                record["targets"] = [*vocabulary.start_ids, *ids, vocabulary.eos_id]
        for record in records:  # The last id is not in the softmax.
            record["targets"] = [each for each in record["targets"] if each < vocabulary.size - 1]
            if "targets_text" in record:
                record["targets_text"] = _without_end(record["targets_text"], vocabulary)

    def _check_writable(self, vocabulary: PublishedVocabulary, samples: Iterable[Sample]) -> None:
        """Refuses targets that even a perfect model could not write with this tokenizer."""

        def characters(text: str) -> set[str]:
            found = set(unicodedata.normalize("NFKC", text).strip())
            return {each for each in found if each != " " and (self.keeps_layout or each.strip())}

        texts = (_without_end(self.field(each, "targets"), vocabulary) for each in samples)
        lost, count, total = collections.Counter[str](), 0, 0
        while chunk := list(itertools.islice(texts, 1000)):
            for text, ids in zip(chunk, vocabulary.encode(chunk), strict=True):
                ends = [token for token in vocabulary.end_tokens if token in text]
                missing = ends or sorted(characters(text) - characters(vocabulary.decode(ids)))
                lost.update(missing)
                count, total = count + bool(missing), total + 1
        cause = (
            f"The model's tokenizer cannot write {', '.join(repr(k) for k, _ in lost.most_common(20))},"
            f" which {count:,} of {total:,} targets have."
        )
        if count > _MAX_UNWRITABLE * total:
            raise UsageError(
                f"{cause} Replace these characters, or choose a model whose tokenizer has them."
            )
        if count:
            log.info(cause)

    def _lengths(self) -> Options:
        return (self.problem.assets and storage.read_json(self.assets / _LENGTHS_FILE)) or {}


class TranslationMetrics(Metric):
    """BLEU with its signature, chrF, and the fraction of outputs that match their target exactly.

    The option `bleu_tokenizer` names a sacreBLEU tokenizer. By default one is chosen for the
    script of the training targets.

    Args:
        target_text: Returns a sample's target text. By default that is its `targets`.
    """

    def __init__(self, target_text: Callable[[Sample], str] | None = None) -> None:
        self._target_text = target_text or operator.itemgetter("targets")

    def default_options(self) -> Options:
        return {"bleu_tokenizer": ""}

    def unhashed_options(self) -> Iterable[str]:
        return ["bleu_tokenizer"]

    def check_options(self) -> None:
        if tokenizer := self.options.get("bleu_tokenizer"):
            make_bleu(tokenizer)

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        targets = [self._target_text(sample)[:500] for sample in _spread(samples)]
        storage.write_json(folder / _BLEU_FILE, {"tokenizer": bleu_tokenizer_for(targets)})

    def __call__(self, records: Sequence[Decoded]) -> Scores:
        # If the assets name no tokenizer, one is chosen for the references.
        saved = (self.problem.assets and storage.read_json(self.assets / _BLEU_FILE)) or {}
        return translation_scores(
            [record["outputs"] for record in records],
            [record["targets"] for record in records],
            self.options.get("bleu_tokenizer") or saved.get("tokenizer"),
        )


class _Encoder(ProblemTextEncoder, Text2TextEncoder):  # type: ignore[misc]
    pass


class Text2TextProblem(TextProblem):
    """Text to text. `generate_samples` yields `{"inputs": text, "targets": text}`.

    It is composed of a `Text2TextEncoder`, a `TokenBatcher` and `TranslationMetrics`. A model gets
    `features["inputs"]` and labels as padded int32 ids of shape `[batch, length]`, and each
    sequence ends with the vocabulary's `eos_id`. `batch_size` counts the tokens of each of the two,
    with padding.
    """

    text_fields = ("inputs", "targets")

    def create_encoder(self) -> Encoder:
        return _Encoder(self)

    def create_metrics(self) -> Sequence[MetricFn]:
        return [TranslationMetrics(lambda sample: self.field(sample, "targets"))]


@registry.register_problem
class TranslateText(Text2TextProblem):
    """Your own pairs: source,target line files, or CSV, TSV, JSON, Parquet or xlsx tables."""

    takes_files = True

    def create_source(self) -> Source:
        return TextPairSource()


@registry.register_problem
class TranslateEndeMulti30k(Text2TextProblem):
    """Multi30k English to German, 29,000 captions (Elliott et al. 2016; non-commercial research)."""

    address = (
        "https://raw.githubusercontent.com/multi30k/dataset/"
        "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
    )

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Sample]:
        stem = {"train": "train", "eval": "val", "test": "test_2016_flickr"}[dataset_split]
        source, target = (
            download(f"{self.address}/{name}.gz", tmp_dir, _MULTI30K_SHA256[name])
            for name in (f"{stem}.en", f"{stem}.de")
        )
        return pair_samples(read_aligned(source, target))


@registry.register_problem
class Dates(Text2TextProblem):
    """Written dates to ISO form: "March 3rd, 1987" to "1987-03-03". Generated locally."""

    vocab_type = "character"

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Sample]:
        return pair_samples(written_dates(dataset_split))


def _without_end(target: str, vocabulary: PublishedVocabulary) -> str:
    """Removes an end token that a target spells out at its end, since no output shows one."""
    ends = "|".join(map(re.escape, vocabulary.end_tokens))
    return re.sub(rf"({ends})\s*\Z", "", target) if ends else target


def _spread(samples: Iterable[Sample]) -> list[Sample]:
    """Returns a few thousand samples at even steps, so that they cover all of a sorted file."""
    kept: list[Sample] = []
    stride = 1
    for number, sample in enumerate(samples):
        if number % stride == 0:
            kept.append(sample)
            if len(kept) == 2 * _MEASURED_SAMPLES:
                kept, stride = kept[::2], 2 * stride
    return kept


_MULTI30K_SHA256 = {
    "test_2016_flickr.de": "4be6b5b3236b79c25475c6bb829800a7ce559e9ba7a1f6c2394fe4d40be46d16",
    "test_2016_flickr.en": "399a4382932c1aadd3ceb9bef1008d388a64c76d4ae4e9d4728c6f4301cac182",
    "train.de": "2c2b73fd2b548fbcde3a875e0a78d6ee94d498bfdee6bd3eae3945779e9ddf72",
    "train.en": "460a15fbd157e34a7a9957ee388c1ca247fe47af3ef25fb50442af6c274e0fc6",
    "val.de": "660e09eb7e1da2f856ea13ee5ad3cf6d36b3d5b0b733c857e94c5747a3dfc660",
    "val.en": "1f2a23d992769b5b3d209b0a10dd0b77c08cceb1f20dfb97ed0aafa49d107227",
}
