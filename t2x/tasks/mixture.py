"""`t2x.data.MixtureProblem`, which trains on several text problems at chosen rates."""

import collections
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import tensorflow as tf

from t2x.config.options import SPLITS, DataOptions, EvalSet
from t2x.data.encoders.text import TextEncoder
from t2x.data.input_context import InputContext
from t2x.data.mixture_file import MixtureFile
from t2x.data.pipeline import generation, records
from t2x.data.problem import Problem
from t2x.data.record_problem import RecordProblem
from t2x.data.types import Options, Record, Sample
from t2x.errors import UsageError
from t2x.system import storage, url_secrets

_FILE = "mixture.json"


class MixtureProblem(RecordProblem):
    """Several text problems of one kind, with one vocabulary and one set of classes.

    --train_data names a JSON file that lists the tasks. Each task stores its own records and is
    an evaluation set of its own. The mixture encodes raw inputs, batches and scores as the class
    of its first task does.
    """

    takes_files = True
    _file: ClassVar[MixtureFile]
    _make_problem: ClassVar[Callable[[str, DataOptions], Problem]]

    @classmethod
    def _with_tasks(
        cls, data: DataOptions, assets: Path | None, make: Callable[[str, DataOptions], Problem]
    ) -> "type[MixtureProblem]":
        """Returns a subclass that derives from the first task's class too."""
        path = Path(data.train_data or "")
        if not path.is_file() and assets and (assets / _FILE).exists():
            path = assets / _FILE
        elif not data.train_data or data.eval_data or data.test_data:
            raise UsageError(
                "A mixture takes a JSON file of tasks as --train_data, and no other files. Each"
                " task in it may have its own eval_data and test_data."
            )
        file = MixtureFile.read(path)
        first = make(file.tasks[0].problem, DataOptions())
        if not _is_text(first):
            raise UsageError(f"A mixture needs text problems, and {first.name} is not one.")
        members = {"_file": file, "_make_problem": staticmethod(make), "__module__": cls.__module__}
        return type(cls.__name__, (cls, type(first)), members)

    @functools.cached_property
    def _tasks(self) -> dict[str, RecordProblem]:
        tasks = {}
        for task in self._file.tasks:
            files = {f"{split}_data": getattr(task, f"{split}_data") for split in SPLITS}
            options = [self.data.problem_options, task.problem_options]
            data = dataclasses.replace(self.data, **files, problem_options=options)
            tasks[task.name] = problem = type(self)._make_problem(task.problem, data)
            if not _is_text(problem) or _kind(problem) != _kind(self):
                raise UsageError(
                    f"The task {task.name} is a {task.problem}, whose inputs or labels differ in"
                    f" kind from those of {self._file.tasks[0].problem}. Mix problems of one kind."
                )
            if problem.takes_files and not task.train_data:
                raise UsageError(f'The task {task.name} reads your files: give it "train_data".')
        return tasks  # type: ignore[return-value]

    def task_names(self) -> list[str]:
        """Returns the name of each task, which is also that of its evaluation set."""
        return [task.name for task in self._file.tasks]

    # The mixture's own folder holds only the assets, which come from the samples of all tasks.

    def prepare(self, assets: Path | None = None) -> None:
        if assets is None:
            for part in self._composition:
                part.check_options()
            self._generate(["train"], None)
        else:
            self.assets = assets
        for task in self._tasks.values():
            task.prepare(self.assets)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Sample]:
        for task in self._tasks.values():
            yield from generation.samples(task, dataset_split)

    def build_assets(self, samples: Any, folder: Path) -> None:
        super().build_assets(samples, folder)
        storage.write_json(folder / _FILE, url_secrets.hidden_in(dataclasses.asdict(self._file)))

    def encode_samples(self, samples: list[Sample], split: str) -> Sequence[Record]:
        return ()

    def _hashed_settings(self) -> Options:
        folders = [task._folder_for(["train"], None).name for task in self._tasks.values()]
        return {**super()._hashed_settings(), "tasks": folders}

    def _source_paths(self, splits: Sequence[str]) -> list[Path]:
        of_tasks = [path for task in self._tasks.values() for path in task._source_paths(splits)]
        return [*super()._source_paths(splits), *of_tasks]

    def source_digests(self) -> dict[str, str]:
        digests = {k: v for task in self._tasks.values() for k, v in task.source_digests().items()}
        path = Path(str(self.data.train_data))
        return {**digests, str(path): storage.digest_file(path)} if path.is_file() else digests

    def overview(self) -> dict[str, str]:
        return {
            f"Task {name}": f"{task.name}: {task.sizes()['train']:,} examples, at a rate of"
            f" {rate:.1%}. {task.overview().get('Columns', '')}".rstrip()
            for (name, task), rate in zip(self._tasks.items(), self._rates(), strict=True)
        }

    # The records are those of the tasks.

    def for_set(self, wanted: EvalSet) -> Any:
        if wanted.name in self._tasks or wanted.data:
            return self._tasks.get(wanted.name, next(iter(self._tasks.values()))).for_set(wanted)
        problem = copy.copy(self)
        problem._tasks = {name: task.for_set(wanted) for name, task in self._tasks.items()}
        return problem

    def sizes(self) -> dict[str, int]:
        counts = (collections.Counter(task.sizes()) for task in self._tasks.values())
        return dict(sum(counts, collections.Counter[str]()))

    def parts(self) -> int:
        return -(-self.sizes()["train"] // self.examples_per_shard)

    def lengths(self, split: str) -> dict[int, int]:
        totals: dict[int, float] = collections.defaultdict(float)
        for task, rate in zip(self._tasks.values(), self._rates(), strict=True):
            scale = rate * self.sizes()[split] / task.sizes()[split] if split == "train" else 1
            for length, count in task.lengths(split).items():
                totals[length] += count * scale
        return {length: round(total) for length, total in totals.items()}

    def record_layout(self) -> records.Layout:
        return next(iter(self._tasks.values())).record_layout()

    def serialized(self, split: str, reading: InputContext) -> tf.data.Dataset:
        tasks = list(self._tasks.values())
        if reading.part is None:
            datasets = [task.serialized(split, InputContext()) for task in tasks]
        else:
            size = self.sizes()["train"] / self.parts()
            datasets = [
                _drawn(task, max(round(rate * size), 1), [reading.seed, number])
                for number, (task, rate) in enumerate(zip(tasks, self._rates(), strict=True))
                if rate
            ]
        return reading.select(functools.reduce(tf.data.Dataset.concatenate, datasets))

    def _rates(self) -> list[float]:
        return self._file.rates([task.sizes()["train"] for task in self._tasks.values()])


def _drawn(task: RecordProblem, count: int, seed: list[Any]) -> tf.data.Dataset:
    """Returns `count` consecutive records of one shard, from a random place and wrapping around."""
    shards = task.parts()
    place = tf.random.stateless_uniform([], seed, 0, task.sizes()["train"], tf.int64)
    shard = task.serialized("train", InputContext(part=place % shards))
    return shard.repeat().skip(place // shards).take(count)


def _is_text(problem: Problem) -> bool:
    is_stored = isinstance(problem, RecordProblem) and not isinstance(problem, MixtureProblem)
    return is_stored and isinstance(problem._composition.encoder, TextEncoder)  # type: ignore[attr-defined]


def _kind(problem: Any) -> list[type]:
    """Returns the built-in classes that a problem's encoder derives from."""
    bases = type(problem._composition.encoder).__mro__
    return [base for base in bases if base.__module__.startswith("t2x.data.encoders.")]
