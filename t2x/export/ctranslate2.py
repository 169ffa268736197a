"""Writes a run as a folder that CTranslate2 loads."""

import shutil
from pathlib import Path

from t2x import registry
from t2x.data.types import Options
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.errors import UsageError
from t2x.export.ctranslate2_stacks import Spec, specs
from t2x.export.exporter import Exporter, TrainedModel
from t2x.pretrained import classifier
from t2x.system import storage, url_secrets


@registry.register_exporter("ctranslate2")
class CTranslate2(Exporter):
    """A folder for CTranslate2, with the run's assets and any classifier's last layer."""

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
