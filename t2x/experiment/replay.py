"""Trains again from the last checkpoint, to find the op that first gave a NaN or an infinity."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import tensorflow as tf

from t2x.data.pipeline.stream import Position, Stream
from t2x.estimator.internals import forward_op
from t2x.estimator.variable_ops import upstream
from t2x.experiment.inputs import TrainInput
from t2x.experiment.run_config import RunConfig
from t2x.modeling.model import CARRIED
from t2x.modeling.model_errors import origin
from t2x.modeling.model_fn import BaseModelFn
from t2x.modeling.scaffolds import scaffold_field
from t2x.run_dir.checkpoints import Checkpoints
from t2x.run_dir.saver import Saver
from t2x.system.console import log
from t2x.training.step_outputs import StepFetches, StepOutputs

USUAL_ADVICE = "Lower the learning rate, or set the hparam clip_grad_norm."

_v1 = tf.compat.v1
_UPDATES = re.compile(r"(Resource)?(Sparse)?Apply\w+|Assign\w*|ResourceScatter\w+")
_INFINITE, _NAN = 1, 2
# For each tensor that is not finite: which of the two it has, and its shape.
_Faults = dict[tf.Operation, tuple[int, list[int]]]


def replay(model_fn: BaseModelFn, config: RunConfig, input_fn: TrainInput, step: int) -> str:
    """Returns what caused the failure at `step`, or "" if it does not happen again."""
    checkpoint = Checkpoints(Path(config.model_dir)).newest()
    if checkpoint is None:
        return ""
    log.info(f"Replaying the steps from {checkpoint.step} to {step}, to find the cause.")
    one_step = dataclasses.replace(model_fn.train_step, iterations_per_loop=1)
    position = Position(*checkpoint.notes().get("position", (0, 0)))
    with tf.Graph().as_default(), _v1.Session(config=config.session_config) as session:
        _v1.set_random_seed(model_fn.seed)
        _v1.train.create_global_step()
        batch = dataclasses.replace(input_fn, position=position)()
        spec = dataclasses.replace(model_fn, train_step=one_step)(*batch, "train", config)
        if scaffold_field(spec.scaffold, "saver") or spec.training_hooks:
            return ""  # The step may depend on what these do.
        fetches, stream = StepFetches.required(), Stream.of_graph()
        ops = upstream([fetches.packed.op])
        watched = [each for op in ops for each in op.outputs if _can_watch(each)]
        states = tf.stack(list(map(_state, watched)))
        Saver().restore(session, str(checkpoint.prefix))
        session.run(_v1.train.Scaffold.default_local_init_op())
        if stream:
            session.run(stream.initializer)
        if checkpoint.file("npz").exists():
            with np.load(checkpoint.file("npz"), allow_pickle=False) as saved:
                for each in _v1.get_collection(CARRIED):
                    session.run(each.initializer, {each.initializer.inputs[1]: saved[each.op.name]})
        shapes = [tf.shape(each) for each in watched]
        loss = (
            StepOutputs.unpack(list(fetches.packed.op.inputs), fetches.names)
            .totals.means["loss"]
            .total
        )
        updates = [op for op in ops if _UPDATES.fullmatch(op.type)]
        for _ in range(checkpoint.step, step):
            packed, found, sizes = session.run([fetches.packed, states, shapes])
            faults = {
                each.op: (state, size.tolist())
                for each, state, size in zip(watched, found, sizes, strict=True)
                if state
            }
            outputs = StepOutputs.unpack(packed, fetches.names)
            if not np.isfinite(outputs.totals.means["loss"].total):
                return _explained([loss.op], faults, int(outputs.global_step))
            # With float16, a step whose gradient overflows is skipped.
            starts = [each.op for op in updates for each in op.inputs if each.op in faults]
            if starts and model_fn.hparams.precision != "float16":
                return _explained(starts, faults, int(outputs.global_step))
    return ""


def _can_watch(tensor: tf.Tensor) -> bool:
    is_float = tensor.dtype.is_floating and bool(tensor.consumers())
    return is_float and tensor.graph.is_fetchable(tensor.op)


def _state(tensor: tf.Tensor) -> tf.Tensor:
    has_nan, has_infinity = (
        tf.reduce_any(test(tensor)) for test in (tf.math.is_nan, tf.math.is_inf)
    )
    return tf.where(has_nan, _NAN, tf.where(has_infinity, _INFINITE, 0))


def _explained(starts: list[tf.Operation], faults: _Faults, step: int) -> str:
    """Follows the fault upstream, since a NaN that is masked before the loss does no harm."""

    def source(candidates: list[tf.Operation]) -> tf.Operation:
        order = {op: n for n, op in enumerate(candidates[0].graph.get_operations())}
        op = max(candidates, key=lambda each: (faults[each][0], -order[each]))
        while same := [
            each.op for each in op.inputs if faults.get(each.op, (0,))[0] == faults[op][0]
        ]:
            op = min(same, key=order.__getitem__)
        return op

    def described(op: tf.Operation) -> list[str]:
        (state, shape), forward = faults[op], forward_op(op)
        what = f"the first {'NaN' if state == _NAN else 'infinity'}, in a tensor of shape {shape},"
        if op.type.startswith("IteratorGetNext"):
            return [f"At step {step}, {what} is in the batch itself. Correct the data."]
        if op.type == "ReadVariableOp" or op.type.startswith("Variable"):
            return [f"At step {step}, {what} is in the weights. {USUAL_ADVICE}"]
        maker = f"the gradient of {forward.type}" if forward else op.type
        return [f"At step {step}, {what} came from {maker}:", *origin(op)]

    first = source([op for op in starts if op in faults])
    lines = described(first)
    if overflowed := [each.op for each in first.inputs if each.op in faults]:
        lines += described(source(overflowed))
    is_overflow = faults[first][0] == _INFINITE or overflowed
    return "\n".join(
        [*lines, *[f"If training has diverged: {USUAL_ADVICE.lower()}"] * bool(is_overflow)]
    )
