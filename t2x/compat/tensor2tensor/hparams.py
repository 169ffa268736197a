"""Converts between Tensor2Tensor's hparams, which may hold functions, and t2x's, which are JSON.

t2x's hparams hold the values of the set that JSON can hold, and the set's name. Tensor2Tensor's are
made again from the set whenever they are needed, with the values that have been changed since.
"""

import json
from collections.abc import Iterator

from tensor2tensor.layers import common_hparams
from tensor2tensor.utils import decoding, hparam, registry

from t2x.compat.t2t_package import SET_HPARAM
from t2x.compat.tf1 import tf1_behavior
from t2x.config.hparams import DECODE_DEFAULTS, DEFAULTS, HParams, Values
from t2x.config.overrides import Overrides
from t2x.config.ranges import RangedHParams
from t2x.errors import UsageError

# The hparams that t2x applies to any model_fn. Tensor2Tensor's models would ignore t2x's others.
_APPLIED_BY_T2X = ("problem", "train_steps", "gradient_accumulation_steps", "frozen_variables")
# The decode hparams that only Tensor2Tensor's own decoding loop applies, with what to do instead.
_NOT_DECODED = {
    "shards shard_id shards_start_offset shard_google_format": "Split the file instead",
    "decode_to_file decode_reference": "Give the flag of that name instead",
    "delimiter num_decodes num_samples": "Give one input on each line of --decode_from_file",
    "save_images display_decoded_images": "--schedule=decode saves pictures under decode/",
}


def to_t2x(set_name: str) -> HParams:
    """Returns t2x's hparams for a set in Tensor2Tensor's registry."""
    with tf1_behavior():
        return HParams(**dict(_json_values(registry.hparams(set_name))), **{SET_HPARAM: set_name})


def to_t2t(hparams: HParams) -> hparam.HParams:
    """Returns new Tensor2Tensor hparams with the values of `hparams`.

    If those are a t2x model's, the result is only good for reading a problem's data.

    Raises:
        UsageError: If one of t2x's hparams was changed that Tensor2Tensor would ignore.
    """
    if SET_HPARAM not in hparams:
        result = common_hparams.basic_params1()
        result.batch_size, result.max_length = hparams.batch_size, hparams.max_length
        return result
    result, original = registry.hparams(hparams[SET_HPARAM]), to_t2x(hparams[SET_HPARAM])
    for name, value in hparams.values().items():
        if name in original and value == original[name]:
            continue
        if hasattr(result, name):
            setattr(result, name, value)
        elif name not in DEFAULTS:
            result.add_hparam(name, value)
        elif name not in _APPLIED_BY_T2X:
            raise UsageError(
                f"The hparam {name} is t2x's own, and Tensor2Tensor's models do not use it. Leave"
                " it out."
            )
    return result


def decode_hparams(overrides: Overrides) -> Values:
    """Returns Tensor2Tensor's decode hparams with `overrides` applied.

    Raises:
        UsageError: If one was changed that t2x cannot honour.
    """
    defaults = dict(_json_values(decoding.decode_hparams()), top_k=0)
    values = Values("decode hparam", defaults).parse(overrides)
    for names, advice in _NOT_DECODED.items():
        for name in names.split():
            if values[name] != defaults[name]:
                raise UsageError(f"t2x cannot honour the decode hparam {name}. {advice}.")
    values.batch_size = values.batch_size or DECODE_DEFAULTS["batch_size"]
    return values.freeze()


def set_ranges(name: str, ranges: RangedHParams) -> None:
    """Copies a range from Tensor2Tensor's registry into `ranges`."""
    found = common_hparams.RangedHParams()
    registry.ranged_hparams(name)(found)
    scales = {
        found.LOG_SCALE: ranges.LOG_SCALE,
        found.REVERSE_LOG_SCALE: ranges.REVERSE_LOG_SCALE,
    }
    for key, choices, *_ in [*found._categorical_params.values(), *found._discrete_params.values()]:
        ranges.set_categorical(key, choices)
    for key, low, high, scale, _ in found._float_params.values():
        ranges.set_float(key, low, high, scales.get(scale))
    for key, low, high, scale, _ in found._int_params.values():
        ranges.set_int(key, low, high, scales.get(scale))


def _json_values(source: hparam.HParams) -> Iterator[tuple[str, object]]:
    for name, value in source.values().items():
        is_number = type(DEFAULTS.get(name)) in (int, float)
        # The dicts map features to functions, so an empty one cannot be overridden either.
        if isinstance(value, dict) or hasattr(HParams, name) or (is_number and value is None):
            continue
        try:
            plain = json.loads(json.dumps(value))
        except TypeError:
            continue
        # A set may assign 0 to a float hparam, which --hparams must still be able to make 0.5.
        is_float = source._hparam_types[name] == (float, False) and type(plain) is int
        yield name, float(plain) if is_float else plain
