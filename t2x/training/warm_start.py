"""Initializes a new run's weights from a checkpoint. The step and the optimizer start afresh."""

import collections
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.errors import UsageError
from t2x.estimator.initializers import set_initial_value, slice_offset, slice_spec
from t2x.estimator.internals import checkpoint_name, checkpoint_shape
from t2x.run_dir.checkpoints import AVERAGE_SUFFIX, Checkpoint
from t2x.system.console import log
from t2x.training.id_matching import Axes, IdChange, Shapes
from t2x.training.variable_selection import matching

# For each axis of a variable that classes or tokens index, how they have changed.
_Reordering = dict[int, IdChange]


def warm_start(
    source: Checkpoint,
    pattern: str,
    changes: Sequence[IdChange],
    find_axes: Callable[[IdChange, Shapes, Shapes], Axes],
    scale: float = 0.0,
) -> None:
    """Makes the default graph's model variables initialize from `source`, and logs which do.

    Args:
        source: The checkpoint to load from.
        pattern: A regular expression for the variables to load. Empty for all.
        changes: How the classes and tokens differ from those of the source.
        find_axes: Given a change and the shapes here and in `source`, returns the axes it indexes.
        scale: This run's `lora_scale`.

    Raises:
        UsageError: If no variable fits, or if ids have changed their meaning and the variables
            that they index cannot be identified.
    """
    saved, variables = source.shapes(), _model_variables()
    shapes = {checkpoint_name(v): checkpoint_shape(v) for v in variables}
    chosen = {checkpoint_name(each) for each in matching(pattern, variables, "--warm_start_vars")}
    indexed = [(change, find_axes(change, shapes, saved)) for change in changes]
    loaded: dict[str, _Reordering] = {}
    skipped = {}
    for name, shape in shapes.items():
        reordering = {axis: change for change, axes in indexed for axis in axes.get(name) or ()}
        expected = [len(reordering[a].old) if a in reordering else n for a, n in enumerate(shape)]
        is_unclear = any(axes.get(name, ()) is None for _, axes in indexed) or any(
            shape[axis] != len(change.new) for axis, change in reordering.items()
        )
        if name not in chosen:
            skipped[name] = "not chosen"
        elif name not in saved:
            skipped[name] = "not there"
        elif is_unclear:
            skipped[name] = "it may depend on the classes or tokens, which have changed"
        elif saved[name] != expected:
            skipped[name] = f"{saved[name]} there, {shape} here"
        else:
            loaded[name] = reordering
    if not loaded:
        raise UsageError(
            f"--warm_start_from: no variable of {source.prefix} fits this model by name and shape."
            " Use the same model and sizes."
        )
    for change, axes in indexed:
        if not axes and not change.keeps_ids:
            _cannot_match(change, list(loaded), is_chosen=bool(pattern))
    merged = _updates_to_merge(source, loaded, scale)
    for name in (f"{layer}/lora_{factor}" for layer in merged for factor in "ab"):
        if loaded.pop(name, None) is not None or name in skipped:
            skipped[name] = "the source's update is added to the kernel"
    _initialize(source, loaded, merged)
    log.info(
        f"Warm start from {source.prefix}: loaded {len(loaded)} variables: {', '.join(loaded)}"
    )
    for name, reason in skipped.items():
        log.info(f"  not loaded: {name} ({reason})")
    for change in changes:
        log.info(f"  {change.noun}: {change.summary()}")
        if names := [name for name, axes in loaded.items() if change in axes.values()]:
            log.info(
                f"  matched by name in {', '.join(names)}; new {change.noun} are freshly initialized"
            )
    if any(name + AVERAGE_SUFFIX in saved for name in loaded):
        log.info("  These are the source's trained weights, not their moving averages.")


def lora_scale(hparams: Mapping[str, Any]) -> float:
    """Returns the factor on LoRA's updates, or 0 without any."""
    return hparams.get("lora_alpha", 0) / rank if (rank := hparams.get("lora_rank")) else 0.0


def _updates_to_merge(
    source: Checkpoint, loaded: Mapping[str, object], scale: float
) -> dict[str, float]:
    """Returns the layers whose LoRA update cannot be loaded as it is, each with its factor."""
    earlier = lora_scale(source.notes().get("hparams", {}))
    layers = [name.removesuffix("/lora_a") for name in source.shapes() if name.endswith("/lora_a")]
    return {
        layer: earlier
        for layer in layers
        if f"{layer}/kernel" in loaded
        and not (earlier == scale and {f"{layer}/lora_a", f"{layer}/lora_b"} <= loaded.keys())
    }


def _cannot_match(change: IdChange, loaded: list[str], is_chosen: bool) -> None:
    cause = (
        f"The warm start's {change.noun} differ from this run's: {change.summary()}. t2x cannot tell"
        " which variables have a row for each"
    )
    if not is_chosen:
        raise UsageError(
            f"{cause}. Take the model's size from description.{change.size_name}, or leave those"
            f" variables out with --warm_start_vars=REGEX. The variables are {', '.join(loaded)}."
        )
    log.warning(f"{cause}, so make sure that --warm_start_vars leaves them out.")


def _initialize(
    source: Checkpoint, loaded: dict[str, _Reordering], merged: Mapping[str, float]
) -> None:
    base, own = source.base() or source, source.own_names()
    parts = collections.defaultdict(list)
    for variable in tf.compat.v1.global_variables():
        parts[checkpoint_name(variable)].append(variable)
    for name, reordering in loaded.items():
        for number, part in enumerate(parts[name]):
            holder = source if name in own else base
            value = (
                _reordered(holder, part, reordering)
                if reordering
                else _read(holder, name, part.dtype, slice_spec(part))
            )
            if (layer := name.removesuffix("/kernel")) in merged:
                down, up = (
                    _read(source if each in own else base, each, part.dtype)
                    for each in (f"{layer}/lora_a", f"{layer}/lora_b")
                )
                value += tf.matmul(down, up) * merged[layer]
            # An average starts at its weight.
            for variable in [part, *parts[name + AVERAGE_SUFFIX][number : number + 1]]:
                set_initial_value(variable, value)


def _read(source: Checkpoint, name: str, dtype: tf.DType, part: str = "") -> tf.Tensor:
    """Reads a variable's saved value on this task, because a ps task may not see the files."""
    with tf.device("/cpu:0"):
        (value,) = tf.raw_ops.RestoreV2(
            prefix=str(source.prefix),
            tensor_names=[name],
            shape_and_slices=[part],
            dtypes=[dtype.base_dtype],
        )
    return value


def _reordered(source: Checkpoint, variable: tf.Variable, reordering: _Reordering) -> tf.Tensor:
    """Returns the source's values for shared ids, and the variable's own initial ones for the rest."""
    with tf.device("/cpu:0"):
        value = _read(source, checkpoint_name(variable), variable.dtype)
        is_shared = tf.constant(True)
        for axis, start in enumerate(slice_offset(variable)):
            ids = np.arange(start, start + variable.shape[axis])
            if axis in reordering:
                ids = np.array(reordering[axis].old_ids)[ids]
                is_shared &= (ids >= 0).reshape([-1] + [1] * (variable.shape.rank - axis - 1))
            value = tf.gather(value, np.maximum(ids, 0), axis=axis)
        return tf.where(is_shared, value, variable.initial_value)


def _model_variables() -> list[tf.Variable]:
    """Returns the weights, and statistics such as batch norm's, but not the optimizer's state.

    The statistics are the variables other than scalars that were created before the first gradient.
    """
    operations = tf.compat.v1.get_default_graph().get_operations()
    is_gradient = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/").search
    forward = set(itertools.takewhile(lambda op: not is_gradient(op.name), operations))
    return [
        variable
        for variable in tf.compat.v1.global_variables()
        if variable.trainable or (variable.op in forward and variable.shape.rank)
    ]
