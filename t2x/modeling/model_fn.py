"""The model_fn that Estimator calls. One subclass wraps a `t2x.Model`, and one a plain model_fn."""

import abc
import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import tensorflow as tf

from t2x.config.hparams import (
    DECODE_DEFAULTS,
    HParams,
    Values,
    decode_hparams,
    over_defaults,
    saved_form,
)
from t2x.config.overrides import Overrides, resolve
from t2x.data.pipeline.stream import Batch, Stream, one_pass
from t2x.data.problem import Description, InputContext, Problem
from t2x.errors import UsageError
from t2x.estimator.internals import (
    checkpoint_name,
    checkpoint_shape,
    numbered_random_ops,
    restart_keras_3_names,
)
from t2x.estimator.types import EstimatorSpec, Features, Labels, RunConfig
from t2x.modeling.scaffolds import TrainingRequests, scaffold_field
from t2x.run_dir.saver import Saver
from t2x.system.console import log
from t2x.system.seeding import seeded
from t2x.training.averaging import averages_saver
from t2x.training.step import TrainStep
from t2x.training.step_outputs import StepFetches
from t2x.training.variable_reuse import VariableReuse
from t2x.training.variable_selection import freezing

# Graph collections for what an EstimatorSpec has no field for. The first holds an evaluation
# batch's loss as a `Mean`. The second holds a placeholder that varies sampling between batches.
EVAL_LOSS = ("t2x.eval_loss",)
BATCH_NUMBER = ("t2x.batch_number",)
# An evaluation batch's `log_perplexity` as a `Mean`, if a `t2x.Model` returns it.
LOG_PERPLEXITY = ("t2x.log_perplexity",)


@dataclass(frozen=True)
class BaseModelFn(abc.ABC):
    """Builds a registered model's graph in any mode. Call it as Estimator calls a model_fn.

    Attributes:
        model: The registered `t2x.Model` subclass or plain model_fn.
        hparams: The run's hparams.
        problem: The problem whose batches the model reads.
        seed: The run's seed. The initial weights follow from it alone.
        decode_hparams: The settings of prediction.
        train_step: Builds the training step.
        checkpoint_notes: The notes of the run's newest checkpoint, if the run is opened without data.
        train_steps: The length of training in steps, or 0 if it has none.
    """

    model: Callable[..., Any]
    hparams: HParams
    problem: Problem
    seed: int
    decode_hparams: Values
    train_step: TrainStep = field(default_factory=TrainStep)
    checkpoint_notes: dict[str, Any] = field(default_factory=dict)
    train_steps: int = 0
    # A library's model may be unable to decode, and its users should still be able to train it.
    is_mendable: ClassVar[bool] = True

    def __call__(
        self, features: Features, labels: Labels, mode: str, config: RunConfig
    ) -> EstimatorSpec:
        """Adds the model to the default graph, and returns its EstimatorSpec for `mode`."""
        restart_keras_3_names()
        with seeded(self.seed), numbered_random_ops():
            if mode == "train":
                return self._training(features, labels, config)
            return self._inference(features, labels, mode, config)

    @abc.abstractmethod
    def build_train(self, batch: Batch, config: RunConfig) -> EstimatorSpec:
        """Builds the training step with `train_step`."""

    @abc.abstractmethod
    def build_eval(self, features: Features, labels: Labels, config: RunConfig) -> EstimatorSpec:
        """Builds the metrics of a batch, and adds its loss to the collection `EVAL_LOSS`."""

    @abc.abstractmethod
    def build_predict(self, features: Features, config: RunConfig) -> EstimatorSpec:
        """Builds the predictions for a batch."""

    @property
    @abc.abstractmethod
    def can_predict(self) -> bool | None:
        """Whether the model has a prediction mode, or None if only building it can tell."""

    @property
    def has_light_checkpoints(self) -> bool:
        """Whether checkpoints after the first leave out the frozen weights."""
        values = saved_form(self.hparams)
        return bool(values["lora_rank"] and values["pretrained_from"])

    @staticmethod
    def parse_decode_hparams(overrides: Overrides) -> Values:
        """Returns the decode hparams that this kind of model takes, with `overrides` applied."""
        return decode_hparams(overrides)

    def with_decoding(self, given: Overrides, chosen: Mapping[str, Any]) -> "BaseModelFn":
        """Returns a copy whose decode hparams are the prepared problem's, then `chosen`, then `given`.

        Those were chosen together, so they are all left out if `given` contradicts one.
        """
        if chosen and any(
            chosen.get(k, v) != v
            for k, v in resolve(given, DECODE_DEFAULTS, "decode hparam").items()
        ):
            chosen = {}
        overrides = over_defaults({**self.problem.decode_defaults(), **chosen}, given)
        return dataclasses.replace(self, decode_hparams=self.parse_decode_hparams(overrides))

    @property
    def decode_batch_size(self) -> int:
        """The number of raw inputs to decode at a time."""
        return self.decode_hparams.batch_size

    def resolve_hparams(self, hparams: HParams) -> None:  # noqa: B027
        """Checks, and may change, the hparams that t2x itself would use to train this model."""

    def check_length(self, steps: int) -> None:  # noqa: B027
        """Refuses to train up to `steps` if the last of them could not change the weights."""

    @contextlib.contextmanager
    def building(self, trains: bool, keep_collections: bool = True) -> Iterator[None]:
        """Surrounds one build of the model. It reuses the variables of earlier builds in the graph.

        Args:
            trains: Whether the default graph is the training graph.
            keep_collections: Whether this build's losses, updates and summaries stay in the graph's
                collections afterwards.
        """
        placement = self.train_step.placement if trains else contextlib.nullcontext
        frozen = freezing(self.hparams.frozen_variables)
        with VariableReuse.of_graph().build(keep_collections), placement(), frozen:
            yield

    def sample_batch(self, split: str = "eval") -> tuple[Features, Labels]:
        """Returns the tensors of a batch, for a graph that is built but never run."""
        batches = one_pass(self.problem, split, self.hparams, InputContext())
        return tf.compat.v1.data.make_initializable_iterator(batches).get_next()

    def shapes_with_one_more(self, size_name: str, config: RunConfig) -> dict[str, list[int]]:
        """Returns the variables' shapes for a problem with one more class or token.

        Args:
            size_name: The field of the problem's `Description` to increase, such as "vocab_size".
            config: The run's configuration.

        Returns:
            The shapes by checkpoint name. It is empty if the model cannot be built that way.
        """
        problem, sizes = copy.copy(self.problem), vars(self.problem.describe())
        if size_name not in sizes:
            return {}
        description = Description(**{**sizes, size_name: sizes[size_name] + 1})
        problem.describe = lambda: description  # type: ignore[method-assign]
        with tf.Graph().as_default():
            tf.compat.v1.train.create_global_step()
            try:
                dataclasses.replace(self, problem=problem)(*self.sample_batch(), "eval", config)
            except Exception as error:  # A model may rely on the true count in any way.
                log.debug(f"The model cannot be built for another {size_name}: {error!r}")
                return {}
            variables = tf.compat.v1.global_variables()
            return {checkpoint_name(variable): checkpoint_shape(variable) for variable in variables}

    def _training(self, features: Features, labels: Labels, config: RunConfig) -> EstimatorSpec:
        stream = Stream.of_graph()  # It is None if the input_fn is the user's own.
        position = stream.first.position if stream else tf.zeros([2])
        spec = self.build_train(Batch(features, labels, position), config)
        self._refuse_saver_with_averages(spec)
        if self.has_light_checkpoints:  # Estimator then adds no Saver of its own.
            saver = Saver(sharded=True, defer_build=True, save_relative_paths=True)
            tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.SAVERS, saver)
        TrainingRequests.of_spec(spec).add_to_graph()
        return spec

    def _inference(
        self, features: Features, labels: Labels, mode: str, config: RunConfig
    ) -> EstimatorSpec:
        trains = StepFetches.of_graph() is not None  # --live_eval_steps adds to the training graph.
        with self.building(trains, keep_collections=not trains):
            if mode == "eval":
                spec = self.build_eval(features, labels, config)
            else:
                spec = self.build_predict(self.problem.cut_inputs(features, self.hparams), config)
        if trains or not (self.hparams.ema_decay or self.has_light_checkpoints):
            return spec
        self._refuse_saver_with_averages(spec)
        scaffold = tf.compat.v1.train.Scaffold(
            saver=averages_saver(self.hparams), copy_from_scaffold=spec.scaffold
        )
        return spec._replace(scaffold=scaffold)

    def _refuse_saver_with_averages(self, spec: EstimatorSpec) -> None:
        if self.hparams.ema_decay and scaffold_field(spec.scaffold, "saver"):
            raise UsageError(
                "The model has its own scaffold.saver, which would neither save nor restore the"
                " averages of the hparam ema_decay. Remove the saver, or set ema_decay=0."
            )
