"""Trains the quickstart on one core, asynchronously on two, and by all-reduce on two.

Usage: python scripts/checks/cluster_quickstart.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from t2x.run_dir.metrics import read_metrics

STEPS = 300
# Each job's launcher flags and trainer flags. An all-reduce step covers two batches.
JOBS = {
    "one worker": (["--workers=1", "--ps=0"], []),
    "two workers and a ps": (["--workers=2", "--ps=1"], []),
    "two workers, all-reduce": (["--workers=2"], ["--sync"]),
    "the same, on shards": (["--workers=2"], ["--sync", "--shard_data"]),
}


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    for name, (cluster, training) in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            used = ",".join(map(str, cores[: 1 if name == "one worker" else 2]))
            launch = ["taskset", "-c", used, sys.executable, "-m", "t2x.cli.launch", *cluster]
            flags = ["--gin_file=dates", "--output_dir=run", "--random_seed=1", "--log_secs=3"]
            flags += ["--schedule=train", f"--train_steps={STEPS}"]
            before = loopback_bytes()
            done = subprocess.run(
                [*launch, "--", *flags, *training], cwd=folder, capture_output=True
            )
            if done.returncode:
                sys.exit(done.stderr.decode())
            sent, records = loopback_bytes() - before, read_metrics(Path(folder, "run"))
        rates = [r["cluster_tokens_per_sec"] for r in records if "cluster_tokens_per_sec" in r]
        print(
            f"{name}: {statistics.median(rates[3:]):,.0f} tokens/s,"
            f" {sent / STEPS / 1e6:.1f} MB sent in each step",
            flush=True,
        )


if __name__ == "__main__":
    main()
