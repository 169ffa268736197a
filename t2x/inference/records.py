"""The record that users get for each input, and the CSV, JSON Lines and Parquet files that hold them."""

import csv
import itertools
import json
import math
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from t2x.data.files.cells import shown
from t2x.data.input_reader import Input
from t2x.data.types import Decoded

Record = dict[str, Any]

_FIRST = ("outputs", "scores", "probabilities")
_NOT_OUTPUTS = ("inputs", "targets", "pictures", "score")
# A spreadsheet would calculate such a cell, unless it is only a number.
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
_NUMBER = re.compile(r"[-+][\d.,]*\d([eE][-+]?\d+)?%?")
_CHUNK_ROWS = 2000


def record_of(given: Input, decoded: Decoded, top_k: int) -> Record:
    """Returns an input's own columns, and then `outputs`, `scores` and the model's other outputs.

    A column that has the name of an output gets `input_` in front. `top_k`, unless it is 0, keeps
    only that many of the `probabilities`, with the highest first.
    """
    found = {"scores": decoded["score"]} if "score" in decoded else {}
    found |= {name: value for name, value in decoded.items() if name not in _NOT_OUTPUTS}
    found = {name: found[name] for name in dict.fromkeys([*_FIRST, *found]) if name in found}
    if "probabilities" in found:
        found["probabilities"] = _highest(found["probabilities"], top_k)
    if given.raw is None:
        found["outputs"] = None
    record = {}
    for name, value in given.columns.items():
        while name in found or name in _FIRST or name in record:
            name = f"input_{name}"
        record[name] = value
    return record | found


def writer_for(path: Path) -> Callable[[Iterable[Record], Path, int], None] | None:
    """Returns the function that writes records in the format of a file's name, if there is one."""
    return {".csv": _write_csv, ".jsonl": _write_json_lines, ".parquet": _write_parquet}.get(
        path.suffix.lower()
    )


def _highest(probabilities: Any, count: int) -> Any:
    if isinstance(probabilities, list):  # A tagger has some for each word.
        return [_highest(each, count) for each in probabilities]
    if not isinstance(probabilities, Mapping):
        return probabilities
    items = (
        sorted(probabilities.items(), key=lambda item: -item[1])[:count]
        if count
        else probabilities.items()
    )
    return dict(items)


def as_plain(value: Any) -> Any:
    """Converts NumPy's values to Python's, and NaN, which JSON lacks, to None."""
    if type(value) is float:  # Most values are, and the other tests are slow.
        return value if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        # The shortest decimal form of a float32 has no noise digits.
        value = (value.astype(str).astype(float) if value.dtype == np.float32 else value).tolist()
    if isinstance(value, Mapping):
        return {str(name): as_plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(each) for each in value]
    if isinstance(value, bytes | Path):
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return as_plain(float(value)) if isinstance(value, float) else value


def to_json(value: Any) -> str:
    """Returns a result of `as_plain` as JSON."""
    return json.dumps(value, default=shown, ensure_ascii=False)


def _write_json_lines(records: Iterable[Record], path: Path, top_k: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(to_json(as_plain(record)) + "\n" for record in records)


def _write_csv(records: Iterable[Record], path: Path, top_k: int) -> None:
    # The columns are known only after the last record.
    with tempfile.TemporaryFile("w+", dir=path.parent) as spool:
        names: dict[str, None] = {}
        is_ascii = True
        for record in records:
            cells = {
                _as_text(name): _as_text(value) for name, value in _columns(as_plain(record), top_k)
            }
            names.update(dict.fromkeys(cells))
            is_ascii = is_ascii and "".join([*cells, *cells.values()]).isascii()
            spool.write(json.dumps(cells) + "\n")
        spool.seek(0)
        # Without a byte-order mark, Excel reads UTF-8 as its local encoding.
        with path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as file:
            # Quotes keep a cell whole in a spreadsheet that splits at semicolons or tabs.
            writer = csv.DictWriter(file, names or ["outputs"], quoting=csv.QUOTE_ALL)
            writer.writeheader()
            writer.writerows(map(json.loads, spool))


def _columns(record: Record, top_k: int) -> Iterable[tuple[str, Any]]:
    """Gives each class, or each of the `top_k` places, columns of its own."""
    for name, value in record.items():
        if name != "probabilities" or not isinstance(value, dict):
            yield name, value
        elif not top_k:
            yield from ((f"probabilities.{each}", share) for each, share in value.items())
        else:
            for place, (each, share) in enumerate(value.items(), 1):
                yield from [(f"top_{place}", each), (f"top_{place}_probability", share)]


def _as_text(value: Any) -> str:
    text = (
        to_json(value)
        if isinstance(value, list | dict)
        else repr(value)
        if isinstance(value, float)
        else shown(value)
    )
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _write_parquet(records: Iterable[Record], path: Path, top_k: int) -> None:
    from t2x.data.files import parquet  # pyarrow is slow to import.

    remaining = map(as_plain, records)
    parquet.write_parquet(iter(lambda: list(itertools.islice(remaining, _CHUNK_ROWS)), []), path)
