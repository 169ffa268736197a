"""Builds a model several times in one graph on one set of variables, however it makes them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from t2x.errors import UsageError
from t2x.estimator.internals import fresh_variable_names
from t2x.keras_graph.variables import WEIGHT_OWNER

_Keys = tf.compat.v1.GraphKeys
_PER_BUILD = (_Keys.LOSSES, _Keys.REGULARIZATION_LOSSES, _Keys.UPDATE_OPS, _Keys.SUMMARIES)
_COLLECTION = ("t2x.variable_reuse",)


def is_local(variable_arguments: dict[str, Any]) -> bool:
    """Returns whether a variable creator has been asked for a local variable."""
    return _Keys.LOCAL_VARIABLES in (variable_arguments.get("collections") or ())


class VariableReuse:
    """Hands each later build the variables that the first build made, by name or else in order.

    A later build may leave some out, as evaluation does with a layer that only training calls.
    Local variables are never shared.
    """

    def __init__(self) -> None:
        self._variables: list[tuple[tuple[str, str | None], tf.Variable]] = []
        self._builds = 0
        self._is_suspended = False

    @staticmethod
    def of_graph() -> "VariableReuse":
        """Returns the object that shares the model's variables in the default graph."""
        if not tf.compat.v1.get_collection(_COLLECTION):
            tf.compat.v1.add_to_collection(_COLLECTION, VariableReuse())
        return tf.compat.v1.get_collection(_COLLECTION)[0]

    @property
    def is_rebuild(self) -> bool:
        """Whether the newest build uses the variables of an earlier one."""
        return self._builds > 1

    @contextlib.contextmanager
    def build(self, keep_collections: bool = True) -> Iterator[None]:
        """Surrounds one build, which does not see the losses, updates or summaries of any other.

        Args:
            keep_collections: Whether this build's own stay in the graph's collections afterwards.
        """
        unused, is_first = list(self._variables), not self._builds
        self._builds += 1

        def create(make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
            if self._is_suspended or is_local(arguments):
                return make(**arguments)
            key = WEIGHT_OWNER.get(), arguments.get("name")
            if is_first:
                variable = make(**arguments)
                self._variables.append((key, variable))
                return variable
            index = next((n for n, (made_as, _) in enumerate(unused) if made_as == key), 0)
            known = unused.pop(index)[1] if unused else None
            if known is None or not known.shape.is_compatible_with(arguments.get("shape")):
                raise UsageError(
                    f"The model made a new variable, {arguments.get('name')}, when built a second"
                    " time. It must make the same variables in the same order in each build."
                )
            return known

        collections = [tf.compat.v1.get_collection_ref(key) for key in _PER_BUILD]
        earlier = [list(collection) for collection in collections]
        for collection in collections:
            collection.clear()
        with contextlib.ExitStack() as stack:
            if tf.inside_function():  # An optimizer leaves a loop's body to make its slots.
                with tf.init_scope():
                    stack.enter_context(tf.variable_creator_scope(create))
            stack.enter_context(fresh_variable_names())
            stack.enter_context(tf.variable_creator_scope(create))
            yield
        for collection, before in zip(collections, earlier, strict=True):
            collection[:] = before + (collection if keep_collections else [])

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Lets the block make variables that only this build has, such as an optimizer's."""
        self._is_suspended = True
        try:
            yield
        finally:
            self._is_suspended = False
