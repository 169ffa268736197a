"""Chooses the family, the t2x model and the hparams for a published model."""

from pathlib import Path
from typing import Any

from t2x import registry
from t2x.config.hparams import DEFAULTS, HParams
from t2x.config.overrides import Overrides, resolve
from t2x.data.problem import Problem
from t2x.data.vocab import pretrained
from t2x.data.vocab import published as vocabulary
from t2x.data.vocab.pretrained import full_config, read_config
from t2x.errors import UsageError
from t2x.pretrained import hub
from t2x.pretrained.family import Family
from t2x.pretrained.weight_files import WeightFiles

_LORA_RATE_FACTOR = 5
_OF_FINE_TUNING = ("fine_tuning_epochs", "batch_unit", "max_batch_tokens", "sequence_length")


def family_of(folder: Path) -> Family:
    """Returns the family that the config.json in a folder names, or raises `UsageError`."""
    config, known = read_config(folder), registry.FAMILIES.names()
    if (model_type := config.get("model_type")) not in known:
        raise UsageError(
            f"--pretrained: t2x does not have the architecture {model_type!r}, which"
            f" {folder / 'config.json'} names as its model_type. It has {', '.join(known)}. A"
            " --usr_dir can add one with register_family."
        )
    if "quantization_config" in config:
        raise UsageError(
            "--pretrained: its config.json has a quantization_config. Give its unquantized original."
        )
    if any(name.startswith("AutoModel") for name in config.get("auto_map") or ()):
        raise UsageError(
            "--pretrained: the auto_map in its config.json names code in the model's folder, which t2x"
            " never runs. Choose a model that transformers itself implements."
        )
    kind = registry.FAMILIES[model_type]
    needs = ["model", "hparams_set"]
    is_family = isinstance(kind, type) and issubclass(kind, Family)
    if not is_family or kind.__abstractmethods__ or not all(hasattr(kind, name) for name in needs):
        raise UsageError(
            f"The family {model_type} must derive from t2x.pretrained.Family, and define"
            f" {', '.join([*needs, *sorted(Family.__abstractmethods__)])}."
        )
    return kind()


def model_name(name: str) -> str:
    """Returns the name of the t2x model for a folder or a name on the hub."""
    return family_of(hub.model_folder(name)).model


def folder_for(name: str, model: str) -> Path:
    """Returns a published model's folder, after checking that its weights fit a registered model."""
    kind, needed = registry.model(model), model_name(name)
    if not (isinstance(kind, type) and issubclass(kind, registry.MODELS.built_in(needed))):
        raise UsageError(
            f"The weights of {name} fit the model {needed}, and the model {model} does not"
            " derive from that. Leave out --model, and any gin file that sets another."
        )
    return hub.model_folder(name)


def check_is_used(problem: Problem) -> None:
    """Refuses a problem whose assets were not built from the published model's files."""
    if not pretrained.folder_in(problem.assets):
        raise UsageError(
            f"The problem {problem.name} does not use the tokenizer or the image processor of"
            " --pretrained. Choose one that does, such as classify_text or classify_images."
        )


def architecture(name: str) -> dict[str, Any]:
    """Returns the hparams that a published model's weights depend on."""
    family = family_of(folder := hub.model_folder(name))
    try:
        return family.architecture(full_config(folder), WeightFiles(name, family.prefix))
    except KeyError as error:
        raise UsageError(
            f"--pretrained: {folder / 'config.json'} lacks {error}, which"
            f" {type(family).__name__} reads. Save the model again with transformers' save_pretrained."
        ) from error


def pretrained_hparams(
    name: str, overrides: Overrides = "", hparams_set: str | None = None
) -> HParams:
    """Creates the hparams for fine-tuning a published model, as --pretrained does.

    Give them to `create_experiment`, which then needs no model name. A new run starts from the
    model's weights and uses its tokenizer.

    Args:
        name: A folder, or a name on the Hugging Face Hub with an optional `@REVISION`.
        overrides: Changes to the result, such as `"learning_rate=3e-5,lora_rank=8"`.
        hparams_set: A registered set to use in place of the family's defaults.

    Returns:
        The set, with the model's sizes, and with its name as the hparam `pretrained_from`.

    Raises:
        UsageError: If the model cannot be found or read, or t2x lacks its architecture.
    """
    family = family_of(folder := hub.model_folder(name))
    if "vocab_size" in (config := full_config(folder)):  # This refuses before any large download.
        vocabulary.settings(folder, pretrained.load_tokenizer(folder))
    sizes, values = architecture(name), registry.hparams(family.hparams_set).values()
    values.update(family.defaults(config, HParams(**sizes)))
    if hparams_set:
        own = registry.hparams(hparams_set).values()
        # Every set has these keys, but few mean to choose them.
        values.update(
            {k: v for k, v in own.items() if k not in _OF_FINE_TUNING or v != DEFAULTS[k]}
        )
    values.update(sizes)
    given = {**values, **resolve(overrides, values, "hparam")}
    if given["lora_rank"] and not hparams_set:  # The updates start at zero, and need a higher rate.
        values["learning_rate"] = min(_LORA_RATE_FACTOR * values["learning_rate"], 1e-3)
    return HParams(**{**values, "pretrained_from": hub.canonical_name(name)}).parse(overrides)
