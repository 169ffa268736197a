"""`t2x.Model`, the base class of models, and the conversion of what its `loss` returns."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import tensorflow as tf

from t2x.config.hparams import HParams, Values
from t2x.data.problem import Description
from t2x.data.types import Tensors
from t2x.errors import UsageError
from t2x.estimator.types import Hook, Predictions
from t2x.layers import core
from t2x.metrics.mean import Mean

# One value that `Model.loss` returns. A metric other than the loss may also be a Keras metric.
MetricValue: TypeAlias = tf.Tensor | Mean | tuple[tf.Tensor, tf.Operation]
LossResult: TypeAlias = MetricValue | Mapping[str, MetricValue]

CARRIED = ("t2x.carried",)  # The variables behind `Model.carried`, in a training graph.
STEP_STATE = ("t2x.step_state",)  # The local variables that t2x itself assigns at each step.
_LOCAL = [tf.compat.v1.GraphKeys.LOCAL_VARIABLES]


@dataclass
class Context:
    """Holds the inputs of one model instance, and collects what the model asks t2x to do.

    Attributes:
        hparams: The run's hparams.
        description: The problem's sizes and special ids.
        mode: "train", "eval" or "infer".
        decode_hparams: The settings of decoding.
        key: The first random seed, an int64 tensor of shape `[2]`.
        run_seed: The run's seed.
        draws: Counts the seeds that have been handed out.
        carried: The variables that hold state between batches, by name.
        updates: The assignments to those variables, which must run with each batch.
        copies: Each value that `Model.local_copy` returned, with the variable that it copies.
    """

    hparams: HParams
    description: Description
    mode: str
    decode_hparams: Values
    key: tf.Tensor
    run_seed: int = 0
    draws: Iterator[int] = field(default_factory=itertools.count)
    carried: dict[str, tf.Variable] = field(default_factory=dict)
    updates: list[tf.Operation] = field(default_factory=list)
    copies: list[tuple[tf.Tensor, tf.Variable]] = field(default_factory=list)

    def seed(self) -> tf.Tensor:
        """Returns the next seed for a stateless random op, of shape `[2]`."""
        return self.key + tf.constant([next(self.draws), 0], tf.int64)


class Model:
    """The base class of models. A subclass defines the computation, and t2x does the rest.

    Create the layers in `build`, compute the loss in `loss`, and define `predict` if the model has
    outputs to decode or export. t2x adds the optimizer, the metric ops and the distribution over
    devices. It creates a new instance for each graph and each micro-batch, so do not create one
    yourself or keep state between steps in Python attributes.

    **The code means what it does in a `tf.function`.** Its Python runs once for each graph, `==`
    compares elements, and prints, assertions, summaries and assignments run without being fetched.
    In training, a random op draws from the run's seed and the step, so a run resumes exactly. What
    `build` draws is drawn once. To branch on a tensor with `if`, put that code in a `tf.function`.

    **Keras layers** train as they do under Keras's `Model.fit`, and reach the same weights.
    `tf.keras` is Keras 2, and the layers of Keras 3 work too. Create a layer in `build` or in
    `loss`, and keep it in an attribute, a list or a closure. Its first call may be inside a
    `tf.function`. A layer with weights that is kept outside the model is refused, because each
    graph needs its own.

    - Regularizers and `add_loss` are added to the loss in training and in evaluation, once, even if
      your loss already includes `layer.losses`. Constraints are applied after each update.
    - A layer's `training` argument is true in training and false otherwise, unless you pass it.
    - A layer with `trainable=False` does not change. Nor does one whose weights all match the
      hparam `frozen_variables`, so frozen batch normalization uses its moving statistics.
    - Batch statistics, `add_update` and assignments in `call` or `loss` run in program order with
      each training batch. Evaluation skips assignments to checkpointed variables, unless the
      metrics are computed from their results.
    - A metric from `add_metric`, or one that is a layer's attribute, is reported under its name.
    - A stateful RNN carries its state from batch to batch. Each evaluation and each prediction
      starts from zeros.
    - `adapt` runs when the model is built, which happens once for each graph.

    **Unnamed layers** are numbered by Keras in order of creation, so a layer that only training
    creates shifts the later names. t2x therefore matches layers and unnamed variables by the code
    that creates them. It refuses a model before the first step if one loop creates more layers of
    the same shape in training than in evaluation, or if the numbers shift and the run has
    `--live_eval_steps`. If `loss` and `predict` each create their own layers, they are matched in
    order. Where that is ambiguous, t2x warns and refuses to decode. To resolve any of these, give
    each layer a `name`. A checkpoint still loads if you use the names that they had in training.

    **Limits**

    - With gradient accumulation or several devices, batch normalization sees one part of the batch
      at a time, and a stateful RNN is refused. Only the first device updates statistics, except in
      variables whose `aggregation` is `SUM`. Workers with parameter servers share an RNN's state.
    - `--iterations_per_loop` has no effect, and the trainer says so, for a model that has its own
      hooks, summaries or `step_size`, assigns or loads its weights, or contains a Keras 2
      functional model with updates or TensorFlow ops.
    - The hparam `precision` applies to the matrix products of `t2x.layers`, and to Keras layers
      without a `dtype` of their own, whose outputs reach your code as float32. It does not apply to
      your own ops. The loss is scaled only with `precision=float16`, and not for a `mixed_float16`
      policy that you set yourself.
    - t2x refuses float8 training, and `add_loss` inside a loop, a branch or a `tf.function`.
    - Penalties in TensorFlow 1's `REGULARIZATION_LOSSES` collection are trained on, but the
      reported loss does not include them.
    - A checkpoint that lacks the optimizer's state for a layer can be decoded. To train it further,
      start a new run with `--warm_start_from`.

    Attributes:
        hparams: The run's hparams.
        description: The problem's `Description`, with sizes such as `vocab_size`.
        mode: One of `t2x.estimator.ModeKeys`.
        training: Whether the mode is `TRAIN`.
        decode_hparams: The settings of decoding, such as `beam_size`.
        step_size: The amount that each update adds to the global step. It is 1 unless `loss` sets
            it to another integer or to a scalar tensor.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self.hparams = context.hparams
        self.description = context.description
        self.mode = context.mode
        self.training = context.mode == "train"
        self.decode_hparams = context.decode_hparams
        self.step_size: int | tf.Tensor = 1

    def build(self) -> None:
        """Creates the layers and variables that `loss` and `predict` use.

        Weights that you assign, set or load here become the variables' initial values, which a
        checkpoint or a warm start replaces. Large NumPy arrays are not stored in the graph, unless
        you wrap them in `tf.constant`. This method also runs for evaluation and decoding, so keep
        the files that it reads.
        """

    def loss(self, features: Tensors, labels: Tensors) -> LossResult:
        """Computes the loss of a batch, in training and in evaluation.

        t2x adds the regularizers and added losses of Keras layers to the result. Evaluation reports
        a streaming metric over the whole set, and the training log reports the mean of its values
        on single batches.

        A constant that you assign to a trainable weight here is an initial value, if it is the only
        assignment to that weight and the loss does not use its result. Any other assignment to a
        trainable weight runs at every step, and t2x warns of it. Assignments in a layer's `call` or
        in a `tf.function` always run at every step.

        Args:
            features: The problem's features: a tensor of shape `[batch, ...]`, or a dict of them.
            labels: The problem's labels in the same form, or None if it has none.

        Returns:
            The loss, or a dict with the loss under "loss" and other metrics under their names. Each
            value is a tensor whose elements are averaged, a scalar that is the mean over the batch's
            examples, or a `t2x.Mean`. A metric other than the loss may also be a Keras metric object or
            a `(value, update_op)` pair from `tf.compat.v1.metrics`.

        Raises:
            UsageError: If the subclass does not define this method.
        """
        raise UsageError(f"{type(self).__name__} must define loss(self, features, labels).")

    def predict(self, features: Tensors) -> Predictions:
        """Computes the outputs for a batch, in decoding and in an export.

        Args:
            features: The problem's features: a tensor of shape `[batch, ...]`, or a dict of them.

        Returns:
            A tensor of shape `[batch, ...]`, or a dict of such tensors.

        Raises:
            UsageError: If the subclass does not define this method.
        """
        raise UsageError(f"{type(self).__name__} must define predict(self, features) to decode.")

    @classmethod
    def cpu_parts(cls, hparams: HParams, description: Description) -> int:
        """Says into how many parts t2x may split a batch, to run them side by side on CPU cores.

        That is faster for a model whose ops are too short to divide among threads. Return more than 1
        only if no example's loss depends on the rest of its batch, as under batch normalization.

        Args:
            hparams: The run's hparams.
            description: The problem's `Description`.

        Returns:
            The most parts that are worth having. --cpu_devices overrides it.
        """
        return 1

    def train_hooks(self) -> Sequence[Hook]:
        """Returns `SessionRunHook`s to run in training. t2x calls it after `loss`."""
        return []

    def eval_hooks(self) -> Sequence[Hook]:
        """Returns `SessionRunHook`s to run in evaluation. t2x calls it after `loss`."""
        return []

    def seed(self) -> tf.Tensor:
        """Returns a new seed for a stateless random op, such as `tf.random.stateless_uniform`.

        The seed depends only on the run's seed, the step, the micro-batch and the number of earlier
        calls, so a resumed run draws the same numbers. In prediction, the decode hparam `seed` and the
        number of the batch take the place of the first two.

        Returns:
            An int64 tensor of shape `[2]`.
        """
        return self._context.seed()

    def dropout(self, values: tf.Tensor, rate: float, shared_axis: int | None = None) -> tf.Tensor:
        """Applies dropout in training, with a stateless seed so that a run resumes exactly.

        Args:
            values: A float tensor of any shape.
            rate: The probability that an element is set to zero.
            shared_axis: An axis along which the same elements are dropped, such as an RNN's time
                (Gal and Ghahramani 2016).

        Returns:
            A tensor of the same shape. Outside training it is `values` unchanged.
        """
        if not (self.training and rate):
            return values
        return core.dropout(values, rate, self.seed(), shared_axis)

    def carried(self, name: str, shape: Sequence[int]) -> tf.Tensor:
        """Reads state that the previous batch stored with `carry`, such as an RNN's last state.

        Args:
            name: The name of the state.
            shape: Its shape, which must be fully known.

        Returns:
            A float32 tensor of that shape. It is zero for the first batch of training and for the
            first batch of each evaluation.
        """
        variable = local_variable(f"carried/{name}", lambda: tf.zeros(shape))
        if self.training:
            tf.compat.v1.add_to_collection(CARRIED, variable)
        self._context.carried[name] = variable
        return variable.read_value()

    def carry(self, name: str, value: tf.Tensor) -> None:
        """Stores state for the next batch. No gradient flows through it.

        Args:
            name: A name that was passed to `carried` earlier in the same call of `loss`.
            value: A float32 tensor of the shape that was passed to `carried`.
        """
        self._context.updates.append(self._context.carried[name].assign(value, read_value=False))

    def local_copy(self, variable: tf.Variable, every: int = 1) -> tf.Tensor:
        """Returns this worker's own copy of a variable, as asynchronous methods such as A3C need.

        The copy is not saved in checkpoints. Its gradient is applied to the original variable.

        Args:
            variable: The variable to copy, which is usually on a parameter server.
            every: The copy is refreshed from the variable once in this many updates.

        Returns:
            A tensor with the shape of `variable`. Outside training it is the variable's value.
        """
        if not self.training:
            return variable.read_value()
        blank = functools.partial(tf.zeros, variable.shape, variable.dtype)
        copy = local_variable(f"local/{variable.op.name}", blank)
        if every == 1:
            value = tf.identity(copy.assign(variable))
        else:
            uses = local_variable(f"local/{variable.op.name}/uses", lambda: tf.constant(-1))
            due = tf.equal(uses.assign_add(1) % every, 0)
            value = tf.cond(due, lambda: tf.identity(copy.assign(variable)), copy.read_value)
        self._context.copies.append((value, variable))
        return value


def local_variable(
    name: str, initial_value: Callable[[], tf.Tensor], shape: tf.TensorShape | None = None
) -> tf.Variable:
    """Creates a variable that t2x assigns at each step. It is local to a worker and not saved."""
    with tf.init_scope():
        return tf.compat.v1.Variable(
            initial_value,
            trainable=False,
            collections=[*_LOCAL, STEP_STATE],
            name=name,
            use_resource=True,
            shape=shape,
        )


def named_values(result: LossResult) -> dict[str, MetricValue]:
    """Converts the result of `Model.loss` to a new dict whose first key is "loss"."""
    values = result if isinstance(result, dict) else {"loss": result}
    if values.get("loss") is None:
        raise UsageError("A model's loss() must return a tensor, or a dict with one under 'loss'.")
    return {"loss": None, **values}


def means_of(result: LossResult, examples: tf.Tensor) -> dict[str, Mean]:
    """Converts the result of `Model.loss` to a `Mean` of float32 scalars for each name."""
    means = {}
    for name, value in named_values(result).items():
        if not isinstance(value, Mean):
            value = tf.cast(value, tf.float32)
            is_mean = value.shape.rank == 0
            count = tf.cast(examples if is_mean else tf.size(value), tf.float32)
            value = Mean(value * count if is_mean else value, count)
        means[name] = Mean(*(_scalar_sum(part) for part in value))
    return means


def _scalar_sum(value: tf.Tensor | float) -> tf.Tensor:
    value = tf.cast(value, tf.float32)
    return value if value.shape.rank == 0 else tf.reduce_sum(value)
