"""Linux's socket filters, with which the kernel drops a TCP socket's packets. They need no privilege."""

import ctypes
import ipaddress
import socket
import struct
from collections.abc import Iterable
from typing import TypeAlias

Network: TypeAlias = ipaddress.IPv4Network | ipaddress.IPv6Network

_SO_ATTACH_FILTER, _SO_DETACH_FILTER = 26, 27
# The instructions of classic BPF.
_LOAD_WORD, _LOAD_BYTE, _LOAD_LENGTH_TO_X, _AND, _SHIFT_RIGHT = 0x20, 0x30, 0x81, 0x54, 0x74
_JUMP_IF_EQUAL, _JUMP_IF_X, _RETURN = 0x15, 0x1D, 0x06
# Where the IP header starts and holds the source address, and where TCP's holds its own length.
_IP_HEADER, _SOURCE_OFFSETS, _DATA_OFFSET = 0xFFF00000, {4: 12, 6: 8}, 12


def allow_only_handshakes(listener: socket.socket, networks: Iterable[Network]) -> None:
    """Lets `networks` connect, but send no data. Each accepted connection inherits the filter."""
    code = [
        _instruction(_LOAD_LENGTH_TO_X),
        _instruction(_LOAD_BYTE, _DATA_OFFSET),
        _instruction(_AND, 0xF0),
        _instruction(_SHIFT_RIGHT, 2),
        _instruction(_JUMP_IF_X, skip_if_true=1),
        _instruction(_RETURN, 0),
        *(part for each in networks for part in _accept(each)),
        _instruction(_RETURN, 0),
    ]
    program = ctypes.create_string_buffer(b"".join(code))
    header = struct.pack("HP", len(code), ctypes.addressof(program))
    listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, header)


def allow_data(connection: socket.socket) -> None:
    """Removes a connection's filter. TCP sends again what was dropped."""
    connection.setsockopt(socket.SOL_SOCKET, _SO_DETACH_FILTER, 0)


def _accept(network: Network) -> list[bytes]:
    """Returns instructions that accept a packet from `network`, and otherwise go on past their end."""
    words = f"!{network.max_prefixlen // 32}I"
    masks, values = (
        struct.unpack(words, a.packed) for a in (network.netmask, network.network_address)
    )
    start = _SOURCE_OFFSETS[network.version]
    tests = [(0, 0xF << 28, network.version << 28)]
    tests += [(start + 4 * n, *pair) for n, pair in enumerate(zip(masks, values, strict=True))]
    code = [_instruction(_RETURN, 0xFFFFFFFF)]
    for offset, mask, value in reversed(tests):
        load = [_instruction(_LOAD_WORD, _IP_HEADER + offset), _instruction(_AND, mask)]
        code = [*load, _instruction(_JUMP_IF_EQUAL, value, skip_if_false=len(code)), *code]
    return code


def _instruction(
    operation: int, operand: int = 0, skip_if_true: int = 0, skip_if_false: int = 0
) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)
