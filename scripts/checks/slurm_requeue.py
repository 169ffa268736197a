"""Runs clusters under a single-node Slurm: one that is preempted, and one that loses a task.

It needs root, iproute2 and Debian's slurmctld, slurmd and slurm-client.
Usage: unshare --net python scripts/checks/slurm_requeue.py
"""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from waiting import wait_until

from t2x.system.subprocesses import trainer_command

STEPS = 1500
FLAGS = ["--model=lstm_lm", "--hparams_set=lstm_lm_small", "--random_seed=1", "--schedule=train"]
FLAGS += ["--hparams=hidden_size=8,num_hidden_layers=1,batch_size=16,sequence_length=4"]
FLAGS += [f"--train_steps={STEPS}", "--save_checkpoints_steps=200", "--log_secs=1"]
CONFIG = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=localhost CPUs=3
PartitionName=low Nodes=ALL PriorityTier=1 Default=YES
PartitionName=high Nodes=ALL PriorityTier=2
"""


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def steps(run: str, pattern: str) -> list[int]:
    return [int(step) for step in re.findall(pattern, Path(f"{run}.log").read_text(), re.M)]


@contextlib.contextmanager
def running(run: str, tasks: int, *flags: str, restarts: int = 1) -> Iterator[str]:
    """Submits a job and yields its id once it has saved. Exits unless it then ends well."""
    srun = shlex.join(["srun", *trainer_command([*FLAGS, *flags, f"--output_dir={run}"])])
    submit = ["sbatch", "--parsable", f"--ntasks={tasks}", "--requeue", "--open-mode=append"]
    job = output(*submit, f"--output={run}.log", f"--wrap={srun}")
    try:
        wait_until(lambda: list(Path(run).glob("model.ckpt-[1-9]*.index")), "a checkpoint")
        yield job
        wait_until(lambda: not output("squeue", "--noheader"), "the jobs to end")
        state = output("scontrol", "show", "job", job)
    finally:
        output("scancel", job)
    if not all(each in state for each in ("=COMPLETED", f"Restarts={restarts}", "ExitCode=0:0")):
        sys.exit(f"FAILED:\n{state}\n{Path(f'{run}.log').read_text()}")


def check_preemption() -> None:
    with running("preempted", 3, "--slurm_jobs=ps=1,worker=2"):
        output("sbatch", "--ntasks=3", "--partition=high", "--wrap=true")
    (stopped, *_), (resumed, *_) = (
        steps("preempted", rf"{words} step (\d+)") for words in ("Stopped at", "Resuming from")
    )
    print(f"The preempted job stopped at step {stopped}, and resumed from step {resumed}.")
    if not STEPS > resumed >= stopped:
        sys.exit("FAILED: it did not resume where it stopped.")


def check_healing() -> None:
    flags = "--slurm_jobs=worker=2", "--sync"
    with running("whole", 2, *flags, restarts=0):
        pass
    with running("healed", 2, *flags) as job:
        # The columns are the process, the job, the step and the task's number.
        listed = output("scontrol", "listpids", f"{job}.0")
        os.kill(int(re.findall(r"^(\d+) +\d+ +0 +1\b", listed, re.M)[0]), signal.SIGKILL)
    resumed = steps("healed", r"Resuming from step (\d+)")
    whole, healed = (
        [file.read_bytes() for file in sorted(Path(run).glob(f"model.ckpt-{STEPS}.data*"))]
        for run in ("whole", "healed")
    )
    if not (resumed and whole and whole == healed):
        sys.exit(
            f"FAILED: the job that lost a task ended with other weights. It resumed at {resumed}."
        )
    print(f"The job that lost a task resumed from step {resumed[0]}, and has the same weights.")


def main(folder: str) -> None:
    if output("ip", "address", "show", "up"):
        sys.exit("Start this with unshare --net, because this Slurm has no authentication.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Slurm resolves no IPv4 name on a host whose only address is 127.0.0.1.
    subprocess.run(["ip", "address", "add", "10.99.0.1/32", "dev", "lo"], check=True)
    os.environ["SLURM_CONF"] = f"{folder}/slurm.conf"
    Path("slurm.conf").write_text(CONFIG.format(folder=folder))
    with contextlib.ExitStack() as stack:
        for command in (["slurmctld", "-D", "-i"], ["slurmd", "-D", "-N", "localhost"]):
            log = stack.enter_context(Path(f"{command[0]}.log").open("w"))
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=log)).terminate)
        wait_until(lambda: "idle" in output("sinfo"), "Slurm to start")
        check_preemption()
        check_healing()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(temporary)
        main(temporary)
