"""Finds out whether the other end of a TCP connection belongs to the job's owner.

On this host the kernel says so. For another host, a task there is asked over UDP, on the number of
its own port, and it asks its kernel.
"""

import contextlib
import hmac
import ipaddress
import os
import secrets
import socket
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeAlias

Address: TypeAlias = ipaddress.IPv4Address | ipaddress.IPv6Address

SECRET_VARIABLE = "T2X_CLUSTER_SECRET"
_ESTABLISHED = "01"
_NOBODYS = {
    socket.AF_INET: "203.0.113.77",
    socket.AF_INET6: "2001:db8::77",
}  # Kept for documentation.
# A nonce, and the address and the port of each end. An answer is a digest, which is shorter.
_QUESTION = struct.Struct("!16s16sH16sH")


class End(NamedTuple):
    """One end of a connection."""

    address: Address
    port: int

    @staticmethod
    def of(host: str | bytes, port: int, *_: object) -> "End":
        """Takes a socket's address. An IPv4 address is the same whether or not IPv6 carries it."""
        address = ipaddress.ip_address(host.partition("%")[0] if isinstance(host, str) else host)
        return End(getattr(address, "ipv4_mapped", None) or address, port)

    @property
    def as_ipv6(self) -> ipaddress.IPv6Address:
        """The address for a socket that takes both versions."""
        address = self.address
        return ipaddress.IPv6Address(f"::ffff:{address}" if address.version == 4 else address)

    @property
    def is_local(self) -> bool:
        """Whether the address is one of this host's."""
        family = socket.AF_INET if self.address.version == 4 else socket.AF_INET6
        # A host may be set to bind any address. The route to its own then still starts there.
        is_own = _can_bind(str(self.address), family) and not _can_bind(_NOBODYS[family], family)
        with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((str(self.address), self.port))  # This sends nothing.
            is_own |= End.of(*probe.getsockname()).address == self.address
        return is_own or self.address.is_loopback


def local_users() -> dict[tuple[End, End], int]:
    """Returns the user of each established TCP socket of this host, by its own end and the other."""
    users = {}
    for table in filter(Path.exists, map(Path, ["/proc/net/tcp", "/proc/net/tcp6"])):
        for row in table.read_text().splitlines()[1:]:
            _, own, other, state, _, _, _, user, _, inode, *_ = row.split()
            # A socket that its process has closed still sends its data, and may be listed as root's.
            if state == _ESTABLISHED and inode != "0":
                users[_parsed(own), _parsed(other)] = int(user)
    return users


class Vouching:
    """Asks the tasks on other hosts about their users' connections, and answers their questions.

    An answer is signed with any secret in T2X_CLUSTER_SECRET. Without one, whoever holds a task's
    port is believed.

    Attributes:
        socket: It is readable when `receive` has work.
    """

    def __init__(self, port: int) -> None:
        self._key = os.environ.get(SECRET_VARIABLE, "").encode()
        has_ipv6 = socket.has_dualstack_ipv6()
        self.socket = socket.socket(
            socket.AF_INET6 if has_ipv6 else socket.AF_INET, socket.SOCK_DGRAM
        )
        if has_ipv6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        self.socket.bind(("", port))
        self.socket.setblocking(False)

    @staticmethod
    def question(client: End, server: End) -> bytes:
        """Returns a new question about a connection, which no earlier answer fits."""
        ends = [part for end in (client, server) for part in (end.as_ipv6.packed, end.port)]
        return _QUESTION.pack(secrets.token_bytes(16), *ends)

    def ask(self, question: bytes, tasks: Iterable[End]) -> None:
        """Sends a question to some tasks. It may be lost, so ask until there is an answer."""
        for task in tasks:
            host = task.as_ipv6 if self.socket.family == socket.AF_INET6 else task.address
            with contextlib.suppress(OSError):
                self.socket.sendto(question, (str(host), task.port))

    def receive(self) -> set[bytes]:
        """Confirms the connections of this user that were asked about. Returns the answers that came."""
        answers, users = set(), None
        with contextlib.suppress(OSError):  # No more messages are waiting.
            for _ in range(1000):
                message, sender = self.socket.recvfrom(_QUESTION.size + 1)
                if len(message) != _QUESTION.size:
                    answers.add(message)
                    continue
                _, *ends = _QUESTION.unpack(message)
                users = local_users() if users is None else users
                if users.get((End.of(*ends[:2]), End.of(*ends[2:]))) == os.geteuid():
                    self.socket.sendto(self.confirmation(message), sender)
        return answers

    def confirmation(self, question: bytes) -> bytes:
        """Returns the answer that says yes. Only those who were sent the question can know it."""
        return hmac.digest(self._key, question, "sha256")


def _can_bind(address: str, family: int) -> bool:
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((address, 0))
        return True
    return False


def _parsed(end: str) -> End:
    """Reads an end as /proc writes it, in words that have the machine's byte order."""
    address, port = end.split(":")
    words = [int(address[start : start + 8], 16) for start in range(0, len(address), 8)]
    return End.of(struct.pack(f"={len(words)}I", *words), int(port, 16))
