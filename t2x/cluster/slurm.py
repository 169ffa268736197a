"""Divides the tasks of a Slurm job step among the jobs of a cluster, and requeues a broken job."""

import itertools
import os
import re
import subprocess
from collections.abc import Mapping

from t2x.errors import UsageError
from t2x.system.console import log


def cluster_of_step(jobs: Mapping[str, int], port: int) -> tuple[dict[str, list[str]], str, int]:
    """Returns each job's addresses, and the job and the index of this task.

    The jobs take the tasks in the order of their names, node by node in Slurm's own order.
    """
    hosts = _host_names(_variable("STEP_NODELIST"))
    counts = [
        int(count)
        for count, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", _variable("STEP_TASKS_PER_NODE"))
        for _ in range(int(repeats or 1))
    ]
    names = [(job, index) for job, count in sorted(jobs.items()) for index in range(count)]
    if len(names) != sum(counts):
        raise UsageError(
            f"--slurm_jobs names {len(names)} tasks, but srun started {sum(counts)}. Make them equal."
        )
    nodes = zip(hosts, counts, strict=True)
    addresses = (f"{host}:{port + n}" for host, count in nodes for n in range(count))
    cluster: dict[str, list[str]] = {}
    for (job, _), address in zip(names, addresses, strict=True):
        cluster.setdefault(job, []).append(address)
    # Under --distribution=cyclic, consecutive ranks are on different nodes.
    node, local = os.environ.get("SLURM_NODEID"), os.environ.get("SLURM_LOCALID")
    place = sum(counts[: int(node)]) + int(local) if node and local else int(_variable("PROCID"))
    return cluster, *names[place]


def requeue() -> None:
    """Asks Slurm to run this job again, because srun restarts no task."""
    job = os.environ.get("SLURM_JOB_ID", "")
    try:
        # Slurm would also revive a job that was cancelled, whose tasks lose each other as they exit.
        if _output("squeue", "--noheader", "--format=%T", f"--jobs={job}") == "RUNNING":
            log.info(f"Requeueing the Slurm job {job}.")
            _output("scontrol", "requeue", job)
    except (OSError, subprocess.SubprocessError) as error:
        cause = str(getattr(error, "stderr", None) or error).strip()
        log.warning(f"Slurm did not requeue the job ({cause}). Submit it with sbatch --requeue.")


def _output(*command: str) -> str:
    return subprocess.check_output(command, stderr=subprocess.PIPE, text=True, timeout=60).strip()


def _host_names(hostlist: str) -> list[str]:
    """Expands a list such as `login,rack[1-2]n[08-10,12]`."""
    names = []
    for entry in re.findall(r"(?:[^,\[]|\[[^]]*\])+", hostlist):
        parts = re.split(r"\[([^]]*)\]", entry)
        choices = [_numbers(part) if n % 2 else [part] for n, part in enumerate(parts)]
        names += ["".join(chosen) for chosen in itertools.product(*choices)]
    return names


def _numbers(ranges: str) -> list[str]:
    return [
        str(number).zfill(len(first))
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges)
        for number in range(int(first), int(last or first) + 1)
    ]


def _variable(name: str) -> str:
    if not (value := os.environ.get(f"SLURM_{name}")):
        raise UsageError(f"--slurm_jobs: SLURM_{name} is not set. Start every task with one srun.")
    return value
