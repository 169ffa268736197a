"""The last layer of a text encoder, with the loss and the predictions for the problem's task."""

import tensorflow as tf

from t2x import registry
from t2x.data.description import Description
from t2x.errors import UsageError
from t2x.layers.core import Dense, Initializer, TensorFn, no_dropout
from t2x.layers.losses import class_losses, class_predictions
from t2x.metrics.mean import Mean


class Head:
    """What a task makes of a linear layer's outputs. This one predicts a class for each example.

    Another task's module registers a subclass in `registry.HEADS`, under the `task` that its encoder
    describes. The methods are those of `TaskHead`.

    Attributes:
        is_per_token: Whether the layer is applied to each token.
        smooths_labels: Whether `losses` uses `label_smoothing`.
        size: The number of the layer's outputs. With 0 there is no layer, and `pooled` is used.
    """

    is_per_token, smooths_labels = False, True

    def __init__(self, description: Description) -> None:
        self.description = description

    @property
    def size(self) -> int:
        return self.description.num_classes

    def inputs(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return features

    def pooled(self, hidden: tf.Tensor, features: dict[str, tf.Tensor]) -> tf.Tensor:
        raise NotImplementedError

    def logits(self, outputs: tf.Tensor) -> tf.Tensor:
        return outputs

    def losses(
        self, logits: tf.Tensor, labels: tf.Tensor, label_smoothing: float
    ) -> dict[str, tf.Tensor | Mean]:
        return {**class_losses(logits, labels, label_smoothing)}

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        return class_predictions(logits)


class TaskHead:
    """A linear layer for classification, multi-label classification, regression or tagging.

    For sentence embeddings it pools the tokens instead.

    Args:
        name: The prefix of the variables `kernel` and `bias`.
        width: The size of the input's last axis.
        description: The model's `description`. Its `task` is "multi_label", "regression" or
            "tagging", or is missing for one class for each example. Regression also reads
            `label_mean` and `label_deviation`, and the others `num_classes`. For "embedding" there
            are no variables.
        initializer: The kernel's initializer. The default is Glorot uniform.

    Attributes:
        is_per_token: Whether the task needs an input for each token, `[batch, length, width]`.
            Otherwise it needs one for each example, `[batch, width]`.
        smooths_labels: Whether `label_smoothing` has an effect.

    Raises:
        UsageError: If the problem's task is to generate text.
    """

    def __init__(
        self,
        name: str,
        width: int,
        description: Description,
        initializer: Initializer | None = None,
    ) -> None:
        task = getattr(description, "task", None)
        if task and task not in registry.HEADS.names():
            raise UsageError(
                "The model does not suit the problem: it predicts classes, tags or numbers, and has no"
                f" head for the task {task!r}. Choose a --problem of the model's kind; t2x-trainer"
                " --registry_help lists them."
            )
        self._head: Head = (registry.HEADS[task] if task else Head)(description)
        self.is_per_token, self.smooths_labels = self._head.is_per_token, self._head.smooths_labels
        size = self._head.size
        self._dense = Dense(name, width, size, initializer=initializer) if size else None

    def inputs(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Returns the features to encode. For embeddings they have a row for each text of an example."""
        return self._head.inputs(features)

    def __call__(
        self,
        hidden: tf.Tensor,
        features: dict[str, tf.Tensor] | None = None,
        dropout: TensorFn = no_dropout,
    ) -> tf.Tensor:
        """Applies the layer.

        Args:
            hidden: The encoder's output.
            features: The result of `inputs`, which only embeddings need.
            dropout: A function that applies dropout before the linear layer.

        Returns:
            Logits `[..., num_classes]`, for regression numbers `[batch]`, and for embeddings vectors
            `[texts of an example, batch, size]`.
        """
        if self._dense:
            return self._head.logits(self._dense(dropout(hidden)))
        if features is None:
            raise UsageError(
                "To embed texts, encode head.inputs(features), and give the head those too."
            )
        return self._head.pooled(hidden, features)

    def losses(
        self, logits: tf.Tensor, labels: tf.Tensor, label_smoothing: float = 0.0
    ) -> dict[str, tf.Tensor | Mean]:
        """Computes the loss, and for classes and tags the accuracy.

        Args:
            logits: The result of calling this layer.
            labels: The problem's labels. A negative tag is left out.
            label_smoothing: The probability that is spread evenly over all classes or tags.

        Returns:
            What `Model.loss` may return. The loss of regression is the squared error of the
            standardized label, so one learning rate suits labels of any size.
        """
        return self._head.losses(logits, labels, label_smoothing)

    def predictions(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """Converts the result of calling this layer to what `Model.predict` may return.

        Returns:
            For classes and tags, `class_predictions`. For regression, the numbers as `outputs`. For
            several labels, each class's probability as `outputs`.
        """
        return self._head.predictions(logits)
