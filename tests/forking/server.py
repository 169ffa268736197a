"""Imports TensorFlow, and then forks for each client until its standard input closes.

Usage: python server.py LISTENING_DESCRIPTOR STAND_IN

It must run no op and open no session, because TensorFlow's threads do not survive a fork.
"""

import contextlib
import fcntl
import gc
import importlib
import io
import marshal
import os
import resource
import runpy
import select
import signal
import socket
import sys
import tempfile
import types

READ_AT_START = ("PYTHON", "TF_", "KERAS_", "CUDA_", "OMP_", "MALLOC_", "LD_", "LC_", "LANG")
# TensorFlow may import fsspec, which then reads its settings.
READ_AT_START += ("FSSPEC_", "GCSFS_")
READ_LATER = ("PYTHONUNBUFFERED", "TF_CONFIG")


def start_up_settings(environment):
    return {
        name: value
        for name, value in environment.items()
        if name.startswith(READ_AT_START) and name not in READ_LATER
    }


def can_fork_for(request, settings):
    first = next(iter(request["arguments"]), "-")
    has_no_option = first in ("-c", "-m") or not first.startswith("-")
    return has_no_option and start_up_settings(request["environment"]) == settings


def reply(client, value):
    with contextlib.suppress(OSError):  # The client may have been killed.
        client.sendall(marshal.dumps(value))


def receive(client):
    """Returns a request and its descriptors, or no request if the client has been killed."""
    descriptors = []
    try:
        descriptors = socket.recv_fds(client, 1, 4)[1]
        with client.makefile("rb") as file:
            return marshal.load(file), descriptors
    except (EOFError, OSError):
        return None, descriptors


def serve(listener, settings):
    """Returns a request and its descriptors in each forked process. The server exits instead."""
    running = {}
    while True:
        ready = select.select([sys.stdin, listener, *running], [], [])[0]
        if sys.stdin in ready:
            os._exit(0)
        for ended in running.keys() & ready:
            pid, client = running.pop(ended)
            reply(client, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            client.close()
            os.close(ended)
        if listener not in ready:
            continue
        client = listener.accept()[0]
        request, descriptors = receive(client)
        pid = os.fork() if request and can_fork_for(request, settings) else None
        if pid == 0:
            for handle, (_, other) in running.items():
                os.close(handle)
                other.close()
            client.close()
            listener.close()
            return request, descriptors
        reply(client, pid)
        for descriptor in descriptors:
            os.close(descriptor)
        if pid:
            running[os.pidfd_open(pid)] = pid, client
        else:
            client.close()


def die_with_client(lifeline):
    """Has the kernel kill this process when the pipe closes, as no client can pass SIGKILL on."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([lifeline], [], [], 0)[0]:
        os._exit(1)


def take_streams(descriptors):
    is_unbuffered = bool(os.environ.get("PYTHONUNBUFFERED"))
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        os.dup2(descriptors[number], number)
        os.close(descriptors[number])
        # The old object remembers what kind of file it had.
        old, buffering = getattr(sys, name), 0 if number and is_unbuffered else -1
        raw = open(number, "wb" if number else "rb", buffering, closefd=False)  # noqa: SIM115
        by_line = name == "stderr" or raw.isatty()
        new = io.TextIOWrapper(raw, old.encoding, old.errors, "\n", by_line, is_unbuffered)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


def become(request, descriptors):
    """Gives this process what a child of the client would have inherited."""
    os.setsid()
    die_with_client(descriptors[3])
    os.environ.clear()
    os.environ.update(request["environment"])
    take_streams(descriptors)
    os.chdir(request["folder"])
    os.umask(request["umask"])
    os.sched_setaffinity(0, request["cores"])
    for name, limits in request["limits"].items():
        resource.setrlimit(name, limits)
    tempfile.tempdir = None
    sys.modules["numpy"].random.seed()
    importlib.invalidate_caches()


def run(first, *rest):
    if first == "-c":
        sys.argv, sys.path[0] = [first, *rest[1:]], ""
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        exec(compile(rest[0], "<string>", "exec"), vars(module))
    elif first == "-m":
        sys.argv, sys.path[0] = list(rest), os.getcwd()
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = [first, *rest], os.path.dirname(os.path.realpath(first))
        runpy.run_path(first, run_name="__main__")


def main(listener, stand_in):
    settings = start_up_settings(os.environ)
    # A shell starts its background jobs with SIGINT ignored, and the tests may be one.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()
    importlib.import_module("tensorflow")
    # Scanning these objects would copy their pages in every forked process.
    gc.freeze()
    gc.enable()
    request, descriptors = serve(socket.socket(fileno=int(listener)), settings)
    become(request, descriptors)
    sys.executable = stand_in
    run(*request["arguments"])


if __name__ == "__main__":
    main(*sys.argv[1:])
