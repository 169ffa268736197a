"""Reads text files line by line, and pairs the lines of two files."""

import codecs
import itertools
from collections.abc import Iterator
from pathlib import Path

import webencodings

from t2x.data.files.opening import open_bytes
from t2x.errors import UsageError
from t2x.system.console import log

MAX_LINE_CHARACTERS = 2_000_000
TOO_LONG = f"it is over {MAX_LINE_CHARACTERS:,} characters. Split it."

_BLOCK_BYTES = 1 << 16


def line_error(path: Path, line: int, cause: str, unit: str = "line") -> UsageError:
    """Returns the error for one line of a user's file, or for another `unit` such as a row."""
    return UsageError(f"{path}, {unit} {line}: {cause}")


def read_text(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yields a file's text in blocks. It takes the arguments of `read_lines`."""
    try:
        codec = webencodings.Encoding(encoding, codecs.lookup(encoding or "utf-8"))
    except LookupError:
        raise UsageError(
            f"Unknown encoding {encoding!r}. Give a name such as cp1252, gb18030 or shift_jis."
        ) from None

    def not_text(line: int, cause: str) -> UsageError:
        option = ", or name its encoding, as in --problem_options=encoding=cp1252"
        fix = f"Save the file as UTF-8{'' if encoding is None else option}."
        return line_error(
            path, line, f"it is not {encoding or 'UTF-8'} text: it has {cause}. {fix}"
        )

    line = 1
    with open_bytes(path) as file:
        try:
            raw = iter(lambda: file.read(_BLOCK_BYTES), b"")
            for block in webencodings.iter_decode(raw, codec, "strict")[0]:
                if "\0" in block:
                    raise not_text(line + block.count("\n", 0, block.index("\0")), "a zero byte")
                line += block.count("\n")
                yield block
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise not_text(line, "bytes that cannot be decoded") from None


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yields a file's lines without their line endings.

    Args:
        path: A text file, which may be compressed, or `-` for standard input.
        encoding: The value of the problem option `encoding`, which is "" for UTF-8. A byte-order
            mark overrides it. None means that the user has no such option, so that messages do not
            offer it.

    Raises:
        UsageError: If the file cannot be read, is not text, or has a line that is too long.
    """
    ending, rest, count = "", "", 0
    for block in read_text(path, encoding):
        # A carriage return ends a line only in a file that has no line feed.
        ending = ending or ("\n" if "\n" in block else "\r" * ("\r" in block[:-1]))
        lines = (rest + block).split(ending or "\n")
        for number, line in enumerate(lines, count + 1):
            if len(line.rstrip("\r")) > MAX_LINE_CHARACTERS:
                raise line_error(path, number, TOO_LONG)
        rest, count = lines.pop(), count + len(lines)
        yield from map(_bare, lines)
    if rest:
        yield _bare(rest)


def _bare(line: str) -> str:
    # Files that were concatenated have a byte-order mark at the start of each part.
    return line.strip("\n").rstrip("\r").lstrip("\ufeff")


def read_aligned(
    first: Path, second: Path, encoding: str | None = None
) -> Iterator[tuple[str, str]]:
    """Pairs each line of one file with the same line of another.

    Args:
        first: A text file, such as the source sentences.
        second: A text file with as many lines, such as their translations.
        encoding: As for `read_lines`.

    Yields:
        A pair of lines for each line number, except where both are empty.

    Raises:
        UsageError: As for `read_lines`, or if one file has more lines than the other.
    """
    num_blank = 0
    pairs = itertools.zip_longest(read_lines(first, encoding), read_lines(second, encoding))
    for number, pair in enumerate(pairs, 1):
        if not any(line and line.strip() for line in pair):
            num_blank += 1
        elif None in pair:
            longer, shorter = (first, second) if pair[1] is None else (second, first)
            raise line_error(
                longer, number, f"{shorter} ends before it. The files must match line for line."
            )
        else:
            yield pair
    if num_blank:
        log.info(f"{first}: skipped {num_blank:,} lines that are empty in both files.")
