"""Freezes Keras layers by the names of their weights."""

import contextlib
from collections.abc import Callable, Iterator

import tensorflow as tf

from t2x.estimator.wrapping import wrapped
from t2x.keras_graph.versions import (
    Keras,
    Layer,
    own_weights,
    patching_keras,
    sublayers,
    tf_variable,
)


@contextlib.contextmanager
def freezing_layers(is_frozen: Callable[[tf.Variable], bool]) -> Iterator[None]:
    """Sets `trainable=False` on each layer that the block calls whose weights are all frozen.

    Batch normalization then uses its moving statistics and leaves them unchanged. Weights that are
    not trainable count only in a layer that has no others.
    """

    def has_only_frozen_weights(layer: Layer) -> bool:
        trainable, others = own_weights(layer)
        weights = trainable or others
        return bool(weights) and all(is_frozen(tf_variable(each)) for each in weights)

    def build(
        original: Callable[..., object], layer: Layer, *args: object, **kwargs: object
    ) -> None:
        original(layer, *args, **kwargs)
        if has_only_frozen_weights(layer) and not sublayers(layer):
            layer.trainable = False

    def training(
        original: Callable[..., object], layer: Layer, *args: object, **kwargs: object
    ) -> object:
        return False if has_only_frozen_weights(layer) else original(layer, *args, **kwargs)

    def patch(keras: Keras, patches: contextlib.ExitStack) -> None:
        # A layer's weights, and so their names, exist only once it is built.
        patches.enter_context(wrapped(keras.layer_class, "_maybe_build", build))
        if not keras.is_3:  # The batch normalization of tf.compat.v1.layers ignores `trainable`.
            norm = keras.module("layers.normalization.batch_normalization").BatchNormalizationBase
            patches.enter_context(wrapped(norm, "_get_training_value", training))

    with patching_keras(patch):
        yield
