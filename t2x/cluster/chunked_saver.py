"""Saves the variables of parameter servers on the chief, a bounded amount at a time.

TensorFlow's Saver reads every variable at once. Reading a table that has had a sparse lookup copies
it, so that doubles a parameter server's memory.
"""

import re
from collections.abc import Iterator

import tensorflow as tf

from t2x.estimator.initializers import slice_offset, slice_spec
from t2x.estimator.internals import checkpoint_name, checkpoint_shape
from t2x.estimator.types import Session

CHUNK_BYTES = 1 << 27
_SPARSE_ACCESS = re.compile(r"Resource(Gather|Scatter|SparseApply)\w*")
# A tensor's name in the checkpoint, the slice that it fills, and its value.
_Entry = tuple[str, str, tf.Tensor]


class ChunkedSaver:
    """Writes an ordinary checkpoint of some variables."""

    def __init__(self, variables: list[tf.Variable]) -> None:
        self._prefix = tf.compat.v1.placeholder(tf.string, [])
        self._saves, parts = [], []
        with tf.device("/cpu:0"):
            for number, chunk in enumerate(_chunks(variables)):
                names, slices, tensors = map(list, zip(*chunk, strict=True))
                parts.append(tf.strings.join([self._prefix, f"_parts/{number}"]))
                self._saves.append(
                    tf.raw_ops.SaveV2(
                        prefix=parts[-1],
                        tensor_names=names,
                        shape_and_slices=slices,
                        tensors=tensors,
                    )
                )
            self._merge = tf.raw_ops.MergeV2Checkpoints(
                checkpoint_prefixes=parts, destination_prefix=self._prefix
            )

    def save(self, session: Session, prefix: str) -> None:
        """Writes the checkpoint's index and data files."""
        for op in [*self._saves, self._merge]:
            session.run(op, {self._prefix: prefix})


def _chunks(variables: list[tf.Variable]) -> Iterator[list[_Entry]]:
    chunk: list[_Entry] = []
    filled = 0
    for variable in variables:
        for size, entry in _pieces(variable):
            if chunk and filled + size > CHUNK_BYTES:
                yield chunk
                chunk, filled = [], 0
            chunk.append(entry)
            filled += size
    yield chunk


def _pieces(variable: tf.Variable) -> Iterator[tuple[int, _Entry]]:
    """Yields a variable, or a large table's blocks of rows, each with its size in bytes."""
    name, size = (
        checkpoint_name(variable),
        (variable.shape.num_elements() or 0) * variable.dtype.size,
    )
    uses = [op.type for op in variable.op.outputs[0].consumers()]
    if size <= CHUNK_BYTES or not any(map(_SPARSE_ACCESS.fullmatch, uses)):
        with tf.device(variable.device):
            value = variable.read_value()
        yield size, (name, slice_spec(variable), value)
        return
    rows, *rest = variable.shape
    (first, *offsets), step = slice_offset(variable), max(rows * CHUNK_BYTES // size, 1)
    for start in range(0, rows, step):
        count = min(step, rows - start)
        part = tf.Variable.SaveSliceInfo(
            name, checkpoint_shape(variable), [first + start, *offsets], [count, *rest]
        )
        with tf.device(variable.device):
            value = variable.sparse_read(tf.range(start, start + count))
        yield size * count // rows, (name, part.spec, value)
