"""t2x-launch: runs a cluster on this machine, or prints the commands for real hosts."""

import collections
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from t2x.cli import trainer
from t2x.cli.exits import command
from t2x.cli.flags import Command, options_from_flags
from t2x.cluster import manifests
from t2x.cluster.launcher import Launcher, free_addresses
from t2x.cluster.roles import Role, Task, check_mode
from t2x.config.options import OptionGroup, option
from t2x.errors import UsageError
from t2x.system import url_secrets
from t2x.system.console import log
from t2x.system.subprocesses import trainer_command
from t2x.system.urls import is_url


@dataclass(frozen=True)
class LaunchFlags(OptionGroup):
    """The cluster"""

    workers: int = option(2, "The number of trainers, including the chief.", least=1)
    ps: int | None = option(None, "Parameter servers. Default: 1, or none with --sync.")
    evaluator: bool = option(False, "Add a task that evaluates, so that the chief need not.")
    max_restarts: int = option(3, "The total number of times to restart killed tasks.")
    hosts: str | None = option(None, "Run nothing; print commands for these hosts: a,b,c.")
    port: int = option(2222, "With --hosts, the first port on each host.", least=1)
    tfjob_image: str | None = option(None, "Run nothing; print a Kubeflow TFJob for this image.")
    tfjob_name: str = option("t2x", "The TFJob's name.")
    tfjob_claim: str = option(
        "t2x-runs",
        "The TFJob's shared volume claim. If --output_dir is a URL, the default is none.",
    )
    tfjob_cpus: str = option("2", "The CPUs that each pod requests.")
    tfjob_memory: str = option("4Gi", "The memory that each pod requests.")
    tfjob_gpus: int = option(0, "The GPUs of each trainer's pod.")
    tfjob_secret: str | None = option(
        None, "A Secret with environment variables, such as credentials."
    )
    tfjob_policy: bool = option(False, "Print the TFJob and its NetworkPolicy as one List.")


COMMAND = Command(
    "t2x-launch",
    "Runs t2x-trainer as a cluster: t2x-launch --workers=2 --ps=1 --evaluator -- --model=...",
    [LaunchFlags],
    arguments="-- TRAINER_FLAGS",
)


@command
def main(argv: Sequence[str]) -> int:
    flag_values, flags = COMMAND.parse(argv)
    options, trainer_flags = (
        options_from_flags(LaunchFlags, flag_values),
        trainer.COMMAND.parse(flags)[0],
    )
    if not flags:
        raise UsageError("Give the trainer's flags after --, as in -- --gin_file=dates.")
    sync = trainer_flags.get("sync", False)
    default_num_ps = 0 if sync else 1
    tasks = _tasks(options, default_num_ps if options.ps is None else options.ps)
    check_mode(Role(tuple(tasks), tasks[0]), sync)
    if options.tfjob_image or options.hosts:
        flags = _without_secrets(flags, options)
    if options.tfjob_image:
        has_claim = "tfjob_claim" in flag_values or not is_url(trainer_flags.get("output_dir"))
        _print_tfjob(tasks, flags, options, options.tfjob_claim if has_claim else None)
    elif options.hosts:
        print(manifests.shell_commands(tasks, flags))
    else:
        own_flags = [f"--lost_peer_status={manifests.RETRIED_STATUS}"]
        own_flags += ["--log_secs=2"] * sys.stderr.isatty()
        return Launcher(
            tasks, trainer_command([*own_flags, *flags]), sync, options.max_restarts
        ).run()
    return 0


def _without_secrets(flags: list[str], options: LaunchFlags) -> list[str]:
    """Hides the secrets of URLs in flags that are printed, and says how the tasks get them."""
    shown = [url_secrets.hidden(flag) for flag in flags]
    if shown != flags:
        what = f"{url_secrets.VARIABLE} to the whole URLs, separated by spaces"
        if options.tfjob_image and not options.tfjob_secret:
            raise UsageError(
                "A URL in the trainer's flags has a password, a token or a signature, which t2x"
                f" writes to no manifest. Make a Secret that sets {what}, and name it with"
                " --tfjob_secret."
            )
        where = f"In the Secret {options.tfjob_secret}" if options.tfjob_image else "On each host"
        log.info(f"The secrets of URLs are left out. {where}, set {what}.")
    return shown


def _print_tfjob(
    tasks: list[Task], flags: Sequence[str], options: LaunchFlags, claim: str | None
) -> None:
    pod = manifests.Pod(
        str(options.tfjob_image),
        options.tfjob_cpus,
        options.tfjob_memory,
        options.tfjob_gpus,
        claim,
        options.tfjob_secret,
    )
    job = manifests.tfjob(tasks, flags, options.tfjob_name, pod)
    policy = manifests.network_policy(options.tfjob_name)
    if options.tfjob_policy:
        job = {"apiVersion": "v1", "kind": "List", "items": [policy, job]}
    else:
        log.info(f"Apply this NetworkPolicy too, or add --tfjob_policy:\n{json.dumps(policy)}")
    print(json.dumps(job, indent=2))


def _tasks(options: LaunchFlags, num_ps: int) -> list[Task]:
    counts = {
        "chief": 1,
        "worker": options.workers - 1,
        "ps": num_ps,
        "evaluator": options.evaluator,
    }
    names = [(job, index) for job, count in counts.items() for index in range(count)]
    addresses = (
        _assign_addresses(options, len(names)) if options.hosts else free_addresses(len(names))
    )
    return [Task(*name, address) for name, address in zip(names, addresses, strict=True)]


def _assign_addresses(options: LaunchFlags, count: int) -> list[str]:
    """Assigns hosts round-robin. Each further task on a host takes the next port."""
    hosts = [host.strip() for host in str(options.hosts).split(",")]
    if bad := [host for host in hosts if not re.fullmatch(r"[\w.-]+|\[[\da-fA-F:]+\]", host)]:
        raise UsageError(
            f"--hosts: {bad[0]!r} is not a host name. Give only names, and use --port."
        )
    used, addresses = collections.Counter[str](), []
    for number in range(count):
        host = hosts[number % len(hosts)]
        addresses.append(f"{host}:{options.port + used[host]}")
        used[host] += 1
    return addresses


if __name__ == "__main__":
    raise SystemExit(main())
