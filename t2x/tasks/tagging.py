"""The encoder for sentences with a tag for each word."""

from collections.abc import Iterable, Iterator, Sequence

import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.data.description import Description, named_outputs
from t2x.data.encoders.classes import ClassEncoder
from t2x.data.encoders.text import TextEncoder, padded
from t2x.data.parts import Encoder
from t2x.data.types import Arrays, Decoded, RawInput, Record, Sample, Specs, Tensors
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph


class TaggingEncoder(ClassEncoder, TextEncoder):
    """Encodes `{"words": words, "tags": tags}`. It takes the arguments of `TextEncoder`.

    The features are `inputs` and `word_starts`, both int32 of shape `[batch, length]`. The latter
    is 1 at the first token of each word. The labels have the word's tag there, and -1 elsewhere. A
    model predicts a tag for every token.

    A raw input is a list of words, or a text that is split at white space. Decoded tags are one
    text, with spaces between them.
    """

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
        tags = {"targets": label, "outputs": named_outputs(prediction)["outputs"]}
        return {
            "inputs": self.text_of(features, "inputs", features["inputs"]),
            **{k: " ".join(names[n] for n in v[starts]) for k, v in tags.items() if v is not None},
        }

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
