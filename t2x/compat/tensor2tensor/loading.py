"""Imports the tensor2tensor package on today's TensorFlow, with all of its registrations."""

import contextlib
import functools
import importlib
import importlib.metadata
from collections.abc import Iterator, Mapping

from tensorflow.python.autograph.core import config

from t2x.compat import tf1
from t2x.compat.t2t_package import HOW_TO_INSTALL, VERSION, is_installed
from t2x.compat.tensor2tensor.deferred_imports import deferring
from t2x.errors import UsageError
from t2x.estimator.wrapping import replaced

_TF1_PACKAGES = ("tensor2tensor", "mesh_tensorflow")
_DEFERRED = (
    *("cloudpickle", "dopamine", "googleapiclient", "gym", "h5py", "mesh_tensorflow"),
    *("oauth2client", "png", "requests", "scipy", "sympy", "tensorflow_datasets"),
    *("tensorflow_gan", "tensorflow_hub", "tensorflow_probability", "tqdm"),
)
_is_loading = False


def load() -> None:
    """Imports Tensor2Tensor's models and problems, unless that is done or under way.

    Raises:
        UsageError: If the package is missing or is another version than the supported one.
    """
    global _is_loading
    if _is_loading:
        return
    _is_loading = True
    try:
        _import_package()
    finally:
        _is_loading = False


@contextlib.contextmanager
def importing(importer: Mapping[str, object]) -> Iterator[None]:
    """Surrounds an import from the package, which may reach modules that `load` leaves out.

    Args:
        importer: The globals of the module that imports.
    """
    load()
    # With `-m` the command is `__main__`, so its own import is the only moment to reach it.
    if str(importer.get("__file__")).endswith("t2t_translate_all.py"):
        importlib.import_module("t2x.compat.tensor2tensor.repairs").repair_translate_all(importer)
    with deferring(_DEFERRED):
        yield


@functools.cache
def _import_package() -> None:
    if not is_installed():
        raise UsageError(f"This needs the tensor2tensor package. {HOW_TO_INSTALL}")
    if (version := importlib.metadata.version("tensor2tensor")) != VERSION:
        raise UsageError(f"t2x runs tensor2tensor {VERSION}, not {version}. {HOW_TO_INSTALL}")
    tf1.provide_tf1_to(*_TF1_PACKAGES)
    # AutoGraph would spend most of a start-up rewriting code that was written without it.
    config.CONVERSION_RULES = (*map(config.DoNotConvert, _TF1_PACKAGES), *config.CONVERSION_RULES)
    with deferring(_DEFERRED), tf1.tf1_behavior():
        gym_utils = importlib.import_module("tensor2tensor.rl.gym_utils")
        # The models import a game, which registers itself with gym and makes an instance of itself.
        with replaced(gym_utils, "register_gym_env", lambda *args, **kwargs: (None, None)):
            importlib.import_module("tensor2tensor.models")
            importlib.import_module("tensor2tensor.problems")
        importlib.import_module("tensor2tensor.utils.cloud_mlengine")  # Its commands import this.
