"""`tf.estimator` on current TensorFlow, provided by the real tensorflow-estimator package.

Every `tf.estimator` name, such as `Estimator` or `TrainSpec`, is an attribute of this module.
`install()` also makes them available as `tf.estimator`. t2x's patches of TensorFlow and its uses of
private TensorFlow APIs are kept in this package and in `t2x.keras_graph`.
"""

from typing import Any

from t2x.system import process

process.import_tensorflow()

from t2x.estimator.bridge import V2, install  # noqa: E402

__all__ = ["install"]
__all__ += [name for name in dir(V2) if not name.startswith("_")]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 't2x.estimator' has no attribute {name!r}")
    return getattr(V2, name)


def __dir__() -> list[str]:
    return __all__
