"""Generated data on disk: made once however many tasks ask, never stale, never half-written."""

import contextlib
import hashlib
import json
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from t2x import disk
from t2x.console import log
from t2x.errors import UsageError

FORMAT_VERSION = 1

Manifest = dict[str, Any]

_watching = threading.local()
_LIBRARIES = tuple({*(sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib"))})
_NOT_DATA = (*_LIBRARIES, "/proc/", "/sys/", "/dev/", "/etc/", str(Path(__file__).parents[1]) + "/")


def folder_for(data_dir: str, name: str, settings: Any) -> Path:
    """Each combination of settings has a folder of its own, so runs can share a --data_dir."""
    disk.check_folder(Path(data_dir), "--data_dir")
    key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return Path(data_dir) / f"{name}-{key[:10]}"


def fresh_manifest(folder: Path) -> Manifest | None:
    """The folder's manifest, if its files are whole and what they were made from is unchanged."""
    manifest = disk.read_json(folder / "manifest.json")
    if manifest is None:
        return None
    if manifest["format_version"] > FORMAT_VERSION:
        raise UsageError(f"{folder} was made by a newer t2x. Upgrade, or use another --data_dir.")
    for name, size in manifest["files"].items():
        if not (folder / name).is_file() or (folder / name).stat().st_size != size:
            return None
    for name, then in manifest["sources"].items():
        # A source that has gone cannot contradict the data, and a run may outlive its raw files.
        if Path(name).exists() and _state(Path(name), then)["sha256"] != then["sha256"]:
            return None
    return manifest


def ensure(folder: Path, sources: Iterable[Path], write: Callable[[Path], Manifest]) -> Manifest:
    """Returns the folder's manifest, first calling `write` on an empty folder if it is not fresh.

    The data depends on `sources`, and on every file that `write` opens for reading.
    """
    if manifest := fresh_manifest(folder):
        return manifest
    workshop = folder.with_name(f".{folder.name}.building")
    with disk.locked(folder.with_name(f".{folder.name}.lock"), wait=True):
        if manifest := fresh_manifest(folder):
            return manifest
        again = " again: its inputs or files have changed" if folder.exists() else ""
        log.info(f"Generating data in {folder}{again}.")
        disk.remove(workshop)
        try:
            (workshop / "new").mkdir(parents=True)
            before = {str(path): _state(path) for path in sources if path.exists()}
            with _files_read() as read:
                manifest = {"format_version": FORMAT_VERSION, **write(workshop / "new")}
            found = [Path(name) for name in read - set(before) if os.path.isfile(name)]
            seen = {str(path): _state(path) for path in found if workshop not in path.parents}
            manifest["sources"] = {**seen, **before}
            _publish(workshop, folder, manifest)
        finally:
            disk.remove(workshop)
    return manifest


def _publish(workshop: Path, folder: Path, manifest: Manifest) -> None:
    new = workshop / "new"
    files = [file for file in sorted(new.rglob("*")) if file.is_file()]
    for file in files:
        disk.sync(file)
    manifest["files"] = {str(file.relative_to(new)): file.stat().st_size for file in files}
    disk.write_json(new / "manifest.json", manifest)
    if folder.exists():
        folder.rename(workshop / "old")
    new.rename(folder)


def _state(path: Path, known: dict[str, Any] | None = None) -> dict[str, Any]:
    """A file's hash, reused while its size and times stand; for a folder, that of its listing."""
    digest = hashlib.sha256()
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            status = file.stat() if file.is_file() else None
            digest.update(
                repr((str(file), status and (status.st_size, status.st_mtime_ns))).encode()
            )
        return {"sha256": digest.hexdigest()}
    status = path.stat()
    stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    if known and known.get("stamp") == stamp:
        return known
    with path.open("rb") as opened:
        while block := opened.read(1 << 20):
            digest.update(block)
    return {"stamp": stamp, "sha256": digest.hexdigest()}


@contextlib.contextmanager
def _files_read() -> Iterator[set[str]]:
    _watching.paths = paths = set[str]()
    try:
        yield paths
    finally:
        _watching.paths = None


def _note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (paths := getattr(_watching, "paths", None)) is not None:
        name, _, flags = arguments
        if not isinstance(name, int) and not flags & (os.O_WRONLY | os.O_RDWR):
            path = os.path.abspath(os.fsdecode(name))
            if not path.startswith(_NOT_DATA) and not path.endswith(".pyc"):
                paths.add(path)


sys.addaudithook(_note_opening)
