import json
import subprocess
import sys
from pathlib import Path

import gin
import pytest
from support import COMMANDS, TOYS, assert_same, flags, snapshot, steps, train, weights

import t2x
from t2x.cli import datagen, trainer
from t2x.cli.settings import load_settings
from t2x.config.plugins import import_installed

FIRED = []


@gin.configurable
class Counting(t2x.PeriodicHook):
    def fire(self, step, session):
        FIRED.append(step)


@pytest.mark.parametrize(
    ("given", "offer"),
    [
        ({"hparams": "hiden_size=64"}, "'hidden_size'"),
        ({"problems": "x"}, "'--problem'"),
        ({"model": "transfromer"}, "'transformer'"),
        ({"schedule": "trian"}, "'train'"),
        ({"hparams_set": "transformer_tinny"}, "'transformer_tiny'"),
        ({"problem": "date"}, "'dates'"),
        ({"problem_options": "trian=3"}, "'train'"),
        ({"hparams": "optimizer=adma"}, "'adam'"),
        ({"hparams": "learning_rate_schedule=constant*cosine"}, "'cosine_decay'"),
        ({"decode_hparams": "beam=2"}, "'beam_size'"),
        ({"gin_param": "TrainOptions.train_step = 3"}, "'TrainOptions.train_steps'"),
        ({"gin_param": "RunOptions.model = net"}, "quotes"),
        ({"gin_file": "date.gin"}, "'dates.gin'"),
        ({"train_steps": "many"}, "whole number"),
        ({"train_steps": -1}, "0 or more"),
        ({"hparams": "batch_size=0"}, "1 or more"),
        ({"train_data": "pairs.tsv"}, "translate_text"),
        ({"usr_dir": "nowhere"}, "no Python code"),
        ({"output_dir": "run[1]"}, "pattern"),
        ({"model": "transformer"}, "does not suit the problem"),
    ],
)
def test_a_mistake_is_one_line_with_the_fix(given, offer, said):
    train(status=2, **given)
    last = said().splitlines()[-1]
    assert last.startswith("Error: ") and offer in last


@pytest.mark.parametrize("arguments", [["--help"], ["--modle=x"], ["--train_steps=x"]])
@pytest.mark.parametrize(
    "command",
    [
        "trainer",
        "decoder",
        "datagen",
        "launch",
        "average",
        "exporter",
        "sweep",
        "report",
        "convert",
    ],
)
def test_help_and_flag_errors_need_no_tensorflow(command, arguments):
    program = (
        f"import sys; from {COMMANDS[command]} import main; status = main({arguments});"
        " print(status, 'tensorflow' in sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert output.splitlines()[-1] == f"{0 if arguments == ['--help'] else 2} False"


def test_precedence_from_saved_run_to_flags():
    train(train_steps=2, hparams="hidden_size=4,dropout=0.1", log_secs=1, eval_steps=1, eval_secs=1)
    Path("a.gin").write_text(
        "TrainOptions.log_secs = 2\nEvalOptions.eval_steps = 2\nEvalOptions.eval_secs = 2\n"
        "TrainOptions.keep_checkpoint_max = 7\nRunOptions.hparams = {'dropout': 0.2}"
    )
    params = ["EvalOptions.eval_steps = 3", "EvalOptions.eval_secs = 3"]
    given = flags(output_dir="run", gin_file="a.gin", gin_param=params, eval_secs=4, train_steps=3)
    assert trainer.main([*given, "--hparams=sleep=1e-9"]) == 0
    saved = load_settings({"output_dir": "run"})
    assert (saved.train.log_secs, saved.evaluation.eval_steps, saved.evaluation.eval_secs) == (
        2,
        3,
        4,
    )
    assert saved.train.keep_checkpoint_max == 7
    hparams = json.loads(Path("run/hparams.json").read_text())
    assert (hparams["hidden_size"], hparams["dropout"], hparams["sleep"]) == (4, 0.2, 1e-9)


def test_the_saved_config_reproduces_the_run_with_its_hooks():
    FIRED.clear()
    hooks = ["TrainOptions.hooks = [@Counting()]", "N = 8", "Counting.every_steps = %N"]
    train(random_seed=None, hparams="dropout=0.5,hidden_size=5", gin_param=hooks)
    assert trainer.main(["--gin_file=run/config.gin", "--output_dir=again"]) == 0
    assert_same("run", "again")
    assert FIRED == [8, 16, 20] * 2


def test_a_length_in_steps_replaces_one_in_epochs():
    train(train_epochs=0.5)
    train(train_steps=8)
    assert steps("run") == [5, 8]


@pytest.mark.slow
@pytest.mark.parametrize("steps", [2, 4])
@pytest.mark.parametrize("change", ["hidden_size=9", "optimizer=adagrad"])
def test_a_resume_that_no_longer_fits_changes_nothing(change, steps, said):
    train(train_steps=2)
    before = snapshot("run")
    train(status=2, train_steps=steps, hparams=change)
    assert change.partition("=")[0] + ": " in said().splitlines()[-1]
    assert snapshot("run") == before


def test_a_run_that_never_took_a_step_may_be_changed_freely():
    train(status=1, hparams="nan_at=1")
    train(model="plain", hparams="hidden_size=3")
    assert weights("run")["dense/bias"].shape == (3,)


USER = """
import tensorflow as tf
import t2x
assert tf.estimator.Estimator

@t2x.registry.register_problem("{0}")
class Mine(t2x.Problem):
    "Mine alone."
"""


@pytest.mark.parametrize(
    ("file", "given"),
    [
        ("home/tilde/__init__.py", "~/tilde"),
        ("slash/__init__.py", "slash/"),
        ("loose/in_a_folder.py", "./loose"),
        ("single.py", "single.py"),
        ("code.py", "code.py"),
    ],
)
def test_usr_dir_in_every_form(file, given, monkeypatch, capsys):
    name = "mine_" + "".join(filter(str.isalpha, file))
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(USER.format(name))
    assert datagen.main([f"--t2t_usr_dir={given}", f"--problem={name}"]) == 0
    assert trainer.main([f"--usr_dir={given}", "--registry_help"]) == 0
    assert f"{name:<32} Mine alone." in capsys.readouterr().out


def test_installed_plug_ins_register_themselves(tmp_path, monkeypatch):
    Path("plug.py").write_text(USER.format("plugged"))
    Path("plug-1.dist-info").mkdir()
    Path("plug-1.dist-info/METADATA").write_text("Name: plug\nVersion: 1")
    Path("plug-1.dist-info/entry_points.txt").write_text("[t2x.plugins]\nplug = plug")
    monkeypatch.syspath_prepend(tmp_path)
    import_installed.cache_clear()
    assert datagen.main(["--problem=plugged"]) == 0


def test_an_error_in_the_users_code_keeps_its_traceback():
    Path("broken.py").write_text("1 / 0")
    with pytest.raises(ZeroDivisionError):
        trainer.main(["--usr_dir=broken.py"])


def test_the_default_run_directory_is_named_after_the_run(said):
    given = flags(usr_dir=TOYS, model="net", hparams_set="toy")
    assert trainer.main(given) == 0
    assert "t2x-decoder --output_dir=runs/net-toy-points" in said()
    assert trainer.main(given) == 0
    assert "already finished at step 20" in said()
    assert steps("runs/net-toy-points") == [20]
