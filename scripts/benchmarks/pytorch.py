"""Compares training throughput with PyTorch's, in alternating rounds, at two model sizes."""

import sys

from benchmarks.trainers import LOG_PATTERNS, STEPS_PER_INTERVAL, Trainer, t2x_trainer
from benchmarks.training import ALLOCATOR
from benchmarks.workspace import SCRIPTS, Workspace, show
from t2x.training.sizing import has_bfloat16

VARIANTS = {
    "t2x": [],
    "t2x, --cpu_devices=1": ["--cpu_devices=1"],
    **({"t2x, bfloat16": ["--hparams=precision=bfloat16"]} if has_bfloat16() else {}),
}
MODES = ["eager", "compiled", "fallback_random"]


def measure_tiny(work: Workspace) -> None:
    _measure(work, "transformer_tiny", ["128", "2", "4"], 8, list(VARIANTS), MODES)


def measure_base(work: Workspace) -> None:
    # Every paused trainer keeps its memory, so there is room for only three of this size.
    _measure(work, "transformer_base", ["512", "6", "8"], 1, list(VARIANTS)[:2], ["eager"])


def _measure(
    work: Workspace,
    hparams_set: str,
    sizes: list[str],
    intervals: int,
    variants: list[str],
    modes: list[str],
) -> None:
    assert work.problem
    steps = STEPS_PER_INTERVAL * (intervals + 1) + 1
    flags = [f"--hparams_set={hparams_set}", f"--train_steps={steps}"]
    trainers: dict[str, Trainer] = {}
    try:
        for n, name in enumerate(variants):
            trainers[name] = t2x_trainer(work, f"variant-{n}", *flags, *VARIANTS[name])
        for mode in modes:
            command = [sys.executable, SCRIPTS / "pytorch_side/train.py", *sizes, str(steps), mode]
            trainers[f"PyTorch, {mode}"] = Trainer(work, command, *LOG_PATTERNS, ALLOCATOR)
        for _ in range(intervals):
            for trainer in trainers.values():
                trainer.run_interval()
        memory = {name: trainer.megabytes() for name, trainer in trainers.items()}
    finally:
        for trainer in trainers.values():
            trainer.process.kill()
    show("Real target tokens/s", {name: trainer.speed() for name, trainer in trainers.items()})
    show("Peak MB", memory)
    show("Seconds to the first step", {key: each.launch_seconds for key, each in trainers.items()})
