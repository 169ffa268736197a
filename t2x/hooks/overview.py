"""Logs a summary of the run before the first step, and warns of ops that break exact resume."""

import re
from collections.abc import Mapping

import tensorflow as tf

from t2x import estimator
from t2x.estimator.internals import function_nodes
from t2x.system.console import log, log_facts
from t2x.training.step_outputs import StepFetches
from t2x.training.variable_selection import is_frozen

_STATEFUL_RANDOM = re.compile(
    r"Random(?!Dataset)\w*|\w*TruncatedNormal|Multinomial|\w+CandidateSampler|SampleDistorted\w+"
)


class OverviewHook(estimator.SessionRunHook):
    """Logs `facts` and the parameter counts, and if `verbose` the graph's size and variables."""

    def __init__(self, facts: Mapping[str, str], verbose: bool, frozen: str = "") -> None:
        self._facts, self._verbose, self._frozen = facts, verbose, frozen

    def begin(self) -> None:
        graph, weights = tf.compat.v1.get_default_graph(), tf.compat.v1.trainable_variables()
        count = sum(weight.shape.num_elements() for weight in weights)
        facts = {**self._facts, "Model": f"{self._facts['Model']}, {count:,} parameters"}
        fixed = sum(each.shape.num_elements() for each in weights if is_frozen(self._frozen, each))
        facts["Model"] += f", {count - fixed:,} of them trainable" if fixed else ", all trainable"
        if self._verbose:
            size = graph.as_graph_def().ByteSize() / 1e6
            facts["Graph"] = f"{len(graph.get_operations()):,} ops, {size:.1f} MB"
        log_facts(facts)
        if self._verbose:
            for variable in tf.compat.v1.global_variables() + tf.compat.v1.local_variables():
                log.info(
                    f"  {variable.op.name}  {variable.shape.as_list()}  {variable.device or 'any device'}"
                )
        if names := stateful_random_ops(graph, StepFetches.required().packed):
            listed = ", ".join(names[:8]) + (" and more" if len(names) > 8 else "")
            log.warning(
                f"A resumed run will not repeat these stateful random ops exactly: {listed}."
                " Use tf.random.stateless_* with a seed from the step, or write the model as a t2x.Model."
            )


def stateful_random_ops(graph: tf.Graph, result: tf.Tensor) -> list[str]:
    """Lists the stateful random ops that `result` depends on or that a graph function contains."""
    seen, pending = {result.op}, [result.op]
    while pending:
        op = pending.pop()
        new = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - seen
        seen |= new
        pending += new
    found = [(op.name, op.type) for op in seen] + [
        (node.name, node.op) for node in function_nodes(graph)
    ]
    return sorted(
        {f"{name} ({op_type})" for name, op_type in found if _STATEFUL_RANDOM.fullmatch(op_type)}
    )
