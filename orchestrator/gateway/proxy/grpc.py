"""Refuses gRPC calls in gRPC's own terms. A client would retry a closed connection for minutes."""

import asyncio
from urllib.parse import quote

_PREFACE, _FRAME_HEAD = 24, 9  # lengths in bytes
_HEADERS, _SETTINGS = 1, 4  # kinds of HTTP/2 frame
_ACKNOWLEDGED, _ENDS_HEADERS_AND_STREAM = 1, 5
_FAILED_PRECONDITION = "9"
_MESSAGE = quote("The run's proxy cannot meter gRPC. Use the client's REST transport.", safe=" '")


class RefusingConnection(asyncio.Protocol):
    """An HTTP/2 connection on which every call fails at once."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._received = b""
        self._next_frame = _PREFACE
        transport.write(_frame(_SETTINGS, 0, bytes(4)))

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= self._next_frame + _FRAME_HEAD:
            head = self._received[self._next_frame :][:_FRAME_HEAD]
            self._next_frame += _FRAME_HEAD + int.from_bytes(head[:3])
            kind, flags, stream = head[3], head[4], head[5:]
            if kind == _SETTINGS and not flags:
                self._transport.write(_frame(_SETTINGS, _ACKNOWLEDGED, stream))
            elif kind == _HEADERS:
                self._transport.write(_frame(_HEADERS, _ENDS_HEADERS_AND_STREAM, stream, _status()))


def _frame(kind: int, flags: int, stream: bytes, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream + payload


def _status() -> bytes:
    """The headers of a failed call, as HPACK's literals. Each text is under 127 bytes."""
    headers = {
        ":status": "200",
        "content-type": "application/grpc",
        "grpc-status": _FAILED_PRECONDITION,
        "grpc-message": _MESSAGE,
    }
    block = ""
    for name, value in headers.items():
        block += f"\0{chr(len(name))}{name}{chr(len(value))}{value}"
    return block.encode()
