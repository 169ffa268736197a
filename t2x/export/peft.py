"""Writes the LoRA updates of a run as an adapter for Hugging Face's PEFT."""

import re
from pathlib import Path

import numpy as np

from t2x import registry
from t2x.errors import UsageError, require
from t2x.export import agreement, torch_runtime
from t2x.export.exporter import Exporter, NoCheck, TrainedModel
from t2x.export.huggingface import family_of_run, take_classifier
from t2x.pretrained import classifier, hub
from t2x.pretrained.family import Family, Weight
from t2x.pretrained.weight_files import WeightFiles
from t2x.system import storage

_TASK_TYPES = {
    "CausalLM|LMHead": "CAUSAL_LM",
    "ConditionalGeneration": "SEQ_2_SEQ_LM",
    "SequenceClassification": "SEQ_CLS",
    "TokenClassification": "TOKEN_CLS",
    "Model$": "FEATURE_EXTRACTION",
}


@registry.register_exporter("peft")
class Peft(Exporter):
    """An adapter for PEFT, of a --pretrained run with LoRA: its updates and its head."""

    runtime = "PEFT"

    def write(self, trained: TrainedModel, folder: Path) -> None:
        hparams, (family, _) = trained.hparams, family_of_run(trained, "peft")
        values, task = trained.weights(merges_lora=False), classifier.task_of(trained.problem)
        if not hparams.lora_rank:
            raise UsageError("--format=peft needs a run with lora_rank. Use --format=huggingface.")
        weights = [each for each in family.weights(hparams) if each.variable in values]
        _check_base(trained, family, [each for each in weights if not each.is_optional], values)
        updates: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        whole = take_classifier(values, family, trained.problem)
        for weight in weights:
            value, layer = values.pop(weight.variable), weight.variable.removesuffix("/kernel")
            if weight.is_optional:
                whole.update(weight.split(value))
            elif f"{layer}/lora_a" in values:
                down, up = values.pop(f"{layer}/lora_a"), values.pop(f"{layer}/lora_b")
                # Projections that t2x fuses share the first factor.
                for name, part in weight.split(up).items():
                    modules = family.modules(name.removesuffix(".weight"))
                    rows = np.split(part if weight.is_transposed else part.T, len(modules))
                    updates |= {m: (down.T, each) for m, each in zip(modules, rows, strict=True)}
                is_transposed = weight.is_transposed
        if values:
            raise UsageError(
                f"The run has the weights {', '.join(list(values)[:5])}, which an adapter has no place"
                " for. Export it with --format=saved_model."
            )
        if task == "embedding":  # Its class is the base model, whose names have no prefix.
            updates = {name.removeprefix(f"{family.prefix}."): v for name, v in updates.items()}
        tensors = {
            f"{module}.lora_{letter}.weight": factor
            for module, factors in updates.items()
            for letter, factor in zip("AB", factors, strict=True)
        }
        require("safetensors.numpy", "pretrained").save_file(
            {
                f"base_model.model.{k}": np.ascontiguousarray(v)
                for k, v in (tensors | whole).items()
            },
            folder / "adapter_model.safetensors",
            {"format": "pt"},
        )
        kinds = (v for k, v in _TASK_TYPES.items() if re.search(k, family.class_name(task)))
        heads = {re.sub(r"(?<=^classifier)\..*|\.(weight|bias)$", "", name) for name in whole}
        config = {
            "peft_type": "LORA",
            "task_type": next(kinds, None),
            "base_model_name_or_path": hparams.pretrained_from.partition("@")[0],
            "revision": hparams.pretrained_from.partition("@")[2] or None,
            "r": hparams.lora_rank,
            "lora_alpha": hparams.lora_alpha,
            "target_modules": list(updates),
            "modules_to_save": sorted(heads) or None,
            "fan_in_fan_out": not is_transposed,
            "inference_mode": True,
        }
        storage.write_json(folder / "adapter_config.json", config)
        if whole:
            storage.write_json(folder / "labels.json", classifier.labels(trained.problem))

    def compare(self, trained: TrainedModel, folder: Path) -> agreement.Pairs:
        if not torch_runtime.is_installed("peft"):
            raise NoCheck("that needs torch and peft, which are not installed")
        (family, _), labels = (
            family_of_run(trained, "peft"),
            storage.read_json(folder / "labels.json"),
        )
        source = hub.model_folder(trained.hparams.pretrained_from)
        base = torch_runtime.load(
            trained, family, source, **{"num_labels": len(labels)} if labels else {}
        )
        model = require("peft", "pretrained").PeftModel.from_pretrained(base, folder).eval()
        return torch_runtime.compare(trained, model)


def _check_base(
    trained: TrainedModel, family: Family, weights: list[Weight], values: dict[str, np.ndarray]
) -> None:
    """Refuses a run whose other weights are not the published ones, which an adapter leaves out."""
    checkpoint, hparams = trained.checkpoint, trained.hparams
    first, own = checkpoint.base(), checkpoint.own_names()
    notes = first.notes() if first else {}
    is_cold = notes.get("initial") and not notes["recipe"]["the warm start"]
    doubtful = [each for each in weights if not is_cold or each.variable in own]
    files = WeightFiles(hparams.pretrained_from, family.prefix)
    for weight in doubtful:
        if not np.array_equal(values[weight.variable], weight.read(files)):
            raise UsageError(
                f"The run's {weight.variable} is not that of {hparams.pretrained_from}, because of a"
                " warm start or frozen_variables, so an adapter would give other results. Use"
                " --format=huggingface."
            )
