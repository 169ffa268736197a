"""Places variables on the parameter servers of a cluster."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from t2x.cluster.roles import Role
from t2x.errors import UsageError
from t2x.estimator.internals import as_saver, contiguous_lookups
from t2x.estimator.types import EstimatorSpec
from t2x.modeling.scaffolds import scaffold_field
from t2x.run_dir.saver import Saver
from t2x.training.variable_reuse import is_local

PARTITION_BYTES = 1 << 20
_LOADS = ("t2x.ps_loads",)


def device_function(role: Role) -> Callable[[tf.Operation], str]:
    """Returns a function that assigns variables to the least loaded ps, and ops to this task."""

    def least_loaded_ps(op: tf.Operation) -> int:
        loads = op.graph.get_collection_ref(_LOADS)
        loads += [0] * (len(role.of_job("ps")) - len(loads))
        task = loads.index(min(loads))
        if "shape" in op.node_def.attr:
            size = tf.TensorShape(op.get_attr("shape")).num_elements() or 0
            loads[task] += size * op.get_attr("dtype").size
        return task

    setter = tf.compat.v1.train.replica_device_setter(
        cluster=tf.train.ClusterSpec(role.addresses()),
        worker_device=role.me.device,
        ps_strategy=least_loaded_ps,
    )
    return lambda op: setter(op)  # Estimator requires a plain function of `op`.


def restore_on_chief(spec: EstimatorSpec) -> None:
    """Gives the default graph a Saver that reads on the chief, for ps tasks that lack its files."""
    own = as_saver(scaffold_field(spec.scaffold, "saver"))
    if own is None:
        savers = tf.compat.v1.get_collection_ref(tf.compat.v1.GraphKeys.SAVERS)
        savers[:] = [Saver(defer_build=True, save_relative_paths=True)]
    elif own.saver_def and own.saver_def.sharded:
        raise UsageError(
            "The model's Saver is sharded, so each parameter server would save to its own disk and"
            " not to the object store. Give it sharded=False."
        )


@contextlib.contextmanager
def placing(role: Role) -> Iterator[None]:
    """Keeps local variables on this worker, and splits large embeddings by rows over the ps tasks."""
    num_ps = len(role.of_job("ps"))
    tables: list[tf.Variable] = []

    def keep_local(next_creator: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        with tf.device(role.me.device) if is_local(arguments) else contextlib.nullcontext():
            return next_creator(**arguments)

    def partition(getter: Callable[..., tf.Variable], name: str, **arguments: Any) -> tf.Variable:
        shape = tf.TensorShape(arguments.get("shape"))
        large = shape.rank == 2 and 4 * math.prod(shape) >= PARTITION_BYTES
        if num_ps < 2 or not large or "embedding" not in name or arguments.get("partitioner"):
            return getter(name, **arguments)
        arguments["partitioner"] = tf.compat.v1.fixed_size_partitioner(min(num_ps, shape[0]))
        tables.append(getter(name, **arguments))
        return tables[-1]

    scope = tf.compat.v1.variable_scope(
        tf.compat.v1.get_variable_scope(), custom_getter=partition, auxiliary_name_scope=False
    )
    with scope, tf.variable_creator_scope(keep_local), contiguous_lookups(tables):
        yield
