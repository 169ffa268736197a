"""What the problems whose label is a number have in common: their metrics and exported outputs."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from t2x.data.files.numbers import DECIMALS, parse_number
from t2x.data.problem_parts import Metric
from t2x.data.types import Decoded, Scores
from t2x.errors import UsageError


class RegressionMetrics(Metric):
    """The root mean squared error and the mean absolute error, as `rmse` and `mae`."""

    def __call__(self, records: Sequence[Decoded]) -> Scores:
        errors = np.subtract(*numbers_in(records))
        rmse = np.sqrt(np.mean(np.square(errors)))
        return {"rmse": float(rmse), "mae": float(np.mean(np.abs(errors)))}


def numbers_in(records: Sequence[Decoded]) -> tuple[list[float], list[float]]:
    """Returns the outputs and the targets as numbers. A target may be a line of a reference file."""
    targets = []
    for number, record in enumerate(records, 1):
        target = record["targets"]
        if isinstance(target, str):
            read = (parse_number(record["targets"], decimal) for decimal in DECIMALS)
            target = next((each for each in read if each is not None), None)
        if target is None:
            raise UsageError(f"Reference {number} is {record['targets']!r}. Give a number.")
        if record["outputs"] == "":
            raise UsageError(f"Input {number} is empty, so it has no output to score. Remove it.")
        targets.append(float(target))
    return [float(record["outputs"]) for record in records], targets


def with_offset(predictions: dict[str, tf.Tensor], offset: float) -> dict[str, tf.Tensor]:
    """Adds back, in float64, what was subtracted from the labels. `predictions` is Estimator's name."""
    shifted = {"outputs", "predictions"} if offset else set()
    return {
        k: tf.cast(v, tf.float64) + offset if k in shifted else v for k, v in predictions.items()
    }
