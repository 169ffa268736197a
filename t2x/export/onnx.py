"""Writes a model that predicts in one pass as an ONNX file."""

import contextlib
import copy
import dataclasses
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2x import registry
from t2x.data.problem import Problem
from t2x.data.types import Arrays, Options
from t2x.data.vocab import pretrained
from t2x.data.vocab.published import PublishedVocabulary
from t2x.decoding.from_hparams import cut_counts
from t2x.errors import UsageError, require
from t2x.estimator.internals import replace_uses
from t2x.estimator.types import Features
from t2x.estimator.wrapping import wrapped
from t2x.export import agreement
from t2x.export.exporter import Exporter, TrainedModel
from t2x.export.saved_model import refuse_what_needs_python
from t2x.export.serving_inputs import dense_by_name, values_to_send
from t2x.export.text_files import write_text_files
from t2x.inference.composite import by_name, inputs_read_by
from t2x.inference.inference_session import InferenceSession
from t2x.pretrained.classifier import task_of
from t2x.tasks.tables.column import Column
from t2x.tasks.tables.source import missing_texts

_v1 = tf.compat.v1
_OPSET, _FILE, _VECTOR, _IDS = 17, "model.onnx", "sentence_embedding", " (ids)"
_Tensors = dict[str, tf.Tensor]
# The ops that tf2onnx lacks, in terms of those that it has.
_EQUIVALENTS: dict[str, Callable[[tf.Tensor, tf.Operation], tf.Tensor]] = {
    "Erfc": lambda values, _: 1 - tf.math.erf(values),
    "Log1p": lambda values, _: tf.math.log(1 + values),
    "Expm1": lambda values, _: tf.exp(values) - 1,
    "Bucketize": lambda values, op: tf.reduce_sum(
        tf.cast(
            values[..., None] >= tf.constant(op.get_attr("boundaries"), values.dtype), tf.int32
        ),
        -1,
    ),
}


@registry.register_exporter
class Onnx(Exporter):
    """model.onnx with the tokenizer and the classes, for a model that does not generate text."""

    runtime = "ONNX Runtime"

    def default_options(self) -> Options:
        return {"int8": False}

    def write(self, trained: TrainedModel, folder: Path) -> None:
        onnx, runtime = require("onnx", "onnx"), require("onnxruntime", "onnx")
        graph = _Graph(trained)
        self._inputs = {k: v for k, v in graph.inputs.items() if not k.endswith(_IDS)}
        with graph.inference.session:
            model = graph.converted()
        if missing := {
            n.op_type for n in model.graph.node if not onnx.defs.has(n.op_type, n.domain)
        }:
            raise _unsupported(", ".join(sorted(missing)))
        onnx.save(model, folder / _FILE)
        if self.options.int8:
            _quantize(model, folder / _FILE)
        try:
            self._session = runtime.InferenceSession(
                folder / _FILE, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Its errors have no common base.
            raise _unsupported(str(error)[-300:]) from error
        write_text_files(trained, folder)

    def compare(self, trained: TrainedModel, folder: Path) -> agreement.Pairs:
        session, problem = self._session, trained.problem
        inputs = {each.name: each.type == "tensor(string)" for each in session.get_inputs()}
        names = [each.name for each in session.get_outputs()]
        for batch, predictions in trained.sample_predictions():
            if _is_published(trained):
                given: Arrays = agreement.published_inputs(trained, batch)
            else:
                given = values_to_send(problem, batch, self._inputs)
            if given is None:
                return
            feeds = {
                k: np.char.decode(given[k].astype(bytes)) if v else given[k]
                for k, v in inputs.items()
            }
            found = dict(zip(names, session.run(None, feeds), strict=True))
            if _is_published(trained) and names == ["logits"]:
                right = predictions[
                    "probabilities" if "probabilities" in predictions else "outputs"
                ]
                values = agreement.from_logits(problem, found["logits"])
                # What a tagger gives for padding means nothing.
                rows = given["attention_mask"] > 0 if values.ndim == 3 else ...
                yield right[rows], values[rows]
                continue
            expected = _outputs(trained, tf.nest.map_structure(tf.constant, predictions))
            # Rounding may change which class is likeliest, so numbers are compared if there are any.
            numbers = [name for name in names if found[name].dtype.kind == "f"]
            yield from ((expected[name], found[name]) for name in numbers or names)


class _Graph:
    """The prediction graph with an ONNX model's inputs and outputs, and its conversion."""

    def __init__(self, trained: TrainedModel) -> None:
        self._trained, self._is_published = trained, _is_published(trained)
        self.inputs: _Tensors = {}
        # For each categorical column: the ids that the model makes of its texts.
        self._ids: dict[str, tuple[Column, tf.Tensor]] = {}
        model_fn, problem = trained.model_fn, copy.copy(trained.problem)
        if self._is_published:  # The tokenizer cuts the texts, as it does for transformers.
            problem.cut_inputs = lambda features, hparams: features  # type: ignore[method-assign]
        with wrapped(Column, "ids", self._note_ids):
            self.inference = InferenceSession(
                dataclasses.replace(model_fn, problem=problem),
                "infer",
                self._features,
                trained.config,
            )
        if cut_counts(self.inference.graph):
            raise UsageError(
                "--format=onnx does not hold the search of a model that generates text. Use"
                " --format=ctranslate2, huggingface or saved_model."
            )
        refuse_what_needs_python(self.inference)
        self.inference.restore(trained.checkpoint)

    def converted(self) -> Any:
        """Returns the ONNX ModelProto."""
        helper, graph = require("onnx", "onnx").helper, self.inference.graph
        with graph.as_default():
            named = dense_by_name(by_name(self.inference.spec.predictions))
            logits = _logits(self._trained.problem, named) if self._is_published else None
            outputs = {"logits": logits} if logits is not None else _outputs(self._trained, named)
            outputs = {name: tf.identity(value) for name, value in outputs.items()}
            tables = {name: self._table(*each) for name, each in self._ids.items()}
            self._replace_missing_ops()
            used = inputs_read_by(outputs, self.inputs)
            frozen = _v1.graph_util.convert_variables_to_constants(
                self.inference.session,
                graph.as_graph_def(),
                [each.op.name for each in outputs.values()],
            )
        names = {each.name: name for name, each in [*used.items(), *outputs.items()]}
        try:
            with _quiet("tf2onnx"):
                model, _ = require("tf2onnx", "onnx").convert.from_graph_def(
                    frozen,
                    input_names=[each.name for each in used.values()],
                    output_names=[each.name for each in outputs.values()],
                    opset=_OPSET,
                    tensors_to_rename=names,
                )
        except Exception as error:  # A converter of any graph may fail in any way.
            raise _unsupported(f"{type(error).__name__}: {str(error)[:300]}") from error
        kinds, inputs = (
            require("onnx", "onnx").TensorProto,
            {each.name: each for each in model.graph.input},
        )
        for column, table in tables.items():
            if ids := inputs.get(column + _IDS):
                settings = {"keys_strings": [*table], "values_int64s": [*table.values()]}
                lookup = helper.make_node(
                    "LabelEncoder",
                    [column],
                    [ids.name],
                    domain="ai.onnx.ml",
                    default_int64=1,
                    **settings,
                )
                model.graph.node.insert(0, lookup)
                ids.CopyFrom(helper.make_tensor_value_info(column, kinds.STRING, [None]))
        if not any(each.domain == "ai.onnx.ml" for each in model.opset_import):
            model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
        for name in self.inputs.keys() - used.keys() if self._is_published else ():
            # Clients pass on all that the tokenizer gives, and an unknown input would be an error.
            model.graph.input.append(helper.make_tensor_value_info(name, kinds.INT64, [None, None]))
        for each in model.graph.input:
            for dimension, name in zip(
                each.type.tensor_type.shape.dim, ["batch", "length"], strict=False
            ):
                if not dimension.dim_value and (name == "batch" or self._is_published):
                    dimension.dim_param = name
        return model

    def _features(self) -> tuple[Features, None]:
        trained, problem = self._trained, self._trained.problem
        if not self._is_published:
            receivers, features = _own_inputs(trained)
            self.inputs = dict(receivers)
            return features, None
        description, vocabulary = problem.describe(), problem.text_vocabulary()
        if not vocabulary:
            height, width, channels = description.shape
            pixels = _v1.placeholder(tf.float32, [None, channels, height, width])
            self.inputs = {"pixel_values": pixels}
            return {
                "inputs": tf.transpose(pixels, [0, 2, 3, 1]) * description.deviation
                + description.mean
            }, None
        tokenizer = pretrained.load_tokenizer(Path(str(pretrained.folder_in(problem.assets))))
        names = [
            "input_ids",
            "attention_mask",
            *{"token_type_ids"} & {*tokenizer.model_input_names},
        ]
        self.inputs = {name: _v1.placeholder(tf.int64, [None, None]) for name in names}
        ids, mask, *segments = (tf.cast(each, tf.int32) for each in self.inputs.values())
        if isinstance(vocabulary, PublishedVocabulary):
            ids = tf.where(tf.equal(ids, vocabulary.pad_id), vocabulary.size - 1, ids)
        features = {"inputs": tf.where(mask > 0, ids, vocabulary.pad_id)}
        if "segment_ids" in problem.input_spec(trained.hparams):
            features["segment_ids"] = segments[0] if segments else tf.zeros_like(ids)
        return features, None

    def _note_ids(
        self, original: Callable[..., tf.Tensor], column: Column, values: tf.Tensor
    ) -> tf.Tensor:
        if column.is_numeric or not self.inputs:  # Cleaning the inputs uses the ids too.
            return original(column, values)
        if column.hash_buckets > 1:
            raise UsageError(
                f"The column {column.name!r} has so many categories that it is hashed, which ONNX cannot"
                " do. Train with a higher problem option max_categories, or use --format=saved_model."
            )
        name = column.name + _IDS
        if name not in self.inputs:
            self._ids[column.name] = column, original(column, values)
            self.inputs[name] = _v1.placeholder(tf.int64, [None])
        return self.inputs[name]

    def _table(self, column: Column, ids: tf.Tensor) -> dict[str, int]:
        """Returns the ids of the usual spellings of a column's values. ONNX can only look texts up."""
        known = ["", *column.vocabulary, *missing_texts(self._trained.problem.options)]
        cases = [case(each) for each in known for case in (str, str.lower, str.upper, str.title)]
        texts = list(dict.fromkeys([*cases, *(f" {x}" for x in cases), *(f"{x} " for x in cases)]))
        found = self.inference.session.run(ids, {self.inputs[column.name]: texts})
        return dict(zip(texts, found.tolist(), strict=True))

    def _replace_missing_ops(self) -> None:
        for op in self.inference.graph.get_operations():
            if op.type in _EQUIVALENTS:
                replace_uses(op.outputs[0], _EQUIVALENTS[op.type](op.inputs[0], op))


def _quantize(model: Any, path: Path) -> None:
    """Writes `model` with its weight matrices in int8.

    Other constants stay as they are. A vector may list exact values, such as a column's common numbers.
    ONNX Runtime cannot scale the columns of a stack of matrices, and int8 has no NaN or infinity.
    """
    to_array = require("onnx", "onnx").numpy_helper.to_array
    constants = ((each.name, to_array(each)) for each in model.graph.initializer)
    exact = {
        name
        for name, values in constants
        if values.dtype.kind == "f" and (values.ndim != 2 or not np.isfinite(values).all())
    }
    with _quiet(""):
        require("onnxruntime.quantization", "onnx").quantize_dynamic(
            model,
            path,
            ["MatMul", "Gather"],
            per_channel=True,
            reduce_range=True,
            nodes_to_exclude=[node.name for node in model.graph.node if exact & {*node.input}],
        )


def _is_published(trained: TrainedModel) -> bool:
    return bool(trained.hparams.pretrained_from and pretrained.folder_in(trained.problem.assets))


def _own_inputs(trained: TrainedModel) -> tuple[_Tensors, Features]:
    """Returns the problem's `serving_inputs`, but with ids for texts, which ONNX cannot split."""
    problem = trained.problem
    kind = Problem if problem.text_vocabulary() else type(problem)
    receivers, features = kind.serving_inputs(problem, trained.hparams)
    if task_of(problem) == "embedding":  # The other texts are only for evaluation.
        receivers = features = {"inputs": features["inputs"]}
    return dense_by_name(receivers), features


def _logits(problem: Problem, predictions: _Tensors) -> tf.Tensor | None:
    """Returns what transformers calls `logits`, or None if the model predicts something else."""
    task, outputs = task_of(problem), predictions.get("outputs")
    if task == "regression" and outputs is not None:
        return outputs[:, None] + getattr(problem.describe(), "label_offset", 0.0)
    tensor = outputs if task == "multi_label" else predictions.get("probabilities")
    while tensor is not None and tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    is_known = tensor is not None and tensor.op.type == (
        "Sigmoid" if task == "multi_label" else "Softmax"
    )
    return tensor.op.inputs[0] if is_known and tensor is not None else None


def _outputs(trained: TrainedModel, predictions: _Tensors) -> _Tensors:
    """Returns the model's predictions by name, in the labels' own unit."""
    problem, named = trained.problem, dense_by_name(by_name(predictions))
    if task_of(problem) == "embedding":
        return {_VECTOR: named["outputs"]}
    if hasattr(problem.describe(), "num_classes") or "outputs" not in named:
        return named
    return {k: v for k, v in problem.serving_outputs(named).items() if v.dtype != tf.string}


def _unsupported(cause: str) -> UsageError:
    return UsageError(
        f"The model uses what ONNX lacks ({cause}). Write that part with other ops, or use"
        " --format=saved_model."
    )


@contextlib.contextmanager
def _quiet(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
