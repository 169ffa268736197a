"""Finds, generates and opens the folder of TFRecords that belongs to a problem."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import tensorflow as tf

from t2x.data.files.paths import matches
from t2x.data.input_context import InputContext
from t2x.data.pipeline import generation, records, store, user_code
from t2x.data.vocab import pretrained
from t2x.system import storage
from t2x.system.urls import local_path

if TYPE_CHECKING:
    from t2x.data.record_problem import RecordProblem


@dataclasses.dataclass(frozen=True)
class StoredData:
    """One folder of generated data, as its manifest describes it."""

    folder: Path
    manifest: store.Manifest

    @classmethod
    def of(
        cls,
        problem: "RecordProblem",
        splits: Sequence[str],
        assets: Path | None,
        training: Path | None = None,
    ) -> "StoredData":
        """Opens a problem's data, and first generates it if it is missing or out of date.

        It takes the arguments of `generation.write`.
        """
        sources = source_paths(problem, splits)
        # The data that a run began with can be reused, if it is still there and up to date.
        for version in (store.FORMAT_VERSION, 1):
            for key in dict.fromkeys([None, assets]):
                store.fetch(folder := folder_for(problem, splits, key, version))
                manifest = store.fresh_manifest(folder, sources)
                if manifest and (data := cls(folder, manifest))._serves(problem, assets, key):
                    return data
        folder = folder_for(problem, splits, assets, store.FORMAT_VERSION)
        manifest = store.ensure(
            folder,
            sources,
            lambda staging: generation.write(problem, staging, splits, assets, training),
            track_all_opens=problem.tracks_opened_files and bool(user_code.classes_of(problem)),
        )
        return cls(folder, manifest)

    def parts(self) -> int:
        """Returns how many groups of shards an epoch reads one after the other."""
        return len(self.manifest["splits"]["train"]["shards"])

    def serialized(self, split: str, reading: InputContext) -> tf.data.Dataset:
        """Returns the serialized `tf.train.Example`s of the part and shard that `reading` names."""
        names = self.manifest["splits"][split]["shards"]
        shards = tf.constant([str(self.folder / name) for name in names], tf.string)
        chosen = shards if reading.part is None else shards[reading.part :: self.parts()]
        return reading.select(tf.data.TFRecordDataset(chosen))

    def fingerprint(self, split: str) -> str | None:
        """Returns a hash of a split's samples, or of its records if the manifest has none."""
        if not (info := self.manifest["splits"].get(split)):
            return None
        if "digest" in info:
            return info["digest"]
        digests = "".join(storage.digest_file(self.folder / name) for name in info["shards"])
        return hashlib.sha256(digests.encode()).hexdigest()

    def _serves(self, problem: "RecordProblem", assets: Path | None, key: Path | None) -> bool:
        manifest = self.manifest
        if (
            assets
            and not key
            and storage.digest_folder(self.folder / "assets") != storage.digest_folder(assets)
        ):
            return False
        if "checksums" not in manifest:
            shards = [
                self.folder / name
                for info in manifest["splits"].values()
                for name in info["shards"]
            ]
            written = (self.folder / store.MANIFEST).stat().st_ctime_ns
            if not all(records.is_intact(s) for s in shards if s.stat().st_ctime_ns > written):
                return False
        # Format 1 may have misread the user's files, and its hold-out may have copies of training
        # examples. A run that began on it stays on it, and so does one that has nothing else.
        is_doubtful = manifest["format_version"] == 1 and (
            problem.takes_files or manifest.get("held_out") or problem.pretrained_files
        )
        can_generate = all(matches(local_path(name)) for name in manifest["sources"])
        return bool(assets) or not (is_doubtful and can_generate)


def folder_for(
    problem: "RecordProblem", splits: Sequence[str], assets: Path | None, version: int
) -> Path:
    """Returns the folder for a problem's options, files and code."""
    # These keys are hashed into the folder's name, so they can never be renamed.
    settings = {
        **problem.hashed_settings(),
        "files": {
            split: problem.given_files.setting(getattr(problem.data, f"{split}_data"))
            for split in splits
        },
        "assets": assets and storage.digest_folder(assets),
        "donor": problem.warm_start_assets and storage.digest_folder(problem.warm_start_assets),
        "version": problem.version,
        "code": [user_code.fingerprint(each) for each in user_code.classes_of(problem)],
    }
    if problem.pretrained_files:
        settings["pretrained"] = pretrained.digest_files(problem.pretrained_files)
    if version > 1:
        settings["format"] = version
    return store.folder_for(problem.data.data_dir, problem.name, settings)


def source_paths(problem: "RecordProblem", splits: Sequence[str]) -> list[Path]:
    """Returns the files, folders and patterns that the data is known to depend on."""
    given = [getattr(problem.data, f"{split}_data") for split in splits]
    files = [path for each in given for path in problem.given_files.sources(each)]
    return [*files, *problem.other_sources(splits)]
