"""A family of published models, and the conversion of one weight in each direction."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from t2x.config.hparams import HParams
from t2x.data.vocab.pretrained import not_implemented
from t2x.errors import UsageError
from t2x.layers.activations import activation
from t2x.pretrained.weight_files import WeightFiles

Config: TypeAlias = Mapping[str, Any]
"""The contents of a published model's config.json, with the defaults that transformers adds."""


@dataclasses.dataclass(frozen=True)
class Weight:
    """One t2x variable, and the tensors in transformers that it is made of.

    Attributes:
        variable: The variable's name in checkpoints.
        tensors: The names of the tensors, which are joined along the variable's last axis.
        is_transposed: Whether the tensors are `[outputs, inputs]`, as PyTorch's `Linear` has them.
        shares: The relative sizes of the tensors. By default they are equal.
        is_optional: Whether a published model may lack it. It is then initialized at random.
    """

    variable: str
    tensors: Sequence[str]
    is_transposed: bool = False
    shares: Sequence[int] = ()
    is_optional: bool = False

    def shape(self, files: WeightFiles) -> list[int]:
        """Returns the shape of the result of `read`."""
        shapes = [files.shape(name)[:: -1 if self.is_transposed else 1] for name in self.tensors]
        return [*shapes[0][:-1], sum(shape[-1] for shape in shapes)]

    def read(self, files: WeightFiles) -> np.ndarray:
        """Returns the variable's value."""
        parts = [files[name].T if self.is_transposed else files[name] for name in self.tensors]
        return np.concatenate(parts, -1) if parts[1:] else parts[0]

    def split(self, value: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the tensors for a value of the variable. This reverses `read`."""
        ends = np.cumsum(self.shares or [1] * len(self.tensors))
        parts = np.split(value, ends[:-1] * value.shape[-1] // ends[-1], -1)
        return {
            name: np.ascontiguousarray(part.T if self.is_transposed else part)
            for name, part in zip(self.tensors, parts, strict=True)
        }


class Family(abc.ABC):
    """Maps the configuration and weights of one `model_type` to a registered t2x model, and back.

    Attributes:
        model: The registered name of the t2x model.
        hparams_set: The registered name of the set with the defaults for fine-tuning.
        prefix: What transformers puts before the base model's tensors in a model with a head, such
            as "bert". A tensor is found with or without it.
        exported_settings: Pairs of a field and a value that an export's config.json must have.
    """

    model: str
    hparams_set: str
    prefix = ""
    exported_settings: Sequence[tuple[str, object]] = ()

    @abc.abstractmethod
    def architecture(self, config: Config, files: WeightFiles) -> dict[str, Any]:
        """Returns the hparams that the weights depend on. A user cannot override them.

        The first use of `files` downloads the weights, so refuse a configuration before it.

        Raises:
            UsageError: If the configuration selects a variant that the t2x model lacks.
        """

    def defaults(self, config: Config, hparams: HParams) -> dict[str, float]:
        """Returns hparams that a user may override, such as dropout. `hparams` has the architecture."""
        return {}

    def max_length(self, config: Config) -> int:
        """Returns the most tokens that the model can read, or 0 if there is no limit."""
        return config.get("max_position_embeddings", 0)

    @abc.abstractmethod
    def weights(self, hparams: HParams) -> list[Weight]:
        """Lists the weights, apart from a classifier's. One that the model does not create is skipped."""

    @abc.abstractmethod
    def class_name(self, task: str) -> str:
        """Returns the class in transformers that loads an export.

        Args:
            task: "classification", or else the `task` that the problem describes.
        """

    def classifier(self, task: str) -> str | None:
        """Returns the name in transformers of the layer that is t2x's `classes`, if there is one."""
        return None

    def modules(self, layer: str) -> list[str]:
        """Returns what a layer of the weight files is called once loaded, or its equal parts if split."""
        return [layer]


def linear(
    layer: str, *sources: str, bias: bool = True, is_transposed: bool = True, **options: Any
) -> list[Weight]:
    """Returns the weights of a `Dense` layer that fuses the layers `sources`.

    Args:
        layer: The name of t2x's layer.
        *sources: The names of the layers in transformers.
        bias: Whether they have a bias.
        is_transposed: As for `Weight`.
        **options: Other fields of `Weight`.
    """
    kernel = Weight(f"{layer}/kernel", [f"{s}.weight" for s in sources], is_transposed, **options)
    return [kernel, *[Weight(f"{layer}/bias", [f"{s}.bias" for s in sources], **options)] * bias]


def norm(layer: str, source: str, bias: bool = True) -> list[Weight]:
    """Returns the weights of a `LayerNorm`, or without a bias those of an `RMSNorm`."""
    scale = Weight(f"{layer}/scale", [f"{source}.weight"])
    return [scale, *[Weight(f"{layer}/bias", [f"{source}.bias"])] * bias]


def is_tied(config: Config, files: WeightFiles, embedding: str, default: bool) -> bool:
    """Returns whether the output projection is the embedding. Two tensors that differ are not."""
    if not config.get("tie_word_embeddings", default):
        return False
    has_both = "lm_head.weight" in files and embedding in files
    return not has_both or np.array_equal(files["lm_head.weight"], files[embedding])


def require_settings(config: Config, **supported: object) -> None:
    """Refuses a configuration in which any of these settings has another value."""
    for name, value in supported.items():
        if config.get(name) not in (None, value):
            raise not_implemented("config.json", name, repr(config[name]))


def activation_in(config: Config, field: str) -> str:
    """Returns the activation that a field names, or refuses one that `t2x.layers` lacks."""
    name = "silu" if config[field] == "swish" else config[field]
    try:
        activation(name)
    except UsageError:
        raise not_implemented("config.json", field, repr(name)) from None
    return name
