"""Adds to the problems a hook that saves each evaluation batch's targets and logits."""

import os

import numpy as np
import problems  # noqa: F401
import tensorflow as tf
from tensor2tensor.utils import t2t_model

_estimator_spec_eval = t2t_model.T2TModel.estimator_spec_eval


class _Recorder(tf.train.SessionRunHook):
    def __init__(self, tensors):
        self._tensors, self._batches = tensors, []

    def before_run(self, run_context):
        return tf.train.SessionRunArgs(self._tensors)

    def after_run(self, run_context, run_values):
        self._batches.append(run_values.results)

    def end(self, session):
        flat = {key: [each[key].ravel() for each in self._batches] for key in self._tensors}
        np.savez(os.environ["RECORD_TO"], **{key: np.concatenate(flat[key]) for key in flat})


def _recording_spec(self, features, logits, *args, **kwargs):
    spec = _estimator_spec_eval(self, features, logits, *args, **kwargs)
    hook = _Recorder({"targets": features["targets"], "logits": logits})
    return spec._replace(evaluation_hooks=[*spec.evaluation_hooks, hook])


t2t_model.T2TModel.estimator_spec_eval = _recording_spec
