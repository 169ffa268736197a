"""Spares TensorFlow two kinds of work that take a third of a short run's time.

One is Grappler's optimization of each graph, which pays only in a long run. The other is recording
the Python stack of each op, which only shows in the text of an op's error. Both are still done in
every process that a test starts, and in the tests that are marked `stock_tensorflow`.
"""

import copy

from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.util import tf_stack

_SESSION_OPTIONS, _EXTRACT_STACK = pywrap_tf_session.TF_NewSessionOptions, tf_stack.extract_stack


def _options_without_grappler(target=None, config=None):
    config = copy.deepcopy(config)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return _SESSION_OPTIONS(target=target, config=config)


def take():
    stack = _EXTRACT_STACK()
    pywrap_tf_session.TF_NewSessionOptions = _options_without_grappler
    tf_stack.extract_stack = lambda stacklevel=1: stack


def undo(monkeypatch):
    monkeypatch.setattr(pywrap_tf_session, "TF_NewSessionOptions", _SESSION_OPTIONS)
    monkeypatch.setattr(tf_stack, "extract_stack", _EXTRACT_STACK)
