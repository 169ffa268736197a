"""Reads users' files. Only the reader of TFRecords imports TensorFlow."""

from t2x.data.files.json_files import parse_json
from t2x.data.files.lines import MAX_LINE_CHARACTERS, line_error, read_aligned, read_lines
from t2x.data.files.opening import open_bytes

__all__ = [
    "MAX_LINE_CHARACTERS",
    "line_error",
    "open_bytes",
    "parse_json",
    "read_aligned",
    "read_lines",
]
