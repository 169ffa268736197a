"""The inputs of an export: the problem's own, serialized `tf.train.Example`s, or the user's."""

from typing import TypeAlias

import numpy as np
import tensorflow as tf

from t2x import estimator
from t2x.config.hparams import HParams
from t2x.data.problem import Problem
from t2x.data.record_problem import RecordProblem
from t2x.data.types import Arrays
from t2x.errors import UsageError
from t2x.estimator.arguments import call_with_named_arguments, own_function
from t2x.estimator.internals import replace_uses
from t2x.estimator.types import AnyTensor, Features
from t2x.inference import samples
from t2x.inference.composite import components, inputs_read_by
from t2x.tasks.tables.encoders import TableEncoder

_Tensors: TypeAlias = dict[str, tf.Tensor]
_Feature: TypeAlias = (
    tf.io.FixedLenFeature
    | tf.io.FixedLenSequenceFeature
    | tf.io.VarLenFeature
    | tf.io.RaggedFeature
)


class ServingInputs:
    """Adds an export's placeholders, and the features made from them, to the default graph.

    Args:
        problem: The problem, which may have a `serving_input_receiver_fn`.
        hparams: The run's hparams.
        takes_examples: Whether the export parses the problem's inputs from `tf.train.Example`s.

    Attributes:
        features: What the model reads.
        receivers: The inputs of the signatures, by name.
        alternatives: Further such dicts by name, from a `serving_input_receiver_fn`.

    Raises:
        UsageError: If the problem cannot take the requested inputs.
    """

    def __init__(self, problem: Problem, hparams: HParams, takes_examples: bool) -> None:
        self._problem, self._parsed_inputs = problem, dict[str, AnyTensor]()
        self._spec: dict[str, _Feature] = {}
        self.alternatives: dict[str, _Tensors] = {}
        self.features: Features
        if receiver_fn := own_function(problem, "serving_input_receiver_fn"):
            if takes_examples:
                raise UsageError(
                    f"The serving_input_receiver_fn of {problem.name} decides what an export takes."
                    " Leave out --export_examples."
                )
            kind = "serving_input_receiver_fn"
            self._use(call_with_named_arguments(receiver_fn, kind, params=hparams))
            return
        named, self.features = problem.serving_inputs(hparams)
        if not takes_examples:
            self.receivers = dense_by_name(named)
            return
        # A prediction may be an input itself, and only the inputs of ops can be replaced.
        self.features = tf.nest.map_structure(tf.identity, self.features)
        self._parsed_inputs = _by_name(named)
        serialized = tf.compat.v1.placeholder(tf.string, [None], "input_example_tensor")
        self.receivers = {"examples": serialized}

    def connect(self, outputs: object) -> dict[str, _Feature]:
        """Parses from the examples those inputs that `outputs` depend on, and returns their spec.

        An input that prediction never reads, such as a weight column, is thus not required.
        """
        if not self._parsed_inputs:
            return {}
        inputs = inputs_read_by(outputs, self._parsed_inputs)
        given, pad_id = self._problem.example_features(), self._problem.describe().pad_id
        spec = self._spec = {
            name: given.get(name) or _feature_for(name, value, pad_id)
            for name, value in inputs.items()
        }
        for name, parsed in tf.io.parse_example(self.receivers["examples"], spec).items():
            pairs = zip(components(inputs[name]).values(), components(parsed).values(), strict=True)
            for placeholder, value in pairs:
                replace_uses(placeholder, _converted(value, placeholder))
        return spec

    @property
    def takes_texts(self) -> bool:
        """Whether the export itself splits texts into tokens."""
        inputs = (self._parsed_inputs or self.receivers).values()
        return bool(self._problem.text_vocabulary()) and any(x.dtype == tf.string for x in inputs)

    def values_for(self, batch: Arrays) -> dict[str, np.ndarray] | None:
        """Returns what a client would give the `receivers` for a batch of features, if t2x knows."""
        if own_function(self._problem, "serving_input_receiver_fn"):
            return None
        if not self._parsed_inputs:
            return values_to_send(self._problem, batch, self.receivers)
        wanted = {name: self._parsed_inputs[name] for name in self._spec}
        is_dense = all(isinstance(each, tf.Tensor) for each in wanted.values())
        if not (is_dense and (values := values_to_send(self._problem, batch, wanted))):
            return None
        rows = (dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True))
        return {"examples": np.array([_serialized(row, self._spec) for row in rows], object)}

    def _use(self, receiver: object) -> None:
        kinds = estimator.export
        if not isinstance(receiver, kinds.ServingInputReceiver | kinds.TensorServingInputReceiver):
            raise UsageError(
                f"The serving_input_receiver_fn of {self._problem.name} returned {receiver!r}."
                " Return a tf.estimator.export.ServingInputReceiver."
            )
        self.features, self.receivers = receiver.features, dense_by_name(receiver.receiver_tensors)
        self.alternatives = {
            name: dense_by_name(tensors)
            for name, tensors in (receiver.receiver_tensors_alternatives or {}).items()
        }


def values_to_send(
    problem: Problem, batch: Arrays, inputs: _Tensors
) -> dict[str, np.ndarray] | None:
    """Undoes the encoding of a batch for a problem's `serving_inputs`, or returns None if it cannot."""
    if problem.text_vocabulary() and any(each.dtype == tf.string for each in inputs.values()):
        texts = [each.split("\t", len(inputs) - 1) for each in samples.texts_in(problem, batch)]
        is_known = {*inputs} <= {"inputs", "second_inputs"} and {*map(len, texts)} == {len(inputs)}
        return dict(zip(inputs, np.array(texts, object).T, strict=True)) if is_known else None
    features = dense_by_name(batch if isinstance(batch, dict) else {"inputs": batch})
    if inputs.keys() - features.keys():
        return None
    encoder = problem.composition.encoder if isinstance(problem, RecordProblem) else None
    offsets = encoder.schema.offsets if isinstance(encoder, TableEncoder) else {}
    values = {name: np.asarray(features[name]) for name in inputs}
    if any((values[k].dtype == object) != (v.dtype == tf.string) for k, v in inputs.items()):
        return None
    return {k: v.astype(np.float64) + offsets[k] if k in offsets else v for k, v in values.items()}


def _serialized(values: dict[str, np.ndarray], spec: dict[str, _Feature]) -> bytes:
    example = tf.train.Example()
    for name, value in values.items():
        items, feature = np.ravel(value).tolist(), example.features.feature[name]
        if spec[name].dtype == tf.string:
            feature.bytes_list.value.extend(
                map(tf.compat.as_bytes, np.ravel(np.array(value, object)))
            )
        elif spec[name].dtype == tf.float32:
            feature.float_list.value.extend(items)
        else:
            feature.int64_list.value.extend(int(x) for x in items if x not in (b"", "") and x == x)
    return example.SerializeToString()


def dense_by_name(structure: object) -> _Tensors:
    """Flattens nested, ragged and sparse tensors, because TensorFlow Serving takes dense ones."""
    found: _Tensors = {}
    for name, value in _by_name(structure).items():
        _add(found, {name + suffix: part for suffix, part in components(value).items()})
    return found


def describe_features(spec: dict[str, _Feature]) -> str:
    """Lists the features of an example with their kinds, such as `age (float_list)`."""
    kinds = {tf.string: "bytes_list", tf.int64: "int64_list", tf.float32: "float_list"}
    return ", ".join(f"{name} ({kinds[feature.dtype]})" for name, feature in spec.items())


def _by_name(structure: Features, name: str = "") -> dict[str, AnyTensor]:
    if not tf.nest.is_nested(structure):
        return {name: structure}
    found: dict[str, AnyTensor] = {}
    for key, part in structure.items() if isinstance(structure, dict) else enumerate(structure):
        _add(found, _by_name(part, f"{name}_{key}" if name else str(key)))
    return found


def _add(found: _Tensors, more: _Tensors) -> None:
    if twice := sorted(found.keys() & more.keys()):
        raise UsageError(f"Two tensors of the export would be named {twice[0]}. Rename one.")
    found.update(more)


def _feature_for(name: str, value: AnyTensor, pad_id: int) -> _Feature:
    """Returns how to parse one of the problem's inputs."""
    stored = tf.float32 if value.dtype.is_floating else tf.int64
    dtype, rank = tf.string if value.dtype == tf.string else stored, value.shape.rank
    if isinstance(value, tf.RaggedTensor):
        if rank == 2:
            return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    elif isinstance(value, tf.SparseTensor):
        if rank == 2 and value.shape.as_list()[1] is None:
            return tf.io.VarLenFeature(dtype)
    elif rank and value.shape[1:].is_fully_defined():
        return tf.io.FixedLenFeature(value.shape[1:], dtype)
    elif rank and value.shape[2:].is_fully_defined():
        padding = pad_id if dtype == tf.int64 else None
        return tf.io.FixedLenSequenceFeature(value.shape[2:], dtype, True, padding)
    raise UsageError(
        f"--export_examples: t2x cannot tell how a tf.train.Example holds the input {name!r}, a"
        f" {type(value).__name__} of shape {value.shape}. Describe it in the problem's"
        " example_features, or give the problem a serving_input_receiver_fn."
    )


def _converted(value: tf.Tensor, placeholder: tf.Tensor) -> tf.Tensor:
    if placeholder.dtype == tf.string and value.dtype != tf.string:
        value = tf.strings.as_string(value)
    return tf.ensure_shape(tf.cast(value, placeholder.dtype), placeholder.shape)
