"""Finds the name that each Keras weight of a graph has in another graph of the same model.

The names themselves cannot be relied on. Keras numbers unnamed layers in order of creation, so a
layer that only training creates shifts the later ones. It also names a weight after the layers
through which it was first called. Layers are therefore matched by the code that created them.
"""

import collections
import inspect
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from t2x.errors import UsageError
from t2x.estimator.internals import checkpoint_name
from t2x.keras_graph.variables import WEIGHT_OWNER
from t2x.keras_graph.versions import Layer
from t2x.keras_graph.weights import own_variables

# A call stack, innermost first. Each call is a file, a function's first line and an instruction.
_Stack = tuple[tuple[str, int, int], ...]


@dataclass(eq=False)
class Origin:
    """Describes a layer or an unnamed variable, and holds no reference to its graph.

    Attributes:
        name: Its name in its own graph.
        kind: What any match must share: the class, the given name and the variable scope.
        stack: The calls that created it.
        name_scope: The name scope in which it was created.
        weights: The shapes of its own variables, by checkpoint name.
        children: What its own methods created.
    """

    name: str
    kind: tuple[str, str, str]
    stack: _Stack
    name_scope: str
    weights: dict[str, str] = field(default_factory=dict)
    children: list["Origin"] = field(default_factory=list)

    @property
    def is_named(self) -> bool:
        """Whether the model's code gave it a name."""
        return bool(self.kind[1])

    def all_weights(self) -> dict[str, str]:
        """Returns `weights`, with those of everything that it created."""
        inner = [child.all_weights() for child in self.children]
        return self.weights | {name: shape for each in inner for name, shape in each.items()}


class Origins:
    """Records where one build of a model creates its layers and unnamed variables."""

    def __init__(self) -> None:
        self._made: list[tuple[Layer | tf.Variable, int | None, Origin]] = []

    def add_layer(self, layer: Layer, is_named: bool) -> None:
        """Records a layer whose `__init__` is running."""
        kind = type(layer).__name__
        # A copy, such as Bidirectional makes, is named after the numbered name of its original.
        is_named = is_named and not any(
            origin.kind[:2] == (kind, "") and layer.name.endswith(f"_{origin.name}")
            for _, _, origin in self._made
        )
        self._add(layer, layer.name, kind, layer.name if is_named else "")

    def create_variable(self, make: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        """Acts as a variable creator that records unnamed variables, which are numbered too."""
        variable = make(**arguments)
        if not (arguments.get("name") or arguments.get("collections") or WEIGHT_OWNER.get()):
            self._add(variable, checkpoint_name(variable), "Variable", "")
        return variable

    def variables(self) -> dict[str, tf.Variable]:
        """Returns the recorded variables and the layers' variables, by checkpoint name."""
        return {checkpoint_name(v): v for made, _, _ in self._made for v in _variables_of(made)}

    def tree(self) -> list[Origin]:
        """Returns what the model's own code created, in order of creation."""
        origins, seen = {id(made): origin for made, _, origin in self._made}, set()
        roots: list[Origin] = []
        for origin in origins.values():
            origin.children = []
        for made, owner, origin in self._made:
            shapes = {checkpoint_name(each): str(each.shape) for each in _variables_of(made)}
            # A variable that several layers share belongs to the first.
            origin.weights = {name: shape for name, shape in shapes.items() if name not in seen}
            seen |= set(shapes)
            (origins[owner].children if owner in origins else roots).append(origin)
        return roots

    def _add(self, made: Layer | tf.Variable, name: str, kind: str, given_name: str) -> None:
        stack, owner, frame = [], None, inspect.currentframe()
        while frame and owner is None:
            code = frame.f_code
            stack.append((code.co_filename, code.co_firstlineno, frame.f_lasti))
            caller = frame.f_locals.get("self") if code.co_varnames[:1] == ("self",) else None
            if caller is not made and hasattr(type(caller), "_flatten_layers"):
                owner = id(caller)
            frame = frame.f_back
        scope = tf.compat.v1.get_variable_scope().name
        origin = Origin(name, (kind, given_name, scope), tuple(stack), tf.get_current_name_scope())
        self._made.append((made, owner, origin))


def match_names(trained: list[Origin], here: list[Origin]) -> dict[str, str]:
    """Maps the names of the weights in `here` to their names in `trained`.

    A weight that has no match keeps its name.

    Raises:
        UsageError: If a layer could be any of several, or would get another layer's weights.
    """
    names = dict(_weight_pairs(trained, here))
    taken = set(names.values())
    for name in (name for origin in here for name in origin.all_weights() if name not in names):
        if name in taken:
            raise UsageError(
                f"The model creates {name} only outside training, where that name belongs to another"
                " weight. Create each layer once, in build(), and give it a name."
            )
        names[name] = name
    return names


def save_as(variable: tf.Variable, name: str) -> None:
    """Makes every saver save and restore `variable` under `name`."""
    shape = variable.shape.as_list()
    variable._set_save_slice_info(tf.Variable.SaveSliceInfo(name, shape, [0] * len(shape), shape))


def _variables_of(made: Layer | tf.Variable) -> list[tf.Variable]:
    return [made] if isinstance(made, tf.Variable) else own_variables(made)


def _weight_pairs(trained: list[Origin], here: list[Origin]) -> Iterator[tuple[str, str]]:
    for candidates, wanted in _grouped(trained, here, lambda origin: origin.kind):
        matches: dict[Origin, Origin] = {}
        _match(candidates, wanted, 0, matches)
        for origin, source in matches.items():
            if len(origin.weights) == len(source.weights):
                yield from zip(origin.weights, source.weights, strict=True)
            else:  # The layer has a weight in only one of the modes.
                sources = {name.rpartition("/")[2]: name for name in source.weights}
                ends = {name: name.rpartition("/")[2] for name in origin.weights}
                yield from ((name, sources[end]) for name, end in ends.items() if end in sources)
            yield from _weight_pairs(source.children, origin.children)


def _match(
    trained: list[Origin], here: list[Origin], depth: int, matches: dict[Origin, Origin]
) -> None:
    """Adds to `matches`. The origins are of one kind, and share their `depth` innermost calls."""
    if not trained or not here:
        return
    if len(trained) + len(here) > 2 and any(len(each.stack) > depth for each in here):
        for group in _grouped(trained, here, lambda origin: origin.stack[depth : depth + 1]):
            _match(*group, depth + 1, matches)
        trained, here = _unmatched(trained, here, matches)
    # The rest were created by different code, such as `loss` and `predict`, or by one loop.
    if len(trained) == len(here):
        matches.update(zip(here, trained, strict=True))
        return
    for key in (_shapes, lambda origin: (_shapes(origin), origin.name_scope)):
        for candidates, wanted in _grouped(*_unmatched(trained, here, matches), key):
            if len(candidates) == len(wanted):
                matches.update(zip(wanted, candidates, strict=True))
    for candidates, wanted in _grouped(*_unmatched(trained, here, matches), _shapes):
        if candidates and wanted and _shapes(wanted[0]):
            raise UsageError(
                f"Training creates {', '.join(each.name for each in candidates)}, where evaluation"
                f" or decoding creates {', '.join(each.name for each in wanted)}, and t2x cannot"
                " tell which trained weights belong to which. Give each one its own name with"
                " name=..., or create them all in build() in every mode. To keep an existing"
                " checkpoint, use the names that they have in training."
            )


def _shapes(origin: Origin) -> tuple[str, ...]:
    return tuple(origin.all_weights().values())


def _unmatched(
    trained: list[Origin], here: list[Origin], matches: dict[Origin, Origin]
) -> tuple[list[Origin], list[Origin]]:
    taken = set(matches.values())
    return [o for o in trained if o not in taken], [o for o in here if o not in matches]


def _grouped(
    trained: list[Origin], here: list[Origin], key: Callable[[Origin], Hashable]
) -> list[tuple[list[Origin], list[Origin]]]:
    """Splits both lists by `key`, and keeps their order."""
    groups: dict[Hashable, tuple[list[Origin], list[Origin]]]
    groups = collections.defaultdict(lambda: ([], []))
    for side, origins in enumerate((trained, here)):
        for origin in origins:
            groups[key(origin)][side].append(origin)
    return list(groups.values())
