"""t2x-average: writes the mean of several checkpoints as a new run directory."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from t2x.cli.exits import command
from t2x.cli.flags import Command, existing_run_dir, options_from_flags
from t2x.config.options import OptionGroup, option
from t2x.errors import UsageError
from t2x.run_dir.directory import RunDir
from t2x.system import process
from t2x.system.console import log


@dataclass(frozen=True)
class AverageFlags(OptionGroup):
    """Averaging"""

    last: int = option(5, "Average the newest N checkpoints.", least=1)
    checkpoints: str | None = option(
        None, "Average these instead: comma-separated steps, paths or 'best'."
    )
    average_dir: str | None = option(
        None, "The new run directory. Default: OUTPUT_DIR-average.", path=True, url=True
    )


COMMAND = Command("t2x-average", "Averages a run's checkpoints.", [AverageFlags], ["output_dir"])


@command
def main(argv: Sequence[str]) -> None:
    flag_values, _ = COMMAND.parse(argv)
    options, run = options_from_flags(AverageFlags, flag_values), existing_run_dir(flag_values)
    if "last" in flag_values and options.checkpoints:
        raise UsageError("Give --last or --checkpoints, not both.")
    process.import_tensorflow()
    from t2x.run_dir.checkpoints import Checkpoints
    from t2x.run_dir.choice import held_checkpoint
    from t2x.run_dir.derived import average

    trained_steps = [
        str(checkpoint.step) for checkpoint in Checkpoints(run.path).all() if checkpoint.step
    ] or [""]
    names = (
        options.checkpoints.split(",") if options.checkpoints else trained_steps[-options.last :]
    )
    if not options.checkpoints and len(names) < options.last:
        log.warning(f"The run has only {len(names)} trained checkpoints.")
    target = RunDir(options.average_dir or f"{run.location}-average")
    with contextlib.ExitStack() as held:
        chosen = [held.enter_context(held_checkpoint(run, name)) for name in names]
        average(run, chosen, target)
        steps = ", ".join(str(checkpoint.step) for checkpoint in chosen)
    log.info(f"Averaged steps {steps} into {target.path}")


if __name__ == "__main__":
    raise SystemExit(main())
