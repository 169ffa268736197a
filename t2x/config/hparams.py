"""Named, typed values: hparams sets, problem options and decode hparams."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from t2x.config.overrides import Overrides, resolve
from t2x.errors import UsageError, unknown

_Self = TypeVar("_Self", bound="Values")
# Assigning to any other attribute sets a value.
_OWN_ATTRIBUTES = ("_values", "_kind", "_frozen", "_set_name", "_overridden", "_read")

# The default and the meaning of each hparam that every set has.
HPARAMS: dict[str, tuple[Any, str]] = {
    "problem": (None, "The default for --problem."),
    "train_steps": (250_000, "The default for --train_steps."),
    "sizing": ("", "A registered rule that chooses, from the data, the hparams that are None."),
    "batch_size": (32, "The batch size of each worker and device. For text, see batch_unit."),
    "batch_unit": ("tokens", "What batch_size counts in text: tokens, with padding, or examples."),
    "max_batch_tokens": (
        0,
        "If batch_unit is examples, the most tokens in a batch. 0 is no limit.",
    ),
    "max_length": (256, "Texts with more tokens than this are cut or dropped. With 0, none are."),
    "sequence_length": (32, "The number of tokens in a window of running text."),
    "shuffle_buffer_size": (
        0,
        "The size of the buffer that shuffles a problem's examples. With 0, it holds as many as fit"
        " in 256 MB, or 10,000 if their sizes vary.",
    ),
    "optimizer": ("adam", "The name of a registered optimizer."),
    "optimizer_adam_beta1": (0.9, "The decay of the first moment in adam, adamw and muon's AdamW."),
    "optimizer_adam_beta2": (0.999, "The decay of their second moment."),
    "optimizer_adam_epsilon": (1e-8, "Their epsilon."),
    "optimizer_momentum_momentum": (0.9, "The momentum of momentum and muon."),
    "optimizer_momentum_nesterov": (False, "Whether momentum uses Nesterov's form."),
    "optimizer_adagrad_initial_accumulator": (0.1, "The starting value of adagrad's sums."),
    "learning_rate": (0.001, "The value of the schedule's factor constant."),
    "learning_rate_constant": (
        None,
        "If it is set, as in the Transformer sets, it takes the place of learning_rate. An override"
        " of learning_rate unsets it.",
    ),
    "learning_rate_schedule": ("constant", "A product of factors, as in constant*linear_warmup."),
    "learning_rate_warmup_steps": (100, "The length of the warm-up."),
    "learning_rate_decay_steps": (
        5000,
        "The length of a decay. In fine-tuning, 0 is the whole run.",
    ),
    "learning_rate_decay_rate": (0.5, "The multiplier of step_decay."),
    "learning_rate_decay_start": (0, "The step at which cosine, linear and step decays start."),
    "clip_grad_norm": (0.0, "The largest global norm of the gradient. With 0, there is no limit."),
    "weight_decay": (0.0, "The decay of matrices. adamw, adafactor and muon decouple it."),
    "label_smoothing": (0.0, "The label smoothing of the built-in models."),
    "gradient_accumulation_steps": (1, "The number of batches that make one update."),
    "ema_decay": (0.0, "The decay of the weights' moving average. With 0, there is none."),
    "ema_variables": ("", "A regular expression for the variables to average. By default, all."),
    "frozen_variables": ("", "A regular expression for the variables that must not be trained."),
    "variable_groups": (
        [],
        "Other training settings for some variables, as in ['^encoder/: learning_rate=1e-5',"
        " 'embedding: optimizer=adagrad']. A variable takes the first pattern that is found in its name.",
    ),
    "head_rate_factor": (1.0, "A factor on the learning rate of the last layer, `classes`."),
    "class_weights": (
        None,
        "The weight of each class in the training loss: balanced, a list in the order of the classes,"
        " or some of them by name, as in 'fraud:5,spam:2'.",
    ),
    "precision": ("float32", "The type that training computes in: float32, bfloat16 or float16."),
    "gradient_checkpointing": (False, "Whether to compute activations again, and not keep them."),
    "position_encoding": ("sinusoidal", "In a Transformer stack: sinusoidal or rotary."),
    "normalization": ("layer", "In a Transformer stack: layer or rms."),
    "ffn_activation": ("relu", "In a Transformer stack: relu, gelu, swiglu or geglu."),
    "pretrained_from": ("", "The published model that the run starts from. --pretrained sets it."),
    "fine_tuning_epochs": (0.0, "Above 0, the default length of the run and of its decay."),
    "lora_rank": (0, "Above 0, a published model trains low-rank updates and its head alone."),
    "lora_alpha": (32.0, "LoRA's updates are scaled by lora_alpha / lora_rank."),
}
DECODE_HPARAMS: dict[str, tuple[Any, str]] = {
    "batch_size": (32, "The number of inputs in a batch, where batch_tokens does not apply."),
    "batch_tokens": (
        4096,
        "The size of a batch of texts in a search. Each counts as its tokens plus extra_length. If"
        " you give only batch_size, this is 0, which turns it off.",
    ),
    "beam_size": (4, "The width of the beam search. With 1, decoding is greedy."),
    "alpha": (
        0.6,
        "A score is the log-probability divided by ((5 + length) / 6) ** alpha. A run that is trained"
        " from scratch and judged by BLEU chooses its own default.",
    ),
    "early_stopping": (
        True,
        "Ends beam search once no hypothesis would win by ending at the next step. Without it, the"
        " search goes on while a longer output that alpha favors is possible.",
    ),
    "extra_length": (
        50,
        "The number of tokens by which an output can be longer than its input. The default grows to"
        " suit the training targets.",
    ),
    "max_length": (0, "The greatest length of an output. With 0, only extra_length limits it."),
    "min_length": (0, "The fewest tokens in an output, not counting a prompt."),
    "return_beams": (False, "Whether to write every beam. On a line, tabs separate them."),
    "write_beam_scores": (False, "Whether a line has the scores too."),
    "sampling_temp": (0.0, "With a temperature above 0, the decoder samples and does not search."),
    "sampling_keep_top_k": (0, "If it is set, sampling considers only this many likeliest tokens."),
    "top_p": (1.0, "Sampling considers only the fewest tokens whose probabilities add up to this."),
    "seed": (0, "The seed for sampling."),
    "repetition_penalty": (1.0, "Above 1, tokens in the output or its prompt become less likely."),
    "no_repeat_ngram_size": (0, "If it is set, no sequence of this many tokens is repeated."),
    "top_k": (0, "If it is set, a record keeps the probabilities of only this many classes."),
}
DEFAULTS = {name: default for name, (default, _) in HPARAMS.items()}
DECODE_DEFAULTS = {name: default for name, (default, _) in DECODE_HPARAMS.items()}
PRECISIONS = ("float32", "bfloat16", "float16")
_CHOICES = {"precision": PRECISIONS, "batch_unit": ("tokens", "examples")}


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
        # The names that `parse` has changed, the latest last, and those that anything has read.
        self._overridden: list[str] = []
        self._read: set[str] = set()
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
        self._read.add(name)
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

    def __deepcopy__(self: _Self, memo: dict[int, object]) -> _Self:
        duplicate = object.__new__(type(self))
        # Estimator gives a model_fn a copy, and what is read from that has had its effect too.
        vars(duplicate).update(copy.deepcopy(vars(self), memo), _read=self._read)
        return duplicate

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
        self._read.update(self._values)
        return saved_form(self)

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
        return override(self, resolve(overrides, self._values, self._kind))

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


def override(values: _Self, changes: Mapping[str, Any]) -> _Self:
    """Sets some values, and records which have changed."""
    for name, value in changes.items():
        is_changed = name not in values or values._values[name] != value
        if name == "learning_rate" and "learning_rate_constant" not in changes:
            # Even the set's own value changes the rate, by taking the place of the constant.
            is_changed |= values._values.get("learning_rate_constant") is not None
        values[name] = value
        if is_changed:
            values._overridden.append(name)
    return values


def overridden(values: Values) -> list[str]:
    """Returns the names of the overrides that changed a set, with the latest last."""
    return list(dict.fromkeys(values._overridden[::-1]))[::-1]


def unread_overrides(values: Values) -> list[str]:
    """Returns those of `overridden` that have not been read from these values or from a copy."""
    return [name for name in overridden(values) if name not in values._read]


def saved_form(values: Values) -> dict[str, Any]:
    """Returns all values to save, check or show, which does not count as reading them."""
    return copy.deepcopy(values._values)


def unread_copy(hparams: HParams) -> HParams:
    """Returns a copy of which nothing has been read yet."""
    duplicate = hparams.copy()
    duplicate._read = set()
    return duplicate


def copy_as_set(hparams: HParams, name: str | None) -> HParams:
    """Returns a copy without overrides, which records the name of any registered set that it is."""
    named = unread_copy(hparams)
    named._set_name, named._overridden = name, []
    return named


def hparams_set_name(hparams: HParams) -> str | None:
    """Returns the name of the registered set that `hparams` came from, if it came from one."""
    return hparams._set_name


def check_hparams(given: HParams, stored: Mapping[str, Any]) -> None:
    """Raises `UsageError` if one of t2x's own hparams is out of range. `stored` are the run's."""
    hparams = saved_form(given)
    for name, default in DEFAULTS.items():
        value = hparams[name]
        is_number = type(default) in (int, float) or (name == "learning_rate_constant" and value)
        if is_number and not (isinstance(value, int | float) and value >= 0):
            raise UsageError(f"The hparam {name} must be a number, 0 or more, not {value!r}.")
    for name, choices in _CHOICES.items():
        if hparams[name] not in [*choices, stored.get(name, choices[0])]:
            raise unknown(name, str(hparams[name]), choices)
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


def over_defaults(defaults: Mapping[str, Any], overrides: Overrides) -> Overrides:
    """Puts decode hparams over a problem's defaults. To ask for a search ends a default of sampling."""
    if "sampling_temp" in defaults:
        given = resolve(overrides, DECODE_DEFAULTS, "decode hparam")
        if not given.get("sampling_temp", "beam_size" not in given):
            defaults = {
                k: v for k, v in defaults.items() if not k.startswith(("sampling", "top_p"))
            }
    return [defaults, overrides]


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
