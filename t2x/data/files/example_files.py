"""Reads a TFRecord file of `tf.train.Example`s as the rows of a table."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from t2x.errors import UsageError


def read_examples(path: Path) -> Iterator[tuple[int, dict[str, object]]]:
    """Yields each Example's features in order of their names. An empty list is a missing value.

    Raises:
        UsageError: If the file is damaged, or holds something other than Examples.
    """
    with path.open("rb") as file:
        compression = "GZIP" if file.read(3) == b"\x1f\x8b\x08" else ""
    records = tf.compat.v1.io.tf_record_iterator(str(path), tf.io.TFRecordOptions(compression))
    for number in itertools.count(1):
        try:
            features = tf.train.Example.FromString(next(records)).features.feature
        except StopIteration:
            return
        except (tf.errors.OpError, DecodeError) as error:
            raise UsageError(
                f"{path}, record {number}: it is damaged or is not a tf.train.Example"
                f" ({getattr(error, 'message', error)}). Write the file again, plain or with GZIP."
            ) from None
        yield number, {key: _value(features[key]) for key in sorted(features)}


def _value(feature: tf.train.Feature) -> object:
    kind = feature.WhichOneof("kind")
    values = list(getattr(feature, kind).value) if kind else []
    if kind == "float_list":  # The shortest decimal form reads 0.1 back as 0.1.
        values = [float(str(np.float32(value))) for value in values]
    if kind == "bytes_list":
        values = [value.decode(errors="replace") for value in values]
    return values if values[1:] else next(iter(values), None)
