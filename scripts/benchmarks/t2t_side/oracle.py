"""Asks a trained Tensor2Tensor model for its ids, logits and outputs. Runs in its environment.

Usage: python oracle.py RUN DATA_DIR PROBLEM SOURCES TARGETS BEAM_SIZE RESULT.json
"""

import json
import sys
import time

import numpy as np
import t2t_problems  # noqa: F401
import tensorflow as tf
from tensor2tensor.models.transformer import Transformer
from tensor2tensor.utils import hparams_lib, registry

BATCH, MAX_LENGTH, WITH_LOGITS, LOGITS_KEPT = 32, 60, 8, 64


def padded(rows):
    return np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows], np.int32)


def saved_hparams(run, problem, data_dir):
    hparams = hparams_lib.create_hparams_from_json(f"{run}/hparams.json")
    for name in ("bottom", "top", "loss", "name", "weights_fn"):
        setattr(hparams, name, {})
    hparams.data_dir = data_dir
    hparams_lib.add_problem_hparams(hparams, problem)
    return hparams


def restored(run, problem, data_dir, mode, build):
    """Restores the model, and returns a function that runs `build`'s output on padded ids."""
    hparams = saved_hparams(run, problem, data_dir)
    with tf.Graph().as_default():
        placeholders = [tf.placeholder(tf.int32, [None, None]) for _ in range(2)]
        space = tf.constant(hparams.problem_hparams.target_space_id)
        features = {"inputs": placeholders[0][:, :, None, None], "target_space_id": space}
        result = build(Transformer(hparams, mode), features, placeholders[1][:, :, None, None])
        session = tf.Session()
        tf.train.Saver().restore(session, tf.train.latest_checkpoint(run))
    return lambda *rows: session.run(
        result, {placeholders[n]: padded(r) for n, r in enumerate(rows)}
    )


def main(run, data_dir, problem, sources, targets, beam_size, result):
    vocabulary = registry.problem(problem).feature_encoders(data_dir)["targets"]

    def encoded(path):
        with open(path, encoding="utf-8", newline="\n") as lines:
            return [[*vocabulary.encode(line.rstrip("\n")), 1] for line in lines]

    def teacher_forced_logits(model, features, labels):
        return model({**features, "targets": labels})[0][:, :, 0, 0, :LOGITS_KEPT]

    def search(model, features, labels):
        extra = MAX_LENGTH - tf.shape(features["inputs"])[1]
        return model.infer(features, extra, int(beam_size), alpha=0.6)["outputs"]

    inputs, target_ids = encoded(sources), encoded(targets)
    logits = restored(run, problem, data_dir, "eval", teacher_forced_logits)(
        inputs[:WITH_LOGITS], target_ids[:WITH_LOGITS]
    )
    decode = restored(run, problem, data_dir, "infer", search)
    order, outputs = sorted(range(len(inputs)), key=lambda n: len(inputs[n])), {}
    decode(inputs[:BATCH])
    start = time.monotonic()
    for first in range(0, len(order), BATCH):
        chosen = order[first : first + BATCH]
        for index, ids in enumerate(decode([inputs[n] for n in chosen])):
            listed = [*ids.ravel().tolist(), 1]
            outputs[chosen[index]] = vocabulary.decode(listed[: listed.index(1)])
    found = {
        "seconds": time.monotonic() - start,
        "inputs": inputs,
        "targets": target_ids,
        "logits": np.round(logits.astype(float), 6).tolist(),
        "outputs": [outputs[n] for n in range(len(inputs))],
    }
    with open(result, "w") as file:
        json.dump(found, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
