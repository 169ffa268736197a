"""Generates a problem's data: collects its samples, builds its assets and writes its shards."""

import collections
import copy
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from t2x.data import overview, probe
from t2x.data.pipeline import hold_out, records, store
from t2x.data.pipeline.records import Spool
from t2x.data.types import Record, Sample
from t2x.errors import UsageError
from t2x.system import storage, url_secrets
from t2x.system.console import log
from t2x.system.seeding import seeded
from t2x.system.urls import local_path

if TYPE_CHECKING:
    from t2x.data.record_problem import RecordProblem

LAYOUT_FILE = "layout.json"


def write(
    problem: "RecordProblem", folder: Path, splits: Sequence[str], assets: Path | None
) -> store.Manifest:
    """Fills an empty folder with a problem's shards and assets, and returns their manifest.

    Args:
        problem: The problem. Its `assets` is set to the new folder's.
        folder: The folder to fill.
        splits: The splits to generate.
        assets: Assets to copy, or None to build them from the training samples.

    Raises:
        UsageError: If a file is missing, or a split has no samples.
    """
    _check_files_exist(problem, splits)
    spools = {split: Spool(folder / f".{split}", samples(problem, split)) for split in splits}
    is_same = len(splits) > 1 and spools["eval"].digest == spools["train"].digest
    # A generator that ignores its split yields the same samples too, but nobody asked for that.
    is_given = bool(problem.data.eval_data)
    is_held_out = len(splits) > 1 and (not spools["eval"].count or (is_same and not is_given))
    if is_same and is_given and not is_held_out:
        log.warning("--eval_data has the training examples, so the scores are on the training set.")
    if is_held_out:
        spools.update(_hold_out(problem, spools["train"]))
    for split, spool in spools.items():
        if not spool.count:
            where = getattr(problem.data, f"{split}_data") or f"the problem {problem.name}"
            fix = f"Give some with --{split}_data." if problem.takes_files else "Yield some."
            raise UsageError(f"There are no {split} examples in {where}. {fix}")
    problem.assets = folder / "assets"
    if assets is None:
        problem.assets.mkdir()
        problem.build_assets(spools["train"], problem.assets)
    else:
        shutil.copytree(assets, problem.assets, copy_function=url_secrets.copy_file)
    layout: records.Layout = {}
    written = {name: _write_split(problem, name, spool, layout) for name, spool in spools.items()}
    # A problem that states no input spec of its own needs the layout to predict without its data.
    if assets is None and not probe.is_implemented(copy.copy(problem).input_spec):
        storage.write_json(folder / "assets" / LAYOUT_FILE, layout)
    summary = {}
    if "train" in spools:
        summary = dict(problem._composition.source.overview())
        for title, line in overview.of_samples(spools["train"], problem.classes_in).items():
            summary.setdefault(title, line)
    for scratch in folder.glob(".*"):
        storage.remove(scratch)
    return {
        "problem": problem.name,
        "layout": layout,
        "splits": written,
        "held_out": is_held_out,
        "overview": summary,
    }


def samples(problem: "RecordProblem", split: str) -> Iterator[Sample]:
    """Yields a split's samples, with Python's and NumPy's global generators seeded."""
    if split != "train" and not problem.is_generate_per_split:
        return
    tmp_dir = problem.data.tmp_dir or str(local_path(problem.data.data_dir) / "raw")
    Path(tmp_dir).mkdir(parents=True, exist_ok=True)
    with seeded(problem.name, split):
        yield from problem.generate_samples(problem.data.data_dir, tmp_dir, split) or ()


def _check_files_exist(problem: "RecordProblem", splits: Sequence[str]) -> None:
    missing = [(s, path) for s in splits for path in problem.files(s) if not path.exists()]
    # If no training path exists, the problem may take them for something else, such as prefixes.
    if missing and any(path.exists() for path in problem.files("train")):
        split, path = missing[0]
        raise UsageError(
            f"--{split}_data: Cannot read {path}: No such file or directory. Check the path."
        )


def _hold_out(problem: "RecordProblem", spool: Spool) -> dict[str, Spool]:
    """Divides the training samples into "train" and "eval"."""
    if spool.count == 1:
        raise UsageError("One example is too few to hold any out. Give more, or --eval_data.")
    size = problem._held_out_size(spool.count)
    held = hold_out.choose(spool, size, problem.keeps_order, problem.classes_in)
    if held:
        log.info(f"No separate eval data: holding out {len(held):,} of {spool.count:,} examples.")
    return {
        split: Spool(
            spool.path.with_name(f".held-{split}"),
            (sample for n, sample in enumerate(spool) if (n in held) == (split == "eval")),
        )
        for split in ("train", "eval")
    }


def _write_split(
    problem: "RecordProblem", split: str, spool: Spool, layout: records.Layout
) -> dict[str, object]:
    """Writes a split's shards, adds its features to `layout`, and returns its manifest entry."""
    lengths: collections.Counter[int] = collections.Counter()

    def encode(chunk: list[Sample]) -> Iterator[Record]:
        for record in problem.encode_samples(chunk, split):
            record = {name: _storable(value) for name, value in record.items()}
            records.update_layout(layout, record)
            lengths[max((len(v) for v in record.values() if isinstance(v, list)), default=0)] += 1
            yield record

    shuffle = split == "train" and not problem.keeps_order
    prefix = spool.path.with_name(split)
    shards = records.write_shards(spool, prefix, problem.examples_per_shard, shuffle, encode)
    return {"examples": lengths.total(), "shards": shards, "lengths": sorted(lengths.items())}


def _storable(value: object) -> object:
    """Converts Python numbers, and lists that are not of ids, to float32 or int32 arrays."""
    if isinstance(value, list) and not all(type(item) is int for item in value):
        value = np.array(value)
    elif not isinstance(value, int | float):
        return value
    array = np.asarray(value)
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
