"""A program as one was written for TensorFlow 2.15. It trains in the folder given, and exports."""

import sys

import numpy as np
import tensorflow as tf

X = np.random.default_rng(0).normal(size=(64, 2)).astype("float32")


def input_fn():
    examples = ({"x": X}, (X.sum(1) > 0).astype("int32"))
    return tf.data.Dataset.from_tensor_slices(examples).batch(16)


def model_fn(features, labels, mode):
    hidden = tf.compat.v1.layers.dense(features["x"], 8, tf.nn.relu)
    logits = tf.keras.layers.Dense(2)(hidden)
    classes = tf.argmax(logits, 1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"classes": classes, "logits": logits})
    loss = tf.compat.v1.losses.sparse_softmax_cross_entropy(labels, logits)
    step = tf.compat.v1.train.get_global_step()
    train_op = tf.compat.v1.train.AdamOptimizer(0.05).minimize(loss, step)
    metrics = {"accuracy": tf.compat.v1.metrics.accuracy(labels, classes)}
    return tf.estimator.EstimatorSpec(mode, None, loss, train_op, metrics)


def serving_input_fn():
    features = {"x": tf.compat.v1.placeholder(tf.float32, [None, 2])}
    return tf.estimator.export.ServingInputReceiver(features, features)


def main(folder, strategy=None):
    distribute = tf.distribute.experimental.MultiWorkerMirroredStrategy() if strategy else None
    config = tf.estimator.RunConfig(
        folder, 1, save_checkpoints_steps=40, train_distribute=distribute
    )
    exporters = [
        tf.estimator.LatestExporter("latest", serving_input_fn),
        tf.estimator.BestExporter("best", serving_input_fn),
    ]
    return tf.estimator.train_and_evaluate(
        tf.estimator.Estimator(model_fn, config=config),
        tf.estimator.TrainSpec(lambda: input_fn().repeat(), 40),
        tf.estimator.EvalSpec(input_fn, exporters=exporters, start_delay_secs=0, throttle_secs=1),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
