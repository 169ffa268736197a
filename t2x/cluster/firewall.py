"""Limits TensorFlow's server, which listens on every interface, to the owner of its job.

A socket filter lets only the cluster's hosts connect, and drops all data. A thread then finds out
whose each new connection is, and removes the filter from those of the owner. No byte reaches the
server before that, and a decision is about one connection, so it cannot pass to a later one.
"""

import contextlib
import dataclasses
import ipaddress
import os
import select
import socket
import stat
import threading
import time
from collections.abc import Collection, Iterator, Sequence

from t2x.cluster import socket_filter
from t2x.cluster.owners import SECRET_VARIABLE, End, Vouching, local_users
from t2x.cluster.roles import Role
from t2x.cluster.socket_filter import Network
from t2x.errors import UsageError
from t2x.system.console import log

_LOOPBACK = ("127.0.0.0/8", "::1")
_POLL_SECONDS, _REFRESH_SECONDS, _PATIENCE_SECONDS = 0.05, 2.0, 5.0
_NAMES_IN_A_REFRESH = 8


@dataclasses.dataclass(frozen=True)
class _Waiting:
    """A connection whose data is still dropped."""

    client: End
    question: bytes
    since: float


class Firewall:
    """Admits this user on the hosts of a cluster, and every user on the `trusted` hosts but this one.

    Each of those is a name, an address or a CIDR range.

    Raises:
        UsageError: If a range is not valid.
    """

    def __init__(self, role: Role, trusted: Sequence[str]) -> None:
        self._role, self._trusted, self._port = role, trusted, role.me.host_and_port[1]
        self._networks: dict[str, set[Network]] = {}
        self._names: list[str] = []
        for host in dict.fromkeys([*_LOOPBACK, *(task.host for task in role.tasks), *trusted]):
            try:
                self._networks[host] = {ipaddress.ip_network(host, strict=False)}
            except ValueError as error:
                if "/" in host:
                    raise UsageError(f"--allowed_hosts: {error}. Write 10.0.0.0/8.") from None
                self._names.append(host)
        self._waiting: dict[int, _Waiting] = {}
        self._settled: set[int] = set()  # The inodes of the sockets that need no more attention.
        self._reported: set[str] = set()

    def protect(self) -> None:
        """Guards this process's sockets on the task's port, for as long as the process lasts.

        Raises:
            OSError: If the system has no such filter.
        """
        self.look_up(self._names)
        # `socket.dup` would make the server's own socket block.
        self._listeners = [
            socket.socket(fileno=os.dup(each.fileno()))
            for _, each in self._sockets()
            if _is_listening(each)
        ]
        if not self._listeners:
            raise OSError("the server's socket was not found")
        self._vouching = Vouching(self._port)
        self._attach()
        # The connections that came before the filter are closed, whether accepted or still queued.
        for listener in self._listeners:
            while _is_readable(listener, 0):
                with contextlib.suppress(BlockingIOError, ConnectionError):
                    listener.accept()[0].close()
        time.sleep(0.05)
        for _, connection in self._sockets():
            if not _is_listening(connection):
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        for work in [self._watch, *([self._refresh] if self._names else [])]:
            threading.Thread(target=work, daemon=True, name="t2x-firewall").start()

    def look_up(self, names: Sequence[str]) -> bool:
        """Returns whether an address has changed. A name that is not found keeps its last ones."""
        before = dict(self._networks)
        for name in names:
            with contextlib.suppress(OSError, UnicodeError):
                found = {End.of(*info[4]).address for info in socket.getaddrinfo(name, None)}
                self._networks[name] = set(map(ipaddress.ip_network, found))
        return before != self._networks

    def names_due(self) -> list[str]:
        """Returns the names to look up again, because a restarted task may have a new address.

        Every task connects to the chief and the parameter servers, so those look up all names. The
        others take a few in turn, which keeps the load linear in the number of tasks.
        """
        if self._role.is_chief or self._role.me.job == "ps":
            return self._names
        unknown = [name for name in self._names if name not in self._networks]
        due = dict.fromkeys([*unknown[:_NAMES_IN_A_REFRESH], *self._names[:_NAMES_IN_A_REFRESH]])
        self._names = [*(name for name in self._names if name not in due), *due]
        hubs = {task.host for task in (self._role.chief, *self._role.of_job("ps"))}
        return [name for name in self._names if name in due or name in hubs]

    def _refresh(self) -> None:
        while True:
            time.sleep(_REFRESH_SECONDS)
            try:
                if self.look_up(self.names_due()):
                    self._attach()
            except OSError as error:
                log.warning(f"The server cannot admit a task's new address ({error}).")

    def _attach(self) -> None:
        for listener in self._listeners:
            socket_filter.allow_only_handshakes(listener, set().union(*self._networks.values()))

    def _watch(self) -> None:
        while True:
            _is_readable(self._vouching.socket, _POLL_SECONDS)
            with contextlib.suppress(OSError):  # Whatever was left undecided stays closed.
                self._decide_on_new_connections(self._vouching.receive())

    def _decide_on_new_connections(self, answers: Collection[bytes]) -> None:
        users, waiting = None, {}
        for inode, connection in self._sockets():
            with contextlib.suppress(OSError):  # The client has gone.
                if _is_listening(connection):
                    self._settled.add(inode)
                    continue
                ends = End.of(*connection.getpeername()), End.of(*connection.getsockname())
                new = _Waiting(ends[0], Vouching.question(*ends), time.monotonic())
                users = local_users() if users is None else users
                asked = self._waiting.get(inode, new)
                objection = self._objection(asked, users.get(ends), answers)
                if objection is None:
                    waiting[inode] = asked
                    continue
                self._settled.add(inode)
                if objection:
                    connection.shutdown(socket.SHUT_RDWR)
                    self._report(objection)
                else:
                    socket_filter.allow_data(connection)
        self._waiting = waiting

    def _objection(
        self, asked: _Waiting, user: int | None, answers: Collection[bytes]
    ) -> str | None:
        """Returns why a connection is refused, or "" if it is not, or None if that is not known yet."""
        client, is_late = asked.client, time.monotonic() - asked.since > _PATIENCE_SECONDS
        if user is not None:
            return "" if user == os.geteuid() else f"the user {user} of this host"
        if client.is_local:
            return "a socket of this host that has no owner" if is_late else None
        is_trusted = any(self._is_at(host, client) for host in self._trusted)
        if is_trusted or self._vouching.confirmation(asked.question) in answers:
            return ""
        if is_late:
            return (
                f"{client.address}, where no task confirmed that it is yours. If it is, let UDP reach"
                f" the tasks' ports and give all the same {SECRET_VARIABLE}, or trust all users"
                f" there with --allowed_hosts={client.address}"
            )
        tasks = [task for task in self._role.tasks if task.job != "evaluator"]
        ports = [task.host_and_port[1] for task in tasks if self._is_at(task.host, client)]
        self._vouching.ask(asked.question, (End(client.address, port) for port in ports))
        return None

    def _is_at(self, host: str, end: End) -> bool:
        return any(end.address in network for network in self._networks.get(host, ()))

    def _report(self, objection: str) -> None:
        if objection not in self._reported:
            self._reported.add(objection)
            log.warning(f"Refused a connection from {objection}.")

    def _sockets(self) -> Iterator[tuple[int, socket.socket]]:
        """Yields this process's unsettled TCP sockets on the port with their inodes, each until the next."""
        present = set()
        for number in map(int, os.listdir("/proc/self/fd")):
            try:
                status = os.fstat(number)
                present.add(status.st_ino)
                if not stat.S_ISSOCK(status.st_mode) or status.st_ino in self._settled:
                    continue
                found = socket.socket(fileno=(copy := os.dup(number)))
            except OSError:  # Another thread has closed it.
                continue
            with found:
                inode = os.fstat(copy).st_ino  # The number may have been used again meanwhile.
                is_tcp = found.family in (socket.AF_INET, socket.AF_INET6)
                if (
                    is_tcp
                    and found.type == socket.SOCK_STREAM
                    and found.getsockname()[1] == self._port
                ):
                    yield inode, found
                else:
                    self._settled.add(inode)
        self._settled &= present


def _is_readable(candidate: socket.socket, patience: float) -> bool:
    poll = select.poll()
    poll.register(candidate, select.POLLIN)
    return bool(poll.poll(1000 * patience))


def _is_listening(candidate: socket.socket) -> bool:
    return bool(candidate.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
