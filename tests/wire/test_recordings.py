"""Exchanges recorded between mlagents_envs 1.1.0 and the C# communicator of two Unity packages."""

import base64
import json
from itertools import pairwise

import numpy as np
import pytest

from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions, Sampler
from tiltyard.wire import channels, replies, requests

from support import SHARED, needs_shared
from support.client import TYPED

pytestmark = needs_shared


@pytest.fixture(params=["2.0.1", "4.0.0"])
def lines(request):
    text = (SHARED / f"corpus/wire/unity-{request.param}.jsonl").read_text()
    entries = [json.loads(line) for line in text.splitlines()]
    for entry in entries:
        for side in entry.keys() & {"game", "trainer"}:
            entry[side] = base64.b64decode(entry[side])
    return entries


def test_requests_decode_to_the_recorded_values(lines):
    decoder = requests.Decoder(requests.read_greeting(requests.parse(lines[0]["game"])))
    decoded = terminals = stats = 0
    for before, line in pairwise(lines):
        if "decoded" not in line:
            continue
        expected, request = line["decoded"], requests.parse(before["game"])
        report, key = decoder.decode(request), expected["behavior"]
        for kind in ("decisions", "terminals"):
            want, got = expected[kind], getattr(report, kind).get(key)
            assert (got.agent.tolist() if got else []) == want["agent_id"]
            if got:
                assert got.reward.tolist() == want["reward"]
                assert [column.tolist() for column in got.obs] == want["obs"]
        if got := report.decisions.get(key):
            assert [(~got.action_mask).tolist()] == expected["decisions"]["action_mask"]
        if got := report.terminals.get(key):
            assert got.interrupted.tolist() == expected["terminals"]["interrupted"]
        sent = {}
        for stat in channels.ChannelRouter().incoming(request.unity_output.rl_output.side_channel):
            sent.setdefault(stat.tag, []).append(stat.value)
        assert sent == expected["stats"]
        decoded, terminals, stats = decoded + 1, terminals + bool(got), stats + len(sent)
    assert decoded == 60
    assert terminals
    assert stats
    assert report.specs[key].actions == ActionSpec(1, (3,))


def test_action_replies_match_byte_for_byte(lines):
    compared = 0
    for line, after in pairwise(lines):
        if "actions" in line:
            given = line["actions"]
            actions = Actions(np.float32(given["continuous"]), np.int32(given["discrete"]))
            assert replies.step({line["decoded"]["behavior"]: actions}) == after["trainer"]
            compared += 1
    assert compared == 60


def test_the_other_replies_match(lines):
    welcome = TYPED.UnityMessage.FromString(replies.welcome(seed=1, num_areas=1))
    welcome.unity_input.rl_initialization_input.package_version = "1.1.0"
    assert welcome.SerializeToString() == lines[1]["trainer"]

    analytics = channels.TrainingAnalytics()
    analytics.environment_initialized(
        mlagents_version="Custom",
        mlagents_envs_version="1.1.0",
        python_version="3.10.12",
        torch_version="Unknown",
        torch_device_type="Unknown",
    )
    side = channels.parameter_frames({"range": Sampler("constant", (3.0,))})
    assert (
        replies.reset(side + channels.ChannelRouter([analytics]).outgoing()) == lines[3]["trainer"]
    )
    assert replies.goodbye() == lines[-1]["trainer"]
