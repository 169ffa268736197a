import json
import socket
import subprocess
from pathlib import Path

import pytest
from support import train

import t2x
from t2x.cli import launch
from t2x.system.subprocesses import share_cores

A, B, C = "127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"


def tf_config(cluster, job="chief", index=0):
    return json.dumps({"cluster": cluster, "task": {"type": job, "index": index}})


@pytest.mark.parametrize("chief_job", ["chief", "master", None])
def test_there_is_exactly_one_chief(chief_job, monkeypatch):
    cluster = (
        {chief_job: [A], "worker": [B], "ps": [C]} if chief_job else {"worker": [A, B], "ps": [C]}
    )
    configs = []
    for job, index in [(name, n) for name in cluster for n in range(len(cluster[name]))]:
        monkeypatch.setenv("TF_CONFIG", tf_config(cluster, job, index))
        configs.append(t2x.create_run_config("run"))
    assert [config.is_chief for config in configs] == [True, False, False]
    assert len({config.tf_random_seed for config in configs}) == 1
    worker = configs[1]
    assert worker.session_config.device_filters == [f"/job:worker/task:{worker.task_id}", "/job:ps"]


@pytest.mark.parametrize(
    ("config", "sync", "cause"),
    [
        ("{nope", False, "cannot be read"),
        ("[1]", False, "cannot be read"),
        (tf_config({"chief": [A, B]}), False, "2 chiefs"),
        (tf_config({"chief": [A], "master": [B]}), False, "2 chiefs"),
        (tf_config({"worker": [A]}, "worker", 1), False, "out of range"),
        (tf_config({"chief": ["host"]}), False, "no valid port"),
        (tf_config({"chief": A}), False, "must be a list"),
        (tf_config({"chief": [A], "ps": [A]}), False, "two tasks"),
        (tf_config({"chief": [A], "workers": [B]}), False, "Did you mean 'worker'"),
        (json.dumps({"cluster": {"chief": [A]}}), False, "which task"),
        (tf_config({"ps": [A]}, "ps"), False, "no task that trains"),
        (tf_config({"chief": [A], "evaluator": [B, C]}), False, "2 evaluators"),
        (tf_config({"chief": [A], "worker": [B], "ps": [C]}), True, "Drop the ps"),
        (tf_config({"chief": [A], "worker": [B]}), False, "Add a ps task, or give --sync"),
    ],
)
def test_a_bad_cluster_fails_at_once(config, sync, cause, monkeypatch, said):
    monkeypatch.setenv("TF_CONFIG", config)
    train(status=2, sync=sync)
    assert cause in said()


def test_a_port_in_use_is_named(monkeypatch, said):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setenv("TF_CONFIG", tf_config({"chief": [f"127.0.0.1:{port}"]}))
        train(status=2)
    assert f"port {port}: it is in use" in said()


def test_a_cluster_in_gin_with_gpus_by_task():
    from t2x.cli.settings import load_settings

    Path("cluster.gin").write_text(
        f"ClusterOptions.cluster = {{'worker': {[A, B]}, 'ps': {[C]}}}\n"
        "ClusterOptions.gpus = {'worker:1': '2,3'}"
    )
    cluster = load_settings({"gin_file": ["cluster.gin"], "task": "worker:1"}).cluster
    config = t2x.create_run_config("run", cluster=cluster)
    assert (config.task_id, config.num_ps_replicas, config.num_worker_replicas) == (1, 1, 2)
    assert config.session_config.gpu_options.visible_device_list == "2,3"


def test_roles_from_slurm(monkeypatch):
    step = {
        "PROCID": "2",
        "STEP_NUM_TASKS": "3",
        "STEP_NODELIST": "n[1-2]",
        "STEP_TASKS_PER_NODE": "2,1",
    }
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    config = t2x.create_run_config("run", cluster=t2x.ClusterOptions(slurm_jobs="ps=1,worker=2"))
    assert config.cluster_spec.as_dict() == {"ps": ["n1:8888"], "worker": ["n1:8889", "n2:8888"]}
    assert (config.task_type, config.task_id) == ("worker", 1)


FLAG_WITH_SHELL_SYNTAX = '--hparams=name="it\'s $(HOME); `x`"'


def test_printed_commands_survive_a_shell(capsys):
    assert launch.main(["--hosts=a,b", "--", FLAG_WITH_SHELL_SYNTAX]) == 0
    script = 't2x-trainer() { printf "%s\\n" "$TF_CONFIG" "$@"; }\n' + capsys.readouterr().out
    lines = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True
    ).stdout.splitlines()
    assert lines[1::2] == [FLAG_WITH_SHELL_SYNTAX] * 3
    assert lines[4] == tf_config(
        {"chief": ["a:2222"], "worker": ["b:2222"], "ps": ["a:2223"]}, "ps"
    )


def test_hosts_with_ports_are_refused(said):
    assert launch.main(["--hosts=a:2222", "--", "--gin_file=dates"]) == 2
    assert "'a:2222' is not a host name" in said()


def test_a_tfjob_lists_each_job(capsys):
    assert (
        launch.main(
            ["--workers=3", "--evaluator", "--tfjob_image=mine", "--", FLAG_WITH_SHELL_SYNTAX]
        )
        == 0
    )
    specs = json.loads(capsys.readouterr().out)["spec"]["tfReplicaSpecs"]
    assert {job: spec["replicas"] for job, spec in specs.items()} == {
        "Chief": 1,
        "Worker": 2,
        "PS": 1,
        "Evaluator": 1,
    }
    assert specs["PS"]["template"]["spec"]["containers"][0]["args"] == [
        FLAG_WITH_SHELL_SYNTAX.replace("$", "$$")
    ]


def test_cores_are_divided_among_the_trainers(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1, 2})
    assert share_cores(2) == [[0, 2], [1]]
    assert share_cores(4) == [[0], [1], [2], [0]]


def test_slurms_own_order_of_hosts_and_tasks_is_kept(monkeypatch):
    step = {"STEP_NODELIST": "node[9-10],a[08,11]", "STEP_TASKS_PER_NODE": "2,1(x3)"}
    for name, value in {**step, "PROCID": "1", "NODEID": "1", "LOCALID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    config = t2x.create_run_config("run", cluster=t2x.ClusterOptions(slurm_jobs="worker=4,ps=1"))
    workers = ["node9:8889", "node10:8888", "a08:8888", "a11:8888"]
    assert config.cluster_spec.as_dict() == {"ps": ["node9:8888"], "worker": workers}
    assert config.role.me.address == "node10:8888"
    with pytest.raises(t2x.UsageError, match="names 3 tasks, but srun started 5"):
        t2x.create_run_config("run", cluster=t2x.ClusterOptions(slurm_jobs="worker=3"))


def test_a_tfjob_on_a_bucket_has_no_volume_and_admits_only_its_own_pods(capsys):
    given = [
        "--tfjob_image=mine",
        "--tfjob_gpus=2",
        "--tfjob_policy",
        "--",
        "--output_dir=s3://a/b",
    ]
    assert launch.main(given) == 0
    policy, job = json.loads(capsys.readouterr().out)["items"]
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": policy["spec"]["podSelector"]}]}]
    for name, replica in job["spec"]["tfReplicaSpecs"].items():
        pod = replica["template"]
        assert (
            policy["spec"]["podSelector"]["matchLabels"].items()
            <= pod["metadata"]["labels"].items()
        )
        assert replica["restartPolicy"] == "ExitCode" and "volumes" not in pod["spec"]
        limits = pod["spec"]["containers"][0]["resources"].get("limits")
        assert limits == (None if name == "PS" else {"nvidia.com/gpu": 2})
        assert ("--worker_gpu=2" in pod["spec"]["containers"][0]["command"]) == (name != "PS")
