import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import tiltyard
from tiltyard import TiltyardError
from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions
from tiltyard.envs.gym import GymGame
from tiltyard.envs.spaces import Translation

from support import small
from support.tasks import play


class Spy(gymnasium.Env):
    """Reuses its observation array. Its episodes alternately time out and end, after two steps."""

    taken = None

    def __init__(self, actions, observations=None):
        self.action_space, self.episodes = actions, 0
        self.observation_space = observations or spaces.Box(0, 9, (1,))
        self.obs = np.zeros(1, np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[:], self.episodes = 0, self.episodes + 1
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action)
        Spy.taken = action
        self.obs += 1
        over = bool(self.obs[0] == 2)
        return self.obs, 0.5, over and self.episodes % 2 == 0, over, {}


@pytest.fixture
def spy(monkeypatch):
    def make(*arguments):
        spec = gymnasium.envs.registration.EnvSpec(
            "My/Spy-v0", lambda: Spy(*arguments), disable_env_checker=True
        )
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        game = GymGame(spec.id, copies=1, seed=0)
        game.reset()
        return game

    return make


def act(game, continuous=(), discrete=()):
    return game.step({"Spy-v0": Actions(np.float32([continuous]), np.int32([discrete]))})


def test_actions_are_scaled_to_the_space(spy):
    box = spaces.Box(np.float32([0, -4, 1, -np.inf]), np.float32([10, 0, 2, np.inf]))
    act(spy(box), continuous=[-1, 0.5, 1, 0.25])
    assert Spy.taken.tolist() == [0, -1, 2, 0.25]
    act(spy(spaces.Discrete(3, start=-1)), discrete=[0])
    assert Spy.taken == -1
    act(spy(spaces.MultiDiscrete([2, 3], start=[5, 0])), discrete=[1, 2])
    assert Spy.taken.tolist() == [6, 2]


def test_nested_spaces_images_and_masks():
    eye, board = spaces.Box(0, 255, (20, 30, 3), np.uint8), spaces.Box(0, 1, (3, 3, 2), np.int8)
    seen = spaces.Dict(eye=eye, rest=spaces.Tuple([board, spaces.MultiDiscrete([2, 3])]))
    parts = [spaces.Discrete(2), spaces.Dict(a=spaces.Box(0, 4, (1,)), b=spaces.MultiBinary(2))]
    translation, obs = Translation(seen, acts := spaces.Tuple(parts)), seen.sample()
    assert [s.shape for s in translation.spec.observations] == [(3, 20, 30), (18,), (5,)]
    assert translation.spec.actions == ActionSpec(1, (2, 2, 2))
    mask = {"action_mask": ([1, 0], [1, 1, 0, 1])}
    steps = translation.steps([translation.record(0, obs, 1.0, mask)])
    np.testing.assert_array_equal(steps.obs[0][0], obs["eye"].transpose(2, 0, 1), strict=True)
    assert steps.allowed.tolist() == [[True, False, True, True, False, True]]
    action = translation.action(np.float32([0.5]), np.int32([1, 0, 1]))
    assert action in acts
    assert (action[0], action[1]["a"], action[1]["b"].tolist()) == (1, 3, [0, 1])


def test_the_final_observation_and_its_cause_are_kept(spy):
    game = spy(spaces.Discrete(2))
    reports = [act(game, discrete=[0]) for _ in range(4)]
    ends = [report.terminals["Spy-v0"] for report in reports[1::2]]
    assert [(e.obs[0].item(), e.reward.item(), e.interrupted.item()) for e in ends] == [
        (2, 0.5, True),
        (2, 0.5, False),
    ]
    assert [report.decisions["Spy-v0"].obs[0].item() for report in reports] == [1, 0, 1, 0]


def test_what_cannot_be_trained_is_named(spy):
    with pytest.raises(TiltyardError, match="action space Text"):
        spy(spaces.Text(3))
    with pytest.raises(TiltyardError, match="observation space Text"):
        spy(spaces.Discrete(2), spaces.Dict(a=spaces.Text(3)))
    with pytest.raises(TiltyardError, match=r"cannot make 'CartPol-v1'.*Did you mean"):
        tiltyard.train(env="gym:CartPol-v1")


@pytest.mark.learning
def test_cartpole_is_learned():
    config = small(
        40_000, {"batch_size": 64, "buffer_size": 1024}, {"hidden_units": 64}, time_horizon=64
    )
    result = tiltyard.train(config, env="gym:CartPole-v1", num_envs=4, seed=1)
    onnxruntime.set_seed(0)
    session = onnxruntime.InferenceSession(result.behaviors["CartPole-v1"].model)
    assert play(GymGame("CartPole-v1", 8, seed=50), session, episodes=2) > 195  # by chance: 22
