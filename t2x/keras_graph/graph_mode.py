"""Makes Keras behave in an Estimator's graph as it does eagerly, under `Model.fit`."""

import contextlib
import types
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from t2x.estimator.internals import restart_keras_3_names
from t2x.estimator.variable_ops import Phase, Phases
from t2x.estimator.wrapping import replaced, wrapped
from t2x.keras_graph.adapt import patch_adapt
from t2x.keras_graph.initial_values import InitialValues
from t2x.keras_graph.tf_functions import discarding_traces, outside_tf_functions
from t2x.keras_graph.versions import Keras, Layer

_Wrapper = Callable[..., Any]


class GraphMode:
    """Patches how Keras builds layers, loads weights, draws seeds and defaults `training`.

    Args:
        mode: "train", "eval" or "infer".
        phases: Records when Keras builds a layer or loads weights.
        values: Receives the weights that are given to layers.
        seed: Returns a new stateless seed. It replaces the global seed generator of Keras 3.
    """

    def __init__(
        self, mode: str, phases: Phases, values: InitialValues, seed: Callable[[], tf.Tensor]
    ) -> None:
        self._mode, self._phases, self._values, self._seed = mode, phases, values, seed
        self._learning_phases: list[Callable[[int], Any]] = []

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        """Marks the block as the model's `build`, whose ops run once and are not training ops."""
        with self._phases.entered(Phase.INITIAL), contextlib.ExitStack() as scopes:
            for learning_phase in self._learning_phases:
                scopes.enter_context(learning_phase(0))
            yield

    def patch(self, keras: Keras, patches: contextlib.ExitStack) -> None:
        """Enters the patches of one Keras on `patches`."""

        def wrap(owner: object, name: str, wrapper: _Wrapper) -> None:
            patches.enter_context(wrapped(owner, name, wrapper))

        layer = keras.layer_class
        # The assignments that these make must run once, not at every step.
        for name in ("_maybe_build", "set_weights", "get_weights"):
            wrap(layer, name, self._in_initial_phase)
        model = keras.module("models.model" if keras.is_3 else "engine.training").Model
        wrap(model, "load_weights", self._in_initial_phase)
        wrap(keras.module("saving.saving_lib"), "load_model", self._load_model)
        patch_adapt(keras, patches, self._phases, self._values)
        (self._patch_keras_3 if keras.is_3 else self._patch_keras_2)(keras, patches, wrap)

    def _patch_keras_2(self, keras: Keras, patches: contextlib.ExitStack, wrap: _Wrapper) -> None:
        backend, layer = keras.module("backend"), keras.layer_class
        wrap(layer, "add_metric", _add_metric)
        wrap(keras.module("saving.legacy.save"), "load_model", self._load_model)
        # In a graph, Keras 2 does not pass `trainable` on to sublayers that are kept in a list.
        patches.enter_context(replaced(layer, "trainable", layer.trainable.setter(_set_trainable)))
        # The Estimator's Scaffold initializes the variables, so Keras must not.
        patches.enter_context(replaced(backend, "_MANUAL_VAR_INIT", True))
        # A layer that is called without `training` follows the mode.
        wrap(backend, "global_learning_phase_is_set", lambda _: True)
        self._learning_phases.append(backend.deprecated_internal_learning_phase_scope)
        patches.enter_context(self._learning_phases[-1](int(self._mode == "train")))
        # Each build in a graph numbers its layers from the same start.
        numbers = backend.get_default_graph_uid_map()
        patches.callback(numbers.update, dict(numbers))
        patches.callback(numbers.clear)

    def _patch_keras_3(self, keras: Keras, patches: contextlib.ExitStack, wrap: _Wrapper) -> None:
        variable, seeds = keras.module("backend").Variable, keras.module("random.seed_generator")
        # A layer that is called without `training` follows the mode.
        wrap(keras.layer_class, "_get_call_context", self._call_context)
        # Large initial values stay out of the graph.
        wrap(variable, "assign", self._values.assigning)
        wrap(
            keras.module("legacy.saving.legacy_h5_format"), "load_model_from_hdf5", self._load_model
        )
        # Keras infers shapes with stand-ins for the weights. A tf.function would keep that trace,
        # and run it for real batches too.
        wrap(keras.module("backend"), "compute_output_spec", discarding_traces)

        def next_seed(ordered: bool = True) -> tf.Tensor:
            return tf.random.stateless_uniform([2], self._seed(), 0, tf.int32.max, tf.int32)

        # Keras's own global generator has a variable in whichever graph used it first.
        wrap(seeds, "global_seed_generator", lambda _: types.SimpleNamespace(next=next_seed))
        restart_keras_3_names()

    def _call_context(self, original: _Wrapper, layer: Layer) -> Any:
        context = original(layer)
        if context.entry_layer is layer and self._phases.current is Phase.STEP:
            context.training = self._mode == "train"
        return context

    def _in_initial_phase(self, original: _Wrapper, *args: object, **kwargs: object) -> Any:
        with self._phases.entered(Phase.INITIAL), outside_tf_functions(self._phases.graph):
            return original(*args, **kwargs)

    def _load_model(self, original: _Wrapper, *args: object, **kwargs: object) -> Any:
        # t2x creates the optimizer, so the saved one and its variables are left out.
        return self._in_initial_phase(original, *args, **{**kwargs, "compile": False})


def _set_trainable(layer: Layer, value: bool) -> None:
    for each in layer._flatten_layers():
        each._trainable = value


def _add_metric(
    original: _Wrapper, layer: Layer, value: Any, name: str | None = None, **kwargs: object
) -> None:
    """Gives `add_metric` the signature and the default that it has outside a graph."""
    aggregation = None if hasattr(value, "_metric_obj") else "mean"
    original(layer, value, aggregation=kwargs.get("aggregation") or aggregation, name=name)
