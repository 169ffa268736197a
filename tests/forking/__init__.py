"""A stand-in for `python` that has already imported TensorFlow, which saves seconds in each process.

`server.py` imports TensorFlow once, runs no op, and forks for each request. `client.py` is the
process that a test starts: it hands over its arguments, environment, folder, streams and limits,
passes signals on, and ends as the forked process does. The forked process imports t2x for itself.
"""

import atexit
import functools
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

_HERE = Path(__file__).parent
_PYTHON = sys.executable
# The server outlives the test that starts it, so it must not get that test's variables.
_ENVIRONMENT = dict(os.environ)


@functools.cache
def warm_python():
    """Returns a program to use in place of `sys.executable`, unless start-up is what is tested.

    It takes `-c`, `-m` or a script. In the process that it starts, `sys.executable` is this program
    again, so the trainers of t2x-launch and t2x-sweep start quickly too. It runs the real Python if
    it gets another option, or another value of a variable that is read at start-up. The forked
    process has a process id of its own, and gets no SIGSTOP, namespace or further descriptor from the
    program.
    """
    if sys.platform != "linux":
        return _PYTHON
    folder = Path(tempfile.mkdtemp(prefix="t2x-fork-"))
    program, address = folder / "python", str(folder / "socket")
    client = shlex.join([_PYTHON, "-IS", str(_HERE / "client.py"), address])
    program.write_text(f'#!/bin/sh\nexec {client} "$@"\n')
    program.chmod(0o700)
    # Requests wait in the socket's queue while the server imports.
    listener = socket.create_server(address, family=socket.AF_UNIX)
    with listener, (folder / "server.log").open("w") as log:
        server = subprocess.Popen(
            [_PYTHON, _HERE / "server.py", str(listener.fileno()), program],
            env=_ENVIRONMENT,
            cwd=folder,
            stdin=subprocess.PIPE,  # It ends when this closes, even if the tests are killed.
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.communicate)
    return str(program)
