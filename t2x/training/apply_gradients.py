"""Updates the weights of a `t2x.Model`: clipping, weight decay, the optimizer and constraints."""

from collections.abc import Callable, Collection, Mapping, Sequence

import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.estimator.variable_ops import name_of
from t2x.training.data_parallel import GradientsAndVariables
from t2x.training.variable_groups import Group

_train = tf.compat.v1.train
# The sparse updates of these optimizers give the same weights as their dense ones.
_EXACT_WHEN_SPARSE = (
    _train.GradientDescentOptimizer,
    _train.AdagradOptimizer,
    _train.AdamOptimizer,
)


def apply_gradients(
    pairs: GradientsAndVariables,
    groups: Sequence[Group],
    hparams: HParams,
    keras_weights: Collection[str],
    constraints: Mapping[str, Callable[[tf.Tensor], tf.Tensor]],
) -> tf.Operation:
    """Returns the op that updates the variables.

    Args:
        pairs: Each gradient with its variable.
        groups: How each of the variables is updated.
        hparams: They set the clipping.
        keras_weights: The names of the variables that belong to Keras layers.
        constraints: By variable name, a function to apply to the variable after the update.
    """
    gradients, variables = (list(column) for column in zip(*pairs, strict=True))
    for index, (variable, group) in enumerate(zip(variables, groups, strict=True)):
        # Adam moves every row anyway, and only its dense update is one fused op.
        is_fused = (
            isinstance(group.optimizer, _train.AdamOptimizer)
            and "/job:ps" not in variables[0].device
        )
        # Keras applies momentum to the rows of an embedding that the batch did not use, too.
        is_keras = name_of(variable) in keras_weights and not isinstance(
            group.optimizer, _EXACT_WHEN_SPARSE
        )
        if is_fused or is_keras or variable.constraint:
            gradients[index] = tf.convert_to_tensor(gradients[index])
    if hparams.clip_grad_norm:
        gradients, _ = tf.clip_by_global_norm(gradients, hparams.clip_grad_norm)

    decays, members = [], dict[Group, GradientsAndVariables]()
    for gradient, variable, group in zip(gradients, variables, groups, strict=True):
        if group.weight_decay and variable.shape.rank > 1:  # Biases and scales do not decay.
            with tf.device(variable.device):  # An embedding table stays on its parameter server.
                decay = group.weight_decay * variable
                if getattr(group.optimizer, "decoupled_weight_decay", False):
                    decays.append(
                        variable.assign_sub(group.learning_rate * decay, read_value=False)
                    )
                else:
                    gradient = tf.convert_to_tensor(gradient) + decay
        members.setdefault(group, []).append((gradient, variable))
    with tf.control_dependencies(decays):
        applied = tf.group(
            [group.optimizer.apply_gradients(each) for group, each in members.items()]
        )

    projections = []
    for variable in variables:
        if constraint := constraints.get(name_of(variable)):
            with tf.device(variable.device), tf.control_dependencies([applied]):
                value = constraint(variable.read_value())
                projections.append(variable.assign(value, read_value=False))
    return tf.group(projections) if projections else applied
