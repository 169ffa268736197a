"""Divides the CPU's cores for a generative model.

Each step of a decoding loop is hundreds of short ops, so they run in turn on the thread that asks for
them. A small model runs several batches at once, each on one core. A large one divides each product.
"""

import collections
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import tensorflow as tf

from t2x.decoding.from_hparams import cut_counts
from t2x.estimator.internals import function_nodes
from t2x.estimator.types import EstimatorSpec
from t2x.inference.sessions import ConfigProto
from t2x.modeling.scaffolds import ancestors
from t2x.system import process

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MAX_PARAMETERS = 20_000_000
# The ops whose results may depend on the order in which the batches run.
_HAS_STATE = re.compile(
    r"Assign\w*|Resource(Apply|Scatter)\w+|\w*PyFunc\w*|Random\w+|Multinomial|LookupTableInsert\w*"
)


def free_cores(config: ConfigProto) -> int:
    """Returns the number of cores to divide, or 0 if there is a GPU or the user has set threads."""
    has_thread_counts = config.intra_op_parallelism_threads or config.inter_op_parallelism_threads
    has_gpu = config.device_count.get("GPU") != 0 and tf.config.get_visible_devices("GPU")
    return 0 if has_thread_counts or has_gpu else process.count_cores()


def divide_cores(spec: EstimatorSpec, config: ConfigProto) -> int:
    """Sets the threads in `config` for the default graph. Returns how many batches to run at once."""
    graph = tf.compat.v1.get_default_graph()
    if not (cores := free_cores(config)) or spec.prediction_hooks or not cut_counts(graph):
        return 1
    config.inter_op_parallelism_threads = -1
    size = sum(each.shape.num_elements() or 0 for each in tf.compat.v1.global_variables())
    outputs = tf.nest.flatten(spec.predictions, expand_composites=True)
    op_types = {op.type for op in ancestors(outputs)} | {node.op for node in function_nodes(graph)}
    if size > _MAX_PARAMETERS or any(map(_HAS_STATE.fullmatch, op_types)):
        return 1
    config.intra_op_parallelism_threads = 1
    return cores


def map_in_order(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Iterator[tuple[_Item, _Result]]:
    """Yields each item with its result. Only `function` runs on other threads."""
    if threads == 1:
        yield from ((item, function(item)) for item in items)
        return
    pending: collections.deque[tuple[_Item, Future[_Result]]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append((item, pool.submit(function, item)))
            if len(pending) > 2 * threads:
                oldest, future = pending.popleft()
                yield oldest, future.result()
        yield from ((item, future.result()) for item, future in pending)
