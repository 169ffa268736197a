"""Writes what a client needs to prepare an export's inputs, and to name its outputs."""

import shutil
from pathlib import Path

from t2x.data.vocab import pretrained, sentence_models
from t2x.export.exporter import TrainedModel
from t2x.pretrained import classifier
from t2x.system import storage


def write_text_files(trained: TrainedModel, folder: Path) -> None:
    """Writes the run's tokenizer, vocabulary or image settings, and `labels.json` if it has classes."""
    problem, assets = trained.problem, trained.problem.assets
    if names := trained.class_names:
        storage.write_json(folder / "labels.json", names)
    if not (source := pretrained.folder_in(assets)):
        for pattern in ("vocab*", "image.json", "colours.json") if assets else ():
            for file in Path(str(assets)).glob(pattern):
                folder.mkdir(exist_ok=True)
                shutil.copyfile(file, folder / file.name)
        return
    pretrained.copy_files(source, folder)
    fit_text_settings(trained, source, folder)
    if names and classifier.task_of(problem) in ("classification", "multi_label", "tagging"):
        config = {k: v for k, v in pretrained.read_config(folder).items() if k != "num_labels"}
        storage.write_json(folder / "config.json", config | classifier.config_entries(problem))
    if problem.text_vocabulary() and (tokenizer := pretrained.load_tokenizer(folder)).is_fast:
        # With these settings in tokenizer.json, the library tokenizers alone is enough.
        backend = tokenizer.backend_tokenizer
        backend.no_truncation()
        backend.no_padding()
        if limit := problem.input_limit(trained.hparams):
            backend.enable_truncation(limit)
        if tokenizer.pad_token:
            backend.enable_padding(pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token)
        backend.save(str(folder / "tokenizer.json"), pretty=False)


def fit_text_settings(trained: TrainedModel, source: Path, folder: Path) -> None:
    """Changes the copies of the published files where the run reads or ends a text in its own way."""
    problem, hparams = trained.problem, trained.hparams
    task, limit = classifier.task_of(problem), problem.input_limit(hparams)
    if task == "embedding":
        sentence_models.complete_export(folder, hparams.hidden_size, limit)
    else:
        for name in pretrained.SENTENCE_FILES:
            storage.remove(folder / Path(name).parts[0])
    if task == "tagging":
        pretrained.add_prefix_space(pretrained.load_tokenizer(source)).save_pretrained(folder)
    elif task == "chat":
        settings = {**pretrained.generation_config(source), "_from_model_config": False}
        settings["eos_token_id"] = problem.describe().end_ids
        storage.write_json(folder / "generation_config.json", settings)
    elif limit and task not in ("text_to_text", "language_modeling"):  # For `truncation=True`.
        settings = pretrained.read_config(source, "tokenizer_config.json")
        storage.write_json(folder / "tokenizer_config.json", settings | {"model_max_length": limit})
