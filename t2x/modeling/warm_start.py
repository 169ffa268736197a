"""Starts a new run from another's weights, with step 0 and a fresh optimizer."""

import collections
import itertools
import re

import tensorflow as tf

from t2x.console import log
from t2x.errors import UsageError
from t2x.estimator.internals import checkpoint_name, checkpoint_shape
from t2x.modeling.replicas import matching
from t2x.run_dir.checkpoints import AVERAGE_SUFFIX, Checkpoint


def warm_start(source: Checkpoint, pattern: str) -> None:
    """Points the initializers of the default graph's model variables at `source`, and reports."""
    saved, variables = source.shapes(), _model_variables()
    chosen = {checkpoint_name(each) for each in matching(pattern, variables, "--warm_start_vars")}
    loaded, left = [], {}
    for name, shape in {checkpoint_name(v): checkpoint_shape(v) for v in variables}.items():
        if name not in chosen:
            left[name] = "not chosen"
        elif saved.get(name) != shape:
            left[name] = f"{saved[name]} there, {shape} here" if name in saved else "not there"
        else:
            loaded.append(name)
    if not loaded:
        raise UsageError(
            f"--warm_start_from: no variable of {source.prefix} fits this model by name and shape."
            " Use the same model and sizes."
        )
    parts = collections.defaultdict(list)
    for variable in tf.compat.v1.global_variables():
        parts[checkpoint_name(variable)].append(variable)
    for suffix in ("", AVERAGE_SUFFIX):  # An average starts at its weight.
        targets = {name: parts[name + suffix] for name in loaded if name + suffix in parts}
        whole = {n: p[0] if p[0].op.name == n + suffix else p for n, p in targets.items()}
        tf.compat.v1.train.init_from_checkpoint(str(source.prefix), whole)
    log.info(
        f"Warm start from {source.prefix}: loaded {len(loaded)} variables: {', '.join(loaded)}"
    )
    for name, reason in left.items():
        log.info(f"  not loaded: {name} ({reason})")


def _model_variables() -> list[tf.Variable]:
    """The weights, and statistics such as batch norm's: tensors made before any gradient was."""
    operations = tf.compat.v1.get_default_graph().get_operations()
    is_gradient = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/").search
    forward = set(itertools.takewhile(lambda op: not is_gradient(op.name), operations))
    return [
        variable
        for variable in tf.compat.v1.global_variables()
        if variable.trainable or (variable.op in forward and variable.shape.rank)
    ]
