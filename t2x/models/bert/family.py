"""The families of BERT, RoBERTa and DistilBERT. MiniLM is a BERT."""

from typing import Any

from t2x import HParams, registry
from t2x.pretrained import (
    Config,
    Family,
    Weight,
    WeightFiles,
    activation_in,
    linear,
    norm,
    require_settings,
)


@registry.register_family("bert")
class BertFamily(Family):
    """BERT (Devlin et al. 2019). A subclass that differs only in its names sets these attributes.

    Attributes:
        class_prefix: What the names of its classes in transformers start with.
        pooler: The full name of the dense layer between the first token and the classifier.
        block: The name of the list of blocks, after `prefix`.
        qkv: In a block, the projections to queries, keys and values.
        attention_output: The projection after attention.
        attention_norm: The normalization after that.
        widen: The first layer of the feed-forward network.
        narrow: Its second layer.
        ffn_norm: The normalization after that.
    """

    model, hparams_set = "bert", "bert_base"
    class_prefix, prefix, pooler = "Bert", "bert", "bert.pooler.dense"
    block = "encoder.layer"
    qkv = ("attention.self.query", "attention.self.key", "attention.self.value")
    attention_output, attention_norm = "attention.output.dense", "attention.output.LayerNorm"
    widen, narrow, ffn_norm = "intermediate.dense", "output.dense", "output.LayerNorm"

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        require_settings(
            config, position_embedding_type="absolute", is_decoder=False, add_cross_attention=False
        )
        return {
            "vocab_size": config["vocab_size"],
            "hidden_size": config["hidden_size"],
            "filter_size": config["intermediate_size"],
            "num_heads": config["num_attention_heads"],
            "num_hidden_layers": config["num_hidden_layers"],
            "max_positions": config["max_position_embeddings"],
            "num_segments": config.get("type_vocab_size", 0),
            "norm_epsilon": config["layer_norm_eps"],
            "activation": activation_in(config, "hidden_act"),
            "first_position": 0,
            "pooler_activation": "tanh",
        }

    def defaults(self, config: Config, hparams: HParams) -> dict[str, float]:
        rate, heads = config.get("classifier_dropout"), ("classifier_dropout", "tagger_dropout")
        return {
            **({} if rate is None else dict.fromkeys(heads, rate)),
            "layer_prepostprocess_dropout": config["hidden_dropout_prob"],
            "attention_dropout": config["attention_probs_dropout_prob"],
            # This is 5e-5 for BERT-base. Larger models are unstable at that rate.
            "learning_rate": min(0.4608 / (hparams.hidden_size * hparams.num_hidden_layers), 2e-4),
        }

    def weights(self, hparams: HParams) -> list[Weight]:
        embeddings = f"{self.prefix}.embeddings"
        weights = [
            Weight("embedding", [f"{embeddings}.word_embeddings.weight"]),
            Weight("positions", [f"{embeddings}.position_embeddings.weight"]),
            Weight("segments", [f"{embeddings}.token_type_embeddings.weight"]),
            *norm("embedding_norm", f"{embeddings}.LayerNorm"),
            *linear("pooler", self.pooler, is_optional=True),
        ]
        for n in range(hparams.num_hidden_layers):
            ours, theirs = f"encoder/layer_{n}", f"{self.prefix}.{self.block}.{n}"
            weights += [
                *linear(f"{ours}/self/qkv", *(f"{theirs}.{name}" for name in self.qkv)),
                *linear(f"{ours}/self/output", f"{theirs}.{self.attention_output}"),
                *norm(f"{ours}/self/norm", f"{theirs}.{self.attention_norm}"),
                *linear(f"{ours}/ffn/widen", f"{theirs}.{self.widen}"),
                *linear(f"{ours}/ffn/narrow", f"{theirs}.{self.narrow}"),
                *norm(f"{ours}/ffn/norm", f"{theirs}.{self.ffn_norm}"),
            ]
        return weights

    def class_name(self, task: str) -> str:
        if task == "embedding":
            return f"{self.class_prefix}Model"
        return f"{self.class_prefix}For{'Token' if task == 'tagging' else 'Sequence'}Classification"

    def classifier(self, task: str) -> str:
        return "classifier"


@registry.register_family("roberta")
class RobertaFamily(BertFamily):
    """RoBERTa (Liu et al. 2019), whose positions count from one past the padding id."""

    class_prefix, prefix, pooler = "Roberta", "roberta", "classifier.dense"

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        return {**super().architecture(config, files), "first_position": self._first(config)}

    def max_length(self, config: Config) -> int:
        return super().max_length(config) - self._first(config)

    def _first(self, config: Config) -> int:
        return (1 if config["pad_token_id"] is None else config["pad_token_id"]) + 1

    def classifier(self, task: str) -> str:
        return "classifier" if task == "tagging" else "classifier.out_proj"


@registry.register_family("xlm-roberta")
class XlmRobertaFamily(RobertaFamily):
    """XLM-RoBERTa (Conneau et al. 2020), which differs from RoBERTa only in its tokenizer."""

    class_prefix = "XLMRoberta"


@registry.register_family("distilbert")
class DistilBertFamily(BertFamily):
    """DistilBERT (Sanh et al. 2019), which has no segment embeddings."""

    class_prefix, prefix, pooler = "DistilBert", "distilbert", "pre_classifier"
    block = "transformer.layer"
    qkv = ("attention.q_lin", "attention.k_lin", "attention.v_lin")
    attention_output, attention_norm = "attention.out_lin", "sa_layer_norm"
    widen, narrow, ffn_norm = "ffn.lin1", "ffn.lin2", "output_layer_norm"

    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        as_bert = {
            "hidden_size": config["dim"],
            "intermediate_size": config["hidden_dim"],
            "num_attention_heads": config["n_heads"],
            "num_hidden_layers": config["n_layers"],
            "hidden_act": activation_in(config, "activation"),
            "type_vocab_size": 0,
            "layer_norm_eps": 1e-12,
        }
        return {**super().architecture({**config, **as_bert}, files), "pooler_activation": "relu"}

    def defaults(self, config: Config, hparams: HParams) -> dict[str, float]:
        as_bert = {
            "hidden_dropout_prob": config["dropout"],
            "attention_probs_dropout_prob": config["attention_dropout"],
            "classifier_dropout": None,
        }
        rates = super().defaults({**config, **as_bert}, hparams)
        return {**rates, "classifier_dropout": config["seq_classif_dropout"]}
