"""Collects the losses, updates, metrics and weights of a model's Keras layers.

`Model.fit` finds these by walking one Keras model. A t2x model may keep its layers anywhere, so
this module patches Keras while the model is built, and records each layer that is created or
called.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from t2x.errors import UsageError
from t2x.estimator.variable_ops import Phase, Phases, upstream
from t2x.estimator.wrapping import wrapped
from t2x.keras_graph.graph_mode import GraphMode
from t2x.keras_graph.initial_values import InitialValues
from t2x.keras_graph.names import Origins
from t2x.keras_graph.other_graphs import check_is_usable, explaining_other_graphs
from t2x.keras_graph.precision import set_mixed_policy, to_float32
from t2x.keras_graph.tf_functions import lifting_variables
from t2x.keras_graph.variables import KerasVariables
from t2x.keras_graph.versions import (
    Keras,
    Layer,
    is_keras_3,
    own_weights,
    patching_keras,
    sublayers,
)
from t2x.keras_graph.weights import (
    flatten,
    is_keras_style,
    is_metric,
    own_weight_names,
    weight_name,
    weight_names,
)

_Wrapper = Callable[..., Any]


class KerasLayers:
    """Records the Keras layers that one build of a model creates and calls.

    Args:
        mode: "train", "eval" or "infer".
        phases: Records when Keras builds a layer or calls one on placeholders.
        values: Receives the weights that are given to layers.
        seed: Returns a new stateless seed. It replaces the global seed generator of Keras 3.
        shares_variables: Whether an earlier build in this graph has made the variables.
        dtype: The type that the layers compute in. Their weights and outputs are always float32.

    Attributes:
        variables: The variables of metrics, seed generators and stateful RNNs.
        origins: Where in the model's code each layer was created.
        updates: The ops that layers have given to `add_update` for this batch.
    """

    def __init__(
        self,
        mode: str,
        phases: Phases,
        values: InitialValues,
        seed: Callable[[], tf.Tensor],
        shares_variables: bool,
        dtype: tf.DType = tf.float32,
    ) -> None:
        self._dtype = dtype
        self._mode, self._phases, self._graph, self._depth = mode, phases, values.graph, 0
        self._graph_mode = GraphMode(mode, phases, values, seed)
        self.variables = KerasVariables(mode, phases, values, shares_variables)
        self.origins = Origins()
        self.updates: list[tf.Operation] = []
        self._made: dict[int, Layer] = {}
        self._called: dict[int, Layer] = {}
        self._added_losses: list[tuple[Layer, tf.Tensor]] = []
        self._read_losses: list[tuple[Layer, list[tf.Tensor]]] = []
        self._placeholders: set[tf.Operation] = set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Patches Keras and records its layers until the block ends."""
        with (
            explaining_other_graphs(),
            patching_keras(self._patch),
            lifting_variables(self._phases.graph),
            tf.variable_creator_scope(self.variables.create),
            tf.variable_creator_scope(self.origins.create_variable),
        ):
            yield

    def building(self) -> contextlib.AbstractContextManager[None]:
        """Marks the block as the model's `build`, whose ops run once and are not training ops."""
        return self._graph_mode.building()

    def select(self, attributes: Iterable[object], used: set[str]) -> list[Layer]:
        """Returns the outermost layers that belong to the model.

        Args:
            attributes: The values of the model's attributes.
            used: The names of the variables that this batch's ops use.

        Returns:
            The layers that were called, that are attributes or that have a weight in use.
        """
        found = {**self._called, **{id(v): v for v in attributes if id(v) in self._made}}
        found |= {
            key: v for key, v in self._made.items() if not used.isdisjoint(own_weight_names(v))
        }
        inner = {id(each) for layer in found.values() for each in flatten(sublayers(layer))}
        return [layer for key, layer in found.items() if key not in inner]

    def frozen(self, layers: list[Layer]) -> set[str]:
        """Returns the names of the variables of `layers` that `Model.fit` would not train."""
        trained: set[str] = set()
        pending = list(layers)
        while pending:
            if (layer := pending.pop()).trainable:
                trained |= {weight_name(each) for each in own_weights(layer)[0] if each.trainable}
                pending += sublayers(layer)
        return (weight_names(layers) - trained) | self.variables.states

    def losses(self, layers: list[Layer], loss: tf.Tensor) -> list[tf.Tensor]:
        """Returns the regularization losses of `layers` that `loss` does not already include."""
        loss_inputs = upstream([loss.op], control=False) if self._read_losses else set()
        taken = [
            layer for layer, read in self._read_losses if any(t.op in loss_inputs for t in read)
        ]
        counted = {id(layer) for layer in flatten(taken)}
        losses = [tensor for layer, tensor in self._added_losses if id(layer) not in counted]
        seen = self.frozen(layers) | weight_names(taken)
        for layer in flatten(layers):
            if is_keras_3(layer):
                for weight in own_weights(layer)[0]:
                    if weight.regularizer is not None and weight_name(weight) not in seen:
                        seen.add(weight_name(weight))
                        losses.append(weight.regularizer(weight))
            elif id(layer) not in counted and is_keras_style(layer):
                losses += [regularizer() for regularizer in layer._callable_losses]
        return [each for each in losses if each is not None]

    def _patch(self, keras: Keras, patches: contextlib.ExitStack) -> None:
        def wrap(owner: object, name: str, wrapper: _Wrapper) -> None:
            patches.enter_context(wrapped(owner, name, wrapper))

        layer = keras.layer_class
        # Keras has no list of the layers, weights and losses that a piece of code has created.
        wrap(layer, "__init__", self._init)
        wrap(layer, "__call__", functools.partial(self._call, keras))
        wrap(layer, "add_loss", self._add_loss)
        wrap(layer, "losses", self._losses)
        if not keras.is_3:
            # Calls on `keras.Input` placeholders only infer shapes, so their updates must never run.
            wrap(keras.module("backend"), "placeholder", self._placeholder)
            wrap(layer, "add_update", self._add_update)
            eager_layer = keras.module("engine.base_layer").Layer
            wrap(eager_layer, "__call__", functools.partial(self._call_eager_layer, keras))
        if self._dtype != tf.float32:
            set_mixed_policy(keras, patches, self._dtype)
        self.variables.patch(keras, patches)
        self._graph_mode.patch(keras, patches)

    def _init(self, original: _Wrapper, layer: Layer, *args: object, **kwargs: object) -> None:
        original(layer, *args, **kwargs)
        if not is_metric(layer):
            self._made[id(layer)] = layer
            self.origins.add_layer(layer, is_named=bool(kwargs.get("name")))

    def _call(
        self, keras: Keras, original: _Wrapper, layer: Layer, *args: object, **kwargs: object
    ) -> Any:
        if id(layer) not in self._made:
            check_is_usable(layer, keras, self._graph)
        with contextlib.ExitStack() as scopes:
            if not self._depth:
                scopes.enter_context(self._phases.in_layer())
                if self._is_symbolic(keras, tf.nest.flatten((args, kwargs))):
                    scopes.enter_context(self._phases.entered(Phase.SYMBOLIC))
            if self._phases.current is Phase.STEP:
                self._called[id(layer)] = layer
            self._depth += 1
            try:
                outputs = original(layer, *args, **kwargs)
            finally:
                self._depth -= 1
            is_for_model = not self._depth and self._phases.current is not Phase.SYMBOLIC
            is_mixed = self._dtype != tf.float32
            return to_float32(outputs, self._dtype) if is_for_model and is_mixed else outputs

    def _call_eager_layer(
        self, keras: Keras, original: _Wrapper, layer: Layer, *args: object, **kwargs: object
    ) -> Any:
        check_is_usable(layer, keras, self._graph)
        return original(layer, *args, **kwargs)

    def _is_symbolic(self, keras: Keras, inputs: list[Any]) -> bool:
        if keras.is_3:
            symbol = keras.module("backend.common.keras_tensor").KerasTensor
            return any(isinstance(each, symbol) for each in inputs)
        if not self._placeholders:
            return False
        tensors = tf.nest.flatten(list(filter(tf.is_tensor, inputs)), expand_composites=True)
        ops = [each.op for each in tensors if tf.is_symbolic_tensor(each)]
        return not self._placeholders.isdisjoint(upstream(ops))

    def _placeholder(self, original: _Wrapper, *args: object, **kwargs: object) -> Any:
        made = original(*args, **kwargs)
        self._placeholders |= {each.op for each in tf.nest.flatten(made, expand_composites=True)}
        return made

    def _add_loss(self, original: _Wrapper, layer: Layer, *args: object, **kwargs: object) -> None:
        before = len(layer._losses)
        original(layer, *args, **kwargs)
        if not is_keras_style(layer):
            return
        if self._phases.current is not Phase.STEP:
            del layer._losses[before:]  # They do not belong to this batch.
        for loss in layer._losses[before:] if self._mode != "infer" else ():
            if loss.graph is not self._phases.graph:
                raise UsageError(
                    f"The layer {layer.name} adds a loss inside a loop, a branch or a tf.function,"
                    " from which it cannot be read. Return the value, and add the loss outside."
                )
            self._added_losses.append((layer, loss))

    def _losses(self, original: _Wrapper, layer: Layer) -> list[tf.Tensor]:
        losses = original(layer)
        self._read_losses.append((layer, list(filter(tf.is_symbolic_tensor, losses))))
        return losses

    def _add_update(self, original: _Wrapper, layer: Layer, updates: Any) -> None:
        if not layer.trainable and is_keras_style(layer):
            updates = [each for each in tf.nest.flatten(updates) if not callable(each)]
        before = len(layer._updates)
        original(layer, updates)
        if self._phases.current is Phase.STEP and not is_metric(layer) and is_keras_style(layer):
            made = [getattr(each, "op", each) for each in layer._updates[before:]]
            self.updates += [op for op in made if op.graph is self._phases.graph]
