"""Keeps a local working copy of a run directory that is in an object store.

Each file has one writer at a time. A process uploads the files that it has changed, and downloads
those that others have. The store has the same layout as a local directory. What makes a state
visible is the order of the uploads, which `_ORDER` defines: a file follows those that it vouches for.
"""

import atexit
import contextlib
import os
import re
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from t2x.errors import RunError, UsageError
from t2x.remote import growing, workspace
from t2x.remote.lease import MARK, Lease
from t2x.remote.store import Store
from t2x.system import ownership, storage, url_secrets, urls
from t2x.system.console import log

# The tensors of a checkpoint are downloaded only when they are read, and generated data never is.
_SHARD = re.compile(r".*-\d{5}-of-\d{5}")
_LOG = re.compile(rf"{growing.NAME.pattern}|(.*/)?events\.out\.tfevents\.[^/]*")
_STATUS = "status.json"
# A run writes its local files in this order too, so the store is always as a crash could leave them.
_OTHERS, _SUMMARIES = 3, 7
_ORDER = {
    0: rf"(.*/)?{re.escape(ownership.RECORD)}|tasks/.*",
    1: r"assets/.*|hparams\.json|config\.gin",
    2: r"run\.json|(.*/)?model\.ckpt-\d+\.json",
    4: r".*/.*\.index",
    5: r"best/best\.json|metrics/.*",
    6: r".*\.index",
    7: r"(.*/)?(checkpoint|saved_model\.pb)",
    8: r"(.*/)?status\.json",
}
_PASS_SECONDS, _PULL_SECONDS, _LOG_SECONDS = 0.25, 1.0, 5.0
_Stamp = tuple[int, int, int]
_MIRRORS: list["Mirror"] = []


class Mirror:
    """One process's copy of the objects below a URL.

    Attributes:
        path: The local folder.
    """

    def __init__(self, url: str, path: Path) -> None:
        self.path, self._store = path, Store(url)
        # The object's version and the file's stamp when the two were last the same.
        self._versions: dict[str, str] = {}
        self._stamps: dict[str, _Stamp] = {}
        self._growing: dict[str, growing.GrowingFile] = {}
        self._leases: list[Lease] = []
        self._refusal: UsageError | None = None
        self._is_taken_over = False
        self._lock, self._pushed_at = threading.RLock(), 0.0

    def pull(self) -> None:
        """Brings in what other processes have changed, except files that have changed here too."""
        with self._lock:
            status = self._store.read(_STATUS)  # The listing must be at least as new as this.
            objects = growing.by_file(
                {k: v for k, v in self._store.versions().items() if MARK not in k}
            )
            listed = {name: _joined(versions) for name, versions in objects.items()}
            gone = self._versions.keys() - listed.keys()
            for name in sorted(gone, key=_rank, reverse=True):
                if self._is_unchanged(name):
                    (self.path / name).unlink(missing_ok=True)
                    self._stamps.pop(name, None)
                del self._versions[name]
                self._growing.pop(name, None)
            for name in sorted(listed, key=_rank):
                if listed[name] != self._versions.get(name) and self._is_unchanged(name):
                    self._pull_file(name, objects)
            if status is not None and self._is_unchanged(_STATUS):
                with storage.replacing(self.path / _STATUS) as partial:
                    partial.write_bytes(status)
                self._remember(_STATUS)

    def fetch(self, prefix: Path) -> None:
        """Downloads a checkpoint's tensors. Raises FileNotFoundError if they have been deleted."""
        self._fetch(self._names_from(f"{prefix.relative_to(self.path).as_posix()}.data-"))

    def complete(self, path: Path) -> None:
        """Downloads the objects at or below a path that were left in the store."""
        if path.is_relative_to(self.path):
            names = [name for name in self._versions.copy() if _SHARD.fullmatch(name)]
            below = [name for name in names if (self.path / name).is_relative_to(path)]
            self._fetch([name for name in below if name not in self._stamps])

    def push(self, logs_may_wait: bool = False) -> None:
        """Uploads this process's changes, as they were at one moment, and then its deletions."""
        with self._lock, self._snapshot(logs_may_wait) as (changed, deleted):
            for name in changed:
                # A checkpoint that is saved again must not be readable while its tensors change.
                if _SHARD.fullmatch(name) and (index := _index_of(name)) in self._versions:
                    self._delete(index)
            for name in sorted(changed, key=_rank):
                copy, stamp = changed[name]
                self._upload(copy, name)
                self._stamps[name] = stamp
            for name in sorted(deleted, key=_rank, reverse=True):
                self._delete(name)
                if name.endswith(".index"):
                    for shard in self._names_from(name.removesuffix("index") + "data-"):
                        self._delete(shard)

    def check(self) -> None:
        """Raises an error if a lock has been taken over, or the store now refuses uploads."""
        if self._refusal:
            raise self._refusal
        for lease in self._leases:
            lease.check()

    def lease(self, lock_file: Path) -> Lease:
        """Returns the lock in the store that stands for a local lock file."""
        return Lease(self._store, lock_file.relative_to(self.path).with_suffix("").as_posix())

    @contextlib.contextmanager
    def locked(self, lock_file: Path, wait: bool) -> Iterator[None]:
        """Holds a lock in the store. The block starts from its state, and ends with an upload."""
        with (lease := self.lease(lock_file)).held(wait):
            self._leases.append(lease)
            try:
                self.pull()
                yield
            finally:
                try:
                    self.push()
                    if len(self._leases) == 1:
                        self._join_pieces()
                finally:
                    self._leases.remove(lease)
                    self._is_taken_over = lease.is_lost

    @contextlib.contextmanager
    def in_background(self, pulls: bool) -> Iterator[None]:
        """Uploads changes while the block runs, and if it `pulls` also downloads those of others."""
        ended = threading.Event()

        def work() -> None:
            pulled_at, last_error = time.monotonic(), ""
            while not ended.wait(_PASS_SECONDS):
                try:
                    self.push(logs_may_wait=time.monotonic() - self._pushed_at < _LOG_SECONDS)
                    if pulls and time.monotonic() - pulled_at > _PULL_SECONDS:
                        self.pull()
                        pulled_at = time.monotonic()
                    self._refusal = None
                except (RunError, UsageError, OSError) as error:
                    self._refusal = error if isinstance(error, UsageError) else None
                    if last_error != (last_error := str(error)):
                        log.warning(last_error)
                    ended.wait(_LOG_SECONDS)

        thread = threading.Thread(target=work, daemon=True, name="t2x-mirror")
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def keep_if_unsent(self) -> None:
        """Moves the copy to where it outlives the process, if it has a checkpoint the store lacks."""
        indexes = (file.name for file in self.path.glob("model.ckpt-*.index"))
        if not (self._is_taken_over or all(map(self._is_unchanged, indexes))):
            kept = urls.cache_folder() / "unsent" / f"{self.path.parent.name[:12]}-{self.path.stem}"
            kept.parent.mkdir(exist_ok=True)
            self.path.rename(kept)
            log.warning(
                f"{self._store.url} lacks the newest checkpoint of this process, so the run is kept"
                f" in {kept}. Go on with that folder as --output_dir, or copy its files to the store."
            )

    @contextlib.contextmanager
    def _snapshot(
        self, logs_may_wait: bool
    ) -> Iterator[tuple[dict[str, tuple[Path, _Stamp]], set[str]]]:
        """Yields a fixed copy of each changed file with its stamp, and the deleted names."""
        # The files of each rank are listed after those that vouch for them, so none is missed.
        folder = workspace.own_folder() / f"upload-{self.path.name}"
        changed: dict[str, tuple[Path, _Stamp]] = {}
        deleted = {name for name in self._stamps if not (self.path / name).exists()}
        waiting = [name for name in self._local_names() if not self._is_unchanged(name)]
        if not deleted and all(logs_may_wait and _LOG.fullmatch(name) for name in waiting):
            yield {}, set()
            return
        folder.mkdir()
        try:
            is_whole = True
            for rank in range(max(_ORDER), -1, -1):
                for name in (each for each in self._local_names() if _rank(each) == rank):
                    file, copy = self.path / name, folder / str(len(changed))
                    if (stamp := _stamp(file)) and stamp == self._stamps.get(name):
                        continue
                    try:
                        (storage.link if _SHARD.fullmatch(name) else shutil.copyfile)(file, copy)
                        changed[name] = copy, stamp or (0, 0, 0)
                    except FileNotFoundError:
                        is_whole = False
            # Rotation deletes an index first, so a checkpoint was whole if its index is still there.
            for name in [each for each in changed if each.endswith(".index")]:
                if not (self.path / name).exists():
                    is_whole, start = False, name.removesuffix("index")
                    changed = {k: v for k, v in changed.items() if not k.startswith(start)}
            if not is_whole:  # Nothing may depend on a checkpoint that is left out.
                changed, deleted = (
                    {k: v for k, v in changed.items() if _rank(k) < _SUMMARIES},
                    set(),
                )
            yield changed, deleted - changed.keys()
            self._pushed_at = time.monotonic()
        finally:
            storage.remove(folder)

    def _local_names(self) -> Iterator[str]:
        for parent, folders, files in os.walk(self.path):
            folders[:] = [name for name in folders if not name.startswith(".")]
            for name in files:
                if not name.startswith(storage.PARTIAL):
                    yield Path(parent, name).relative_to(self.path).as_posix()

    def _fetch(self, names: list[str]) -> None:
        if all((self.path / name).exists() for name in names):
            return  # This does not wait for the lock, which an upload may hold for long.
        with self._lock:
            for name in names:
                if not (file := self.path / name).exists():
                    self._store.download(name, file, self._versions.get(name, ""))
                    self._remember(name)

    def _upload(self, file: Path, name: str, whole: bool = False) -> None:
        if growing.NAME.fullmatch(name):
            self._growing_file(name).push(file, whole)
            self._versions[name] = _joined(self._growing[name].versions)
        else:
            self._store.upload(file, name, self._confirm)
            self._versions[name] = self._store.version(name) or ""

    def _join_pieces(self) -> None:
        """Leaves each growing file as one object, so that the store has the layout of a disk."""
        with self._lock:
            for name in [name for name, file in self._growing.items() if file.has_own_pieces]:
                self._upload(self.path / name, name, whole=True)

    def _growing_file(self, name: str) -> growing.GrowingFile:
        return self._growing.setdefault(name, growing.GrowingFile(self._store, name, self._confirm))

    def _pull_file(self, name: str, objects: dict[str, dict[str, str]]) -> None:
        file, version = self.path / name, _joined(objects[name])
        # Tensors without a checkpoint's other files are not t2x's, so they have to be seen.
        prefix, is_tensors, _ = name.rpartition(".data-")
        is_stray = is_tensors and objects.keys().isdisjoint([f"{prefix}.index", f"{prefix}.json"])
        if _SHARD.fullmatch(name) and not is_stray:
            file.unlink(missing_ok=True)
            self._stamps.pop(name, None)
        elif name != _STATUS and not (name.endswith(".lock") and file.exists()):
            try:
                if growing.NAME.fullmatch(name):
                    self._growing_file(name).pull(file, objects[name])
                else:
                    version = self._store.download(name, file, version)
            except FileNotFoundError:
                return
            self._remember(name)
        self._versions[name] = version

    def _names_from(self, start: str) -> list[str]:
        return [name for name in list(self._versions) if name.startswith(start)]

    def _is_unchanged(self, name: str) -> bool:
        return _stamp(self.path / name) == self._stamps.get(name)

    def _remember(self, name: str) -> None:
        if stamp := _stamp(self.path / name):
            self._stamps[name] = stamp

    def _delete(self, name: str) -> None:
        if name in self._growing:
            self._growing.pop(name).delete()
        else:
            self._store.delete(name, self._confirm)
        self._versions.pop(name, None)
        self._stamps.pop(name, None)

    def _confirm(self) -> None:
        for lease in list(self._leases):
            lease.confirm()


def local_copy(location: str | Path) -> Path:
    """Returns the working copy of a URL, which the first call downloads, or a local path as it is."""
    if not urls.is_url(location):
        return Path(location)
    url = url_secrets.remember(str(location)).rstrip("/")
    for mirror in _MIRRORS:
        if f"{url}/".startswith(f"{(root := urls.with_urls(mirror.path))}/"):
            return mirror.path / url.removeprefix(root).lstrip("/")
    mirror = Mirror(url, workspace.own_folder() / f"{len(_MIRRORS)}.copy")
    mirror.pull()
    urls.add_origin(str(mirror.path), url)
    _MIRRORS.append(mirror)
    ownership.COMPLETERS.append(mirror.complete)
    atexit.register(mirror.keep_if_unsent)
    return mirror.path


def mirror_of(path: Path) -> Mirror | None:
    """Returns the mirror that holds a path, or None if the path is an ordinary local one."""
    return next((mirror for mirror in _MIRRORS if path.is_relative_to(mirror.path)), None)


def synchronize(path: Path) -> None:
    """If a path is in a working copy, uploads that copy's changes and then downloads others'."""
    if mirror := mirror_of(path):
        mirror.push()
        mirror.pull()


def _rank(name: str) -> int:
    """Returns a file's place in the order of uploads. Deletions go in the opposite order."""
    return next((rank for rank, names in _ORDER.items() if re.fullmatch(names, name)), _OTHERS)


def _joined(versions: dict[str, str]) -> str:
    """Returns the version of a file from those of its objects."""
    return " ".join(version for _, version in sorted(versions.items()))


def _index_of(shard: str) -> str:
    return f"{shard.rpartition('.data-')[0]}.index"


def _stamp(file: Path) -> _Stamp | None:
    try:
        status = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
