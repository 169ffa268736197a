"""Keeps t2x from deleting or overwriting a file that it did not write.

When t2x writes to a place that the user named, it adds the file's name and SHA-256 to a hidden
record, `.t2x-written`. The record of a file is in the folder that holds it, and the record of a
folder is inside that folder. A file may be replaced only while it still matches its record.
"""

import contextlib
import fnmatch
import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from t2x.errors import UsageError
from t2x.system import storage

RECORD = ".t2x-written"
# Each is called with a path before its files are checked. The copy of a bucket adds one, because it
# leaves large objects in the store until they are needed.
COMPLETERS: list[Callable[[Path], None]] = []


def foreign_files(path: Path, known: Collection[str] = ()) -> list[Path]:
    """Lists the files at or below `path` that t2x did not write, or that have changed since.

    Args:
        path: A file or folder, which need not exist. An empty file is not listed when it is `path`
            itself, because programs such as `mktemp` create one in order to have it filled.
        known: Patterns for names that are t2x's although they have no record, because another
            file lists them or an earlier release wrote them. They are relative to `path` if it is
            a folder. They do not apply to a file that has a record and no longer matches it.
    """
    for complete in COMPLETERS:
        complete(path)
    if path.is_dir():
        root, files = path, [file for file in sorted(path.rglob("*")) if not _is_folder(file)]
    else:
        is_empty = not path.exists() or (path.is_file() and not path.stat().st_size)
        root, files = path.parent, [] if is_empty else [path]
    if not files:
        return []
    recorded = _read_record(root)

    def is_ours(file: Path) -> bool:
        name = file.relative_to(root).as_posix()
        if name in recorded:
            return file.is_file() and storage.digest_file(file) in recorded[name]
        return file.name == RECORD or any(fnmatch.fnmatchcase(name, each) for each in known)

    return [file for file in files if not is_ours(file)]


def check_replaceable(path: Path, flag: str, known: Collection[str] = ()) -> None:
    """Checks that replacing `path` would destroy no file that t2x did not write.

    Args:
        path: The file or folder that is about to be replaced.
        flag: The flag that named the path, for the error message.
        known: As for `foreign_files`.

    Raises:
        UsageError: If there is such a file.
    """
    if found := foreign_files(path, known):
        others = f" and {len(found) - 1:,} more" if found[1:] else ""
        raise UsageError(
            f"{flag}: t2x would have to replace {found[0]}{others}, which it did not write or"
            f" which has changed since. Nothing was touched. Move it, or choose another {flag}."
        )


@contextlib.contextmanager
def writing(path: Path, flag: str, known: Collection[str] = ()) -> Iterator[Path]:
    """Yields a temporary name for a file or folder, which becomes `path` when the block succeeds.

    It takes the arguments of `check_replaceable`, and records what was written so that a later
    command may replace it. If `path` is a symbolic link, its target is replaced.
    """
    path = path.resolve()
    storage.remove_abandoned(path.parent)
    check_replaceable(path, flag, known)
    with storage.replacing(path, claims=True) as partial:
        yield partial
        check_replaceable(path, flag, known)  # Writing may have taken hours.
        if path.exists() and path.is_dir() != partial.is_dir():
            kinds = ("folder", "file") if path.is_dir() else ("file", "folder")
            raise UsageError(f"{flag}: {path} is a {kinds[0]}, and t2x needs a {kinds[1]} there.")
        # Write the record first, so that a crash cannot leave a file of t2x's unrecorded.
        if partial.is_dir():
            files = [file for file in partial.rglob("*") if file.is_file() and file.name != RECORD]
            _add_to_record(partial, {f.relative_to(partial).as_posix(): f for f in files})
        else:
            _add_to_record(path.parent, {path.name: partial})


def remove_if_ours(path: Path, known: Collection[str] = ()) -> None:
    """Removes a folder that is not empty, provided that t2x wrote all of its files."""
    if _is_folder(path) and any(path.iterdir()) and not foreign_files(path, known):
        storage.remove(path)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _read_record(folder: Path) -> dict[str, set[str]]:
    """Returns every hash that t2x has written under each name."""
    recorded: dict[str, set[str]] = {}
    with contextlib.suppress(FileNotFoundError), (folder / RECORD).open("rb") as lines:
        for line in lines:
            with contextlib.suppress(ValueError, TypeError):  # A crash may have cut a line short.
                name, digest = json.loads(line)
                recorded.setdefault(name, set()).add(digest)
    return recorded


def _add_to_record(folder: Path, files: dict[str, Path]) -> None:
    lines = [json.dumps([name, storage.digest_file(file)]) + "\n" for name, file in files.items()]
    with (folder / RECORD).open("a", encoding="utf-8") as record:
        record.write("".join(sorted(lines)))
