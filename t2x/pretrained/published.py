"""Chooses the family, the t2x model and the hparams for a published model."""

from pathlib import Path
from typing import Any

from t2x import registry
from t2x.config.hparams import DEFAULTS, HParams
from t2x.config.overrides import Overrides
from t2x.data.vocab.pretrained import read_config
from t2x.errors import UsageError
from t2x.pretrained import hub
from t2x.pretrained.family import Family
from t2x.pretrained.weight_files import WeightFiles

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
        raise UsageError("--pretrained: the model is quantized. Give its unquantized original.")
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


def architecture(family: Family, files: WeightFiles) -> dict[str, Any]:
    """Returns the hparams that a published model's weights depend on."""
    try:
        return family.architecture(read_config(files.folder), files)
    except KeyError as error:
        raise UsageError(
            f"--pretrained: {files.folder / 'config.json'} lacks {error}, which"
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
    family = family_of(hub.model_folder(name))  # This refuses before any large download.
    folder = hub.model_folder(name, with_weights=True)
    sizes = architecture(family, WeightFiles(folder, family.prefix))
    values = registry.hparams(family.hparams_set).values()
    values.update(family.defaults(read_config(folder), HParams(**sizes)))
    if hparams_set:
        own = registry.hparams(hparams_set).values()
        # Every set has these keys, but few mean to choose them.
        values.update(
            {k: v for k, v in own.items() if k not in _OF_FINE_TUNING or v != DEFAULTS[k]}
        )
    values.update(sizes)
    return HParams(**{**values, "pretrained_from": hub.canonical_name(name)}).parse(overrides)
