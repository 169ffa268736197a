"""Runs a `t2x.Model` eagerly on one real batch."""

import collections
import contextlib
import io
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.data.pipeline.stream import Position
from t2x.data.problem import InputContext
from t2x.errors import UsageError
from t2x.estimator.types import Scores
from t2x.estimator.wrapping import replaced
from t2x.experiment.inputs import stream_class
from t2x.keras_graph.eager import as_in_graphs
from t2x.modeling.class_model_fn import ClassModelFn
from t2x.modeling.forward import forward
from t2x.modeling.model import Model, means_of, named_values
from t2x.modeling.model_errors import raised_at
from t2x.modeling.model_fn import BaseModelFn
from t2x.pretrained.loading import weight_readers
from t2x.run_dir.checkpoints import Checkpoint, Checkpoints, find_checkpoint
from t2x.run_dir.directory import RunDir
from t2x.system.console import figures, log, number
from t2x.system.seeding import seeded
from t2x.training.data_parallel import count_rows

_Readers = Mapping[str, Callable[[], np.ndarray]]


def run_eagerly(model_fn: BaseModelFn, run: RunDir, which: str | None) -> Scores:
    """Calls the model's methods, logs what they give, and returns that."""
    if not isinstance(model_fn, ClassModelFn):
        raise UsageError(
            "--schedule=debug needs a t2x.Model, since a model_fn builds a graph. Use --tfdbg."
        )
    checkpoint = (
        find_checkpoint(run.path, which) if which or Checkpoints(run.path).newest() else None
    )
    step, readers = checkpoint.step if checkpoint else 0, _readers(model_fn, checkpoint)
    position = Position(*(checkpoint.notes() if checkpoint else {}).get("position", (0, 0)))
    tf.random.set_seed(model_fn.seed)  # The order of the examples depends on it too.
    batches = stream_class(model_fn.problem).numbered_batches(
        model_fn.problem, model_fn.hparams, model_fn.seed, position, InputContext()
    )
    (features, labels), *_ = next(iter(batches))
    log.info(f"The batch of step {step + 1}: {_shapes({'features': features, 'labels': labels})}")

    def instance(mode: str) -> Model:
        return model_fn.model(model_fn.context(mode, tf.constant(step, tf.int64)))

    def step_once() -> tuple[Model, Scores, dict[str, tf.Variable], dict[str, tf.Tensor | None]]:
        tf.random.set_seed(model_fn.seed)
        with seeded(model_fn.seed), _variables(readers, True) as (variables, reload):
            (model := instance("train")).build()
            reload()
            with tf.GradientTape() as tape:
                returned = named_values(model.loss(features, labels))
                averaged = {k: v for k, v in returned.items() if not hasattr(v, "update_state")}
                means = means_of(averaged, count_rows((features, labels)))
                values = {name: tf.math.divide_no_nan(*mean) for name, mean in means.items()}
        gradients = tape.gradient(
            values["loss"], {k: v for k, v in variables.items() if v.trainable}
        )
        return model, {name: float(value) for name, value in values.items()}, variables, gradients

    model, scores, variables, gradients = step_once()
    if readers and (missing := [name for name in gradients if _saved_name(name, readers) is None]):
        log.info(f"These were not loaded, and have their initial values: {', '.join(missing)}.")
    log.info(f"loss() gives {figures(scores)}")
    _log_gradients(gradients)
    if not np.isfinite(scores["loss"]):
        _log_first_fault(step_once)

    predictions = None
    if model_fn.can_predict:
        with _variables({name: each.numpy for name, each in variables.items()}, False) as (
            _,
            reload,
        ):
            (predictor := instance("infer")).build()
            reload()
            predictions = predictor.predict(features)
        log.info(f"predict() gives {_shapes({'outputs': predictions})}")
    log.info("Building the graph, where the batch size is unknown and a tensor has no value.")
    with _silenced(), tf.Graph().as_default():
        tf.compat.v1.train.create_global_step()
        with model_fn.building(trains=False):
            context = model_fn.context("train", tf.constant(step, tf.int64))
            forward(model_fn.model, context, *model_fn.sample_batch("train"))
    found = {"model": model, "features": features, "labels": labels, "gradients": gradients}
    return {**scores, **found, "predictions": predictions}


def _log_first_fault(step_once: Callable[[], object]) -> None:
    tf.debugging.enable_check_numerics()
    try:
        with _silenced():
            step_once()
    except tf.errors.InvalidArgumentError as error:
        op = re.search(r'op "(\w+)"', error.message)
        said = (
            f"The loss is not finite. The first such result is that of {op[1] if op else 'an op'}:"
        )
        log.warning("\n".join([said, *raised_at(error)]))
    finally:
        tf.debugging.disable_check_numerics()


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Keeps the model's `print` and `breakpoint()` from acting a second time."""
    with (
        contextlib.redirect_stdout(io.StringIO()),
        replaced(sys, "breakpointhook", lambda *_, **__: None),
    ):
        yield


def _readers(model_fn: ClassModelFn, checkpoint: Checkpoint | None) -> _Readers:
    """Returns what reads each weight: from the checkpoint, or else from any published model."""
    if checkpoint:
        log.info(f"Using the checkpoint of step {checkpoint.step}.")
        reader = checkpoint.reader()
        return {name: lambda name=name: reader.get_tensor(name) for name in checkpoint.shapes()}  # type: ignore[misc]
    if not model_fn.hparams.pretrained_from:
        return {}
    with tf.Graph().as_default():
        model_fn.instantiate("train")
        shapes = {each.op.name: each.shape.as_list() for each in tf.compat.v1.trainable_variables()}
    return weight_readers(model_fn.hparams, model_fn.problem, shapes)


@contextlib.contextmanager
def _variables(
    readers: _Readers, training: bool
) -> Iterator[tuple[dict[str, tf.Variable], Callable[[], None]]]:
    """Collects new variables under the names that a graph would give them, and loads their values.

    It also yields a function that loads them again, after `build` has assigned initial values.
    """
    variables, counts = dict[str, tf.Variable](), collections.Counter[str]()

    def load(name: str) -> None:
        if (saved := _saved_name(name, readers)) is not None:
            if np.shape(value := readers[saved]()) != variables[name].shape:
                raise UsageError(
                    f"The checkpoint's {saved} is {list(np.shape(value))}, and the model's is"
                    f" {variables[name].shape.as_list()}. Undo the change, or give a new --output_dir."
                )
            variables[name].assign(value)

    def create(make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        variable = make(**arguments)
        name = variable.name.rpartition(":")[0]
        name, counts[name] = f"{name}_{counts[name]}" if counts[name] else name, counts[name] + 1
        variables[name] = variable
        load(name)
        return variable

    def reload() -> None:
        for name in variables:
            load(name)

    with as_in_graphs(training), tf.variable_creator_scope(create):
        yield variables, reload


def _saved_name(name: str, readers: _Readers) -> str | None:
    """In a graph, Keras may put the name of a surrounding layer in front."""
    longer = [each for each in readers if each.endswith(f"/{name}")]
    return name if name in readers else longer[0] if len(longer) == 1 else None


def _log_gradients(gradients: Mapping[str, tf.Tensor | None]) -> None:
    norms = {k: float(tf.linalg.global_norm([v])) for k, v in gradients.items() if v is not None}
    total = number(math.hypot(*norms.values()))
    log.info(f"The gradient of {len(norms):,} variables has the norm {total}.")
    for label, names in [
        ("missing", [name for name in gradients if name not in norms]),
        ("zero", [name for name, norm in norms.items() if norm == 0]),
        ("not finite", [name for name, norm in norms.items() if not np.isfinite(norm)]),
    ]:
        if names:
            log.info(f"It is {label} for {', '.join(names[:8])}{' and more' * bool(names[8:])}.")


def _shapes(values: Mapping[str, Any]) -> str:
    named = {
        k: v
        for name, each in values.items()
        for k, v in (each if isinstance(each, Mapping) else {name: each}).items()
    }
    return ", ".join(
        f"{name} {value.dtype.name} {value.shape}"
        for name, value in named.items()
        if hasattr(value, "shape")
    )
