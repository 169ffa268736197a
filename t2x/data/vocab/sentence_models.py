"""Reads and writes the files with which sentence-transformers makes one vector of a text's tokens."""

import dataclasses
from pathlib import Path

from t2x.data.vocab.pretrained import not_implemented, read_config
from t2x.system import storage

# Older files have a flag for each way to pool, in the order in which the results are joined.
_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
_MODULES = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}


@dataclasses.dataclass(frozen=True)
class SentenceSettings:
    """How a model embeds a text. The defaults are those of a model that was not made for it.

    Attributes:
        pooling: The ways in which the tokens' vectors are pooled. Their results are joined.
        normalizes: Whether the vector is scaled to length 1.
        max_length: The most tokens to read, or 0 for as many as the model can.
        lowercases: Whether texts are put in lower case.
        prompt: A text to put in front of each text.
    """

    pooling: tuple[str, ...] = ("mean",)
    normalizes: bool = False
    max_length: int = 0
    lowercases: bool = False
    prompt: str = ""

    @staticmethod
    def of(folder: Path | None) -> "SentenceSettings":
        """Reads a model's files. Raises `UsageError` if it has a module that t2x lacks."""
        if not (folder and (modules := storage.read_json(folder / "modules.json"))):
            return SentenceSettings()
        found = [(each["type"].rpartition(".")[2], each["path"]) for each in modules]
        kinds = [kind for kind, _ in found]
        if found[:2] != [*_MODULES.items()][:2] or kinds[2:] not in ([], ["Normalize"]):
            raise not_implemented("modules.json", "modules", kinds)
        pooling, text, general = (
            read_config(folder, f"{name}.json")
            for name in ("1_Pooling/config", "sentence_bert_config", "config_sentence_transformers")
        )
        modes = pooling.get("pooling_mode") or [
            k for k, flag in _FLAGS.items() if pooling.get(flag)
        ]
        prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name"), "")
        if prompt and not pooling.get("include_prompt", True):
            raise not_implemented("1_Pooling/config.json", "include_prompt", False)
        if size := general.get("truncate_dim"):
            raise not_implemented("config_sentence_transformers.json", "truncate_dim", size)
        return SentenceSettings(
            (modes,) if isinstance(modes, str) else tuple(modes or ["mean"]),
            "Normalize" in kinds,
            text.get("max_seq_length") or 0,
            bool(text.get("do_lower_case")),
            prompt,
        )


def complete_export(folder: Path, width: int, max_length: int) -> None:
    """Adds what sentence-transformers needs to a folder that has the published model's own files."""
    if not (folder / "modules.json").exists():
        modules = [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for n, (kind, path) in enumerate([*_MODULES.items()][:2])
        ]
        storage.write_json(folder / "modules.json", modules)
        (folder / "1_Pooling").mkdir(exist_ok=True)
        pooling = {"word_embedding_dimension": width, _FLAGS["mean"]: True}
        storage.write_json(folder / "1_Pooling/config.json", pooling)
    settings = {**read_config(folder, "sentence_bert_config.json"), "max_seq_length": max_length}
    storage.write_json(folder / "sentence_bert_config.json", settings)
