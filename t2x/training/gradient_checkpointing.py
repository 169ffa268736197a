"""Gradient checkpointing (Chen et al. 2016): the backward pass runs each Transformer block again."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import tensorflow as tf

from t2x.errors import UsageError
from t2x.estimator import tf2_semantics
from t2x.layers import computation

# The stateful ops that give the same result when they run a second time within a step.
_REPEATABLE = {"Assert", "ReadVariableOp", "ResourceGather", "VariableShape"}


class HasDraws(Protocol):
    """The source of a model's random seeds, which counts them in `draws`."""

    draws: Iterator[int]

    def seed(self) -> tf.Tensor:
        """Returns the next seed."""


def call_checkpointed(
    seeds: HasDraws, block: Callable[..., Any], *args: object, **kwargs: object
) -> tuple[tf.Tensor, Any]:
    """Calls a block, and keeps only its arguments for the gradient of its first result.

    Raises:
        UsageError: If the block would not compute the same values a second time.
    """
    leaves, settings = tf.nest.flatten((args, kwargs)), computation.current()
    places = [n for n, each in enumerate(leaves) if tf.is_tensor(each) and each.dtype.is_floating]
    seeds.draws, same_draws = itertools.tee(seeds.draws)
    caches = []

    def call(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
        given, graph = dict(zip(places, tensors, strict=True)), tf.compat.v1.get_default_graph()
        flat, earlier = [given.get(n, each) for n, each in enumerate(leaves)], graph.version
        positional, named = tf.nest.pack_sequence_as((args, kwargs), flat)
        with settings.active():
            output, cache = block(*positional, **named)
        _check_repeatable(graph.get_operations()[earlier:])
        caches.append(cache)
        return output

    @tf.custom_gradient
    def forward(*tensors: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradient(upstream: tf.Tensor, variables: Sequence[tf.Variable] = ()) -> Any:
            upstream = tf.convert_to_tensor(upstream)
            with tf.control_dependencies([upstream]):  # Otherwise it would run in the forward pass.
                again = [tf.identity(each) for each in tensors]
            later_draws, seeds.draws = seeds.draws, same_draws
            # The gradient is built after the model, and its code must mean the same again.
            with (
                tf2_semantics.elementwise_equality(),
                tf2_semantics.repeatable_randomness(lambda: seeds.seed),
            ):
                output = call(again)
            seeds.draws = later_draws
            found = tf.gradients(output, [*again, *variables], upstream)
            return (found[: len(again)], found[len(again) :]) if variables else found

        return call(tensors), gradient

    return forward(*(leaves[n] for n in places)), caches[0]


def _check_repeatable(ops: list[tf.Operation]) -> None:
    for op in ops:
        if op.op_def.is_stateful and op.type not in _REPEATABLE:
            raise UsageError(
                f"gradient_checkpointing runs each Transformer block twice, but its op {op.name}"
                " would not give the same result again. Move it out of the block, or turn"
                " gradient_checkpointing off."
            )
