"""Seconds from starting the process to the end of its first training step."""

import sys

from benchmarks.trainers import Trainer, opennmt_trainer, prepare, t2t_trainer, t2x_trainer
from benchmarks.workspace import Workspace, medians, show


def seconds(trainer: Trainer) -> float:
    trainer.process.kill()
    trainer.process.wait()
    return trainer.launch


def measure(work: Workspace) -> None:
    prepare(work)
    bare = [sys.executable, "-c", "import os, tensorflow; os._exit(0)"]
    ways = {
        "t2x": lambda: seconds(t2x_trainer(work, "brief")),
        "Tensor2Tensor": lambda: seconds(t2t_trainer(work, "brief")),
        "OpenNMT-tf": lambda: seconds(opennmt_trainer(work, "brief")),
        "importing TensorFlow": lambda: work.run(bare).seconds,
    }
    show("Seconds to the first step", medians(ways))
