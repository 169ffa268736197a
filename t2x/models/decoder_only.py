"""The base of the published language models, which differ only in their layers."""

import tensorflow as tf

import t2x
from t2x import decoding, layers

# In decoding: each block's keys and values, and whether each cached position is padding.
Cache = tuple[list[layers.KeyValues], tf.Tensor]


class DecoderOnly(t2x.Model):
    """A language model for running text, for prompts and their completions, or for conversations.

    A subclass's `build` calls `build_embeddings`, and creates the stack `decoder`.

    Attributes:
        decoder: The blocks.
        embed: The embedding of the ids that the model reads.
        softmax: The embedding that gives the logits.
        window: Unless it is 0, the number of positions that each one attends to.
    """

    decoder: layers.TransformerStack
    window = 0

    def build_embeddings(self, positions: layers.LearnedPositions | None = None) -> None:
        """Creates `embed` and `softmax`, which may be the same layer."""
        self.task = getattr(self.description, "task", None)
        if self.task not in ("language_modeling", "text_to_text", "chat"):
            raise t2x.UsageError(
                "This model generates text. Use --problem=chat for conversations, languagemodel_text for"
                " running text, or translate_text for prompts and completions."
            )
        hp, width = self.hparams, self.hparams.hidden_size
        size = hp.vocab_size or self.description.vocab_size
        self.embed = layers.Embedding("embedding", size, width, position_embedding=positions)
        self.softmax = self.embed if hp.tie_embeddings else layers.Embedding("softmax", size, width)

    def embed_ids(self, ids: tf.Tensor, positions: tf.Tensor | None = None) -> tf.Tensor:
        """Looks up ids `[batch, length]`. Padding may have no row, and nothing attends to it."""
        return self.embed(tf.where(tf.equal(ids, self.description.pad_id), 0, ids), positions)

    def hidden_states(self, ids: tf.Tensor) -> tf.Tensor:
        """Maps ids `[batch, length]`, padded on the right, to `[batch, length, hidden_size]`."""
        bias = layers.causal_bias(tf.shape(ids)[1], window=self.window)
        return self.decoder(self.embed_ids(ids), bias)[0]

    def loss(self, features: dict[str, tf.Tensor], labels: tf.Tensor) -> dict[str, t2x.Mean]:
        if self.task == "language_modeling":
            previous = features["previous"]
        else:
            previous, labels = self.joined(features["inputs"], labels, features.get("input_labels"))
        return layers.token_losses(
            self.hidden_states(previous),
            self.softmax.table,
            labels,
            pad_id=self.description.pad_id,
            label_smoothing=self.hparams.label_smoothing,
            training=self.training,
        )

    def joined(
        self, inputs: tf.Tensor, completions: tf.Tensor, input_labels: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Puts each completion after its prompt.

        Returns:
            The ids to read and the id to predict after each, both `[batch, length]`. The latter is
            padding inside a prompt, so only the completion has a loss, apart from any `input_labels`.
        """
        pad_id, prompts = self.description.pad_id, self.prompts(inputs)
        completions = completions[:, len(getattr(self.description, "start_ids", ())) :]
        ids = tf.concat([prompts, completions], 1)
        if input_labels is None:
            input_labels = tf.fill(tf.shape(inputs), pad_id)
        targets = tf.concat([self._on_the_right(input_labels, inputs), completions], 1)
        padding, longest = (
            tf.shape(prompts)[1] - self._lengths(prompts),
            tf.reduce_max(self._lengths(ids)),
        )
        ids, targets = (self._shifted(each, -padding)[:, :longest] for each in (ids, targets))
        return ids[:, :-1], targets[:, 1:]

    def prompts(self, inputs: tf.Tensor) -> tf.Tensor:
        """Removes the end id from each text, unless it is all there is, and pads on the left."""
        return self._on_the_right(inputs, inputs)

    def _on_the_right(self, values: tf.Tensor, inputs: tf.Tensor) -> tf.Tensor:
        """Moves values that are aligned with `inputs` to where `prompts` puts their ids."""
        eos_id, lengths = self.description.eos_id, self._lengths(inputs)
        last_ids = tf.gather(inputs, tf.maximum(lengths - 1, 0), batch_dims=1)
        lengths = tf.maximum(lengths - tf.cast(tf.equal(last_ids, eos_id), tf.int32), 1)
        return self._shifted(values, tf.shape(inputs)[1] - lengths)

    def _lengths(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.cast(tf.not_equal(ids, self.description.pad_id), tf.int32), 1)

    def _shifted(self, ids: tf.Tensor, distances: tf.Tensor) -> tf.Tensor:
        """Moves each row to the right, and fills with padding. Ragged ops have no GPU kernels."""
        width = tf.shape(ids)[1]
        places = tf.range(width) - distances[:, None]
        moved = tf.gather(ids, tf.clip_by_value(places, 0, width - 1), batch_dims=1)
        return tf.where((places >= 0) & (places < width), moved, self.description.pad_id)

    def predict(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        pad_id, prompts = self.description.pad_id, self.prompts(features["inputs"])
        # One more column of padding keeps the cache from being empty.
        earlier = tf.pad(prompts[:, :-1], [[0, 0], [1, 0]], constant_values=pad_id)
        positions = layers.token_positions(earlier, pad_id)
        bias = layers.causal_bias(tf.shape(earlier)[1], window=self.window)
        bias += layers.padding_bias(earlier, pad_id)
        _, key_values = self.decoder(self.embed_ids(earlier, positions), bias, positions=positions)

        def tokens_to_logits(
            ids: tf.Tensor, step: tf.Tensor, cache: Cache, memory: object
        ) -> tuple[tf.Tensor, Cache]:
            key_values, is_padding = cache
            positions = tf.reduce_sum(tf.cast(~is_padding, tf.int32), 1, keepdims=True)
            is_padding = tf.pad(is_padding, [[0, 0], [0, 1]])
            bias = layers.mask_bias(is_padding)[:, None, None]
            if self.window:
                bias += layers.causal_bias(1, tf.shape(is_padding)[1] - 1, self.window)
            hidden, key_values = self.decoder(
                self.embed_ids(ids[:, None], positions),
                bias,
                positions=positions,
                cache=key_values,
            )
            return self.softmax.logits(hidden[:, 0]), (key_values, is_padding)

        result = decoding.complete_prompts(
            tokens_to_logits,
            (key_values, tf.equal(earlier, pad_id)),
            prompts,
            self.decode_hparams,
            self.description,
            self.seed(),
            max_positions=self.hparams.max_positions,
        )
        if self.task == "language_modeling":  # Its outputs start with their prompts.
            shown = tf.where(tf.equal(prompts, self.description.eos_id), pad_id, prompts)
            result["outputs"] = tf.concat([shown, result["outputs"]], 1)
            if "beams" in result:
                shown = tf.repeat(shown[:, None], tf.shape(result["beams"])[1], 1)
                result["beams"] = tf.concat([shown, result["beams"]], 2)
        return result
