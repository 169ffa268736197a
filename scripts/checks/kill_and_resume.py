"""Kills a Transformer run at random moments, and compares it with one that was not interrupted.

Usage: python scripts/checks/kill_and_resume.py [KILLS]
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from t2x.run_dir.metrics import read_metrics
from t2x.system.subprocesses import trainer_command

FLAGS = [
    "--model=transformer",
    "--hparams_set=transformer_tiny",
    "--hparams=batch_size=512,ema_decay=0.99",
    "--random_seed=7",
    "--keep_checkpoint_max=2",
]
# Saving at every step puts many of the kills in the middle of a save.
KILLED_RUN_FLAGS = [
    "--output_dir=killed",
    "--save_checkpoints_steps=1",
    "--local_eval_frequency=100",
    "--eval_steps=1",
]


def newest_step(run: Path) -> int:
    return max(
        (int(p.name.split("-")[1].split(".")[0]) for p in run.glob("model.ckpt-*.index")), default=0
    )


def kill_once(folder: Path, rng: random.Random) -> None:
    command = trainer_command([*FLAGS, *KILLED_RUN_FLAGS, "--train_steps=0"])
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        if rng.random() < 0.2:
            time.sleep(rng.uniform(3, 7))  # Somewhere in start-up.
        else:
            next((line for line in process.stderr if line.startswith("step ")), None)
            time.sleep(rng.uniform(0, 1.5))
        if process.poll() is not None:
            sys.exit(f"FAILED: the trainer exited by itself:\n{process.stderr.read()}")
        process.kill()


def main() -> None:
    kills = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    rng, mid_save = random.Random(0), 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for _ in range(kills):
            before = set(folder.glob("killed/.partial-*"))
            kill_once(folder, rng)
            mid_save += bool(set(folder.glob("killed/.partial-*")) - before)
        end = newest_step(folder / "killed") + 10
        for flags in (
            KILLED_RUN_FLAGS,
            ["--output_dir=whole", "--schedule=train", "--local_eval_frequency=0"],
        ):
            command = trainer_command([*FLAGS, *flags, f"--train_steps={end}"])
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        killed, uninterrupted = (
            (folder / run / f"model.ckpt-{end}.data-00000-of-00001").read_bytes()
            for run in ("killed", "whole")
        )
        records = [(record["set"], record["step"]) for record in read_metrics(folder / "killed")]
    print(f"{kills} kills, {mid_save} of them during a write, over {end} steps.")
    if killed != uninterrupted or len(records) != len(set(records)):
        sys.exit("FAILED: the checkpoints differ, or a step was recorded twice.")
    print(f"The final checkpoints are the same {len(uninterrupted):,} bytes, and no step repeats.")


if __name__ == "__main__":
    main()
