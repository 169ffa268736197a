"""Dividing GPUs among processes, against a mock of the machine."""

from pathlib import Path

import pytest
import tensorflow as tf

import t2x
from t2x.system import gpus


@pytest.mark.parametrize(
    ("task", "expected"), [("chief", "0,1"), ("worker:1", "2,3"), ("worker", "")]
)
def test_the_trainers_of_a_host_take_their_own_gpus(monkeypatch, task, expected):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: list("abcd"))
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda devices, kind: None)
    hosts = {"chief": ["a:1"], "worker": ["b:1", "a:2"], "ps": ["a:3"]}
    config = t2x.create_run_config("run", 1, t2x.DeviceOptions(2), t2x.ClusterOptions(hosts, task))
    assert config.session_config.gpu_options.visible_device_list == expected


def test_trials_divide_the_gpus_that_the_sweep_was_given(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    shares = [gpus.child_environment(2, slot, 1)["CUDA_VISIBLE_DEVICES"] for slot in range(3)]
    assert shares == ["4", "6", "4"]


@pytest.mark.parametrize(("worker_gpu", "warns"), [(0, False), (1, True)])
def test_a_gpu_that_tensorflow_cannot_use_is_reported(monkeypatch, said, worker_gpu, warns):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setattr(gpus, "_DEVICE_FILES", Path())
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    Path("nvidia0").touch()
    gpus.warn_of_unusable_gpu.cache_clear()
    t2x.create_run_config("run", devices=t2x.DeviceOptions(worker_gpu))
    assert ("TensorFlow cannot use it" in said()) == warns


@pytest.mark.parametrize(
    ("hosts", "count", "listed", "expected"),
    [
        ("aa", 1, None, False),
        ("aa", 2, None, True),
        ("ab", 1, None, True),
        ("abb", 1, None, False),
        ("aa", 2, {"worker:0": "1", "worker:1": "1"}, False),
    ],
)
def test_nccl_is_used_only_if_no_two_workers_share_a_gpu(
    hosts, count, listed, expected, monkeypatch
):
    for name in ("list_physical_devices", "get_visible_devices"):
        monkeypatch.setattr(tf.config, name, lambda kind: list("ab")[:count])
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda devices, kind: None)
    cluster = {"worker": [f"{host}:{n + 1}" for n, host in enumerate(hosts)]}
    options = t2x.ClusterOptions(cluster, "worker:0", listed, sync=True)
    assert t2x.create_run_config("run", 1, cluster=options).reduces_on_gpus == expected


@pytest.mark.parametrize(
    ("model", "is_on", "expected"), [("net", True, 1), ("net", False, 0), ("plain", True, 0)]
)
def test_a_model_on_a_gpu_asks_for_deterministic_kernels(model, is_on, expected, monkeypatch):
    calls = []
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a"])
    monkeypatch.setattr(tf.config.experimental, "enable_op_determinism", lambda: calls.append(1))
    config = t2x.create_run_config("run", devices=t2x.DeviceOptions(op_determinism=is_on))
    t2x.create_experiment(config, "toy", model)
    assert len(calls) == expected
