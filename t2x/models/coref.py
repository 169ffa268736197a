"""End-to-end coreference by span ranking (Lee et al. 2017), with coarse-to-fine pruning (2018)."""

from types import MappingProxyType
from typing import NamedTuple

import tensorflow as tf

import t2x
from t2x import layers, registry
from t2x.models import Bert

_IMPOSSIBLE = -1e9  # The score of a span or a pair that must not be chosen.
_DISTANCE_BUCKETS = 10  # Distances 0 to 4 have one each, and longer ones one per power of two.
_PAIR_FEATURES = _DISTANCE_BUCKETS * 4  # With whether the first words, and the last, are equal.
_MOST_SENTENCES, _MOST_QUOTES = 3, 5  # More of them between two spans count as so many.
_LAYOUTS = (_MOST_SENTENCES + 2) * (_MOST_QUOTES + 1)
_QUOTES = '"', "``", "''", "“", "”", "„", "«", "»", "「", "」"
_BYTE_SIZE = 16
_TOKEN_FEATURES = ("words", "characters", "vectors", "forms", "sentences", "pieces")
# A longer document is resolved in windows of so many words, which overlap. Chains run through them.
_WINDOW, _OVERLAP = 4096, 1024


class Ranking(NamedTuple):
    """The scores for one document. A span's index is `start * max_span_width + end - start`.

    Attributes:
        mention_logits: The mention score of every span, `[tokens * max_span_width]`.
        kept: The indices of the spans that survive pruning, `[spans]`, in the order of the text.
        antecedents: Each kept span's candidates, `[spans, candidates]`, as indices into `kept`.
        scores: `[spans, 1 + candidates]`. The first column is the dummy antecedent, and always 0.
    """

    mention_logits: tf.Tensor
    kept: tf.Tensor
    antecedents: tf.Tensor
    scores: tf.Tensor


@registry.register_model
class Coref(Bert):
    """Scores every short span, keeps the likeliest, and picks an antecedent for each.

    With --pretrained, a published encoder of BERT's kind takes the place of the word embeddings.
    """

    input_ranks = MappingProxyType(
        {"words": 2, "characters": 3, "vectors": 3, "forms": 2, "sentences": 2, "labels": 3}
    )

    def build(self) -> None:
        hp, size = self.hparams, self.hparams.ffnn_size
        if hp.batch_size != 1:
            raise t2x.UsageError(
                "coref takes batch_size=1. Use gradient_accumulation_steps for more."
            )
        normal = tf.compat.v1.random_normal_initializer(0, 0.1)

        # Token representations: word embeddings, a character CNN and a bidirectional LSTM.
        word_size, units = hp.embedding_size, hp.get("lstm_size") or hp.hidden_size
        if not hp.pretrained_from:
            table_shape = [self.description.vocab_size, word_size]
            self.word_table = layers.variable("word_embedding", table_shape, normal)
        elif "segment_length" in hp:
            self.build_encoder()
            word_size = hp.hidden_size
        else:
            raise t2x.UsageError("With --pretrained, coref needs --hparams_set=coref_auto.")
        self.byte_table = layers.variable("byte_table", [256, _BYTE_SIZE])
        self.spelling = layers.Dense("spelling", 3 * _BYTE_SIZE, hp.character_filters)
        token_size = word_size + hp.character_filters + self.description.vector_size
        self.lstms = [layers.LSTM(name, token_size, units) for name in ("forward", "backward")]

        # Span representations and mention scores.
        self.head_weight = layers.Dense("span/head_weight", 2 * units, 1)
        self.ends = layers.Dense("span/ends", 2 * units, size, fused=2)
        self.head_word = layers.Dense("span/head", token_size, size, use_bias=False)
        self.widths = layers.variable("span/widths", [hp.max_span_width, size], normal)
        self.mention = layers.Dense("mention", size, 1)

        # Antecedent scores.
        self.roles = layers.Dense("pair/roles", size, size, fused=4)
        self.likeness = layers.Dense("pair/likeness", size, size, use_bias=False)
        self.relations = layers.variable("pair/relations", [_PAIR_FEATURES, size], normal)
        self.priors = layers.variable("pair/priors", [_PAIR_FEATURES], tf.zeros_initializer())
        self.pair = layers.Dense("pair/score", size, 1)
        if hp.get("layout_features"):  # A row is a prior, and then an input of the fine score.
            self.layouts = layers.variable("pair/layouts", [_LAYOUTS, 1 + size], normal)

    def read(self, document: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns a document's token embeddings and the BiLSTM's outputs, each with a row a token."""
        hp, words = self.hparams, document["words"]
        if hp.pretrained_from:
            word_vectors = self.read_pieces(document["pieces"])
        else:
            is_kept = self.dropout(tf.ones_like(words, tf.float32), hp.word_dropout) > 0
            words = tf.where(is_kept, words, self.description.unk_id)
            word_vectors = tf.nn.embedding_lookup(self.word_table, words)
        characters = tf.gather(self.byte_table, tf.cast(document["characters"], tf.int32))
        trigrams = tf.concat([characters[:, :-2], characters[:, 1:-1], characters[:, 2:]], 2)
        embeddings = [
            word_vectors,
            tf.nn.relu(tf.reduce_max(self.spelling(trigrams), 1)),
            tf.cast(document["vectors"], tf.float32),
        ]
        tokens = self.dropout(tf.concat(embeddings, 1), hp.dropout)

        # The LSTMs read segments of `stretch` tokens as a batch, which keeps their products large.
        length = tf.size(words)
        padded = tf.pad(tokens, [[0, -length % hp.stretch], [0, 0]])
        segments = tf.transpose(tf.reshape(padded, [-1, hp.stretch, tokens.shape[1]]), [1, 0, 2])
        forward, _ = self.lstms[0](segments, time_major=True)
        backward, _ = self.lstms[1](tf.reverse(segments, [0]), time_major=True)
        context = tf.transpose(tf.concat([forward, tf.reverse(backward, [0])], 2), [1, 0, 2])
        context = tf.reshape(context, [-1, 2 * self.lstms[0].units])[:length]
        return tokens, self.dropout(context, hp.dropout)

    def read_pieces(self, pieces: tf.Tensor) -> tf.Tensor:
        """Returns a vector for each word, from the published encoder's ids for it, `[words, pieces]`.

        The encoder reads equal segments of at most `segment_length` ids as a batch.
        """
        description, is_piece = self.description, pieces >= 0
        ids, counts = pieces[is_piece], tf.reduce_sum(tf.cast(is_piece, tf.int32), 1)
        (start_id,), size = description.start_ids, tf.size(ids)
        room = min(
            self.hparams.segment_length, self.hparams.max_positions - self.hparams.first_position
        )
        segments = -(-size // (room - 2))
        ids = tf.pad(ids, [[0, -size % segments]], constant_values=description.pad_id)
        ids = tf.pad(tf.reshape(ids, [segments, -1]), [[0, 0], [1, 0]], constant_values=start_id)
        ids = tf.pad(ids, [[0, 0], [0, 1]], constant_values=description.eos_id)
        hidden = tf.reshape(self.encode({"inputs": ids})[:, 1:-1], [-1, self.hparams.hidden_size])
        ends = tf.cumsum(counts)
        return (tf.gather(hidden, ends - counts) + tf.gather(hidden, ends - 1)) / 2

    def rank(self, document: dict[str, tf.Tensor]) -> Ranking:
        """Scores the mentions of one document without padding, and then their antecedents."""
        hp, sentences = self.hparams, document["sentences"]
        tokens, context = self.read(document)
        length, max_width = tf.shape(tokens)[0], hp.max_span_width
        ends = tf.range(length)[:, None] + tf.range(max_width)
        in_document, ends = ends < length, tf.minimum(ends, length - 1)
        is_valid = in_document & tf.equal(tf.gather(sentences, ends), sentences[:, None])

        # A span is represented by its first and last token, its width, and attention over its tokens.
        head_scores = tf.gather(self.head_weight(context)[:, 0], ends)[:, None, :]
        attention = tf.nn.softmax(head_scores + layers.causal_bias(max_width))
        heads = tf.matmul(attention, tf.gather(self.head_word(tokens), ends))
        first, last = tf.split(self.ends(context), 2, 1)
        spans = first[:, None] + tf.gather(last, ends) + heads + self.widths
        spans = tf.nn.relu(tf.reshape(spans, [-1, hp.ffnn_size]))
        logits = tf.where(tf.reshape(is_valid, [-1]), self.mention(spans)[:, 0], _IMPOSSIBLE)

        # Only the spans with the highest mention scores are kept.
        count = tf.cast(tf.math.ceil(tf.cast(length, tf.float32) * hp.spans_per_word), tf.int32)
        kept = tf.sort(tf.math.top_k(logits, tf.minimum(count, tf.size(logits))).indices)
        spans = self.dropout(tf.gather(spans, kept), hp.dropout)
        mention_scores = tf.math.log_sigmoid(tf.gather(logits, kept))
        as_anaphor, as_antecedent, key, query = tf.split(self.roles(spans), 4, 1)
        starts, ends = kept // max_width, tf.gather(tf.reshape(ends, [-1]), kept)
        pair_features, is_earlier = self.relate(document["forms"], starts, ends)
        tables = [(pair_features, self.priors, self.relations)]
        if hp.get("layout_features"):
            layouts = _layouts(document, starts, ends)
            tables.append((layouts, self.layouts[:, 0], self.layouts[:, 1:]))

        # The coarse score is bilinear, and picks each span's candidate antecedents.
        coarse = tf.matmul(query, key, transpose_b=True) * hp.ffnn_size**-0.5
        for ids, priors, _ in tables:
            coarse += tf.gather(priors, ids)
        coarse = tf.where(
            is_earlier, coarse + mention_scores[:, None] + mention_scores, _IMPOSSIBLE
        )
        coarse, antecedents = tf.math.top_k(coarse, tf.minimum(hp.max_antecedents, tf.size(kept)))

        # The fine score is a feed-forward network on each remaining pair.
        products = tf.reshape(key[:, None] * tf.gather(key, antecedents), [-1, hp.ffnn_size])
        pairs = as_anaphor[:, None] + tf.gather(as_antecedent, antecedents)
        for ids, _, vectors in tables:
            pairs += tf.gather(vectors, tf.gather(ids, antecedents, batch_dims=1))
        hidden = tf.nn.relu(tf.reshape(pairs, [-1, hp.ffnn_size]) + self.likeness(products))
        scores = coarse + tf.reshape(self.pair(hidden), tf.shape(coarse))
        return Ranking(logits, kept, antecedents, tf.pad(scores, [[0, 0], [1, 0]]))

    def relate(
        self, forms: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Computes the features of each pair of spans.

        Args:
            forms: An id for each token's word, `[tokens]`.
            starts: The first token of each span, `[spans]`, in the order of the text.
            ends: The last token of each span, `[spans]`.

        Returns:
            Two tensors of shape `[spans, spans]`. The first is an id for the pair's distance bucket
            and for whether their first words and their last words are equal. The second says whether
            the column's span comes before the row's.
        """
        distance = tf.range(tf.size(starts))[:, None] - tf.range(tf.size(starts))
        log2 = tf.cast(tf.math.log(tf.cast(tf.maximum(distance, 1), tf.float32)) * 1.443, tf.int32)
        ids = tf.clip_by_value(
            tf.where(distance <= 4, distance, log2 + 3), 0, _DISTANCE_BUCKETS - 1
        )
        for words in (tf.gather(forms, starts), tf.gather(forms, ends)):
            ids = 2 * ids + tf.cast(tf.equal(words[:, None], words), tf.int32)
        return ids, distance > 0

    def loss(self, features: dict[str, tf.Tensor], labels: tf.Tensor) -> dict[str, t2x.Mean]:
        hp, max_width = self.hparams, self.hparams.max_span_width
        offset, length = 0, _count_words(features["words"])
        if self.training:  # A long document gives a different excerpt each time.
            num_offsets = tf.maximum(length - hp.max_training_tokens, 0) + 1
            offset = tf.random.stateless_uniform([], self.seed(), 0, num_offsets, tf.int32)
            length = tf.minimum(length, hp.max_training_tokens)
        excerpt = {name: each[0, offset : offset + length] for name, each in _of_tokens(features)}
        ranking = self.rank(excerpt)

        # Each span gets the number of its gold cluster, or 0 if it is no mention.
        starts, ends, clusters = tf.unstack(labels[0] - [offset, offset, 0], 3, 1)
        is_reachable = (
            (starts >= 0) & (ends < length) & (ends - starts < max_width) & (clusters > 0)
        )
        indices = tf.where(is_reachable, starts * max_width + ends - starts, -1)
        gold = tf.maximum(tf.math.unsorted_segment_max(clusters, indices, length * max_width), 0)
        is_mention = (gold > 0) & (ranking.mention_logits > _IMPOSSIBLE)
        mention_loss = tf.nn.sigmoid_cross_entropy_with_logits(
            tf.cast(is_mention, tf.float32), ranking.mention_logits
        )

        # The antecedent loss is the negative marginal log-likelihood of all gold antecedents.
        gold = tf.gather(gold, ranking.kept)
        is_gold = (
            tf.equal(tf.gather(gold, ranking.antecedents), gold[:, None])
            & (gold[:, None] > 0)
            & (ranking.scores[:, 1:] > _IMPOSSIBLE / 2)
        )
        is_gold = tf.concat([~tf.reduce_any(is_gold, 1, keepdims=True), is_gold], 1)
        gold_scores = tf.where(is_gold, ranking.scores, _IMPOSSIBLE)
        antecedent_loss = tf.reduce_logsumexp(ranking.scores, 1) - tf.reduce_logsumexp(
            gold_scores, 1
        )

        total = tf.reduce_sum(antecedent_loss) + hp.mention_loss_weight * tf.reduce_sum(
            mention_loss
        )
        recall = t2x.Mean(gold > 0, is_reachable if self.training else clusters > 0)
        return {"loss": t2x.Mean(total, length), "mention_recall": recall}

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Returns rows of start, end and cluster for each document. Cluster 0 marks an unused row."""
        max_width = self.hparams.max_span_width
        spans = tf.range(tf.shape(features["words"])[1] * max_width)

        @tf.autograph.experimental.do_not_convert
        def resolve(document: dict[str, tf.Tensor]) -> tf.Tensor:
            root, logits = self._links(document, spans)
            for _ in range(20):  # Each round doubles how far a chain of antecedents is followed.
                root = tf.gather(root, root)
            is_mention = tf.gather(tf.math.bincount(root), root) > 1
            if self.description.has_singletons:
                is_mention |= logits > 0
            starts = spans // max_width
            return tf.stack(
                [starts, starts + spans % max_width, tf.where(is_mention, root + 1, 0)], 1
            )

        documents = dict(_of_tokens(features))
        documents["characters"] = tf.cast(documents["characters"], tf.int32)  # For a GPU's lists.
        outputs = tf.map_fn(
            resolve,
            documents,
            parallel_iterations=1,
            fn_output_signature=tf.int32,
            infer_shape=False,
        )
        return {"outputs": outputs}

    def _links(
        self, document: dict[str, tf.Tensor], spans: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each span's antecedent or else itself, and its mention logit if it was kept."""
        max_width, length = self.hparams.max_span_width, _count_words(document["words"])

        def add_window(done: tf.Tensor, parents: tf.Tensor, logits: tf.Tensor) -> tuple:
            first = tf.maximum(done - _OVERLAP, 0)
            end = tf.minimum(first + _WINDOW, length)
            ranking = self.rank({name: values[first:end] for name, values in document.items()})
            kept = ranking.kept + first * max_width
            choices = tf.concat([kept[:, None], tf.gather(kept, ranking.antecedents)], 1)
            chosen = tf.gather(choices, tf.argmax(ranking.scores, 1), batch_dims=1)
            own_logits = tf.gather(ranking.mention_logits, ranking.kept)
            # The next window takes the spans that might reach past this one.
            end = tf.where(end < length, end - max_width, end)
            is_new = (done * max_width <= kept) & (kept < end * max_width)
            places = kept[is_new][:, None]
            return (
                end,
                tf.tensor_scatter_nd_update(parents, places, chosen[is_new]),
                tf.tensor_scatter_nd_update(logits, places, own_logits[is_new]),
            )

        start = (0, spans, tf.zeros_like(spans, tf.float32))
        return tf.while_loop(
            lambda done, *_: done < length, add_window, start, parallel_iterations=1
        )[1:]


def _layouts(document: dict[str, tf.Tensor], starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Returns an id for what lies between each span and each earlier one, `[spans, spans]`.

    It tells whether they overlap, and counts the sentence ends and the quotation marks, which show
    whether an "I" may have another speaker.
    """
    marks = [[*mark.encode().ljust(4, b"\0")] for mark in _QUOTES]
    is_mark = tf.equal(tf.cast(document["characters"][:, None, :4], tf.int32), marks)
    quotes = tf.cumsum(tf.cast(tf.reduce_any(tf.reduce_all(is_mark, 2), 1), tf.int32))

    def between(counts: tf.Tensor, most: int) -> tf.Tensor:
        counts = tf.gather(counts, starts)
        return tf.clip_by_value(counts[:, None] - counts, 0, most)

    apart = 1 + between(document["sentences"], _MOST_SENTENCES)
    apart = tf.where(starts[:, None] <= ends, 0, apart)
    return apart * (_MOST_QUOTES + 1) + between(quotes, _MOST_QUOTES)


def _of_tokens(features: dict[str, tf.Tensor]) -> list[tuple[str, tf.Tensor]]:
    return [(name, features[name]) for name in _TOKEN_FEATURES if name in features]


def _count_words(words: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(words > 0, tf.int32))


@registry.register_hparams
def coref_small() -> t2x.HParams:
    """A BiLSTM of 128 each way, spans of up to 10 words and 40 antecedents."""
    return t2x.HParams(
        problem="coref_toy",
        train_steps=300,
        batch_size=1,
        embedding_size=100,
        character_filters=50,
        hidden_size=128,
        ffnn_size=128,
        stretch=64,
        max_span_width=10,
        spans_per_word=0.25,
        max_antecedents=40,
        max_training_tokens=768,
        mention_loss_weight=1.0,
        dropout=0.3,
        word_dropout=0.1,
        learning_rate=0.002,
        clip_grad_norm=1.0,
        ema_decay=0.995,
    )


@registry.register_hparams
def coref_auto() -> t2x.HParams:
    """coref_small for as long as the data needs, with features of the text between two spans."""
    hparams = coref_small()
    hparams.sizing, hparams.lstm_size, hparams.segment_length = "coreference", 128, 192
    hparams.layout_features = True
    chosen = ["train_steps", "learning_rate", "learning_rate_schedule", "learning_rate_decay_steps"]
    chosen += ["max_span_width", "max_training_tokens", "ffnn_size", "variable_groups", "ema_decay"]
    return t2x.HParams(**{**hparams, **dict.fromkeys(chosen)})


@registry.register_sizing
def coreference(sizing: t2x.Sizing) -> None:
    """Trains a coreference model for eleven passes over the words of its documents."""
    hp, is_published = sizing.hparams, bool(sizing.hparams.pretrained_from)
    excerpt = sizing.choose("max_training_tokens", 1024 if is_published else 768)
    sizing.choose_shape("max_span_width", 20 if is_published else 10)
    sizing.choose_shape("ffnn_size", 256 if is_published else 128)
    # An epoch takes one excerpt from each document.
    words = getattr(sizing.description, "training_words", 0) / sizing.examples
    steps, _ = sizing.choose_length(11 * max(words / excerpt, 1), least_steps=300)
    sizing.choose("learning_rate_decay_steps", steps)
    sizing.choose(
        "learning_rate_schedule", "constant*warmup_and_decay" if is_published else "constant"
    )
    sizing.choose("ema_decay", 0.0 if is_published else 0.99)
    rate = min(0.4608 / (hp.hidden_size * hp.num_hidden_layers), 2e-4) if is_published else 0.002
    sizing.choose("learning_rate", rate)
    own_layers = "^(?!embedding|positions|segments|encoder/): learning_rate=0.002"
    sizing.choose("variable_groups", [own_layers] * is_published)
