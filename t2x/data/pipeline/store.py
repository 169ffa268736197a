"""Keeps generated data on disk.

A folder is generated once, even if several tasks ask for it at the same time. It appears only when
it is complete, and it is generated again when its sources change or its files are damaged.
"""

import contextlib
import glob
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from t2x.data.files import opened_files
from t2x.data.files.paths import matches
from t2x.errors import UsageError
from t2x.remote import files as remote
from t2x.system import ownership, storage, url_secrets
from t2x.system.console import log
from t2x.system.urls import is_url, local_path, with_urls

FORMAT_VERSION = 2
MANIFEST = "manifest.json"

Manifest = dict[str, Any]

_REQUIRED = {"format_version": int, "files": dict, "sources": dict, "splits": dict, "layout": dict}
_SHARD_PATTERN = f"*-{'[0-9]' * 5}-of-{'[0-9]' * 5}"


def folder_for(data_dir: str, name: str, settings: object) -> Path:
    """Returns the folder for one combination of JSON settings, so runs can share a --data_dir."""
    storage.check_folder(local_path(data_dir), "--data_dir")
    key = hashlib.sha256(
        json.dumps(url_secrets.hidden_in(settings), sort_keys=True).encode()
    ).hexdigest()
    return local_path(data_dir) / f"{name}-{key[:10]}"


def fresh_manifest(folder: Path, sources: Iterable[Path] = ()) -> Manifest | None:
    """Returns the folder's manifest, unless its files are damaged or its sources have changed.

    Args:
        folder: A folder of generated data, which need not exist.
        sources: Sources that the data must have been made from, if they exist now.

    Raises:
        UsageError: If a newer t2x made the data.
    """
    manifest = read_manifest(folder)
    if manifest is None:
        return None
    for name, size in manifest["files"].items():
        if not (folder / name).is_file() or (folder / name).stat().st_size != size:
            return None
    for name, saved in manifest.get("checksums", {}).items():
        if _state(folder / name, saved)["sha256"] != saved["sha256"]:
            return None
    for name, saved in manifest["sources"].items():
        # A deleted source leaves the data valid, so that a run can go on without its raw files.
        if matches(path := local_path(name)) and _state(path, saved)["sha256"] != saved["sha256"]:
            return None
    if any(with_urls(path) not in manifest["sources"] and matches(path) for path in sources):
        return None
    return manifest


def fetch(folder: Path) -> None:
    """Downloads the folder if --data_dir is a URL."""
    if is_url(with_urls(folder)):
        with _locked(folder):
            remote.download_folder(folder, MANIFEST)


def file_digests(manifest: Manifest) -> dict[str, str]:
    """Returns the SHA-256 of each file that the data was made from, by its path."""
    return {
        str(local_path(name)): saved["sha256"]
        for name, saved in manifest["sources"].items()
        if "stamp" in saved
    }


def ensure(
    folder: Path,
    sources: Sequence[Path],
    write: Callable[[Path], Manifest],
    track_all_opens: bool = False,
) -> Manifest:
    """Returns the folder's manifest, first generating the data if it is not fresh.

    Args:
        folder: Where the data belongs.
        sources: The files, folders and patterns that the data depends on. It also depends on
            every file that `write` reads through t2x's readers.
        write: Fills an empty folder and returns the manifest's description of it.
        track_all_opens: Whether the data also depends on any other file that `write` opens.

    Raises:
        UsageError: If the folder must be replaced, but holds a file that t2x did not write.
    """
    fetch(folder)
    if manifest := fresh_manifest(folder, sources):
        return manifest
    staging = folder.with_name(f".{folder.name}.building")
    with contextlib.ExitStack() as locks:
        locks.enter_context(_locked(folder))
        storage.recover(folder)
        if is_remote := is_url(with_urls(folder)):
            lease = locks.enter_context(remote.leased(folder))
            remote.download_folder(folder, MANIFEST)
        if manifest := fresh_manifest(folder, sources):
            return manifest
        if previous := read_manifest(folder):
            _check_replaceable(folder, previous["files"])
        again = " again: its inputs or files have changed" if folder.exists() else ""
        log.info(f"Generating data in {folder}{again}.")
        storage.remove(staging)
        try:
            staging.mkdir(parents=True)
            before = {str(path): _state(path) for path in sources if matches(path)}
            with opened_files.recording(track_all_opens) as read:
                manifest = {"format_version": FORMAT_VERSION, **write(staging)}
            found = [Path(name) for name in read - set(before) if os.path.isfile(name)]
            seen = {str(path): _state(path) for path in found if staging not in path.parents}
            manifest["sources"] = {with_urls(k): v for k, v in {**seen, **before}.items()}
            files = {
                str(f.relative_to(staging)): f for f in sorted(staging.rglob("*")) if f.is_file()
            }
            manifest["files"] = {name: file.stat().st_size for name, file in files.items()}
            manifest["checksums"] = {name: _state(file) for name, file in files.items()}
            storage.write_json(staging / MANIFEST, manifest)
            # If the old manifest is damaged, the new one tells which names are t2x's.
            _check_replaceable(folder, (previous or manifest)["files"], _SHARD_PATTERN)
            with storage.replacing(folder) as partial:
                storage.rename(staging, partial)
        finally:
            storage.remove(staging)
        if is_remote:
            remote.upload_folder(folder, MANIFEST, previous["files"] if previous else (), lease)
    return manifest


def _locked(folder: Path) -> contextlib.AbstractContextManager[None]:
    return storage.locked(folder.with_name(f".{folder.name}.lock"), wait=True)


def read_manifest(folder: Path) -> Manifest | None:
    """Returns None if the manifest is missing or damaged, since the data can be made again."""
    try:
        manifest = storage.read_json(folder / MANIFEST)
    except UsageError:
        return None
    if not isinstance(manifest, dict):
        return None
    if isinstance(version := manifest.get("format_version"), int) and version > FORMAT_VERSION:
        raise UsageError(f"{folder} was made by a newer t2x. Upgrade, or use another --data_dir.")
    if not all(isinstance(manifest.get(key), kind) for key, kind in _REQUIRED.items()):
        return None
    states = [*manifest["sources"].values(), *manifest.get("checksums", {}).values()]
    is_whole = all(isinstance(state, dict) and "sha256" in state for state in states) and all(
        isinstance(info, dict) and {"examples", "shards", "lengths"} <= info.keys()
        for info in manifest["splits"].values()
    )
    return manifest if is_whole else None


def _check_replaceable(folder: Path, names: Iterable[str], *patterns: str) -> None:
    known = [MANIFEST, *map(glob.escape, names), *patterns]
    ownership.check_replaceable(folder, "--data_dir", known=known)


def _state(path: Path, known: dict[str, Any] | None = None) -> dict[str, Any]:
    """Hashes a file's contents, a folder's listing or a pattern's matches.

    A file is not read again while its size and times are those in `known`.
    """
    digest = hashlib.sha256()
    if not path.exists():
        return {
            "sha256": hashlib.sha256(repr([*map(with_urls, matches(path))]).encode()).hexdigest()
        }
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            status = file.stat() if file.is_file() else None
            digest.update(
                repr((with_urls(file), status and (status.st_size, status.st_mtime_ns))).encode()
            )
        return {"sha256": digest.hexdigest()}
    status = path.stat()
    stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    if known and known.get("stamp") == stamp:
        return known
    return {"stamp": stamp, "sha256": storage.digest_file(path)}
