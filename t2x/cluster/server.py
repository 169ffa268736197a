"""Runs the in-process TensorFlow server, and tells serving tasks when the job has ended."""

import contextlib
import errno
import math
import signal
import socket
import time
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from t2x.cluster.firewall import Firewall
from t2x.cluster.peers import Peers, is_listening
from t2x.cluster.roles import Role, Task
from t2x.errors import Interrupted, RunError, UsageError
from t2x.system.console import log
from t2x.system.subprocesses import CaughtSignal

_POLL_SECONDS = 0.2
_EVERY_HOST = "0.0.0.0/0"
# How long a task that is told to stop keeps serving a chief that is still running.
_SIGNAL_GRACE_SECONDS = 110.0


def start_server(
    role: Role, session_config: tf.compat.v1.ConfigProto, allowed_hosts: str
) -> tf.distribute.Server:
    """Starts this task's server, which lasts as long as the process."""
    port, extra = role.me.host_and_port[1], allowed_hosts.replace(",", " ").split()
    firewall = Firewall(role, extra)
    try:
        socket.create_server(("", port)).close()
        # This opens the port, but serves no request until it is started.
        server = tf.distribute.Server(
            role.addresses(), role.me.job, role.me.index, "grpc", session_config, start=False
        )
    except (OSError, tf.errors.OpError) as error:
        cause = "it is in use" if getattr(error, "errno", None) == errno.EADDRINUSE else error
        raise UsageError(
            f"{role.me} cannot listen on port {port}: {cause}. Stop what holds it, or use another."
        ) from error
    try:
        firewall.protect()
    except OSError as error:
        if _EVERY_HOST not in extra:
            raise UsageError(
                f"t2x cannot filter the port of {role.me} here ({error}), and whoever reaches"
                " TensorFlow's server can run code on it. If a firewall of yours protects the port,"
                f" add --allowed_hosts={_EVERY_HOST}."
            ) from error
        log.info(f"Serving as {role.me}, open to every host, as --allowed_hosts permits.")
    else:
        others = ", and anyone on --allowed_hosts" * bool(extra)
        log.info(f"Serving as {role.me}. Only your own processes on its hosts can connect{others}.")
    server.start()
    return server


def serve(
    server: tf.distribute.Server, role: Role, timeout: float, is_over: Callable[[], bool]
) -> None:
    """Serves until the chief sends the job status or `is_over` returns True.

    A scheduler signals every task at once, so after SIGTERM it serves until the chief has saved.

    Raises:
        Interrupted: If it was sent SIGTERM.
        RunError: If the chief failed, or was reached once and is then unreachable for `timeout`.
    """
    chief, contacted = Peers([role.chief], timeout), False
    deadline = math.inf
    with (
        CaughtSignal([signal.SIGTERM]) as caught,
        _job_status_queue(server.target, role.me) as (session, queue),
    ):
        queue_size, dequeue = queue.size(), queue.dequeue()
        while not session.run(queue_size):
            if is_over():
                return
            if caught.number:
                deadline = min(deadline, time.monotonic() + _SIGNAL_GRACE_SECONDS)
                if role.is_chief or not is_listening(role.chief) or time.monotonic() > deadline:
                    raise Interrupted(128 + caught.number)
            contacted = contacted or (not role.is_chief and is_listening(role.chief))
            if contacted:
                chief.check()
            time.sleep(_POLL_SECONDS)
        failure = session.run(dequeue).decode()
    time.sleep(_POLL_SECONDS)  # Lets the chief's call return.
    if failure:
        raise RunError(f"The chief failed: {failure}")
    log.info("The job is done.")


def send_job_status(tasks: Sequence[Task], failure: str, patience: float) -> None:
    """Tells serving tasks that the job has ended.

    Args:
        tasks: The tasks to tell.
        failure: Why the job failed, or an empty string if it succeeded.
        patience: How many seconds to wait, in all, for unreachable tasks before skipping them.
    """
    deadline = time.monotonic() + patience
    for task in tasks:
        while not (reachable := is_listening(task)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if reachable:
            with (
                contextlib.suppress(tf.errors.OpError),
                _job_status_queue(f"grpc://{task.address}", task) as (session, queue),
            ):
                session.run(queue.enqueue(failure))


@contextlib.contextmanager
def _job_status_queue(
    target: str, task: Task
) -> Iterator[tuple[tf.compat.v1.Session, tf.queue.FIFOQueue]]:
    """Yields a session on `task` and the queue there that receives the job status.

    A queue is used because a ps task may be started without a run directory to read the status
    from.
    """
    config = tf.compat.v1.ConfigProto(device_filters=[task.device], operation_timeout_in_ms=10_000)
    with tf.Graph().as_default(), tf.device(f"{task.device}/cpu:0"):
        # Tasks find the queue by its shared name, which must therefore stay the same in every release.
        queue = tf.queue.FIFOQueue(8, tf.string, [[]], shared_name="t2x_verdict")
        with tf.compat.v1.Session(target, config=config) as session:
            yield session, queue
