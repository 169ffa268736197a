"""Makes evaluation and prediction restore each Keras weight from the name that training gave it."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from t2x.errors import UsageError
from t2x.estimator.batch_spec import placeholder_batch, record_batch_spec
from t2x.estimator.types import Features, Labels
from t2x.keras_graph.names import Origin, Origins, match_names, save_as
from t2x.modeling.forward import built
from t2x.modeling.model import Context, Model
from t2x.system.console import log
from t2x.training.checkpoint_compatibility import NUMBERED_WEIGHTS
from t2x.training.variable_reuse import VariableReuse


class TrainingNames:
    """Knows which layers a model creates in training. If need be, it builds the loss to find out.

    Args:
        model: The model.
        context: Takes a mode and a step, and returns what the model is made from.
        sample_batch: Returns the tensors of a batch. It fails if the data has not been generated.
        notes: The notes of the run's newest checkpoint, which describe a batch in that case.
    """

    def __init__(
        self,
        model: type[Model],
        context: Callable[[str, tf.Tensor], Context],
        sample_batch: Callable[[], tuple[Features, Labels]],
        notes: Mapping[str, Any],
    ) -> None:
        self._model, self._context = model, context
        self._sample_batch, self._notes = sample_batch, notes
        self._layers: dict[str, list[Origin] | None] = {}

    def record(self, origins: Origins, features: Features, labels: Labels) -> None:
        """Remembers the layers of a training graph, and has its checkpoints describe the batch."""
        self._layers["train"] = origins.tree()
        if origins.variables():
            record_batch_spec(features, labels)

    def adopt(self, origins: Origins) -> None:
        """Gives the weights of an evaluation or prediction graph their names in checkpoints.

        Raises:
            UsageError: If it is not clear which trained weights a layer should get.
        """
        variables, here = origins.variables(), origins.tree()
        for name, trained in self._match(here).items() if variables else ():
            if name == trained:
                continue
            if VariableReuse.of_graph().is_rebuild:
                raise UsageError(
                    f"With --live_eval_steps, evaluation would use {name} in place of {trained},"
                    " because training creates other layers than it does. Give each layer its own"
                    " name with name=..., or create them all in build() in every mode."
                )
            save_as(variables[name], trained)

    def _match(self, here: list[Origin]) -> dict[str, str]:
        if (trained := self._layers_in("train")) is None:
            for name in (name for each in here if not each.is_named for name in each.all_weights()):
                tf.compat.v1.add_to_collection(NUMBERED_WEIGHTS, name)
            return {}
        try:
            return match_names(trained, here)
        except UsageError:
            # `predict` may create its own layers. Evaluation shows which ones only training has.
            if (evaluated := self._layers_in("eval")) is None:
                raise
            first, second = match_names(evaluated, here), match_names(trained, evaluated)
            return {name: second.get(between, between) for name, between in first.items()}

    def _layers_in(self, mode: str) -> list[Origin] | None:
        """Returns the layers that `build` and `loss` create, from a graph that never runs."""
        if mode not in self._layers:
            self._layers[mode], spec = None, self._notes.get("batch_spec")
            with tf.Graph().as_default():
                step = tf.compat.v1.train.create_global_step().read_value()
                try:
                    batch = placeholder_batch(spec) if spec else self._sample_batch()
                    with built(self._model, self._context(mode, step)) as build:
                        build.model.loss(*batch)
                    self._layers[mode] = build.keras.origins.tree()
                except Exception as error:  # Decoding needs neither a data set nor a loss.
                    log.debug(f"The weights keep the names that this graph gives them: {error}")
        return self._layers[mode]
