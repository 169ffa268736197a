"""The sets of the starter recipes, and the rules that size them from the training data.

More data gets a larger model, larger batches and fewer epochs. The more often a model meets each
example, the more dropout it gets. docs/results.md names the data that the constants were fitted on.
"""

import math

import t2x
from t2x import registry

# The fewest training tokens for each width and number of layers.
_SIZES = {0: (128, 2), 200_000: (128, 3), 2_000_000: (256, 4), 20_000_000: (512, 6)}
_CHOSEN = (
    *("hidden_size", "filter_size", "num_heads", "num_hidden_layers", "batch_size", "precision"),
    *("train_steps", "layer_prepostprocess_dropout", "learning_rate", "weight_decay"),
    "learning_rate_decay_steps",
)


@registry.register_hparams
def transformer_auto() -> t2x.HParams:
    """transformer_fast, with its size, dropout and length of training chosen from the data."""
    return _sized("transformer_fast", "translation")


@registry.register_hparams
def transformer_encoder_auto() -> t2x.HParams:
    """transformer_encoder_fast, sized from the data in the same way."""
    return _sized("transformer_encoder_fast", "classification")


@registry.register_hparams
def transformer_lm_auto() -> t2x.HParams:
    """transformer_lm_fast, sized from the data in the same way."""
    return _sized("transformer_lm_fast", "language_modeling")


@registry.register_sizing
def translation(sizing: t2x.Sizing) -> None:
    """Sizes a Transformer that maps one text to another."""
    _choose_model(sizing, sizing.tokens)
    _choose_training(sizing, 28 * (40_000 / sizing.tokens) ** 0.33, dropout=(0.0, 0.07))
    _advise(sizing, 200_000, "google/flan-t5-small --problem=translate_text")


@registry.register_sizing
def classification(sizing: t2x.Sizing) -> None:
    """Sizes a Transformer encoder. A label tells it less than a translation would."""
    _choose_model(sizing, sizing.tokens / 10)
    epochs = 4500 / sizing.tokens**0.5
    _choose_training(sizing, epochs, dropout=(0.1, 0.07), rate=0.006, forgetting=0.12)
    _advise(sizing, 1_000_000, "sentence-transformers/all-MiniLM-L6-v2 --problem=classify_text")


@registry.register_sizing
def language_modeling(sizing: t2x.Sizing) -> None:
    """Sizes a Transformer language model."""
    _choose_model(sizing, sizing.tokens)
    _choose_training(sizing, 5000 / sizing.tokens**0.5, dropout=(0.0, 0.1))
    _advise(sizing, 1_000_000, "HuggingFaceTB/SmolLM2-135M --problem=languagemodel_text")


def _sized(base: str, rule: str) -> t2x.HParams:
    return t2x.HParams(
        **{
            **registry.hparams(base),
            **dict.fromkeys(_CHOSEN),
            "sizing": rule,
            # The rate ends above 0, so that a finished run can be trained further.
            "learning_rate_schedule": "constant*warmup_and_decay",
            "learning_rate_constant": None,
            "learning_rate_warmup_steps": 50,
            "learning_rate_decay_start": 0,
        }
    )


def _choose_model(sizing: t2x.Sizing, tokens: float) -> None:
    if not tokens:
        raise t2x.UsageError("This hparams set is for text. Choose another --problem or set.")
    width, layers = _SIZES[max(least for least in _SIZES if least <= tokens)]
    width = sizing.choose_shape("hidden_size", width)
    sizing.choose_shape("num_hidden_layers", layers)
    sizing.choose_shape("filter_size", 2 * width)
    sizing.choose_shape("num_heads", math.gcd(width // 2, 4 if width <= 256 else 8))


def _choose_training(
    sizing: t2x.Sizing,
    epochs: float,
    dropout: tuple[float, float],
    rate: float = 0.012,
    forgetting: float = 0.7,
) -> None:
    """Chooses the batch, the length and the regularization.

    Args:
        sizing: What to choose with.
        epochs: The length of training, before it is limited to between 4 and 100.
        dropout: Its rate for up to three epochs, and how much that grows with their logarithm.
        rate: The learning rate of a short run.
        forgetting: Weight decay shrinks the weights by `exp(-forgetting)` in an epoch at that rate.
    """
    tokens_in_a_batch = 2 ** round(math.log2(4 * sizing.tokens**0.5))
    sizing.choose("batch_size", min(max(tokens_in_a_batch, 512), 4096))
    steps, epochs = sizing.choose_length(min(max(epochs, 4), 100), least_steps=300)
    dropped = dropout[0] + dropout[1] * math.log(max(epochs / 3, 1))
    sizing.choose("layer_prepostprocess_dropout", min(round(dropped, 2), 0.3))
    rate = sizing.choose("learning_rate", rate * (670 / max(steps, 670)) ** 0.2)
    sizing.choose("weight_decay", min(max(forgetting * epochs / steps / (rate or 1), 0.05), 2.0))
    sizing.choose("learning_rate_decay_steps", steps)
    sizing.choose_precision()


def _advise(sizing: t2x.Sizing, enough_tokens: int, example: str) -> None:
    if sizing.tokens < enough_tokens:
        sizing.advice = (
            f"{sizing.tokens:,} tokens are few to learn a language from. A published model that"
            f" knows it will probably do better. In place of --gin_file, try --pretrained={example}"
        )
