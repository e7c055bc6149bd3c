"""The sockets that games call. The training thread reads and writes them itself."""

import errno
import logging
import selectors
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from tiltyard.core.errors import GameError, PortInUseError
from tiltyard.envs import legacy, waiting
from tiltyard.wire import http2

log = logging.getLogger(__name__)

_LOOPBACK = ("127.0.0.1", "::1")  # games dial `localhost`, which can be either
_BACKGROUND_POLL_S = 0.25
_MAX_UNSENT = 2**24  # bytes, for a client that sends and never reads
_MAX_OTHER_CLIENTS = 32  # on one port, besides the game
_MAX_OTHER_BYTES = 2**20  # from one of those, while a game plays there


@dataclass(eq=False)
class Client:
    """One accepted connection."""

    port: int
    socket: socket.socket
    transport: legacy.Transport = field(default_factory=http2.Connection)
    has_sent: bool = False  # its first byte, which selects the transport; nothing is sent before
    open: bool = True
    blocked: bool = False  # its output waits for room in the socket
    playing: bool = False  # it has been taken for the port's game
    received: int = 0  # bytes, until then
    fault: str | None = None  # what it sent that it was dropped for


class Call(NamedTuple):
    """A request whose game waits until it is answered."""

    client: Client
    stream: int
    request: bytes


class Server:
    """Listens on any number of ports: at `host`, or without one on loopback."""

    def __init__(self, host: str | None) -> None:
        self._host = host and host.strip("[]")
        self._selector = waiting.Selector()
        self._buffer = memoryview(bytearray(2**18))
        self._calls: list[Call] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(
            target=self._keep_alive, name="tiltyard-server", daemon=True
        )
        self._thread.start()

    def listen(self, port: int) -> None:
        """Add a port. Raises `PortInUseError` if another program has it."""
        for name in [self._host] if self._host else _LOOPBACK:
            ipv6 = ":" in name
            try:
                listener = socket.create_server(
                    (name, port),
                    family=socket.AF_INET6 if ipv6 else socket.AF_INET,
                    dualstack_ipv6=name == "::" and socket.has_dualstack_ipv6(),
                )
            except (OSError, OverflowError) as error:
                if getattr(error, "errno", None) == errno.EADDRINUSE:
                    raise PortInUseError(
                        f"Port {port} is in use, probably by another training run. Stop that run, "
                        "or give players other ports with --base-port. (The Unity Editor always "
                        "uses port 5004.)"
                    ) from error
                if ipv6 and not self._host:
                    continue  # a machine without IPv6
                raise GameError(
                    f"Cannot listen on {name}, port {port}: {error}. Check --host and --base-port."
                ) from error
            listener.setblocking(False)
            with self._lock:
                self._selector.register(listener, selectors.EVENT_READ, port)

    def poll(self, timeout: float) -> list[Call]:
        """The calls that have arrived. It may return none before the time is up."""
        with self._lock:
            self._serve(0 if self._calls else timeout)
            calls = self._calls
            self._calls = []
        return calls

    def answer(self, call: Call, reply: bytes) -> None:
        """Send the reply to a call, unless its client has gone."""
        with self._lock:
            if call.client.open:
                call.client.transport.reply(call.stream, reply)
                self._write(call.client)

    def hang_up(self, port: int) -> None:
        """Drop this port's clients and their calls, and go on listening."""
        with self._lock:
            for client in self._clients(port):
                self._drop(client)
            self._calls = [call for call in self._calls if call.client.port != port]

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            _close(key.fileobj)
        self._selector.close()

    def _keep_alive(self) -> None:
        """Accept connections and answer pings while the training thread is busy learning."""
        while not self._closed.wait(_BACKGROUND_POLL_S):
            if self._lock.acquire(blocking=False):
                try:
                    if self._selector.get_map():
                        self._serve(0)
                finally:
                    self._lock.release()

    def _serve(self, timeout: float) -> None:
        for key, events in self._selector.select(timeout):
            client = key.data
            if isinstance(client, Client):
                if client.open and events & selectors.EVENT_READ:
                    self._read(client)
            else:
                assert isinstance(key.fileobj, socket.socket)
                client = self._accept(key.fileobj, key.data)
            if client and client.open and client.has_sent and client.transport.output:
                self._write(client)

    def _accept(self, listener: socket.socket, port: int) -> Client | None:
        try:
            connection, _ = listener.accept()
            connection.setblocking(False)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError:  # it has already gone again
            return None
        others = [each for each in self._clients(port) if not each.playing]
        for oldest in others[:-_MAX_OTHER_CLIENTS]:
            self._drop(oldest)
        client = Client(port, connection)
        self._selector.register(connection, selectors.EVENT_READ, client)
        return client

    def _read(self, client: Client) -> None:
        try:
            size = client.socket.recv_into(self._buffer)
            if not size:
                raise ConnectionResetError("closed by the client")
            if not client.has_sent:
                client.transport = legacy.old_transport(bytes(self._buffer[:1])) or client.transport
            client.has_sent = True
            if not client.playing:
                self._limit_input(client, size)
            for stream, request in client.transport.receive(self._buffer[:size]):
                self._calls.append(Call(client, stream, request))
        except BlockingIOError:
            pass
        except (OSError, http2.ProtocolError) as error:
            level = logging.WARNING if isinstance(error, http2.TooLargeError) else logging.DEBUG
            log.log(level, "Dropped a connection to port %d: %s.", client.port, error)
            if isinstance(error, http2.ProtocolError):
                client.fault = f"what cannot be accepted ({error})"
            self._drop(client)

    def _limit_input(self, client: Client, size: int) -> None:
        client.received += size
        too_much = client.received > _MAX_OTHER_BYTES
        if too_much and any(other.playing for other in self._clients(client.port)):
            raise http2.ProtocolError("it is not the game, and keeps sending")

    def _clients(self, port: int) -> list[Client]:
        """Oldest first."""
        known = [key.data for key in self._selector.get_map().values()]
        return [each for each in known if isinstance(each, Client) and each.port == port]

    def _write(self, client: Client) -> None:
        output = client.transport.output
        try:
            del output[: client.socket.send(output)]
        except BlockingIOError:
            pass
        except OSError:
            self._drop(client)
            return
        if len(output) > _MAX_UNSENT:
            self._drop(client)
        elif client.blocked != bool(output):
            client.blocked = bool(output)
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if output else 0)
            self._selector.modify(client.socket, events, client)

    def _drop(self, client: Client) -> None:
        client.open = False
        self._selector.unregister(client.socket)
        _close(client.socket)


def _close(end: socket.socket) -> None:
    """A forked process has a copy of each socket, which would keep it open without the shutdown."""
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
