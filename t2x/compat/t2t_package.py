"""How the entries of the optional tensor2tensor package are named, and how to install it."""

import importlib.util

VERSION = "1.15.7"
PREFIX = "t2t."
# The hparam that names the set from which Tensor2Tensor's own hparams are made.
SET_HPARAM = "t2t_hparams_set"
HOW_TO_INSTALL = (
    "To install it, run this in t2x's folder:\n"
    "  pip install '.[t2t]'\n"
    f"  pip install --no-deps tensor2tensor=={VERSION}"
)
# The built-in models that have the name of one of Tensor2Tensor's.
SHARED_MODELS = ("transformer", "transformer_encoder")


def is_installed() -> bool:
    """Returns whether the tensor2tensor package is there, without importing it."""
    return importlib.util.find_spec("tensor2tensor") is not None


def is_t2t(name: str | None) -> bool:
    """Returns whether `name` asks for Tensor2Tensor's entry, as `t2t.transformer` does."""
    return bool(name and name.startswith(PREFIX))


def as_t2t(name: str) -> str:
    """Returns the name that asks for Tensor2Tensor's entry."""
    return PREFIX + name.removeprefix(PREFIX)
