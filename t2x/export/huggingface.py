"""Writes a run as a folder that Hugging Face's transformers loads."""

from pathlib import Path

from t2x import registry
from t2x.data.vocab import pretrained as tokenizer_files
from t2x.errors import UsageError, require
from t2x.export.exporter import Exporter, TrainedModel
from t2x.pretrained import classifier, published
from t2x.system import storage


@registry.register_exporter("huggingface")
class HuggingFace(Exporter):
    """A folder for transformers, of a --pretrained run. LoRA's updates are merged in."""

    def write(self, trained: TrainedModel, folder: Path) -> None:
        problem, hparams = trained.problem, trained.hparams
        source = tokenizer_files.folder_in(problem.assets)
        if not (source and hparams.pretrained_from):
            raise UsageError(
                "--format=huggingface needs a run that started from --pretrained. Export this one with"
                " --format=saved_model."
            )
        family, task = published.family_of(source), classifier.task_of(problem)
        values, tensors = trained.weights(), {}
        config = {**tokenizer_files.read_config(source), "architectures": [family.class_name(task)]}
        config.update(dict.fromkeys(config.keys() & {"dtype", "torch_dtype"}, "float32"))
        for weight in family.weights(hparams):
            if weight.variable in values:
                tensors.update(weight.split(values.pop(weight.variable)))
        if (layer := family.classifier(task)) and classifier.KERNEL in values:
            kernel, bias = values.pop(classifier.KERNEL), values.pop(classifier.BIAS)
            tensors.update(classifier.tensors(layer, kernel, bias, problem))
            config.pop("num_labels", None)
            config.update(classifier.config_entries(problem))
        if values:
            raise UsageError(
                f"The run has the weights {', '.join(list(values)[:5])}, which"
                f" {family.class_name(task)} has no place for. Export it with --format=saved_model."
            )
        save_file = require("safetensors.numpy", "pretrained").save_file
        tokenizer_files.copy_files(source, folder)
        storage.write_json(folder / "config.json", config)
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
