"""Turns a request's JSON into the decoder's inputs, without letting it name a file or a URL."""

import base64
import contextlib
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2x.data.encoders.image import ImageEncoder
from t2x.data.files.images import ImageBytes
from t2x.data.input_reader import Input
from t2x.data.problem import Problem
from t2x.data.record_problem import RecordProblem
from t2x.errors import UsageError

_NETWORK = (
    "socket.connect",
    "socket.getaddrinfo",
    "urllib.Request",
    "subprocess.Popen",
    "os.system",
)
_FILES = ("open", "os.listdir", "os.scandir")


class Refusal(Exception):
    """A request that is answered with an HTTP `status`, because of the field `param` if one is named."""

    def __init__(self, status: int, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param = status, param


def takes_images(problem: Problem) -> bool:
    """Returns whether a problem's raw inputs are images."""
    return isinstance(problem, RecordProblem) and isinstance(
        problem.composition.encoder, ImageEncoder
    )


def inputs_of(problem: Problem, instances: list[Any]) -> list[Input]:
    """Reads instances as `Predictor` reads a list. `{"b64": TEXT}` stands for bytes."""
    if takes_images(problem):
        return [Input({}, _image(each)) for each in instances]
    reader = problem.input_reader()
    decode = bytes.decode if reader.roles else bytes
    given = [_with_bytes(each, decode) for each in instances]
    inputs = list(reader.from_memory(given))
    if len(inputs) != len(given):  # A conversation alone is read as one input.
        raise UsageError(
            "Each instance must be a whole input. Put a conversation in a list of its own."
        )
    return inputs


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


class FileGuard:
    """Stops a problem's own code from opening what a request names, as `encode` may do with a path.

    Python reports each open file and connection to it. TensorFlow's own readers are made to report too.
    """

    _reading = threading.local()
    _is_installed = False

    @classmethod
    @contextlib.contextmanager
    def around(cls, instances: Any, assets: Path | None) -> Iterator[None]:
        """Refuses, in this thread, any connection and any file that is named in `instances`."""
        if not cls._is_installed:
            cls._install()
        cls._reading.request = instances, assets
        try:
            yield
        finally:
            cls._reading.request = None

    @classmethod
    def _install(cls) -> None:
        def reporting(function: Any, place: int) -> Any:
            def report(*args: Any, **kwargs: Any) -> Any:
                cls._audit("open", (*args[place:], *kwargs.values(), ""))
                return function(*args, **kwargs)

            return report

        tf.io.read_file = reporting(tf.io.read_file, 0)
        tf.io.gfile.GFile.__init__ = reporting(tf.io.gfile.GFile.__init__, 1)
        sys.addaudithook(cls._audit)
        cls._is_installed = True

    @classmethod
    def _audit(cls, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _FILES + _NETWORK or not (
            request := getattr(cls._reading, "request", None)
        ):
            return
        if event in _FILES:
            (instances, assets), name = request, arguments[0]
            name = name.numpy() if tf.is_tensor(name) and tf.executing_eagerly() else name
            path = Path(name.decode(errors="replace") if isinstance(name, bytes) else str(name))
            texts = (each.strip() for each in tf.nest.flatten(instances) if isinstance(each, str))
            is_named = any(Path(text).name in (path.name, path.stem) for text in texts)
            is_own = path.suffix == ".pyc" or (assets and path.resolve().is_relative_to(assets))
            if is_own or not is_named:
                return
        # This is no OSError, which code that opens files might catch.
        raise Refusal(400, "The server reads no paths or URLs. Send the contents instead.")
