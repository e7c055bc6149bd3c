"""Each usual mistake is named, and a scene without it is left alone."""

import numpy as np
import pytest

import tiltyard
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Steps
from tiltyard.learn.agent_tracker import AgentTracker, Choices
from tiltyard.metrics.scene_warnings import SceneWarnings

from support import small
from support.scenes import HERE

SPEC = BehaviorSpec((ObservationSpec((3,), "Eyes"),), ActionSpec(1, (2,)))
RNG = np.random.default_rng(0)


def healthy(t):
    obs = RNG.normal(size=3)
    return {"obs": obs, "reward": 1, "action": [obs[0], obs[1] > 0], "log_prob": -1, "length": 9}


def decisive(t):
    """At the limits and sure of itself, but by what it sees."""
    side = np.sign(RNG.normal())
    return {"action": [9 * side, side > 0], "log_prob": [3, 0]}


@pytest.mark.parametrize(
    ("change", "settings", "expected"),
    [
        (lambda t: {}, {}, []),
        (lambda t: {"reward": 0}, {}, ["a reward of zero"]),
        (lambda t: {"reward": 0}, {"reward_signals": {"extrinsic": {}, "rnd": {}}}, []),
        (lambda t: {"reward": t % 9 == 0}, {}, ["are discarded", "a reward of zero"]),
        (lambda t: {"reward": 1 if t % 9 == 0 else -0.01}, {}, ["are discarded"]),
        (lambda t: {"reward": 1 if t % 90 == 0 else -0.01}, {}, ["are discarded"]),
        (lambda t: {"reward": t % 90 == 0 or t % 27 == 8}, {}, []),
        (lambda t: {"length": 10**6}, {}, ["episodes that never end"]),
        (lambda t: {"obs": [1, 2, 3]}, {}, ["'Eyes' has not changed in"]),
        (lambda t: {"obs": [t % 3, 0, t % 7]}, {}, ["'Eyes' has not changed at index 1 in"]),
        (lambda t: {"obs": [t % 2, 0, 1 - t % 2]}, {}, []),
        (lambda t: {"obs": [t % 3, t % 5, -t]}, {}, ["at index 2. Set `normalize: true`"]),
        (lambda t: {"obs": [t % 3, t % 5, -t]}, {"network_settings": {"normalize": True}}, []),
        (lambda t: {"action": [9, 1]}, {}, ["saturated actions"]),
        (lambda t: {"action": [0.1, 1], "log_prob": [3, 0]}, {}, ["entropy has collapsed"]),
        (decisive, {}, ["saturated actions", "no more than at the start"]),
        (lambda t: decisive(t) | {"reward": t}, {}, []),
    ],
)
def test_what_is_said(caplog, change, settings, expected):
    settings = BehaviorSettings.model_validate({"max_steps": 2400} | settings)
    scene_warnings, tracker = (
        SceneWarnings("A", SPEC, settings, fresh=True, varied=False),
        AgentTracker(SPEC.actions),
    )
    for t in range(1, 2400):
        now = healthy(t) | change(t)
        obs, reward = np.float32([now["obs"]]), np.float32([now["reward"]])
        steps = Steps.plain(SPEC, np.array([0]), (obs,), reward, np.zeros(1, bool))
        log_prob = np.full((1, 2), now["log_prob"], np.float32)
        choices = Choices(np.float32([now["action"]]), log_prob, np.zeros((1, 0), np.float32))
        ended = steps._replace(reward=0 * reward) if t % now["length"] == 0 else None
        tracker.add((0, "A"), ended, (steps, choices))
        if tracker.backlog > 100:
            scene_warnings.add(tracker.flush())
    assert len(caplog.messages) == len(expected)
    assert all(words in said for words, said in zip(expected, caplog.messages, strict=True))


def test_thousands_of_agents_that_begin_alike_are_no_symptom(capsys):
    tiltyard.train(small(12_000), env="ball", num_areas=4000)
    assert "[WARNING]" not in capsys.readouterr().out


def test_a_run_says_it_once(capsys):
    config = small(2500) | {"environment_parameters": {"pay": 0}}
    tiltyard.train(config, env=f"{HERE}:endless")
    said = capsys.readouterr().out
    assert said.count("[WARNING] 'Earner' has had a reward of zero") == 1
    assert said.count("[WARNING] 'Earner' has episodes that never end") == 1
