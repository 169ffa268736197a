"""Reads and writes the objects below a URL through fsspec, and retries errors that may pass."""

import contextlib
import itertools
import logging
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from t2x.errors import RunError, UsageError
from t2x.system import storage, storage_errors, url_secrets, urls
from t2x.system.console import log

_Result = TypeVar("_Result")

# How long to retry. Before the store has ever answered, a wrong address is the likelier cause.
PATIENCE_SECONDS, FIRST_PATIENCE_SECONDS = 600.0, 45.0
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
# HTTP's Last-Modified and FTP's times are too coarse to show every change, so they do not count.
_VERSION_FIELDS = ("ETag", "etag", "mtime", "last_modified", "modificationTime", "created")
_DOWNLOAD_ATTEMPTS = 5
_ANSWERED: set[str] = set()

# gcsfs logs each error that it raises, and with no handler Python would print its traceback.
logging.getLogger("gcsfs").addHandler(logging.NullHandler())


class Store:
    """The objects below one URL, by their names relative to it. Each write is atomic.

    An object's version is a text that changes with it, or is empty if the store offers none.

    Attributes:
        url: The URL, with its secrets hidden.
        is_http: Whether it is a plain web server.
        bytes_sent: The size of all that has been uploaded through this object.

    Raises:
        UsageError: If no installed package handles the URL, or the store refuses access.
        RunError: If the store stays unreachable.
    """

    def __init__(self, url: str) -> None:
        self.url, self._scheme = url_secrets.remember(url).rstrip("/"), url.partition("://")[0]
        self.is_http, self.bytes_sent = self._scheme in ("http", "https"), 0
        if self._scheme in _EXTRAS and url_secrets.without_marks(self.url) != self.url:
            raise UsageError(
                f"{self.url} has credentials in it, which this store does not take from a URL."
                " Leave them out, and use its usual settings, such as AWS_PROFILE."
            )
        whole = url_secrets.require(self.url)
        options: dict[str, Any] = {"use_listings_cache": False}
        if _EXTRAS.get(self._scheme) == "gcs":
            settings = {**fsspec.config.conf.get("gs", {}), **fsspec.config.conf.get("gcs", {})}
            session = settings.get("session_kwargs") or {}
            options["session_kwargs"] = {"raise_for_status": _refuse_first_401, **session}
        if self.is_http and urls.split_query(whole)[1] and whole.isascii() and " " not in whole:
            options["encoded"] = True  # A signature holds only for the URL exactly as it is.
        try:
            self._fs, root = fsspec.url_to_fs(whole, **options)
        except (ImportError, ValueError) as error:
            extra = _EXTRAS.get(self._scheme)
            fix = f"Install t2x with its '{extra}' extra." if extra else "Check the URL."
            raise UsageError(f"Cannot open {self.url}: {_said(error)}. {fix}") from None
        except Exception as error:  # Some clients log in as they are made.
            raise self._lasting(error) or RunError(
                f"Cannot reach {self.url} ({_said(error)}). Check the URL and the network."
            ) from None
        self._root = root if urls.split_query(whole)[1] else root.rstrip("/")

    def versions(self, below: str = "") -> dict[str, str]:
        """Lists the objects in a folder at any depth, each with its version."""
        try:
            found = self._call(lambda: self._fs.find(self._path(below), detail=True))
        except FileNotFoundError as error:
            raise UsageError(
                f"Cannot open {self.url} ({_said(error)}). Check that the bucket exists."
            ) from None
        start = f"{self._root}/"
        names = {
            path.removeprefix(start): info for path, info in found.items() if path.startswith(start)
        }
        return {
            name: _version(info)
            for name, info in names.items()
            if info["type"] == "file"
            and not {"", ".", ".."}.intersection(name.split("/"))
            and storage.PARTIAL not in name
        }

    def version(self, name: str) -> str | None:
        """Returns the version of one object, or None if there is no such object."""
        try:
            info = self._call(lambda: self._fs.info(self._path(name)))
        except FileNotFoundError:
            return None
        return _version(info) if info["type"] == "file" else None

    def read(self, name: str) -> bytes | None:
        """Returns an object's contents, or None if there is no such object."""
        try:
            return self._call(lambda: self._fs.cat_file(self._path(name)))
        except FileNotFoundError:
            return None

    def download(self, name: str, file: Path, version: str) -> str:
        """Replaces a local file with one whole version of an object, and returns that version.

        Args:
            name: The object's name.
            file: The local file.
            version: The object's version when it was last listed.

        Raises:
            FileNotFoundError: If there is no such object.
        """
        with storage_errors.explained(), storage.replacing(file) as partial:
            for _ in range(_DOWNLOAD_ATTEMPTS):
                self._call(lambda: self._fs.get_file(self._path(name), str(partial)))
                # Only HTTP's client is sure to use one request. Others may join two versions.
                if (after := version if self.is_http else self.version(name)) is None:
                    raise FileNotFoundError(f"{self.url}/{name}")
                if after == version:
                    return version
                version = after
            raise RunError(
                f"{self.url}/{name}".rstrip("/") + " was replaced each time that it was downloaded."
                " Run this again when nothing is writing to it."
            )

    def upload(self, file: Path, name: str, check: Callable[[], None] = lambda: None) -> None:
        """Stores a local file, which must not change meanwhile. `check` precedes each attempt."""
        self._put(lambda path: self._fs.put_file(str(file), path), name, check)
        self.bytes_sent += file.stat().st_size

    def write(self, name: str, contents: bytes, check: Callable[[], None] = lambda: None) -> None:
        """Stores a small object. `check` precedes each attempt."""
        self._put(lambda path: self._fs.pipe_file(path, contents), name, check)
        self.bytes_sent += len(contents)

    def delete(self, name: str, check: Callable[[], None] = lambda: None) -> None:
        """Deletes an object if it exists. `check` precedes each attempt."""
        try:
            self._call(lambda: self._fs.rm_file(self._path(name)), check)
        except FileNotFoundError:
            return

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root

    def _put(self, put: Callable[[str], object], name: str, check: Callable[[], None]) -> None:
        fs, path = self._fs, self._path(name)

        def attempt() -> None:
            if fs.async_impl:  # These are the object stores, where an object appears whole.
                put(path)
                return
            folder = path.rpartition("/")[0]
            fs.makedirs(folder, exist_ok=True)
            partial = f"{folder}/{storage.PARTIAL}{uuid.uuid4().hex[:12]}"
            try:
                put(partial)
                fs.mv(partial, path)
            except BaseException:
                with contextlib.suppress(Exception):
                    fs.rm_file(partial)
                raise

        try:
            self._call(attempt, check)
        except (FileNotFoundError, NotImplementedError) as error:
            raise UsageError(
                f"Cannot write to {self.url} ({_said(error)}). Check that the bucket exists and is"
                " not read-only, or name another place."
            ) from None

    def _call(
        self, request: Callable[[], _Result], check: Callable[[], None] = lambda: None
    ) -> _Result:
        patience = PATIENCE_SECONDS if self._scheme in _ANSWERED else FIRST_PATIENCE_SECONDS
        deadline = time.monotonic() + patience
        for attempt in itertools.count():
            check()
            try:
                result = request()
            except Exception as raised:  # Each store's client has exception classes of its own.
                # HTTP's client reports any failure to describe a file as a missing file.
                is_masked = self.is_http and isinstance(raised, FileNotFoundError)
                error = raised.__cause__ or raised if is_masked else raised
                if isinstance(error, FileNotFoundError | NotImplementedError) or (
                    is_masked and _status(error) in (404, 410)
                ):
                    raise
                # No error is chained, because a client's messages may have the whole URL.
                if lasting := self._lasting(error):
                    raise lasting from None
                if time.monotonic() > deadline:
                    raise RunError(
                        f"Gave up on {self.url} after {patience:g} s ({_said(error)}). Check the"
                        " URL and the network, and run this again."
                    ) from None
                if not attempt:
                    log.warning(
                        f"{self.url} failed ({_said(error)}). Trying again for {patience:g} s."
                    )
                time.sleep(min(0.25 * 2**attempt, 4))
            else:
                _ANSWERED.add(self._scheme)
                break
        return result

    def _lasting(self, error: BaseException) -> Exception | None:
        """Returns what to raise for an error that trying again would not mend."""
        status, kind = _status(error), type(error).__name__
        if storage_errors.is_full(error):
            return RunError(
                f"The disk is full ({_said(error)}), so t2x cannot copy files from or to {self.url}."
                " Free some space, or set TMPDIR to a larger disk, and run this again."
            )
        # gcsfs reports a 403 as a plain OSError.
        is_forbidden = isinstance(error, PermissionError) or str(error).startswith("Forbidden")
        is_login = any(word in kind for word in ("Credential", "Authentication", "RefreshError"))
        if is_forbidden or is_login or kind == "error_perm" or status in (401, 403):
            has_secret = url_secrets.without_marks(self.url) != self.url
            what = "that the URL is right and has not expired" if has_secret else "the credentials"
            return UsageError(f"{self.url} refused access ({_said(error)}). Check {what}.")
        if status in (400, 405, 501) or "InvalidURL" in kind or kind == "ParamValidationError":
            return UsageError(f"Cannot use {self.url} ({_said(error)}). Check the URL.")
        return None


async def _refuse_first_401(response: Any) -> None:
    """Keeps gcsfs from retrying, for half a minute, credentials that have never worked."""
    if response.status == 401 and _ANSWERED.isdisjoint(("gs", "gcs")):
        raise PermissionError(f"401 {(await response.text(errors='replace'))[:300]}")


def _status(error: BaseException) -> object:
    """Returns the HTTP status of an error of aiohttp's or gcsfs's."""
    return getattr(error, "status", None) or getattr(error, "code", None)


def _said(error: BaseException) -> str:
    """Returns a client's message on one line, without any secret."""
    return " ".join(url_secrets.scrubbed(error).split()).rstrip(".") or type(error).__name__


def _version(info: dict[str, Any]) -> str:
    stamp = next((info[field] for field in _VERSION_FIELDS if info.get(field)), "")
    return f"{info['size']} {stamp}" if stamp else ""
