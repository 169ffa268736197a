"""Reads the TFRecords that t2t-datagen wrote, without copying them."""

import collections
import dataclasses
import glob
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from t2x.compat.t2t_files.vocabularies import save_vocabulary
from t2x.config.options import DataOptions
from t2x.data.description import EOS
from t2x.data.pipeline import store, stored_data
from t2x.data.pipeline.stored_data import StoredData
from t2x.data.text_problem import TextProblem
from t2x.data.vocab.classes import Classes
from t2x.data.vocab.vocabulary_files import load_vocabulary
from t2x.errors import UsageError
from t2x.system import storage
from t2x.tasks.language_modeling import Text2SelfProblem
from t2x.tasks.text_classification import Text2ClassProblem
from t2x.tasks.translation import Text2TextProblem

KINDS: dict[str, type[TextProblem]] = {
    "text2text": Text2TextProblem,
    "text2self": Text2SelfProblem,
    "text2class": Text2ClassProblem,
}

_KIND_FILE = "t2t.json"
_UNSUPPORTED = ("targets_segmentation", "context")
_FILE_NAMES = {"train": "train", "eval": "dev", "test": "test"}


def shards(data_dir: str, name: str, split: str) -> list[Path]:
    """Returns the files that t2t-datagen wrote for one split of a problem."""
    return sorted(Path(data_dir).glob(f"{glob.escape(name)}-{_FILE_NAMES[split]}-*-of-*[0-9]"))


def generation_status(data_dir: str, name: str) -> Path:
    """Returns the file in which t2x notes that it had Tensor2Tensor generate a problem's data."""
    return Path(data_dir, ".t2x", f"{name}.json")


def can_read(data: DataOptions, name: str, assets: Path | None) -> bool:
    """Returns whether t2x can read an unregistered problem without the tensor2tensor package."""
    if assets and (assets / _KIND_FILE).exists():
        return True
    if generation_status(data.data_dir, name).exists():
        return False
    has_vocabulary = "vocab_" in str(data.problem_options) or _vocabulary_named_after(name, data)
    try:
        return bool(has_vocabulary and kind_of(data.data_dir, name, None))
    except UsageError:
        return False


def kind_of(data_dir: str, name: str, assets: Path | None) -> type[TextProblem] | None:
    """Returns the base class for an unregistered problem, from a run's assets or from its records."""
    if saved := assets and storage.read_json(assets / _KIND_FILE):
        return KINDS[saved["kind"]]
    first = list(itertools.islice(_records(shards(data_dir, name, "train")), 100))
    if not first:
        return None
    if not all(record["targets"] for record in first):
        raise UsageError(
            f"The records of {name} hold no ids as 'targets'. t2x reads text problems."
        )
    if not any(any(record["inputs"]) for record in first):
        return Text2SelfProblem
    is_label = all(len(r["targets"]) == 1 for r in first) and any(
        r["targets"] != [EOS] for r in first
    )
    return Text2ClassProblem if is_label else Text2TextProblem


def adopt(problem: object) -> None:
    """Makes a text problem read its records in place, if --data_dir has them or it has no others."""
    if not isinstance(problem, TextProblem) or problem.takes_files:
        return
    if type(problem) in KINDS.values() or shards(problem.data.data_dir, problem.name, "train"):
        problem.open_data = _open_in_place  # type: ignore[assignment]


def save_assets(problem: TextProblem, folder: Path) -> None:
    """Writes the vocabulary that Tensor2Tensor used for a problem, and the problem's kind."""
    if problem.custom_vocabulary is not None:
        raise UsageError(
            f"{problem.data.data_dir} holds Tensor2Tensor's records of {problem.name}, which were not"
            " encoded with its custom_vocabulary. Remove that, or use another --data_dir."
        )
    data_dir = Path(problem.data.data_dir)
    file = problem.vocab_file() or _vocabulary_named_after(problem.name, problem.data)
    if file is None and problem.options.vocab_type != "character":
        present = ", ".join(sorted(each.name for each in data_dir.glob("vocab*"))) or "none"
        raise UsageError(
            f"Cannot tell which vocabulary {problem.name} uses ({data_dir} has {present}). Give"
            " --problem_options=vocab_file=FILE, or vocab_type=character if it is bytes."
        )
    save_vocabulary(file, problem.options.oov_token, folder)
    kind = next(name for name, base in KINDS.items() if isinstance(problem, base))
    storage.write_json(folder / _KIND_FILE, {"kind": kind})


@dataclasses.dataclass(frozen=True)
class _InPlace(StoredData):
    """An index of existing records."""

    examples_per_part: int

    def parts(self) -> int:
        # Small shards are read together, so that batches find examples of similar length.
        info = self.manifest["splits"]["train"]
        return max(min(info["examples"] // self.examples_per_part, len(info["shards"])), 1)


def _open_in_place(
    problem: TextProblem, splits: Sequence[str], assets: Path | None, training: Path | None = None
) -> StoredData:
    """Stands in for `StoredData.of`. It only indexes the records, and leaves --data_dir alone."""
    files = {split: _whole_set(problem, split) for split in splits}
    settings = [
        {split: list(map(str, each)) for split, each in files.items()},
        problem.hashed_settings(),
    ]
    folder = store.folder_for(DataOptions().data_dir, problem.name, settings)
    sources = [*stored_data.source_paths(problem, splits), *itertools.chain(*files.values())]
    manifest = store.ensure(folder, sources, lambda staging: _index(problem, staging, splits))
    for kept in filter(None, [assets or problem.warm_start_assets]):
        first, second = (
            [f.read_bytes() for f in each.glob("vocab.*")] for each in (kept, folder / "assets")
        )
        if first != second:
            raise UsageError(
                f"The records of {problem.name} were encoded with another vocabulary than that in"
                f" {kept}. Use the data that the model was trained on, or give raw text."
            )
    return _InPlace(folder, manifest, problem.examples_per_shard)


def _whole_set(problem: TextProblem, split: str) -> list[Path]:
    found = shards(problem.data.data_dir, problem.name, split)
    if not found or len(found) != int(found[0].name.rpartition("-")[2]):
        raise UsageError(
            f"{problem.data.data_dir} has {len(found)} files {problem.name}-{_FILE_NAMES[split]}-*,"
            " which is not a whole set. Copy them all, or run t2t-datagen again."
        )
    return found


def _index(problem: TextProblem, folder: Path, splits: Sequence[str]) -> store.Manifest:
    save_assets(problem, folder / "assets")
    size, info, max_label = load_vocabulary(folder / "assets").size, {}, 0
    for split in splits:
        lengths = collections.Counter[int]()
        for record in _records(_whole_set(problem, split)):
            lengths[max(map(len, record.values()))] += 1
            if isinstance(problem, Text2ClassProblem):
                max_label = max(max_label, *record.pop("targets"))
            if (max_id := max(max(ids, default=0) for ids in record.values())) >= size:
                raise UsageError(
                    f"The records of {problem.name} hold the id {max_id}, but the vocabulary has"
                    f" {size} entries. Name the right one: --problem_options=vocab_file=FILE."
                )
        info[split] = {
            "examples": lengths.total(),
            "shards": list(map(str, _whole_set(problem, split))),
            "lengths": sorted(lengths.items()),
        }
    if isinstance(problem, Text2ClassProblem):
        declared = problem.class_labels(problem.data.data_dir)
        Classes.save(folder / "assets", range(max_label + 1), declared)
    return {
        "problem": problem.name,
        "layout": {"inputs": "ids", "targets": "ids"},
        "splits": info,
    }


def _vocabulary_named_after(name: str, data: DataOptions) -> Path | None:
    folder, name = Path(data.data_dir), glob.escape(name.removesuffix("_rev"))
    found = [*folder.glob(f"vocab.{name}.[0-9]*.subwords"), *folder.glob(f"vocab.{name}.tokens")]
    return found[0] if len(found) == 1 else None


def _records(files: Sequence[Path]) -> Iterator[dict[str, list[int]]]:
    for file in files:
        try:
            for serialized in tf.compat.v1.io.tf_record_iterator(str(file)):
                found = tf.train.Example.FromString(serialized).features.feature
                if other := [name for name in _UNSUPPORTED if name in found]:
                    raise UsageError(
                        f"{file} holds the feature {other[0]}: t2x reads neither packed records nor"
                        " a context. Generate the problem without it."
                    )
                yield {name: found[name].int64_list.value[:] for name in ("inputs", "targets")}
        except tf.errors.OpError as error:
            raise UsageError(f"{file} is damaged ({error.message}). Copy it again.") from error
