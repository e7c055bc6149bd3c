"""The gRPC server that a game calls. It only carries bytes, to and from the training thread."""

import errno
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import grpc

from tiltyard.core.errors import GameError
from tiltyard.wire import messages, replies

_LOOPBACK = ("127.0.0.1", "::1")  # games dial `localhost`, which can be either
_OPTIONS = [
    ("grpc.max_receive_message_length", 2**31 - 1),  # all that protobuf can hold
    ("grpc.so_reuseport", 0),  # or two trainers would share one port's games
    ("grpc.http2.bdp_probe", 0),  # no pings between steps...
    ("grpc.http2.lookahead_bytes", 2**26),  # ...and a window for large steps without them
]


class Call:
    """A request whose game waits until `answer` is called."""

    __slots__ = ("_reply", "_taken", "request", "server")

    def __init__(self, server: "Server", request: bytes) -> None:
        self.server, self.request = server, request
        self._reply: SimpleQueue[bytes] = SimpleQueue()
        self._taken = threading.Lock()
        self._taken.acquire()

    def answer(self, reply: bytes) -> None:
        """Returns once gRPC's thread has the reply.

        Otherwise that thread would wait for the interpreter lock, and the game with it, while the
        caller does its bookkeeping.
        """
        self._reply.put(reply)
        self._taken.acquire(timeout=1)

    def wait(self) -> bytes:
        reply = self._reply.get()
        self._taken.release()
        return reply


class Server:
    """Listens on one port, and puts each call into `inbox`."""

    def __init__(self, host: str | None, port: int, inbox: SimpleQueue[Call]) -> None:
        self._inbox = inbox
        self._waiting: set[Call] = set()
        self._lock = threading.Lock()
        self._dismissing = False
        self.dismissed = threading.Event()  # a game has been told to stop

        addresses = _free_addresses(host, port)
        handler: grpc.RpcMethodHandler[bytes, bytes]
        handler = grpc.unary_unary_rpc_method_handler(self._exchange)
        service = grpc.method_handlers_generic_handler(messages.SERVICE, {messages.METHOD: handler})
        self._threads = ThreadPoolExecutor(2, f"tiltyard-port-{port}")
        self._server = grpc.server(self._threads, [service], options=_OPTIONS)
        try:
            for address in addresses:
                self._server.add_insecure_port(address)
        except RuntimeError as error:  # taken since it was checked
            raise _busy(port) from error
        self._server.start()

    def dismiss(self) -> None:
        """Answer all calls, now and from now on, with the order to stop."""
        with self._lock:
            self._dismissing = True
            waiting = list(self._waiting)
        for call in waiting:
            call.answer(replies.goodbye())
            self.dismissed.set()

    def close(self) -> None:
        self.dismiss()
        self._server.stop(grace=1).wait()
        self._threads.shutdown()

    def _exchange(self, request: bytes, _context: grpc.ServicerContext) -> bytes:
        call = Call(self, request)
        with self._lock:
            if self._dismissing:
                self.dismissed.set()
                return replies.goodbye()
            self._waiting.add(call)
        self._inbox.put(call)
        try:
            return call.wait()
        finally:
            with self._lock:
                self._waiting.discard(call)


def _free_addresses(host: str | None, port: int) -> list[str]:
    """Try each address first, because gRPC does not say why it cannot listen."""
    addresses = []
    for name in (host.strip("[]"),) if host else _LOOPBACK:
        ipv6 = ":" in name
        try:
            with socket.socket(socket.AF_INET6 if ipv6 else socket.AF_INET) as trial:
                if os.name == "posix":  # on Windows this option would take a port that is in use
                    trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind((name, port))
        except (OSError, OverflowError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise _busy(port) from error
            if ipv6 and not host:
                continue  # a machine without IPv6
            raise GameError(
                f"Cannot listen on {name}, port {port}: {error}. Check --host and --base-port."
            ) from error
        addresses.append(f"[{name}]:{port}" if ipv6 else f"{name}:{port}")
    return addresses


def _busy(port: int) -> GameError:
    return GameError(
        f"Port {port} is in use, probably by another training run. Stop that run, or give "
        "players other ports with --base-port. (The Unity Editor always uses port 5004.)"
    )
