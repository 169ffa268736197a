"""Decision thresholds: from what probability a class is predicted, and how that is chosen."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf

from t2x.data.description import Description
from t2x.data.types import Decoded
from t2x.errors import RunError, UsageError, unknown
from t2x.metrics.classification import precision_recall
from t2x.system import storage
from t2x.system.console import log, number


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """The least probability at which some classes are predicted.

    With one class for each example there is one threshold, and below it the most probable of the
    other classes is predicted.
    """

    FILE: ClassVar[str] = "thresholds.json"
    by_class: Mapping[str, float]

    @staticmethod
    def load(folder: Path) -> "Thresholds | None":
        """Reads those of a run, if it has any."""
        return Thresholds(saved) if (saved := storage.read_json(folder / Thresholds.FILE)) else None

    def save(self, folder: Path) -> None:
        """Writes them into a run or an export."""
        storage.write_json(folder / self.FILE, self.by_class)

    def applied_to(self, record: Decoded) -> Decoded:
        """Returns a decoded record with the output that the thresholds give."""
        probabilities, outputs = dict(record["probabilities"]), record["outputs"]
        passes = {name: probabilities[name] >= least for name, least in self.by_class.items()}
        if isinstance(outputs, list):
            return {**record, "outputs": [n for n in probabilities if passes.get(n, n in outputs)]}
        output = max(probabilities, key=lambda n: (2 * passes.get(n, 0.5), probabilities[n]))
        return {**record, "outputs": output, "score": probabilities[output]}

    def applied_in_graph(
        self, outputs: dict[str, tf.Tensor], names: Sequence[str], default: float
    ) -> dict[str, tf.Tensor]:
        """Does the same to the outputs of an export.

        Several labels become the mask `is_predicted`, with `default` for those that have no threshold.
        """
        probabilities = outputs["probabilities"]
        if "outputs" not in outputs:
            least = [self.by_class.get(name, default) for name in names]
            return {**outputs, "is_predicted": probabilities >= least}
        ((name, threshold),) = self.by_class.items()
        passes = probabilities[:, names.index(name), None] >= threshold
        bonus = tf.where(passes, 2.0, -2.0) * tf.one_hot(names.index(name), len(names))
        ids = tf.argmax(probabilities + bonus, 1)
        scores = tf.gather(probabilities, ids, batch_dims=1)
        return {**outputs, "outputs": tf.gather(names, ids), "scores": scores}


@dataclasses.dataclass(frozen=True)
class Rule:
    """What --decision_threshold and --positive_class ask for."""

    goal: str
    value: float
    positive: str

    @staticmethod
    def parse(text: str, positive: str) -> "Rule | None":
        """Returns the rule, or None if there is none."""
        if not (text or positive):
            return None
        if not (
            found := re.fullmatch(r"(f1)|(?:(precision|recall)[=:])?(0?\.\d+|1(?:\.0*)?)", text)
        ):
            raise UsageError(
                f"--decision_threshold is {text!r}. Give f1, precision=0.9, recall=0.9 or a probability."
            )
        return Rule(found[1] or found[2] or "", float(found[3] or 0), positive)

    def check(self, names: Sequence[str], description: Description) -> None:
        """Refuses a problem that the rule cannot apply to."""
        if not names or getattr(description, "task", "multi_label") != "multi_label":
            raise UsageError("--decision_threshold needs a problem that classifies whole examples.")
        if self.positive and self.positive not in names:
            raise unknown("--positive_class", self.positive, names)

    def choose(self, records: Sequence[Decoded]) -> Thresholds:
        """Chooses the thresholds on the decoded records of a held-out set."""
        if not all(isinstance(each.get("probabilities"), Mapping) for each in records):
            raise UsageError(
                "--decision_threshold needs a model that predicts `probabilities`, as"
                " t2x.layers.class_predictions does."
            )
        is_multiple = isinstance(records[0]["targets"], list)
        targets = [each["targets"] if is_multiple else [each["targets"]] for each in records]
        truths = {n: np.array([n in each for each in targets]) for n in records[0]["probabilities"]}
        names = [name for name in truths if truths[name].any()]
        if self.positive and self.goal and self.positive not in names:
            raise RunError(
                f"The eval set has no example of {self.positive!r} to choose a threshold on."
            )
        names = [self.positive] if self.positive else names
        return Thresholds(
            {
                n: self._least(n, truths[n], np.array([r["probabilities"][n] for r in records]))
                for n in names
            }
        )

    def _least(self, name: str, is_true: np.ndarray, probabilities: np.ndarray) -> float:
        if not self.goal:
            log.info(f"The threshold of {name!r} is {self.value:g}.")
            return self.value
        levels, precision, recall = precision_recall(is_true, probabilities)
        f1 = 2 * precision * recall / (precision + recall).clip(1e-12)
        merit = {
            "f1": f1,
            "precision": np.where(precision >= self.value, recall + 1e-6 * precision, -1),
            "recall": np.where(recall >= self.value, precision + 1e-6 * recall, -1),
        }[self.goal]
        if merit[best := int(np.argmax(merit))] < 0:
            raise RunError(
                f"No threshold gives {name!r} a precision of {self.value:g} on the eval set. The"
                f" highest is {number(precision.max())}. Run the command again with a lower one."
            )
        # Halfway to the next example, rounding cannot move any across it.
        threshold = float(levels[best] + [*levels, 0][best + 1]) / 2
        log.info(
            f"The threshold of {name!r} is {number(threshold)}. On the set that chose it, that gives a"
            f" precision of {number(precision[best])} and a recall of {number(recall[best])}."
        )
        return threshold
