"""Each system's trainer on the same work, as a process that can be paused."""

import json
import re
import signal
import statistics
import sys
import time
from typing import Any

import environments

from benchmarks.workspace import SCRIPTS, Workspace, finish

TURN = 10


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


def prepare(work: Workspace) -> None:
    """Generates every system's data, so that no trainer has to."""
    assert work.problem
    work.run(work.t2t("t2t-datagen", "--problem=pairs_tokens", "--tmp_dir=ids", "--data_dir=ids"))


def t2x_trainer(work: Workspace, name: str) -> Trainer:
    flags = ["--gin_file=multi30k", f"--tmp_dir={work.downloads}", "--schedule=train"]
    flags += [f"--output_dir={work.fresh(name)}", f"--train_steps={work.steps}"]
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
