"""Says what to use in place of the parts of `tf.contrib` that t2x does not cover."""

_PROBABILITY = "the tensorflow-probability package"
_SAVER = "tf.train.CheckpointSaverHook"
_COLUMNS = "tf.feature_column"

# The longest prefix of a name decides. An entry for a module applies to its uncovered names.
INSTEAD = {
    "autograph": "tf.autograph",
    "bayesflow": _PROBABILITY,
    "boosted_trees": "the ydf package",
    "all_reduce": "tf.distribute",
    "checkpoint": "tf.train.Checkpoint",
    "cluster_resolver": "tf.distribute.cluster_resolver",
    "compiler": "tf.xla.experimental",
    "crf": "crf_log_likelihood and crf_decode",
    "cudnn_rnn": "CudnnCompatibleLSTMCell or CudnnCompatibleGRUCell, or tf.keras.layers.LSTM",
    "data": "the methods of tf.data.Dataset",
    "distribute": "tf.distribute",
    "distributions": _PROBABILITY,
    "eager": "tf.GradientTape, tf.function and tf.train.Checkpoint",
    "estimator": "tf.estimator",
    "factorization": "tf.compat.v1.estimator.experimental.KMeans",
    "ffmpeg": "tf.audio, or the ffmpeg program",
    "framework": "the function of the same purpose in tf.compat.v1",
    "gan": "the tensorflow-gan package",
    "graph_editor": "tf.graph_util.import_graph_def with its input_map",
    "grid_rnn": "a subclass of tf.compat.v1.nn.rnn_cell.RNNCell",
    "image": "tf.image",
    "integrate": _PROBABILITY,
    "keras": "tf.keras",
    "kernel_methods": "tf.keras.layers.experimental.RandomFourierFeatures",
    "layers": f"tf.compat.v1.layers or {_COLUMNS}",
    "layers.shared_embedding_columns": f"{_COLUMNS}.shared_embedding_columns",
    "learn": "tf.estimator",
    "learn.datasets": "tf.keras.datasets or the tensorflow-datasets package",
    "legacy_seq2seq": "tf.contrib.seq2seq",
    "linear_optimizer": "tf.estimator.experimental.LinearSDCA",
    "lite": "tf.lite",
    "lookup": "tf.lookup",
    "losses": "tf.compat.v1.losses",
    "memory_stats": "tf.config.experimental.get_memory_info",
    "metrics": "tf.compat.v1.metrics",
    "mixed_precision": "tf.compat.v1.mixed_precision",
    "model_pruning": "the tensorflow-model-optimization package",
    "nccl": "tf.distribute.NcclAllReduce",
    "nn": "tf.nn",
    "opt": "an optimizer from tf.compat.v1.train",
    "opt.ScipyOptimizerInterface": "scipy.optimize.minimize on a function that runs the session",
    "optimizer_v2": "an optimizer from tf.compat.v1.train",
    "predictor": "from_saved_model or from_estimator",
    "quantize": "the tensorflow-model-optimization package",
    "resampler": "tf.gather_nd with bilinear weights",
    "rnn": "a cell from tf.compat.v1.nn.rnn_cell, or a subclass of its RNNCell",
    "saved_model": "tf.saved_model",
    "seq2seq": "a subclass of its Helper, Decoder or AttentionMechanism",
    "session_bundle": "tf.saved_model",
    "signal": "tf.signal",
    "slim": "the tf_slim package",
    "stateless": "the stateless functions in tf.random",
    "summary": "tf.summary",
    "tensor_forest": "the ydf package",
    "tensorboard": "the tensorboard package",
    "tensorrt": "NVIDIA's TensorRT, on an exported model",
    "tfprof": "tf.compat.v1.profiler",
    "timeseries": _PROBABILITY,
    "tpu": "TPUEstimator with use_tpu=False, because t2x does not run on TPUs",
    "tpu.AsyncCheckpointSaverHook": _SAVER,
    "tpu.python.tpu.async_checkpoint": _SAVER,
    "training": "tf.data for input pipelines, and tf.compat.v1.train for the rest",
}


def not_covered(path: str) -> str:
    """Returns the error message for a name under `tf.contrib`, such as "rnn.GridLSTMCell"."""
    prefixes = [key for key in INSTEAD if f"{path}.".startswith(f"{key}.")]
    fix = (
        f"Use {INSTEAD[max(prefixes, key=len)]}."
        if prefixes
        else "Check its spelling, or copy its Python source from TensorFlow 1.15 into your program."
    )
    return f"t2x does not cover tf.contrib.{path}. {fix} docs/api/notes.md lists what is covered."
