"""Atomic writes, file hashes and file locks."""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from t2x.errors import UsageError

PARTIAL = ".partial-"
PARTIAL_PATTERN = PARTIAL + "[0-9a-f]" * 12
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
# The temporary name of each file or folder that is being written, with the path it will replace.
_UNFINISHED: dict[Path, Path] = {}


def partial_name(path: Path) -> Path:
    """Returns a unique hidden path beside `path`, for writing it before an atomic rename."""
    return path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:12]}")


@contextlib.contextmanager
def replacing(path: Path, claims: bool = False) -> Iterator[Path]:
    """Yields a temporary name for a file or folder, which becomes `path` when the block succeeds.

    It replaces whatever is there. For a place that the user named, use `ownership.writing`.

    Args:
        path: The file or folder to write.
        claims: Whether to lock the temporary name, so that `remove_abandoned` can remove it even
            after SIGKILL.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    recover(path)
    partial, previous = partial_name(path), _previous_name(path)
    with _unfinished(partial, path, claims):
        yield partial
        for file in partial.rglob("*") if partial.is_dir() else [partial]:
            sync(file)
        # A folder cannot be renamed over another, so the old one is moved aside first.
        if partial.is_dir() and path.is_dir():
            remove(previous)
            rename(path, previous)
        rename(partial, path)
    remove(previous)


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yields a new hidden folder in `parent`, which is claimed and removed as in `replacing`."""
    remove_abandoned(parent)
    folder = partial_name(parent / "scratch")
    with _unfinished(folder, folder, claims=True):
        folder.mkdir(parents=True)
        yield folder


def remove_abandoned(folder: Path) -> None:
    """Removes what killed processes had claimed in a folder. That of a live process stays."""
    for lock in folder.glob(f"{PARTIAL_PATTERN}.lock"):
        with contextlib.suppress(OSError, UsageError), locked(lock, wait=False):
            remove(lock.with_suffix(""))
            remove(lock)


@contextlib.contextmanager
def _unfinished(partial: Path, path: Path, claims: bool) -> Iterator[None]:
    """Removes `partial` after the block, or before a signal ends the process inside it."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, _end_process))
        _UNFINISHED[partial] = path
        stack.callback(_UNFINISHED.pop, partial)
        stack.callback(_discard, partial, path)
        if claims:
            with contextlib.suppress(UsageError):  # The file system has no locks.
                stack.enter_context(locked(partial.with_suffix(".lock"), wait=True))
        yield


def _discard(partial: Path, path: Path) -> None:
    remove(partial)
    remove(partial.with_suffix(".lock"))
    recover(path)


def _end_process(number: int, frame: FrameType | None) -> None:
    try:
        for partial, path in list(_UNFINISHED.items()):
            _discard(partial, path)
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # The first process of a container is not ended by the signal.


def rename(source: Path, target: Path) -> None:
    """Renames a file or folder. Raises UsageError if the mount, such as a bucket's, cannot."""
    try:
        source.replace(target)
    except OSError as error:
        # gcsfuse reports a folder above its --rename-dir-limit as too many open files.
        if error.errno not in (*_UNSUPPORTED, errno.EMFILE):
            raise
        raise UsageError(
            f"The file system of {target.parent} cannot rename ({error.strerror}). Give the bucket's"
            " URL in place of its mount, or mount gcsfuse with --rename-dir-limit=100000."
        ) from error


def recover(path: Path) -> None:
    """Restores the old copy of a folder if `replacing` was killed between its two renames."""
    if not path.exists():
        with contextlib.suppress(OSError):  # Usually there is no old copy.
            _previous_name(path).rename(path)


def _previous_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.t2x-previous")


def write_text(path: Path, text: str) -> None:
    """Writes a text file atomically."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    """Writes a JSON file atomically."""
    write_text(path, json.dumps(value, indent=1) + "\n")


def read_json(path: Path) -> Any:
    """Returns the value in a JSON file, or None if the file does not exist.

    Raises:
        UsageError: If the file is not valid JSON.
    """
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        raise UsageError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def read_state(path: Path) -> dict[str, Any]:
    """Returns the object in an optional JSON file, or {} if the file is missing or damaged."""
    with contextlib.suppress(UsageError):
        if isinstance(value := read_json(path), dict):
            return value
    return {}


def to_json(value: object) -> str:
    """Returns `value` as one line of JSON, with NumPy arrays as lists and bytes as text."""

    def plain(item: Any) -> object:
        return item.decode(errors="replace") if isinstance(item, bytes) else item.tolist()

    return json.dumps(value, default=plain, ensure_ascii=False)


def digest_file(path: Path) -> str:
    """Returns the SHA-256 of a file's contents."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def digest_folder(folder: Path) -> str:
    """Returns a hash of the names and contents of a folder's visible files, if it has any."""
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("[!.]*")):
        digest.update(file.name.encode() + (file.read_bytes() if file.is_file() else b""))
    return digest.hexdigest()


def sync(path: Path) -> None:
    """Flushes a file or folder to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Removes a file or folder if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def link(source: Path, target: Path) -> None:
    """Hard-links a file that never changes, or copies it if the file system has no hard links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


@contextlib.contextmanager
def locked(path: Path, wait: bool) -> Iterator[None]:
    """Holds an exclusive `flock` on a file, which the system releases if the process dies.

    The file is never removed, because another process may already have opened it.

    Args:
        path: The lock file. It is created if it does not exist.
        wait: Whether to wait for another process to release the lock.

    Raises:
        BlockingIOError: If `wait` is false and the lock is held.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            raise UsageError(
                f"The file system of {path.parent} has no flock ({error.strerror}). Mount Lustre with"
                " -o flock, run NFS's lock service, or name another folder or a bucket's URL."
            ) from error
        yield


def is_locked(path: Path) -> bool:
    """Returns whether `locked` holds the file. It writes nothing, so the folder may be read-only."""
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError as error:
        if error.errno not in (*_UNSUPPORTED, errno.EWOULDBLOCK):
            raise
        return isinstance(error, BlockingIOError)
    return False


def check_folder(path: Path, flag: str) -> None:
    """Checks that TensorFlow can keep files in the folder `path`, which need not exist yet.

    Raises:
        UsageError: If the path has a glob character or passes through a file. It names `flag`.
    """
    if pattern := sorted(set(str(path)) & set("[*?\\")):
        raise UsageError(
            f"{flag}: TensorFlow takes the {pattern[0]!r} in {path} for a pattern, and would not"
            " find its files again. Choose a path without [, *, ? or \\."
        )
    nearest = next(place for place in (path, *path.parents) if place.exists())
    if not nearest.is_dir():
        raise UsageError(f"{flag}: {nearest} is a file. Name a folder.")
