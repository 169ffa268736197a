"""Runs a published model as it is, without a run directory."""

import tempfile
import weakref
from pathlib import Path

from t2x import estimator, registry
from t2x.config.hparams import over_defaults
from t2x.config.options import Settings
from t2x.data.record_problem import RecordProblem
from t2x.data.vocab import pretrained
from t2x.errors import UsageError
from t2x.inference.inference_session import InferenceSession
from t2x.modeling.create import model_fn_class
from t2x.modeling.model_fn import BaseModelFn
from t2x.pretrained import published
from t2x.pretrained.loading import load_weights
from t2x.system import storage
from t2x.system.console import log
from t2x.tasks.lookup import make_problem

_PROBLEMS = {
    "TokenClassification": "tag_text",
    "ImageClassification": "classify_images",
    "ConditionalGeneration": "translate_text",
}


def published_model_fn(settings: Settings) -> BaseModelFn:
    """Returns the model that `settings.run.pretrained` names, with a problem that suits its head."""
    estimator.install()
    run, name = settings.run, str(settings.run.pretrained)
    model_name = run.model or published.model_name(name)
    source = published.folder_for(name, model_name)
    hparams = published.pretrained_hparams(name, run.hparams, run.hparams_set)
    problem = make_problem(run.problem or _usual_problem(name, source), settings.data)
    problem.assets = Path(tempfile.mkdtemp(prefix="t2x-published-"))
    weakref.finalize(problem, storage.remove, problem.assets)
    if isinstance(problem, RecordProblem):
        problem.composition.encoder.adopt_published(source, problem.assets)
    published.check_is_used(problem)
    log.info(f"Running {name} as it is, with the problem {problem.name}.")
    kind = model_fn_class(model := registry.model(model_name))
    # Unless a model asks for another search, transformers is greedy.
    defaults = {"beam_size": 1, **problem.decode_defaults()}
    decoding = kind.parse_decode_hparams(over_defaults(defaults, settings.decode.decode_hparams))
    return kind(model, hparams.freeze(), problem, 0, decoding)


def load_published(inference: InferenceSession, model_fn: BaseModelFn) -> None:
    """Gives a session's variables the published weights."""
    inference.initialize(lambda: load_weights(model_fn.hparams, model_fn.problem, is_whole=True))


def _usual_problem(name: str, folder: Path) -> str:
    config, labels = pretrained.full_config(folder), pretrained.class_names(folder)
    kind = "".join(config.get("architectures") or ())
    if kind.endswith("SequenceClassification"):
        is_reranker = any(key.startswith(("sbert_ce", "sentence_transformers")) for key in config)
        texts = "pairs" if is_reranker or "entailment" in map(str.lower, labels) else "text"
        if config.get("problem_type") == "multi_label_classification":
            return "multilabel_text"
        return f"{'classify' if labels[1:] else 'regress'}_{texts}"
    if kind.endswith(("CausalLM", "LMHeadModel")):
        return "chat" if pretrained.load_tokenizer(folder).chat_template else "languagemodel_text"
    for ending, problem in _PROBLEMS.items():
        if kind.endswith(ending):
            return problem
    if (folder / "modules.json").exists() or (kind.endswith("Model") and "vocab_size" in config):
        return "embed_text"
    raise UsageError(
        f"{name} is a {kind or 'model without a named architecture'}, which has no head that t2x can"
        " predict with. Fine-tune it with t2x-trainer, or name a --problem such as embed_text."
    )
