"""An LSTM language model (Zaremba et al. 2014; Jozefowicz et al. 2016)."""

from functools import partial
from types import MappingProxyType

import numpy as np
import tensorflow as tf

import t2x
from t2x import decoding, layers, registry


@registry.register_model
class LstmLm(t2x.Model):
    """Stacked LSTMs that carry their state between batches, trained by sampled softmax."""

    input_ranks = MappingProxyType({"previous": 2, "first": 1, "labels": 2})

    def build(self) -> None:
        hp = self.hparams
        output_size = hp.projection_size or hp.hidden_size
        self.width = hp.get("embedding_width") or output_size
        self.size = max(hp.vocab_size, self.description.vocab_size)
        shape, uniform = [self.size, self.width], tf.compat.v1.random_uniform_initializer(-0.1, 0.1)
        self.embedding = self.softmax = layers.variable("embedding", shape, uniform)
        if not hp.shared_embedding_and_softmax_weights:
            self.softmax = layers.variable("softmax_embedding", shape, uniform)
        # Starting from Zipf's law keeps the layers from saturating to learn word frequencies.
        zipf = tf.compat.v1.constant_initializer(-np.log(np.arange(self.size) + 2.0))
        self.bias = layers.variable("softmax_bias", [self.size], zipf)
        sizes = hp.hidden_size, hp.projection_size
        on_weights = partial(self.dropout, rate=hp.get("weight_dropout", 0))
        self.layers = [
            layers.LSTM(
                f"lstm_{n}", output_size if n else self.width, *sizes, weight_dropout=on_weights
            )
            for n in range(hp.num_hidden_layers)
        ]
        self.output = tf.identity
        if self.width != output_size:  # Narrow embeddings make the softmax and the updates cheap.
            self.output = layers.Dense("output", output_size, self.width, use_bias=False)

    def loss(
        self, features: dict[str, tf.Tensor], labels: tf.Tensor
    ) -> t2x.Mean | dict[str, t2x.Mean]:
        hp, vocab_size = self.hparams, self.description.vocab_size
        rows = labels.shape[0] or hp.batch_size // hp.sequence_length
        # Truncated backpropagation through time: a row starts from its state in the batch before.
        continues = tf.cast(~features["first"], tf.float32)[:, None]
        ids = tf.transpose(features["previous"])
        hidden = tf.nn.embedding_lookup(self.embedding, ids)
        if rate := hp.get("word_dropout"):  # A word is dropped wherever the batch has it.
            hidden *= tf.gather(self.dropout(tf.ones([vocab_size, 1]), rate), ids)
        dropout = partial(self.dropout, shared_axis=0 if hp.get("locked_dropout") else None)
        for n, lstm in enumerate(self.layers):
            state = layers.LSTMState(
                self.carried(f"cell_{n}", [rows, lstm.units]) * continues,
                self.carried(f"output_{n}", [rows, lstm.output_size]) * continues,
            )
            rate = hp.get("inner_dropout", hp.dropout) if n else hp.dropout
            hidden, state = lstm(dropout(hidden, rate), state, time_major=True)
            self.carry(f"cell_{n}", state.cell)
            self.carry(f"output_{n}", state.output)
        hidden = tf.reshape(self.output(dropout(hidden, hp.dropout)), [-1, self.width])
        labels = tf.reshape(tf.transpose(labels), [-1])
        if self.training and 0 < hp.num_sampled < self.size:
            return self.sampled_loss(hidden, labels)
        return layers.token_losses(
            hidden,
            self.softmax[:vocab_size],
            labels,
            pad_id=self.description.pad_id,
            bias=self.bias[:vocab_size],
            label_smoothing=hp.label_smoothing,
            training=self.training,
        )

    def sampled_loss(self, outputs: tf.Tensor, labels: tf.Tensor) -> t2x.Mean:
        """Returns the sampled softmax loss of `outputs` `[tokens, width]` for `labels` `[tokens]`."""
        return layers.sampled_softmax_loss(
            outputs,
            self.softmax,
            labels,
            pad_id=self.description.pad_id,
            bias=self.bias,
            num_sampled=self.hparams.num_sampled,
            seed=self.seed(),
        )

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        prompts, vocab_size = features["inputs"], self.description.vocab_size
        softmax_weights, bias = self.softmax[:vocab_size], self.bias[:vocab_size]

        def tokens_to_logits(
            ids: tf.Tensor, position: tf.Tensor, states: list[layers.LSTMState], memory: object
        ) -> tuple[tf.Tensor, list[layers.LSTMState]]:
            hidden, new_states = tf.gather(self.embedding, ids), []
            for lstm, state in zip(self.layers, states, strict=True):
                new_states.append(lstm.step(state, hidden))
                hidden = new_states[-1].output
            logits = tf.matmul(self.output(hidden), softmax_weights, transpose_b=True)
            return logits + bias, new_states

        states = [lstm.zeros(tf.shape(prompts)[0]) for lstm in self.layers]
        return decoding.continue_prompts(
            tokens_to_logits, states, prompts, self.decode_hparams, self.description, self.seed()
        )


@registry.register_hparams
def lstm_lm_small() -> t2x.HParams:
    """2 layers of 200."""
    return t2x.HParams(
        problem="languagemodel_toy",
        train_steps=300,
        hidden_size=200,
        projection_size=0,
        num_hidden_layers=2,
        vocab_size=0,
        shared_embedding_and_softmax_weights=True,
        num_sampled=1024,
        dropout=0.25,
        sequence_length=32,
        batch_size=1024,
        learning_rate=0.005,
        clip_grad_norm=1.0,
        ema_decay=0.998,
    )


@registry.register_hparams
def lstm_lm_medium() -> t2x.HParams:
    """One layer of 512 on embeddings of 256, with the kinds of dropout of Merity et al. (2018)."""
    hparams = lstm_lm_small()
    hparams.embedding_width, hparams.locked_dropout, hparams.inner_dropout = 256, True, 0.15
    hparams.weight_dropout, hparams.word_dropout = 0.15, 0.05
    return hparams.parse(
        "hidden_size=512,num_hidden_layers=1,dropout=0.3,optimizer=adamw,weight_decay=0.1,"
        "optimizer_adam_beta2=0.99,learning_rate_schedule=constant*warmup_and_decay,"
        "learning_rate_warmup_steps=100,learning_rate_decay_steps=15000,train_steps=15000"
    )


@registry.register_hparams
def lstm_lm_1b() -> t2x.HParams:
    """The One Billion Word shape: 2,048 units projected to 512, and 793,470 words."""
    return lstm_lm_small().parse(
        "hidden_size=2048,projection_size=512,num_hidden_layers=1,vocab_size=793470,"
        "shared_embedding_and_softmax_weights=false,num_sampled=8192,dropout=0.1,"
        "sequence_length=20,batch_size=2560,optimizer=adagrad,learning_rate=0.2,"
        "optimizer_adagrad_initial_accumulator=0.0025,train_steps=3000000,"
        "ema_decay=0.999,ema_variables=^lstm_"  # Averaging the tables would touch every row.
    )
