"""The built-in models keep the variables that released checkpoints have."""

import json

import pytest
import tensorflow as tf
from support import FIXTURES, train

RELEASED = json.loads((FIXTURES / "variables.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("model", RELEASED)
def test_checkpoints_keep_their_variable_names_and_shapes(model):
    # An addition fails too, because a released checkpoint would lack the new variable.
    train(model=model, hparams_set=RELEASED[model]["hparams_set"], schedule="train", train_steps=1)
    assert dict(tf.train.list_variables("run")) == RELEASED[model]["variables"]
