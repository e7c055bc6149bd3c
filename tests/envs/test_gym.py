import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import tiltyard
from tiltyard import TiltyardError
from tiltyard.core.specs import ActionSpec
from tiltyard.core.steps import Actions
from tiltyard.envs.foreign.gym import GymGame
from tiltyard.envs.foreign.spaces import SpaceAdapter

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
        game = GymGame.registered(spec.id, copies=1, seed=0)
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


def test_a_box_with_one_bound_has_a_range_of_actions(spy):
    inf = np.inf
    game = spy(spaces.Box(np.float32([0, 5, -inf, -inf, -7]), np.float32([inf, inf, -3, 0, inf])))
    act(game, continuous=[-1] * 5)
    assert Spy.taken.tolist() == [0, 5, -6, -2, -1]
    act(game, continuous=[1] * 5)
    assert Spy.taken.tolist() == [2, 10, -3, 0, 1]


TWO, THREE, BOX = spaces.Discrete(2), spaces.Discrete(3), spaces.Box(0, 1, (1,))


@pytest.mark.parametrize(
    ("actions", "mask", "action_mask"),
    [
        (spaces.Dict(a=TWO, b=THREE), {"b": [0, 1, 1], "a": [1, 0]}, "10011"),
        (spaces.Dict(a=TWO, b=BOX, c=THREE), {"b": None, "c": np.int8([0, 0, 1])}, "11001"),
        (spaces.Tuple([TWO, THREE]), (None, [1, 0, 0]), "11100"),
        (spaces.Tuple([BOX, spaces.MultiDiscrete([2, 3])]), (None, ([0, 1], [1, 1, 0])), "01110"),
        (spaces.Tuple([TWO, spaces.Dict(a=TWO, b=TWO)]), ([1, 0], {"b": [0, 1]}), "101101"),
        (spaces.MultiDiscrete([[2], [3]]), (([0, 1],), ([1, 0, 1],)), "01101"),
        (spaces.MultiDiscrete([2, 2]), np.array([[0, 1], [1, 0]]), "0110"),
        (spaces.MultiDiscrete([2, 2]), (None, [1, 0]), "1110"),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), "100111"),
    ],
)
def test_a_mask_has_the_form_of_its_space_and_lies_at_any_depth(actions, mask, action_mask):
    adapter = SpaceAdapter(spaces.Dict(cue=TWO), actions)
    plain, given = {"cue": 0}, {"action_mask": mask}
    for obs, info in [
        (plain | given, {}),
        (plain | {"inner": given}, {}),
        (plain, given),
        (plain, {"lives": 3, "inner": {"more": given}}),
    ]:
        assert adapter.record(0, obs, 0.0, info).action_mask.tolist() == [
            c == "1" for c in action_mask
        ]


def test_each_part_of_an_action_may_have_its_own_mask():
    adapter = SpaceAdapter(TWO, spaces.Dict(a=TWO, b=TWO))
    info = {"b": {"action_mask": [0, 1]}, "a": {"action_mask": [1, 0]}}
    assert adapter.record(0, 0, 0.0, info).action_mask.tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    ("mask", "message"),
    [({"c": [1, 0]}, r"the keys \['c'\]"), ({"a": [1, 0, 1]}, "3 entries, for 2 choices")],
)
def test_a_mask_that_does_not_fit_is_named(mask, message):
    with pytest.raises(TiltyardError, match=message):
        SpaceAdapter(TWO, spaces.Dict(a=TWO, b=TWO)).record(0, 0, 0.0, {"action_mask": mask})


def test_nested_spaces_images_and_masks():
    eye, board = spaces.Box(0, 255, (20, 30, 3), np.uint8), spaces.Box(0, 1, (3, 3, 2), np.int8)
    seen = spaces.Dict(eye=eye, rest=spaces.Tuple([board, spaces.MultiDiscrete([2, 3])]))
    parts = [spaces.Discrete(2), spaces.Dict(a=spaces.Box(0, 4, (1,)), b=spaces.MultiBinary(2))]
    adapter, obs = SpaceAdapter(seen, acts := spaces.Tuple(parts)), seen.sample()
    assert [s.shape for s in adapter.spec.observations] == [(3, 20, 30), (18,), (5,)]
    assert adapter.spec.actions == ActionSpec(1, (2, 2, 2))
    mask = {"action_mask": ([1, 0], [1, 1, 0, 1])}
    steps = adapter.steps([adapter.record(0, obs, 1.0, mask)])
    np.testing.assert_array_equal(steps.obs[0][0], obs["eye"].transpose(2, 0, 1), strict=True)
    assert steps.action_mask.tolist() == [[True, False, True, True, False, True]]
    action = adapter.action(np.float32([0.5]), np.int32([1, 0, 1]))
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
    game = GymGame.registered("CartPole-v1", 8, seed=50)
    assert play(game, session, episodes=2) > 195  # by chance: 22
