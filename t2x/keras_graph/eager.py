"""Makes Keras name its layers and default `training` eagerly as it does in a model's graph."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from t2x.estimator.internals import restart_keras_3_names
from t2x.estimator.wrapping import wrapped
from t2x.keras_graph.versions import Keras, Layer, patching_keras


@contextlib.contextmanager
def as_in_graphs(training: bool) -> Iterator[None]:
    """Numbers the block's layers from the start, and gives them `training` unless they are passed it."""

    def call_context(original: Callable[..., Any], layer: Layer) -> Any:
        context = original(layer)
        if context.entry_layer is layer:
            context.training = training
        return context

    def patch(keras: Keras, patches: contextlib.ExitStack) -> None:
        if keras.is_3:
            restart_keras_3_names()
            patches.enter_context(wrapped(keras.layer_class, "_get_call_context", call_context))
        else:
            backend = keras.module("backend")
            backend.reset_uids()
            patches.enter_context(backend.deprecated_internal_learning_phase_scope(int(training)))

    with patching_keras(patch):
        yield
