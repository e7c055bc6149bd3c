"""The connection to the relay, with small programs in the relay's place."""

import threading
from pathlib import Path

import pytest

from tiltyard.cluster import relay_process
from tiltyard.cluster.messages import RelayEnded

ECHO = """
import os, sys
from multiprocessing.connection import Client
pipe = Client(sys.argv[3], authkey=os.environ["TILTYARD_RELAY_KEY"].encode())
for message in iter(pipe.recv, None):
    print("Ray prints too")
    pipe.send(message)
open("finished", "w").close()
"""


@pytest.fixture
def start(monkeypatch):
    """Afterwards, it checks that the relay's threads have ended."""
    pytest.importorskip("ray")
    before = set(threading.enumerate())

    def run(program):
        monkeypatch.setattr(relay_process, "_RELAY", program)
        return relay_process.RelayProcess("local", Path.cwd())

    yield run
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()


def next_event(relay):
    return next(filter(None, (relay.receive(0.1) for _ in range(600))))


def test_messages_sent_before_it_connects_arrive_in_order_and_it_exits_by_itself(start):
    relay = start(ECHO)
    sent = [b"x" * 2**22, "small", b"y" * 2**22]
    for message in sent:
        relay.send(message)
    assert [next_event(relay) for _ in sent] == sent
    relay.close(60)
    assert Path("finished").exists()


def test_a_relay_that_dies_before_it_connects_is_quoted(start):
    relay = start("raise SystemExit('Ray is broken\\n*** StackTrace: ...')")
    assert next_event(relay) == RelayEnded("Ray is broken")
    relay.close(0)
