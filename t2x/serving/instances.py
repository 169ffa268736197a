"""Turns a request's JSON into the decoder's inputs, without letting it name a file or a URL."""

import base64
import functools
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from t2x.data.encoders.image import ImageEncoder
from t2x.data.files.images import MAX_PIXELS, ImageBytes, count_pixels
from t2x.data.input_reader import Input
from t2x.data.problem import Problem
from t2x.data.record_problem import RecordProblem
from t2x.data.types import Arrays, Decoded
from t2x.errors import UsageError
from t2x.inference import composite
from t2x.inference.decoder import Decoder
from t2x.serving.file_guard import guarding_files, texts_in
from t2x.serving.generation import Reply

_MAX_CHARACTERS = 100_000


class Refusal(Exception):
    """A request that is answered with an HTTP `status`, because of the field `param` if one is named."""

    def __init__(self, status: int, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param = status, param


@dataclass(eq=False)
class Instance:
    """One input of a request, on its way through the model.

    Attributes:
        given: The input.
        features: Its features as a batch of one, or None if it has nothing to predict from.
        tokens: The number of its tokens, or 0 if it is no text.
        reply: The settings of its reply. Only a chat model uses them.
        record: Its decoded record, once it has one.
    """

    given: Input
    features: Arrays
    tokens: int
    reply: Reply
    record: Decoded = field(default_factory=dict)

    @functools.cached_property
    def shapes(self) -> str:
        """The names, types and sizes of its features."""
        return _shapes(self.features)


def takes_images(problem: Problem) -> bool:
    """Returns whether a problem's raw inputs are images."""
    return isinstance(problem, RecordProblem) and isinstance(
        problem.composition.encoder, ImageEncoder
    )


def _image(instance: Any) -> ImageBytes | np.ndarray:
    while isinstance(instance, Mapping) and len(instance) == 1 and "b64" not in instance:
        (instance,) = instance.values()
    image = np.array(instance) if isinstance(instance, list) else _with_bytes(instance, ImageBytes)
    if not (isinstance(image, ImageBytes) or getattr(image, "dtype", np.dtype(str)).kind in "iuf"):
        raise UsageError(
            'Send an image as {"b64": "THE FILE IN BASE64"}, or as rows of pixels. The server reads no'
            " paths or URLs."
        )
    return image


def _with_bytes(value: Any, convert: Any) -> Any:
    if isinstance(value, dict):
        if value.keys() == {"b64"}:
            return convert(base64.b64decode(value["b64"]))
        return {name: _with_bytes(each, convert) for name, each in value.items()}
    return [_with_bytes(each, convert) for each in value] if isinstance(value, list) else value


class Reader:
    """Checks and encodes each instance by itself, so that a bad one never joins a batch.

    Attributes:
        lock: Held while the problem encodes, which need not be safe for threads.
    """

    def __init__(self, decoder: Decoder, max_input_tokens: int) -> None:
        self._decoder, self._problem, self._max_tokens = decoder, decoder.problem, max_input_tokens
        self._cuts_inputs = bool(self._problem.input_limit(decoder.hparams))
        self._reader, self.lock = self._problem.input_reader(), threading.Lock()

    def read(self, values: list[Any]) -> list[Instance]:
        """Reads instances as `Predictor` reads a list. `{"b64": TEXT}` stands for bytes."""
        found: list[Instance] = []
        try:
            for given in self._inputs(values):
                features = None if given.raw is None else self._encoded([given])
                reply = Reply.of(self._decoder.decode_hparams)
                found.append(Instance(given, features, self._count_tokens(features), reply))
        except Refusal:
            raise
        except Exception as error:  # A problem may fail in any way on what it does not expect.
            cause = (
                error if isinstance(error, UsageError) else f"It does not fit the model: {error!r}"
            )
            raise Refusal(
                400, f"{f'Instance {len(found)}: ' if found else ''}{cause}"[:600]
            ) from error
        return found

    def batch_of(self, instances: Sequence[Instance]) -> Arrays:
        """Returns the features of some instances together. Only the problem knows how to pad them."""
        first, others = instances[0].features, instances[1:]
        is_dense = isinstance(first, dict) and all(
            np.shape(v)[:1] == (1,) and isinstance(v, np.ndarray) for v in first.values()
        )
        if is_dense and all(each.shapes == instances[0].shapes for each in others):
            return {
                name: np.concatenate([each.features[name] for each in instances]) for name in first
            }
        return self._encoded([each.given for each in instances]) if others else first

    def _inputs(self, values: list[Any]) -> list[Input]:
        if takes_images(self._problem):
            images = list(map(_image, values))
            if sum(map(count_pixels, images)) > MAX_PIXELS:
                raise Refusal(
                    413, f"The images have over {MAX_PIXELS:,} pixels. Send fewer at a time."
                )
            return [Input({}, each) for each in images]
        reader = self._reader
        values = _with_bytes(values, bytes.decode if reader.roles else bytes)
        if reader.roles and max(map(len, texts_in(values)), default=0) > _MAX_CHARACTERS:
            raise Refusal(413, f"A text has over {_MAX_CHARACTERS:,} characters. Split it.")
        with self.lock, guarding_files(values, self._problem.assets):
            inputs = list(reader.from_memory(values))
        if len(inputs) != len(values):  # A conversation alone is read as one input.
            raise UsageError("Each instance must be a whole input. Put a conversation in a list.")
        return inputs

    def _encoded(self, inputs: list[Input]) -> Arrays:
        raw = [each.raw for each in inputs]
        with self.lock, guarding_files(raw, self._problem.assets):
            return self._decoder.encode(raw)

    def _count_tokens(self, features: Arrays) -> int:
        is_text = isinstance(features, dict) and self._problem.has_text_inputs
        shapes = [np.shape(each) for each in features.values()] if is_text else []
        count = max((shape[1] for shape in shapes if shape[1:]), default=0)
        if count > (limit := self._max_tokens) and not self._cuts_inputs:
            raise Refusal(
                413, f"A text has {count:,} tokens, and the limit is {limit:,}. Split it."
            )
        return count


def _shapes(features: Arrays) -> str:
    if isinstance(features, dict):
        return str({name: _shapes(each) for name, each in features.items()})
    if isinstance(features, list | tuple):
        return str(list(map(_shapes, features)))
    arrays = map(np.asarray, composite.components(features).values())
    return str([(each.dtype.kind, each.shape) for each in arrays])
