"""Every command on a real S3 server, each time from a machine that has never seen the run."""

import re
import signal
from pathlib import Path

import fsspec
import pytest
import tensorflow as tf
from support import (
    LIGHT_TEXT,
    TOY,
    Process,
    Server,
    assert_same,
    flags,
    steps,
    train,
    wait_until,
    weights,
)

import t2x
from t2x.cli import average, decoder, exporter, report, sweep
from t2x.cluster.launcher import free_addresses

pytestmark = pytest.mark.slow


def s3():
    return fsspec.filesystem("s3", use_listings_cache=False)


def downloaded(url, folder="copy"):
    s3().get(url, folder, recursive=True)
    return Path(folder)


def test_a_run_resumes_to_the_same_bits_and_keeps_the_local_format(bucket, new_machine, said):
    Path("pairs.tsv").write_text("source\ttarget\n" + "".join(f"a {n}\t{n} b\n" for n in range(60)))
    s3().put("pairs.tsv", f"{bucket}/raw/part-0.tsv")
    given = {
        **LIGHT_TEXT,
        "problem": "translate_text",
        "local_eval_frequency": 4,
        "keep_checkpoint_max": 2,
    }
    remote = {"train_data": f"{bucket}/raw/part-*.tsv", "data_dir": f"{bucket}/data"}
    train(f"{bucket}/run", **given, **remote, train_steps=8)
    assert f"t2x-decoder --output_dir={bucket}/run" in said()
    new_machine()
    train(f"{bucket}/run", model=None, hparams_set=None, train_steps=12)
    assert "Resuming from step 8" in (output := said()) and "Generating" not in output
    train("local", **given, train_data="pairs.tsv", train_steps=12)
    assert_same(copy := downloaded(f"{bucket}/run"), "local")
    assert_same(weights(copy, "best"), weights("local", "best"))
    assert steps(copy) == [4, 8, 12] and not list(copy.glob("tasks/*lease*"))
    assert {f.name for f in copy.glob("model.*")} == {f.name for f in Path("local").glob("model.*")}

    new_machine()
    with t2x.Predictor(f"{bucket}/run") as remote, t2x.Predictor("local") as local:
        assert remote.predict_records(["a 7"]) == local.predict_records(["a 7"])
    Path("in.txt").write_text("a 7\n")
    given = [f"--output_dir={bucket}/run", "--decode_from_file=in.txt", "--decode_to_file=out.txt"]
    assert not decoder.main([*given, "--checkpoint_path=best"])
    assert Path("out.txt").read_text().count("\n") == 1


def test_warm_starts_exports_averages_and_reports(bucket, new_machine, capfd):
    train(run := f"{bucket}/run", local_eval_frequency=10)
    copy = downloaded(run)
    for source, step in [(run, None), (f"{run}/best", "best"), (f"{run}/model.ckpt-10", 10)]:
        new_machine()
        train(f"warm-{step}", warm_start_from=source, train_steps=1, schedule="train")
        assert (weights(f"warm-{step}", 0)["out/kernel"] == weights(copy, step)["out/kernel"]).all()
    new_machine()
    assert not exporter.main([f"--output_dir={run}", f"--export_dir={bucket}/models"])
    assert tf.saved_model.load(str(downloaded(f"{bucket}/models/20", "model"))).signatures
    assert not average.main([f"--output_dir={run}", "--last=2"])
    mean = (weights(copy, 10)["out/kernel"] + weights(copy, 20)["out/kernel"]) / 2
    assert weights(downloaded(f"{run}-average", "mean"))["out/kernel"] == pytest.approx(mean)
    new_machine()
    capfd.readouterr()
    assert not report.main([bucket])
    assert re.findall(r"^(\S+) +finished", capfd.readouterr().out, re.M) == ["run", "run-average"]


def test_a_server_follows_a_run_in_a_bucket(bucket, new_machine):
    train(run := f"{bucket}/run", train_steps=10)
    new_machine()
    server, point = Server(run, follow=True, follow_secs=0.2), {"x": [1, 2, 3], "id": 0}
    assert server.predict(point) and server.headers["Model-Version"] == "10"
    train(run, train_steps=20)
    wait_until(lambda: server.predict(point) and server.headers["Model-Version"] == "20", 30)
    assert server.predict(point)[0]["outputs"] == pytest.approx(
        t2x.Predictor(run).predict([point])[0]
    )


@pytest.mark.usefixtures("warm_children")
def test_a_sweep_keeps_its_trials_in_the_bucket(bucket, capfd):
    given = flags(**TOY, output_dir=f"{bucket}/sweep", hparams_range="toy_scores", trials=1)
    assert not sweep.main(given)
    assert f"Best: {bucket}/sweep/trial-0," in capfd.readouterr().out
    assert steps(downloaded(f"{bucket}/sweep") / "trial-0")[-1] == 20


@pytest.mark.stock_tensorflow
def test_a_second_trainer_is_refused_until_the_first_is_killed(bucket, said):
    given = {"hparams": "sleep=0.02", "save_checkpoints_steps": 5, "schedule": "train"}
    first = Process("trainer", flags(**TOY, **given, output_dir=f"{bucket}/run", train_steps=0))
    wait_until(lambda: len(s3().glob(f"{bucket}/run/model.ckpt-*.index")) > 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("t2x.remote.lease.EXPIRY_SECONDS", 20.0)
        train(f"{bucket}/run", status=2, **given, train_steps=0)
    assert f"Another trainer is already running on {bucket}/run" in said()
    first.kill()
    end = int(weights(downloaded(f"{bucket}/run", "killed"))["global_step"]) + 7
    train(f"{bucket}/run", **given, train_steps=end)
    train("local", schedule="train", train_steps=end)
    assert_same(downloaded(f"{bucket}/run"), "local")


def test_mistakes_are_named_and_foreign_objects_stay(bucket, said):
    train("s3://no-such-bucket/run", status=2)
    assert "bucket exists" in said()
    train("nonsense://a/run", status=2)
    assert "Cannot open nonsense://a/run" in said()
    train(**LIGHT_TEXT | {"problem": "translate_text"}, train_data=f"{bucket}/none.tsv", status=2)
    assert f"nothing at {bucket}/none.tsv" in said()
    s3().pipe(f"{bucket}/mine/hparams.json", b"mine")
    train(f"{bucket}/mine", status=2)
    assert f"{bucket}/mine/hparams.json, which it did not write" in said()
    assert s3().cat(f"{bucket}/mine/hparams.json") == b"mine"


def test_tasks_with_their_own_disks_save_when_all_are_signalled_and_resume(bucket):
    cluster = dict(zip(("chief", "worker", "ps"), ([a] for a in free_addresses(3)), strict=True))
    given = {**TOY, "output_dir": f"{bucket}/run", "hparams": "sleep=0.02", "log_secs": 0.5}

    def start(jobs, attempt, **values):
        for job in jobs:
            (disk := Path(f"{job}-{attempt}").absolute()).mkdir()
            env = {"TF_CONFIG": {"cluster": cluster, "task": {"type": job}}, "TMPDIR": str(disk)}
            yield Process("trainer", flags(**given, **values), env, cwd=disk)

    chief, worker, ps = start(cluster, 1, train_steps=0, local_eval_frequency=0)
    worker.wait_for("steps/s")
    for task in (ps, worker, chief):
        task.popen.send_signal(signal.SIGTERM)
    stopped = int(re.search(r"Stopped at step (\d+)", chief.ends_with(143))[1])
    worker.ends_with(143), ps.ends_with(143)
    saved = int(weights(downloaded(f"{bucket}/run", "stopped"))["global_step"])
    assert saved >= stopped > 0
    tasks = list(start([*cluster, "evaluator"], 2, train_steps=saved + 60))
    output = "".join(task.ends_with(0) for task in tasks)
    assert f"Resuming from step {saved}" in output
    copy = downloaded(f"{bucket}/run")
    assert steps(copy, task="evaluator")[-1] == weights(copy)["global_step"] >= saved + 60
    assert weights(copy, "best")["global_step"] >= saved
