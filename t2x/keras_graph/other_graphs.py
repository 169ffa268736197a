"""Refuses the layers and variables that were created outside the graph that uses them."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from t2x.errors import UsageError
from t2x.keras_graph.versions import Keras, Layer
from t2x.keras_graph.weights import flatten, own_variables

_FIX = (
    "such as at module level, in a class attribute or in a cache. Training, evaluation and decoding"
    " each have a graph of their own, and cannot share it. Create it in the model's build()."
)
_TENSORFLOW_ERRORS = (
    "Attempting to capture an EagerTensor without building a function",
    "must be from the same graph",
)


def check_is_usable(layer: Layer, keras: Keras, graph: tf.Graph) -> None:
    """Checks a layer that the current build of the model did not create.

    A layer without weights may be shared, and an unbuilt one may be copied.

    Raises:
        UsageError: If the layer cannot be called in `graph`.
    """
    # Keras 2 changes a class's bases once a graph has an instance, which breaks earlier instances.
    is_broken = (
        not keras.is_3
        and isinstance(layer, keras.layer_class)
        and not hasattr(layer, "_originally_built_as_v1")
    )
    if is_broken or any(
        not variable._in_graph_mode or variable.graph is not graph
        for each in flatten([layer])
        for variable in own_variables(each)
        if hasattr(variable, "_in_graph_mode")
    ):
        raise UsageError(f"The Keras layer {layer.name} was created outside the model, {_FIX}")


@contextlib.contextmanager
def explaining_other_graphs() -> Iterator[None]:
    """Turns TensorFlow's errors about the tensors of another graph into a `UsageError`."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if not any(text in str(error) for text in _TENSORFLOW_ERRORS):
            raise
        raise UsageError(
            "The model uses a layer, metric, variable or tensor that was created outside the"
            f" model, {_FIX}"
        ) from error
