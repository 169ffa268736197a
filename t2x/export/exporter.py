"""`t2x.Exporter`, and the one function through which every format is written."""

import abc
import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from t2x import registry
from t2x.config.hparams import Values, overridden
from t2x.config.options import DeviceOptions, absolute
from t2x.config.overrides import Overrides
from t2x.data.types import Arrays, Options
from t2x.data.vocab.classes import Classes
from t2x.errors import RunError, UsageError
from t2x.export.agreement import difference
from t2x.inference import samples
from t2x.inference.composite import by_name, count_examples
from t2x.inference.decoder import Decoder
from t2x.inference.predictor import Predictor
from t2x.inference.saved import opened_run
from t2x.inference.sessions import LocalRunConfig
from t2x.modeling.model_fn import BaseModelFn
from t2x.remote.mirror import local_copy, synchronize
from t2x.run_dir.checkpoints import AVERAGE_SUFFIX, Checkpoint
from t2x.run_dir.choice import checkpoint_to_predict_with
from t2x.run_dir.directory import RunDir
from t2x.system import ownership
from t2x.system.console import log
from t2x.system.urls import with_urls

_TOLERANCE, _INT8_TOLERANCE = 1e-3, 0.25


class NoCheck(Exception):
    """An export cannot be compared with its run, for the reason in the message."""


@contextlib.contextmanager
def feeding_samples() -> Iterator[None]:
    """Gives up the check if the run itself cannot predict from its samples, as no export could."""
    try:
        yield
    except (UsageError, ValueError, KeyError, tf.errors.InvalidArgumentError) as error:
        raise NoCheck(f"the eval data does not fit its inputs ({str(error)[:200]})") from error


class TrainedModel:
    """One checkpoint of a run, as an exporter gets it.

    Attributes:
        model: The registered `t2x.Model` subclass or model_fn.
        hparams: The run's hparams.
        problem: The run's problem, without its data. Its `assets` are the run's own.
        step: The checkpoint's global step.
        decode_hparams: The run's decode hparams, with any overrides for this export.
    """

    def __init__(
        self, model_fn: BaseModelFn, config: LocalRunConfig, checkpoint: Checkpoint
    ) -> None:
        self.model_fn, self.config, self.checkpoint = model_fn, config, checkpoint
        self.model, self.hparams, self.problem = model_fn.model, model_fn.hparams, model_fn.problem
        self.step, self.decode_hparams = checkpoint.step, model_fn.decode_hparams

    def predictor(self) -> Predictor:
        """Returns a `Predictor` of this checkpoint, for instance to check what was exported."""
        # Even at its default, alpha may differ from the one that the run chose.
        names = [*overridden(self.decode_hparams), *{"alpha"}.intersection(self.decode_hparams)]
        overrides = {name: self.decode_hparams[name] for name in names}
        return Predictor(self.config.model_dir, overrides, str(self.checkpoint.prefix))

    @functools.cached_property
    def samples(self) -> list[Arrays]:
        """A few batches of real features. The run keeps some, or else they come from its eval data."""
        batches = samples.load(Path(self.config.model_dir))
        try:
            batches = batches or samples.from_data(self.model_fn, self.config)
        except (
            Exception
        ) as error:  # The data may be gone, and a user's problem may fail in any way.
            raise NoCheck(f"the run's eval data cannot be read ({str(error)[:200]})") from error
        return [samples.to_predict_from(self.problem, each) for each in batches]

    def sample_predictions(
        self, model_fn: BaseModelFn | None = None
    ) -> list[tuple[Arrays, dict[str, np.ndarray]]]:
        """Returns each of the `samples` with the model's predictions for it, by name."""
        batches, decoder = self.samples, Decoder(model_fn or self.model_fn, self.config)
        with (inference := decoder.inference).session:
            inference.restore(self.checkpoint)
            with feeding_samples(), inference.running() as run:
                found = [run(inference.spec.predictions, decoder.feeds(each)) for each in batches]
        return list(zip(batches, map(by_name, found), strict=True))

    @property
    def class_names(self) -> list[str]:
        """The names of the classes or tags in the order of their ids, if the problem has any."""
        return Classes(self.problem.assets).names

    def weights(self, merges_lora: bool = True) -> dict[str, np.ndarray]:
        """Returns the weights that evaluation uses by name, without the optimizer's state.

        They are the moving averages if the run keeps those. Each LoRA update is added to its kernel,
        unless `merges_lora` is false.
        """
        reader, saved, hparams = self.checkpoint.reader(), self.checkpoint.shapes(), self.hparams

        def read(name: str) -> np.ndarray:
            is_averaged = hparams.ema_decay and name + AVERAGE_SUFFIX in saved
            return reader.get_tensor(name + AVERAGE_SUFFIX if is_averaged else name)

        values = {name: read(name) for name in self.checkpoint.notes().get("weights", saved)}
        layers = [name.removesuffix("/lora_a") for name in values if name.endswith("/lora_a")]
        for layer in layers if merges_lora else ():
            down, up = values.pop(f"{layer}/lora_a"), values.pop(f"{layer}/lora_b")
            values[f"{layer}/kernel"] += down @ up * (hparams.lora_alpha / hparams.lora_rank)
        return values


class Exporter(abc.ABC):
    """The base class of export formats. A subclass defines `write`, and `compare` to have it checked.

    Args:
        options: The value of --export_options.

    Attributes:
        options: `default_options`, with those applied. Every format has the option `tolerance`.
        runtime: The name of what `compare` runs the export in.
        uses_decode_hparams: Whether the export holds the decode hparams. If not, they are refused.
    """

    uses_decode_hparams = False
    runtime = "its runtime"
    # Inside a run directory, these files are t2x's even without a record of ownership.
    _earlier_files: Sequence[str] = ()

    def __init__(self, options: Overrides = "") -> None:
        defaults = {"tolerance": 0.0, **self.default_options()}
        self.options = Values("export option", defaults).parse(options).freeze()

    def default_options(self) -> Options:
        """Returns the names and defaults of the options that --export_options may set."""
        return {}

    @abc.abstractmethod
    def write(self, trained: TrainedModel, folder: Path) -> None:
        """Writes the files into an empty folder, which t2x moves into place once this has returned.

        Raises:
            UsageError: If the format does not suit the model.
        """

    def compare(self, trained: TrainedModel, folder: Path) -> Iterable[tuple[ArrayLike, ArrayLike]]:
        """Runs the written files on `trained.samples`, and yields each output of the run with theirs.

        t2x keeps the export only if they agree. Numbers may differ by the option `tolerance`, relative
        to the largest. The default is 0.001, or 0.25 with the option `int8`.
        """
        raise NoCheck(f"{type(self).__name__} does not define compare")

    def _target(
        self, trained: TrainedModel, name: str, export_dir: Path | None, is_chosen: bool
    ) -> Path:
        return export_dir or Path(trained.config.model_dir, "export", name)


def exporter_for(name: str, options: Overrides = "", decode_hparams: Overrides = "") -> Exporter:
    """Creates a registered exporter. Raises `UsageError` for a setting that it would ignore."""
    kind = registry.EXPORTERS[name]
    if not (isinstance(kind, type) and issubclass(kind, Exporter)) or kind.__abstractmethods__:
        raise UsageError(
            f"The export format {name} must derive from t2x.Exporter, and define write."
        )
    if decode_hparams and not kind.uses_decode_hparams:
        raise UsageError(
            f"--format={name} does not hold decode hparams. Leave out --decode_hparams."
        )
    try:
        return kind(options)
    except UsageError as error:
        raise UsageError(f"--format={name}: {error}") from error


def write(
    exporter: Exporter, trained: TrainedModel, target: Path, known: Sequence[str] = ()
) -> None:
    """Writes an export. It replaces only what t2x wrote, or files that match the patterns `known`."""
    with ownership.writing(target, "--export_dir", known) as partial:
        partial.mkdir()
        exporter.write(trained, partial)
        if not any(partial.iterdir()):
            raise UsageError(
                f"{type(exporter).__name__}.write put no file in its argument `folder`."
            )
        if trained.problem.thresholds:
            trained.problem.thresholds.save(partial)
        _check(exporter, trained, partial)


def _check(exporter: Exporter, trained: TrainedModel, folder: Path) -> None:
    """Reports how far an export is from the run, and raises a RunError if that is too far."""
    options = exporter.options
    tolerance = options.tolerance or (_INT8_TOLERANCE if options.get("int8") else _TOLERANCE)
    try:
        differences = [difference(*pair) for pair in exporter.compare(trained, folder)]
        if not differences:
            raise NoCheck("t2x cannot make its inputs")
    except NoCheck as reason:
        log.warning(f"The export was not compared with the run, because {reason}.")
        return
    said = f"In {exporter.runtime} the export differs from the run by {max(differences):.2g}"
    if max(differences) > tolerance:
        fix = "Leave out --int8" if options.get("int8") else "Choose another --format"
        raise RunError(
            f"{said}, which is over the tolerance of {tolerance:g}, so it was not kept. {fix}, or accept"
            " the difference with --export_options=tolerance=NUMBER."
        )
    count = sum(map(count_examples, trained.samples))
    log.info(f"{said} on {count} real examples. The tolerance is {tolerance:g}.")


def export(
    model_fn: BaseModelFn,
    config: LocalRunConfig,
    exporter: Exporter,
    name: str,
    export_dir: str | Path | None,
    checkpoint: str | int | None,
) -> str:
    """Exports a checkpoint of the run of `config`, and returns the path or URL of the export."""
    run = RunDir(config.model_dir)
    with checkpoint_to_predict_with(run, checkpoint) as found:
        trained, folder = (
            TrainedModel(model_fn, config, found),
            local_copy(export_dir) if export_dir else None,
        )
        target = exporter._target(trained, name, folder, checkpoint is not None)
        in_run = target.resolve().is_relative_to(run.path)
        write(exporter, trained, target, exporter._earlier_files if in_run else ())
    synchronize(target)
    log.info(f"Exported step {found.step} to {target}")
    return with_urls(target)


def export_run(
    run_dir: str | Path,
    format: str = "saved_model",
    export_dir: str | Path | None = None,
    checkpoint: str | int | None = None,
    options: Overrides = "",
    decode_hparams: Overrides = "",
) -> str:
    """Exports a trained run, as `t2x-exporter` does.

    Args:
        run_dir: The --output_dir of the run.
        format: The name of a registered exporter.
        export_dir: The folder or URL to write to. By default it is under `export/` in the run.
        checkpoint: As for `Predictor`. The default is the best.
        options: Overrides of the format's options, such as `"int8=true"`.
        decode_hparams: Overrides of the decode hparams that a SavedModel holds.

    Returns:
        The path or URL of the export.

    Raises:
        UsageError: If the format does not suit the run, or the folder has files of yours.
    """
    run = RunDir(run_dir)
    with opened_run(run, decode_hparams) as (model_fn, _):
        exporter, config = (
            exporter_for(format, options, decode_hparams),
            LocalRunConfig(str(run.path), DeviceOptions()),
        )
        return export(
            model_fn,
            config,
            exporter,
            format,
            export_dir and absolute(str(export_dir), takes_urls=True),
            checkpoint,
        )
