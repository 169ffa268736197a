"""Computes the log-probability that a model gives to each line of --score_file."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from t2x.data.files.lines import line_error, read_lines
from t2x.data.problem import Problem
from t2x.data.record_problem import RecordProblem
from t2x.data.types import Arrays
from t2x.data.vocab.published import PublishedVocabulary
from t2x.errors import UsageError
from t2x.inference.inference_session import InferenceSession
from t2x.inference.sessions import LocalRunConfig
from t2x.modeling.model_fn import LOG_PERPLEXITY, BaseModelFn

_NEEDS_METRIC = (
    "--score_file needs a t2x.Model whose loss() returns log_perplexity, the negative log-probability"
    " of each target token. t2x.layers.token_losses returns it."
)


def log_probabilities(
    model_fn: BaseModelFn,
    config: LocalRunConfig,
    load: Callable[[InferenceSession], None],
    path: Path,
) -> Iterator[float | None]:
    """Yields the natural log-probability of each line's target with its end id, or None if blank.

    Each line is evaluated by itself, so any model that reports `log_perplexity` can be used. `load`
    gives the session its weights.

    Raises:
        UsageError: If the problem does not generate text, the model lacks that metric, or a line
            is not `source<TAB>target`. For a language model, `source<TAB>` may be left out.
    """
    problem = model_fn.problem
    description = problem.describe()
    task = getattr(description, "task", None)
    if task not in ("text_to_text", "language_modeling") or not isinstance(problem, RecordProblem):
        raise UsageError(
            f"--score_file needs a t2x problem whose targets are text, and {problem.name} is not"
            " one. Score a file with t2x-trainer --schedule=evaluate --eval_set=name=N,data=FILES."
        )
    example = _pair if task == "text_to_text" else _continuation

    def placeholder(array: np.ndarray) -> tf.Tensor:
        return tf.compat.v1.placeholder(array.dtype, [1, None][: array.ndim])

    inference = InferenceSession(
        model_fn,
        "eval",
        lambda: tf.nest.map_structure(placeholder, example(problem, "", "")),
        config,
    )
    if not (means := inference.graph.get_collection(LOG_PERPLEXITY)):
        raise UsageError(_NEEDS_METRIC)
    placeholders = tf.nest.flatten((inference.features, inference.labels))
    load(inference)
    with inference.session:
        for number, line in enumerate(read_lines(path), 1):
            if not line.strip():
                yield None
                continue
            if line.count("\t") > 1 or (task == "text_to_text" and "\t" not in line):
                raise line_error(path, number, "it needs a source, one tab and a target.")
            source, _, target = line.rpartition("\t")
            try:
                features, labels = example(problem, source, target)
            except UsageError as error:
                raise line_error(path, number, str(error)) from error
            values = tf.nest.flatten((features, labels))
            with inference.running() as run:
                total, weight = run(means[-1], dict(zip(placeholders, values, strict=True)))
            count = np.count_nonzero(labels != description.pad_id)
            if weight not in (count, count - len(getattr(description, "start_ids", ()))):
                raise UsageError(_NEEDS_METRIC)
            yield -float(total)


def _pair(problem: RecordProblem, source: str, target: str) -> tuple[Arrays, np.ndarray]:
    (record,) = problem.encode_samples([{"inputs": source, "targets": target}], "eval")
    return {"inputs": _row(record["inputs"])}, _row(record["targets"])


def _continuation(problem: Problem, source: str, target: str) -> tuple[Arrays, np.ndarray]:
    """Returns what `RunningTextBatcher` would, with no labels for the source."""
    description = problem.describe()
    given = problem.encode([source])["inputs"][0, :-1]
    scored = problem.encode([target])["inputs"][0, len(getattr(description, "start_ids", ())) :]
    if isinstance(vocabulary := problem.text_vocabulary(), PublishedVocabulary):
        given = list(given) or [description.eos_id]
        scored = [*vocabulary.encode_after([source], [target])[0], description.eos_id]
    else:
        given = [description.eos_id, *given]
    previous = _row([*given, *scored[:-1]])
    labels = _row([*[description.pad_id] * (len(given) - 1), *scored])
    return {"previous": previous, "first": np.array([True]), "inputs": previous}, labels


def _row(ids: list[int]) -> np.ndarray:
    return np.array([ids], np.int32)
