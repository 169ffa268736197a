"""Reads the TFRecords that t2t-datagen wrote, without copying them."""

import collections
import glob
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from t2x.config.options import DataOptions
from t2x.data.pipeline import store
from t2x.data.text2class import Text2ClassProblem
from t2x.data.text2self import Text2SelfProblem
from t2x.data.text2text import Text2TextProblem
from t2x.data.text_problem import TextProblem
from t2x.data.vocab.classes import Classes
from t2x.data.vocab.special_ids import EOS
from t2x.data.vocab.vocabulary_files import import_t2t_vocabulary, load_vocabulary
from t2x.errors import UsageError
from t2x.system import storage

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
    import_t2t_vocabulary(file, problem.options.oov_token, folder)
    kind = next(name for name, base in KINDS.items() if isinstance(problem, base))
    storage.write_json(folder / _KIND_FILE, {"kind": kind})


class InPlace(TextProblem):
    """A mixin for text problems that only indexes existing records, and leaves --data_dir alone."""

    def parts(self) -> int:
        # Small shards are read together, so that batches find examples of similar length.
        info = self._manifest["splits"]["train"]
        return max(min(info["examples"] // self.examples_per_shard, len(info["shards"])), 1)

    def _folder_for(self, splits: Sequence[str], assets: Path | None) -> Path:
        files = {split: list(map(str, self._shards(split))) for split in splits}
        return store.folder_for(DataOptions().data_dir, self.name, [files, self._hashed_settings()])

    def _generate(self, splits: Sequence[str], assets: Path | None) -> None:
        self._folder = self._folder_for(splits, assets)
        sources = [
            *self._source_paths(splits),
            *(file for split in splits for file in self._shards(split)),
        ]
        self._manifest = store.ensure(self._folder, sources, lambda f: self._index(f, splits))
        self.assets = self._folder / "assets"
        for kept in filter(None, [assets or self.warm_start_assets]):
            if [f.read_bytes() for f in kept.glob("vocab.*")] != [
                f.read_bytes() for f in self.assets.glob("vocab.*")
            ]:
                raise UsageError(
                    f"The records of {self.name} were encoded with another vocabulary than that in"
                    f" {kept}. Use the data that the model was trained on, or give raw text."
                )

    def _shards(self, split: str) -> list[Path]:
        found = shards(self.data.data_dir, self.name, split)
        if not found or len(found) != int(found[0].name.rpartition("-")[2]):
            raise UsageError(
                f"{self.data.data_dir} has {len(found)} files {self.name}-{_FILE_NAMES[split]}-*,"
                " which is not a whole set. Copy them all, or run t2t-datagen again."
            )
        return found

    def _index(self, folder: Path, splits: Sequence[str]) -> store.Manifest:
        save_assets(self, folder / "assets")
        size, info, max_label = load_vocabulary(folder / "assets").size, {}, 0
        for split in splits:
            lengths = collections.Counter[int]()
            for record in _records(self._shards(split)):
                lengths[max(map(len, record.values()))] += 1
                if isinstance(self, Text2ClassProblem):
                    max_label = max(max_label, *record.pop("targets"))
                if (max_id := max(max(ids, default=0) for ids in record.values())) >= size:
                    raise UsageError(
                        f"The records of {self.name} hold the id {max_id}, but the vocabulary has"
                        f" {size} entries. Name the right one: --problem_options=vocab_file=FILE."
                    )
            info[split] = {
                "examples": lengths.total(),
                "shards": list(map(str, self._shards(split))),
                "lengths": sorted(lengths.items()),
            }
        if isinstance(self, Text2ClassProblem):
            declared = self.class_labels(self.data.data_dir)
            Classes.save(folder / "assets", range(max_label + 1), declared)
        return {
            "problem": self.name,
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
