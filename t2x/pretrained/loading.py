"""Makes a new run's variables initialize from a published model's weights."""

import collections
import functools
import re
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.data.problem import Problem
from t2x.data.vocab.pretrained import class_names
from t2x.errors import UsageError
from t2x.estimator.initializers import set_initial_value, slice_offset
from t2x.estimator.internals import checkpoint_name, checkpoint_shape
from t2x.pretrained import classifier, hub, published
from t2x.pretrained.family import Weight
from t2x.pretrained.weight_files import WeightFiles
from t2x.run_dir.checkpoints import AVERAGE_SUFFIX
from t2x.system.console import log


def load_weights(hparams: HParams, problem: Problem, is_whole: bool = False) -> None:
    """Sets the initial values of the default graph's variables from `hparams.pretrained_from`.

    Each weight is read when its variable is initialized, so none becomes a constant of the graph.
    If the model `is_whole`, no variable may keep a random value.

    Raises:
        UsageError: If an hparam differs from the published model's, or the weights do not fit.
    """
    shapes = {checkpoint_name(v): checkpoint_shape(v) for v in tf.compat.v1.trainable_variables()}
    _initialize(weight_readers(hparams, problem, shapes, is_whole))


def weight_readers(
    hparams: HParams, problem: Problem, shapes: dict[str, list[int]], is_whole: bool = False
) -> dict[str, Callable[[], np.ndarray]]:
    """Returns a function that reads the value of each variable in `shapes` that has a published one."""
    name = hparams.pretrained_from
    folder = hub.model_folder(name)
    family = published.family_of(folder)
    files = WeightFiles(name, family.prefix)
    for key, value in published.architecture(name).items():
        if hparams[key] != value:
            raise UsageError(
                f"The hparam {key} is {hparams[key]!r}, but the weights of {name} need"
                f" {value!r}. Leave it out of --hparams."
            )
    readers: dict[str, Callable[[], np.ndarray]] = {}
    used, reader = list[str](), type(family).__name__
    for weight in (each for each in family.weights(hparams) if each.variable in shapes):
        if missing := [tensor for tensor in weight.tensors if tensor not in files]:
            if weight.is_optional:
                continue
            raise UsageError(
                f"--pretrained: the weights in {folder} lack {missing[0]}, which {reader} lists. Give"
                f" a complete {family.class_name(classifier.task_of(problem))} or its base model."
            )
        if weight.shape(files) != shapes[weight.variable]:
            raise UsageError(
                f"--pretrained: {weight.tensors[0]} has the shape {files.shape(weight.tensors[0])},"
                f" which does not match {folder / 'config.json'}. Give the files of one model."
            )
        _check_shares(weight, files, reader)
        readers[weight.variable] = functools.partial(weight.read, files)
        used += weight.tensors
    source = family.classifier(classifier.task_of(problem))
    if source and classifier.KERNEL in shapes:
        values = classifier.read(source, files, class_names(folder), problem)
        readers.update({key: value.copy for key, value in values.items()})
        used += [f"{source}.weight", f"{source}.bias"] if values else []
    unused = _unused(files, used, reader)
    new = dict.fromkeys(
        "LoRA" if "/lora_" in each else each for each in shapes if each not in readers
    )
    if new and is_whole:
        raise UsageError(
            f"{name} has no weights for {', '.join(new)}, which the problem {problem.name} needs."
            " Fine-tune it with t2x-trainer, or choose another --problem."
        )
    log.info(f"Loaded {len(readers)} variables from {name}. New: {', '.join(new) or 'none'}.")
    if unused:
        log.info(f"Its tensors that are not used: {', '.join(unused)}.")
    return readers


def _check_shares(weight: Weight, files: WeightFiles, family: str) -> None:
    """Refuses a weight that an export would split at the wrong places."""
    sizes = [files.shape(name)[0 if weight.is_transposed else -1] for name in weight.tensors]
    shares = weight.shares or [1] * len(sizes)
    if len(shares) != len(sizes) or np.ptp(np.divide(sizes, shares)):
        raise UsageError(
            f"{family} joins tensors of the sizes {sizes} into {weight.variable}, but their shares"
            f" are {list(shares)}. Give that Weight the right `shares`."
        )


def _unused(files: WeightFiles, used: list[str], family: str) -> list[str]:
    """Returns the other tensors, with N for a block's number. Half of a layer is refused."""
    others = files.others(used)
    for name in others:
        kernel = f"{name.removesuffix('.bias')}.weight"
        if kernel in files and kernel not in others:
            raise UsageError(
                f"--pretrained: {kernel} is loaded, but {name} is not, so the model would give"
                f" other results. The model must create that bias, and {family} must list it."
            )
    return list(dict.fromkeys(re.sub(r"\.\d+\.", ".N.", name) for name in others))


def _initialize(readers: dict[str, Callable[[], np.ndarray]]) -> None:
    parts = collections.defaultdict(list)
    for variable in tf.compat.v1.global_variables():
        parts[checkpoint_name(variable)].append(variable)
    for name, read in readers.items():
        with tf.device("/cpu:0"):
            whole = tf.numpy_function(read, [], tf.float32)
            for variable in [*parts[name], *parts[name + AVERAGE_SUFFIX]]:
                set_initial_value(variable, tf.slice(whole, slice_offset(variable), variable.shape))
