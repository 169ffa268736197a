"""Runs a cluster under a single-node Slurm, which preempts the job and requeues it.

It needs root, iproute2 and Debian's slurmctld, slurmd and slurm-client.
Usage: unshare --net python scripts/checks/slurm_preemption.py
"""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from waiting import wait_until

from t2x.system.subprocesses import trainer_command

STEPS = 600
FLAGS = ["--gin_file=dates", "--slurm_jobs=ps=1,worker=2", "--output_dir=run", "--log_secs=1"]
FLAGS += [f"--train_steps={STEPS}", "--hparams=batch_size=128", "--schedule=train"]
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


def steps(pattern: str) -> list[int]:
    return [int(step) for step in re.findall(pattern, Path("job.log").read_text(), re.M)]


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
        submit = ["sbatch", "--parsable", "--ntasks=3", "--requeue", "--open-mode=append"]
        srun = shlex.join(["srun", *trainer_command(FLAGS)])
        job = output(*submit, "--output=job.log", f"--wrap={srun}")
        stack.callback(output, "scancel", job)
        wait_until(lambda: max(steps(r"^step (\d+)")) > 50, "training")
        output(*submit, "--partition=high", "--wrap=true")
        wait_until(lambda: not output("squeue", "--noheader"), "both jobs to end")
        state = output("scontrol", "show", "job", job)
    stopped, resumed = steps(r"Stopped at step (\d+)"), steps(r"Resuming from step (\d+)")
    print(f"Stopped at step {stopped} and resumed from step {resumed}.")
    ended_well = all(each in state for each in ("=COMPLETED", "Restarts=1", "ExitCode=0:0"))
    if not (ended_well and stopped and resumed and STEPS > resumed[0] >= stopped[0]):
        sys.exit(f"FAILED:\n{state}\n{Path('job.log').read_text()}")
    print("The requeued job completed with status 0.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(temporary)
        main(temporary)
