"""Turns the paths that a user gives into files: lists, patterns, folders of shards and pipes."""

import contextlib
import glob
import hashlib
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from t2x.data.files.opening import open_bytes
from t2x.errors import UsageError
from t2x.remote.files import download
from t2x.system.console import log
from t2x.system.urls import add_origin, is_url, with_urls

_DESCRIPTOR = re.compile(r"/dev/stdin|/dev/fd/\d+|/proc/\w+/fd/\d+")
_NOT_A_SHARD = re.compile(r"readme|licen[cs]e|dataset_(info|dict)|thumbs\.db|desktop\.ini|~\$")
_SPLIT_NAME = re.compile(r"(?<![a-z])(train(?:ing)?|dev|val|valid|validation|eval|test)(?![a-z])")


def split_paths(given: str | None) -> list[Path]:
    """Splits the value of a flag such as --train_data at its commas, unless it is one file.

    A URL is downloaded, and replaced with the path of its copy.
    """
    if not given:
        return []
    parts = [given] if Path(given).exists() else given.split(",")
    return [download(part) if is_url(part) else Path(part) for part in parts]


def matches(path: Path) -> list[Path]:
    """Returns `path` if it exists, and otherwise whatever it matches as a pattern."""
    if path.exists():
        return [path]
    return _sorted_naturally(Path(name) for name in glob.glob(str(path), recursive=True))


def expand_folders(paths: Iterable[Path]) -> list[Path]:
    """Replaces each folder among `paths` with the data files below it.

    Raises:
        UsageError: If a folder has no data files, or has those of several splits.
    """
    return [file for path in paths for file in (_data_files(path) if path.is_dir() else [path])]


def format_suffix(path: Path) -> str:
    """Returns a file's extension in lower case, without that of its compression."""
    return Path(re.sub(r"\.(gz|bz2|xz|zstd?)$", "", path.name.lower())).suffix


def is_pipe(path: Path) -> bool:
    """Returns whether `path` can be read only once, or has a meaning only in this process."""
    return bool(_DESCRIPTOR.fullmatch(str(path))) or path.is_fifo()


class PipeCopy:
    """The contents of a pipe in a temporary file, which lasts as long as this object.

    Attributes:
        path: The copy. It has the pipe's own name.
        digest: The SHA-256 of the contents.
    """

    def __init__(self, pipe: Path) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="t2x-pipe-")
        self.path = Path(self._folder.name, pipe.name)
        digest = hashlib.sha256()
        is_terminal = pipe.name == "stdin" and sys.stdin is not None and sys.stdin.isatty()
        with self.path.open("wb") as copy:
            if pipe.exists() and not is_terminal:
                log.info(f"Reading the pipe {pipe} into {self.path}.")
                with pipe.open("rb") as source:
                    while block := source.read(1 << 20):
                        digest.update(block)
                        copy.write(block)
        if not self.path.stat().st_size:
            raise UsageError(
                f"The pipe {pipe} is empty or gone. A pipe can be read only once, by the command"
                " that it is given to. Give it again, also to resume a run, or save its contents"
                " to a file and name that."
            )
        self.digest = digest.hexdigest()


class GivenFiles:
    """Resolves the values of flags such as --train_data. It reads each pipe and URL only once."""

    def __init__(self) -> None:
        self._paths: dict[str | None, list[Path]] = {}
        self._pipes: dict[Path, PipeCopy] = {}

    def groups(self, given: str | None) -> list[list[Path]]:
        """Returns one list of files and folders for each comma-separated path."""
        return [
            [self._pipes[path].path] if path in self._pipes else matches(path) or [path]
            for path in self._split(given)
        ]

    def setting(self, given: str | None) -> str | None:
        """Identifies the files. A pipe is identified by its contents, and not by its name."""
        if not self.pipe_digests(given):
            return given
        return ",".join(
            self._pipes[p].digest if p in self._pipes else with_urls(p) for p in self._split(given)
        )

    def pipe_digests(self, given: str | None) -> dict[str, str]:
        """Returns each pipe's hash by its position, because a shell may give it any descriptor."""
        pipes = [self._pipes[path] for path in self._split(given) if path in self._pipes]
        return {f"pipe {number}": pipe.digest for number, pipe in enumerate(pipes, 1)}

    def sources(self, given: str | None) -> list[Path]:
        """Returns the files and folders, and the patterns, which may come to match other files."""
        paths = [path for path in self._split(given) if path not in self._pipes]
        return list(dict.fromkeys([*paths, *(each for path in paths for each in matches(path))]))

    def _split(self, given: str | None) -> list[Path]:
        if given not in self._paths:
            paths = split_paths(given)
            self._pipes |= {p: PipeCopy(p) for p in paths if p not in self._pipes and is_pipe(p)}
            self._paths[given] = paths
        return self._paths[given]


@contextlib.contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """Yields `path`, or for a pipe or standard input a temporary copy that messages name alike."""
    if str(path) != "-" and not is_pipe(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="t2x-pipe-") as folder:
        copy = Path(folder, "stdin" if str(path) == "-" else path.name)
        add_origin(str(copy), "standard input" if str(path) == "-" else str(path))
        with open_bytes(path) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        yield copy


def _data_files(folder: Path) -> list[Path]:
    files = _sorted_naturally(
        file
        for file in folder.rglob("*")
        if not file.is_dir()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    )
    if skipped := [file for file in files if _NOT_A_SHARD.match(file.name.lower())]:
        log.info(f"{folder}: skipped {', '.join(file.name for file in skipped[:5])}.")
        files = [file for file in files if file not in skipped]
    if not files:
        raise UsageError(f"The folder {folder} holds no data files. Check the path.")
    names = (str(file.relative_to(folder)).lower() for file in files)
    splits = sorted({found[1] for name in names if (found := _SPLIT_NAME.search(name))})
    if len(splits) > 1:
        raise UsageError(
            f"The folder {folder} holds the files of several splits ({', '.join(splits)}). Name"
            f" those of one split with a pattern, such as '{folder}/*train*'."
        )
    return files


def _sorted_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sorts by name, with part-2 before part-10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))
