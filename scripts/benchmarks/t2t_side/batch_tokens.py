"""Prints the mean real target tokens in Tensor2Tensor's batches, which it does not log.

Usage: python batch_tokens.py RUN DATA_DIR PROBLEM
"""

import sys

import tensorflow as tf
from oracle import saved_hparams

BATCHES = 500

run, data_dir, problem = sys.argv[1:]
hparams = saved_hparams(run, problem, data_dir)
_, targets = (
    hparams.problem.input_fn("train", hparams, data_dir).make_one_shot_iterator().get_next()
)
with tf.Session() as session:
    print("tokens:", sum((session.run(targets) > 0).sum() for _ in range(BATCHES)) / BATCHES)
