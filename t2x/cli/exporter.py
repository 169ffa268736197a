"""t2x-exporter: exports a checkpoint in a registered format."""

from collections.abc import Sequence
from dataclasses import dataclass

from t2x.cli.exits import command
from t2x.cli.flags import Command, existing_run_dir, options_from_flags
from t2x.config.options import OptionGroup, option
from t2x.config.overrides import Overrides
from t2x.system import process


@dataclass(frozen=True)
class ExportFlags(OptionGroup):
    """Exporting"""

    export_dir: str | None = option(
        None,
        "The folder to write a SavedModel's STEP/ in, or another format's files."
        " Default: OUTPUT_DIR/export, or OUTPUT_DIR/export/FORMAT.",
        path=True,
        url=True,
    )
    format: str = option(
        "saved_model",
        "saved_model, onnx, ctranslate2, huggingface or peft for a --pretrained run, or your own.",
    )
    export_options: Overrides = option("", "Options of the format to override, such as int8=true.")
    int8: bool = option(False, "Quantize the weights to 8 bits. It sets the export option int8.")


COMMAND = Command(
    "t2x-exporter",
    "Writes a SavedModel that loads without t2x. The decode hparams are fixed in it.\n"
    "--format writes a folder for ONNX Runtime, CTranslate2 or transformers instead.\n"
    "Each export is compared with the run on a few real examples.",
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
)


@command
def main(argv: Sequence[str]) -> None:
    flag_values, _ = COMMAND.parse(argv)
    options = options_from_flags(ExportFlags, flag_values)
    run = existing_run_dir(flag_values, or_foreign=True)
    process.import_tensorflow()
    from t2x.cli.settings import load_hparams, load_settings
    from t2x.export.exporter import export, exporter_for
    from t2x.inference.saved import model_fn_for
    from t2x.inference.sessions import LocalRunConfig

    settings, name = load_settings(flag_values, adds_code=True), options.format
    # A run that keeps an export of its best checkpoint has saved how that takes its inputs.
    takes_examples = flag_values.get(
        "export_examples", name == "saved_model" and settings.evaluation.export_examples
    )
    shorthands = {
        key: True for key, is_on in [("int8", options.int8), ("examples", takes_examples)] if is_on
    }
    exporter = exporter_for(
        name, [shorthands, options.export_options], flag_values.get("decode_hparams", "")
    )
    model_fn = model_fn_for(run, settings, load_hparams(settings.run))
    config = LocalRunConfig(str(run.path), settings.devices)
    export(model_fn, config, exporter, name, options.export_dir, settings.decode.checkpoint_path)


if __name__ == "__main__":
    raise SystemExit(main())
