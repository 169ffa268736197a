"""Finds this process's role in a cluster from TF_CONFIG, gin or Slurm."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from t2x.cluster import slurm
from t2x.config.options import ClusterOptions
from t2x.config.overrides import resolve
from t2x.errors import UsageError, unknown
from t2x.system.console import log

_CHIEF_JOBS = ("chief", "master")
_TRAINER_JOBS = (*_CHIEF_JOBS, "worker")
_SERVER_JOBS = (*_TRAINER_JOBS, "ps")
JOBS = (*_SERVER_JOBS, "evaluator")


@dataclass(frozen=True)
class Task:
    """One process of a cluster."""

    job: str
    index: int
    address: str = ""

    @property
    def name(self) -> str:
        """The task's name in file names, such as `worker-1`."""
        return f"{self.job}-{self.index}"

    @property
    def device(self) -> str:
        """The task's TensorFlow device prefix, such as `/job:worker/task:1`."""
        return f"/job:{self.job}/task:{self.index}"

    @property
    def host(self) -> str:
        """The host of the task's address."""
        return (self.address.rpartition(":")[0] or self.address).strip("[]")

    @property
    def host_and_port(self) -> tuple[str, int]:
        """The host and the port of the task's address."""
        return self.host, int(self.address.rpartition(":")[2])

    def __str__(self) -> str:
        return f"{self.job}:{self.index} at {self.address}"


@dataclass(frozen=True)
class Role:
    """The tasks of a cluster, and the one (`me`) that this process runs."""

    tasks: tuple[Task, ...]
    me: Task

    @property
    def trainers(self) -> list[Task]:
        """The chief, then the other workers. Without a chief or master, worker 0 is the chief."""
        return [task for job in _TRAINER_JOBS for task in self.of_job(job)]

    @property
    def chief(self) -> Task:
        """The trainer that initializes the variables, saves checkpoints and ends the job."""
        return self.trainers[0]

    @property
    def is_chief(self) -> bool:
        """Whether this process is the chief."""
        return self.me == self.chief

    @property
    def rank(self) -> int:
        """This process's index among the trainers; 0 if it is not one."""
        return self.trainers.index(self.me) if self.me in self.trainers else 0

    @property
    def name(self) -> str:
        """The name of this process's files in the run directory."""
        return "chief" if self.is_chief else self.me.name

    @property
    def neighbours(self) -> list[Task]:
        """The trainers and the evaluator on this process's host, which include it unless it is a ps."""
        listed = [*self.trainers, *self.of_job("evaluator")]
        if self.me not in listed or not self.me.address:
            return [self.me]
        return [task for task in listed if task.host == self.me.host]

    def of_job(self, job: str) -> list[Task]:
        """Returns the tasks of `job`, in order."""
        return [task for task in self.tasks if task.job == job]

    def addresses(self) -> dict[str, list[str]]:
        """Returns the addresses, by job, of the tasks that run a server: all but the evaluator."""
        return {
            job: [task.address for task in self.of_job(job)]
            for job in _SERVER_JOBS
            if self.of_job(job)
        }


def find_role(options: ClusterOptions) -> Role | None:
    """Returns this process's role, or None if no cluster is configured."""
    if options.slurm_jobs:
        jobs = resolve(options.slurm_jobs, dict.fromkeys(JOBS, 0), "job")
        return _validated_role("--slurm_jobs", *slurm.cluster_of_step(jobs, options.slurm_port))
    if options.cluster:
        named = re.fullmatch(r"(\w+)(?:[:-](\d+))?", options.task or "")
        if not named:
            raise UsageError("A cluster set in gin needs --task to say which this is: worker:1.")
        return _validated_role(
            "ClusterOptions.cluster", options.cluster, named[1], int(named[2] or 0)
        )
    if options.task:
        raise UsageError("--task needs a cluster. Bind ClusterOptions.cluster in a gin file.")
    try:
        config = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
        cluster, task = config.get("cluster"), config.get("task") or {}
        job, index = task.get("type"), int(task.get("index", 0))
    except (ValueError, AttributeError, TypeError) as error:
        raise UsageError(
            f"TF_CONFIG cannot be read ({error}). It is JSON such as"
            ' {"cluster": {"chief": ["host:2222"]}, "task": {"type": "chief", "index": 0}}.'
        ) from None
    if not cluster and (job not in (None, *_TRAINER_JOBS) or index):
        raise UsageError(f'TF_CONFIG names the task {job}:{index} but no "cluster". Add one.')
    return _validated_role("TF_CONFIG", cluster, job, index) if cluster else None


def check_mode(role: Role, sync: bool) -> None:
    """Raises UsageError if the cluster's tasks do not suit the setting of --sync."""
    several, has_ps = len(role.trainers) > 1, bool(role.of_job("ps"))
    if sync and several and has_ps:
        raise UsageError(
            "--sync trains by all-reduce, with no parameter server. Drop the ps tasks."
        )
    if sync and has_ps:
        log.warning(
            "--sync has no effect with one trainer. A ps task only holds variables. For it to"
            " compute a batch too, make it a worker."
        )
    if several and not sync and not has_ps:
        raise UsageError(
            "Several workers need a way to share variables. Add a ps task, or give --sync."
        )


def _validated_role(source: str, cluster: object, job: str | None, index: int) -> Role:
    if not isinstance(cluster, Mapping):
        raise UsageError(f"{source}: the cluster must map each job to a list of host:port.")
    tasks = []
    for name, addresses in cluster.items():
        if name not in JOBS:
            raise UsageError(f"{source}: {unknown('job', name, JOBS)}")
        if not isinstance(addresses, list | tuple):
            raise UsageError(f"{source}: {name} must be a list of host:port, not {addresses!r}.")
        tasks += [Task(name, number, address) for number, address in enumerate(addresses)]
    serving = [task for task in tasks if task.job != "evaluator"]
    for task in serving:
        port = re.fullmatch(r"[^\s/]+:(\d+)", str(task.address))
        if not port or not 0 < int(port[1]) < 65536:
            raise UsageError(f"{source}: {task} has no valid port. Write host:port.")
        if sum(other.address == task.address for other in serving) > 1:
            raise UsageError(f"{source}: two tasks are at {task.address}. Give each its own port.")
    for kind, jobs in [("chief", _CHIEF_JOBS), ("evaluator", ("evaluator",))]:
        if (count := sum(task.job in jobs for task in tasks)) > 1:
            raise UsageError(f"{source} has {count} {kind}s. Keep exactly one {kind}.")
    if not any(task.job in _TRAINER_JOBS for task in tasks):
        raise UsageError(f"{source} has no task that trains. Add a chief or a worker.")
    if job is None:
        raise UsageError(f'{source} does not say which task this is. Add a "task" with a "type".')
    # By Estimator's convention the evaluator need not be listed.
    for task in [*tasks, Task("evaluator", 0)]:
        if (task.job, task.index) == (job, index):
            return Role(tuple(tasks), task)
    listed = ", ".join(f"{task.job}:{task.index}" for task in tasks)
    raise UsageError(f"{source}: the task {job}:{index} is out of range. The cluster has {listed}.")
