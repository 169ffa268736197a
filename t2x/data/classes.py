"""Class names, and the scores that follow from a confusion matrix."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2x import disk
from t2x.data.problem import named_outputs
from t2x.errors import UsageError, unknown

_FILE = "labels.json"


class Classes:
    """The class names in a folder of assets."""

    def __init__(self, assets: Path | None) -> None:
        self.names: list[str] = disk.read_json(assets / _FILE) if assets else []
        self._ids = {name: number for number, name in enumerate(self.names)}

    @staticmethod
    def save(folder: Path, labels: Iterable[Any], declared: Sequence[str] = ()) -> None:
        """Saves the `declared` names, or else those among `labels`, numbers in numeric order."""
        found = set() if declared else {str(label) for label in labels}
        names = list(declared) or sorted(found, key=lambda n: (n.isdigit() and len(n), n))
        if len(names) < 2:
            raise UsageError(f"The training data has only the class {names}. It needs two or more.")
        disk.write_json(folder / _FILE, names)

    def id_of(self, sample: dict[str, Any], is_declared: bool) -> int:
        """The id of a sample's `label`: a name, or an index into declared names."""
        label = sample.get("label")
        if is_declared and isinstance(label, int) and 0 <= label < len(self.names):
            return label
        if str(label) not in self._ids:
            raise UsageError(
                f"{sample.get('where', 'A sample')}: {unknown('class', str(label), self.names)} Every"
                " class must be in the training data."
            )
        return self._ids[str(label)]

    def decode(self, label: Any, prediction: Any) -> dict[str, Any]:
        """An example's `targets`, `outputs` and `score`, with classes by name."""
        prediction = named_outputs(prediction)
        record: dict[str, Any] = {} if label is None else {"targets": self.names[label]}
        record["outputs"] = self.names[prediction["outputs"]]
        return (
            {**record, "score": float(prediction["scores"])} if "scores" in prediction else record
        )

    def named(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """A batch of predictions in a graph, with `outputs` by name."""
        ids = named_outputs(predictions)["outputs"]
        return {**predictions, "outputs": tf.gather(self.names, ids)}

    def score(self, records: Sequence[dict[str, Any]]) -> dict[str, float]:
        """Accuracy and macro F1."""
        targets = [self.id_of({"label": record["targets"]}, False) for record in records]
        outputs = [self._ids.get(record["outputs"], 0) for record in records]
        scores = confusion_scores(confusion(np.array(targets), np.array(outputs), len(self.names)))
        return {name: scores[name] for name in ("accuracy", "macro_f1")}


def confusion(targets: np.ndarray, outputs: np.ndarray, size: int) -> np.ndarray:
    """Counts, with a row for each true class and a column for each predicted one."""
    pairs = targets.astype(np.int64).ravel() * size + outputs.ravel()
    return np.bincount(pairs, minlength=size * size).reshape(size, size)


def confusion_scores(matrix: np.ndarray, names: Sequence[str] = ()) -> dict[str, float]:
    """Overall scores, and those of each named class. A class that never occurs counts in none."""
    right, mentioned = np.diag(matrix), matrix.sum(0) + matrix.sum(1)
    occurs = np.flatnonzero(mentioned)
    f1, iou = 2 * right[occurs] / mentioned[occurs], right[occurs] / (mentioned - right)[occurs]
    accuracy = right.sum() / matrix.sum()
    # With one class for each item, every miss is one false positive and one false negative.
    scores = {
        "accuracy": accuracy,
        "micro_f1": accuracy,
        "macro_f1": f1.mean(),
        "mean_iou": iou.mean(),
    }
    for kind, values in [("f1", f1), ("iou", iou)] if names else []:
        scores.update(
            {f"{kind}_{names[n]}": value for n, value in zip(occurs.tolist(), values, strict=True)}
        )
    return {name: float(value) for name, value in scores.items()}
