"""A published model's small files: the copy that a run keeps, and what transformers makes of them.

transformers is never allowed to run code from a model's folder, and needs no PyTorch for this.
"""

import contextlib
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from t2x.errors import UsageError, require

TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "tokenizer.model"),
    "sentencepiece.bpe.model",
)
SENTENCE_FILES = (
    *("modules.json", "1_Pooling/config.json"),
    *("sentence_bert_config.json", "config_sentence_transformers.json"),
)
# Everything but the weights that is needed to load a model. A model has some of them.
FILES = (
    *("config.json", "generation_config.json", "chat_template.jinja", *TOKENIZER_FILES),
    *("preprocessor_config.json", *SENTENCE_FILES),
)
FOLDER = "pretrained"


def folder_in(assets: Path | None) -> Path | None:
    """Returns the folder of these files among a problem's assets, if it has one."""
    return assets / FOLDER if assets and (assets / FOLDER).is_dir() else None


def copy_files(source: Path, target: Path) -> None:
    """Copies a model's `FILES` to a folder."""
    for name in FILES:
        if (source / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, target / name)


def digest_files(folder: Path) -> str:
    """Returns a hash of a model's `FILES`, which is the same for a copy of them."""
    contents = [(folder / name).read_bytes() for name in FILES if (folder / name).is_file()]
    return hashlib.sha256(b"".join(contents)).hexdigest()


def read_config(folder: Path, name: str = "config.json") -> dict[str, Any]:
    """Returns the object in one of a model's JSON files, or an empty one if there is no file."""
    path = folder / name
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} is not a JSON object ({error}). Download it again.") from error


def transformers() -> ModuleType:
    """Imports transformers, without its advice to install PyTorch."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    return require("transformers", "pretrained")


def keep_torch_out() -> None:
    """Imports transformers as if PyTorch were not installed, which saves 200 MB.

    transformers can then run no model in this process, so call it only where no user's code runs.
    """
    if not sys.modules.keys() & {"torch", "transformers"}:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            transformers()
        finally:
            del sys.modules["torch"]


def full_config(folder: Path) -> dict[str, Any]:
    """Returns config.json with the defaults and derived fields that transformers gives it."""
    config, library = read_config(folder), transformers()
    if config.get("model_type") not in library.CONFIG_MAPPING:  # Only a user's family knows it.
        return config
    with _reading("config.json", folder):
        return library.AutoConfig.from_pretrained(folder, trust_remote_code=False).to_dict()


def class_names(folder: Path) -> list[str]:
    """Returns the names of a model's classes. One that is used again gets its number after it."""
    names: dict[str, None] = {}
    for number, name in sorted(
        (int(k), str(v)) for k, v in full_config(folder).get("id2label", {}).items()
    ):
        names[f"{name} ({number})" if name in names else name] = None
    return list(names)


def generation_config(folder: Path) -> dict[str, Any]:
    """Returns those settings of transformers' `generate` that a model sets."""
    settings = read_config(folder, "generation_config.json")
    with _reading("generation settings", folder):
        kind = transformers().GenerationConfig
        if not settings:
            return kind.from_model_config(
                {**read_config(folder), **full_config(folder)}
            ).to_diff_dict()
        return kind.from_dict(settings).to_diff_dict()


def load_tokenizer(folder: Path) -> Any:
    """Returns the tokenizer that `AutoTokenizer` gives."""
    # Without a vocabulary, transformers would make a tokenizer that knows only its special tokens.
    if not any((folder / name).is_file() for name in (TOKENIZER_FILES[0], *TOKENIZER_FILES[4:])):
        raise UsageError(
            f"--pretrained: {folder} has no tokenizer. If the model reads text, add one with"
            " transformers' AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)."
        )
    settings = read_config(folder, "tokenizer_config.json")
    if "auto_map" in settings and not hasattr(transformers(), str(settings.get("tokenizer_class"))):
        raise not_implemented("tokenizer_config.json", "auto_map", settings["auto_map"])
    with _reading("tokenizer", folder):
        return transformers().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def load_image_processor(folder: Path) -> Any:
    """Returns the image processor that `AutoImageProcessor` gives, in its form for Pillow."""
    if not (folder / "preprocessor_config.json").is_file():
        raise UsageError(
            f"--pretrained: {folder} has no preprocessor_config.json. If the model reads images, add"
            " one with transformers' AutoImageProcessor.from_pretrained(NAME).save_pretrained(FOLDER)."
        )
    with _reading("preprocessor_config.json", folder):
        return transformers().AutoImageProcessor.from_pretrained(
            folder, backend="pil", trust_remote_code=False
        )


def add_prefix_space(tokenizer: Any) -> Any:
    """Makes a byte-level tokenizer start each text as a word inside a sentence, and returns it."""
    splitter = tokenizer.backend_tokenizer.pre_tokenizer if tokenizer.is_fast else None
    if type(splitter).__name__ == "ByteLevel":
        splitter.add_prefix_space = tokenizer.add_prefix_space = True  # type: ignore[union-attr]
        tokenizer.init_kwargs["add_prefix_space"] = True
    return tokenizer


def not_implemented(file: str, field: str, value: object) -> UsageError:
    """Returns the error for a setting with which t2x would not give transformers' results."""
    return UsageError(
        f"--pretrained: its {file} has {field}={str(value)[:200]}, which t2x does not implement."
        " Choose another model."
    )


@contextlib.contextmanager
def _reading(what: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # The libraries raise all kinds, and this class itself.
        cause = " ".join(str(error).split())[:400]
        if "trust_remote_code" in str(error):
            cause = "its auto_map asks for code from the folder, which t2x never runs"
        raise UsageError(
            f"--pretrained: transformers cannot read the {what} in {folder} ({cause}). Mend that, or"
            " choose another model."
        ) from error
