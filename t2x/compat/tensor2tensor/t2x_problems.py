"""Describes one of t2x's own text problems to Tensor2Tensor's models."""

from tensor2tensor.data_generators import problem as t2t_problem
from tensor2tensor.data_generators import text_encoder
from tensor2tensor.layers.modalities import ModalityType
from tensor2tensor.utils import hparam

from t2x.data.problem import Problem
from t2x.errors import UsageError
from t2x.tasks.language_modeling import Text2SelfProblem


def described(problem: Problem) -> t2t_problem.Problem:
    """Returns a Tensor2Tensor problem that has the modalities and sizes of `problem`, but no data.

    Raises:
        UsageError: If the problem is not of text with Tensor2Tensor's ids for padding and the end.
    """
    description = problem.describe()
    special_ids = description.pad_id, description.eos_id
    if not hasattr(description, "vocab_size") or special_ids != (0, text_encoder.EOS_ID):
        raise UsageError(
            "Of t2x's problems, Tensor2Tensor's models read only text, with 0 as the id of padding"
            f" and 1 as the end of a sequence. Choose another --problem than {problem.name}."
        )
    features = dict.fromkeys(["inputs", "targets"], (ModalityType.SYMBOL, description.vocab_size))
    if isinstance(problem, Text2SelfProblem):
        del features["inputs"]
    elif hasattr(description, "num_classes"):
        features["targets"] = ModalityType.CLASS_LABEL, description.num_classes

    class Described(t2t_problem.Problem):
        name = problem.name

        def feature_encoders(self, data_dir: str | None) -> dict[str, text_encoder.TextEncoder]:
            return {name: text_encoder.TextEncoder() for name in features}

        def hparams(self, defaults: hparam.HParams, model_hparams: hparam.HParams) -> None:
            defaults.stop_at_eos = True
            defaults.modality = {name: modality for name, (modality, _) in features.items()}
            defaults.vocab_size = {name: size for name, (_, size) in features.items()}

    return Described()
