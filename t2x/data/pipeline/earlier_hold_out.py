"""Finds the hold-out of a run whose data has format version 1, which drew it by position."""

import collections
import itertools
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from t2x.data.pipeline import records, store
from t2x.data.pipeline.hold_out import Entry, HoldOut
from t2x.data.pipeline.records import Spool
from t2x.errors import UsageError
from t2x.system import storage
from t2x.system.urls import local_path

if TYPE_CHECKING:
    from t2x.data.record_problem import RecordProblem


def sides(problem: "RecordProblem", samples: Spool, entries: Spool) -> Iterable[bool]:
    """Returns whether each sample is held out. If the samples have changed, it saves their hashes.

    Raises:
        UsageError: If they have changed, and the data that shows the run's hold-out is gone.
    """
    assets, before = Path(str(problem.assets)), set(problem.trained_on.values())
    files = [file for path in problem.files("train") for file in [path, *path.rglob("*")]]
    now = {storage.digest_file(file) for file in files if file.is_file()}
    folder, manifest = _generated_before(problem, before)
    before = before or (set(store.file_digests(manifest).values()) if folder else now)
    sizes = [manifest["splits"][split]["examples"] for split in ("train", "eval") if folder]
    if now <= before and sum(sizes) in (0, samples.count):
        held = _by_position(problem, entries)
        return (index in held for index in range(samples.count))
    if not folder:
        raise UsageError(
            "The training data has changed, and the generated data that shows which examples this"
            " run held out is gone. Give the earlier --data_dir or files, or give --eval_data."
        )
    shards = [folder / name for name in manifest["splits"]["eval"]["shards"]]
    wanted = collections.Counter(records.stored_bytes(shards))
    keys = set()
    for (key, _), record in zip(entries, _encoded(problem, samples), strict=True):
        if wanted[record]:
            wanted[record] -= 1
            keys.add(key)
    HoldOut(keys).save(assets)
    return HoldOut(keys).sides(entries)


def _generated_before(
    problem: "RecordProblem", sources: set[str]
) -> tuple[Path | None, store.Manifest]:
    """Returns the newest folder that has a hold-out for the run's assets, made from these files."""
    found = local_path(problem.data.data_dir).glob(f"{problem.name}-*/{store.MANIFEST}")
    for file in sorted(found, key=lambda file: -file.stat().st_mtime_ns):
        manifest = store.read_manifest(file.parent) or {}
        if (
            manifest.get("held_out")
            and storage.digest_folder(file.parent / "assets")
            == storage.digest_folder(Path(str(problem.assets)))
            and (not sources or not sources.isdisjoint(store.file_digests(manifest).values()))
        ):
            return file.parent, manifest
    return None, {}


def _encoded(problem: "RecordProblem", samples: Spool) -> Iterator[bytes]:
    for chunk in samples.chunks():
        for record in problem.encode_samples(chunk, "eval"):
            yield records.serialize({k: records.storable(v) for k, v in record.items()})


def _by_position(problem: "RecordProblem", entries: Spool) -> set[int]:
    """Repeats the draw of format version 1, which left one sample of each class in training."""
    size = min(-(-entries.count // 20), 1000)
    if getattr(problem, "dataset_splits", ()):
        size = problem.held_out_size(entries.count, 0)
    indices = range(entries.count)
    chosen = set(indices[-size:] if problem.keeps_order else random.Random(0).sample(indices, size))
    classes = {n: set(names) for n, (_, names) in enumerate(entries) if n in chosen}
    missing = set[str]().union(*classes.values())
    missing.difference_update(
        itertools.chain.from_iterable(
            names for n, (_, names) in enumerate(entries) if n not in chosen
        )
    )
    held = set(chosen)
    for index, found in classes.items():
        if found & missing:
            held.remove(index)
            missing -= found
    return held or _first_redundant(entries) or chosen


def _first_redundant(entries: Iterable[Entry]) -> set[int]:
    seen: set[str] = set()
    for index, (_, names) in enumerate(entries):
        if seen >= set(names):
            return {index}
        seen.update(names)
    return set()
