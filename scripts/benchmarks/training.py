"""Throughput and memory. The systems take turns of ten steps, the others being paused, so that a
busy neighbour slows them all alike."""

import re
import statistics
import time

import numpy as np

from benchmarks.trainers import TURN, opennmt_trainer, prepare, t2t_trainer, t2x_trainer
from benchmarks.workspace import SCRIPTS, Workspace, show

TURNS_WITH_ALLOCATOR = 8
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
MEGAFLOP_A_TOKEN = 11.8


def matrix_limit() -> float:
    """Tokens a second, if training were all one large product in NumPy."""
    square, times = np.ones((2048, 2048), np.float32), []
    for _ in range(15):
        started = time.monotonic()
        square @ square
        times.append(time.monotonic() - started)
    return 2 * 2048**3 / statistics.median(times) / (MEGAFLOP_A_TOKEN * 1e6)


def measure(work: Workspace) -> None:
    prepare(work)
    installed = {
        "t2x": t2x_trainer(work, "ours"),
        "Tensor2Tensor": t2t_trainer(work, "t2t"),
        "OpenNMT-tf": opennmt_trainer(work, "opennmt"),
    }
    helped = {
        "Tensor2Tensor, t2x's allocator setting": t2t_trainer(work, "t2t-helped", ALLOCATOR),
        "OpenNMT-tf, t2x's allocator setting": opennmt_trainer(work, "opennmt-helped", ALLOCATOR),
    }
    counted = work.run(work.t2t(SCRIPTS / "t2t_side/batch_tokens.py", "t2t", "ids", "pairs_tokens"))
    for trainer in (installed["Tensor2Tensor"], next(iter(helped.values()))):
        trainer.tokens = [float(re.findall(r"tokens: (\S+)", counted.output)[0])]
    limits = []
    try:
        for turn in range(work.steps // TURN - 2):
            for trainer in [*installed.values(), *helped.values()]:
                if turn < TURNS_WITH_ALLOCATOR or trainer in installed.values():
                    trainer.take_turn()
            limits += [matrix_limit()] if turn % 10 == 0 else []
        memory = {name: trainer.megabytes() for name, trainer in installed.items()}
    finally:
        for trainer in [*installed.values(), *helped.values()]:
            trainer.process.kill()
    speeds = {name: trainer.speed() for name, trainer in installed.items()}
    show("Real target tokens/s", {**speeds, "matrix-multiply limit": statistics.median(limits)})
    early = {"t2x": installed["t2x"], **helped}
    show(
        "The same, in the first turns", {n: t.speed(TURNS_WITH_ALLOCATOR) for n, t in early.items()}
    )
    show("Peak MB", memory)
