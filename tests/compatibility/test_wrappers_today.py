"""The wrappers of `mlagents_envs.envs`, as today's Gymnasium and PettingZoo call them."""

from contextlib import closing

import gymnasium
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test

from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.envs import unity_gym_env
from mlagents_envs.envs.unity_aec_env import UnityAECEnv
from mlagents_envs.envs.unity_gym_env import UnityToGymWrapper
from mlagents_envs.envs.unity_parallel_env import UnityParallelEnv

from support import SCRIPT, free_ports

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # their advice on names and bounds


def player(game):
    return UnityEnvironment(SCRIPT, base_port=free_ports(), additional_args=["host", game])


@pytest.fixture
def one_agent(tmp_path):
    (tmp_path / "one.py").write_text(
        "from tiltyard.games.grid import Seeker\ndef make(academy):\n    academy.add(Seeker())"
    )
    with closing(UnityToGymWrapper(player("one.py"), allow_multiple_obs=True)) as env:
        yield env


def test_gymnasiums_wrappers_get_five_values(one_agent):
    env = gymnasium.wrappers.RecordEpisodeStatistics(one_agent)
    endings, moves = set(), gymnasium.spaces.Discrete(4, seed=0)
    for episode in range(12):
        obs, _ = env.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            assert obs in env.observation_space
            obs, _, terminated, truncated, info = env.step(moves.sample() * (episode % 2))
        assert truncated == (info["episode"]["l"] == 50)
        endings.add((terminated, truncated))
    assert endings == {(True, False), (False, True)}
    assert (env.render().shape, env.render().dtype) == ((40, 40, 3), "uint8")


def test_a_gym_before_0_26_gets_four_values_even_with_a_seed(one_agent, monkeypatch):
    monkeypatch.setattr(unity_gym_env.gym, "__version__", "0.25.2")
    image, goal = one_agent.reset(seed=1)
    assert (image.shape, goal.shape, len(one_agent.step(0))) == ((3, 40, 40), (2,), 4)


@pytest.mark.parametrize("game", ["hallway", "grid", "escape", "food"])
def test_pettingzoos_own_checks_pass(game):
    unity = player(game)
    with closing(UnityParallelEnv(unity)) as parallel:
        assert isinstance(parallel, pettingzoo.ParallelEnv)
        parallel_api_test(parallel, num_cycles=70)
        if game != "grid":  # that check cannot handle a Tuple of several sensors
            api_test(UnityAECEnv(unity), num_cycles=30)


@pytest.mark.parametrize("wrapper", [UnityParallelEnv, UnityAECEnv])
def test_each_agent_plays_one_episode_with_its_last_reward(wrapper):
    returns = {}
    with closing(wrapper(player("sorter"))) as env:
        env.reset(seed=0)
        first = env.agents

        def act(agent):
            return env.action_space(agent).sample(env.infos[agent]["action_mask"])

        while env.agents and wrapper is UnityParallelEnv:
            _, rewards, terminated, _, _ = env.step({agent: act(agent) for agent in env.agents})
            returns |= {agent: rewards[agent] for agent in rewards if terminated[agent]}
        for agent in env.agent_iter() if wrapper is UnityAECEnv else ():
            _, reward, terminated, _, _ = env.last()
            returns |= {agent: reward} if terminated else {}
            env.step(None if terminated else act(agent))
    assert sorted(returns) == first
    assert all(returns.values())
