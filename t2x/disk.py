"""Writes that a crash cannot tear, and locks that a dead process cannot keep."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from t2x.errors import UsageError

PARTIAL = ".partial-"


def partial_name(path: Path) -> Path:
    """A hidden name beside `path`, for it to be written under."""
    return path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:12]}")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write a file or folder under; it becomes `path` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, old = partial_name(path), partial_name(path)
    try:
        yield partial
        for file in partial.rglob("*") if partial.is_dir() else [partial]:
            sync(file)
        if partial.is_dir() and path.is_dir():
            path.rename(old)
        partial.replace(path)
    finally:
        remove(partial)
        remove(old)


def write_text(path: Path, text: str) -> None:
    """Replaces a file's text in one step."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    """Replaces a JSON file in one step."""
    write_text(path, json.dumps(value, indent=1) + "\n")


def read_json(path: Path) -> Any:
    """A JSON file's value, or None if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        raise UsageError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def to_json(value: Any) -> str:
    """One line of JSON, with NumPy values as lists and bytes as text."""

    def plain(item: Any) -> Any:
        return item.decode(errors="replace") if isinstance(item, bytes) else item.tolist()

    return json.dumps(value, default=plain, ensure_ascii=False)


def digest_folder(folder: Path) -> str:
    """A fingerprint of the names and contents of the files in a folder, which may be missing."""
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("*")):
        digest.update(file.name.encode() + (file.read_bytes() if file.is_file() else b""))
    return digest.hexdigest()


def sync(path: Path) -> None:
    """Waits until a file or folder is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Removes a file or folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def link(source: Path, target: Path) -> None:
    """Gives a file that never changes a second name, or copies it where that is impossible."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


@contextlib.contextmanager
def locked(path: Path, wait: bool) -> Iterator[None]:
    """Holds a lock that ends with the process. Without `wait`, BlockingIOError if it is taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def check_folder(path: Path, flag: str) -> None:
    """Refuses a place where TensorFlow could not keep files."""
    if pattern := sorted(set(str(path)) & set("[*?\\")):
        raise UsageError(
            f"{flag}: TensorFlow takes the {pattern[0]!r} in {path} for a pattern, and would not"
            " find its files again. Choose a path without [, *, ? or \\."
        )
    nearest = next(place for place in (path, *path.parents) if place.exists())
    if not nearest.is_dir():
        raise UsageError(f"{flag}: {nearest} is a file. Name a folder.")
