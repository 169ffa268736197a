"""t2x-exporter: exports a checkpoint as a SavedModel, for transformers or for CTranslate2."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from t2x.cli.exits import command
from t2x.cli.flags import Command, existing_run_dir, options_from_flags
from t2x.config.options import Options, option
from t2x.errors import UsageError, unknown
from t2x.remote.mirror import local_copy, synchronize
from t2x.system import process
from t2x.system.console import log

_FORMATS = ("saved_model", "huggingface", "ctranslate2")


@dataclass(frozen=True)
class ExportFlags(Options):
    """Exporting"""

    export_dir: str | None = option(
        None,
        "The folder to write a SavedModel's STEP/ in, or another format's files."
        " Default: OUTPUT_DIR/export, or OUTPUT_DIR/export/FORMAT.",
        path=True,
        url=True,
    )
    format: str = option(
        "saved_model", "saved_model, ctranslate2, or huggingface for a --pretrained run."
    )
    int8: bool = option(False, "Quantize the weights of a ctranslate2 export to 8 bits.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format not in _FORMATS:
            raise unknown("--format", self.format, _FORMATS)
        if self.int8 and self.format != "ctranslate2":
            raise UsageError("--int8 applies only to --format=ctranslate2. Add that, or remove it.")


COMMAND = Command(
    "t2x-exporter",
    "Writes a SavedModel that loads without t2x. The decode hparams are fixed in it.\n"
    "--format writes a folder for CTranslate2 or for transformers instead.",
    [ExportFlags],
    shared=(
        "output_dir",
        "usr_dir",
        "model",
        "hparams_set",
        "hparams",
        "problem",
        "data_dir",
        "decode_hparams",
        "checkpoint_path",
        "export_examples",
    ),
    takes_t2t_flags=True,
)


@command
def main(argv: Sequence[str]) -> None:
    flag_values, _ = COMMAND.parse(argv)
    options = options_from_flags(ExportFlags, flag_values)
    if options.format != "saved_model" and {"decode_hparams", "export_examples"} & {*flag_values}:
        raise UsageError("--decode_hparams and --export_examples apply only to a SavedModel.")
    run = existing_run_dir(flag_values, or_t2ts=True)
    process.import_tensorflow()
    from t2x.cli.settings import load_hparams, load_settings
    from t2x.inference.ctranslate2 import export as ctranslate2
    from t2x.inference.export import export
    from t2x.inference.saved import model_fn_for
    from t2x.inference.sessions import LocalRunConfig
    from t2x.pretrained import export as huggingface
    from t2x.run_dir.choice import checkpoint_to_predict_with

    settings = load_settings(flag_values)
    config = LocalRunConfig(str(run.path), settings.devices)
    which = settings.decode.checkpoint_path
    with checkpoint_to_predict_with(run, which) as checkpoint:
        model_fn = model_fn_for(run, settings, load_hparams(settings.run))
        written = local_copy(options.export_dir or run.path / "export" / options.format)
        if options.format == "ctranslate2":
            ctranslate2.export(model_fn, checkpoint, written, options.int8)
        elif options.format == "huggingface":
            huggingface.export(model_fn.problem, model_fn.hparams, checkpoint, written)
        else:
            folder = local_copy(options.export_dir or run.path / "export")
            _check_is_highest(folder, checkpoint.step, bool(options.export_dir) and not which)
            takes_examples = settings.evaluation.export_examples
            written = export(model_fn, config, checkpoint, folder, takes_examples)
        synchronize(written)
        log.info(f"Exported step {checkpoint.step} to {written}")


def _check_is_highest(folder: Path, step: int, is_required: bool) -> None:
    """Refuses or warns of an export that TensorFlow Serving would pass over."""
    versions = [int(each.name) for each in folder.glob("*") if each.name.isdecimal()]
    if max(versions, default=0) <= step:
        return
    cause = (
        f"TensorFlow Serving takes the highest version in {folder}, which is {max(versions)}. To"
        f" serve step {step}, remove the higher ones, or export to another --export_dir."
    )
    if is_required:
        raise UsageError(f"{cause} To export it there anyway, add --checkpoint_path={step}.")
    log.warning(cause)


if __name__ == "__main__":
    raise SystemExit(main())
