"""Writes TensorBoard event files, and removes the steps that a resumed run repeats."""

import contextlib
import html
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import tensorflow as tf

from t2x.remote.growing import PIECE_BYTES
from t2x.remote.mirror import mirror_of
from t2x.system import storage

Summary = tf.compat.v1.Summary

# The writers of TensorFlow and TensorBoard put a host name after whole seconds. t2x names its own
# files differently, so that it can recognize them and rewrite no others.
_OWN_NAME = re.compile(r"events\.out\.tfevents\.\d+\.\d{6}\.\d+(?:\.([\w-]+))?")


class EventFile:
    """Appends to a new event file in `folder`, flushing each event.

    An object store takes a file only whole, so there a large file is followed by a new one.
    """

    def __init__(self, folder: Path, task: str = "chief") -> None:
        self.folder, self._task, self._lock = folder, task, threading.RLock()
        self._is_remote = mirror_of(folder) is not None
        folder.mkdir(parents=True, exist_ok=True)
        self._open()

    def summary(self, step: int, summary: tf.compat.v1.Summary) -> None:
        """Writes a Summary message."""
        self._add(step=step, summary=summary)

    def graph(self, serialized: bytes) -> None:
        """Writes a GraphDef."""
        self._add(graph_def=serialized)

    def scalars(self, step: int, values: Mapping[str, object]) -> None:
        """Writes the numbers among `values`."""
        numbers = {tag: value for tag, value in values.items() if isinstance(value, int | float)}
        listed = [Summary.Value(tag=tag, simple_value=value) for tag, value in numbers.items()]
        self.summary(step, Summary(value=listed))

    def table(self, step: int, tag: str, rows: Sequence[Sequence[str]]) -> None:
        """Writes a table of text. Cells are wrapped in <pre>, or TensorBoard renders Markdown."""
        cells = [[f"<pre>{html.escape(cell)}</pre>" for cell in row] for row in rows]
        value = Summary.Value(tag=tag, tensor=tf.make_tensor_proto(cells, tf.string))
        value.metadata.plugin_data.plugin_name = "text"
        self.summary(step, Summary(value=[value]))

    def image(self, step: int, tag: str, png: bytes) -> None:
        """Writes a PNG image."""
        image = Summary.Image(encoded_image_string=png)
        self.summary(step, Summary(value=[Summary.Value(tag=tag, image=image)]))

    def close(self) -> None:
        """Closes the file. It ignores errors, which flushing each event has already reported."""
        with contextlib.suppress(tf.errors.OpError):
            self._writer.close()

    def _open(self) -> None:
        # TensorBoard reads a folder's files in the order of their names.
        name = f"events.out.tfevents.{time.time():.6f}.{os.getpid()}.{self._task}"
        self._writer, self._size = tf.io.TFRecordWriter(str(self.folder / name)), 0
        self._add(file_version="brain.Event:2")

    def _add(self, **fields: object) -> None:
        event = tf.compat.v1.Event(wall_time=time.time(), **fields).SerializeToString()
        with self._lock:
            if self._is_remote and self._size >= PIECE_BYTES:
                self.close()
                self._open()
            self._writer.write(event)
            self._writer.flush()
            self._size += len(event)


def drop_events_from(folder: Path, step: int, task: str = "chief") -> None:
    """Rewrites a task's event files in a folder without the summaries of `step` and later."""
    for path in sorted(folder.glob("events.out.tfevents.*")):
        own = _OWN_NAME.fullmatch(path.name)  # The names of version 0.1 lack the task.
        events = _read(path) if own and own[1] in (task, None) else ()
        if any(event.HasField("summary") and event.step >= step for event in events):
            with storage.replacing(path) as partial, tf.io.TFRecordWriter(str(partial)) as writer:
                for event in _read(path):
                    if not event.HasField("summary") or event.step < step:
                        writer.write(event.SerializeToString())


def _read(path: Path) -> Iterator[tf.compat.v1.Event]:
    with contextlib.suppress(tf.errors.DataLossError):  # A crash may have truncated the last event.
        yield from tf.compat.v1.train.summary_iterator(str(path))
