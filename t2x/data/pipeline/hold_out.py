"""Chooses the samples to evaluate on when there is no separate evaluation data.

The choice goes by a hash of each sample's input. Copies of an input therefore stay on one side, and
the order of the rows does not matter. A run keeps the chosen hashes, so no row ever changes sides.
"""

import collections
import dataclasses
import hashlib
import heapq
import itertools
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from t2x.system import storage

# The hash of a sample's input, and the classes in its label.
Entry = tuple[int, Sequence[str]]

TRAINED_FILE = "trained.bits"

_FILE = "hold_out.json"
# With so few inputs and so many copies, new data would repeat them too. Holding out all the rows of
# one would then take it from the model for no gain, so rows are held out one by one.
_FEW_INPUTS, _MANY_COPIES = 100, 20
_MAX_CLASSES = 100_000


@dataclasses.dataclass(frozen=True)
class HoldOut:
    """The samples that a run never trains on.

    Attributes:
        keys: The hashes of their inputs.
        repeated: The inputs whose rows are told apart by counting them.
    """

    keys: Collection[int] = frozenset()
    repeated: Collection[int] = frozenset()

    def __or__(self, other: "HoldOut") -> "HoldOut":
        return HoldOut({*self.keys, *other.keys}, {*self.repeated, *other.repeated})

    def sides(self, entries: Iterable[Entry]) -> Iterator[bool]:
        """Yields whether each sample is held out."""
        return (key in self.keys for key, _ in _counted(entries, self.repeated))

    def save(self, folder: Path) -> None:
        """Writes the hashes into a folder of assets."""
        storage.write_json(folder / _FILE, {k: sorted(v) for k, v in vars(self).items()})

    @staticmethod
    def load(folder: Path) -> "HoldOut | None":
        """Reads the hashes in a folder of assets. An earlier release wrote none."""
        saved = storage.read_json(folder / _FILE)
        return HoldOut(**{name: set(keys) for name, keys in saved.items()}) if saved else None


def mark_trained(folder: Path, entries: Iterable[Entry], count: int) -> None:
    """Sets a bit in a folder of assets for the hash of each of `count` training samples."""
    file = folder / TRAINED_FILE
    bits = bytearray(file.read_bytes() if file.exists() else min(max(count, 1024), 1 << 20))
    for key, _ in entries:
        bits[(key >> 3) % len(bits)] |= 1 << (key & 7)
    file.write_bytes(bits)


def never_trained(folder: Path, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yields the entries that `mark_trained` has certainly not had, or none if it never ran."""
    file = folder / TRAINED_FILE
    bits = file.read_bytes() if file.exists() else b"\xff"
    return (e for e in entries if not bits[(e[0] >> 3) % len(bits)] >> (e[0] & 7) & 1)


def key_of(text: str) -> int:
    """Returns the hash of a text, as a number of 63 bits."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1


def usual_size(count: int, num_classes: int) -> int:
    """Returns 5% of `count` up to 1,000, or up to 20% if that is needed for a meaningful score."""
    return max(min(-(-count // 20), 1000), min(count // 5, max(200, 10 * num_classes)))


def choose(
    entries: Iterable[Entry], size_for: Callable[[int, int], int], keeps_order: bool
) -> HoldOut:
    """Holds out the same share of each class, and leaves some of each in training.

    Args:
        entries: One for each sample. They are read several times.
        size_for: Returns how many samples to hold out, given their number and that of the classes.
        keeps_order: Whether to take the last samples.
    """
    count, inputs, classes = 0, set[int](), collections.Counter[str]()
    for key, names in entries:
        count += 1
        if len(inputs) < _FEW_INPUTS:
            inputs.add(key)
        if len(classes) < _MAX_CLASSES:
            classes.update(names)
    size, is_few = size_for(count, len(classes)), len(inputs) < _FEW_INPUTS
    choices = [frozenset[int](), inputs] if is_few else [frozenset[int]()]
    # One of two inputs would leave nothing to tell apart in training.
    choices = choices[is_few and (len(inputs) == 2 or count >= _MANY_COPIES * len(inputs)) :]
    # If no class can spare a sample, the labels are not classes after all.
    for kept, repeated in itertools.product([classes, collections.Counter[str]()], choices):

        def read(repeated: Collection[int] = repeated) -> Iterator[Entry]:
            return _counted(entries, repeated)

        if (
            keys := _last(read, count, size)
            if keeps_order
            else _stratified(read, count, size, kept)
        ):
            return HoldOut(keys, repeated)
    return HoldOut()


def _counted(entries: Iterable[Entry], repeated: Collection[int]) -> Iterator[Entry]:
    """Gives each copy of a `repeated` input a hash of its own."""
    seen = collections.Counter[str]()
    for key, names in entries:
        if key in repeated:
            seen[row := f"{key} {list(names)}"] += 1
            key = key_of(f"{row} {seen[row]}")
        yield key, names


def _last(read: Callable[[], Iterator[Entry]], count: int, size: int) -> set[int]:
    keys = {key for key, _ in itertools.islice(read(), count - size, None)}
    return keys if any(key not in keys for key, _ in read()) else set()


def _stratified(
    read: Callable[[], Iterator[Entry]], count: int, size: int, classes: collections.Counter[str]
) -> set[int]:
    def stratum(names: Sequence[str]) -> str:
        """A sample counts for its rarest class, unless there are too many for each to have some."""
        return (
            min(names, key=lambda name: (classes[name], name), default="")
            if 0 < len(classes) <= max(size, count // 3)
            else ""
        )

    totals = collections.Counter(stratum(names) for _, names in read())
    quotas = {name: max(round(size * total / count), total > 2) for name, total in totals.items()}
    if not any(quotas.values()):
        quotas[max(totals, key=totals.__getitem__)] = 1
    # These are the lowest hashes of each stratum, with some to spare.
    heaps, members = collections.defaultdict[str, list[int]](list), set[tuple[str, int]]()
    for key, names in read():
        heap = heaps[name := stratum(names)]
        if (name, key) not in members:
            members.add((name, key))
            heapq.heappush(heap, -key)
            if len(heap) > quotas[name] + 10:
                members.remove((name, -heapq.heappop(heap)))
    rows = collections.Counter[int]()
    needs = {key: collections.Counter[str]() for _, key in members}
    for key, names in read():
        if key in needs:
            rows[key] += 1
            needs[key].update(name for name in names if name in classes)
    held, left = set[int](), classes.copy()
    for name, heap in sorted(heaps.items()):
        keys = sorted(-key for key in heap)
        # One input with very many copies must not fill the hold-out.
        most, taken = max(quotas[name] / 4, statistics.median(rows[key] for key in keys)), 0
        for key in keys:
            if taken >= quotas[name]:
                break
            can_spare = rows[key] < count and all(left[each] > n for each, n in needs[key].items())
            if key not in held and rows[key] <= most and can_spare:
                held.add(key)
                left.subtract(needs[key])
                taken += rows[key]
    return held
