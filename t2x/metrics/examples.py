"""The examples of one evaluation, from which its scores can be computed again and explained."""

import collections
import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from t2x.metrics.tagging import entities
from t2x.system import storage

_FOLDER = "predictions"
_SHOWN_CLASSES = 12


@dataclasses.dataclass(frozen=True)
class Examples:
    """What a run keeps in predictions/SET.json for its best checkpoint.

    Attributes:
        kind: "classes", "multi_label", "tagging", "numbers" or "text", or "" if there are no rows.
        rows: For each example, the start of its `inputs`, its `targets` and `outputs`, and any
            `probabilities` from 1e-4 up.
        losses: The total and the weight of each batch's loss.
        step: The checkpoint's step.
        scored_on: The evaluation's identity.
    """

    kind: str = ""
    rows: Sequence[dict[str, Any]] = ()
    losses: Sequence[Sequence[float]] = ()
    step: int = -1
    scored_on: str = ""

    def save(self, run: Path, set_name: str) -> None:
        """Writes them into a run directory."""
        storage.write_text(run / _FOLDER / f"{set_name}.json", storage.to_json(vars(self)))

    @staticmethod
    def load(run: Path, set_name: str) -> "Examples":
        """Reads those of a set. They are empty if the run has none."""
        saved = storage.read_state(run / _FOLDER / f"{set_name}.json")
        return Examples(**saved) if saved.keys() == vars(Examples()).keys() else Examples()

    def items(self) -> Iterator[tuple[int, str, bool, bool]]:
        """Yields each label, entity or tag: its row, its class, and whether it is true and predicted."""
        if self.kind == "tagging":
            outputs, targets = (
                [row[key].split() for row in self.rows] for key in ("outputs", "targets")
            )
            found, true = entities(outputs, targets)
            if not true:  # The tags are parts of speech or the like.
                found, true = (
                    {(n, tag, i, i) for n, tags in enumerate(side) for i, tag in enumerate(tags)}
                    for side in (outputs, targets)
                )
            yield from ((each[0], each[1], each in true, each in found) for each in found | true)
        for n, row in enumerate(self.rows if self.kind in ("classes", "multi_label") else ()):
            right, given = (
                x if isinstance(x, list) else [x] for x in (row["targets"], row["outputs"])
            )
            yield from ((n, name, name in right, name in given) for name in {*right, *given} - {""})


def class_scores(examples: Examples) -> dict[str, dict[str, float]]:
    """Returns the `precision`, `recall`, `f1` and `support` of each class, by its name."""
    true, predicted, correct = (collections.Counter[str]() for _ in range(3))
    for _, name, is_true, is_predicted in examples.items():
        true[name] += is_true
        predicted[name] += is_predicted
        correct[name] += is_true and is_predicted
    return {
        name: {
            "precision": correct[name] / max(predicted[name], 1),
            "recall": correct[name] / max(true[name], 1),
            "f1": 2 * correct[name] / (true[name] + predicted[name]),
            "support": true[name],
        }
        for name in sorted(true)
    }


def class_rows(examples: Examples) -> list[list[str]]:
    """Returns a header and a row for each class, with the lowest F1 first."""
    scores = sorted(class_scores(examples).items(), key=lambda item: item[1]["f1"])
    rows = [
        [name, *(f"{v:,}" if k == "support" else f"{v:.3f}" for k, v in each.items())]
        for name, each in scores
    ]
    return [["class", "precision", "recall", "f1", "support"], *rows] if rows else []


def class_lines(examples: Examples) -> list[str]:
    """Returns the first of `class_rows` as lines for a terminal."""
    rows = class_rows(examples)
    names = [
        json.dumps(row[0][:40], ensure_ascii=False)[1:-1] for row in rows[: _SHOWN_CLASSES + 1]
    ]
    lines = [
        name.ljust(max(map(len, names))) + "".join(cell.rjust(11) for cell in row[1:])
        for name, row in zip(names, rows, strict=False)
    ]
    more = len(rows) - len(lines)
    return [*lines, *[f"{more:,} more have a higher F1. t2x-report --html shows all."] * bool(more)]
