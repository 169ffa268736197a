"""Matches a warm start's classes and tokens by name, and finds the variables that they index."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path

from t2x.data.files.masks import MaskClasses
from t2x.data.problem import Problem
from t2x.data.vocab.classes import Classes
from t2x.data.vocab.label_spellings import loose_form
from t2x.data.vocab.vocabulary_files import token_names
from t2x.system.console import log

Shapes = Mapping[str, list[int]]
# The axes of each variable whose size depends on the number of ids, or None if that is unknown.
Axes = dict[str, list[int] | None]


@dataclasses.dataclass(frozen=True)
class IdChange:
    """Describes how a run's classes or tokens differ from those of its warm-start source.

    Attributes:
        noun: "classes" or "tokens".
        size_name: The field of the problem's `Description` that counts them.
        old: The names in the warm-start source, by id.
        new: The names in this run, by id.
        old_ids: For each new id, the id of the same name in the source, or -1.
    """

    noun: str
    size_name: str
    old: list[str]
    new: list[str]
    old_ids: list[int]

    @property
    def keeps_ids(self) -> bool:
        """Whether every id that both runs use has the same meaning in both."""
        return all(old == new for new, old in enumerate(self.old_ids[: len(self.old)]))

    def summary(self) -> str:
        """Returns a line that says which names are shared, new and dropped."""
        pairs, kept = list(zip(self.new, self.old_ids, strict=True)), set(self.old_ids)
        groups = {
            "shared": [name for name, old in pairs if old >= 0],
            "new": [name for name, old in pairs if old < 0],
            "dropped": [name for old, name in enumerate(self.old) if old not in kept],
        }
        return "; ".join(
            f"{len(names):,} {kind}" + (f" ({_listed(names)})" if names else "")
            for kind, names in groups.items()
        )


def id_changes(problem: Problem) -> list[IdChange]:
    """Compares a prepared problem's classes and vocabulary with those of its warm-start source."""
    changes = []
    kinds: list[tuple[str, str, Callable[[Path], list[str]], Callable[[str], str]]] = [
        ("classes", "num_classes", _class_names, loose_form),
        ("tokens", "vocab_size", token_names, str),
    ]
    for noun, size_name, names_in, form in kinds:
        new = names_in(problem.assets) if problem.assets else []
        if new and problem.warm_start_assets is None:
            log.warning(
                f"The warm-start checkpoint is in no t2x run directory, so its {noun} are unknown."
                " They are assumed to be this run's, in the same order."
            )
        old = names_in(problem.warm_start_assets) if problem.warm_start_assets else []
        if old and new and old != new:
            exact, taken = {name: number for number, name in enumerate(old)}, set(new)
            alike = {form(name): number for name, number in exact.items() if name not in taken}
            old_ids = [exact[n] if n in exact else alike.pop(form(n), -1) for n in new]
            changes.append(IdChange(noun, size_name, old, new, old_ids))
    return changes


def indexed_axes(change: IdChange, here: Shapes, saved: Shapes, grown: Shapes) -> Axes:
    """Finds the variables that have a row or column for each class or token.

    Comparing `here` with `grown` shows the axes that follow the count. For a model that does not
    take the count from the problem's description, the saved shapes must show them.

    Args:
        change: The classes or tokens.
        here: The shapes of the model's variables, in the order of their creation.
        saved: The shapes in the warm-start checkpoint.
        grown: The shapes in a model that was built for one id more. It may be empty.

    Returns:
        The axes by variable name. It is empty if the variables cannot be identified.
    """
    found: Axes = {}
    for name, shape in here.items():
        if grown.get(name, shape) != shape:
            found[name] = [axis for axis, size in enumerate(shape) if size != grown[name][axis]]
    if not found:
        return _axes_by_shape(change, here, saved)
    # A variable that only training makes, such as an auxiliary head, is not in that graph.
    unseen = [name for name in here if name not in grown and len(change.new) in here[name]]
    return {**found, **dict.fromkeys(unseen)}


def _axes_by_shape(change: IdChange, here: Shapes, saved: Shapes) -> Axes:
    sizes = (len(change.old), len(change.new))
    found: Axes = {}
    for name, shape in here.items():
        pairs = enumerate(zip(saved.get(name, ()), shape, strict=False))
        if axes := [axis for axis, pair in pairs if pair == sizes]:
            found[name] = axes
    if sizes[0] != sizes[1]:
        return found
    # Any layer may have that size by chance, so only the last kernel and one bias may have it.
    kernels = [name for name, shape in here.items() if len(shape) > 1]
    is_last = bool(kernels) and [name for name in kernels if name in found] == kernels[-1:]
    return found if is_last and len(found) <= 2 and len(found[kernels[-1]] or ()) == 1 else {}


def _class_names(assets: Path) -> list[str]:
    return Classes(assets).names or MaskClasses(assets).names


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if names[20:] else "")
