"""Runs the model's prediction mode over raw inputs or whole sets."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2x.config.options import EvalSet
from t2x.data.pipeline.token_batches import INDEX, plan_batches
from t2x.data.problem import placeholders
from t2x.data.types import Arrays, Decoded, RawInput, Specs
from t2x.decoding.from_hparams import CHOOSER, cut_counts
from t2x.decoding.loop import STEP_THREADS
from t2x.decoding.search import Chooser
from t2x.errors import UsageError
from t2x.estimator.types import Features, InputFn, Labels
from t2x.inference import composite
from t2x.inference.concurrency import free_cores, map_in_order
from t2x.inference.inference_session import InferenceSession, RunFn
from t2x.inference.inputs import EvalInput, call_input_fn
from t2x.inference.sessions import LocalRunConfig
from t2x.modeling.model_errors import explaining_model_errors
from t2x.modeling.model_fn import BATCH_NUMBER, BaseModelFn
from t2x.system.console import log

# Inputs are sorted by length within windows of this many batches.
_WINDOW = 128
# A problem's `decode` gives these under other names, or holds the input under them.
_DECODED = ("beam_scores", "inputs", "targets")


class _Batch(NamedTuple):
    """The arrays of one batch, and the number that its random seeds derive from."""

    features: Arrays
    labels: Arrays
    number: int


class Decoder:
    """One prediction graph, which is fed with NumPy batches.

    Attributes:
        problem: Encodes the inputs and decodes the predictions.
        hparams: The run's hparams.
        decode_hparams: The settings of decoding.
        inference: The graph and its session. Restore a checkpoint there before decoding.
        samples: The features of the first and the last batch of the latest set.
    """

    def __init__(
        self, model_fn: BaseModelFn, config: LocalRunConfig, chooser: Chooser | None = None
    ) -> None:
        """Builds the graph. With a `chooser`, that picks each generated id."""

        def make_inputs() -> tuple[Features, None]:
            if chooser:
                tf.compat.v1.add_to_collection(CHOOSER, chooser)
            tf.compat.v1.add_to_collection(
                STEP_THREADS, free_cores(config.eval_session_config) or 1
            )
            return placeholders(self._spec), None

        self.samples: list[Arrays] = []
        self.problem, self.hparams = model_fn.problem, model_fn.hparams
        self.decode_hparams, self._config = model_fn.decode_hparams, config
        self._spec = composite.with_any_batch_size(self.problem.input_spec(self.hparams))
        self._readers: dict[InputFn, tuple[tf.Operation, Features, list[Labels]]] = {}
        self._batch_size, self._batch_counter = model_fn.decode_batch_size, itertools.count(1)
        with explaining_model_errors():
            self.inference = InferenceSession(model_fn, "infer", make_inputs, config)
        self._cut_counts = cut_counts(self.inference.graph)
        self._batch_numbers = self.inference.graph.get_collection(BATCH_NUMBER)

    def decode_inputs(self, inputs: Iterable[RawInput]) -> Iterator[Decoded]:
        """Yields a record for each raw input, in order. None stands for an empty line."""
        # Only texts gain from sorting, and the records of images are large.
        batches = _WINDOW if self.problem.has_text_inputs else 1
        size, remaining = self._batch_size * batches, iter(inputs)
        counts = collections.Counter[str]()
        with explaining_model_errors(), self.inference.running() as run:
            while True:
                window = list(itertools.islice(remaining, size))
                records = self._decode_window(run, window, counts)
                if len(window) < size:
                    break
                yield from records
        # The last records come after the session's hooks have ended, because a caller that has all
        # of its records may never resume this generator.
        self._warn_of_truncation(counts)
        yield from records

    def decode_batch(self, features: Arrays) -> list[Decoded]:
        """Returns the records of a result of `encode`, as a new decoder would. It logs nothing."""
        with explaining_model_errors(), self.inference.running() as run:
            return list(self._decode(run, [_Batch(features, None, 1)], collections.Counter(), True))

    def feeds(self, features: Arrays) -> dict[tf.Tensor, Arrays]:
        """Returns what to feed the graph for a batch."""
        wanted = self._given_or_read(self.inference.features, features)
        return dict(composite.feeds_of(wanted, features))

    def decode_set(
        self, input_fn: InputFn, steps: int = 0, warns: bool = True, is_whole: bool = False
    ) -> list[Decoded]:
        """Returns a record for each example of an input_fn, in order.

        It stops after `steps` batches, unless that is 0. It `warns` of outputs that were cut short.
        A record that `is_whole` also has the model's other outputs, as those of raw inputs do.
        """
        if input_fn not in self._readers:
            self._readers[input_fn] = self._reader(input_fn)
        start, *batch = self._readers[input_fn]
        eval_set = input_fn.eval_set if isinstance(input_fn, EvalInput) else EvalSet("eval")
        places: list[int] = []
        counts = collections.Counter[str]()

        def batches() -> Iterator[_Batch]:
            for number in range(steps) if steps else itertools.count():
                try:
                    features, labels = self.inference.session.run(batch)
                except tf.errors.OutOfRangeError:
                    return
                self.samples = [*self.samples[: min(number, 1)], features]
                places.extend(features.get(INDEX, ()) if isinstance(features, dict) else ())
                yield _Batch(features, next(iter(labels), None), number)

        with self.inference.running(
            start=functools.partial(self.inference.session.run, start)
        ) as run:
            records = list(self._decode(run, batches(), counts, is_whole))
        if warns:
            self._warn_of_truncation(counts, f" for the set {eval_set.name}")
        records = [records[n] for n in np.argsort(places)] if places else records
        return records[: eval_set.examples or None]

    def _reader(self, input_fn: InputFn) -> tuple[tf.Operation, Features, list[Labels]]:
        """Returns an iterator's initializer, its features, and its labels in a list if it has any."""
        with self.inference.graph.as_default(), tf.device("/cpu:0"):
            batches = call_input_fn(input_fn, self.hparams, self._config)
            if not isinstance(batches, tf.data.Dataset):
                raise UsageError(
                    f"The problem {self.problem.name} scores decoded outputs, so each evaluation"
                    " reads the EvalSpec's input_fn twice. Have it return a tf.data.Dataset."
                )
            iterator = tf.compat.v1.data.make_initializable_iterator(batches)
            features, labels = iterator.get_next()
        return iterator.initializer, features, [] if labels is None else [labels]

    def _decode_window(
        self, run: RunFn, window: list[RawInput], counts: collections.Counter[str]
    ) -> list[Decoded]:
        records: list[Decoded] = [{"inputs": "", "outputs": ""} for _ in window]
        groups = self._group({n: raw for n, raw in enumerate(window) if raw is not None})
        batches = (
            _Batch(self.encode([window[n] for n in group]), None, next(self._batch_counter))
            for group in groups
        )
        decoded = self._decode(run, batches, counts, is_whole=True)
        for n, record in zip(itertools.chain(*groups), decoded, strict=True):
            records[n] = record
        return records

    def _group(self, inputs: dict[int, RawInput]) -> list[list[int]]:
        """Divides the keys of `inputs` into batches, with texts of similar length together."""
        settings, size = self.decode_hparams, self._batch_size
        lengths = {n: len(raw) if isinstance(raw, str) else 0 for n, raw in inputs.items()}
        order = sorted(inputs, key=lengths.__getitem__)
        # Samples depend on the batches, so a seed keeps its outputs only if those stay the same.
        searches = self._cut_counts and not settings.sampling_temp
        by_tokens = order and searches and settings.batch_tokens and all(lengths.values())
        if not (by_tokens and (vocabulary := self.problem.text_vocabulary())):
            return [order[start : start + size] for start in range(0, len(order), size)]
        rows = vocabulary.encode([inputs[n] for n in order])
        tokens = np.array([[len(row) + settings.extra_length for row in rows]])
        places, bounds = plan_batches(tokens, settings.batch_tokens, 0, seed=0)
        longest_first = sorted(bounds.tolist(), reverse=True)  # The threads then end together.
        return [[order[n] for n in places[start:end]] for start, end in longest_first]

    def encode(self, inputs: list[RawInput]) -> Arrays:
        """Returns the batch of features for some raw inputs."""
        problem = self.problem
        # The default `encode` stacks arrays, which it cannot do if their shapes differ.
        if composite.varies_in_size(self._spec) and not problem.encodes_inputs:
            return composite.batch_of(self._given_or_read(self._spec, inputs[0]), inputs)
        return problem.encode(inputs)

    def _decode(
        self,
        run: RunFn,
        batches: Iterable[_Batch],
        counts: collections.Counter[str],
        is_whole: bool,
    ) -> Iterator[Decoded]:
        """Yields each example's record, and counts the outputs and those that reached a limit."""

        def with_feeds(batch: _Batch) -> tuple[_Batch, dict[tf.Tensor, Arrays]]:
            numbers = dict.fromkeys(self._batch_numbers, batch.number)
            return batch, {**self.feeds(batch.features), **numbers}

        limit = self.problem.input_limit(self.hparams)
        pad_id = self.problem.describe().pad_id if limit else 0
        fetches = [self.inference.spec.predictions, self._cut_counts]
        for (batch, _), results in map_in_order(
            lambda fed: run(fetches, fed[1]), map(with_feeds, batches), self.inference.concurrency
        ):
            if results is None:
                raise UsageError(
                    "One of the model's prediction_hooks asked to stop, but t2x gives an output for"
                    " every input. Remove the request, and give fewer inputs instead."
                )
            predictions, cuts = results
            rows = composite.count_examples(predictions)
            for each in [{"outputs": rows}, *cuts]:
                counts.update(each)
            if limit and batch.labels is None:
                counts["cut inputs"] += int(
                    np.sum(np.sum(batch.features["inputs"] != pad_id, 1) > limit)
                )
            parts = batch.features, batch.labels, predictions
            for n in range(rows):
                features, label, prediction = (composite.example_of(part, n) for part in parts)
                record = self.problem.decode(features, label, prediction)
                if self.problem.thresholds:
                    record = self.problem.thresholds.applied_to(record)
                yield _with_other_outputs(record, prediction) if is_whole else record

    def _given_or_read(self, structure: Specs, given: Arrays) -> Specs:
        """Leaves out the features that `given` lacks and that no prediction depends on."""
        if not (isinstance(structure, dict) and isinstance(given, dict)):
            return structure
        return {k: v for k, v in structure.items() if k in given or k in self._read_features}

    @functools.cached_property
    def _read_features(self) -> set[str]:
        with self.inference.graph.as_default():
            return set(
                composite.inputs_read_by(self.inference.spec.predictions, self.inference.features)
            )

    def _warn_of_truncation(self, counts: collections.Counter[str], where: str = "") -> None:
        if cut := counts["cut inputs"]:
            limit = self.problem.input_limit(self.hparams)
            log.info(
                f"Cut {cut:,} of {counts['outputs']:,} inputs to {limit:,} tokens, as in training."
            )
        if limits := [name for name in ("extra_length", "max_length") if counts[name]]:
            cut, settings = sum(counts[name] for name in limits), self.decode_hparams
            raised = " and ".join(f"{name} (now {getattr(settings, name)})" for name in limits)
            log.warning(
                f"{cut:,} of {counts['outputs']:,} outputs{where} reached the length limit and may be"
                f" cut short. To allow longer ones, raise {raised} in --decode_hparams."
            )


def _with_other_outputs(record: Decoded, prediction: Arrays) -> Decoded:
    """Adds whatever the model predicts and the problem's `decode` does not know of."""
    if not isinstance(prediction, dict) or record.get("outputs") is prediction:
        return record
    known = {*record, *_DECODED, *(["scores"] if "score" in record else [])}
    return {**record, **{name: value for name, value in prediction.items() if name not in known}}
