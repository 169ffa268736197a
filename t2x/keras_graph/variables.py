"""Tells the variables of Keras metrics, RNN states and seed generators from weights."""

import contextlib
import contextvars
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from t2x.estimator.variable_ops import Phase, Phases, name_of
from t2x.estimator.wrapping import wrapped
from t2x.keras_graph.initial_values import InitialValues
from t2x.keras_graph.versions import Keras, Layer, Weight

_v1 = tf.compat.v1
_Wrapper = Callable[..., Any]
# The name of the layer whose weight is being made, for variable creators to read.
WEIGHT_OWNER: contextvars.ContextVar[str] = contextvars.ContextVar("weight_owner", default="")


class KerasVariables:
    """Records the variables that are not weights, and keeps some of them out of checkpoints.

    Args:
        mode: "train", "eval" or "infer".
        phases: Records that these variables are set up only once.
        values: Keeps large initial values out of the graph.
        shares_variables: Whether an earlier build in this graph has made the variables.

    Attributes:
        metrics: The variables of metric objects, by name. They are local variables.
        seeds: The names of the states of seed generators.
        states: The names of the states of stateful RNNs.
    """

    def __init__(
        self, mode: str, phases: Phases, values: InitialValues, shares_variables: bool
    ) -> None:
        self._mode, self._phases, self._values = mode, phases, values
        self._shares_variables, self._variable_kind = shares_variables, ""
        self.metrics: dict[str, tf.Variable] = {}
        self.seeds: set[str] = set()
        self.states: set[str] = set()

    def patch(self, keras: Keras, patches: contextlib.ExitStack) -> None:
        """Makes Keras say what each new variable is for, so that `create` can tell."""

        def wrap(owner: object, name: str, wrapper: _Wrapper) -> None:
            patches.enter_context(wrapped(owner, name, wrapper))

        wrap(keras.layer_class, "add_weight", _add_weight)
        if not keras.is_3:
            wrap(keras.module("metrics.base_metric").Metric, "add_weight", self._creating("metric"))
            wrap(keras.module("layers.rnn.base_rnn").RNN, "reset_states", self._creating("state"))
            return
        wrap(keras.module("metrics.metric").Metric, "add_variable", self._creating("metric"))
        wrap(keras.module("layers.rnn.rnn").RNN, "_create_state_variables", self._creating("state"))
        wrap(
            keras.module("random.seed_generator").SeedGenerator, "__init__", self._creating("seed")
        )
        variable = keras.module("backend").Variable
        kinds: dict[int, str] = {}

        def init(original: _Wrapper, weight: Weight, *args: object, **kwargs: object) -> None:
            kinds[id(weight)] = self._variable_kind
            self._values.without_constants(original, weight, *args, **kwargs)

        def init_later(original: _Wrapper, weight: Weight) -> None:
            self._creating(kinds.get(id(weight), ""))(original, weight)

        # Keras 3 may create a variable long after its weight, so the kind is remembered.
        wrap(variable, "__init__", init)
        wrap(variable, "_deferred_initialize", init_later)

    def create(self, make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        """Creates a variable, as a local one if it is a metric's or is state for evaluation."""
        kind, local = self._variable_kind, [_v1.GraphKeys.LOCAL_VARIABLES]
        if not kind or arguments.get("collections") == local:
            return make(**arguments)
        local_in_modes = {
            "metric": ("train", "eval", "infer"),
            "state": ("eval", "infer"),
            "seed": ("eval",),
        }
        if self._mode in local_in_modes[kind]:
            if self._shares_variables and kind != "metric":
                make(**arguments)  # Variables are reused in order, so skip the training one.
            kept = {key: arguments.get(key) for key in ("initial_value", "name", "dtype", "shape")}
            variable = _v1.Variable(**kept, trainable=False, collections=local, use_resource=True)
        else:
            variable = make(**arguments)
        if kind == "metric":
            self.metrics[name_of(variable)] = variable
        else:
            (self.seeds if kind == "seed" else self.states).add(name_of(variable))
        return variable

    def _creating(self, kind: str) -> _Wrapper:
        """Returns a wrapper that marks the variables a call creates as metric, state or seed."""

        def wrapper(original: _Wrapper, *args: object, **kwargs: object) -> Any:
            before, self._variable_kind = self._variable_kind, kind
            try:
                with self._phases.entered(Phase.INITIAL):
                    return original(*args, **kwargs)
            finally:
                self._variable_kind = before

        return wrapper


def _add_weight(original: _Wrapper, layer: Layer, *args: object, **kwargs: object) -> Any:
    token = WEIGHT_OWNER.set(layer.name)
    try:
        return original(layer, *args, **kwargs)
    finally:
        WEIGHT_OWNER.reset(token)
