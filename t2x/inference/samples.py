"""A few real examples of a run's features, on which exports are checked and a server warms up."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.data.pipeline.stream import one_pass
from t2x.data.problem import InputContext, Problem
from t2x.data.types import Arrays
from t2x.inference.sessions import LocalRunConfig
from t2x.modeling.model_fn import BaseModelFn
from t2x.system import storage

_FILE = "predictions/features.npz"
_ROWS = 4
_END = b"."  # NumPy would drop the zeros at the end of some bytes.


def save(run: Path, batches: Sequence[Arrays]) -> None:
    """Keeps the first rows of some batches in a run that has none yet, if they are dicts of arrays."""
    if (run / _FILE).exists() or not (batches and all(map(_is_dense, batches))):
        return
    arrays: dict[str, Any] = {
        f"{n}/{name}": (value + _END).astype(bytes) if value.dtype == object else value
        for n, batch in enumerate(batches)
        for name, value in _first_rows(batch).items()
    }
    (run / _FILE).parent.mkdir(exist_ok=True)
    with storage.replacing(run / _FILE) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load(run: Path) -> list[Arrays]:
    """Returns the batches that `save` has kept, if any."""
    batches: dict[str, Arrays] = {}
    without_end = np.vectorize(lambda each: bytes(each).removesuffix(_END), [object])
    if (run / _FILE).exists():
        with np.load(run / _FILE, allow_pickle=False) as saved:
            for key, value in saved.items():
                number, _, name = key.partition("/")
                is_text = value.dtype.kind == "S"
                batches.setdefault(number, {})[name] = without_end(value) if is_text else value
    return list(batches.values())


def from_data(model_fn: BaseModelFn, config: LocalRunConfig) -> list[Arrays]:
    """Returns a batch of the eval split, which is generated if need be."""
    problem = copy.copy(model_fn.problem)
    problem.prepare(problem.assets)
    with (
        tf.Graph().as_default(),
        tf.compat.v1.Session(config=config.eval_session_config) as session,
    ):
        batches = one_pass(problem, "eval", model_fn.hparams, InputContext())
        iterator = tf.compat.v1.data.make_initializable_iterator(batches)
        features = iterator.get_next()[0]
        session.run(tf.compat.v1.tables_initializer())
        session.run(iterator.initializer)
        batch = session.run(features)
    return [_first_rows(batch) if _is_dense(batch) else batch]


def texts_in(problem: Problem, batch: Arrays) -> list[str]:
    """Returns the raw input of each example of a text problem. For running text it is a prompt."""
    if "inputs_text" in batch:
        return [each.decode() for each in batch["inputs_text"]]
    vocabulary = problem.text_vocabulary()
    assert vocabulary
    return [vocabulary.decode(row).strip() or "a" for row in batch["inputs"]]


def to_predict_from(problem: Problem, batch: Arrays) -> Arrays:
    """Makes prompts of a language model's batch, and leaves any other as it is."""
    is_running_text = isinstance(batch, dict) and {"previous", "inputs"} <= batch.keys()
    if is_running_text and problem.text_vocabulary():
        return problem.encode(texts_in(problem, batch))
    return batch


def _is_dense(batch: Arrays) -> bool:
    return isinstance(batch, dict) and all(
        isinstance(each, np.ndarray) and each.ndim for each in batch.values()
    )


def _first_rows(batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: value[:_ROWS] for name, value in batch.items()}
