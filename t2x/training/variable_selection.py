"""Selects variables by a regular expression, as for the hparam `frozen_variables`."""

import contextlib
import functools
import re
from collections.abc import Hashable, Sequence

import tensorflow as tf

from t2x.errors import UsageError
from t2x.estimator.internals import checkpoint_name
from t2x.keras_graph.freezing import freezing_layers


def matching(pattern: str, variables: Sequence[tf.Variable], setting: str) -> list[tf.Variable]:
    """Returns the variables in whose checkpoint names `pattern` is found.

    Args:
        pattern: A regular expression. The empty one matches every variable.
        variables: The variables to choose from.
        setting: The flag or hparam that gave the pattern, for messages.

    Raises:
        UsageError: If the pattern is malformed or matches no variable.
    """
    found = [variable for variable in variables if _matches(pattern, variable, setting)]
    if not found:
        names = ", ".join(checkpoint_name(variable) for variable in variables[:5])
        raise UsageError(
            f"{setting}={pattern!r} matches no variable. The first are {names}; --verbose lists all."
        )
    return found


def is_frozen(pattern: str, variable: tf.Variable) -> bool:
    """Returns whether `pattern` is found in the variable's name. An empty one freezes nothing."""
    return bool(pattern) and _matches(pattern, variable, "frozen_variables")


def frozen_references(pattern: str) -> set[Hashable]:
    """Returns `variable.ref()` for each variable of the default graph that `pattern` freezes."""
    if not pattern:
        return set()
    step = tf.compat.v1.train.get_global_step()
    variables = [variable for variable in tf.compat.v1.global_variables() if variable is not step]
    return {variable.ref() for variable in matching(pattern, variables, "frozen_variables")}


def freezing(pattern: str) -> contextlib.AbstractContextManager[None]:
    """Returns a context in which layers whose weights all match `pattern` are not trainable.

    It covers Keras 2, Keras 3 and `tf.compat.v1.layers`. Frozen batch normalization uses its moving
    statistics and does not update them.
    """
    if not pattern:
        return contextlib.nullcontext()
    return freezing_layers(functools.partial(is_frozen, pattern))


def _matches(pattern: str, variable: tf.Variable, setting: str) -> bool:
    try:
        return bool(re.search(pattern, checkpoint_name(variable)))
    except re.error as error:
        raise UsageError(f"{setting}={pattern!r} is not a regular expression: {error}.") from None
