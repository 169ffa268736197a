"""Hides the differences between the private APIs of Keras 2 and Keras 3."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from t2x.estimator.wrapping import when_imported

# The two versions have no base classes in common.
Layer = Any
Weight = Any


class Keras:
    """One installed Keras package.

    Attributes:
        is_3: Whether it is Keras 3.
        layer_class: The class that its layers derive from in a graph.
    """

    def __init__(self, package: str) -> None:
        self._package = package
        self.is_3 = importlib.import_module(package).__version__.startswith("3.")
        self.layer_class = self.module(
            "layers.layer" if self.is_3 else "engine.base_layer_v1"
        ).Layer

    def module(self, name: str) -> Any:
        """Imports and returns a private module of this Keras, such as "layers.rnn.rnn"."""
        return importlib.import_module(f"{self._package}.src.{name}")


@contextlib.contextmanager
def patching_keras(patch: Callable[[Keras, contextlib.ExitStack], None]) -> Iterator[None]:
    """Patches each Keras that is loaded, or that the block loads, until the block ends.

    Args:
        patch: Takes a Keras and an ExitStack, and enters its patches on the stack.
    """
    with contextlib.ExitStack() as patches:

        def apply(package: str) -> None:
            patch(Keras(package), patches)

        for package in ("tf_keras", "keras"):
            patches.enter_context(when_imported(package, functools.partial(apply, package)))
        yield


def is_keras_3(layer: Layer) -> bool:
    """Returns whether `layer` is a Keras 3 layer."""
    return "_trainable_variables" in vars(layer) and "_seed_generators" in vars(layer)


def sublayers(layer: Layer) -> list[Layer]:
    """Returns the layers that `layer` holds directly."""
    return list(layer._flatten_layers(recursive=False, include_self=False))


def own_weights(layer: Layer) -> tuple[list[Weight], list[Weight]]:
    """Returns the weights created as trainable, and the others, without those of sublayers."""
    if is_keras_3(layer):
        lists = layer._trainable_variables, layer._non_trainable_variables
    else:
        lists = layer._trainable_weights, layer._non_trainable_weights
    trainable, others = ([w for w in each if tf_variable(w) is not None] for each in lists)
    return trainable, others


def tf_variable(weight: Weight) -> tf.Variable | None:
    """Returns the variable inside a weight, or None for a lookup table or an unbuilt weight."""
    inner = vars(weight).get("_value", vars(weight).get("_variable", weight))
    return inner if isinstance(inner, tf.Variable) else None
