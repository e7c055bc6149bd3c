"""What a gRPC server costs: the probe player against servers that only send a fixed answer.

    PROBE_PYTHON=.peer/bin/python python benchmarks/transport.py ../shared/tools/probe.x86_64

Needs the `test` extra. All servers listen on loopback.
"""

import asyncio
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import h2.config
import h2.connection
import h2.events
import numpy as np

from tiltyard.core.steps import Actions
from tiltyard.envs.unity.server import Server
from tiltyard.wire import replies

PORT, WARM_UP, EXCHANGES, RUNS = 15205, 100, 4000, 5
STEP = replies.step({"Ball?team=0": Actions(np.zeros((12, 2), "f"), np.zeros((12, 0), "i"))})


class Script:
    """The answers in order, and the time from one to the next."""

    def __init__(self) -> None:
        opening = [replies.welcome(1, 1), replies.reset(b"")]
        self._answers = iter([*opening, *[STEP] * (WARM_UP + EXCHANGES), replies.goodbye()])
        self._times: list[float] = []

    def answer(self, *_: object) -> bytes:
        self._times.append(time.perf_counter())
        return next(self._answers)

    def microseconds(self) -> float:
        return (self._times[-1] - self._times[-1 - EXCHANGES]) / EXCHANGES * 1e6


def launch() -> subprocess.Popen:
    return subprocess.Popen([sys.argv[1], "--mlagents-port", str(PORT)], stderr=subprocess.DEVNULL)


def handlers(function) -> list:
    methods = {"Exchange": grpc.unary_unary_rpc_method_handler(function)}
    service = "communicator_objects.UnityToExternalProto"
    return [grpc.method_handlers_generic_handler(service, methods)]


def tiltyard(script: Script) -> None:
    server = Server(None)
    server.listen(PORT)
    player = launch()
    while player.poll() is None:
        for call in server.poll(0.1):
            server.answer(call, script.answer())
    server.close()


def grpcio(script: Script) -> None:
    server = grpc.server(ThreadPoolExecutor(2), handlers(script.answer))
    server.add_insecure_port(f"127.0.0.1:{PORT}")
    server.start()
    launch().wait()
    server.stop(0).wait()


def grpcio_asyncio(script: Script) -> None:
    async def answer(*_: object) -> bytes:
        return script.answer()

    async def serve() -> None:
        server = grpc.aio.server(handlers=handlers(answer))
        server.add_insecure_port(f"127.0.0.1:{PORT}")
        await server.start()
        await asyncio.to_thread(launch().wait)
        await server.stop(0)

    asyncio.run(serve())


def h2_library(script: Script) -> None:
    with socket.create_server(("127.0.0.1", PORT)) as listener, launch():
        link, _ = listener.accept()
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        peer.initiate_connection()
        peer.increment_flow_control_window(2**30)
        with link:
            while data := link.recv(2**16):
                for event in peer.receive_data(data):
                    if isinstance(event, h2.events.StreamEnded):
                        stream, reply = event.stream_id, script.answer()
                        head = [(":status", "200"), ("content-type", "application/grpc")]
                        peer.send_headers(stream, head)
                        peer.send_data(stream, len(reply).to_bytes(5, "big") + reply)
                        peer.send_headers(stream, [("grpc-status", "0")], end_stream=True)
                link.sendall(peer.data_to_send())


if __name__ == "__main__":
    times = {serve: [] for serve in (tiltyard, grpcio, grpcio_asyncio, h2_library)}
    for _ in range(RUNS):
        for serve, results in times.items():
            serve(script := Script())
            results.append(script.microseconds())
    ours = statistics.median(times[tiltyard])
    for serve, results in times.items():
        median = statistics.median(results)
        print(f"| {serve.__name__} | {median:.0f} | {median / ours:.2f} |")
