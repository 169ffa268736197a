"""Declares every option of a run once. Flags, gin names and Python arguments come from here."""

import dataclasses
import functools
import os
import re
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2x.config.hparams import HParams
from t2x.config.overrides import Overrides, conform, resolve
from t2x.errors import UsageError, unknown
from t2x.system import url_secrets
from t2x.system.urls import is_url

_type_hints = functools.cache(typing.get_type_hints)

SPLITS = ("train", "eval", "test")


def option(default: object, text: str, **traits: bool | float | str) -> Any:
    """Declares a field of an options class.

    Args:
        default: The default value.
        text: The help text of the flag.
        **traits: `saved=False` leaves the option out of config.gin. `flag=False` gives it no flag.
            `path=True` makes its value an absolute path, and `path="several"` does so for each of a
            comma-separated list. `url=True` lets it be a URL too. `table=True` lets it be a
            DataFrame or a list of dicts. `least` is a number's lower bound, which is 0 by default.
    """
    return dataclasses.field(default=default, metadata={"help": text, **traits})


def scalar_type(owner: type, name: str) -> type | None:
    """Returns the type of a field if it is bool, int, float or str, and otherwise None."""
    hint = _type_hints(owner)[name]
    kinds = set(typing.get_args(hint) or [hint]) - {type(None)}
    simple = len(kinds) == 1 and typing.get_origin(hint) is not Sequence
    return kinds.pop() if simple and kinds <= {bool, int, float, str} else None


def refuse_url(paths: str, flag: str) -> None:
    """Refuses a URL, which would otherwise become a local folder with a name such as `gs:`."""
    # One slash is enough, because pathlib turns gs://bucket into gs:/bucket.
    if url := re.search(r"(?:^|,)\s*([A-Za-z][\w+.-]+:/[^,]*)", url_secrets.hidden(paths)):
        fix = "Copy the files, and give that path."
        if not is_url(url[1]):
            fix = "Where t2x takes a URL, write it with two slashes, as a string and not a Path."
        raise UsageError(f"{flag}: {url[1]} is a URL, and this must be a local path. {fix}")


def absolute(
    paths: str, several: bool = False, takes_urls: bool = False, flag: str = "A path"
) -> str:
    """Makes a path absolute. With `several`, `paths` may be a comma-separated list.

    A URL is returned with `***` for its secrets, which only t2x's own requests get back.
    """
    paths = url_secrets.remember(paths) if takes_urls else paths
    whole = os.path.abspath(os.path.expanduser(paths))
    if several and "," in paths and not os.path.exists(whole):
        return ",".join(
            absolute(each.strip(), False, takes_urls, flag) for each in paths.split(",")
        )
    if takes_urls and is_url(paths):
        return paths.rstrip("/")
    refuse_url(paths, flag)
    return whole


class OptionGroup:
    """A base for frozen dataclasses that checks each field against its type and traits."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value, kind = getattr(self, field.name), scalar_type(type(self), field.name)
            if value is None and field.default is not None:
                raise UsageError(f"The option {field.name} cannot be None.")
            is_table = isinstance(value, list) or hasattr(value, "itertuples")
            if value is None or kind is None or (is_table and field.metadata.get("table")):
                continue
            value = str(value) if isinstance(value, Path) else value
            value = conform(value, kind(), f"option {field.name}")
            minimum = field.metadata.get("least", 0)
            if kind in (int, float) and not value >= minimum:
                raise UsageError(f"The option {field.name} must be {minimum} or more, not {value}.")
            if traits := field.metadata.get("path") and field.metadata:
                several, urls = traits["path"] == "several", traits.get("url", False)
                value = (
                    absolute(value, several, urls, f"--{field.name}") if value else field.default
                )
            object.__setattr__(self, field.name, value)


@dataclass(frozen=True)
class RunOptions(OptionGroup):
    """What to run.

    These options are set by flags or in gin. In Python they are arguments of `create_experiment`,
    `create_hparams`, `pretrained_hparams` and `create_run_config`.
    """

    model: str | None = option(None, "The name of a registered model.")
    hparams_set: str | None = option(None, "The name of a registered hparams set.")
    hparams: Overrides = option("", "Hparams to override, such as hidden_size=64,sizes=[64,32].")
    saved_hparams: Mapping[str, Any] | None = option(
        None, "All hparams of an earlier run. They are ignored if another set is named.", flag=False
    )
    problem: str | None = option(
        None, "The name of a registered problem. Default: the hparams set's problem."
    )
    schedule: str = option("train_and_evaluate", "The schedule to run. --registry_help lists them.")
    output_dir: str | None = option(
        None, "The run directory or its URL. Default: runs/MODEL-HPARAMS_SET-PROBLEM.", saved=False
    )
    usr_dir: str | None = option(
        None, "A Python file or folder that registers your models and problems.", path=True
    )
    random_seed: int | None = option(
        None, "The random seed. Default: a new one, which is saved with the run."
    )
    pretrained: str | None = option(
        None,
        "A published model to fine-tune: a folder, or a name on the Hugging Face Hub. It sets the"
        " model, its sizes and the tokenizer.",
        saved=False,  # The hparam pretrained_from records it.
    )


@dataclass(frozen=True)
class DataOptions(OptionGroup):
    """Data options.

    They say where a problem reads and stores its data. Each field is also a flag and a gin
    parameter. Paths are made absolute, and all but `tmp_dir` may be URLs. In Python, the data of a
    split may also be a pandas DataFrame or a list of dicts.

    Raises:
        UsageError: If a value has the wrong type, or `tmp_dir` is a URL.
    """

    data_dir: str = option(
        "runs/data", "The folder or URL for generated data.", path=True, url=True
    )
    tmp_dir: str | None = option(
        None, "The folder for downloads. Default: DATA_DIR/raw.", path=True
    )
    train_data: str | None = option(
        None,
        "Your training files: one table, or SOURCE,TARGET.",
        path="several",
        url=True,
        table=True,
    )
    eval_data: str | None = option(
        None,
        "Your evaluation files. Default: a held-out part of --train_data.",
        path="several",
        url=True,
        table=True,
    )
    test_data: str | None = option(
        None,
        "Your test files, in the format of --train_data.",
        path="several",
        url=True,
        table=True,
    )
    problem_options: Overrides = option(
        "", "Options of the problem to override, such as vocab_size=8192."
    )


@dataclass(frozen=True)
class TrainOptions(OptionGroup):
    """Training options.

    They set the length of training, its logging, its checkpoints and a warm start. Each field is
    also a gin parameter and, except for `hooks` and `callbacks`, a flag.

    Raises:
        UsageError: If a value has the wrong type or is out of range.
    """

    train_steps: int | None = option(
        None, "Stop at this global step. 0 means never. Default: the hparam train_steps."
    )
    train_epochs: float | None = option(None, "Stop after this many passes over the data.")
    iterations_per_loop: int = option(
        1, "The most training steps that one Session.run call may take.", least=1
    )
    log_step_count_steps: int = option(100, "Log every N steps. 0 turns this off.")
    log_secs: float = option(30.0, "Log at least every T seconds. 0 turns this off.")
    save_summary_steps: int = option(100, "Write the model's own summaries every N steps.")
    save_summary_secs: float = option(
        0.0, "Write the model's own summaries at least every T seconds."
    )
    save_checkpoints_steps: int = option(
        0, "Save a checkpoint every N steps, as well as at each evaluation."
    )
    save_checkpoints_secs: float = option(
        600.0, "Save a checkpoint at least every T seconds. 0 turns this off."
    )
    keep_checkpoint_max: int = option(20, "The number of checkpoints to keep. 0 keeps all.")
    keep_checkpoint_every_n_hours: float = option(
        0.0, "Also keep a checkpoint in kept/ after every N hours. 0 turns this off."
    )
    warm_start_from: str | None = option(
        None,
        "A run directory or checkpoint that gives a new run its initial weights.",
        path=True,
        url=True,
    )
    warm_start_vars: str = option(
        "", "A regular expression for the variables to warm-start. Default: all."
    )
    dbgprofile: bool = option(False, "Write Chrome traces and print the slowest ops.", saved=False)
    profile_steps: int = option(100, "With --dbgprofile, trace every N steps.", saved=False)
    profile_secs: float = option(0.0, "With --dbgprofile, trace every T seconds.", saved=False)
    tfdbg: bool = option(False, "Attach TensorFlow's debugger.", saved=False)
    verbose: bool = option(
        False,
        "Print each variable, the size of the graph, and the whole traceback of an error in the model.",
        saved=False,
    )
    hooks: Sequence[Any] = option((), "SessionRunHooks for training.", flag=False)
    callbacks: Sequence[Any] = option(
        (), "MetricsCallbacks that receive the run's metrics.", flag=False, saved=False
    )
    mlflow_uri: str = option(
        "", "An MLflow tracking URI to send the parameters and metrics to.", saved=False
    )
    unused_hparams: str = option(
        "",
        "The overrides that training need not read, separated by commas. It refuses any other.",
        saved=False,
    )

    def steps_for(self, hparams: HParams | None) -> int:
        """Returns the global step at which training stops.

        Args:
            hparams: The hparams whose `train_steps` applies if these options set no length.

        Returns:
            The step, or 0 if the number of steps is not limited.
        """
        if self.train_steps is not None:
            return self.train_steps
        return 0 if self.train_epochs or hparams is None else int(hparams.train_steps or 0)


@dataclass(frozen=True)
class EvalSet(OptionGroup):
    """A named set of examples that is scored at each evaluation.

    Pass a list of these as `EvalOptions.eval_set`. The flag `--eval_set` takes the same fields.

    Raises:
        UsageError: If the name is "train" or has other characters than letters, digits, underscores
            and hyphens, or if the split is unknown.
    """

    name: str = option("", "The set's name in metrics and TensorBoard.")
    split: str = option("eval", "The split to read: train, eval or test.")
    data: str | None = option(
        None, "Files to read, in the format of --eval_data.", path="several", url=True
    )
    examples: int = option(0, "Use only the first N examples. 0 uses all.")
    qualitative: bool = option(False, "Write its predictions to qualitative/ and TensorBoard.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.name.replace("-", "_").isidentifier() or self.name == "train":
            raise UsageError(
                f"An evaluation set cannot be named {self.name!r}. Use letters, digits and"
                " underscores, as in name=news, and any name but 'train'."
            )
        if self.split not in SPLITS:
            raise unknown("split", self.split, SPLITS)
        if self.qualitative and not self.examples:
            object.__setattr__(self, "examples", 8)


@dataclass(frozen=True)
class EvalOptions(OptionGroup):
    """Evaluation options.

    They set when to evaluate, on which sets, and when to stop early. Each field is also a gin
    parameter and, except for `hooks`, a flag.

    Raises:
        UsageError: If a value has the wrong type or is out of range, or if two evaluation sets have
            the same name.
    """

    local_eval_frequency: int | None = option(
        None,
        "Save and evaluate every N steps. 0 means only at the end."
        " Default: a fifth of the run, or an eighth of a fine-tuning.",
    )
    eval_secs: float = option(0.0, "Evaluate at least every T seconds. 0 turns this off.")
    first_eval_secs: float = option(
        0.0, "Evaluate a new run after T seconds of training at the latest. 0 turns this off."
    )
    eval_time_share: float = option(
        1.0, "Skip evaluations to keep them under this fraction of the running time."
    )
    eval_steps: int = option(0, "The number of batches to evaluate. 0 means the whole set.")
    eval_set: Sequence[Any] = option(
        (),
        "Another set to evaluate: name=N,split=S,data=FILES,examples=K,qualitative=true."
        " Repeatable.",
    )
    live_eval_steps: int = option(
        0, "Each worker also evaluates N training batches in its training session."
    )
    eval_early_stopping_metric: str = option(
        "",
        "The metric that selects best/ and decides early stopping: [SET/]METRIC. Default: loss, or"
        " for embeddings spearman or recall_at_1.",
    )
    eval_early_stopping_metric_minimize: bool | None = option(
        None, "Whether lower is better. Default: inferred from the metric's name."
    )
    eval_early_stopping_metric_delta: float = option(
        0.0, "The smallest change of that metric that counts as an improvement."
    )
    eval_early_stopping_steps: int = option(
        0, "Stop after N steps without improvement. 0 means never."
    )
    decision_threshold: str = option(
        "",
        "When training ends, choose on the eval set from what probability a class is predicted: f1 for"
        " its best F1, precision=0.9 or recall=0.9 for at least that, or a number.",
    )
    positive_class: str = option(
        "",
        "The class of --decision_threshold. Default: the rarest in training, or with several labels each.",
    )
    export_saved_model: bool = option(
        False, "Keep an export of the best checkpoint in export/best."
    )
    export_examples: bool = option(
        False, "Make exports take serialized tf.train.Examples in place of tensors."
    )
    eval_timeout_mins: float = option(
        240.0, "The minutes to wait for a new checkpoint. 0 or -1 means no limit.", least=-1
    )
    hooks: Sequence[Any] = option((), "SessionRunHooks for evaluation.", flag=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.eval_time_share <= 1:
            raise UsageError("The option eval_time_share must be above 0 and at most 1.")
        blank = {**dataclasses.asdict(EvalSet("blank")), "name": "", "data": ""}
        given = [self.eval_set] if isinstance(self.eval_set, str | EvalSet) else self.eval_set
        sets = tuple(
            item if isinstance(item, EvalSet) else EvalSet(**resolve(item, blank, "eval_set field"))
            for item in given
        )
        if len({item.name for item in sets}) < len(sets):
            raise UsageError("Two evaluation sets have the same name. Rename one.")
        object.__setattr__(self, "eval_set", sets)


@dataclass(frozen=True)
class DecodeOptions(OptionGroup):
    """Decoding options.

    They set what to decode, with which checkpoint, and where the outputs go. Each field is also a
    flag and a gin parameter.

    Raises:
        UsageError: If both a split and a file are to be decoded, if the split is unknown, or if the
            output file is one of the input files.
    """

    decode_hparams: Overrides = option(
        "", "Decode hparams to override, such as beam_size=4,alpha=0.6."
    )
    decode_from_file: str | None = option(
        None,
        "A table of inputs, or a file with one on each line.",
        saved=False,
        path=True,
        url=True,
    )
    decode_to_file: str | None = option(
        None,
        "The file for the outputs: NAME.csv, NAME.jsonl or NAME.parquet, or else plain lines.",
        saved=False,
        path=True,
    )
    decode_reference: str | None = option(
        None,
        "The right outputs to score against: a table with the label, or one on each line.",
        saved=False,
        path=True,
    )
    decode_split: str | None = option(None, "Decode the train, eval or test split.", saved=False)
    checkpoint_path: str | None = option(
        None,
        "The checkpoint to use: a step, 'best', 'latest' or a path. Default: the best, but the"
        " latest for evaluation.",
        saved=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decode_split not in (None, *SPLITS):
            raise unknown("split", str(self.decode_split), SPLITS)
        if self.decode_split and self.decode_from_file:
            raise UsageError("Give --decode_split or --decode_from_file, not both.")
        if self.decode_to_file and self.decode_to_file in (
            self.decode_from_file,
            self.decode_reference,
        ):
            raise UsageError(
                f"--decode_to_file would overwrite {self.decode_to_file}. Name another."
            )


@dataclass(frozen=True)
class DeviceOptions(OptionGroup):
    """Device options.

    They set the devices and threads of one process. Each field is also a flag and a gin parameter.

    Raises:
        UsageError: If a value has the wrong type or is negative.
    """

    worker_gpu: int = option(
        1, "The number of local devices for data parallelism. 0 uses only the CPU."
    )
    cpu_devices: int = option(
        0,
        "Without a GPU, split each batch over this many CPU devices, which share the cores. With 0, a"
        " new run chooses.",
    )
    op_determinism: bool = option(
        True,
        "On a GPU, make a t2x.Model train with TensorFlow's deterministic kernels, so that it resumes"
        " exactly. An op that has none is then an error.",
    )
    eval_device: str = option("", "The device for evaluation and decoding, such as /cpu:0.")
    intra_op_parallelism_threads: int = option(
        0, "The number of threads within one op. 0 means one for each core."
    )
    inter_op_parallelism_threads: int = option(
        0, "The number of ops that run at once. 0 means one for each core."
    )
    eval_intra_op_parallelism_threads: int = option(
        0, "Intra-op threads for evaluation. 0 means as many as for training."
    )
    eval_inter_op_parallelism_threads: int = option(
        0, "Inter-op threads for evaluation. 0 means as many as for training."
    )


@dataclass(frozen=True)
class ClusterOptions(OptionGroup):
    """Cluster options.

    They set the tasks of a cluster and how they train together. Each field is also a gin parameter
    and, except for `cluster` and `gpus`, a flag.

    Raises:
        UsageError: If a value has the wrong type or is out of range.
    """

    cluster: Mapping[str, Sequence[str]] | None = option(
        None, "The addresses of each job's tasks, in place of TF_CONFIG.", flag=False, saved=False
    )
    task: str | None = option(
        None, "This process's task in a cluster defined in gin, such as worker:1.", saved=False
    )
    gpus: Mapping[str, str] | None = option(
        None, "The GPUs of each task, such as {'worker:0': '0,1'}.", flag=False, saved=False
    )
    slurm_jobs: str | None = option(
        None, "How to divide Slurm's tasks among jobs, such as ps=1,worker=3.", saved=False
    )
    slurm_port: int = option(8888, "The first port on each Slurm node.", saved=False)
    sync: bool = option(False, "Train by all-reduce, with no parameter server.", saved=False)
    peer_timeout_secs: float = option(
        300.0, "The seconds to wait for a task that does not respond.", saved=False, least=1
    )
    worker_stagger_steps: int = option(0, "Worker k starts at global step k×N.", saved=False)
    shard_data: bool = option(
        False, "With --sync, have each worker read only its own shard of the data.", saved=False
    )
    allowed_hosts: str = option(
        "",
        "Other hosts from which any user may connect to this task's server: names, addresses or"
        " ranges such as 10.0.0.0/8, separated by commas.",
        saved=False,
    )
    max_restarts: int = option(
        10,
        "A task fails for good once it has been killed or has lost a peer more often than this, with no"
        " new checkpoint in between.",
        saved=False,
    )
    lost_peer_status: int = option(
        1, "The exit status of a task that stops because another is gone.", saved=False, least=1
    )


@dataclass(frozen=True)
class Settings:
    """All the options of one run."""

    run: RunOptions = dataclasses.field(default_factory=RunOptions)
    data: DataOptions = dataclasses.field(default_factory=DataOptions)
    train: TrainOptions = dataclasses.field(default_factory=TrainOptions)
    evaluation: EvalOptions = dataclasses.field(default_factory=EvalOptions)
    decode: DecodeOptions = dataclasses.field(default_factory=DecodeOptions)
    devices: DeviceOptions = dataclasses.field(default_factory=DeviceOptions)
    cluster: ClusterOptions = dataclasses.field(default_factory=ClusterOptions)


GROUPS: dict[str, Any] = typing.get_type_hints(Settings)
