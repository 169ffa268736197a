"""Reads pretrained word vectors in the text format of GloVe, word2vec and fastText."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from t2x.data.files import line_error, read_lines
from t2x.errors import UsageError
from t2x.system import storage

MAX_WORDS = 400_000


def save_vectors(path: Path, folder: Path, encoding: str | None = None) -> None:
    """Copies the first 400,000 word vectors of a file into a folder, scaled to unit length.

    Args:
        path: A text file with a word and its numbers on each line.
        folder: The problem's folder of assets.
        encoding: As for `read_lines`.

    Raises:
        UsageError: If the file is empty or a line is malformed.
    """
    words: list[str] = []
    rows: list[np.ndarray] = []
    for number, line in enumerate(itertools.islice(read_lines(path, encoding), MAX_WORDS), 1):
        cells = line.rstrip().replace("\t", " ").split(" ")
        if not line.strip() or (number == 1 and len(cells) == 2 and cells[0].isdigit()):
            continue  # word2vec's first line gives the sizes.
        width = len(rows[0]) if rows else max(len(cells) - 1, 1)
        try:
            row = np.array(cells[1:][-width:], np.float32).reshape(width)
            if not np.isfinite(row).all():
                raise ValueError
        except ValueError:
            raise line_error(path, number, f"it should be a word and {width} numbers.") from None
        words.append(" ".join(cells[:-width]))
        rows.append((row / max(float(np.linalg.norm(row)), 1e-9)).astype(np.float16))
    if not rows:
        raise UsageError(f"{path} holds no vectors. Give a word and its numbers on each line.")
    storage.write_json(folder / "vector_words.json", words)
    np.save(folder / "vectors.npy", np.stack([np.zeros_like(rows[0]), *rows]))


class WordVectors:
    """The word vectors that `save_vectors` wrote to `folder`.

    If the folder has none, every word's vector is a single zero.

    Attributes:
        width: The size of a vector.
    """

    def __init__(self, folder: Path) -> None:
        words = storage.read_json(folder / "vector_words.json") or []
        self._rows = {word: number for number, word in enumerate(words, 1)}
        self._table = (
            np.load(folder / "vectors.npy", "r") if words else np.zeros((1, 1), np.float16)
        )
        self.width = self._table.shape[1]

    def of(self, words: Sequence[str]) -> np.ndarray:
        """Looks up words, first as written and then in lower case.

        Args:
            words: The words to look up.

        Returns:
            A float16 array of shape `[len(words), width]`, with zeros for unknown words.
        """
        rows = [self._rows.get(word) or self._rows.get(word.lower(), 0) for word in words]
        return np.array(self._table[rows])
