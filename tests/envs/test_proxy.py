"""Games reach the trainer although `http_proxy` is set."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import tiltyard
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.exception import UnityTimeOutException
from tiltyard import TiltyardError
from tiltyard.envs import proxy
from tiltyard.envs.unity.session import Session
from tiltyard.game.link import Link
from tiltyard.wire import requests

from support import posix_only

OBEDIENT_PLAYER = """
import sys, grpc
channel = grpc.insecure_channel("localhost:" + sys.argv[-1])
channel.unary_unary("/communicator_objects.UnityToExternalProto/Exchange")(b"hello")
"""


@pytest.fixture(autouse=True)
def behind_a_proxy(monkeypatch):
    """It is a port on loopback that refuses every connection."""
    for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy", "grpc_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://me:secret@127.0.0.1:{refusing.getsockname()[1]}")
        yield


@posix_only
@pytest.mark.parametrize("listed", ["NO_PROXY", "no_proxy", "no_grpc_proxy"])
def test_a_launched_player_whose_grpc_obeys_the_proxy_connects(monkeypatch, port, listed):
    monkeypatch.setenv(listed, "studio.example")
    Path("player.py").write_text(OBEDIENT_PLAYER)
    Path("Game").write_text(f'#!/bin/sh\nexec "{sys.executable}" player.py "$@"\n')
    Path("Game").chmod(0o755)
    with closing(Session("Game", port, "--mlagents-port", graphics=True)) as session:
        assert session.receive(60) == b"hello"


def test_the_player_keeps_the_proxy_and_its_exceptions_for_other_hosts(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "studio.example")
    variables = {name.lower(): value for name, value in proxy.environment_for_player().items()}
    assert variables["no_proxy"] == "studio.example,localhost,127.0.0.1,::1"
    assert variables["http_proxy"].startswith("http://me:secret@127.0.0.1")


def test_a_python_game_ignores_the_proxy(port):
    with ThreadPoolExecutor() as pool, closing(Session(None, port, "", graphics=True)) as session:
        connecting = pool.submit(Link.connect, port)
        assert requests.is_greeting(requests.parse(session.receive(30)))
    assert connecting.result() is None


def test_the_editors_timeout_names_the_proxy_only_if_there_is_one(editor, port, monkeypatch):
    with pytest.raises(TiltyardError, match=r"http_proxy is set.*no_proxy=localhost") as raised:
        tiltyard.train(timeout_wait=1)
    assert "secret" not in str(raised.value)
    with pytest.raises(UnityTimeOutException, match="http_proxy is set"):
        UnityEnvironment(base_port=port, timeout_wait=1)
    monkeypatch.delenv("http_proxy")
    with pytest.raises(TiltyardError, match=r"allows longer\.$"):
        tiltyard.train(timeout_wait=1)
