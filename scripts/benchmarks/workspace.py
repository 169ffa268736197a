"""Manages the benchmark's folder: Multi30k as text and as ids, and each system's commands."""

import functools
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import environments

import t2x
from t2x.tasks.lookup import make_problem

Command = list[str | Path]

SCRIPTS = environments.ROOT / "scripts/benchmarks"
ROUNDS = 3
SIDES = {"source": "inputs", "target": "targets"}


@dataclass
class Workspace:
    folder: Path
    downloads: Path
    steps: int

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir(parents=True)
        return self.folder / name

    def t2x(self, command: str, *flags: str) -> Command:
        return [Path(sys.executable).with_name(f"t2x-{command}"), *flags]

    def t2t(self, script: str | Path, *flags: str) -> Command:
        tools = environments.tensor2tensor(self.folder)
        usr_dir = (
            [f"--t2t_usr_dir={SCRIPTS}/t2t_side/t2t_problems"] if isinstance(script, str) else []
        )
        return [tools / "python", tools / script, *usr_dir, *flags]

    @functools.cached_property
    def problem(self) -> "t2x.Text2TextProblem":
        """The Multi30k problem. Its sentences are written to text/, and as token ids to ids/."""
        data = t2x.DataOptions(self.folder / "runs/data", self.downloads)
        problem = make_problem("translate_ende_multi30k", data)
        problem.prepare()
        text, ids = self.fresh("text"), self.fresh("ids")
        for split in ("train", "eval", "test"):
            samples = list(problem.generate_samples("", str(self.downloads), split))
            for side, field in SIDES.items():
                lines = [sample[field] for sample in samples]
                write_lines(text / f"{split}.{side}", lines)
                rows = problem.vocabulary.encode(lines)
                write_lines(ids / f"{split}.{side}", [" ".join(map(str, row)) for row in rows])
        numbers = list(map(str, range(3, problem.vocabulary.size)))
        write_lines(ids / "vocab.pairs_tokens.tokens", ["<pad>", "<EOS>", "<unk>", *numbers])
        write_lines(ids / "vocab.opennmt", ["<blank>", "<s>", "</s>", *numbers])
        return problem

    def lines(self, name: str) -> list[str]:
        return (self.folder / name).read_text("utf-8").split("\n")[:-1]

    def start(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> subprocess.Popen[str]:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # Importing TensorFlow here has set variables, such as TF2_BEHAVIOR, that affect other systems.
        clean = {name: value for name, value in os.environ.items() if not name.startswith("TF")}
        return subprocess.Popen(command, cwd=self.folder, env={**clean, **(env or {})}, **streams)

    def run(self, command: Sequence[str | Path]) -> "Finished":
        started = time.monotonic()
        return finish(self.start(command), started)


@dataclass
class Finished:
    output: str
    seconds: float
    cpu_seconds: float
    megabytes: float


def finish(process: subprocess.Popen[str], started: float = 0.0) -> Finished:
    # Peak memory comes from /proc, because wait4's value starts from that of the parent process.
    status_file, peak = Path(f"/proc/{process.pid}/status"), 0
    with ThreadPoolExecutor(1) as thread:
        output = thread.submit(process.stdout.read)
        while not wait([output], 0.05).done:
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status_file.read_text()))])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{process.args} failed:\n{output.result()[-3000:]}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Finished(output.result(), time.monotonic() - started, cpu_seconds, peak / 1024)


def write_lines(path: Path, lines: Sequence[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def medians(measurements: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    rounds = [
        {name: measure_once() for name, measure_once in measurements.items()} for _ in range(ROUNDS)
    ]
    return {name: statistics.median(values[name] for values in rounds) for name in measurements}


def show(measure: str, results: Mapping[str, float]) -> None:
    """Prints each result, and the ratio of the first result to it."""
    print(f"  {measure}")
    first = next(iter(results.values()))
    for n, (name, value) in enumerate(results.items()):
        ratio = f"  {first / value:5.2f}×" if n else ""
        print(f"    {name:<44}{value:>10,.1f}{ratio}", flush=True)
