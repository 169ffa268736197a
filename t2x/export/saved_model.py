"""Writes a SavedModel that loads without t2x."""

import functools
from pathlib import Path

import tensorflow as tf
from google.protobuf.message import Message

from t2x import estimator, registry
from t2x.data.problem import Problem
from t2x.data.types import Options
from t2x.data.vocab.classes import Classes
from t2x.errors import UsageError
from t2x.estimator.internals import function_nodes
from t2x.estimator.types import EstimatorSpec, Features
from t2x.export import agreement
from t2x.export.exporter import Exporter, TrainedModel, feeding_samples
from t2x.export.serving_inputs import ServingInputs, dense_by_name, describe_features
from t2x.export.text_files import write_text_files
from t2x.inference import samples
from t2x.inference.composite import by_name, feeds_of, inputs_read_by
from t2x.inference.inference_session import InferenceSession
from t2x.system.console import log

EXPORT_FILES = ("saved_model.pb", "fingerprint.pb", "variables/variables.*", "assets/*")

_saved_model = tf.compat.v1.saved_model
_DEFAULT = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
_Tensors = dict[str, tf.Tensor]


@registry.register_exporter
class SavedModel(Exporter):
    """A SavedModel in EXPORT_DIR/STEP, the layout that TensorFlow Serving watches."""

    uses_decode_hparams, _earlier_files = True, EXPORT_FILES
    runtime = "TensorFlow"

    def default_options(self) -> Options:
        return {"examples": False}

    def write(self, trained: TrainedModel, folder: Path) -> None:
        made: list[ServingInputs] = []

        def make_inputs() -> tuple[Features, None]:
            made.append(ServingInputs(trained.problem, trained.hparams, self.options.examples))
            return made[0].features, None

        inference = InferenceSession(trained.model_fn, "infer", make_inputs, trained.config)
        with inference.session, inference.graph.as_default():
            signatures = _all_signatures(inference.spec, trained.problem, made[0])
            refuse_what_needs_python(inference)
            inference.restore(trained.checkpoint)
            builder = _saved_model.Builder(str(folder))
            builder.add_meta_graph_and_variables(
                inference.session,
                [tf.saved_model.SERVING],
                signatures,
                assets_collection=inference.graph.get_collection(
                    tf.compat.v1.GraphKeys.ASSET_FILEPATHS
                ),
                clear_devices=True,
                main_op=_main_op(inference),
                strip_default_attrs=True,
                saver=inference.own_saver,
            )
            builder.save()
        self._inference, self._inputs, self._signature = inference, made[0], signatures[_DEFAULT]
        write_text_files(trained, folder / "assets.extra")

    def compare(self, trained: TrainedModel, folder: Path) -> agreement.Pairs:
        """Gives the run the features that Python makes, and the loaded export what a client would."""
        inference, problem = self._inference, trained.problem
        outputs = [each.name for each in self._signature.outputs.values()]
        session = functools.partial(tf.compat.v1.Session, config=trained.config.eval_session_config)
        inference.session = session(graph=inference.graph)
        inference.restore(trained.checkpoint)
        with inference.session, session(graph=tf.Graph()) as loaded:
            with inference.graph.as_default():
                inference.reset()
                wanted = inference.features
                if isinstance(wanted, dict):
                    wanted = inputs_read_by(
                        list(map(inference.graph.get_tensor_by_name, outputs)), wanted
                    )
            _saved_model.load(loaded, [tf.saved_model.SERVING], str(folder))
            for batch in trained.samples:
                sent = self._inputs.values_for(batch)
                if sent is None:
                    self.runtime = "TensorFlow, and apart from how it parses its inputs,"
                elif self._inputs.takes_texts:
                    texts = samples.texts_in(problem, batch)
                    are_pairs = "segment_ids" in batch
                    batch = problem.encode([x.split("\t", 1) if are_pairs else x for x in texts])
                with feeding_samples():
                    feeds = {tensor.name: value for tensor, value in feeds_of(wanted, batch)}
                    expected = inference.session.run(outputs, feeds)
                given = {self._inputs.receivers[k].name: v for k, v in (sent or {}).items()}
                yield from zip(expected, loaded.run(outputs, given or feeds), strict=True)

    def _target(
        self, trained: TrainedModel, name: str, export_dir: Path | None, is_chosen: bool
    ) -> Path:
        """Refuses or warns of an export that TensorFlow Serving would pass over."""
        folder, step = export_dir or Path(trained.config.model_dir, "export"), trained.step
        highest = max(
            (int(each.name) for each in folder.glob("*") if each.name.isdecimal()), default=0
        )
        if highest > step:
            cause = (
                f"TensorFlow Serving takes the highest version in {folder}, which is {highest}. To"
                f" serve step {step}, remove the higher ones, or export to another --export_dir."
            )
            if export_dir and not is_chosen:
                raise UsageError(
                    f"{cause} To export it there anyway, add --checkpoint_path={step}."
                )
            log.warning(cause)
        return folder / str(step)


def _main_op(inference: InferenceSession) -> tf.Operation:
    """Returns the op that runs when the export is loaded."""
    if inference.spec.scaffold.local_init_feed_dict:
        raise UsageError(
            "An export cannot hold the model's scaffold.local_init_feed_dict, because nothing is fed"
            " when a SavedModel loads. Use constants or saved variables, or use t2x.Predictor."
        )
    if inference.local_init_op is None:
        return tf.compat.v1.train.Scaffold.default_local_init_op()
    # The problem's vocabulary tables may have been made after the model's op.
    return tf.group(inference.local_init_op, tf.compat.v1.tables_initializer())


def _all_signatures(
    spec: EstimatorSpec, problem: Problem, inputs: ServingInputs
) -> dict[str, Message]:
    """Builds the signatures for the inputs and for each of their alternatives."""
    outputs = [
        output.outputs
        if isinstance(output, estimator.export.PredictOutput)
        else _tensors_of(output)
        for output in spec.export_outputs.values()
    ]
    if features := inputs.connect([spec.predictions, outputs]):
        log.info(f"The export reads tf.train.Examples with {describe_features(features)}.")
    signatures = _signatures(spec, problem, inputs.receivers)
    if features and list(signatures) == [_DEFAULT]:
        signatures |= _classify_or_regress(spec, problem, inputs.receivers["examples"])
    for name, receivers in inputs.alternatives.items():
        signatures |= {f"{name}:{k}": v for k, v in _signatures(spec, problem, receivers).items()}
    return signatures


def _classify_or_regress(
    spec: EstimatorSpec, problem: Problem, examples: tf.Tensor
) -> dict[str, Message]:
    """Builds the signature that a canned Estimator would have, if the outputs suit one."""
    named = by_name(spec.predictions)
    if "outputs" not in named or named["outputs"].shape.rank != 1:
        return {}
    served = _served(problem, named)
    outputs = {**named, **served}["outputs"]
    if outputs.dtype.is_floating:
        values = tf.cast(outputs, tf.float32)
        return {"regression": _saved_model.regression_signature_def(examples, values)}
    if {"classes", "probabilities"} <= served.keys():
        classes, scores = served["classes"], served["probabilities"]
    elif "scores" in served and hasattr(problem.describe(), "num_classes"):
        classes, scores = outputs[:, None], served["scores"][:, None]
    else:
        return {}
    classes = classes if classes.dtype == tf.string else tf.strings.as_string(classes)
    return {"classification": _saved_model.classification_signature_def(examples, classes, scores)}


def _signatures(spec: EstimatorSpec, problem: Problem, receivers: _Tensors) -> dict[str, Message]:
    """Builds a SignatureDef for each of the spec's `export_outputs`."""
    kinds, predictions = estimator.export, spec.predictions
    named = by_name(predictions)
    signatures = {}
    for key, output in spec.export_outputs.items():
        is_for_examples = isinstance(output, kinds.ClassificationOutput | kinds.RegressionOutput)
        if isinstance(output, kinds.PredictOutput):
            tensors = output.outputs
            if key == _DEFAULT:
                is_bare = list(tensors) == ["output"] and tensors["output"] is predictions
                tensors = _served(problem, named if is_bare else tensors)
        elif is_for_examples and not _takes_examples(receivers):
            tensors = _tensors_of(output)
            if key == _DEFAULT:
                tensors = {**_served(problem, named), **tensors}
            log.info(
                f"The {type(output).__name__} {key!r} is exported for the Predict API, because the"
                " inputs are not serialized tf.train.Examples. --export_examples makes them so."
            )
        else:
            try:
                signatures[key] = output.as_signature_def(receivers)
            except ValueError as error:
                raise UsageError(f"export_outputs[{key!r}] cannot be exported: {error}") from error
            continue
        signatures[key] = _saved_model.predict_signature_def(receivers, dense_by_name(tensors))
    if _DEFAULT not in signatures:
        tensors = dense_by_name(_served(problem, named))
        signatures[_DEFAULT] = _saved_model.predict_signature_def(receivers, tensors)
    return signatures


def _served(problem: Problem, predictions: _Tensors) -> _Tensors:
    outputs = problem.serving_outputs(predictions)
    if not problem.thresholds:
        return outputs
    names, default = Classes(problem.assets).names, problem.options.get("threshold", 0.5)
    return problem.thresholds.applied_in_graph(outputs, names, default)


def _tensors_of(output: "estimator.export.ExportOutput") -> _Tensors:
    """Names the tensors of a ClassificationOutput or RegressionOutput as its signature would."""
    if isinstance(output, estimator.export.RegressionOutput):
        return {"outputs": output.value}
    tensors = {"classes": output.classes, "scores": output.scores}
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def _takes_examples(receivers: _Tensors) -> bool:
    """Returns whether the export has the one input that the Classify and Regress APIs send."""
    graph = tf.compat.v1.get_default_graph()
    kinds = [op.type for op in graph.get_operations()] + [n.op for n in function_nodes(graph)]
    parses = any(kind.startswith("Parse") and "Example" in kind for kind in kinds)
    return parses and [each.dtype for each in receivers.values()] == [tf.string]


def refuse_what_needs_python(inference: InferenceSession) -> None:
    """Raises a UsageError if the model predicts with hooks or with Python code."""
    graph, hooks = inference.graph, inference.own_hooks
    reporting = (estimator.LoggingTensorHook, estimator.ProfilerHook)
    if names := [type(hook).__name__ for hook in hooks if not isinstance(hook, reporting)]:
        raise UsageError(
            f"An export cannot run the model's prediction_hooks ({', '.join(names)}), so its"
            " predictions could differ. Do their work in scaffold.saver or scaffold.local_init_op,"
            " leave them out, or use t2x.Predictor."
        )
    kinds = [(op.name, op.type) for op in graph.get_operations()]
    for name, kind in [*kinds, *((node.name, node.op) for node in function_nodes(graph))]:
        if "PyFunc" in kind:
            raise UsageError(
                f"The model calls Python to predict ({name}), which an export cannot hold. Write"
                " that part in TensorFlow ops, or use t2x.Predictor."
            )
