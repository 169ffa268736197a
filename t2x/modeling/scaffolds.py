"""Reads a model_fn's Scaffold, for the parts of t2x that save and restore in Estimator's place.

- `init_op`, `init_feed_dict` and `init_fn` are used when a new run starts, and never after a
  checkpoint is restored.
- `local_init_op` runs in training, before each evaluation and decoding, and when an export is
  loaded. `--live_eval_steps` refuses one that assigns to a global variable.
- `local_init_feed_dict` is fed in training, evaluation and decoding. An export refuses it.
- `ready_op` and `ready_for_local_init_op` are checked in training, evaluation and decoding.
- `summary_op` is written instead of the graph's summaries.
- `saver`, a `Saver` or a `tf.train.Checkpoint`, is used to save, restore and export. Its
  `max_to_keep` applies unless you change `--keep_checkpoint_max`. t2x refuses a saver that omits
  the global step or has `write_version=V1`, and any saver if the hparam `ema_decay` is set.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import tensorflow as tf

from t2x import estimator
from t2x.errors import UsageError
from t2x.estimator.internals import as_saver, checkpoint_name, saver_hook_settings
from t2x.estimator.types import EstimatorSpec, Hook, Saver

_v1 = tf.compat.v1
# An op, a tensor or the name of one, or a list of those.
_Fetches: TypeAlias = tf.Operation | tf.Tensor | str | Sequence[tf.Operation | tf.Tensor | str]
_COLLECTION = ("t2x.training_requests",)
_COLLECTION_OF_FIELD = {
    "ready_op": _v1.GraphKeys.READY_OP,
    "ready_for_local_init_op": _v1.GraphKeys.READY_FOR_LOCAL_INIT_OP,
    "local_init_op": _v1.GraphKeys.LOCAL_INIT_OP,
    "summary_op": _v1.GraphKeys.SUMMARY_OP,
    "saver": _v1.GraphKeys.SAVERS,
}


def scaffold_field(
    scaffold: tf.compat.v1.train.Scaffold, name: str
) -> Saver | tf.Tensor | tf.Operation | None:
    """Returns a field that the model set, in its Scaffold or in the field's graph collection."""
    value = getattr(scaffold, name)
    if value is None:
        value = next(iter(_v1.get_collection(_COLLECTION_OF_FIELD[name])), None)
    return value


@dataclass
class TrainingRequests:
    """What a training spec asks of the hooks that write checkpoints and summaries.

    Attributes:
        saver: The model's own saver, if it has one.
        summaries: The model's summary ops, without the one that Estimator adds for the loss.
        saver_hooks: The model's CheckpointSaverHooks that save into the run directory.
    """

    saver: Saver | None = None
    summaries: list[tf.Tensor] = field(default_factory=list)
    saver_hooks: list[tf.compat.v1.train.CheckpointSaverHook] = field(default_factory=list)

    @staticmethod
    def of_spec(spec: EstimatorSpec) -> "TrainingRequests":
        """Reads the requests from a training spec and from the default graph's collections."""
        saver, summary = (scaffold_field(spec.scaffold, name) for name in ("saver", "summary_op"))
        summaries = _v1.get_collection(_v1.GraphKeys.SUMMARIES) if summary is None else summary
        return TrainingRequests(as_saver(saver), tf.nest.flatten(summaries))

    @staticmethod
    def of_graph() -> "TrainingRequests":
        """Returns the requests that were stored in the default graph."""
        return next(iter(_v1.get_collection(_COLLECTION)), TrainingRequests())

    def add_to_graph(self) -> None:
        """Stores the requests in the default graph, where the hooks look for them."""
        _v1.add_to_collection(_COLLECTION, self)


def without_saver_hooks(spec: EstimatorSpec, model_dir: str) -> EstimatorSpec:
    """Moves a spec's CheckpointSaverHooks for the run directory into the `TrainingRequests`.

    Their checkpoints would lack the position in the data, and they would delete t2x's. t2x saves on
    their schedules instead.
    """
    remaining = {}
    for name in ("training_hooks", "training_chief_hooks"):
        savers, remaining[name] = split_saver_hooks(getattr(spec, name), model_dir)
        TrainingRequests.of_graph().saver_hooks += savers
    return spec._replace(**remaining)


def split_saver_hooks(hooks: Sequence[Hook], model_dir: str) -> tuple[list[Hook], list[Hook]]:
    """Separates the CheckpointSaverHooks that save into `model_dir` from all other hooks."""
    taken = [
        hook
        for hook in hooks
        if isinstance(hook, estimator.CheckpointSaverHook)
        and saver_hook_settings(hook).saves_into(model_dir)
    ]
    return taken, [hook for hook in hooks if hook not in taken]


def ancestors(fetches: _Fetches) -> set[tf.Operation]:
    """Returns every op of the default graph that runs when `fetches` are fetched."""
    elements = map(_v1.get_default_graph().as_graph_element, tf.nest.flatten(fetches))
    waiting = [each.op if isinstance(each, tf.Tensor) else each for each in elements]
    seen = set(waiting)
    while waiting:
        op = waiting.pop()
        new = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - seen
        seen |= new
        waiting += new
    return seen


def assignments(fetches: _Fetches) -> list[tuple[tf.Variable, tf.Operation]]:
    """Returns each global variable that fetching `fetches` assigns to, with the op that does it."""
    variables = {variable.op: variable for variable in _v1.global_variables()}
    return [
        (variables[op.inputs[0].op], op)
        for op in ancestors(fetches)
        if ("Assign" in op.type or "Scatter" in op.type) and op.inputs[0].op in variables
    ]


def restored_names(saver: Saver) -> dict[str, str]:
    """Maps the op name of each variable that `saver` restores to its name in a checkpoint."""
    saver.build()
    if saver.saver_def.version == _v1.train.SaverDef.V1:
        raise UsageError("t2x cannot use a Saver with write_version=V1. Leave that argument out.")
    names = {}
    for variable, assignment in assignments(saver.saver_def.restore_op_name):
        value = assignment.inputs[1]
        while value.op.type != "RestoreV2" and value.op.inputs:
            value = value.op.inputs[0]
        if value.op.type == "RestoreV2":
            listed = tf.get_static_value(value.op.inputs[1])
            names[variable.op.name] = listed[value.value_index].decode()
    return names


@contextlib.contextmanager
def only_variables_saved_by_name(saver: Saver | None) -> Iterator[None]:
    """Hides the global variables that `saver` renames or leaves out, so no check looks for them."""
    variables = _v1.get_collection_ref(_v1.GraphKeys.GLOBAL_VARIABLES)
    everything = list(variables)
    if saver:
        names = restored_names(saver)
        variables[:] = [
            each for each in everything if names.get(each.op.name) == checkpoint_name(each)
        ]
    try:
        yield
    finally:
        variables[:] = everything
