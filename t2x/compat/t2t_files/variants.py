"""Tensor2Tensor's hparams that t2x's Transformer lacks: its variants, and its older schedules."""

from collections.abc import Mapping

import tensorflow as tf

from t2x.config.hparams import HParams
from t2x.errors import UsageError

_STANDARD: dict[str, object] = {
    "activation_dtype": "float32",
    "attention_key_channels": 0,
    "attention_value_channels": 0,
    "attention_variables_3d": False,
    "causal_decoder_self_attention": True,
    "ffn_layer": "dense_relu_dense",
    "grad_noise_scale": 0.0,
    "hard_attention_k": 0,
    "layer_postprocess_sequence": "da",
    "layer_preprocess_sequence": "n",
    "learning_rate_minimum": None,
    "max_input_seq_length": 0,
    "max_target_seq_length": 0,
    "min_length": 0,
    "multiply_embedding_mode": "sqrt_depth",
    "norm_type": "layer",
    "num_area_layers": 0,
    "optimizer_multistep_accumulate_steps": 0,
    "pos": "timing",
    "prepend_mode": "none",
    "proximity_bias": False,
    "sampling_method": "argmax",
    "scheduled_sampling_prob": 0.0,
    "self_attention_type": "dot_product",
    "shared_embedding_and_softmax_weights": True,
    "split_targets_chunk_length": 0,
    "split_to_length": 0,
    "symbol_dropout": 0.0,
    "unidirectional_encoder": False,
    "use_fixed_batch_size": False,
    "use_target_space_embedding": True,
    "vocab_divisor": 1,
    "weight_dtype": "float32",
    "weight_noise": 0.0,
}


def refuse_other_variants(hparams: Mapping[str, object]) -> None:
    """Checks that the hparams ask for the standard Transformer, which is the one that t2x computes."""
    other = [
        f"{name}={hparams[name]!r} (only {value!r})"
        for name, value in _STANDARD.items()
        if hparams.get(name) not in (None, value)
    ]
    if other:
        raise UsageError(
            f"t2x's Transformer does not support Tensor2Tensor's {', '.join(other)}. Run"
            " the model with the tensor2tensor package."
        )


def legacy_rate(step: tf.Tensor, hparams: HParams) -> tf.Tensor:
    """Follows Tensor2Tensor's older scheme "noam" or "none", and includes learning_rate."""
    scheme, warmup = (
        hparams.get("learning_rate_decay_scheme", "noam"),
        max(hparams.learning_rate_warmup_steps, 1),
    )
    if scheme not in ("noam", "none"):
        raise UsageError(
            f"learning_rate_decay_scheme={scheme!r} is not supported. Set learning_rate_schedule to"
            " a product such as constant*step_decay."
        )
    if scheme == "noam":
        shape = (
            5000
            * hparams.hidden_size**-0.5
            * tf.minimum((step + 1) / warmup**1.5, (step + 1) ** -0.5)
        )
    else:
        shape = 0.01 ** tf.maximum(1 - step / warmup, 0.0)
    return shape * hparams.learning_rate * (0.002 if "adam" in hparams.optimizer.lower() else 1)
