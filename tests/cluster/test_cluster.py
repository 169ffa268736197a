"""Runs clusters as real processes on the loopback interface."""

import itertools
import os
import re
import signal
from pathlib import Path

import pytest
import toys
from support import (
    LIGHT_TEXT,
    TOY,
    Process,
    assert_same,
    flags,
    records,
    steps,
    train,
    wait_until,
    weights,
)

from t2x.cluster.launcher import free_addresses
from t2x.errors import PeerLost, RunError
from t2x.run_dir.checkpoints import Checkpoints
from t2x.run_dir.directory import RunDir
from t2x.run_dir.starts import counted_start

pytestmark = pytest.mark.slow
ENDLESS = {"train_steps": 0, "hparams": "sleep=0.02", "local_eval_frequency": 20, "log_secs": 0.2}


class Job:
    def __init__(self, jobs, **values):
        addresses = iter(free_addresses(sum(jobs.values())))
        self.cluster = {job: [next(addresses) for _ in range(n)] for job, n in jobs.items()}
        self.values = {**TOY, "output_dir": "run", **values}

    def start(self, job, index=0, bare=False, env=None, fresh=False, **values):
        config = {"cluster": self.cluster, "task": {"type": job, "index": index}}
        given = {"schedule": "run_std_server"} if bare else self.values
        return Process(
            "trainer", flags(**{**given, **values}), {"TF_CONFIG": config, **(env or {})}, fresh
        )


def last_step(task):
    return max(steps("run", "train", task), default=0)


def wait_for_progress(task, by=30):
    start = max(last_step("chief"), last_step("worker-0"))
    wait_until(lambda: last_step(task) > start + by)


def saved_step():
    return Checkpoints(Path("run")).newest().step


def test_a_whole_job_starts_in_any_order_shards_its_data_and_exits():
    job = Job(
        {"master": 1, "worker": 1, "ps": 1, "evaluator": 1},
        train_steps=150,
        local_eval_frequency=10,
        keep_checkpoint_max=1,
        live_eval_steps=2,
        worker_stagger_steps=30,
        random_seed=None,
    )
    worker = job.start("worker", env={"TOY_IDS": "worker.ids", "TOY_SLEEP": "0.5"})
    evaluator = job.start("evaluator")
    worker.wait_for("Waiting for ps:0")
    others = [
        job.start("ps", bare=True),
        job.start("master", env={"TOY_IDS": "chief.ids", "TOY_SLEEP": "0.04"}),
    ]
    for task in (worker, evaluator, *others):
        assert "Traceback" not in task.ends_with(0)
    ids = [set(Path(f"{name}.ids").read_text().split()) for name in ("chief", "worker")]
    assert ids[0] == {str(n) for n in range(0, 100, 2)} and ids[1] and not ids[0] & ids[1]
    # The slow worker's last update is in the last checkpoint, which the evaluator has scored.
    updates = sum(len(Path(f"{name}.ids").read_text().splitlines()) for name in ("chief", "worker"))
    assert weights("run")["global_step"] == updates == steps("run", task="evaluator")[-1]
    assert steps("run", task="chief") == [] and steps("run", "train", "worker-0")[0] > 30
    assert steps("run", "eval_train", "worker-0") and list(Path("run/worker-0").glob("events.*"))
    assert "cluster_steps_per_sec" in records("run", "train", "chief")[-1]
    assert "Only your own processes" in worker.output
    for late in [job.start(name) for name in ("worker", "evaluator", "ps", "master")]:
        late.ends_with(0)
    assert weights("run")["global_step"] == updates


def test_each_task_can_be_killed_and_started_again():
    job = Job({"chief": 1, "worker": 1, "ps": 1}, **ENDLESS, model="net")
    ps, chief, worker = (
        job.start("ps", bare=True, peer_timeout_secs=60),
        job.start("chief"),
        job.start("worker"),
    )
    wait_for_progress("worker-0")
    worker.kill()
    wait_for_progress("chief")
    worker = job.start("worker")
    wait_for_progress("worker-0")

    ps.kill()
    chief.wait_for("Waiting for ps:0")
    saved = saved_step()
    ps = job.start("ps", bare=True)
    wait_for_progress("chief")
    wait_for_progress("worker-0")
    assert saved_step() > saved

    chief.kill()
    saved = saved_step()
    chief = job.start("chief", train_steps=saved + 200)
    for task in (chief, worker, ps):
        task.ends_with(0)
    assert f"Resuming from step {saved}" in chief.output
    assert steps("run") == sorted(set(steps("run"))) and saved_step() >= saved + 200


def test_an_evaluator_stops_the_job_early_and_data_is_generated_once():
    stopping = {
        "train_steps": 100_000,
        "local_eval_frequency": 10,
        "eval_early_stopping_steps": 20,
        "eval_early_stopping_metric": "chrf",
    }
    job = Job(
        {"worker": 2, "ps": 1, "evaluator": 1},
        **LIGHT_TEXT,
        **stopping,
        hparams="learning_rate=0",
    )
    tasks = [
        job.start(*name) for name in [("worker", 0), ("worker", 1), ("ps", 0), ("evaluator", 0)]
    ]
    output = "".join(task.ends_with(0) for task in tasks)
    assert output.count("Generating data") == output.count("stopped early") == 1
    assert steps("run")[-1] == saved_step() < 100_000
    assert "cluster_tokens_per_sec" in records("run", "train", "chief")[-1]


def test_the_other_tasks_fail_when_the_chief_does():
    job = Job({"chief": 1, "worker": 1, "ps": 1, "evaluator": 1}, **ENDLESS)
    others = [job.start("worker"), job.start("evaluator"), job.start("ps", bare=True)]
    others[0].wait_for("Waiting for chief:0")
    others[1].wait_for("Waiting for chief:0")
    # An error of the chief's alone: a NaN would reach the worker through the weights.
    assert "sleep length" in job.start("chief", hparams="sleep=-1").ends_with(1)
    for task in others:
        assert re.search("The chief failed: .*sleep length", task.ends_with(1))


def test_tasks_time_out_without_a_chief_except_a_ps_that_never_reached_it():
    job = Job({"chief": 1, "worker": 1, "ps": 1}, **ENDLESS)
    ps = job.start("ps", bare=True, peer_timeout_secs=2)
    ps.wait_for("Serving as")
    assert "Gave up on chief:0" in job.start("worker", peer_timeout_secs=3).ends_with(1)
    assert ps.popen.poll() is None
    chief = job.start("chief")
    wait_for_progress("chief")
    chief.kill()
    assert "Gave up on chief:0" in ps.ends_with(1)


def test_variables_are_balanced_and_embeddings_partitioned():
    shared = {"model": "tables", "hparams": "optimizer=adagrad,learning_rate=0.3,ema_decay=0.5"}
    job = Job({"chief": 1, "ps": 2}, verbose=True, **shared)
    tasks = [job.start("chief"), job.start("ps", 0, bare=True), job.start("ps", 1, bare=True)]
    output = [task.ends_with(0) for task in tasks][0]  # noqa: RUF015
    assert sorted(re.findall(r"embedding/part_\d  \[20000, 8\]  /job:ps/task:(\d)", output)) == [
        "0",
        "1",
    ]
    assert "local/scale  [8]  /job:chief/task:0" in output
    on_cluster = records("run")[-1]["loss"]
    train(**shared, train_steps=40)  # One machine goes on from the partitioned checkpoint.
    train("fresh", **shared, train_steps=1)
    assert records("run")[-1]["loss"] < on_cluster < records("fresh")[-1]["loss"] / 2


@pytest.mark.parametrize("model", ["net", "plain"])
def test_two_synchronous_workers_equal_one_at_twice_the_batch(model):
    shared = {
        "model": model,
        "train_steps": 30,
        "problem_options": "train=97",
        "local_eval_frequency": 10,
    }
    job = Job({"worker": 2}, sync=True, hparams="batch_size=8", **shared)
    tasks = [job.start("worker", 0), job.start("worker", 1)]
    train("alone", hparams="batch_size=16", **shared)
    for task in tasks:
        task.ends_with(0)
    assert_same("run", "alone", 2e-5)
    assert steps("run") == [10, 20, 30] and steps("run", "train", "worker-1")


def test_a_synchronous_job_fails_when_a_member_dies_and_then_resumes():
    job = Job({"chief": 1, "worker": 1}, sync=True, **ENDLESS)
    chief, worker = job.start("chief"), job.start("worker")
    wait_for_progress("worker-0")
    worker.kill()
    assert "synchronous job" in chief.ends_with(1)
    end = saved_step() + 15
    for task in [job.start(name, train_steps=end) for name in ("chief", "worker")]:
        task.ends_with(0)
    train("alone", hparams="batch_size=20", train_steps=end)
    assert_same("run", "alone", 1e-4)


def test_a_member_that_comes_back_unnoticed_makes_every_task_ask_for_a_restart():
    # While the chief is frozen, as far as it can tell, the worker's node is lost and replaced.
    job = Job({"chief": 1, "worker": 1}, sync=True, lost_peer_status=138, **ENDLESS)
    chief, worker = job.start("chief", fresh=True), job.start("worker")
    wait_for_progress("worker-0")
    chief.popen.send_signal(signal.SIGSTOP)
    worker.kill()
    worker = job.start("worker")
    worker.wait_for("Serving as")
    chief.popen.send_signal(signal.SIGCONT)
    for task in (chief, worker):
        assert "Traceback" not in task.ends_with(138)


def test_a_second_command_for_a_running_task_leaves_the_job_alone():
    job = Job({"chief": 1, "worker": 1}, sync=True, **ENDLESS)
    tasks = job.start("chief"), job.start("worker")
    wait_for_progress("worker-0")
    started = {file: file.read_text() for file in Path("run/tasks").glob("*.start")}
    assert "Traceback" not in job.start("worker").ends_with(2)
    wait_for_progress("worker-0")
    assert len(started) == 2 and started == {file: file.read_text() for file in started}
    assert [task.popen.poll() for task in tasks] == [None, None]


def test_a_launched_synchronous_job_heals_to_the_same_weights():
    # Its workers carry a recurrent state, and draw dropout.
    given = {"model": "lstm_lm", "hparams_set": "lstm_lm_small", "random_seed": 1, "sync": True}
    given |= {"hparams": "hidden_size=8,num_hidden_layers=1,batch_size=16,sequence_length=4"}
    given |= {"schedule": "train", "train_steps": 120, "save_checkpoints_steps": 10}
    Process("launch", ["--", *flags(**given, output_dir="whole")]).ends_with(0)
    launcher = Process("launch", ["--", *flags(**given, output_dir="run")])
    wait_until(Path("run/model.ckpt-20.index").exists)
    os.kill(task_pids(launcher)["worker:0"], signal.SIGKILL)
    assert "Resuming from step" in launcher.ends_with(0)
    assert_same("run", "whole")


def test_another_number_of_workers_goes_on_from_the_same_place_in_the_data():
    given = {**TOY, "sync": True, "schedule": "train", "output_dir": "run"}
    Process("launch", ["--", *flags(**given, train_steps=3)], {"TOY_IDS": "ids"}).ends_with(0)
    train(schedule="train", train_steps=7)
    seen = [*map(int, Path("ids").read_text().split()), *itertools.chain(*toys.SEEN)]
    assert sorted(seen) == list(range(100))


def test_a_task_that_is_killed_again_and_again_without_progress_fails_for_good():
    job = Job({"chief": 1, "worker": 1}, sync=True, max_restarts=1, **ENDLESS)
    for _ in range(2):
        worker = job.start("worker")
        worker.wait_for("Serving as")
        worker.kill()
    assert "more than --max_restarts" in job.start("worker").ends_with(1)
    job.start("worker").wait_for("Serving as")


def test_a_requeued_slurm_job_stays_past_its_limit_and_a_new_job_starts_afresh(monkeypatch):
    def start(job, outcome):
        monkeypatch.setenv("SLURM_JOB_ID", job)
        with pytest.raises(RunError) as error, counted_start(RunDir("run"), "chief-0", 1):
            raise PeerLost("lost")
        assert outcome in str(error.value)

    Path("run/tasks").mkdir(parents=True)
    for outcome in ("lost", "lost", "--max_restarts", "--max_restarts"):
        start("7", outcome)
    start("8", "lost")


@pytest.mark.parametrize(("state", "expected"), [("RUNNING", "requeue 7\n"), ("COMPLETING", "")])
def test_a_slurm_job_that_has_lost_a_task_is_requeued_unless_it_was_cancelled(state, expected):
    Path("asked").touch()
    for name, script in {"squeue": f"echo {state}", "scontrol": 'echo "$@" >asked'}.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    step = {"STEP_NODELIST": "localhost", "STEP_TASKS_PER_NODE": "2", "PROCID": "1", "JOB_ID": "7"}
    env = {f"SLURM_{name}": value for name, value in step.items()}
    port = int(free_addresses(1)[0].rpartition(":")[2]) - 1
    given = flags(**TOY, slurm_jobs="worker=2", slurm_port=port, sync=True, peer_timeout_secs=1)
    Process("trainer", given, {**env, "PATH": f"{Path.cwd()}:{os.environ['PATH']}"}).ends_with(1)
    assert Path("asked").read_text() == expected


def task_pids(launcher):
    return {
        name: int(pid)
        for name, pid in re.findall(r"\[(\S+)\] +started as process (\d+)", launcher.output)
    }


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z " not in stat.read_text()


def test_the_launcher_restarts_a_task_and_saves_on_ctrl_c():
    launcher = Process("launch", ["--workers=2", "--", *flags(**TOY, **ENDLESS, output_dir="run")])
    wait_for_progress("worker-0")
    os.kill(task_pids(launcher)["worker:0"], signal.SIGKILL)
    launcher.wait_for("2 restarts are left")
    wait_for_progress("chief")
    wait_for_progress("worker-0")
    launcher.popen.send_signal(signal.SIGINT)
    assert "[chief:0]     Stopped at step" in launcher.ends_with(130)
    assert saved_step() >= last_step("chief")
    pids = task_pids(launcher)
    assert pids.keys() == {"chief:0", "worker:0", "ps:0"}
    assert not any(map(is_alive, pids.values()))


def test_the_launcher_finishes_a_job_and_bounds_its_restarts():
    given = ["--max_restarts=0", "--", "--sync", *flags(**TOY, output_dir="run")]
    Process("launch", given).ends_with(0)
    assert steps("run") == [20]
    launcher = Process("launch", given)
    launcher.wait_for("[worker:0]")
    os.kill(task_pids(launcher)["worker:0"], signal.SIGKILL)
    assert "failed with status -9" in launcher.ends_with(1)


def test_the_launchers_death_leaves_no_orphan():
    launcher = Process("launch", ["--evaluator", "--", *flags(**TOY, **ENDLESS)], fresh=True)
    launcher.wait_for("[evaluator:0]")
    pids = task_pids(launcher).values()
    assert len(pids) == 4 and all(map(is_alive, pids))
    launcher.kill()
    wait_until(lambda: not any(map(is_alive, pids)), 10)
