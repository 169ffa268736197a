"""Chooses the model_fn class for a registered model."""

from t2x.modeling.class_model_fn import ClassModelFn
from t2x.modeling.estimator_model_fn import EstimatorModelFn, gives_estimator
from t2x.modeling.model import Model
from t2x.modeling.model_fn import BaseModelFn
from t2x.modeling.plain_model_fn import PlainModelFn


def model_fn_class(model: object) -> type[BaseModelFn]:
    """Returns the class that builds the graphs of a `t2x.Model`, a model_fn or an Estimator."""
    if gives_estimator(model):
        return EstimatorModelFn
    if own := getattr(model, "model_fn_class", None):  # A plug-in's may have its own.
        return own
    return ClassModelFn if isinstance(model, type) and issubclass(model, Model) else PlainModelFn
