"""Asks the server to run a Python command line, and stands in for the process that runs it.

Usage: python -IS client.py SOCKET ARGUMENT ...
"""

import contextlib
import marshal
import os
import resource
import signal
import socket
import sys

PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGRTMIN")
LIMITS = (resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE)


def main(address, *arguments):
    umask = os.umask(0)
    os.umask(umask)
    request = {
        "arguments": list(arguments),
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "umask": umask,
        "cores": os.sched_getaffinity(0),
        "limits": {each: resource.getrlimit(each) for each in LIMITS},
    }
    lifeline, _held_until_exit = os.pipe()
    with socket.socket(socket.AF_UNIX) as server, server.makefile("rb") as replies:
        server.connect(address)
        socket.send_fds(server, [b"."], [0, 1, 2, lifeline])
        server.sendall(marshal.dumps(request))
        pid = marshal.load(replies)
        if pid is None:
            os.execv(sys.executable, [sys.executable, *arguments])

        def pass_on(number, frame):
            # SIGRTMIN kills too, but unlike SIGKILL it lets the sender wait for the real end.
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL if number == signal.SIGRTMIN else number)

        for name in PASSED_ON:
            signal.signal(getattr(signal, name), pass_on)
        status = marshal.load(replies)
    if status < 0:
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
