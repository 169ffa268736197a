"""Builds the model_fn of a run, with the devices and the cluster that it trains on."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import tensorflow as tf

from t2x import registry
from t2x.cluster.all_reduce import AllReduce, with_worker_initialization
from t2x.cluster.placement import placing, restore_on_chief
from t2x.config.hparams import HParams, check_hparams
from t2x.config.options import Settings
from t2x.data.problem import Problem
from t2x.estimator.types import EstimatorSpec, Features, Labels, ModelFn
from t2x.experiment.resolution import check_overrides_are_read
from t2x.experiment.run_config import RunConfig
from t2x.experiment.suitability import check_batch, explaining_missing_feature
from t2x.inference.sessions import training_devices, uses_gpu
from t2x.modeling.class_model_fn import ClassModelFn
from t2x.modeling.create import model_fn_class
from t2x.modeling.model_fn import BaseModelFn
from t2x.modeling.scaffolds import without_saver_hooks
from t2x.run_dir.directory import RunDir
from t2x.training.data_parallel import Parallelism
from t2x.training.step import TrainStep, warn_of_no_loop

# Each part is a copy of the model in the graph, and has its own gradients in memory.
_MAX_CPU_PARTS = 4


def create_model_fn(
    settings: Settings, config: RunConfig, hparams: HParams, problem: Problem
) -> BaseModelFn:
    """Binds the registered model to the run's hparams, problem, seed and devices.

    Raises:
        UsageError: If an hparam has a value that training cannot use.
    """
    check_hparams(hparams, settings.run.saved_hparams or {})
    model = registry.model(str(settings.run.model))
    kind = model_fn_class(model)
    model_fn = kind(
        model,
        hparams,
        problem,
        config.tf_random_seed,
        kind.parse_decode_hparams(settings.decode.decode_hparams),
        _train_step(config, hparams, settings.train.iterations_per_loop),
        train_steps=settings.train.steps_for(hparams),
    )
    model_fn.resolve_hparams(hparams)
    devices = config.device_options
    if kind is ClassModelFn and devices.op_determinism and uses_gpu(devices):
        tf.config.experimental.enable_op_determinism()
    return model_fn


def with_cpu_split(
    model_fn: BaseModelFn, config: RunConfig, recorded: int
) -> tuple[BaseModelFn, RunConfig]:
    """Resolves --cpu_devices=0. A run keeps its `recorded` number, because dropout depends on it."""
    if config.device_options.cpu_devices:
        return model_fn, config
    count, hparams = recorded, model_fn.hparams
    if not count and isinstance(model_fn, ClassModelFn) and not config.role:
        parts = model_fn.model.cpu_parts(hparams, model_fn.problem.describe())
        count = min(parts, config.cores_to_split_over, _MAX_CPU_PARTS)
    config = config.with_cpu_devices(max(count, 1))
    if count > 1:
        step = model_fn.train_step
        split = dataclasses.replace(
            step.parallelism, devices=training_devices(config.device_options)
        )
        step = dataclasses.replace(step, parallelism=split)
        model_fn = dataclasses.replace(model_fn, train_step=step)
    return model_fn, config


def batch_multiple(config: RunConfig, hparams: HParams) -> int:
    """Returns how many times the hparam `batch_size` the batch of a whole step holds."""
    workers = len(config.role.trainers) if config.role and config.is_sync else 1
    return workers * max(config.device_options.worker_gpu, 1) * hparams.gradient_accumulation_steps


def estimator_model_fn(
    model_fn: BaseModelFn, is_scheduled: Callable[[], bool], unused_hparams: str
) -> ModelFn:
    """Wraps `model_fn` for the experiment's Estimator, with checks and what a cluster needs.

    Args:
        model_fn: The run's model.
        is_scheduled: Returns whether a schedule is training, and not a direct `Estimator.train`.
        unused_hparams: The option of that name.
    """

    def checked(
        features: Features, labels: Labels, mode: str, params: HParams, config: RunConfig
    ) -> EstimatorSpec:
        if mode == "train":
            check_batch(model_fn.model, features, labels)
        with explaining_missing_feature(features):
            spec = model_fn(features, labels, mode, config)
        if mode == "train":
            check_overrides_are_read(model_fn, config, unused_hparams)
        if mode == "train" and is_scheduled():
            spec = without_saver_hooks(spec, config.model_dir)
        if mode == "train" and config.is_sync and not config.is_chief:
            spec = with_worker_initialization(spec)
        if mode == "train" and config.num_ps_replicas and RunDir(config.model_dir).is_remote:
            restore_on_chief(spec)
        return spec

    return checked


def _train_step(config: RunConfig, hparams: HParams, iterations_per_loop: int) -> TrainStep:
    role, options = config.role, config.device_options
    parallelism = Parallelism(
        training_devices(options),
        hparams.gradient_accumulation_steps,
        devices_share_batch=options.worker_gpu <= 1,
    )
    if role is None:
        return TrainStep(parallelism, iterations_per_loop)
    if iterations_per_loop > 1:
        warn_of_no_loop("This task is part of a cluster")
    parallelism = dataclasses.replace(
        parallelism,
        worker=role.rank,
        workers=len(role.trainers) if config.is_sync else 1,
        all_reduce=AllReduce(role, config.reduces_on_gpus) if config.is_sync else None,
        reads_own_shard=config.is_sync and config.cluster_options.shard_data,
    )
    on_servers = functools.partial(placing, role)
    return TrainStep(
        parallelism, placement=on_servers if config.num_ps_replicas else contextlib.nullcontext
    )
