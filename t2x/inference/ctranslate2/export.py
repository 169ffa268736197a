"""Writes a run as a folder that CTranslate2 loads."""

import shutil
from pathlib import Path

from t2x import registry
from t2x.data.vocab.vocabulary import Vocabulary
from t2x.errors import UsageError
from t2x.inference.ctranslate2.families import CONVERTERS
from t2x.inference.ctranslate2.stacks import Spec, specs
from t2x.modeling.model_fn import BaseModelFn
from t2x.pretrained import classifier
from t2x.run_dir.checkpoints import Checkpoint
from t2x.system import ownership, storage, url_secrets
from t2x.training.merged_weights import merged_weights


def export(model_fn: BaseModelFn, checkpoint: Checkpoint, target: Path, int8: bool) -> None:
    """Writes the model, the run's assets, and any classifier's last layer as `classifier.json`.

    Raises:
        UsageError: If the model is not one of the built-in ones that CTranslate2 can run, or the
            problem has no t2x vocabulary.
    """
    problem, hparams = model_fn.problem, model_fn.hparams
    # A subclass is refused too, because it may compute something else with the same weights.
    names = [name for name in CONVERTERS if registry.MODELS.built_in(name) is model_fn.model]
    vocabulary = problem.text_vocabulary() if names and problem.assets else None
    if not (vocabulary and problem.assets):
        raise UsageError(
            f"--format=ctranslate2 needs one of t2x's own models {', '.join(CONVERTERS)}, trained on"
            " a t2x text problem. Export this run with --format=saved_model."
        )
    weights = merged_weights(checkpoint, hparams)
    spec = CONVERTERS[names[0]](weights, hparams, vocabulary)
    _add_vocabulary(spec, vocabulary, len(weights["embedding"]))
    spec.config.layer_norm_epsilon = hparams.norm_epsilon
    spec.validate()
    spec.optimize("int8" if int8 else "float32")
    with ownership.writing(target, "--export_dir") as partial:
        partial.mkdir()
        spec.save(str(partial))
        shutil.copytree(problem.assets, partial / "assets", copy_function=url_secrets.copy_file)
        if classifier.KERNEL in weights:
            kernel, bias = weights[classifier.KERNEL], weights[classifier.BIAS]
            weight, bias = classifier.tensors("", kernel, bias, problem).values()
            layer = {"weight": weight.tolist(), "bias": bias.tolist()}
            storage.write_json(
                partial / "classifier.json", {**layer, "labels": classifier.labels(problem)}
            )


def _add_vocabulary(spec: Spec, vocabulary: Vocabulary, size: int) -> None:
    tokens = list(vocabulary.tokens[:size])
    config, end = spec.config, tokens[vocabulary.eos_id]
    config.eos_token = config.bos_token = end
    config.unk_token = end if vocabulary.unk_id is None else tokens[vocabulary.unk_id]
    if isinstance(spec, specs().TransformerSpec):
        config.bos_token = config.decoder_start_token = tokens[vocabulary.bos_id]
        config.add_source_eos = True
        spec.register_source_vocabulary(tokens)
        spec.register_target_vocabulary(tokens)
    else:
        spec.register_vocabulary(tokens)
