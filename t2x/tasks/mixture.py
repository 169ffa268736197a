"""`t2x.data.MixtureProblem`, which trains on several text problems at chosen rates."""

import collections
import copy
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from t2x import registry
from t2x.config.options import SPLITS, DataOptions, EvalSet
from t2x.data.encoders.text import TextEncoder
from t2x.data.input_context import InputContext
from t2x.data.input_reader import InputReader
from t2x.data.pipeline import generation, hold_out, records, store, stored_data
from t2x.data.problem import Coverage, Problem
from t2x.data.record_problem import Composition, RecordProblem
from t2x.data.sources import MissingSource
from t2x.data.types import Arrays, Decoded, Options, RawInput, Record, Sample, Scores
from t2x.errors import UsageError
from t2x.system import storage, url_secrets
from t2x.tasks.mixture_file import MixtureFile

_FILE = "mixture.json"


class MixtureProblem(RecordProblem):
    """Several text problems of one kind, with one vocabulary and one set of classes.

    --train_data names a JSON file that lists the tasks. Each task stores its own records and is
    an evaluation set of its own. The mixture encodes raw inputs, batches and scores as the problem
    of its first task does.

    Args:
        data: The run's folders, files and problem options.
        assets: The assets of the run, if it has begun. They hold a copy of the JSON file.
        make: Creates a registered problem from its name.
    """

    takes_files = True

    def __init__(
        self, data: DataOptions, assets: Path | None, make: Callable[[str, DataOptions], Problem]
    ) -> None:
        path = Path(data.train_data or "")
        if not path.is_file() and assets and (assets / _FILE).exists():
            path = assets / _FILE
        elif not data.train_data or data.eval_data or data.test_data:
            raise UsageError(
                "A mixture takes a JSON file of tasks as --train_data, and no other files. Each"
                " task in it may have its own eval_data and test_data."
            )
        self._file, self._make_problem = MixtureFile.read(path), make
        if any(task.problem == "mixture" for task in self._file.tasks):
            raise UsageError("A mixture needs text problems, and mixture is not one.")
        lead = make(self._file.tasks[0].problem, dataclasses.replace(data, train_data=None))
        if not (isinstance(lead, RecordProblem) and _is_text(lead)):
            raise UsageError(f"A mixture needs text problems, and {lead.name} is not one.")
        self._lead, self.keeps_order = lead, lead.keeps_order
        super().__init__(data)
        self.has_metrics = lead.has_metrics

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name in ("assets", "warm_start_assets", "pretrained_files"):
            setattr(self._lead, name, value)

    def __copy__(self) -> "MixtureProblem":
        problem = object.__new__(type(self))
        vars(problem).update({k: v for k, v in vars(self).items() if k != "composition"})
        return problem

    # A problem of the first task's kind, without any files, does the encoding and scoring.

    @functools.cached_property
    def composition(self) -> Composition:
        lead = self._lead.composition
        return Composition(
            MissingSource().bind(self), lead.encoder, lead.batcher.bind(self), lead.metrics
        )

    def default_options(self) -> Options:
        return self._lead.default_options()

    def input_reader(self) -> InputReader:
        return self._lead.input_reader()

    def encode(self, inputs: Sequence[RawInput]) -> Arrays:
        return self._lead.encode(inputs)

    def decode(self, features: Arrays, label: Arrays, prediction: Arrays) -> Decoded:
        return self._lead.decode(features, label, prediction)

    def score(self, records: Sequence[Decoded]) -> Scores:
        return self._lead.score(records)

    @functools.cached_property
    def _tasks(self) -> dict[str, RecordProblem]:
        tasks = {}
        for task in self._file.tasks:
            files = {f"{split}_data": getattr(task, f"{split}_data") for split in SPLITS}
            options = [self.data.problem_options, task.problem_options]
            data = dataclasses.replace(self.data, **files, problem_options=options)
            tasks[task.name] = problem = self._make_problem(task.problem, data)
            if not _is_text(problem) or _kind(problem) != _kind(self._lead):
                raise UsageError(
                    f"The task {task.name} is a {task.problem}, whose inputs or labels differ in"
                    f" kind from those of {self._file.tasks[0].problem}. Mix problems of one kind."
                )
            if problem.takes_files and not task.train_data:
                raise UsageError(f'The task {task.name} reads your files: give it "train_data".')
        return tasks  # type: ignore[return-value]

    def deciding_metric(self) -> str:
        return next(iter(self._tasks.values())).deciding_metric()

    def task_names(self) -> list[str]:
        """Returns the name of each task, which is also that of its evaluation set."""
        return [task.name for task in self._file.tasks]

    # The mixture's own folder holds only the assets, which come from the samples of all tasks.

    def prepare(self, assets: Path | None = None) -> None:
        if assets is None:
            for part in self.composition:
                part.check_options()
            self._open(["train"], None)
        else:
            self.assets = assets
        for task in self._tasks.values():
            task.trained_on = self.trained_on
            task.prepare(self.assets)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Sample]:
        for task in self._tasks.values():
            yield from generation.samples(task, dataset_split)

    def survey(self, samples: Iterable[Sample], folder: Path) -> None:
        """Chooses each task's hold-out. No task trains on an input that another holds out."""
        held = hold_out.HoldOut()
        for task in self._tasks.values():
            train, evaluation = (
                records.Spool(folder.with_name(f".task-{split}"), generation.samples(task, split))
                for split in ("train", "eval")
            )
            if train.count and generation.holds_out(task, train, evaluation):
                held |= hold_out.choose(
                    generation.entries_of(task, train), task.held_out_size, task.keeps_order
                )
        held.save(folder)

    def build_assets(self, samples: Iterable[Sample], folder: Path) -> None:
        self._lead.build_assets(samples, folder)
        storage.write_json(folder / _FILE, url_secrets.hidden_in(dataclasses.asdict(self._file)))

    def encode_samples(self, samples: list[Sample], split: str) -> Sequence[Record]:
        return ()

    def hashed_settings(self) -> Options:
        folders = [
            stored_data.folder_for(task, SPLITS[:2], None, store.FORMAT_VERSION).name
            for task in self._tasks.values()
        ]
        return {**super().hashed_settings(), "tasks": folders}

    def other_sources(self, splits: Sequence[str]) -> list[Path]:
        return [
            path for task in self._tasks.values() for path in stored_data.source_paths(task, splits)
        ]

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

    def fingerprint(self, split: str) -> str | None:
        digests = [task.fingerprint(split) for task in self._tasks.values()]
        return hashlib.sha256(str(digests).encode()).hexdigest() if all(digests) else None

    def coverage(self, split: str) -> Coverage:
        seen, start = set[int](), 0
        for task in self._tasks.values():
            seen.update(start + index for index in task.coverage(split).seen)
            start += task.sizes()[split]
        return Coverage(seen)

    def sizes(self) -> dict[str, int]:
        counts = (collections.Counter(task.sizes()) for task in self._tasks.values())
        return dict(sum(counts, collections.Counter[str]()))

    def parts(self) -> int:
        return -(-self.sizes()["train"] // self.examples_per_shard)

    def lengths(self, split: str, of_targets: bool = False) -> dict[int, int]:
        totals: dict[int, float] = collections.defaultdict(float)
        for task, rate in zip(self._tasks.values(), self._rates(), strict=True):
            scale = rate * self.sizes()[split] / task.sizes()[split] if split == "train" else 1
            for length, count in task.lengths(split, of_targets).items():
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


@registry.register_problem
class Mixture(MixtureProblem):
    """Several text problems of one kind, which the JSON file --train_data lists with their rates."""


def _drawn(task: RecordProblem, count: int, seed: list[Any]) -> tf.data.Dataset:
    """Returns `count` consecutive records of one shard, from a random place and wrapping around."""
    shards = task.parts()
    place = tf.random.stateless_uniform([], seed, 0, task.sizes()["train"], tf.int64)
    shard = task.serialized("train", InputContext(part=place % shards))
    return shard.repeat().skip(place // shards).take(count)


def _is_text(problem: Problem) -> bool:
    return isinstance(problem, RecordProblem) and isinstance(
        problem.composition.encoder, TextEncoder
    )


def _kind(problem: Any) -> list[type]:
    """Returns the built-in encoders that a problem's encoder derives from."""
    bases = type(problem.composition.encoder).__mro__
    return [
        b
        for b in bases
        if b.__module__.startswith(("t2x.data.encoders.", "t2x.tasks.")) and b.__name__[0] != "_"
    ]
