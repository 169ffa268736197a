"""Finds, generates and opens the folder of TFRecords that belongs to a problem."""

import copy
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

import tensorflow as tf

from t2x.config.options import EvalSet
from t2x.data.composition import Composition
from t2x.data.input_context import InputContext
from t2x.data.pipeline import generation, records, store, user_code
from t2x.data.problem import Problem
from t2x.data.types import Options, Tensors
from t2x.data.vocab import pretrained
from t2x.errors import UsageError
from t2x.estimator.internals import without_autograph
from t2x.system import storage
from t2x.system.console import log
from t2x.system.urls import with_urls

if TYPE_CHECKING:
    from t2x.data.record_problem import RecordProblem

_Self = TypeVar("_Self", bound="StoredProblem")
_MAX_HELD_OUT = 1000


class StoredProblem(Problem):
    """The half of `RecordProblem` that manages generated data. The attributes are listed there."""

    is_generate_per_split = True
    examples_per_shard = 50_000
    keeps_order = False
    version = 1
    tracks_opened_files = True

    _keeps_assets = False
    _folder: Path
    _manifest: store.Manifest

    @functools.cached_property
    def _composition(self) -> Composition:
        """The problem's source, encoder, batcher and metrics, which `RecordProblem` creates."""
        raise NotImplementedError

    def prepare(self, assets: Path | None = None) -> None:
        for part in self._composition:
            part.check_options()
        if self.takes_files and not self.data.train_data:
            raise UsageError(f"The problem {self.name} reads your files: give --train_data.")
        splits = ["train", "eval", *(["test"] if self.data.test_data else [])]
        self._keeps_assets = assets is not None
        if assets is None:
            self._generate(splits, None)
            for part in self._composition:
                part.check_assets()
            return
        # The data that the run began with can be reused, if it is still there and up to date.
        self.pretrained_files = pretrained.folder_in(assets)
        original = self._folder_for(splits, None)
        store.fetch(original)
        is_same = storage.digest_folder(original / "assets") == storage.digest_folder(assets)
        can_reuse = is_same and store.fresh_manifest(original, self._source_paths(splits))
        self._generate(splits, None if can_reuse else assets)

    def overview(self) -> dict[str, str]:
        return dict(self._manifest.get("overview") or self._composition.source.overview())

    def source_digests(self) -> dict[str, str]:
        given = self._given_paths("train")
        # A pipe is named by its position, because a shell may give it any descriptor.
        pipes = [self._pipes[path] for path in given if path in self._pipes]
        digests = {f"pipe {number}": pipe.digest for number, pipe in enumerate(pipes, 1)}
        files = store.file_digests(self._manifest)
        if not given:  # The problem opens files of its own choice.
            return {name: digest for name, digest in files.items() if not name.endswith(".py")}
        roots = set(self._source_paths(["train"])).intersection(self.files("train"))
        for name, digest in files.items():
            if not roots.isdisjoint([Path(name), *Path(name).parents]):
                digests[with_urls(name)] = digest
        return digests

    def fingerprint(self, split: str) -> str | None:
        manifest = getattr(self, "_manifest", {})
        names = manifest.get("splits", {}).get(split, {}).get("shards", ())
        checksums = manifest.get("checksums", {})
        if not names or not all(name in checksums for name in names):
            return None
        return hashlib.sha256("".join(checksums[n]["sha256"] for n in names).encode()).hexdigest()

    def for_set(self: _Self, wanted: EvalSet) -> _Self:
        if not wanted.data and wanted.split in self._manifest["splits"]:
            return self
        problem = copy.copy(super().for_set(wanted))
        problem._generate([wanted.split], self.assets)
        return problem

    def parts(self) -> int:
        return len(self._manifest["splits"]["train"]["shards"])

    def sizes(self) -> dict[str, int]:
        """Returns the number of records in each generated split."""
        return {split: info["examples"] for split, info in self._manifest["splits"].items()}

    def lengths(self, split: str) -> dict[int, int]:
        """Returns how many records have each length, which is that of their longest id list."""
        return dict(self._manifest["splits"][split]["lengths"])

    def record_layout(self) -> records.Layout:
        """Returns each stored feature's format: "ids", "text", or an array's dtype and shape."""
        return dict(self._manifest["layout"])

    def serialized(self, split: str, reading: InputContext) -> tf.data.Dataset:
        """Returns the serialized `tf.train.Example`s of the part and shard that `reading` names."""
        names = self._manifest["splits"][split]["shards"]
        shards = tf.constant([str(self._folder / name) for name in names], tf.string)
        chosen = shards if reading.part is None else shards[reading.part :: self.parts()]
        return reading.select(tf.data.TFRecordDataset(chosen))

    def parse_records(self, serialized: tf.data.Dataset) -> tf.data.Dataset:
        """Parses serialized records to `(features, label)`, or to features if there is no label."""

        def parse(record: tf.Tensor) -> Tensors:
            return records.split_off_targets(records.parse(record, self.record_layout()))

        return serialized.map(without_autograph(parse))

    def _folder_for(self, splits: Sequence[str], assets: Path | None) -> Path:
        # These keys are hashed into the folder's name, so they can never be renamed.
        settings = {
            **self._hashed_settings(),
            "files": {split: self._files_setting(split) for split in splits},
            "assets": assets and storage.digest_folder(assets),
            "donor": self.warm_start_assets and storage.digest_folder(self.warm_start_assets),
            "version": self.version,
            "code": [user_code.fingerprint(each) for each in user_code.classes_of(self)],
        }
        if self.pretrained_files:
            settings["pretrained"] = pretrained.digest_files(self.pretrained_files)
        return store.folder_for(self.data.data_dir, self.name, settings)

    def _hashed_settings(self) -> Options:
        unhashed = {name for part in self._composition for name in part.unhashed_options()}
        settings = {k: v for part in self._composition for k, v in part.hashed_settings().items()}
        options = {k: v for k, v in self.options.values().items() if k not in unhashed}
        return {**settings, "options": options}

    def _files_setting(self, split: str) -> str | None:
        """Identifies a split's files. A pipe is identified by its contents, and not by its name."""
        self.files(split)  # This reads the pipes.
        given = self._given_paths(split)
        if self._pipes.keys().isdisjoint(given):
            return getattr(self.data, f"{split}_data")
        return ",".join(self._pipes[p].digest if p in self._pipes else with_urls(p) for p in given)

    def _source_paths(self, splits: Sequence[str]) -> list[Path]:
        """Returns the files, folders and patterns that the data is known to depend on."""
        given = [path for split in splits for path in self._given_paths(split)]
        # A pattern is a source as well as its matches, because it may come to match other files.
        patterns = [path for path in given if path not in self._pipes and not path.exists()]
        copies = {pipe.path for pipe in self._pipes.values()}
        files = [path for split in splits for path in self.files(split) if path not in copies]
        return [*patterns, *files, *user_code.source_files([self, *self._composition])]

    def _is_usable(self, manifest: store.Manifest) -> bool:
        """Checks data from t2x 0.1, whose manifest has neither checksums nor an overview."""
        if "overview" in manifest:
            return True
        names = [name for info in manifest["splits"].values() for name in info["shards"]]
        written = (self._folder / store.MANIFEST).stat().st_ctime_ns
        changed = [n for n in names if (self._folder / n).stat().st_ctime_ns > written]
        if not all(records.is_intact(self._folder / name) for name in changed):
            return False
        return self._keeps_assets or not any(part.was_misread() for part in self._composition)

    def _generate(self, splits: Sequence[str], assets: Path | None) -> None:
        problem = cast("RecordProblem", self)
        self._folder = self._folder_for(splits, assets)
        self._manifest = store.ensure(
            self._folder,
            self._source_paths(splits),
            lambda folder: generation.write(problem, folder, splits, assets),
            self._is_usable,
            track_all_opens=self.tracks_opened_files and bool(user_code.classes_of(self)),
        )
        self.assets = self._folder / "assets"
        if self.data.eval_data and self._manifest.get("held_out"):
            log.warning(
                "--eval_data is not used, and evaluation uses held-out training examples. Either"
                " the problem reads no examples from it, or an earlier version of t2x generated"
                f" {self._folder}. In that case, delete that folder."
            )

    def _held_out_size(self, count: int) -> int:
        return min(-(-count // 20), _MAX_HELD_OUT)
