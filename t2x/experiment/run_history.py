"""Compares a job with the earlier training in its run directory, and records the job there."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from t2x import registry
from t2x.config.code_digest import code_digest
from t2x.config.gin_files import config_text, own_bindings
from t2x.config.hparams import HParams, saved_form
from t2x.config.options import Settings
from t2x.config.overrides import resolve
from t2x.data.problem import Problem
from t2x.errors import UsageError
from t2x.modeling.model_fn import BaseModelFn
from t2x.run_dir.checkpoints import Checkpoint, Checkpoints
from t2x.run_dir.directory import RunDir
from t2x.system import storage, url_secrets
from t2x.system.console import log
from t2x.training.checkpoint_compatibility import changed_hparams

_MAX_CHANGES_NAMED = 5
# These problem options change scores, but no data.
_SCORING_OPTIONS = ("bleu_tokenizer", "threshold", "unchecked")
# What these decide is stored in assets/, so a run that has begun cannot follow another value.
_ASSET_OPTIONS = (
    *("vocab_type", "vocab_size", "max_size", "label", "numeric", "categorical", "ignore"),
    *("max_categories", "hash_buckets"),
)


def has_trained(run: RunDir) -> bool:
    """Returns whether the directory holds any training. Until it does, every setting may change."""
    newest = Checkpoints(run.path).newest()
    return bool(newest and (newest.step or not newest.notes().get("initial")))


def recipe_of(settings: Settings, model_fn: BaseModelFn) -> dict[str, str]:
    """Returns a hash of each thing that decides the weights and that run.json does not hold."""
    name = settings.run.hparams_set
    hparams_set = registry.HPARAMS_SETS[name] if name in registry.HPARAMS_SETS.names() else None
    problem, train = model_fn.problem, settings.train
    is_named = problem.name in registry.PROBLEMS.names()
    source = train.warm_start_from  # A resumed run needs none, so only another one is a change.
    return {
        "the model's code": code_digest(model_fn.model),
        "the problem's code": code_digest(registry.problem(problem.name) if is_named else None),
        "the code of the hparams set": code_digest(hparams_set),
        "a gin binding of your code": _digest(url_secrets.hidden(own_bindings())),
        "the warm start": _digest(f"{source} {train.warm_start_vars}") if source else "",
    }


class RunHistory:
    """What run.json said when this job began.

    Args:
        run: The run directory. It is refused if a run would replace the user's own files.
        is_named: Whether the user chose the directory. If not, other files mean another run.

    Attributes:
        is_resuming: Whether t2x has trained in this directory before.
        sources: The hash of each file that the last job trained on.
        cpu_devices: Over how many CPU devices that job split each batch, or 0 if there was none.
    """

    def __init__(self, run: RunDir, is_named: bool = True) -> None:
        run.check_is_free()
        record = run.record()
        self._run, self._record = run, record if record and has_trained(run) else {}
        self.is_resuming, self._is_named = bool(self._record), is_named
        self.sources: dict[str, str] = self._record.get("sources") or {}
        self.cpu_devices: int = self._record.get("cpu_devices", 1) if self._record else 0

    def check_model(self, name: str, hparams: HParams) -> None:
        """Refuses another model, or other published weights, than the directory holds."""
        source = hparams.pretrained_from
        if self._record and source and source != self._run.hparams().pretrained_from:
            raise UsageError(
                f"{self._run.path} holds a run that did not start from {source}. Choose another"
                " --output_dir, or leave out --pretrained to go on with that run."
            )
        if self._record and self._record["model"] != name:
            raise UsageError(
                f"{self._run.path} holds a run of the model {self._record['model']!r}, not"
                f" {name!r}. Choose another --output_dir."
            )

    def assets_to_keep(self, problem: Problem) -> Path | None:
        """Returns the run's own vocabulary and class names, which its weights depend on.

        Raises:
            UsageError: If the job asks for other ones, or for other files without naming the run.
        """
        run, before = self._run, self._record.get("data", {}).get("train_data")
        if self._record and not self._is_named and self._is_other_data(problem):
            raise UsageError(
                f"{run.path} holds a run on other files: {before}. Give an --output_dir: a new one"
                " to start a run, or that one to go on with its weights and vocabulary."
            )
        if not (self._record and run.assets.exists()):
            return None
        changed = self._changed_options(problem)
        if fixed := [changed[name] for name in _ASSET_OPTIONS if name in changed]:
            raise UsageError(
                f"The weights in {run.path} depend on problem options that have changed:"
                f" {_listed(fixed)}. Set them back, or give a new --output_dir to start a run."
            )
        if before != problem.data.train_data or changed:
            log.info(f"The data's settings have changed. The run keeps its own {run.assets}.")
        return run.assets

    def check_problem(self, problem: Problem) -> None:
        """Refuses to train on another problem."""
        if self._record and self._record["problem"] != problem.name:
            raise UsageError(
                f"{self._run.path} was trained on {self._record['problem']!r}, not"
                f" {problem.name!r}. Choose another --output_dir, with --warm_start_from to keep"
                " the weights."
            )

    def warn_of_changed_data(self, problem: Problem) -> None:
        """Names the training files that differ from those of the last job."""
        if changes := self._changed_files(problem):
            log.warning(
                f"The training data is not what this run last trained on: {_listed(changes)}."
                " Training goes on with the new data and the run's own vocabulary, so it is not an"
                " exact resume. For a clean run, use a new --output_dir."
            )

    def check_is_unchanged(
        self, model_fn: BaseModelFn, recipe: Mapping[str, str], last: Checkpoint, to_go_on: str
    ) -> None:
        """Refuses a job that has nothing left to train, unless the run is what it asks for.

        Args:
            model_fn: This job's model, hparams, problem and seed.
            recipe: The result of `recipe_of` for this job.
            last: The run's newest checkpoint.
            to_go_on: The flag to raise for further training.
        """
        if not self._record:
            return
        notes, problem = last.notes(), model_fn.problem
        hparams = {k: v for k, v in notes.get("hparams", {}).items() if k != "train_steps"}
        earlier, seed = notes.get("recipe", {}), self._record["random_seed"]
        changes = [
            *changed_hparams(hparams, model_fn.hparams),
            *self._changed_options(problem).values(),
            *self._changed_files(problem),
            *([f"random_seed: {seed} -> {model_fn.seed}"] if seed != model_fn.seed else []),
            *(
                f"{k} has changed"
                for k, new in recipe.items()
                if new and earlier.get(k, new) != new
            ),
        ]
        if changes:
            raise UsageError(
                f"The run in {self._run.path} ended at step {last.step}, and is not what this"
                f" command asks for: {_listed(changes)}. Give a new --output_dir to start a run, or"
                f" raise {to_go_on} to train this one further."
            )

    def record_job(self, settings: Settings, model_fn: BaseModelFn, max_steps: int) -> None:
        """Writes run.json, config.gin, hparams.json and assets/, with every override resolved.

        `max_steps` is the limit in force, which a changed TrainSpec may have set.
        """
        if max_steps != settings.train.steps_for(model_fn.hparams):
            settings = replace(settings, train=replace(settings.train, train_steps=max_steps))
        problem, schedule, decode = model_fn.problem, settings.run.schedule, settings.decode
        problem_options = resolve(settings.data.problem_options, problem.options.values(), "")
        decode_hparams = resolve(decode.decode_hparams, model_fn.decode_hparams.values(), "")
        resolved = replace(
            settings,
            run=replace(
                settings.run,
                hparams="",
                saved_hparams=saved_form(model_fn.hparams),
                schedule="train_and_evaluate" if schedule == "test" else schedule,
            ),
            data=replace(settings.data, problem_options=problem_options),
            decode=replace(decode, decode_hparams=decode_hparams),
        )
        self._run.describe(resolved, config_text(resolved), problem.assets, _sources(problem))
        self._record = self._record and self._run.required_record()

    def _changed_options(self, problem: Problem) -> dict[str, str]:
        """Returns a line `name: old -> new` for each problem option that differs, by its name."""
        if self._record["problem"] != problem.name:
            return {}
        old = url_secrets.hidden_in(
            {**problem.default_options(), **self._record["data"]["problem_options"]}
        )
        return {
            name: f"{name}: {old[name]!r} -> {new!r}"
            for name, new in url_secrets.hidden_in(problem.options.values()).items()
            if name not in _SCORING_OPTIONS and storage.to_json(old[name]) != storage.to_json(new)
        }

    def _changed_files(self, problem: Problem) -> list[str]:
        if not self._record:
            return []
        before, now = self._record.get("sources"), _sources(problem)
        if not (before and now):  # run.json has no sources, or the problem cannot tell.
            old, new = self._record["data"]["train_data"], problem.data.train_data
            return ["--train_data names other files"] if old != new else []
        # Files that have only moved are the same data, and a run may outlive its raw files.
        if sorted(before.values()) == sorted(now.values()):
            return []
        return [
            *(f"{name} has changed" for name in now if before.get(name, now[name]) != now[name]),
            *(f"{name} is new" for name in now if name not in before),
            *(f"{name} is no longer used" for name in before if name not in now),
        ]

    def _is_other_data(self, problem: Problem) -> bool:
        """Returns whether --train_data names other files, and not the same ones moved or grown."""
        if self._record["data"]["train_data"] == problem.data.train_data:
            return False
        old, new = self._record.get("sources") or {}, problem.files("train")
        files = [f for path in new for f in (path, *path.rglob("*")) if f.is_file()]
        digests = set(map(storage.digest_file, files))
        return not old or not all(
            digest in digests or any(_has_lines_of(file, Path(name)) for file in new)
            for name, digest in old.items()
        )


def _sources(problem: Problem) -> dict[str, str]:
    """Returns the hash of each training file, or of the examples if the files are unknown."""
    if digests := problem.source_digests():
        return digests
    fingerprint = problem.fingerprint("train") if problem.data.train_data else None
    return {"the training data": fingerprint} if fingerprint else {}


def _has_lines_of(new: Path, old: Path) -> bool:
    """Returns whether a file has all the lines of another, in the same order."""
    if not (new.is_file() and old.is_file()):
        return False
    with new.open("rb") as grown, old.open("rb") as original:
        remaining = (line.rstrip() for line in grown)
        return all(line.rstrip() in remaining for line in original)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _listed(changes: list[str]) -> str:
    more = len(changes) - _MAX_CHANGES_NAMED
    return "; ".join(changes[:_MAX_CHANGES_NAMED]) + (f", and {more:,} more" if more > 0 else "")
