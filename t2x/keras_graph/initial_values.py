"""Turns the weights that a model is given while it is built into its variables' initializers.

Code such as `layer.set_weights(...)`, `variable.assign(...)` or `model.load_weights(...)` expects
to take effect at once, but a model is built as a graph, before any session exists. Its assignments
therefore run in a scratch session, and the values that they leave become the initial values.
"""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import constant_op, stack
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from t2x.errors import UsageError
from t2x.estimator.variable_ops import (
    Phase,
    Phases,
    is_write,
    name_of,
    upstream,
    variables_written,
)
from t2x.estimator.wrapping import wrapped

_v1 = tf.compat.v1
_LARGE_BYTES = 1 << 14


class InitialValues:
    """Acts as the default session while a model is built, and records the assigned values.

    Args:
        phases: Says which ops are meant to run once.
        initializes: Whether this build's variables may start from their initializers. If not, they
            come from a checkpoint or an earlier build, and large arrays are left out of the graph.
        per_step: Returns the names of the variables whose assignments are never initial values.

    Attributes:
        graph: The graph of the variables.
        executed: The ops that have run in the scratch session.
    """

    def __init__(
        self, phases: Phases, initializes: bool, per_step: Callable[[], Collection[str]]
    ) -> None:
        self._phases, self._initializes, self._per_step = phases, initializes, per_step
        with tf.init_scope():
            self.graph = _v1.get_default_graph()
            here = tf.DeviceSpec.from_string(tf.no_op(name="task").device)
        self._host = here.replace(device_type="CPU", device_index=0).to_string()
        self.executed: set[tf.Operation] = set()
        self._arrays: dict[tf.Tensor, np.ndarray] = {}
        self._initialized: dict[str, tf.Operation] = {}
        self._scratch: tf.compat.v1.Session | None = None
        self._outside_graph = False

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        """Serves as the default session in the block, and sets the initializers at its end."""

        def create(make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
            if _v1.GraphKeys.LOCAL_VARIABLES in (arguments.get("collections") or ()):
                return make(**arguments)
            return self.without_constants(make, **arguments)

        def numpy(original: Callable[..., Any], variable: tf.Variable) -> Any:
            return self.run(variable) if self._is_initial() else original(variable)

        try:
            with (
                stack.default_session(self),
                tf.variable_creator_scope(create),
                # Large arrays as constants could exceed the 2 GB limit of a graph.
                wrapped(constant_op, "_constant_impl", self._constant),
                wrapped(ResourceVariable, "assign", self.assigning),
                # Keras reads weights with `numpy()`, which otherwise works only eagerly.
                wrapped(ResourceVariable, "numpy", numpy),
            ):
                yield
            self._set_initializers()
        finally:
            if self._scratch:
                self._scratch.close()

    def assigning(self, assign: Callable[..., Any], *args: object, **kwargs: object) -> Any:
        """Calls a variable's `assign`, and keeps a large initial value out of the graph."""
        if self._is_initial():
            return self.without_constants(assign, *args, **kwargs)
        return assign(*args, **kwargs)

    def without_constants(
        self, function: Callable[..., Any], *args: object, **kwargs: object
    ) -> Any:
        """Calls `function`. The large arrays that it converts to tensors stay outside the graph."""
        before, self._outside_graph = self._outside_graph, True
        try:
            return function(*args, **kwargs)
        finally:
            self._outside_graph = before

    def run(
        self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None, **unused: object
    ) -> Any:
        """Runs the pending initial assignments, and then acts like `Session.run`."""
        elements = [self.graph.as_graph_element(each) for each in tf.nest.flatten(fetches)]
        feeds = {self.graph.as_graph_element(k): value for k, value in (feed_dict or {}).items()}
        self._run_pending_writes(skip=upstream(map(_op_of, elements)) if feeds else ())
        return tf.nest.pack_sequence_as(fetches, self._execute(elements, feeds))

    def _make_callable_from_options(self, options: Any) -> Callable[..., list[Any]]:
        """Implements the Session method with which Keras 2 evaluates a model's constants."""

        def call(*values: Any, **unused: object) -> list[Any]:
            feeds = dict(zip(options.feed, values, strict=True))
            return self.run([list(options.fetch), list(options.target)], feeds)[0]

        return call

    def _is_initial(self) -> bool:
        return self._phases.current is Phase.INITIAL

    def _constant(
        self,
        original: Callable[..., Any],
        value: Any,
        dtype: tf.DType | None,
        shape: tf.TensorShape | None,
        *rest: object,
        **kwargs: object,
    ) -> tf.Tensor:
        if self._outside_graph and hasattr(value, "nbytes") and value.nbytes >= _LARGE_BYTES:
            sizes = tf.TensorShape(value.shape if shape is None else shape).as_list()
            fits = value.dtype.kind in "biuf" and math.prod(sizes) == value.size
            if fits and not tf.inside_function() and not tf.executing_eagerly():
                kind = tf.as_dtype(dtype or value.dtype).as_numpy_dtype
                return self._array(np.array(value, kind).reshape(sizes))
        return original(value, dtype, shape, *rest, **kwargs)

    def _array(self, value: np.ndarray) -> tf.Tensor:
        """Returns a tensor whose value stays in this process, wherever its variable is placed."""
        graph = self.graph
        with (
            graph._attr_scope(dict.fromkeys({"_class"} & set(graph._attr_scope_map))),
            graph.colocate_with(None, ignore_existing=True),
            graph.device(None),
            graph.device(self._host),
        ):
            if self._initializes:
                # It needs no feed, so any session may run the initializers.
                tensor = _v1.py_func(lambda: value, [], tf.as_dtype(value.dtype), name="given")
                tensor.set_shape(value.shape)
            else:
                tensor = _v1.placeholder(value.dtype, value.shape, name="given")
                self._arrays[tensor] = value
        return tensor

    def _variables(self) -> dict[str, tf.Variable]:
        with self.graph.as_default():
            return {name_of(each): each for each in _v1.global_variables() + _v1.local_variables()}

    def _pending_writes(self) -> list[tf.Operation]:
        """Returns the initial assignments that have not run yet."""
        writes = [op for op in self._phases.ops(Phase.INITIAL) if is_write(op)]
        if not writes or self._phases.graph is not self.graph:
            return []
        updates = tf.nest.flatten(self.graph.get_collection(_v1.GraphKeys.UPDATE_OPS))
        others = {each.initializer for each in self._variables().values()} | self.executed
        others |= upstream(_op_of(self.graph.as_graph_element(each)) for each in updates)
        per_step = set(self._per_step())
        return [
            op
            for op in writes
            if op not in others
            and per_step.isdisjoint(variables_written(op))
            and self._needs_no_feed(op)
        ]

    def _needs_no_feed(self, op: tf.Operation) -> bool:
        """Returns whether `op` needs no feed. One that does belongs to a hook or a saver."""
        needs = [each for each in upstream([op]) if each.type.startswith("Placeholder")]
        return all(each.outputs[0] in self._arrays for each in needs)

    def _run_pending_writes(self, skip: Collection[tf.Operation] = ()) -> None:
        for op in self._pending_writes():
            if op not in skip and op not in self.executed:
                self._execute([op], {})

    def _execute(
        self, elements: list[tf.Tensor | tf.Operation], feeds: Mapping[tf.Tensor, Any]
    ) -> list[Any]:
        """Copies the ops that `elements` depend on into the scratch session, and runs them.

        All copies of one variable share its value.
        """
        ops, variables = upstream(map(_op_of, elements)), self._variables()
        if self._scratch is None:
            config = _v1.ConfigProto(device_count={"GPU": 0})
            config.graph_options.rewrite_options.disable_meta_optimizer = True
            self._scratch = _v1.Session(graph=tf.Graph(), config=config)
        new = [op.name for op in ops if op.name in variables and op.name not in self._initialized]
        for name in sorted(new):
            if name not in self._initialized:
                self._initialized[name] = variables[name].initializer
                self._execute([variables[name].initializer], {})
        copied = _v1.GraphDef(versions=self.graph.graph_def_versions)
        for op in ops:
            node = copied.node.add()
            node.CopyFrom(op.node_def)
            node.device = ""
            node.attr.pop("_class", None)
            if op.type == "VariableV2":
                node.attr["shared_name"].s = op.name.encode()
        if any(value.HasField("func") for node in copied.node for value in node.attr.values()):
            functions = self.graph._functions.values()
            copied.library.function.extend(each.cached_definition for each in functions)
        with self._scratch.graph.as_default() as scratch:
            prefix = scratch.unique_name("copy", mark_as_used=False)
            tf.graph_util.import_graph_def(copied, name=prefix)
        fed = {f"{prefix}/{k.name}": v for k, v in {**self._arrays, **feeds}.items() if k.op in ops}
        self.executed |= ops
        try:
            return self._scratch.run([f"{prefix}/{each.name}" for each in elements], fed)
        except tf.errors.OpError as error:
            cause = error.message.strip().splitlines()[-1]
            raise UsageError(
                f"The initial weights cannot be computed at {elements[0].name}: {cause}. They may"
                " depend on arrays, files and other weights, but not on a batch."
            ) from error

    def _set_initializers(self) -> None:
        with self.graph.as_default():
            local = {name_of(each) for each in _v1.local_variables()}
            step = _v1.train.get_global_step()
        if self._initializes or any(
            local & {*variables_written(op)} for op in self._pending_writes()
        ):
            self._run_pending_writes()
        variables = self._variables()
        given = [
            variables[name]
            for name, initializer in self._initialized.items()
            # A later init_from_checkpoint takes precedence if it replaced the initializer.
            if variables[name].initializer is initializer and variables[name] is not step
            if self._initializes or name in local
        ]
        if not given:
            return
        values = self._execute([self.graph.as_graph_element(each) for each in given], {})
        for variable, value in zip(given, map(np.asarray, values), strict=True):
            with tf.init_scope(), tf.name_scope(f"{name_of(variable)}/Given/"):
                large = value.nbytes >= _LARGE_BYTES and name_of(variable) not in local
                start = (
                    self._array(value) if large else tf.constant(value, variable.dtype.base_dtype)
                )
                with tf.device(variable.device):
                    assigned = (
                        variable.assign(start, read_value=False)
                        if isinstance(variable, ResourceVariable)
                        else variable.assign(start).op
                    )
            variable._initializer_op, variable._initial_value = assigned, start


def _op_of(element: tf.Tensor | tf.Operation) -> tf.Operation:
    return element if isinstance(element, tf.Operation) else element.op
