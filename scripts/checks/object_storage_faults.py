"""Trains into SeaweedFS while the trainer is killed during uploads and the store is stopped.

Needs `weed` on the PATH. Usage: python scripts/checks/object_storage_faults.py
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import fsspec
import numpy as np
from waiting import wait_until

from t2x.cluster.launcher import free_addresses
from t2x.run_dir.checkpoints import Checkpoints
from t2x.system.subprocesses import trainer_command

KILLS, OUTAGE_SECONDS, URL = 2, 30, "s3://runs/dates"
FLAGS = ["--gin_file=dates", "--schedule=train", "--train_steps=160", "--random_seed=1"]
FLAGS += ["--hparams=batch_size=256", "--save_checkpoints_steps=10", "--keep_checkpoint_max=2"]


@contextlib.contextmanager
def seaweedfs(ports: list[str]) -> Iterator[None]:
    """Runs the store on loopback, with its files in the working directory."""
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    command = ["weed", "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0"]
    command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    with (
        Path("weed.log").open("a") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as weed,
    ):
        try:
            yield
        finally:
            weed.kill()


def main() -> None:
    ports = [address.rpartition(":")[2] for address in free_addresses(8)]
    os.environ.update(AWS_ENDPOINT_URL=f"http://127.0.0.1:{ports[0]}")
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test")
    s3 = fsspec.filesystem("s3", use_listings_cache=False)

    def steps(suffix: str) -> set[int]:
        names = [name for name in s3.ls(URL) if "ckpt-" in name and name.endswith(suffix)]
        return {int(name.rpartition("ckpt-")[2].partition(".")[0]) for name in names}

    def on_new_machine() -> subprocess.Popen[bytes]:
        urls = [f"--output_dir={URL}", "--data_dir=s3://runs/data"]
        disk = {"TMPDIR": tempfile.mkdtemp(dir=".")}
        return subprocess.Popen(trainer_command([*FLAGS, *urls]), env={**os.environ, **disk})

    with seaweedfs(ports):
        wait_until(lambda: s3.exists("runs") or s3.mkdir("runs"), "the store")
        for kill in range(1, KILLS + 1):
            trainer, least = on_new_machine(), 20 * kill
            wait_until(lambda n=least: max(steps(".json") - steps(".index")) > n, "an upload")
            trainer.kill()
            print(f"Killed while uploading {steps('.json') - steps('.index')}.", flush=True)
        trainer, resumed = on_new_machine(), max(steps(".index"))
        wait_until(lambda: max(steps(".index")) > resumed, "the run to resume")
    print(f"The store is down for {OUTAGE_SECONDS} s.", flush=True)
    time.sleep(OUTAGE_SECONDS)
    with seaweedfs(ports):
        if trainer.wait():
            sys.exit("FAILED: the trainer did not outlast the outage")
        s3.get(URL, "disturbed", recursive=True)
    subprocess.run(trainer_command([*FLAGS, "--output_dir=plain"]), check=True)
    found, expected = (Checkpoints(Path(run).absolute()).newest() for run in ("disturbed", "plain"))
    for name in expected.shapes():
        if not np.array_equal(found.reader().get_tensor(name), expected.reader().get_tensor(name)):
            sys.exit(f"FAILED: {name} differs")
    print(f"All {len(expected.shapes())} tensors of step {found.step} are identical.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
