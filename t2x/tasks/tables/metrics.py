"""The metrics of tables: accuracy and AUC for classes, and RMSE for numbers."""

from collections.abc import Sequence

import numpy as np

from t2x.data.parts import Metric
from t2x.data.files.numbers import parse_number
from t2x.data.types import Decoded, Scores
from t2x.data.vocab.classes import Classes
from t2x.errors import UsageError
from t2x.metrics.classification import roc_auc


class TableClassMetrics(Metric):
    """Accuracy, macro F1 and the exact area under the ROC curve, for a `TableClassEncoder`.

    With more than two classes, `auc` is the mean of each class's area against all the others. It
    is left out if the model predicts no probabilities, or the set has only one class.
    """

    def __call__(self, records: Sequence[Decoded]) -> Scores:
        keeps = self.options.get("label_spellings") == "keep"
        classes = Classes(self.assets, "keep" if keeps else "merge")
        scores: Scores = {**classes.score(records)}
        targets = np.array([classes.find(record["targets"]) for record in records])
        if len(set(targets)) > 1 and all("probabilities" in record for record in records):
            table = np.array([list(record["probabilities"].values()) for record in records])
            # With two classes one area is enough, and the second class is the positive one.
            scored = np.unique(targets)[len(classes.names) == 2 :]
            scores["auc"] = float(np.mean([roc_auc(targets == n, table[:, n]) for n in scored]))
        return scores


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
        if isinstance(target, str) and (target := parse_number(target.strip(), ".")) is None:
            raise UsageError(f"Reference {number} is {record['targets']!r}. Give a number.")
        if record["outputs"] == "":
            raise UsageError(f"Input {number} is empty, so it has no output to score. Remove it.")
        targets.append(float(target))
    return [float(record["outputs"]) for record in records], targets
