"""Wraps the features of TensorFlow and Keras that t2x needs and that have no public API."""

import contextlib
import functools
import itertools
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import tensorflow as tf
from tensorflow.core.framework import step_stats_pb2
from tensorflow.python.checkpoint import graph_view
from tensorflow.python.client import session, timeline
from tensorflow.python.eager import context
from tensorflow.python.framework import ops, random_seed
from tensorflow.python.ops import embedding_ops, variable_scope
from tensorflow.python.training import session_manager
from tensorflow.python.training.saving import saveable_object_util
from tensorflow.python.util import _pywrap_util_port

from t2x.estimator.bridge import V2
from t2x.estimator.wrapping import replaced, wrapped

_Function = TypeVar("_Function", bound=Callable[..., object])

PartitionedVariable = variable_scope.variables.PartitionedVariable
# Whether the program had already opened a session when it first used t2x's Estimator.
SESSIONS_BEFORE_IMPORT = session._python_session_create_counter.get_cell().value() > 0


def without_autograph(function: _Function) -> _Function:
    """Skips AutoGraph's slow conversion of `function`.

    Unlike `do_not_convert`, this still converts the functions that `function` passes to tf.data.
    """
    autograph = tf.__internal__.autograph
    return autograph.tf_convert(function, autograph.control_status_ctx(), convert_by_default=False)


@contextlib.contextmanager
def fresh_variable_names() -> Iterator[None]:
    """Makes `get_variable` and variable scopes behave in the block as in an empty graph."""
    graph = tf.compat.v1.get_default_graph()
    keys = (variable_scope._VARSTORE_KEY, variable_scope._VARSCOPESTORE_KEY)
    stores = [graph.get_collection_ref(key) for key in keys]
    previous = [list(store) for store in stores]
    for store in stores:
        store.clear()
    try:
        yield
    finally:
        for store, contents in zip(stores, previous, strict=True):
            store[:] = contents


def restart_keras_3_names() -> None:
    """Resets the counters from which Keras 3 names its layers.

    The counters belong to the process, so a second graph would otherwise get other variable names
    than the first, and could not restore its checkpoints.
    """
    if state := sys.modules.get("keras.src.backend.common.global_state"):
        state.set_global_attribute("object_name_uids", None)


@contextlib.contextmanager
def numbered_random_ops() -> Iterator[None]:
    """Gives the n-th unseeded random op that the block creates the op seed n.

    TensorFlow derives that seed from the number of earlier random ops. A model's initial
    weights would then change with the input pipeline or the cluster.
    """
    numbers = itertools.count(1)

    def get_seed(original: Callable[..., object], op_seed: int | None) -> object:
        return original(next(numbers) if op_seed is None else op_seed)

    with wrapped(random_seed, "get_seed", get_seed):
        yield


def function_nodes(graph: tf.Graph) -> Iterator[tf.compat.v1.NodeDef]:
    """Yields the nodes inside a graph's functions: loop bodies, branches and tf.data maps."""
    for function in graph._functions.values():
        yield from function.cached_definition.node_def


def checkpoint_name(variable: tf.Variable) -> str:
    """Returns a variable's name in a checkpoint. The partitions of a variable share one."""
    part = variable._save_slice_info
    return part.full_name if part else variable.op.name


def checkpoint_shape(variable: tf.Variable) -> list[int]:
    """Returns a variable's shape in a checkpoint. For a partition, it is the whole shape."""
    part = variable._save_slice_info
    return [int(size) for size in (part.full_shape if part else variable.shape)]


@contextlib.contextmanager
def contiguous_lookups(tables: list[object]) -> Iterator[None]:
    """Makes embedding lookups in the partitioned `tables` use the "div" strategy.

    A checkpoint stores each partition as a range of rows. The default strategy, "mod", would look
    up other rows than the same model does without partitions.
    """

    def lookup(
        original: Callable[..., tf.Tensor],
        params: object,
        ids: tf.Tensor,
        partition_strategy: str = "mod",
        **rest: object,
    ) -> tf.Tensor:
        is_listed = any(params is table for table in tables)
        return original(params, ids, "div" if is_listed else partition_strategy, **rest)

    with wrapped(embedding_ops, "_embedding_lookup_and_transform", lookup):
        yield


@contextlib.contextmanager
def quick_session_retries(seconds: float) -> Iterator[None]:
    """Makes a worker check every `seconds` whether the chief has initialized the variables.

    TensorFlow waits 30 seconds between checks, and Estimator has no option to change that.
    """
    manager = session_manager.SessionManager
    init = functools.partialmethod(manager.__init__, recovery_wait_secs=seconds)
    # Not `wrapped`, because another thread creates the session.
    with replaced(manager, "__init__", init):
        yield


def as_saver(
    saver: tf.compat.v1.train.Saver | tf.train.Checkpoint | None,
) -> tf.compat.v1.train.Saver | None:
    """Converts a Scaffold's `saver`, which may be a `tf.train.Checkpoint`, as the Scaffold would."""
    if not isinstance(saver, tf.train.Checkpoint):
        return saver
    saveables = graph_view.ObjectGraphView(saver).frozen_saveable_objects()
    return tf.compat.v1.train.Saver(saveables, sharded=True)


def saver_with(
    saver: tf.compat.v1.train.Saver, name: str, variable: tf.Variable
) -> tf.compat.v1.train.Saver:
    """Returns a Saver that writes what `saver` does, and `variable` once more under `name`."""
    entries = saver._var_list
    if not isinstance(entries, dict):
        entries = saveable_object_util.op_list_to_dict(entries, convert_variable_to_tensor=False)
    # A Saver refuses one variable under two names, but accepts a new read of it.
    return tf.compat.v1.train.Saver({**entries, name: variable.value()}, sharded=True)


class SaverHookSettings(NamedTuple):
    """The arguments that a CheckpointSaverHook was made with."""

    prefix: str
    steps: int
    secs: float
    saver: tf.compat.v1.train.Saver | None
    listeners: list[tf.compat.v1.train.CheckpointSaverListener]

    def saves_into(self, folder: str) -> bool:
        """Returns whether the hook's checkpoints lie directly in `folder`."""
        return os.path.realpath(os.path.dirname(self.prefix)) == os.path.realpath(folder)


def saver_hook_settings(hook: tf.compat.v1.train.CheckpointSaverHook) -> SaverHookSettings:
    """Reads a CheckpointSaverHook's arguments, for which it has no properties."""
    saver = hook._saver or (hook._scaffold and hook._scaffold.saver)
    steps, secs = hook._timer._every_steps or 0, hook._timer._every_secs or 0
    return SaverHookSettings(hook._save_path, steps, secs, saver, hook._listeners)


def chrome_trace(step_stats: step_stats_pb2.StepStats) -> str:
    """Returns a traced step as JSON for chrome://tracing and Perfetto."""
    return timeline.Timeline(step_stats).generate_chrome_trace_format()


def debugger_hook() -> tf.compat.v1.train.SessionRunHook:
    """Returns the hook that attaches TensorFlow's command-line debugger."""
    from tensorflow.python.debug.wrappers import hooks

    return hooks.LocalCLIDebugHook(ui_type="readline")


class PlacedRunConfig(V2.RunConfig):
    """A RunConfig whose cluster fields t2x sets.

    Estimator's own RunConfig reads them from TF_CONFIG, and refuses some clusters that t2x can run.
    """

    def _init_distributed_setting_from_environment_var(self, tf_config: dict[str, Any]) -> None:
        super()._init_distributed_setting_from_environment_var({})

    def _place(self, **fields: object) -> None:
        """Sets read-only properties such as `task_type` and `master`."""
        for name, value in fields.items():
            assert hasattr(self, f"_{name}"), name
            setattr(self, f"_{name}", value)


def warm_start_settings(model: Any) -> Any:
    """Returns an Estimator's `WarmStartSettings` or None, for which it has no property."""
    return model._warm_start_settings


@contextlib.contextmanager
def outside_any_graph(seed: int) -> Iterator[None]:
    """Runs the block as if at the top level of a program, with TensorFlow's global seed set."""
    graphs, eager = ops._default_graph_stack, context.context()
    building, earlier_seed = graphs.stack, eager._seed
    graphs.stack = []
    try:
        with context.eager_mode() if context.default_execution_mode else tf.Graph().as_default():
            tf.compat.v1.set_random_seed(seed)
            yield
    finally:
        graphs.stack = building
        eager._set_global_seed(earlier_seed)


def replace_uses(old: tf.Tensor, new: tf.Tensor) -> None:
    """Makes every op that reads `old` read `new` instead."""
    for op in old.consumers():
        for index, tensor in enumerate(op.inputs):
            if tensor is old:
                op._update_input(index, new)


def forward_op(op: tf.Operation) -> tf.Operation | None:
    """Returns the op whose gradient `op` helps to compute, or None if it is not part of a gradient."""
    return op._original_op


def failed_ops(error: tf.errors.OpError) -> list[tf.Operation]:
    """Returns the op that failed in a session, after any calls, loops and branches around it."""
    frames = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    session = next((each for each in frames if isinstance(each, tf.compat.v1.Session)), None)
    # Inlining puts the caller's name in front of an op's, or loses the name of its function.
    named = re.search(r"\{\{node (\S+?)\}\}", error.message)
    function = re.search(r"function_node (\w+)", f"{error.__context__} {error.message}")

    def search(graph: tf.Graph, is_wanted: bool) -> list[tf.Operation]:
        for op in graph.get_operations():
            if is_wanted and named and f"/{named[1]}".endswith(f"/{op.name}"):
                return [op]
            for name in filter(None, (each.func.name for each in op.node_def.attr.values())):
                inner = getattr(graph._get_function(name), "graph", None)
                is_named = not function or function[1].startswith(name)
                if inner and (found := search(inner, is_named)):
                    return [op, *found]
        return []

    return [error.op] if error.op else search(session.graph, False) if session else []


def uses_onednn() -> bool:
    """Returns whether TensorFlow hands its ops to oneDNN in this process."""
    return _pywrap_util_port.IsMklEnabled()
