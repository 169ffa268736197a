"""What a problem and a model tell each other: the problem's sizes and the model's predictions."""

import types
from typing import Any

from t2x.errors import UsageError

# The special ids of the vocabularies that t2x learns. Other code asks the vocabulary for them.
PAD, EOS, UNKNOWN = 0, 1, 2


class _NotDescribed(UsageError, AttributeError):
    """An `AttributeError` too, so that `hasattr` and `getattr` with a default work."""


class Description(types.SimpleNamespace):
    """What a model needs to know about a problem, such as `vocab_size` or `num_classes`.

    It takes any keyword arguments, which become its attributes. Reading one that the problem did
    not give raises `UsageError`, except for the four below, which have defaults. A text problem
    also gives its `task`, unless that is to predict one class: "text_to_text", "language_modeling",
    "chat", "regression", "multi_label", "tagging" or "embedding".

    Attributes:
        pad_id: The id that fills a batch's shorter sequences. 0 by default.
        eos_id: The id that ends a sequence. 1 by default.
        bos_id: The id that a decoder starts from. 0 by default.
        unk_id: The id of an unknown token. 2 by default.
    """

    pad_id = PAD
    eos_id = EOS
    bos_id = PAD
    unk_id = UNKNOWN

    def __getattr__(self, name: str) -> Any:
        raise _NotDescribed(
            f"The model needs the problem's {name}, but this problem describes"
            f" {', '.join(vars(self)) or 'nothing'}. Choose a --problem of the model's kind, or"
            " return it from the problem's describe()."
        )


def named_outputs(prediction: Any) -> dict[str, Any]:
    """Returns a model's prediction as a dict. A bare tensor or array goes under `outputs`.

    Raises:
        UsageError: If the prediction is a dict without `outputs`.
    """
    prediction = prediction if isinstance(prediction, dict) else {"outputs": prediction}
    if "outputs" not in prediction:
        raise UsageError(
            f"The model predicts {sorted(prediction)}, but this problem reads its ids from"
            " 'outputs'. Name them so."
        )
    return prediction
