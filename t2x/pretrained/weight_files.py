"""Reads the tensors of a model's safetensors files, one at a time."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16, which many published models use.
import numpy as np

from t2x.errors import UsageError, require
from t2x.pretrained import hub
from t2x.system import storage

# Older checkpoints use the names on the left, and a tied T5 embedding may have any of three.
_SYNONYMS = {
    r"LayerNorm\.gamma$": "LayerNorm.weight",
    r"LayerNorm\.beta$": "LayerNorm.bias",
    r"^(en|de)coder\.embed_tokens\.": "shared.",
}


class WeightFiles:
    """The tensors of a published model, by the names that transformers gives them.

    `name in files` says whether there is such a tensor, and `files[name]` reads it as float32.
    The first use downloads them.

    Args:
        name: The model's folder, or its name on the hub.
        prefix: That of its `Family`.

    Raises:
        UsageError: If a file is missing or damaged.
    """

    def __init__(self, name: str | Path, prefix: str = "") -> None:
        self._name, self._prefix = str(name), f"{prefix}."
        self._safetensors = require("safetensors", "pretrained")

    @functools.cached_property
    def _places(self) -> dict[str, tuple[Path, str, list[int]]]:
        folder = hub.model_folder(self._name, with_weights=True)
        names = ["model.safetensors"]
        if not (folder / names[0]).exists():
            index = storage.read_json(folder / "model.safetensors.index.json") or {}
            names = sorted(set(index.get("weight_map", {}).values())) or names
        places = {}
        for path in (folder / name for name in names):
            if not path.is_file():
                raise UsageError(
                    f"--pretrained: {folder} has no {path.name}. t2x reads weights only as"
                    " safetensors, because a pytorch_model.bin can run code. transformers'"
                    " save_pretrained converts one."
                )
            try:
                with self._safetensors.safe_open(path, "numpy") as file:
                    for key in sorted(file.keys()):
                        places[self._plain(key)] = path, key, file.get_slice(key).get_shape()
            except self._safetensors.SafetensorError as error:
                raise UsageError(
                    f"--pretrained: {path} is damaged ({error}). Download it again. If it is only"
                    " a few lines of text, run git lfs pull."
                ) from error
        return places

    def __contains__(self, name: str) -> bool:
        return self._plain(name) in self._places

    def shape(self, name: str) -> list[int]:
        """Returns a tensor's shape without reading it."""
        return self._places[self._plain(name)][2]

    def others(self, names: Iterable[str]) -> list[str]:
        """Returns the names of all tensors but these."""
        return sorted(self._places.keys() - set(map(self._plain, names)))

    def __getitem__(self, name: str) -> np.ndarray:
        path, key, _ = self._places[self._plain(name)]
        with self._safetensors.safe_open(path, "numpy") as file:
            return file.get_tensor(key).astype(np.float32, copy=False)

    def _plain(self, name: str) -> str:
        for pattern, replacement in _SYNONYMS.items():
            name = re.sub(pattern, replacement, name)
        return name.removeprefix(self._prefix)
