"""Tiny models and problems, registered as a user's are. Real processes load this as --usr_dir."""

import os
import time

import numpy as np
import tensorflow as tf

import t2x
from t2x import registry

v1 = tf.compat.v1
BUILDS = []  # The mode of each graph built.
SEEN = []  # The ids of each training batch.


def points(split, count):
    x = np.random.default_rng(len(split)).normal(size=(count, 3)).astype("float32")
    return {"x": x, "id": np.arange(count)}, x @ np.float32([1, -2, 3])


@registry.register_problem
class Points(t2x.Problem):
    """A plane through the origin."""

    def default_options(self):
        return {"train": 100, "eval": 37, "test": 5, "generator": False}

    def examples(self, split, hparams):
        features, labels = points(split, self.options[split])
        examples = tf.data.Dataset.from_tensor_slices((features, labels))
        if not self.options.generator:
            return examples
        rows = [({k: v[n] for k, v in features.items()}, y) for n, y in enumerate(labels)]
        return tf.data.Dataset.from_generator(lambda: rows, output_signature=examples.element_spec)


@registry.register_hparams
def toy():
    """For the toys."""
    return t2x.HParams(
        problem="points",
        batch_size=10,
        learning_rate=0.02,
        train_steps=20,
        hidden_size=8,
        dropout=0.0,
        nan_at=0,
        sleep=0.0,
        scores=[0.0],
    )


@registry.register_hparams
def transformer_toy():
    return registry.hparams("transformer_tiny").parse(
        "num_hidden_layers=1,hidden_size=16,filter_size=16,num_heads=2,batch_size=256,"
        "learning_rate_warmup_steps=2,train_steps=4"
    )


@registry.register_problem
class Reversed(t2x.Text2TextProblem):
    """Words spelled backwards."""

    vocab_type = "character"
    examples_per_shard = 40

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        rng = np.random.default_rng(len(dataset_split))
        for _ in range(120 if dataset_split == "train" else 12):
            word = "".join(rng.choice(list("abcde"), rng.integers(1, 9)))
            yield {"inputs": word, "targets": word[::-1]}


@registry.register_hparams
def bigram_toy():
    return t2x.HParams(problem="reversed", batch_size=256, learning_rate=0.02, train_steps=4)


@registry.register_model
class Bigram(t2x.Model):
    """Predicts a token from the one before it and the mean of the input."""

    def build(self):
        self.table = t2x.layers.variable("table", [self.description.vocab_size, 8])

    def encode(self, features):
        return tf.reduce_mean(tf.gather(self.table, features["inputs"]), 1)

    def loss(self, features, labels):
        before = tf.gather(self.table, tf.pad(labels[:, :-1], [[0, 0], [1, 0]]))
        hidden = tf.reshape(before + self.encode(features)[:, None], [-1, 8])
        return t2x.layers.token_losses(hidden, self.table, labels, pad_id=0, training=self.training)

    def predict(self, features):
        def tokens_to_logits(ids, position, source, memory):
            hidden = tf.gather(self.table, ids) + source
            return tf.matmul(hidden, self.table, transpose_b=True), source

        source, inputs = self.encode(features), features["inputs"]
        return t2x.decoding.decode(
            tokens_to_logits, source, inputs, self.decode_hparams, self.description, self.seed()
        )


def _watch(ids, sleep):
    SEEN.append(ids.tolist())
    if path := os.environ.get("TOY_IDS"):
        with open(path, "a") as file:
            print(*ids, file=file)
    time.sleep(float(os.environ.get("TOY_SLEEP", sleep)))
    return np.float32(0)


@registry.register_model
class Net(t2x.Model):
    """One hidden layer."""

    def build(self):
        BUILDS.append(self.mode)
        self.hidden = tf.keras.layers.Dense(self.hparams.hidden_size, "tanh", name="hidden")
        self.out = tf.keras.layers.Dense(1, name="out")

    def predict(self, features):
        return self.out(self.dropout(self.hidden(features["x"]), self.hparams.dropout))[:, 0]

    def loss(self, features, labels):
        error, step = self.predict(features) - labels, v1.train.get_global_step()
        if self.training:
            watched = tf.numpy_function(_watch, [features["id"], self.hparams.sleep], tf.float32)
            error += tf.ensure_shape(watched, [])
            if self.hparams.nan_at:
                error *= tf.where(tf.equal(step + 1, self.hparams.nan_at), np.nan, 1.0)
        scores = self.hparams.scores  # A scripted metric: its n-th value at step 10 n.
        scripted = tf.gather(scores, tf.clip_by_value(step // 10 - 1, 0, len(scores) - 1))
        return {"loss": error**2, "error": scripted, "accuracy": scripted}


@registry.register_model
def plain(features, labels, mode, params):
    """An Estimator model_fn."""
    BUILDS.append(mode)
    hidden = v1.layers.dense(features["x"], params.hidden_size, tf.tanh)
    output = v1.layers.dense(hidden, 1)[:, 0]
    if mode == t2x.estimator.ModeKeys.PREDICT:
        return t2x.estimator.EstimatorSpec(mode, predictions={"y": output})
    loss = v1.losses.mean_squared_error(labels, output)
    if mode == t2x.estimator.ModeKeys.EVAL:
        metrics = {"mae": v1.metrics.mean_absolute_error(labels, output)}
        return t2x.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    optimizer = v1.train.AdamOptimizer(params["learning_rate"])
    train_op = optimizer.minimize(v1.losses.get_total_loss(), v1.train.get_global_step())
    return t2x.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


@registry.register_model
class Tables(t2x.Model):
    """A large embedding, and a worker-local copy of a small weight."""

    def loss(self, features, labels):
        table = v1.get_variable("embedding", [40_000, 8])
        scale = self.local_copy(v1.get_variable("scale", [8], initializer=v1.ones_initializer()))
        rows = tf.nn.embedding_lookup(table, features["id"] * 397)
        return (tf.reduce_sum(rows * scale, 1) - tf.cast(features["id"] % 2, tf.float32)) ** 2


@registry.register_model
class Bag(t2x.Model):
    """Adds up the logits of a text's tokens, and of its padding too."""

    def build(self):
        shape = [self.description.vocab_size, self.description.num_classes]
        self.table = tf.Variable(tf.random.normal(shape, stddev=0.1), name="table")

    def logits(self, features):
        return tf.reduce_sum(tf.gather(self.table, features["inputs"]), 1)

    def loss(self, features, labels):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, self.logits(features))

    def predict(self, features):
        return t2x.layers.class_predictions(self.logits(features))


@registry.register_ranged_hparams
def toy_rates(rhp):
    rhp.set_discrete("learning_rate", [-1.0, 0.001, 0.05])


@registry.register_ranged_hparams
def toy_scores(rhp):
    rhp.set_categorical("scores", [[2.0], [1.0], [5.0]])
