"""Lets a model create its variables inside a `tf.function`.

In a graph, TensorFlow marks such variables as not trainable, or leaves them out of the graph's
collections. They are therefore created outside the function, as ordinary variables.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import lift_to_graph
from tensorflow.python.eager.polymorphic_function import polymorphic_function

from t2x.errors import UsageError
from t2x.estimator.wrapping import wrapped

# The priority of `tf.variable_creator_scope`. The creator that a tf.function adds has a lower one.
_USER_PRIORITY = 100


@contextlib.contextmanager
def lifting_variables(model_graph: tf.Graph) -> Iterator[None]:
    """Makes the variables that the block creates inside a `tf.function` ordinary variables.

    Args:
        model_graph: The graph that the model is built in, which may be the body of a loop.

    Raises:
        UsageError: If such a variable's initial value depends on the function's arguments.
    """

    def create(make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        if not _is_in_tf_function(model_graph):
            return make(**arguments)
        if tf.is_symbolic_tensor(arguments.get("initial_value")):
            arguments["initial_value"] = _lifted(arguments["initial_value"], arguments.get("name"))
        with tf.init_scope():
            return make(**{**arguments, "experimental_enable_variable_lifting": False})

    with tf.variable_creator_scope(create):
        yield


@contextlib.contextmanager
def outside_tf_functions(model_graph: tf.Graph) -> Iterator[None]:
    """Keeps the block's ops out of any `tf.function` being traced, which would run them each step."""
    if not _is_in_tf_function(model_graph):
        yield
        return
    inner = tf.compat.v1.get_default_graph()
    with tf.init_scope():
        outer = tf.compat.v1.get_default_graph()
        # The creators that the model's code and t2x have entered still apply.
        before, outer._variable_creator_stack = (
            outer._variable_creator_stack,
            [each for each in inner._variable_creator_stack if each[0] >= _USER_PRIORITY],
        )
        try:
            yield
        finally:
            outer._variable_creator_stack = before


def discarding_traces(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """Calls `function`. Each `tf.function` that it calls is traced anew, and forgets that trace."""

    def call_copy(
        original: Callable[..., Any], traced: Any, *args: object, **kwargs: object
    ) -> Any:
        return original(traced._clone(traced.python_function), *args, **kwargs)

    with wrapped(polymorphic_function.Function, "__call__", call_copy):
        return function(*args, **kwargs)


def _is_in_tf_function(model_graph: tf.Graph) -> bool:
    graph = tf.compat.v1.get_default_graph()
    return graph is not model_graph and any(
        priority < _USER_PRIORITY for priority, _ in graph._variable_creator_stack
    )


def _lifted(value: tf.Tensor, name: str | None) -> tf.Tensor:
    """Copies a tensor of a function, and the ops that it depends on, to the outermost graph."""
    if not value.graph.building_function:
        return value
    with tf.init_scope():
        outer = tf.compat.v1.get_default_graph()
    inputs = {each.op for each in [*value.graph.inputs, *value.graph.internal_captures]}
    try:
        return lift_to_graph.lift_to_graph([value], outer, disallowed_placeholders=inputs)[value]
    except lift_to_graph.UnliftableError as error:
        raise UsageError(
            f"The variable {name or 'Variable'} is created inside a tf.function, from a value that"
            " comes from outside that function. Create it in the model's build()."
        ) from error
