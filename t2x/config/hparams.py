"""Named, typed values: hparams sets, problem options and decode hparams."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from t2x.config.overrides import Overrides, resolve
from t2x.errors import UsageError, unknown

_Self = TypeVar("_Self", bound="Values")
# Assigning to any other attribute sets a value.
_OWN_ATTRIBUTES = ("_values", "_kind", "_frozen", "_set_name")

DEFAULTS: dict[str, Any] = {
    "problem": None,
    "train_steps": 250_000,
    "batch_size": 32,
    "max_length": 256,
    "shuffle_buffer_size": 0,
    "optimizer": "adam",
    "optimizer_adam_beta1": 0.9,
    "optimizer_adam_beta2": 0.999,
    "optimizer_adam_epsilon": 1e-8,
    "optimizer_momentum_momentum": 0.9,
    "optimizer_momentum_nesterov": False,
    "optimizer_adagrad_initial_accumulator": 0.1,
    "learning_rate": 0.001,
    "learning_rate_constant": None,
    "learning_rate_schedule": "constant",
    "learning_rate_warmup_steps": 100,
    "learning_rate_decay_steps": 5000,
    "learning_rate_decay_rate": 0.5,
    "learning_rate_decay_start": 0,
    "clip_grad_norm": 0.0,
    "weight_decay": 0.0,
    "label_smoothing": 0.0,
    "gradient_accumulation_steps": 1,
    "ema_decay": 0.0,
    "ema_variables": "",
    "frozen_variables": "",
    "precision": "float32",
    "gradient_checkpointing": False,
}
PRECISIONS = ("float32", "bfloat16", "float16")

DECODE_DEFAULTS: dict[str, Any] = {
    "batch_size": 32,
    "beam_size": 4,
    "alpha": 0.6,
    "extra_length": 50,
    "max_length": 0,
    "return_beams": False,
    "write_beam_scores": False,
    "sampling_temp": 0.0,
    "sampling_keep_top_k": 0,
    "seed": 0,
    "top_p": 1.0,
    "min_length": 0,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "batch_tokens": 4096,
    "early_stopping": False,
    "top_k": 0,
}


class Values:
    """Named values that are read as `x.name` or `x["name"]`, and can be changed until frozen.

    A value is a number, a string, a bool, None, or a list or dict of those, so that it can be saved
    as JSON. A tuple or a NumPy array becomes a list.

    Args:
        kind: What one value is called in error messages, such as "hparam".
        values: The initial names and values.
    """

    def __init__(self, kind: str, values: Mapping[str, Any]) -> None:
        self._values: dict[str, Any] = {}
        self._kind = kind
        self._frozen = False
        for name, value in values.items():
            self[name] = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise KeyError(str(unknown(self._kind, name, self._values)))
        value = self._values[name]
        return copy.deepcopy(value) if self._frozen and isinstance(value, list | dict) else value

    def __setitem__(self, name: str, value: object) -> None:
        if self._frozen:
            raise UsageError(
                f"Cannot set the {self._kind} {name}: the values are frozen once the experiment"
                " exists. Set it earlier, or change a copy()."
            )
        if hasattr(type(self), name):
            raise UsageError(f"{name!r} is the name of a method. Give the {self._kind} another.")
        self._values[name] = _as_json_value(value, f"{self._kind} {name}")

    def __setattr__(self, name: str, value: object) -> None:
        if name in _OWN_ATTRIBUTES:
            super().__setattr__(name, value)
        else:
            self[name] = value

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Values) and self._values == other._values

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self._values.items())
        return f"{type(self).__name__}({listed})"

    def keys(self) -> list[str]:
        """Returns the names, so that `**hparams` and `dict(hparams)` work."""
        return list(self._values)

    def get(self, name: str, default: Any = None) -> Any:
        """Looks up a value that may not exist.

        Args:
            name: The name of the value.
            default: What to return if there is no such name.

        Returns:
            The value, or `default`.
        """
        return getattr(self, name, default)

    def values(self) -> dict[str, Any]:
        """Returns a new dict of all names and values."""
        return copy.deepcopy(self._values)

    def parse(self: _Self, overrides: Overrides) -> _Self:
        """Changes existing values in place.

        Args:
            overrides: A string such as `"a=1,b=[2,3]"`, a dict, or a list of those in which later
                items win. Each value is converted to the type of the value that it replaces.

        Returns:
            This object.

        Raises:
            UsageError: If a name is unknown, a value has the wrong type, or the values are frozen.
        """
        for name, value in resolve(overrides, self._values, self._kind).items():
            self[name] = value
        return self

    def copy(self: _Self) -> _Self:
        """Returns a deep copy that is not frozen."""
        duplicate = copy.deepcopy(self)
        duplicate._frozen = False
        return duplicate

    def freeze(self: _Self) -> _Self:
        """Makes every later change raise `UsageError`, and returns this object."""
        self._frozen = True
        return self


class HParams(Values):
    """The hyperparameters of a model and of its training.

    Read a value as `hparams.name` or `hparams["name"]`, and assign to either to add or change one.
    Every set also has t2x's own hparams, such as `batch_size`, `optimizer` and `learning_rate`. The
    hparams that an experiment holds are frozen, so change a `copy()` of them.

    Args:
        **values: Hparams to add, and new values for t2x's own. Each is a number, a string, a bool,
            None, or a list or dict of those.

    Raises:
        UsageError: If a value cannot be saved as JSON, or its name is that of a method.
    """

    def __init__(self, **values: Any) -> None:
        super().__init__("hparam", {**DEFAULTS, **values})
        self._set_name: str | None = None

    def add_hparam(self, name: str, value: object) -> None:
        """Adds or replaces an hparam, exactly as assigning to it does.

        Args:
            name: The name of the hparam.
            value: Its value, which need not have the type of an earlier one.

        Raises:
            UsageError: If the value cannot be saved as JSON, or the hparams are frozen.
        """
        self[name] = value

    def set_hparam(self, name: str, value: object) -> None:
        """Changes an existing hparam and keeps its type.

        Args:
            name: The name of the hparam.
            value: Its new value.

        Raises:
            UsageError: If the name is unknown, the type is wrong, or the hparams are frozen.
        """
        self.parse({name: value})


def copy_as_set(hparams: HParams, name: str) -> HParams:
    """Returns a copy of `hparams` that records the name of the registered set it came from."""
    named = hparams.copy()
    named._set_name = name
    return named


def hparams_set_name(hparams: HParams) -> str | None:
    """Returns the name of the registered set that `hparams` came from, if it came from one."""
    return hparams._set_name


def precision_of(hparams: HParams) -> str:
    """Returns the precision of training. A set may have its own `precision` with other values."""
    return hparams.precision if hparams.precision in PRECISIONS else "float32"


def check_hparams(hparams: HParams) -> None:
    """Raises `UsageError` if one of t2x's own hparams is out of range."""
    for name, default in DEFAULTS.items():
        value = hparams[name]
        is_number = type(default) in (int, float) or (name == "learning_rate_constant" and value)
        if is_number and not (isinstance(value, int | float) and value >= 0):
            raise UsageError(f"The hparam {name} must be a number, 0 or more, not {value!r}.")
    for name in ("batch_size", "gradient_accumulation_steps"):
        if not isinstance(hparams[name], int) or hparams[name] < 1:
            raise UsageError(f"The hparam {name} must be a whole number, 1 or more.")
    for name in ("ema_decay", "label_smoothing"):
        if hparams[name] >= 1:
            raise UsageError(f"The hparam {name} must be below 1, not {hparams[name]}.")


def decode_hparams(overrides: Overrides) -> Values:
    """Returns the frozen decode hparams with `overrides` applied and checked."""
    values = Values("decode hparam", DECODE_DEFAULTS).parse(overrides)
    given = resolve(overrides, DECODE_DEFAULTS, "decode hparam")
    if "batch_size" in given and "batch_tokens" not in given:
        values.batch_tokens = 0
    for name, value in values.values().items():
        minimum = 1 if name in ("batch_size", "beam_size") else 0
        if value is None or value < minimum:
            raise UsageError(f"The decode hparam {name} must be {minimum} or more, not {value}.")
    if values.top_p != 1 and not values.sampling_temp:
        raise UsageError("The decode hparam top_p applies only to sampling. Add sampling_temp=1.")
    return values.freeze()


def _as_json_value(value: object, what: str) -> object:
    """Returns `value` as it would be after being saved as JSON and read back."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [_as_json_value(item, what) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _as_json_value(item, what) for key, item in value.items()}
    raise UsageError(
        f"The {what} is a {type(value).__name__}, which cannot be saved with the run. Use a"
        " number, text, True, False, None, or a list or dict of those."
    )
