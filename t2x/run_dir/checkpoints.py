"""Lists, validates, saves and rotates the checkpoints on disk.

A checkpoint is TensorFlow's `model.ckpt-N.*` files. Next to them, a `.json` file has the position
in the data (each worker's, with `--shard_data`), and an `.npz` file has any state that is carried
between batches. `best/` holds one checkpoint in the same form, with its metrics in `best.json`. If
that file or `status.json` is empty, the run still resumes, and scores its best checkpoint again.

With LoRA, a checkpoint leaves out the frozen weights. Its `.json` file names the run's first
checkpoint as its `base`, which has them and is never deleted.

If the directory has checkpoints from a plain Estimator, training continues from the newest. t2x
never deletes those, and keeps Estimator's list of them as `checkpoint.before-t2x`.
"""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from t2x.config.options import refuse_url
from t2x.errors import RunError, UsageError
from t2x.remote.mirror import local_copy, mirror_of
from t2x.system import ownership, storage, url_secrets
from t2x.system.console import log
from t2x.system.urls import is_url

AVERAGE_SUFFIX = "/ExponentialMovingAverage"
_INDEX = re.compile(r"model\.ckpt-(\d+)\.index")
_SUFFIX = re.compile(r"json|npz|meta|data-\d{5}-of-\d{5}|index")


class CheckpointReader(Protocol):
    """The methods that t2x uses of TensorFlow's checkpoint reader, whose class is private."""

    def has_tensor(self, name: str) -> bool: ...

    def get_tensor(self, name: str) -> np.ndarray: ...

    def get_variable_to_shape_map(self) -> dict[str, list[int]]: ...

    def get_variable_to_dtype_map(self) -> dict[str, tf.DType]: ...


@dataclass(frozen=True)
class _JoinedReader:
    """Reads each tensor from a checkpoint if it is there, and otherwise from its base."""

    own: CheckpointReader
    base: CheckpointReader

    def has_tensor(self, name: str) -> bool:
        return self.own.has_tensor(name) or self.base.has_tensor(name)

    def get_tensor(self, name: str) -> np.ndarray:
        return (self.own if self.own.has_tensor(name) else self.base).get_tensor(name)

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return self.base.get_variable_to_shape_map() | self.own.get_variable_to_shape_map()

    def get_variable_to_dtype_map(self) -> dict[str, tf.DType]:
        return self.base.get_variable_to_dtype_map() | self.own.get_variable_to_dtype_map()


@dataclass(frozen=True)
class Checkpoint:
    """An ordinary TensorFlow checkpoint, with t2x's metadata in a JSON file beside it.

    Attributes:
        prefix: The path of its files without their suffixes, such as `run/model.ckpt-100`.
    """

    prefix: Path

    @property
    def step(self) -> int:
        """The global step at which it was saved."""
        named = _INDEX.fullmatch(self.file("index").name)
        return int(named[1] if named else self._own_reader().get_tensor("global_step"))

    def file(self, suffix: str) -> Path:
        """Returns the path of its file with this suffix, such as "index"."""
        return self.prefix.with_name(f"{self.prefix.name}.{suffix}")

    def files(self) -> list[Path]:
        """Lists its files in the order in which they must be created.

        The metadata comes first, because it marks the other files as t2x's. The index comes last,
        because readers take a checkpoint to exist once its index does.
        """
        start = f"{self.prefix.name}."
        found = self.prefix.parent.glob(f"{start}*")
        own = [file for file in found if _SUFFIX.fullmatch(file.name.removeprefix(start))]
        return sorted(own, key=lambda file: (file.suffix != ".json", file.suffix == ".index"))

    def is_ours(self) -> bool:
        """Returns whether t2x saved it. Only such a checkpoint is ever deleted."""
        return "weights" in storage.read_state(self.file("json"))

    def remove(self) -> None:
        """Deletes its files, starting with the index."""
        for file in reversed(self.files()):
            file.unlink(missing_ok=True)

    def copy_to(self, other: "Checkpoint") -> None:
        """Copies its files to another prefix, as hard links if the file system has them."""
        self._fetch()
        for file in self.files():
            storage.link(file, other.file(file.name.removeprefix(f"{self.prefix.name}.")))

    def notes(self) -> dict[str, Any]:
        """Returns the metadata that t2x saved with it, or {} if another program saved it."""
        return url_secrets.hidden_in(storage.read_json(self.file("json")) or {})

    def reader(self) -> CheckpointReader:
        """Returns a reader for its tensors, including those of any base."""
        base = self.base()
        return _JoinedReader(self._own_reader(), base.reader()) if base else self._own_reader()

    def as_base(self) -> dict[str, str]:
        """Returns what a later checkpoint notes of it. An index has a checksum of every tensor."""
        return {"name": self.prefix.name, "index": storage.digest_file(self.file("index"))}

    def base(self) -> "Checkpoint | None":
        """Returns the checkpoint that has the weights which this one leaves out, if it leaves any.

        Raises:
            UsageError: If that is neither in its folder nor in the one above.
        """
        if not (wanted := storage.read_state(self.file("json")).get("base")):
            return None
        for folder in (self.prefix.parent.parent, self.prefix.parent):
            found = Checkpoint(folder / Path(wanted["name"]).name)
            if found.file("index").exists() and found.as_base() == wanted:
                return found
        raise UsageError(
            f"{self.prefix} holds only the weights that train, and the run's {wanted['name']}, which"
            " has the others, is missing. Put its files back, or copy the run directory whole."
        )

    def own_names(self) -> set[str]:
        """Returns the names of the tensors in its own files."""
        return set(self._own_reader().get_variable_to_shape_map())

    def shapes(self) -> dict[str, list[int]]:
        """Returns the shape of each variable, by name."""
        return self.reader().get_variable_to_shape_map()

    def not_finite(self, weights: Collection[str]) -> list[str]:
        """Returns the names of the tensors that hold a NaN, and of `weights` with an infinity.

        Other variables, such as a running minimum, may be infinite. This reads every tensor.
        """
        reader, found = self.reader(), []
        for name, dtype in sorted(reader.get_variable_to_dtype_map().items()):
            if dtype == tf.variant:
                continue
            value = reader.get_tensor(name)
            if dtype.is_floating:
                extremes = np.array(
                    [value.min(initial=0), value.max(initial=0)]
                )  # Both are NaN if any is.
                if not np.isfinite(extremes).all() if name in weights else np.isnan(extremes).any():
                    found.append(name)
            del value  # An embedding table may take gigabytes, so hold only one at a time.
        return found

    def damage(self) -> str | None:
        """Returns the reason why it cannot be restored, or None if it can."""
        try:
            bad = self.not_finite(self.notes().get("weights", ()))
        except (RunError, UsageError) as error:
            if isinstance(error.__cause__, ValueError):  # Its JSON file is damaged.
                return str(error)
            raise  # The store is out of reach, which says nothing about the checkpoint.
        except (
            tf.errors.OpError,
            ValueError,
            IndexError,
            RuntimeError,
            FileNotFoundError,
        ) as error:
            base = self.base()
            cause = base and base.damage() and f"its frozen weights in {base.prefix}: "
            return (cause or "") + str(error).partition("\n")[0]
        return f"{bad[0]} is not finite" if bad else None

    def _own_reader(self) -> CheckpointReader:
        self._fetch()
        return tf.compat.v1.train.NewCheckpointReader(str(self.prefix))

    def _fetch(self) -> None:
        if mirror := mirror_of(self.prefix):
            mirror.fetch(self.prefix)


class Checkpoints:
    """The checkpoints in one folder.

    They are found by their files. The `checkpoint` file that lists them is kept up to date only for
    other programs.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def at(self, step: int) -> Checkpoint:
        """Returns the checkpoint of a step, which need not exist."""
        return Checkpoint(self.folder / f"model.ckpt-{step}")

    def all(self) -> list[Checkpoint]:
        """Returns every checkpoint, oldest first."""
        names = (_INDEX.fullmatch(file.name) for file in self.folder.glob("model.ckpt-*.index"))
        return [self.at(step) for step in sorted(int(name[1]) for name in names if name)]

    def newest(self) -> Checkpoint | None:
        """Returns the newest checkpoint without validating it, or None if there is none."""
        return next(reversed(self.all()), None)

    def newest_restorable(self) -> Checkpoint | None:
        """Returns the newest checkpoint that can be restored, or None if there are none.

        It logs a warning for each damaged checkpoint that it skips.

        Raises:
            RunError: If every checkpoint is damaged.
        """
        found = self.all()
        for checkpoint in reversed(found):
            damage = checkpoint.damage()
            if damage is None:
                return checkpoint
            if not checkpoint.file("index").exists():  # Training has replaced it meanwhile.
                return self.newest_restorable()
            log.warning(
                f"{checkpoint.prefix} is damaged ({damage}); falling back to the one before."
            )
        if found:
            raise RunError(
                f"Every checkpoint in {self.folder} is damaged. Restore one from a copy."
            )
        return None

    def roll_back(self, checkpoint: Checkpoint | None) -> None:
        """Makes `checkpoint` the newest. Moves later ones to damaged/ and deletes unfinished ones."""
        for later in self.all():
            if checkpoint and later.step > checkpoint.step:
                (self.folder / "damaged").mkdir(exist_ok=True)
                for file in reversed(later.files()):
                    file.replace(self.folder / "damaged" / file.name)
        for metadata in self.folder.glob("model.ckpt-*.json"):
            unfinished = Checkpoint(metadata.with_suffix(""))
            if not unfinished.file("index").exists() and unfinished.is_ours():
                unfinished.remove()
        # Keep a `checkpoint` file that Estimator wrote, as long as it names the right checkpoint.
        if not checkpoint or checkpoint.is_ours() or self._listed() != checkpoint.prefix:
            self._write_list(self.all())

    def add(self, write: Callable[[Checkpoint], None], keep: int) -> Checkpoint:
        """Saves a checkpoint atomically, and deletes the oldest of those that t2x saved.

        Args:
            write: Writes the files of the temporary checkpoint that it is given.
            keep: The number of t2x's checkpoints to keep. 0 keeps all.

        Returns:
            The new checkpoint, named after the global step that it contains.

        Raises:
            UsageError: If it would replace a file that t2x did not write.
        """
        with storage.scratch_folder(self.folder) as temporary:
            staged = Checkpoint(temporary / "staged")
            write(staged)
            # Read the step from the file, since other workers may have advanced it during the save.
            added = self.at(staged.step)
            if not added.is_ours():
                for file in added.files():
                    ownership.check_replaceable(file, "--output_dir")
            for file in staged.files():
                storage.sync(file)
            for file in staged.files():
                file.replace(added.file(file.name.partition(".")[2]))
        storage.sync(self.folder)
        others = [other for other in self.all() if other != added]
        base = added.base()
        ours = [*(other for other in others if other.is_ours() and other != base), added]
        old = ours[:-keep] if keep else []
        self._write_list([*(other for other in others if other not in old), added])
        for checkpoint in old:
            checkpoint.remove()
        if mirror := mirror_of(self.folder):  # This is last, so that stopping loses no step.
            mirror.check()
        return added

    @contextlib.contextmanager
    def pinned(self, checkpoint: Checkpoint) -> Iterator[Checkpoint | None]:
        """Yields a temporary copy that rotation cannot delete, or None if it is already gone."""
        is_writable = os.access(self.folder, os.W_OK)
        folder = storage.scratch_folder(self.folder) if is_writable else TemporaryDirectory()
        with folder as temporary:
            copy = Checkpoint(Path(temporary, checkpoint.prefix.name))
            with contextlib.suppress(FileNotFoundError):
                checkpoint.copy_to(copy)
                if not is_writable and (base := checkpoint.base()):
                    base.copy_to(Checkpoint(Path(temporary, base.prefix.name)))
            # Rotation deletes the index first, so the copy is complete if the index still exists.
            is_whole = copy.file("index").exists() and checkpoint.file("index").exists()
            yield copy if is_whole else None

    def _listed(self) -> Path | None:
        state = tf.train.get_checkpoint_state(str(self.folder))
        return Path(state.model_checkpoint_path) if state else None

    def _write_list(self, checkpoints: list[Checkpoint]) -> None:
        listing, original = self.folder / "checkpoint", self.folder / "checkpoint.before-t2x"
        if listing.exists() and not original.exists() and not all(c.is_ours() for c in checkpoints):
            listing.rename(original)
            log.info(f"Kept the list of checkpoints that Estimator wrote as {original}.")
        names = [checkpoint.prefix.name for checkpoint in checkpoints]
        if not names:
            storage.remove(self.folder / "checkpoint")
            return
        lines = [f'model_checkpoint_path: "{names[-1]}"\n']
        lines += [f'all_model_checkpoint_paths: "{name}"\n' for name in names]
        storage.write_text(self.folder / "checkpoint", "".join(lines))


def local_source(location: str) -> Path:
    """Returns the local path of a run or a checkpoint, which may be given by a URL."""
    if is_url(location):
        # A checkpoint needs its folder, and one in best/ needs the run's assets.
        local_copy(re.sub(r"(/best)?(/[^/]*\.ckpt[^/]*)?/?$", "", location, count=1))
    return local_copy(location)


def find_checkpoint(run: Path, which: str | int | None = None) -> Checkpoint:
    """Returns one of a run's checkpoints, after validating it.

    Args:
        run: The run directory.
        which: A step, "best", "latest", or the path of a checkpoint or of a folder of them. The
            default is "latest", the newest checkpoint that can be restored.

    Raises:
        UsageError: If there is no such checkpoint.
        RunError: If it is damaged.
    """
    which = "" if which in (None, "latest") else str(which)
    which = str(local_source(which)) if is_url(which) else which
    refuse_url(which, "--checkpoint_path")
    location = run / which if which in ("", "best") else Path(which).expanduser().absolute()
    if which.isdigit():
        location = Checkpoints(run).at(int(which)).prefix
    if location.is_dir():
        found = Checkpoints(location).newest_restorable()
        if found is None and (listed := tf.train.latest_checkpoint(str(location))):
            found = Checkpoint(Path(listed))
    else:
        found = Checkpoint(location.with_name(location.name.removesuffix(".index")))
    if found is None or not found.file("index").exists():
        steps = ", ".join(str(checkpoint.step) for checkpoint in Checkpoints(run).all())
        fix = f"The run has these steps: {steps}." if steps else "Train first, or check the path."
        raise UsageError(f"There is no checkpoint at {location}. {fix}")
    storage.check_folder(found.prefix.parent, "The checkpoint")
    if not location.is_dir() and (damage := found.damage()):
        raise RunError(f"{found.prefix} is damaged ({damage}). Name another checkpoint.")
    return found
