"""The sockets that games call. The training thread reads and writes them itself."""

import errno
import logging
import selectors
import socket
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

from tiltyard.core.errors import GameError, PortInUseError
from tiltyard.envs import waiting
from tiltyard.wire import http2
from tiltyard.wire.legacy import api2

log = logging.getLogger(__name__)

_LOOPBACK = ("127.0.0.1", "::1")  # games dial `localhost`, which can be either
_TEND_S = 0.25
_MOST_UNSENT = 2**24  # bytes, for a client that sends and never reads
_MOST_STRANGERS, _MOST_OF_A_STRANGER = 32, 2**20  # on a port; bytes, while a game plays there


@dataclass(eq=False)
class Client:
    port: int
    socket: socket.socket
    protocol: http2.Connection | api2.Connection = field(default_factory=http2.Connection)
    heard: bool = False  # its first byte, which tells the protocol; nothing is sent before it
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
    """Listens on any number of ports."""

    def __init__(self, host: str | None) -> None:
        self._host = host and host.strip("[]")
        self._selector = waiting.Selector()
        self._buffer = memoryview(bytearray(2**18))
        self._calls: list[Call] = []
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._tender = threading.Thread(target=self._tend, name="tiltyard-server", daemon=True)
        self._tender.start()

    def listen(self, port: int) -> None:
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
            calls, self._calls = self._calls, []
        return calls

    def answer(self, call: Call, reply: bytes) -> None:
        with self._lock:
            if call.client.open:
                call.client.protocol.reply(call.stream, reply)
                self._write(call.client)

    def hang_up(self, port: int) -> None:
        """Drop this port's clients and their calls, and go on listening."""
        with self._lock:
            for client in self._clients(port):
                self._drop(client)
            self._calls = [call for call in self._calls if call.client.port != port]

    def close(self) -> None:
        self._closed.set()
        self._tender.join()
        for key in list(self._selector.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            key.fileobj.close()
        self._selector.close()

    def _tend(self) -> None:
        """Accept connections and answer pings while the training thread is busy learning."""
        while not self._closed.wait(_TEND_S):
            if self._lock.acquire(blocking=False):
                try:
                    if self._selector.get_map():
                        self._serve(0)
                finally:
                    self._lock.release()

    def _serve(self, timeout: float) -> None:
        for key, events in self._selector.select(timeout):
            if isinstance(client := key.data, Client):
                if client.open and events & selectors.EVENT_READ:
                    self._read(client)
            else:
                assert isinstance(key.fileobj, socket.socket)
                client = self._accept(key.fileobj, key.data)
            if client and client.open and client.heard and client.protocol.output:
                self._write(client)

    def _accept(self, listener: socket.socket, port: int) -> Client | None:
        try:
            connection, _ = listener.accept()
            connection.setblocking(False)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError:  # it has already gone again
            return None
        for oldest in [each for each in self._clients(port) if not each.playing][:-_MOST_STRANGERS]:
            self._drop(oldest)
        client = Client(port, connection)
        self._selector.register(connection, selectors.EVENT_READ, client)
        return client

    def _read(self, client: Client) -> None:
        try:
            if not (size := client.socket.recv_into(self._buffer)):
                raise ConnectionResetError("closed by the client")
            if not client.heard and self._buffer[:1] == api2.OPENING:
                client.protocol = api2.Connection()
            client.heard = True
            if not client.playing:
                self._ration(client, size)
            for stream, request in client.protocol.receive(self._buffer[:size]):
                self._calls.append(Call(client, stream, request))
        except BlockingIOError:
            pass
        except (OSError, http2.ProtocolError) as error:
            level = logging.WARNING if isinstance(error, http2.TooLargeError) else logging.DEBUG
            log.log(level, "Dropped a connection to port %d: %s.", client.port, error)
            if isinstance(error, http2.ProtocolError):
                client.fault = f"what cannot be accepted ({error})"
            self._drop(client)

    def _ration(self, client: Client, size: int) -> None:
        client.received += size
        others = self._clients(client.port) if client.received > _MOST_OF_A_STRANGER else []
        if any(other.playing for other in others):
            raise http2.ProtocolError("it is not the game, and keeps sending")

    def _clients(self, port: int) -> list[Client]:
        """Oldest first."""
        known = [key.data for key in self._selector.get_map().values()]
        return [each for each in known if isinstance(each, Client) and each.port == port]

    def _write(self, client: Client) -> None:
        output = client.protocol.output
        try:
            del output[: client.socket.send(output)]
        except BlockingIOError:
            pass
        except OSError:
            self._drop(client)
            return
        if len(output) > _MOST_UNSENT:
            self._drop(client)
        elif client.blocked != bool(output):
            client.blocked = bool(output)
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if output else 0)
            self._selector.modify(client.socket, events, client)

    def _drop(self, client: Client) -> None:
        client.open = False
        self._selector.unregister(client.socket)
        client.socket.close()
