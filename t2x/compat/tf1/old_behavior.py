"""Undoes the changes of behaviour that TensorFlow has no switch for.

They affect the whole process, so only whole programs get them, and --usr_dir code does not.
"""

import tensorflow as tf
from tf_keras.src import backend
from tf_keras.src.engine import functional
from tf_keras.src.initializers import initializers

from t2x.compat.tf1 import tensor_type

_v1_data = tf.compat.v1.data


def restore(api: int) -> None:
    """Gives the process the behaviour of that major version."""
    # Each random initializer calls this method just before it draws.
    initializers.Initializer._warn_reuse = _draw_statefully
    if api == 1:
        tf.compat.v1.disable_v2_behavior()
        # TensorFlow 1's Keras did not compare a model's inputs with the shapes that it was built for.
        functional.Functional._manual_input_spec = None
        _add_iterator_methods()
        tensor_type.restore()


def _draw_statefully(self: initializers.Initializer) -> None:
    """Makes an unseeded initializer draw new values on each call, as before TensorFlow 2.10.

    Today it repeats its values, so the layers that share one would start with equal weights. It
    also ignores `tf.random.set_seed` and `RunConfig.tf_random_seed`.
    """
    if getattr(self, "seed", None) is None:
        self._random_generator = backend.RandomGenerator(None, rng_type="legacy_stateful")


def _add_iterator_methods() -> None:
    """Gives version 2 datasets, which private modules now return, the members of version 1."""
    dataset = tf.data.Dataset
    dataset.make_one_shot_iterator = _v1_data.make_one_shot_iterator
    dataset.make_initializable_iterator = _v1_data.make_initializable_iterator
    for name in ("output_classes", "output_shapes", "output_types"):
        setattr(dataset, name, property(getattr(_v1_data, f"get_{name}")))
