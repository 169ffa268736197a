"""Converts ragged, sparse and padded features between raw examples, NumPy batches and feeds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from t2x.data.types import Arrays, RawInput, Specs, Tensors
from t2x.errors import UsageError
from t2x.estimator.types import AnyTensor, Features
from t2x.modeling.scaffolds import ancestors

RaggedValue = tf.compat.v1.ragged.RaggedTensorValue
SparseValue: TypeAlias = tf.compat.v1.SparseTensorValue


def with_any_batch_size(spec: Specs) -> Specs:
    """Returns `spec` with the batch dimension of its sparse and ragged parts unknown."""

    def relax(part: tf.TypeSpec) -> tf.TypeSpec:
        if isinstance(part, tf.SparseTensorSpec) and part.shape.rank:
            return tf.SparseTensorSpec([None, *part.shape[1:]], part.dtype)
        if isinstance(part, tf.RaggedTensorSpec) and part.shape.rank:
            shape = [None, *part.shape[1:]]
            return tf.RaggedTensorSpec(shape, part.dtype, part.ragged_rank, part.row_splits_dtype)
        return part

    return tf.nest.map_structure(relax, spec)


def with_static_shapes(features: Features) -> Features:
    """Writes the known sizes of sparse placeholders into their `dense_shape`, as tf.data does.

    Ops such as `tf.sparse.to_dense` take the static shape of their result from that tensor.
    """

    def fix(part: AnyTensor) -> AnyTensor:
        if not isinstance(part, tf.SparseTensor) or not part.shape.rank:
            return part
        known = enumerate([None, *part.shape[1:]])
        sizes = [
            part.dense_shape[n] if size is None else tf.constant(size, tf.int64)
            for n, size in known
        ]
        return tf.SparseTensor(
            tf.ensure_shape(part.indices, [None, len(sizes)]), part.values, tf.stack(sizes)
        )

    return tf.nest.map_structure(fix, features)


def varies_in_size(spec: Specs) -> bool:
    """Returns whether the examples of a batch may differ in shape, so NumPy cannot stack them."""
    return any(
        not isinstance(part, tf.TensorSpec)
        or (part.shape.rank and None in part.shape[1:].as_list())
        for part in tf.nest.flatten(spec)
    )


def batch_of(spec: Specs, examples: Sequence[RawInput]) -> Arrays:
    """Builds a batch that fits `spec` from raw examples, which hold lists or arrays.

    A dense feature is padded. A sparse one is a `SparseTensorValue`, a dict of its `indices`,
    `values` and `dense_shape`, or a list as `_sparse_example` describes.
    """
    if not tf.nest.is_nested(spec):
        try:
            return _stack(spec, examples)
        except (ValueError, TypeError, KeyError) as error:
            raise UsageError(f"An input does not fit the feature {spec}: {error}") from error
    parts = [_children(spec, example) for example in examples]
    return _rebuild(
        spec,
        [
            batch_of(*each)
            for each in zip(_children(spec, spec), zip(*parts, strict=True), strict=True)
        ],
    )


def feeds_of(placeholders: Tensors, batch: Arrays) -> Iterator[tuple[tf.Tensor, Arrays]]:
    """Pairs each dense component of `placeholders` with its value in `batch`."""
    if tf.nest.is_nested(placeholders):
        for part, value in zip(
            _children(placeholders, placeholders), _children(placeholders, batch), strict=True
        ):
            yield from feeds_of(part, value)
        return
    if isinstance(placeholders, tf.RaggedTensor | tf.SparseTensor):
        if not hasattr(
            batch, "flat_values" if isinstance(placeholders, tf.RaggedTensor) else "indices"
        ):
            batch = batch_of(tf.type_spec_from_value(placeholders), list(batch))
        values = map(np.asarray, components(batch).values())
        yield from zip(components(placeholders).values(), values, strict=True)
        return
    if isinstance(batch, np.ndarray) and not placeholders.shape.is_compatible_with(batch.shape):
        raise UsageError(
            f"An input has shape {batch.shape[1:]}; the model takes {placeholders.shape[1:]}."
        )
    yield placeholders, batch


def components(value: AnyTensor | Arrays) -> dict[str, tf.Tensor | np.ndarray]:
    """Returns the dense parts of a tensor, or of a fetched one, by the suffix of their names."""
    if isinstance(value, tf.SparseTensor | SparseValue):
        return {f"_{name}": getattr(value, name) for name in SparseValue._fields}
    if isinstance(value, tf.RaggedTensor | RaggedValue):
        splits = {
            f"_row_splits_{depth}" if depth else "_row_splits": each
            for depth, each in enumerate(value.nested_row_splits)
        }
        return {"_values": value.flat_values, **splits}
    return {"": value}


def by_name(predictions: Arrays) -> dict[str, Arrays]:
    """Returns a model's predictions as a dict. A bare one is named `outputs`."""
    return predictions if isinstance(predictions, dict) else {"outputs": predictions}


def count_examples(batch: Arrays) -> int:
    """Returns the size of the first part of a fetched batch that has a batch dimension."""
    if isinstance(batch, SparseValue | tf.SparseTensor):
        return int(batch.dense_shape[0])
    if tf.nest.is_nested(batch):
        return next(filter(None, map(count_examples, _children(batch, batch))), 0)
    shape = np.shape(batch)
    return int(shape[0]) if len(shape) else 0


def example_of(batch: Arrays, index: int) -> Arrays:
    """Returns one example: an array, a list of arrays if ragged, or a `SparseTensorValue`."""
    if isinstance(batch, np.ndarray):
        return batch[index] if batch.ndim else batch
    if isinstance(batch, SparseValue | tf.SparseTensor):
        indices, values, shape = map(np.asarray, components(batch).values())
        own = indices[:, 0] == index
        return SparseValue(indices[own, 1:], values[own], shape[1:])
    if isinstance(batch, RaggedValue | tf.RaggedTensor):
        start, end = (int(batch.row_splits[index + n]) for n in (0, 1))
        if isinstance(batch.values, RaggedValue | tf.RaggedTensor):
            return [example_of(batch.values, n) for n in range(start, end)]
        return np.asarray(batch.values)[start:end]
    if tf.nest.is_nested(batch):
        return _rebuild(batch, [example_of(part, index) for part in _children(batch, batch)])
    return batch[index] if np.ndim(batch) else batch


def _children(structure: Specs, value: Arrays) -> list[Arrays]:
    """Returns the parts of `value` that match the top level of `structure`."""
    if isinstance(structure, Mapping):
        if not isinstance(value, Mapping) or set(structure) - set(value):
            raise UsageError(f"Each input must be a dict with the keys {sorted(structure)}.")
        return [value[name] for name in structure]
    if not isinstance(value, list | tuple) or len(value) != len(structure):
        raise UsageError(f"Each input must be a list of {len(structure)} features.")
    return list(value)


def _rebuild(structure: Specs, parts: list[Arrays]) -> Arrays:
    if isinstance(structure, Mapping):
        return dict(zip(structure, parts, strict=True))
    return type(structure)(*parts) if hasattr(structure, "_fields") else type(structure)(parts)


def _stack(spec: tf.TypeSpec, examples: Sequence[RawInput]) -> Arrays:
    dtype = object if spec.dtype == tf.string else spec.dtype.as_numpy_dtype
    if isinstance(spec, tf.SparseTensorSpec):
        rows = [_sparse_example(spec, each, dtype) for each in examples]
        indices = [np.insert(row.indices, 0, n, axis=1) for n, row in enumerate(rows)]
        shape = [len(rows), *np.max([row.dense_shape for row in rows], axis=0)]
        values = np.concatenate([row.values for row in rows])
        return SparseValue(np.concatenate(indices), values, np.array(shape, np.int64))
    if isinstance(spec, tf.RaggedTensorSpec) and spec.ragged_rank:
        splits = []
        for _ in range(spec.ragged_rank):
            if any(isinstance(row, str | bytes | Mapping) for row in examples):
                raise ValueError("it must be a list")
            splits.append(np.cumsum([0, *map(len, examples)]))
            examples = [item for row in examples for item in row]
        inner = [size or 0 for size in spec.shape[spec.ragged_rank + 1 :]]
        value = np.array(examples, dtype) if examples else np.zeros([0, *inner], dtype)
        if not spec.shape[spec.ragged_rank + 1 :].is_compatible_with(value.shape[1:]):
            raise ValueError(f"its items have shape {value.shape[1:]}")
        for each in reversed(splits):
            value = RaggedValue(value, each)
        return value
    arrays = [np.array(each, dtype) for each in examples]
    if len({each.ndim for each in arrays}) > 1:
        raise ValueError("the inputs differ in rank")
    shape = np.max([each.shape for each in arrays], axis=0).astype(int)
    for each in arrays:
        spec.shape[1:].assert_is_compatible_with(each.shape)
    padded = np.full([len(arrays), *shape], b"" if dtype is object else 0, dtype)
    for n, each in enumerate(arrays):
        padded[n, ...][tuple(map(slice, each.shape))] = each if each.ndim else each.item()
    return padded


def _sparse_example(
    spec: tf.SparseTensorSpec, example: RawInput, dtype: npt.DTypeLike
) -> SparseValue:
    """Reads one example of a sparse feature.

    A list for a feature of fixed shape is its dense form, whose zeros are left out. For a feature
    of variable length, such as a `VarLenFeature` of ids, every item of the list is a value.
    """
    shape = spec.shape[1:]
    if isinstance(example, SparseValue | tf.SparseTensor):
        example = {name: getattr(example, name) for name in SparseValue._fields}
    if isinstance(example, Mapping):
        size = np.array(example.get("dense_shape", shape.as_list()), np.int64)
        values = np.array(example["values"], dtype)
        indices = np.array(example["indices"], np.int64).reshape([len(values), len(size)])
        if ((indices < 0) | (indices >= size)).any():
            raise ValueError(f"an index lies outside the shape {size.tolist()}")
    else:
        dense = np.array(example, dtype)
        present = dense.astype(bool) if shape.is_fully_defined() else np.ones(dense.shape, bool)
        indices, values, size = np.argwhere(present), dense[present], np.array(dense.shape)
    shape.assert_is_compatible_with(size.tolist())
    return SparseValue(indices, values, size)


def inputs_read_by(outputs: object, inputs: Mapping[str, AnyTensor]) -> dict[str, AnyTensor]:
    """Returns the items of a dict of inputs that the tensors in `outputs` depend on."""
    tensors = tf.nest.flatten(outputs, expand_composites=True)
    used = ancestors([tensor for tensor in tensors if tensor is not None])
    return {
        name: value
        for name, value in inputs.items()
        if any(part.op in used for part in tf.nest.flatten(value, expand_composites=True))
    }
