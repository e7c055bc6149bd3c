"""The server's side of gRPC, for a service with one unary method. The caller owns the socket.

A game waits for each answer, and grpcio passes every call between several threads, which costs
more than choosing the actions does (see docs/architecture.md). This is the part of HTTP/2
(RFC 9113) that such a service needs. As there is one method, request headers say nothing new and
are skipped, which leaves header compression out altogether.
"""

import struct
from dataclasses import dataclass, field

from tiltyard.core.limits import MESSAGE_BYTES

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_FRAME = struct.Struct(">II")  # after one byte: length (low 16 bits), type, flags; stream
_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _PING, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
_END_STREAM, _ACK, _END_HEADERS, _PADDED = 1, 1, 4, 8
_INITIAL_WINDOW_SIZE = 4
_HEAD_BYTES, _PREFIX_BYTES = 9, 5  # of a frame, and of a gRPC message
_FRAME_LIMIT, _DEFAULT_WINDOW = 16384, 65535  # what both sides may assume
_WINDOW = MESSAGE_BYTES + 2**20  # the server's: no message within the limit has to wait
_MAX_STREAMS = 16

# HPACK literals that leave the dynamic table alone. The first block sets its size to zero, which
# suits whatever size the client asks for.
_NO_TABLE = b"\x20"
_RESPONSE = b"\x88" + b"\x0f\x10\x10application/grpc"  # :status 200, content-type
_TRAILERS = b"\x00\x0bgrpc-status\x010"


class ProtocolError(Exception):
    """The peer is no gRPC client, and its connection should be closed."""


class TooLargeError(ProtocolError):
    """The peer announced a message that is larger than `MESSAGE_BYTES`."""


@dataclass(slots=True)
class _Stream:
    """One call, from its first frame until its reply has been sent."""

    request: bytearray = field(default_factory=bytearray)
    unsent: memoryview | None = None  # of the reply, once there is one
    credit: int = 0  # its window, less the client's initial window


class Connection:
    """One client's connection. Give its bytes to `receive`, and answer requests with `reply`."""

    def __init__(self) -> None:
        self.output = bytearray()  # the caller sends this, and deletes what it has sent
        self._input = bytearray()
        self._greeted = False
        self._streams: dict[int, _Stream] = {}
        self._window = self._initial_window = _DEFAULT_WINDOW  # the client's flow control
        self._consumed = 0
        self._table_update = _NO_TABLE
        self._frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SIZE, _WINDOW))
        self._frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _WINDOW - _DEFAULT_WINDOW))

    def receive(self, data: bytes | memoryview) -> list[tuple[int, bytes]]:
        """Add bytes from the client. Return the stream and the bytes of each complete request."""
        buffer = self._input
        buffer += data
        at = 0
        if not self._greeted:
            if not _PREFACE.startswith(buffer[: len(_PREFACE)]):
                raise ProtocolError("not HTTP/2")
            if len(buffer) < len(_PREFACE):
                return []
            self._greeted = True
            at = len(_PREFACE)
        requests = []
        while len(buffer) - at >= _HEAD_BYTES:
            word, stream = _FRAME.unpack_from(buffer, at + 1)
            size, kind, flags = word >> 16, word >> 8 & 255, word & 255
            stream &= 2**31 - 1
            if buffer[at] or size > _FRAME_LIMIT:
                raise ProtocolError("a frame is too long")
            end = at + _HEAD_BYTES + size
            if end > len(buffer):
                break
            payload = buffer[end - size : end]
            at = end
            if kind != _DATA:
                self._control(kind, flags, stream, payload)
                continue
            request = self._data(flags, stream, payload)
            if request is not None:
                requests.append((stream, request))
        del buffer[:at]
        return requests

    def reply(self, stream: int, message: bytes) -> None:
        """Add the answer to a request to `output`."""
        if state := self._streams.get(stream):  # unless the client has cancelled the call
            self._frame(_HEADERS, _END_HEADERS, stream, self._table_update + _RESPONSE)
            self._table_update = b""
            state.unsent = memoryview(struct.pack(">BI", 0, len(message)) + message)
            self._send_replies()

    def _data(self, flags: int, stream: int, payload: bytearray) -> bytes | None:
        """Handle a DATA frame. Return the request if this frame completes it."""
        self._consumed += len(payload)
        if self._consumed > 2**20:
            self._frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", self._consumed))
            self._consumed = 0
        if stream not in self._streams:
            return None
        if flags & _PADDED:
            if not payload or payload[0] >= len(payload):
                raise ProtocolError("more padding than data")
            payload = payload[1 : len(payload) - payload[0]]
        request = self._streams[stream].request
        request += payload
        if len(request) < _PREFIX_BYTES and not flags & _END_STREAM:
            return None
        size = int.from_bytes(request[1:_PREFIX_BYTES], "big")
        if size > MESSAGE_BYTES:
            raise TooLargeError(f"a message of {size:,} bytes; the limit is {MESSAGE_BYTES:,}")
        missing = _PREFIX_BYTES + size - len(request)
        if missing < 0 or (flags & _END_STREAM and (missing or request[0])):
            raise ProtocolError("a call must hold one uncompressed message")
        if not flags & _END_STREAM:
            return None
        self._streams[stream].request = bytearray()
        return bytes(memoryview(request)[_PREFIX_BYTES:])

    def _control(self, kind: int, flags: int, stream: int, payload: bytearray) -> None:
        """Handle any frame but DATA. The kinds that are not named here need no action."""
        if kind == _HEADERS:
            if flags & _END_STREAM or len(self._streams) >= _MAX_STREAMS:
                raise ProtocolError("not a unary call, or too many at once")
            self._streams[stream] = _Stream()
        elif kind == _WINDOW_UPDATE:
            increment = int.from_bytes(payload, "big") & 2**31 - 1
            if stream == 0:
                self._window += increment
            elif stream in self._streams:
                self._streams[stream].credit += increment
            self._send_replies()
        elif kind == _PING and not flags & _ACK:
            self._frame(_PING, _ACK, 0, payload)
        elif kind == _SETTINGS and not flags & _ACK:
            if len(payload) % 6:
                raise ProtocolError("settings are cut short")
            settings = dict(struct.iter_unpack(">HI", payload))
            self._initial_window = settings.get(_INITIAL_WINDOW_SIZE, self._initial_window)
            self._frame(_SETTINGS, _ACK, 0, b"")
            self._send_replies()
        elif kind == _RST_STREAM:
            self._streams.pop(stream, None)

    def _send_replies(self) -> None:
        """Send as much of each reply as the client's flow-control windows allow."""
        for stream, state in list(self._streams.items()):
            while state.unsent:
                room = min(self._window, self._initial_window + state.credit, _FRAME_LIMIT)
                if room <= 0:
                    break
                part, state.unsent = state.unsent[:room], state.unsent[room:]
                self._window -= len(part)
                state.credit -= len(part)
                self._frame(_DATA, 0, stream, part)
                if not state.unsent:
                    self._frame(_HEADERS, _END_HEADERS | _END_STREAM, stream, _TRAILERS)
                    del self._streams[stream]

    def _frame(
        self, kind: int, flags: int, stream: int, payload: bytes | bytearray | memoryview
    ) -> None:
        self.output += b"\0" + _FRAME.pack(len(payload) << 16 | kind << 8 | flags, stream)
        self.output += payload
