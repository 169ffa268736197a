"""Coreference problems: finding the mentions in a document that refer to the same entity."""

import collections
import functools
import json
import logging
import random
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import t2x
from t2x import registry

# A dict with `sentences` of words, `clusters` of `[start, end]` word spans, and a `doc_key`.
Document = dict[str, Any]

_WORD_BYTES, _WORD_PIECES = 12, 8
_SETTINGS_FILE = "coref.json"
log = logging.getLogger("t2x")


class DocumentSource(t2x.data.FileSource):
    """Yields the documents of CoNLL-2012 or JSON Lines files, except empty ones."""

    def samples(self, split: str) -> Iterator[Document]:
        files, encoding = self.problem.files(split), self.options.get("encoding")
        return filter(_words, t2x.data.read_coref_corpus(files, encoding))


class CorefEncoder(t2x.data.Encoder):
    """Encodes a document's words, their first bytes and their pretrained vectors.

    Its options are `vocab_size`, and `vectors`, a text file of word vectors. That file and the
    documents to decode are read in the source's `encoding`. With --pretrained, the feature `pieces`
    has each word's first ids from the published tokenizer, followed by -1, and `words` is all 1.
    """

    def default_options(self) -> t2x.data.Options:
        return {"vocab_size": 5000, "vectors": "", "one_document": False}

    def unhashed_options(self) -> Iterable[str]:
        return ["one_document"]

    @functools.cached_property
    def _vocabulary(self) -> t2x.data.Vocabulary:
        return t2x.data.load_vocabulary(self.assets)

    @functools.cached_property
    def _vectors(self) -> t2x.data.WordVectors:
        return t2x.data.WordVectors(self.assets)

    def build_assets(self, samples: Iterable[Document], folder: Path) -> None:
        source = self.problem.warm_start_assets
        source = source if source and (source / _SETTINGS_FILE).exists() else None
        if published := self.problem.pretrained_files:
            t2x.data.save_published_vocabulary(published, folder)
        elif source and t2x.data.copy_vocabulary(source, folder):
            log.info(f"Using the vocabulary in {source}, which the warm start's weights fit.")
        else:
            texts = (" ".join(_words(document)).lower() for document in samples)
            t2x.data.build_vocabulary("word", texts, self.options.vocab_size, folder)
        if self.options.vectors:
            vectors = t2x.data.local_path(self.options.vectors)
            t2x.data.save_vectors(Path(vectors), folder, self.options.get("encoding"))
        elif source and [shutil.copy(file, folder) for file in source.glob("vector*")]:
            log.info(f"Using the word vectors in {source} too.")
        sizes = [len(cluster) for document in samples for cluster in document["clusters"]]
        if not sizes:
            raise t2x.UsageError("The training documents mark no mention. Check their last column.")
        settings = {
            "has_singletons": sizes.count(1) > len(sizes) / 20,
            "training_words": sum(len(_words(document)) for document in samples),
        }
        t2x.data.write_json(folder / _SETTINGS_FILE, settings)

    def input_keys(self, samples: list[Document]) -> Iterable[str]:
        return (" ".join(_words(document)).casefold() for document in samples)

    def encode_samples(self, samples: list[Document], split: str) -> Iterator[t2x.data.Record]:
        """Yields records whose label has a row for each mention: start, end and cluster, from 1."""
        for document in samples:
            mentions = [
                (*span, n) for n, spans in enumerate(document["clusters"], 1) for span in spans
            ]
            yield {
                **self._features(document),
                "targets": np.array(mentions, np.int32).reshape(-1, 3),
            }

    def describe(self) -> t2x.Description:
        return t2x.Description(
            vocab_size=self._vocabulary.size,
            vector_size=self._vectors.width,
            start_ids=list(self._vocabulary.start_ids),
            **self._vocabulary.special_ids(),
            **t2x.data.read_json(self.assets / _SETTINGS_FILE),
        )

    def input_reader(self) -> t2x.data.CorefReader:
        return t2x.data.CorefReader(self.problem)

    def parse_input(self, line: str, path: Path, number: int) -> str | None:
        return line if line.strip() else None

    def input_spec(self, hparams: t2x.HParams) -> t2x.data.Specs:
        arrays = self._features({"doc_key": "", "sentences": [["a"]]})
        del arrays["document"]
        return {
            name: tf.TensorSpec([None, None, *a.shape[1:]], a.dtype) for name, a in arrays.items()
        }

    def encode(self, inputs: Sequence[Document | str]) -> t2x.data.Arrays:
        tokenize = t2x.data.CorefReader.tokenize
        each = [self._features(tokenize(raw) if isinstance(raw, str) else raw) for raw in inputs]
        batch = {"document": np.array([features.pop("document").encode() for features in each])}
        longest = max(len(features["words"]) for features in each)
        for name, first in each[0].items():
            batch[name] = np.zeros((len(each), longest, *first.shape[1:]), first.dtype)
            for row, features in zip(batch[name], each, strict=True):
                row[: len(features[name])] = features[name]
        return batch

    def decode(
        self, features: t2x.data.Arrays, label: np.ndarray | None, prediction: t2x.data.Arrays
    ) -> t2x.data.Decoded:
        """Returns a record whose `outputs` has the clusters as spans of words and as text.

        For plain text it also has `offsets`, with which `inputs[start:end]` is each mention.
        """
        key, words, *plain = json.loads(features["document"])
        text, offsets = plain or (" ".join(words), None)

        def as_clusters(mentions: np.ndarray) -> dict[str, Any]:
            grouped = collections.defaultdict(list)
            for start, end, cluster in mentions[mentions[:, 2] > 0].tolist():
                grouped[cluster].append([start, end])
            found = {"doc_key": key, "clusters": (clusters := list(grouped.values()))}
            if not offsets:
                texts = [[" ".join(words[a : b + 1]) for a, b in spans] for spans in clusters]
                return {**found, "mentions": texts}
            places = [[[offsets[a][0], offsets[b][1]] for a, b in spans] for spans in clusters]
            texts = [[text[a:b] for a, b in spans] for spans in places]
            return {**found, "mentions": texts, "offsets": places}

        targets = {} if label is None else {"targets": as_clusters(label)}
        return {"inputs": text, **targets, "outputs": as_clusters(prediction["outputs"])}

    def _ids(self, words: list[str], lower: list[str]) -> dict[str, np.ndarray]:
        vocabulary = self._vocabulary
        if not vocabulary.start_ids:  # Only a published encoder's tokenizer has those.
            return {"words": np.array(vocabulary.encode([" ".join(lower)])[0], np.int32)}
        pieces = np.full([len(words), _WORD_PIECES], -1, np.int32)
        for row, ids in zip(pieces, vocabulary.encode_words(words), strict=True):
            row[: len(ids) or 1] = ids[:_WORD_PIECES] or vocabulary.unk_id or vocabulary.eos_id
        return {"words": np.ones(len(words), np.int32), "pieces": pieces}

    def _features(self, document: Document) -> dict[str, Any]:
        words, forms = _words(document), dict[str, int]()
        lower = [word.lower().replace(" ", "_") or "_" for word in words]
        prefixes = np.array([word.encode() for word in words], f"S{_WORD_BYTES}")
        lengths = [len(sentence) for sentence in document["sentences"]]
        plain = [document["text"], document["offsets"]] if "offsets" in document else []
        return {
            **self._ids(words, lower),
            "characters": prefixes.view(np.uint8).reshape(-1, _WORD_BYTES),
            "vectors": self._vectors.of(words),
            # Equal words have equal forms, even if they are outside the vocabulary.
            "forms": np.array([forms.setdefault(word, len(forms)) for word in lower], np.int32),
            "sentences": np.repeat(np.arange(len(lengths), dtype=np.int32), lengths),
            "document": json.dumps([document.get("doc_key", ""), words, *plain]),
        }


def score_documents(records: Sequence[t2x.data.Decoded]) -> t2x.data.Scores:
    """Computes the CoNLL scores, and `string_match_f1` for linking mentions whose text is equal."""
    if not all(isinstance(record["targets"], dict) for record in records):
        raise t2x.UsageError(
            "To score documents, give them as --test_data with --decode_split=test."
        )
    gold, outputs = [r["targets"]["clusters"] for r in records], [r["outputs"] for r in records]
    baseline = t2x.metrics.coref_scores(zip(gold, map(_linked_by_string, outputs), strict=True))
    scores = t2x.metrics.coref_scores(
        zip(gold, (each["clusters"] for each in outputs), strict=True)
    )
    return {**scores, "string_match_f1": baseline["mean_f1"]}


@registry.register_problem
class CorefText(t2x.data.ComposedProblem):
    """Your own documents, in CoNLL-2012 or JSON Lines."""

    source = DocumentSource()
    encoder = CorefEncoder()
    batcher = t2x.data.ExampleBatcher()
    metrics = (score_documents,)
    examples_per_shard = 500
    fine_tuned_as = ("coref", "coref_auto")


@registry.register_problem
class CorefToy(CorefText):
    """Short stories about a king, a queen and a dog. Generated locally."""

    takes_files = False

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[Document]:
        rng, pronouns = random.Random(dataset_split), {"king": "he", "queen": "she", "dog": "it"}
        for number in range(100 if dataset_split == "train" else 10):
            sentences: list[list[str]] = []
            clusters: dict[str, list[list[int]]] = {}
            for noun in rng.choices(list(pronouns), k=8):
                mention = (
                    [pronouns[noun]] if noun in clusters and rng.random() < 0.7 else ["the", noun]
                )
                start = sum(map(len, sentences))
                clusters.setdefault(noun, []).append([start, start + len(mention) - 1])
                sentences.append(
                    [*mention, *rng.choice(["slept well", "ran home", "ate late"]).split(), "."]
                )
            yield {
                "doc_key": f"tale {number}",
                "sentences": sentences,
                "clusters": [*clusters.values()],
            }


def _words(document: Document) -> list[str]:
    return [word for sentence in document["sentences"] for word in sentence]


def _linked_by_string(outputs: dict[str, Any]) -> list[list[list[int]]]:
    linked = collections.defaultdict(list)
    for spans, texts in zip(outputs["clusters"], outputs["mentions"], strict=True):
        for span, text in zip(spans, texts, strict=True):
            linked[text.lower()].append(span)
    return list(linked.values())
