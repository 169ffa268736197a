"""A command that asks for other training than a finished run holds is never taken to be done."""

import importlib
import sys
from pathlib import Path

import pytest
import toys
from support import TOY, flags, snapshot, steps, train

from t2x.cli import trainer
from t2x.config.code_digest import code_digest


def regress(data, status=0, **values):
    given = flags(gin_file="regress_table", train_data=data, **{"train_steps": 4, **values})
    assert trainer.main(given) == status


def write_table(name, numbers):
    Path(name).write_text("x,z,y\n" + "".join(f"{n / 8},{n % 7 / 2},{n / 4}\n" for n in numbers))
    return name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"hparams": "learning_rate=0.5"}, "learning_rate: 0.02 -> 0.5"),
        ({"problem_options": "train=50"}, "train: 100 -> 50"),
        ({"random_seed": 2}, "random_seed: 1 -> 2"),
        ({"warm_start_from": "elsewhere"}, "the warm start has changed"),
        ({"gin_param": "width = 3"}, "a gin binding of your code has changed"),
    ],
)
def test_other_settings_are_refused_and_the_same_ones_are_done(change, named, said):
    train(train_steps=3)
    before = snapshot("run")
    train(status=2, **change)
    message = said().splitlines()[-1]
    assert named in message and "new --output_dir" in message and snapshot("run") == before
    train(train_steps=3, log_step_count_steps=7)
    assert "already finished" in said() and len(toys.SEEN) == 3
    train(train_steps=4, **change)
    train(train_steps=4, **change)
    assert len(toys.SEEN) == 4


def test_a_run_that_stopped_early_refuses_other_hparams(said):
    given = {"eval_early_stopping_steps": 10, "local_eval_frequency": 10}
    train(hparams="learning_rate=0", train_steps=100, **given)
    for length in (100, 200):
        train(status=2, hparams="learning_rate=0.1", train_steps=length)
        assert "raise --eval_early_stopping_steps" in said()
    train()
    assert "already stopped early" in said() and steps("run") == [10, 20]


@pytest.mark.slow
def test_other_files_need_an_output_dir_and_grown_ones_do_not(said):
    regress(write_table("first.csv", range(60)))
    (run,) = Path("runs").glob("wide_deep-*")
    for length in (4, 8):
        regress(write_table("other.csv", range(100, 160)), status=2, train_steps=length)
        assert "holds a run on other files" in said()
    regress(write_table("moved.csv", range(60)))
    assert "already finished" in said()
    regress(write_table("first.csv", range(61)), status=2)
    assert "first.csv has changed" in said()
    regress("first.csv", train_steps=6)
    regress(write_table("grown.csv", range(-1, 62)), train_steps=8)
    regress("other.csv", train_steps=10, output_dir=run)
    assert sorted(set(steps(run))) == [4, 6, 8, 10]
    regress("other.csv", status=2, train_steps=12, problem_options="label=z")
    assert "label: '' -> 'z'" in said()


MODEL = """
import toys
import sizes
from sizes import twice

UNUSED = 1

class Edited(toys.Net):
    def loss(self, features, labels):
        return super().loss(features, labels)["loss"] * twice(sizes.SCALES["loss"])  # Why.
"""
SIZES = "SCALES = {'loss': 3}\nOTHER = 4\ndef twice(x):\n    return 2 * x\n"


@pytest.fixture
def project(monkeypatch):
    Path("edited.py").write_text(MODEL)
    Path("sizes.py").write_text(SIZES)
    monkeypatch.syspath_prepend(Path.cwd())
    yield importlib.import_module("edited")
    del sys.modules["edited"], sys.modules["sizes"]


def edit(old, new):
    for file in map(Path, ("edited.py", "sizes.py")):
        file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        *(("] * twice", "] / twice", True), ("'loss': 3", "'loss': 4", True)),
        *(("2 * x", "3 * x", True), ("# Why.", "# How.", False)),
        *(("UNUSED = 1", "UNUSED = 2", False), ("OTHER = 4", "OTHER = 5", False)),
    ],
)
def test_only_the_code_that_a_model_uses_counts(old, new, counts, project):
    before = code_digest(project.Edited)
    edit(old, new)
    assert (code_digest(project.Edited) != before) is counts


def test_an_edited_model_is_refused(project, said):
    toys.registry.register_model(project.Edited)
    train(model="edited", train_steps=2)
    edit("2 * x", "3 * x")
    train(model="edited", status=2)
    assert "the model's code has changed" in said()


@pytest.mark.slow
def test_steps_at_a_learning_rate_of_zero_are_refused(said):
    decay = "learning_rate_schedule=constant*linear_decay,learning_rate_decay_steps=5"
    train(hparams=decay, train_steps=5)
    assert trainer.main(flags(**TOY, output_dir="run", train_steps=9)) == 2
    assert "--hparams=learning_rate_decay_steps=9" in said() and len(toys.SEEN) == 5
    train(schedule="evaluate", train_steps=9)
    train(hparams="learning_rate_decay_steps=9", train_steps=9)
