"""Runs an export for transformers or PEFT in those libraries, which need PyTorch."""

import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

from t2x.data.vocab import pretrained
from t2x.export import agreement
from t2x.export.exporter import TrainedModel
from t2x.pretrained import classifier
from t2x.pretrained.family import Family


def is_installed(*libraries: str) -> bool:
    """Returns whether PyTorch and some other libraries can be imported."""
    return all(map(importlib.util.find_spec, ["torch", *libraries]))


def load(trained: TrainedModel, family: Family, folder: Path, **config: object) -> Any:
    """Loads a folder in float32, with the class that suits the run's task."""
    library = pretrained.transformers()
    library.logging.disable_progress_bar()
    kind = getattr(library, family.class_name(classifier.task_of(trained.problem)))
    options = {
        "dtype": "float32",
        "trust_remote_code": False,
        "ignore_mismatched_sizes": bool(config),
    }
    return kind.from_pretrained(folder, **options, **config).eval()


def compare(trained: TrainedModel, model: Any) -> agreement.Pairs:
    """Compares a model of transformers with the run."""
    torch = importlib.import_module("torch")

    @torch.no_grad()
    def encode(inputs: dict[str, np.ndarray]) -> np.ndarray:
        given = {k: torch.tensor(v) for k, v in inputs.items() if k != "token_type_ids" or v.any()}
        return model(**given)[0].numpy()

    @torch.no_grad()
    def score(read: list[int], written: list[int]) -> float:
        ids, labels = read, written
        if not model.config.is_encoder_decoder:
            prompt = read[:-1] or read
            ids, labels = prompt + written, [-100] * len(prompt) + written
        loss = model(input_ids=torch.tensor([ids]), labels=torch.tensor([labels])).loss
        return -loss.item() * len(written)

    if classifier.task_of(trained.problem) in agreement.GENERATING:
        return agreement.compare_generator(trained, score)
    return agreement.compare_encoder(trained, encode)
