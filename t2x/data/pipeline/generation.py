"""Generates a problem's data: collects its samples, builds its assets and writes its shards."""

import collections
import hashlib
import itertools
import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from t2x.data import overview
from t2x.data.pipeline import earlier_hold_out, hold_out, records, store
from t2x.data.pipeline.hold_out import Entry, HoldOut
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
TRAINING_FILE = "train.inputs"

_CONTEXT_CHARACTERS = 50
_MAX_CLASSES = 100_000


def write(
    problem: "RecordProblem",
    folder: Path,
    splits: Sequence[str],
    assets: Path | None,
    training: Path | None = None,
) -> store.Manifest:
    """Fills an empty folder with a problem's shards and assets, and returns their manifest.

    Args:
        problem: The problem. Its `assets` is set to the new folder's.
        folder: The folder to fill.
        splits: The splits to generate.
        assets: Assets to copy, or None to build them from the training samples.
        training: The folder with the training split, if this one is for a further set.

    Raises:
        UsageError: If a file is missing, or a split has no samples.
    """
    _check_files_exist(problem, splits)
    problem.assets = assets
    spools = {split: Spool(folder / f".{split}", samples(problem, split)) for split in splits}
    needs_hold_out = bool(splits[1:]) and holds_out(problem, spools["train"], spools["eval"])
    for split, spool in spools.items():
        if not (spool.count or (split == "eval" and needs_hold_out)):
            where = getattr(problem.data, f"{split}_data") or f"the problem {problem.name}"
            fix = f"Give some with --{split}_data." if problem.takes_files else "Yield some."
            raise UsageError(f"There are no {split} examples in {where}. {fix}")
    problem.assets = folder / "assets"
    if assets is None:
        problem.assets.mkdir()
        problem.survey(spools["train"], problem.assets)
    else:
        shutil.copytree(assets, problem.assets, copy_function=url_secrets.copy_file)
    entries = {split: entries_of(problem, spool) for split, spool in spools.items()}
    if splits[1:]:
        _divide(problem, spools, entries, needs_hold_out, is_new=assets is None)
    if assets is None:
        problem.build_assets(spools["train"], problem.assets)
    for split in splits:
        if getattr(problem.data, f"{split}_data") and split != "train":
            problem.check_samples(spools[split], split)
    layout: records.Layout = {}
    written = {name: _write_split(problem, name, spool, layout) for name, spool in spools.items()}
    if assets is None:  # With it, a problem can predict without its data.
        storage.write_json(folder / "assets" / LAYOUT_FILE, layout)
    summary = {}
    if "train" in spools:
        summary = dict(problem.composition.source.overview())
        for title, line in overview.of_samples(spools["train"], problem.classes_in).items():
            summary.setdefault(title, line)
        with (folder / TRAINING_FILE).open("wb") as file:
            for chunk in entries["train"].chunks():
                file.write(np.array([key for key, _ in chunk], "<i8").tobytes())
    for split in splits:
        written[split]["classes"] = _classes(entries[split])
        if split != "train":
            written[split]["seen"] = _seen(entries[split], (training or folder) / TRAINING_FILE)
    for scratch in folder.glob(".*"):
        scratch.unlink()
    return {
        "problem": problem.name,
        "layout": layout,
        "splits": written,
        "held_out": needs_hold_out,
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


def holds_out(problem: "RecordProblem", train: Spool, evaluation: Spool) -> bool:
    """Returns whether the problem has no evaluation samples of its own."""
    # A generator that ignores its split yields the training samples again.
    return not problem.data.eval_data and (
        not evaluation.count or evaluation.digest == train.digest
    )


def entries_of(problem: "RecordProblem", spool: Spool) -> Spool:
    """Returns the hash of each sample's input, with the sample's classes."""

    def entries() -> Iterator[Entry]:
        context = ""
        for chunk in spool.chunks():
            for sample, text in zip(chunk, problem.input_keys(chunk), strict=True):
                # In running text short lines recur anyway. Only a whole passage is a copy.
                if problem.keeps_order and len(text) < _CONTEXT_CHARACTERS:
                    text = f"{context}\n{text}"[-_CONTEXT_CHARACTERS:]
                context = text
                yield hold_out.key_of(text), sorted(set(problem.classes_in(sample)))

    return Spool(spool.path.with_name(f"{spool.path.name}-entries"), entries())


def _check_files_exist(problem: "RecordProblem", splits: Sequence[str]) -> None:
    missing = [(s, path) for s in splits for path in problem.files(s) if not path.exists()]
    # If no training path exists, the problem may take them for something else, such as prefixes.
    if missing and any(path.exists() for path in problem.files("train")):
        split, path = missing[0]
        raise UsageError(
            f"--{split}_data: Cannot read {path}: No such file or directory. Check the path."
        )


def _divide(
    problem: "RecordProblem",
    spools: dict[str, Spool],
    entries: dict[str, Spool],
    is_needed: bool,
    is_new: bool,
) -> None:
    """Takes the held-out samples from "train", and makes them "eval" if that `is_needed`."""
    assets, whole, count = Path(str(problem.assets)), entries["train"], spools["train"].count
    if is_new:
        chosen = (
            hold_out.choose(whole, problem.held_out_size, problem.keeps_order)
            if is_needed
            else HoldOut()
        )
        chosen.save(assets)
    kept = HoldOut.load(assets)
    if kept and is_needed and not any(kept.sides(whole)):  # The run goes on with other data.
        new = Spool(whole.path.with_name(".new"), hold_out.never_trained(assets, whole))
        if new.count:
            kept |= hold_out.choose(new, problem.held_out_size, problem.keeps_order)
            kept.save(assets)
    if kept and (is_new or (assets / hold_out.TRAINED_FILE).exists()):
        hold_out.mark_trained(
            assets, (e for e, held in zip(whole, kept.sides(whole), strict=True) if not held), count
        )
    if not (is_needed or (kept and kept.keys)):
        return
    sides = kept.sides(whole) if kept else earlier_hold_out.sides(problem, spools["train"], whole)
    is_held = bytes(sides)
    if is_needed and not (0 < sum(is_held) < count):
        raise UsageError(
            f"{count:,} example{'s are' if count > 1 else ' is'} too few to hold any out. Give more,"
            " or --eval_data."
            if is_new
            else "The training data has none of the examples that this run holds out, or no others,"
            " and the rest may have been trained on. Give --eval_data, or start a new run with"
            " --warm_start_from."
        )
    if is_needed:
        log.info(f"No separate eval data: holding out {sum(is_held):,} of {count:,} examples.")
    for group in (spools, entries):
        source = group["train"]
        for split in ("train", "eval") if is_needed else ("train",):
            wanted = (side == (split == "eval") for side in is_held)
            group[split] = Spool(
                source.path.with_name(f"{source.path.name}-{split}"),
                itertools.compress(source, wanted),
            )


def _classes(entries: Iterable[Entry]) -> list[str]:
    found: set[str] = set()
    for _, names in entries:
        found.update(names)
        if len(found) > _MAX_CLASSES:
            return []
    return sorted(found)


def _seen(entries: Spool, training: Path) -> list[int]:
    """Returns the indices of the samples whose input is in the training split too."""
    keys = np.fromiter((key for key, _ in entries), np.int64)
    is_seen = np.zeros(len(keys), bool)
    if training.exists():  # Data of format version 1 has no such file.
        with training.open("rb") as file:
            while block := file.read(1 << 23):
                is_seen |= np.isin(keys, np.frombuffer(block, "<i8"))
    return np.flatnonzero(is_seen).tolist()


def _write_split(
    problem: "RecordProblem", split: str, spool: Spool, layout: records.Layout
) -> dict[str, object]:
    """Writes a split's shards, adds its features to `layout`, and returns its manifest entry."""
    lengths, target_lengths = collections.Counter[int](), collections.Counter[int]()
    digest = hashlib.sha256()

    def encode(chunk: list[Sample]) -> Iterator[Record]:
        digest.update(json.dumps([*map(_without_place, chunk)], sort_keys=True).encode())
        for record in problem.encode_samples(chunk, split):
            record = {name: records.storable(value) for name, value in record.items()}
            records.update_layout(layout, record)
            sizes = {name: len(value) for name, value in record.items() if isinstance(value, list)}
            lengths[max(sizes.values(), default=0)] += 1
            target_lengths[sizes.get("targets", 0)] += 1
            yield record

    shuffle = split == "train" and not problem.keeps_order
    prefix = spool.path.with_name(split)
    shards = records.write_shards(spool, prefix, problem.examples_per_shard, shuffle, encode)
    return {
        "examples": lengths.total(),
        "shards": shards,
        "lengths": sorted(lengths.items()),
        "target_lengths": sorted(target_lengths.items()),
        "digest": digest.hexdigest(),
    }


def _without_place(sample: Sample) -> Sample:
    return {**sample, "where": None} if isinstance(sample, dict) else sample
