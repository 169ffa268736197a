"""t2x-convert: converts a Transformer that Tensor2Tensor trained into a t2x run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from t2x.cli.exits import command
from t2x.cli.flags import Command, options_from_flags
from t2x.compat.t2t_files.directory import saved_flags
from t2x.config.options import DataOptions, OptionGroup, option
from t2x.errors import UsageError
from t2x.run_dir.directory import RunDir
from t2x.system.console import log


@dataclass(frozen=True)
class ConvertFlags(OptionGroup):
    """Converting"""

    t2t_dir: str | None = option(
        None, "The --output_dir of t2t-trainer. It is only read.", path=True
    )


COMMAND = Command(
    "t2x-convert",
    "Makes a t2x run of a Transformer that Tensor2Tensor trained. --problem and --data_dir, where"
    " the vocabulary is, default to what t2t-trainer was given.",
    [ConvertFlags],
    shared=("output_dir", "problem", "data_dir", "problem_options", "checkpoint_path"),
)


@command
def main(argv: Sequence[str]) -> None:
    flag_values, _ = COMMAND.parse(argv)
    source = options_from_flags(ConvertFlags, flag_values).t2t_dir
    if not (source and "output_dir" in flag_values):
        raise UsageError("Give --t2t_dir, which Tensor2Tensor wrote, and a new --output_dir.")
    from t2x.compat.t2t_files.conversion import convert  # isort: skip
    from t2x.run_dir.checkpoints import find_checkpoint

    checkpoint = find_checkpoint(Path(source), flag_values.get("checkpoint_path"))
    merged_flags, target = (
        {**saved_flags(Path(source)), **flag_values},
        RunDir(flag_values["output_dir"]),
    )
    if not (merged_flags.get("problem") and merged_flags.get("data_dir")):
        raise UsageError(f"{source} has no flags_t2t.txt. Give --problem and --data_dir.")
    data = DataOptions(
        merged_flags["data_dir"], problem_options=flag_values.get("problem_options", "")
    )
    convert(Path(source), checkpoint, merged_flags["problem"], data, target)
    log.info(f"Converted step {checkpoint.step} into {target.path}")


if __name__ == "__main__":
    raise SystemExit(main())
