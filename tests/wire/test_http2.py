"""Our gRPC server against independent clients: the strict `h2` library, and grpcio."""

import hashlib
import os
import socket
import subprocess
import sys

import grpc
import h2.connection
import h2.events
import pytest
from h2.settings import SettingCodes
from hypothesis import given, settings
from hypothesis import strategies as st

from tiltyard.envs.unity.server import Server
from tiltyard.wire import http2

from support import SUPPORT

HEADERS = [(":method", "POST"), (":scheme", "http"), (":authority", "x"), (":path", "/S/Exchange")]


def prefixed(message):
    return b"\0" + len(message).to_bytes(4, "big") + message


class Pair:
    """A client and our server, joined by a wire that delivers `piece` bytes at a time."""

    def __init__(self, piece=2**20, settings=None):
        self.client, self.server = h2.connection.H2Connection(), http2.Connection()
        self.piece, self.requests, self.events = piece, [], []
        self.client.initiate_connection()
        self.client.update_settings(settings or {})
        self.flush()

    def flush(self):
        while (data := self.client.data_to_send()) or self.server.output:
            for at in range(0, len(data), self.piece):
                self.requests += self.server.receive(data[at : at + self.piece])
            events = self.client.receive_data(bytes(self.server.output))
            self.server.output.clear()
            self.events += events
            for event in events:
                if isinstance(event, h2.events.DataReceived) and event.data:
                    self.client.increment_flow_control_window(len(event.data))
                    if not self.client.streams[event.stream_id].closed:
                        self.client.increment_flow_control_window(len(event.data), event.stream_id)

    def send(self, body, padding=None, extra=()):
        stream = self.client.get_next_available_stream_id()
        self.client.send_headers(stream, [*HEADERS, *extra])
        for at in range(0, len(body), 9000):
            self.client.send_data(stream, body[at : at + 9000], pad_length=padding)
        self.client.end_stream(stream)
        self.flush()
        return stream

    def of_kind(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


@settings(max_examples=25)
@given(
    sizes=st.lists(
        st.tuples(st.integers(0, 70_000), st.integers(0, 150_000)), min_size=1, max_size=3
    ),
    piece=st.sampled_from([7, 1000, 2**20]),
    padding=st.none() | st.integers(0, 255),
    window=st.sampled_from([300, 65535, 2**22]),
    table=st.sampled_from([0, 4096]),
    long_header=st.booleans(),
    random=st.randoms(use_true_random=True),
)
def test_calls_survive_any_framing(sizes, piece, padding, window, table, long_header, random):
    wishes = {SettingCodes.INITIAL_WINDOW_SIZE: window, SettingCodes.HEADER_TABLE_SIZE: table}
    pair = Pair(piece, wishes)
    for asked, answered in sizes:
        request, reply = random.randbytes(asked), random.randbytes(answered)
        pair.requests, pair.events = [], []
        stream = pair.send(prefixed(request), padding, [("x", "~" * 20_000)] * long_header)
        assert pair.requests == [(stream, request)]
        pair.server.reply(stream, reply)
        pair.flush()
        assert b"".join(e.data for e in pair.of_kind(h2.events.DataReceived)) == prefixed(reply)
        (head,), (tail,) = map(
            pair.of_kind, (h2.events.ResponseReceived, h2.events.TrailersReceived)
        )
        assert head.headers == [(b":status", b"200"), (b"content-type", b"application/grpc")]
        assert tail.headers == [(b"grpc-status", b"0")]
        assert tail.stream_ended


def test_the_window_is_given_back_so_that_a_connection_never_runs_dry():
    pair = Pair()
    full = pair.client.outbound_flow_control_window
    for _ in range(5):
        pair.send(prefixed(bytes(2**20)))
    assert pair.client.outbound_flow_control_window > full - 2**20 - 9000


def test_pings_are_answered_and_a_cancelled_call_is_not():
    pair = Pair()
    stream = pair.send(prefixed(b"x"))
    pair.client.reset_stream(stream)
    pair.client.ping(b"12345678")
    pair.flush()
    pair.server.reply(stream, b"late")
    assert not pair.server.output
    assert [e.ping_data for e in pair.of_kind(h2.events.PingAckReceived)] == [b"12345678"]


@pytest.mark.parametrize(
    "body", [b"", b"\0\0\0\0\2x", prefixed(b"x") * 2, b"\1\0\0\0\1x", b"\0\x7f\0\0\0"]
)
def test_anything_but_one_plain_message_within_the_limit_is_refused(body):
    with pytest.raises(http2.ProtocolError):
        Pair().send(body)


@given(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 15), st.integers(0, 2), st.binary())))
def test_random_frames_cause_nothing_worse_than_a_refusal(frames):
    server = Pair().server
    try:
        for kind, flags, stream, payload in frames:
            head = len(payload).to_bytes(3, "big") + bytes([kind, flags, 0, 0, 0, stream])
            for asked, _ in server.receive(head + payload):
                server.reply(asked, b"ok")
    except http2.ProtocolError:
        return
    assert server.receive(b"\0\0\x08\6\0\0\0\0\0" + b"12345678") == []
    assert server.output.endswith(b"\0\0\x08\6\1\0\0\0\0" + b"12345678")


OTHERS = [
    pytest.param(name, marks=pytest.mark.peer) for name in ("PROBE_PYTHON", "OLD_GRPC_PYTHON")
]


@pytest.mark.parametrize("variable", [None, *OTHERS])
def test_grpcs_own_client_exchanges_small_and_large_messages(variable, port):
    """CI also runs it with grpcio 1.48 (mlagents' own) and 1.14, from 2018."""
    python = os.environ.get(variable) if variable else sys.executable
    if not python:
        pytest.skip(f"{variable} does not name a Python with another grpcio (.ci/run installs one)")
    server = Server(None)
    server.listen(port)
    with socket.create_connection(("127.0.0.1", port)) as browser:
        browser.sendall(b"GET / HTTP/1.1\r\n\r\n")
        script = SUPPORT / "echo_client.py"
        client, answered = subprocess.Popen([python, script, str(port)]), 0
        while client.poll() is None:
            for call in server.poll(0.05):
                size = int.from_bytes(call.request[:4], "big")
                server.answer(call, hashlib.sha256(call.request).digest() * (size // 32))
                answered += 1
    server.close()
    assert (client.returncode, answered) == (0, 2004)


def test_a_client_can_connect_while_nobody_polls(port):
    server = Server(None)
    server.listen(port)
    with grpc.insecure_channel(f"localhost:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        ready = grpc.channel_ready_future(channel)
        ready.result(timeout=20)
        assert ready.done()
    server.close()
