"""t2x-datagen: generates a problem's data ahead of training."""

from collections.abc import Sequence
from dataclasses import dataclass

from t2x import registry
from t2x.cli.exits import command
from t2x.cli.flags import Command, GinFlags, options_from_flags
from t2x.cli.settings import load_settings, show_registry
from t2x.config import plugins
from t2x.config.options import OptionGroup, RunOptions, Settings, option
from t2x.errors import UsageError
from t2x.system.console import log, log_facts

_DATA_FLAGS = ("data_dir", "tmp_dir", "train_data", "eval_data", "test_data", "problem_options")


@dataclass(frozen=True)
class DatagenFlags(OptionGroup):
    """Several problems"""

    exclude_problems: str = option(
        "",
        "--problem may be a list with commas, or a prefix and a *. This leaves out the names that"
        " contain any of these words, which are separated by commas.",
    )


COMMAND = Command(
    "t2x-datagen",
    "Generates a problem's vocabulary and records. t2x-trainer does this itself when they are missing.",
    [DatagenFlags, GinFlags],
    shared=("problem", "usr_dir", "pretrained", *_DATA_FLAGS),
)


@command
def main(argv: Sequence[str]) -> None:
    flag_values, _ = COMMAND.parse(argv)
    settings = load_settings(flag_values, uses_run=False)
    if flag_values.get("registry_help"):
        return show_registry()
    run_options = settings.run
    wanted = run_options.problem or (
        run_options.hparams_set and registry.hparams(run_options.hparams_set).problem
    )
    if not wanted:
        raise UsageError(f"Give --problem, one of: {', '.join(registry.PROBLEMS.names())}.")
    for name in _matching(wanted, options_from_flags(DatagenFlags, flag_values).exclude_problems):
        _generate(name, settings)


def _matching(wanted: str, excluded: str) -> list[str]:
    """Returns the names of the problems that --problem and --exclude_problems select."""
    names = wanted.split(",")
    if wanted.endswith("*"):
        known = set(registry.PROBLEMS.names()).union(*registry.PROBLEMS.names_of_plugins().values())
        names = sorted(name for name in known if name.startswith(wanted[:-1]))
    words = [word for word in excluded.split(",") if word]
    if not (names := [name for name in names if not any(word in name for word in words)]):
        raise UsageError(f"--problem={wanted} selects no problem. --registry_help lists them.")
    return names


def _generate(name: str, settings: Settings) -> None:
    from t2x.data.record_problem import RecordProblem
    from t2x.pretrained.hub import model_folder
    from t2x.tasks.lookup import make_problem

    name = str(plugins.qualified(RunOptions(problem=name), settings.data).problem)
    problem = make_problem(name, settings.data)
    if settings.run.pretrained:
        problem.pretrained_files = model_folder(settings.run.pretrained)
    problem.prepare()
    log_facts(problem.overview())
    if isinstance(problem, RecordProblem) and problem.assets:
        sizes = ", ".join(f"{size:,} {split}" for split, size in problem.sizes().items())
        log.info(f"{name}: {sizes} examples in {problem.assets.parent}")
    else:
        log.info(f"{name} is ready.")


if __name__ == "__main__":
    raise SystemExit(main())
