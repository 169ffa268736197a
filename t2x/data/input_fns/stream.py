"""The training input of an `InputFnProblem`."""

import numpy as np
import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.data.input_context import InputContext
from t2x.data.input_fns.problem import InputFnProblem, training_batches
from t2x.data.pipeline.stream import Position, Stream, count_from, labelled
from t2x.data.problem import Problem
from t2x.estimator.internals import without_autograph
from t2x.system.console import log


class InputFnStream(Stream):
    """Repeats an input_fn's batches without end.

    The state of its shuffles cannot be saved, so a resumed run reads again the batches that it has
    trained on. The position counts them. Its `passes` counts the times that the run started from
    the input_fn's beginning instead.
    """

    may_read_tables = True

    @staticmethod
    def numbered_batches(
        problem: Problem, hparams: HParams, seed: int, start: Position, shard: InputContext
    ) -> tf.data.Dataset:
        assert isinstance(problem, InputFnProblem)
        batches = training_batches(problem, hparams, shard)
        one_pass = labelled(batches.dataset)

        def refuse_empty(never: tf.Tensor) -> tf.data.Dataset:
            message = f"The input_fn of {problem.name} gives no batches to train on. Give it data."
            with tf.control_dependencies([tf.debugging.Assert(never, [message])]):
                return one_pass.take(0)

        # Only an empty dataset ends when it is repeated. Estimator would take that for success.
        ending = tf.data.Dataset.from_tensors(False).flat_map(without_autograph(refuse_empty))
        dataset = one_pass.repeat().concatenate(ending)
        if shard.num_shards > 1 and not batches.is_sharded:
            log.info(
                f"The input_fn does not use input_context, so each of the {shard.num_shards}"
                " trainers reads all of its batches and keeps different ones."
            )
            dataset = dataset.shard(shard.num_shards, shard.shard)

        def position() -> np.ndarray:
            limit = problem.options.get("max_replayed_batches", start.batches)
            if start.batches > limit:
                advice = (
                    f" To read again the {start.batches:,} batches that the run has trained on,"
                    " raise --problem_options=max_replayed_batches."
                )
                log.warning(
                    "The input_fn starts from its beginning, so this is not an exact resume."
                    + (advice if limit else "")
                )
                return np.array([start.passes + 1, 0])
            if start.batches:
                log.info(f"Skipping the input_fn's first {start.batches:,} batches to resume.")
            if start.batches and batches.varies_because:
                log.warning(
                    "This may not be an exact resume. The input_fn may give other batches than"
                    f" before, because {batches.varies_because}."
                )
            return np.array([start.passes, start.batches])

        passes, skipped = tf.unstack(tf.numpy_function(position, [], tf.int64), 2)
        numbers = (tf.data.Dataset.from_tensors(passes).repeat(), count_from(1))
        return tf.data.Dataset.zip((dataset, *numbers)).skip(skipped)
