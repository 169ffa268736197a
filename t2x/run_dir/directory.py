"""Reads and writes the files that describe a run: run.json, hparams, assets and job status.

A run's path cannot contain `[`, `*`, `?` or a backslash, which TensorFlow treats as a pattern. Its
file system needs `flock`, and must be able to rename a folder.

t2x records the hash of each output in a hidden file, `.t2x-written`, and does not replace one that you
have edited. While it replaces a folder, it keeps the old one as `.NAME.t2x-previous`, which the next
command restores after a crash.
"""

import contextlib
import dataclasses
import importlib.metadata
import json
import platform
import shutil
import sys
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import t2x
from t2x.config import plugins
from t2x.config.hparams import HParams
from t2x.config.options import SPLITS, Settings, refuse_url
from t2x.errors import UsageError
from t2x.remote.mirror import local_copy, mirror_of, synchronize
from t2x.system import ownership, storage, url_secrets
from t2x.system.urls import is_url, with_urls

FORMAT_VERSION = 2
_RECORDED = ("model", "hparams_set", "problem", "usr_dir", "random_seed")
# What a run writes, apart from checkpoints, exports and event files, which are checked one by one.
_OUTPUTS = (
    "best",
    "metrics",
    "qualitative",
    "decode",
    "profile",
    "damaged",
    "predictions",
    "thresholds.json",
    "decoding.json",
)


class RunDir:
    """The paths of a run directory, and the small files that describe the run.

    Attributes:
        path: The absolute path of the directory, or of its working copy if it is given by a URL.
        location: The URL, or else the path.
        assets: The folder of vocabularies and other files that decoding needs.
        best: The folder of the best checkpoint.
        config: The path of config.gin.
        decoding_file: The path of decoding.json, with the decode hparams that training chose.
        hparams_file: The path of hparams.json, or of t2x_hparams.json in a foreign directory.
        foreign: What a plug-in knows about the directory, if another program has trained there.
    """

    def __init__(self, path: str | Path) -> None:
        if not is_url(path):
            refuse_url(str(path), "--output_dir")
        self.path = local_copy(path).expanduser().resolve()
        self._mirror = mirror_of(self.path)
        self.location = with_urls(self.path)
        storage.check_folder(self.path, "--output_dir")
        self.assets = self.path / "assets"
        self.best = self.path / "best"
        self.config = self.path / "config.gin"
        self.decoding_file = self.path / "decoding.json"
        self.foreign = plugins.foreign_run(self.path)
        self.hparams_file = self.path / ("t2x_hparams.json" if self.foreign else "hparams.json")

    def record(self) -> dict[str, Any] | None:
        """Returns the contents of run.json, or None if no run has started here.

        The secrets of its URLs are hidden, even if an earlier release stored them.

        Raises:
            UsageError: If another program or a newer t2x wrote the directory.
        """
        record = storage.read_json(self.path / "run.json")
        if record is None:
            return None
        if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
            raise UsageError(f"{self.path}/run.json is not t2x's. Choose another --output_dir.")
        if record["format_version"] > FORMAT_VERSION:
            raise UsageError(
                f"{self.path} has format version {record['format_version']}, and this t2x reads up"
                f" to {FORMAT_VERSION}. Upgrade t2x to use it."
            )
        return url_secrets.hidden_in(record)

    def required_record(self) -> dict[str, Any]:
        """Returns the contents of run.json. Raises `UsageError` if there is no run here."""
        record = self.record()
        if record is None and self.foreign:
            raise UsageError(self.foreign.advice)
        if record is None:
            raise UsageError(
                f"{self.path} holds no t2x run: it has no run.json. Give the folder that"
                " t2x-trainer wrote to."
            )
        return record

    def check_is_free(self) -> None:
        """Raises `UsageError` if a new run here would replace files that t2x did not write."""
        if self.record():
            return
        names = [self.assets.name, self.hparams_file.name, self.config.name, *_OUTPUTS]
        if self.foreign:  # That program's files in decode/ have other names.
            names.remove("decode")
            names += [f"decode/{name}" for name in (*SPLITS, "file")]
        if not self.task_file("chief", "lock").exists():  # t2x creates the lock before these.
            names += ["status.json", "tasks"]
        if not any(self.path.glob("model.ckpt-*.index")):  # Estimator's own can be resumed.
            names += ["checkpoint", *(file.name for file in self.path.glob("model.ckpt-*.json"))]
        try:
            for name in names:
                known = (
                    ("*.lock", "*.start", "seed.json", f"{storage.PARTIAL}*")
                    if name == "tasks"
                    else ()
                )
                ownership.check_replaceable(self.path / name, "--output_dir", known)
        except UsageError:
            if not self.record():  # The chief of this job may have begun in the meantime.
                raise

    def hparams(self, with_secrets: bool = False) -> HParams:
        """Returns the hparams that the run was last trained with.

        Args:
            with_secrets: Whether its URLs are whole, as far as this process knows them.
        """
        change = url_secrets.revealed if with_secrets else url_secrets.hidden
        return HParams(**url_secrets.in_strings(change, storage.read_json(self.hparams_file) or {}))

    def chosen_decoding(self) -> dict[str, Any]:
        """Returns the decode hparams that were chosen on held-out data when training ended."""
        return storage.read_json(self.decoding_file) or {}

    def describe(
        self,
        settings: Settings,
        config: str,
        assets: Path | None,
        sources: Mapping[str, str] | None = None,
    ) -> None:
        """Writes the files that later commands need. run.json is last, and shows that all exist.

        Args:
            settings: The run's options, with every override resolved.
            config: The text of config.gin.
            assets: The folder to copy to assets/, if the problem has one.
            sources: The hash of each file that the training data was made from.
        """
        earlier = self.record() or {}
        if (
            assets
            and assets != self.assets
            and storage.digest_folder(assets) != storage.digest_folder(self.assets)
        ):
            unrecorded = earlier and not (self.assets / ownership.RECORD).exists()
            with ownership.writing(self.assets, "--output_dir", ["*"] * bool(unrecorded)) as new:
                shutil.copytree(assets, new, ignore=shutil.ignore_patterns(ownership.RECORD))
        hparams = json.dumps(url_secrets.hidden_in(settings.run.saved_hparams), indent=1) + "\n"
        for path, text in [(self.hparams_file, hparams), (self.config, url_secrets.hidden(config))]:
            # Until run.json exists, only the ownership record shows that t2x wrote these two.
            with (
                storage.replacing(path)
                if earlier
                else ownership.writing(path, "--output_dir") as new
            ):
                new.write_text(text, encoding="utf-8")
        commands = [*earlier.get("commands", []), sys.argv]
        record = {
            "format_version": FORMAT_VERSION,
            **{name: getattr(settings.run, name) for name in _RECORDED},
            "data": dataclasses.asdict(settings.data),
            "decode_hparams": settings.decode.decode_hparams,
            "cpu_devices": settings.devices.cpu_devices,
            "sources": dict(sources or {}),
            "versions": _versions(),
            "commands": commands,
        }
        storage.write_json(self.path / "run.json", url_secrets.hidden_in(record))

    def status(self) -> dict[str, Any]:
        """Returns the job status that the chief last wrote, or {} if there is none.

        It has `state` and, depending on the state, `step`, `limits` and `reason`.
        """
        return url_secrets.hidden_in(storage.read_state(self.path / "status.json"))

    def set_status(self, state: str, **details: object) -> None:
        """Writes the job status. `state` is training, stopping, finished, interrupted or failed."""
        # The id distinguishes this status from an identical one that an earlier job wrote.
        status = {"state": state, **details, "id": uuid.uuid4().hex}
        if reason := status.get("reason"):
            status["reason"] = url_secrets.scrubbed(reason)
        storage.write_json(self.path / "status.json", status)

    def restore_status(self, status: dict[str, Any]) -> None:
        """Writes back a job status that `status` returned."""
        path = self.path / "status.json"
        storage.write_json(path, status) if status else storage.remove(path)

    def task_file(self, task: str, suffix: str) -> Path:
        """Returns the path of a file, such as a lock, that a task shares with the other tasks."""
        return self.path / "tasks" / f"{task}.{suffix}"

    @property
    def is_remote(self) -> bool:
        """Whether the run is in an object store, so that other processes do not see `path`."""
        return self._mirror is not None

    def synchronize(self) -> None:
        """Makes this process's changes visible to others, and then theirs to this process."""
        synchronize(self.path)

    def following(self) -> contextlib.AbstractContextManager[None]:
        """Returns a context in which the changes that others make in an object store show here."""
        return self._mirror.in_background(pulls=True) if self._mirror else contextlib.nullcontext()

    @contextlib.contextmanager
    def locked(
        self, task: str, follows_others: bool = True, patience: float = 0.0
    ) -> Iterator[None]:
        """Holds the lock of `task`, so that no other process writes to the run as that task.

        In an object store, it also uploads changes as they are made, and if it `follows_others`
        downloads those of other tasks.

        Raises:
            UsageError: If another process holds the lock, and on a file system does so for
                `patience` seconds.
        """
        with contextlib.ExitStack() as stack:
            # `is_running` holds a flock for an instant.
            for _ in range(1 if self._mirror else 5 + round(patience / 0.05)):
                with contextlib.suppress(BlockingIOError):
                    stack.enter_context(self.exclusive(task, wait=False))
                    break
                time.sleep(0.05)
            else:
                raise UsageError(
                    f"Another {'trainer' if task == 'chief' else task} is already running on"
                    f" {self.location}. Stop it, or choose another --output_dir."
                )
            if self._mirror:
                stack.enter_context(self._mirror.in_background(follows_others))
            yield

    @contextlib.contextmanager
    def exclusive(self, name: str, wait: bool = True) -> Iterator[None]:
        """Holds a lock among all tasks. Without `wait`, it raises BlockingIOError if it is taken."""
        file = self.task_file(name, "lock")
        in_store = self._mirror.locked(file, wait) if self._mirror else contextlib.nullcontext()
        with storage.locked(file, wait), in_store:
            yield

    def is_running(self, task: str) -> bool:
        """Returns whether a process holds the lock of `task`. The run may be read-only."""
        file = self.task_file(task, "lock")
        if self._mirror and file.exists() and self._mirror.lease(file).is_held():
            return True
        return storage.is_locked(file)

    def clear_partial_files(self) -> None:
        """Removes the temporary files that a killed chief left behind."""
        storage.recover(self.assets)
        storage.remove_abandoned(self.path)
        for leftover in self.path.glob(storage.PARTIAL_PATTERN):
            if not leftover.with_suffix(".lock").exists():  # Or else a decoder is writing it.
                storage.remove(leftover)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "t2x": t2x.__version__}
    for name in ("tensorflow", "tensorflow-estimator", "tf-keras", "sentencepiece", "sacrebleu"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
