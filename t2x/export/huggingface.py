"""Writes a run as a folder that Hugging Face's transformers loads."""

from pathlib import Path

import numpy as np

from t2x import registry
from t2x.data.problem import Problem
from t2x.data.vocab import pretrained
from t2x.errors import UsageError, require
from t2x.export import agreement, torch_runtime
from t2x.export.exporter import Exporter, TrainedModel
from t2x.export.text_files import fit_text_settings
from t2x.inference.decoder import Decoder
from t2x.pretrained import classifier, published
from t2x.pretrained.family import Family
from t2x.pretrained.loading import load_weights
from t2x.system import storage


@registry.register_exporter("huggingface")
class HuggingFace(Exporter):
    """A folder for transformers or sentence-transformers, of a --pretrained run. LoRA is merged in."""

    def write(self, trained: TrainedModel, folder: Path) -> None:
        problem, hparams = trained.problem, trained.hparams
        (family, source), task = family_of_run(trained, "huggingface"), classifier.task_of(problem)
        config = {**pretrained.read_config(source), "architectures": [family.class_name(task)]}
        config.update(dict.fromkeys(config.keys() & {"dtype", "torch_dtype"}, "float32"))
        config.update(family.exported_settings)
        values = trained.weights()
        if tensors := take_classifier(values, family, problem):
            config.pop("num_labels", None)
            config.update(classifier.config_entries(problem))
        for weight in family.weights(hparams):
            if weight.variable in values:
                tensors.update(weight.split(values.pop(weight.variable)))
        if values:
            raise UsageError(
                f"The run has the weights {', '.join(list(values)[:5])}, which"
                f" {family.class_name(task)} has no place for. Export it with --format=saved_model."
            )
        pretrained.copy_files(source, folder)
        fit_text_settings(trained, source, folder)
        storage.write_json(folder / "config.json", config)
        save_file = require("safetensors.numpy", "pretrained").save_file
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    @property
    def runtime(self) -> str:  # type: ignore[override]
        return "transformers" if torch_runtime.is_installed() else "t2x, since PyTorch is missing,"

    def compare(self, trained: TrainedModel, folder: Path) -> agreement.Pairs:
        if torch_runtime.is_installed():
            family, _ = family_of_run(trained, "huggingface")
            yield from torch_runtime.compare(trained, torch_runtime.load(trained, family, folder))
            return
        exported = trained.hparams.copy().parse({"pretrained_from": str(folder)})
        decoder = Decoder(trained.model_fn, trained.config)
        with (inference := decoder.inference).session:
            inference.initialize(lambda: load_weights(exported, trained.problem))
            for batch, expected in trained.sample_predictions():
                with inference.running() as run:
                    found = run(inference.spec.predictions, decoder.feeds(batch))
                yield from ((v, found[k]) for k, v in expected.items() if v.dtype.kind == "f")


def family_of_run(trained: TrainedModel, format_name: str) -> tuple[Family, Path]:
    """Returns the family of the model that a run started from, and the run's copy of its files."""
    source = pretrained.folder_in(trained.problem.assets)
    if not (source and trained.hparams.pretrained_from):
        raise UsageError(
            f"--format={format_name} needs a run that started from --pretrained. Export this one with"
            " --format=saved_model."
        )
    return published.family_of(source), source


def take_classifier(
    values: dict[str, np.ndarray], family: Family, problem: Problem
) -> dict[str, np.ndarray]:
    """Removes any classifier's last layer from a run's weights, and returns it as tensors."""
    if not (
        (layer := family.classifier(classifier.task_of(problem))) and classifier.KERNEL in values
    ):
        return {}
    kernel, bias = values.pop(classifier.KERNEL), values.pop(classifier.BIAS)
    return classifier.tensors(layer, kernel, bias, problem)
