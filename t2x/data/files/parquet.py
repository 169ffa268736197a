"""Reads the rows of a Parquet file a few at a time, and converts rows to its columns."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from t2x.data.files.cells import shown
from t2x.data.files.opening import open_seekable
from t2x.errors import UsageError

_BATCH_ROWS = 128


def read_parquet(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Reads the rows of a Parquet file.

    Args:
        path: The file.

    Yields:
        Each row's number, from 1, and a dict of its values. Field b of struct a has the key "a.b".

    Raises:
        UsageError: If the file is damaged, or two columns have the same name.
    """
    with open_seekable(path) as file:
        try:
            # With these settings a row group is streamed, however large it is.
            parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            number = 1
            for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
                table = pa.Table.from_batches([batch])
                while any(pa.types.is_struct(field.type) for field in table.schema):
                    table = table.flatten()
                if len(set(table.column_names)) < table.num_columns:
                    raise UsageError(f"{path} has a name twice: {table.column_names}. Rename one.")
                for values in zip(*map(_values, table.columns), strict=True):
                    yield number, dict(zip(table.column_names, values, strict=True))
                    number += 1
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise UsageError(
                f"{path} is a damaged Parquet file ({error}). Copy it again."
            ) from None


def as_table(rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> pa.Table:
    """Returns rows as an Arrow table. A column whose values have no type in common becomes text."""

    def column(values: list[Any]) -> pa.Array:
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):
            return pa.array([None if value is None else shown(value) for value in values])

    return pa.table({name: column([row.get(name) for row in rows]) for name in names})


def _values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):  # Python has no type for nanoseconds.
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    if pa.types.is_float32(column.type):  # The shortest decimal form reads 0.1 back as 0.1.
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()
