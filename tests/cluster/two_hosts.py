"""Connects to guarded servers in many ways, and prints what came of each. Run it under unshare --net.

A second namespace, at the other end of a virtual cable, has the addresses of all other hosts.
"""

import contextlib
import ctypes
import json
import os
import socket
import subprocess
import threading
import time

import t2x.estimator

t2x.estimator.install()

from t2x.cluster.firewall import Firewall  # noqa: E402
from t2x.cluster.roles import Role, Task  # noqa: E402
from t2x.cluster.server import start_server  # noqa: E402

HERE, PEER, OTHER_SECRET, ABSENT, ALLOWED, OUTSIDE = (f"10.9.0.{n}" for n in range(1, 7))
OWNER, OTHER = 0, 65534
TASKS = tuple(
    Task("worker", n, f"{host}:{2000 + n}")
    for n, host in enumerate([HERE, PEER, OTHER_SECRET, ABSENT])
)
# The start of HTTP/2, empty settings, and a ping, which a server that reads it sends back.
PING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0\0\0\x08\6\0\0\0\0\0t2x ping"
libc = ctypes.CDLL(None)


def ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


def in_child(work):
    """Starts a process, and returns its id and a file with what it prints."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            libc.prctl(1, 9)  # It dies with this process.
            os.dup2(writing, 1)
            work()
        finally:
            os._exit(0)
    os.close(writing)
    return child, os.fdopen(reading)


def other_hosts():
    libc.unshare(0x40000000)
    print(flush=True)
    listeners = []
    for task, secret in [(TASKS[1], "secret"), (TASKS[2], "wrong")]:
        os.environ["T2X_CLUSTER_SECRET"] = secret
        listeners.append(socket.create_server(("", task.host_and_port[1])))
        Firewall(Role(TASKS, task), []).protect()
    print(flush=True)
    time.sleep(120)


def enter(process):
    with open(f"/proc/{process}/ns/net") as namespace:
        assert libc.setns(namespace.fileno(), 0) == 0


def client(message, user, source, host=None, port=2000, lingers=True):
    def work():
        if host:
            enter(host)
        os.setuid(user)
        target = source if ":" in source else HERE
        with socket.create_connection((target, port), 2, (source, 0)) as connection:
            print("connected", flush=True)
            connection.sendall(message)
            while lingers and (answer := connection.recv(1000)):
                print(answer, flush=True)

    return in_child(work)[1]


def collect(connection):
    with contextlib.suppress(OSError):
        received.append(connection.recv(1000).decode())


def accept():
    while True:
        threading.Thread(target=collect, args=[listener.accept()[0]], daemon=True).start()


there, is_ready = in_child(other_hosts)
is_ready.readline(), is_ready.readline()
ip("link set lo up", f"link add here type veth peer name there netns {there}", "link set here up")
ip(f"address add {HERE}/24 dev here", *(f"address add 10.8.0.{n}/24 dev here" for n in (1, 2)))
addresses = [
    f"address add {each}/24 dev there" for each in (PEER, OTHER_SECRET, ABSENT, ALLOWED, OUTSIDE)
]
in_child(lambda: (enter(there), ip("link set there up", *addresses)))[1].read()

os.environ["T2X_CLUSTER_SECRET"], received = "secret", []
listener = socket.create_server(("", 2000), family=socket.AF_INET6, dualstack_ipv6=True)
early, accepted = socket.create_connection((HERE, 2000)), listener.accept()[0]
queued = socket.create_connection((HERE, 2000))
queued.sendall(b"anyone, before the filter")
Firewall(Role(TASKS, TASKS[0]), [ALLOWED, "10.8.0.0/16"]).protect()
early.sendall(b"anyone, before the filter")
collect(accepted)
threading.Thread(target=accept, daemon=True).start()
CLIENTS = {
    "the owner, here": (OWNER, "127.0.0.1"),
    "the owner, here, over IPv6": (OWNER, "::1"),
    "the owner, on a host of the cluster": (OWNER, PEER, there),
    "another user, on an allowed host": (OTHER, ALLOWED, there),
    "another user, here": (OTHER, HERE),
    "another user, here, from an allowed address": (OTHER, "10.8.0.1"),
    "another user, here, who sends and closes at once": (OTHER, "10.8.0.2", None, 2000, False),
    "another user, on a host of the cluster": (OTHER, PEER, there),
    "the owner, on a host whose task has another secret": (OWNER, OTHER_SECRET, there),
    "the owner, on a host whose task is not running": (OWNER, ABSENT, there),
    "the owner, on a host outside the cluster": (OWNER, OUTSIDE, there),
}
started = {name: client(name.encode(), *how) for name, how in CLIENTS.items()}
said = {"anyone, before the filter": "connected"} | {k: v.read() for k, v in started.items()}
time.sleep(1)
found = {
    name: "served" if name in received else "ignored" if text else "cannot connect"
    for name, text in said.items()
}
task = Task("chief", 0, f"{HERE}:2010")
server = start_server(Role((task,), task), None, "")
pings = {
    "owner": client(PING, OWNER, HERE, port=2010),
    "other": client(PING, OTHER, HERE, port=2010),
}
found["TensorFlow"] = {name: "t2x ping" in answer.read() for name, answer in pings.items()}
print(json.dumps(found), flush=True)
os._exit(0)
