"""The socket filter, with connections from network namespaces that the tests make."""

import json
import shutil
import subprocess
import sys
from unittest import mock

import pytest
import tensorflow as tf

from t2x.cluster.firewall import Firewall
from t2x.cluster.roles import Role, Task
from t2x.cluster.server import start_server
from t2x.errors import UsageError

# In a namespace of its own, the loopback interface can hold any address.
PROGRAM = """
import json, socket, subprocess
import t2x.estimator
t2x.estimator.install()
from t2x.cluster.firewall import Firewall
from t2x.cluster.roles import Role, Task
from t2x.cluster.server import start_server

subprocess.run("ip link set lo up".split(), check=True)
sources = ["10.9.0.1", "10.9.0.2", "10.9.0.3", "10.8.7.7", "127.0.0.1"]
for address in sources[:-1]:
    subprocess.run(f"ip address add {address}/32 dev lo".split(), check=True)

def connect(source, port):
    try:
        return socket.create_connection(("10.9.0.1", port), 0.3, (source, 0))
    except TimeoutError:
        return None

def admitted(port):
    return [source for source in sources if connect(source, port)]

local = Task("chief", 0, "127.0.0.1:2000")
hosts = Task("chief", 0, "10.9.0.1:2001"), Task("ps", 0, "10.9.0.2:2001")
on_loopback = start_server(Role((local,), local), None, "")
on_a_host = start_server(Role(hosts, hosts[0]), None, "10.8.0.0/16")
listener = socket.create_server(("", 2002))
early, accepted = connect("10.9.0.3", 2002), listener.accept()
Firewall([]).protect(2002)
early.sendall(b"code")
try:
    received = accepted[0].recv(4)
except ConnectionResetError:
    received = b""
print(json.dumps([admitted(2000), admitted(2001), received.decode()]))
"""
IN_NAMESPACE = ["unshare", "--user", "--map-root-user", "--net"]


@pytest.mark.slow
def test_only_the_clusters_hosts_can_connect():
    if not shutil.which("ip") or subprocess.run([*IN_NAMESPACE, "true"]).returncode:
        pytest.skip("This needs iproute2, and permission to make a network namespace.")
    output = subprocess.check_output([*IN_NAMESPACE, sys.executable, "-c", PROGRAM])
    on_loopback, on_hosts, read_from_early_connection = json.loads(output)
    assert on_loopback == ["127.0.0.1"]
    assert on_hosts == ["10.9.0.1", "10.9.0.2", "10.8.7.7", "127.0.0.1"]
    assert read_from_early_connection == ""


def test_a_port_that_cannot_be_filtered_is_served_only_on_request(monkeypatch):
    def unsupported(firewall, port):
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
