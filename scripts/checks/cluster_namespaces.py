"""Runs a job whose tasks share only an S3 server, cuts a link for a while, and kills the chief.

Each task has its own network and mount namespaces. It needs root, iproute2 and moto.
Usage: python scripts/checks/cluster_namespaces.py
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from waiting import wait_until

from t2x.cluster.manifests import tf_config
from t2x.cluster.roles import Task
from t2x.system.subprocesses import trainer_command

JOBS = ("chief", "worker", "ps", "evaluator")
HOSTS = (*JOBS, "store")
STORE = f"10.99.0.{len(HOSTS)}"
CUT_SECONDS = 10
STEPS = 1500
FLAGS = ["--gin_file=dates", "--output_dir=s3://runs/dates", "--data_dir=s3://runs/data"]
FLAGS += [
    f"--train_steps={STEPS}",
    "--hparams=batch_size=128",
    "--local_eval_frequency=200",
    "--log_secs=1",
]
# Replaces the working directory with an empty disk that no other process sees.
ON_OWN_DISK = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs disk "$TMPDIR" && cd "$TMPDIR" && exec "$@"',
    "sh",
]
PREFIX = f"t2x{os.getpid()}"


def ip(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)


@contextlib.contextmanager
def network() -> Iterator[list[Task]]:
    """Creates a network namespace for each task and one with a bridge, and yields the tasks.

    The host's own network is not changed.
    """
    hub = f"{PREFIX}hub"
    try:
        ip(f"netns add {hub}")
        ip(f"-n {hub} link add name switch up type bridge")
        for number, job in enumerate(HOSTS, 1):
            ip(f"netns add {PREFIX}{job}")
            ip(f"-n {hub} link add name to{job} type veth peer name eth0 netns {PREFIX}{job}")
            ip(f"-n {hub} link set to{job} master switch up")
            ip(f"-n {PREFIX}{job} address add 10.99.0.{number}/24 dev eth0")
            ip(f"-n {PREFIX}{job} link set eth0 up")
            ip(f"-n {PREFIX}{job} link set lo up")
        yield [Task(job, 0, f"10.99.0.{number}:2222") for number, job in enumerate(JOBS, 1)]
    finally:
        for name in ("hub", *HOSTS):
            subprocess.run(["ip", "netns", "delete", PREFIX + name], check=False)


def on(host: str, *command: str) -> list[str]:
    return ["ip", "netns", "exec", PREFIX + host, *command]


def succeeds_on_store(code: str) -> bool:
    return not subprocess.run(
        on("store", sys.executable, "-c", code), capture_output=True
    ).returncode


def main() -> None:
    os.environ.update(AWS_ENDPOINT_URL=f"http://{STORE}:9000")
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test")
    with (
        tempfile.TemporaryDirectory() as folder,
        network() as tasks,
        contextlib.ExitStack() as stack,
    ):

        def spawn(host: str, command: list[str], **env: str) -> subprocess.Popen[bytes]:
            log = stack.enter_context(Path(folder, host).open("a"))
            process = subprocess.Popen(on(host, *command), env={**os.environ, **env}, stderr=log)
            stack.callback(process.kill)
            return process

        def start(task: Task) -> subprocess.Popen[bytes]:
            command = [*ON_OWN_DISK, *trainer_command(FLAGS)]
            return spawn(task.job, command, TF_CONFIG=tf_config(tasks, task), TMPDIR=folder)

        def step(job: str, pattern: str = r"^step (\d+)") -> int:
            return int([0, *re.findall(pattern, Path(folder, job).read_text(), re.M)][-1])

        spawn("store", [sys.executable, "-m", "moto.server", f"--host={STORE}", "--port=9000"])
        bucket = "import fsspec; fsspec.filesystem('s3').mkdir('runs')"
        wait_until(lambda: succeeds_on_store(bucket), "the store")
        processes = {task.job: start(task) for task in tasks}
        wait_until(lambda: step("worker") > 20, "the worker to train")
        if succeeds_on_store(
            f"import socket; socket.create_connection({tasks[2].host_and_port}, 2)"
        ):
            sys.exit("FAILED: a host outside the cluster connected to the parameter server")

        ip(f"-n {PREFIX}hub link set toworker down")
        time.sleep(1)
        before = step("chief"), step("worker")
        time.sleep(CUT_SECONDS)
        during = step("chief"), step("worker")
        ip(f"-n {PREFIX}hub link set toworker up")
        print(f"Link cut: the chief went from step {before[0]} to {during[0]}.")
        if during[0] <= before[0] or during[1] != before[1]:
            sys.exit("FAILED: the chief should have continued, and the worker should have paused")
        wait_until(lambda: step("worker") > max(during[0], 300), "the worker to rejoin")

        processes["chief"].kill()
        processes["chief"] = start(tasks[0])
        statuses = {job: process.wait(600) for job, process in processes.items()}
        resumed, scored = (
            step("chief", r"Resuming from step (\d+)"),
            step("evaluator", r"at step (\d+)"),
        )
        print(f"The chief resumed from step {resumed}, and the evaluator scored step {scored}.")
        print(f"Exit statuses: {statuses}.")
        if any(statuses.values()) or not resumed or scored < STEPS:
            sys.exit("FAILED:\n" + "".join(Path(folder, job).read_text()[-1000:] for job in JOBS))


if __name__ == "__main__":
    main()
