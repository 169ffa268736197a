"""Gives code in an Estimator's graph the meaning that it has in TensorFlow 2."""

import contextlib
import contextvars
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import random_seed
from tensorflow.python.ops import gen_random_ops
from tensorflow.python.util import tf_should_use

from t2x.estimator.variable_ops import ordered_control_flow
from t2x.estimator.wrapping import replaced, wrapped

Seeds = Callable[[], tf.Tensor]

# These compare tensors by identity in a graph, as in `tensor in a_list`.
_IDENTITY_USERS = {"tensorflow", "tensorflow_estimator", "tf_keras", "keras", "t2x"}
_EFFECTS = ("PrintV2", "Assert", "CheckNumerics")
_raw = tf.raw_ops
# The source of seeds for the model that is being built, and its graph, which may be a loop's body.
_building: contextvars.ContextVar[tuple[Seeds, tf.Graph]] = contextvars.ContextVar("building")


@contextlib.contextmanager
def elementwise_equality() -> Iterator[None]:
    """Makes `==` and `!=` compare the elements of tensors and variables, outside TensorFlow itself."""

    def compare(function: Callable[..., Any], original: Any, left: Any, right: Any) -> Any:
        package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
        if right is None or package in _IDENTITY_USERS or package in sys.stdlib_module_names:
            return original(left, right)
        return function(left, right)

    with contextlib.ExitStack() as patches:
        for kind in (tf.Tensor, tf.Variable):
            for name, function in [("__eq__", tf.equal), ("__ne__", tf.not_equal)]:
                patches.enter_context(wrapped(kind, name, functools.partial(compare, function)))
        yield


@contextlib.contextmanager
def kept_effects() -> Iterator[None]:
    """Sends `tf.summary`'s values to the run's events. Without a writer they would be dropped.

    Branches and loops then run all their stateful ops in program order. TensorFlow does not complain
    of an unused assertion, since `effects` finds those.
    """

    def record(function: Callable[..., object], name: str, data: Any, *_: Any, **__: Any) -> bool:
        if not tf.inside_function():
            function(name, data)
        return not tf.inside_function()

    with contextlib.ExitStack() as patches:
        patches.enter_context(ordered_control_flow())
        patches.enter_context(replaced(tf_should_use, "_add_should_use_warning", lambda x, **_: x))
        for name in ("scalar", "histogram", "image", "text"):
            as_v1 = functools.partial(record, getattr(tf.compat.v1.summary, name))
            patches.enter_context(replaced(tf.summary, name, as_v1))
        yield


def effects(ops: Iterable[tf.Operation]) -> list[tf.Operation]:
    """Returns the prints and assertions among some ops, which a graph runs only if asked to."""

    def has_effect(graph: tf.Graph, node: tf.compat.v1.NodeDef) -> bool:
        called = (
            graph._get_function(each.func.name) for each in node.attr.values() if each.func.name
        )
        inner = (n for function in called if function for n in function.cached_definition.node_def)
        return node.op in _EFFECTS or any(has_effect(graph, each) for each in inner)

    stateful = (op for op in ops if op._is_stateful and op._control_flow_context is None)
    return [
        op for op in stateful if "Variable" not in op.type and has_effect(op.graph, op.node_def)
    ]


@contextlib.contextmanager
def repeatable_randomness(seeds: Callable[[], Seeds | None]) -> Iterator[None]:
    """Replaces each stateful random op with its stateless twin, so that a run resumes exactly.

    Args:
        seeds: Returns the source of int64 seeds of shape `[2]` for an op that is made now, or None
            to leave the op as it is. The ops of variables' initializers are always left.
    """
    depth, op_seed, home = 0, None, tf.compat.v1.get_default_graph()

    def create(make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        nonlocal depth
        depth += 1
        try:
            return make(**arguments)
        finally:
            depth -= 1

    def get_seed(original: Callable[..., object], given: int | None) -> object:
        nonlocal op_seed
        op_seed = given
        return original(given)

    def draw(twin: Callable[..., Any], original: Any, *args: Any, **kwargs: Any) -> Any:
        graph = tf.compat.v1.get_default_graph()
        source = None if depth or not _is_countable(graph, home) else seeds()
        if source is None:
            return original(*args, **kwargs)
        seed = _seed_in(graph, source, home)
        if op_seed is not None:  # Ops with the same seed of their own draw the same numbers.
            seed = tf.stack([seed[0] // 2**20 * 2**20 + 2**19 + op_seed % 2**19, seed[1]])
        return twin(seed, *args, **{k: v for k, v in kwargs.items() if not k.startswith("seed")})

    token = _building.set((lambda: (seeds() or counted_seeds(0, 0))(), home))
    with contextlib.ExitStack() as patches:
        patches.callback(_building.reset, token)
        patches.enter_context(tf.variable_creator_scope(create))
        patches.enter_context(wrapped(random_seed, "get_seed", get_seed))
        for name, twin in _TWINS.items():
            patches.enter_context(wrapped(gen_random_ops, name, functools.partial(draw, twin)))
        yield


def _is_countable(graph: tf.Graph, home: tf.Graph) -> bool:
    """Returns whether an op's runs can be told apart, which those in tf.data or a v1 loop cannot."""
    if graph._get_control_flow_context() and graph._get_control_flow_context().GetWhileContext():
        return False
    if graph is home or not graph.building_function:
        return graph is home
    return not graph.name.startswith("Dataset") and _is_countable(graph.outer_graph, home)


def _seed_in(graph: tf.Graph, source: Seeds, home: tf.Graph) -> tf.Tensor:
    """Returns a seed that differs for each iteration of a loop and for each call of a function."""
    kind = type(graph).__name__
    if not graph.building_function or graph is home:
        return source()
    if kind.startswith(("While", "Cond")):
        with graph.outer_graph.as_default():
            seed = _seed_in(graph.outer_graph, source, home)
        if kind != "WhileBodyFuncGraph":
            return seed
        counter = tf.cast(graph.get_operations()[0].outputs[0], tf.int64)
        return tf.stack([seed[0], seed[1] * 1_000_003 + (counter + 1) * 2**40])

    def at_each_call() -> tf.Tensor:
        # A tf.function keeps its trace, so this asks whichever model is being built at the time.
        return _seed_in(tf.compat.v1.get_default_graph(), *_building.get((source, home)))

    key = object()
    seed = graph.capture_call_time_value(at_each_call, tf.TensorSpec([2], tf.int64), key)
    graph.function_captures.by_ref_external[key] = at_each_call  # TensorFlow's refuses a v1 graph.
    return seed


def _shuffled(seed: tf.Tensor, value: Any, name: str | None = None) -> tf.Tensor:
    order = tf.argsort(tf.random.stateless_uniform(tf.shape(value)[:1], seed, dtype=tf.float64))
    return tf.gather(value, order, name=name)


def _with_shape_of(parameter: Any, shape: Any) -> tf.Tensor:
    return tf.concat([tf.cast(shape, tf.int32), tf.shape(parameter)], 0)


_TWINS: dict[str, Callable[..., tf.Tensor]] = {
    "random_uniform": lambda seed, shape, dtype, name=None: tf.random.stateless_uniform(
        shape, seed, dtype=dtype, name=name
    ),
    "random_uniform_int": lambda seed, shape, low, high, name=None: tf.random.stateless_uniform(
        shape, seed, low, high, low.dtype, name
    ),
    "random_standard_normal": lambda seed, shape, dtype, name=None: tf.random.stateless_normal(
        shape, seed, dtype=dtype, name=name
    ),
    "truncated_normal": lambda seed, shape, dtype, name=None: tf.random.stateless_truncated_normal(
        shape, seed, dtype=dtype, name=name
    ),
    "multinomial": lambda seed, logits, count, output_dtype=None: tf.random.stateless_categorical(
        logits, count, seed, output_dtype or tf.int64
    ),
    "random_gamma": lambda seed, shape, alpha: _raw.StatelessRandomGammaV2(
        shape=_with_shape_of(alpha, shape), seed=seed, alpha=alpha
    ),
    "random_poisson_v2": lambda seed, shape, rate, dtype: _raw.StatelessRandomPoisson(
        shape=_with_shape_of(rate, shape), seed=seed, lam=rate, dtype=dtype
    ),
    "random_shuffle": _shuffled,
}


def counted_seeds(first: int, second: tf.Tensor | int) -> Seeds:
    """Returns a source of the seeds `[first + n, second]`, for n from 0."""
    numbers = itertools.count(first)
    return lambda: tf.stack([tf.constant(next(numbers), tf.int64), tf.cast(second, tf.int64)])
