"""Writes one task's metrics to its JSON Lines file and to TensorBoard."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from t2x.run_dir.callbacks import Callbacks, MetricsCallback
from t2x.run_dir.directory import RunDir
from t2x.run_dir.events import EventFile, Summary, drop_events_from
from t2x.run_dir.metrics import SCORED_ON, MetricsFile


class Recorder:
    """Records the metrics of one task.

    Args:
        run: The run directory.
        task: The name of the task. This process must hold the task's lock.
        callbacks: They receive each measurement too.
    """

    def __init__(self, run: Path, task: str, callbacks: Sequence[MetricsCallback] = ()) -> None:
        self.metrics, self._task = MetricsFile(run, task), task
        self._callbacks = Callbacks(callbacks, RunDir(run), task)
        self._root = run / task if task.startswith("worker") else run
        self._files: dict[str, EventFile] = {}
        self._files_lock = threading.Lock()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Closes the files and tells the callbacks when the block ends."""
        try:
            yield
        finally:
            self.close()
            self._callbacks.end()

    def record(
        self,
        step: int,
        set_name: str,
        values: Mapping[str, object],
        tags: Mapping[str, str | None] | None = None,
    ) -> None:
        """Writes one measurement. An evaluation replaces one of the same set, step and data.

        A value that is a `Summary` message goes to TensorBoard only. `tags` gives some values
        another name in TensorBoard, or with None leaves them out of it.
        """
        if set_name != "train" and (step, set_name) in self._evaluated():
            self.metrics.drop(lambda *key: key == (step, set_name), values.get(SCORED_ON))
        plain = {name: value for name, value in values.items() if not isinstance(value, Summary)}
        self.events(set_name).scalars(
            step, {tag: v for k, v in plain.items() if (tag := (tags or {}).get(k, k))}
        )
        for name in values.keys() - plain.keys():
            self.events(set_name).summary(step, values[name])
        self.metrics.append(step, set_name, plain)
        self._callbacks.metrics(step, set_name, plain)

    def events(self, set_name: str) -> EventFile:
        """Returns the event file of a set, in the folder where Estimator would put it."""
        with self._files_lock:
            if set_name not in self._files:
                self._files[set_name] = EventFile(self._folder(set_name), self._task)
            return self._files[set_name]

    def rewind(self, step: int, sets: Iterable[str]) -> None:
        """Removes what this task recorded after `step`, which a resumed run will record again.

        Args:
            step: The step that the run resumes from.
            sets: The names of the evaluation sets.
        """
        self.close()
        self.metrics.drop(lambda recorded_step, _: recorded_step > step)
        recorded = self._evaluated()
        for name in {"train", *sets}:
            # An evaluation that wrote its event but not its metrics line before a crash is rerun.
            done = name == "train" or (step, name) in recorded
            drop_events_from(self._folder(name), step + done, self._task)

    def close(self) -> None:
        """Closes the event files. Later records open new ones."""
        while self._files:
            self._files.popitem()[1].close()

    def _evaluated(self) -> set[tuple[int, str]]:
        return {(record["step"], record["set"]) for record in self.metrics.evaluations()}

    def _folder(self, set_name: str) -> Path:
        if set_name == "train":
            return self._root
        return self._root / (set_name if set_name in ("eval", "eval_train") else f"eval_{set_name}")
