"""Saves a DataFrame or a list of dicts as a file, which a run can then read as any other."""

import dataclasses
import hashlib
import io

from t2x.config.options import SPLITS, DataOptions
from t2x.data.files.table import table_in_memory
from t2x.system import storage
from t2x.system.urls import local_path


def with_frames_saved(data: DataOptions) -> DataOptions:
    """Returns the options with each table in memory replaced by a Parquet file in `data_dir`.

    The file is named after its contents, so the same table resumes a run and reuses its data.
    """
    for name in (f"{split}_data" for split in SPLITS):
        if not isinstance(rows := getattr(data, name), str | None):
            import pyarrow.parquet  # It is slow to import.

            from t2x.data.files.parquet import as_table

            cells, content = list(table_in_memory(rows)), io.BytesIO()
            pyarrow.parquet.write_table(as_table(cells), content)
            digest = hashlib.sha256(content.getbuffer()).hexdigest()
            path = local_path(data.data_dir) / "frames" / f"{digest[:16]}.parquet"
            if not path.exists():
                with storage.replacing(path) as partial:
                    partial.write_bytes(content.getbuffer())
            data = dataclasses.replace(data, **{name: str(path)})  # type: ignore[arg-type]
    return data
