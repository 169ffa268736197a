"""Splits a batch among workers, devices and accumulation steps, and averages their gradients."""

import collections
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import tensorflow as tf

from t2x.estimator.types import AnyTensor, Features, Labels

_Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices
GradientsAndVariables: TypeAlias = list[tuple[tf.Tensor | tf.IndexedSlices | None, tf.Variable]]


@dataclass(frozen=True)
class MicroBatch:
    """The rows of a batch that one device computes at one time.

    Attributes:
        features: The features of those rows.
        labels: The labels of those rows.
        number: The micro-batch's index among those of all workers.
        device: The device that computes it.
        weight: 1, or 0 if the batch has too few rows for this micro-batch to get one. It then
            repeats a row of another micro-batch, because a model may fail on an empty batch.
        is_first: Whether it is this process's first micro-batch of the step.
        is_last: Whether it is this process's last.
        is_on_first_device: Whether `device` is the first of this process's devices.
    """

    features: Features
    labels: Labels
    number: int
    device: str
    weight: tf.Tensor | float = 1.0
    is_first: bool = True
    is_last: bool = True
    is_on_first_device: bool = True


@dataclass(frozen=True)
class Parallelism:
    """How the batch of one step is divided.

    Attributes:
        devices: This process's devices, which work at the same time.
        accumulation_steps: How many micro-batches each device computes, one after another.
        worker: This process's index among the cluster's trainers.
        workers: How many processes share each step. It is more than 1 only under all-reduce.
        all_reduce: A function that sums tensors over those processes.
        devices_share_batch: Whether the hparam `batch_size` is for all devices together.
        reads_own_shard: Whether a batch holds only this process's rows, and not all workers'.
    """

    devices: Sequence[str] = ("",)
    accumulation_steps: int = 1
    worker: int = 0
    workers: int = 1
    all_reduce: Callable[[list[tf.Tensor]], list[tf.Tensor]] | None = None
    devices_share_batch: bool = False
    reads_own_shard: bool = False

    @property
    def batch_multiple(self) -> int:
        """How many times the hparam `batch_size` a whole step's batch holds."""
        return self.total // (len(self.devices) if self.devices_share_batch else 1)

    @property
    def input_multiple(self) -> int:
        """How many times the hparam `batch_size` the batch that this process reads holds."""
        return self.batch_multiple // (self.workers if self.reads_own_shard else 1)

    @property
    def local(self) -> int:
        """The number of micro-batches that this process computes in a step."""
        return len(self.devices) * self.accumulation_steps

    @property
    def total(self) -> int:
        """The number of micro-batches that a batch is divided into."""
        return self.local * self.workers

    def micro_batches(self, features: Features, labels: Labels) -> Iterator[MicroBatch]:
        """Yields this process's micro-batches: one for each device, for each accumulation step."""
        if self.total == 1:
            yield MicroBatch(features, labels, self.worker, self.devices[0])
            return
        # A model may need a fixed number of rows, as for the state that it carries.
        rows = _fixed_rows((features, labels)) or count_rows((features, labels))
        larger = tf.maximum if tf.is_tensor(rows) else max
        parts = self.local if self.reads_own_shard else self.total
        for index in range(self.local):
            number = self.worker * self.local + index
            start, end = (rows * (number % parts + n) // parts for n in (0, 1))
            own_features, own_labels = _rows((features, labels), start, larger(end, start + 1))
            yield MicroBatch(
                own_features,
                own_labels,
                number,
                device=self.devices[index % len(self.devices)],
                weight=tf.cast(end > start, tf.float32),
                is_first=index == 0,
                is_last=index == self.local - 1,
                is_on_first_device=index % len(self.devices) == 0,
            )


class GradientAccumulator:
    """Computes the weighted mean of the micro-batches' gradients, which is that of the whole batch.

    A model with several optimizers has a separate mean for each.

    Attributes:
        computed: The tensors and ops that must finish before any weight changes.
    """

    def __init__(self, parallelism: Parallelism) -> None:
        self._parallelism = parallelism
        self._totals: dict[int, dict[tf.Variable, tf.Tensor]] = collections.defaultdict(dict)
        self._weights: dict[int, tf.Tensor] = collections.defaultdict(float)
        self.computed: list[tf.Tensor | tf.Operation] = []

    @property
    def is_empty(self) -> bool:
        """Whether `add` has not been called."""
        return not self._weights

    def add(self, gradients: GradientsAndVariables, weight: tf.Tensor, optimizer: int = 0) -> None:
        """Adds the gradients of one micro-batch's mean loss.

        Args:
            gradients: Each gradient with its variable. A gradient may be None.
            weight: The number of examples or tokens that the loss is a mean over.
            optimizer: The index of the optimizer that will apply the gradients.
        """
        totals = self._totals[optimizer]
        self._weights[optimizer] += weight
        for gradient, variable in gradients:
            if gradient is None:
                continue
            if self._parallelism.total > 1:
                # Only the rows in use should travel to a parameter server or to other workers.
                if "/job:ps" not in variable.device and not self._parallelism.all_reduce:
                    gradient = tf.convert_to_tensor(gradient)
                gradient = elementwise(tf.multiply, gradient, weight)
            before = totals.get(variable.ref())
            totals[variable.ref()] = gradient if before is None else _sum(before, gradient)
        parts = tf.nest.flatten(list(totals.values()), expand_composites=True)
        self.computed += [part for part in parts if part is not None]

    def mean(self, optimizer: int = 0) -> GradientsAndVariables:
        """Returns the mean gradients for one optimizer. They are the same on every worker."""
        variables = [reference.deref() for reference in self._totals[optimizer]]
        totals, weight = list(self._totals[optimizer].values()), self._weights[optimizer]
        if self._parallelism.all_reduce:
            *totals, weight = self._parallelism.all_reduce([*map(_merge_rows, totals), weight])
        if self._parallelism.total > 1:
            totals = [elementwise(tf.math.divide_no_nan, sum_, weight) for sum_ in totals]
        return list(zip(totals, variables, strict=True))


def global_norm(pairs: GradientsAndVariables) -> tf.Tensor:
    """Returns the Euclidean norm of all the gradients together."""
    merged = [_merge_rows(gradient) for gradient, _ in pairs]
    halves = [tf.cast(tf.nn.l2_loss(getattr(each, "values", each)), tf.float32) for each in merged]
    return tf.sqrt(2 * tf.add_n(halves))


def count_rows(batch: tuple[Features, Labels]) -> tf.Tensor:
    """Returns the number of examples in a batch."""
    if (first := _first_with_rows(batch)) is None:
        return tf.constant(1)
    return first.nrows(tf.int32) if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]


def _fixed_rows(batch: tuple[Features, Labels]) -> int | None:
    first = _first_with_rows(batch)
    return None if first is None or not first.shape.rank else first.shape[0]


def _first_with_rows(batch: tuple[Features, Labels]) -> AnyTensor | None:
    parts = tf.nest.flatten(batch)
    return next((part for part in parts if part is not None and part.shape.rank != 0), None)


def elementwise(
    operation: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], gradient: _Gradient, scalar: tf.Tensor
) -> _Gradient:
    """Multiplies or divides a gradient by a scalar, and keeps a sparse one sparse."""
    if not isinstance(gradient, tf.IndexedSlices):
        return operation(gradient, tf.cast(scalar, gradient.dtype))
    values = elementwise(operation, gradient.values, scalar)
    return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)


def _sum(first: _Gradient, second: _Gradient) -> _Gradient:
    """Adds two gradients. The sum of sparse ones is sparse, and holds each row once."""
    if not (isinstance(first, tf.IndexedSlices) and isinstance(second, tf.IndexedSlices)):
        return tf.convert_to_tensor(first) + tf.convert_to_tensor(second)
    values = tf.concat([first.values, second.values], 0)
    rows = tf.concat([first.indices, second.indices], 0)
    return _merge_rows(tf.IndexedSlices(values, rows, first.dense_shape))


def _merge_rows(gradient: _Gradient) -> _Gradient:
    """Adds up the repeated rows of a sparse gradient."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    rows, places = tf.unique(gradient.indices)
    sums = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
    return tf.IndexedSlices(sums, rows, gradient.dense_shape)


def _rows(
    batch: tuple[Features, Labels], start: tf.Tensor, end: tf.Tensor
) -> tuple[Features, Labels]:
    def cut(part: AnyTensor | None) -> AnyTensor | None:
        if isinstance(part, tf.SparseTensor):
            row_axis = tf.one_hot(0, part.shape.rank, dtype=tf.int64)
            size = part.dense_shape * (1 - row_axis) + row_axis * tf.cast(end - start, tf.int64)
            return tf.sparse.slice(part, row_axis * tf.cast(start, tf.int64), size)
        return part if part is None or part.shape.rank == 0 else part[start:end]

    return tf.nest.map_structure(cut, batch)
