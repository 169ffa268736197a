"""Corrects faults of Tensor2Tensor 1.15.7 that stop it on TensorFlow 1.15 too."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
from tensor2tensor.data_generators import multi_problem
from tensor2tensor.layers import modalities
from tensor2tensor.utils import hparam, hparams_lib

from t2x.compat.tf1 import views
from t2x.estimator.wrapping import wrapped

_copy_registered_hparams = hparams_lib.copy_hparams


def copy_hparams(hparams: hparam.HParams) -> hparam.HParams:
    """Copies hparams, with those that a set has assigned without `add_hparam`.

    Earlier versions of Tensor2Tensor kept those, and some of its own sets still rely on that.
    """
    copied = _copy_registered_hparams(hparams)
    for name, value in vars(hparams).items():
        vars(copied).setdefault(name, value)
    return copied


@contextlib.contextmanager
def repaired() -> Iterator[None]:
    """Applies the corrections to the models that the block builds."""
    with (
        wrapped(hparams_lib, "copy_hparams", lambda original, hparams: copy_hparams(hparams)),
        wrapped(multi_problem, "aggregate_task_losses", _task_losses),
        wrapped(views.import_module(1, "tensorflow.compat.v1").summary, "image", _image_summary),
    ):
        yield


def repair_translate_all(command: dict[str, object]) -> None:
    """Corrects t2t-translate-all, given its globals."""
    command["shutil"] = SimpleNamespace(copy2=_copy_flags)
    command["os"] = SimpleNamespace(path=os.path, system=_run_decoder)


def _copy_flags(source: str, target: str) -> None:
    """Only t2t-trainer writes flags.txt. t2t-bleu needs just its time, as the start of training."""
    if os.path.exists(source):
        shutil.copy2(source, target)
    else:
        folder = Path(source).parent
        start = min(each.stat().st_mtime for each in [folder, *folder.iterdir()])
        Path(target).touch()
        os.utime(target, (start, start))


def _run_decoder(command: str) -> None:
    """The command passes an absent --t2t_usr_dir on as "None", and ignores a decoder that fails."""
    failed = os.system(command.replace("--t2t_usr_dir=None ", ""))
    checkpoint = re.search(r"--checkpoint_path=(\S+)", command)
    # A trainer that is still running may have deleted the checkpoint.
    if failed and not (checkpoint and not os.path.exists(f"{checkpoint[1]}.index")):
        print(f"Error: This command failed: {command}", file=sys.stderr)
        raise SystemExit(2)


def _task_losses(
    original: Callable[..., object],
    hparams: hparam.HParams,
    problem_hparams: hparam.HParams,
    logits: tf.Tensor,
    name: str,
    targets: tf.Tensor,
) -> object:
    """`MultiProblem` passes each task's weights to the loss third, but the loss takes them last."""
    loss = hparams.loss.get(name) or modalities.get_loss(problem_hparams.modality[name])

    def reordered(logits: tf.Tensor, targets: tf.Tensor, weights: object, *rest: object) -> object:
        return loss(logits, targets, *rest[:2], weights)

    changed = hparams_lib.copy_hparams(hparams)
    changed.loss = {**hparams.loss, name: reordered}
    return original(changed, problem_hparams, logits, name, targets)


def _image_summary(
    original: Callable[..., tf.Tensor], name: str, tensor: tf.Tensor, *args: Any, **kwargs: Any
) -> tf.Tensor:
    """The image Transformers try to show their embeddings as a picture, which is left out."""
    shape = tf.convert_to_tensor(tensor).shape
    if shape.rank and shape.as_list()[-1] not in (None, 1, 3, 4):
        return tf.constant("")
    return original(name, tensor, *args, **kwargs)
