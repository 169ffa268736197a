"""The metrics of tables whose label is a class."""

from collections.abc import Sequence

import numpy as np

from t2x.data.problem_parts import Metric
from t2x.data.types import Decoded, Scores
from t2x.data.vocab.classes import Classes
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
