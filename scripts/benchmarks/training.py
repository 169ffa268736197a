"""Launch time, throughput and memory. The systems take turns of ten steps, the others being paused,
so that a busy neighbour slows them all alike."""

import json
import re
import signal
import statistics
import sys
import time
from typing import Any

import environments
import numpy as np

from benchmarks.workspace import SCRIPTS, Workspace, finish, show

TURN = 10
TURNS_WITH_ALLOCATOR = 8
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
MEGAFLOP_A_TOKEN = 11.8


class Trainer:
    """A process whose log has a line at its `first` step, and a `tick` after each turn."""

    def __init__(
        self, work: Workspace, command: list[Any], first: str, tick: str, env: Any = None
    ) -> None:
        started = time.monotonic()
        self.process, self._tick = work.start(command, env), tick
        self.seconds: list[float] = []
        self.tokens: list[float] = []
        self._await(first)
        self.launch = time.monotonic() - started
        self._await(tick)
        self.process.send_signal(signal.SIGSTOP)

    def take_turn(self) -> None:
        started = time.monotonic()
        self.process.send_signal(signal.SIGCONT)
        rates = [float(rate.replace(",", "")) for rate in self._await(self._tick).groups()]
        self.seconds.append(time.monotonic() - started)
        self.process.send_signal(signal.SIGSTOP)
        self.tokens += [rates[1] / rates[0]] if rates else []

    def speed(self, turns: int | None = None) -> float:
        return TURN * statistics.mean(self.tokens) / statistics.median(self.seconds[:turns])

    def megabytes(self) -> float:
        self.process.send_signal(signal.SIGCONT)
        return finish(self.process).megabytes

    def _await(self, pattern: str) -> re.Match[str]:
        seen = []
        for line in self.process.stdout:
            if found := re.search(pattern, line):
                return found
            seen.append(line)
        sys.exit(f"{self.process.args} ended early:\n{''.join(seen[-30:])}")


def t2x_trainer(work: Workspace) -> Trainer:
    flags = ["--gin_file=multi30k", f"--tmp_dir={work.downloads}", "--schedule=train"]
    flags += [f"--output_dir={work.fresh('ours')}", f"--train_steps={work.steps}"]
    command = work.t2x("trainer", *flags, f"--log_step_count_steps={TURN}", "--log_secs=0")
    return Trainer(work, command, "^step 1 ", r"^step \d+0 .* steps/s (\S+)  tokens/s (\S+)")


def t2t_trainer(work: Workspace, name: str, env: Any = None) -> Trainer:
    command = work.t2t(
        "t2t-trainer",
        *("--model=transformer", "--hparams_set=transformer_tiny", "--problem=pairs_tokens"),
        "--hparams=batch_size=2048,learning_rate_warmup_steps=600,learning_rate_constant=1.2",
        *("--data_dir=ids", "--worker_gpu=0", "--schedule=train", f"--train_steps={work.steps}"),
        *(f"--output_dir={work.fresh(name)}", f"--log_step_count_steps={TURN}"),
    )
    return Trainer(work, command, "tensorflow:loss = ", "tensorflow:loss = ", env)


def opennmt_trainer(work: Workspace, name: str, env: Any = None) -> Trainer:
    data = {f"{side}_vocabulary": "ids/vocab.opennmt" for side in ("source", "target")}
    data.update(train_features_file="ids/train.source", train_labels_file="ids/train.target")
    train = {"batch_size": 2048, "effective_batch_size": None, "max_step": work.steps}
    config = {
        "model_dir": str(work.fresh(name)),
        "data": data,
        "params": {"learning_rate": 1.2, "decay_params": {"model_dim": 128, "warmup_steps": 600}},
        "train": {**train, "save_summary_steps": TURN, "average_last_checkpoints": 0},
    }
    (work.folder / f"{name}.yml").write_text(json.dumps(config))
    main = environments.opennmt(work.folder) / "onmt-main"
    flags = [
        "--model",
        SCRIPTS / "opennmt_side/tiny.py",
        "--config",
        f"{name}.yml",
        "--auto_config",
    ]
    tick = r"steps/s = ([\d.]+), tokens/s = .* (\d+) target"
    return Trainer(work, [main, *flags, "train"], "Number of model parameters", tick, env)


def matrix_limit() -> float:
    """Tokens a second, if training were all one large product in NumPy."""
    square, times = np.ones((2048, 2048), np.float32), []
    for _ in range(15):
        started = time.monotonic()
        square @ square
        times.append(time.monotonic() - started)
    return 2 * 2048**3 / statistics.median(times) / (MEGAFLOP_A_TOKEN * 1e6)


def measure(work: Workspace) -> None:
    assert work.problem
    work.run(work.t2t("t2t-datagen", "--problem=pairs_tokens", "--tmp_dir=ids", "--data_dir=ids"))
    bare = work.run([sys.executable, "-c", "import os, tensorflow; os._exit(0)"]).seconds
    installed = {
        "t2x": t2x_trainer(work),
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
    launches = {name: trainer.launch for name, trainer in installed.items()}
    show("Seconds to the first step", {**launches, "importing TensorFlow": bare})
    show("Peak MB", memory)
