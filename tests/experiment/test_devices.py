"""Thread and device options, by their effect on the process."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tensorflow as tf
from support import Process, flags, train

import t2x
from t2x.cli import decoder, exporter
from t2x.cluster.launcher import free_addresses

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
CLUSTER = {"worker": ["127.0.0.1:1", "127.0.0.1:2"], "ps": ["127.0.0.1:3"]}
INTER = "tf_Compute"  # Intra-op threads get no name, so they keep that of the main thread.


def threads(pid="self"):
    found = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            found[task.name] = (task / "comm").read_text().strip()
    return found


@pytest.fixture
def pools(monkeypatch):
    """The numbers of intra-op and inter-op threads that each new session starts."""
    tf.constant(1.0) + 1  # The eager context comes first, as it does in most programs.
    started, init = [], tf.compat.v1.Session.__init__

    def counting(self, *args, **kwargs):
        before = threads()
        init(self, *args, **kwargs)
        time.sleep(0.05)  # A thread takes its name after it starts.
        new = [name for task, name in threads().items() if task not in before]
        started.append((new.count(before[str(os.getpid())]), new.count(INTER)))

    monkeypatch.setattr(tf.compat.v1.Session, "__init__", counting)
    return started


@linux_only
@pytest.mark.slow
def test_every_session_has_the_threads_that_were_asked_for(pools):
    given = {"intra_op_parallelism_threads": 1, "inter_op_parallelism_threads": 3}
    train(
        **given,
        eval_intra_op_parallelism_threads=5,
        eval_inter_op_parallelism_threads=7,
        train_steps=1,
    )
    assert (1, 3) in pools and pools[-1] == (5, 7)
    assert exporter.main(["--output_dir=run"]) == 0 and pools[-1] == (5, 7)
    assert (
        decoder.main(
            flags(output_dir="run", decode_split="test", eval_intra_op_parallelism_threads=4)
        )
        == 0
    )
    assert pools[-1] == (4, 7)
    t2x.Predictor("run", devices=t2x.DeviceOptions(**given))
    assert pools[-1] == (1, 3)


@linux_only
@pytest.mark.slow
def test_a_server_has_the_threads_that_were_asked_for():
    chief, server = free_addresses(2)
    config = {"cluster": {"chief": [chief], "ps": [server]}, "task": {"type": "ps", "index": 0}}
    Path("eager.py").write_text("import tensorflow as tf\ntf.constant(1.0) + 1\n")
    given = {"intra_op_parallelism_threads": 101, "inter_op_parallelism_threads": 71}
    arguments = flags(schedule="run_std_server", usr_dir="eager.py", **given)
    task = Process(
        "trainer",
        arguments,
        {"TF_CONFIG": config, "TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"},
        fresh=True,
    )
    task.wait_for("Serving as")
    names = list(threads(task.popen.pid).values())
    assert len(names) - names.count(INTER) >= 101 and names.count(INTER) >= 71


@pytest.mark.slow
def test_a_thread_count_that_comes_too_late_is_reported():
    program = (
        "import tensorflow as tf; tf.constant(1.0) + 1; import t2x;"
        "t2x.create_run_config('run', devices=t2x.DeviceOptions(intra_op_parallelism_threads=1))"
    )
    env = {name: v for name, v in os.environ.items() if name != "TF_OVERRIDE_GLOBAL_THREADPOOL"}
    done = subprocess.run(
        [sys.executable, "-c", program], env=env, capture_output=True, text=True, check=True
    )
    assert "intra_op_parallelism_threads" in done.stderr and "Import t2x first" in done.stderr


@pytest.mark.slow
def test_an_eval_device_that_is_absent_is_reported(said):
    train(train_steps=1, eval_device="/cpu:0")
    assert "--eval_device" not in said()
    t2x.Predictor("run", devices=t2x.DeviceOptions(eval_device="/gpu:99"))
    assert "--eval_device=/device:GPU:99 has no effect" in said()


def on_task(task, gpus):
    return t2x.create_run_config("run", cluster=t2x.ClusterOptions(CLUSTER, task, gpus))


def test_a_task_hides_other_gpus_from_the_whole_process(monkeypatch):
    visible = []
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["a", "b", "c"])
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda gpus, kind: visible.append(gpus))
    config = on_task("worker:1", {"worker:1": "2,0"})
    on_task("ps:0", {})
    assert visible == [["c", "a"], []]
    assert config.eval_session_config.gpu_options.visible_device_list == "2,0"
    for gpus, cause in [({"worker:1": "3"}, "0 to 2"), ({"worker:2": "0"}, "not a task")]:
        with pytest.raises(t2x.UsageError, match=cause):
            on_task("worker:1", gpus)

    def refuse(gpus, kind):
        raise RuntimeError

    monkeypatch.setattr(tf.config, "set_visible_devices", refuse)
    with pytest.raises(t2x.UsageError, match="too late"):
        on_task("worker:1", {"worker:1": "1"})
