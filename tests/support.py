"""Runs the commands, in this process or in real ones, and reads what they leave."""

import http.client
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from forking import warm_python

from t2x.cli import trainer
from t2x.run_dir.checkpoints import find_checkpoint
from t2x.run_dir.metrics import read_metrics

ROOT = Path(__file__).parents[1]
TOYS = str(ROOT / "tests" / "toys.py")
FIXTURES = ROOT / "tests" / "fixtures"
TOY = {"usr_dir": TOYS, "model": "net", "hparams_set": "toy", "random_seed": 1}
TEXT = {"model": "transformer", "hparams_set": "transformer_toy", "problem": "reversed"}
# Its graph takes a fraction of the time to build, for tests in which any text model will do.
LIGHT_TEXT = {"model": "bigram", "hparams_set": "bigram_toy", "problem": "reversed"}
# The module of each command in [project.scripts], by its name without "t2x-".
COMMANDS = dict(
    re.findall(r'^t2x-(\S+) = "(\S+):main"$', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)
)


def flags(**values):
    listed = [(name, v if isinstance(v, list) else [v]) for name, v in values.items()]
    return [f"--{name}={v}" for name, several in listed for v in several if v is not None]


def train(run="run", status=0, **values):
    """Runs t2x-trainer in this process, on the toy unless told otherwise."""
    assert trainer.main(flags(**{**TOY, "output_dir": run, **values})) == status
    return Path(run)


def fine_tune(folder, problem="classify_text", data="tickets.csv", run="run", status=0, **values):
    """Runs t2x-trainer in this process, from a published model's folder."""
    given = {"pretrained": folder, "problem": problem, "train_data": data, "random_seed": 1}
    assert trainer.main(flags(**given, output_dir=run, **values)) == status


def weights(run, which=None):
    checkpoint = find_checkpoint(Path(run).absolute(), which)
    return {name: checkpoint.reader().get_tensor(name) for name in checkpoint.shapes()}


def assert_same(first, second, tolerance=0.0):
    first, second = (w if isinstance(w, dict) else weights(w) for w in (first, second))
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], 0, tolerance, err_msg=name)


def records(run, set_name="eval", task=None):
    found = read_metrics(Path(run))
    return [r for r in found if r["set"] == set_name and task in (None, r["task"])]


def steps(run, set_name="eval", task=None):
    return [record["step"] for record in records(run, set_name, task)]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def shell_commands():
    """Returns shell functions that run `python` and each t2x command through `warm_python`."""
    python = shlex.quote(warm_python())
    programs = {f"t2x-{name}": f"{python} -m {module}" for name, module in COMMANDS.items()}
    programs["python"] = python
    return "".join(f'{name}() {{ {program} "$@"; }}\n' for name, program in programs.items())


class Process:
    """A command as a real process, with its output in a file.

    It starts with TensorFlow imported, unless `fresh` is true.
    """

    started = []  # noqa: RUF012

    def __init__(self, command, arguments, env=None, fresh=False, **options):
        python = sys.executable if fresh else warm_python()
        self._is_forked = not fresh and sys.platform == "linux"
        self.log = Path(f"process-{len(self.started)}.log").absolute()
        env = {k: v if isinstance(v, str) else json.dumps(v) for k, v in (env or {}).items()}
        with self.log.open("w") as file:
            self.popen = subprocess.Popen(
                [python, "-m", COMMANDS[command], *arguments],
                env={**os.environ, **env},
                stdout=file,
                stderr=subprocess.STDOUT,
                **options,
            )
        self.started.append(self)

    @property
    def output(self):
        return self.log.read_text()

    def wait_for(self, text):
        wait_until(lambda: text in self.output or self.popen.poll() is not None)
        assert text in self.output, self.output

    def ends_with(self, status):
        assert self.popen.wait(180) == status, self.output
        return self.output

    def kill(self):
        # On SIGRTMIN, the stand-in kills the forked process and waits until it has gone.
        self.popen.send_signal(signal.SIGRTMIN if self._is_forked else signal.SIGKILL)
        self.popen.wait()


class Server(Process):
    """t2x-serve on a free port of loopback, once it answers."""

    def __init__(self, run="run", env=None, **values):
        super().__init__("serve", flags(output_dir=run, port=0, **values), env)
        self.wait_for("Serving at")
        self.port = int(re.search(r":(\d+)/v1", self.output)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def call(self, path, body=None, **headers):
        """Returns the status and the JSON or the text of the answer. With a body, it posts."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        sent = json.dumps(body).encode() if isinstance(body, dict | list) else body
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, sent, headers)
        with connection.getresponse() as response:
            text, self.headers = response.read().decode(), response.headers
        connection.close()
        return response.status, json.loads(text) if text.startswith("{") else text

    def ask(self, *instances, **headers):
        return self.call("/v1/models/default:predict", {"instances": instances}, **headers)

    def predict(self, *instances):
        status, answer = self.ask(*instances)
        assert status == 200, answer
        return answer["predictions"]
