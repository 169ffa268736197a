"""Writes sample predictions with their inputs and targets, on a background thread."""

import io
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from t2x.errors import RunError
from t2x.run_dir.events import EventFile
from t2x.system import storage

COLUMNS = ("inputs", "targets", "outputs")
_SHOWN_IN_TENSORBOARD = 20
_GAP_PIXELS = 4


class PredictionWriter:
    """Writes predictions on a background thread. The next call raises any error from it."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="t2x-predictions")
        self._pending: list[tuple[Path, Future[None]]] = []

    def write(
        self, folder: Path, step: int, records: Sequence[dict[str, Any]], events: EventFile
    ) -> None:
        """Starts writing FOLDER/step-N.jsonl, and a PNG or GIF for each record with images."""
        self.drain()  # So that no more than one set waits in memory.
        self._pending.append((folder, self._thread.submit(_write, folder, step, records, events)))

    def drain(self) -> None:
        """Waits for the pending write. Raises `RunError` if it failed."""
        while self._pending:
            folder, job = self._pending.pop()
            if error := job.exception():
                raise RunError(f"Could not write predictions to {folder}: {error}") from error


def is_picture(value: Any) -> bool:
    """Returns whether `value` is a uint8 image of shape `[height, width, 1 or 3]`."""
    return getattr(value, "dtype", None) == np.uint8 and value.shape[2:] in ((1,), (3,))


def as_text(value: object) -> str:
    """Returns a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else storage.to_json(value)


def _write(folder: Path, step: int, records: Sequence[dict[str, Any]], events: EventFile) -> None:
    lines, rows = [], []
    for index, record in enumerate(records):
        plain = {name: value for name, value in record.items() if not is_picture(value)}
        pictures = [record[name] for name in COLUMNS if is_picture(record.get(name))]
        if (frames := plain.pop("animation", None)) is not None:
            first, *rest = map(Image.fromarray, frames)
            plain["picture"] = f"step-{step}-{index}.gif"
            with storage.replacing(folder / plain["picture"]) as partial:
                first.save(partial, "GIF", save_all=True, append_images=rest, duration=60, loop=0)
        elif pictures := plain.pop("pictures", pictures):
            png, plain["picture"] = side_by_side(pictures), f"step-{step}-{index}.png"
            with storage.replacing(folder / plain["picture"]) as partial:
                partial.write_bytes(png)
            if index < _SHOWN_IN_TENSORBOARD:
                events.image(step, f"predictions/{index}", png)
        lines.append(storage.to_json(plain) + "\n")
        if index < _SHOWN_IN_TENSORBOARD and any(name in plain for name in COLUMNS):
            rows.append([as_text(plain.get(name, ""))[:2000] for name in COLUMNS])
    storage.write_text(folder / f"step-{step}.jsonl", "".join(lines))
    if rows:
        events.table(step, "predictions", [COLUMNS, *rows])


def side_by_side(pictures: Sequence[np.ndarray]) -> bytes:
    """Returns one PNG that shows the images in a row."""
    width = sum(picture.shape[1] + _GAP_PIXELS for picture in pictures) - _GAP_PIXELS
    canvas = np.full((max(len(picture) for picture in pictures), width, 3), 255, np.uint8)
    left = 0
    for picture in pictures:
        canvas[: picture.shape[0], left : left + picture.shape[1]] = picture
        left += picture.shape[1] + _GAP_PIXELS
    png = io.BytesIO()
    Image.fromarray(canvas).save(png, "PNG")
    return png.getvalue()
