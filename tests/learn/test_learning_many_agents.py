"""PPO and POCA learn when trajectories outlast the buffer, or the buffer outlasts the run."""

import numpy as np
import onnxruntime
import pytest

import tiltyard
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Report, Steps
from tiltyard.learn.agent_tracker import AgentTracker, Choices
from tiltyard.learn.algorithms import ppo

from support import small
from support.tasks import KEY, Echo, play

SPEC = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(0, (2,)))
MEMORY = {"memory": {"sequence_length": 4, "memory_size": 8}}


class Endless:
    """No episode ends. Each step pays 1 for naming the cue of `delay` steps before, in pairs."""

    def __init__(self, seed, agents=128, delay=0):
        self.rng, self.agents, self.delay = np.random.default_rng(seed), agents, delay
        self.rewards = []

    def reset(self):
        self.cues = list(self.rng.choice([-1, 1], (self.delay, self.agents)))
        return self.report(np.zeros(self.agents, np.float32))

    def step(self, actions):
        right = actions[KEY].discrete[:, 0] == (self.cues.pop(0) > 0)
        self.rewards.append(right.mean())
        return self.report(right.astype(np.float32))

    def report(self, reward):
        self.cues.append(self.rng.choice([-1, 1], self.agents))
        ids, obs = np.arange(self.agents), np.float32(self.cues[-1])[:, None]
        steps = Steps.plain(SPEC, ids, (obs,), reward, np.zeros(self.agents, bool))
        return Report({KEY: SPEC}, {KEY: steps._replace(group=1 + ids // 2)})

    def deliver(self, messages):
        pass

    def close(self):
        pass


@pytest.mark.learning
@pytest.mark.parametrize(
    ("settings", "delay"),
    [({}, 0), ({"threaded": True}, 0), ({"trainer_type": "poca"}, 0), ({"network": MEMORY}, 1)],
    ids=["ppo", "threaded", "poca", "memory"],
)
@pytest.mark.lengthy
def test_many_agents_learn_though_no_trajectory_reaches_its_horizon(local, settings, delay):
    def last_rewards():
        game = Endless(1, delay=delay)
        hyper, signals = {"batch_size": 128}, {"extrinsic": {"gamma": 0.5}}
        config = small(30_000, hyper, time_horizon=1000, reward_signals=signals, **settings)
        tiltyard.train(config, env=local(lambda seed: game), seed=1, force=True)
        return np.mean(game.rewards[-10:])

    assert last_rewards() > 0.85
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ppo.PPO, "_should_cut", lambda self: False)
        assert last_rewards() < 0.6


@pytest.mark.learning
def test_a_run_shorter_than_its_buffer_learns(local):
    config = small(4000, {"buffer_size": 10240, "learning_rate": 0.01})
    result = tiltyard.train(config, env=local(lambda seed: Echo(seed, branches=1)), seed=1)
    onnxruntime.set_seed(0)
    model = onnxruntime.InferenceSession(result.behaviors["Task"].model)
    assert play(Echo(99, branches=1), model) > 0.85


@pytest.mark.parametrize(
    ("agents", "horizon", "max_steps", "expected"),
    [
        (2, 16, 10**6, 2 * 16 * 33),  # little is unfinished, so it waits for whole trajectories
        (10, 1000, 10**6, 10 * 103),  # cut once buffer_size is passed
        (500, 1000, 10**6, 500 * 33),  # ...but not before trajectories have 32 steps
        (500, 1000, 8000, 500 * 5),  # ...or a quarter of the run is over
    ],
)
def test_the_steps_in_the_first_update(agents, horizon, max_steps, expected):
    hyper = {"batch_size": 32, "buffer_size": 1024}
    settings = BehaviorSettings(hyperparameters=hyper, time_horizon=horizon, max_steps=max_steps)
    algorithm, tracker, work = ppo.PPO(SPEC, settings), AgentTracker(SPEC.actions), None
    steps, zeros = Endless(0, agents).reset().decisions[KEY], np.zeros((agents, 1), np.float32)
    while not work:
        tracker.add((0, KEY), None, (steps, Choices(zeros, zeros, zeros[:, :0])))
        algorithm.buffer.add(tracker.flush())
        work = algorithm.next_update(tracker.steps, np.random.default_rng(0))
    assert len(work.rows) == expected
