"""Reports an error in a user's `t2x.Model` in a few lines, with their own file, line and shapes."""

import contextlib
import linecache
import re
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

import tensorflow as tf

from t2x.errors import RunError, UsageError
from t2x.estimator.internals import failed_ops, forward_op

# A file, a line in it, and the function there.
Place = tuple[str, int, str]

_PACKAGE = Path(__file__).parents[1]
_CALLERS = ("modeling/forward.py", "modeling/class_model_fn.py", "experiment/debugging.py")
_LIBRARIES = re.compile(
    r"/(tensorflow\w*|tf_keras|keras|numpy|gin|absl)/|__autograph_generated|^<(frozen|string)"
    rf"|^{re.escape(str(_PACKAGE))}/|^{re.escape(sysconfig.get_path('stdlib'))}/(?!site-packages)"
)
_PLACE = re.compile(r'File "([^"]+)", line (\d+), in (\S+)')
# What TensorFlow and Keras write around the cause.
_WRAPPING = re.compile(
    r"\s*(File \"|\[\[|\[Op:|Graph execution error|Detected at node|Node: |in user code|\d+ (root|succ|der))"
)
_ADVICE = {
    "len is not well defined": "The batch size is known only at run time. Use tf.shape(x)[0].",
    "symbolic `tf.Tensor`": "Put that code in a tf.function, or use tf.where, tf.cond or tf.map_fn.",
    "no attribute 'numpy'": "In a graph a tensor has no value yet. Use tf.print, or --schedule=debug.",
}


class ModelError(RunError):
    """A line of the user's model failed. The original error is the `__cause__`."""


@contextlib.contextmanager
def explaining_model_errors() -> Iterator[None]:
    """Turns an error that a line of the user's model caused into a short `ModelError`."""
    try:
        yield
    except (UsageError, RunError, OSError):
        raise
    except Exception as error:
        ops = failed_ops(error) if isinstance(error, tf.errors.OpError) else []
        stack = [place for op in ops for place in _stack_of(op)]
        stack = stack or _places(traceback.extract_tb(error.__traceback__))
        inner = [
            (m[1], int(m[2]), m[3])
            for m in _PLACE.finditer(str(error).partition("Original stack")[0])
        ]
        places = _own(stack) and list(dict.fromkeys([*_own(stack), *_own(inner, anywhere=not ops)]))
        if not places:
            raise
        shapes = "" if ops else _shapes_in(error, places[-1])
        advice = next((text for sign, text in _ADVICE.items() if sign in str(error)), "")
        lines = [cause_of(error), *shown(places), shapes, advice]
        lines.append(
            "The trainer's --schedule=debug runs the model eagerly, and --verbose shows the traceback."
        )
        raise ModelError("\n".join(filter(None, lines))) from error


def raised_at(error: Exception) -> list[str]:
    """Returns the lines that show where the user's model raised an error."""
    return shown(_own(_places(traceback.extract_tb(error.__traceback__))))


def origin(op: tf.Operation) -> list[str]:
    """Returns the lines that show where the user's code made an op, or else where t2x's did."""
    stack = _stack_of(op)
    ours = [
        place
        for place in stack
        if place[0].startswith((f"{_PACKAGE}/models", f"{_PACKAGE}/layers"))
    ]
    return shown(_own(stack) or ours or _own(stack, anywhere=True))


def shown(places: list[Place]) -> list[str]:
    """Formats the innermost places as a traceback does."""
    return [
        f'  File "{file}", line {line}, in {function}\n    {linecache.getline(file, line).strip()}'
        for file, line, function in places[-3:]
    ]


def _stack_of(op: tf.Operation) -> list[Place]:
    return _places((forward_op(op) or op).traceback or ())


def _places(frames: Iterable[traceback.FrameSummary]) -> list[Place]:
    return [(frame.filename, frame.lineno or 0, frame.name) for frame in frames]


def _own(stack: list[Place], anywhere: bool = False) -> list[Place]:
    """Returns the user's places, which unless `anywhere` must be below t2x's call of a model."""
    calls = [n for n, place in enumerate(stack) if place[0].endswith(_CALLERS)]
    below = stack if anywhere else stack[calls[0] :] if calls else []
    return [place for place in below if not _LIBRARIES.search(place[0])]


def cause_of(error: Exception) -> str:
    """Returns an error's message without the places and the wrapping that TensorFlow adds."""
    text = re.split(r"Original stack trace|Call arguments received|Arguments received", str(error))[
        0
    ]
    lines = text.splitlines()
    # In a traceback, a line of source follows each place.
    is_source = [False, *(bool(_PLACE.search(line)) for line in lines)]
    kept = [
        line.strip()
        for line, skip in zip(lines, is_source, strict=False)
        if not (skip or _WRAPPING.match(line))
    ]
    message = re.sub(
        r"\{\{.*?\}\} ?|\x1b\[\d+m|\[Op:.*", "", " ".join(dict.fromkeys(filter(None, kept)))
    )
    return f"{type(error).__name__} in the model: {message.strip()[:600]}"


def _shapes_in(error: Exception, place: Place) -> str:
    """Lists the tensors that a line names."""
    names, found = (
        re.findall(r"[A-Za-z_]\w*", linecache.getline(*place[:2])),
        dict[str, tf.Tensor](),
    )
    for frame, line in traceback.walk_tb(error.__traceback__):
        if (frame.f_code.co_filename, line) == place[:2]:
            values = {name: frame.f_locals.get(name) for name in names}
            found = {name: value for name, value in values.items() if tf.is_tensor(value)}
    listed = [f"{name} is {value.dtype.name} {value.shape}" for name, value in found.items()]
    return f"There, {', '.join(listed)}." if listed else ""
