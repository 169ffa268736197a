"""Builds the graphs of a `T2TModel` with its own `estimator_model_fn`."""

import contextlib
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import tensorflow as tf
from tensor2tensor.utils import decoding, expert_utils, hparam, hparams_lib, registry, trainer_lib

from t2x import estimator
from t2x.compat.t2t_package import SET_HPARAM
from t2x.compat.tensor2tensor import hparams as t2t_hparams
from t2x.compat.tensor2tensor.flags import set_flags
from t2x.compat.tensor2tensor.layout import Layout
from t2x.compat.tensor2tensor.problem import Tensor2TensorProblem
from t2x.compat.tensor2tensor.repairs import copy_hparams, repaired
from t2x.compat.tensor2tensor.t2x_problems import described
from t2x.compat.tf1 import tf1_behavior
from t2x.config.hparams import Values
from t2x.config.overrides import Overrides
from t2x.errors import UsageError
from t2x.estimator import tf2_semantics
from t2x.estimator.types import EstimatorSpec, Features, Labels, RunConfig
from t2x.estimator.wrapping import wrapped
from t2x.modeling.plain_model_fn import PlainModelFn

_CALLS = ("t2x.model_calls",)


@dataclass(frozen=True)
class Tensor2TensorModelFn(PlainModelFn):
    """A plain model_fn that gets Tensor2Tensor's hparams, features and RunConfig attributes."""

    model: "RegisteredModel"
    is_mendable = False

    def __post_init__(self) -> None:
        if SET_HPARAM not in self.hparams:
            raise UsageError(
                f"Tensor2Tensor's model {self.model.name} needs one of Tensor2Tensor's hparams sets."
                " t2x-trainer --registry_help lists them."
            )
        if isinstance(self.problem, Tensor2TensorProblem):
            self.problem.model_hparams = self.hparams
            self.problem.decode_hparams = self.decode_hparams

    @staticmethod
    def parse_decode_hparams(overrides: Overrides) -> Values:
        return t2t_hparams.decode_hparams(overrides)

    @property
    def decode_batch_size(self) -> int:
        # A language model would take the padding of a batch's shorter prompts for a part of them.
        has_inputs = Layout.of(self._t2t_hparams().problem_hparams).has_inputs
        return self.decode_hparams.batch_size if has_inputs else 1

    @contextlib.contextmanager
    def building(self, trains: bool, keep_collections: bool = True) -> Iterator[None]:
        with tf1_behavior(), super().building(trains, keep_collections):
            yield

    def call(
        self, features: Features, labels: Labels, mode: str, config: RunConfig
    ) -> EstimatorSpec:
        hparams = copy_hparams(self._t2t_hparams())
        for name, value in {
            "model_dir": config.model_dir,
            "train_steps": self.train_steps or self.hparams.train_steps,
            "warm_start_from": None,  # t2x applies --warm_start_from itself.
        }.items():
            hparams.del_hparam(name)
            hparams.add_hparam(name, value)
        set_flags(
            model=self.model.name,
            hparams_set=self.hparams[SET_HPARAM],
            output_dir=config.model_dir,
            train_steps=hparams.train_steps,
        )
        layout = Layout.of(hparams.problem_hparams)
        features = layout.to_t2t(cast("dict[str, tf.Tensor]", features), labels)
        if mode == "infer" and hparams.prepend_mode != "none" and "partial_targets" not in features:
            features["partial_targets"] = tf.pad(features["inputs"][:, :, 0, 0], [[0, 0], [0, 1]])
        settings = decoding.decode_hparams()
        settings.override_from_dict(
            {k: v for k, v in self.decode_hparams.values().items() if k != "top_k"}
        )
        seeds = self._seeds() if mode == "train" else None
        with tf2_semantics.repeatable_randomness(lambda: seeds):
            spec = self.model(hparams, features, mode, self._t2t_config(config, hparams), settings)
        if mode == "infer":
            return self._with_t2x_predictions(spec, layout)
        context = trainer_lib.HookContext(estimator=None, problem=hparams.problem, hparams=hparams)
        if mode == "train":
            hooks = [*spec.training_hooks, *self.model.t2t_class.train_hooks(context)]
            return spec._replace(training_hooks=hooks)
        # One hook would write every summary for every batch of an evaluation.
        hooks = [
            each for each in spec.evaluation_hooks if type(each) is not estimator.SummarySaverHook
        ]
        return spec._replace(evaluation_hooks=[*hooks, *self.model.t2t_class.eval_hooks(context)])

    def _seeds(self) -> tf2_semantics.Seeds:
        """Returns the seeds of one call's random ops, which differ by worker, micro-batch and step."""
        calls = tf.compat.v1.get_collection_ref(_CALLS)
        calls.append(None)
        call = self.train_step.parallelism.worker * self.train_step.parallelism.local + len(calls)
        step = tf.compat.v1.train.get_global_step().read_value()
        return tf2_semantics.counted_seeds((self.seed % 2**31) << 32 | call << 20, step)

    def _t2t_hparams(self) -> hparam.HParams:
        if isinstance(self.problem, Tensor2TensorProblem):
            return self.problem.t2t_hparams()
        hparams = t2t_hparams.to_t2t(self.hparams)
        hparams_lib.add_problem_hparams(hparams, described(self.problem))
        return hparams

    def _t2t_config(self, config: RunConfig, hparams: hparam.HParams) -> types.SimpleNamespace:
        """Returns the RunConfig's attributes for one device. t2x spreads the batch over devices."""
        is_async = config.num_worker_replicas > 1 and not getattr(config, "is_sync", False)
        is_float32 = hparams.activation_dtype == hparams.weight_dtype == "float32"
        return types.SimpleNamespace(
            model_dir=config.model_dir,
            use_tpu=False,
            t2t_device_info={"num_async_replicas": config.num_worker_replicas if is_async else 1},
            data_parallelism=expert_utils.Parallelism(
                [""],
                daisy_chain_variables=hparams.daisy_chain_variables and is_float32,
                ps_devices=[""],
            ),
        )

    def _with_t2x_predictions(self, spec: EstimatorSpec, layout: Layout) -> EstimatorSpec:
        """Gives the predictions the names and shapes that a problem's `decode` reads."""
        outputs, scores = spec.predictions["outputs"], spec.predictions.get("scores")
        rows, settings = tf.shape(outputs)[0], self.decode_hparams
        if layout.writes_text and settings.return_beams and settings.beam_size > 1:
            beams = tf.reshape(outputs, [rows, settings.beam_size, -1])
            scores = tf.reshape(scores, [rows, settings.beam_size])
            found = {
                "outputs": beams[:, 0],
                "scores": scores[:, 0],
                "beams": beams,
                "beam_scores": scores,
            }
        elif layout.writes_text:
            found = {"outputs": tf.reshape(outputs, [rows, -1])}
            found.update({} if scores is None else {"scores": tf.reshape(scores, [rows, -1])[:, 0]})
        else:
            found = {
                "outputs": tf.reshape(outputs, [rows, -1])[:, 0] if layout.writes_class else outputs
            }
        # With Tensor2Tensor's problem, an export has the signature that t2t-exporter gave it.
        exports = spec.export_outputs if isinstance(self.problem, Tensor2TensorProblem) else None
        return estimator.EstimatorSpec(
            "infer",
            found,
            export_outputs=exports,
            scaffold=spec.scaffold,
            prediction_hooks=spec.prediction_hooks,
        )


class RegisteredModel:
    """The entry of t2x's catalog for a model in Tensor2Tensor's registry."""

    model_fn_class = Tensor2TensorModelFn

    def __init__(self, name: str) -> None:
        self.name, self.t2t_class = name, registry.model(name)
        self.__module__, self.__qualname__ = self.t2t_class.__module__, self.t2t_class.__qualname__

    def __call__(
        self,
        hparams: hparam.HParams,
        features: Features,
        mode: str,
        config: object,
        decode_hparams: hparam.HParams,
    ) -> EstimatorSpec:
        labels = features.get(hparams.get("labels_feature_name", "targets"))
        # TensorFlow 1.15 applied AutoGraph to a body, so a user's own may branch on tensors.
        with repaired(), wrapped(self.t2t_class, "body", _call_with_autograph):
            return self.t2t_class.estimator_model_fn(
                hparams,
                features,
                labels,
                mode,
                config=config,
                params={},
                decode_hparams=decode_hparams,
            )


def _call_with_autograph(
    function: Callable[..., object], *args: object, **kwargs: object
) -> object:
    autograph = tf.__internal__.autograph
    if function.__module__.startswith("tensor2tensor."):
        return function(*args, **kwargs)
    return autograph.tf_convert(function, autograph.control_status_ctx())(*args, **kwargs)
