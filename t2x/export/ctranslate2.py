"""Writes a run as a folder that CTranslate2 loads."""

import shutil
from pathlib import Path

import numpy as np

from t2x import registry
from t2x.data.types import Options
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.errors import UsageError, require
from t2x.export import agreement
from t2x.export.ctranslate2_stacks import Spec, specs
from t2x.export.exporter import Exporter, TrainedModel
from t2x.pretrained import classifier
from t2x.system import storage, url_secrets


@registry.register_exporter("ctranslate2")
class CTranslate2(Exporter):
    """A folder for CTranslate2, with the run's assets and any classifier's last layer."""

    runtime = "CTranslate2"

    def default_options(self) -> Options:
        return {"int8": False}

    def write(self, trained: TrainedModel, folder: Path) -> None:
        problem, known = trained.problem, registry.CTRANSLATE2.names()
        # A subclass is refused too, because it may compute something else with the same weights.
        names = [name for name in known if registry.MODELS.built_in(name) is trained.model]
        vocabulary = problem.text_vocabulary() if names and problem.assets else None
        if not (vocabulary and problem.assets):
            raise UsageError(
                f"--format=ctranslate2 needs one of t2x's own models {', '.join(known)}, trained on"
                " a t2x text problem. Export this run with --format=saved_model."
            )
        weights = trained.weights()
        spec = registry.CTRANSLATE2[names[0]](weights, trained.hparams, vocabulary)
        _add_vocabulary(spec, vocabulary, len(weights["embedding"]))
        if isinstance(spec, specs().TransformerSpec):  # A published tokenizer adds the end itself.
            spec.config.add_source_eos = not trained.hparams.pretrained_from
        spec.config.layer_norm_epsilon = trained.hparams.norm_epsilon
        spec.validate()
        spec.optimize("int8" if self.options.int8 else "float32")
        spec.save(str(folder))
        shutil.copytree(problem.assets, folder / "assets", copy_function=url_secrets.copy_file)
        if classifier.KERNEL in weights:
            kernel, bias = weights[classifier.KERNEL], weights[classifier.BIAS]
            weight, bias = classifier.tensors("", kernel, bias, problem).values()
            layer = {
                "weight": weight.tolist(),
                "bias": bias.tolist(),
                "labels": classifier.labels(problem),
            }
            storage.write_json(folder / "classifier.json", layer)

    def compare(self, trained: TrainedModel, folder: Path) -> agreement.Pairs:
        library, vocabulary = (
            require("ctranslate2", "ctranslate2"),
            trained.problem.text_vocabulary(),
        )
        assert vocabulary
        is_published, path = bool(trained.hparams.pretrained_from), str(folder)

        def tokens(ids: list[int]) -> list[list[str]]:
            return [[vocabulary.tokens[n] for n in ids]]

        def translated(read: list[int], written: list[int]) -> float:
            texts = tokens(read if is_published else read[:-1]), tokens(written[:-1])
            return sum(model.score_batch(*texts, max_input_length=0)[0].log_probs)

        def continued(read: list[int], written: list[int]) -> float:
            prompt = (read[:-1] or read) if is_published else [vocabulary.eos_id, *read[:-1]]
            (result,) = model.score_batch(tokens(prompt + written), max_input_length=0)
            return sum(result.log_probs[-len(written) :])

        def encoded(inputs: dict[str, np.ndarray]) -> np.ndarray:
            segments = inputs["token_type_ids"].tolist() if trained.hparams.num_segments else None
            result = model.forward_batch(inputs["input_ids"].tolist(), token_type_ids=segments)
            pooled = result.pooler_output
            hidden = np.array(result.last_hidden_state if pooled is None else pooled)
            layer = storage.read_json(folder / "classifier.json")
            return hidden @ np.transpose(layer["weight"]) + layer["bias"] if layer else hidden

        if classifier.task_of(trained.problem) not in agreement.GENERATING:
            model = library.Encoder(path)
            return agreement.compare_encoder(trained, encoded)
        has_source = (folder / "shared_vocabulary.json").exists()
        model = (library.Translator if has_source else library.Generator)(path)
        return agreement.compare_generator(trained, translated if has_source else continued)


def _add_vocabulary(spec: Spec, vocabulary: Vocabulary, size: int) -> None:
    tokens = list(vocabulary.tokens[:size])
    config, end = spec.config, tokens[vocabulary.eos_id]
    config.eos_token = config.bos_token = end
    config.unk_token = end if vocabulary.unk_id is None else tokens[vocabulary.unk_id]
    if isinstance(spec, specs().TransformerSpec):
        config.bos_token = config.decoder_start_token = tokens[vocabulary.bos_id]
        spec.register_source_vocabulary(tokens)
        spec.register_target_vocabulary(tokens)
    else:
        spec.register_vocabulary(tokens)
