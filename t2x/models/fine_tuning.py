"""The hparams that all models for published weights share, and a range to sweep them over."""

import t2x
from t2x import registry


@registry.register_hparams
def fine_tuning() -> t2x.HParams:
    """The training settings that the sets of all published models start from."""
    return t2x.HParams(
        vocab_size=0,  # The size of the problem's vocabulary.
        train_steps=0,
        fine_tuning_epochs=4.0,
        batch_unit="examples",
        batch_size=16,
        max_batch_tokens=2048,
        max_length=512,
        learning_rate_schedule="constant*warmup_and_decay",
        learning_rate_warmup_steps=200,
        learning_rate_decay_steps=0,  # The length of `fine_tuning_epochs`.
        clip_grad_norm=1.0,
        layer_prepostprocess_dropout=0.1,
        attention_dropout=0.1,
    )


def dropout_rate(hparams: t2x.HParams, name: str) -> float:
    """Returns a rate that follows `layer_prepostprocess_dropout` unless it is set."""
    rate = hparams.get(name)
    return hparams.layer_prepostprocess_dropout if rate is None else rate


@registry.register_ranged_hparams
def fine_tuning_range(rhp: t2x.RangedHParams) -> None:
    """The learning rate and the batch size, for --pretrained."""
    rhp.set_float("learning_rate", 1e-5, 1e-3, scale=rhp.LOG_SCALE)
    rhp.set_discrete("batch_size", [8, 16, 32])
