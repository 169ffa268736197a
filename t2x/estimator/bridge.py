"""Supplies the three things that tensorflow-estimator 2.15 misses in TensorFlow 2.16 and later."""

import importlib
import os
import sys
import types
from typing import Any

import tensorflow as tf

from t2x.errors import UsageError

_TESTED = "2.22"
_PACKAGE = "tensorflow_estimator.python.estimator"
_NATIVE = tf.__version__.startswith("2.15.")


class _Export:
    """Stands in for the decorator that listed each symbol's API name and deprecated it."""

    def __init__(self, *names: str, **settings: Any) -> None:
        pass

    def __call__(self, symbol: Any) -> Any:
        return symbol

    def export_constant(self, module: str, name: str) -> None:
        pass


class _NoTPU:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise UsageError(
            f"TPUEstimator cannot work on TensorFlow {tf.__version__}, which dropped the modules"
            " it runs on. Use tf.estimator.Estimator, RunConfig and EstimatorSpec in its place."
        )


def _provide(name: str, **members: Any) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    return module


def _bridge() -> None:
    from tensorflow.python import distribute

    from t2x.estimator import coordinator

    _provide(f"{_PACKAGE}.estimator_export", estimator_export=_Export)
    sys.modules["tensorflow.python.distribute.estimator_training"] = coordinator
    distribute.estimator_training = coordinator
    tpu = dict.fromkeys(["TPUEstimator", "TPUEstimatorSpec", "TPUConfig", "RunConfig"], _NoTPU)
    _provide(f"{_PACKAGE}.tpu.tpu_estimator", **tpu)
    _provide("tensorflow_estimator._api.v1.estimator.tpu", **tpu)
    _provide(f"{_PACKAGE}.api._v1.estimator.tpu", **tpu)


def _load() -> tuple[Any, Any]:
    try:
        if not _NATIVE:
            _bridge()
        first = importlib.import_module("tensorflow_estimator._api.v1.estimator")
        return first, importlib.import_module(f"{_PACKAGE}.api._v2.estimator")
    except (ImportError, AttributeError) as error:
        cause = f"Estimator does not load on TensorFlow {tf.__version__}: {error}."
        raise UsageError(
            f"{cause} Install the tested versions: pip install 'tensorflow=={_TESTED}.*'"
            f" 'tf-keras=={_TESTED}.*' tensorflow-estimator==2.15.0"
        ) from error


V1, V2 = _load()


def install() -> None:
    """Puts Estimator back at `tf.estimator` and `tf.compat.v1.estimator`."""
    if _NATIVE:
        return
    if os.environ.get("TF_USE_LEGACY_KERAS") == "1":
        _use_legacy_keras()
    for parent, api in [("", V2), (".compat.v2", V2), (".compat.v1", V1)]:
        importlib.import_module(f"tensorflow{parent}").estimator = api  # type: ignore[attr-defined]
        sys.modules[f"tensorflow{parent}.estimator"] = api
        for child in ("experimental", "export", "inputs", "tpu"):
            if hasattr(api, child):
                sys.modules[f"tensorflow{parent}.estimator.{child}"] = getattr(api, child)
    tf.compat.v1.estimator, tf.compat.v2.estimator = V1, V2


def _use_legacy_keras() -> None:
    """`from tensorflow.keras import ...` must agree with `tf.keras`, however early TensorFlow came."""
    if "tensorflow.keras" not in sys.modules:
        home = os.path.dirname(importlib.import_module("tf_keras.api._v2").__file__ or "")
        if home not in tf.__path__:
            tf.__path__.insert(0, home)
