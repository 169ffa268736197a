"""Wide and deep learning for tables (Cheng et al. 2016)."""

import itertools

import tensorflow as tf

import t2x
from t2x import layers, registry


@registry.register_model
class WideDeep(t2x.Model):
    """Adds the outputs of a linear model and of a feed-forward network on a table's columns.

    Each value becomes an id: a category, or the bucket of a number. The wide part has a weight for
    each id and for each cross of ids. The deep part reads the ids' embeddings and the standardized
    numbers. All columns share two tables, of which a step reads and updates only some rows.

    With the hparam `embeds_numbers`, a number adds a `NumberEmbedding` to both parts. It then has an
    id only if it is one of its column's `common_numbers`, and `number_dropout` hides that at times.
    """

    def build(self) -> None:
        hp, self.columns = self.hparams, self.description.columns
        self.is_regression = not hasattr(self.description, "num_classes")
        outputs = 1 if self.is_regression else self.description.num_classes
        self.crosses = [self.crossed_columns(cross) for cross in hp.crosses]
        self.numeric = [column for column in self.columns if column.is_numeric]
        self.embedded = self.numeric if hp.get("embeds_numbers") else []
        self.sizes = [
            len(each.common_numbers) + 1 if each in self.embedded else each.num_ids
            for each in self.columns
        ]
        self.num_ids = sum(self.sizes)
        zeros = tf.compat.v1.zeros_initializer()
        # On a cluster, t2x divides a large variable with "embedding" in its name among the servers.
        wide_shape = [self.num_ids + len(self.crosses) * hp.cross_buckets, outputs]
        self.wide = layers.variable("wide/embedding", wide_shape, zeros)
        small = tf.compat.v1.random_normal_initializer(0, 0.01)
        self.deep = layers.variable("deep/embedding", [self.num_ids, hp.embedding_size], small)
        if knots := [column.knots for column in self.embedded]:
            self.wide_numbers = layers.NumberEmbedding("wide/numbers", knots, outputs, zeros)
            self.deep_numbers = layers.NumberEmbedding("deep/numbers", knots, hp.embedding_size)
        width, self.hidden = len(self.columns) * hp.embedding_size + len(self.numeric), []
        for n, size in enumerate(hp.hidden_sizes):
            self.hidden.append(layers.Dense(f"deep/hidden_{n}", width, size))
            width = size
        self.output = layers.Dense("output", width + len(self.numeric), outputs, initializer=zeros)

    def crossed_columns(self, cross: str) -> list[int]:
        """Returns the indices of the columns in a cross such as `"education*occupation"`."""
        names, wanted = [column.name for column in self.columns], cross.split("*")
        if unknown := [name for name in wanted if name.strip() not in names]:
            raise t2x.UsageError(
                f"The hparam crosses names {unknown[0]!r}, which is not a feature. Choose from"
                f" {', '.join(names)}."
            )
        return [names.index(name.strip()) for name in wanted]

    def logits(self, features: dict[str, tf.Tensor]) -> tf.Tensor:
        """Returns `[batch, num_classes]`, or for regression the standardized label, `[batch, 1]`."""
        hp, ids, start = self.hparams, [], 0
        buckets = [column.ids(features[column.name]) for column in self.columns]
        for column, own, size in zip(self.columns, buckets, self.sizes, strict=True):
            ids.append(
                start
                + (column.common_ids(features[column.name]) if column in self.embedded else own)
            )
            start += size
        crossed, starts = [], list(itertools.accumulate(self.sizes, initial=0))
        for cross in self.crosses:
            joined = tf.strings.join(
                [tf.strings.as_string(starts[n] + buckets[n]) for n in cross], " "
            )
            crossed.append(start + tf.strings.to_hash_bucket_fast(joined, hp.cross_buckets))
            start += hp.cross_buckets
        numbers = [c.standardized(features[c.name])[:, None] for c in self.numeric]

        weights = tf.nn.embedding_lookup(self.wide, tf.stack(ids + crossed, 1))
        vectors = tf.nn.embedding_lookup(self.deep, tf.stack(ids, 1))
        if self.embedded:
            weights, vectors = self._with_numbers(features, weights, vectors)
        vectors = tf.reshape(vectors, [-1, len(ids) * hp.embedding_size])
        hidden = tf.concat([self.dropout(vectors, hp.dropout), *numbers], 1)
        for layer in self.hidden:
            hidden = self.dropout(tf.nn.relu(layer(hidden)), hp.dropout)
        return tf.reduce_sum(weights, 1) + self.output(tf.concat([hidden, *numbers], 1))

    def _with_numbers(
        self, features: dict[str, tf.Tensor], weights: tf.Tensor, vectors: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Adds the numbers' embeddings to the wide and the deep part's rows for each column."""
        values = tf.stack([features[column.name] for column in self.embedded], 1)
        places = [n for n, column in enumerate(self.columns) if column.is_numeric]
        # A number's own row learns more slowly than its curve, so it is left with the exceptions.
        share = self.dropout(tf.fill(tf.shape(values), 0.25), self.hparams.number_dropout)[
            ..., None
        ]

        def added(rows: tf.Tensor, curves: layers.NumberEmbedding) -> tf.Tensor:
            others = tf.constant([n for n in range(rows.shape[1]) if n not in places], tf.int32)
            numeric = tf.gather(rows, places, axis=1) * share + curves(values)
            return tf.concat([numeric, tf.gather(rows, others, axis=1)], 1)

        return added(weights, self.wide_numbers), added(vectors, self.deep_numbers)

    def loss(self, features: dict[str, tf.Tensor], labels: tf.Tensor) -> dict[str, tf.Tensor]:
        logits = self.logits(features)
        if not self.is_regression:
            return layers.class_losses(logits, labels, self.hparams.label_smoothing)
        label = self.description.label
        return {"loss": tf.square(logits[:, 0] - (labels - label.mean) / label.deviation)}

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        logits = self.logits(features)
        if not self.is_regression:
            return layers.class_predictions(logits)
        label = self.description.label
        return {"outputs": logits[:, 0] * label.deviation + label.mean}


@registry.register_hparams
def wide_deep_base() -> t2x.HParams:
    """Embeddings of size 8 and hidden layers of 128 and 64 units."""
    return t2x.HParams(
        problem="classify_customers",
        train_steps=2000,
        batch_size=128,
        embedding_size=8,
        hidden_sizes=[128, 64],
        dropout=0.2,
        crosses=[],
        cross_buckets=10_000,
        # Adagrad changes only the rows that a batch uses. Adam would change all of them.
        optimizer="adagrad",
        optimizer_adagrad_initial_accumulator=0.01,
        learning_rate=0.03,
    )


@registry.register_hparams
def wide_deep_big() -> t2x.HParams:
    """Embeddings of size 32 and hidden layers of 512, 256 and 128 units, for millions of rows."""
    hparams = wide_deep_base()
    hparams.train_steps, hparams.batch_size = 50_000, 512
    hparams.embedding_size, hparams.hidden_sizes, hparams.dropout = 32, [512, 256, 128], 0.1
    return hparams


@registry.register_hparams
def wide_deep_auto() -> t2x.HParams:
    """Embeddings of numbers, two hidden layers of 256 units and AdamW, for as long as the data needs."""
    hparams = wide_deep_base().parse(
        "embedding_size=16,hidden_sizes=[256,256],dropout=0.1,optimizer=adamw,learning_rate=0.003,"
        "learning_rate_schedule=constant*warmup_and_decay,learning_rate_warmup_steps=50,ema_decay=0.99,"
        "sizing=table,train_steps=None,batch_size=None,weight_decay=None,learning_rate_decay_steps=None"
    )
    hparams.embeds_numbers, hparams.number_dropout = True, 0.4
    return hparams


@registry.register_sizing
def table(sizing: t2x.Sizing) -> None:
    """Gives a larger table larger batches and fewer epochs."""
    rows = sizing.examples
    sizing.choose("batch_size", 256 if rows < 200_000 else 1024)
    steps, _ = sizing.choose_length(max(12 * (30_000 / rows) ** 0.25, 3), least_steps=1000)
    sizing.choose("learning_rate_decay_steps", steps)
    sizing.choose("weight_decay", 0.3 * min(1500 / steps, 1.0))


@registry.register_ranged_hparams
def wide_deep_range(rhp: t2x.RangedHParams) -> None:
    """The learning rate, the dropout and the embedding size."""
    rhp.set_float("learning_rate", 0.005, 0.2, scale=rhp.LOG_SCALE)
    rhp.set_float("dropout", 0.0, 0.5)
    rhp.set_discrete("embedding_size", [4, 8, 16])
