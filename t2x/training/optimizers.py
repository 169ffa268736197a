"""The built-in optimizers. Each is a function of the learning rate and the hparams.

`t2x-trainer --registry_help` shows the first line of each one's docstring.
"""

from collections.abc import Callable

import tensorflow as tf

from t2x import registry
from t2x.config.catalog import snake_case
from t2x.config.hparams import HParams
from t2x.estimator.types import Optimizer
from t2x.training.muon import Muon

_train = tf.compat.v1.train


def optimizer_factory(hparams: HParams) -> Callable[[tf.Tensor, HParams], Optimizer]:
    """Returns the registered function that the hparam `optimizer` names, in any letter case."""
    name, known = str(hparams.optimizer), registry.OPTIMIZERS.names()
    spellings = (name, snake_case(name), name.lower().replace("_", ""))
    return registry.OPTIMIZERS[next((each for each in spellings if each in known), name)]


@registry.register_optimizer
def adam(learning_rate: tf.Tensor, hparams: HParams) -> Optimizer:
    """Adam (Kingma and Ba 2015)."""
    betas = hparams.optimizer_adam_beta1, hparams.optimizer_adam_beta2
    return _train.AdamOptimizer(learning_rate, *betas, hparams.optimizer_adam_epsilon)


@registry.register_optimizer
def adamw(learning_rate: tf.Tensor, hparams: HParams) -> Optimizer:
    """Adam with decoupled weight decay (Loshchilov and Hutter 2019)."""
    return _decoupled(adam(learning_rate, hparams))


@registry.register_optimizer
def adafactor(learning_rate: tf.Tensor, hparams: HParams) -> Optimizer:
    """Adafactor (Shazeer and Stern 2018). Its rate is relative to the weights' scale: try 0.01."""
    return _decoupled(_Adafactor(learning_rate))


@registry.register_optimizer
def muon(learning_rate: tf.Tensor, hparams: HParams) -> Optimizer:
    """Muon (Jordan et al. 2024) for the kernels of hidden layers, and AdamW for the other variables."""
    betas = hparams.optimizer_adam_beta1, hparams.optimizer_adam_beta2
    momentum = hparams.optimizer_momentum_momentum
    return _decoupled(Muon(learning_rate, momentum, *betas, hparams.optimizer_adam_epsilon))


@registry.register_optimizer
def adagrad(learning_rate: tf.Tensor, hparams: HParams) -> Optimizer:
    """Adagrad (Duchi et al. 2011)."""
    return _Adagrad(learning_rate, hparams.optimizer_adagrad_initial_accumulator)


@registry.register_optimizer
def momentum(learning_rate: tf.Tensor, hparams: HParams) -> Optimizer:
    """Gradient descent with momentum."""
    nesterov = hparams.optimizer_momentum_nesterov
    return _train.MomentumOptimizer(
        learning_rate, hparams.optimizer_momentum_momentum, use_nesterov=nesterov
    )


@registry.register_optimizer
def sgd(learning_rate: tf.Tensor, hparams: HParams) -> Optimizer:
    """Plain gradient descent."""
    return _train.GradientDescentOptimizer(learning_rate)


def _decoupled(optimizer: Optimizer) -> Optimizer:
    """Marks an optimizer so that `weight_decay` shrinks the weights, not through the gradient."""
    optimizer.decoupled_weight_decay = True
    return optimizer


class _Adagrad(_train.AdagradOptimizer):  # type: ignore[name-defined]
    """Fills its sums when they are initialized. TensorFlow's keeps a constant of each one's size."""

    def __init__(self, learning_rate: tf.Tensor, initial_sum: float) -> None:
        super().__init__(learning_rate, initial_sum)
        self._initial_sum = initial_sum

    def _create_slots(self, variables: list[tf.Variable]) -> None:
        def filled(
            shape: tf.TensorShape, dtype: tf.DType, partition_info: object = None
        ) -> tf.Tensor:
            # The clock keeps the graph's optimizer from folding this into a constant again.
            return tf.fill(shape, tf.cast(self._initial_sum + tf.minimum(tf.timestamp(), 0), dtype))

        for each in variables:
            self._get_or_make_slot_with_initializer(
                each, filled, each.shape, each.dtype.base_dtype, "accumulator", self.get_name()
            )


class _Adafactor(Optimizer):
    """Adafactor without momentum. It keeps a matrix's second moments by row and by column."""

    def __init__(self, learning_rate: tf.Tensor) -> None:
        super().__init__(use_locking=False, name="Adafactor")
        self._rate = learning_rate

    def _create_slots(self, variables: list[tf.Variable]) -> None:
        for variable in variables:
            shape = variable.shape.as_list()
            factored = {"rows": shape[:-1], "columns": shape[:-2] + shape[-1:]}
            moments = factored if len(shape) > 1 else {"all": shape}
            for name, size in {"steps": [], **moments}.items():
                # An initializer, unlike a tensor, also works while a `tf.while_loop` is being built.
                self._get_or_make_slot_with_initializer(
                    variable,
                    tf.compat.v1.zeros_initializer(),
                    tf.TensorShape(size),
                    tf.float32,
                    name,
                    f"Adafactor_{name}",
                )

    def _resource_apply_dense(self, gradient: tf.Tensor, variable: tf.Variable) -> tf.Tensor:
        one_minus_decay = self.get_slot(variable, "steps").assign_add(1.0) ** -0.8

        def averaged(name: str, value: tf.Tensor) -> tf.Tensor:
            slot = self.get_slot(variable, name)
            return tf.identity(slot.assign(slot * (1 - one_minus_decay) + value * one_minus_decay))

        squares = tf.square(gradient) + 1e-30
        if variable.shape.rank > 1:
            rows = averaged("rows", tf.reduce_mean(squares, -1))
            columns = averaged("columns", tf.reduce_mean(squares, -2))
            row_scale = rows / tf.reduce_mean(rows, -1, keepdims=True)
            update = (
                gradient
                * tf.math.rsqrt(row_scale)[..., None]
                * tf.math.rsqrt(columns)[..., None, :]
            )
        else:
            update = gradient * tf.math.rsqrt(averaged("all", squares))
        size = self._rate * tf.maximum(_root_mean_square(variable), 1e-3)
        return variable.assign_sub(update * size / tf.maximum(_root_mean_square(update), 1.0))

    def _resource_apply_sparse(
        self, rows: tf.Tensor, variable: tf.Variable, indices: tf.Tensor
    ) -> tf.Tensor:
        dense = tf.math.unsorted_segment_sum(rows, indices, variable.shape[0])
        return self._resource_apply_dense(dense, variable)


def _root_mean_square(values: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_mean(tf.square(values)))
