"""t2x-trainer: runs a schedule."""

import contextlib
import dataclasses
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from t2x import registry
from t2x.cli.exits import command
from t2x.cli.flags import Command, GinFlags
from t2x.cli.settings import load_hparams, load_settings, require_secrets, show_registry
from t2x.cluster import slurm
from t2x.config.options import RunOptions
from t2x.errors import PeerLost
from t2x.run_dir.directory import RunDir
from t2x.system.console import log, show
from t2x.system.urls import with_urls

if TYPE_CHECKING:
    from t2x.experiment.run_config import RunConfig

COMMAND = Command(
    "t2x-trainer",
    "Trains, evaluates and decodes a registered model. To start:\n"
    "  t2x-trainer --model=transformer --hparams_set=transformer_tiny",
    [GinFlags],
    shared=None,
)


@command
def main(argv: Sequence[str]) -> int | None:
    flag_values, _ = COMMAND.parse(argv)
    settings = load_settings(flag_values)
    if flag_values.get("registry_help"):
        show_registry()
        return None
    from t2x.data.vocab.pretrained import keep_torch_out
    from t2x.experiment.create import experiment_from
    from t2x.experiment.run_config import create_run_config

    run_options = settings.run
    registry.SCHEDULES[run_options.schedule]  # Raises for an unknown schedule.
    is_published = run_options.pretrained or (run_options.saved_hparams or {}).get(
        "pretrained_from"
    )
    if is_published and not run_options.usr_dir and Path(sys.argv[0]).name == COMMAND.name:
        keep_torch_out()
    run_options = _without_untried_sizes(run_options)
    hparams = None if run_options.schedule == "run_std_server" else load_hparams(run_options)
    require_secrets(settings, hparams)
    config = create_run_config(
        run_options.output_dir, run_options.random_seed, settings.devices, settings.cluster
    )
    try:
        with _counting_starts(config):
            experiment_from(settings, config, hparams, "output_dir" in flag_values).run()
    except PeerLost as error:
        show(f"Error: {error}")
        # Two tasks ask, since either may be the one that was lost.
        if settings.cluster.slurm_jobs and config.role and config.role.rank < 2:
            slurm.requeue()
        return settings.cluster.lost_peer_status
    if config.is_chief and run_options.schedule.startswith(("train", "continuous_train")):
        _log_next_commands(Path(config.model_dir))
    return None


def _without_untried_sizes(options: RunOptions) -> RunOptions:
    """Forgets what a rule chose for a run that took no step, so that it follows new settings and data."""
    from t2x.experiment.run_history import has_trained

    saved, name = options.saved_hparams or {}, options.hparams_set
    if not (saved.get("sizing") and options.output_dir and name in registry.HPARAMS_SETS.names()):
        return options
    if not (run := RunDir(options.output_dir)).record() or has_trained(run):
        return options
    blanks = {
        key: None for key, value in registry.hparams(str(name)).values().items() if value is None
    }
    return dataclasses.replace(options, saved_hparams={**saved, **blanks})


def _counting_starts(config: "RunConfig") -> contextlib.AbstractContextManager[None]:
    from t2x.run_dir.starts import counted_start

    if not (config.role and config.model_dir):
        return contextlib.nullcontext()
    run = RunDir(config.model_dir)
    run.check_is_free()
    if run.is_running(config.role.name):  # This is a second command, which its lock will refuse.
        return contextlib.nullcontext()
    return counted_start(run, config.role.me.name, config.cluster_options.max_restarts)


def _log_next_commands(run: Path) -> None:
    shown = shlex.quote(with_urls(run).removeprefix(f"{Path.cwd()}/"))
    commands = [f"t2x-decoder --output_dir={shown}", f"t2x-report {shown}"]
    if with_urls(run) == str(run):  # TensorBoard needs plugins of its own to read a bucket.
        commands.append(f"tensorboard --logdir={shown}")
    log.info("\n  ".join(["Next:", *commands]))


if __name__ == "__main__":
    raise SystemExit(main())
