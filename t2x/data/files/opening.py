"""Opens a user's file as bytes, decompressing it if necessary."""

import contextlib
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import xopen

from t2x.data.files import opened_files
from t2x.errors import UsageError

_BUFFER_BYTES = 1 << 16


class _Decompressed(io.RawIOBase):
    """Reports each compression library's own exceptions as one `UsageError`."""

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self._path, self._stream = path, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            block = self._stream.read(len(buffer))
        except Exception as error:
            raise UsageError(
                f"{self._path} is a damaged gzip, bzip2, xz or zstd file ({error}). Copy it again."
            ) from error
        buffer[: len(block)] = block
        return len(block)


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """Opens a file, or standard input for `-`. Gzip, bzip2, xz and zstd are decompressed.

    Args:
        path: The file. Compression is detected from its contents, not from its name.

    Yields:
        A binary stream of the decompressed contents.

    Raises:
        UsageError: If the file cannot be opened, or its compressed data is damaged.
    """
    with contextlib.ExitStack() as stack:
        file: Any
        if str(path) == "-":
            file = sys.stdin.buffer
            file = file if hasattr(file, "peek") else io.BufferedReader(file)
        else:
            try:
                # A descriptor has no name, so xopen goes by the contents and not the extension.
                descriptor = os.open(path, os.O_RDONLY)
                opened_files.record(path)
                stack.callback(os.close, descriptor)
                file = stack.enter_context(open(descriptor, "rb", _BUFFER_BYTES, closefd=False))
            except OSError as error:
                raise UsageError(
                    f"Cannot read {path}: {error.strerror}. Check the path."
                ) from error
        stream = xopen.xopen(file, "rb", threads=0)
        if stream is not file:
            stack.callback(stream.close)
            file = io.BufferedReader(_Decompressed(path, stream), _BUFFER_BYTES)
        yield file


@contextlib.contextmanager
def open_seekable(path: Path) -> Iterator[IO[bytes]]:
    """Opens a file for random access. A compressed one is unpacked into a temporary file."""
    with open_bytes(path) as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy
