"""What a family of published models is written with. `registry.register_family` adds one."""

from t2x.pretrained.family import (
    Config,
    Family,
    Weight,
    activation_in,
    is_tied,
    linear,
    norm,
    require_settings,
)
from t2x.pretrained.weight_files import WeightFiles

__all__ = [
    "Config",
    "Family",
    "Weight",
    "WeightFiles",
    "activation_in",
    "is_tied",
    "linear",
    "norm",
    "require_settings",
]
