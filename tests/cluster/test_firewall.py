"""Who can connect to a server, with a second user and network namespaces that the tests make."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import tensorflow as tf

from t2x.cluster.firewall import Firewall
from t2x.cluster.roles import Role, Task
from t2x.cluster.server import start_server
from t2x.errors import UsageError

PROGRAM = str(Path(__file__).with_name("two_hosts.py"))


@pytest.fixture(scope="module")
def answers():
    can_isolate = shutil.which("ip") and not subprocess.run(["unshare", "--net", "true"]).returncode
    if os.geteuid() or not can_isolate:
        pytest.skip("This needs iproute2, and root to make namespaces and to act as another user.")
    return json.loads(subprocess.check_output(["unshare", "--net", sys.executable, PROGRAM]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("client", "expected"),
    [
        ("the owner, here", "served"),
        ("the owner, here, over IPv6", "served"),
        ("the owner, on a host of the cluster", "served"),
        ("another user, on an allowed host", "served"),
        ("another user, here", "ignored"),
        ("another user, here, from an allowed address", "ignored"),
        ("another user, here, who sends and closes at once", "ignored"),
        ("another user, on a host of the cluster", "ignored"),
        ("the owner, on a host whose task has another secret", "ignored"),
        ("the owner, on a host whose task is not running", "ignored"),
        ("the owner, on a host outside the cluster", "cannot connect"),
        ("anyone, before the filter", "ignored"),
    ],
)
def test_only_the_owners_bytes_reach_a_server(client, expected, answers):
    assert answers[client] == expected


@pytest.mark.slow
def test_tensorflows_server_answers_its_owner_alone(answers):
    assert answers["TensorFlow"] == {"owner": True, "other": False}


def test_only_the_hubs_look_up_every_name_each_time():
    tasks = (Task("ps", 0, "ps:1"), *(Task("worker", n, f"w{n}:1") for n in range(300)))
    assert len(Firewall(Role(tasks, tasks[0]), []).names_due()) == 301
    worker = Firewall(Role(tasks, tasks[9]), [])
    rounds = [worker.names_due() for _ in range(40)]
    assert all({"ps", "w0"} <= set(names) and len(names) <= 18 for names in rounds)
    assert len(set().union(*rounds)) == 301


def test_a_port_that_cannot_be_filtered_is_served_only_on_request(monkeypatch):
    def unsupported(firewall):
        raise OSError("no socket filters")

    monkeypatch.setattr(Firewall, "protect", unsupported)
    server = mock.Mock()
    monkeypatch.setattr(tf.distribute, "Server", lambda *args, **options: server)
    task = Task("chief", 0, "127.0.0.1:0")
    with pytest.raises(UsageError, match=r"--allowed_hosts=0\.0\.0\.0/0"):
        start_server(Role((task,), task), None, "")
    assert not server.start.called
    start_server(Role((task,), task), None, "0.0.0.0/0")
    assert server.start.called
