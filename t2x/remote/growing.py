"""Stores a file that only grows, such as a task's metrics, without uploading all of it each time.

An object cannot be appended to. So the lines after the last whole upload go into objects named
NAME.after-HASH, where HASH is that of the bytes before them. A reader follows that chain, and thus
ignores a piece that belongs to an earlier form of the file.
"""

import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from t2x.remote.store import Store
from t2x.system import storage

# Once an object is this large, what is added to its file goes into another.
PIECE_BYTES = 1 << 15
NAME = re.compile(r"(.*/)?(metrics/[^/]*\.jsonl|[^/]*\.log)")
_PIECE = re.compile(r"(.*)\.after-[0-9a-f]{16}")


def by_file(versions: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Groups a listing, so that each file has the versions of its own object and of its pieces."""
    files: dict[str, dict[str, str]] = {}
    for name, version in versions.items():
        piece = _PIECE.fullmatch(name)
        file = piece[1] if piece and NAME.fullmatch(piece[1]) else name
        files.setdefault(file, {})[name] = version
    return {name: objects for name, objects in files.items() if name in objects}


class GrowingFile:
    """The objects of one file, as this process last saw them.

    Attributes:
        versions: The version of each object.
        has_own_pieces: Whether this process has uploaded a piece since the last whole upload.
    """

    def __init__(self, store: Store, name: str, check: Callable[[], None]) -> None:
        self._store, self._name, self._check = store, name, check
        self.versions: dict[str, str] = {}
        self._contents: dict[str, bytes] = {}
        self.has_own_pieces, self._sent_at_last_whole = False, 0

    def pull(self, file: Path, listed: Mapping[str, str]) -> None:
        """Writes the file from the objects that are `listed`, downloading only the changed ones."""
        contents = {
            name: self._contents[name]
            if version == self.versions.get(name)
            else self._store.read(name)
            for name, version in listed.items()
        }
        if contents[self._name] is None:
            raise FileNotFoundError(self._name)
        self._contents = {name: each for name, each in contents.items() if each is not None}
        self.versions = {name: listed[name] for name in self._contents}
        with storage.replacing(file) as partial:
            partial.write_bytes(b"".join(self._chain().values()))

    def push(self, file: Path, whole: bool = False) -> None:
        """Uploads what the file has gained, or all of it if it was rewritten or that costs little."""
        contents, chain = file.read_bytes(), self._chain()
        stored = b"".join(chain.values())
        # Other uploads pay for a whole one, so a checkpoint usually comes with a whole file.
        budget = max(self._store.bytes_sent - self._sent_at_last_whole, PIECE_BYTES)
        if whole or not chain or len(contents) <= budget or not contents.startswith(stored):
            self._write(self._name, contents)
            self._forget_pieces()
            self.has_own_pieces, self._sent_at_last_whole = False, self._store.bytes_sent
        elif new := contents[len(stored) :]:
            name, last = chain.popitem()
            if len(last) >= PIECE_BYTES:
                name, last = self._piece_name(hashlib.sha256(stored).hexdigest()), b""
            self._write(name, last + new)
            self.has_own_pieces = name != self._name

    def delete(self) -> None:
        """Deletes the file's objects."""
        self._forget_pieces()
        self._store.delete(self._name, self._check)

    def _chain(self) -> dict[str, bytes]:
        chain, name, digest = {}, self._name, hashlib.sha256()
        while name in self._contents and name not in chain:
            chain[name] = self._contents[name]
            digest.update(chain[name])
            name = self._piece_name(digest.hexdigest())
        return chain

    def _piece_name(self, digest: str) -> str:
        return f"{self._name}.after-{digest[:16]}"

    def _write(self, name: str, contents: bytes) -> None:
        self._store.write(name, contents, self._check)
        self._contents[name], self.versions[name] = contents, self._store.version(name) or ""

    def _forget_pieces(self) -> None:
        for name in self.versions.keys() - {self._name}:
            self._store.delete(name, self._check)
            del self.versions[name], self._contents[name]
