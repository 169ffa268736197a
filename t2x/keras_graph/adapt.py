"""Makes `adapt` of Keras preprocessing layers work in a graph. Keras runs it only eagerly."""

import concurrent.futures
import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.python.data.ops import dataset_ops

from t2x.estimator.variable_ops import Phase, Phases
from t2x.estimator.wrapping import wrapped
from t2x.keras_graph.initial_values import InitialValues
from t2x.keras_graph.versions import Keras, Layer

_Result = TypeVar("_Result")
_ADAPTABLE = {
    "normalization": "Normalization",
    "discretization": "Discretization",
    "string_lookup": "StringLookup",
    "integer_lookup": "IntegerLookup",
    "text_vectorization": "TextVectorization",
}


def patch_adapt(
    keras: Keras, patches: contextlib.ExitStack, phases: Phases, values: InitialValues
) -> None:
    """Makes `adapt` run on an eager copy of the layer, and copies the result back to the layer."""
    lookups = keras.module("layers.preprocessing.index_lookup")
    adapted_copies: dict[int, Layer] = {}

    def adapt(
        original: Callable[..., Any], layer: Layer, data: object, *args: object, **kwargs: object
    ) -> None:
        config = {k: v for k, v in layer.get_config().items() if k != "vocabulary_size"}
        with phases.entered(Phase.INITIAL), tf.init_scope():
            eager_data = _eager_factory(data, values)

        def learn() -> Callable[[], None]:
            adapted = type(layer).from_config(config)
            adapted.adapt(eager_data(), *args, **kwargs)
            adapted_copies[id(getattr(layer, "_lookup_layer", layer))] = adapted
            return _state_setter(adapted, layer)

        set_state = _eagerly(learn)
        if not keras.is_3:  # Keras 2 changed the class's bases to those for eager execution.
            eager_class = keras.module("engine.base_layer").Layer
            swap = keras.module("utils.version_utils").swap_class
            swap(type(layer), eager_class, keras.layer_class, False)
        with phases.entered(Phase.INITIAL):
            set_state()
        layer._is_adapted = True

    def vocabulary_size(original: Callable[..., Any], layer: Layer) -> int | tf.Tensor:
        # In a graph, Keras returns a tensor, which cannot be used as the size of another layer.
        source: Any = getattr(layer.lookup_table, "_initializer", None)
        if type(source).__name__ == "NullInitializer":  # There is no vocabulary yet.
            return layer._token_start_index()
        size = source._keys.shape.num_elements() if hasattr(source, "_keys") else None
        return original(layer) if size is None else size + layer._token_start_index()

    def vocabulary(
        original: Callable[..., Any], layer: Layer, *args: object, **kwargs: object
    ) -> object:
        # Keras reads the table, which in a graph has no contents yet.
        if id(layer) not in adapted_copies:
            return original(layer, *args, **kwargs)
        return _eagerly(lambda: adapted_copies[id(layer)].get_vocabulary(*args, **kwargs))

    for module, name in _ADAPTABLE.items():
        owner = getattr(keras.module(f"layers.preprocessing.{module}"), name)
        patches.enter_context(wrapped(owner, "adapt", adapt))
    patches.enter_context(wrapped(lookups.IndexLookup, "vocabulary_size", vocabulary_size))
    patches.enter_context(wrapped(lookups.IndexLookup, "get_vocabulary", vocabulary))


def _eagerly(function: Callable[[], _Result]) -> _Result:
    """Calls `function` in a new thread, which is outside every graph."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def _eager_factory(data: Any, values: InitialValues) -> Callable[[], object]:
    """Returns a function that recreates `data` outside its graph."""
    if isinstance(data, tf.data.Dataset):
        graph_def = values.run(data._as_serialized_graph(strip_device_assignment=True))
        return lambda: dataset_ops._VariantDataset(
            tf.raw_ops.DatasetFromGraph(graph_def=graph_def), data.element_spec
        )
    array = values.run(data) if tf.is_symbolic_tensor(data) else data
    return lambda: array


def _state_setter(adapted: Layer, layer: Layer) -> Callable[[], None]:
    """Reads the adapted state of `adapted`, and returns a function that sets it on `layer`."""
    if hasattr(adapted, "get_vocabulary"):
        vocabulary = adapted.get_vocabulary()
        lookup: Layer = getattr(adapted, "_lookup_layer", adapted)
        idf = np.array(lookup.idf_weights) if lookup.output_mode == "tf_idf" else None
        return lambda: layer.set_vocabulary(vocabulary, idf_weights=idf)
    if hasattr(adapted, "bin_boundaries"):
        return lambda: setattr(layer, "bin_boundaries", list(adapted.bin_boundaries))
    weights = adapted.get_weights()
    shape = [
        size if axis in adapted._keep_axis else None for axis, size in enumerate(adapted.mean.shape)
    ]

    def set_statistics() -> None:
        if not layer.built:
            with tf.name_scope(layer.name):
                layer.build(tuple(shape))
        layer.set_weights(weights)

    return set_statistics
