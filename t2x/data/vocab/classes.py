"""A classifier's class names, and the conversion between them and class ids."""

import collections
from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from t2x.data.description import named_outputs
from t2x.data.types import Arrays, Decoded, Sample
from t2x.data.vocab import label_spellings
from t2x.errors import UsageError, unknown
from t2x.metrics import confusion, confusion_scores
from t2x.system import storage

_FILE = "labels.json"


class Probabilities(Mapping[str, float]):
    """The probability of each class by its name. It is far smaller than a dict of them."""

    def __init__(self, ids: Mapping[str, int], values: np.ndarray) -> None:
        self._ids, self._values = ids, values

    def __getitem__(self, name: str) -> float:
        return float(str(self._values[self._ids[name]]))  # `float` alone would add noise digits.

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)

    def items(self) -> ItemsView[str, float]:
        return self.tolist().items()

    def tolist(self) -> dict[str, float]:
        """Returns what JSON can hold, as NumPy's arrays do."""
        return dict(zip(self._ids, map(float, map(str, self._values)), strict=True))


class Classes:
    """The class names in a folder of assets.

    Args:
        assets: The folder, or None before the problem is prepared.
        spellings: The problem option `label_spellings`: "ask", "merge" or "keep".
    """

    def __init__(self, assets: Path | None, spellings: str = "ask") -> None:
        self.names: list[str] = (storage.read_json(assets / _FILE) or []) if assets else []
        self._ids = {name: number for number, name in enumerate(self.names)}
        self._form = label_spellings.form_for(spellings)
        self._ids_by_form = collections.defaultdict(list)
        for name, number in self._ids.items():
            self._ids_by_form[self._form(name)].append(number)

    @staticmethod
    def save(
        folder: Path, labels: Iterable[object], declared: Sequence[str] = (), spellings: str = "ask"
    ) -> None:
        """Saves the `declared` names, or else the sorted `labels`, with numbers in numeric order."""
        names = list(declared)
        if not names:
            names = label_spellings.class_names(collections.Counter(map(str, labels)), spellings)
            names.sort(key=lambda name: (name.isdigit() and len(name), name))
        if len(names) < 2:
            raise UsageError(f"The training data has only the class {names}. It needs two or more.")
        storage.write_json(folder / _FILE, names)

    def find(self, name: str) -> int | None:
        """Returns the id of the one class that `name` spells, or None."""
        if name in self._ids:
            return self._ids[name]
        found = self._ids_by_form.get(self._form(name), [])
        return found[0] if len(found) == 1 else None

    def id_of(self, sample: Sample, declared: Sequence[str] = ()) -> int:
        """Returns the id of a sample's `label`, which is a name or an index into `declared`."""
        label = sample.get("label")
        # A run keeps its own order of classes, even if the declared order has changed since.
        is_index = isinstance(label, int) and 0 <= label < len(declared)
        name = str(declared[label] if is_index else label)
        if (number := self.find(name)) is not None:
            return number
        loose = label_spellings.loose_form
        if alike := [known for known in self.names if loose(known) == loose(name)]:
            cause = (
                f"Unknown class {name!r}, which the training data spells {alike[0]!r}. Correct it,"
                " or give --problem_options=label_spellings=merge."
            )
        else:
            cause = (
                f"{unknown('class', name, self.names)} Every class must be in the data that the run"
                " began with. To add classes, start a new run with --warm_start_from."
            )
        raise UsageError(f"{sample.get('where', 'A sample')}: {cause}")

    def decode(self, label: int | None, prediction: Arrays) -> Decoded:
        """Returns one example's `targets` and `outputs` as names, and any `score` and `probabilities`.

        A prediction that has `probabilities` needs no `outputs`.
        """
        record: Decoded = {} if label is None else {"targets": self.names[label]}
        given = prediction.get("probabilities", ()) if isinstance(prediction, dict) else ()
        if np.shape(given) == (len(self.names),):
            prediction = {"outputs": np.argmax(given), "scores": np.max(given), **prediction}
            record["probabilities"] = self.by_name(np.asarray(given))
        prediction = named_outputs(prediction)
        record["outputs"] = self.names[prediction["outputs"]]
        if "scores" in prediction:
            record["score"] = float(str(prediction["scores"]))
        return record

    def by_name(self, probabilities: np.ndarray) -> Mapping[str, float]:
        """Returns a vector with a value for each class as a mapping from the classes' names."""
        return Probabilities(self._ids, probabilities)

    def named(self, predictions: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Replaces the ids in a batch's `outputs` with names, and names any `probabilities` as `classes`."""
        given = predictions.get("probabilities")
        if given is not None and given.shape[1:].is_compatible_with([len(self.names)]):
            predictions = {
                "outputs": tf.argmax(given, 1),
                "scores": tf.reduce_max(given, 1),
                **predictions,
                "classes": tf.tile([self.names], [tf.shape(given)[0], 1]),
            }
        ids = named_outputs(predictions)["outputs"]
        return {**predictions, "outputs": tf.gather(self.names, ids)}

    def score(self, records: Sequence[Decoded]) -> dict[str, float]:
        """Computes accuracy and macro F1 from the results of `decode`."""
        targets = [
            self.id_of({"label": record["targets"], "where": f"Reference {number}"})
            for number, record in enumerate(records, 1)
        ]
        # An empty input line has no class as its output, which counts as a miss.
        size, found = len(self.names), [self.find(record["outputs"]) for record in records]
        outputs = [size if number is None else number for number in found]
        matrix = confusion(np.array(targets), np.array(outputs), size + 1)
        scores = confusion_scores(matrix, [*map(str, range(size + 1))])
        f1 = [scores[f"f1_{number}"] for number in range(size) if f"f1_{number}" in scores]
        return {"accuracy": scores["accuracy"], "macro_f1": float(np.mean(f1))}
