"""Shuffles samples into TFRecord shards in bounded memory, and parses the records again."""

import contextlib
import hashlib
import itertools
import json
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.data.types import Record, Sample, Tensors
from t2x.errors import UsageError

# Each feature's format: "ids" for a list of ints, "text" for a str, or an array's dtype and shape.
Layout = dict[str, Any]

_MAX_SHARDS = 500


class Spool:
    """Samples in a temporary JSON Lines file, which can be reread without holding them in memory.

    Attributes:
        path: The file.
        count: The number of samples.
        digest: The SHA-256 of the file.
    """

    def __init__(self, path: Path, samples: Iterable[Sample]) -> None:
        self.path, self.count = path, 0
        digest = hashlib.sha256()
        with path.open("wb") as file:
            for sample in samples:
                line = json.dumps(sample, default=_to_json).encode() + b"\n"
                digest.update(line)
                file.write(line)
                self.count += 1
        self.digest = digest.hexdigest()

    def __iter__(self) -> Iterator[Sample]:
        with self.path.open("rb") as file:
            yield from map(json.loads, file)

    def chunks(self) -> Iterator[list[Sample]]:
        """Yields the samples in lists of up to 1,000."""
        remaining = iter(self)
        return iter(lambda: list(itertools.islice(remaining, 1000)), [])


def write_shards(
    spool: Spool,
    prefix: Path,
    per_shard: int,
    shuffle: bool,
    encode: Callable[[list[Sample]], Iterable[Record]],
) -> list[str]:
    """Divides samples among shards, encodes each shard, and returns the files' names.

    Args:
        spool: The samples.
        prefix: The shards' path, without their numbers.
        per_shard: The number of samples that a shard should have.
        shuffle: Whether to assign samples to shards at random, and to shuffle each shard.
        encode: Converts a list of samples to records.
    """
    total = min(max(-(-spool.count // per_shard), 1), _MAX_SHARDS)
    paths = [prefix.with_name(f"{prefix.name}-{n:05}-of-{total:05}") for n in range(total)]
    rng = random.Random(0)
    with contextlib.ExitStack() as stack, spool.path.open("rb") as lines:
        files = [stack.enter_context(path.open("wb")) for path in paths]
        for index, line in enumerate(lines):
            files[rng.randrange(total) if shuffle else index * total // spool.count].write(line)
    for path in paths:
        shard_lines = path.read_bytes().splitlines()
        if shuffle:
            rng.shuffle(shard_lines)
        with tf.io.TFRecordWriter(str(path)) as writer:
            for start in range(0, len(shard_lines), 1000):
                for record in encode(
                    [json.loads(line) for line in shard_lines[start : start + 1000]]
                ):
                    writer.write(serialize(record))
    return [path.name for path in paths]


def is_intact(shard: Path) -> bool:
    """Returns whether every record of a TFRecord file matches its checksum."""
    try:
        for _ in tf.compat.v1.io.tf_record_iterator(str(shard)):
            pass
    except tf.errors.OpError:
        return False
    return True


def update_layout(layout: Layout, record: Record) -> None:
    """Adds a record's features to `layout`. A dimension that varies between records becomes None."""
    for name, value in record.items():
        if isinstance(value, list | str):
            layout[name] = "ids" if isinstance(value, list) else "text"
            continue
        array = np.asarray(value)
        dtype, shape = layout.get(name, (array.dtype.name, array.shape))
        if dtype != array.dtype.name or len(shape) != array.ndim:
            raise UsageError(f"The feature {name!r} must have one dtype and rank in every record.")
        layout[name] = (
            dtype,
            [a if a == b else None for a, b in zip(shape, array.shape, strict=True)],
        )


def parse(serialized: tf.Tensor, layout: Layout) -> dict[str, tf.Tensor]:
    """Parses one serialized record to its features. Lists of ids become int32 vectors."""
    spec = {}
    for name, form in layout.items():
        ids = tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)
        spec[name] = ids if form == "ids" else tf.io.FixedLenFeature([], tf.string, "")
        if form not in ("ids", "text"):
            spec[f"{name}/shape"] = ids
    parsed = tf.io.parse_single_example(serialized, spec)
    for name, form in layout.items():
        if form == "ids":
            parsed[name] = tf.cast(parsed[name], tf.int32)
        elif form != "text":
            flat, shape = tf.io.decode_raw(parsed[name], form[0]), parsed.pop(f"{name}/shape")
            parsed[name] = tf.ensure_shape(tf.reshape(flat, shape), form[1])
    return parsed


def split_off_targets(features: dict[str, tf.Tensor]) -> Tensors:
    """Returns `(features, targets)`, or only the features if they have no `targets`."""
    others = {name: value for name, value in features.items() if name != "targets"}
    return (others, features["targets"]) if "targets" in features else others


def storable(value: object) -> object:
    """Converts Python numbers, and lists that are not of ids, to float32 or int32 arrays."""
    if isinstance(value, list) and not all(type(item) is int for item in value):
        value = np.array(value)
    elif not isinstance(value, int | float):
        return value
    array = np.asarray(value)
    if array.dtype.kind == "f":
        return array.astype(np.float32)
    if array.dtype.kind == "i" and not (array == array.astype(np.int32)).all():
        raise UsageError(
            f"{value} does not fit int32. Store it as a NumPy array of int64, or as text."
        )
    return array.astype(np.int32)


def stored_bytes(shards: Iterable[Path]) -> Iterator[bytes]:
    """Yields the records of TFRecord files in the form that `serialize` gives."""
    for shard in shards:
        for record in tf.compat.v1.io.tf_record_iterator(str(shard)):
            yield tf.train.Example.FromString(record).SerializeToString(deterministic=True)


def serialize(record: Record) -> bytes:
    """Returns a record, whose values are `storable`, as a serialized `tf.train.Example`."""
    example = tf.train.Example()
    features = example.features.feature
    for name, value in record.items():
        if isinstance(value, list):
            features[name].int64_list.value.extend(value)
        elif isinstance(value, str):
            features[name].bytes_list.value.append(value.encode())
        else:
            features[name].bytes_list.value.append(np.asarray(value).tobytes())
            if np.ndim(value):
                features[f"{name}/shape"].int64_list.value.extend(np.shape(value))
    return example.SerializeToString(deterministic=True)


def _to_json(value: object) -> object:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Path):
        return str(value)
    if not hasattr(value, "tolist"):
        raise UsageError(f"A sample holds a {type(value).__name__}. Yield text, numbers or lists.")
    return value.tolist()
