"""Writes what TensorBoard's Graphs and HParams tabs show."""

import tensorflow as tf
from tensorboard.plugins.hparams import summary_v2

from t2x.config.hparams import HParams, saved_form
from t2x.estimator.types import Coordinator, Hook, Session
from t2x.hooks.progress import Progress
from t2x.run_dir.recorder import Recorder
from t2x.system.url_secrets import hidden_in

# A graph beyond this size holds data as constants, and TensorBoard could not draw it.
_MAX_GRAPH_BYTES = 1 << 25


class DescribeRunHook(Hook):
    """Writes the training graph and the hparams when a new run starts."""

    def __init__(self, recorder: Recorder, hparams: HParams) -> None:
        self._recorder, self._hparams = recorder, hparams

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        if Progress.of(session).step:
            return
        events, plain = self._recorder.events("train"), bool | int | float | str
        values = {
            k: v if isinstance(v, plain) else str(v) for k, v in saved_form(self._hparams).items()
        }
        table = summary_v2.hparams_pb(hidden_in(values), trial_id=str(events.folder))
        events.summary(0, tf.compat.v1.Summary.FromString(table.SerializeToString()))
        if len(graph := session.graph.as_graph_def().SerializeToString()) <= _MAX_GRAPH_BYTES:
            events.graph(graph)
