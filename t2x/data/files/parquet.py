"""Reads and writes the rows of a Parquet file, a few at a time."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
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


def write_parquet(chunks: Iterable[Sequence[Mapping[str, Any]]], path: Path) -> None:
    """Writes lists of rows. A column's type is known only after the last, so they are spooled."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        parts, types = list[Path](), dict[str, pa.DataType]()
        for rows in chunks:
            parts.append(Path(folder, str(len(parts))))
            pq.write_table(table := as_table(rows), parts[-1])
            for field in table.schema:
                both = [
                    pa.schema([field.with_type(each)])
                    for each in (types.get(field.name, field.type), field.type)
                ]
                try:
                    types[field.name] = pa.unify_schemas(both, promote_options="permissive")[0].type
                except pa.ArrowException:
                    types[field.name] = pa.string()
        schema = pa.schema(types or {"outputs": pa.string()})
        with pq.ParquetWriter(path, schema) as writer:
            for table in map(pq.read_table, parts):
                texts = {name for name, kind in types.items() if kind == pa.string()}
                rows = [
                    {k: shown(v) if k in texts and v is not None else v for k, v in row.items()}
                    for row in table.to_pylist()
                ]
                writer.write_table(pa.Table.from_pylist(rows, schema))


def as_table(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Returns rows as an Arrow table. A column whose values have no type in common becomes text."""

    def column(values: list[Any]) -> pa.Array:
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):
            return pa.array([None if value is None else shown(value) for value in values])

    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: column([row.get(name) for row in rows]) for name in names})


def _values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):  # Python has no type for nanoseconds.
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    if pa.types.is_float32(column.type):  # The shortest decimal form reads 0.1 back as 0.1.
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()
