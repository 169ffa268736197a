"""No command deletes or overwrites a file that t2x did not write."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
import toys
from support import TOY, flags, snapshot, steps, train, weights

import t2x
from t2x.cli import average, decoder, exporter, report, sweep
from t2x.system import ownership, storage


def put(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.mark.parametrize(
    "name",
    [
        *("assets/logo.txt", "config.gin", "hparams.json", "status.json", "run.json", "checkpoint"),
        *("best/best.json", "metrics/chief.jsonl", "tasks/todo.txt", "model.ckpt-20.json"),
    ],
)
def test_a_run_is_refused_where_it_would_replace_a_users_file(name, said):
    put(f"run/{name}", "{}")
    before = snapshot("run")
    train(status=2)
    assert name in said() and snapshot("run") == before


def test_a_run_shares_a_folder_with_files_that_are_not_in_its_way():
    names = ["notes.txt", "model.ckpt-5.notes.txt", "model.ckpt-3.png", "export/best/7/mine.txt"]
    names += [".partial-results", "export/best/README"]
    for name in names:
        put(f"run/{name}")
    given = {"local_eval_frequency": 5, "keep_checkpoint_max": 1, "export_saved_model": True}
    train(train_steps=10, **given)
    train(train_steps=15, **given)
    assert [Path("run", name).read_text() for name in names] == ["mine"] * len(names)
    assert [path.name for path in Path("run").glob("*.index")] == ["model.ckpt-15.index"]
    assert {path.name for path in Path("run/export/best").iterdir()} == {"7", "README", "15"}


def test_training_goes_on_from_estimators_checkpoints_and_keeps_them():
    hparams = t2x.create_hparams("toy")
    plain = t2x.estimator.Estimator(toys.plain, "run", params=hparams)
    plain.train(lambda: toys.Points().examples("train", hparams).batch(10), steps=3)
    before = snapshot("run")
    train(model="plain", local_eval_frequency=5, keep_checkpoint_max=1)
    before[Path("run/checkpoint.before-t2x")] = before.pop(Path("run/checkpoint"))
    assert before.items() <= snapshot("run").items()
    assert steps("run", "train")[0] == 4 and weights("run")["global_step"] == 20
    assert tf.train.latest_checkpoint("run") == "run/model.ckpt-20"


@pytest.mark.parametrize(
    ("command", "given", "file"),
    [
        (decoder, {"decode_split": "eval", "decode_to_file": "out.txt"}, "out.txt"),
        (exporter, {"export_dir": "models"}, "models/60/saved_model.pb"),
        (report, {"html": "page.html"}, "page.html"),
    ],
)
@pytest.mark.slow
def test_an_output_is_replaced_only_while_it_is_what_t2x_wrote(
    text_run, command, given, file, said
):
    run = [str(text_run)] if command is report else [f"--output_dir={text_run}"]
    for _ in range(2):
        assert command.main([*run, *flags(**given)]) == 0
    put(file)
    before = snapshot(".")
    assert command.main([*run, *flags(**given)]) == 2
    assert file in said() and snapshot(".") == before


@pytest.mark.parametrize("name", ["sweep.json", "trial-0.log", "trial-1/config.gin"])
def test_a_sweep_is_refused_where_it_would_write_to_a_users_file(name, said):
    put(f"sweep/{name}", "{}")
    assert sweep.main(flags(**TOY, hparams_range="toy_rates", output_dir="sweep")) == 2
    assert name in said() and snapshot("sweep") == {Path("sweep", name): b"{}"}


def test_an_average_does_not_replace_a_file(text_run):
    put("mean")
    assert average.main([f"--output_dir={text_run}", "--average_dir=mean"]) == 2
    assert Path("mean").read_text() == "mine"


def test_a_link_is_followed_and_an_empty_file_is_filled():
    put("real.txt")
    Path("link.txt").symlink_to("real.txt")
    with (
        pytest.raises(t2x.UsageError, match=r"real\.txt"),
        ownership.writing(Path("link.txt"), "--x"),
    ):
        pass
    put("real.txt", "")
    with ownership.writing(Path("link.txt"), "--x") as partial:
        partial.write_text("new")
    assert Path("link.txt").is_symlink() and Path("real.txt").read_text() == "new"


def test_a_failed_rename_leaves_the_old_folder(monkeypatch):
    put("folder/old")
    monkeypatch.setattr(Path, "replace", lambda *_: open("/nowhere/at/all"))  # noqa: SIM115
    with pytest.raises(FileNotFoundError), storage.replacing(Path("folder")) as partial:
        put(partial / "new")
    assert snapshot(".") == {Path("folder/old"): b"mine"}


KILLED_BETWEEN_RENAMES = """
import os, pathlib
from t2x.system import storage
pathlib.Path.replace = lambda *paths: (os.replace(*paths), os.kill(os.getpid(), 9))
with storage.replacing(pathlib.Path("folder")) as partial:
    partial.mkdir()
"""


def test_a_kill_between_the_renames_leaves_a_copy_that_is_recovered():
    put("folder/old")
    assert subprocess.run([sys.executable, "-c", KILLED_BETWEEN_RENAMES]).returncode == -9
    assert not Path("folder").exists()
    storage.recover(Path("folder"))
    assert Path("folder/old").read_text() == "mine"


WRITING_UNTIL_KILLED = """
import pathlib
from t2x.system import ownership
with ownership.writing(pathlib.Path("first"), "--x") as partial:
    partial.mkdir()
    (partial / "half").write_text("half")
    print(flush=True)
    input()
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_unfinished_output_is_removed_once_its_process_has_ended(number):
    def write_another():
        with ownership.writing(Path("second"), "--x") as partial:
            partial.write_text("whole")

    put(".partial-0123456789ab")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITING_UNTIL_KILLED], **pipes) as process:
        process.stdout.readline()
        write_another()
        assert list(Path().glob(".partial-*/half"))
        process.send_signal(number)
        assert process.wait() == -number
    if number == signal.SIGKILL:
        write_another()
    assert list(Path().glob(".partial-*")) == [Path(".partial-0123456789ab")]
