"""Copies input files and generated data between an object store and this machine's cache."""

import contextlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from t2x.errors import UsageError
from t2x.remote.lease import Lease
from t2x.remote.store import Store
from t2x.system import storage, url_secrets, urls
from t2x.system.console import log


def download(url: str) -> Path:
    """Brings the copy of a file, a folder or a pattern's matches up to date, and returns its path.

    Raises:
        UsageError: If there is nothing at the URL, or it lacks its secret and there is no copy.
    """
    url = url_secrets.remember(url)
    path = urls.local_path(url)
    if url_secrets.lacking(url) and path.is_file():
        log.info(f"Using this machine's copy of {url}. Give the whole URL to check for changes.")
        return path
    store, has_query = Store(url), bool(urls.split_query(url)[1])
    # The URL of a bucket alone names no object.
    is_object = has_query or "/" in store.url.partition("://")[2]
    if is_object and (version := store.version("")) is not None:
        _update(store, {"": version}, path)
        return path
    if has_query:
        raise UsageError(f"There is nothing at {url}. Check the URL, and that it has not expired.")
    # The hidden form of a password has stars, which are no pattern.
    start = url.index("@") + 1 if re.match(r"[^/]*//\*\*\*\w*@", url) else 0
    fixed = url[:start] + re.split(r"[*?[]", url[start:])[0]
    store = Store(url if fixed == url else fixed.rpartition("/")[0])
    folder, versions = urls.local_path(store.url), store.versions()
    if fixed != url:  # The copy's glob decides what matches, so this may be too generous.
        pattern = url.removeprefix(f"{store.url}/").replace("**/", "*")
        _remove_others(folder, versions)
        versions = {name: each for name, each in versions.items() if fnmatch(name, f"{pattern}*")}
    elif versions:
        _remove_others(folder, versions)
    if not versions:
        raise UsageError(f"There is nothing at {url}. Check the URL.")
    _update(store, versions, folder)
    return path


def download_folder(folder: Path, last: str) -> None:
    """Replaces a folder's copy with the store's, which counts only if it has the file `last`."""
    store = Store(urls.with_urls(folder))
    if store.version(last) is None:
        storage.remove(folder)
    else:
        versions = store.versions()
        _remove_others(folder, versions)
        with contextlib.suppress(FileNotFoundError):  # Another machine is replacing the folder.
            _update(store, dict(sorted(versions.items(), key=lambda item: item[0] == last)), folder)


def upload_folder(folder: Path, last: str, outdated: Iterable[str], lease: Lease) -> None:
    """Replaces the store's folder with the local one, and deletes the objects named `outdated`."""
    store = Store(urls.with_urls(folder))
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
    for name in [last, *set(outdated).difference(names)]:
        store.delete(name, lease.confirm)
    for name in sorted(names, key=lambda name: name == last):
        store.upload(folder / name, name, lease.confirm)
        _mark(folder / name, store.version(name) or "")


@contextlib.contextmanager
def leased(folder: Path) -> Iterator[Lease]:
    """Waits for the store's lock of a folder, and holds it."""
    lease = Lease(Store(urls.with_urls(folder.parent)), f".locks/{folder.name}")
    with lease.held(wait=True):
        yield lease


def _update(store: Store, versions: dict[str, str], folder: Path) -> None:
    for name, version in versions.items():
        file = folder / name
        # Without a version, only a download shows whether an object has changed.
        if not (version and file.is_file() and file.stat().st_mtime == _time_for(version)):
            _mark(file, store.download(name, file, version))


def _remove_others(folder: Path, names: Iterable[str]) -> None:
    for file in set(folder.rglob("[!.]*")) - {folder / name for name in names}:
        if file.is_file():
            storage.remove(file)


def _mark(file: Path, version: str) -> None:
    os.utime(file, (_time_for(version or storage.digest_file(file)),) * 2)


def _time_for(version: str) -> int:
    """Returns the modification time that marks a copy of this version, on every machine."""
    return zlib.crc32(version.encode()) >> 1
